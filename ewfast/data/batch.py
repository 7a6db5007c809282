"""A panel as the kernels take it. This is the NumPy case, and the base of the other containers."""

import math
from collections.abc import Mapping
from functools import cache, lru_cache
from importlib import import_module
from typing import Any, NamedTuple, Self

import numpy as np

from ewfast_kernels.traversal import single
from ewfast_kernels.traversal.cpu import address_of
from ewfast_kernels.traversal.stage import Grid

from ..support import checks
from ..support.libraries import library_of
from .form import Form, load_tables, move_axis
from .labels import Labels
from .roster import check_ids, ends_after

_LINE = 64  # bytes in a cache line
_FLOAT32, _FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)
_KEPT_TIMES = 1000  # by a stream, to tell the frequency from
# The module and the class of each kind of form, by its tag in a saved file.
_FORMS = {
    "array": ("batch", "Batch"),
    "wide": ("wide", "Wide"),
    "xarray": ("xarrays", "XarrayBatch"),
    "panel": ("ragged", "Ragged"),
    "events": ("events", "Events"),
}


@cache
def form_class(tag: str) -> Any:
    """It is imported at its first use, since all but arrays need narwhals."""
    module, name = _FORMS[tag]
    return getattr(import_module(f".{module}", __package__), name)


@lru_cache(256)
def _planes(shape: tuple[int, ...], strides: tuple[int, ...], stride: int) -> tuple[int, ...]:
    """The strides of packed axes in the order of `strides`, then that of a last, outermost one."""
    packed = [0] * len(shape)
    for axis in sorted(range(len(shape)), key=lambda axis: (abs(strides[axis]), -axis)):
        packed[axis], stride = stride, stride * shape[axis]
    return *packed, stride


class Aligned(NamedTuple):
    """A per-step argument that `per_step` has already matched to its batch."""

    array: np.ndarray


class Handle:
    """What a user holds in place of a batch, whose machinery then stays out of sight."""

    def __init__(self, batch: Any) -> None:
        self._batch = batch


def opened(value: Any) -> Any:
    """The batch, if `value` is a handle, and otherwise `value`."""
    return value._batch if isinstance(value, Handle) else value


class Batch(Form):
    """Inside ewfast, time is the first axis and cells (components) are the last.

    `values` has shape (steps, *grid.shape, inputs), or (rows, inputs) if the grid is ragged. It is
    a view of the user's memory where that is possible.
    """

    TAG = "array"
    _SAVED: tuple[str, ...] = (
        "axis",
        "labels",
        "components",
        "calendar",
        "library",
        "component_order",
        "n_seen",
        "began",
        "ends",
    )

    def __init__(self, values: Any, grid: Grid, axis: int = 0) -> None:
        self.values, self.grid, self.axis = values, grid, axis
        self.dtype = _FLOAT32 if values.dtype == _FLOAT32 else _FLOAT64

    @classmethod
    def of_array(cls, y: Any, axis: int, vector: bool) -> Self:
        return cls.of_values(checks.real_array(y, "y"), axis, vector)

    @classmethod
    def of_values(cls, values: Any, axis: int, vector: bool) -> Self:
        n_axes = values.ndim - vector
        if n_axes < 1:
            needs = "a time axis and a last axis of components" if vector else "a time axis"
            raise ValueError(f"y needs {needs}, but has shape {values.shape}")
        if type(axis) is not int or axis:
            axis = checks.whole(axis, "axis", -values.ndim, values.ndim - 1) % values.ndim
            if axis == n_axes:
                raise ValueError("axis names the last axis of y, which holds the components")
        values = move_axis(values if vector else values[..., None], axis, 0)
        return cls(values, Grid(len(values), values.shape[1:-1]), axis)

    def taken_as(self, axis: Any, vector: bool) -> "Batch":
        """This batch in the role of `y`."""
        return self

    def replaced(self, **attributes: Any) -> Self:
        changed = object.__new__(type(self))  # `copy.copy` takes five times as long
        changed.__dict__ = vars(self) | attributes
        return changed

    # From the user to the kernels

    def per_step(self, value: Any, name: str) -> np.ndarray:
        """`value` in a form that broadcasts against `values`, with one cell. Its dtype is kept."""
        if isinstance(value, Aligned):
            return value.array
        if isinstance(value, Batch | Handle):
            return self.matched(opened(value).taken_as(None, False), name)
        if isinstance(value, Mapping) or library_of(value):
            return self._labelled_per_step(value, name)
        return self._array_per_step(
            value if isinstance(value, np.ndarray) else np.asarray(value), name
        )

    def _labelled_per_step(self, value: Any, name: str) -> np.ndarray:
        if isinstance(value, Mapping):
            raise TypeError(f"{name} is given by label, but y has no labels")
        column = load_tables().column_of(value)
        array = np.asarray(value) if column is None else load_tables().plain(column, name)
        return self._array_per_step(array, name)

    def _array_per_step(self, array: np.ndarray, name: str) -> np.ndarray:
        n_steps, shape = self.grid.n_steps, self.grid.shape
        if array.ndim == 0:
            return array.reshape((1,) * self.values.ndim)
        by_step = array.shape == (n_steps,)
        if shape and array.shape == shape and name != "times":
            if by_step and n_steps > 1:
                raise ValueError(
                    f"{name} could hold a value per step or per series, as y has {n_steps} of "
                    f"each; give it two axes, such as {name}[:, None]"
                )
            return array[None, ..., None]
        if by_step:
            return array.reshape(n_steps, *(1,) * len(shape), 1)
        full = (*shape[: self.axis], n_steps, *shape[self.axis :])
        if array.ndim != len(full) or any(
            have not in (1, want) for have, want in zip(array.shape, full, strict=True)
        ):
            raise ValueError(
                f"{name} has shape {array.shape}; it must be a scalar, hold a value for each of "
                f"the {n_steps} steps, or have shape {full}"
            )
        return move_axis(array, self.axis, 0)[..., None]

    def per_series(self, array: np.ndarray, name: str) -> np.ndarray:
        """`array`, whose last axis is cells, once it is known to broadcast against the series."""
        given, shape = array.shape[:-1], self.grid.shape
        if given and (
            len(given) > len(shape)
            or any(
                have not in (1, want) for have, want in zip(given[::-1], shape[::-1], strict=False)
            )
        ):
            raise ValueError(
                f"{name} is given for series of shape {given}, but y's series have shape {shape}; "
                "check axis, or give one value for all"
            )
        return array

    def with_components(self, wanted: Labels) -> Self:
        """With its components in the order of `wanted`. Results keep the user's order."""
        own = self.components
        if own is None or own.keys == wanted.keys:
            return self
        order = own.find(wanted)
        if len(own) != len(wanted) or (order < 0).any():
            raise ValueError(f"y has the components {own}, but the model has {wanted}")
        shown = np.argsort(order)[
            slice(None) if self.component_order is None else self.component_order
        ]
        return self.replaced(
            values=self.values[..., order], components=wanted, component_order=shown
        )

    def matched(self, other: "Batch", name: str) -> np.ndarray:
        """The values of a batch with the same steps, in the order of these series."""
        values = other.with_components(self.components).values if self.components else other.values
        if other.labels is not None and self.labels is not None and other.grid.shape:
            order = other.labels.require(self.labels, name).reshape(self.grid.shape)
            values = values.reshape(len(values), -1, values.shape[-1])[:, order]
        return values

    def by_step(self, array: np.ndarray) -> np.ndarray:
        """A `per_series` array in a form that broadcasts against `values`."""
        return array

    def positions(self) -> tuple[np.ndarray, Any]:
        """Each step's number in its series and that series' length, as from `per_step`."""
        return self.per_step(np.arange(self.grid.n_steps), "times"), self.grid.n_steps

    def in_place(self) -> Any:
        """`values`, or a form of them that only a scan can read and that saves a copy."""
        return self.values

    def implied(self) -> dict[str, Any]:
        """The exposure, weights and times that the container itself carries."""
        return {}

    def empty(self, width: int, dtype: Any = None) -> Any:
        """Room for `width` cells per step: one plane per cell, in the memory order of `values`."""
        dtype, (shape, strides) = np.dtype(dtype or self.dtype), self._layout()
        size = width * math.prod(shape)
        if size < 4096 and width == 1:
            return np.empty((*shape, 1), dtype)
        checks.fits_in_memory(size * dtype.itemsize, "the result")
        if width > 1 and single.is_wide(self.grid, width):
            return np.empty((*shape, width), dtype)
        memory = np.empty(size + _LINE // dtype.itemsize, dtype)
        start = -address_of(memory) % _LINE  # whole cache lines are quicker to write
        planes = _planes(shape, strides, dtype.itemsize)
        return np.ndarray((*shape, width), dtype, memory, start, planes)

    def _layout(self) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """The shape and strides of the steps and series in `values`."""
        return self.values.shape[:-1], self.values.strides

    def target(self, out: Any, width: int, scalar: bool) -> Any:
        """The user's `out` in the form of `empty`. With `scalar` it has no axis of cells."""
        out = self._writable(out)
        shape = move_axis(self.values, 0, self.axis).shape[:-1] + (() if scalar else (width,))
        if out.shape != shape:
            raise ValueError(f"out has shape {out.shape}, but the result has shape {shape}")
        return move_axis(out[..., None] if scalar else out, self.axis, 0)

    def _writable(self, out: Any) -> Any:
        if not isinstance(out, np.ndarray) or out.dtype != self.dtype or np.ma.isMaskedArray(out):
            given = getattr(out, "dtype", type(out).__name__)
            raise TypeError(f"out must be a plain NumPy array of {self.dtype}, not {given}")
        if not out.flags.writeable:
            raise ValueError("out is read-only")
        return np.asarray(out)

    def overlap(self, out: Any, array: Any) -> bool:
        return np.shares_memory(out, array)

    # From the kernels to the user. Axes after those of the steps and series are components.

    def wrap(self, array: Any) -> Any:
        """A result per step."""
        return move_axis(array, 0, self.axis)

    def wrap_series(self, array: Any) -> Any:
        """A result per series."""
        return array[()]

    # Along the calendar. In a dense batch, its periods are the steps.

    @property
    def n_periods(self) -> int:
        return self.grid.n_steps

    def steps(self, stop: int, start: int = 0) -> Self:
        """The batch of the periods from `start` to before `stop`, with all the series."""
        values, calendar = self.values[start:stop], self.calendar
        return self.replaced(
            values=values,
            grid=self.grid._replace(n_steps=len(values)),
            calendar=calendar and calendar.at(calendar.times[start:stop]),
        )

    def cut(self, value: Any, name: str, stop: int, start: int = 0) -> Aligned:
        """A per-step argument of this batch as one of `steps(stop, start)`."""
        array = self.per_step(value, name)
        return Aligned(array[start:stop] if len(array) == self.n_periods else array)

    def dense(self, array: np.ndarray | None = None) -> np.ndarray:
        """`values`, or an array that broadcasts against them, as (periods, *series, cells).

        It is NaN where a series has no step.
        """
        if array is None:
            return self.values
        return np.broadcast_to(
            array, (*self.values.shape[:-1], *array.shape[self.values.ndim - 1 :])
        )

    def last_periods(self, array: np.ndarray, count: int) -> np.ndarray:
        """`dense(array)[-count:]`, at the cost of those periods alone."""
        return self.dense(array)[-count:]

    @property
    def behind(self) -> np.ndarray | None:
        """In a ragged batch, the periods between each series' last step and the calendar's."""
        return None

    def to_end(self) -> Self:
        """With the missing steps, if any, that lie between the data and a forecast."""
        return self

    def future(self, horizon: int, times: Any = None) -> "Batch":
        """A dense batch of the next `horizon` steps, which aligns and wraps a forecast's arrays.

        They are dated by `times` or else, if it is regular, by the calendar.
        """
        values = np.broadcast_to(self.dtype.type(np.nan), (horizon, *self.grid.shape, 1))
        calendar = self.calendar
        if calendar is not None and times is not None:
            given = calendar.read(times, "future_times")
            calendar = calendar.at(given) if given.shape == (horizon,) else None
        elif calendar is not None:
            longer = calendar.extended(horizon)
            calendar = longer and longer.at(longer.times[-horizon:])
        grid = Grid(horizon, self.grid.shape)
        return self.replaced(values=values, grid=grid, calendar=calendar, ahead=True)

    def of_totals(self, labels: Labels | None, added: np.ndarray) -> "Batch":
        """This `future` for the groups with these labels, or one total, of the `added` series."""
        shape = () if labels is None else (len(labels),)
        values = np.broadcast_to(self.dtype.type(np.nan), (self.grid.n_steps, *shape, 1))
        return self.replaced(
            values=values,
            grid=Grid(self.grid.n_steps, shape),
            axis=min(self.axis, len(shape)),
            labels=Labels(["total"], library=self.library) if labels is None else labels,
            traits=None,
        )

    # For streams

    def after(self, form: "Batch") -> Self:
        """This batch as the next chunk of a stream whose past is `form`."""
        check_ids(self, form)
        if self.calendar and form.calendar:
            form.calendar.followed_by(self.calendar)
        return self

    def starts_after(self, form: "Batch") -> bool:
        """Whether both have times of one kind, and all of these are later than those of `form`."""
        if not (self.calendar and form.calendar):
            return False
        first, last = self.calendar.times.min(), form.calendar.times[-1]
        return first.dtype.kind == last.dtype.kind and bool(first > last)

    def without_values(self) -> Self:
        """What `future` and `wrap_series` need, without keeping the data alive."""
        values = np.empty((0, *self.values.shape[1:]), self.dtype)
        return self.replaced(values=values, season_steps=None)

    def as_past(self, before: "Batch | None", labels: Labels | None) -> Self:
        """The form of a stream that had the form `before`, took this chunk and knows `labels`."""
        form, calendar = self.without_values(), self.calendar
        if before is not None and before.calendar and (calendar or not self.grid.n_steps):
            calendar = before.calendar.followed_by(calendar) if calendar else before.calendar
        form.calendar = calendar and calendar.at(calendar.times[-_KEPT_TIMES:].copy())
        if before is not None:
            form.traits = before.traits and before.traits.updated(self.traits)
        if labels is not None and labels is not self.labels:
            form.labels = Labels(labels.keys, labels.names, self.library)
            if len(self.grid.shape) == 1:
                form.grid = Grid(0, (len(labels),))
        n_taken = len(self.calendar) if self.calendar else self.grid.n_steps
        form.n_seen = n_taken + (0 if before is None else before.n_seen)
        first = self.calendar.times.min() if self.calendar else None
        form.began = before.began if before is not None and before.n_seen else first
        form.ends, form.end, form.closed = ends_after(self, before, form), None, None
        return form

    def of_series(self, places: np.ndarray, labels: Labels | None = None) -> Self:
        """This form for the series at `places`, which may be given `labels`. A new one is at −1."""
        if labels is None and self.labels is not None:
            labels = self.labels.take(places)
        ends = None if self.ends is None else np.append(self.ends, np.inf)[places]
        return self.replaced(labels=labels, grid=Grid(0, (len(places),)), ends=ends)

    def __ewfast_save__(self) -> dict[str, Any]:
        """A batch is saved `without_values`."""
        record = {name: getattr(self, name) for name in self._SAVED}
        return record | {"tag": self.TAG, "shape": self.grid.shape, "dtype": self.dtype.name}

    @classmethod
    def __ewfast_load__(cls, record: dict[str, Any]) -> "Batch":
        kind, shape = form_class(record["tag"]), tuple(record["shape"])
        batch = kind.__new__(kind)
        Batch.__init__(batch, np.empty((0, *shape, 1), record["dtype"]), Grid(0, shape))
        return batch.replaced(**{name: record[name] for name in kind._SAVED})
