"""A Gaussian vector with a moving mean and covariance. p holds the Cholesky factor, by rows."""

from functools import cache

from .. import sampling
from ..jit import inline
from ..moments import central
from ..simd import Cells, Mask, Real, Word, copy, fill, local, log, skip, spread, sqrt, where
from ..special import LOG_2PI
from .base import LARGEST_ROOT, Family, clamp, or_point_mass

_SINGULAR = 1e-13  # of a variance: what is left of it given earlier components is only noise


@cache
def family(k: int) -> Family:
    square = k * k

    @inline
    def rejects(y: Cells, n: Real, c: Cells) -> Mask:
        outside = abs(y[0]) > LARGEST_ROOT
        for i in range(1, k):
            outside |= abs(y[i]) > LARGEST_ROOT
        return outside

    @inline
    def statistic(y: Cells, c: Cells, x: Cells) -> Real:
        copy(y, x, k)
        fill(skip(x, k), spread(0.0, y[0]), square)
        return spread(1.0, y[0])

    @inline
    def solve(mean: Cells, c: Cells, p: Cells) -> Mask:
        """The factor's reciprocal diagonal follows it, with 0 where it is singular."""
        inside = mean[0] == mean[0]
        for i in range(k):
            for j in range(i + 1):
                rest = mean[k + i * k + j]
                for m in range(j):
                    rest -= p[i * k + m] * p[j * k + m]
                if j == i:
                    free = rest > _SINGULAR * mean[k + i * k + i]
                    p[square + i] = where(free, 1.0 / sqrt(rest), 0.0)
                    inside &= free
                p[i * k + j] = rest * p[square + j]
        return inside

    @inline
    def whiten(p: Cells, v: Cells, stride: int) -> None:
        """v ← L⁻¹v."""
        for i in range(k):
            rest = v[i * stride]
            for j in range(i):
                rest -= p[i * k + j] * v[j * stride]
            v[i * stride] = rest * p[square + i]

    @inline
    def divide(p: Cells, v: Cells, stride: int) -> None:
        """v ← Σ⁻¹v."""
        whiten(p, v, stride)
        for i in range(k - 1, -1, -1):
            rest = v[i * stride]
            for j in range(i + 1, k):
                rest -= p[j * k + i] * v[j * stride]
            v[i * stride] = rest * p[square + i]

    @inline
    def log_kernel(x: Cells, mean: Cells, c: Cells, p: Cells) -> Real:
        error = local(x, k)
        for i in range(k):
            error[i] = x[i] - mean[i]
        whiten(p, error, 1)
        value, inside, on_plane = spread(0.0, x[0]), x[0] == x[0], x[0] == x[0]
        for i in range(k):
            value += log(p[square + i]) - 0.5 * error[i] * error[i]
            rest = x[i] - mean[i]
            for j in range(i):
                rest -= p[i * k + j] * error[j]
            inside &= p[square + i] > 0.0
            on_plane &= (p[square + i] > 0.0) | (rest * rest <= _SINGULAR * mean[k + i * k + i])
        return or_point_mass(value + 0.0 * mean[0], ~inside & (mean[0] == mean[0]), on_plane)

    @inline
    def log_base(y: Cells, n: Real, c: Cells) -> Real:
        return spread(-0.5 * k * LOG_2PI, n)

    @inline
    def precision(v: Cells, mean: Cells, c: Cells, p: Cells, out: Cells) -> None:
        copy(v, out, k)
        for i in range(k, k + square):
            out[i] = 0.5 * v[i]
        for i in range(2 * k + 1):  # the mean, then the matrix from the right and from the left
            start, stride = (i * k, 1) if i <= k else (i - 1, k)
            divide(p, skip(out, start), stride)

    @inline
    def draw(key: Word, n: Real, mean: Cells, c: Cells, p: Cells, y: Cells) -> None:
        for i in range(k):
            y[i] = sampling.normal(sampling.split(key, i))
        for i in range(k - 1, -1, -1):
            value = mean[i]
            for j in range(i + 1):
                value += p[i * k + j] * y[j]
            y[i] = clamp(value, -LARGEST_ROOT, LARGEST_ROOT)

    return Family(
        layout=central(k),
        inputs=k,
        solved=square + k,
        cost=0.1 * k**3 + square,
        rejects=rejects,
        statistic=statistic,
        solve=solve,
        log_kernel=log_kernel,
        log_base=log_base,
        precision=precision,
        draw=draw,
    )
