"""Counts, successes and labels."""

from typing import Any

import numpy as np

from ewfast_kernels.families import binomial, multinomial, negative_binomial, poisson
from ewfast_kernels.families.base import LEAST_COUNT

from . import count_laws, incomplete
from .arrays import others
from .base import Family
from .laws import Law, special
from .point import Params, Point
from .spreads import Clustered, Overdispersed, Spread
from .vector import VectorFamily


def _at_least(mean: np.ndarray, size: np.ndarray, count: float = LEAST_COUNT) -> np.ndarray:
    """The mean, but no less than `count` in all. NaN without any evidence.

    After only zeros, a conjugate law would otherwise give any other count a chance of 0.
    """
    return np.maximum(mean, count / np.where(size > 0, size, np.nan))


def _for_end(q: float, mean: np.ndarray, size: np.ndarray) -> np.ndarray:
    """The mean behind one end of a band. Only the upper end is raised, so the band holds 0."""
    return _at_least(mean, size, LEAST_COUNT if q > 0.5 else 0)


def _half_an_event(cells: np.ndarray, size: Any) -> np.ndarray:
    """In place of a rate of 0, as under Jeffreys' prior."""
    return np.where(cells == 0, 0.5 / size[..., None], cells)


class _Counts(Family):
    """Counts with no upper limit, whose one cell is their mean per unit of exposure."""

    support = "counts of 0 or more"
    takes_exposure = mean_is_moment = is_discrete = True
    cell_range = (0.0, np.inf)

    @property
    def spread(self) -> Spread:
        return Overdispersed(self.kernel)

    def off_edge(self, cells: np.ndarray, size: Any, count: Any) -> tuple[Any, np.ndarray]:
        return self, _half_an_event(cells, size)


class Poisson(_Counts):
    """Counts at a `rate` per unit of exposure."""

    name = "poisson"
    space = "a finite rate of 0 or more"
    link = "log"
    kernel = poisson.FAMILY

    def cells_of(self, rate: Any) -> np.ndarray:
        return rate[..., None]

    def params_at(self, point: Point) -> Params:
        return {"rate": point[0]}

    def natural_at(self, point: Point) -> np.ndarray:
        return np.log(point[0])

    def params_of_natural(self, theta: np.ndarray) -> Params:
        return {"rate": np.exp(theta[..., 0])}

    def variance_at(self, point: Point) -> np.ndarray:
        return point[0]

    def law_at(self, point: Point, n: np.ndarray, size: np.ndarray | None) -> Law:
        if size is None:
            return count_laws.poisson(n * point[0])
        rate = _at_least(point[0], size)
        return count_laws.negative_binomial(size * rate, n * rate)

    def band_at(self, point: Point, size: np.ndarray, q: float) -> np.ndarray:
        return incomplete.gamma_quantile(size * _for_end(q, point[0], size), q) / size


class NegativeBinomial(_Counts):
    """Counts with variance mean·(1 + mean/r) per unit of exposure. Filters do not need `r`."""

    name = "negative_binomial"
    space = "a finite mean of 0 or more"
    kernel = negative_binomial.FAMILY

    def __init__(self, r: Any = None) -> None:
        self._set_constant("r", r)

    def cells_of(self, mean: Any) -> np.ndarray:
        return mean[..., None]

    def params_at(self, point: Point) -> Params:
        return {"mean": point[0]}

    def natural_at(self, point: Point) -> np.ndarray:
        return -np.log1p(point.constant / point[0])

    def params_of_natural(self, theta: np.ndarray) -> Params:
        self.check_constants()
        return {"mean": self.constants["r"] / np.expm1(-theta[..., 0])}

    def variance_at(self, point: Point) -> np.ndarray:
        return point[0] * (1 + point[0] / point.constant)

    def law_at(self, point: Point, n: np.ndarray, size: np.ndarray | None) -> Law:
        return count_laws.negative_binomial(np.where(n == 0, 1, n * point.constant), n * point[0])

    def band_at(self, point: Point, size: np.ndarray, q: float) -> np.ndarray:
        end = Point(self, _for_end(q, point[0], size)[..., None], point.constants)
        return np.maximum(super().band_at(end, size, q), 0)

    def variance_terms(self, constants: np.ndarray) -> tuple[Any, Any]:
        return 1.0, np.nan_to_num(1 / constants[..., 0])  # Poisson's, if r is not known

    def guess_constants(self, mean: np.ndarray, variance: np.ndarray) -> Params:
        scale = np.where(mean[..., 0] > 0, mean[..., 0], 1)
        start = scale / np.clip(variance[..., 0] / scale - 1, 0.1, 1e11)
        return {"r": (start, 1e-12 * scale, 1e8 * scale)}


def _chance_band(p: np.ndarray, rest: np.ndarray, size: np.ndarray, q: float) -> np.ndarray:
    a, b = size * _for_end(q, p, size), size * _for_end(1 - q, rest, size)
    return incomplete.beta(a, b).quantile(q)


class Binomial(Family):
    """Successes with chance `p`, out of the trials given as exposure."""

    name = "binomial"
    support = "counts from 0 to the exposure"
    space = "a chance from 0 to 1"
    takes_exposure = needs_exposure = mean_is_moment = is_discrete = True
    cell_range = (0.0, 1.0)
    link = "logit"
    kernel = binomial.FAMILY

    def cells_of(self, p: Any) -> np.ndarray:
        return p[..., None]

    def params_at(self, point: Point) -> Params:
        return {"p": point[0]}

    def natural_at(self, point: Point) -> np.ndarray:
        return np.log(point[0] / point.rest[..., 0])

    def params_of_natural(self, theta: np.ndarray) -> Params:
        return {"p": special().expit(theta[..., 0])}

    def variance_at(self, point: Point) -> np.ndarray:
        return point[0] * point.rest[..., 0]

    def law_at(self, point: Point, n: np.ndarray, size: np.ndarray | None) -> Law:
        p, rest = point[0], point.rest[..., 0]
        if size is None:
            return count_laws.binomial(n, p, rest)
        return count_laws.beta_binomial(n, size * _at_least(p, size), size * _at_least(rest, size))

    def band_at(self, point: Point, size: np.ndarray, q: float) -> np.ndarray:
        return _chance_band(point[0], point.rest[..., 0], size, q)

    def log_density_at(self, y: np.ndarray, n: Any, theta: np.ndarray) -> np.ndarray:
        """By the rarer outcome, whose chance keeps its digits."""
        rarer = np.where(theta > 0, (1 if n is None else n) - y, y)
        return super().log_density_at(rarer, n, -abs(theta))

    @property
    def spread(self) -> Spread:
        return Spread(self.kernel) if self.is_binary else Clustered(self.kernel, 2)

    def off_edge(self, cells: np.ndarray, size: Any, count: Any) -> tuple[Any, np.ndarray]:
        least = 0.5 / (size[..., None] + 1)
        return self, np.where((cells == 0) | (cells == 1), abs(cells - least), cells)


class Bernoulli(Binomial):
    """Outcomes that are 1 with chance `p`, and otherwise 0."""

    name = "bernoulli"
    support = "only 0 and 1"
    takes_exposure = needs_exposure = False
    is_binary = True
    kernel = binomial.BERNOULLI

    def law_at(self, point: Point, n: np.ndarray, size: np.ndarray | None) -> Law:
        p, rest = point[0], point.rest[..., 0]
        if size is not None:
            p, rest = _at_least(p, size), _at_least(rest, size)
            p, rest = p / (p + rest), rest / (p + rest)
        return count_laws.bernoulli(p, rest)


class Multinomial(VectorFamily):
    """Counts in k categories with chances `p`. A row's total is its size."""

    name = "multinomial"
    support = Poisson.support
    space = "chances that sum to 1"
    has_totals = is_discrete = True
    picture = "share"
    cell_range = (0.0, 1.0)

    @property
    def kernel(self) -> Any:  # type: ignore[override]
        return multinomial.family(self.size)

    def cells_of(self, p: Any) -> np.ndarray:
        return np.atleast_1d(p)

    def params_at(self, point: Point) -> Params:
        return {"p": point.cells}

    def natural_at(self, point: Point) -> np.ndarray:
        return np.log(point.cells)  # any constant could be added

    def params_of_natural(self, theta: np.ndarray) -> Params:
        return {"p": special().softmax(theta, axis=-1)}

    def variance_at(self, point: Point) -> np.ndarray:
        return point.cells * others(point.cells)

    def information_at(self, point: Point) -> np.ndarray:
        p, same = point.cells, np.eye(self.size, dtype=bool)
        return p[..., None] * np.where(same, others(p)[..., None], -p[..., None, :])

    def law_at(self, point: Point, n: np.ndarray, size: np.ndarray | None) -> Law:
        if size is None:
            return count_laws.binomial(n[..., None], point.cells, others(point.cells))
        totals = self._totals(point, size)
        return count_laws.beta_binomial(n[..., None], totals, others(totals))

    def _totals(self, point: Point, size: np.ndarray) -> np.ndarray:
        """Of the Dirichlet law. Each is at least 1/k, which adds at most one count in all."""
        return size[..., None] * _at_least(point.cells, size[..., None], 1 / self.size)

    def band_at(self, point: Point, size: np.ndarray, q: float) -> np.ndarray:
        return _chance_band(point.cells, others(point.cells), size[..., None], q)

    def contains(self, cells: np.ndarray) -> np.ndarray:
        return super().contains(cells) & (abs(cells.sum(axis=-1) - 1) < 1e-6)

    @property
    def rank(self) -> int:
        return self.size - 1

    def free_directions(self, cells: np.ndarray) -> np.ndarray:
        """Each chance trades with the largest. One that is 0 stays so."""
        unit, order = np.eye(self.size), cells.argsort(axis=-1)
        possible = np.take_along_axis(cells, order[..., :-1], axis=-1) > 0
        return (unit[order[..., :-1]] - unit[order[..., -1:]]) * possible[..., None]

    @property
    def spread(self) -> Spread:
        return Clustered(self.kernel, self.size) if self.has_totals else Spread(self.kernel)

    def off_edge(self, cells: np.ndarray, size: Any, count: Any) -> tuple[Any, np.ndarray]:
        cells = _half_an_event(cells, size)
        return self, cells / cells.sum(axis=-1, keepdims=True)


class Categorical(Multinomial):
    """Labels 0 to k − 1 with chances `p`. The mean is that of the one-hot vector."""

    name = "categorical"
    is_vector = has_totals = is_additive = False

    def __init__(self, k: int) -> None:
        super().__init__(k)
        self.support = f"the labels 0 to {self.size - 1}"

    @property
    def kernel(self) -> Any:  # type: ignore[override]
        return multinomial.categorical(self.size)

    def with_inputs(self, count: int) -> Family:
        return self

    def outcomes(self, y: np.ndarray) -> np.ndarray:
        return (y == np.arange(self.size)) + 0 * y

    def law_at(self, point: Point, n: np.ndarray, size: np.ndarray | None) -> Law:
        if size is None:
            return count_laws.labels(point.cells)
        totals = self._totals(point, size)
        return count_laws.labels(totals / totals.sum(axis=-1, keepdims=True))
