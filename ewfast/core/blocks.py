"""A panel as plain rows, series after series, for the kernels that take one series at a time."""

import math
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from ewfast_kernels import threads
from ewfast_kernels.convex.windows import HIGH, LOW, find_windows
from ewfast_kernels.recursion import DISCOUNT
from ewfast_kernels.simd import LANES
from ewfast_kernels.stages.rows import ROW_WIDTH, rows_stage
from ewfast_kernels.traversal import cpu
from ewfast_kernels.traversal.stage import Grid

from ..support import checks
from .observations import Observations

_BLOCK_CELLS = 1 << 22  # bounds the working memory, unless the series are very long
_THREADED_NS, _TASK_NS = 200e3, 50e6
MOST_VISITS = 10**11  # of a step to the rows that count in it, over one series
SMOOTH = -1  # the lag of a smoother; a filter's is 0, and a predictor's is its steps


def lag_of(steps: int, data: Observations) -> int:
    return min(checks.whole(steps, "steps", 1), data.batch.grid.n_steps + 1)


def _in_tasks(count: int, duration: float, task: Callable[[int, int], object]) -> None:
    """Run `task(first, stop)` on parts of `count` items, which take about `duration` ns in all."""
    n_tasks = max(min(duration / _THREADED_NS, 4 * threads.get_num_threads()), duration / _TASK_NS)
    n_tasks = max(min(int(n_tasks), count), 1)
    threads.for_each(lambda k: task(k * count // n_tasks, (k + 1) * count // n_tasks), n_tasks)


class Rows:
    """A block of whole series. Series i is columns `offsets[i]` to `offsets[i + 1]` of `cells`.

    `first` numbers its first series in the panel, and `rates` are −log(discount).
    """

    def __init__(self, data: Observations, law: np.ndarray, first: int, stop: int) -> None:
        """The block of entries `first` to `stop` along the panel's first axis of series."""
        self._batch, whole = data.batch, data.batch.grid
        self.first = first * math.prod(whole.shape[1:])
        self._series = (slice(first, stop),)[: len(whole.shape)]
        shape = (stop - first, *whole.shape[1:])[: len(whole.shape)]
        self.n_series = math.prod(shape)
        if whole.offsets is None:
            self._steps: Any = (slice(None), *self._series)
            self.offsets = whole.n_steps * np.arange(self.n_series + 1)
            self._grid = Grid(whole.n_steps, shape)
        else:
            self._steps = slice(whole.offsets[first], whole.offsets[stop])
            self.offsets = (whole.offsets[first : stop + 1] - whole.offsets[first]).astype(np.int64)
            self._grid = Grid(int(np.diff(self.offsets).max()), shape, self.offsets)
        self.n_rows = int(self.offsets[-1])
        self.cells = np.empty((ROW_WIDTH, self.n_rows))
        own = self.per_series(law)
        self.rates = abs(np.log(own[:, DISCOUNT]))
        arrays = {name: self._cut(array) for name, array in data.arrays.items()}
        arrays |= {"law": own.reshape(*shape, -1), "out": self._shaped(self.cells)}
        if not cpu.scan(rows_stage(data.family.kernel, data.timed), self._grid, arrays):
            data.explain(law)

    @classmethod
    def blocks(cls, data: Observations, law: np.ndarray, width: int) -> Iterator["Rows"]:
        """The panel, checked. The caller will keep about `width` numbers per row."""
        grid, n_rows = data.batch.grid, math.prod(data.batch.values.shape[:-1])
        if n_rows:
            count = grid.shape[0] if grid.shape else 1
            most = count // max(threads.get_num_threads(), LANES)
            n_blocks = max(min(n_rows * width // _BLOCK_CELLS, most), 1)
            for first, stop in pairwise(k * count // n_blocks for k in range(n_blocks + 1)):
                yield cls(data, law, first, stop)

    def _cut(self, array: np.ndarray) -> np.ndarray:
        shape = (*self._batch.values.shape[:-1], array.shape[-1])
        return np.broadcast_to(array, shape)[self._steps]

    def _shaped(self, cells: np.ndarray) -> np.ndarray:
        """A view of `cells` in the form of the batch's values."""
        grid = self._grid
        if grid.offsets is not None:
            return cells.T
        return cells.reshape(len(cells), *grid.shape, grid.n_steps).swapaxes(0, -1)

    def per_series(self, array: np.ndarray) -> np.ndarray:
        """A row for each series, from a `Batch.per_series` array."""
        full = np.broadcast_to(array, (*self._batch.grid.shape, array.shape[-1]))
        return np.array(full[self._series], np.float64, order="C").reshape(self.n_series, -1)

    def per_step(self, array: np.ndarray) -> np.ndarray:
        """A `Batch.per_step` array in the form of `cells`."""
        cells = np.empty((array.shape[-1], self.n_rows))
        self._shaped(cells)[...] = self._cut(array)
        return cells

    def store(self, cells: np.ndarray, target: np.ndarray) -> None:
        """Write an array like `cells` to its place in one from `Batch.empty`."""
        target[self._steps] = self._shaped(cells)

    def each_series(self, cost: float, task: Callable[[int, int], object]) -> None:
        """Run `task(first, stop)` over the series, at about `cost` ns per row."""
        _in_tasks(self.n_series, cost * self.n_rows, task)


class Windows:
    """The rows that count at each step of a block. See `ewfast_kernels.convex.windows`."""

    def __init__(
        self, rows: Rows, table_rows: int, pack: Callable[..., None], *packing: Any
    ) -> None:
        self._rows, self._table = rows, np.zeros((table_rows, rows.n_rows + LANES))
        self._bounds = np.empty((rows.n_rows, 3), np.int64)
        arrays = rows.offsets, rows.cells, self._table, self._bounds, *packing
        rows.each_series(table_rows, lambda first, stop: pack(first, stop, *arrays))

    def find(self, lag: int, n_masses: int = 1, n_covariates: int = 0) -> None:
        rows, farthest = self._rows, np.empty(self._rows.n_rows, np.int64)
        arguments = rows.offsets, rows.rates, self._table, n_masses, n_covariates, lag
        rows.each_series(
            20 + 10 * n_covariates,
            lambda first, stop: find_windows(first, stop, *arguments, self._bounds, farthest),
        )

    def solve(self, kernel: Callable[..., None], length: int, duration: float, *more: Any) -> None:
        """Run `kernel` on pieces of `length` steps. Each starts cold, whatever the threads."""
        rows = self._rows
        counts = -(-np.diff(rows.offsets) // length)
        series = np.repeat(np.arange(rows.n_series), counts)
        number = np.arange(len(series)) - (np.cumsum(counts) - counts)[series]
        starts = rows.offsets[series] + length * number
        pieces = np.column_stack(
            [series, starts, np.minimum(starts + length, rows.offsets[series + 1])]
        )
        arrays = rows.cells, self._table, self._bounds, rows.rates, *more
        _in_tasks(len(pieces), duration, lambda first, stop: kernel(pieces[first:stop], *arrays))

    def visits(self, describe: Callable[[int, int], str]) -> int:
        """The total width of the windows, for kernels that read all of each."""
        rows, widths = self._rows, self._bounds[:, HIGH] - self._bounds[:, LOW]
        if (total := int(widths.sum())) > MOST_VISITS:
            each = np.diff(np.append(0, widths.cumsum())[rows.offsets])
            if each.max() > MOST_VISITS:
                start = describe(rows.first + int(each.argmax()), 0)
                raise ValueError(
                    f"at this discount, the steps from {start} on would weigh {each.max():.1e} "
                    f"rows in all, and the limit is {MOST_VISITS:.0e}; use a shorter halflife or "
                    "a shorter series"
                )
        return total
