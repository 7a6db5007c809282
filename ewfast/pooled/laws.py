"""The tails and quantiles of the laws in `ewfast_kernels.pooled.laws`."""

from typing import Any

import numpy as np

from ewfast_kernels.pooled.laws import BINARY, COUNT, DURATION, LOCATION

from ..families import count_laws
from ..families.laws import Law, count_law, special


def law_of(kind: int, cells: Any, centre: Any, scale: Any) -> Law:
    """`cells` has an array for each of a law's first six cells."""
    mean, stopped, spread, lump, spike, size = cells
    if kind == COUNT:
        usual = mean / (1 + spike * (size - 1))
        shapes = usual / (lump + spread * usual), usual, stopped, spike, 2 * size * usual
        return count_law(_at_most, _above, _guess, *shapes)
    if kind == BINARY:

        def above(y: Any) -> np.ndarray:
            return np.select([y < 0, y < 1, y >= 1], [1 + 0 * mean, mean, 0 * mean], np.nan)

        return Law(lambda y: 1 - above(y), above, lambda q: (q > 1 - mean) + 0 * mean)
    excess = 1 / lump
    freedom = excess + 2
    if kind == DURATION:
        unit = mean * (freedom - 1)
        return Law(
            lambda y: -np.expm1(-freedom * np.log1p(np.maximum(y, 0) / unit)),
            lambda y: np.exp(-freedom * np.log1p(np.maximum(y, 0) / unit)),
            lambda q: unit * np.expm1(-np.log1p(-q) / freedom),
        )
    middle, variance = (centre + scale * mean, spread) if kind == LOCATION else (0, mean)
    unit = scale * np.sqrt(variance * excess / freedom)
    return Law(
        lambda y: special().stdtr(freedom, (y - middle) / unit),
        lambda y: special().stdtr(freedom, (middle - y) / unit),
        lambda q: middle + unit * special().stdtrit(freedom, q),
    )


def _spike_above(k: Any, b: Any) -> np.ndarray:
    return b / (b + k + 1) * ((b + 1) / (b + k + 2)) * ((b + 2) / (b + k + 3))


def _above(k: Any, size: Any, mean: Any, stopped: Any, spike: Any, b: Any) -> np.ndarray:
    ordinary = count_laws.negative_binomial(size, mean).sf(k)
    return (1 - stopped) * ((1 - spike) * ordinary + spike * _spike_above(k, b))


def _at_most(k: Any, size: Any, mean: Any, stopped: Any, spike: Any, b: Any) -> np.ndarray:
    ordinary = count_laws.negative_binomial(size, mean).cdf(k)
    return stopped + (1 - stopped) * ((1 - spike) * ordinary + spike * (1 - _spike_above(k, b)))


def _guess(size: Any, mean: Any, *_: Any) -> tuple[Any, Any, Any]:
    """The moments of an ordinary count, from which a quantile's search starts."""
    variance = mean * (1 + mean / size)
    return mean, variance, (1 + 2 * mean / size) / np.sqrt(variance)
