"""Seeded panels for the rows, with time on the first axis."""

from functools import lru_cache
from typing import Any

import numpy as np

from .harness import Shape

DISCOUNT = 0.93
ALPHA = 1 - DISCOUNT  # what pandas and its kin call alpha
DATA_WEIGHT = 0.7  # of the models that have an anchor
MISSING = 0.05


@lru_cache(maxsize=2)
def _draws(size: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    return rng.poisson(3.0, size).astype(np.int8), rng.random(size, np.float32) < MISSING


def counts(shape: Shape, dtype: Any = np.float64, order: Any = "C", nan: bool = False) -> Any:
    """Poisson counts of mean 3. With `nan`, one in twenty is missing."""
    values, missing = _draws(shape[0] * shape[1])
    y = values.astype(dtype)
    if nan:
        y[missing] = np.nan
    return y.reshape(shape, order=order)


def spread(n_series: int, at_most: int = 101) -> np.ndarray:
    """Evenly spaced series, the first and the last included, on which to compare results."""
    return np.linspace(0, n_series - 1, min(at_most, n_series)).astype(int)
