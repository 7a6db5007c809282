"""The CUDA kernel that runs any stage: a thread per series, a warp per group of 32.

The warp moves each tile between global and shared memory together, with neighbouring threads on
whichever axis is nearer in memory, so both memory orders are read and written in whole lines.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numba
import numpy as np
from numba import cuda, types

from ..jit import inline, name_variant
from .memory import TILE_WORDS, load, start_of, store, tiles_at, words
from .plan import (
    ADDRESS,
    AFTER,
    BEFORE,
    CELL_STRIDE,
    EXTRA,
    HEADER,
    KEPT_BYTES,
    KIND,
    LEAST_ROWS,
    N_SERIES,
    N_STEPS,
    PLACE,
    RECORD,
    SERIES_STRIDE,
    SHIFT,
    STEP_STRIDE,
    TILE_BYTES,
    TILE_STEPS,
    WIDTH,
)
from .stage import Kind, Stage

_index: Any = np.int64  # a cast: CUDA counts threads and blocks in 32 bits
WARP = 32
BURST = 16  # loads that a thread has in flight
CELL_BYTES = 8 * (WARP + 1)  # the odd one out spreads a series' steps over the memory banks
READ, WRITE, SCRATCH, GIVEN, RESULT, STATE, BACK_STATE = map(int, Kind)


@inline
def _move_none(plan: int, first: int, live: int, step: int, steps: int, work: int) -> None:
    pass


@cache
def _mover(dtype: np.dtype, back: bool) -> Any:
    stored = numba.from_dtype(np.dtype(np.uint8) if dtype.kind == "b" else dtype)

    @inline
    def move(at: int, first: int, live: int, n_steps: int, step: int, rows: int, tile: int) -> None:
        """Move `rows` rows from `step` on, for the `live` series from `first` on."""
        record, lane = words(at), _index(cuda.threadIdx.x)
        width, down, across = record[WIDTH], record[STEP_STRIDE], record[SERIES_STRIDE]
        along_time = 0 < abs(down) < abs(across)
        row_bytes, values = width * CELL_BYTES, cuda.local.array(BURST, np.float64)
        for k in range(width):
            origin = record[ADDRESS] + k * record[CELL_STRIDE] + first * across
            for top in range(0, rows, BURST):
                # This thread takes elements `low` to `high` of a line through the block.
                if along_time:
                    row, series, skip = top + lane % BURST, lane // BURST, WARP // BURST
                    far, near, low = skip * across, skip * 8, 0
                    inside = row < rows and 0 <= step + row < n_steps
                    high = (live - series + skip - 1) // skip if inside else 0
                else:
                    row, series, far, near, low = top, lane, down, row_bytes, -(step + top)
                    high = min(rows, n_steps - step) - top if lane < live else 0
                there = origin + (step + row) * down + series * across
                here = tile + k * CELL_BYTES + row * row_bytes + 8 * series
                whole = low <= 0 and high >= BURST
                if back and whole:
                    for i in range(BURST):
                        values[i] = load(here + i * near, types.float64)
                    for i in range(BURST):
                        store(there + i * far, stored, values[i])
                elif back:
                    for i in range(max(low, 0), min(high, BURST)):
                        store(there + i * far, stored, load(here + i * near, types.float64))
                elif whole:
                    for i in range(BURST):
                        values[i] = load(there + i * far, stored)
                    for i in range(BURST):
                        store(here + i * near, types.float64, values[i])
                else:
                    for i in range(BURST):
                        value = load(there + i * far, stored) if low <= i < high else np.nan
                        store(here + i * near, types.float64, value)

    return move


@cache
def _movers(operands: tuple[tuple[int, np.dtype], ...], back: bool) -> Any:
    """Move the tiles of these operands, each given by its number and its dtype."""
    if not operands:
        return _move_none
    at = 8 * (HEADER + RECORD * operands[0][0])
    move, rest = _mover(operands[0][1], back), _movers(operands[1:], back)

    @inline
    def move_all(plan: int, first: int, live: int, step: int, steps: int, work: int) -> None:
        record, n_steps = words(plan + at), words(plan)[N_STEPS]
        rows, tile = steps + record[EXTRA], work + record[PLACE]
        move(plan + at, first, live, n_steps, step + record[SHIFT], rows, tile)
        rest(plan, first, live, step, steps, work)

    return move_all


@inline
def _tend_rows(plan: int, count: int, kinds: int, back: bool, series: int, kept: int) -> None:
    """Load or store one series' rows whose kind has its bit set in `kinds`."""
    for number in range(count):
        record = words(plan + 8 * (HEADER + RECORD * number))
        kind, stored = record[KIND], record[ADDRESS] != 0
        if kinds >> kind & 1 and (stored or not (back or kind == GIVEN)):
            there = record[ADDRESS] + series * record[SERIES_STRIDE]
            for k in range(record[WIDTH]):
                here = kept + record[PLACE] + k * CELL_BYTES
                if back:
                    store(there, types.float64, load(here, types.float64))
                else:
                    value = load(there, types.float64) if stored and kind != RESULT else 0.0
                    store(here, types.float64, value)
                there += record[CELL_STRIDE]


@inline
def _copy_states(plan: int, count: int, source: int, target: int) -> None:
    for number in range(count):
        record = words(plan + 8 * (HEADER + RECORD * number))
        if record[KIND] == STATE:
            for k in range(record[WIDTH]):
                offset = record[PLACE] + k * CELL_BYTES
                store(target + offset, types.float64, load(source + offset, types.float64))


@inline
def _describe(at: int, tile: int, steps: int, writing: bool, work: int, kept: int) -> None:
    record, fields = words(at), words(tile)
    kind, width = record[KIND], record[WIDTH]
    rows = steps + record[EXTRA] if kind <= SCRATCH else 1
    if (record[ADDRESS] == 0 and kind in (READ, WRITE, GIVEN)) or (kind == WRITE and not writing):
        rows = 0
    fields[0], fields[1] = record[PLACE] + (work if kind <= SCRATCH else kept), rows
    fields[2], fields[3], fields[4] = width * CELL_BYTES, width, CELL_BYTES


@cache
def kernel_for(
    stage: Stage, presence: str, dtypes: tuple[np.dtype | None, ...]
) -> Callable[..., None]:
    """The kernel's Python function. `dtypes` has each operand's, or None if it has no array."""
    function, count, two_way = stage.function, len(stage.roles), stage.two_way
    gather, scatter = (
        _movers(
            tuple(
                (number, dtype)
                for number, (role, dtype) in enumerate(
                    zip(stage.roles.values(), dtypes, strict=True)
                )
                if role.kind == kind and dtype is not None
            ),
            kind == WRITE,
        )
        for kind in (READ, WRITE)
    )

    def traverse(plan: int, far: int, far_bytes: int, in_shared: int, failed: int) -> None:
        """Each warp has `far_bytes` at `far`, for checkpoints and for what is not `in_shared`."""
        header, lane = words(plan), _index(cuda.threadIdx.x)
        tiles = start_of(cuda.shared.array(0, types.int64))
        saved = far + far_bytes * _index(cuda.blockIdx.x)
        tile_steps, kept_bytes = header[TILE_STEPS], header[KEPT_BYTES]
        work = tiles + 8 * TILE_WORDS * count
        if not in_shared:
            work, saved = saved, saved + header[TILE_BYTES] + kept_bytes
        kept = work + header[TILE_BYTES]
        mine = kept + 8 * lane
        n_rows = max(header[N_STEPS] + header[BEFORE] - header[AFTER], header[LEAST_ROWS])
        last = max(n_rows - 1, 0) // tile_steps

        for first in range(
            WARP * _index(cuda.blockIdx.x), header[N_SERIES], WARP * _index(cuda.gridDim.x)
        ):
            live, described = min(WARP, header[N_SERIES] - first), -1
            alive = lane < live
            if alive:
                _tend_rows(plan, count, -1 << GIVEN, False, first + lane, mine)
            for turn in range(2 * last + 1 if two_way else last + 1):
                number = last - abs(last - turn)
                step = number * tile_steps - header[BEFORE]
                steps, writing = (
                    min(n_rows - number * tile_steps, tile_steps),
                    turn >= last or not two_way,
                )
                if two_way and alive and turn != last:
                    checkpoint = saved + number * kept_bytes + 8 * lane
                    source, target = (mine, checkpoint) if turn < last else (checkpoint, mine)
                    _copy_states(plan, count, source, target)
                if lane < count and described != 2 * steps + writing:
                    at = plan + 8 * (HEADER + RECORD * lane)
                    _describe(at, tiles + 8 * TILE_WORDS * lane, steps, writing, work, kept)
                described = 2 * steps + writing
                gather(plan, first, live, step, steps, work)
                cuda.syncthreads()
                if alive and steps > 0 and not function(*tiles_at(tiles, presence, lane)):
                    words(failed)[0] = 1
                cuda.syncthreads()
                if writing:
                    scatter(plan, first, live, step, steps, work)
                if alive and turn == last:
                    _tend_rows(plan, count, 1 << STATE, True, first + lane, mine)
            if alive:
                _tend_rows(plan, count, 1 << RESULT | 1 << BACK_STATE, True, first + lane, mine)
            cuda.syncthreads()

    return name_variant(traverse)
