"""Shares of a whole, and the beta family as the case of two. The statistic is log(share).

p holds the k concentrations, then 1/ψ'(each), then the weight of the rank-one part of ψ''⁻¹.
"""

from dataclasses import replace
from functools import cache

import numpy as np

from .. import sampling
from ..jit import inline
from ..moments import plain
from ..simd import (
    Cells,
    Mask,
    Real,
    Word,
    any_of,
    exp,
    expm1,
    local,
    log,
    log1p,
    maximum,
    minimum,
    spread,
    where,
)
from ..simd.elementary import SMALLEST, scaled_log
from ..special import lgamma, log_rising, polygamma_tails
from .base import ROUNDING, Family, clamp, or_point_mass

_BELOW_ONE = 1.0 - 2.0**-53
_MOST_ROUNDS = 100


@inline
def _tails(a: Real) -> tuple[Real, Real]:
    """log a − ψ(a), and a − 1/ψ'(a), which lies between 0 and ½."""
    first, second = polygamma_tails(a)
    return first, a * (a * second) / (1.0 + a * second)


@cache
def family(k: int) -> Family:
    @inline
    def rejects(y: Cells, n: Real, c: Cells) -> Mask:
        outside = y[0] <= 0.0
        for i in range(1, k):
            outside |= y[i] <= 0.0
        return outside

    @inline
    def others(values: Cells, out: Cells) -> Real:
        """Write each value's complement in the total, without subtracting, and return the total."""
        before, after = spread(0.0, values[0]), spread(0.0, values[0])
        for i in range(k):
            out[i] = before
            before += values[i]
        for i in range(k - 1, -1, -1):
            out[i] += after
            after += values[i]
        return before

    @inline
    def statistic(y: Cells, c: Cells, x: Cells) -> Real:
        total = others(y, x)
        scale = 1.0 / total
        least = y[0]
        for i in range(k):  # a share near 1 is known more exactly from the others
            share, rest = y[i] * scale, x[i] * scale
            rounded = where(share > 0.5, 1.0 - rest, share)
            lost = where(share > 0.5, ((1.0 - rounded) - rest) * (1.0 + rest), 0.0)
            x[i], least = scaled_log(rounded, 0.0) + lost, minimum(least, y[i])
        if any_of((least * scale < SMALLEST) | (scale == np.inf)):
            for i in range(k):
                outside = (y[i] * scale < SMALLEST) | (scale == np.inf)
                x[i] = where(outside, log(y[i]) - log(total), x[i])
        return spread(1.0, total)

    @inline
    def start(mean: Cells, p: Cells) -> tuple[Mask, Real]:
        """Guess from the gap 1 − Σ exp(mean); also return the noise in the solution."""
        rest = local(mean, k)
        top = mean[0]
        for i in range(k):
            p[i], top = exp(mean[i]), maximum(top, mean[i])
        others(p, rest)
        smaller = rest[0]
        for i in range(1, k):
            smaller = where(mean[i] == top, rest[i], smaller)
        gap = -expm1(top) - smaller
        noise = ROUNDING * smaller * (2.0 - log(maximum(smaller / k, SMALLEST))) / gap
        total = 0.5 * (k - 1) / where(gap < 0.5, gap, maximum(-top, 0.5))
        shift = log(total) - polygamma_tails(total)[0]
        for i in range(k):  # Minka's rough inverse of ψ
            target = mean[i] + shift
            p[i] = where(target > -2.22, exp(target) + 0.5, -1.0 / (target + np.euler_gamma))
        return (gap > 0.0) & (noise < 1.0), noise

    @inline
    def solve(mean: Cells, c: Cells, p: Cells) -> Mask:
        """Solve ψ(aᵢ) − ψ(Σa) = meanᵢ by Newton's method in 1/a, which keeps `a` positive."""
        inside, noise = start(mean, p)
        step, pending = local(mean, k), inside
        for _ in range(_MOST_ROUNDS):
            tail_of_total, denominator = _tails(others(p, step))
            shared = spread(0.0, noise)
            for i in range(k):
                tail, shortfall = _tails(p[i])
                p[k + i] = where(pending, p[i] - shortfall, p[k + i])
                step[i] = (tail_of_total - tail - log1p(step[i] / p[i]) - mean[i]) * p[k + i]
                shared += step[i]
                denominator -= shortfall
            p[2 * k] = where(pending, -1.0 / denominator, p[2 * k])
            largest = spread(0.0, noise)
            for i in range(k):
                relative = (step[i] + p[k + i] * shared * p[2 * k]) / p[i]
                p[i] = where(pending, p[i] / maximum(1.0 + relative, 0.2), p[i])
                largest = maximum(largest, abs(relative))
            pending &= largest > 1e-7 + noise
            if not any_of(pending):
                break
        for i in range(k):
            p[i] = where(inside, p[i], where(mean[i] == mean[i], np.inf, np.nan))
        return inside

    @inline
    def log_kernel(x: Cells, mean: Cells, c: Cells, p: Cells) -> Real:
        value = total = top = rest = spread(0.0, x[0])
        hit = x[0] == x[0]
        for i in range(k):
            total += p[i]
        for i in range(k):  # for a share near 1, lgamma(total) − lgamma(its own) would cancel
            is_top = (p[i] > 0.75 * total) & (p[i] > 1e4)
            value += (p[i] - 1.0) * x[i] - where(is_top, 0.0, lgamma(p[i]))
            top, rest = where(is_top, p[i], top), rest + where(is_top, 0.0, p[i])
            hit &= x[i] == mean[i]
        whole = lgamma(total)
        if any_of(top > 0.0):
            whole = where(top > 0.0, log_rising(top, rest), whole)
        return or_point_mass(value + whole, total == np.inf, hit)

    @inline
    def precision(v: Cells, mean: Cells, c: Cells, p: Cells, out: Cells) -> None:
        shared = spread(0.0, v[0])
        for i in range(k):
            shared += v[i] * p[k + i]
        for i in range(k):
            out[i] = (v[i] + shared * p[2 * k]) * p[k + i]

    @inline
    def draw(key: Word, n: Real, mean: Cells, c: Cells, p: Cells, y: Cells) -> None:
        top, total = spread(-np.inf, n), spread(0.0, n)
        for i in range(k):
            y[i] = where(p[i] < np.inf, sampling.log_gamma(sampling.split(key, i), p[i]), mean[i])
            top = maximum(top, y[i])
        for i in range(k):
            y[i] = exp(y[i] - top)
            total += y[i]
        for i in range(k):
            y[i] = clamp(y[i] / total, SMALLEST, _BELOW_ONE)

    return Family(
        layout=plain(k),
        inputs=k,
        solved=2 * k + 1,
        cost=15.0 * k,
        rejects=rejects,
        statistic=statistic,
        solve=solve,
        log_kernel=log_kernel,
        precision=precision,
        draw=draw,
    )


_draw_pair = family(2).draw


@inline
def _outside_unit(y: Cells, n: Real, c: Cells) -> Mask:
    return (y[0] <= 0.0) | (y[0] >= 1.0)


@inline
def _log_odds_parts(y: Cells, c: Cells, x: Cells) -> Real:
    x[0], x[1] = log(y[0]), log1p(-y[0])
    return spread(1.0, y[0])


@inline
def _draw_first(key: Word, n: Real, mean: Cells, c: Cells, p: Cells, y: Cells) -> None:
    pair = local(y, 2)
    _draw_pair(key, n, mean, c, p, pair)
    y[0] = pair[0]


BETA = replace(
    family(2), inputs=1, rejects=_outside_unit, statistic=_log_odds_parts, draw=_draw_first
)
