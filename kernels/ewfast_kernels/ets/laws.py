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
from ..simd import Cells, Real, all_of, any_of, exp, expm1, log, log1p, maximum, minimum, where

MOST_SKEW = 2.0  # beyond this, three moments no longer tell the model's quantiles
LEAST_MEAN = 0.05  # above a floor, in standard deviations
_FAR_SKEW = 2 * MOST_SKEW  # here they tell nothing, and a floor is only a cut
_MOST_GROWTH = 4.0  # of the deviation that the least mean follows, lest a dead series revive
_LEAST_RATIO, _MOST_RATIO = 0.1, 6.0  # of mean to deviation; the floor is tabulated between
_HIGHEST_CUT = 1.2  # in z
_STRAIGHT = -3.0  # w goes on as a line below this z, so that no value is impossible
_N_SKEWS, _N_RATIOS = 33, 256


class Law(NamedTuple):
    mean: Real
    centre: Real
    scale: Real
    bend: Real  # λ in w = (exp(λz − λ²/2) − 1) / √(exp(λ²) − 1)
    norm: Real  # that denominator
    power: Real
    floor: Real  # 0 or −∞


MEAN, LAW_WIDTH = 0, len(Law._fields)  # as cells


@inline
def law_in(cells: Cells) -> Law:
    return Law(cells[0], cells[1], cells[2], cells[3], cells[4], cells[5], cells[6])


@inline
def store(law: Law, cells: Cells) -> None:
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
def _bent(bend: Real, norm: Real, z: Real) -> Real:
    """w(z)."""
    rise = expm1(bend * (maximum(z, _STRAIGHT) - 0.5 * bend))
    line = where(z < _STRAIGHT, (1.0 + rise) * bend * (z - _STRAIGHT), 0.0)
    return where(bend == 0.0, z, (rise + line) / norm)


@kernel
def _bent_at(skew: float, scores: np.ndarray, out: np.ndarray) -> None:
    bend, norm = _bend_of(skew)
    for i in range(len(scores)):
        out[i] = _bent(bend, norm, scores[i])


@cache
def floor_table() -> np.ndarray:
    """[skew, log(mean / deviation)]: (centre − mean) / deviation, scale / deviation and power."""
    z, w = np.arange(-750, 901) / 100, np.empty(1651)
    masses = np.exp(-0.5 * z * z) / (100 * math.sqrt(math.tau))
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
    y = x
    if any_of(law.power != 1.0):
        y = where(law.power == 1.0, x, law.mean * exp(law.power * log(abs(x) / law.mean)))
    return where(x <= law.floor, law.floor, y)


@inline
def quantile_of(law: Law, z: float) -> Real:
    """y from z."""
    spread = where(law.scale == 0.0, 0.0, law.scale * _bent(law.bend, law.norm, z))
    return value_at(law, law.centre + spread)


@inline
def score_of(law: Law, y: Real) -> tuple[Real, Real]:
    """The z that gives y, and dz/dy."""
    x, slope = y, 1.0 / law.scale
    if any_of(law.power != 1.0):
        x = where(law.power == 1.0, y, law.mean * exp(log(y / law.mean) / law.power))
        slope = where(law.power == 1.0, slope, slope * (x / y / law.power))
    w, is_normal = (x - law.centre) / law.scale, law.bend == 0.0
    if all_of(is_normal):
        return w, slope
    least = expm1(law.bend * (_STRAIGHT - 0.5 * law.bend))
    rise, beyond = maximum(law.norm * w, least), minimum(law.norm * w - least, 0.0)
    per_rise = 1.0 / (law.bend * (1.0 + rise))
    z = log1p(rise) / law.bend + 0.5 * law.bend + beyond * per_rise
    return where(is_normal, w, z), where(is_normal, slope, slope * law.norm * per_rise)
