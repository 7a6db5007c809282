"""Which rows count at each step, and how much.

Steps that carry weight are packed side by side as the columns of a table, from their series'
offset on, so that a gap costs nothing. Step t sees columns LOW to MIDDLE, which are at or before
it, and MIDDLE to HIGH, which follow it.
"""

import math

import numpy as np

from ..jit import compact_kernel, inline
from ..simd import LANES, exp, minimum
from .vectors import columns

LOW, MIDDLE, HIGH = range(3)
WHEN, MASS = range(2)  # the first rows of a table; the others are the estimator's own
NEGLIGIBLE = 1e-12
_FORGOTTEN = 575.0  # a decay of 1e-250


@inline
def _share(table: np.ndarray, column: int, n_masses: int, kind: int) -> float:
    """A column's mass of one kind: each mass alone, then times the square of each covariate."""
    mass = table[MASS + kind % n_masses, column]
    if kind < n_masses:
        return mass
    return mass * table[MASS + n_masses + kind // n_masses - 1, column] ** 2


@inline
def _reach(
    table: np.ndarray,
    start: int,
    stop: int,
    way: int,
    rate: float,
    n_masses: int,
    sums: np.ndarray,
    held: np.ndarray,
    farthest: np.ndarray,
) -> None:
    """For each column from `start` to `stop`, the farthest one on its way there that still counts.

    What is dropped must be negligible in every kind of mass, so that a covariate that is rarely
    other than 0, or a rare success, keeps the rows that determine its coefficient. Likewise, what
    counted when a covariate last changed is `held`.
    """
    n_kinds, edge, oldest = sums.shape[1], start, start
    last, decay, kept_age, kept, faded = 0.0, 1.0, 0.0, 1.0, 1.0  # regular steps need no new exp
    for kind in range(n_kinds):
        sums[0, kind], sums[1, kind] = 0.0, 0.0
    for column in range(start, stop, way):
        elapsed = abs(table[WHEN, column] - table[WHEN, column - way]) if column != start else 0.0
        if elapsed != last:
            last, decay = elapsed, math.exp(-rate * elapsed)
        for kind in range(n_kinds):  # all the mass, and that which is dropped
            sums[0, kind] = decay * sums[0, kind] + _share(table, column, n_masses, kind)
            sums[1, kind] *= decay
        faded *= decay
        while edge != column:
            age = rate * abs(table[WHEN, column] - table[WHEN, edge])
            counts = False
            for kind in range(n_kinds):
                dropped = sums[1, kind] + faded * _share(table, edge, n_masses, kind)
                counts |= dropped > NEGLIGIBLE * sums[0, kind]
            if counts and age < _FORGOTTEN:
                break
            for kind in range(n_kinds):
                sums[1, kind] += faded * _share(table, edge, n_masses, kind)
            edge += way
            age = rate * abs(table[WHEN, column] - table[WHEN, edge])
            if age != kept_age:
                kept_age, kept = age, math.exp(-age)
            faded = kept
        while rate * abs(table[WHEN, column] - table[WHEN, oldest]) >= _FORGOTTEN:
            oldest += way
        farthest[column] = edge
        for k in range(len(held)):
            row = MASS + n_masses + k
            if column == start:
                held[k] = -1
            elif table[row, column] != table[row, column - way]:
                held[k] = edge
            if held[k] >= 0 and way * held[k] < way * farthest[column]:
                farthest[column] = way * max(way * held[k], way * oldest)


@compact_kernel
def find_windows(
    first: int,
    stop: int,
    offsets: np.ndarray,
    rates: np.ndarray,
    table: np.ndarray,
    n_masses: int,
    n_covariates: int,
    lag: int,
    windows: np.ndarray,
    farthest: np.ndarray,
) -> None:
    """Given each step's MIDDLE, find the rest for the data `lag` steps back, or all if it is −1.

    A regression's window is that of a column further out, as the nearest few cannot give it rank.
    """
    sums, held = np.empty((2, n_masses * (1 + n_covariates))), np.empty(n_covariates, np.int64)
    for series in range(first, stop):
        start, end = offsets[series], offsets[series + 1]
        packed = windows[end - 1, MIDDLE] if end > start else start
        for side in range(1 + (lag < 0)):
            origin, beyond = (packed - 1, start - 1) if side else (start, packed)
            _reach(
                table, origin, beyond, 1 - 2 * side, rates[series], n_masses, sums, held, farthest
            )
            for t in range(end - 1, start - 1, -1):
                if side == 0:
                    middle = windows[t - max(lag, 0), MIDDLE] if t - lag >= start else start
                    behind = middle - 1 - n_covariates
                    windows[t, LOW] = farthest[behind] if behind >= start else start
                    windows[t, MIDDLE], windows[t, HIGH] = middle, middle
                elif windows[t, MIDDLE] < packed:
                    windows[t, HIGH] = (
                        farthest[min(windows[t, MIDDLE] + n_covariates, packed - 1)] + 1
                    )


@inline
def nearest(table: np.ndarray, low: int, middle: int, high: int, time: float) -> float:
    """The time to the window's nearest column. Weights count from it, so they never all vanish."""
    before = time - table[WHEN, middle - 1] if middle > low else np.inf
    return min(before, table[WHEN, middle] - time) if high > middle else before


@inline
def weigh(
    table: np.ndarray,
    low: int,
    high: int,
    time: float,
    near: float,
    rate: float,
    n_masses: int,
    out: np.ndarray,
) -> None:
    """Write the window's discounted masses to the first rows of `out`, then a vector of zeros."""
    for start in range(low, high, LANES):
        source, target = columns(table, start), columns(out, start - low)
        decay = exp(minimum(rate * (near - abs(source[WHEN] - time)), 0.0))
        for k in range(n_masses):
            target[k] = decay * source[MASS + k]
    for k in range(n_masses):
        columns(out, high - low)[k] = 0.0


@inline
def widest(windows: np.ndarray, start: int, stop: int) -> int:
    width = 0
    for t in range(start, stop):
        width = max(width, windows[t, HIGH] - windows[t, LOW])
    return width
