"""Successes out of known trials, and the case of a single trial. See `chances` for the cell."""

from dataclasses import replace

import numpy as np

from .. import chances, sampling
from ..chances import both
from ..jit import inline
from ..simd import Cells, Mask, Real, Word, any_of, log, maximum, minimum, where
from ..special import log_factorial, log_rising, log_rising_ratio
from .base import LEAST_COUNT, Family, at_least, factored, unit_base


@inline
def rejects(y: Cells, n: Real, c: Cells) -> Mask:
    return (y[0] < 0.0) | (y[0] > n)


@inline
def solve(mean: Cells, c: Cells, p: Cells) -> Mask:
    p[0] = mean[0]
    return (mean[0] != 0.0) & (mean[0] < 1.0)


@inline
def _log_of(chance: Real, rest: Real) -> Real:
    """The second term restores what rounding took from a chance near 1."""
    return log(chance) + ((1.0 - chance) - rest)


@inline
def log_kernel(x: Cells, mean: Cells, c: Cells, p: Cells) -> Real:
    (won, lost), (chance, rest) = both(x[0]), both(mean[0])
    return where(won == 0.0, 0.0 * chance, won * _log_of(chance, rest)) + where(
        lost == 0.0, 0.0, lost * _log_of(rest, chance)
    )


@inline
def log_base(y: Cells, n: Real, c: Cells) -> Real:
    fewer, more = minimum(y[0], n - y[0]), maximum(y[0], n - y[0])
    ways = log_factorial(n) - log_factorial(more)
    if any_of(n > 1e4):  # where that cancels
        ways = where(n > 1e4, log_rising(more + 1.0, fewer), ways)
    return ways - log_factorial(fewer)


@inline
def precision(v: Cells, mean: Cells, c: Cells, p: Cells, out: Cells) -> None:
    variance = abs(mean[0]) * (1.0 - abs(mean[0]))
    out[0] = v[0] * where(variance > 0.0, 1.0 / variance, 0.0)


@inline
def draw(key: Word, n: Real, mean: Cells, c: Cells, p: Cells, y: Cells) -> None:
    count = sampling.binomial(key, n, abs(mean[0]))
    y[0] = where(mean[0] < 0.0, n - count, count)


@inline
def log_marginal(x: Cells, n: Real, mean: Cells, size: Real, c: Cells) -> Real:
    (won, lost), (chance, rest) = both(x[0]), both(mean[0])
    a, b = at_least(size * chance, LEAST_COUNT), at_least(size * rest, LEAST_COUNT)
    a, b = where(won > lost, b, a), where(won > lost, a, b)  # of the rarer outcome, and the other
    fewer, more = n * minimum(won, lost), n * maximum(won, lost)
    value = log_rising(a, fewer) + log_rising_ratio(b, more, a, fewer)
    return where(size > 0.0, value, np.nan)


FAMILY = Family(
    layout=chances.LAYOUT,
    chances=(0,),
    cost=2.0,
    per_exposure=chances.ratio,
    rejects=rejects,
    solve=solve,
    log_kernel=log_kernel,
    log_base=log_base,
    precision=precision,
    draw=draw,
    log_marginal=log_marginal,
)


@inline
def _not_binary(y: Cells, n: Real, c: Cells) -> Mask:
    return abs(y[0] * (y[0] - 1.0)) > 0.0


@inline
def _outcome(x: Cells, mean: Cells, c: Cells, p: Cells) -> tuple[Real, Real]:
    """Its chance, and what rounding took from that if it is near 1."""
    near = abs(mean[0])  # the chance of a 1 or, if it is folded, of a 0
    hit = x[0] == where(mean[0] < 0.0, 0.0, 1.0)
    return where(hit, near, 1.0 - near), where(hit, 0.0, (1.0 - (1.0 - near)) - near)


@factored(1.0, _outcome)
@inline
def _log_chance(x: Cells, mean: Cells, c: Cells, p: Cells) -> Real:
    chance, lost = _outcome(x, mean, c, p)
    return log(chance) + lost


@inline
def _toss(key: Word, n: Real, mean: Cells, c: Cells, p: Cells, y: Cells) -> None:
    y[0] = where(sampling.uniform(key) < both(mean[0])[0], 1.0, 0.0 * mean[0])


BERNOULLI = replace(
    FAMILY, cost=1.0, rejects=_not_binary, log_kernel=_log_chance, log_base=unit_base, draw=_toss
)
