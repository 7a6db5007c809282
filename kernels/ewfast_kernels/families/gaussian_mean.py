"""A Gaussian with a moving mean. The constant is its variance."""

import numpy as np

from .. import sampling
from ..jit import inline
from ..simd import Cells, Mask, Real, Word, log, log1p, sqrt, where
from ..special import LOG_2PI
from .base import LARGEST, Family


@inline
def rejects(y: Cells, n: Real, c: Cells) -> Mask:
    return abs(y[0]) > LARGEST


@inline
def solve(mean: Cells, c: Cells, p: Cells) -> Mask:
    p[0] = mean[0]
    return mean[0] == mean[0]


@inline
def log_kernel(x: Cells, mean: Cells, c: Cells, p: Cells) -> Real:
    error = x[0] - mean[0]
    return error * error * (-0.5 / c[0])


@inline
def log_base(y: Cells, n: Real, c: Cells) -> Real:
    return -0.5 * (LOG_2PI + log(c[0]))


@inline
def precision(v: Cells, mean: Cells, c: Cells, p: Cells, out: Cells) -> None:
    out[0] = v[0] * (1.0 / c[0])


@inline
def draw(key: Word, n: Real, mean: Cells, c: Cells, p: Cells, y: Cells) -> None:
    y[0] = mean[0] + sqrt(c[0]) * sampling.normal(key)


@inline
def log_marginal(x: Cells, n: Real, mean: Cells, size: Real, c: Cells) -> Real:
    value = log_kernel(x, mean, c, mean) * size / (size + 1.0) - 0.5 * log1p(1.0 / size)
    return where(size > 0.0, value, np.nan)


@inline
def constant_score(
    x: Cells, n: Real, mean: Cells, c: Cells, score: Cells, information: Cells
) -> None:
    score[0] = -0.5 - log_kernel(x, mean, c, mean)
    # Halfway between the expected and the observed one, a scoring step is nearly exact.
    information[0] = 0.5 + 0.5 * score[0]


FAMILY = Family(
    constants=1,
    rejects=rejects,
    solve=solve,
    log_kernel=log_kernel,
    log_base=log_base,
    precision=precision,
    draw=draw,
    log_marginal=log_marginal,
    constant_score=constant_score,
)
