"""Running a stage on the CPU: tile shapes from the memory order, then tasks for the threads."""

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
_TWO_WAY_BYTES = 768 << 10  # still within the L2 cache, and one tile saves a second sweep
_ROW_STEPS = 64  # rows that stream at once when time runs down the rows
_STRIP = 2048  # groups across which such rows are followed
_THREADED_NS = 300e3  # below this, waking a thread costs more than it saves
_TASK_NS = 50e6  # Ctrl-C and progress are seen between tasks

Progress = Callable[[int], object]  # told of each block of finished series


class CpuPlan(P.Plan):
    def __init__(self, stage: Stage, grid: Grid, geometries: dict[str, P.Geometry]) -> None:
        super().__init__(stage.roles, grid, geometries)
        roles, n_steps, row_bytes = stage.roles, self.n_rows, VECTOR_BYTES * self.row_cells
        lead_array = next((self.records[name] for name in self.stepped if name in geometries), None)
        on_rows = lead_array is not None and self._time_on_rows(lead_array) and not stage.whole

        if stage.whole:
            tile_steps = n_steps
        elif on_rows:
            tile_steps = min(_ROW_STEPS, max(_TWO_WAY_BYTES // row_bytes, 1))
        else:
            fitting = (_TWO_WAY_BYTES if stage.two_way else _TILE_BYTES) // row_bytes
            tile_steps = max(fitting // LANES, 1) * LANES
        # Checkpoints and look-ahead cost per tile, so tiles grow with them.
        tile_steps = max(tile_steps, grid.lead, math.isqrt(n_steps) * stage.two_way)
        tile_steps = min(tile_steps, n_steps)
        self.lay_out(tile_steps, VECTOR_BYTES)

        kept_bytes = self.table[P.KEPT_BYTES] * (n_steps // tile_steps if stage.two_way else 1)
        strip = min(_STRIP, -(-self.n_series // LANES), (2 << 20) // max(kept_bytes, 1))
        self.table[P.STRIP] = max(strip, 1) if on_rows else 1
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
            step, across = record[P.STEP_STRIDE], record[P.SERIES_STRIDE]
            if on_rows:
                coming = 2 * LANES * max(across, 8), step, LANES * step
            elif stage.whole and abs(across) < abs(step):
                coming = LANES * across, step, LANES * step
            elif tile_steps < n_steps:
                coming = tile_steps * step, across, LANES * step
            else:
                coming = LANES * across, across, LANES * step
            cell = record[P.CELL_STRIDE] * (LANES if record[P.CELL_STRIDE] <= 8 else 1)
            record[[P.AHEAD, P.PER_LANE, P.PER_BLOCK, P.PER_CELL]] = *coming, cell

        rows = self.n_series * n_steps if grid.offsets is None else int(grid.offsets[-1])
        self.duration = stage.cost * rows
        self.deep_stack = max(role.width for role in roles.values()) > threads.DEEP_WIDTH
        self.working_words = working_bytes(self.table) // 8

    def _time_on_rows(self, record: np.ndarray) -> bool:
        nearer = abs(record[P.SERIES_STRIDE]) < abs(record[P.STEP_STRIDE])
        return bool(nearer and self.n_series > 2 * LANES and not self.table[P.OFFSETS])

    def run(self, arrays: dict[str, np.ndarray], progress: Progress | None) -> bool:
        addresses = [address_of(array) for array in arrays.values()]

        def run_series(start: int, stop: int) -> bool:
            memory = np.empty(
                len(self.table) + self.working_words, np.int64
            )  # the table goes first
            memory[: len(self.table)] = self.table
            memory[self.address_slots] = addresses
            plan = address_of(memory)
            return traverse(plan, start, stop, plan + self.table.nbytes)

        if self.duration < _THREADED_NS and not (self.deep_stack or progress):
            return run_series(0, self.n_series)

        n_threads = threads.get_num_threads()
        rounds = math.ceil(self.duration / n_threads / _TASK_NS)
        if self.table[P.STRIP] == 1:
            rounds = max(rounds, min(4, int(self.duration / n_threads / _THREADED_NS)))
        block = LANES * max(math.ceil(self.n_series / LANES / n_threads / max(rounds, 1)), 1)
        failed = False

        def task(number: int) -> None:
            nonlocal failed
            start, stop = number * block, min((number + 1) * block, self.n_series)
            if failed or not run_series(start, stop):
                failed = True
            elif progress:
                progress(stop - start)

        threads.for_each(task, -(-self.n_series // block), deep_stack=self.deep_stack)
        return not failed


def address_of(array: np.ndarray) -> int:
    try:  # several times quicker, but only for writable arrays in C order
        return ctypes.addressof(ctypes.c_char.from_buffer(array))  # type: ignore[arg-type]
    except (TypeError, ValueError):
        return array.ctypes.data


def _make_plan(stage: Stage, grid: Grid, *geometries: tuple) -> CpuPlan:
    return CpuPlan(stage, grid, {name: P.Geometry(*geometry) for name, *geometry in geometries})


_recent_plan: Callable[..., CpuPlan] = lru_cache(256)(_make_plan)


def scan(
    stage: Stage, grid: Grid, arrays: dict[str, np.ndarray], progress: Progress | None = None
) -> bool:
    """Run `stage` over a panel. False means that it met a bad value and stopped early."""
    geometries = [(name, array.shape, array.strides, array.dtype) for name, array in arrays.items()]
    reusable = (
        grid.offsets is None and sum(n > 1 for n in grid.shape) < 2
    )  # such plans hold no index arrays
    return (_recent_plan if reusable else _make_plan)(stage, grid, *geometries).run(
        arrays, progress
    )
