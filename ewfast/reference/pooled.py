"""The models with effects and partial pooling, for one series at given parameters.

Each level is formed afresh from weighted sums, and the densities are SciPy's. docs/method.md has
the equations, and the parameters are named as in `PooledFit.params`.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats


class Prediction(NamedTuple):
    mean: np.ndarray  # of the statistic
    density: np.ndarray  # its logarithm; NaN where y is missing


def predict(
    y: ArrayLike,
    family: str,
    effect: ArrayLike = 0.0,
    *,
    discount: float,
    data_weight: float,
    anchor: float,
    anchor_size: float = 1e30,
    slow_discount: float = 0.0,
    slow_weight: float = 0.0,
    stop_chance: float = 0.0,
    resume_chance: float = 1.0,
    stopped_at_first: float = 0.0,
    **shape: float,
) -> Prediction:
    """Each step from those before it. `effect` is xᵀβ, and the first value must not be missing."""
    values = np.asarray(y, float)
    effects = np.broadcast_to(effect, values.shape).astype(float)
    counts, adds = family in ("counts", "poisson", "negative_binomial"), family == "gaussian_mean"
    sizes = np.exp(effects) if counts else np.ones(len(values))
    means, densities = np.full((2, len(values)), np.nan)
    # What each step adds to H and N: of the running mean, and of the discounted scales.
    seen, felt = np.zeros((2, len(values), 2))
    stopped = stopped_at_first
    for t, value in enumerate(values):
        whole, size = seen.sum(axis=0) + anchor_size * np.array([anchor, 1])
        level = whole / size
        for rate, weight in (slow_discount, slow_weight), (discount, data_weight):
            start = rate ** (t + 1) / (1 / anchor_size + 1 - rate)
            h, n = rate ** (t - np.arange(t)) @ felt[:t] + start * np.array([anchor, 1])
            level += weight * (h - level * n) / (n + (1 - weight) * sizes[t])
        mean = statistic = level + effects[t] if adds else level * np.exp(effects[t])
        if family == "bernoulli":
            mean = statistic = (1 - 1e-5) * mean / (mean + 1 - level)
        stopped = stopped * (1 - resume_chance) + (1 - stopped) * stop_chance
        means[t] = (1 - stopped) * mean
        if not np.isnan(value) and counts:
            densities[t], statistic, stopped = _count(value, mean, stopped, 1 / whole, **shape)
        elif not np.isnan(value) and family == "bernoulli":
            densities[t], statistic = np.log(mean if value else 1 - mean), value
        elif not np.isnan(value):
            densities[t] = _real(family, value, mean, 1 / size, **shape)
            statistic = value**2 if family == "gaussian_variance" else value
        total = statistic - effects[t] if adds else statistic * sizes[t] / np.exp(effects[t])
        if family == "bernoulli":  # the weights of a 1 and of a 0
            one, zero = (mean + np.exp(effects[t]) * (1 - mean)) * np.exp([-effects[t], 0])
            total, sizes[t] = one * statistic, one * statistic + zero * (1 - statistic)
        share = 1.0 if np.isnan(value) else stopped
        unseen = share * np.array([total if np.isnan(value) else level * sizes[t], sizes[t]])
        seen[t] = [total, sizes[t]] - unseen
        felt[t] = seen[t] + unseen * size / (size + sizes[t])
    return Prediction(means, densities)


def _count(
    y: float,
    mean: float,
    stopped: float,
    doubt: float,
    r: float = np.inf,
    lumpiness: float = 0.0,
    spike_chance: float = 0.0,
    spike_size: float = 1.0,
    spike_weight: float = 0.0,
) -> tuple[float, float, float]:
    """The log density, the statistic and the chance that the series was stopped."""
    usual = mean / (1 - spike_chance + spike_chance * spike_size)
    excess, b = lumpiness + (1 / r + doubt) * usual, 2 * spike_size * usual
    parts = np.array(
        [
            stopped * (y == 0),
            (1 - stopped)
            * (1 - spike_chance)
            * stats.nbinom.pmf(y, usual / excess, 1 / (1 + excess)),
            (1 - stopped) * spike_chance * stats.betanbinom.pmf(y, 1, 3, b),
        ]
    )
    idle, ordinary, spike = parts / parts.sum()
    careful = ordinary * (y / usual - 1) + spike * (3 - 4 * (b + 3) / (b + y + 4)) * (b + 4) / b
    cut = 10 * (b + 4)
    lost = b * (b + 1) * (b + 2) / (2 * (b + cut + 1) * (b + cut + 2))  # E max(Y − cut, 0)
    whole = ordinary * (y - mean) + spike * (min(y, cut) + lost - mean)
    error = spike_weight * whole + (1 - spike_weight) * mean * careful
    return np.log(parts.sum()), mean + error, idle


def _real(
    family: str, y: float, mean: float, doubt: float, freedom: float, variance: float = np.nan
) -> float:
    if family == "exponential":
        return stats.lomax.logpdf(y, freedom, scale=mean * (freedom - 1))
    centre, variance = (mean, variance * (1 + doubt)) if family == "gaussian_mean" else (0, mean)
    return stats.t.logpdf(y, freedom, centre, np.sqrt(variance * (freedom - 2) / freedom))
