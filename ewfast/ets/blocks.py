"""A panel as blocks of whole series, each series in one piece of float64."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from ewfast_kernels.families.base import LARGEST_ROOT

from ..data import Batch, unwrap

BLOCK_VALUES = 1 << 17


def read(y: Any, axis: Any) -> Batch:
    batch = unwrap(y, axis, False)
    for name in batch.implied():
        raise ValueError(f"y carries {name}, but ETS takes evenly spaced, equally weighted steps")
    return batch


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


class Block:
    """Series i of the block is `values[offsets[i] : offsets[i + 1]]`."""

    def __init__(self, batch: Batch, series: slice) -> None:
        self.batch, self.series, grid = batch, series, batch.grid
        self._index: Any
        if grid.offsets is None:
            numbers = np.arange(series.start, series.stop)
            self.offsets = np.arange(len(numbers) + 1) * grid.n_steps
            self._index = np.unravel_index(numbers, grid.shape) if grid.shape else (None,)
        else:
            offsets = grid.offsets[series.start : series.stop + 1].astype(np.int64)
            self.offsets, self._index = offsets - offsets[0], slice(offsets[0], offsets[-1])
        self.values = self._by_series(batch.values)[self._index].astype(np.float64).ravel()
        rule = f"it must be finite and within ±{LARGEST_ROOT}, or NaN if missing"
        self.refuse(abs(self.values) > LARGEST_ROOT, rule)

    def _by_series(self, array: np.ndarray) -> np.ndarray:
        return np.moveaxis(array, 0, -2)

    def refuse(self, bad: np.ndarray, rule: str) -> None:
        """Raise an error that names the first bad value, if there is one."""
        if bad.any():
            row = int(bad.argmax())
            series = int(self.offsets.searchsorted(row, "right")) - 1
            place = self.batch.describe(self.series.start + series, row - int(self.offsets[series]))
            raise ValueError(f"y is {self.values[row]} at {place}; {rule}")

    def require_positive(self) -> None:
        rule = "a multiplicative model needs positive data; choose an additive one, or model='auto'"
        self.refuse(self.values <= 0, rule)

    def reduce(self, function: np.ufunc, array: np.ndarray, empty: Any) -> np.ndarray:
        """Reduce an array like `values` to one value per series."""
        filled = np.diff(self.offsets) > 0
        result = np.full(len(filled), empty)
        result[filled] = function.reduceat(array, self.offsets[:-1][filled], dtype=result.dtype)
        return result

    def spans(self) -> np.ndarray:
        """A row per series: its first observation in `values`, and the place after its last."""
        observed = np.flatnonzero(~np.isnan(self.values))
        before = observed.searchsorted(self.offsets)
        observed = np.append(observed, 0)
        spans = np.stack([observed[before[:-1]], observed[before[1:] - 1] + 1], axis=1)
        return spans * (np.diff(before) > 0)[:, None]

    def repeat(self, per_series: np.ndarray) -> np.ndarray:
        return np.repeat(per_series, np.diff(self.offsets))

    def store(self, cells: np.ndarray, out: np.ndarray) -> None:
        """Write a row of cells per value into `out`, which comes from `Batch.empty`."""
        if self.batch.grid.offsets is None:
            cells = cells.reshape(len(self.offsets) - 1, self.batch.grid.n_steps, cells.shape[-1])
        self._by_series(out)[self._index] = cells
