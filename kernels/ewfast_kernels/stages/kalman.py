"""The Kalman filter of a linear Gaussian state behind Gaussian and Poisson channels."""

from functools import cache

import numpy as np

from ..families.base import LARGEST_ROOT
from ..jit import inline
from ..observe import LARGEST_SIZE, SMALLEST_SIZE
from ..simd import (
    Cells,
    Real,
    Tile,
    any_of,
    exp,
    expm1,
    local,
    log,
    maximum,
    minimum,
    skip,
    sqrt,
    where,
)
from ..special import lgamma
from ..traversal.stage import Kind, Role, Stage, stage
from .local_level import log_normal

_RULE = np.polynomial.hermite_e.hermegauss(40)
_NODES, _WEIGHTS = tuple(_RULE[0].tolist()), tuple((_RULE[1] / _RULE[1].sum()).tolist())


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
def state_space_stage(m: int, k: int, n: int) -> Stage:
    """For m states and k channels. It writes each channel's log density given the earlier ones.

    Correlated noises join the state as its cells m to n, so that the channels can still be taken
    one at a time, whichever are missing.

    `dynamics` is the transition (m × m) and the shocks' covariance (n × n), and `state` the mean
    and covariance before the step. A row of `channels` is the intercept, the noise variance (NaN
    for Poisson) and n loadings. `inside` is NaN before a series starts. `predicted` and `filtered`
    get the mean and covariance of the m states, before and after each step's data.
    """
    square = m * m

    @inline
    def report(mean: Cells, cov: Cells, row: Cells) -> None:
        for a in range(m):
            row[a] = mean[a]
            for b in range(m):
                row[m + a * m + b] = cov[a * n + b]

    @stage(
        cost=m * square + k * (n * n + 40),
        y=Role(Kind.READ, k),
        exposure=Role(Kind.READ),
        inside=Role(Kind.READ),
        dynamics=Role(Kind.GIVEN, square + n * n),
        channels=Role(Kind.GIVEN, k * (n + 2)),
        state=Role(Kind.STATE, n + n * n),
        out=Role(Kind.WRITE, k),
        predicted=Role(Kind.WRITE, m + square),
        filtered=Role(Kind.WRITE, m + square),
    )
    def run(
        y: Tile,
        exposure: Tile,
        inside: Tile,
        dynamics: Tile,
        channels: Tile,
        state: Tile,
        out: Tile,
        predicted: Tile,
        filtered: Tile,
    ) -> bool:
        mean, cov, moves = state[0], skip(state[0], n), dynamics[0]
        link, moved, failed = local(y, n), local(y, square), abs(mean[0]) < 0.0
        for t in range(len(y)):
            if len(predicted) > 0:
                report(mean, cov, predicted[t])
            for turn in range(2 * k):  # the Gaussian channels go first, as they are exact
                j = turn % k
                channel, value = skip(channels[0], j * (n + 2)), y[t][j]
                if any_of(channel[1] >= 0.0) == (turn >= k):
                    continue
                centre, variance, seen = channel[0], 0.0 * channel[0], value == value
                for a in range(n):
                    link[a] = 0.0
                    for b in range(n):
                        link[a] += cov[a * n + b] * channel[2 + b]
                    centre += channel[2 + a] * mean[a]
                    variance += channel[2 + a] * link[a]
                variance = maximum(variance, 0.0)
                failed |= abs(value) > LARGEST_ROOT
                if turn < k:
                    density = log_normal(value - centre, variance + channel[1])
                    shrink = where(variance > 0.0, 1.0 / (variance + channel[1]), 0.0)
                    shift = shrink * (value - centre)
                else:
                    failed |= value < 0.0
                    if len(exposure) > 0:
                        size = exposure[t][0]
                        fine = (size >= SMALLEST_SIZE) & (size <= LARGEST_SIZE)
                        failed |= seen & ~(fine | ((size == 0.0) & (value == 0.0)))
                        seen &= fine
                        centre += log(size)
                    density, shift, left = _poisson(value, centre, sqrt(variance))
                    shift = where(variance > 0.0, shift / sqrt(variance), 0.0)
                    shrink = where(variance > 0.0, (1.0 - left) / variance, 0.0)
                out[t][j] = where(seen, density, np.nan)
                for a in range(n):
                    mean[a] += where(seen, shift, 0.0) * link[a]
                    for b in range(n):
                        cov[a * n + b] -= (where(seen, shrink, 0.0) * link[a]) * link[b]
            if len(filtered) > 0:
                report(mean, cov, filtered[t])

            begun = inside[t][0] == inside[t][0]
            for a in range(m):
                link[a] = 0.0
                for b in range(m):
                    link[a] += moves[a * m + b] * mean[b]
                    moved[a * m + b] = 0.0
                    for c in range(m):
                        moved[a * m + b] += moves[a * m + c] * cov[c * n + b]
            for a in range(m):
                mean[a] = where(begun, link[a], mean[a])
                for b in range(a + 1):
                    entry = moves[square + a * n + b]
                    for c in range(m):
                        entry += moved[a * m + c] * moves[b * m + c]
                    cov[a * n + b] = cov[b * n + a] = where(begun, entry, cov[a * n + b])
            for a in range(m, n):  # the noises are drawn afresh
                mean[a] = 0.0
                for b in range(a + 1):
                    cov[a * n + b] = cov[b * n + a] = moves[square + a * n + b]
        return not any_of(failed)

    return run
