"""Some of a batch's series, as a batch of their own."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from ewfast_kernels.traversal.stage import Grid

from .batch import Batch
from .variable import Variable


class Subset:
    """`series` count in C order. Arrays per step go in by `take`, and come back by `put`."""

    def __init__(self, whole: Batch, series: np.ndarray) -> None:
        self.whole, self.series, grid = whole, series, whole.grid
        self._grid = Grid(grid.n_steps, (len(series),))
        if grid.offsets is not None:
            lengths = np.diff(grid.offsets)[series]
            offsets = np.append(0, lengths.cumsum())
            self._grid = Grid(int(lengths.max(initial=0)), (len(series),), offsets)
            shifts = np.repeat(grid.offsets[series] - offsets[:-1], lengths)
            self._steps: Any = np.arange(offsets[-1]) + shifts
        elif grid.shape:
            self._steps = slice(None), *np.unravel_index(series, np.maximum(grid.shape, 1))
        else:
            self._steps = np.s_[:, None] if len(series) else np.s_[:, None, :0]

    def take(self, array: np.ndarray) -> np.ndarray:
        """From one as `Batch.per_step` gives. What all series share is not copied."""
        if self.whole.grid.offsets is not None:
            return array[self._steps] if len(array) == len(self.whole.values) else array
        if set(array.shape[1:]) <= {1}:
            return array.reshape(-1, 1, 1)
        return np.broadcast_to(array, (len(array), *self.whole.grid.shape, 1))[self._steps]

    def put(self, array: np.ndarray, target: np.ndarray) -> None:
        """Write a result of these series to its place in one of the whole. Neither has cells."""
        target[self._steps] = array

    def variable(self, whole: Variable) -> Variable:
        """`take`, for a covariate. A forecast's periods may differ from those of the whole."""
        if whole.shared and not self.whole.ahead:
            return whole
        return Variable(self.take(whole.per_step(self.whole)), whole.levels)

    def x(self, variables: Mapping[Any, Variable] | None) -> dict[Any, Variable] | None:
        return {name: self.variable(one) for name, one in variables.items()} if variables else None

    @cached_property
    def batch(self) -> Batch:
        """It knows of no series that ends or is new. A table or a frame stays of its kind."""
        whole, series, count = self.whole, self.series, len(self.series)
        values = np.empty((self._grid.n_steps, count, 1), whole.dtype)
        if whole.grid.offsets is not None or (count and len(values)):
            values = self.take(whole.values)
        own: dict[str, Any] = {
            "labels": None if whole.labels is None else whole.labels.take(series)
        }
        if whole.TAG == "panel":
            own |= {"first": whole.first[series], "is_matched": True}  # type: ignore[attr-defined]
            own["carried"] = {name: self.take(array) for name, array in whole.implied().items()}
            own |= {"places": None, "index": None, "copies": 1, "start": None}
        elif whole.TAG != "wide":
            own |= {"calendar": whole.calendar, "is_part": whole.is_part, "subset": self}
            whole = _Flat(values, self._grid)
        own |= {"ends": None, "end": None, "closed": None, "n_new": 0, "season_steps": None}
        own |= {"n_seen": self.whole.n_seen, "began": self.whole.began}
        return whole.replaced(values=values, grid=self._grid, **own)


class _Flat(Batch):
    """With the series of an array on one axis. Messages name them as the whole does."""

    subset: Subset | None = None

    def place(self, series: int, step: int) -> tuple[Any, int]:
        if self.subset is None or not self.grid.n_steps:
            return super().place(series, step)
        return self.subset.whole.place(int(self.subset.series[series]), step)

    def without_values(self) -> "_Flat":
        return super().without_values().replaced(subset=None)
