"""Durations, sizes and heavy tails."""

from typing import Any

import numpy as np

from ewfast_kernels.families import exponential, gamma, pareto, spreads

from . import incomplete, laws
from .arrays import matrix, stacked
from .base import Family
from .laws import Law, of_logarithm, or_point, special, total_of
from .point import Params, Point
from .spreads import Lomax, Loosened, Spread


class Exponential(Family):
    """Durations at a `rate`. The anchor is their mean."""

    name = "exponential"
    support = "values of 0 or more"
    space = "a finite mean of 0 or more"
    mean_is_moment = True
    cell_range = (0.0, np.inf)
    kernel = exponential.FAMILY

    def cells_of(self, rate: Any) -> np.ndarray:
        return 1 / rate[..., None]

    def params_at(self, point: Point) -> Params:
        return {"rate": 1 / abs(point[0])}

    def natural_at(self, point: Point) -> np.ndarray:
        return -1 / abs(point[0])

    def params_of_natural(self, theta: np.ndarray) -> Params:
        return {"rate": -theta[..., 0]}

    def variance_at(self, point: Point) -> np.ndarray:
        return point[0] ** 2

    def information_at(self, point: Point) -> np.ndarray:
        return point[0] ** 2

    def law_at(self, point: Point, n: np.ndarray, size: np.ndarray | None) -> Law:
        if size is None:
            return laws.exponential(point[0])
        return laws.lomax(size + 1, total_of(point[0], size))

    def errors_at(self, point: Point, y: np.ndarray, n: np.ndarray) -> np.ndarray:
        """Those of the statistic, as the variance of a fit's law may be infinite."""
        h = y if self.mean_is_moment else np.log(y / point.constant[..., None])
        return h / point.cells - 1

    def band_at(self, point: Point, size: np.ndarray, q: float) -> np.ndarray:
        return total_of(point[0], size) / incomplete.gamma_quantile(size + 1, q, -1)

    @property
    def spread(self) -> Spread:
        return Lomax(self.kernel, of_logs=not self.mean_is_moment)

    def off_edge(self, cells: np.ndarray, size: Any, count: Any) -> tuple[Any, np.ndarray]:
        return self, np.where(cells == 0, 1 / (count[..., None] + 1), cells)


class Pareto(Exponential):
    """Values from `scale` up, with a power-law tail of index `shape`. The anchor is 1/shape."""

    name = "pareto"
    support = "values from its scale to 1e300 times that"
    space = "1/shape, finite and 0 or more"
    mean_is_moment = False
    picture = "tail"
    kernel = pareto.FAMILY

    def __init__(self, scale: Any = 1.0) -> None:
        self._set_constant("scale", 1.0 if scale is None else scale)

    def cells_of(self, shape: Any) -> np.ndarray:
        return super().cells_of(shape)

    def params_at(self, point: Point) -> Params:
        return {"shape": -self.natural_at(point)}

    def params_of_natural(self, theta: np.ndarray) -> Params:
        return {"shape": -theta[..., 0]}

    def mean_at(self, point: Point) -> np.ndarray:
        return point.constant / np.maximum(1 - point[0], 0)

    def variance_at(self, point: Point) -> np.ndarray:
        return (self.mean_at(point) * point[0]) ** 2 / np.maximum(1 - 2 * point[0], 0)

    def law_at(self, point: Point, n: np.ndarray, size: np.ndarray | None) -> Law:
        return of_logarithm(super().law_at(point, n, size), point.constant)

    def band_at(self, point: Point, size: np.ndarray, q: float) -> np.ndarray:
        return point.constant / np.maximum(1 - super().band_at(point, size, q), 0)

    def observed_as(self, statistic: np.ndarray, y: np.ndarray, constants: np.ndarray) -> Any:
        return np.exp(statistic) * constants[..., 0]


class Gamma(Family):
    """Positive values with a moving `shape` and `rate`. The anchor is (E[log y], E[y])."""

    name = "gamma"
    support = "positive values"
    space = "E[log y] and E[y], as from ew.Gamma().anchor(shape=..., rate=...)"
    needs_float64 = True
    kernel = gamma.FAMILY

    def cells_of(self, shape: Any, rate: Any) -> np.ndarray:
        return stacked(special().digamma(shape) - np.log(rate), shape / rate)

    def params_at(self, point: Point) -> Params:
        solved = point.solved(2)
        return {"shape": solved[..., gamma.SHAPE], "rate": solved[..., gamma.RATE]}

    def natural_at(self, point: Point) -> np.ndarray:
        return stacked(point.params["shape"] - 1, -point.params["rate"])

    def params_of_natural(self, theta: np.ndarray) -> Params:
        return {"shape": theta[..., 0] + 1, "rate": -theta[..., 1]}

    def mean_at(self, point: Point) -> np.ndarray:
        return point[1]

    def variance_at(self, point: Point) -> np.ndarray:
        return point[1] / point.params["rate"]

    def information_at(self, point: Point) -> np.ndarray:
        shape, scale = point.params["shape"], 1 / point.params["rate"]
        return matrix((special().polygamma(1, shape), scale), (scale, point[1] * scale))

    def law_at(self, point: Point, n: np.ndarray, size: np.ndarray | None) -> Law:
        shape = point.params["shape"]
        return or_point(incomplete.gamma(shape, point[1] / shape), shape == np.inf, point[1])

    def band_at(self, point: Point, size: np.ndarray, q: float) -> np.ndarray:
        return np.maximum(super().band_at(point, size, q), 0)

    @property
    def cell_ranges(self) -> np.ndarray:
        return np.array([[-np.inf, np.inf], [0, np.inf]])

    def contains(self, cells: np.ndarray) -> np.ndarray:
        return super().contains(cells) & (cells[..., 0] <= np.log(cells[..., 1]) + 1e-12)

    @property
    def spread(self) -> Spread:
        return Loosened(self.kernel, spreads.loosen_gamma)

    def off_edge(self, cells: np.ndarray, size: Any, count: Any) -> tuple[Any, np.ndarray]:
        mean, log = cells[..., 1], np.log(cells[..., 1])
        flat = log - cells[..., 0] < 1e-12
        return self, stacked(np.where(flat, log - 0.5 / (count + 1) ** 2, cells[..., 0]), mean)
