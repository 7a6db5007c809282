"""Counts in k categories, and the case of a single label."""

from dataclasses import replace
from functools import cache

import numpy as np

from .. import sampling
from ..jit import inline
from ..moments import plain
from ..simd import Cells, Mask, Real, Word, copy, floor, minimum, spread, where, xlogy
from ..special import log_factorial, log_rising
from .base import Family, unit_base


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
        value = spread(0.0, x[0])
        for i in range(k):
            value += where(mean[i] >= 0.0, xlogy(x[i], mean[i]), np.nan)
        return value

    @inline
    def log_base(y: Cells, n: Real, c: Cells) -> Real:
        value = log_factorial(n)
        for i in range(k):
            value -= log_factorial(y[i])
        return value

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
        value = -log_rising(size, n)
        for i in range(k):
            value += where(size * mean[i] > 0.0, log_rising(size * mean[i], n * x[i]), np.nan)
        return value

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
    def draw(key: Word, n: Real, mean: Cells, c: Cells, p: Cells, y: Cells) -> None:
        left, label = sampling.uniform(key), 0.0 * mean[0]
        for i in range(k):
            label = where((left > 0.0) & (mean[i] > 0.0), i, label)
            left -= mean[i]
        y[0] = label

    return replace(
        family(k), inputs=1, rejects=rejects, statistic=one_hot, log_base=unit_base, draw=draw
    )
