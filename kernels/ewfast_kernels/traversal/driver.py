"""The one compiled loop over tiles. It reaches stages and movers by address."""

from functools import cache
from typing import Any

import numpy as np
from numba import types

from ..jit import callback, inline
from ..simd import LANES
from ..simd.counts import Open, set_components
from .memory import ABSENT, TILE_WORDS, broadcast, call, load_lanes, store, tiles_at, words
from .movers import SPARE_BYTES, VECTOR_BYTES
from .plan import (
    ADDRESS,
    AFTER,
    AHEAD,
    AT_END,
    BEFORE,
    CELL_STRIDE,
    DIRECT,
    EXTRA,
    HEADER,
    KEPT_BYTES,
    KIND,
    LEAST_ROWS,
    MOVER,
    N_OPERANDS,
    N_SERIES,
    N_STEPS,
    OFFSETS,
    PER_BLOCK,
    PER_CELL,
    PER_LANE,
    PLACE,
    RECORD,
    SERIES_STRIDE,
    SHIFT,
    STAGE,
    STARTS,
    STEP_STRIDE,
    STORED_KINDS,
    STRIP,
    TILE_BYTES,
    TILE_STEPS,
    TWO_WAY,
    WIDTH,
)
from .stage import Kind, Stage

READ, WRITE, SCRATCH, GIVEN, RESULT, STATE, BACK_STATE = map(int, Kind)
# What one pass over a group's per-series rows does.
LOAD, STORE, REMEMBER, RECALL = range(4)  # the first two are a mover's `back`
_LAST_KINDS = 1 << RESULT | 1 << BACK_STATE  # stored after the last visit
MOST_IN_LANES, MOST_ALONE = 256, 1000  # rows of a square matrix, for a stage's to fit on the stack


@cache
def entry(stage: Stage, presence: str, lane: int | None = None) -> Any:
    """The stage as a callback that takes the address of its tiles' descriptions."""
    function, (cells_at, a, b, c) = stage.function, _open_width(stage, presence, lane)

    def enter(tiles: int) -> int:
        if cells_at:  # that tile has a + b·k + c·k² cells
            k = 0
            while a + k * (b + k * c) < words(tiles)[cells_at]:
                k += 1
            set_components(k)
        return function(*tiles_at(tiles, presence, lane))

    return callback(enter, types.int64(types.int64))


def _open_width(stage: Stage, presence: str, lane: int | None) -> tuple[int, ...]:
    """Where a tile's description has an `Open` count of cells, and its terms. Zeros if none has."""
    found: tuple[int, ...] = 0, 0, 0, 0
    for number, role in enumerate(stage.roles.values()):
        if isinstance(width := role.width, Open):
            most = MOST_IN_LANES if lane is None else MOST_ALONE
            if len(width.terms) > 2 and width.k > most:
                raise ValueError(
                    f"this call works on each step's whole matrix, which it can for up to {most:,} "
                    f"components, and there are {width.k:,}"
                )
            if presence[number] != ABSENT:
                found = (TILE_WORDS * number + 3, *width.terms, 0)[:4]
    return found


@inline
def _tend_rows(plan: int, action: int, kinds: int, first: int, kept: int, other: int) -> None:
    """Load, store or checkpoint the group's rows whose kind has its bit set in `kinds`.

    `other` is the movers' spare memory, or else the checkpoint.
    """
    for number in range(words(plan)[N_OPERANDS]):
        at = plan + 8 * (HEADER + RECORD * number)
        record = words(at)
        kind, row, stored = record[KIND], kept + record[PLACE], record[ADDRESS] != 0
        if not kinds >> kind & 1 or record[DIRECT] & (first + LANES <= words(plan)[N_SERIES]):
            continue
        if stored & ((action == STORE) | ((action == LOAD) & (kind != RESULT))):
            call(record[MOVER], (plan, at, first, 0, 0, row, other, action))
        elif (action != STORE) & (kind != GIVEN):
            copy = other + record[PLACE]
            source, target = (row, copy) if action == REMEMBER else (copy, row)
            for cell in range(0, record[WIDTH] * VECTOR_BYTES, VECTOR_BYTES):
                value = (
                    broadcast(0.0) if action == LOAD else load_lanes(source + cell, types.float64)
                )
                store(target + cell, types.float64, value)


@inline
def _visit(
    plan: int, first: int, to_end: int, steps: int, writing: bool, kept: int, work: int
) -> bool:
    """Run the stage on `steps` steps of the group that starts at `first`."""
    header = words(plan)
    spare = work + header[TILE_BYTES]
    tiles = spare + SPARE_BYTES
    whole_group = first + LANES <= header[N_SERIES]
    to_store = 0  # one bit per operand
    for number in range(header[N_OPERANDS]):
        at = plan + 8 * (HEADER + RECORD * number)
        record, tile = words(at), words(tiles + 8 * TILE_WORDS * number)
        kind, width, origin = record[KIND], record[WIDTH], record[ADDRESS]
        if (origin == 0) & (kind <= WRITE):
            continue  # the stage was compiled without it
        address, row_stride, cell_stride = work + record[PLACE], width * VECTOR_BYTES, VECTOR_BYTES
        rows, ends_in = steps + record[EXTRA], to_end - record[SHIFT]
        if kind >= GIVEN:
            address, rows = kept + record[PLACE], 1
            if record[DIRECT] & whole_group:
                address, cell_stride = origin + 8 * first, record[CELL_STRIDE]
        elif kind != SCRATCH:
            start = words(record[STARTS])[first] if record[STARTS] else first
            origin += start * record[SERIES_STRIDE]
            here = origin + (header[N_STEPS] - ends_in) * record[STEP_STRIDE]
            at_end = (ends_in <= rows) & (record[AT_END] != 0)
            tile[5] = origin + record[AT_END] if at_end else here + record[AHEAD]
            tile[6], tile[7], tile[8] = record[PER_LANE], record[PER_BLOCK], record[PER_CELL]
            if (kind == WRITE) & (not writing):
                rows = 0
            elif record[DIRECT] & whole_group & (rows <= ends_in) & (ends_in <= header[N_STEPS]):
                address, row_stride, cell_stride = here, record[STEP_STRIDE], record[CELL_STRIDE]
            elif kind == READ:
                call(record[MOVER], (plan, at, first, ends_in, rows, address, spare, 0))
            else:
                to_store |= 1 << number
        tile[0], tile[1], tile[2], tile[3], tile[4] = address, rows, row_stride, width, cell_stride

    if not call(header[STAGE], (tiles,)):
        return False
    at = plan + 8 * HEADER
    while to_store:
        if to_store & 1:
            record = words(at)
            rows, ends_in = steps + record[EXTRA], to_end - record[SHIFT]
            call(record[MOVER], (plan, at, first, ends_in, rows, work + record[PLACE], spare, 1))
        to_store >>= 1
        at += 8 * RECORD
    return True


def _traverse(plan: int, start: int, stop: int, work: int) -> int:
    header = words(plan)
    tile_steps, kept_bytes, strip = header[TILE_STEPS], header[KEPT_BYTES], header[STRIP]
    work += -work % VECTOR_BYTES
    spare = work + header[TILE_BYTES]
    rows = spare + SPARE_BYTES + 2 * VECTOR_BYTES * header[N_OPERANDS]

    while start < stop:
        end = min(start + strip * LANES, stop)
        n_steps = 0 if header[OFFSETS] else header[N_STEPS]
        if header[OFFSETS]:
            offsets = words(header[OFFSETS])
            for series in range(start, end):
                n_steps = max(n_steps, offsets[series + 1] - offsets[series])
        n_steps = max(n_steps + header[BEFORE] - header[AFTER], header[LEAST_ROWS])
        last = max(n_steps - 1, 0) // tile_steps

        final = 2 * last if header[TWO_WAY] else last
        for turn in range(final + 1):  # forward to the last tile, and perhaps back again
            number = last - abs(last - turn)
            left = n_steps - number * tile_steps
            to_end, steps = left + header[AFTER], min(left, tile_steps)
            for first in range(start, end, LANES):
                kept = rows + (first - start) // LANES * kept_bytes
                saved = kept + (number + 1) * strip * kept_bytes
                if turn == 0:
                    _tend_rows(plan, LOAD, -1 << GIVEN, first, kept, spare)
                if header[TWO_WAY] and turn != last:
                    _tend_rows(
                        plan, REMEMBER if turn < last else RECALL, 1 << STATE, first, kept, saved
                    )
                writing = turn >= last or not header[TWO_WAY]
                if steps and not _visit(plan, first, to_end, steps, writing, kept, work):
                    return 0
                after = (turn == last) << STATE | (turn == final) * _LAST_KINDS
                if after & header[STORED_KINDS]:
                    _tend_rows(plan, STORE, after, first, kept, spare)
        start = end
    return 1


@cache
def traversal() -> Any:
    """A callback that runs series `start` to `stop` of a plan. It returns 0 on a bad value."""
    return callback(_traverse, types.int64(*[types.int64] * 4))


def working_bytes(table: np.ndarray) -> int:
    """The memory that the `traversal` needs at `work`."""
    checkpoints = (table[N_STEPS] + table[BEFORE]) // table[TILE_STEPS] if table[TWO_WAY] else 0
    rows = (1 + checkpoints) * table[STRIP] * table[KEPT_BYTES]
    return int(table[TILE_BYTES] + SPARE_BYTES + VECTOR_BYTES * (2 * table[N_OPERANDS] + 1) + rows)
