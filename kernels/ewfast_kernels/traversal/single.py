"""A few series with a wide statistic, such as one covariance matrix.

Lanes would stand empty, so the stage runs on scalars, in place, one series at a time. LLVM then
vectorises its loops over cells instead.
"""

import math

import numpy as np

from .. import threads
from ..jit import kernel
from ..simd import LANES
from .driver import entry
from .memory import PACKED, PRESENT, TILE_WORDS, call
from .plan import presence
from .stage import Grid, Kind, Stage

_LEAST_CELLS = 4 * LANES


def suits_shape(grid: Grid, width: int) -> bool:
    few = 0 < math.prod(grid.shape) < LANES
    return width >= _LEAST_CELLS and few and grid.n_steps > 0 and grid.offsets is None


def suits(stage: Stage, grid: Grid, arrays: dict[str, np.ndarray]) -> bool:
    roles = stage.roles
    if not suits_shape(grid, max(role.width for role in roles.values())):
        return False
    written = (x for name, x in arrays.items() if roles[name].kind not in (Kind.READ, Kind.GIVEN))
    packed = all(
        x.dtype == np.float64 and (x.shape[-1] == 1 or x.strides[-1] == 8) for x in written
    )
    return packed and not grid.lead and all(role.kind != Kind.SCRATCH for role in roles.values())


@kernel
def _run(function: int, tiles: int) -> int:
    return call(function, (tiles,))


def scan(stage: Stage, grid: Grid, arrays: dict[str, np.ndarray]) -> bool:
    """As `cpu.scan`. Inputs are narrow beside the statistic, so converting them costs little."""
    function = entry(stage, presence(stage, arrays).replace(PRESENT, PACKED), 0).address
    indices, failed = list(np.ndindex(grid.shape)), []

    def task(number: int) -> None:
        tiles, table = [], np.zeros((len(stage.roles), TILE_WORDS), np.int64)
        for fields, (name, (kind, width, *_)) in zip(table, stage.roles.items(), strict=True):
            rows = grid.n_steps if kind <= Kind.WRITE else 1
            if name in arrays:
                whole = np.broadcast_to(arrays[name], (rows, *grid.shape, width))
                tile = whole[(slice(None), *indices[number])]
            elif kind > Kind.GIVEN:
                tile = np.zeros((1, width))
            else:
                continue
            if kind in (Kind.READ, Kind.GIVEN):
                tile = np.ascontiguousarray(tile, np.float64)
            tiles.append(tile)
            fields[:5] = tile.ctypes.data, rows, tile.strides[0], width, 8
        if not _run(function, table.ctypes.data):
            failed.append(number)

    for name, array in arrays.items():
        if stage.roles[name].kind == Kind.RESULT:
            array[...] = 0
    threads.for_each(task, len(indices), deep_stack=True)
    return not failed
