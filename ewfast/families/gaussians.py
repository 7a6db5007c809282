"""Gaussians with a moving mean, variance or both, and the lognormal."""

from typing import Any

import numpy as np

from ewfast_kernels.families import (
    gaussian,
    gaussian_mean,
    gaussian_variance,
    lognormal,
    spreads,
)
from ewfast_kernels.families.base import LARGEST_ROOT

from ..support import checks
from . import incomplete
from .arrays import diagonal, stacked
from .base import Family
from .laws import Law, normal, of_logarithm, student, total_of
from .point import Params, Point
from .spreads import Spread, Student


def _least_variance(mean: Any, count: Any) -> Any:
    """For a series that has never changed: as if a change of its own size came once in `count`."""
    return (np.where(mean == 0, 1, mean) / (count + 1)) ** 2


class GaussianMean(Family):
    """Real values with a moving `mean` and a fixed variance, which filters do not need."""

    name = "gaussian_mean"
    support = "finite values"
    space = "a finite mean"
    mean_is_moment = True
    has_edge = False
    link = "identity"
    kernel = gaussian_mean.FAMILY

    def __init__(self, variance: Any = None) -> None:
        self._set_constant("variance", variance)

    def cells_of(self, mean: Any) -> np.ndarray:
        return mean[..., None]

    def params_at(self, point: Point) -> Params:
        return {"mean": point[0]}

    def natural_at(self, point: Point) -> np.ndarray:
        return point[0] / point.constant

    def params_of_natural(self, theta: np.ndarray) -> Params:
        self.check_constants()
        return {"mean": theta[..., 0] * self.constants["variance"]}

    def variance_at(self, point: Point) -> np.ndarray:
        return point.constant + 0 * point[0]

    def law_at(self, point: Point, n: np.ndarray, size: np.ndarray | None) -> Law:
        widening = 1 if size is None else np.where(size > 0, 1 + 1 / size, np.nan)
        return normal(point[0], point.constant * widening)

    def variance_terms(self, constants: np.ndarray) -> tuple[Any, Any]:
        return 0.0, 0.0

    def guess_constants(self, mean: np.ndarray, variance: np.ndarray) -> Params:
        start = variance[..., 0]
        return {"variance": (start, 1e-30 * start, 1e30 * start)}

    @property
    def spread(self) -> Spread:
        return Student(self.kernel, spreads.scale_constant)

    def off_edge(self, cells: np.ndarray, size: Any, count: Any) -> tuple[Any, np.ndarray]:
        variance = self.constants["variance"]
        variance = np.where(variance > 0, variance, _least_variance(cells[..., 0], count))
        return self.with_constants({"variance": variance}), cells


class GaussianVariance(Family):
    """Real values with mean zero and a moving `variance`."""

    name = "gaussian_variance"
    support = f"values within ±{LARGEST_ROOT}"
    space = "a finite variance of 0 or more"
    cell_range = (0.0, np.inf)
    picture = "spread"
    moves_variance = True
    kernel = gaussian_variance.FAMILY

    def cells_of(self, variance: Any) -> np.ndarray:
        return variance[..., None]

    def params_at(self, point: Point) -> Params:
        return {"variance": point[0]}

    def natural_at(self, point: Point) -> np.ndarray:
        return -0.5 / point[0]

    def params_of_natural(self, theta: np.ndarray) -> Params:
        return {"variance": -0.5 / theta[..., 0]}

    def mean_at(self, point: Point) -> np.ndarray:
        return 0 * point[0]

    def variance_at(self, point: Point) -> np.ndarray:
        return point[0]

    def information_at(self, point: Point) -> np.ndarray:
        return 2 * point[0] ** 2

    def law_at(self, point: Point, n: np.ndarray, size: np.ndarray | None) -> Law:
        if size is None:
            return normal(0.0, point[0])
        return student(size + 2, 0.0, np.sqrt(total_of(point[0], size)) / np.sqrt(size + 2))

    def band_at(self, point: Point, size: np.ndarray, q: float) -> np.ndarray:
        return total_of(point[0], size) / 2 / incomplete.gamma_quantile(size / 2 + 1, q, -1)

    def observed_as(self, statistic: np.ndarray, y: np.ndarray, constants: np.ndarray) -> Any:
        return np.copysign(np.sqrt(statistic), y)

    @property
    def spread(self) -> Spread:
        return Student(self.kernel, spreads.scale_cells(0, 1), 1, spreads.ratio)

    def off_edge(self, cells: np.ndarray, size: Any, count: Any) -> tuple[Any, np.ndarray]:
        return self, np.where(cells == 0, _least_variance(0, count[..., None]), cells)


def _outer(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return a[..., :, None] * b[..., None, :]


class FreeVariance(Family):
    """The algebra of k Gaussian components, whose cells are the means and then the covariance."""

    support = GaussianVariance.support
    moves_variance = True
    _of_logs = False  # whether the Gaussian is log y

    @property
    def size(self) -> int:
        return 1

    def _split(self, cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        k = self.size
        return cells[..., :k], cells[..., k:].reshape(*cells.shape[:-1], k, k)

    @staticmethod
    def _join(vector: np.ndarray, square: np.ndarray) -> np.ndarray:
        k = vector.shape[-1]
        if square.shape[-2:] != (k, k):
            raise ValueError(f"the covariance of {k} means must be {k} by {k}, not {square.shape}")
        shape = np.broadcast_shapes(vector.shape[:-1], square.shape[:-2])
        square = np.broadcast_to(square, (*shape, k, k)).reshape(*shape, k * k)
        return np.concatenate([np.broadcast_to(vector, (*shape, k)), square], axis=-1)

    @property
    def cell_ranges(self) -> np.ndarray:
        ranges = super().cell_ranges
        ranges[self.size :: self.size + 1, 0] = 0  # the variances
        return ranges

    def centred(self, moments: np.ndarray) -> np.ndarray:
        mean, raw = self._split(moments)
        return self._join(mean, raw - _outer(mean, mean))

    def uncentred(self, cells: np.ndarray) -> np.ndarray:
        mean, covariance = self._split(cells)
        return self._join(mean, covariance + _outer(mean, mean))

    def natural_at(self, point: Point) -> np.ndarray:
        """A direction without variance has infinite precision."""
        mean, covariance = self._split(point.cells.astype(np.float64))
        scale = np.sqrt(np.diagonal(covariance, axis1=-2, axis2=-1))
        scales = _outer(*[np.where(scale > 0, scale, 1)] * 2)
        values, vectors = np.linalg.eigh(np.nan_to_num(covariance / scales))
        free = values > 1e-13

        def natural(weights: np.ndarray) -> np.ndarray:
            precision = (vectors * weights[..., None, :]) @ vectors.swapaxes(-1, -2) / scales
            return self._join((precision @ mean[..., None])[..., 0], -0.5 * precision)

        diverging = natural(~free)
        return np.where(diverging != 0, diverging * np.inf, natural(np.where(free, 1 / values, 0)))

    def _moments_of_natural(self, theta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        linear, quadratic = self._split(theta)
        covariance = np.linalg.inv(-2 * quadratic)
        return (covariance @ linear[..., None])[..., 0], covariance

    def information_at(self, point: Point) -> np.ndarray:
        """By Isserlis' theorem, for the mean m and the covariance s.

        Cov(yᵢ, yⱼyₖ) = sᵢⱼmₖ + sᵢₖmⱼ
        Cov(yᵢyⱼ, yₖyₗ) = sᵢₖ(sⱼₗ/2 + mⱼmₗ), summed over both orders of i, j and of k, l
        """
        m, s = self._split(point.cells)
        mixed = np.einsum("...ij,...k->...ijk", s, m)
        raw = s + 2 * _outer(m, m)
        product = "...ik,...jl->...ijkl"
        square = np.einsum(product, s, raw) + np.einsum(product, raw, s)
        mixed, square = mixed + mixed.swapaxes(-1, -2), (square + square.swapaxes(-1, -2)) / 2
        k, shape = self.size, m.shape[:-1]
        mixed, square = mixed.reshape(*shape, k, k * k), square.reshape(*shape, k * k, k * k)
        return np.block([[s, mixed], [mixed.swapaxes(-1, -2), square]])

    def contains(self, cells: np.ndarray) -> np.ndarray:
        mean, covariance = self._split(cells)
        finite = super().contains(cells) & (abs(mean) <= LARGEST_ROOT).all(axis=-1)
        covariance = np.where(finite[..., None, None], covariance, 0)
        slack = 1e-9 * abs(covariance).max(axis=(-2, -1))
        symmetric = abs(covariance - covariance.swapaxes(-1, -2)).max(axis=(-2, -1)) <= slack
        return finite & symmetric & (np.linalg.eigvalsh(covariance)[..., 0] >= -slack)

    @property
    def rank(self) -> int:
        return self.size * (self.size + 3) // 2

    def free_directions(self, cells: np.ndarray) -> np.ndarray:
        k, unit = self.size, np.eye(self.width)
        i, j = np.triu_indices(k)
        return np.vstack([unit[:k], np.maximum(unit[k + i * k + j], unit[k + j * k + i])])

    @property
    def spread(self) -> Spread:
        kernel = self.kernel
        loosen = spreads.scale_cells(kernel.inputs, kernel.layout.width)
        return Student(kernel, loosen, kernel.inputs, of_logs=self._of_logs)

    def off_edge(self, cells: np.ndarray, size: Any, count: Any) -> tuple[Any, np.ndarray]:
        mean, covariance = self._split(cells)
        own, count = np.diagonal(covariance, axis1=-2, axis2=-1), count[..., None]
        scale = np.sqrt(np.where(own > 0, own, np.inf))
        flat = np.linalg.eigvalsh(np.nan_to_num(covariance / _outer(scale, scale)))[..., :1] < 1e-9
        ridge = np.where(own > 0, flat * own / (count + 1), _least_variance(mean, count))
        return self, self._join(mean, covariance + diagonal(ridge))


class Gaussian(FreeVariance):
    """Real values with a moving `mean` and `variance`. The anchor is (mean, variance)."""

    name = "gaussian"
    space = "a mean and a variance of 0 or more"
    link: str | None = "identity"
    kernel = gaussian.FAMILY

    def cells_of(self, mean: Any, variance: Any) -> np.ndarray:
        return stacked(mean, variance)

    def params_at(self, point: Point) -> Params:
        return {"mean": point[0], "variance": point[1]}

    def natural_at(self, point: Point) -> np.ndarray:
        return stacked(np.where(point[0] == 0, 0, point[0] / point[1]), -0.5 / point[1])

    def params_of_natural(self, theta: np.ndarray) -> Params:
        variance = -0.5 / theta[..., 1]
        return self.params_at(Point(self, stacked(theta[..., 0] * variance, variance), np.empty(0)))

    def mean_at(self, point: Point) -> np.ndarray:
        return point[0]

    def variance_at(self, point: Point) -> np.ndarray:
        return point[1]

    def law_at(self, point: Point, n: np.ndarray, size: np.ndarray | None) -> Law:
        return normal(point[0], point[1])

    def read_anchor(self, anchor: Any) -> tuple[Family, np.ndarray]:
        if isinstance(anchor, tuple) and len(anchor) == 2:
            anchor = stacked(*(checks.floats(part, "anchor") for part in anchor))
        return super().read_anchor(anchor)


class Lognormal(Gaussian):
    """Positive values whose logarithms have mean `mu` and deviation `sigma`.

    The anchor is the mean and variance of the logarithm.
    """

    name = "lognormal"
    support = "positive values"
    space = "the logarithm's mean and its variance of 0 or more"
    link = None
    moves_variance = False
    _of_logs = True
    kernel = lognormal.FAMILY

    def cells_of(self, mu: Any, sigma: Any) -> np.ndarray:
        return stacked(mu, sigma * abs(sigma))

    def params_at(self, point: Point) -> Params:
        return {"mu": point[0], "sigma": np.sqrt(point[1])}

    def mean_at(self, point: Point) -> np.ndarray:
        return np.exp(point[0] + point[1] / 2)

    def variance_at(self, point: Point) -> np.ndarray:
        return np.expm1(point[1]) * self.mean_at(point) ** 2

    def errors_at(self, point: Point, y: np.ndarray, n: np.ndarray) -> np.ndarray:
        return (np.log(y) - point[0][..., None]) / np.sqrt(point[1][..., None])

    def law_at(self, point: Point, n: np.ndarray, size: np.ndarray | None) -> Law:
        return of_logarithm(normal(point[0], point[1]))

    def band_at(self, point: Point, size: np.ndarray, q: float) -> np.ndarray:
        variance = point[1] * (1 + point[1] / 2) / size
        return np.exp(normal(point[0] + point[1] / 2, variance).quantile(q))
