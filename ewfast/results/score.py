"""The predictive log-likelihood of data under a model."""

from functools import cached_property
from typing import Any

import numpy as np

from ewfast_kernels.stages.score import N_RULED_OUT, N_SCORED, TOTALS, score_stage

from ..core.observations import Observations
from ..data import Batch
from ..plots.curves import Chart
from ..support import checks
from ..support.types import Arrays, Frame, PerSeriesResult, Y
from .steps import Steps


class Score(Steps[Y]):
    """One-step predictive log densities, constants included, so that any two can be compared."""

    def __init__(
        self, batch: Batch, per_step: Any, n_scored: np.ndarray, channels: dict[str, np.ndarray]
    ) -> None:
        """The arrays are in the batch's inner form, with no axis of cells."""
        super().__init__(batch, {"score": per_step})
        self._channels, self._n_scored = channels, n_scored.astype(np.int64)
        ruled_out = np.any([part == -np.inf for part in channels.values()], axis=0)
        with np.errstate(invalid="ignore"):
            self._total = np.where(ruled_out, -np.inf, sum(channels.values()))

    @cached_property
    def per_step(self) -> Y:
        """NaN where a step is missing, has no prediction or is before `start`."""
        return self._batch.wrap(self._columns["score"])

    @cached_property
    def total(self) -> PerSeriesResult:
        """The sum over the scored steps of each series."""
        return self._batch.wrap_series(self._total)

    @cached_property
    def n_scored(self) -> PerSeriesResult:
        return self._batch.wrap_series(self._n_scored)

    @cached_property
    def channels(self) -> dict[str, PerSeriesResult]:
        """Each channel's part of `total`, by name."""
        return {name: self._batch.wrap_series(part) for name, part in self._channels.items()}

    def to_frame(self, *, per_step: bool = False) -> Frame:
        """A table with a row for each series or, with `per_step`, for each series and time."""
        if per_step:
            return super().to_frame()
        parts = {
            f"total_{name}": x for name, x in self._channels.items() if len(self._channels) > 1
        }
        return self._batch.series_table({"total": self._total, "n_scored": self._n_scored} | parts)

    def _charts(self, number: int) -> list[Chart]:
        first, *others = self._stacked(number, self._columns)  # but the data have other units
        curves = [c._replace(data=c.data[:0], data_times=c.times[:0]) for c in first.curves]
        return [first._replace(curves=curves), *others]

    def __repr__(self) -> str:
        with np.printoptions(threshold=6):
            return f"<Score: total {self._total}, of {self._n_scored} steps>"


def counted_from(batch: Batch, start: int) -> Arrays:
    """The operand that marks the steps from `start` on, if any are left out."""
    if not checks.whole(start, "start", -np.inf):
        return {}
    position, length = batch.positions()
    return {"counted": position >= (start if start > 0 else length + start)}


def score_of(
    data: Observations, operands: Arrays, start: int = 0, integrated: bool = False
) -> Score[Any]:
    family, batch = data.family, data.batch
    family.check_constants()
    wide = family.spread_kernel if "spread_cells" in operands else None  # as good as integrated
    if integrated := checks.flag(integrated, "integrated") and not wide:
        family.check_integrable()
    names = family.channel_names
    out, sums = batch.empty(1), batch.grid.zeros(TOTALS + len(names))
    stage = score_stage(family.kernel, data.timed, integrated, wide)
    data.run(stage, operands | counted_from(batch, start) | {"out": out, "sums": sums})
    # An impossible step decides the total, even beside one of infinite density.
    totals = sums[..., TOTALS:]
    totals[np.isnan(totals) & (sums[..., N_RULED_OUT, None] > 0)] = -np.inf
    channels = {name: totals[..., k] for k, name in enumerate(names)}
    return Score(batch, out[..., 0], sums[..., N_SCORED], channels)


def score_from(batch: Batch, densities: np.ndarray, names: list[str], start: int) -> Score[Any]:
    """From log densities that were found elsewhere: a cell per channel, NaN if not scored."""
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
