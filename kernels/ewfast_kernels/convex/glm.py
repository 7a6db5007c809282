"""Regression at every step, each search starting from the last one's solution."""

import math

import numpy as np

from ..jit import compact_kernel, inline, kernel
from ..least_squares import is_free
from ..simd import LANES, copy, fill
from ..stages.rows import KNOWN, SIZE, TIME, VALUE
from .newton import (
    COVARIATES,
    DOWN,
    FOUND,
    LIMIT,
    LOGIT,
    LOST,
    UNBOUNDED,
    UP,
    WORK_ROWS,
    Span,
    left_out,
    maximise,
    moments,
    set_aside,
)
from .windows import HIGH, LOW, MASS, MIDDLE, WHEN, nearest, weigh, widest

# After the covariates, a table has the anchor's masses per unit of size, the exposure, and the
# size of the latest observation (0 before the first).
_ANCHOR, _KNOWN, _LAST_SIZE = -4, -2, -1
_ROUGH, _CLOSE = 2e-2, 1e-4  # the last steps of the two searches
_INNER = 12.0  # the logarithm of the decay over the rows of the rough one


def table_rows(p: int) -> int:
    return COVARIATES + p + 4


@inline
def _dot(x: np.ndarray, row: int, coef: np.ndarray) -> float:
    value = 0.0
    for k in range(len(coef)):
        value += x[k, row] * coef[k]
    return value


@inline
def _inner(
    table: np.ndarray, low: int, middle: int, high: int, time: float, near: float, rate: float
) -> Span:
    """The part of a window that has nearly all its weight."""
    first, stop, reach = middle, middle, near + _INNER / rate
    while first > low and time - table[WHEN, first - 1] < reach:
        first = max(first - LANES, low)
    while stop < high and table[WHEN, stop] - time < reach:
        stop = min(stop + LANES, high)
    return low, first - low, stop - low


@kernel
def _search(
    warm: bool,
    link: int,
    table: np.ndarray,
    span: Span,
    inner: Span,
    work: np.ndarray,
    system: np.ndarray,
    step: np.ndarray,
    coef: np.ndarray,
    free: np.ndarray,
    spare: np.ndarray,
) -> int:
    """From `coef` if it is `warm`, and otherwise, or failing that, from 0."""
    if warm:
        if 3 * (inner[2] - inner[1]) < 2 * span[2]:
            # The rows that weigh most bring the search so close that one full pass ends it.
            copy(coef, spare, len(coef))
            if maximise(link, table, inner, work, system, step, coef, free, _ROUGH) != FOUND:
                copy(spare, coef, len(coef))
        status = maximise(link, table, span, work, system, step, coef, free, _CLOSE)
        # A row that is far off a warm start can look as if it said nothing.
        if status == UNBOUNDED or (status == FOUND and not left_out(span, work, free)):
            return status
    fill(coef, 0.0, len(coef))
    return maximise(link, table, span, work, system, step, coef, free, _CLOSE)


@kernel
def _limit(
    x: np.ndarray,
    table: np.ndarray,
    span: Span,
    work: np.ndarray,
    free: np.ndarray,
    gap: np.ndarray,
) -> float:
    """xᵀβ is ±∞ if it differs from a separated row's by an estimable amount, and else unknown."""
    for j in range(span[2] - 1, -1, -1):
        if work[LIMIT, j] != 0.0:
            for k in range(len(x)):
                gap[k] = x[k] - table[COVARIATES + k, span[0] + j]
            if not is_free(gap, len(x), free):
                return work[LIMIT, j]
    return np.nan


@compact_kernel
def pack_steps(
    first: int,
    stop: int,
    offsets: np.ndarray,
    rows: np.ndarray,
    table: np.ndarray,
    windows: np.ndarray,
    link: int,
    x: np.ndarray,
    data_weights: np.ndarray,
    anchors: np.ndarray,
    bounds: np.ndarray,
    own: np.ndarray,
) -> None:
    """Pack the observed steps and, with an anchor, the missing ones.

    `bounds` gets the columns from each series' first observation to its last, and `own` those of
    each step: one or none.
    """
    for series in range(first, stop):
        start, end, share = offsets[series], offsets[series + 1], data_weights[series]
        column, last_size, filler, anchor = start, 0.0, 0.0, anchors[series]
        bounds[series, 0], bounds[series, 1] = end, start
        for t in range(end - 1, start - 1, -1):
            filler = rows[SIZE, t] if rows[SIZE, t] > 0.0 else filler
        for t in range(start, end):
            own[t, 0] = column
            size, value, known = rows[SIZE, t], rows[VALUE, t], rows[KNOWN, t]
            if size > 0.0:
                last_size = filler = size
                bounds[series, 0], bounds[series, 1] = min(bounds[series, 0], column), column + 1
            eta = _dot(x, t, anchor) if share < 1.0 else 0.0
            drift = (1.0 - share) * (known if known == known else filler)
            if size > 0.0 or (drift > 0.0 and eta == eta):
                mean, rest, _ = moments(link, eta)
                table[WHEN, column] = rows[TIME, t]
                table[MASS + UP, column] = share * size * value + drift * mean
                failing = 1.0 - value if link == LOGIT else 1.0
                table[MASS + DOWN, column] = share * size * failing + drift * rest
                for k in range(len(x)):
                    table[COVARIATES + k, column] = x[k, t]
                table[_ANCHOR + UP, column], table[_ANCHOR + DOWN, column] = mean, rest
                table[_KNOWN, column], table[_LAST_SIZE, column] = known, last_size
                column += 1
            windows[t, MIDDLE] = own[t, 1] = column


@kernel
def regress(
    pieces: np.ndarray,
    rows: np.ndarray,
    table: np.ndarray,
    windows: np.ndarray,
    rates: np.ndarray,
    link: int,
    x: np.ndarray,
    data_weights: np.ndarray,
    anchors: np.ndarray,
    bounds: np.ndarray,
    own: np.ndarray,
    lag: int,
    out: np.ndarray,
) -> None:
    """Write the coefficients and then xᵀβ. `anchors` are NaN where there are none."""
    p = len(x)
    system, step, coef, spare = np.zeros((p, p + 1)), np.zeros(p), np.zeros(p), np.zeros(p)
    free, escape, row = np.zeros(2 * p), np.zeros(p), np.zeros(p)
    for piece in range(len(pieces)):
        series, start, stop = pieces[piece, 0], pieces[piece, 1], pieces[piece, 2]
        rate, share = rates[series], data_weights[series]
        first, last = bounds[series, 0], bounds[series, 1]
        work = np.zeros((WORK_ROWS, widest(windows, start, stop) + max(lag, 0) + 2 * LANES))
        status, solved, separated, span = LOST, -1, False, (0, 0, 0)
        for t in range(start, stop):
            low, middle, high = windows[t, LOW], windows[t, MIDDLE], windows[t, HIGH]
            # Beyond the observations, the anchor reaches only as far as this step.
            low, high = max(low, min(first, own[t, 0])), max(min(high, last), middle)
            empty = first >= last or (lag >= 0 and middle <= first)
            seen = middle
            if lag > 0 and share < 1.0:
                middle = high = own[t, 1]
            if empty:
                fill(free, 0.0, 2 * p)
                for k in range(p):
                    coef[k] = anchors[series, k]
            elif not (solved == high == middle and share == 1.0):
                time = rows[TIME, t]
                near = nearest(table, low, middle, high, time)
                weigh(table, low, high, time, near, rate, 2, work)
                for column in range(seen, middle):  # a predictor sees only their anchor
                    known, age = table[_KNOWN, column], time - near - table[WHEN, column]
                    size = known if known == known else table[_LAST_SIZE, seen - 1]
                    mass = (1.0 - share) * size * math.exp(-rate * age)
                    for side in range(2):
                        work[side, column - low] = mass * table[_ANCHOR + side, column]
                span = low, 0, high - low
                inner = _inner(table, low, middle, high, time, near, rate)
                if separated:  # most likely in the same direction as before
                    fill(work[LIMIT], 0.0, work.shape[1])
                    separated = set_aside(table, span, work, escape)
                for _ in range(p + 1):  # each separation takes a dimension from the rest
                    arrays = work, system, step, coef, free, spare
                    status = _search(status == FOUND, link, table, span, inner, *arrays)
                    if not (status == UNBOUNDED and set_aside(table, span, work, step)):
                        break
                    if not separated:
                        copy(step, escape, p)
                    separated = True
                if status != FOUND:
                    fill(coef, np.nan, p)
                solved = high if high == middle else -1
            for k in range(p):
                row[k], out[k, t] = x[k, t], np.nan if free[p + k] else coef[k]
            out[p, t] = _dot(x, t, coef)
            if is_free(row, p, free):
                limited = separated and status == FOUND
                out[p, t] = _limit(row, table, span, work, free, spare) if limited else np.nan
