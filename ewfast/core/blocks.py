"""A panel as blocks of whole series, for the kernels that take one series at a time."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from ewfast_kernels.traversal.stage import Grid

from ..data import Batch
from ..support.errors import BadValue


def lengths_of(batch: Batch) -> np.ndarray:
    grid = batch.grid
    if grid.offsets is None:
        return np.full(math.prod(grid.shape), grid.n_steps)
    return np.diff(grid.offsets)


def runs(sizes: np.ndarray, most: float) -> Iterator[slice]:
    """Consecutive items whose sizes sum to at most `most`, or a single larger item."""
    ends, start = np.cumsum(sizes), 0
    while start < len(ends):
        stop = max(int(ends.searchsorted(ends[start] - sizes[start] + most, "right")), start + 1)
        yield slice(start, stop)
        start = stop


def within_runs(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For runs of these lengths laid end to end, each item's run and its place in that run."""
    run = np.repeat(np.arange(len(counts)), counts)
    return run, np.arange(len(run)) - (np.cumsum(counts) - counts)[run]


def evenly_from(order: np.ndarray, count: int) -> np.ndarray:
    """At most `count` items that span `order`: the middle one of each equal stretch."""
    count = min(count, len(order))
    return order[((np.arange(count) + 0.5) * len(order) / count).astype(int)]


class Block:
    """Consecutive series, in C order. Its arrays have a row for each cell and the series end to
    end: series i has the columns `offsets[i]` to `offsets[i + 1]`.
    """

    def __init__(self, batch: Batch, series: slice) -> None:
        self.batch, self.series, whole = batch, series, batch.grid
        self.n_series = series.stop - series.start
        self._series: Any = (series,) if whole.shape else (None,)
        if len(whole.shape) > 1:
            self._series = np.unravel_index(np.arange(series.start, series.stop), whole.shape)
        if whole.offsets is None:
            self._steps: Any = (slice(None), *self._series)
            self.offsets = whole.n_steps * np.arange(self.n_series + 1)
            self.grid = Grid(whole.n_steps, (self.n_series,))
        else:
            offsets = whole.offsets[series.start : series.stop + 1].astype(np.int64)
            self._steps, self.offsets = slice(offsets[0], offsets[-1]), offsets - offsets[0]
            self.grid = Grid(int(np.diff(offsets).max()), (self.n_series,), self.offsets)
        self.n_rows = int(self.offsets[-1])

    def cut(self, array: np.ndarray) -> np.ndarray:
        """This block's part of a `Batch.per_step` array, in the form that `grid` describes."""
        return np.broadcast_to(array, (*self.batch.values.shape[:-1], array.shape[-1]))[self._steps]

    def on_grid(self, cells: np.ndarray) -> np.ndarray:
        """A view of one of the block's arrays in the same form."""
        if self.grid.offsets is not None:
            return cells.T
        return cells.reshape(len(cells), self.n_series, self.grid.n_steps).T

    def per_step(self, array: np.ndarray) -> np.ndarray:
        """A `Batch.per_step` array as one of the block's."""
        cells = np.empty((array.shape[-1], self.n_rows))
        self.on_grid(cells)[...] = self.cut(array)
        return cells

    def per_series(self, array: np.ndarray) -> np.ndarray:
        """A row for each series, from a `Batch.per_series` array."""
        full = np.broadcast_to(array, (*self.batch.grid.shape, array.shape[-1]))
        return np.array(full[self._series], np.float64, order="C")

    def store(self, cells: np.ndarray, target: np.ndarray) -> None:
        """Write one of the block's arrays to its place in one from `Batch.empty`."""
        target[self._steps] = self.on_grid(cells)

    def repeat(self, per_series: np.ndarray) -> np.ndarray:
        return np.repeat(per_series, np.diff(self.offsets), axis=0)

    def reduce(self, function: np.ufunc, row: np.ndarray, empty: Any) -> np.ndarray:
        """One value per series, from one per step."""
        filled = np.diff(self.offsets) > 0
        result = np.full(len(filled), empty)
        result[filled] = function.reduceat(row, self.offsets[:-1][filled], dtype=result.dtype)
        return result

    def first_of(self, bad: np.ndarray) -> tuple[int, int]:
        """The cell and the column of the first bad value of the first series that has one."""
        column = int(bad.any(axis=0).argmax())
        return int(bad[:, column].argmax()), column

    def bad_value(self, column: int, name: str, value: Any, rule: str) -> BadValue:
        series = int(self.offsets.searchsorted(column, "right")) - 1
        step = column - int(self.offsets[series])
        return self.batch.bad_value(self.series.start + series, step, name, value, rule)


def side_by_side(batch: Batch, array: np.ndarray, series: np.ndarray) -> np.ndarray:
    """Any series of a `Batch.per_step` array, as (steps, series, cells). Short ones end in NaN."""
    grid = batch.grid
    full = np.broadcast_to(array, (*batch.values.shape[:-1], array.shape[-1]))
    if grid.offsets is None:
        places: Any = (slice(None), *np.unravel_index(series, (*grid.shape, 1)))
        return full[..., None, :][places].astype(np.float64, copy=False)
    starts, stops = grid.offsets[series], grid.offsets[series + 1]
    rows = starts + np.arange((stops - starts).max())[:, None]
    return np.where(
        (rows < stops)[..., None], full[np.minimum(rows, len(full) - 1)], np.float64("nan")
    )


def of_like_length(
    batch: Batch, series: np.ndarray, most: float, extra: int = 0
) -> list[np.ndarray]:
    """`series` in groups that need little padding, of at most `most` steps with `extra` each."""
    lengths = lengths_of(batch)[series]
    digits = np.frexp(lengths)[1]
    classes = (digits == count for count in np.unique(digits))
    return [series[own][run] for own in classes for run in runs(lengths[own] + extra, most)]
