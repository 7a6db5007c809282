"""Kalman filters, as yardsticks."""

from functools import cache

import numpy as np

from ..families.base import LARGEST_ROOT
from ..families.gaussian import FAMILY
from ..jit import inline
from ..observe import CLOCK_WIDTH, LARGEST_SIZE, SMALLEST_SIZE, data_roles, stepper
from ..simd import Real, Tile, any_of, exp, expm1, local, log, maximum, minimum, skip, sqrt, where
from ..special import LOG_2PI, lgamma
from ..traversal.stage import Kind, Role, Stage, stage

LEVEL, VARIANCE, GAIN, DENSITY, LEVEL_WIDTH = range(5)  # what the local level filter writes
_STARTED, _MEAN, _SPREAD = range(CLOCK_WIDTH, CLOCK_WIDTH + 3)

_RULE = np.polynomial.hermite_e.hermegauss(40)
_NODES, _WEIGHTS = tuple(_RULE[0].tolist()), tuple((_RULE[1] / _RULE[1].sum()).tolist())


@inline
def _log_normal(error: Real, variance: Real) -> Real:
    return -0.5 * (LOG_2PI + log(variance) + error * error / variance)


@cache
def local_level_stage(timed: bool) -> Stage:
    """`variances` are the noise's and the level's. The first observation starts the level."""
    step = stepper(FAMILY, timed)

    @stage(
        data_roles(FAMILY),
        cost=4.0,
        variances=Role(Kind.GIVEN, 2),
        state=Role(Kind.STATE, _SPREAD + 1),
        out=Role(Kind.WRITE, LEVEL_WIDTH),
    )
    def run(
        y: Tile, exposure: Tile, weights: Tile, times: Tile, variances: Tile, state: Tile, out: Tile
    ) -> bool:
        x, given, now, failed = local(y, 2), variances[0], state[0], variances[0][0] < 0.0
        for t in range(len(y)):
            _, weight, _, elapsed, bad = step((y, exposure, weights, times), t, given, now, x)
            failed |= bad
            seen, started, row = weight > 0.0, now[_STARTED] > 0.0, out[t]
            before, error = now[_SPREAD] + elapsed * given[1], x[0] - now[_MEAN]
            gain = where(seen, where(started, before / (before + given[0]), 1.0), 0.0)
            row[DENSITY] = where(seen & started, _log_normal(error, before + given[0]), np.nan)
            now[_MEAN] += gain * error
            now[_SPREAD] = where(seen, gain * given[0], before)
            started |= seen
            now[_STARTED] = where(started, 1.0, 0.0)
            row[LEVEL] = where(started, now[_MEAN], np.nan)
            row[VARIANCE], row[GAIN] = where(started, now[_SPREAD], np.inf), gain
        return not any_of(failed)

    return run


@inline
def _poisson(y: Real, mean: Real, sd: Real) -> tuple[Real, Real, Real]:
    """For a log rate of mean + sd·u with u standard normal: log p(y), E[u | y] and Var[u | y].

    The nodes are placed about the integrand's peak, so that large counts need no more of them.
    """
    # From this bound above the peak, Newton's method descends to it without overshooting.
    bound = minimum(maximum(mean, log(y)), log(maximum(y + mean / (sd * sd), 1.0)))
    peak = where(sd > 0.0, minimum((bound - mean) / sd, sd * y), 0.0)
    for _ in range(100):
        rate = exp(mean + sd * peak)
        move = (sd * (y - rate) - peak) / (1.0 + sd * sd * rate)
        peak += move
        if not any_of(move * move * (1.0 + sd * sd * rate) > 1e-16):
            break
    eta = mean + sd * peak
    rate = exp(eta)
    width = 1.0 / sqrt(1.0 + sd * sd * rate)
    mass = first = second = 0.0 * width
    for k in range(len(_NODES)):
        u = width * _NODES[k]
        change = u * (sd * y - peak) - rate * expm1(sd * u) + 0.5 * (_NODES[k] ** 2 - u * u)
        term = _WEIGHTS[k] * exp(change)
        mass, first, second = mass + term, first + term * u, second + term * u * u
    first /= mass
    density = y * eta - rate - lgamma(y + 1.0) - 0.5 * peak * peak + log(width * mass)
    return density, peak + first, second / mass - first * first


@cache
def state_space_stage(m: int, k: int) -> Stage:
    """For m states and k channels. It writes each channel's log density given the earlier ones.

    `dynamics` is the transition and the shocks' covariance, and `state` the mean and covariance
    before the step. A row of `channels` is the intercept, the noise variance (NaN for Poisson) and
    the loadings. `inside` is NaN before a series starts.
    """
    square, n_state = m * m, m + m * m

    @stage(
        cost=m * square + k * (square + 40),
        y=Role(Kind.READ, k),
        exposure=Role(Kind.READ),
        inside=Role(Kind.READ),
        dynamics=Role(Kind.GIVEN, 2 * square),
        channels=Role(Kind.GIVEN, k * (m + 2)),
        state=Role(Kind.STATE, n_state),
        out=Role(Kind.WRITE, k),
    )
    def run(
        y: Tile,
        exposure: Tile,
        inside: Tile,
        dynamics: Tile,
        channels: Tile,
        state: Tile,
        out: Tile,
    ) -> bool:
        mean, cov, moves = state[0], skip(state[0], m), dynamics[0]
        link, moved, failed = local(y, m), local(y, square), abs(mean[0]) < 0.0
        for t in range(len(y)):
            for turn in range(2 * k):  # the Gaussian channels go first, as they are exact
                j = turn % k
                channel, value = skip(channels[0], j * (m + 2)), y[t][j]
                if any_of(channel[1] >= 0.0) == (turn >= k):
                    continue
                centre, variance, seen = channel[0], 0.0 * channel[0], value == value
                for a in range(m):
                    link[a] = 0.0
                    for b in range(m):
                        link[a] += cov[a * m + b] * channel[2 + b]
                    centre += channel[2 + a] * mean[a]
                    variance += channel[2 + a] * link[a]
                variance = maximum(variance, 0.0)
                failed |= abs(value) > LARGEST_ROOT
                if turn < k:
                    density = _log_normal(value - centre, variance + channel[1])
                    shrink = where(variance > 0.0, 1.0 / (variance + channel[1]), 0.0)
                    shift = shrink * (value - centre)
                else:
                    failed |= value < 0.0
                    if len(exposure) > 0:
                        n = exposure[t][0]
                        fine = (n >= SMALLEST_SIZE) & (n <= LARGEST_SIZE)
                        failed |= seen & ~(fine | ((n == 0.0) & (value == 0.0)))
                        seen &= fine
                        centre += log(n)
                    density, shift, left = _poisson(value, centre, sqrt(variance))
                    shift = where(variance > 0.0, shift / sqrt(variance), 0.0)
                    shrink = where(variance > 0.0, (1.0 - left) / variance, 0.0)
                out[t][j] = where(seen, density, np.nan)
                for a in range(m):
                    mean[a] += where(seen, shift, 0.0) * link[a]
                    for b in range(m):
                        cov[a * m + b] -= (where(seen, shrink, 0.0) * link[a]) * link[b]

            begun = inside[t][0] == inside[t][0]
            for a in range(m):
                link[a] = 0.0
                for b in range(m):
                    link[a] += moves[a * m + b] * mean[b]
                    moved[a * m + b] = 0.0
                    for c in range(m):
                        moved[a * m + b] += moves[a * m + c] * cov[c * m + b]
            for a in range(m):
                mean[a] = where(begun, link[a], mean[a])
                for b in range(a + 1):
                    entry = moves[square + a * m + b]
                    for c in range(m):
                        entry += moved[a * m + c] * moves[b * m + c]
                    cov[a * m + b] = cov[b * m + a] = where(begun, entry, cov[a * m + b])
        return not any_of(failed)

    return run
