"""Positive values whose logarithms are Gaussian."""

from dataclasses import replace

from ..jit import inline
from ..simd import Cells, Real, Word, exp, log, spread
from . import gaussian
from .base import clamp_positive, not_positive


@inline
def statistic(y: Cells, c: Cells, x: Cells) -> Real:
    x[0], x[1] = log(y[0]), 0.0
    return spread(1.0, y[0])


@inline
def log_base(y: Cells, n: Real, c: Cells) -> Real:
    return gaussian.log_base(y, n, c) - log(y[0])


@inline
def draw(key: Word, n: Real, mean: Cells, c: Cells, p: Cells, y: Cells) -> None:
    gaussian.draw(key, n, mean, c, p, y)
    y[0] = clamp_positive(exp(y[0]))


FAMILY = replace(
    gaussian.FAMILY, rejects=not_positive, statistic=statistic, log_base=log_base, draw=draw
)
