"""The components of a Gaussian vector, each with its own law and no regard to their covariances.

Their means and variances follow the same recursion as the whole vector's, at a cost of k a step.
The sum of their log densities is a composite likelihood of its dynamics. p holds each component's
precision, or 0 if it has no variance, and then the logarithm of that variance.
"""

from dataclasses import replace
from functools import cache

import numpy as np

from .. import sampling
from ..jit import inline
from ..moments import diagonal
from ..simd import Cells, Mask, Real, Word, copy, fill, log, skip, spread, sqrt, where
from . import multivariate_gaussian, spreads
from .base import LARGEST_ROOT, Family, clamp


@cache
def family(k: int) -> Family:
    """k may be `Open`."""

    @inline
    def statistic(y: Cells, c: Cells, x: Cells) -> Real:
        copy(y, x, k)
        fill(skip(x, k), spread(0.0, y[0]), k)
        return spread(1.0, y[0])

    @inline
    def solve(mean: Cells, c: Cells, p: Cells) -> Mask:
        inside = mean[0] == mean[0]
        for i in range(k):
            variance = mean[k + i]
            p[i] = where(variance > 0.0, 1.0 / variance, 0.0)
            p[k + i] = log(where(variance > 0.0, variance, 1.0))
            inside &= variance > 0.0
        return inside

    @inline
    def log_kernel(x: Cells, mean: Cells, c: Cells, p: Cells) -> Real:
        """A component that has never changed says nothing, so long as it stays."""
        total = spread(0.0, x[0])
        for i in range(k):
            error = x[i] - mean[i]
            total += where((p[i] == 0.0) & (error != 0.0), np.inf, p[k + i] + p[i] * error * error)
        return -0.5 * total

    @inline
    def precision(v: Cells, mean: Cells, c: Cells, p: Cells, out: Cells) -> None:
        for i in range(k):
            out[i], out[k + i] = v[i] * p[i], 0.5 * v[k + i] * p[i] * p[i]

    @inline
    def draw(key: Word, n: Real, mean: Cells, c: Cells, p: Cells, y: Cells) -> None:
        """The same noise for all, which gives each its right law and costs one draw."""
        noise = sampling.normal(key)
        for i in range(k):
            y[i] = clamp(mean[i] + sqrt(mean[k + i]) * noise, -LARGEST_ROOT, LARGEST_ROOT)

    return replace(
        multivariate_gaussian.family(k),
        layout=diagonal(k),
        solved=2 * k,
        fewest=2,
        cost=4.0 * k,
        statistic=statistic,
        solve=solve,
        log_kernel=log_kernel,
        precision=precision,
        draw=draw,
    )


@cache
def student(k: int) -> spreads.Spread:
    """In place of q and m, its errors are the components' averages of z² and of |z|."""

    @inline
    def errors(y: Cells, x: Cells, n: Real, mean: Cells, c: Cells, s: Cells, out: Cells) -> None:
        count = squares = roots = spread(0.0, n)
        for i in range(k):
            z = where(mean[k + i] > 0.0, abs(x[i] - mean[i]) / sqrt(mean[k + i]), 0.0)
            count += where(mean[k + i] > 0.0, 1.0, 0.0)
            squares, roots = squares + z * z, roots + z
        out[0], out[1] = squares / count, roots / count

    loosen = spreads.scale_cells(k, 2 * k)
    return spreads.scaled(family(k), loosen, k, True)._replace(errors=errors)
