"""Counts at a rate per unit of exposure."""

import numpy as np

from .. import sampling
from ..jit import inline
from ..simd import Cells, Mask, Real, Word, any_of, log, log1p, minimum, where, xlogy
from ..special import log_factorial, log_rising
from .base import LARGEST, LEAST_COUNT, Family, at_least, negative


@inline
def solve(mean: Cells, c: Cells, p: Cells) -> Mask:
    p[0] = mean[0]
    return mean[0] > 0.0


@inline
def log_kernel(x: Cells, mean: Cells, c: Cells, p: Cells) -> Real:
    return xlogy(x[0], mean[0]) - mean[0]


@inline
def log_base(y: Cells, n: Real, c: Cells) -> Real:
    value = -log_factorial(y[0])
    if any_of(n != 1.0):
        value += xlogy(y[0], n)
    return value


@inline
def precision(v: Cells, mean: Cells, c: Cells, p: Cells, out: Cells) -> None:
    out[0] = v[0] * where(mean[0] > 0.0, 1.0 / mean[0], 0.0)


@inline
def draw(key: Word, n: Real, mean: Cells, c: Cells, p: Cells, y: Cells) -> None:
    y[0] = sampling.poisson(key, minimum(n * mean[0], LARGEST))


@inline
def log_marginal(x: Cells, n: Real, mean: Cells, size: Real, c: Cells) -> Real:
    shape, count = at_least(size * mean[0], LEAST_COUNT), n * x[0]
    value = log_rising(shape, count) - count * log(size + n) - shape * log1p(n / size)
    return where(size > 0.0, value, np.nan)


FAMILY = Family(
    rejects=negative,
    solve=solve,
    log_kernel=log_kernel,
    log_base=log_base,
    precision=precision,
    draw=draw,
    log_marginal=log_marginal,
)
