"""Angles in radians. The statistic is (cos y, sin y)."""

import math

import numpy as np

from .. import sampling
from ..jit import inline
from ..moments import plain
from ..simd import Cells, Mask, Real, Word, any_of, atan2, log, sincos, spread, sqrt, where
from ..special import LOG_2PI, bessel_ratio, log_i0_scaled
from .base import ROUNDING, Family, or_point_mass

# Half a turn past [0, 2π], which leaves room for quantiles. Beyond it lie degrees or hours.
LARGEST_ANGLE = 3 * math.pi
DIRECTION, KAPPA, COS, SIN, ALONG, ACROSS = range(6)


@inline
def rejects(y: Cells, n: Real, c: Cells) -> Mask:
    return abs(y[0]) > LARGEST_ANGLE


@inline
def statistic(y: Cells, c: Cells, x: Cells) -> Real:
    x[1], x[0] = sincos(y[0])
    return spread(1.0, y[0])


@inline
def solve(mean: Cells, c: Cells, p: Cells) -> Mask:
    """Solve A(κ) = R by Newton's method on 1/(1 − A), which is nearly straight."""
    length = sqrt(mean[0] * mean[0] + mean[1] * mean[1])
    wanted = 1.0 - length
    inside, aimless = wanted > ROUNDING, length <= ROUNDING
    kappa = length * (2.0 - length * length) / (wanted * (1.0 + length))
    for _ in range(3):  # the start is within 7%
        scaled, gap, slope = bessel_ratio(kappa)
        excess = where(length < 0.5, scaled * kappa - length, wanted - gap)
        kappa -= excess * gap / (wanted * slope)
    p[DIRECTION] = where(aimless, np.nan, atan2(mean[1], mean[0]))
    p[KAPPA] = where(aimless, 0.0, where(wanted <= ROUNDING, np.inf, kappa))
    p[COS], p[SIN] = where(aimless, 1.0, mean[0] / length), where(aimless, 0.0, mean[1] / length)
    p[ALONG], p[ACROSS] = 1.0 / slope, 1.0 / scaled
    return inside


@inline
def log_kernel(x: Cells, mean: Cells, c: Cells, p: Cells) -> Real:
    east, north = x[0] - p[COS], x[1] - p[SIN]
    chord = east * east + north * north  # 2(1 − cos), without cancelling
    value = -0.5 * p[KAPPA] * chord - log_i0_scaled(p[KAPPA]) - LOG_2PI
    return or_point_mass(value, p[KAPPA] == np.inf, chord < ROUNDING * ROUNDING)


@inline
def precision(v: Cells, mean: Cells, c: Cells, p: Cells, out: Cells) -> None:
    along = (v[0] * p[COS] + v[1] * p[SIN]) * p[ALONG]
    across = (v[1] * p[COS] - v[0] * p[SIN]) * p[ACROSS]
    out[0], out[1] = along * p[COS] - across * p[SIN], along * p[SIN] + across * p[COS]


@inline
def draw(key: Word, n: Real, mean: Cells, c: Cells, p: Cells, y: Cells) -> None:
    """Rejection from a uniform, or from a Gaussian, since 1 − cos θ ≥ 2θ²/π²."""
    kappa = p[KAPPA]
    offset, pending, attempt = where(kappa == np.inf, 0.0, np.nan), kappa < np.inf, 0
    while any_of(pending):
        proposal = sampling.split(key, 2 * attempt)
        z = sampling.normal(proposal)
        flat = kappa < 0.5
        turns = where(flat, 2.0 * sampling.uniform(proposal) - 1.0, 0.5 * z / sqrt(kappa))
        half_sine = sincos(0.5 * math.pi * turns)[0]
        bound = where(flat, 0.0, 0.5 * z * z) - 2.0 * kappa * half_sine * half_sine
        under = log(sampling.uniform(sampling.split(key, 2 * attempt + 1))) < bound
        accept = pending & under & (abs(turns) < 1.0)
        offset = where(accept, math.pi * turns, offset)
        pending &= ~accept
        attempt += 1
    angle = where(kappa == 0.0, 0.0, p[DIRECTION]) + offset
    y[0] = where(abs(angle) > math.pi, angle - where(angle > 0.0, math.tau, -math.tau), angle)


FAMILY = Family(
    layout=plain(2),
    solved=6,
    cost=15.0,
    rejects=rejects,
    statistic=statistic,
    solve=solve,
    log_kernel=log_kernel,
    precision=precision,
    draw=draw,
)
