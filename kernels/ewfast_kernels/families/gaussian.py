"""A Gaussian with a moving mean and variance."""

import numpy as np

from .. import sampling
from ..jit import inline
from ..moments import central
from ..simd import Cells, Mask, Real, Word, log, spread, sqrt
from ..special import LOG_2PI
from .base import LARGEST_ROOT, Family, clamp, factored, or_point_mass


@inline
def rejects(y: Cells, n: Real, c: Cells) -> Mask:
    return abs(y[0]) > LARGEST_ROOT


@inline
def statistic(y: Cells, c: Cells, x: Cells) -> Real:
    x[0], x[1] = y[0], 0.0
    return spread(1.0, y[0])


@inline
def solve(mean: Cells, c: Cells, p: Cells) -> Mask:
    p[0], p[1], p[2] = mean[0], mean[1], 1.0 / mean[1]
    return mean[1] > 0.0


@inline
def _parts(x: Cells, mean: Cells, c: Cells, p: Cells) -> tuple[Real, Real]:
    error = x[0] - mean[0]
    return mean[1], -0.5 * (error * error * p[2])


@factored(-0.5, _parts)
@inline
def log_kernel(x: Cells, mean: Cells, c: Cells, p: Cells) -> Real:
    variance, rest = _parts(x, mean, c, p)
    return or_point_mass(rest - 0.5 * log(variance), p[2] == np.inf, x[0] == mean[0])


@inline
def log_base(y: Cells, n: Real, c: Cells) -> Real:
    return spread(-0.5 * LOG_2PI, n)


@inline
def precision(v: Cells, mean: Cells, c: Cells, p: Cells, out: Cells) -> None:
    out[0], out[1] = v[0] * p[2], v[1] * p[2] * (0.5 * p[2])


@inline
def draw(key: Word, n: Real, mean: Cells, c: Cells, p: Cells, y: Cells) -> None:
    y[0] = clamp(mean[0] + sqrt(mean[1]) * sampling.normal(key), -LARGEST_ROOT, LARGEST_ROOT)


FAMILY = Family(
    layout=central(1),
    solved=3,
    cost=2.0,
    rejects=rejects,
    statistic=statistic,
    solve=solve,
    log_kernel=log_kernel,
    log_base=log_base,
    precision=precision,
    draw=draw,
)
