"""Blocks of checked statistics, and the rows that count at each of their steps."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ewfast_kernels import threads
from ewfast_kernels.convex.windows import HIGH, LOW, find_windows
from ewfast_kernels.recursion import DISCOUNT
from ewfast_kernels.simd import LANES
from ewfast_kernels.stages.rows import ROW_WIDTH, rows_stage
from ewfast_kernels.traversal import cpu

from ..core.blocks import Block, lengths_of, runs, within_runs
from ..core.observations import Observations

_BLOCK_CELLS = 1 << 22  # bounds the working memory, unless the series are very long
_THREADED_NS, _TASK_NS = 200e3, 50e6
MOST_VISITS = 10**11  # of a step to the rows that count in it, over one series


def in_tasks(count: int, duration: float, task: Callable[[int, int], object]) -> None:
    """Run `task(first, stop)` on parts of `count` items, which take about `duration` ns in all."""
    n_tasks = max(min(duration / _THREADED_NS, 4 * threads.get_num_threads()), duration / _TASK_NS)
    n_tasks = max(min(int(n_tasks), count), 1)
    threads.for_each(lambda k: task(k * count // n_tasks, (k + 1) * count // n_tasks), n_tasks)


class Rows(Block):
    """A block with the `cells` that `rows_stage` writes, and `rates`, which are −log(discount)."""

    def __init__(self, data: Observations, law: np.ndarray, series: slice) -> None:
        super().__init__(data.batch, series)
        self.cells, own = np.empty((ROW_WIDTH, self.n_rows)), self.per_series(law)
        self.rates = abs(np.log(own[:, DISCOUNT]))
        arrays = {name: self.cut(array) for name, array in data.arrays.items()}
        arrays |= {"law": own, "out": self.on_grid(self.cells)}
        if not cpu.scan(rows_stage(data.family.kernel, data.timed), self.grid, arrays):
            data.explain(law)

    @classmethod
    def blocks(cls, data: Observations, law: np.ndarray, width: int) -> Iterator["Rows"]:
        """The panel, checked. The caller will keep about `width` numbers per row."""
        if (lengths := lengths_of(data.batch)).any():
            busy = max(threads.get_num_threads(), LANES) * lengths.mean()
            for series in runs(lengths, max(_BLOCK_CELLS / width, busy)):
                yield cls(data, law, series)

    def each_series(self, cost: float, task: Callable[[int, int], object]) -> None:
        """Run `task(first, stop)` over the series, at about `cost` ns per row."""
        in_tasks(self.n_series, cost * self.n_rows, task)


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
        series, number = within_runs(-(-np.diff(rows.offsets) // length))
        starts = rows.offsets[series] + length * number
        pieces = np.column_stack(
            [series, starts, np.minimum(starts + length, rows.offsets[series + 1])]
        )
        arrays = rows.cells, self._table, self._bounds, rows.rates, *more
        in_tasks(len(pieces), duration, lambda first, stop: kernel(pieces[first:stop], *arrays))

    def visits(self) -> int:
        """The total width of the windows, for kernels that read all of each."""
        rows, widths = self._rows, self._bounds[:, HIGH] - self._bounds[:, LOW]
        if (total := int(widths.sum())) > MOST_VISITS:
            each = np.diff(np.append(0, widths.cumsum())[rows.offsets])
            if each.max() > MOST_VISITS:
                start = rows.batch.describe(rows.series.start + int(each.argmax()), 0)
                raise ValueError(
                    f"at this discount, the steps from {start} on would weigh {each.max():.1e} "
                    f"rows in all, and the limit is {MOST_VISITS:.0e}; use a shorter halflife or "
                    "a shorter series"
                )
        return total
