"""A family on its own, with no recursion: statistics, parameters and densities, step by step."""

from functools import cache

import numpy as np

from ..chances import unfolder
from ..families.base import Family
from ..observe import observer
from ..simd import Tile, any_of, copy, local, prefetch, where
from ..traversal.stage import Kind, Role, Stage, stage


@cache
def solver_stage(family: Family, count: int) -> Stage:
    """Write the first `count` cells that the family solves from each mean."""
    width, solved, solve = family.layout.width, family.solved, family.solve

    @stage(cost=family.cost, mean=Role(Kind.READ, width), out=Role(Kind.WRITE, count))
    def run(mean: Tile, out: Tile) -> bool:
        p, no_constants = local(mean, solved), local(mean, 0)
        for t in range(len(mean)):
            prefetch(mean, t, width)
            solve(mean[t], no_constants, p)
            copy(p, out[t], count)
        return True

    return run


@cache
def density_stage(family: Family) -> Stage:
    """Write each observation's statistic per unit of size, that size, and its log density."""
    width, solved, observe = family.layout.width, family.solved, observer(family)
    solve, log_kernel, log_base = family.solve, family.log_kernel, family.log_base
    unfold = unfolder(family.chances)

    @stage(
        cost=2 * family.cost,
        y=Role(Kind.READ, family.inputs),
        exposure=Role(Kind.READ),
        weights=Role(Kind.READ),
        constants=Role(Kind.READ, max(family.constants, 1)),
        mean=Role(Kind.READ, width),
        statistic=Role(Kind.WRITE, width + 1),
        density=Role(Kind.WRITE),
    )
    def run(
        y: Tile,
        exposure: Tile,
        weights: Tile,
        constants: Tile,
        mean: Tile,
        statistic: Tile,
        density: Tile,
    ) -> bool:
        x, p = local(y, width), local(y, solved)
        for t in range(len(y)):
            c = constants[t]
            n, weight, _, bad = observe(y, exposure, weights, t, c, x)
            if any_of(bad):
                return False
            missing = where(weight > 0.0, 0.0, np.nan)
            for k in range(width):
                statistic[t][k] = x[k] + missing
            unfold(statistic[t])
            statistic[t][width] = n
            if len(density) > 0:
                solve(mean[t], c, p)
                density[t][0] = n * log_kernel(x, mean[t], c, p) + log_base(y[t], n, c) + missing
        return True

    return run
