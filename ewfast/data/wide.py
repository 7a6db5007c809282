"""Frames with a column per series or component, and single columns."""

from collections.abc import Mapping
from functools import cached_property
from importlib import import_module
from typing import Any, Self

import narwhals as nw
import numpy as np

from ewfast_kernels.traversal.stage import Grid

from ..support.libraries import has_index, is_table, library_of
from . import order, shortcuts, tables
from .batch import Batch
from .buffers import Buffers
from .calendar import Calendar
from .columns import BesideDates, frame_of_columns, read_columns
from .labelled import by_label
from .labels import Labels
from .times import calendar_of, rows_at

_KEY_COLUMNS = 8  # ids and times come first in a table that has more columns


class Wide(Batch):
    """A pandas index, or else one column of dates, labels the steps."""

    library: str
    index: Any = None  # of the steps, if the data came from pandas
    dates: Any = None  # the column of dates, as it came
    time_place: int | None = None  # of that column among the others
    _buffers: Buffers | None = None
    TAG = "wide"
    _SAVED = (*Batch._SAVED, "time_place")

    @classmethod
    def of(cls, y: Any, library: str, axis: Any, vector: bool, ordered: bool = True) -> Self:
        if axis is None and is_table(y) and not hasattr(type(y), "collect"):
            order.check_not_across(y)
        if axis is None or isinstance(axis, str):
            axis = {None: 0, "index": 0, "columns": 1}.get(axis, axis)
        index, dates, place = None, None, None
        values = y.values if library == "pandas" and y.ndim == 1 else None
        is_plain = type(values) is np.ndarray and values.dtype.kind in "biuf"
        column = None if is_plain else tables.column_of(y)
        if is_plain or column is not None:
            values = values if column is None else tables.numbers(tables.decoded(column), "y")
            name = getattr(y, "name", None)
            names = None if name is None or name == "" else Labels([name], library=library)
        else:
            values, names, dates, name, place = read_columns(y, library)
        batch = cls._of_values(values, axis, vector)
        if library == "pandas":
            index = getattr(y, "index", None)
        if batch.axis:
            if library != "pandas" or dates is not None:
                raise ValueError(f"axis={axis} needs a pandas frame of numbers; transpose y")
            index, names = y.columns, Labels.of_index(y.index)
        batch.library, batch.index, batch.dates, batch.time_place = library, index, dates, place
        if dates is not None:
            batch.calendar = Calendar.of_rows(dates, name, library)
            if ordered and name == "ds" and names and "unique_id" in names.keys:
                raise ValueError(f"y has the columns 'unique_id' and 'ds'; {order.LONG_TABLES}")
        if ordered and (dates is not None or not _has_rising_dates(index)):
            batch._check_rows(names)
        batch.labels, batch.components = (None, names) if vector else (names, None)
        return batch

    @cached_property
    def calendar(self) -> Calendar | None:  # type: ignore[override]
        """That of the index, unless one is set. A filter in order need not pay for it."""
        return None if self.index is None else calendar_of(self.index, self.library)

    def replaced(self, **attributes: Any) -> Self:
        if "index" in attributes:
            attributes.setdefault("calendar", self.calendar)
        return super().replaced(**attributes)

    def _check_rows(self, names: Labels | None) -> None:
        if self.calendar is not None:
            self.tie = order.first_tie(self.calendar)
            return
        if self.index is not None:
            order.check_index(self.index)
        if names is not None and len(names) > 1 and not self.axis:
            for place, name in enumerate(names.first(_KEY_COLUMNS)):
                if order.is_time_name(name):
                    order.check_years(name, self._column(place))

    def refuse_skips(self) -> None:
        if self.index is not None and self.index.nlevels > 1 and len(self.index):
            order.check_no_skips(self.index)

    def _column(self, place: int) -> np.ndarray:
        if self._buffers is not None:
            return self._buffers.array(place)
        return self.values[:, place, 0] if self.grid.shape else self.values[:, place]

    @classmethod
    def _of_values(cls, values: Any, axis: Any, vector: bool) -> Self:
        if isinstance(values, Buffers):
            if axis == 0 and not vector:
                batch = cls(values, Grid(values.shape[0], values.shape[1:2]))
                batch._buffers = vars(batch).pop("values")
                return batch
            values = values.copied()
        return cls.of_array(values, axis, vector)

    @cached_property
    def values(self) -> np.ndarray:  # type: ignore[override]
        """Separate columns are copied into one array only if it is asked for."""
        assert self._buffers is not None
        return self._buffers.copied()[..., None]

    def in_place(self) -> Any:
        return self.values if "values" in vars(self) else self._buffers

    def _layout(self) -> tuple[tuple[int, ...], tuple[int, ...]]:
        if "values" in vars(self):
            return super()._layout()
        return (self.grid.n_steps, *self.grid.shape), (1, self.grid.n_steps)

    def _labelled_per_step(self, value: Any, name: str) -> np.ndarray:
        library = library_of(value)
        if library and is_table(value):
            other = Wide.of(value, library, self.axis, False, ordered=False)
            if self.labels is None and other.grid.shape != (1,):
                raise ValueError(f"{name} has several columns, and y is a single series")
            values = other.values[:, 0] if self.labels is None else self.matched(other, name)
            return self._on_steps(values, other.index, other.calendar, name)
        if isinstance(value, Mapping) or has_index(value):
            labels, values = by_label(value)
            assert labels is not None
            if not (isinstance(value, Mapping) or self._is_by_series(value.index, name)):
                values = self._on_steps(values, value.index, calendar_of(value.index), name)
                return values.reshape(-1, *(1,) * (self.values.ndim - 1))
            if self.labels is not None:
                values = np.asarray(values)[labels.require(self.labels, name)]
                return values.reshape(1, *self.grid.shape, 1)
        return super()._labelled_per_step(value, name)

    def _is_by_series(self, index: Any, name: str) -> bool:
        """Whether a pandas Series with this index holds a value per series, and not per step."""
        if name == "times" or not self.grid.shape or self.labels is None:
            return False
        by_step = self.index is not None and index.equals(self.index)
        if by_step and len(index) != len(self.labels):
            return False
        found = Labels.of_index(index).find(self.labels) >= 0 if index.is_unique else np.zeros(1)
        if by_step and found.all() and len(index) > 1:
            raise ValueError(
                f"{name} could hold a value per step or per series, as both have its labels; give "
                "a dict by series, or a frame like y"
            )
        covers_steps = self.index is not None and self.index.isin(index).all()
        return bool(found.any()) and not covers_steps

    def matched(self, other: Batch, name: str) -> np.ndarray:
        values = super().matched(other, name)
        if isinstance(other, Wide) and other.components is not None:
            return self._on_steps(values, other.index, other.calendar, name)
        return values

    def _on_steps(
        self, values: np.ndarray, index: Any, calendar: Calendar | None, name: str
    ) -> np.ndarray:
        """`values`, whose rows have this index or calendar, on the steps of this batch."""
        if self.calendar and calendar and name != "times":
            return values[rows_at(self.calendar, calendar, name)]
        if self.index is not None and index is not None and not index.equals(self.index):
            return values[Labels.of_index(index).require(Labels.of_index(self.index), name)]
        if len(values) != self.grid.n_steps:
            raise ValueError(
                f"{name} has {len(values)} steps, where {self.grid.n_steps} are needed"
            )
        return values

    def wrap(self, array: Any) -> Any:
        name = self.labels.keys[0] if self.labels and not self.grid.shape else None
        if array.ndim == 1 and self.index is not None:
            return shortcuts.pandas_series(array, self.index, name)
        array, cells = self.named_cells(array, 1 + len(self.grid.shape))
        if self.library == "pandas":
            return self._in_pandas(array, cells, name)
        if array.ndim == 1:
            return tables.new_column(array, self.library).alias(name or "").to_native()
        if self.labels is not None and self.grid.shape:
            cells = [self.labels.keys, *cells]
        is_plain = array.ndim == 2 and self.labels is not None and self.grid.shape
        names = cells[0] if is_plain else tables.cell_names(name, cells)
        frame = frame_of_columns(array.reshape(len(array), len(names)), names, self.library)
        if self.time_place is None or self.calendar is None:
            return frame
        place, dates = min(self.time_place, frame.shape[1]), self._dates()
        if self.library == "polars":
            dates = dates.alias(self.calendar.name)
            return frame.insert_column(place, dates) if frame.width else dates.to_frame()
        return frame.add_column(place, self.calendar.name, dates)

    def _in_pandas(self, array: np.ndarray, cells: list[list[Any]], name: Any) -> Any:
        pandas, index, labels = import_module("pandas"), self._index(), self.labels
        is_dated = self.time_place is not None and self.calendar is not None
        if labels is None or not self.grid.shape:
            result = tables.indexed(array, index, cells, name)
        elif is_dated and not cells and len(labels.names) == 1:
            columns, place = self._with_time_name(labels)
            return shortcuts.pandas_dated(array, index, columns, place, self._dates().array)
        else:
            columns = tables.pandas_index(labels)
            if cells:
                rows = np.indices(array.shape[1:]).reshape(array.ndim - 1, -1)
                outer = [columns.get_level_values(k)[rows[0]] for k in range(columns.nlevels)]
                inner = [pandas.Index(own)[at] for own, at in zip(cells, rows[1:], strict=True)]
                columns = pandas.MultiIndex.from_arrays(outer + inner)
            flat = array.reshape(len(array), len(columns))
            result = pandas.DataFrame(flat, index, columns, copy=False)
        if self.time_place is not None and self.calendar is not None and result.ndim == 2:
            place = min(self.time_place, result.shape[1])
            result.insert(place, self.calendar.name, self._dates().array)
        return result.T if self.axis else result

    def _with_time_name(self, labels: Labels) -> tuple[Any, int]:
        """The columns of a pandas result that has dates among them, and the place of those."""
        assert self.time_place is not None and self.calendar is not None
        if isinstance(labels, BesideDates) and self.dates is not None:
            return labels.columns, labels.place
        place = min(self.time_place, len(labels))
        return tables.pandas_index(labels).insert(place, self.calendar.name), place

    def _dates(self) -> Any:
        assert self.calendar is not None
        return self.calendar.column().to_native() if self.dates is None else self.dates

    def _index(self) -> Any:
        if self.index is not None or not self.ahead:
            return self.index
        if self.calendar is not None and self.time_place is None:
            return tables.index_of([self.calendar.column()], [self.calendar.name])
        return import_module("pandas").RangeIndex(1, self.grid.n_steps + 1, name="horizon")

    def wrap_series(self, array: Any) -> Any:
        return labelled_series(self, array)

    def time_column(self, periods: np.ndarray) -> tuple[Any, Any]:
        if self.calendar is None and self.index is not None:
            column = nw.from_native(self.index.to_flat_index().to_series(), series_only=True)
            return "step" if self.index.name is None else self.index.name, column[periods]
        return super().time_column(periods)

    def steps(self, stop: int, start: int = 0) -> Self:
        rows = self.index, getattr(self.dates, "iloc", self.dates)
        index, dates = (None if x is None else x[start:stop] for x in rows)
        return super().steps(stop, start).replaced(index=index, dates=dates)

    def future(self, horizon: int, times: Any = None) -> Batch:
        return super().future(horizon, times).replaced(index=None, dates=None)

    def of_totals(self, labels: Labels | None, added: np.ndarray) -> Batch:
        """Only pandas has columns that are not named by text."""
        if labels is not None and self.library != "pandas":
            labels = labels.as_text()
        return super().of_totals(labels, added)

    def after(self, form: Batch) -> Self:
        is_lone = not (self.grid.shape or form.grid.shape)
        if is_lone and self.labels and form.labels and self.labels.keys != form.labels.keys:
            raise ValueError(
                f"y is the series {self.labels.keys[0]!r}, but the stream has "
                f"{form.labels.keys[0]!r}; rename it, or stream frames with a column for each"
            )
        return super().after(form)

    def without_values(self) -> Self:
        return super().without_values().replaced(index=None, dates=None, _buffers=None)


def labelled_series(batch: Batch, array: np.ndarray) -> Any:
    """A result per series under its labels or, for one series, under those of its components."""
    array, cells = batch.named_cells(np.asarray(array), len(batch.grid.shape))
    if batch.grid.shape and batch.labels is not None:
        return tables.labelled(array, batch.labels, tables.chosen(batch.library), cells)
    if cells and batch.components is not None and batch.library == "pandas":
        return tables.indexed(array, cells[0], cells[1:])
    return array[()]


def _has_rising_dates(index: Any) -> bool:
    """pandas remembers the answer for an index."""
    is_dates = type(index).__name__ == "DatetimeIndex"
    return is_dates and index.is_monotonic_increasing and index.is_unique and not index.hasnans
