"""A new series in an ETS fit: a level with the panel's effects, and errors that allow for the
trend and the seasonal states that it lacks.
"""

import numpy as np

from ewfast_kernels.ets.mixtures import (
    DRIFT_DOUBT,
    LEAD,
    LEVEL_DOUBT,
    NO_DOUBTS,
    NOT_BEGUN,
    Mixtures,
)
from ewfast_kernels.ets.recursion import ALPHA, LEVEL, MULTIPLICATIVE, SLOPE

from ..core.peers import LEAST_GAIN, panel_weight, peers_of
from ..core.status import Status
from .predictive import taken
from .structures import ERROR, SEASON, SIMPLEST, TREND, blank_rows, multiplying, rings


class Donors:
    """The fitted series, described in the units of y. A mixture counts as its heaviest model."""

    def __init__(
        self, models: Mixtures, status: np.ndarray, periods: tuple[int, ...], n_waves: int
    ) -> None:
        """The first `n_waves` coefficients are those of sines and cosines."""
        usable = np.isfinite(models.sigmas[:, 0]) & (status != Status.NEW)
        fitted = usable & (status <= Status.SIMPLIFIED)
        self._models = models = taken(models, np.flatnonzero(fitted if fitted.any() else usable))
        self._periods, self._means = periods, models.usual
        rows, relative = models.rows[:, 0], models.structures[:, 0] == MULTIPLICATIVE
        units = np.where(relative, models.usual[:, None], 1.0)
        seasons = sum(rows[:, ring].var(axis=1) for ring in rings(periods))
        noise = models.sigmas[:, 0] * units[:, ERROR]
        self._variances = noise**2 + seasons * units[:, SEASON] ** 2

        # An effect carries over to another level as a factor, where the data have a zero.
        effects = models.coefficients[:, 0]
        self._multiplies = bool(effects.size and models.floored.all() and models.usual.any())
        unit = np.where(models.usual > 0, models.usual, 1.0) if self._multiplies else 1.0
        effects = (
            effects
            * (np.where(multiplying(models.structures[:, 0]), models.usual, 1.0) / unit)[:, None]
        )
        self._effects = np.median(effects, axis=0) if effects.size else 0.0
        self._variances += 0.5 * unit**2 * ((effects - self._effects)[:, :n_waves] ** 2).sum(axis=1)
        self._slopes = abs((rows[:, SLOPE] - relative[:, TREND]) * units[:, TREND])

    def __len__(self) -> int:
        return len(self._means)

    def newcomers(self, count: int) -> Mixtures:
        """At the panel's mean, which a first value outweighs."""
        new = taken(self._models, np.zeros(count, np.intp))
        weight = panel_weight(self._means, self._variances)
        new.structures[:] = SIMPLEST
        new.rows[:] = blank_rows(np.array([SIMPLEST]), self._periods)
        new.rows[..., ALPHA] = max(np.median(self._models.rows[:, 0, ALPHA]), LEAST_GAIN)
        new.rows[..., LEVEL] = new.usual[:] = self._means.mean()
        new.sigmas[:], new.doubts[:] = np.sqrt(self._variances.mean()), NO_DOUBTS
        new.doubts[..., LEVEL_DOUBT], new.gains[:] = weight**-0.5, 1 / (1 + weight)
        new.weights[:], new.gaps[:], new.n_errors[:] = np.eye(1, new.weights.shape[1]), NOT_BEGUN, 0
        new.lowest[:], new.floored[:] = 0.0, self._models.floored.all()
        new.whole[:] = self._models.whole.all()
        new.coefficients[:], new.errors[:] = self._effects, np.nan
        if self._multiplies:
            new.structures[..., ERROR] = MULTIPLICATIVE
            new.sigmas[:] /= self._means.mean()
        return new

    def lend(self, models: Mixtures, series: np.ndarray) -> None:
        """Give these new series the errors and the slopes of the donors at their levels."""
        levels = models.rows[series, 0, LEVEL]
        peers = peers_of(levels, self._means, self._variances)
        variance, slope, usual = (
            np.median(x[peers], axis=1) for x in (self._variances, self._slopes, self._means)
        )
        # Above its peers, a positive series is taken to vary in proportion.
        positive = self._models.floored.all() & (usual > 0)
        growth = np.maximum(np.divide(levels, usual, out=np.ones_like(usual), where=positive), 1)
        is_relative = models.structures[series, 0, ERROR] == MULTIPLICATIVE
        unit = np.where(is_relative, np.maximum(abs(levels), 1e-300), 1.0)
        models.sigmas[series] = (growth * np.sqrt(variance) / unit)[:, None]
        models.usual[series] = growth * usual
        gain = np.maximum(models.gains[series], models.rows[series, 0, ALPHA])
        models.doubts[series, 0, DRIFT_DOUBT] = slope / np.sqrt(np.maximum(variance, 1e-300))
        models.doubts[series, 0, LEAD] = (1 - gain) / gain  # how far the level lags a trend
