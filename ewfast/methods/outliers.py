"""Finding, classifying and removing outliers, after Chen and Liu (1993)."""

import math
from functools import cached_property
from typing import Any, Generic

import numpy as np

from ewfast_kernels.fitting.objective import fitted_constants
from ewfast_kernels.outliers import search
from ewfast_kernels.outliers.filters import KINDS
from ewfast_kernels.recursion import CONSTANTS, DATA_WEIGHT
from ewfast_kernels.stages.rows import SIZE
from ewfast_kernels.traversal.stage import Grid

from ..core.observations import Observations
from ..core.parameters import Parameters
from ..core.status import Status
from ..data import Aligned, Batch
from ..families.laws import special
from ..fitting.family import estimates_of
from ..fitting.request import Request
from ..model.model import Model
from ..support import checks
from ..support.types import Arrays, DataOptions, Frame, Y
from .rows import Rows

MOST_OUTLIERS = 1000
_REFITS = 3
_FALSE_ALARMS = 0.05  # the share of clean series in which the default search reports anything
# A step's four candidates, in two directions, act as about so many independent one-sided tests.
# Skewed families have fewer: they can hardly surprise downward, and their scale has a floor.
_GAUSSIAN_TESTS, _OTHER_TESTS = 8, 2


class Outliers(Generic[Y]):
    """The outliers of every series. `len` counts them, and `to_frame` lists them.

    Attributes
    ----------
    series, position, kind, size, t_value
        One entry per outlier, in order of series (numbered in C order) and then position. A size
        is in the units of the family's statistic, per unit of exposure.
    cleaned
        `y` without them. The steps before a level shift are moved to the level after it, so that a
        forecast starts from where the series now is.
    model
        The model of `cleaned`.
    count, complete
        Per series: the number found, and whether the search ended before it reached its limit.
    """

    def __init__(self, batch: Batch, model: Model, found: "_Found") -> None:
        self._batch: Batch = batch
        self._cleaned, self.model = found.cleaned, model
        table = found.table
        self.series, self.position = found.series, table[:, search.POSITION].astype(np.int64)
        self.kind = np.array(KINDS)[table[:, search.KIND].astype(np.intp)]
        self.size, self.t_value = table[:, search.EFFECT], table[:, search.T_VALUE]
        figures = found.count, found.reports[:, search.CUT_SHORT] == 0
        self.count, self.complete = (
            batch.wrap_series(x.reshape(batch.grid.shape)) for x in figures
        )

    def __len__(self) -> int:
        return len(self.series)

    def __repr__(self) -> str:
        lines: list[str] = [
            f"  {self._batch.describe(self.series[k], self.position[k])}: {self.kind[k]} of "
            f"{self.size[k]:.5g}, t = {self.t_value[k]:.2f}"
            for k in range(min(len(self), 10))
        ]
        return "\n".join([f"<Outliers: {len(self)} found>", *lines, *["  ..."] * (len(self) > 10)])

    @cached_property
    def cleaned(self) -> Y:
        return self._batch.wrap(self._cleaned[..., 0].astype(self._batch.dtype, copy=False))

    def to_frame(self) -> Frame:
        """A row per outlier: its series, time, position, kind, size and t value."""
        batch = self._batch
        first = batch.first[self.series] if hasattr(batch, "first") else 0
        keys = {name: column[self.series] for name, column in batch.series_columns().items()}
        if batch.calendar is not None or batch.library in ("pandas", "xarray"):
            keys.update([batch.time_column(first + self.position)])
        names = "position", "kind", "size", "t_value"
        return batch.table(keys, {name: getattr(self, name) for name in names})


class _Found:
    """The latest search of each series. Arrays have the series on one axis."""

    def __init__(self, data: Observations, threshold: float | None, *options: Any) -> None:
        self._data, self._threshold, self._options = data, threshold, options
        constants = np.ones(len(data.family.constants))
        self._is_location = not np.any(data.family.variance_terms(constants))
        self.cleaned = data.batch.values.astype(np.float64)
        self.series, self.table = np.empty(0, np.int64), np.empty((0, search.OUTLIER_WIDTH))
        n_series = math.prod(data.batch.grid.shape)
        self.reports, self._seen = np.zeros((n_series, search.REPORT_WIDTH)), np.zeros(n_series)

    @property
    def count(self) -> np.ndarray:
        return self.reports[:, search.N_FOUND].astype(np.int64)

    def search(self, operands: Arrays, chosen: np.ndarray) -> np.ndarray:
        """Search the chosen series afresh. Returns those whose outliers are now different ones."""
        before, kept = self._places(), ~chosen[self.series]
        parts = [(self.series[kept], self.table[kept])]
        for rows in Rows.blocks(self._data, operands["law"], 8):
            parts.append(self._search_block(rows, operands, chosen))
        series, table = map(np.concatenate, zip(*parts, strict=True))
        order = np.lexsort((table[:, search.KIND], table[:, search.POSITION], series))
        self.series, self.table = series[order], table[order]
        changed = np.zeros_like(chosen)
        changed[np.setxor1d(before, self._places(), assume_unique=True) % len(chosen)] = True
        return changed

    def _places(self) -> np.ndarray:
        place = self.table[:, search.POSITION] * len(KINDS) + self.table[:, search.KIND]
        return place.astype(np.int64) * len(self.reports) + self.series

    def _search_block(self, rows: Rows, operands: Arrays, chosen: np.ndarray) -> tuple[Any, Any]:
        family, own = self._data.family, rows.series
        self._seen[own] = seen = np.diff(
            np.append(0, np.cumsum(rows.cells[SIZE] > 0))[rows.offsets]
        )
        threshold = self._threshold or np.maximum(-special().ndtri(0.075 / np.maximum(seen, 1)), 3)
        settings = _settings(rows, self._data, operands, np.where(chosen[own], threshold, np.inf))
        statistic, reports = np.full((1, rows.n_rows), np.nan), self.reports[own]
        table = np.full((rows.n_rows // search.ROWS_PER_OUTLIER, search.OUTLIER_WIDTH), np.nan)
        given: list[Any] = [rows.offsets, rows.cells, settings, *self._options]
        given += [family.is_binary, statistic[0], table, reports]
        cost = 500 * chosen[own].mean()
        rows.each_series(cost, lambda first, stop: search.find_outliers(first, stop, *given))
        values = _values_of(statistic, rows, self._data, operands["law"])
        searched = np.repeat(chosen[own], np.diff(rows.offsets))
        rows.store(np.where(searched, values, rows.per_step(self.cleaned)), self.cleaned)
        series = np.repeat(
            np.arange(own.start, own.stop),
            reports[:, search.N_FOUND].astype(np.int64) * chosen[own],
        )
        return series, table[~np.isnan(table[:, search.KIND])]

    def drop_doubtful(self) -> None:
        """Clear each series whose strongest outlier is one that clean data would often show."""
        strongest, n = np.zeros(len(self.reports)), np.maximum(self._seen, search.FEWEST)
        np.maximum.at(strongest, self.series, abs(self.table[:, search.T_VALUE]))
        if self._is_location:  # its scale is estimated, in both directions
            chance = _GAUSSIAN_TESTS * n * special().stdtr(n - 2, -strongest)
        else:
            chance = _OTHER_TESTS * n * special().ndtr(-strongest)
        doubtful, batch = (chance > _FALSE_ALARMS) & (self.count > 0), self._data.batch
        kept = ~doubtful[self.series]
        self.series, self.table, self.reports[doubtful] = self.series[kept], self.table[kept], 0
        by_step = batch.by_step(doubtful.reshape(*batch.grid.shape, 1))
        np.copyto(self.cleaned, batch.values, where=by_step)


def _settings(rows: Rows, data: Observations, operands: Arrays, threshold: Any) -> np.ndarray:
    law = rows.per_series(operands["law"])
    linear, square = data.family.variance_terms(law[:, CONSTANTS:]) or (0, 0)
    anchor = rows.per_series(operands.get("anchor", np.full(1, np.nan)))[:, 0]
    anchor[law[:, DATA_WEIGHT] == 1] = np.nan
    columns = rows.rates, law[:, DATA_WEIGHT], anchor, threshold, linear, square
    return np.column_stack(np.broadcast_arrays(*columns))


def _values_of(
    statistic: np.ndarray, rows: Rows, data: Observations, law: np.ndarray
) -> np.ndarray:
    """The observations that have this statistic or, where it is NaN, those of the data."""
    y = rows.per_step(data.batch.values)
    constants = rows.per_step(data.batch.by_step(law[..., CONSTANTS:])).T
    changed, family = np.flatnonzero(~np.isnan(statistic[0])), data.family
    values = family.observed_as(statistic[0, changed], y[0, changed], constants[changed])
    if "exposure" in data.arrays:
        n = rows.per_step(data.arrays["exposure"])[0, changed]
        values = np.minimum(values, family.cell_range[1]) * n
    y[0, changed] = values
    return y


def find_outliers(
    model: Model,
    y: Any,
    threshold: float | None,
    kinds: Any,
    decay: float,
    max_outliers: int,
    refit: bool,
    options: DataOptions,
) -> Outliers[Any]:
    """See `Model.outliers`."""
    family, parameters = model.family, model.parameters
    is_scalar = not family.is_vector and family.is_scalar
    if not (is_scalar and family.variance_terms(np.ones(len(family.constants)))):
        raise ValueError(
            "outliers needs a family with a scalar statistic whose variance is at most quadratic "
            f"in its mean, such as gaussian_mean or poisson, and not {family.name}"
        )
    kinds = KINDS if kinds is None else kinds
    kinds = list(kinds) if np.iterable(kinds) and not isinstance(kinds, str) else [kinds]
    for kind in kinds or [""]:
        checks.choice(kind, "each of kinds", KINDS)
    if threshold is not None:
        threshold = _number(threshold, "threshold", 0, math.inf)
    most = checks.whole(max_outliers, "max_outliers", 1, MOST_OUTLIERS)
    settings = threshold, np.isin(KINDS, kinds), _number(decay, "decay", 0, 1), most

    data = parameters.observe(y, options)
    given = parameters.operands(data.batch)
    found, operands = _Found(data, *settings), dict(given)
    unsettled = found.search(operands, np.ones(len(found.reports), bool))
    for _ in range(_REFITS if checks.flag(refit, "refit") else 0):
        moved = _refit(data, operands, found.cleaned, unsettled & (found.count > 0))
        if not moved.any():
            break
        unsettled = found.search(operands, moved)
    if threshold is None:
        found.drop_doubtful()
    if found.count.any():
        model = Model.of(_after_cleaning(parameters, data.batch, given, operands, found))
    return Outliers(data.batch, model, found)


def _number(value: Any, name: str, low: float, high: float) -> float:
    array = checks.floats(value, name)
    if array.ndim or not low < array < high:
        raise ValueError(f"{name} must be one number above {low} and below {high}, not {value}")
    return float(array)


def _refit(
    data: Observations, operands: Arrays, cleaned: np.ndarray, chosen: np.ndarray
) -> np.ndarray:
    """Fit the chosen series to their cleaned data. Returns those whose dynamics have changed."""
    shape, width = data.batch.grid.shape, operands["law"].shape[-1]
    law = np.broadcast_to(operands["law"], (*shape, width)).reshape(-1, width).copy()
    known, static, moved = ~np.isnan(law), law[:, DATA_WEIGHT] == 0, np.zeros_like(chosen)
    family, constants = data.family, known & (np.arange(width) >= CONSTANTS)
    groups = [(chosen & ~static, None if "anchor" in operands else 1, known)]
    if estimable := fitted_constants(family.kernel):
        groups.append((chosen & static & constants.any(axis=1), 0, constants))
    for group, share, cells in groups:
        if not len(series := np.flatnonzero(group)):
            continue
        own = np.full(width, np.nan) if estimable else law[series].T
        family = family.with_constants(dict(zip(family.constants, own[CONSTANTS:], strict=True)))
        request = Request.read(family, data_weight=share, time_unit=1 if data.timed else None)
        batch, options = _some_series(data, cleaned, group)
        some = Observations(batch, family, request.time_unit, **options)
        estimates = estimates_of(some, request)
        good = estimates.figures["status"] <= Status.BOUNDARY
        fitted = estimates.parameters.operands(batch)["law"]
        law[series] = np.where(good[:, None] & cells[series], fitted, law[series])
        moved[series] = good & ~static[series]
    operands["law"] = law.reshape(*shape, width)
    return moved


def _some_series(data: Observations, y: np.ndarray, chosen: np.ndarray) -> tuple[Batch, Arrays]:
    """The chosen series of `y`, and their exposure, weights and times."""
    whole, count = data.batch.grid, int(chosen.sum())
    index: Any = slice(None), chosen.reshape(whole.shape)
    grid = Grid(whole.n_steps, (count,))
    if whole.offsets is not None:
        lengths = np.diff(whole.offsets)
        index, offsets = np.repeat(chosen, lengths), np.append(0, lengths[chosen].cumsum())
        grid = Grid(int(lengths[chosen].max()), (count,), offsets)
    others = {name: array for name, array in data.arrays.items() if name != "y"}
    options = {name: Aligned(np.broadcast_to(x, y.shape)[index]) for name, x in others.items()}
    return Batch(y[index], grid), options


def _after_cleaning(
    parameters: Parameters, batch: Batch, given: Arrays, refitted: Arrays, found: _Found
) -> Parameters:
    shape, operands = (*batch.grid.shape, 1), dict(given)
    changed, move = found.count.reshape(shape) > 0, found.reports[:, search.MOVE].reshape(shape)
    if refitted["law"] is not given["law"]:
        operands["law"] = np.where(changed, refitted["law"], given["law"])
    if "anchor" in given:
        operands["anchor"] = np.clip(
            given["anchor"] + move * changed, *parameters.family.cell_range
        )
    return parameters.with_operands(operands, batch)
