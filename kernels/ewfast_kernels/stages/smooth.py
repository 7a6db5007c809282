"""The smoother: the filter, merged with the same recursion run backward from the next step.

Deep in a gap both sides' weights underflow, yet their ratio still decides the estimate. So here a
faint weight is held as its logarithm, which is told apart by being negative.
"""

from functools import cache

import numpy as np

from ..families.base import Family
from ..jit import inline
from ..moments import Share, share_of
from ..observe import discounter, stepper
from ..recursion import (
    CONSTANTS,
    DISCOUNT,
    LAST_SIZE,
    MEAN,
    WEIGHT,
    evidence,
    mass_of,
    recursion,
    size_or,
)
from ..simd import (
    Real,
    Tile,
    any_of,
    copy,
    exp,
    local,
    local_row,
    log,
    maximum,
    prefetch,
    skip,
    spread,
    where,
)
from ..traversal.stage import Kind, Role, Stage, stage
from .common import estimate_roles, law_width, state_width

_FAINT = 1e-250
# What the forward pass leaves for each step: the filter's weight, then the step's size (minus its
# stand-in if it is missing, NaN if even that is unknown), then the two means, then with `times`
# the time elapsed and its decay.
_WEIGHT, _SIZE, _MEANS = range(3)
_ELAPSED, _DECAY = 0, 1  # the backward state keeps those of the next step in place of a clock


@inline
def _log_of(weight: Real) -> Real:
    return where(weight < 0.0, weight, log(weight))


@inline
def _fade(weight: Real, decay: Real, elapsed: Real, discount: Real) -> Real:
    faded = weight * decay
    faint = (faded < _FAINT) & (weight != 0.0)
    if any_of(faint):
        faded = where(faint, _log_of(weight) + elapsed * log(discount), faded)
    return faded


@inline
def _share_behind(ahead: Real, behind: Real) -> Share:
    faint = (ahead < 0.0) | (behind < 0.0)
    if any_of(faint):
        log_ahead, log_behind = _log_of(ahead), _log_of(behind)
        top = maximum(log_ahead, log_behind)
        ahead = where(faint, exp(log_ahead - top), ahead)
        behind = where(faint, exp(log_behind - top), behind)
    return share_of(ahead, behind)


@cache
def smoother_stage(family: Family, timed: bool) -> Stage:
    width, n_law, n_state = family.layout.width, law_width(family), state_width(family)
    step, (rate_of, decay_over) = stepper(family, timed), discounter(timed)
    merge = family.layout.merge
    shrink, absorb, _, report, _, finish = recursion(family.layout)
    point_at, time_at = _MEANS + width, _MEANS + 2 * width

    @stage(
        estimate_roles(family),
        cost=3 * width,
        back=Role(Kind.BACK_STATE, n_state),
        trail=Role(Kind.SCRATCH, time_at + 2 * timed),
    )
    def run(
        y: Tile,
        exposure: Tile,
        weights: Tile,
        times: Tile,
        law: Tile,
        anchor: Tile,
        state: Tile,
        back: Tile,
        out: Tile,
        size: Tile,
        trail: Tile,
    ) -> bool:
        given, target = local_row(law, n_law), local_row(anchor, width)
        now = local_row(state, n_state)
        rate = rate_of(given[DISCOUNT])
        x = local(y, width)
        data, c, failed = (y, exposure, weights, times), skip(given, CONSTANTS), given[0] < 0.0
        discount = given[DISCOUNT]
        for t in range(len(y)):
            n, weight, known, elapsed, bad = step(data, t, c, now, x)
            failed |= bad
            n *= weight
            decay = decay_over(elapsed, rate)
            filler = size_or(known, where(now[LAST_SIZE] > 0.0, now[LAST_SIZE], np.nan))
            old = _fade(now[WEIGHT], decay, elapsed, discount)
            new = mass_of(n, filler, given, target, now)
            shrink(n, given, target, x)
            absorb(maximum(old, 0.0), new, n, x, now)
            now[WEIGHT] = where(new > 0.0, now[WEIGHT], old)
            if len(out) > 0:
                row = trail[t]
                row[_WEIGHT], row[_SIZE] = now[WEIGHT], where(n > 0.0, n, -filler)
                copy(skip(now, MEAN), skip(row, _MEANS), width)
                copy(x, skip(row, point_at), width)
                if timed:
                    row[time_at + _ELAPSED], row[time_at + _DECAY] = elapsed, decay
        finish(now, state[0])
        if any_of(failed) or len(out) == 0:
            return not any_of(failed)

        copy(back[0], now, n_state)
        if not timed:
            now[_ELAPSED], now[_DECAY] = spread(1.0, discount), discount
        for t in range(len(y) - 1, -1, -1):
            prefetch(out, t, width)
            row = trail[t]
            old = _fade(now[WEIGHT], now[_DECAY], now[_ELAPSED], discount)
            merge(_share_behind(row[_WEIGHT], old), skip(row, _MEANS), skip(now, MEAN), x)
            n = maximum(spread(0.0, old), row[_SIZE])
            new = mass_of(n, size_or(-row[_SIZE], now[LAST_SIZE]), given, target, now)
            absorb(maximum(old, 0.0), new, n, skip(row, point_at), now)
            now[WEIGHT] = where(new > 0.0, now[WEIGHT], old)
            if timed:
                now[_ELAPSED], now[_DECAY] = row[time_at + _ELAPSED], row[time_at + _DECAY]
            # Before the first observation, the backward recursion is the whole estimate.
            early = row[_WEIGHT] == 0.0
            report(skip(now, MEAN), target, now, out[t])
            for k in range(width):
                out[t][k] = where(early, out[t][k], x[k])
            if len(size) > 0:
                alone = evidence(maximum(now[WEIGHT], 0.0), -row[_SIZE], given, now)
                size[t][0] = where(early, alone, maximum(row[_WEIGHT], 0.0) + maximum(old, 0.0))
        finish(now, back[0])
        return True

    return run
