"""Weighted least squares, one row at a time, by Givens rotations without square roots.

XᵀWX is held as UᵀDU, with U unit upper triangular, so its condition number is never squared and
rows of very different weights keep their accuracy. For each of the p covariates a factor has a
PIVOT (its entry of D), the SCALE against which that is judged, and the rest of its row of U, which
ends in the response. It works on lanes and on plain arrays.

After those come each covariate's largest size so far, and an origin. With an intercept in front,
the other covariates are measured from the latest row. One that has long been constant, such as a
step dummy, is then exactly 0, and its faint difference from the intercept is not lost in rounding.

If the rows do not determine β, it can move along some v with Xv = 0. A coefficient or an xᵀβ is
estimable if no such move changes it. One v, an arbitrary mix, stands in for them all.
"""

import math

from .jit import inline
from .simd import Cells, Mask, Real, maximum, skip, spread, where

PIVOT, SCALE, UPPER = range(3)
COLLINEAR = 1e-12  # the least share of a covariate's sum of squares that must be its own
_ROUNDING, _NOISE = 1e-13, 1e-22  # of an entry; of such a share
_TINY, _LEAST_PIVOT = 1e-290, 1e-250  # near underflow, rows that matter have been passed over
_NOTICEABLE = 1e-10  # a move of xᵀβ, when v moves a covariate's own term by about 1


@inline
def factor_width(p: int) -> int:
    return p * (p + 9) // 2


@inline
def _has_own(factor: Cells, at: int, share: float) -> Mask:
    """Whether more than this share of a covariate's sum of squares is its own."""
    return factor[at + PIVOT] > maximum(share * factor[at + SCALE], _LEAST_PIVOT)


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
    for k in range(p):
        factor[at - p + k] = maximum(factor[at - p + k], abs(row[k]))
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
        factor[at + SCALE] += weight * sizes[k] * sizes[k]
        least = maximum(_NOISE * factor[at + SCALE], _TINY)
        rotates, inverse = (old + added > least) & (weight * x != 0.0), 1.0 / (old + added)
        keep, gain = where(rotates, old * inverse, 1.0), where(rotates, weight * x * inverse, 0.0)
        factor[at + PIVOT] = where(rotates, old + added, old)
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
    at, origin = 0, factor_width(p) - p
    for k in range(p):
        factor[origin - p + k] = maximum(factor[origin - p + k], other[origin - p + k])
        # Where the other rows are collinear, their scale comes first, to show rounding as such.
        factor[at + SCALE] += where(_has_own(other, at, COLLINEAR), 0.0, decay * other[at + SCALE])
        at += UPPER + p - k
    at = 0
    _move_origin(other[PIVOT] > 0.0, skip(other, origin), sizes, p, factor)
    for k in range(p):
        for j in range(p + 1):
            if j > k:
                row[j] = other[at + UPPER + j - k - 1]
            else:
                row[j] = 1.0 * (j == k)
        for j in range(p):
            sizes[j] = maximum(sizes[j], abs(row[j])) if k == 0 < j else abs(row[j])
        _rotate(decay * other[at + PIVOT], row, sizes, p, factor)
        factor[at + SCALE] += where(_has_own(other, at, COLLINEAR), decay * other[at + SCALE], 0.0)
        at += UPPER + p - k


@inline
def solve(factor: Cells, p: int, coef: Cells) -> Mask:
    """Write a solution, and return whether it is one of many."""
    origin = factor_width(p) - p
    at, unique = origin - p, factor[PIVOT] >= 0.0
    for k in range(p - 1, -1, -1):
        at -= UPPER + p - k
        unique &= _has_own(factor, at, COLLINEAR)
        value = factor[at + UPPER + p - k - 1]
        for j in range(k + 1, p):
            value -= factor[at + UPPER + j - k - 1] * coef[j]
        coef[k] = value
    for k in range(1, p):
        coef[0] -= factor[origin + k] * coef[k]
    return ~unique


@inline
def free_move(k: int, largest: Real) -> Real:
    """v for covariate k, of this largest size. No whole multiples of these cancel."""
    return (2.0 + math.sin(k * k + 1.0)) / maximum(largest, 1e-150)


@inline
def find_free(factor: Cells, p: int, free: Cells) -> None:
    """Write v, which is 0 if the solution is unique, and then 1 for each coefficient it moves."""
    origin = factor_width(p) - p
    at = largest = origin - p
    for k in range(p - 1, -1, -1):
        at -= UPPER + p - k
        value = spread(0.0, factor[PIVOT])
        for j in range(k + 1, p):
            value -= factor[at + UPPER + j - k - 1] * free[j]
        # Where covariates are nearly collinear, so may an estimable x be.
        length = where(_has_own(factor, at, _NOISE), math.sqrt(COLLINEAR), 1.0)
        free[k] = where(
            _has_own(factor, at, COLLINEAR), value, length * free_move(k, factor[largest + k])
        )
    for k in range(1, p):
        free[0] -= factor[origin + k] * free[k]
    for k in range(p):
        moved = abs(free[k]) * maximum(factor[largest + k], 1e-150)
        free[p + k] = where(moved > _NOTICEABLE, 1.0, 0.0)


@inline
def is_free(x: Cells, p: int, free: Cells) -> Mask:
    """Whether xᵀβ is not estimable."""
    move, terms = spread(0.0, x[0]), spread(1.0, x[0])
    for k in range(p):
        move += x[k] * free[k]
        terms += abs(x[k] * free[k])
    return abs(move) > _NOTICEABLE * terms
