"""The textbook rules that a model has to beat, and the scale of MASE and RMSSE.

`past` is (steps, series), with NaN where a value is missing. Each rule gives the mean and the
variance of the steps `ahead`, which count from 0, or of their running totals.
"""

import statistics
from collections.abc import Iterator, Sequence

import numpy as np

_BLOCK_VALUES = 1 << 18


def blocks(past: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
    """A few series at a time, in float64, so that no copy is as large as the panel."""
    size = max(_BLOCK_VALUES // len(past), 1)
    for first in range(0, past.shape[1], size):
        series = slice(first, first + size)
        yield series, past[:, series].astype(np.float64)


def average(values: np.ndarray, axis: int | tuple[int, ...] = 0) -> np.ndarray:
    """Of those that are not NaN. It is NaN if all are."""
    known = ~np.isnan(values)
    with np.errstate(invalid="ignore"):
        return np.where(known, values, 0).sum(axis, np.float64) / known.sum(axis)


def scales(past: np.ndarray, lag: int) -> np.ndarray:
    """The mean absolute and the root mean square change over `lag` steps; NaN in place of 0."""
    found = np.empty((2, past.shape[1]))
    for series, block in blocks(past):
        changes = block[lag:] - block[:-lag]
        found[:, series] = average(abs(changes)), np.sqrt(average(changes**2))
    return np.where(found > 0, found, np.nan)


def seasonal_naive(
    past: np.ndarray, ahead: np.ndarray, period: int, cumulative: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Each place in the season is a random walk, from its latest value.

    A value k seasons on has the variance kσ². The first c steps of one place, whose first lies g
    seasons on, total σ²[(g − 1)c² + 1² + … + c²]. A place never observed takes the naive forecast.
    """
    padding = np.full((-len(past) % period, past.shape[1]), np.nan)
    seasons = np.concatenate([padding, past]).reshape(-1, period, past.shape[1])[::-1]
    back = (~np.isnan(seasons)).argmax(axis=0)  # g − 1
    latest = np.take_along_axis(seasons, back[None], 0)[0]
    count, place = np.divmod(ahead, period)
    count, back = count[:, None] + 1, back[place]
    growth = back * (2 * count - 1) + count**2 if cumulative else back + count
    mean, variance = latest[place], average((past[period:] - past[:-period]) ** 2) * growth
    if period > 1 and np.isnan(variance + mean).any():
        plain_mean, plain_variance = seasonal_naive(past, ahead, 1, False)
        variance = np.where(np.isnan(variance + mean), plain_variance, variance)
        mean = np.where(np.isnan(mean), plain_mean, mean)
    return (mean.cumsum(axis=0), variance.cumsum(axis=0)) if cumulative else (mean, variance)


def moving_mean(
    past: np.ndarray, ahead: np.ndarray, window: int, cumulative: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Independent draws about the mean of the latest n values: c steps total s²(c + c²/n)."""
    later = (~np.isnan(past))[::-1].cumsum(axis=0)[::-1]
    latest, n = np.where(later <= window, past, np.nan), np.minimum(later[0], window)
    mean = average(latest)
    count = np.arange(1, len(ahead) + 1)[:, None] if cumulative else np.ones((len(ahead), 1))
    with np.errstate(invalid="ignore", divide="ignore"):
        return mean * count, average((latest - mean) ** 2) * n / (n - 1) * (count + count**2 / n)


def quantiles(
    past: np.ndarray, mean: np.ndarray, variance: np.ndarray, chances: Sequence[float]
) -> np.ndarray:
    """Gaussian, but not negative if no past value is, and whole if all are."""
    scores = np.array([statistics.NormalDist().inv_cdf(chance) for chance in chances])
    found = mean + scores[:, None, None] * np.sqrt(np.nan_to_num(variance))
    found = np.where((past < 0).any(axis=0), found, np.maximum(found, 0))
    return np.where((past % 1 > 0).any(axis=0), found, found.round())
