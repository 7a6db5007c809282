"""A panel as the kernels take it. This is the NumPy case, and the base of the other containers."""

import copy
import math
from typing import Any, Self

import numpy as np

from ewfast_kernels.traversal.stage import Grid

from .. import checks

_LINE = 64  # bytes in a cache line


def move_axis(array: np.ndarray, source: int, target: int) -> np.ndarray:
    """`np.moveaxis`, without the microseconds that it spends on checks."""
    if source == target:
        return array
    order = list(range(array.ndim))
    order.insert(target, order.pop(source))
    return array.transpose(order)


class Batch:
    """Inside ewfast, time is the first axis and cells (components) are the last.

    `values` has shape (steps, *grid.shape, inputs), or (rows, inputs) if the grid is ragged. It is
    a view of the user's memory where that is possible.
    """

    def __init__(self, values: Any, grid: Grid, axis: int = 0) -> None:
        self.values, self.grid, self.axis = values, grid, axis
        self.dtype = np.dtype(np.float32 if values.dtype == np.float32 else np.float64)

    @classmethod
    def of_array(cls, y: Any, axis: int, vector: bool) -> Self:
        values = checks.real_array(y, "y")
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

    # From the user to the kernels

    def per_step(self, value: Any, name: str) -> np.ndarray:
        """`value` in a form that broadcasts against `values`, with one cell. Its dtype is kept."""
        array = value if isinstance(value, np.ndarray) else np.asarray(value)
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

    def by_step(self, array: np.ndarray) -> np.ndarray:
        """A `per_series` array in a form that broadcasts against `values`."""
        return array

    def positions(self) -> tuple[np.ndarray, Any]:
        """Each step's number in its series and that series' length, as from `per_step`."""
        return self.per_step(np.arange(self.grid.n_steps), "times"), self.grid.n_steps

    def implied(self) -> dict[str, Any]:
        """The exposure, weights and times that the container itself carries."""
        return {}

    def empty(self, width: int, dtype: Any = None) -> Any:
        """Room for `width` cells per step: one plane per cell, in the memory order of `values`."""
        dtype, shape = dtype or self.dtype, self.values.shape[:-1]
        size = width * math.prod(shape)
        if size < 4096 and width == 1:
            return np.empty((*shape, 1), dtype)
        itemsize = np.dtype(dtype).itemsize
        checks.fits_in_memory(size * itemsize, "the result")
        memory = np.empty(size + _LINE // itemsize, dtype)
        start = -memory.ctypes.data % _LINE // itemsize  # whole cache lines are quicker to write
        order = sorted(range(len(shape)), key=lambda axis: -abs(self.values.strides[axis]))
        planes = memory[start : start + size].reshape(width, *(shape[axis] for axis in order))
        return planes.transpose(*(1 + order.index(axis) for axis in range(len(shape))), 0)

    def target(self, out: Any, width: int, scalar: bool) -> Any:
        """The user's `out` in the form of `empty`. With `scalar` it has no axis of cells."""
        if not isinstance(out, np.ndarray) or out.dtype != self.dtype or np.ma.isMaskedArray(out):
            given = getattr(out, "dtype", type(out).__name__)
            raise TypeError(f"out must be a plain NumPy array of {self.dtype}, not {given}")
        shape = move_axis(self.values, 0, self.axis).shape[:-1] + (() if scalar else (width,))
        if out.shape != shape:
            raise ValueError(f"out has shape {out.shape}, but the result has shape {shape}")
        if not out.flags.writeable:
            raise ValueError("out is read-only")
        return move_axis(np.asarray(out[..., None] if scalar else out), self.axis, 0)

    # From the kernels to the user. Axes after those of the steps and series are components.

    def wrap(self, array: Any) -> Any:
        """A result per step."""
        return move_axis(array, 0, self.axis)

    def wrap_series(self, array: Any) -> Any:
        """A result per series."""
        return array[()]

    def future(self, horizon: int, times: Any = None) -> "Batch":
        """A dense batch of the next `horizon` steps, which aligns and wraps a forecast's arrays."""
        values = np.broadcast_to(self.dtype.type(np.nan), (horizon, *self.grid.shape, 1))
        return Batch(values, Grid(horizon, self.grid.shape), self.axis)

    def without_values(self) -> Self:
        """What `future` and `wrap_series` need, without keeping the data alive."""
        bare = copy.copy(self)
        bare.values = np.empty((0, *self.values.shape[1:]), self.dtype)
        return bare

    def _to_record(self) -> dict[str, Any]:
        """A batch is saved `without_values`."""
        return {"shape": self.grid.shape, "axis": self.axis, "dtype": self.dtype.name}

    @classmethod
    def _from_record(cls, record: dict[str, Any]) -> "Batch":
        shape = tuple(record["shape"])
        return Batch(np.empty((0, *shape, 1), record["dtype"]), Grid(0, shape), record["axis"])

    # For messages

    def locate(self, series: int, steps_to_end: int) -> tuple[tuple[int, ...], int]:
        """A step's index in `values`, and its number in its series. Series count in C order."""
        if self.grid.offsets is None:
            step = self.grid.n_steps - steps_to_end
            return (step, *map(int, np.unravel_index(series, self.grid.shape))), step
        row = int(self.grid.offsets[series + 1]) - steps_to_end
        return (row,), row - int(self.grid.offsets[series])

    def describe(self, series: int, step: int) -> str:
        index = tuple(map(int, np.unravel_index(series, self.grid.shape))) or (0,)
        return f"series {index[0] if len(index) == 1 else index}, position {step}"
