"""A long table as a ragged panel: the values of each series in a row, and their offsets."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from ewfast_kernels import grouping
from ewfast_kernels.traversal.stage import Grid

from ..support import checks
from ..support.errors import InputError
from ..support.libraries import has_index
from . import tables
from .absent import Bound, following, widened
from .batch import Aligned, Batch
from .calendar import Calendar
from .labelled import by_label
from .labels import Labels
from .staggered import Horizon, Staggered, filler, grid_of, stored


class Ragged(Staggered):
    """The batch of a `Panel`. Series i is `values[offsets[i]:offsets[i + 1]]`."""

    calendar: Calendar  # if times are irregular, it has the time of each stored row
    absent: str | None
    value_names: Labels
    carried: Mapping[str, np.ndarray] = {}  # exposure, weights and times, by stored row
    places: np.ndarray | None = None  # where each row of the table is stored, if not in place
    index: Any = None  # of a pandas table
    start: Bound | None = None
    end: Bound | None = None
    copies: int = 1  # how many series each row of the table feeds
    is_matched = False  # to the form that it follows, so that `after` adds no row
    TAG = "panel"
    _SAVED = (*Batch._SAVED, "first", "absent", "time_name", "value_names", "traits")

    @property
    def times(self) -> np.ndarray:
        return self.calendar.times

    @property
    def offsets(self) -> np.ndarray:
        offsets = self.grid.offsets
        return np.zeros(len(self.labels) + 1, np.int64) if offsets is None else offsets

    @property
    def lengths(self) -> np.ndarray:
        return np.diff(self.offsets)

    @property
    def n_periods(self) -> int:
        return len(self.times)

    @property
    def behind(self) -> np.ndarray:
        return self.n_periods - self.first - self.lengths

    def taken_as(self, axis: Any, vector: bool) -> Batch:
        if axis not in (None, 0):
            raise ValueError("a Panel knows its times, so it takes no axis")
        if vector:
            return self if self.components else self.replaced(components=self.value_names)
        return self if self.values.shape[1] == 1 else self._stacked()

    def _stacked(self) -> Self:
        """With a series for each id and value column."""
        (n_rows, count), names = self.values.shape, self.labels.names
        ids = [(key,) if len(names) == 1 else key for key in self.labels.keys]
        keys = [(*key, name) if key else name for name in self.value_names.keys for key in ids]
        shifts = n_rows * np.arange(count)[:, None]
        return self.replaced(
            values=self.values.T.reshape(-1, 1),
            grid=grid_of(np.tile(self.lengths, count)),
            labels=Labels(keys, (*names, "variable"), self.library),
            first=np.tile(self.first, count),
            carried={name: np.tile(x, (count, 1)) for name, x in self.carried.items()},
            places=None if self.places is None else (self.places + shifts).ravel(),
            components=None,
            copies=count,
        )

    # From the user to the kernels

    def implied(self) -> dict[str, Any]:
        return dict(self.carried)

    def coordinates(self) -> tuple[np.ndarray, np.ndarray]:
        series = np.repeat(np.arange(len(self.first)), self.lengths)
        return series, np.arange(len(series)) + (self.first - self.offsets[:-1])[series]

    def positions(self) -> tuple[np.ndarray, Any]:
        """Steps count along the calendar, as they do in the wide form."""
        if self.absent is None:  # each series has only its own span
            return self._own_positions()
        return self.coordinates()[1][:, None], self.n_periods

    def _own_positions(self) -> tuple[np.ndarray, Any]:
        starts, lengths = (self.by_step(x[:, None]) for x in (self.offsets[:-1], self.lengths))
        return np.arange(len(self.values))[:, None] - starts, lengths

    def by_step(self, array: np.ndarray) -> np.ndarray:
        if array.ndim < 2 or len(array) == 1:
            return array
        return np.repeat(array, self.lengths, axis=0)

    @property
    def _n_rows(self) -> int:
        """Of the table."""
        return len(self.values if self.places is None else self.places) // self.copies

    def _labelled_per_step(self, value: Any, name: str) -> np.ndarray:
        is_series = has_index(value) and value.ndim == 1
        keys = {*self.labels.names, self.time_name}
        if is_series and len(value) == self._n_rows and not keys & set(value.index.names):
            own = value.index if self.index is None else self.index
            if self.index is None and value.index.dtype.kind != "i":
                return super()._labelled_per_step(value, name)
            if not value.index.equals(own):
                if not own.isin(value.index).all():
                    return super()._labelled_per_step(value, name)
                value = value.iloc[Labels.of_index(value.index).require(Labels.of_index(own), name)]
            return self._array_per_step(by_label(value)[1], name)
        return super()._labelled_per_step(value, name)

    def _array_per_step(self, array: np.ndarray, name: str) -> np.ndarray:
        if array.ndim == 0:
            return array.reshape(1, 1)
        if array.shape != (self._n_rows,):
            raise ValueError(
                f"{name} has shape {array.shape}; it must be a scalar, hold a value for each of "
                f"the table's {self._n_rows} rows, or be labelled by id, by time or by both"
            )
        if name == "times":
            raise ValueError("a Panel has its own times; to follow them, use absent='irregular'")
        array = np.tile(checks.real_array(array, name), self.copies)
        return stored([array], self.places, len(self.values), filler(name, self.absent))

    def target(self, out: Any, width: int, scalar: bool) -> Any:
        if self.places is not None or self.copies > 1:
            raise ValueError("out needs a table of whole series, sorted by id and time")
        return super().target(out, width, scalar)

    # From the kernels to the user

    def wrap(self, array: Any) -> Any:
        """One value for each row of the table, in its order."""
        if self.places is not None:
            array = grouping.gather(array, self.places) if array.ndim == 1 else array[self.places]
        array, cells = self.named_cells(array, 1)
        if self.copies > 1:
            array = array.reshape(self.copies, self._n_rows, *array.shape[1:]).swapaxes(0, 1)
            cells = [self.value_names.keys, *cells]
        name = self.value_names.keys[0] if len(self.value_names) == 1 else None
        if self.library == "pandas":
            return tables.indexed(array, self.index, cells, name)
        if not cells:
            return tables.new_column(array, self.library).alias(name or "").to_native()
        return tables.build(self.library, tables.flattened(name, array, cells))

    def _listing(self) -> Any:
        """The stored rows: those of the table in its order, then the others."""
        if self.places is None:
            return slice(None)
        filled = np.ones(len(self.values), bool)
        filled[self.places] = False
        return np.concatenate([self.places, np.flatnonzero(filled)])

    def rows(self) -> tuple[np.ndarray, np.ndarray]:
        order, (series, periods) = self._listing(), self.coordinates()
        return series[order], periods[order]

    def listed(self, array: np.ndarray) -> np.ndarray:
        return array.copy() if self.places is None else array[self._listing()]

    # Along the calendar

    def _kept(self, stop: int, start: int) -> np.ndarray:
        """Which stored rows lie in the periods from `start` to before `stop`."""
        periods = self.coordinates()[1]
        return (start <= periods) & (periods < stop)

    def steps(self, stop: int, start: int = 0) -> Self:
        kept = self._kept(stop, start)
        before = np.concatenate([[0], kept.cumsum()])
        in_table = kept if self.places is None else kept[self.places]
        return self.replaced(
            values=self.values[kept],
            grid=grid_of(np.diff(before[self.offsets])),
            first=self.first.clip(start, stop) - start,
            absent=self.absent or "missing",  # so that every forecast starts at `stop`
            end=None,  # and is made for every series
            calendar=self.calendar.at(self.calendar.times[start:stop]),
            carried={name: array[kept] for name, array in self.carried.items()},
            places=None if self.places is None else before[self.places[in_table]],
            index=None if self.index is None else self.index[in_table[: len(self.index)]],
        )

    def cut(self, value: Any, name: str, stop: int, start: int = 0) -> Aligned:
        array = self.per_step(value, name)
        return Aligned(array[self._kept(stop, start)] if len(array) == len(self.values) else array)

    def dense(self, array: np.ndarray | None = None) -> np.ndarray:
        array = self.values if array is None else array
        shape = self.n_periods, len(self.labels), *array.shape[1:]
        checks.fits_in_memory(8 * float(np.prod(shape, dtype=float)), "the dense panel")
        wide = np.full(shape, np.nan, array.dtype if array.dtype.kind in "fmM" else np.float64)
        wide[self._cells()] = array
        return wide

    def last_periods(self, array: np.ndarray, count: int) -> np.ndarray:
        steps = np.arange(max(self.n_periods - count, 0), self.n_periods)[:, None] - self.first
        exists = (steps >= 0) & (steps < self.lengths)
        last = np.full((*steps.shape, *array.shape[1:]), np.nan, array.dtype)
        last[exists] = array[(self.offsets[:-1] + steps)[exists]]
        return last

    def _cells(self) -> tuple[np.ndarray, np.ndarray]:
        """Where each stored row is in the dense form."""
        return self.coordinates()[::-1]

    def to_end(self) -> Self:
        if self.absent is None or not self.behind.any():
            return self
        own = np.arange(self.n_periods)
        return widened(self, self.labels, self.calendar, own, self.first, 0, 0)

    def future(self, horizon: int, times: Any = None) -> Batch:
        """Each series goes on from its own last step; see `to_end`."""
        if times is not None:
            given = self.calendar.read(times, "future_times")
            if given.shape != (horizon,):
                raise InputError("{future_times} must hold {count} times", count=horizon)
            return Horizon(self, horizon, self.calendar.at(given), 0)
        calendar, ends = self.calendar, self.first + self.lengths
        if self.behind.any():  # the periods after a series' end may be ones that the table lacks
            calendar, places = calendar.filled()
            ends = np.append(0, places + 1)[ends]
        return Horizon(self, horizon, calendar.extended(horizon), ends)

    # For streams

    def after(self, form: Batch) -> Self:
        return self if self.is_matched or not form.labels else following(self, form)

    def without_values(self) -> Self:
        grid, ends = Grid(0, self.grid.shape), self.first + self.lengths
        bare = super().without_values()
        return bare.replaced(grid=grid, first=ends, carried={}, places=None, index=None)

    def as_past(self, before: Batch | None, labels: Labels | None) -> Self:
        """Unless absent rows have no meaning, the stream has brought every series to the end."""
        form = super().as_past(before, labels)
        behind = np.zeros(len(form.labels), np.int64)
        if self.absent is None:
            calendar = self.calendar
            if before is not None and before.calendar and before.behind is not None:
                behind[: len(before.behind)] = before.behind + self.n_periods
                calendar = before.calendar.followed_by(calendar) if calendar else before.calendar
            behind[form.labels.find(self.labels)] = self.behind
            if (needed := behind.max(initial=0) + 1) > len(form.calendar):  # to date every forecast
                form.calendar = calendar.at(calendar.times[-needed:].copy())
        return form.replaced(first=len(form.calendar) - behind, start=None)

    def of_series(self, places: np.ndarray, labels: Labels | None = None) -> Self:
        first = np.append(self.first, len(self.calendar))[places]
        return super().of_series(places, labels).replaced(first=first)
