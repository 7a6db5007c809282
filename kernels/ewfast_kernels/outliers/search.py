"""The search of each series, from its rows to its outliers, its cleaned data and its report."""

import math

import numpy as np

from ..jit import inline, kernel
from ..simd import fill
from ..stages.rows import SIZE, TIME, VALUE
from .filters import ADDITIVE, FILTER_ROWS, INNOVATIONAL, LEVEL_SHIFT, N_KINDS, linearise, respond
from .joint import AHEAD_WIDTH, CLOSED, N_PULSES, PLANES, SKEWNESS
from .noise import DATA, GAP, RAW, RESIDUAL, STEP_ROWS, deviance, spread
from .selection import (
    CUT_SHORT,
    GAVE_UP,
    ROWS_PER_OUTLIER,
    Search,
    fit,
    is_outlier,
    open_candidates,
    select,
    shifts_last,
    size_of,
    t_value,
)
from .symptoms import symptoms

FEWEST = 10  # observations in a series that is searched
# A series' settings. The variance is LINEAR·mean + SQUARE·mean², or constant if both are 0.
RATE, SHARE, ANCHOR, THRESHOLD, LINEAR, SQUARE = range(6)
KIND, POSITION, EFFECT, T_VALUE, OUTLIER_WIDTH = range(5)
# A series' report. Of its data: the observations; those that are not 0, or not at the top of the
# support; those that follow a 0 and are not 0; the first and last step with one; their range.
N_SEEN, N_INSIDE, N_RETURNS, FIRST, LAST, LOW, HIGH = range(7)
# Of its search: how it ended; the outliers found, and those listed; the largest |t|; the residuals'
# scale, mean skewness and deviance; the two `symptoms`; the mean of the cleaned statistic.
END, N_FOUND, N_LISTED, STRONGEST, SIGMA, SKEWED, DEVIANCE, SEASONAL, WANDERS, MEAN = range(7, 17)
REPORT_WIDTH = MEAN + 1
_LATE_STEPS, _LATE_SHARE = 8, 0.01  # the end of a series, whichever is longer
_PRECEDENTS = 3


@inline
def _describe(values: np.ndarray, sizes: np.ndarray, top: float, report: np.ndarray) -> None:
    n = zeros = tops = 0
    low, high, before = np.inf, -np.inf, 1.0
    for t in range(len(values)):
        if sizes[t] > 0.0:
            value = values[t]
            report[FIRST], report[LAST] = report[FIRST] if n else t, t
            report[N_RETURNS] += before == 0.0 and value != 0.0
            n, zeros, tops = n + 1, zeros + (value == 0.0), tops + (value >= top)
            low, high, before = min(low, value), max(high, value), value
    report[N_SEEN], report[N_INSIDE] = n, n - max(zeros, tops)
    report[LOW], report[HIGH] = low, high


@kernel
def _prepare(
    rows: np.ndarray,
    start: int,
    end: int,
    own: np.ndarray,
    decay: float,
    unit: float,
    report: np.ndarray,
) -> Search:
    values, sizes, times = rows[VALUE, start:end], rows[SIZE, start:end], rows[TIME, start:end]
    length, n, first = end - start, int(report[N_SEEN]), int(report[FIRST])
    anchored, span = own[ANCHOR] == own[ANCHOR], times[-1] - times[first]
    f, steps = np.zeros((FILTER_ROWS, length)), np.zeros((STEP_ROWS, length))
    linearise(rows, start, own[RATE], own[SHARE], anchored, f)
    origin, largest = own[ANCHOR] if anchored else values[first], 0.0
    centred, response = np.zeros((N_KINDS, length)), np.zeros((2, length))
    for t in range(first, length):
        if sizes[t] > 0.0:
            steps[DATA, t], centred[ADDITIVE, t] = values[t] / unit, (values[t] - origin) / unit
            largest = max(largest, sizes[t])
        if t > first and span > 0.0:
            steps[GAP, t - 1] = (times[t] - times[t - 1]) * n / span
    respond(f, decay, centred, response)
    rounding = 1e-12
    for t in range(length):
        steps[RAW, t] = steps[RESIDUAL, t] = response[1, t]
        rounding = max(rounding, 1e-10 * abs(response[1, t]))
    gaussian = not (own[LINEAR] or own[SQUARE])
    like_sales = gaussian and report[LOW] == 0.0
    return Search(
        f,
        steps,
        np.zeros((N_PULSES, length), np.int8),
        np.zeros((PLANES, N_PULSES, length)),
        np.zeros((length, N_PULSES, AHEAD_WIDTH)),
        np.zeros(1),
        decay,
        first,
        n - (not anchored),
        own[THRESHOLD],
        own[LINEAR] / unit,
        own[SQUARE],
        rounding * math.sqrt(largest) if gaussian else 1.0,  # at 1, the family's own variance
        like_sales and 4.0 * report[N_INSIDE] < 3.0 * n,
        like_sales and 5.0 * report[N_RETURNS] > report[N_INSIDE],
    )


@inline
def _list(s: Search, sigma: float, table: np.ndarray) -> None:
    number = 0
    for t in range(s.f.shape[1]):
        for kind in range(N_KINDS):
            if is_outlier(s, kind, t):
                row, number = table[number], number + 1
                row[KIND], row[POSITION] = kind, t
                row[EFFECT], row[T_VALUE] = size_of(s, kind, t), t_value(s, kind, t, sigma)


@inline
def _before_doubtful_end(table: np.ndarray, late: float) -> int:
    """How many outliers to keep. A level shift moves all before it, on few steps if it is `late`.

    So the end is left alone if another change overlaps that shift, or several as large have passed.
    """
    early = changes = precedents = 0
    shift = 0.0
    for row in table:
        early += row[POSITION] < late
        if row[POSITION] >= late:
            changes += row[KIND] != ADDITIVE
            shift += row[EFFECT] * (row[KIND] == LEVEL_SHIFT)
    for row in table[:early]:
        precedents += row[KIND] != LEVEL_SHIFT and row[EFFECT] / shift >= 1.0
    return early if shift and (changes > 1 or precedents >= _PRECEDENTS) else len(table)


@inline
def _keep_strongest(s: Search, table: np.ndarray, most: int) -> None:
    """Close the others. This spoils the table. A sort would take seconds to compile."""
    for _ in range(most):
        best = 0
        for number in range(len(table)):
            if abs(table[number, T_VALUE]) > abs(table[best, T_VALUE]):
                best = number
        table[best, T_VALUE] = 0.0
    for row in table:
        if row[T_VALUE]:
            s.marks[int(row[KIND]), int(row[POSITION])] = CLOSED


@kernel
def _clean(s: Search, table: np.ndarray, lowest: float) -> np.ndarray:
    """The data without the outliers, at the latest level."""
    n = s.f.shape[1]
    passing, shifts, response = np.zeros((N_KINDS, n)), np.zeros(n), np.zeros((2, n))
    for row in table:
        if row[KIND] == LEVEL_SHIFT:
            shifts[int(row[POSITION])] = row[EFFECT]
        else:
            passing[int(row[KIND]), int(row[POSITION])] = row[EFFECT]
    respond(s.f, s.decay, passing, response)
    highest, remaining = -s.linear / s.square if s.square < 0.0 else np.inf, 0.0
    for t in range(n - 1, -1, -1):
        value = s.steps[DATA, t] - response[0, t]
        level, value = value - s.steps[RESIDUAL, t], min(max(value, lowest), highest)
        # Toward an edge of the support the data are scaled, since clipping would bias them.
        edge = lowest if remaining < 0.0 else highest
        if remaining and abs(edge) < np.inf:
            room = abs(edge - level)
            value = edge + (value - edge) * max(1.0 - abs(remaining) / room, 0.0)
        else:
            value += remaining
        response[0, t] = value
        remaining += shifts[t]
    return response[0]


@kernel
def _of_series(
    s: Search,
    sizes: np.ndarray,
    unit: float,
    most: int,
    stop: np.ndarray,
    cleaned: np.ndarray,
    table: np.ndarray,
    report: np.ndarray,
) -> None:
    """`cleaned` gets the statistic where it changes."""
    count = found = 0
    for _ in range(2):
        count, found, report[END] = select(s, stop)
        if report[END] == GAVE_UP or report[LOW] < 0.0 or shifts_last(s):
            break
        for t in range(s.first + 1, len(sizes)):
            s.marks[LEVEL_SHIFT, t] = CLOSED
    report[N_FOUND], report[DEVIANCE] = found, deviance(s.f, s.steps, s.linear, s.square)
    if report[END] == GAVE_UP:
        return
    late = report[LAST] + 1.0 - max(_LATE_STEPS, _LATE_SHARE * s.n)
    for limited in range(2):  # the series is judged with all its outliers
        squares, _, floor = spread(s.f, s.steps, count, s.sparse)
        scale = math.sqrt(squares / (s.n - count))
        sigma = max(scale, floor, s.least_sigma)
        _list(s, sigma, table)
        if not limited:
            report[SIGMA], exact = sigma, scale < 0.5 * s.least_sigma
            report[SEASONAL], report[WANDERS] = symptoms(s.f, s.steps, sigma, exact)
            for row in table[:found]:
                report[STRONGEST] = max(report[STRONGEST], abs(row[T_VALUE]))
        if found <= most:
            break
        _keep_strongest(s, table[:found], most)
        count, found = fit(s, s.least_sigma)
    found = _before_doubtful_end(table[:found], late)
    if found < report[N_FOUND]:
        report[END] = CUT_SHORT

    # Gaussian data that touch 0 and never pass it are taken to have that edge too.
    lowest = 0.0 if s.linear or s.square or report[LOW] == 0.0 else -np.inf
    statistic, total, size = _clean(s, table[:found], lowest), 0.0, 0.0
    for t in range(len(sizes)):
        if sizes[t] > 0.0:
            total, size = total + sizes[t] * statistic[t], size + sizes[t]
            skewness = abs(s.pulses[SKEWNESS, INNOVATIONAL, t])
            report[SKEWED] += skewness / s.n if skewness == skewness else 0.0
            if statistic[t] != s.steps[DATA, t]:
                cleaned[t] = unit * statistic[t]
    report[N_LISTED], report[MEAN] = found, unit * total / size
    for row in table[:found]:
        row[EFFECT] *= unit


@inline
def _round_to_binary(shares: np.ndarray) -> None:
    """Carrying the remainder on keeps the share of ones."""
    carry = 0.0
    for t in range(len(shares)):
        if shares[t] == shares[t]:
            carry += shares[t]
            shares[t] = carry > 0.5
            carry -= shares[t]


@kernel
def find_outliers(
    first: int,
    last: int,
    offsets: np.ndarray,
    rows: np.ndarray,
    settings: np.ndarray,
    allowed: np.ndarray,
    decay: float,
    most: int,
    binary: bool,
    stop: np.ndarray,
    cleaned: np.ndarray,
    table: np.ndarray,
    reports: np.ndarray,
) -> None:
    """Search the series that have a threshold, unless `stop` is set.

    A series lists its outliers from row `offset // ROWS_PER_OUTLIER` of `table` on.
    """
    for series in range(first, last):
        start, end, own = offsets[series], offsets[series + 1], settings[series]
        if own[THRESHOLD] == np.inf or stop[0]:
            continue
        report, sizes = reports[series], rows[SIZE, start:end]
        fill(report, 0.0, REPORT_WIDTH)
        top = -own[LINEAR] / own[SQUARE] if own[SQUARE] < 0.0 else np.inf
        _describe(rows[VALUE, start:end], sizes, top, report)
        report[END] = GAVE_UP
        if report[N_SEEN] >= FEWEST and report[LOW] < report[HIGH] and own[RATE] == own[RATE]:
            unit, listed = max(-report[LOW], report[HIGH]), table[start // ROWS_PER_OUTLIER :]
            s = _prepare(rows, start, end, own, decay, unit, report)
            open_candidates(s, sizes, allowed, own[ANCHOR] == own[ANCHOR])
            _of_series(s, sizes, unit, most, stop, cleaned[start:end], listed, report)
            if binary:
                _round_to_binary(cleaned[start:end])
