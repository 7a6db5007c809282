"""Putting the rows of a long table in order of series and time, in linear time."""

from collections.abc import Callable

import numpy as np

from . import threads
from .jit import inline, kernel

_MIXER = np.uint64(0x9E3779B97F4A7C15)  # 2**64 over the golden ratio
_TASK_ROWS = 1 << 18


@inline
def _slot(key: int, slots: np.ndarray, keys: np.ndarray, bits: int) -> int:
    """Where `key` is in the hash table, or belongs."""
    mixed = np.uint64(key) * _MIXER
    slot = np.int64(((mixed ^ (mixed >> np.uint64(32))) * _MIXER) >> np.uint64(64 - bits))
    while slots[slot] >= 0 and keys[slots[slot]] != key:
        slot = (slot + 1) & (len(slots) - 1)
    return int(slot)


@kernel
def _number_keys(
    column: np.ndarray, codes: np.ndarray, row: int, seen: np.ndarray, count: int, slots: np.ndarray
) -> tuple[int, int]:
    """Go on from `row` until the column ends or `seen` is full. Returns both counts."""
    keys, firsts, bits = seen[0], seen[1], int(np.log2(len(slots)) + 0.5)
    for code in range(count):
        slots[_slot(keys[code], slots, keys, bits)] = code
    code = -1
    while row < len(column) and count < len(keys):
        key = column[row]
        # In a sorted table, a row repeats the key before it or has the one that came next.
        if code + 1 < count and keys[code + 1] == key:
            code += 1
        elif code < 0 or keys[code] != key:
            slot = _slot(key, slots, keys, bits)
            if slots[slot] < 0:
                slots[slot], keys[count], firsts[count] = count, key, row
                count += 1
            code = slots[slot]
        codes[row] = code
        row += 1
    return row, count


def factorize(column: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each row's number among the distinct int64 values, those values, and their first rows."""
    column = _read_only(column)
    codes, seen, row, count = np.empty(len(column), np.int32), np.empty((2, 0), np.int64), 0, 0
    while row < len(column):
        seen = np.hstack([seen, np.empty((2, max(7 * count, 1 << 11)), np.int64)])
        slots = np.full(4 * seen.shape[1], -1, np.int32)
        row, count = _number_keys(column, codes, row, seen, count, slots)
    return codes, seen[0, :count], seen[1, :count]


@kernel
def _survey(series: np.ndarray, times: np.ndarray, periods: np.ndarray, found: np.ndarray) -> int:
    runs, row = 0, 0
    while row < len(series):
        own, start = series[row], row
        low, high = found[own, 0], found[own, 1]
        while row < len(series) and series[row] == own:
            period = periods[times[row]]
            low, high = min(low, period), max(high, period + 1)
            row += 1
        found[own, 0], found[own, 1], found[own, 3] = low, high, start
        found[own, 2] += row - start
        runs += 1
    return runs


def survey(
    series: np.ndarray, n_series: int, times: np.ndarray, periods: np.ndarray
) -> tuple[np.ndarray, bool]:
    """Per series: its first period, the one after its last, its number of rows and one of them.

    Row r belongs to `series[r]` and to `periods[times[r]]`. The flag tells whether each series'
    rows lie together.
    """
    found = np.zeros((n_series, 4), np.int64)
    found[:, 0] = np.iinfo(np.int64).max
    runs = _survey(_read_only(series), _read_only(times), periods, found)
    return found.T, runs == n_series


@kernel
def _place(
    series: np.ndarray, times: np.ndarray, periods: np.ndarray, bases: np.ndarray, out: np.ndarray
) -> None:
    for row in range(len(series)):
        out[row] = bases[series[row]] + periods[times[row]]


@kernel
def _in_place(series: np.ndarray, times: np.ndarray, periods: np.ndarray, bases: np.ndarray) -> int:
    row = 0
    while row < len(series) and bases[series[row]] + periods[times[row]] == row:
        row += 1
    return row


def places(
    series: np.ndarray, times: np.ndarray, periods: np.ndarray, bases: np.ndarray, n_places: int
) -> np.ndarray | None:
    """`bases[series] + periods[times]`, or None if that is 0, 1, 2, ... `n_places` − 1."""
    series, times = _read_only(series), _read_only(times)
    if n_places == len(series) == _in_place(series, times, periods, bases):
        return None
    out = np.empty(len(series), np.int32 if n_places < 2**31 else np.int64)
    _in_parts(len(out), lambda part: _place(series[part], times[part], periods, bases, out[part]))
    return out


@kernel
def _first_repeat(where: np.ndarray, seen: np.ndarray) -> int:
    for row in range(len(where)):
        word, bit = where[row] >> 6, 1 << (where[row] & 63)
        if seen[word] & bit:
            return row
        seen[word] |= bit
    return -1


def first_repeat(where: np.ndarray, n_places: int) -> int:
    """The first row whose place an earlier row has, or −1."""
    return _first_repeat(where, np.zeros(n_places // 64 + 1, np.int64))


@kernel
def _rank_in_series(series: np.ndarray, free: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(series)):
        out[row] = free[series[row]]
        free[series[row]] += 1


def stable_places(series: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """Places from each series' start on, in the order of its rows."""
    out = np.empty(len(series), np.int64)
    _rank_in_series(_read_only(series), starts.copy(), out)
    return out


@kernel
def _gather(source: np.ndarray, where: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(where)):
        out[row] = source[where[row]]


@kernel
def _scatter(source: np.ndarray, where: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(where)):
        out[where[row]] = source[row]


def gather(source: np.ndarray, where: np.ndarray) -> np.ndarray:
    """`source[where]` for one axis of numbers, on all threads. The places must be in range."""
    out, bits = np.empty(len(where), source.dtype), _bits(_read_only(source))
    _in_parts(len(where), lambda part: _gather(bits, where[part], _bits(out[part])))
    return out


def scatter(source: np.ndarray, where: np.ndarray, out: np.ndarray) -> None:
    """`out[where] = source`, likewise. The places must differ."""
    bits = _bits(_read_only(source.astype(out.dtype, copy=False)))
    _in_parts(len(where), lambda part: _scatter(bits[part], where[part], _bits(out)))


def _in_parts(count: int, task: Callable[[slice], object]) -> None:
    threads.for_each(
        lambda number: task(slice(number * _TASK_ROWS, (number + 1) * _TASK_ROWS)),
        -(-count // _TASK_ROWS),
    )


def _bits(array: np.ndarray) -> np.ndarray:
    """Dtypes of one size share their compiled code."""
    return array.view(f"i{array.itemsize}")


def _read_only(array: np.ndarray) -> np.ndarray:
    """Writable and strided arrays would each compile a kernel again."""
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view
