"""Running a stage on the CPU: tile shapes from the memory order, then tasks for the threads."""

import array as plain_array
import ctypes
import math
from collections.abc import Callable
from functools import lru_cache

import numpy as np

from .. import threads
from ..simd import LANES
from . import plan as P
from .driver import entry, traverse, working_bytes
from .movers import VECTOR_BYTES, mover
from .stage import Grid, Stage

_TILE_BYTES = 24 << 10  # all tiles of a stage together; smaller ones spend too long in calls
_L2_BYTES = 768 << 10  # the most for any tiles that need not hold all steps
_ROW_STEPS = 64  # rows that stream at once when time runs down the rows
_STRIP = 2048  # groups across which such rows are followed
_WAKE_NS = 30e3  # until another thread is at work
_LEAST_NS = 50e3  # of work, to be worth a thread
_BALANCED_NS = 300e3  # of a task, if a thread is to take several so that all end together
_LONGEST_NS = 50e6  # of a task: Ctrl-C and progress are seen between tasks
_word_at = ctypes.c_ssize_t.from_address

Progress = Callable[[int], object]  # told of each block of finished series


class CpuPlan(P.Plan):
    def __init__(self, stage: Stage, grid: Grid, geometries: dict[str, P.Geometry]) -> None:
        super().__init__(stage.roles, grid, geometries)
        roles, n_steps, row_bytes = stage.roles, self.n_rows, VECTOR_BYTES * self.row_cells
        lead_array = next((self.records[name] for name in self.stepped if name in geometries), None)
        on_rows = lead_array is not None and self._time_on_rows(lead_array) and not stage.whole

        fitting = _L2_BYTES // row_bytes
        if stage.whole:
            tile_steps = n_steps
        elif stage.two_way:  # one tile saves a second sweep
            tile_steps = _evenly(n_steps, fitting if on_rows else max(fitting, LANES))
        elif on_rows:  # with one tile, a state never leaves the cache
            most = n_steps if n_steps <= 2 * _ROW_STEPS else _ROW_STEPS
            tile_steps = _evenly(n_steps, min(most, fitting))
        else:
            tile_steps = _evenly(n_steps, max(_TILE_BYTES // row_bytes, LANES))
        # Checkpoints and look-ahead cost per tile, so tiles grow with them.
        tile_steps = max(tile_steps, grid.lead, math.isqrt(n_steps) * stage.two_way)
        tile_steps = min(tile_steps, n_steps)
        self.lay_out(tile_steps, VECTOR_BYTES)

        kept_bytes = self.table[P.KEPT_BYTES] * (n_steps // tile_steps if stage.two_way else 1)
        strip = min(_STRIP, -(-self.n_series // LANES), (2 << 20) // max(kept_bytes, 1))
        self.table[P.STRIP] = max(strip, 1) if on_rows and tile_steps < n_steps else 1
        self.table[[P.TWO_WAY, P.STAGE]] = (
            stage.two_way,
            entry(stage, P.presence(stage, geometries)).address,
        )
        self.table[P.LEAST_ROWS] = stage.whole
        for name, geometry in geometries.items():
            record = self.records[name]
            record[P.MOVER] = mover(geometry.dtype).address
            side_by_side = record[P.SERIES_STRIDE] == 8 and not record[P.STARTS]
            record[P.DIRECT] = geometry.dtype == np.float64 and side_by_side and not stage.whole
            _plan_prefetching(record, tile_steps, on_rows, stage.whole)

        rows = self.n_series * n_steps if grid.offsets is None else int(grid.offsets[-1])
        self.duration = stage.cost * rows
        self.deep_stack = max(role.width for role in roles.values()) > threads.DEEP_WIDTH
        self.on_rows, self.working_bytes = on_rows, working_bytes(self.table)
        self._words = plain_array.array("q", self.table.tobytes())  # quicker to copy and fill in

    def _time_on_rows(self, record: np.ndarray) -> bool:
        nearer = abs(record[P.SERIES_STRIDE]) < abs(record[P.STEP_STRIDE])
        return bool(nearer and self.n_series > 2 * LANES and not self.table[P.OFFSETS])

    def run(self, arrays: dict[str, np.ndarray], progress: Progress | None) -> bool:
        table = self._words[:]
        for slot, array in zip(self.address_slots, arrays.values(), strict=True):
            table[slot] = address_of(array)

        def run_series(start: int, stop: int) -> bool:
            work = np.empty(self.working_bytes, np.uint8)
            return traverse(table.buffer_info()[0], start, stop, address_of(work))

        if self.duration < 2 * _LEAST_NS and not (self.deep_stack or progress):
            return run_series(0, self.n_series)

        edges, failed = self._task_edges(), False

        def task(number: int) -> None:
            nonlocal failed
            start, stop = edges[number : number + 2]
            if failed or not run_series(start, stop):
                failed = True
            elif progress:
                progress(stop - start)

        threads.for_each(task, len(edges) - 1, deep_stack=self.deep_stack)
        return not failed

    def _task_edges(self) -> list[int]:
        """The series at which each task starts, and the end of the last."""
        n_threads = max(min(threads.get_num_threads(), int(self.duration / _LEAST_NS)), 1)
        share = self.duration / n_threads
        rounds = max(math.ceil(share / _LONGEST_NS), 1)
        if not self.on_rows:  # there a task is a range of columns, and wide ones stream better
            rounds = max(rounds, min(4, int(share / _BALANCED_NS)))
        # The first task is the caller's. It is longer, so that the caller ends last.
        n_groups = -(-self.n_series // LANES)
        head = int(n_groups * _WAKE_NS / max(self.duration, 2 * _LEAST_NS))
        size = max(-(-(n_groups - head) // (n_threads * rounds)), 1)
        starts = range(LANES * (head + size), self.n_series, LANES * size)
        return [0, *starts, self.n_series] if self.n_series else [0]


def _evenly(n_steps: int, most: int) -> int:
    """The steps of a tile. A short last one would have too little time to prefetch the next."""
    if most < LANES or n_steps <= most:
        return max(most, 1)
    return LANES * math.ceil(n_steps / math.ceil(n_steps / most) / LANES)


def _plan_prefetching(record: np.ndarray, tile_steps: int, on_rows: bool, whole: bool) -> None:
    step, across, cell = record[[P.STEP_STRIDE, P.SERIES_STRIDE, P.CELL_STRIDE]]
    group = LANES * across
    record[[P.PER_BLOCK, P.PER_CELL]] = LANES * step, cell * (LANES if cell <= 8 else 1)
    if on_rows:
        record[[P.AHEAD, P.PER_LANE]] = max(3 * group, 2 * VECTOR_BYTES), step
    elif whole and abs(across) < abs(step):
        record[[P.AHEAD, P.PER_LANE]] = group, step
    else:
        record[[P.AHEAD, P.AT_END, P.PER_LANE]] = tile_steps * step, group, across


def address_of(array: np.ndarray) -> int:
    """`array.ctypes.data`, which takes ten times as long. This is NumPy's `PyArray_DATA`."""
    if isinstance(array, np.ndarray):
        return _word_at(id(array) + object.__basicsize__).value
    return array.ctypes.data


def _make_plan(stage: Stage, grid: Grid, *geometries: tuple) -> CpuPlan:
    return CpuPlan(stage, grid, {name: P.Geometry(*geometry) for name, *geometry in geometries})


_recent_plan: Callable[..., CpuPlan] = lru_cache(256)(_make_plan)


def scan(
    stage: Stage, grid: Grid, arrays: dict[str, np.ndarray], progress: Progress | None = None
) -> bool:
    """Run `stage` over a panel. False means that it met a bad value and stopped early."""
    geometries = [(name, x.shape, x.strides, x.dtype) for name, x in arrays.items()]
    # Other plans hold an index for each series, and are too large to keep.
    is_small = grid.offsets is None and len(grid.shape) - grid.shape.count(1) < 2
    plan = (_recent_plan if is_small else _make_plan)(stage, grid, *geometries)
    return plan.run(arrays, progress)
