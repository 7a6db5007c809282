"""The predictive log-likelihood of data under a model."""

from typing import Any

import numpy as np

from ewfast_kernels.stages.score import N_RULED_OUT, N_SCORED, TOTALS, score_stage

from . import checks
from .containers import Batch
from .observations import Arrays, Observations


class Score:
    """One-step predictive log densities, constants included, so that any two can be compared.

    Attributes
    ----------
    per_step
        In the shape of `y`. NaN where a step is missing, has no prediction or is before `start`.
    total, n_scored
        Their sum and their number, per series.
    channels
        Each channel's part of `total`, by name.
    """

    def __init__(
        self, batch: Batch, per_step: Any, n_scored: np.ndarray, channels: dict[str, np.ndarray]
    ) -> None:
        """The arrays are in the batch's inner form, with no axis of cells."""
        self._batch, self._per_step = batch, per_step
        self.per_step = batch.wrap(per_step)
        self.n_scored = batch.wrap_series(n_scored.astype(np.int64))
        self.channels = {name: batch.wrap_series(part) for name, part in channels.items()}
        ruled_out = np.any([part == -np.inf for part in channels.values()], axis=0)
        with np.errstate(invalid="ignore"):
            self.total = batch.wrap_series(np.where(ruled_out, -np.inf, sum(channels.values())))

    def __repr__(self) -> str:
        with np.printoptions(threshold=6):
            return f"<Score: total {self.total}, of {self.n_scored} steps>"


def counted_from(batch: Batch, start: int) -> Arrays:
    """The operand that marks the steps from `start` on, if any are left out."""
    if not checks.whole(start, "start", -np.inf):
        return {}
    position, length = batch.positions()
    return {"counted": position >= (start if start > 0 else length + start)}


def score_of(data: Observations, operands: Arrays, start: int, integrated: bool) -> Score:
    family, batch = data.family, data.batch
    family.check_constants()
    if integrated:
        family.check_integrable()
    names = family.channel_names
    out, sums = batch.empty(1), np.empty((*batch.grid.shape, TOTALS + len(names)))
    stage = score_stage(family.kernel, data.timed, bool(integrated))
    data.run(stage, operands | counted_from(batch, start) | {"out": out, "sums": sums})
    # An impossible step decides the total, even beside one of infinite density.
    totals = sums[..., TOTALS:]
    totals[np.isnan(totals) & (sums[..., N_RULED_OUT, None] > 0)] = -np.inf
    channels = {name: totals[..., k] for k, name in enumerate(names)}
    return Score(batch, out[..., 0], sums[..., N_SCORED], channels)
