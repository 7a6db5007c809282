"""The one-step predictive log density."""

from collections.abc import Callable
from functools import cache

import numpy as np

from ..families.base import Family
from ..families.spreads import SPREAD_WIDTH, Spread, plain
from ..jit import inline
from ..observe import discounter, stepper
from ..recursion import (
    CONSTANTS,
    DATA_WEIGHT,
    DISCOUNT,
    LAST_SIZE,
    evidence,
    has_start,
    recursion,
    size_or,
    wait_for_data,
)
from ..simd import (
    Cells,
    Mask,
    Real,
    Tile,
    any_of,
    copy,
    local,
    local_row,
    prefetch,
    skip,
    spread,
    where,
)
from ..traversal.stage import Kind, Role, Stage, stage
from .carry import places
from .common import law_width, model_roles, state_width

N_SCORED, N_RULED_OUT, TOTALS = range(3)  # the cells of `sums`; each channel has a total


def count_channels(family: Family) -> int:
    return sum(map(count_channels, family.channels)) or 1


@cache
def _log_densities(family: Family, integrated: bool) -> Callable[..., Mask]:
    """A function that writes each channel's log density, and says if `mean` is off the edge."""
    if family.channels:
        first, rest = (_log_densities(channel, integrated) for channel in family.channels)
        head = family.channels[0]
        ny, nx, nc = head.inputs, head.layout.width, head.constants

        @inline
        def both(
            y: Cells, x: Cells, n: Real, mean: Cells, size: Real, c: Cells, out: Cells
        ) -> Mask:
            inside = first(y, x, n, mean, size, c, out)
            return inside & rest(
                skip(y, ny), skip(x, nx), n, skip(mean, nx), size, skip(c, nc), skip(out, 1)
            )

        return both

    solve, log_kernel, log_base = family.solve, family.log_kernel, family.log_base
    log_marginal, solved = family.log_marginal or log_kernel, family.solved

    @inline
    def one(y: Cells, x: Cells, n: Real, mean: Cells, size: Real, c: Cells, out: Cells) -> Mask:
        p = local(x, solved)
        inside = solve(mean, c, p)
        if integrated:
            out[0] = log_marginal(x, n, mean, size, c) + log_base(y, n, c)
            inside |= abs(out[0]) < np.inf  # the law of a rate or a chance never lies on the edge
        else:
            out[0] = n * log_kernel(x, mean, c, p) + log_base(y, n, c)
        return inside

    return one


@cache
def score_stage(family: Family, timed: bool, integrated: bool, wide: Spread | None = None) -> Stage:
    """Steps where `counted` is 0 are filtered but not scored.

    Nor is the start of a model with no weight on an anchor, until its prediction first leaves the
    edge of the mean space. If `counted` asks for those steps, the finite ones are scored.

    With `wide`, the densities are its own, at the numbers in `spread_cells`.
    """
    width, n_law, n_state = family.layout.width, law_width(family), state_width(family)
    step, (rate_of, decay_over) = stepper(family, timed), discounter(timed)
    _, _, update, _, predict, finish = recursion(family.layout)
    log_densities, n_channels = _log_densities(family, integrated), count_channels(family)
    widened, wide_densities = wide is not None, (wide or plain(family)).log_densities
    n_sums, off_edge = TOTALS + n_channels, places(family).off_edge

    @stage(
        model_roles(family),
        cost=2 * family.cost + width,
        state=Role(Kind.STATE, off_edge + 1),
        counted=Role(Kind.READ),
        spread_cells=Role(Kind.GIVEN, SPREAD_WIDTH * n_channels),
        out=Role(Kind.WRITE),
        sums=Role(Kind.RESULT, n_sums),
    )
    def run(
        y: Tile,
        exposure: Tile,
        weights: Tile,
        times: Tile,
        counted: Tile,
        law: Tile,
        anchor: Tile,
        spread_cells: Tile,
        state: Tile,
        out: Tile,
        sums: Tile,
    ) -> bool:
        given, target = local_row(law, n_law), local_row(anchor, width)
        now = local_row(state, n_state)
        starts = has_start(target, now)
        rate = rate_of(given[DISCOUNT])
        x, mean, parts = local(y, width), local(y, width), local(y, n_channels)
        data, c, failed = (y, exposure, weights, times), skip(given, CONSTANTS), given[0] < 0.0
        running, begun = (
            local_row(sums, n_sums),
            (state[0][off_edge] > 0.0) | (given[DATA_WEIGHT] < 1.0),
        )
        for t in range(len(y)):
            n, weight, known, elapsed, bad = step(data, t, c, now, x)
            failed |= bad
            decay = decay_over(elapsed, rate)
            total = predict(decay, size_or(known, now[LAST_SIZE]), given, target, now, mean)
            if widened:
                wide_densities(y[t], x, n, mean, c, spread_cells[0], parts)
                inside = mean[0] == mean[0]
            else:
                size = evidence(total, known, given, now)
                inside = log_densities(y[t], x, n, mean, size, c, parts)
            begun |= inside & (now[LAST_SIZE] > 0.0)
            scored, ruled_out, value = weight > 0.0, given[0] < 0.0, spread(0.0, n)
            for k in range(n_channels):
                scored &= parts[k] == parts[k]
                ruled_out |= parts[k] == -np.inf
                value += weight * parts[k]
            if len(counted) > 0:
                scored &= (counted[t][0] > 0.0) & (begun | (abs(value) < np.inf))
            else:
                scored &= begun | inside
            for k in range(n_channels):
                running[TOTALS + k] += where(scored, weight * parts[k], 0.0)
            running[N_SCORED] += where(scored, 1.0, 0.0)
            running[N_RULED_OUT] += where(scored & ruled_out, 1.0, 0.0)
            if len(out) > 0:
                prefetch(out, t, 1)
                out[t][0] = where(scored, where(ruled_out, -np.inf, value), np.nan)
            if starts:
                decay = wait_for_data(decay, n * weight, now)
            update(decay, n * weight, known, given, target, x, now)
        finish(now, state[0])
        state[0][off_edge] = where(begun, 1.0, 0.0)
        copy(running, sums[0], n_sums)
        return not any_of(failed)

    return run
