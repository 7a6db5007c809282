"""Stepwise selection of outliers. All that are chosen, and the anchor, are estimated jointly.

Every candidate is kept orthogonal to those chosen, so its t value is the one that it would have
in the joint regression. Choosing one costs four passes over the series.
"""

import math
from typing import NamedTuple

import numpy as np

from ..jit import inline, kernel
from ..stages.rows import SIZE, VALUE
from .filters import (
    ADDITIVE,
    COUNT,
    FILTER_ROWS,
    LEVEL_SHIFT,
    N_KINDS,
    PRECISION,
    SKEW,
    correlate,
    cumulants,
    linearise,
    respond,
)

FEWEST = 10  # residuals in a series that is searched
# A series' settings. The variance is LINEAR·mean + SQUARE·mean², or constant if both are 0.
RATE, SHARE, ANCHOR, THRESHOLD, LINEAR, SQUARE = range(6)
KIND, POSITION, EFFECT, T_VALUE, OUTLIER_WIDTH = range(5)
N_FOUND, MOVE, CUT_SHORT, REPORT_WIDTH = range(4)
ROWS_PER_OUTLIER = 4  # at the least
# Per candidate: its inner product with the residuals, its variance alone and given those chosen,
# its skewness, whether it has had its turn, and room for pulses and for more inner products.
_SCORE, _ALONE, _GIVEN, _SKEWNESS, _TRIED, _PULSES, _CROSS, _PLANES = range(8)
_DATA, _RAW, _RESIDUAL = range(3)


class _Search(NamedTuple):
    f: np.ndarray
    decay: float
    steps: np.ndarray  # the data, and their residuals before and after the outliers' effects
    response: np.ndarray
    candidates: np.ndarray
    chosen: np.ndarray
    inverse: np.ndarray  # of the chosen ones' information
    column: np.ndarray


@inline
def _place(s: _Search, number: int) -> tuple[int, int]:
    return int(s.chosen[number, KIND]), int(s.chosen[number, POSITION])


@kernel
def _combine(s: _Search, first: int, stop: int, sizes: np.ndarray) -> None:
    """The response to some chosen outliers, at these sizes."""
    pulses = s.candidates[_PULSES]
    for number in range(first, stop):
        pulses[_place(s, number)] = sizes[number]
    respond(s.f, s.decay, pulses, s.response)
    for number in range(first, stop):
        pulses[_place(s, number)] = 0.0


@kernel
def _include(s: _Search, count: int) -> None:
    """Extend the regression on the first `count` chosen outliers by the next."""
    cross, u = s.candidates[_CROSS], s.column
    kind, position = _place(s, count)
    u[count] = 1.0
    for first in range(count, -1, -max(count, 1)):  # it alone, then less its fit by the others
        _combine(s, first, count + 1, u)
        correlate(s.f, s.decay, s.response[1], cross)
        for i in range(first):
            u[i] = 0.0
            for j in range(first):
                u[i] -= s.inverse[i, j] * cross[_place(s, j)]
    variance = cross[kind, position]
    size = s.candidates[_SCORE, kind, position] / variance
    s.chosen[count, EFFECT] = 0.0
    for i in range(count + 1):
        s.inverse[count, i] = s.inverse[i, count] = 0.0
    for i in range(count + 1):
        s.chosen[i, EFFECT] += size * u[i]
        for j in range(count + 1):
            s.inverse[i, j] += u[i] * u[j] / variance
    for t in range(s.f.shape[1]):
        s.steps[_RESIDUAL, t] -= size * s.response[1, t]
        for k in range(N_KINDS):
            s.candidates[_SCORE, k, t] -= size * cross[k, t]
            s.candidates[_GIVEN, k, t] -= cross[k, t] * (cross[k, t] / variance)


@kernel
def _refit(s: _Search, count: int, fixed: int, linear: float, square: float) -> None:
    """Weigh each residual by the variance at its expected value, and solve afresh."""
    f, expected, n = s.f, s.response[0], s.f.shape[1]
    for t in range(n):
        expected[t] = s.steps[_DATA, t] - s.steps[_RESIDUAL, t]
    for number in range(fixed, count):  # nothing foretold an outlier at its own step
        expected[_place(s, number)[1]] -= s.chosen[number, EFFECT]
    size = typical = 0.0
    for t in range(n):
        size, typical = size + f[COUNT, t], typical + f[COUNT, t] * expected[t]
    # A mean at the edge would make every step impossible, so it stays half a count away or more.
    highest = -linear / square if square < 0.0 else np.inf
    margin = max(0.01 * min(typical / size, highest - typical / size), 1e-12)
    margin = min(max(margin, 0.5 * linear / size), 0.5 * highest)
    for t in range(n):
        mean = min(max(expected[t], margin), highest - margin)
        variance = mean * (linear + square * mean) if linear or square else 1.0
        f[PRECISION, t] = f[COUNT, t] / variance
        f[SKEW, t] = f[PRECISION, t] * (linear + 2.0 * square * mean) / variance
        s.steps[_RESIDUAL, t] = s.steps[_RAW, t]
    cumulants(f, s.decay, s.candidates[_ALONE], s.candidates[_SKEWNESS])
    for k in range(N_KINDS):
        for t in range(n):
            s.candidates[_GIVEN, k, t] = s.candidates[_ALONE, k, t]
    correlate(f, s.decay, s.steps[_RAW], s.candidates[_SCORE])
    for number in range(count):
        _include(s, number)


@inline
def _normal_score(t: float, skewness: float, square: float) -> float:
    """The t value that a Gaussian would need to be as surprising as this skewed statistic.

    That is the root of the deviance of a gamma, or else a Poisson, with the same skewness.
    """
    u = t * skewness
    if not u > 1e-4:
        return t
    if square > 0.0:
        return t * math.sqrt(8.0 * (0.5 * u - math.log1p(0.5 * u))) / u
    return t * math.sqrt(2.0 * ((1.0 + u) * math.log1p(u) - u)) / u


@inline
def _skewness(s: _Search, place: tuple[int, int], variance: float) -> float:
    """A candidate's, once the others leave it `variance`: as for a contrast of two groups."""
    left = variance / s.candidates[_ALONE][place]
    return s.candidates[_SKEWNESS][place] * (2.0 * left - 1.0) / math.sqrt(left)


@inline
def _spread(s: _Search) -> tuple[float, float]:
    """The sums of the standardised residuals' squares and absolute values."""
    squares = sizes = 0.0
    for t in range(s.f.shape[1]):
        term = s.f[PRECISION, t] * s.steps[_RESIDUAL, t] ** 2
        squares, sizes = squares + term, sizes + math.sqrt(term)
    return squares, sizes


@kernel
def _best(
    s: _Search, n: int, count: int, least_sigma: float, threshold: float, square: float
) -> tuple[int, int]:
    """The kind and position of the significant candidate that explains most, or −1."""
    c, found, (squares, sizes) = s.candidates, (-1, -1), _spread(s)
    # The outliers still at large inflate this scale little.
    robust = math.sqrt(0.5 * math.pi / (n * (n - count))) * sizes
    # No candidate that explains less is significant.
    gain = min(robust**2, squares / (n - count - 1 + threshold**2))
    gain = threshold**2 * max(gain, least_sigma**2)
    for k in range(N_KINDS):
        for t in range(s.f.shape[1]):
            score, variance = c[_SCORE, k, t], c[_GIVEN, k, t]
            open_ = variance > 1e-8 * c[_ALONE, k, t] and not c[_TRIED, k, t]
            if open_ and score * score > gain * variance:
                effect = score / math.sqrt(variance)
                without = math.sqrt(max(squares - effect**2, 0.0) / (n - count - 1))
                sigma = max(min(robust, without), least_sigma)
                z = _normal_score(effect / sigma, sigma * _skewness(s, (k, t), variance), square)
                if abs(z) >= threshold:
                    gain, found = effect**2 * (1.0 + 1e-9), (k, t)
    return found


@kernel
def _prune(
    s: _Search, count: int, fixed: int, n: int, least_sigma: float, threshold: float, square: float
) -> int:
    """Find the joint t values, and drop the weakest while it is not significant."""
    squares, inverse, chosen = _spread(s)[0], s.inverse, s.chosen
    while True:
        sigma, weakest, least = max(math.sqrt(squares / (n - count)), least_sigma), -1, threshold
        for i in range(fixed, count):
            t = chosen[i, EFFECT] / (sigma * math.sqrt(inverse[i, i]))
            skewness = sigma * _skewness(s, _place(s, i), 1.0 / inverse[i, i])
            chosen[i, T_VALUE] = _normal_score(t, skewness, square)
            if abs(chosen[i, T_VALUE]) < least:
                weakest, least = i, abs(chosen[i, T_VALUE])
        if weakest < 0:
            return count
        squares += chosen[weakest, EFFECT] ** 2 / inverse[weakest, weakest]
        for i in range(count):
            if i != weakest:
                ratio = inverse[i, weakest] / inverse[weakest, weakest]
                chosen[i, EFFECT] -= ratio * chosen[weakest, EFFECT]
                for j in range(count):
                    inverse[i, j] -= ratio * inverse[weakest, j]
        count -= 1
        for j in range(OUTLIER_WIDTH):
            chosen[weakest, j] = chosen[count, j]
        for i in range(count):
            inverse[weakest, i] = inverse[i, weakest] = inverse[count, count if i == weakest else i]


@kernel
def _select(
    s: _Search, fixed: int, n: int, most: int, threshold: float, linear: float, square: float
) -> tuple[int, bool]:
    """Returns how many are chosen, and whether the search ended by itself within `most`."""
    gaussian, count, turns, least_sigma = not (linear or square), fixed, 0, 1.0
    if gaussian:  # residuals below this are rounding
        least_sigma = 0.0
        for t in range(s.f.shape[1]):
            least_sigma = max(least_sigma, 1e-12 * math.sqrt(s.f[COUNT, t]))
    while True:
        for _ in range(1 if gaussian else 3):
            _refit(s, count, fixed, linear, square)
        before, complete = count, True
        while True:
            kind, position = _best(s, n, count, least_sigma, threshold, square)
            if kind < 0:
                break
            if count == fixed + most or turns > 4 * most:
                complete = False
                break
            s.chosen[count, KIND], s.chosen[count, POSITION] = kind, position
            s.candidates[_TRIED, kind, position] = 1.0
            _include(s, count)
            count, turns = count + 1, turns + 1
            if kind == LEVEL_SHIFT and not gaussian:  # the variances have moved with the level
                break
        if gaussian or count == before:
            before, count = count, _prune(s, count, fixed, n, least_sigma, threshold, square)
            if count == before:
                return count, complete


@inline
def _clean(s: _Search, fixed: int, count: int, linear: float, square: float) -> float:
    """Leave the cleaned data in the response's first row, and return the total level shift."""
    shifts, remaining = s.candidates[_CROSS, LEVEL_SHIFT], 0.0
    shifts.fill(0.0)
    for number in range(fixed, count):
        kind, position = _place(s, number)
        s.column[number] = 0.0 if kind == LEVEL_SHIFT else s.chosen[number, EFFECT]
        shifts[position] += s.chosen[number, EFFECT] - s.column[number]
    _combine(s, fixed, count, s.column)
    lowest = 0.0 if linear or square else -np.inf
    highest = -linear / square if square < 0.0 else np.inf
    for t in range(len(shifts) - 1, -1, -1):
        value = s.steps[_DATA, t] - s.response[0, t]
        level, value = value - s.steps[_RESIDUAL, t], min(max(value, lowest), highest)
        # Toward an edge of the support the data are scaled, since clipping would bias them.
        edge = lowest if remaining < 0.0 else highest
        if remaining and abs(edge) < np.inf:
            room = abs(edge - level)
            value = edge + (value - edge) * max(1.0 - abs(remaining) / room, 0.0)
        else:
            value += remaining
        s.response[0, t] = value
        remaining += shifts[t]
    return remaining


@kernel
def _of_series(
    start: int,
    length: int,
    rows: np.ndarray,
    own: np.ndarray,
    allowed: np.ndarray,
    decay: float,
    most: int,
    binary: bool,
    cleaned: np.ndarray,
) -> tuple[np.ndarray, float, bool]:
    """A series' outliers, how far its anchor moves, and whether the search ended by itself.

    `cleaned` gets the statistic where it changes. It and the anchor are at the latest level.
    """
    f, anchored = np.zeros((FILTER_ROWS, length)), own[ANCHOR] == own[ANCHOR]
    linearise(rows, start, own[RATE], own[SHARE], anchored, f)
    n, unit, origin = 0, 0.0, own[ANCHOR]
    for t in range(length):
        n += f[COUNT, t] > 0.0
        if rows[SIZE, start + t] > 0.0:
            origin = rows[VALUE, start + t] if origin != origin else origin
            unit = max(unit, abs(rows[VALUE, start + t]))
    if n < FEWEST or unit == 0.0 or own[RATE] != own[RATE]:
        return np.zeros((0, OUTLIER_WIDTH)), 0.0, True

    most, fixed = min(most, n // ROWS_PER_OUTLIER), int(anchored)
    s = _Search(
        f,
        decay,
        np.zeros((3, length)),
        np.zeros((2, length)),
        np.zeros((_PLANES, N_KINDS, length)),
        np.zeros((most + 1, OUTLIER_WIDTH)),
        np.zeros((most + 1, most + 1)),
        np.zeros(most + 1),
    )
    pulses, first = s.candidates[_PULSES], True
    for t in range(length):
        seen = rows[SIZE, start + t] > 0.0
        s.steps[_DATA, t] = rows[VALUE, start + t] / unit
        pulses[ADDITIVE, t] = (rows[VALUE, start + t] - origin) / unit if seen else 0.0
        for kind in range(N_KINDS):
            s.candidates[_TRIED, kind, t] = not (seen and allowed[kind])
        if seen and first:  # a move of the anchor is a level shift here, and is no outlier
            s.chosen[0, KIND], s.chosen[0, POSITION] = LEVEL_SHIFT, t
            s.candidates[_TRIED, LEVEL_SHIFT, t], first = 1.0, False
    respond(f, decay, pulses, s.response)
    for t in range(length):
        s.steps[_RAW, t] = s.steps[_RESIDUAL, t] = s.response[1, t]
        pulses[ADDITIVE, t] = 0.0

    count, complete = _select(s, fixed, n, most, own[THRESHOLD], own[LINEAR] / unit, own[SQUARE])
    shift = _clean(s, fixed, count, own[LINEAR] / unit, own[SQUARE])
    carry = 0.0
    for t in range(length):
        if rows[SIZE, start + t] > 0.0 and s.response[0, t] != s.steps[_DATA, t]:
            cleaned[start + t] = unit * s.response[0, t]
            if binary:  # carrying the remainder on keeps the share of ones
                carry += cleaned[start + t]
                cleaned[start + t] = carry > 0.5
                carry -= cleaned[start + t]
    for number in range(count):
        s.chosen[number, EFFECT] *= unit
    return s.chosen[fixed:count], unit * shift + fixed * s.chosen[0, EFFECT], complete


@kernel
def find_outliers(
    first: int,
    stop: int,
    offsets: np.ndarray,
    rows: np.ndarray,
    settings: np.ndarray,
    allowed: np.ndarray,
    decay: float,
    most: int,
    binary: bool,
    cleaned: np.ndarray,
    table: np.ndarray,
    reports: np.ndarray,
) -> None:
    """Search the series that have a threshold. `table` has a row for every ROWS_PER_OUTLIER."""
    for series in range(first, stop):
        start, own, report = offsets[series], settings[series], reports[series]
        if own[THRESHOLD] < np.inf:
            found, report[MOVE], complete = _of_series(
                start, offsets[series + 1] - start, rows, own, allowed, decay, most, binary, cleaned
            )
            report[N_FOUND], report[CUT_SHORT] = len(found), not complete
            for number in range(len(found)):
                for k in range(OUTLIER_WIDTH):
                    table[start // ROWS_PER_OUTLIER + number, k] = found[number, k]
