"""A panel's shape and labels, and the tables and messages that they name."""

import copy
import math
from collections.abc import Mapping
from importlib import import_module
from typing import TYPE_CHECKING, Any

import numpy as np

from ewfast_kernels.traversal.stage import Grid

from ..support.errors import BadValue, InputError
from .labels import Labels

if TYPE_CHECKING:
    from .calendar import Calendar
    from .traits import Traits


def move_axis(array: np.ndarray, source: int, target: int) -> np.ndarray:
    """`np.moveaxis`, without the microseconds that it spends on checks."""
    if source == target:
        return array
    order = list(range(array.ndim))
    order.insert(target, order.pop(source))
    return array.transpose(order)


def load_tables() -> Any:
    """The module `tables`, which imports narwhals."""
    return import_module(".tables", __package__)


def load_seasons() -> Any:
    """The module `seasons`, likewise."""
    return import_module(".seasons", __package__)


class Form:
    """The part of a `Batch` that does not depend on its values."""

    grid: Grid
    labels: Labels | None = None  # of the series, in C order
    components: Labels | None = None  # of the inputs, for a vector family
    calendar: "Calendar | None" = None
    traits: "Traits | None" = None  # of the series of a long table
    season_steps: np.ndarray | None = None  # each period's number in a season, if rows will not do
    tie: InputError | None = None  # if two rows have one time, which only `times` can allow
    library: str | None = None  # that the data came from
    shares_periods = True  # the series have one calendar
    ahead = False  # the steps are those of a forecast
    is_part = False  # of a panel that Dask holds, so results must not keep its values alive
    component_order: np.ndarray | None = None  # the components in the user's order, if that differs
    n_seen = 0  # the steps that a fit or a stream has taken
    began: Any = None  # the time of the first of them
    n_new = 0  # of its last series, which it has just admitted and which have had no step
    # See `roster`: each series' last time; a long table's `end`; an update's `ended`.
    ends: np.ndarray | None = None
    end: Any = None
    closed: Labels | None = None

    def numbers(self) -> np.ndarray:
        """Each series' number in the whole panel, of which this may be a part."""
        return np.arange(math.prod(self.grid.shape))

    def trait(self, name: str) -> list[Any] | None:
        """Each series' value of a level of the labels, or of a column that describes it."""
        labels = self.labels
        if labels is None or name not in labels.names:
            return self.traits.column(name, labels) if self.traits and labels else None
        level = labels.names.index(name)
        return labels.keys if len(labels.names) == 1 else [key[level] for key in labels.keys]

    def trait_names(self) -> list[Any]:
        levels = [name for name in self.labels.names if name is not None] if self.labels else []
        return levels + (self.traits.names() if self.traits else [])

    def refuse_ties(self) -> None:
        if self.tie:
            raise copy.copy(self.tie)

    def refuse_skips(self) -> None:
        """For a season, where rows have labels but no calendar."""

    # Tables

    def named_cells(self, array: np.ndarray, first: int) -> tuple[np.ndarray, list[list[Any]]]:
        """`array` with components in the user's order, and names along its axes from `first`."""
        names, own = [], self.components
        for axis in range(first, array.ndim):
            if own is None or array.shape[axis] != len(own):
                names.append(list(range(array.shape[axis])))
            elif self.component_order is None:
                names.append(own.keys)
            else:
                array = array.take(self.component_order, axis)
                names.append(own.take(self.component_order).keys)
        return array, names

    def series_table(self, columns: Mapping[str, Any]) -> Any:
        """A table with a row per series: its label, then `columns`, which are per-series arrays.

        A scalar is repeated, and components become columns such as `anchor_0`.
        """
        shape, arrays = self.grid.shape, {}
        for name, column in columns.items():
            cells = np.shape(column)[len(shape) :]
            arrays[name] = np.broadcast_to(column, shape + cells).reshape(math.prod(shape), *cells)
        return self.table(self.series_columns(), arrays)

    def step_table(self, columns: Mapping[str, np.ndarray]) -> Any:
        """A long table: the label, the time, then `columns`, which are arrays as `wrap` takes."""
        return self.table(self.step_keys(), {name: self.listed(x) for name, x in columns.items()})

    def step_keys(self) -> dict[Any, Any]:
        """The label and time columns of a `step_table`."""
        tables, (series, periods) = load_tables(), self.rows()
        keys = {name: column[series] for name, column in self.series_columns().items()}
        name, times = self.time_column(periods)
        if name in keys:
            raise ValueError(f"the series and the times are both named {name!r}; rename one")
        if isinstance(times, np.ndarray):
            times = tables.new_column(times, tables.chosen(self.library))
        return keys | {name: times}

    def table(self, keys: Mapping[Any, Any], arrays: Mapping[str, np.ndarray]) -> Any:
        """A table of the columns `keys` and of `arrays`, whose later axes are components."""
        tables = load_tables()
        parts = [tables.flattened(name, *self.named_cells(x, 1)) for name, x in arrays.items()]
        return tables.build(tables.chosen(self.library), keys, *parts)

    def series_columns(self) -> dict[Any, Any]:
        """The columns that name the series. A lone series has none."""
        tables, shape = load_tables(), self.grid.shape
        library = tables.chosen(self.library)
        if self.labels is not None and shape:
            return tables.label_columns(self.labels, library)
        return {
            "series" if len(shape) == 1 else f"series_{axis}": tables.new_column(x.ravel(), library)
            for axis, x in enumerate(np.indices(shape))
        }

    def rows(self) -> tuple[np.ndarray, np.ndarray]:
        """The series and the period of each row of a `step_table`."""
        n_series, n_steps = math.prod(self.grid.shape), self.grid.n_steps
        return np.repeat(np.arange(n_series), n_steps), np.tile(np.arange(n_steps), n_series)

    def listed(self, array: np.ndarray) -> np.ndarray:
        """A result per step, in the order of `rows`."""
        last = len(self.grid.shape)
        count = math.prod(array.shape[: last + 1])
        return np.array(move_axis(array, 0, last), order="C").reshape(
            count, *array.shape[last + 1 :]
        )

    def time_column(self, periods: np.ndarray) -> tuple[Any, Any]:
        """The name and the column of these rows' times."""
        if self.calendar is None:
            return ("horizon", periods + 1) if self.ahead else ("step", periods)
        name = self.calendar.name
        return "time" if name is None else name, self.calendar.column()[periods]

    # For messages

    def locate(self, series: int, steps_to_end: int) -> tuple[tuple[int, ...], int]:
        """A step's index in `values`, and its number in its series. Series count in C order."""
        if self.grid.offsets is None:
            step = self.grid.n_steps - steps_to_end
            return (step, *map(int, np.unravel_index(series, self.grid.shape))), step
        row = int(self.grid.offsets[series + 1]) - steps_to_end
        return (row,), row - int(self.grid.offsets[series])

    def place(self, series: int, step: int) -> tuple[Any, int]:
        """The label, or else the index, and the position by which the user knows a step."""
        index = tuple(map(int, np.unravel_index(series, self.grid.shape))) or (0,)
        name = self.labels.keys[series] if self.labels else index[0] if len(index) == 1 else index
        return name, step

    def describe(self, series: int, step: int) -> str:
        date = f" ({self.calendar.show(self.period_of(series, step))})" if self.calendar else ""
        return "series {!r}, position {}".format(*self.place(series, step)) + date

    def bad_value(self, series: int, step: int, name: str, value: Any, rule: str) -> BadValue:
        """The one error for a value that no method can take, wherever it was found."""
        fields = dict(zip(("series", "position"), self.place(series, step), strict=True))
        fields |= {"name": name, "value": value, "rule": rule}
        where = self.describe(series, step)
        return BadValue("{name} is {value} at {where}; {rule}", where=where, **fields)

    def period_of(self, series: int, step: int) -> int:
        return step
