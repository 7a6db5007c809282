"""Scores, quantiles and tails of mixtures of laws.

A case is one step of one series. The lanes hold eight cases, and loops run over their members.
"""

import math
from typing import Any

import numpy as np

from ..jit import inline, kernel
from ..simd import (
    LANES,
    Cells,
    Mask,
    Real,
    Tile,
    all_of,
    any_of,
    exp,
    floor,
    local,
    log,
    log1p,
    maximum,
    minimum,
    polynomial,
    spread,
    where,
)
from ..simd.lifetime import keep_alive
from .laws import LAW_WIDTH, Law, law_in, quantile_of, score_of
from .mixtures import n_members
from .vectors import lane, vectors

_WEIGHT, _MEMBER_WIDTH = LAW_WIDTH, LAW_WIDTH + 1  # a member's cells are its law and its weight
_ROOT_2, _ROOT_TAU = math.sqrt(2.0), math.sqrt(math.tau)
_PIVOT = 5.0


def _tail_series() -> tuple[float, ...]:
    """(z + c)·Φ(−z)·exp(z²/2), as a polynomial in (z − c) / (z + c) for the pivot c."""

    def exact(ratio: np.ndarray) -> Any:
        z = fraction = _PIVOT * (1 + ratio) / (1 - ratio)
        for k in range(100, 0, -1):  # Laplace's continued fraction, which is slow for small z
            fraction = z + k / fraction
        near = [0.5 * math.erfc(x / _ROOT_2) * math.exp(0.5 * x * x) for x in z.clip(max=3)]
        return (z + _PIVOT) * np.where(z < 3, near, 1 / (fraction * _ROOT_TAU))

    chebyshev = np.polynomial.chebyshev
    return tuple(chebyshev.cheb2poly(chebyshev.chebinterpolate(exact, 21)).tolist())


_TAIL = _tail_series()


@inline
def _scaled_tail(z: Real) -> Real:
    """Φ(−|z|)·exp(z²/2), which never underflows."""
    inverse = 1.0 / (abs(z) + _PIVOT)
    return inverse * polynomial(1.0 - 2.0 * _PIVOT * inverse, _TAIL)


@inline
def _log_between(low: Real, high: Real) -> Real:
    """log(Φ(high) − Φ(low)), worked out in the lower tail, where chances keep their digits."""
    low, high = where(low > 0.0, -high, low), where(low > 0.0, -low, high)
    top = minimum(high, 0.0)  # both chances are over exp(−top²/2)
    upper = where(
        high < 0.0, _scaled_tail(high), 1.0 - _scaled_tail(high) * exp(-0.5 * high * high)
    )
    lower = _scaled_tail(low) * exp(0.5 * (top - low) * (top + low))
    return log(upper - lower) - 0.5 * top * top


@inline
def log_score(law: Law, y: Real, whole: Mask) -> Real:
    """The log chance of y ± ½ if it is `whole`, or of the floor; otherwise the log density."""
    is_chance, score = y == law.floor, y
    if any_of(is_chance | whole):
        half = where(whole, 0.5, 0.0)
        low, high = score_of(law, y - half)[0], score_of(law, y + half)[0]
        score = _log_between(where(is_chance, -np.inf, low), high)
        is_chance |= whole & (high - low > 1e-5)  # a narrower cell has the chance of its density
    if not all_of(is_chance):
        z, slope = score_of(law, y)
        score = where(is_chance, score, log(slope / _ROOT_TAU) - 0.5 * z * z)
    return where((law.scale == 0.0) & (y == y), where(y == law.mean, 0.0, -np.inf), score)


@inline
def log_sum(a: Real, b: Real) -> Real:
    """log(exp(a) + exp(b))."""
    return maximum(a, b) + log1p(exp(where(a == b, 0.0, -abs(a - b))))


@inline
def _case(laws: np.ndarray, number: int) -> tuple[int, int]:
    """Its series and step. Lanes beyond the last case repeat it."""
    return divmod(min(number, len(laws) * laws.shape[1] - 1), laws.shape[1])


@inline
def _gather(weights: np.ndarray, laws: np.ndarray, first: int, members: Tile) -> int:
    """Read eight cases, and return the most members that one has. The others get idle ones."""
    count = 1
    for k in range(LANES):
        count = max(count, n_members(weights[_case(laws, first + k)[0]]))
    for k in range(LANES):
        series, t = _case(laws, first + k)
        for member in range(count):
            cells, weight = lane(members[member], k), weights[series, member]
            cells[_WEIGHT], source = weight, laws[series, t, member if weight else 0]
            for place in range(LAW_WIDTH):
                cells[place] = source[place]
    return count


@inline
def _observed(
    laws: np.ndarray, y: np.ndarray, whole: np.ndarray, first: int, cells: Cells
) -> tuple[Real, Mask]:
    """The values of eight cases, and which of them stand for y ± ½."""
    for k in range(LANES):
        series, t = _case(laws, first + k)
        lane(cells, k)[0], lane(cells, k)[1] = y[series, t], whole[series]
    return cells[0], (cells[1] != 0.0) & (cells[0] == floor(cells[0]))


@inline
def _scatter(laws: np.ndarray, first: int, values: Real, cells: Cells, out: np.ndarray) -> None:
    cells[0] = values
    for k in range(LANES):
        out[_case(laws, first + k)] = lane(cells, k)[0]


@kernel
def log_scores(
    weights: np.ndarray, laws: np.ndarray, y: np.ndarray, whole: np.ndarray, out: np.ndarray
) -> None:
    """Fill `out[series, step]` for the mixtures of `laws[series, step, member]`."""
    room = np.empty((weights.shape[1], _MEMBER_WIDTH * LANES))
    members, cells = vectors(room), local(vectors(room), 2)
    for first in range(0, out.size, LANES):
        value, counted = _observed(laws, y, whole, first, cells)
        total = spread(-np.inf, value)
        for member in range(_gather(weights, laws, first, members)):
            own, weight = law_in(members[member]), members[member][_WEIGHT]
            more = log_sum(total, log(weight) + log_score(own, value, counted))
            total = where(weight > 0.0, more, total)
        _scatter(laws, first, total, cells, out)
    keep_alive((room,))


@inline
def _beyond(members: Tile, count: int, y: Real, side: float) -> tuple[Real, Real, Real]:
    """A mixture's chance up to y or, if `side` is −1, above it; its density f, and about f′/f."""
    chance = density = by_score = spread(0.0, y)
    unit = law_in(members[0]).scale  # so that no slope is squared
    for member in range(count):
        law, weight = law_in(members[member]), members[member][_WEIGHT]
        z, slope = score_of(law, y)
        height = exp(-0.5 * z * z)
        tail, own = height * _scaled_tail(z), weight * slope * height / _ROOT_TAU
        chance += weight * where(side * z < 0.0, tail, 1.0 - tail)
        density += where(weight > 0.0, own, 0.0)
        by_score -= where(weight > 0.0, own * (slope * unit) * (z + law.bend), 0.0)
    return chance, density, by_score / density / unit


@inline
def _quantile(members: Tile, count: int, score: float, wanted: float) -> Real:
    """By Halley's method, between the members' own. `wanted` is the chance in the nearer tail."""
    side, least = -1.0 if score > 0.0 else 1.0, law_in(members[0]).floor
    low, high, y = spread(np.inf, least), spread(-np.inf, least), spread(0.0, least)
    for member in range(count):
        own, weight = quantile_of(law_in(members[member]), score), members[member][_WEIGHT]
        low, high = minimum(low, own), maximum(high, own)
        y += where(weight > 0.0, weight * own, 0.0)
    going, at_floor = (low < high) & (abs(y) < np.inf), (low < high) & (low == least)
    if any_of(at_floor):
        at_floor &= side * (_beyond(members, count, low, side)[0] - wanted) >= 0.0
        y, going = where(at_floor, low, y), going & ~at_floor
    for _ in range(100):
        if not any_of(going):
            break
        chance, density, curve = _beyond(members, count, y, side)
        excess = side * (chance - wanted)
        low, high = where(excess > 0.0, low, y), where(excess > 0.0, y, high)
        better = y - excess / density / maximum(1.0 - 0.5 * excess / density * curve, 0.5)
        inside = (low <= better) & (better <= high)
        y = where(going, where(inside, better, 0.5 * (low + high)), y)
        going &= ~(inside & (abs(excess) < 3e-3 * wanted))  # the error is about the cube of this
    return y


@kernel
def quantiles(weights: np.ndarray, laws: np.ndarray, score: float, out: np.ndarray) -> None:
    """Fill `out[series, step]` with the quantile of each mixture at a standard `score`."""
    room = np.empty((weights.shape[1], _MEMBER_WIDTH * LANES))
    members, cells = vectors(room), local(vectors(room), 1)
    wanted = 0.5 * math.erfc(abs(score) / _ROOT_2)
    for first in range(0, out.size, LANES):
        count = _gather(weights, laws, first, members)
        _scatter(laws, first, _quantile(members, count, score, wanted), cells, out)
    keep_alive((room,))


@kernel
def tails(
    weights: np.ndarray, laws: np.ndarray, y: np.ndarray, whole: np.ndarray, out: np.ndarray
) -> None:
    """Fill `out[:, series, step]` with P(Y ≤ y) and P(Y ≥ y)."""
    room = np.empty((weights.shape[1], _MEMBER_WIDTH * LANES))
    members, cells = vectors(room), local(vectors(room), 2)
    for first in range(0, y.size, LANES):
        value, counted = _observed(laws, y, whole, first, cells)
        count, half = _gather(weights, laws, first, members), where(counted, 0.5, 0.0)
        least = law_in(members[0]).floor
        up_to = where(value < least, 0.0, _beyond(members, count, value + half, 1.0)[0])
        down_to = where(value <= least, 1.0, _beyond(members, count, value - half, -1.0)[0])
        _scatter(laws, first, up_to, cells, out[0])
        _scatter(laws, first, down_to, cells, out[1])
    keep_alive((room,))
