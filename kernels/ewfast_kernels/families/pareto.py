"""Power-law tails: log(y/scale) is exponential. The constant is the scale."""

from dataclasses import replace

from ..jit import inline
from ..simd import Cells, Mask, Real, Word, any_of, exp, log, minimum, spread
from . import exponential
from .base import LARGEST


@inline
def rejects(y: Cells, n: Real, c: Cells) -> Mask:
    return (y[0] < c[0]) | (y[0] > LARGEST * c[0])


@inline
def statistic(y: Cells, c: Cells, x: Cells) -> Real:
    x[0] = log(y[0] / c[0] if any_of(c[0] != 1.0) else y[0])
    return spread(1.0, y[0])


@inline
def log_base(y: Cells, n: Real, c: Cells) -> Real:
    return -log(y[0])


@inline
def draw(key: Word, n: Real, mean: Cells, c: Cells, p: Cells, y: Cells) -> None:
    exponential.draw(key, n, mean, c, p, y)
    y[0] = minimum(c[0] * minimum(exp(y[0]), LARGEST), LARGEST)


FAMILY = replace(
    exponential.FAMILY,
    constants=1,
    rejects=rejects,
    statistic=statistic,
    log_base=log_base,
    draw=draw,
)
