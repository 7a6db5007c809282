"""Weighted quantiles, in logarithmic time per step.

A stretch of steps sorts its columns once, and keeps their weights by rank in two binary trees of
sums: one for the past, one for the future. Discounting scales a whole tree, so a step only moves
the columns that enter and leave.
"""

import math

import numpy as np

from ..jit import inline, kernel
from ..simd import where
from ..simd.lanes import to_bits
from ..stages.rows import TIME
from .location import POINT, TIE
from .windows import HIGH, LOW, MASS, MIDDLE, WHEN, nearest

_STRETCH = 1024  # columns, at the least
_ONE, _BYTE, _SIGN = np.uint64(1), np.uint64(255), np.uint64(1 << 63)
_RANGE = 300.0  # of the logarithm of the decay within a stretch, so that weights stay finite


@kernel
def _argsort(points: np.ndarray) -> np.ndarray:
    """A radix sort of the floats' bits. Numba's own sort takes seven times as long."""
    keys, counts = np.empty(len(points), np.uint64), np.zeros((8, 256), np.uint32)
    order, other = np.empty(len(points), np.uint32), np.empty(len(points), np.uint32)
    for k in range(len(points)):
        bits = to_bits(points[k])
        keys[k], order[k] = ~bits if bits >= _SIGN else bits | _SIGN, k
        for byte in range(8):
            counts[byte, (keys[k] >> np.uint64(8 * byte)) & _BYTE] += 1
    for byte in range(8):
        places, before = counts[byte], 0
        for digit in range(256):
            places[digit], before = before, before + places[digit]
        for point in order:
            bucket = (keys[point] >> np.uint64(8 * byte)) & _BYTE
            other[places[bucket]] = point
            places[bucket] += 1
        order, other = other, order
    return order


@inline
def _power_of_two(least: int) -> int:
    size = 1
    while size < least:
        size *= 2
    return size


@inline
def _put(tree: np.ndarray, leaf: int, weight: float) -> None:
    """Set a leaf. Sums are formed afresh, since subtracting would leave rounding behind."""
    node = np.uintp(leaf)
    tree[node] = weight
    while node > _ONE:
        weight += tree[node ^ _ONE]
        node >>= _ONE
        tree[node] = weight


@inline
def _find(
    past: np.ndarray, future: np.ndarray, scales: tuple[float, float], target: float
) -> tuple[int, float]:
    """The first rank at which the weight adds up to `target`, and by how much it passes that."""
    node, leaves, two_sided = _ONE, np.uintp(len(past) // 2), scales[1] > 0.0
    while node < leaves:
        node += node
        left = scales[0] * past[node] + scales[1] * future[node] if two_sided else past[node]
        onward = left < target
        target = where(onward, target - left, target)
        node += np.uintp(onward)
    return int(node - leaves), scales[0] * past[node] + scales[1] * future[node] - target


@inline
def _sides(table: np.ndarray, windows: np.ndarray, t: int) -> tuple[float, float]:
    """The times of the window's nearest columns before and after step t, NaN if there is none."""
    middle = windows[t, MIDDLE]
    before = table[WHEN, middle - 1] if middle > windows[t, LOW] else np.nan
    return before, table[WHEN, middle] if middle < windows[t, HIGH] else np.nan


@kernel
def quantiles(
    pieces: np.ndarray,
    rows: np.ndarray,
    table: np.ndarray,
    windows: np.ndarray,
    rates: np.ndarray,
    chances: np.ndarray,
    out: np.ndarray,
) -> None:
    for piece in range(len(pieces)):
        series, start, end = pieces[piece, 0], pieces[piece, 1], pieces[piece, 2]
        rate, chance = rates[series], chances[series]
        while start < end:
            first, stop = windows[start, LOW], start + 1
            before, after = _sides(table, windows, start)
            limit = first + _power_of_two(max(_STRETCH, 3 * (windows[start, HIGH] - first)))
            while stop < end and windows[stop, HIGH] <= limit:
                behind, ahead = _sides(table, windows, stop)
                before = behind if before != before else before
                if rate * (behind - before) > _RANGE or rate * (ahead - after) > _RANGE:
                    break
                stop += 1
            points = table[POINT, first : windows[stop - 1, HIGH]]
            leaves = _power_of_two(len(points))
            order, past, future = _argsort(points), np.zeros(2 * leaves), np.zeros(2 * leaves)
            leaf = np.empty(len(order), np.intp)
            for rank in range(len(order)):
                leaf[order[rank]] = leaves + rank

            was_low, was_middle, was_high = first, first, first
            for t in range(start, stop):
                low, middle, high = windows[t, LOW], windows[t, MIDDLE], windows[t, HIGH]
                if low == high:
                    out[t] = np.nan
                    continue
                for column in range(was_middle, middle):
                    growth = math.exp(rate * (table[WHEN, column] - before))
                    _put(past, leaf[column - first], table[MASS, column] * growth)
                    if column < was_high:
                        _put(future, leaf[column - first], 0.0)
                for column in range(was_low, low):
                    _put(past, leaf[column - first], 0.0)
                for column in range(max(was_high, middle), high):
                    decay = math.exp(rate * (after - table[WHEN, column]))
                    _put(future, leaf[column - first], table[MASS, column] * decay)
                was_low, was_middle, was_high = low, middle, max(high, was_high)

                scales = 1.0, 0.0
                if high > middle:
                    time = rows[TIME, t]
                    near = nearest(table, low, middle, high, time)
                    back = math.exp(rate * (near - (time - before))) if middle > low else 0.0
                    onward = math.exp(rate * (near - (after - time)))
                    scales = (back, onward) if onward else (1.0, 0.0)
                weight = scales[0] * past[1] + scales[1] * future[1]
                rank, excess = _find(past, future, scales, (chance - TIE) * weight)
                out[t] = points[order[rank]]
                if excess < 2.0 * TIE * weight:
                    rank = _find(past, future, scales, (chance + TIE) * weight)[0]
                    out[t] = 0.5 * out[t] + 0.5 * points[order[rank]]
            start = stop
