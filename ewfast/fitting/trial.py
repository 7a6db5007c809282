"""The choices that need the values of a sample of the series, and not only their `Survey`."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .. import ets
from ..core.blocks import Block, evenly_from
from ..data import Batch, unwrap
from ..pooled import COUNTS, fit_pooled
from ..results.fit import Fit

CYCLES = 1.9  # of a season, that the data must span
_MANY = 300  # above this mean, ETS is taken unless it loses the trial clearly
_SERIES, _STEPS, _WINDOWS = 48, 1000, 4
_RETURN_STEPS = 100  # the fewest that can show a variance that moves
_CHANCES = np.arange(1, 10) / 10
Fetch = Callable[[np.ndarray], list[np.ndarray]]  # `latest`, of some panel


def latest(batch: Batch, chosen: np.ndarray) -> list[np.ndarray]:
    """The last steps of each of these series, up to its last value."""
    own = (Block(batch, slice(i, i + 1)).per_step(batch.values)[0] for i in chosen)
    return [x[: np.flatnonzero(~np.isnan(x))[-1] + 1][-_STEPS:].copy() for x in own]


def _spanning(means: np.ndarray, among: np.ndarray) -> np.ndarray:
    """A sample of the series that are marked `among`, from the least mean to the greatest."""
    order = np.flatnonzero(among)[np.argsort(means[among], kind="stable")]
    return evenly_from(order, _SERIES)


def variance_moves(means: np.ndarray, among: np.ndarray, fetch: Fetch) -> bool:
    """Whether large values follow large ones in these series, as they do in returns."""
    sample = [abs(x[np.isfinite(x)]) for x in fetch(_spanning(means, among))]
    sizes = [x - x.mean() for x in sample if len(x) >= _RETURN_STEPS and x.std() > 0]
    if 2 * len(sizes) <= len(sample):
        return False
    memory = np.mean([np.mean(x[lag:] * x[:-lag]) / x.var() for x in sizes for lag in range(1, 6)])
    return bool(memory > max(0.04, 3 / np.sqrt(5 * sum(map(len, sizes)))))


def ets_wins(means: np.ndarray, among: np.ndarray, periods: list[float], fetch: Fetch) -> bool:
    """It and the count model forecast the last steps of these series, from the steps before.

    The trial is noisy, so the model that suits counts of this size stays unless the other one's
    quantile loss is clearly lower: by one standard error for the count model, and two for ETS.
    """
    chosen = _spanning(means, among)
    sample = _side_by_side(fetch(chosen))
    typical = int(np.median((~np.isnan(sample)).sum(axis=0)))
    horizon = min(int(np.clip(min(periods, default=6), 6, 24)), typical // 4)
    n_windows = min(-(-16 // len(chosen)), _WINDOWS, typical // 3 // max(horizon, 1))
    favours_ets = bool(np.median(means[chosen]) > _MANY)
    gains = []
    for window in range(n_windows if typical >= 8 else 0):
        stop = len(sample) - (window + 1) * horizon
        past, actual = sample[:stop], sample[stop : stop + horizon]
        own = [one for one in periods if stop >= CYCLES * one] or 1
        fits = (
            fit_pooled(unwrap(past), COUNTS, False, period=own, pool="partial", tries=True),
            ets.fit(past, own, "combine", progress=False),
        )
        of_counts, of_ets = (_loss(fit, actual) for fit in fits)
        with np.errstate(invalid="ignore"):
            gains += ((of_counts - of_ets) / (of_counts + of_ets)).tolist()
    found = np.array(gains)[np.isfinite(gains)]
    if not len(found):
        return favours_ets
    error = found.std(ddof=1) / np.sqrt(len(found)) if len(found) > 2 else 0.15
    return bool(found.mean() > (-error if favours_ets else 2 * error))


def _side_by_side(series: list[np.ndarray]) -> np.ndarray:
    """Unequal ones are lined up at their ends. What is no count is missing."""
    sample = np.full((max(map(len, series)), len(series)), np.nan)
    for k, x in enumerate(series):
        sample[len(sample) - len(x) :, k] = np.where((x >= 0) & (x < np.inf), x, np.nan)
    return sample


def _loss(fit: Fit[Any], actual: np.ndarray) -> np.ndarray:
    errors = actual - np.array(fit.forecast(len(actual), level=None).quantile(_CHANCES))
    chances = _CHANCES[:, None, None]
    return np.nansum(np.maximum(chances * errors, (chances - 1) * errors), axis=(0, 1))
