"""The laws with extra spread that a fit's verbs use, and how their numbers are estimated.

Each has a factor D on the family's variance, and a tail, which is 1/ν for Student's t.
They come from the fit's one-step errors, through q: the squared standardised error per component,
whose mean is 1 if the family is right. `ewfast_kernels.families.spreads` has the densities, the
samplers and the sums of q. Each family names its own law.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from ewfast_kernels.families import spreads as kernels
from ewfast_kernels.families.base import Family as Kernel
from ewfast_kernels.families.spreads import (
    COUNT,
    CROSSED,
    FACTOR,
    LEVEL_SQUARES,
    LEVELS,
    ROOTS,
    SIZES,
    SQUARES,
    TAIL,
)

from . import count_laws, elementwise
from .laws import Law, lomax, of_logarithm, student
from .point import Point

_HEAVIEST, _LIGHTEST = 1 / 3, 1e-7  # of 1/ν
_STILL = 0.1  # the squared coefficient of variation of a mean that has hardly moved


class Spread:
    """The family's own law, with no extra spread. Methods take a `Point` that has a `spread`."""

    least = 1.0  # of the factor, before the allowance for estimated parameters
    dimension = 1
    trust = 2.5  # see `means`. It is 1.6 for Student's t with 3 degrees of freedom.
    scaling = 0, 0, 0  # which of its cells grow with the variance

    def __init__(self, family: Kernel) -> None:
        self.kernel = kernels.plain(family)

    @property
    def _usual_root(self) -> float:
        """E√q, where q is χ²/dimension."""
        half = self.dimension / 2
        return math.exp(math.lgamma(half + 0.5) - math.lgamma(half)) / math.sqrt(half)

    def means(self, sums: np.ndarray) -> list[Any]:
        """The kernel's sums as means. One made-up error of the usual size steadies a short series.

        A few steps whose prediction was near the edge could decide the mean of q. So it is capped
        at `trust` times what the mean of √q implies.
        """
        count = sums[..., COUNT]
        means = list(np.moveaxis(sums, -1, 0) / np.maximum(count, 1))
        means[SQUARES] = (sums[..., SQUARES] + 1) / (count + 1)
        means[ROOTS] = (sums[..., ROOTS] + self._usual_root) / (count + 1)
        implied = (means[ROOTS] / self._usual_root) ** 2
        means[SQUARES] = np.minimum(means[SQUARES], self.trust * implied)
        return means

    def cells(self, means: Any, freedom: Any, optimism: Any) -> list[Any]:
        """The factor and the tail, from those means.

        They have `freedom` degrees of freedom, and are `optimism` times too small, being those
        of the fitted data. A forecast's errors are larger by as much again.
        """
        return [np.ones(np.shape(freedom)), _LIGHTEST]

    def _factor(self, square: Any, freedom: Any, optimism: Any) -> Any:
        """With the variance of the t law that an estimated scale calls for."""
        df = freedom * self.dimension
        return np.maximum(square * optimism * df / (df - 2), self.least) * optimism

    def law(self, point: Point, n: np.ndarray) -> Law:
        return point.family.law_at(point, n, None)

    def factor(self, point: Point) -> Any:
        return point.spread[..., FACTOR]

    def variance(self, point: Point) -> Any:
        variance = point.family.variance_at(point)
        return variance * _per_component(self.factor(point), variance, point)


def _per_component(values: np.ndarray, other: np.ndarray, point: Point) -> np.ndarray:
    """With an axis of components, if `other` has one."""
    return values[..., None] if np.ndim(other) == point.cells.ndim else values


class Loosened(Spread):
    """A member of the family itself, with a lower concentration."""

    least, scaling = 0.0, (1, 0, 0)

    def __init__(self, family: Kernel, loosen: Callable[..., None], dimension: int = 1) -> None:
        self.kernel = kernels.scaled(family, loosen, dimension, False)
        self.dimension, self._loosen = dimension, loosen

    def cells(self, means: Any, freedom: Any, optimism: Any) -> list[Any]:
        return [self._factor(np.maximum(means[SQUARES], 0.1), freedom, optimism), _LIGHTEST]

    def law(self, point: Point, n: np.ndarray) -> Law:
        wider = self._member(point)
        return wider.family.law_at(wider, n, None)

    def variance(self, point: Point) -> Any:
        return point.family.variance_at(self._member(point))

    def _member(self, point: Point) -> Point:
        stage = kernels.loosening_stage(point.cells.shape[-1], self._loosen)
        inputs = {"mean": point.cells, "factor": point.spread[..., FACTOR, None]}
        cells: Any = elementwise.apply(stage, inputs, "out")
        return Point(point.family, cells[0], point.constants)


@cache
def _roots() -> tuple[np.ndarray, np.ndarray]:
    """E√w for w = (ν − 2)/χ²_ν, in rising order, and its 1/ν."""
    tails = np.linspace(0.4, 1e-4, 200)
    logs = [math.lgamma(a - 0.5) - math.lgamma(a) + math.log(a - 1) / 2 for a in 0.5 / tails]
    return np.exp(logs), tails


class Student(Spread):
    """A Gaussian law, whose variance is itself random. With `of_logs`, it is that of log Y."""

    trust = np.pi / 2  # as at the heaviest tail
    least, scaling = 0.0, (1, 0, 0)

    def __init__(
        self,
        family: Kernel,
        loosen: Callable[..., None],
        dimension: int = 1,
        error: Callable[..., Any] | None = None,
        of_logs: bool = False,
    ) -> None:
        self.kernel = kernels.scaled(family, loosen, dimension, True, error)
        self.dimension, self._of_logs = dimension, of_logs

    def _tail(self, means: Any, freedom: Any) -> Any:
        """Heavy tails lower E√q against √E q (Geary's ratio). A short series adds to them."""
        own = np.interp(
            means[ROOTS] / np.sqrt(means[SQUARES]) / self._usual_root, *_roots(), right=0
        )
        return np.clip(own + 1 / (freedom * self.dimension), _LIGHTEST, _HEAVIEST)

    def cells(self, means: Any, freedom: Any, optimism: Any) -> list[Any]:
        return [self._factor(means[SQUARES], freedom, optimism), self._tail(means, freedom)]

    def law(self, point: Point, n: np.ndarray) -> Law:
        mean, variance = point.family.mean_at(point), point.family.variance_at(point)
        if self._of_logs:
            mean, variance = point[0], point[1]
        factor, tail = (_per_component(point.spread[..., k], mean, point) for k in (FACTOR, TAIL))
        law = student(1 / tail, mean, np.sqrt(variance * factor * (1 - 2 * tail)))
        return of_logarithm(law) if self._of_logs else law


class Lomax(Student):
    """An exponential law, which is χ² with two degrees of freedom, whose mean is itself random."""

    scaling = 0, 0, 0

    def __init__(self, family: Kernel, of_logs: bool = False) -> None:
        super().__init__(family, kernels.scale_cells(0, 1), 2, kernels.ratio, of_logs)

    def cells(self, means: Any, freedom: Any, optimism: Any) -> list[Any]:
        return [np.ones(np.shape(freedom)), self._tail(means, freedom)]  # D moves the mean

    def law(self, point: Point, n: np.ndarray) -> Law:
        shape = 0.5 / point.spread[..., TAIL]
        law = lomax(shape, point[0] * (shape - 1))
        return of_logarithm(law, point.constant) if self._of_logs else law

    def variance(self, point: Point) -> Any:
        return point.family.variance_at(point) / np.maximum(1 - 4 * point.spread[..., TAIL], 0)


class Overdispersed(Spread):
    """A negative binomial, for counts."""

    scaling = 1, 1, 0

    def __init__(self, family: Kernel) -> None:
        self.kernel = kernels.overdispersed(family)
        self.trust = 1.0 if family.constants else np.inf  # a fitted r covers rare large counts

    def cells(self, means: Any, freedom: Any, optimism: Any) -> list[Any]:
        """The share of the excess that grows with the mean comes from regressing q on it.

        If the mean has hardly moved, the regression says little, and that share is a half.
        """
        level = means[LEVELS]
        weighted = means[CROSSED] / level  # the squared errors over the variances, in all
        excess = self._factor(np.fmin(means[SQUARES], weighted), freedom, optimism) - 1
        moved = means[LEVEL_SQUARES] / level**2 - 1
        covariance = (weighted - means[SQUARES]) / np.maximum(means[SQUARES] - 1, 0.1)
        share = np.clip(np.nan_to_num((covariance + _STILL / 2) / (moved + _STILL)), 0, 1)
        return [1 + (1 - share) * excess, np.nan_to_num(share * excess / level)]

    def factor(self, point: Point) -> Any:
        return point.spread[..., FACTOR] + point.spread[..., TAIL] * point[0]

    def law(self, point: Point, n: np.ndarray) -> Law:
        excess = np.maximum(self.variance(point) / point[0] - 1, 1e-9)
        mean = n * point[0]
        return count_laws.negative_binomial(np.where(n == 0, 1, mean / excess), mean)


class Clustered(Spread):
    """A beta-binomial or a Dirichlet-multinomial, for successes in n trials."""

    def __init__(self, family: Kernel, count: int) -> None:
        self.kernel, self.dimension = kernels.clustered(family, count), count - 1

    def cells(self, means: Any, freedom: Any, optimism: Any) -> list[Any]:
        """D = 1 + (n − 1)/(ν + 1), at the usual n."""
        size = means[SIZES]
        factor = np.minimum(
            self._factor(means[SQUARES], freedom, optimism), 1 + 0.9 * np.maximum(size - 1, 0)
        )
        return [factor, np.maximum((factor - 1) / np.maximum(size - factor, 0.1), _LIGHTEST**2)]

    def law(self, point: Point, n: np.ndarray) -> Law:
        p, rest = point.family.shown(point.cells), point.family.shown(point.rest)
        size, n = (_per_component(x, p, point) for x in (1 / point.spread[..., TAIL], n))
        return count_laws.beta_binomial(n, size * p, size * rest)
