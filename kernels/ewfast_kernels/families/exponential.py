"""Durations."""

import numpy as np

from .. import sampling
from ..jit import inline
from ..simd import Cells, Mask, Real, Word, log, log1p, minimum, where
from .base import LARGEST, Family, factored, negative, or_point_mass


@inline
def solve(mean: Cells, c: Cells, p: Cells) -> Mask:
    p[0] = 1.0 / abs(mean[0])
    return mean[0] > 0.0


@inline
def _parts(x: Cells, mean: Cells, c: Cells, p: Cells) -> tuple[Real, Real]:
    return mean[0], -x[0] * p[0]


@factored(-1.0, _parts)
@inline
def log_kernel(x: Cells, mean: Cells, c: Cells, p: Cells) -> Real:
    scale, rest = _parts(x, mean, c, p)
    return or_point_mass(rest - log(scale), p[0] == np.inf, x[0] == 0.0)


@inline
def precision(v: Cells, mean: Cells, c: Cells, p: Cells, out: Cells) -> None:
    out[0] = v[0] * p[0] * p[0]


@inline
def draw(key: Word, n: Real, mean: Cells, c: Cells, p: Cells, y: Cells) -> None:
    y[0] = minimum(mean[0] * -log(sampling.uniform(key)), LARGEST)


@inline
def log_marginal(x: Cells, n: Real, mean: Cells, size: Real, c: Cells) -> Real:
    total = size * mean[0]
    value = log1p(size) - log(total) - (size + 2.0) * log1p(x[0] / total)
    return where(size > 0.0, or_point_mass(value, total == 0.0, x[0] == 0.0), np.nan)


FAMILY = Family(
    rejects=negative,
    solve=solve,
    log_kernel=log_kernel,
    precision=precision,
    draw=draw,
    log_marginal=log_marginal,
)
