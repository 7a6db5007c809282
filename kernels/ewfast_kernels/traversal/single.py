"""Too few series to fill the lanes: one covariance matrix, or one long series to fit.

The stage then runs on scalars, in place, one series at a time. That needs an eighth of the working
memory, and LLVM vectorises its loops over cells instead.
"""

import math

import numpy as np

from .. import threads
from ..simd import LANES
from .driver import entry
from .memory import PACKED, PRESENT, TILE_WORDS
from .plan import presence
from .stage import Grid, Kind, Stage

_LEAST_STEPS = 10_000  # below this, compiling a second variant is not worth it
_LEAST_CELLS = 4 * LANES


def is_wide(grid: Grid, width: int) -> bool:
    is_dense = grid.offsets is None and grid.n_steps > 0
    return width >= _LEAST_CELLS and is_dense and 0 < math.prod(grid.shape) < LANES


def is_long(grid: Grid) -> bool:
    return math.prod(grid.shape) <= 2 and grid.n_steps >= _LEAST_STEPS


def can_run(stage: Stage, grid: Grid, arrays: dict[str, np.ndarray]) -> bool:
    """Whether the arrays can be used in place, but for inputs that are small beside the rest."""
    if grid.lead or stage.two_way or not all(isinstance(x, np.ndarray) for x in arrays.values()):
        return False
    small = (
        (Kind.READ, Kind.GIVEN) if stage.whole or stage.widest >= _LEAST_CELLS else (Kind.GIVEN,)
    )
    return all(_is_packed(x) for name, x in arrays.items() if stage.roles[name].kind not in small)


def _is_packed(array: np.ndarray) -> bool:
    return array.dtype == np.float64 and (array.shape[-1] == 1 or array.strides[-1] == 8)


def scan(stage: Stage, grid: Grid, arrays: dict[str, np.ndarray]) -> bool:
    """As `cpu.scan`."""
    function = entry(stage, presence(stage, arrays).replace(PRESENT, PACKED), 0).ctypes
    indices, failed = list(np.ndindex(grid.shape)), []

    def task(number: int) -> None:
        tiles, table = [], np.zeros((len(stage.roles), TILE_WORDS), np.int64)
        for fields, (name, (kind, width, *_)) in zip(table, stage.roles.items(), strict=True):
            rows = grid.n_steps if kind <= Kind.SCRATCH else 1
            if name in arrays:
                whole = np.broadcast_to(arrays[name], (rows, *grid.shape, width))
                tile = whole[(slice(None), *indices[number])]
            elif kind > Kind.GIVEN or kind == Kind.SCRATCH:
                tile = np.zeros((rows, width))
            else:
                continue
            if not _is_packed(tile):
                tile = np.ascontiguousarray(tile, np.float64)
            tiles.append(tile)
            fields[:5] = tile.ctypes.data, rows, tile.strides[0], width, 8
        if not function(table.ctypes.data):
            failed.append(number)

    for name, array in arrays.items():
        if stage.roles[name].kind == Kind.RESULT:
            array[...] = 0
    deep_stack = max(role.width for role in stage.roles.values()) > threads.DEEP_WIDTH
    threads.for_each(task, len(indices), deep_stack=deep_stack)
    return not failed
