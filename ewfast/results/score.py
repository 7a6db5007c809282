"""The predictive log-likelihood of data under a model."""

from functools import cached_property
from typing import Any

import numpy as np

from ewfast_kernels.stages.score import N_RULED_OUT, N_SCORED, TOTALS, score_stage

from ..core.observations import Arrays, Observations
from ..data import Batch
from ..support import checks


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
        self._batch, self._per_step, self._channels = batch, per_step, channels
        self._n_scored = n_scored.astype(np.int64)
        ruled_out = np.any([part == -np.inf for part in channels.values()], axis=0)
        with np.errstate(invalid="ignore"):
            self._total = np.where(ruled_out, -np.inf, sum(channels.values()))

    @cached_property
    def per_step(self) -> Any:
        return self._batch.wrap(self._per_step)

    @cached_property
    def total(self) -> Any:
        return self._batch.wrap_series(self._total)

    @cached_property
    def n_scored(self) -> Any:
        return self._batch.wrap_series(self._n_scored)

    @cached_property
    def channels(self) -> dict[str, Any]:
        return {name: self._batch.wrap_series(part) for name, part in self._channels.items()}

    def to_frame(self, *, per_step: bool = False) -> Any:
        """A table with a row for each series or, with `per_step`, for each series and time."""
        if per_step:
            return self._batch.step_table({"score": self._per_step})
        parts = {
            f"total_{name}": x for name, x in self._channels.items() if len(self._channels) > 1
        }
        return self._batch.series_table({"total": self._total, "n_scored": self._n_scored} | parts)

    def __repr__(self) -> str:
        with np.printoptions(threshold=6):
            return f"<Score: total {self._total}, of {self._n_scored} steps>"


def counted_from(batch: Batch, start: int) -> Arrays:
    """The operand that marks the steps from `start` on, if any are left out."""
    if not checks.whole(start, "start", -np.inf):
        return {}
    position, length = batch.positions()
    return {"counted": position >= (start if start > 0 else length + start)}


def score_of(data: Observations, operands: Arrays, start: int, integrated: bool) -> Score:
    family, batch = data.family, data.batch
    family.check_constants()
    if checks.flag(integrated, "integrated"):
        family.check_integrable()
    names = family.channel_names
    out, sums = batch.empty(1), batch.grid.zeros(TOTALS + len(names))
    stage = score_stage(family.kernel, data.timed, bool(integrated))
    data.run(stage, operands | counted_from(batch, start) | {"out": out, "sums": sums})
    # An impossible step decides the total, even beside one of infinite density.
    totals = sums[..., TOTALS:]
    totals[np.isnan(totals) & (sums[..., N_RULED_OUT, None] > 0)] = -np.inf
    channels = {name: totals[..., k] for k, name in enumerate(names)}
    return Score(batch, out[..., 0], sums[..., N_SCORED], channels)
