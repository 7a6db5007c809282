"""A backtest's trials, stacked into arrays by origin, step and series."""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from ...data import Batch
from ...results.fit import Fit
from .models import Question, Trial
from .windows import Window


class Setup:
    """What the models of a backtest share."""

    def __init__(
        self, batch: Batch, windows: list[Window], asked: Question, levels: Any, scales: Any
    ) -> None:
        """`scales` are those of MASE and of RMSSE by origin and series, if the data have any."""
        self.batch, self.asked, self.levels = batch.without_values(), asked, levels
        self.origins = [window.origin for window in windows]
        self.rows = _stacked((window.rows for window in windows), asked.horizon, int, -1)
        self.shape = *self.rows.shape, math.prod(batch.grid.shape)
        steps = np.arange(1, asked.horizon + 1)[:, None] if asked.cumulative else 1
        self.scales = None if scales is None else (scales[:, :, None] * steps)[..., None]

    def flat(self, array: np.ndarray) -> np.ndarray:
        """With one axis of series and one of components."""
        return array.reshape(*self.shape, -1)


class Record(NamedTuple):
    """One model's trials as arrays."""

    actual: np.ndarray
    mean: np.ndarray
    error: np.ndarray
    log_score: np.ndarray
    bounds: list[np.ndarray]
    quantiles: list[np.ndarray]
    fits: list[Fit[Any]]


def _stacked(parts: Iterable[Any], length: int, dtype: Any, fill: float = np.nan) -> np.ndarray:
    """A forecast that the data's end cuts short is padded."""
    first, *_ = given = list(parts)
    found = np.full((len(given), length, *first.shape[1:]), fill, dtype)
    for plane, part in zip(found, given, strict=True):
        plane[: len(part)] = part
    return found


def record_of(setup: Setup, trials: list[Trial]) -> Record:
    def stacked(parts: Iterable[Any], dtype: Any = setup.batch.dtype) -> np.ndarray:
        return _stacked(parts, setup.asked.horizon, dtype)

    def each(parts: Iterable[Any]) -> list[np.ndarray]:
        return [stacked(same) for same in zip(*parts, strict=True)]

    mean = stacked(trial.mean for trial in trials)
    if trials[0].log_score is None:
        log_score = np.full((*setup.rows.shape, *setup.batch.grid.shape), np.nan)
    else:
        log_score = stacked((trial.log_score for trial in trials), np.float64)
    with np.errstate(invalid="ignore"):
        error = stacked((trial.outcome for trial in trials), np.float64) - mean
    return Record(
        stacked((trial.actual for trial in trials), np.float64),
        mean,
        error,
        log_score,
        each(trial.bounds for trial in trials),
        each(trial.quantiles for trial in trials),
        [trial.fit for trial in trials if trial.fit is not None],
    )
