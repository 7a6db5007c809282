"""The smoother: the filter, merged with the same recursion run backward from the next step.

At a missing step, each pass gives its own prediction. The two are averaged by their weights D, each
times the share of its last observed level that the pass has retained. So beside a long gap the
near side counts alone, and the far side, which has drifted to the anchor, does not dilute it.

Deep in a gap both sides' weights underflow, yet their ratio still decides the estimate. So here a
faint weight is held as its logarithm, which is told apart by being negative.
"""

from functools import cache

import numpy as np

from ..chances import row_unfolder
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
    has_start,
    mass_of,
    recursion,
    retain,
    size_or,
    wait_for_data,
)
from ..simd import (
    Cells,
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
from ..simd.elementary import SMALLEST
from ..traversal.stage import Kind, Role, Stage, stage
from .carry import places
from .common import estimate_roles, law_width

_FAINT = 1e-250
# What the forward pass leaves for each step: its weight in the merge, the step's size (minus its
# stand-in if it is missing, NaN if even that is unknown), then the two means, then with `times`
# the time elapsed and its decay.
_WEIGHT, _SIZE, _MEANS = range(3)
_ELAPSED, _DECAY = 0, 1  # the backward state keeps those of the next step in place of a clock


@inline
def _log_of(weight: Real) -> Real:
    return where(weight < 0.0, weight, log(weight))


@inline
def _retained_part(weight: Real, retained: Real) -> Real:
    """A faint weight is that part already: it is too small to matter but in the merge."""
    return where(weight < 0.0, weight, weight * retained)


@inline
def _fade(weight: Real, retained: Real, decay: Real, elapsed: Real, discount: Real) -> Real:
    faded = weight * decay
    faint = (faded < _FAINT) & (weight != 0.0)
    if any_of(faint):
        faded = where(
            faint, _log_of(_retained_part(weight, retained)) + elapsed * log(discount), faded
        )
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
    width, n_law = family.layout.width, law_width(family)
    step, (rate_of, decay_over) = stepper(family, timed), discounter(timed)
    merge, unfold = family.layout.merge, row_unfolder(family.chances)
    shrink, advance, _, _, _, finish = recursion(family.layout)
    point_at, time_at = _MEANS + width, _MEANS + 2 * width
    retained = places(family).retained
    later_size, n_own = retained - 1, retained + 1  # only the backward state has that size

    @inline
    def take(
        old: Real,
        decay: Real,
        size: Real,
        known: Real,
        law: Cells,
        anchor: Cells,
        point: Cells,
        state: Cells,
    ) -> Real:
        """A step of either pass, once its weight has faded to `old`. Returns that in the merge."""
        adds = mass_of(size, size_or(known, state[LAST_SIZE]), law, anchor, state) > 0.0
        share = advance(maximum(old, 0.0), decay, size, known, law, anchor, point, state)
        state[WEIGHT] = where(adds, state[WEIGHT], old)
        if len(anchor) == 0:
            return state[WEIGHT]
        state[retained] = retain(state[retained], share, size > 0.0)
        return _retained_part(state[WEIGHT], state[retained])

    @stage(
        estimate_roles(family),
        cost=3 * width,
        state=Role(Kind.STATE, n_own),
        back=Role(Kind.BACK_STATE, n_own),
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
        rest: Tile,
        trail: Tile,
    ) -> bool:
        given, target = local_row(law, n_law), local_row(anchor, width)
        now = local_row(state, n_own)
        starts = has_start(target, now)
        rate = rate_of(given[DISCOUNT])
        x, later = local(y, width), local(y, width)
        data, c, failed = (y, exposure, weights, times), skip(given, CONSTANTS), given[0] < 0.0
        discount = given[DISCOUNT]
        for t in range(len(y)):
            n, weight, known, elapsed, bad = step(data, t, c, now, x)
            failed |= bad
            n *= weight
            decay = decay_over(elapsed, rate)
            if starts:
                decay = wait_for_data(decay, n, now)
            filler = size_or(known, where(now[LAST_SIZE] > 0.0, now[LAST_SIZE], np.nan))
            old = _fade(
                now[WEIGHT], now[retained] if len(target) > 0 else 1.0, decay, elapsed, discount
            )
            shrink(n, given, target, x)
            merged = take(old, decay, n, known, given, target, x, now)
            if len(out) > 0:
                row = trail[t]
                row[_WEIGHT], row[_SIZE] = merged, where(n > 0.0, n, -filler)
                if len(size) > 0:
                    size[t][0] = maximum(now[WEIGHT], 0.0)
                copy(skip(now, MEAN), skip(row, _MEANS), width)
                copy(x, skip(row, point_at), width)
                if timed:
                    row[time_at + _ELAPSED], row[time_at + _DECAY] = elapsed, decay
        finish(now, state[0])
        state[0][retained] = now[retained]
        if any_of(failed) or len(out) == 0:
            return not any_of(failed)

        has_data = (now[LAST_SIZE] > 0.0) | (back[0][LAST_SIZE] > 0.0)
        copy(back[0], now, n_own)
        if not timed:
            now[_ELAPSED], now[_DECAY] = spread(1.0, discount), discount
        for t in range(len(y) - 1, -1, -1):
            prefetch(out, t, width)
            row = trail[t]
            n, filler, decay = maximum(spread(0.0, discount), row[_SIZE]), -row[_SIZE], now[_DECAY]
            known = exposure[t][0] if len(exposure) > 0 else spread(np.nan, n)
            if timed:  # padding has no size
                known = where(filler == 0.0, 0.0, known)
            if len(size) > 0:
                behind = decay * now[later_size]
                own = mass_of(n, size_or(filler, now[LAST_SIZE]), given, target, now)
                now[later_size] = behind + own
                alone = evidence(behind + own, filler, given, now)  # before the first observation
                size[t][0] = where(row[_WEIGHT] == 0.0, alone, size[t][0] + behind)
            old = _fade(
                now[WEIGHT],
                now[retained] if len(target) > 0 else 1.0,
                decay,
                now[_ELAPSED],
                discount,
            )
            copy(skip(now, MEAN), later, width)
            merged = take(old, decay, n, known, given, target, skip(row, point_at), now)
            if len(target) > 0:
                old = where(n > 0.0, old, merged)
                for k in range(width):
                    later[k] = where(n > 0.0, later[k], now[MEAN + k])
            merge(_share_behind(row[_WEIGHT], old), skip(row, _MEANS), later, x)
            for k in range(width):
                out[t][k] = where(has_data, x[k], target[k] if len(target) > 0 else np.nan)
            unfold(out, rest, t)
            if timed:
                now[_ELAPSED], now[_DECAY] = row[time_at + _ELAPSED], row[time_at + _DECAY]
        finish(now, back[0])
        back[0][retained] = now[retained]
        back[0][later_size] = where(now[later_size] < SMALLEST, 0.0, now[later_size])
        return True

    return run
