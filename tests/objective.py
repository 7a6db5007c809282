"""The weights of the estimator's objective at one step, written out directly."""

import numpy as np

LAGS = {"filter": 0, "predict": 1, "predict_3": 3, "smooth": -np.inf}


def run(estimator, method, *data, **options):
    if method == "predict_3":
        return estimator.predict(*data, steps=3, **options)
    return getattr(estimator, method)(*data, **options)


def weights_at(t, method, y, discount, data_weight=1.0, exposure=None, weights=None, times=None):
    """The weight of each row's observation and that of its anchor, or None if no row is seen."""
    steps = np.arange(len(y))
    size = next((n for n in (exposure, weights) if n is not None), np.ones(len(y)))
    seen = ~np.isnan(y) & (size > 0) & (steps <= t - LAGS[method])
    if not seen.any():
        return None
    first, last = steps[seen][[0, -1]]
    spanned = (steps >= min(first, t)) & (steps <= max(last, t))
    latest = np.maximum.accumulate(np.where(seen, steps, first))
    times = steps if times is None else times
    decay = discount ** abs(times - times[t])
    stand_in = size[latest] if exposure is None else exposure
    return data_weight * decay * size * seen, (1 - data_weight) * decay * stand_in * spanned


def with_gaps(rng, y):
    y = np.where(rng.random(y.shape) < 0.15, np.nan, y)
    y[:2], y[-2:] = np.nan, np.nan
    return y
