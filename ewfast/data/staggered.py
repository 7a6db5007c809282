"""What a panel and its forecast share: series that each begin at their own period."""

from typing import Any

import numpy as np

from ewfast_kernels import grouping
from ewfast_kernels.traversal.stage import Grid

from ..support import checks
from ..support.errors import InputError
from ..support.libraries import has_index, is_table
from . import numbering, tables
from .batch import Batch
from .calendar import Calendar
from .labelled import by_label
from .labels import Labels
from .times import calendar_of, check_comparable, periods_of, rows_at
from .wide import labelled_series


class Staggered(Batch):
    """Its per-step arguments are matched by id, by time or by both."""

    labels: Labels
    library: str
    first: np.ndarray  # the period of each series' first step
    time_name: Any

    def coordinates(self) -> tuple[np.ndarray, np.ndarray]:
        """The series and the period of each step, as arrays that broadcast against the steps."""
        raise NotImplementedError

    def wrap_series(self, array: Any) -> Any:
        return labelled_series(self, array)

    def period_of(self, series: int, step: int) -> int:
        return int(self.first[series]) + step

    def _labelled_per_step(self, value: Any, name: str) -> np.ndarray:
        """By id and time from a long table, or else by id, or else by time."""
        keys = [*self.labels.names, self.time_name]
        is_pandas = has_index(value)
        if is_pandas and len(keys) > 1 and set(value.index.names) == set(keys):
            value = value.reset_index()
        if is_table(value):
            return self._from_table(tables.frame_of(value, name), name)
        times = calendar_of(value.index) if is_pandas else None
        if times and value.index.name not in self.labels.names:
            return self._by_time(times, by_label(value)[1], name)
        labels, values = by_label(value)
        if labels is None:
            return self._array_per_step(values, name)
        return self._by_series(np.asarray(values)[labels.require(self.labels, name)], name)

    def _from_table(self, frame: Any, name: str) -> np.ndarray:
        ids = [column for column in self.labels.names if column in frame.columns]
        timed = self.time_name in frame.columns
        others = [column for column in frame.columns if column not in (*ids, self.time_name)]
        if len(others) != 1 or not (ids or timed):
            raise ValueError(
                f"{name} has the columns {frame.columns}; it needs one of values, beside "
                f"{[*self.labels.names]}, {self.time_name!r} or both"
            )
        if ids and timed:
            return self._by_id_and_time(frame, ids, others[0], name)
        values = tables.any_values(frame.get_column(others[0]))
        if timed:
            times = Calendar.of_column(frame[self.time_name], self.time_name, self.library)
            return self._by_time(times, values, name)
        return self._by_series(
            values[Labels(frame.select(ids), ids).require(self.labels, name)], name
        )

    def _by_id_and_time(self, frame: Any, ids: list[Any], column: Any, name: str) -> np.ndarray:
        """A long table's values at these series and times, and NaN where it has no row."""
        codes, labels = numbering.labelled_rows(frame, ids)
        own = labels.require(self.labels, name)
        calendar = self._dated(name)
        stamps = Calendar.of_column(frame[self.time_name], self.time_name, self.library)
        check_comparable(calendar, stamps, name)

        # One whole number stands for each pair of a series and a time.
        times = np.union1d(calendar.times, stamps.times)
        given = codes.astype(np.int64) * len(times) + times.searchsorted(stamps.times)
        rows = np.argsort(given, kind="stable")
        given = given[rows]
        if (twice := given[1:] == given[:-1]).any():
            row = int(rows[twice.argmax()])
            key = labels.keys[codes[row]]
            raise ValueError(f"{name} has two rows at {stamps.show(row)} for series {key!r}")
        series, periods = self.coordinates()
        wanted = own[series] * len(times) + times.searchsorted(calendar.times)[periods]
        found = given.searchsorted(wanted)
        values = np.append(tables.numbers(tables.decoded(frame.get_column(column)), name)[rows], 0)
        return np.where(np.append(given, -1)[found] == wanted, values[found], np.nan)[..., None]

    def _by_series(self, values: np.ndarray, name: str) -> np.ndarray:
        if values.ndim != 1:
            raise ValueError(f"{name} must have one value for each label")
        return values[self.coordinates()[0], None]

    def _dated(self, name: str) -> Calendar:
        if self.calendar is None:
            raise ValueError(f"{name} is given by time, but the steps have no dates; give freq")
        return self.calendar

    def _by_time(self, times: Calendar, values: np.ndarray, name: str) -> np.ndarray:
        calendar, periods = self._dated(name), self.coordinates()[1]
        used = np.zeros(len(calendar), bool)
        used[periods] = True
        found = values[rows_at(calendar.at(calendar.times[used]), times, name)]
        return found[(used.cumsum() - 1)[periods], None]

    def matched(self, other: Batch, name: str) -> np.ndarray:
        """The values of a panel at these ids and times, and NaN where it has none."""
        if not isinstance(other, Staggered) or other.grid.offsets is None:
            raise TypeError(f"{name} must be a Panel, a long table or one value for each row")
        values = other.with_components(self.components).values if self.components else other.values
        if other.grid.offsets is self.grid.offsets:
            return values
        wanted, given = self._dated(name).times, other._dated(name).times
        if getattr(other, "absent", None) == "irregular":
            if not (np.array_equal(wanted, given) and other.labels.keys == self.labels.keys):
                raise ValueError(f"{name} has irregular times, so it needs the very rows of y")
            return values
        series, periods = self.coordinates()
        series = other.labels.require(self.labels, name)[series]
        steps = periods_of(other._dated(name), wanted)[periods] - other.first[series]
        exists = (steps >= 0) & (steps < np.diff(other.grid.offsets)[series])
        found = values[np.where(exists, other.grid.offsets[series] + steps, 0)]
        return np.where(exists[..., None], found, np.nan)


class Horizon(Staggered):
    """The steps after a panel: a dense batch whose results are long, by id and then by time."""

    ahead = True

    def __init__(
        self, past: Staggered, horizon: int, calendar: Calendar | None, first: Any
    ) -> None:
        shape = past.grid.shape
        values = np.broadcast_to(past.dtype.type(np.nan), (horizon, *shape, 1))
        super().__init__(values, Grid(horizon, shape))
        self.labels, self.library, self.time_name = past.labels, past.library, past.time_name
        self.components, self.component_order = past.components, past.component_order
        self.calendar = calendar
        self.traits = past.traits
        self.value_names = getattr(past, "value_names", None)
        self.first = np.broadcast_to(0 if calendar is None else first, shape)

    def coordinates(self) -> tuple[np.ndarray, np.ndarray]:
        return np.arange(len(self.first))[None], self.first + np.arange(self.grid.n_steps)[:, None]

    def rows(self) -> tuple[np.ndarray, np.ndarray]:
        series, steps = super().rows()
        return series, steps + self.first[series]

    def _by_series(self, values: np.ndarray, name: str) -> np.ndarray:
        if values.shape[1:] == (self.grid.n_steps,):
            return values.T[..., None]
        return super()._by_series(values, name)

    def of_totals(self, labels: Labels | None, added: np.ndarray) -> Batch:
        """A grand total is a panel without ids."""
        series = np.flatnonzero(added)
        first = self.first[series] if len(series) else np.array([self.first.max(initial=0)])
        if self.calendar is not None and first.min() < first.max():
            times = self.calendar.times[first + np.arange(self.grid.n_steps)[:, None]]
            if (differs := (times != times.max(axis=1, keepdims=True)).any(axis=0)).any():
                raise InputError(
                    "the forecast of series {key!r} has other dates than the rest, so it cannot "
                    "be added to them; if it stops early, give {absent} or {end}",
                    key=self.labels.keys[series[differs.argmax()]],
                )
        labels = Labels([()], (), self.library) if labels is None else labels
        own = super().of_totals(labels, added)
        return own.replaced(first=np.broadcast_to(first.max(), len(labels)))

    def wrap(self, array: Any) -> Any:
        if self.library != "pandas":
            return self.step_table({"value": array})
        keys = self.step_keys()
        index = tables.index_of(list(keys.values()), list(keys))
        listed, cells = self.named_cells(self.listed(array), 1)
        return tables.indexed(listed, index, cells)


def grid_of(lengths: np.ndarray) -> Grid:
    offsets = np.concatenate([[0], lengths.cumsum()])
    return Grid(int(lengths.max(initial=0)), (len(lengths),), offsets)


def filler(name: str, absent: str | None) -> float:
    """The value of `name` in a row that the table lacks."""
    return {"y": 0.0, "weights": 1.0}.get(name, np.nan) if absent == "zero" else np.nan


def stored(columns: list[np.ndarray], places: Any, n_rows: int, fill: float) -> np.ndarray:
    """The columns side by side, with their rows at `places` and `fill` in the others."""
    if places is None:
        return columns[0][:, None] if len(columns) == 1 else np.array(columns).T
    dtype, is_full = np.result_type(*columns), len(places) == n_rows
    if not is_full and dtype.kind != "f" and fill != fill:
        dtype = np.dtype(np.float64)
    checks.fits_in_memory(float(n_rows) * len(columns) * dtype.itemsize, "the panel")
    planes = np.empty((len(columns), n_rows), dtype)
    if not is_full:
        planes.fill(fill)
    for column, plane in zip(columns, planes, strict=True):
        grouping.scatter(column, places, plane)
    return planes.T
