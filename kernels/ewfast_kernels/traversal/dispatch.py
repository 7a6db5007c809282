"""Choosing the CPU traversal from the shape of the panel."""

import math
from collections.abc import Callable

import numpy as np

from ..simd import LANES
from . import blocks, cpu, single
from .stage import Grid, Stage

_FEW_SERIES = 2 * LANES
_LONG = 2048  # steps. Fewer are not worth the extra calls of blocks.


def scan(
    stage: Stage,
    grid: Grid,
    arrays: dict[str, np.ndarray],
    progress: cpu.Progress | None = None,
    memory: Callable[[], float] | None = None,
) -> bool:
    """As `cpu.scan`. `memory` gives the number of steps in which the stage forgets its state."""
    if 0 < math.prod(grid.shape) < _FEW_SERIES and grid.offsets is None:
        if single.is_wide(grid, stage.widest) and single.can_run(stage, grid, arrays):
            return single.scan(stage, grid, arrays)
        if grid.n_steps >= _LONG:
            warm = blocks.warm_up(grid, memory()) if memory else None
            if warm:
                return blocks.scan(stage, grid, arrays, warm)
            if single.is_long(grid) and single.can_run(stage, grid, arrays):
                return single.scan(stage, grid, arrays)
    return cpu.scan(stage, grid, arrays, progress)
