"""A `Score` from log densities that were found outside the closed-form recursion."""

import numpy as np

from .containers import Batch
from .score import Score, counted_from


def score_from(batch: Batch, densities: np.ndarray, names: list[str], start: int) -> Score:
    """`densities` has a cell per channel, which is NaN where that channel is not scored."""
    scored = ~np.isnan(densities) & counted_from(batch, start).get("counted", True)
    parts, any_scored = np.where(scored, densities, 0.0), scored.any(axis=-1)

    def per_series(values: np.ndarray) -> np.ndarray:
        if (offsets := batch.grid.offsets) is None:
            return np.asarray(values.sum(axis=0))
        series = np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))
        return np.bincount(series, values, len(offsets) - 1).reshape(batch.grid.shape)

    per_step = np.where(any_scored, parts.sum(axis=-1), np.nan).astype(batch.dtype)
    channels = {name: per_series(parts[..., k]) for k, name in enumerate(names)}
    return Score(batch, per_step, per_series(any_scored), channels)
