"""How large a model's one-step errors are, against what its family allows."""

from functools import cache

from ..families.base import Family
from ..families.spreads import (
    COUNT,
    CROSSED,
    LEVEL_SQUARES,
    LEVELS,
    ROOTS,
    SIZES,
    SQUARES,
    SUMS_WIDTH,
    Spread,
)
from ..observe import discounter, stepper
from ..recursion import CONSTANTS, DISCOUNT, LAST_SIZE, has_start, recursion, size_or, wait_for_data
from ..simd import Tile, copy, local, local_row, maximum, skip, sqrt, where
from ..traversal.stage import Kind, Role, Stage, stage
from .common import law_width, model_roles, state_width


@cache
def errors_stage(family: Family, timed: bool, wide: Spread) -> Stage:
    """The first errors are left out: they are of the start, and not of the model."""
    width, n_law, n_state = family.layout.width, law_width(family), state_width(family)
    step, (rate_of, decay_over) = stepper(family, timed), discounter(timed)
    _, _, update, _, predict, finish = recursion(family.layout)
    errors, n_channels = wide.errors, wide.n_channels
    n_errors = 2 * n_channels
    n_first = family.fewest or (1 if width == 1 else family.inputs + 1)
    n_sums = 1 + SUMS_WIDTH * n_channels

    @stage(model_roles(family), cost=2 * family.cost + width, sums=Role(Kind.RESULT, n_sums))
    def run(
        y: Tile,
        exposure: Tile,
        weights: Tile,
        times: Tile,
        law: Tile,
        anchor: Tile,
        state: Tile,
        sums: Tile,
    ) -> bool:
        given, target = local_row(law, n_law), local_row(anchor, width)
        now, running = local_row(state, n_state), local_row(sums, n_sums)
        starts = has_start(target, now)
        x, mean, q = local(y, width), local(y, width), local(y, n_errors)
        data, c, rate = (
            (y, exposure, weights, times),
            skip(given, CONSTANTS),
            rate_of(given[DISCOUNT]),
        )
        for t in range(len(y)):
            n, weight, known, elapsed, _ = step(data, t, c, now, x)
            decay = decay_over(elapsed, rate)
            predict(decay, size_or(known, now[LAST_SIZE]), given, target, now, mean)
            errors(y[t], x, n, mean, c, c, q)
            running[0] += where(weight > 0.0, 1.0, 0.0)  # the observations so far
            for k in range(n_channels):
                counts = (weight > 0.0) & (running[0] > n_first) & (abs(q[2 * k]) < 1e300)
                own = skip(running, 1 + k * SUMS_WIDTH)
                own[COUNT] += where(counts, 1.0, 0.0)
                own[SQUARES] += where(counts, q[2 * k], 0.0)
                own[ROOTS] += where(counts, sqrt(maximum(q[2 * k], 0.0)), 0.0)
                own[SIZES] += where(counts, n, 0.0)
                level = where(counts, q[2 * k + 1], 0.0)
                own[LEVELS] += level
                own[LEVEL_SQUARES] += level * level
                own[CROSSED] += where(counts, level * q[2 * k], 0.0)
            if starts:
                decay = wait_for_data(decay, n * weight, now)
            update(decay, n * weight, known, given, target, x, now)
        finish(now, state[0])
        copy(running, sums[0], n_sums)
        return True

    return run
