"""What the filter, the predictor and the smoother return."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from ewfast_kernels.recursion import CONSTANTS
from ewfast_kernels.stages.filter import carrying_stage
from ewfast_kernels.traversal.stage import Stage

from ..core.covariances import Part, advance
from ..core.observations import Observations, estimator_at
from ..families import Exponential, Point
from ..families.laws import Law
from ..plots.curves import (
    Chart,
    as_columns,
    charts_of,
    comparable,
    of_series,
    pictures_of,
    plottable,
    times_of,
    unit_of,
)
from ..support import checks
from ..support.types import Arrays, Frame, Levels, Values, Y
from .alarms import Tails, has_tails
from .steps import Steps, draw

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_NEAR_ONE = 0.01


class Estimate(Steps[Y]):
    """A fitted law for every step of every series. Results have the shape and labels of `y`.

    All is derived on first use. `size` and what depends on it read `y` a second time, so take
    them before you change `y`.
    """

    def __init__(
        self, data: Observations, lag: int, operands: Arrays, out: Any = None, before: Any = None
    ) -> None:
        """Run the estimator. A `state` among the operands is advanced in place.

        A rerun needs that state as it was. If nothing will change `before`, it serves for a copy.
        """
        self.family = family = data.family
        stage_for, own = (
            (carrying_stage, {}) if not lag and "state" in operands else estimator_at(lag)
        )
        self._data, self._batch = data, data.batch
        kept = _fresh(operands) if before is None else operands | {"state": before}
        self._stage, self._operands = stage_for(family.kernel, data.timed), kept | own
        dtype = np.float64 if family.needs_float64 else None
        self._cells = data.room(out, family.width, out is not None and family.is_scalar, dtype)
        data.run(self._stage, operands | own | {"out": self._cells})

    def _wrap(self, array: Any, depth: int = 0) -> Any:
        if isinstance(array, dict):
            return {name: self._wrap(value, depth + 1) for name, value in array.items()}
        # The components of one channel's parameter are not those of y.
        batch = self._batch.replaced(components=None) if depth > 1 else self._batch
        return batch.wrap(array.astype(batch.dtype, copy=False))

    def _derive(self, function: Callable[[Point], Any]) -> Any:
        with np.errstate(all="ignore"):  # limits on the edge of the mean space are infinite
            return self._wrap(function(self._point))

    @property
    def _is_wide(self) -> bool:
        """Whether its laws have the extra spread that a fit found."""
        return "spread_cells" in self._operands

    @cached_property
    def _point(self) -> Point:
        constants = self._batch.by_step(self._operands["law"][..., CONSTANTS:])
        point = Point(self._data.family, self._cells, constants, self._rest_finder(np.asarray))
        if self._is_wide:
            point.spread = self._batch.by_step(self._operands["spread_cells"])
        return point

    def _rest_finder(self, readable: Callable[[Any], Any]) -> Callable[[], Any]:
        """It must not refer to this estimate, or a cycle would keep its arrays alive."""
        return partial(_rest, self._data, self._stage, self._operands, self._cells, readable)

    @cached_property
    def moments(self) -> Y:
        """The expected statistic E[h] per unit of size, with components on a last axis."""
        if self.family.is_scalar:
            return self._batch.wrap(self._cells[..., 0])
        return self._derive(self.family.moments_at)

    @cached_property
    def mean(self) -> Y:
        """The mean of Y per unit of size. For angles, the direction."""
        if self.family.mean_is_moment:
            return self._batch.wrap(self._cells[..., 0])
        return self._derive(self.family.mean_at)

    @cached_property
    def variance(self) -> Y:
        """The variance of Y, or of each component, per unit of size. For angles, 1 − R."""
        family = self.family
        return self._derive(family.wide_variance_at if self._is_wide else family.variance_at)

    @cached_property
    def params(self) -> dict[str, Y]:
        """The family's usual parameters, by name."""
        return self._derive(lambda point: point.params)

    @cached_property
    def natural(self) -> Y:
        """The natural parameter θ."""
        return self._derive(self.family.natural_at)

    def _run_again(self) -> tuple[Any, Any]:
        """The cells, and this time their size too."""
        again = self._batch.empty(self._cells.shape[-1], self._cells.dtype)
        size = self._batch.empty(1, np.float64)
        self._data.run(self._stage, _fresh(self._operands) | {"out": again, "size": size})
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
    def size(self) -> Y:
        """The evidence behind each estimate: its discounted total size, the anchor's included."""
        return self._wrap(self._size)

    def interval(self, level: float = 95) -> tuple[Y, Y]:
        """A band of `level` percent for the mean or, in `gaussian_variance`, the variance."""
        low, high = (self._derive(partial(self._band, q)) for q in checks.tails(level))
        return low, high

    def _band(self, q: float, point: Point, own: Callable[[Any], Any] = np.asarray) -> Any:
        """`own` cuts arrays per step down to the steps of `point`."""
        size = own(self._size[..., None])[..., 0]
        if not self._is_wide:
            return point.family.band_at(point, size, q)
        noise, unsure, _ = np.moveaxis(own(self._batch.by_step(self._operands["band"])), -1, 0)
        return point.family.wide_band_at(point, 1 / (noise / size + unsure), q)

    def quantile(
        self, q: float, *, integrated: bool = False, exposure: "Values | None" = None
    ) -> Y:
        """The `q` quantile of Y, or of each component. On a predictor, the value at risk.

        With `integrated`, the law includes the uncertainty of the estimate. `exposure` is that of
        the data by default; for a multinomial it is the row's total.
        """
        chance = checks.probability(q, "q")
        if chance.ndim:
            raise ValueError(f"q must be one probability, but has shape {chance.shape}")
        return self._derive(lambda _: self._law(integrated, exposure).quantile(chance))

    def cdf(self, y: Values, *, integrated: bool = False, exposure: "Values | None" = None) -> Y:
        """P(Y ≤ y). For the options, see `quantile`."""
        return self._derive(lambda _: self._law(integrated, exposure).cdf(self._data.like_y(y)))

    def sf(self, y: Values, *, integrated: bool = False, exposure: "Values | None" = None) -> Y:
        """P(Y > y), accurate far in the tail. The chance of a count of y or more is sf(y − 1)."""
        return self._derive(lambda _: self._law(integrated, exposure).sf(self._data.like_y(y)))

    def to_frame(self, *, level: Levels = None) -> Frame:
        """A long table: the series, the time, `observed`, `mean` and the usual parameters.

        With `level`, one percentage or several, also the band's ends, as `lower_95` and so on.
        """
        family, point, values = self.family, self._point, self._batch.values
        columns = columns_at(point)
        with np.errstate(all="ignore"):
            for each in checks.levels(level):
                for side, q in zip(("lower", "upper"), checks.tails(each), strict=True):
                    columns[f"{side}_{each:g}"] = self._band(q, point)
        columns = {name: x.astype(self._batch.dtype, copy=False) for name, x in columns.items()}
        observed = values if family.is_vector else values[..., 0]
        return self._batch.step_table({"observed": observed} | columns)

    def plot(self, series: Any = None, *, level: Levels = 95, ax: Any = None) -> "Figure":
        """Draw the data per unit of size, the mean, and its bands at each `level` percent."""
        return draw(self._batch, lambda number: self._charts(number, level), series, ax)

    def _charts(self, number: int, level: Levels = None) -> list[Chart]:
        batch, family, data = self._batch, self.family, self._data

        def own(array: np.ndarray) -> np.ndarray:
            return of_series(batch, array, number)

        point, bands = Point(family, own(self._cells), own(self._point.constants)), {}
        point.spread = own(self._point.spread) if self._is_wide else None
        # A power law's mean can be infinite, so its median is drawn. log(y / scale) is exponential.
        is_tail = family.picture == "tail"
        if is_tail:
            point.family = Exponential()
        with np.errstate(all="ignore"):  # limits on the edge of the mean space are infinite
            y = comparable(family, own(batch.values) / own(data.arrays.get("exposure", np.ones(1))))
            if family.has_totals:
                y = y / y.sum(axis=-1, keepdims=True)
            # Where the mean is zero by assumption, it is the variance that moves.
            spreads = np.equal(pictures_of(family, y.shape[-1]), "spread")
            path = as_columns(point.family.mean_at(point))
            if spreads.any():
                path = np.where(spreads, as_columns(family.variance_at(point)), path)
            for each in checks.levels(level):
                bands[each] = [as_columns(self._band(q, point, own)) for q in checks.tails(each)]
            if is_tail:
                path = point.constants * 2**path
                bands = {k: [point.constants * 2**end for end in ends] for k, ends in bands.items()}
        unit = "share" if family.has_totals else unit_of(batch, family, "exposure" in data.arrays)
        times = times_of(batch, number, len(y))
        if batch.calendar is None and data.timed:
            times = plottable(own(data.times)[:, 0])
        return charts_of(
            batch,
            number,
            family,
            (times, y),
            (times, path),
            bands,
            unit,
            "median" if is_tail else "mean",
        )

    def _law(self, integrated: bool, exposure: Any) -> Law:
        arrays = self._data.arrays
        if exposure is not None:
            n = self.family.read_sizes(self._data.aligned(exposure, "exposure"), "exposure", True)
        elif self.family.has_totals:
            n = arrays["y"].sum(axis=-1, keepdims=True, dtype=np.float64)
        else:
            n = arrays.get("exposure", np.ones(1))
        checks.flag(integrated, "integrated")
        if self._is_wide:  # which allows for the uncertainty of the estimate already
            return self.family.wide_law_at(self._point, n[..., 0].astype(np.float64))
        if integrated:
            self.family.check_integrable()
        size = self._size if integrated else None
        return self.family.law_at(self._point, n[..., 0].astype(np.float64), size)


class LargeEstimate(Estimate[Y]):
    """Of a large covariance matrix. Only `params`, `moments` and `natural` take the matrices."""

    def __init__(self, data: Observations, lag: int, operands: Arrays, out: Any = None) -> None:
        data.detach()
        part = Part.marginals(data.family)
        self._whole: tuple[Observations, int, Arrays] = data, lag, _fresh(operands)
        super().__init__(part.data(data), lag, part.operands(operands))
        self.family = data.family
        if out is not None:
            self._matrices = self._with_matrices(out)
        if not lag and "state" in operands:
            advance(data, operands)

    def _with_matrices(self, out: Any = None) -> Point:
        data, lag, operands = self._whole
        cells = data.room(out, data.family.width, False)
        for part in Part.blocks(data.family):
            cells[..., part.cells] = Estimate(part.data(data), lag, part.operands(operands))._cells
        return Point(data.family, cells, self._point.constants)

    @cached_property
    def _matrices(self) -> Point:
        return self._with_matrices()

    @cached_property
    def moments(self) -> Y:
        return self._derive(lambda _: self.family.moments_at(self._matrices))

    @cached_property
    def params(self) -> dict[str, Y]:
        return self._derive(lambda _: self._matrices.params)

    @cached_property
    def natural(self) -> Y:
        return self._derive(lambda _: self.family.natural_at(self._matrices))


def estimate(
    data: Observations, lag: int, operands: Arrays, out: Any = None, before: Any = None
) -> Estimate[Any]:
    """The closed-form estimate at this lag, on the back end of `data`."""
    if data.estimate_type or data.family.marginals:
        return (data.estimate_type or LargeEstimate)(data, lag, operands, out)
    return Estimate(data, lag, operands, out, before)


def tails_of(prediction: Estimate[Any]) -> Tails:
    """Of the data under a predictor."""
    family, data = prediction.family, prediction._data
    if not has_tails(family):
        raise ValueError(
            f"alarms need one number a step, in order of size, which {family.name} lacks"
        )
    with np.errstate(all="ignore"):
        mean = family.mean_at(prediction._point) * data.arrays.get("exposure", np.ones(1))[..., 0]
        return Tails.under(prediction._law(False, None), mean, data.batch)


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


def _rest(
    data: Observations, stage: Stage, operands: Arrays, cells: Any, readable: Callable[[Any], Any]
) -> Any:
    """1 − cells. For chances near 1, whose cells have lost those digits, the stage runs again."""
    rest, places = 1 - readable(cells), data.family.kernel.chances
    if any((rest[..., k] < _NEAR_ONE).any() for k in places):
        again, exact = (data.batch.empty(rest.shape[-1], np.float64) for _ in range(2))
        data.run(stage, _fresh(operands) | {"out": again, "rest": exact})
        rounding, rest = np.finfo(rest.dtype).eps, rest.astype(np.float64, copy=False)
        for k in places:  # where y has changed since, the cells are all that is known
            plain, found = rest[..., k], readable(exact)[..., k]
            np.copyto(plain, found, where=(plain < _NEAR_ONE) & (abs(found - plain) <= rounding))
    return rest


def _fresh(operands: Arrays) -> Arrays:
    """The operands with their own copy of the state, which a stage overwrites."""
    return operands | {"state": operands["state"].copy("K")} if "state" in operands else operands
