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
SPARE_BYTES = 2 * 8 * LANES  # what a mover needs at `spare`
_LEAST_TRANSPOSED = 4  # series. Fewer are quicker to move one by one.


@cache
def mover(dtype: np.dtype) -> Any:
    """A callback that fills a tile from an array or, with `back`, stores it there."""
    stored = numba.from_dtype(np.dtype(np.uint8) if dtype.kind == "b" else dtype)
    size, writable = dtype.itemsize, dtype.kind == "f"

    def move(
        plan: int, at: int, first: int, to_end: int, rows: int, tile: int, spare: int, back: int
    ) -> int:
        """Move `rows` rows of the series from `first` on, starting `to_end` before their ends.

        A per-series operand has `rows` = 0 and moves its only row.
        """
        header, record = words(plan), words(at)
        width, step, cell = record[WIDTH], record[STEP_STRIDE], record[CELL_STRIDE]
        across, n_steps, offsets = record[SERIES_STRIDE], header[N_STEPS], header[OFFSETS]
        if rows == 0:
            rows, n_steps, to_end, offsets = 1, 1, 1, 0
        live, row_bytes = min(LANES, header[N_SERIES] - first), width * VECTOR_BYTES

        # Series side by side, or one series shared by all: a row of the tile is one vector.
        regular = (live == LANES) & (offsets == 0) & (rows <= to_end) & (to_end <= n_steps)
        start = words(record[STARTS])[first] if record[STARTS] else first
        if regular & (record[STARTS] != 0):
            for lane in range(1, LANES):
                regular &= (words(record[STARTS])[first + lane] - start) * across == lane * size
        else:
            regular &= (across == size) | (across == 0)
        if regular:
            origin = record[ADDRESS] + start * across + (n_steps - to_end) * step
            for k in range(width):
                there, here = origin + k * cell, tile + k * VECTOR_BYTES
                for _ in range(rows):
                    if writable and back:
                        store(there, stored, load_lanes(here, types.float64))
                    elif across == 0:
                        store(here, types.float64, broadcast(load(there, stored)))
                    else:
                        store(here, types.float64, load_lanes(there, stored))
                    there += step
                    here += row_bytes
            return 0

        # Each lane has its own origin and its own range of rows.
        origins, lows = words(spare), words(spare + 8 * LANES)
        low, high = 0, min(to_end, rows)
        for lane in range(LANES):  # spare lanes stand on the last series
            series = first + min(lane, live - 1)
            length = words(offsets)[series + 1] - words(offsets)[series] if offsets else n_steps
            start = words(record[STARTS])[series] if record[STARTS] else series
            origins[lane] = record[ADDRESS] + start * across + (length - to_end) * step
            lows[lane] = max(to_end - length, 0)
            low = max(low, lows[lane])

        # Rows that all lanes have are transposed 8×8, along runs of neighbouring elements: a
        # cell's steps, all cells of all steps, or a step's cells.
        shared, runs, run, apart = high - low, 0, 0, VECTOR_BYTES
        run_stride, run_bytes = step, row_bytes
        if step == size:
            runs, run, apart, run_stride, run_bytes = width, shared, row_bytes, cell, VECTOR_BYTES
        elif cell == size:
            runs, run = (1, shared * width) if step == width * size else (shared, width)
        if (live < _LEAST_TRANSPOSED) | (run < LANES) | (shared <= 0):
            runs, low = 0, high
        if (back == 0) & ((low > 0) | (high < rows)):
            for k in range(rows * width):
                store(tile + k * VECTOR_BYTES, types.float64, broadcast(np.nan))
        for number in range(runs):
            for element in range(0, run, LANES):
                begin = min(element, run - LANES)  # the last block overlaps the one before
                offset = low * step + number * run_stride + begin * size
                here = tile + low * row_bytes + number * run_bytes + begin * apart
                if writable and back:
                    transpose(origins, offset, stored, here, apart, True)
                else:
                    transpose(origins, offset, stored, here, apart, False)
        if (back == 0) & (runs > 0):
            for lane in range(live, LANES):
                for k in range(rows * width):
                    store(tile + k * VECTOR_BYTES + 8 * lane, types.float64, np.nan)

        for lane in range(live if low > 0 else 0):
            for k in range(width):
                there = origins[lane] + lows[lane] * step + k * cell
                here = tile + lows[lane] * row_bytes + k * VECTOR_BYTES + 8 * lane
                for _ in range(lows[lane], min(low, high)):
                    if writable and back:
                        store(there, stored, load(here, types.float64))
                    else:
                        store(here, types.float64, load(there, stored))
                    there += step
                    here += row_bytes
        return 0

    return callback(move, types.int64(*[types.int64] * 8))
