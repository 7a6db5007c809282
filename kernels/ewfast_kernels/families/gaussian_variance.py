"""A zero-mean Gaussian with a moving variance."""

import math

import numpy as np

from .. import sampling
from ..jit import inline
from ..simd import Cells, Mask, Real, Word, log, log1p, spread, sqrt, where
from ..special import log_rising
from . import gaussian
from .base import LARGEST_ROOT, Family, clamp, factored, or_point_mass


@inline
def statistic(y: Cells, c: Cells, x: Cells) -> Real:
    x[0] = y[0] * y[0]
    return spread(1.0, y[0])


@inline
def solve(mean: Cells, c: Cells, p: Cells) -> Mask:
    p[0], p[1] = mean[0], 1.0 / mean[0]
    return mean[0] > 0.0


@inline
def _parts(x: Cells, mean: Cells, c: Cells, p: Cells) -> tuple[Real, Real]:
    return mean[0], -0.5 * x[0] * p[1]


@factored(-0.5, _parts)
@inline
def log_kernel(x: Cells, mean: Cells, c: Cells, p: Cells) -> Real:
    variance, rest = _parts(x, mean, c, p)
    return or_point_mass(rest - 0.5 * log(variance), p[1] == np.inf, x[0] == 0.0)


@inline
def precision(v: Cells, mean: Cells, c: Cells, p: Cells, out: Cells) -> None:
    out[0] = v[0] * p[1] * (0.5 * p[1])


@inline
def draw(key: Word, n: Real, mean: Cells, c: Cells, p: Cells, y: Cells) -> None:
    y[0] = clamp(sqrt(mean[0]) * sampling.normal(key), -LARGEST_ROOT, LARGEST_ROOT)


@inline
def log_marginal(x: Cells, n: Real, mean: Cells, size: Real, c: Cells) -> Real:
    total = size * mean[0]
    scale = log_rising(0.5 * size + 1.0, spread(0.5, size)) - 0.5 * (log(total) - math.log(2))
    value = scale - 0.5 * (size + 3.0) * log1p(x[0] / total)
    return where(size > 0.0, or_point_mass(value, total == 0.0, x[0] == 0.0), np.nan)


FAMILY = Family(
    solved=2,
    rejects=gaussian.rejects,
    statistic=statistic,
    solve=solve,
    log_kernel=log_kernel,
    log_base=gaussian.log_base,
    precision=precision,
    draw=draw,
    log_marginal=log_marginal,
)
