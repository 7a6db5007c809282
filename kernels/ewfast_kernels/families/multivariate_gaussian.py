"""A Gaussian vector with a moving mean and covariance. p holds the Cholesky factor, by columns."""

from functools import cache

from .. import sampling
from ..jit import inline
from ..moments import central
from ..simd import Cells, Mask, Real, Word, copy, dot, fill, local, log, skip, spread, sqrt, where
from ..simd.elementary import SMALLEST
from ..special import LOG_2PI
from .base import LARGEST_ROOT, Family, clamp, factored, or_point_mass

_SINGULAR = 1e-13  # of a variance: what is left of it given earlier components is only noise


# Whole rows and columns at a time, since such loops can be vectorised and a running sum cannot.


@inline
def _subtract(target: Cells, factor: Real, source: Cells, count: int) -> None:
    for i in range(count):
        target[i] -= factor * source[i]


@inline
def _scale(target: Cells, factor: Real, count: int) -> None:
    for i in range(count):
        target[i] *= factor


@cache
def family(k: int) -> Family:
    """k may be `Open`."""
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
        for j in range(k):
            column = skip(p, j * k + j)
            for i in range(k - j):
                column[i] = mean[k + j * k + j + i]
            for m in range(j):
                _subtract(column, p[m * k + j], skip(p, m * k + j), k - j)
            free = column[0] > _SINGULAR * mean[k + j * k + j]
            p[square + j] = reciprocal = where(free, 1.0 / sqrt(column[0]), 0.0)
            inside &= free
            _scale(column, reciprocal, k - j)
        return inside

    @inline
    def whiten(p: Cells, v: Cells, count: int) -> None:
        """v ← L⁻¹v, for a matrix v by rows, of `count` columns."""
        for i in range(k):
            for j in range(i):
                _subtract(skip(v, i * count), p[j * k + i], skip(v, j * count), count)
            _scale(skip(v, i * count), p[square + i], count)

    @inline
    def divide(p: Cells, v: Cells, count: int) -> None:
        """v ← Σ⁻¹v."""
        whiten(p, v, count)
        for i in range(k - 1, -1, -1):
            for j in range(i + 1, k):
                _subtract(skip(v, i * count), p[i * k + j], skip(v, j * count), count)
            _scale(skip(v, i * count), p[square + i], count)

    @inline
    def parts(x: Cells, mean: Cells, c: Cells, p: Cells) -> tuple[Real, Real]:
        error, factor = local(x, k), spread(1.0, x[0])
        for i in range(k):
            error[i] = x[i] - mean[i]
            factor = where(factor >= SMALLEST, factor * p[square + i], 0.0)  # or digits are lost
        whiten(p, error, 1)
        return factor, -0.5 * dot(error, error, k)

    @factored(1.0, parts)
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
                rest -= p[j * k + i] * error[j]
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
        divide(p, out, 1)
        matrix = skip(out, k)
        for _ in range(2):  # Σ⁻¹VΣ⁻¹, as twice V ← (Σ⁻¹V)ᵀ
            divide(p, matrix, k)
            for i in range(k):
                for j in range(i):
                    matrix[i * k + j], matrix[j * k + i] = matrix[j * k + i], matrix[i * k + j]

    @inline
    def draw(key: Word, n: Real, mean: Cells, c: Cells, p: Cells, y: Cells) -> None:
        for i in range(k):
            y[i] = sampling.normal(sampling.split(key, i))
        for i in range(k - 1, -1, -1):
            value = mean[i]
            for j in range(i + 1):
                value += p[j * k + i] * y[j]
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
