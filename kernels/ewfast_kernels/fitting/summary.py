"""What a fit needs to know of each series before it starts."""

from functools import cache

import numpy as np

from ..families.base import Family
from ..moments import Layout, share_of
from ..observe import stepper
from ..recursion import CONSTANTS, LAST_SIZE, MEAN, WEIGHT, recursion
from ..simd import Tile, any_of, copy, exp, local, local_row, log, skip, where
from ..stages.common import law_width, model_roles, state_width
from ..traversal.stage import Kind, Role, Stage, stage

(
    COUNT,  # observed steps
    TOTAL_WEIGHT,
    VARIES,  # 1 if the statistic ever changes
    ON_EDGE,  # observations up to the last that its predecessors' mean gives no finite density
    GAP_ROOTS,  # Σ ∛(time between rows), since the first observation
    N_GAPS,
    INNER_GAP_ROOTS,  # those two as they stood at the last observation
    N_INNER_GAPS,
    SQUARES,  # for each cell, Σ size·(x − mean)²
) = range(9)


@cache
def summary_stage(family: Family, timed: bool, finds_edge: bool) -> Stage:
    """The state ends as the plain mean of the statistic and its total size."""
    width, n_law, n_state = family.layout.width, law_width(family), state_width(family)
    step, (_, _, update, _, _, finish) = stepper(family, timed), recursion(family.layout)
    solve, log_kernel, solved = family.solve, family.log_kernel, family.solved
    n_totals, difference = SQUARES + width, family.layout.difference

    @stage(
        model_roles(family),
        cost=width + finds_edge * family.cost,
        totals=Role(Kind.RESULT, n_totals),
    )
    def run(
        y: Tile, exposure: Tile, weights: Tile, times: Tile, law: Tile, state: Tile, totals: Tile
    ) -> bool:
        given, now = local_row(law, n_law), local_row(state, n_state)
        found = local_row(totals, n_totals)
        x, error, p, mean = local(y, width), local(y, width), local(y, solved), skip(now, MEAN)
        data, c, failed = (y, exposure, weights, times), skip(given, CONSTANTS), given[0] < 0.0
        for t in range(len(y)):
            n, weight, _, elapsed, bad = step(data, t, c, now, x)
            failed |= bad
            size, seen, started = n * weight, weight > 0.0, now[LAST_SIZE] > 0.0
            found[COUNT] += where(seen, 1.0, 0.0)
            found[TOTAL_WEIGHT] += weight
            if timed:
                apart = started & (elapsed > 0.0)
                found[GAP_ROOTS] += where(apart, exp(log(elapsed) / 3.0), 0.0)
                found[N_GAPS] += where(apart, 1.0, 0.0)
                found[INNER_GAP_ROOTS] = where(seen, found[GAP_ROOTS], found[INNER_GAP_ROOTS])
                found[N_INNER_GAPS] = where(seen, found[N_GAPS], found[N_INNER_GAPS])
            if finds_edge:
                solve(mean, c, p)
                usable = started & (abs(log_kernel(x, mean, c, p)) < np.inf)
                found[ON_EDGE] = where(seen & ~usable, found[COUNT], found[ON_EDGE])
            both = where(seen, size * (now[WEIGHT] / (now[WEIGHT] + size)), 0.0)
            difference(mean, x, error)
            for k in range(width):
                found[VARIES] = where(seen & started & (x[k] != mean[k]), 1.0, found[VARIES])
                found[SQUARES + k] += both * error[k] * error[k]
            update(1.0, size, size, given, local(y, 0), x, now)
        finish(now, state[0])
        copy(found, totals[0], n_totals)
        return not any_of(failed)

    return run


@cache
def average_stage(layout: Layout) -> Stage:
    """Average rows that hold a weight and then cells, into one such row."""
    merge, width = layout.merge, 1 + layout.width

    @stage(rows=Role(Kind.READ, width), total=Role(Kind.RESULT, width))
    def run(rows: Tile, total: Tile) -> bool:
        so_far, mean = total[0], skip(total[0], 1)
        for t in range(len(rows)):
            merge(share_of(so_far[0], rows[t][0]), mean, skip(rows[t], 1), mean)
            so_far[0] += rows[t][0]
        return True

    return run
