"""Huber and pseudo-Huber locations: the root of Σ weight·ψ((y − θ)/δ), by a bracketed search."""

import math
from collections.abc import Callable
from functools import cache

import numpy as np

from ..jit import inline, kernel
from ..simd import LANES, Real, maximum, minimum, spread, sqrt, where
from ..stages.rows import SIZE, TIME, VALUE
from .vectors import columns, total
from .windows import HIGH, LOW, MASS, MIDDLE, WHEN, nearest, weigh, widest

POINT, TABLE_ROWS = MASS + 1, MASS + 2
TIE = 1e-14  # an imbalance of weight this small is rounding
_FAR = 1e100  # in units of δ. Beyond it ψ is ±1, and squares would overflow.
_REBASE = 200.0
_MOST_PASSES = 5000  # doubling and then halving across all floats takes fewer

# Weighted sums of 1, |ψ|, ψ and ψ's first three derivatives.
Sums = tuple[Real, Real, Real, Real, Real, Real]


@kernel
def pack_observed(
    first: int,
    stop: int,
    offsets: np.ndarray,
    rows: np.ndarray,
    table: np.ndarray,
    windows: np.ndarray,
) -> None:
    for series in range(first, stop):
        column = offsets[series]
        for t in range(offsets[series], offsets[series + 1]):
            if rows[SIZE, t] > 0.0:
                table[WHEN, column], table[MASS, column] = rows[TIME, t], rows[SIZE, t]
                table[POINT, column] = rows[VALUE, t]
                column += 1
            windows[t, MIDDLE] = column


@inline
def _huber(r: Real, w: Real, s: Sums) -> Sums:
    psi = minimum(maximum(r, -1.0), 1.0)
    inside = where(abs(r) < 1.0 - 1e-9, w, 0.0)  # a root at the end of a flat stretch is a tie
    return s[0] + w, s[1] + w * abs(psi), s[2] + w * psi, s[3] + inside, s[4], s[5]


@inline
def _pseudo_huber(r: Real, w: Real, s: Sums) -> Sums:
    r = minimum(maximum(r, -_FAR), _FAR)
    root = 1.0 / sqrt(1.0 + r * r)
    psi, square = r * root, root * root
    slope = w * root * square
    bend = slope * square
    second, third = s[4] - 3.0 * r * bend, s[5] + bend * (12.0 - 15.0 * square)
    return s[0] + w, s[1] + w * abs(psi), s[2] + w * psi, s[3] + slope, second, third


@inline
def _step(s: Sums) -> float:
    """To the root of the cubic Taylor polynomial where that is near, and else Newton's step."""
    step, second, third = s[2] / s[3], 0.5 * s[4] / s[3], s[5] / (6.0 * s[3])
    if abs(step) < 0.3:
        step += step * step * (second + step * (2.0 * second * second - third))
    return step


@inline
def _between(table: np.ndarray, low: int, high: int, anchor: float, theta: float) -> float:
    """The midpoint of the points on either side of θ. `anchor` may be NaN."""
    below, above = -np.inf, np.inf
    for column in range(low, high + 1):
        point = table[POINT, column] if column < high else anchor
        below = max(below, point) if point <= theta else below
        above = min(above, point) if point >= theta else above
    return 0.5 * below + 0.5 * above if above - below < np.inf else theta


@cache
def location_kernel(smooth: bool) -> Callable[..., None]:
    """The search for the pseudo-Huber loss if `smooth`, and else for Huber's."""
    add = _pseudo_huber if smooth else _huber
    trusted = 1e-3 if smooth else 0.0  # after a step this short, the error is its fourth power

    @inline
    def window_sums(
        table: np.ndarray,
        low: int,
        high: int,
        weights: np.ndarray,
        at: int,
        theta: float,
        scale: float,
    ) -> Sums:
        zero = spread(0.0, columns(table, low)[POINT])
        s = zero, zero, zero, zero, zero, zero
        for start in range(low, high, LANES):
            r = (columns(table, start)[POINT] - theta) * scale
            s = add(r, columns(weights, start - at)[0], s)
        return total(s[0]), total(s[1]), total(s[2]), total(s[3]), total(s[4]), total(s[5])

    @inline
    def anchored(s: Sums, r: float, share: float) -> Sums:
        """With the anchor, where the data have `share` of the weight."""
        if share == 1.0:
            return s
        k = share / s[0]
        return add(r, 1.0 - share, (share, k * s[1], k * s[2], k * s[3], k * s[4], k * s[5]))

    @kernel
    def locate(
        pieces: np.ndarray,
        rows: np.ndarray,
        table: np.ndarray,
        windows: np.ndarray,
        rates: np.ndarray,
        deltas: np.ndarray,
        anchors: np.ndarray,
        shares: np.ndarray,
        out: np.ndarray,
    ) -> None:
        """`shares` is the data's share of the weight at each step, or empty without an anchor."""
        for piece in range(len(pieces)):
            series, start, stop = pieces[piece, 0], pieces[piece, 1], pieces[piece, 2]
            rate, delta, anchor = rates[series], deltas[series], anchors[series]
            weights = np.zeros((1, widest(windows, start, stop) + stop - start + 2 * LANES))
            # While the window only slides forward, the weights from column `at` to `filled` stand,
            # and the `sums` at `probe` give the next root nearly without a pass.
            at, filled, base, theta, probe, scale = 0, -1, 0.0, np.nan, np.nan, 1.0 / delta
            sums = 0.0, 0.0, 0.0, 0.0, 0.0, 0.0
            for t in range(start, stop):
                low, middle, high = windows[t, LOW], windows[t, MIDDLE], windows[t, HIGH]
                share = shares[t] if len(shares) else 1.0
                if low == high:
                    out[t] = anchor
                    continue
                if filled == high == middle and len(shares) == 0:
                    out[t] = theta
                    continue
                newest = max(middle - 1, low)
                point, age = table[POINT, newest], rate * (table[WHEN, newest] - base)
                if filled >= 0 and high == middle and age < _REBASE:
                    if filled < high:
                        weight = table[MASS, newest] * math.exp(age)
                        weights[0, newest - at], weights[0, high - at + LANES - 1] = weight, 0.0
                        sums = add((point - probe) * scale, weight, sums)
                    step = _step(anchored(sums, (anchor - probe) * scale, share))
                    theta = probe + delta * step if abs(step) < 1.0 else theta
                else:
                    time = rows[TIME, t]
                    near = nearest(table, low, middle, high, time)
                    weigh(table, low, high, time, near, rate, 1, weights)
                    at, base = low, time - near
                filled = high if high == middle else -1
                if theta != theta or high - low == 1:
                    theta = point

                below, above, reach = -np.inf, np.inf, max(delta, abs(point - theta))
                for _ in range(_MOST_PASSES):
                    probe = theta
                    sums = window_sums(table, low, high, weights, at, probe, scale)
                    s = anchored(sums, (anchor - probe) * scale, share)
                    if abs(s[2]) <= TIE * s[1]:
                        if s[3] <= 1e-18 * s[0]:
                            theta = _between(
                                table, low, high, anchor if share < 1 else np.nan, probe
                            )
                        break
                    below, above = (probe, above) if s[2] > 0.0 else (below, probe)
                    step = _step(s)
                    theta = probe + delta * step
                    if abs(step) <= trusted or theta == probe:
                        break
                    if above - below < np.inf:
                        if not abs(theta - probe) < 0.5 * (above - below):
                            theta = 0.5 * below + 0.5 * above
                            if not below < theta < above:
                                break
                    elif not abs(theta - probe) <= reach:
                        theta, reach = probe + math.copysign(reach, s[2]), 2.0 * reach
                out[t] = theta

    return locate
