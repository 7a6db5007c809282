"""The law of one future step, from its first three moments and whether it can be negative.

With z standard normal, and w a standardised lognormal in z that is z itself without skew,

    x = centre + scale·w(z),    y = mean·(max(x, 0) / mean)^power    (y = x without a floor)

Merely cutting a normal law at 0 would raise its mean, by half for a typical sparse series. So the
centre and the scale are those that leave y with the model's mean and variance. Once y would be 0
in nearly nine steps of ten, the power rises from 1 instead, which keeps an 80% interval open.
"""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from ..jit import inline, kernel
from ..simd import Real, exp, log, where

MOST_SKEW = 2.0  # beyond this, three moments no longer tell the model's quantiles
LEAST_MEAN = 0.05  # above a floor, in standard deviations
_FAR_SKEW = 2 * MOST_SKEW  # here they tell nothing, and a floor is only a cut
_MOST_GROWTH = 4.0  # of the deviation that the least mean follows, lest a dead series revive
_LEAST_RATIO, _MOST_RATIO = 0.1, 6.0  # of mean to deviation; the floor is tabulated between
_HIGHEST_CUT = 1.2  # in z
_STRAIGHT = -3.0  # w goes on as a line below this z, so that no value is impossible
_DEEPEST = -35.0  # the z below which Φ(z) nears the smallest float
_N_SKEWS, _N_RATIOS = 33, 256
_ROOT_2, _ROOT_TAU = math.sqrt(2.0), math.sqrt(math.tau)


class Law(NamedTuple):
    mean: float
    centre: float
    scale: float
    bend: float  # λ in w = (exp(λz − λ²/2) − 1) / √(exp(λ²) − 1)
    norm: float  # that denominator
    power: float
    floor: float  # 0 or −∞


MEAN, CENTRE, SCALE, BEND, NORM, POWER, FLOOR = range(len(Law._fields))


@inline
def law_in(cells: np.ndarray) -> Law:
    return Law(cells[0], cells[1], cells[2], cells[3], cells[4], cells[5], cells[6])


@inline
def store(law: Law, cells: np.ndarray) -> None:
    for place, value in enumerate(law):
        cells[place] = value


@inline
def _bend_of(skew: float) -> tuple[float, float]:
    """A lognormal's skewness is u³ + 3u, where u² = exp(λ²) − 1."""
    if not skew > 1e-6:
        return 0.0, 0.0
    u = skew / 3.0
    for _ in range(3):
        u = (2.0 * u**3 + skew) / (3.0 * u * u + 3.0)
    return math.sqrt(math.log1p(u * u)), u


@inline
def _bent(bend: float, norm: float, z: float) -> float:
    """w(z)."""
    if bend == 0.0:
        return z
    rise = math.expm1(bend * (max(z, _STRAIGHT) - 0.5 * bend))
    return (rise + (1.0 + rise) * bend * min(z - _STRAIGHT, 0.0)) / norm


@kernel
def _bent_at(skew: float, scores: np.ndarray, out: np.ndarray) -> None:
    bend, norm = _bend_of(skew)
    for i in range(len(scores)):
        out[i] = _bent(bend, norm, scores[i])


@cache
def floor_table() -> np.ndarray:
    """[skew, log(mean / deviation)]: (centre − mean) / deviation, scale / deviation and power."""
    z, w = np.arange(-750, 901) / 100, np.empty(1651)
    masses = np.exp(-0.5 * z * z) / (100 * _ROOT_TAU)
    last, powers = int(z.searchsorted(_HIGHEST_CUT)), np.linspace(1, 3.5, 26)[1:]
    ratios, rows = np.geomspace(_LEAST_RATIO, _MOST_RATIO, _N_RATIOS), []
    for skew in np.linspace(0, _FAR_SKEW, _N_SKEWS):
        _bent_at(skew, z, w)
        # The moments of max(w − cut, 0)^power, as first the cut rises and then the power.
        cut = w[: last + 1]
        m0, m1, m2 = ((masses * w**k)[::-1].cumsum()[::-1][: last + 1] for k in range(3))
        raised = (w[last:] - cut[-1]) ** powers[:, None]
        first = np.r_[m1 - cut * m0, (raised * masses[last:]).sum(axis=1)]
        second = np.r_[m2 - cut * (2 * m1 - cut * m0), (raised**2 * masses[last:]).sum(axis=1)]
        power, cut = np.r_[np.ones(last + 1), powers], np.r_[cut, np.full(len(powers), cut[-1])]
        ratio = first / np.sqrt(second - first**2)
        scale = ratio * first ** (-1 / power)
        columns = (-cut * scale - ratio, 0.0), (scale, 1.0), (power, 1.0)
        rows.append([np.interp(ratios, ratio[::-1], x[::-1], right=far) for x, far in columns])
    return np.ascontiguousarray(np.swapaxes(rows, 1, 2))


@inline
def _looked_up(table: np.ndarray, row: float, place: float, column: int) -> float:
    i, j = min(int(row), _N_SKEWS - 2), min(int(place), _N_RATIOS - 2)
    near = table[i, j, column] + (place - j) * (table[i, j + 1, column] - table[i, j, column])
    i += 1
    far = table[i, j, column] + (place - j) * (table[i, j + 1, column] - table[i, j, column])
    return near + (row - i + 1) * (far - near)


@inline
def floored_mean(mean: float, deviation: float, first: float) -> float:
    """A mean of 0 would leave no room for a sale. `first` is the deviation one step ahead."""
    least = LEAST_MEAN * min(_MOST_GROWTH * first, deviation)
    return least if mean < least else mean


@inline
def law_of(
    mean: float, deviation: float, skew: float, floored: bool, usual: float, table: np.ndarray
) -> Law:
    """With a floor, `mean` is a `floored_mean`.

    Below the series' `usual` value, and within a deviation of the floor, the variance shrinks in
    proportion to the mean, as that of a count does.
    """
    skew = 0.0 if skew < 0.0 else min(_FAR_SKEW, skew)
    bend, norm = _bend_of(skew)
    centre, scale, power = mean, deviation, 1.0
    share = min((_FAR_SKEW - skew) / (_FAR_SKEW - MOST_SKEW), 1.0)
    if floored and share > 0.0 and 0.0 < mean < _MOST_RATIO * deviation:
        ratio = mean / deviation
        ratio = max(ratio, math.sqrt(ratio * min(max(usual, 0.0) / deviation, 1.0)), _LEAST_RATIO)
        row = skew / _FAR_SKEW * (_N_SKEWS - 1)
        place = math.log(ratio / _LEAST_RATIO) / math.log(_MOST_RATIO / _LEAST_RATIO)
        place *= _N_RATIOS - 1
        centre += share * mean / ratio * _looked_up(table, row, place, 0)
        scale = share * mean / ratio * _looked_up(table, row, place, 1)
        scale += (1.0 - share) * deviation if share < 1.0 else 0.0
        power += share * (_looked_up(table, row, place, 2) - 1.0)
    return Law(mean, centre, scale, bend, norm, power, 0.0 if floored else -np.inf)


@inline
def value_at(law: Law, x: Real) -> Real:
    """y from x."""
    y = x if law.power == 1.0 else law.mean * exp(law.power * log(abs(x) / law.mean))
    return where(x <= law.floor, law.floor, y)


@inline
def _score_of(law: Law, y: float) -> tuple[float, float]:
    """The z that gives y, and dz/dy."""
    x, slope = y, 1.0 / law.scale
    if law.power != 1.0:
        x = law.mean * (y / law.mean) ** (1.0 / law.power)
        slope *= x / y / law.power
    w = (x - law.centre) / law.scale
    if law.bend == 0.0:
        return w, slope
    rise, beyond = law.norm * w, 0.0
    if rise < _STRAIGHT * law.bend * 0.25:  # spares an exponential where w cannot be straight
        least = math.expm1(law.bend * (_STRAIGHT - 0.5 * law.bend))
        rise, beyond = max(rise, least), min(rise - least, 0.0)
    per_rise = 1.0 / (law.bend * (1.0 + rise))
    z = math.log1p(rise) / law.bend + 0.5 * law.bend + beyond * per_rise
    return z, slope * law.norm * per_rise


@inline
def _log_below(z: float) -> float:
    """log Φ(z)."""
    if z > _DEEPEST:
        return np.log(0.5 * math.erfc(-z / _ROOT_2))
    return -0.5 * z * z - np.log(-z * _ROOT_TAU) - 1.0 / (z * z)


@inline
def log_score(law: Law, y: float, whole: bool) -> float:
    """The log chance of y ± ½ if it is `whole`, or of the floor; otherwise the log density."""
    if law.scale == 0.0:
        return np.nan if np.isnan(y) else 0.0 if y == law.mean else -np.inf
    if y == law.floor:
        return _log_below(_score_of(law, y + 0.5 * whole)[0])
    if whole:
        low, high = _score_of(law, y - 0.5)[0], _score_of(law, y + 0.5)[0]
        if high - low > 1e-5:  # a narrower cell has the chance of its density
            low, high = (-high, -low) if low > 0.0 else (low, high)
            if low > _DEEPEST:
                return np.log(0.5 * (math.erfc(-high / _ROOT_2) - math.erfc(-low / _ROOT_2)))
            top = _log_below(high)
            return top + np.log(-math.expm1(_log_below(low) - top))
    z, slope = _score_of(law, y)
    return np.log(slope / _ROOT_TAU) - 0.5 * z * z


@kernel
def log_scores(
    weights: np.ndarray, laws: np.ndarray, y: np.ndarray, whole: np.ndarray, out: np.ndarray
) -> None:
    """Fill `out[series, step]` for the mixtures of `laws[series, step, member]`."""
    for series in range(len(out)):
        count = np.count_nonzero(weights[series])
        for t in range(out.shape[1]):
            value, total = y[series, t], -np.inf
            counted = whole[series] and value == np.floor(value)
            for member in range(count):
                own = log_score(law_in(laws[series, t, member]), value, counted)
                total = np.logaddexp(total, np.log(weights[series, member]) + own)
            out[series, t] = total


@inline
def _beyond(
    weights: np.ndarray, laws: np.ndarray, y: float, side: float
) -> tuple[float, float, float]:
    """A mixture's chance up to y or, if `side` is −1, above it; its density f, and about f′/f."""
    chance = density = by_score = 0.0
    for member in range(len(weights)):
        law = law_in(laws[member])
        z, slope = _score_of(law, y)
        chance += weights[member] * 0.5 * math.erfc(-side * z / _ROOT_2)
        own = weights[member] * slope * np.exp(-0.5 * z * z) / _ROOT_TAU
        density += own
        by_score -= own * (slope * laws[0, SCALE]) * (z + law.bend)  # no slope is squared
    return chance, density, by_score / density / laws[0, SCALE]


@inline
def _quantile(law: Law, score: float) -> float:
    x = law.centre + (law.scale * _bent(law.bend, law.norm, score) if law.scale else 0.0)
    return law.floor if x <= law.floor else value_at(law, x)


@kernel
def quantiles(weights: np.ndarray, laws: np.ndarray, score: float, out: np.ndarray) -> None:
    """Fill `out[series, step]` with the quantile of each mixture at a standard `score`."""
    side = -1.0 if score > 0.0 else 1.0  # work in the nearer tail, where chances keep their digits
    wanted = 0.5 * math.erfc(abs(score) / _ROOT_2)
    for series in range(len(out)):
        if weights.shape[1] == 1:  # the usual case needs no search
            for t in range(out.shape[1]):
                out[series, t] = _quantile(law_in(laws[series, t, 0]), score)
            continue
        used = weights[series, : np.count_nonzero(weights[series])]
        for t in range(out.shape[1]):
            members, low, high, y = laws[series, t], np.inf, -np.inf, 0.0
            for member in range(len(used)):
                own = _quantile(law_in(members[member]), score)
                low, high, y = min(low, own), max(high, own), y + used[member] * own
            at_floor = low < high and low == members[0, FLOOR]
            if at_floor and side * (_beyond(used, members, low, side)[0] - wanted) >= 0.0:
                y = high = low
            for _ in range(100 if low < high and np.isfinite(y) else 0):  # Halley, in a bracket
                chance, density, curve = _beyond(used, members, y, side)
                excess = side * (chance - wanted)
                low, high = (low, y) if excess > 0.0 else (y, high)
                y -= excess / density / max(1.0 - 0.5 * excess / density * curve, 0.5)
                if not low <= y <= high:
                    y = 0.5 * (low + high)
                elif abs(excess) < 3e-3 * wanted:  # the error is now about the cube of this
                    break
            out[series, t] = y


@kernel
def tails(
    weights: np.ndarray, laws: np.ndarray, y: np.ndarray, whole: np.ndarray, out: np.ndarray
) -> None:
    """Fill `out[:, series]` with P(Y ≤ y) and P(Y ≥ y) for the mixtures of `laws[series, member]`.

    A `whole` number stands for y ± ½.
    """
    for series in range(len(y)):
        used = weights[series, : np.count_nonzero(weights[series])]
        members, value = laws[series], y[series]
        half, floor = 0.5 * (whole[series] and value == np.floor(value)), members[0, FLOOR]
        out[0, series] = 0.0 if value < floor else _beyond(used, members, value + half, 1.0)[0]
        out[1, series] = 1.0 if value <= floor else _beyond(used, members, value - half, -1.0)[0]
