"""Weighted least squares, one row at a time, by Givens rotations without square roots.

XᵀWX is held as UᵀDU, with U unit upper triangular, so its condition number is never squared and
rows of very different weights keep their accuracy. For each of the p covariates a factor has a
PIVOT (its entry of D), the SCALE against which that is judged, and the rest of its row of U, which
ends in the response. It works on lanes and on plain arrays.

After those comes an origin. With an intercept in front, the other covariates are measured from
the latest row. One that has long been constant, such as a step dummy, is then exactly 0, and its
faint difference from the intercept is not lost in rounding.
"""

import numpy as np

from .jit import inline
from .simd import Cells, Mask, Real, maximum, skip, where

PIVOT, SCALE, UPPER = range(3)
COLLINEAR = 1e-12  # the least share of a covariate's sum of squares that must be its own
_ROUNDING = 1e-13
_TINY = 1e-290


@inline
def factor_width(p: int) -> int:
    return p * (p + 7) // 2


@inline
def _move_origin(moves: Mask, target: Cells, sizes: Cells, p: int, factor: Cells) -> None:
    """`sizes` gets the magnitude of what moved, which bounds the rounding."""
    at = factor_width(p) - p
    for k in range(1, p):
        change = where(moves, target[k] - factor[at + k], 0.0)
        factor[at + k] = where(moves, target[k], factor[at + k])
        factor[UPPER + k - 1] -= change
        sizes[k] = where(change != 0.0, maximum(abs(target[k]), abs(change)), 0.0)


@inline
def absorb(weight: Real, row: Cells, sizes: Cells, p: int, factor: Cells) -> None:
    """Add a row of p covariates and the response. `row` and `sizes` are overwritten."""
    at, centred = factor_width(p) - p, row[0] == 1.0
    _move_origin(centred, row, sizes, p, factor)
    sizes[0] = abs(row[0])
    for k in range(1, p):
        shift = row[0] * factor[at + k]
        sizes[k] = where(centred, sizes[k], maximum(abs(row[k]), abs(shift)))
        row[k] -= shift
    _rotate(weight, row, sizes, p, factor)


@inline
def _rotate(weight: Real, row: Cells, sizes: Cells, p: int, factor: Cells) -> None:
    """Add a row that is measured from the origin. `sizes` is the largest term in each entry."""
    at = 0
    for k in range(p):
        # A row that repeats earlier ones must not gain rank by rounding.
        x = where(abs(row[k]) > _ROUNDING * sizes[k], row[k], 0.0)
        old, added = factor[at + PIVOT], weight * x * x
        rotates, inverse = (old + added > _TINY) & (weight * x != 0.0), 1.0 / (old + added)
        keep, gain = where(rotates, old * inverse, 1.0), where(rotates, weight * x * inverse, 0.0)
        factor[at + PIVOT] = where(rotates, old + added, old)
        factor[at + SCALE] += weight * sizes[k] * sizes[k]
        at += UPPER
        for j in range(k + 1, p + 1):
            upper = factor[at]
            factor[at] = keep * upper + gain * row[j]
            row[j] -= x * upper
            if j < p:
                sizes[j] = maximum(sizes[j], sizes[k] * abs(upper))
            at += 1
        weight *= keep


@inline
def discount(decay: Real, p: int, factor: Cells) -> None:
    at = 0
    for k in range(p):
        factor[at + PIVOT] *= decay
        factor[at + SCALE] *= decay
        at += UPPER + p - k


@inline
def merge(other: Cells, decay: Real, row: Cells, sizes: Cells, p: int, factor: Cells) -> None:
    """Add the rows of another factor, discounted by `decay`."""
    at = 0
    _move_origin(other[PIVOT] > 0.0, skip(other, factor_width(p) - p), sizes, p, factor)
    for k in range(p):
        for j in range(p + 1):
            if j > k:
                row[j] = other[at + UPPER + j - k - 1]
            else:
                row[j] = 1.0 * (j == k)
        for j in range(p):
            sizes[j] = maximum(sizes[j], abs(row[j])) if k == 0 < j else abs(row[j])
        _rotate(decay * other[at + PIVOT], row, sizes, p, factor)
        factor[at + SCALE] += decay * other[at + SCALE]
        at += UPPER + p - k


@inline
def solve(factor: Cells, p: int, coef: Cells) -> None:
    """Write the coefficients, or NaN for all if the rows do not determine them."""
    origin = factor_width(p) - p
    at, determined = origin, factor[PIVOT] >= 0.0
    for k in range(p - 1, -1, -1):
        at -= UPPER + p - k
        # Near underflow, rows that matter to this pivot have been passed over.
        determined &= factor[at + PIVOT] > maximum(COLLINEAR * factor[at + SCALE], 1e-250)
        value = factor[at + UPPER + p - k - 1]
        for j in range(k + 1, p):
            value -= factor[at + UPPER + j - k - 1] * coef[j]
        coef[k] = value
    for k in range(1, p):
        coef[0] -= factor[origin + k] * coef[k]
    for k in range(p):
        coef[k] = where(determined, coef[k], np.nan)
