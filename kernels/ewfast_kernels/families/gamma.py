"""Positive values with a moving shape and rate. The statistic is (log y, y)."""

import numpy as np

from .. import sampling
from ..jit import inline
from ..moments import plain
from ..simd import Cells, Mask, Real, Word, exp, log, spread, sqrt, where
from ..special import lgamma, polygamma_tails
from .base import ROUNDING, Family, clamp_positive, not_positive, or_point_mass

SHAPE, RATE, CURVATURE = range(3)


@inline
def statistic(y: Cells, c: Cells, x: Cells) -> Real:
    x[0], x[1] = log(y[0]), y[0]
    return spread(1.0, y[0])


@inline
def solve(mean: Cells, c: Cells, p: Cells) -> Mask:
    """Solve log a − ψ(a) = gap by Newton's method in 1/a, from Minka's approximation."""
    gap = log(mean[1]) - mean[0]
    inside = gap > ROUNDING * (1.0 + abs(mean[0]))
    root = sqrt((gap - 3.0) * (gap - 3.0) + 24.0 * gap)
    shape = where(gap < 3.0, (3.0 - gap + root) / (12.0 * gap), 2.0 / (root + gap - 3.0))
    for _ in range(3):  # the start is within 1.5%, and the error is squared each time
        tail, curvature = polygamma_tails(shape)
        shape /= 1.0 + (gap - tail) / (shape * curvature)
    p[SHAPE] = where(inside, shape, where(gap == gap, np.inf, np.nan))
    p[RATE], p[CURVATURE] = p[SHAPE] / mean[1], curvature
    return inside


@inline
def log_kernel(x: Cells, mean: Cells, c: Cells, p: Cells) -> Real:
    value = p[SHAPE] * (log(p[RATE]) + x[0]) - p[RATE] * x[1] - lgamma(p[SHAPE]) - x[0]
    return or_point_mass(value, p[SHAPE] == np.inf, x[1] == mean[1])


@inline
def precision(v: Cells, mean: Cells, c: Cells, p: Cells, out: Cells) -> None:
    relative = v[1] / mean[1]
    out[0] = (v[0] - relative) / p[CURVATURE]
    out[1] = (p[SHAPE] * relative - out[0]) / mean[1]


@inline
def draw(key: Word, n: Real, mean: Cells, c: Cells, p: Cells, y: Cells) -> None:
    value = exp(sampling.log_gamma(key, p[SHAPE]) - log(p[RATE]))
    y[0] = clamp_positive(where(p[SHAPE] < np.inf, value, mean[1]))


FAMILY = Family(
    layout=plain(2),
    solved=3,
    cost=10.0,
    rejects=not_positive,
    statistic=statistic,
    solve=solve,
    log_kernel=log_kernel,
    precision=precision,
    draw=draw,
)
