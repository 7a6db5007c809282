"""A Gaussian vector, and the marginals that stand in for a large one."""

import copy
import math
from typing import Any

import numpy as np

from ewfast_kernels.families import marginal_gaussians, multivariate_gaussian
from ewfast_kernels.families.spreads import LEVELS, ROOTS
from ewfast_kernels.simd.counts import Open
from ewfast_kernels.traversal.driver import MOST_IN_LANES

from ..support import checks
from .base import Family
from .gaussians import FreeVariance
from .laws import Law, normal
from .point import Params, Point
from .spreads import Spread, Student
from .vector import VectorFamily

_MOST_UNROLLED = 8  # components, for which a kernel of their own is worth compiling
_MOST_SMALL = 64  # beyond, the whole likelihood takes minutes, and all steps' matrices gigabytes


class MultivariateGaussian(VectorFamily, FreeVariance):
    """Real vectors with a moving `mean` and `covariance`. The anchor is (mean, covariance)."""

    name = "multivariate_gaussian"
    space = "k means and a positive semidefinite covariance, by rows"
    least, most = 1, 2000
    _is_channel = False

    @property
    def kernel(self) -> Any:  # type: ignore[override]
        is_fixed = self.size <= _MOST_UNROLLED or self._is_channel
        return multivariate_gaussian.family(self.size if is_fixed else Open(self.size))

    @property
    def marginals(self) -> "Marginals | None":
        return Marginals(self.size) if self.size > _MOST_SMALL else None

    def as_channel(self) -> Family:
        """A channel's size is compiled in: a kernel reads at most one size at run time."""
        checks.whole(self.size, "a channel's number of components", self.least, MOST_IN_LANES)
        channel = copy.copy(self)
        channel._is_channel = True
        return channel

    def with_width(self, width: int) -> Family:
        return super().with_width(math.isqrt(width))

    def cells_of(self, mean: Any, covariance: Any) -> np.ndarray:
        return self._join(np.atleast_1d(mean), covariance)

    def params_at(self, point: Point) -> Params:
        return dict(zip(("mean", "covariance"), self._split(point.cells), strict=True))

    def params_of_natural(self, theta: np.ndarray) -> Params:
        return dict(zip(("mean", "covariance"), self._moments_of_natural(theta), strict=True))

    def mean_at(self, point: Point) -> np.ndarray:
        return point.cells[..., : self.size]

    def variance_at(self, point: Point) -> np.ndarray:
        """The point may be one of the `marginals`."""
        k = self.size
        return point.cells[..., k :: 1 if point.cells.shape[-1] == 2 * k else k + 1]

    def law_at(self, point: Point, n: np.ndarray, size: np.ndarray | None) -> Law:
        return normal(self.mean_at(point), self.variance_at(point))

    def read_anchor(self, anchor: Any) -> tuple[Family, np.ndarray]:
        if isinstance(anchor, tuple) and len(anchor) == 2 and np.ndim(anchor[1]) >= 2:
            anchor = self.cells_of(*(checks.floats(part, "anchor") for part in anchor))
        return super().read_anchor(anchor)


class Marginals(MultivariateGaussian):
    """Its cells are the means and then the variances. It never reaches a user."""

    @property
    def kernel(self) -> Any:  # type: ignore[override]
        return marginal_gaussians.family(Open(self.size))

    @property
    def marginals(self) -> None:
        return None

    @property
    def rank(self) -> int:
        return self.width

    @property
    def spread(self) -> Spread:
        return _EachStudent(self.size)

    def params_at(self, point: Point) -> Params:
        return {"mean": self.mean_at(point), "variance": self.variance_at(point)}

    def off_edge(self, cells: np.ndarray, size: Any, count: Any) -> tuple[Any, np.ndarray]:
        return self, cells  # its kernel passes over a component that has no variance


class _EachStudent(Student):
    """One law for the errors of all components, each taken alone."""

    def __init__(self, k: int) -> None:
        self.kernel, self._of_logs = marginal_gaussians.student(Open(k)), False

    def means(self, sums: np.ndarray) -> list[Any]:
        sums = sums.copy()
        sums[..., ROOTS] = sums[..., LEVELS]
        return super().means(sums)
