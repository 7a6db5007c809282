"""The data of one call on a Dask array, cut into pieces.

A column is the pieces that hold the same series, in the order of time.
"""

import itertools
import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np

from ewfast_kernels.traversal.stage import Grid

from ..core.observations import Observations
from ..data import Batch
from ..data.clock import read_times
from ..support import checks
from ..support.libraries import is_chunked
from .forms import LazyBatch, unwrap_lazily
from .graph import Chunks, Parts, Reader, task
from .pieces import Piece, Recipe, joined, without_series

Index = tuple[int, ...]


class LazyData(Observations):
    """The checked arguments of a call. Any of `arrays` may be lazy, and its times are as given."""

    batch: LazyBatch

    def __init__(self, y: Any, family: Any, unit: Any, components: Any = None, **options: Any):
        self._needs_span, self._given_times = callable(unit), None
        super().__init__(y, family, unit, None, components, **options)
        if self.timed:
            self.arrays["times"] = self._given_times

    def _unwrap(self, y: Any, axis: Any, vector: bool) -> Batch:
        return unwrap_lazily(y, axis, vector)

    def aligned(self, value: Any, name: str) -> Any:
        array = self.batch.per_step(value, name)
        read = read_times if name == "times" else partial(checks.real_array, name=name)
        if is_chunked(array):
            kind = read(np.empty(0, array.dtype)).dtype.kind
        else:
            array = read(array)
        if name != "times":
            return array
        self._given_times = array
        if not is_chunked(array):
            return array
        # The clock is set by the extremes of the times, and one of floats needs no setting.
        if kind == "f" and not self._needs_span:
            return np.empty(0)
        reader = Reader(array)
        blocks = Parts(reader.graph, [reader[i] for i in np.ndindex(array.numblocks)], np.empty(0))
        return np.concatenate(blocks.map(_extremes).compute("span"))


def _extremes(times: np.ndarray) -> np.ndarray:
    times = read_times(times)
    known = times[times == times]
    return known[[known.argmin(), known.argmax()]] if len(known) else known


def same_series(one: Batch, other: Batch) -> bool:
    if one.labels is None or other.labels is None:
        return one.grid.shape == other.grid.shape
    return one.grid.shape == other.grid.shape and one.labels.keys == other.labels.keys


def whole_series(batch: Batch) -> Chunks:
    """Chunks that do not cut time, and that are no larger than the present ones if possible."""
    steps, *across, _ = batch.values.chunks
    if len(steps) == 1 or not across or not batch.values.size:
        return (batch.grid.n_steps,), *across
    narrower = math.ceil(batch.grid.n_steps / max(steps))
    for axis in sorted(range(len(across)), key=lambda axis: -max(across[axis])):
        widest = max(across[axis])
        # Cutting each chunk alone keeps the exchange of data within its column.
        width = math.ceil(widest / narrower)
        across[axis] = tuple(min(width, n - k) for n in across[axis] for k in range(0, n, width))
        narrower = math.ceil(narrower * width / widest)
    return (batch.grid.n_steps,), *across


class Tiling:
    """With a `lead`, each piece starts that many steps early, as a far predictor needs."""

    def __init__(self, batch: Batch, chunks: Chunks | None = None, lead: int = 0) -> None:
        chunks = batch.values.chunks[:-1] if chunks is None else chunks
        self.batch, self.lead = batch, lead
        self.chunks = tuple(tuple(filter(None, sizes)) or (0,) for sizes in chunks)
        self._edges = [[0, *itertools.accumulate(sizes)] for sizes in self.chunks]
        self._past = Batch.as_past(batch, None, None).calendar
        self.n_columns = math.prod(map(len, self.chunks[1:]))

    def _places(self) -> Iterator[tuple[Index, tuple[slice, ...]]]:
        """Each piece's index among the pieces, and its extent."""
        for index in np.ndindex(*map(len, self.chunks)):
            steps, *series = (slice(*x[i : i + 2]) for i, x in zip(index, self._edges, strict=True))
            yield index, (slice(max(steps.start - self.lead, 0), steps.stop), *series)

    def pieces(self) -> Parts:
        """The forms of the pieces, with no values."""
        batch, pieces = self.batch, list[Piece]()
        for number, (index, extent) in enumerate(self._places()):
            labels = pieces[number - self.n_columns].labels if index[0] else None
            piece = self._piece(extent, labels)
            piece.overlap_steps = self._edges[0][index[0]] - extent[0].start
            pieces.append(piece)
        sample = self._piece((slice(0, 0), *(slice(0, min(n, 1)) for n in batch.grid.shape)), None)
        sample.grid = Grid(0, sample.grid.shape)
        return Parts({}, pieces, sample)

    def _piece(self, extent: tuple[slice, ...], labels: Any) -> Piece:
        batch, steps = self.batch, extent[0]
        n_steps, *shape = (cut.stop - cut.start for cut in extent)
        grid = Grid(n_steps, tuple(shape))
        if self.lead:
            grid = grid._replace(opens=not steps.start, closes=steps.stop == batch.grid.n_steps)
        piece = Piece(np.empty((0, *shape, batch.values.shape[-1]), batch.dtype), grid)
        piece.whole, piece.corner = batch.grid, tuple(cut.start for cut in extent)
        piece.dims, piece.library, piece.ahead = getattr(batch, "dims", None), "pandas", batch.ahead
        piece.components, piece.component_order = batch.components, batch.component_order
        if batch.labels is not None:
            piece.labels = labels or batch.labels.take(piece.numbers())
        if batch.calendar is not None:
            piece.calendar = batch.calendar.at(batch.calendar.times[steps])
            piece.past = self._past
        return piece

    def per_step(self, array: Any) -> Parts:
        """An array that broadcasts against the values, as each piece's part of it."""
        cut_axes = [n != 1 for n in array.shape[:-1]]
        sample_shape = [min(n, 1) for n in array.shape[1:-1]]
        sample = np.zeros((0, *sample_shape, array.shape[-1]), array.dtype)
        if not is_chunked(array):
            nodes = [
                array[tuple(x if cut else slice(None) for x, cut in zip(at, cut_axes, strict=True))]
                for _, at in self._places()
            ]
            return Parts({}, nodes, sample)

        chunks = [x if cut else (1,) for x, cut in zip(self.chunks, cut_axes, strict=True)]
        reader = Reader(array.rechunk((*chunks, -1), method="tasks"))
        edges, nodes = self._edges[0], []
        for index, (steps, *_) in self._places():
            row, *column = (i * cut for i, cut in zip(index, cut_axes, strict=True))
            if not (self.lead and cut_axes[0] and steps.stop):
                nodes.append(reader[row, *column, 0])
                continue
            rows = range(bisect_right(edges, steps.start) - 1, bisect_left(edges, steps.stop))
            cuts = [slice(max(steps.start - edges[k], 0), None) for k in rows]
            nodes.append(task(partial(joined, cuts), *(reader[k, *column, 0] for k in rows)))
        return Parts(reader.graph, nodes, sample)

    def per_series(self, array: Any) -> Parts:
        """An array with cells on its last axis, which broadcasts against the series."""
        if array.ndim == 1 and not is_chunked(array):
            return self.same(array)
        shape = self.batch.grid.shape
        array = array[(None,) * (len(shape) + 2 - array.ndim)]
        rows = Tiling(self.batch, ((1,), *self.chunks[1:])).per_step(array)
        if is_chunked(array):
            nodes = [task(itemgetter(0), node) for node in rows.nodes]
            sample = np.full(rows.sample.shape[1:], np.nan)
        else:
            nodes = [node[0] for node in rows.nodes]
            sample = array[(0, *(slice(1),) * len(shape))]
        return Parts(rows.graph, nodes * len(self.chunks[0]), sample)

    def same(self, value: Any) -> Parts:
        return Parts({}, [value] * (self.n_columns * len(self.chunks[0])), value)

    def named(self, arrays: dict[str, Parts]) -> Parts:
        """Each piece's dict of these."""
        return Parts.named(arrays) if arrays else self.same({})

    def data(self, data: LazyData) -> Parts:
        """Each piece's `PieceData`."""
        recipe = Recipe(without_series(data.family), data.clock, tuple(data.arrays))
        return self.pieces().map(recipe.data, *map(self.per_step, data.arrays.values()))

    def filled(self) -> Parts:
        """The pieces, with their values."""
        return self.pieces().map(_filled, self.per_step(self.batch.values))


def _filled(piece: Piece, values: np.ndarray) -> Piece:
    return piece.replaced(values=checks.real_array(values, "y"))
