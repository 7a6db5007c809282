"""A `Score` from log densities that were found outside the closed-form recursion."""

import numpy as np

from ..data import Batch
from .score import Score, counted_from


def score_from(batch: Batch, densities: np.ndarray, names: list[str], start: int) -> Score:
    """`densities` has a cell per channel, which is NaN where that channel is not scored."""
    scored = ~np.isnan(densities)
    if (counted := counted_from(batch, start).get("counted")) is not None:
        scored &= counted

    def per_series(values: np.ndarray) -> np.ndarray:
        if (offsets := batch.grid.offsets) is None:
            return np.asarray(values.sum(axis=0))
        series = np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))
        return np.bincount(series, values, len(offsets) - 1).reshape(batch.grid.shape)

    parts, single = np.where(scored, densities, 0.0), len(names) == 1
    any_scored = scored[..., 0] if single else scored.any(axis=-1)
    with np.errstate(invalid="ignore", over="ignore"):
        steps = parts[..., 0] if single else parts.sum(axis=-1)
        per_step = np.where(any_scored, steps, np.nan).astype(batch.dtype, copy=False)
        totals = [per_series(parts[..., k]) for k in range(len(names))]
    # An impossible step outweighs a sure one.
    channels = {
        name: np.where(np.isnan(x), -np.inf, x) for name, x in zip(names, totals, strict=True)
    }
    return Score(batch, per_step, per_series(any_scored), channels)
