"""Counts, successes and labels."""

from typing import Any

import numpy as np

from ewfast_kernels.families import binomial, multinomial, negative_binomial, poisson

from . import count_laws, incomplete
from .arrays import others
from .base import Family
from .definition import Params, Point
from .laws import Law, special
from .vector import VectorFamily


class Poisson(Family):
    """Counts at a `rate` per unit of exposure."""

    name = "poisson"
    support = "counts of 0 or more"
    space = "a finite rate of 0 or more"
    takes_exposure = mean_is_moment = is_discrete = True
    cell_range = (0.0, np.inf)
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
        return count_laws.negative_binomial(size * point[0], n * point[0])

    def band_at(self, point: Point, size: np.ndarray, q: float) -> np.ndarray:
        return incomplete.gamma_quantile(size * point[0], q) / size


class NegativeBinomial(Family):
    """Counts with variance mean·(1 + mean/r) per unit of exposure. Filters do not need `r`."""

    name = "negative_binomial"
    support = Poisson.support
    space = "a finite mean of 0 or more"
    takes_exposure = mean_is_moment = is_discrete = True
    cell_range = (0.0, np.inf)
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
        return np.maximum(super().band_at(point, size, q), 0)

    def variance_terms(self, constants: np.ndarray) -> tuple[Any, Any]:
        return 1.0, np.nan_to_num(1 / constants[..., 0])  # Poisson's, if r is not known

    def guess_constants(self, mean: np.ndarray, variance: np.ndarray) -> Params:
        scale = np.where(mean[..., 0] > 0, mean[..., 0], 1)
        start = scale / np.clip(variance[..., 0] / scale - 1, 0.1, 1e11)
        return {"r": (start, 1e-12 * scale, 1e8 * scale)}


def _successes(p: np.ndarray, rest: np.ndarray, n: np.ndarray, size: np.ndarray | None) -> Law:
    if size is None:
        return count_laws.binomial(n, p, rest)
    return count_laws.beta_binomial(n, size * p, size * rest)


def _chance_band(p: np.ndarray, rest: np.ndarray, size: np.ndarray, q: float) -> np.ndarray:
    return incomplete.beta(size * p, size * rest).quantile(q)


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
        return special().logit(point[0])

    def params_of_natural(self, theta: np.ndarray) -> Params:
        return {"p": special().expit(theta[..., 0])}

    def variance_at(self, point: Point) -> np.ndarray:
        return point[0] * (1 - point[0])

    def law_at(self, point: Point, n: np.ndarray, size: np.ndarray | None) -> Law:
        return _successes(point[0], 1 - point[0], n, size)

    def band_at(self, point: Point, size: np.ndarray, q: float) -> np.ndarray:
        return _chance_band(point[0], 1 - point[0], size, q)

    def log_density_at(self, y: np.ndarray, n: Any, theta: np.ndarray) -> np.ndarray:
        """By the rarer outcome, whose chance keeps its digits."""
        rarer = np.where(theta > 0, (1 if n is None else n) - y, y)
        return super().log_density_at(rarer, n, -abs(theta))


class Bernoulli(Binomial):
    """Outcomes that are 1 with chance `p`, and otherwise 0."""

    name = "bernoulli"
    support = "only 0 and 1"
    takes_exposure = needs_exposure = False
    is_binary = True
    kernel = binomial.BERNOULLI

    def law_at(self, point: Point, n: np.ndarray, size: np.ndarray | None) -> Law:
        p = (
            point[0]
            if size is None
            else np.where(size * point[0] * (1 - point[0]) > 0, point[0], np.nan)
        )
        return count_laws.bernoulli(p, 1 - p)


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
        size = None if size is None else size[..., None]
        return _successes(point.cells, others(point.cells), n[..., None], size)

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
        p = point.cells
        if size is not None:  # integrating changes nothing, if the law is proper
            p = np.where((size[..., None] * p > 0).all(axis=-1, keepdims=True), p, np.nan)
        return count_laws.labels(p)
