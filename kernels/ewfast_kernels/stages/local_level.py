"""The Kalman filter and smoother of a random walk seen through noise, with a diffuse start.

With noise variance H, level variance Q per unit of time, and the level's mean a and variance P:

    P ← P + Q·elapsed,    F = P + H,    a ← a + (P/F)(y − a),    P ← (P/F) H
"""

from functools import cache

import numpy as np

from ..families.gaussian import FAMILY
from ..jit import inline
from ..observe import CLOCK_WIDTH, data_roles, stepper
from ..simd import Cells, Mask, Real, Tile, any_of, local, log, skip, where
from ..special import LOG_2PI
from ..traversal.stage import Kind, Role, Stage, stage

LEVEL, VARIANCE, GAIN, DENSITY, LEVEL_WIDTH = range(5)  # what an estimator writes
COUNT, SQUARES, LOG_VARIANCES, SPAN = range(4)  # sums of 1, (y − a)²/F, log F and time
_STARTED, _MEAN, _SPREAD, _BELIEF = range(4)


@inline
def log_normal(error: Real, variance: Real) -> Real:
    return -0.5 * (LOG_2PI + log(variance) + error * error / variance)


@inline
def _update(belief: Cells, value: Real, noise: Real, seen: Mask) -> Real:
    """Take in a `value` of variance `noise`, and return its gain. The first starts the level."""
    total, started = belief[_SPREAD] + noise, belief[_STARTED] > 0.0
    gain = where(seen, where(started & (total > 0.0), belief[_SPREAD] / total, 1.0), 0.0)
    belief[_MEAN] += where(seen, gain * (value - belief[_MEAN]), 0.0)
    belief[_SPREAD] = where(seen, gain * noise, belief[_SPREAD])
    belief[_STARTED] = where(seen | started, 1.0, 0.0)
    return gain


@inline
def _report(belief: Cells, row: Cells) -> None:
    started = belief[_STARTED] > 0.0
    row[LEVEL] = where(started, belief[_MEAN], np.nan)
    row[VARIANCE] = where(started, belief[_SPREAD], np.inf)


@cache
def level_stage(timed: bool) -> Stage:
    """`variances` are H and Q. It writes any of `filtered`, `predicted` and `sums`."""
    step = stepper(FAMILY, timed)

    @stage(
        data_roles(FAMILY),
        cost=4.0,
        variances=Role(Kind.GIVEN, 2),
        state=Role(Kind.STATE, CLOCK_WIDTH + _BELIEF),
        filtered=Role(Kind.WRITE, LEVEL_WIDTH),
        predicted=Role(Kind.WRITE, LEVEL_WIDTH),
        sums=Role(Kind.RESULT, SPAN + 1),
    )
    def run(
        y: Tile,
        exposure: Tile,
        weights: Tile,
        times: Tile,
        variances: Tile,
        state: Tile,
        filtered: Tile,
        predicted: Tile,
        sums: Tile,
    ) -> bool:
        x, given, failed = local(y, 2), variances[0], variances[0][0] < 0.0
        now, total = skip(state[0], CLOCK_WIDTH), sums[0]
        for t in range(len(y)):
            _, weight, _, elapsed, bad = step((y, exposure, weights, times), t, given, state[0], x)
            failed |= bad
            seen, started = weight > 0.0, now[_STARTED] > 0.0
            now[_SPREAD] += elapsed * given[1]
            error, variance, scored = x[0] - now[_MEAN], now[_SPREAD] + given[0], seen & started
            total[COUNT] += where(scored, 1.0, 0.0)
            total[SQUARES] += where(scored, error * error / variance, 0.0)
            total[LOG_VARIANCES] += where(scored, log(variance), 0.0)
            total[SPAN] += where(started, elapsed, 0.0)
            if len(predicted) > 0:
                _report(now, predicted[t])
            gain = _update(now, x[0], given[0], seen)
            density = where(scored, log_normal(error, variance), np.nan)
            if len(predicted) > 0:
                predicted[t][GAIN], predicted[t][DENSITY] = gain, density
            if len(filtered) > 0:
                _report(now, filtered[t])
                filtered[t][GAIN], filtered[t][DENSITY] = gain, density
        return not any_of(failed)

    return run


@cache
def level_smoother_stage(timed: bool) -> Stage:
    """A second filter runs back in time, and its prediction counts as one more observation."""
    step = stepper(FAMILY, timed)
    value, weight, time = range(_BELIEF, _BELIEF + 3)  # in the trail, after the filter's belief

    @stage(
        data_roles(FAMILY),
        cost=6.0,
        variances=Role(Kind.GIVEN, 2),
        state=Role(Kind.STATE, CLOCK_WIDTH + _BELIEF),
        back=Role(Kind.BACK_STATE, _BELIEF),
        trail=Role(Kind.SCRATCH, time + 1),
        smoothed=Role(Kind.WRITE, LEVEL_WIDTH),
    )
    def run(
        y: Tile,
        exposure: Tile,
        weights: Tile,
        times: Tile,
        variances: Tile,
        state: Tile,
        back: Tile,
        trail: Tile,
        smoothed: Tile,
    ) -> bool:
        x, given, failed = local(y, 2), variances[0], variances[0][0] < 0.0
        now, later = skip(state[0], CLOCK_WIDTH), back[0]
        for t in range(len(y)):
            _, size, _, elapsed, bad = step((y, exposure, weights, times), t, given, state[0], x)
            failed |= bad
            now[_SPREAD] += elapsed * given[1]
            gain = _update(now, x[0], given[0], size > 0.0)
            if len(smoothed) > 0:
                for k in range(_BELIEF):
                    trail[t][k] = now[k]
                trail[t][value], trail[t][weight], trail[t][time] = x[0], size, elapsed
                smoothed[t][GAIN], smoothed[t][DENSITY] = gain, np.nan
        for t in range(len(smoothed) - 1, -1, -1):
            row = trail[t]
            _update(row, later[_MEAN], later[_SPREAD], later[_STARTED] > 0.0)
            _report(row, smoothed[t])
            _update(later, row[value], given[0], row[weight] > 0.0)
            later[_SPREAD] += row[time] * given[1]
        return not any_of(failed)

    return run
