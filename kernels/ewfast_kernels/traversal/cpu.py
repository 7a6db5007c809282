"""Running a stage on the CPU: tile shapes from the memory order, then tasks for the threads."""

import array as plain_array
import ctypes
import math
from collections.abc import Callable
from functools import lru_cache

import numpy as np

from .. import threads
from ..simd import LANES
from . import handover
from . import plan as P
from .driver import entry, traversal, working_bytes
from .memory import words
from .movers import VECTOR_BYTES, mover
from .stage import Grid, Kind, Stage

_TILE_BYTES = 24 << 10  # all tiles of a stage together; smaller ones spend too long in calls
_L2_BYTES = 768 << 10  # the most for any tiles that need not hold all steps
_ROW_STEPS = 64  # rows that stream at once when time runs down the rows
_STRIP = 2048  # groups across which such rows are followed
_APART = 16 << 10  # bytes between threads' tiles, or each core would prefetch the next one's
_HANDOVER_NS = 12e3  # what a further thread costs the caller, if it is awake
_LONE_NS = 300e3  # the least work for which one call alone gains by waking a thread
_SHORT_NS = 1e6  # of a thread's work. With more, threads take turns at tasks and may sleep.
_LONGEST_NS = 50e6  # of a task: Ctrl-C and progress are seen between tasks

# NumPy's `PyArray_DATA`: an array's address is the first word after the header of its object.
_FIRST_WORD = ctypes.cast(object.__basicsize__, ctypes.POINTER(ctypes.c_int64))

Progress = Callable[[int], object]  # told of each block of finished series


class CpuPlan(P.Plan):
    def __init__(self, stage: Stage, grid: Grid, geometries: dict[str, P.Geometry]) -> None:
        super().__init__(stage.roles, grid, geometries)
        data = next((self.records[name] for name in self.stepped if name in geometries), None)
        self.on_rows = data is not None and self._time_on_rows(data) and not stage.whole
        tile_steps = self._tile_steps(stage, grid.lead)
        self.lay_out(tile_steps, VECTOR_BYTES)
        table, one_tile = self.table, tile_steps == self.n_rows

        kept_bytes = table[P.KEPT_BYTES] * (self.n_rows // tile_steps if stage.two_way else 1)
        strip = min(_STRIP, -(-self.n_series // LANES), (2 << 20) // max(kept_bytes, 1))
        table[P.STRIP] = max(strip, 1) if self.on_rows and not one_tile else 1
        table[P.STAGE] = entry(stage, P.presence(stage, geometries)).address
        table[P.TWO_WAY], table[P.LEAST_ROWS] = stage.two_way, stage.whole
        in_place = [Kind.READ, Kind.WRITE]
        if one_tile and not stage.two_way:  # a state that is used once gains nothing from a copy
            in_place.append(Kind.STATE)
        for name, geometry in geometries.items():
            record = self.records[name]
            record[P.MOVER] = mover(geometry.dtype).address
            if geometry.dtype == np.float64 and record[P.KIND] in in_place and not stage.whole:
                record[P.DIRECT] = record[P.SERIES_STRIDE] == 8 and not record[P.STARTS]
            _plan_prefetching(record, self._across(record), tile_steps, self.on_rows, stage.whole)

        rows = self.n_series * self.n_rows if grid.offsets is None else int(grid.offsets[-1])
        self.duration = stage.cost * rows
        # duration/n + n·handover is least at this number n of threads.
        self.most_threads = min(
            int(math.sqrt(self.duration / _HANDOVER_NS)), -(-self.n_series // LANES)
        )
        self.deep_stack = max(role.width for role in stage.roles.values()) > threads.DEEP_WIDTH
        self.working_bytes, self._traversal = working_bytes(table), traversal()
        self._words = plain_array.array("q", table.tobytes())  # quicker to copy and fill in

    def _time_on_rows(self, record: np.ndarray) -> bool:
        wide = abs(record[P.STEP_STRIDE]) > 2 * LANES * abs(self._across(record))
        return bool(wide and self.n_series > 2 * LANES and not self.table[P.OFFSETS])

    def _across(self, record: np.ndarray) -> int:
        """The bytes from one series to the next. Of an uneven panel, from its first."""
        stride = int(record[P.SERIES_STRIDE])
        if not record[P.STARTS] or self.table[P.OFFSETS] or self.n_series < 2:
            return stride
        starts = words(record[P.STARTS])
        return stride * (starts[1] - starts[0])

    def _tile_steps(self, stage: Stage, lead: int) -> int:
        n_steps, row_bytes = self.n_rows, VECTOR_BYTES * self.row_cells
        if stage.whole:
            return n_steps
        # One tile for all steps saves a smoother its second sweep, and keeps a state in the cache.
        most = (_L2_BYTES if stage.two_way or self.on_rows else _TILE_BYTES) // row_bytes
        if not self.on_rows:
            most = max(most, LANES)
        elif not stage.two_way and n_steps > 2 * _ROW_STEPS:
            most = min(most, _ROW_STEPS)
        # Checkpoints and look-ahead cost per tile, so tiles grow with them.
        return min(max(_evenly(n_steps, most), lead, math.isqrt(n_steps) * stage.two_way), n_steps)

    def run(self, arrays: dict[str, np.ndarray], progress: Progress | None) -> bool:
        table = self._words[:]
        for name, slot in self.address_slots.items():
            table[slot] = address_of(arrays[name])
        plan, n_threads = table.buffer_info()[0], 1
        if self.most_threads > 1 and (self.duration > _LONE_NS or handover.calls_come_fast()):
            n_threads = min(threads.get_num_threads(), self.most_threads)
        if self.duration > n_threads * _SHORT_NS or self.deep_stack or progress:
            return self._run_tasks(plan, n_threads, progress)
        if n_threads == 1:
            return self._run_series(plan, 0, self.n_series)
        work = np.empty(n_threads * (self.working_bytes + _APART), np.uint8)
        calls, own_work = [], address_of(work)
        for start, stop in _ranges(self.n_series, n_threads):
            calls.append((plan, start, stop, own_work))
            own_work += self.working_bytes + _APART
        return handover.all_succeed(self._traversal.address, calls)

    def _run_series(self, plan: int, start: int, stop: int) -> bool:
        work = np.empty(self.working_bytes, np.uint8)
        return bool(self._traversal.ctypes(plan, start, stop, address_of(work)))

    def _run_tasks(self, plan: int, n_threads: int, progress: Progress | None) -> bool:
        share = self.duration / n_threads
        rounds = max(math.ceil(share / _LONGEST_NS), 1)
        if not self.on_rows:  # several tasks even the threads out, but wide strips stream better
            rounds = max(rounds, min(4, int(2 * share / _SHORT_NS)))
        ranges, failed = _ranges(self.n_series, n_threads * rounds), False

        def task(number: int) -> None:
            nonlocal failed
            start, stop = ranges[number]
            if failed or not self._run_series(plan, start, stop):
                failed = True
            elif progress:
                progress(stop - start)

        threads.for_each(task, len(ranges), deep_stack=self.deep_stack)
        return not failed


@lru_cache(64)
def _ranges(n_series: int, most: int) -> list[tuple[int, int]]:
    """The series in whole groups, as at most so many ranges."""
    size = LANES * max(-(-n_series // (LANES * most)), 1)
    return [(start, min(start + size, n_series)) for start in range(0, n_series, size)]


def _evenly(n_steps: int, most: int) -> int:
    """The steps of a tile. A short last one would have too little time to prefetch the next."""
    if most < LANES or n_steps <= most:
        return max(most, 1)
    return LANES * math.ceil(n_steps / math.ceil(n_steps / most) / LANES)


def _plan_prefetching(
    record: np.ndarray, across: int, tile_steps: int, on_rows: bool, whole: bool
) -> None:
    step, cell = record[[P.STEP_STRIDE, P.CELL_STRIDE]]
    group = LANES * across
    record[[P.PER_BLOCK, P.PER_CELL]] = LANES * step, cell * (LANES if cell <= 8 else 1)
    if on_rows:
        record[[P.AHEAD, P.PER_LANE]] = max(3 * group, 2 * VECTOR_BYTES), step
    elif whole and abs(across) < abs(step):
        record[[P.AHEAD, P.PER_LANE]] = group, step
    else:
        record[[P.AHEAD, P.AT_END, P.PER_LANE]] = tile_steps * step, group, across


def address_of(array: np.ndarray) -> int:
    """`array.ctypes.data`, which takes ten times as long."""
    return _FIRST_WORD[id(array) // 8] if isinstance(array, np.ndarray) else array.ctypes.data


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
