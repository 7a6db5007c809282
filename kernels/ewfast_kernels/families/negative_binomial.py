"""Overdispersed counts: with exposure n, mean n·μ and size n·r. The constant is r."""

from .. import sampling
from ..jit import inline
from ..simd import Cells, Real, Word, exp, log1p, minimum, where, xlogy
from ..special import log_rising_excess, polygamma_tails
from . import poisson
from .base import LARGEST, Family, negative


@inline
def log_kernel(x: Cells, mean: Cells, c: Cells, p: Cells) -> Real:
    return xlogy(x[0], mean[0]) - (c[0] + x[0]) * log1p(mean[0] / c[0])


@inline
def log_base(y: Cells, n: Real, c: Cells) -> Real:
    return poisson.log_base(y, n, c) + log_rising_excess(n * c[0], y[0])


@inline
def precision(v: Cells, mean: Cells, c: Cells, p: Cells, out: Cells) -> None:
    out[0] = v[0] * where(mean[0] > 0.0, c[0] / (mean[0] * (c[0] + mean[0])), 0.0)


@inline
def draw(key: Word, n: Real, mean: Cells, c: Cells, p: Cells, y: Cells) -> None:
    rate = exp(sampling.log_gamma(sampling.split(key, 0), n * c[0])) * (mean[0] / c[0])
    y[0] = sampling.poisson(sampling.split(key, 1), where(n == 0.0, 0.0, minimum(rate, LARGEST)))


@inline
def constant_score(
    x: Cells, n: Real, mean: Cells, c: Cells, score: Cells, information: Cells
) -> None:
    size, surprise = n * c[0], (x[0] - mean[0]) / (c[0] + mean[0])
    tails = polygamma_tails(size)[0] - polygamma_tails(size + n * x[0])[0]
    score[0] = size * (tails + (log1p(surprise) - surprise))
    information[0] = score[0] * score[0]  # its expectation has no closed form


FAMILY = Family(
    constants=1,
    cost=6.0,
    rejects=negative,
    solve=poisson.solve,
    log_kernel=log_kernel,
    log_base=log_base,
    precision=precision,
    draw=draw,
    constant_score=constant_score,
)
