"""A first look at each series, before any model: its moments, its kind of values, its trend."""

import math

import numpy as np

from ..jit import inline, kernel

STRETCHES = 8


@kernel
def summarise(values: np.ndarray, sizes: np.ndarray, offsets: np.ndarray, out: np.ndarray) -> None:
    """A row of `out` takes a series' number of values, their total size, their sum, their variance
    and half the mean square of their changes. With no `sizes`, each value has the size 1.
    """
    for series in range(len(out)):
        count = size = total = squares = changes = 0.0
        for t in range(offsets[series], offsets[series + 1]):
            if values[t] == values[t]:
                count, total = count + 1.0, total + values[t]
                size += sizes[t] if len(sizes) else 1.0
        rate, before = total / max(size, 1e-300), math.nan
        for t in range(offsets[series], offsets[series + 1]):
            error = values[t] - rate * (sizes[t] if len(sizes) else 1.0)
            if error == error:
                changes += (error - before) ** 2 if before == before else 0.0
                squares, before = squares + error * error, error
        row, n = out[series], max(count, 1.0)
        row[0], row[1], row[2], row[3], row[4] = count, size, total, squares / n, 0.5 * changes / n


@inline
def _stretch_means(values: np.ndarray, start: int, stop: int, period: int, out: np.ndarray) -> None:
    """Of evenly placed stretches. They hold whole seasons if they can, and may then overlap."""
    length = (stop - start) // STRETCHES
    if stop - start >= 2.5 * period:
        length = max(length // period, 1) * period
    for k in range(STRETCHES):
        first, count, total = start + k * (stop - start - length) // (STRETCHES - 1), 0.0, 0.0
        for t in range(first, first + length):
            if values[t] >= 0.0:
                count, total = count + 1.0, total + values[t]
        out[k] = total / count if stop - start >= STRETCHES else math.nan


@kernel
def inspect(
    values: np.ndarray, offsets: np.ndarray, period: int, counts: np.ndarray, means: np.ndarray
) -> None:
    """A row of `counts` takes a series' steps from its first value on, and how many values are not
    zero, not whole, negative and above 1. `means` takes those of the stretches of all its steps,
    and of their later half.
    """
    for series in range(len(counts)):
        first, stop = offsets[series], offsets[series + 1]
        while first < stop and values[first] != values[first]:
            first += 1
        n_nonzero = n_fractions = n_negative = n_several = 0
        for t in range(first, stop):
            y = values[t]
            n_nonzero, n_fractions = n_nonzero + (abs(y) > 0.0), n_fractions + (y > np.floor(y))
            n_negative, n_several = n_negative + (y < 0.0), n_several + (y > 1.0)
        row = counts[series]
        row[0], row[1], row[2] = stop - first, n_nonzero, n_fractions
        row[3], row[4] = n_negative, n_several
        while first < stop and values[stop - 1] != values[stop - 1]:
            stop -= 1
        _stretch_means(values, first, stop, period, means[series, 0])
        _stretch_means(values, (first + stop) // 2, stop, period, means[series, 1])
