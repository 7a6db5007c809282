"""Counts in k categories, and the case of a single label.

A share near 1 has lost digits that the others have kept, so one above ¾ is treated apart.
"""

from dataclasses import replace
from functools import cache

import numpy as np

from .. import sampling
from ..jit import inline
from ..moments import plain
from ..simd import Cells, Mask, Real, Word, any_of, copy, floor, log, minimum, spread, where, xlogy
from ..special import log_factorial, log_rising, log_rising_ratio
from .base import Family, at_least, factored, unit_base


@cache
def family(k: int) -> Family:
    @inline
    def rejects(y: Cells, n: Real, c: Cells) -> Mask:
        outside = y[0] < 0.0
        for i in range(1, k):
            outside |= y[i] < 0.0
        return outside

    @inline
    def statistic(y: Cells, c: Cells, x: Cells) -> Real:
        total = y[0]
        for i in range(1, k):
            total += y[i]
        for i in range(k):
            x[i] = y[i] / total
        return total

    @inline
    def solve(mean: Cells, c: Cells, p: Cells) -> Mask:
        copy(mean, p, k)
        inside = mean[0] > 0.0
        for i in range(1, k):
            inside &= mean[i] > 0.0
        return inside

    @inline
    def log_kernel(x: Cells, mean: Cells, c: Cells, p: Cells) -> Real:
        value = excess = top = spread(0.0, x[0])  # the chances' total less 1, and the top's share
        for i in range(k):
            value += where(mean[i] >= 0.0, xlogy(x[i], mean[i]), np.nan)
            excess += where(mean[i] > 0.75, mean[i] - 1.0, mean[i])
            top = where(mean[i] > 0.75, x[i], top)
        return value - top * excess

    @inline
    def log_base(y: Cells, n: Real, c: Cells) -> Real:
        value = top = spread(0.0, n)
        for i in range(k):
            top = where(y[i] > 0.75 * n, y[i], top)
            value -= log_factorial(where(y[i] > 0.75 * n, 0.0, y[i]))
        ways = log_factorial(n) - log_factorial(top)
        if any_of(n > 1e4):  # where that cancels
            ways = where(n > 1e4, log_rising(top + 1.0, n - top), ways)
        return value + ways

    @inline
    def precision(v: Cells, mean: Cells, c: Cells, p: Cells, out: Cells) -> None:
        for i in range(k):  # a generalised inverse: tangents sum to zero
            out[i] = v[i] * where(mean[i] > 0.0, 1.0 / mean[i], 0.0)

    @inline
    def draw(key: Word, n: Real, mean: Cells, c: Cells, p: Cells, y: Cells) -> None:
        chance = spread(0.0, n)
        for i in range(k - 1, -1, -1):  # the chance of i, given that it is none before i
            chance += mean[i]
            y[i] = where(chance == 0.0, 0.0, minimum(mean[i] / chance, 1.0))
        left = n
        for i in range(k):
            y[i] = sampling.binomial(sampling.split(key, i), left, y[i])
            left -= y[i]

    @inline
    def log_marginal(x: Cells, n: Real, mean: Cells, size: Real, c: Cells) -> Real:
        value = top = top_count = rest = rest_count = spread(0.0, n)
        for i in range(k):
            a, count, is_top = at_least(size * mean[i], 1.0 / k), n * x[i], x[i] > 0.75
            value += where(is_top, 0.0, log_rising(a, count))
            top, top_count = where(is_top, a, top), where(is_top, count, top_count)
            rest += where(is_top, 0.0, a)
            rest_count += where(is_top, 0.0, count)
        return where(size > 0.0, value + log_rising_ratio(top, top_count, rest, rest_count), np.nan)

    return Family(
        layout=plain(k),
        inputs=k,
        solved=k,
        cost=k,
        rejects=rejects,
        statistic=statistic,
        solve=solve,
        log_kernel=log_kernel,
        log_base=log_base,
        precision=precision,
        draw=draw,
        log_marginal=log_marginal,
    )


@cache
def categorical(k: int) -> Family:
    @inline
    def rejects(y: Cells, n: Real, c: Cells) -> Mask:
        return (y[0] < 0.0) | (y[0] > k - 1.0) | (y[0] > floor(y[0]))

    @inline
    def one_hot(y: Cells, c: Cells, x: Cells) -> Real:
        for i in range(k):
            x[i] = where(y[0] == i, 1.0, 0.0)
        return spread(1.0, y[0])

    @inline
    def outcome(x: Cells, mean: Cells, c: Cells, p: Cells) -> tuple[Real, Real]:
        """Its chance, and what rounding took from that if it is near 1."""
        chance = excess = spread(0.0, x[0])
        for i in range(k):
            chance += where(mean[i] >= 0.0, x[i] * mean[i], np.nan)
            excess += where(mean[i] > 0.75, mean[i] - 1.0, mean[i])
        return chance, where(chance > 0.75, -excess, 0.0)

    @factored(1.0, outcome)
    @inline
    def log_kernel(x: Cells, mean: Cells, c: Cells, p: Cells) -> Real:
        chance, lost = outcome(x, mean, c, p)
        return log(chance) + lost

    @inline
    def draw(key: Word, n: Real, mean: Cells, c: Cells, p: Cells, y: Cells) -> None:
        left, label = sampling.uniform(key), 0.0 * mean[0]
        for i in range(k):
            label = where((left > 0.0) & (mean[i] > 0.0), i, label)
            left -= mean[i]
        y[0] = label

    return replace(
        family(k),
        inputs=1,
        rejects=rejects,
        statistic=one_hot,
        log_kernel=log_kernel,
        log_base=unit_base,
        draw=draw,
    )
