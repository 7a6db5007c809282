"""What the filter, the predictor and the smoother return."""

from collections.abc import Callable
from functools import cached_property
from importlib import import_module
from typing import Any

import numpy as np

from ewfast_kernels.recursion import CONSTANTS
from ewfast_kernels.traversal.stage import Stage

from ..core.observations import Arrays, Observations
from ..families import Point
from ..families.laws import Law
from ..support import checks


class Estimate:
    """A fitted law for every step of every series. Results have the shape and labels of `y`.

    All is derived on first use. `size` and what depends on it read `y` a second time, so take
    them before you change `y`.
    """

    def __init__(
        self, data: Observations, stage_for: Callable[..., Stage], operands: Arrays, out: Any = None
    ) -> None:
        """Run the estimator. A `state` among the operands is advanced in place."""
        self.family = family = data.family
        self._data, self._batch, self._stage_for = data, data.batch, stage_for
        if out is None:
            self._cells = data.batch.empty(
                family.width, np.float64 if family.needs_float64 else None
            )
        else:
            self._cells = data.batch.target(out, family.width, family.is_scalar)
            for name, array in data.arrays.items():
                if data.batch.overlap(self._cells, array):
                    raise ValueError(f"out overlaps {name}, and input is never changed")
        self._operands = _fresh(operands)
        data.run(stage_for(family.kernel, data.timed), operands | {"out": self._cells})

    def __repr__(self) -> str:
        grid = self._batch.grid
        return (
            f"<Estimate of {self.family.name}: {grid.n_steps} steps, series of shape {grid.shape}>"
        )

    def _wrap(self, array: Any, depth: int = 0) -> Any:
        if isinstance(array, dict):
            return {name: self._wrap(value, depth + 1) for name, value in array.items()}
        # The components of one channel's parameter are not those of y.
        batch = self._batch.replaced(components=None) if depth > 1 else self._batch
        return batch.wrap(array.astype(batch.dtype, copy=False))

    def _derive(self, function: Callable[[Point], Any]) -> Any:
        with np.errstate(all="ignore"):  # limits on the edge of the mean space are infinite
            return self._wrap(function(self._point))

    @cached_property
    def _point(self) -> Point:
        constants = self._batch.by_step(self._operands["law"][..., CONSTANTS:])
        return Point(self.family, self._cells, constants)

    @cached_property
    def moments(self) -> Any:
        """The expected statistic E[h] per unit of size, with components on a last axis."""
        if self.family.is_scalar:
            return self._batch.wrap(self._cells[..., 0])
        return self._derive(self.family.moments_at)

    @cached_property
    def mean(self) -> Any:
        """The mean of Y per unit of size. For angles, the direction."""
        if self.family.mean_is_moment:
            return self._batch.wrap(self._cells[..., 0])
        return self._derive(self.family.mean_at)

    @cached_property
    def variance(self) -> Any:
        """The variance of Y, or of each component, per unit of size. For angles, 1 − R."""
        return self._derive(self.family.variance_at)

    @cached_property
    def params(self) -> dict[str, Any]:
        """The family's usual parameters, by name."""
        return self._derive(lambda point: point.params)

    @cached_property
    def natural(self) -> Any:
        """The natural parameter θ."""
        return self._derive(self.family.natural_at)

    def _run_again(self) -> tuple[Any, Any]:
        """The cells, and this time their size too."""
        again = self._batch.empty(self.family.width, self._cells.dtype)
        size = self._batch.empty(1, np.float64)
        stage = self._stage_for(self.family.kernel, self._data.timed)
        self._data.run(stage, _fresh(self._operands) | {"out": again, "size": size})
        return again, size

    @cached_property
    def _size(self) -> np.ndarray:
        again, size = self._run_again()
        rounding = 64 * np.finfo(again.dtype).eps
        bits = f"i{again.itemsize}"
        if not np.array_equal(again.view(bits), self._cells.view(bits)):
            scale = np.nan_to_num(abs(again)).max()
            if not np.allclose(again, self._cells, 0, rounding * scale, equal_nan=True):
                raise ValueError("y or this estimate was changed after the call; run it again")
        return size[..., 0]

    @cached_property
    def size(self) -> Any:
        """The evidence behind each estimate: its discounted total size, the anchor's included."""
        return self._wrap(self._size)

    def interval(self, level: float = 95) -> tuple[Any, Any]:
        """A band of `level` percent for the mean or, in `gaussian_variance`, the variance."""
        low, high = (
            self._derive(lambda point, q=q: self.family.band_at(point, self._size, q))  # type: ignore[misc]
            for q in checks.tails(level)
        )
        return low, high

    def quantile(self, q: float, *, integrated: bool = False, exposure: Any = None) -> Any:
        """The `q` quantile of Y, or of each component. On a predictor, the value at risk.

        With `integrated`, the law includes the uncertainty of the estimate. `exposure` is that of
        the data by default; for a multinomial it is the row's total.
        """
        chance = checks.probability(q, "q")
        if chance.ndim:
            raise ValueError(f"q must be one probability, but has shape {chance.shape}")
        return self._derive(lambda _: self._law(integrated, exposure).quantile(chance))

    def cdf(self, y: Any, *, integrated: bool = False, exposure: Any = None) -> Any:
        """P(Y ≤ y). For the options, see `quantile`."""
        return self._derive(lambda _: self._law(integrated, exposure).cdf(self._data.like_y(y)))

    def sf(self, y: Any, *, integrated: bool = False, exposure: Any = None) -> Any:
        """P(Y > y), accurate far in the tail. The chance of a count of y or more is sf(y − 1)."""
        return self._derive(lambda _: self._law(integrated, exposure).sf(self._data.like_y(y)))

    def to_frame(self, *, level: Any = None) -> Any:
        """A long table: the series, the time, `observed`, `mean` and the usual parameters.

        With `level`, one percentage or several, also the band's ends, as `lower_95` and so on.
        """
        family, point, values = self.family, self._point, self._batch.values
        columns = columns_at(point)
        with np.errstate(all="ignore"):
            for each in checks.levels(level):
                for side, q in zip(("lower", "upper"), checks.tails(each), strict=True):
                    columns[f"{side}_{each:g}"] = family.band_at(point, self._size, q)
        columns = {name: x.astype(self._batch.dtype, copy=False) for name, x in columns.items()}
        observed = values if family.is_vector else values[..., 0]
        return self._batch.step_table({"observed": observed} | columns)

    def plot(self, *args: Any, **kwargs: Any) -> Any:
        """Draw the data, the path and its band. See `ewfast.plots.plot_estimate`."""
        return import_module("ewfast.plots").plot_estimate(self, *args, **kwargs)

    def _law(self, integrated: bool, exposure: Any) -> Law:
        arrays = self._data.arrays
        if exposure is not None:
            n = self.family.read_sizes(self._data.aligned(exposure, "exposure"), "exposure", True)
        elif self.family.has_totals:
            n = arrays["y"].sum(axis=-1, keepdims=True, dtype=np.float64)
        else:
            n = arrays.get("exposure", np.ones(1))
        if checks.flag(integrated, "integrated"):
            self.family.check_integrable()
        size = self._size if integrated else None
        return self.family.law_at(self._point, n[..., 0].astype(np.float64), size)


def columns_at(point: Point) -> Arrays:
    """The mean and the usual parameters, by their names in a table."""
    with np.errstate(all="ignore"):
        columns, params = {"mean": point.family.mean_at(point)}, point.params
    for name, value in params.items():
        if not isinstance(value, dict):
            columns[name] = value
            continue
        for own, array in value.items():  # a channel's, whose components are not those of y
            for cell in np.ndindex(array.shape[point.cells.ndim - 1 :]):
                columns["_".join([name, own, *map(str, cell)])] = array[(..., *cell)]
    return columns


def _fresh(operands: Arrays) -> Arrays:
    """The operands with their own copy of the state, which a stage overwrites."""
    return operands | {"state": operands["state"].copy("K")} if "state" in operands else operands
