"""The filter and the predictor."""

from functools import cache

import numpy as np

from ..chances import row_unfolder
from ..families.base import Family
from ..jit import inline
from ..observe import CLOCK, CLOCK_WIDTH, discounter, stepper, tick
from ..recursion import (
    CONSTANTS,
    DISCOUNT,
    LAST_SIZE,
    MEAN,
    WEIGHT,
    evidence,
    has_start,
    recursion,
    size_or,
    wait_for_data,
)
from ..simd import Cells, Real, Tile, any_of, copy, local, local_row, prefetch, skip, spread, where
from ..traversal.stage import Kind, Role, Stage, stage
from .carry import carrier, places
from .common import estimate_roles, law_width, state_width


@cache
def filter_stage(
    family: Family, timed: bool, predicts: bool = False, carries: bool = False
) -> Stage:
    """The filter or, with `predicts`, the one-step predictor. For `carries`, see `carry`."""
    width, n_law, n_state = family.layout.width, law_width(family), state_width(family)
    step, (rate_of, decay_over) = stepper(family, timed), discounter(timed)
    _, _, update, report, predict, finish = recursion(family.layout)
    unfold = row_unfolder(family.chances)
    (before, after, finish_carry), n_carried = carrier(family), places(family).width

    @stage(
        estimate_roles(family),
        cost=width,
        state=Role(Kind.STATE, n_carried if carries else n_state),
    )
    def run(
        y: Tile,
        exposure: Tile,
        weights: Tile,
        times: Tile,
        law: Tile,
        anchor: Tile,
        state: Tile,
        out: Tile,
        size: Tile,
        rest: Tile,
    ) -> bool:
        given, target = local_row(law, n_law), local_row(anchor, width)
        now = local_row(state, n_state)
        starts = has_start(target, now)
        rate = rate_of(given[DISCOUNT])
        x = local(y, width)
        carry = local_row(state, n_carried) if carries else now
        data, c, failed = (y, exposure, weights, times), skip(given, CONSTANTS), given[0] < 0.0
        for t in range(len(y)):
            time = now[CLOCK]
            n, weight, known, elapsed, bad = step(data, t, c, now, x)
            failed |= bad
            if carries:
                before(weight > 0.0, times[t][0] if timed else time, time, now, carry)
            decay = decay_over(elapsed, rate)
            if len(out) > 0:
                prefetch(out, t, width)
            if predicts and len(out) > 0:
                total = predict(decay, size_or(known, now[LAST_SIZE]), given, target, now, out[t])
                unfold(out, rest, t)
                if len(size) > 0:
                    size[t][0] = evidence(total, known, given, now)
            if starts:
                decay = wait_for_data(decay, n * weight, now)
            share = update(decay, n * weight, known, given, target, x, now)
            if carries:
                after(weight > 0.0, share, given, now, carry)
            if not predicts and len(out) > 0:
                report(skip(now, MEAN), target, now, out[t])
                unfold(out, rest, t)
                if len(size) > 0:
                    size[t][0] = evidence(now[WEIGHT], known, given, now)
        finish(now, state[0])
        if carries:
            finish_carry(carry, state[0])
        return not any_of(failed)

    return run


def predictor_stage(family: Family, timed: bool) -> Stage:
    return filter_stage(family, timed, True)


def carrying_stage(family: Family, timed: bool) -> Stage:
    return filter_stage(family, timed, False, True)


# A run of unseen steps: how much it discounts, then the discounted total of its exposures, then
# the discounted count of its steps that have none.
Run = tuple[Real, Real, Real]


@inline
def _then(first: Run, second: Run) -> Run:
    return first[0] * second[0], first[1] * second[0] + second[1], first[2] * second[0] + second[2]


@inline
def _run_at(cells: Cells) -> Run:
    return cells[0], cells[1], cells[2]


@cache
def far_predictor_stage(family: Family, timed: bool) -> Stage:
    """The predictor `lead` + 1 steps ahead.

    Each window of unseen steps is the end of one block of that length and the start of the next,
    so it takes constant time and no subtraction.
    """
    width, n_law, n_state = family.layout.width, law_width(family), state_width(family)
    step, (rate_of, decay_over) = stepper(family, timed), discounter(timed)
    _, _, update, _, predict, finish = recursion(family.layout)
    unfold = row_unfolder(family.chances)

    @stage(estimate_roles(family), cost=2 * width, runs=Role(Kind.SCRATCH, 6, looks_ahead=True))
    def run(
        y: Tile,
        exposure: Tile,
        weights: Tile,
        times: Tile,
        law: Tile,
        anchor: Tile,
        state: Tile,
        out: Tile,
        size: Tile,
        rest: Tile,
        runs: Tile,
    ) -> bool:
        given, target = local_row(law, n_law), local_row(anchor, width)
        now = local_row(state, n_state)
        starts = has_start(target, now)
        rate = rate_of(given[DISCOUNT])
        x = local(y, width)
        lead, clock, one = len(runs) - len(y), local(y, CLOCK_WIDTH), spread(1.0, given[0])
        copy(now, clock, CLOCK_WIDTH)
        for t in range(len(runs)):  # each row alone
            known, elapsed = exposure[t][0] if len(exposure) > 0 else one * np.nan, one
            if timed:
                elapsed = tick(times[t][0], clock)[0]
                known = where(times[t][0] == times[t][0], known, 0.0)
            row = runs[t]
            row[0], row[1] = decay_over(elapsed, rate), size_or(known, 0.0)
            row[2] = where(known == known, 0.0, 1.0)
        nothing = one, 0.0 * one, 0.0 * one
        for first in range(0, len(y), lead + 1):  # from each row to the end of its block
            window = nothing
            for t in range(first + lead, first - 1, -1):
                window = _then(_run_at(runs[t]), window)
                runs[t][3], runs[t][4], runs[t][5] = window

        data, c, failed = (y, exposure, weights, times), skip(given, CONSTANTS), one < 0.0
        beyond, next_block = nothing, 0
        for t in range(len(y)):
            last = _run_at(runs[t + lead])
            beyond = _then(beyond, last)
            if t == next_block:
                beyond, next_block = nothing, t + lead + 1
            if len(out) > 0:
                prefetch(out, t, width)
                decay, exposed, unknown = _then(_run_at(skip(runs[t], 3)), beyond)
                total = predict(
                    decay, exposed + unknown * now[LAST_SIZE], given, target, now, out[t]
                )
                unfold(out, rest, t)
                if len(size) > 0:
                    size[t][0] = evidence(total, last[1] + last[2], given, now)
            n, weight, known, _, bad = step(data, t, c, now, x)
            failed |= bad
            decay = runs[t][0]
            if starts:
                decay = wait_for_data(decay, n * weight, now)
            update(decay, n * weight, known, given, target, x, now)
        finish(now, state[0])
        return not any_of(failed)

    return run
