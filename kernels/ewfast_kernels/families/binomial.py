"""Successes out of known trials, and the case of a single trial."""

from dataclasses import replace

import numpy as np

from .. import sampling
from ..jit import inline
from ..simd import Cells, Mask, Real, Word, any_of, log, log1p, where, xlogy
from ..special import log_factorial, log_rising
from .base import Family, unit_base


@inline
def rejects(y: Cells, n: Real, c: Cells) -> Mask:
    return (y[0] < 0.0) | (y[0] > n)


@inline
def solve(mean: Cells, c: Cells, p: Cells) -> Mask:
    p[0] = mean[0]
    return (mean[0] > 0.0) & (mean[0] < 1.0)


@inline
def log_kernel(x: Cells, mean: Cells, c: Cells, p: Cells) -> Real:
    return xlogy(x[0], mean[0]) + where(x[0] == 1.0, 0.0 * mean[0], (1.0 - x[0]) * log1p(-mean[0]))


@inline
def log_base(y: Cells, n: Real, c: Cells) -> Real:
    ways = log_factorial(n) - log_factorial(n - y[0])
    if any_of(n > 1e4):  # where that cancels
        ways = where(n > 1e4, log_rising(n - y[0] + 1.0, y[0]), ways)
    return ways - log_factorial(y[0])


@inline
def precision(v: Cells, mean: Cells, c: Cells, p: Cells, out: Cells) -> None:
    variance = mean[0] * (1.0 - mean[0])
    out[0] = v[0] * where(variance > 0.0, 1.0 / variance, 0.0)


@inline
def draw(key: Word, n: Real, mean: Cells, c: Cells, p: Cells, y: Cells) -> None:
    y[0] = sampling.binomial(key, n, mean[0])


@inline
def log_marginal(x: Cells, n: Real, mean: Cells, size: Real, c: Cells) -> Real:
    a, b = size * mean[0], size * (1.0 - mean[0])
    value = log_rising(a, n * x[0]) + log_rising(b, n * (1.0 - x[0])) - log_rising(size, n)
    return where((a > 0.0) & (b > 0.0), value, np.nan)


FAMILY = Family(
    cost=2.0,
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
def _log_chance(x: Cells, mean: Cells, c: Cells, p: Cells) -> Real:
    return log(where(x[0] == 1.0, mean[0], 1.0 - mean[0]))


@inline
def _toss(key: Word, n: Real, mean: Cells, c: Cells, p: Cells, y: Cells) -> None:
    y[0] = where(sampling.uniform(key) < mean[0], 1.0, 0.0 * mean[0])


BERNOULLI = replace(
    FAMILY, cost=1.0, rejects=_not_binary, log_kernel=_log_chance, log_base=unit_base, draw=_toss
)
