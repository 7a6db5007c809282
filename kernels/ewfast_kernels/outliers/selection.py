"""Stepwise selection of outliers, each judged by its t value in the joint regression.

A round adds, or drops, all the candidates that lie too far apart to affect each other. So a long
series takes about as many rounds as a short one, however many outliers it has.

At the first step, only a spike is an outlier. The other pulses are neither listed nor removed: a
level shift there moves the anchor, those that fade are a start away from it, and one is a trend.
"""

import math
from typing import NamedTuple

import numpy as np

from ..jit import inline, kernel
from .filters import (
    ADDITIVE,
    COUNT,
    INNOVATIONAL,
    LEVEL_SHIFT,
    N_KINDS,
    PRECISION,
    TEMPORARY,
    B,
    C,
    G,
    cumulants,
    flushed,
    kind_decay,
)
from .joint import (
    ALONE,
    CHOSEN,
    CLOSED,
    GIVEN,
    N_PULSES,
    OPEN,
    REDUNDANT,
    SCORE,
    SKEWNESS,
    TREND,
    estimate,
    look_ahead,
)
from .noise import (
    DATA,
    GAP,
    LOCAL,
    OWN,
    QUADRATIC,
    RAW,
    RESIDUAL,
    SHIFT,
    STANDARD,
    correlation,
    normal_score,
    spread,
    weigh,
)

ROWS_PER_OUTLIER = 4  # at the least
FINISHED, CUT_SHORT, GAVE_UP = range(3)
_MOST_ADDING_ROUNDS, _MOST_ROUNDS = 24, 80
_TIE = 1.0 + 1e-7  # the ratio of two sums of squares that differ only by rounding
_ASTRAY = 0.2  # of the level after the last shift
_FADED = 0.05  # of an innovation's size


class Search(NamedTuple):
    f: np.ndarray  # see `filters`
    steps: np.ndarray  # see `noise`
    marks: np.ndarray  # this and the next two: see `joint`
    pulses: np.ndarray
    ahead: np.ndarray
    zigzag: np.ndarray  # holds the residuals' lag-1 correlation, if it is clearly negative
    decay: float
    first: int  # the first step with a value
    n: int  # of residuals
    threshold: float
    linear: float  # the variance is linear·mean + square·mean², or constant if both are 0
    square: float
    least_sigma: float
    sparse: bool  # Gaussian, but never below 0 and often at it
    lumpy: bool  # Gaussian, but never below 0 and often back at it


@inline
def is_outlier(s: Search, kind: int, t: int) -> bool:
    return s.marks[kind, t] == CHOSEN and (t > s.first or kind == ADDITIVE)


@inline
def size_of(s: Search, kind: int, t: int) -> float:
    return s.pulses[SCORE, kind, t] / s.pulses[GIVEN, kind, t]


@kernel
def t_value(s: Search, kind: int, t: int, sigma: float) -> float:
    """As a normal score, and allowing for a zigzag in the residuals."""
    variance, alone = s.pulses[GIVEN, kind, t], s.pulses[ALONE, kind, t]
    skewness, quadratic = sigma * s.pulses[SKEWNESS, kind, t], s.steps[QUADRATIC, t]
    if s.lumpy:  # as if its sales were exponential
        skewness, quadratic = 2.0 * math.sqrt(s.f[PRECISION, t] / alone), 1.0
    # The other pulses change its skewness as they would that of a contrast of two groups.
    skewness *= (2.0 * variance / alone - 1.0) * math.sqrt(alone / variance)
    # To follow a trend, a model must follow the noise too, and its residuals then zigzag as a
    # spike's do. A pattern that begins (1, b) has its variance raised by 2ρ b / (1 + b²).
    b = min(kind_decay(kind, s.decay) - s.f[G, t], 0.0) if kind < INNOVATIONAL else 0.0
    variance *= 1.0 + 2.0 * s.zigzag[0] * b / (1.0 + b * b)
    plain = s.pulses[SCORE, kind, t] / (sigma * math.sqrt(variance))
    return normal_score(plain, skewness, quadratic, (sigma * s.steps[LOCAL, t]) ** 2)


@kernel
def _reweigh(s: Search, quiet: float) -> bool:
    changed = weigh(s.f, s.steps, s.linear, s.square, quiet)
    if changed:
        cumulants(s.f, s.decay, s.pulses[ALONE], s.pulses[SKEWNESS])
        total = 0.0
        for precision in s.f[PRECISION]:
            total += precision
        s.pulses[ALONE, TREND, s.first] = total  # about the least that it can be
    return changed


@kernel
def fit(s: Search, quiet: float) -> tuple[int, int]:
    """Estimate the chosen pulses. Returns their number, and how many of them are outliers."""
    f, steps, count, found = s.f, s.steps, 0, 0
    for again in range(2):  # the weights depend on the fit
        if again and not _reweigh(s, quiet):
            break
        look_ahead(f, steps[GAP], s.decay, steps[RAW], s.marks, s.pulses, s.ahead)
        estimate(f, steps[GAP], s.decay, steps[RAW], s.marks, s.pulses, s.ahead, steps[RESIDUAL])
        count = found = 0
        for t in range(f.shape[1]):
            root, steps[OWN, t], steps[SHIFT, t] = math.sqrt(f[PRECISION, t]), 0.0, 0.0
            steps[STANDARD, t] = root * steps[RESIDUAL, t] if root else np.nan
            for kind in range(N_PULSES):
                count += s.marks[kind, t] == CHOSEN
                if is_outlier(s, kind, t):
                    size, found = size_of(s, kind, t), found + 1
                    steps[OWN, t] += size
                    steps[SHIFT, t] += size * (kind == LEVEL_SHIFT)
    value, error = correlation(steps[STANDARD], 1)
    s.zigzag[0] = value if value < -2.0 * error else 0.0
    return count, found


@inline
def _reach(s: Search, kind: int, t: int) -> float:
    """About how many steps away another pulse can still explain the same residuals."""
    if kind == TREND or not s.f[PRECISION, t] > 0.0:
        return np.inf
    return 2.0 + 4.0 * s.pulses[GIVEN, kind, t] / s.f[PRECISION, t]


@inline
def _strongest(s: Search, t: int, sigma: float) -> tuple[int, float]:
    """The open pulse that explains most at this step, and how much.

    With little weight on the data an innovation is all but a spike, so it must do clearly better.
    """
    best, most = -1, 0.0
    for kind in range(N_PULSES):
        score, variance = s.pulses[SCORE, kind, t], s.pulses[GIVEN, kind, t]
        is_open = s.marks[kind, t] == OPEN and variance > REDUNDANT * s.pulses[ALONE, kind, t]
        margin = 2.0 * sigma * sigma if kind == INNOVATIONAL and best == ADDITIVE else 0.0
        if is_open and score * score > (_TIE * most + margin) * variance:
            best, most = kind, score * score / variance
    return best, most


@inline
def _weakest(s: Search, t: int, sigma: float) -> tuple[int, float]:
    """The chosen pulse at this step that falls most short of the threshold, and how far."""
    worst, most = -1, 0.0
    for kind in range(N_PULSES):
        if s.marks[kind, t] == CHOSEN and (t > s.first or kind != LEVEL_SHIFT):
            short = s.threshold - abs(t_value(s, kind, t, sigma))
            if short > most:
                worst, most = kind, short
    return worst, most


@inline
def _mark(s: Search, kind: int, t: int, adding: bool) -> None:
    """A step that loses a pulse gets no other, or the same residual would try each kind in turn."""
    s.marks[kind, t] = CHOSEN if adding else CLOSED
    for other in range(N_KINDS):
        if not adding and s.marks[other, t] == OPEN and t > s.first:
            s.marks[other, t] = CLOSED


@kernel
def _move(s: Search, free: int, squares: float, low: float, high: float, adding: bool) -> bool:
    """Add the strongest significant pulses, or drop the weakest others. False if there is none.

    The scale is that of the residuals with the pulse chosen, held between `low` and `high`.
    """
    now = max(min(math.sqrt(squares / free), high), low)
    best, held, at, reach = 0.0, 0, 0, 0.0
    for t in range(s.first, s.f.shape[1]):
        kind, merit = _strongest(s, t, now) if adding else _weakest(s, t, now)
        if adding:
            sigma = max(min(math.sqrt(max(squares - merit, 0.0) / (free - 1)), high), low)
            passes = merit >= (s.threshold * sigma) ** 2  # quick, and needed for the next
            merit *= passes and abs(t_value(s, kind, t, sigma)) >= s.threshold
        if merit > 0.0:
            if best and t - at > max(reach, _reach(s, kind, t)):
                _mark(s, held, at, adding)
                best = 0.0
            if merit > _TIE * best or (_TIE * merit > best and kind < held):
                best, held, at, reach = merit, kind, t, _reach(s, kind, t)
    if best:
        _mark(s, held, at, adding)
    return best > 0.0


@kernel
def select(s: Search, stop: np.ndarray) -> tuple[int, int, int]:
    """Drop and add until nothing changes. Returns what `fit` does, and how the search ended.

    The scale is at first a robust one, so that outliers do not hide each other, and then the usual.
    """
    _reweigh(s, np.inf)
    count, found = fit(s, np.inf)  # the largest outliers would pass for a noisy stretch
    additions, is_robust = 0, True
    for _ in range(_MOST_ROUNDS):
        if stop[0] or found > s.n // ROWS_PER_OUTLIER:
            break
        squares, robust, low = spread(s.f, s.steps, count, s.sparse)
        scales = s.n - count, squares, max(low, s.least_sigma), robust if is_robust else np.inf
        moved, may_add = False, additions < _MOST_ADDING_ROUNDS
        for adding in range(1 + may_add):
            if not moved:
                moved = _move(s, *scales, adding > 0)
                additions += moved * adding
        if moved:
            count, found = fit(s, s.least_sigma)
        elif is_robust:
            is_robust = False
        else:
            return count, found, FINISHED if may_add else CUT_SHORT
    return count, found, GAVE_UP


@inline
def shifts_last(s: Search) -> bool:
    """False if the level shifts would take a positive past away from all that follows them.

    A stock-out does that when its start is sharp and the recovery is not. Both sides are compared
    net of any trend, but no trend excuses taking away most of the past.
    """
    slope = size_of(s, TREND, s.first) if s.marks[TREND, s.first] == CHOSEN else 0.0
    before = after = size_before = size_after = trend = shift = moved = past = 0.0
    is_after = True  # the last shift
    for t in range(s.f.shape[1] - 1, -1, -1):
        trend += slope * s.steps[GAP, t]
        size = s.f[COUNT, t] * (s.steps[OWN, t] == s.steps[SHIFT, t])  # without spikes
        value = s.steps[DATA, t] + trend
        if is_after:
            after, size_after = after + size * value, size_after + size
        else:
            before, size_before = before + size * value, size_before + size
            past += size * s.steps[DATA, t]
        moved += size * shift
        shift, is_after = shift + s.steps[SHIFT, t], is_after and not s.steps[SHIFT, t]
    if is_after:
        return True
    level = after / size_after
    gap = before / size_before - level
    if moved < -0.6 * past and past / size_before < 2.0 * level:
        return False
    return not abs(gap + moved / size_before) - abs(gap) > _ASTRAY * abs(level)


@inline
def open_candidates(s: Search, sizes: np.ndarray, allowed: np.ndarray, anchored: bool) -> None:
    """Removing an innovation that has not faded by the end would take the series from its level.

    It is left to a level shift, whose removal keeps the latest level.
    """
    f, left, is_last = s.f, 0.0, True  # `left`: what the last prediction keeps of the filter's mean
    for t in range(len(sizes) - 1, s.first - 1, -1):
        for kind in range(N_KINDS):
            if sizes[t] > 0.0 and allowed[kind] and (t > s.first or kind == ADDITIVE):
                s.marks[kind, t] = OPEN
        if allowed[LEVEL_SHIFT] and f[G, t] * left > _FADED:
            s.marks[INNOVATIONAL, t] = CLOSED
        left = flushed(left * (f[C, t] + f[G, t] * f[B, t]))
        if is_last and sizes[t] > 0.0:
            left, is_last = f[B, t], False
    s.marks[TREND, s.first] = s.marks[TEMPORARY, s.first] = OPEN
    if anchored:
        s.marks[LEVEL_SHIFT, s.first], s.marks[INNOVATIONAL, s.first] = CHOSEN, OPEN
