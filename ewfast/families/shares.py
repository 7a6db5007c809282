"""Shares of a whole."""

from typing import Any

import numpy as np

from ewfast_kernels.families import dirichlet, spreads

from . import incomplete
from .arrays import diagonal, others, stacked
from .base import Family
from .laws import Law, normal, or_point, special
from .point import Params, Point
from .spreads import Loosened, Spread
from .vector import VectorFamily


class _Shares(Family):
    """The algebra of any number of shares. `_own` picks those that the family reports."""

    mean_needs_paths = needs_float64 = True
    cell_range = (-np.inf, 0.0)

    def _concentration(self, point: Point) -> np.ndarray:
        return point.params["concentration"]

    def _own(self, values: np.ndarray) -> np.ndarray:
        return values

    def _parts(self, point: Point) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The concentrations, their total and the mean shares."""
        each = self._concentration(point)
        total = each.sum(axis=-1, keepdims=True)
        return each, total, np.where(total == np.inf, np.exp(point.cells), each / total)

    def _cells(self, concentration: np.ndarray) -> np.ndarray:
        digamma, total = special().digamma, concentration.sum(axis=-1, keepdims=True)
        return np.where(concentration > 0, digamma(concentration) - digamma(total), np.nan)

    def natural_at(self, point: Point) -> np.ndarray:
        return self._concentration(point) - 1

    def mean_at(self, point: Point) -> np.ndarray:
        return self._own(self._parts(point)[2])

    def variance_at(self, point: Point) -> np.ndarray:
        _, total, mean = self._parts(point)
        return self._own(mean * others(mean) / (total + 1))

    def information_at(self, point: Point) -> np.ndarray:
        each, total, _ = self._parts(point)
        return diagonal(special().polygamma(1, each)) - special().polygamma(1, total)[..., None]

    def law_at(self, point: Point, n: np.ndarray, size: np.ndarray | None) -> Law:
        each, _, mean = self._parts(point)
        law = incomplete.beta(self._own(each), self._own(others(each)))
        return or_point(law, self._own(each) == np.inf, self._own(mean))

    def band_at(self, point: Point, size: np.ndarray, q: float) -> np.ndarray:
        """The delta method, with ψ'' inverted as a diagonal less a constant."""
        each, total, mean = self._parts(point)
        own = 1 / special().polygamma(1, each)
        rest, apart = others(mean), others(own)
        shared = (own * rest - mean * apart) ** 2 / (
            1 / special().polygamma(1, total) - own - apart
        )
        variance = (own * rest**2 + mean**2 * apart + shared) / total**2
        variance = np.where(total > 1e10, mean * rest / total, variance) / size[..., None]
        return self._own(normal(mean, variance).quantile(q).clip(0, 1))

    def contains(self, cells: np.ndarray) -> np.ndarray:
        return super().contains(cells) & (np.exp(cells).sum(axis=-1) <= 1 + 1e-12)

    @property
    def spread(self) -> Spread:
        return Loosened(self.kernel, spreads.loosen_shares(self.width), self.width - 1)

    def off_edge(self, cells: np.ndarray, size: Any, count: Any) -> tuple[Any, np.ndarray]:
        flat = np.exp(cells).sum(axis=-1, keepdims=True) > 1 - 1e-12
        return self, cells - flat * 0.5 / (count[..., None] + 1) ** 2


class Dirichlet(VectorFamily, _Shares):
    """Rows of k positive parts, divided by their sum, with a moving `concentration` vector."""

    name = "dirichlet"
    support = "positive parts"
    picture = "share"
    space = "the expected log shares, as from ew.Dirichlet().anchor(concentration=...)"

    @property
    def kernel(self) -> Any:  # type: ignore[override]
        return dirichlet.family(self.size)

    def as_drawn(self, y: np.ndarray) -> np.ndarray:
        return y / y.sum(axis=-1, keepdims=True)

    def cells_of(self, concentration: Any) -> np.ndarray:
        return self._cells(np.atleast_1d(concentration))

    def params_at(self, point: Point) -> Params:
        return {"concentration": point.solved(self.size)}

    def params_of_natural(self, theta: np.ndarray) -> Params:
        return {"concentration": theta + 1}


class Beta(_Shares):
    """A share strictly between 0 and 1, with moving `a` and `b`."""

    name = "beta"
    support = "values strictly between 0 and 1 (divide percentages by 100)"
    space = "E[log y] and E[log(1 − y)], as from ew.Beta().anchor(a=..., b=...)"
    kernel = dirichlet.BETA

    def _concentration(self, point: Point) -> np.ndarray:
        return stacked(*point.params.values())

    def _own(self, values: np.ndarray) -> np.ndarray:
        return values[..., 0]

    def cells_of(self, a: Any, b: Any) -> np.ndarray:
        return self._cells(stacked(a, b))

    def params_at(self, point: Point) -> Params:
        solved = point.solved(2)
        return {"a": solved[..., 0], "b": solved[..., 1]}

    def params_of_natural(self, theta: np.ndarray) -> Params:
        return {"a": theta[..., 0] + 1, "b": theta[..., 1] + 1}
