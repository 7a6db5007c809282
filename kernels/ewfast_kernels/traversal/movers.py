"""Moving a tile between an array of any dtype and strides and the lanes that a stage reads."""

from functools import cache
from typing import Any

import numba
import numpy as np
from numba import types

from ..jit import callback
from ..simd import LANES
from .memory import broadcast, load, load_lanes, store, transpose, words
from .plan import (
    ADDRESS,
    CELL_STRIDE,
    N_SERIES,
    N_STEPS,
    OFFSETS,
    SERIES_STRIDE,
    STARTS,
    STEP_STRIDE,
    WIDTH,
)

VECTOR_BYTES = 8 * LANES
SPARE_BYTES = 3 * 8 * LANES  # what a mover needs at `spare`


@cache
def mover(dtype: np.dtype, back: bool) -> Any:
    """A callback that fills a tile from an array or, with `back`, stores it there."""
    stored = numba.from_dtype(np.dtype(np.uint8) if dtype.kind == "b" else dtype)
    size = dtype.itemsize

    def move(plan: int, at: int, first: int, to_end: int, rows: int, tile: int, spare: int) -> int:
        """Move `rows` rows of the series from `first` on, starting `to_end` before their ends.

        A per-series operand has `rows` = 0 and moves its only row.
        """
        header, record = words(plan), words(at)
        width, step, cell = record[WIDTH], record[STEP_STRIDE], record[CELL_STRIDE]
        across = record[SERIES_STRIDE]
        n_steps, offsets = header[N_STEPS], header[OFFSETS]
        if rows == 0:
            rows, n_steps, to_end, offsets = 1, 1, 1, 0
        live = min(LANES, header[N_SERIES] - first)
        row_bytes = width * VECTOR_BYTES

        # Series side by side, or one series shared by all: a row of the tile is one vector.
        regular = live == LANES and offsets == 0 and record[STARTS] == 0
        if regular and rows <= to_end <= n_steps and (across == size or across == 0):
            origin = record[ADDRESS] + first * across + (n_steps - to_end) * step
            for k in range(width):
                there, here = origin + k * cell, tile + k * VECTOR_BYTES
                for _ in range(rows):
                    if back:
                        store(there, stored, load_lanes(here, types.float64))
                    elif across == 0:
                        store(here, types.float64, broadcast(load(there, stored)))
                    else:
                        store(here, types.float64, load_lanes(there, stored))
                    there += step
                    here += row_bytes
            return 0

        # Each lane has its own origin and its own range of rows.
        origins, lows, highs = words(spare), words(spare + 8 * LANES), words(spare + 16 * LANES)
        low, high = 0, rows
        for lane in range(live):
            series = first + lane
            length = words(offsets)[series + 1] - words(offsets)[series] if offsets else n_steps
            start = words(record[STARTS])[series] if record[STARTS] else series
            origins[lane] = record[ADDRESS] + start * across + (length - to_end) * step
            lows[lane], highs[lane] = max(to_end - length, 0), min(to_end, rows)
            low, high = max(low, lows[lane]), min(high, highs[lane])
        if not back and (live < LANES or low > 0 or high < rows):
            for k in range(rows * width):
                store(tile + k * VECTOR_BYTES, types.float64, broadcast(np.nan))

        # Where all lanes have steps that lie side by side, 8×8 blocks are transposed.
        blocks = max(high - low, 0) // LANES if live == LANES and step == size else 0
        high = low + blocks * LANES
        for k in range(width):
            for row in range(low, high, LANES):
                offset = k * cell + row * size
                here = tile + k * VECTOR_BYTES + row * row_bytes
                transpose(origins, offset, stored, here, row_bytes, back)

        for lane in range(live):
            row = lows[lane]
            while row < highs[lane]:
                if row == low and blocks > 0:
                    row = high
                    continue
                there, here = origins[lane] + row * step, tile + row * row_bytes + 8 * lane
                for k in range(width):
                    if back:
                        store(
                            there + k * cell, stored, load(here + k * VECTOR_BYTES, types.float64)
                        )
                    else:
                        store(
                            here + k * VECTOR_BYTES, types.float64, load(there + k * cell, stored)
                        )
                row += 1
        return 0

    return callback(move, types.int64(*[types.int64] * 7))
