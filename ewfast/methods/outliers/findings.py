"""Running the search on a panel, and keeping each series' latest findings."""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ewfast_kernels.outliers import search
from ewfast_kernels.outliers.filters import KINDS
from ewfast_kernels.outliers.selection import ROWS_PER_OUTLIER
from ewfast_kernels.recursion import CONSTANTS, DATA_WEIGHT
from ewfast_kernels.stages.rows import SIZE

from ...core.blocks import within_runs
from ...core.observations import Observations
from ...families.laws import special
from ...support.interrupts import interruptibly
from ...support.types import Arrays
from ..rows import Rows

_NS_PER_ROW = 2000
_LONG = 10_000  # rows, in a series whose search would hold Ctrl-C up


class Options(NamedTuple):
    threshold: float | None
    allowed: np.ndarray  # for each of KINDS
    decay: float
    most: int
    false_alarms: float = 0.05  # the share of clean series in which the default finds anything


def default_threshold(n: np.ndarray) -> np.ndarray:
    """One that 0.15 of n Gaussian steps pass by chance, and at least 3."""
    return np.maximum(-special().ndtri(0.075 / np.maximum(n, 1)), 3)


class Findings:
    """`table` has a row for each outlier, of the series `series`; `reports` one for each series."""

    def __init__(self, data: Observations, options: Options) -> None:
        self.data, self.options = data, options
        self.cleaned = data.batch.values.astype(np.float64)
        self.series, self.table = np.empty(0, np.int64), np.empty((0, search.OUTLIER_WIDTH))
        self.reports = np.zeros((math.prod(data.batch.grid.shape), search.REPORT_WIDTH))

    @property
    def count(self) -> np.ndarray:
        return self.count_of(slice(None))

    def count_of(self, outliers: np.ndarray | slice) -> np.ndarray:
        """How many of these rows of `table` each series has."""
        return np.bincount(self.series[outliers], minlength=len(self.reports))

    def search(self, operands: Arrays, chosen: np.ndarray) -> np.ndarray:
        """Search the chosen series afresh. Returns those whose outliers have changed much."""
        before, kept = self._places(), ~chosen[self.series]
        parts = [(self.series[kept], self.table[kept])]
        for rows in Rows.blocks(self.data, operands["law"], 8):
            parts.append(self._search_block(rows, operands, chosen[rows.series]))
        series, table = map(np.concatenate, zip(*parts, strict=True))
        order = np.argsort(series, kind="stable")
        self.series, self.table = series[order], table[order]
        changed = np.setxor1d(before, self._places(), assume_unique=True) % max(len(chosen), 1)
        slight = np.maximum(self.count / 10, self.reports[:, search.N_SEEN] / 2000)
        return np.bincount(changed, minlength=len(chosen)) > slight

    def withdraw(self, chosen: np.ndarray) -> None:
        """Put the chosen series back as they were given."""
        kept, batch = ~chosen[self.series], self.data.batch
        self.series, self.table = self.series[kept], self.table[kept]
        by_step = batch.by_step(chosen.reshape(*batch.grid.shape, 1))
        np.copyto(self.cleaned, batch.values, where=by_step)

    def _places(self) -> np.ndarray:
        place = self.table[:, search.POSITION] * len(KINDS) + self.table[:, search.KIND]
        return place.astype(np.int64) * len(self.reports) + self.series

    def _search_block(self, rows: Rows, operands: Arrays, chosen: np.ndarray) -> tuple[Any, Any]:
        data, (threshold, *options, _) = self.data, self.options
        seen = rows.reduce(np.add, rows.cells[SIZE] > 0, 0)
        thresholds = threshold or default_threshold(seen)
        settings = _settings(rows, data, operands, np.where(chosen, thresholds, np.inf))
        statistic, reports = np.full((1, rows.n_rows), np.nan), self.reports[rows.series]
        table = np.empty((rows.n_rows // ROWS_PER_OUTLIER, search.OUTLIER_WIDTH))
        stop = np.zeros(1, bool)
        given: list[Any] = [rows.offsets, rows.cells, settings, *options, data.family.is_binary]
        given += [stop, statistic[0], table, reports]
        work = partial(
            rows.each_series,
            _NS_PER_ROW * chosen.mean(),
            lambda first, last: search.find_outliers(first, last, *given),
        )
        if rows.grid.n_steps < _LONG:
            work()
        else:
            interruptibly(work, stop)
        values = _values_of(statistic, rows, data, operands["law"])
        rows.store(np.where(rows.repeat(chosen), values, rows.per_step(self.cleaned)), self.cleaned)
        series, number = within_runs(reports[:, search.N_LISTED].astype(np.int64) * chosen)
        return rows.series.start + series, table[rows.offsets[series] // ROWS_PER_OUTLIER + number]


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
