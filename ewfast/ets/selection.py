"""Fitting every model that suits each series of a block, and choosing among them."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from ewfast_kernels.ets.likelihood import LEAST_VARIANCE
from ewfast_kernels.ets.mixtures import NO_DOUBTS, NOT_BEGUN, Mixtures
from ewfast_kernels.ets.recursion import (
    ALPHA,
    LEVEL,
    MULTIPLICATIVE,
    NONE,
    RINGS,
    Cycles,
    Structure,
)
from ewfast_kernels.ets.search import LOSS, OUTCOME, VARIANCE

from ..core.status import Status
from ..effects import Columns
from .blocks import Series
from .doubts import doubts_of
from .effects import Estimates, Regressors
from .request import Request
from .search import LEAST_WEIGHT, Jobs, Search, is_sound
from .structures import (
    DAMPED,
    DEPTH,
    ERROR,
    SEASON,
    SIMPLEST,
    TREND,
    blank_rows,
    multiplying,
    places_in_units,
    places_used,
    rings,
    simpler_than,
    width_of,
)

_OUTCOMES = np.array([Status.CONVERGED, Status.UNCONVERGED, Status.UNSTABLE])  # of a search
FIGURES = {
    "status": np.int8,
    "n_scored": np.int64,
    "n_parameters": np.int64,
    "loglik": np.float64,
}

_SPARE = 3  # observations beyond the estimated values, below which AICc is not defined


def information(criterion: str, loglik: np.ndarray, k: np.ndarray, n: np.ndarray) -> np.ndarray:
    """AIC, AICc or BIC, for k parameters and n observations."""
    with np.errstate(all="ignore"):
        if criterion == "aicc":
            return np.where(n > k + 1, 2 * k * n / (n - k - 1) - 2 * loglik, np.nan)
        return k * (np.log(n) if criterion == "bic" else 2) - 2 * loglik


class Selection:
    """The chosen `models` of a block's series, at their starting states, and `figures` on them."""

    def __init__(self, request: Request, cycles: Cycles, block: Series, columns: Columns) -> None:
        self._request, self._cycles = request, cycles
        values, seen = block.values, ~np.isnan(block.values)
        self._count = count = block.reduce(np.add, seen, 0)
        low, high = (block.reduce(extreme, values, np.nan) for extreme in (np.fmin, np.fmax))
        self._low, self._varies = low, low < high
        self._scale = np.where(np.maximum(-low, high) > 0, np.maximum(-low, high), 1.0)
        self._values = values / block.repeat(self._scale)
        self._spans, self._fixed = block.spans(), request.fixed.rows(block.series)

        self._regressors = None
        self._n_effects = np.zeros(len(count), int)  # the columns that each series can estimate
        if n_columns := len(columns.design.names):
            self._regressors = Regressors(columns, block, self._values, cycles)
            self._n_effects = self._regressors.active.sum(axis=1)

        self.models = no_models(len(count), request, n_columns)
        self.figures = {name: np.zeros(len(count), dtype) for name, dtype in FIGURES.items()}
        self.figures["status"][:], self.figures["loglik"][:] = Status.EMPTY, np.nan
        self.figures["n_scored"][:] = count
        total = block.reduce(np.add, np.where(seen, self._values, 0.0), 0.0)
        self._mean = total / np.maximum(count, 1)  # in units of the scale
        self.models.lowest[:], self.models.usual[:] = low, self._mean * self._scale
        self._pending = count > 0
        self._compete(request.structures)
        if self._pending.any():
            self._simplify(simpler_than(request.structures))
        if self._pending.any() and self._regressors:  # too few values for so many effects
            self._regressors, self._n_effects[:] = None, 0
            self._simplify(request.structures)
            self._simplify(simpler_than(request.structures))
        if self._pending.any():
            self._hold_at_mean(block)
        if not request.fixed.gives("initial_season"):
            self._share_seasons()

    def _simplify(self, rivals: list[Structure]) -> None:
        self.figures["status"][self._compete(rivals)] = Status.SIMPLIFIED

    def _hold_at_mean(self, block: Series) -> None:
        """The last resort: a level that ends at the series' mean, and goes on learning from there.

        Its gain is the weight of one value in that mean, 1/n. A constant series says nothing about
        the gain, which is then the middle of its range.
        """
        seen, n = ~np.isnan(block.values), np.maximum(self._count, 1)
        gain, mean = np.where(self._varies, 1 / n, 0.5), self._mean
        # The last level is (1 − α)ⁿ l₀ + Σ α (1 − α)^age y, so this l₀ makes it the mean.
        age = block.repeat(self._count.cumsum()) - seen.cumsum()
        errors = np.where(seen, self._values - block.repeat(mean), 0.0)
        pull = gain * block.reduce(np.add, errors * block.repeat(1 - gain) ** age, 0.0)
        own_gain, counted = np.isnan(self._fixed[:, [ALPHA, LEVEL]].T)
        first = mean - np.divide(pull, (1 - gain) ** n, out=0 * pull, where=own_gain & self._varies)
        self._fixed[counted, LEVEL] = (first * self._scale)[counted]
        self._fixed[own_gain, ALPHA] = gain[own_gain]

        held = self._compete([SIMPLEST], counted)
        status = np.where(self._varies, Status.SIMPLIFIED, Status.CONSTANT)
        self.figures["status"][held] = np.where(n < 2 + _SPARE, Status.TOO_SHORT, status)[held]
        # With no error to go by, σ² is a running mean of the squared errors that will come. It
        # starts from one made-up error, so that n values of c leave σ near c / n.
        exact = held[~self._varies[held] & (self._fixed[held, LEVEL] == self._low[held])]
        self.models.sigmas[exact, 0] = (self._scale / np.sqrt(n))[exact]
        self.models.n_errors[exact] = 1
        self.figures["loglik"][exact[n[exact] > 1]] = np.inf

    def _compete(self, rivals: list[Structure], counted: np.ndarray | None = None) -> np.ndarray:
        """Settle the pending series that one of `rivals` can fit, and return their numbers.

        `counted` marks series with one fixed value that was taken from the data.
        """
        series, periods = np.flatnonzero(self._pending), self._request.periods
        if not (rivals and len(series)):
            return series[:0]
        structures, fixed = np.array(rivals), self._fixed[series, None]
        n, scale = self._count[series, None], self._scale[series, None]
        given = places_used(structures, periods) & ~np.isnan(fixed)
        units = np.where(places_in_units(structures, periods), scale[..., None], 1.0)
        rows = np.where(given, fixed / units, blank_rows(structures, periods))

        free = np.isnan(rows)
        n_seasons = free[..., RINGS:].sum(axis=-1)
        n_free = free.sum(axis=-1) - (n_seasons > 0)  # the seasons have a fixed sum
        most = n_free + self._n_effects[series, None]
        suits = (n >= most + _SPARE) & (np.diff(self._spans[series]) >= 2 * n_seasons)
        suits = suits & self._varies[series, None] | (most == 0)
        suits &= (self._low[series, None] > 0) | ~multiplying(structures)
        reports = np.full((*suits.shape, 3), np.inf)
        who, which = np.nonzero(suits)
        penalties = information(self._request.criterion, np.zeros(1), most + 1, n)[suits] / 2
        estimates = self._estimate(Jobs(series[who], structures[which], rows[suits], penalties))
        rows[suits], reports[suits], n_effects = estimates.rows, estimates.reports, 0 * n_free
        n_effects[suits] = estimates.n_free
        n_free, structures[:, DAMPED] = n_free + n_effects, structures[:, DAMPED] > 0
        sound = suits.copy()
        sound[suits] = is_sound(structures[which], rows[suits], reports[suits])
        rows = np.where(given, fixed, rows * units)

        if counted is not None:
            n_free, free[..., LEVEL] = n_free + counted[series, None], counted[series, None]
        loglik = -reports[..., LOSS] - n * (np.log(scale) + math.log(2 * math.pi) / 2 + 0.5)
        order, weights = self._rank(loglik, n_free + 1, n, sound)
        found = weights[:, 0] > 0
        chosen, settled = (np.flatnonzero(found)[:, None], order[found]), series[found]
        with np.errstate(all="ignore"):
            variance = np.maximum(reports[..., VARIANCE], LEAST_VARIANCE) * n / (n - n_free)
        sigmas = np.sqrt(np.where(n > n_free, variance, np.nan))
        sigmas *= np.where(structures[:, ERROR] == MULTIPLICATIVE, 1.0, scale)

        members = settled, slice(order.shape[1])
        self.models.structures[members] = structures[order[found]]
        self.models.rows[members] = rows[chosen]
        self.models.sigmas[members], self.models.weights[members] = sigmas[chosen], weights[found]
        trend_lost = (structures[order[found], TREND] == NONE) & structures[:, TREND].any()
        self.models.doubts[members] = doubts_of(
            rows[chosen], free[chosen], n_free[chosen], n[found], trend_lost, n_effects[chosen]
        )
        if self._regressors:
            jobs = (suits.cumsum().reshape(suits.shape) - 1)[chosen]
            units = np.where(multiplying(structures[order[found]]), 1.0, scale[found])
            for own in "coefficients", "errors":
                values = getattr(estimates, own)[jobs] * units[..., None]
                getattr(self.models, own)[members] = np.where(weights[found, :, None], values, 0.0)
        self.figures["status"][settled] = _OUTCOMES[reports[chosen][:, 0, OUTCOME].astype(int)]
        for name, values in ("loglik", loglik), ("n_parameters", n_free + 1):
            self.figures[name][settled] = values[chosen][:, 0]
        self._pending[settled] = False
        return settled

    def _rank(
        self, loglik: np.ndarray, k: np.ndarray, n: np.ndarray, sound: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The best models of each series, in order, and their information weights.

        Those that are not `sound` compete only where none is.
        """
        scores = information(self._request.criterion, loglik, k, n)
        scores = np.where(np.isnan(scores), 1e300, scores)  # a given model, on very few values
        sound = sound & np.isfinite(loglik)
        scores[~np.where(sound.any(axis=1, keepdims=True), sound, np.isfinite(loglik))] = np.inf
        # Exact fits tie, and then rounding must not decide.
        order = np.argsort(scores.round(6), axis=1, kind="stable")[:, : self._request.n_members]
        scores = np.take_along_axis(scores, order, axis=1)
        with np.errstate(invalid="ignore"):
            weights = np.exp(0.5 * (scores[:, :1] - scores))
        weights = np.where(weights >= LEAST_WEIGHT, weights, 0.0)
        return order, weights / np.maximum(weights.sum(axis=1, keepdims=True), 1.0)

    def _estimate(self, jobs: Jobs) -> Estimates:
        search = Search(self._request, self._cycles)
        if self._regressors and len(jobs.series):
            return self._regressors.estimate(jobs, self._request.guessed, search)
        peaks = search.peaks(self._values, self._spans[jobs.series], jobs)
        none = np.zeros((len(jobs.series), self.models.coefficients.shape[2]))
        return Estimates(peaks.rows, peaks.reports, none, none, np.zeros(len(none)))

    def _share_seasons(self) -> None:
        """Give each shorter period its part of the pattern that the longest one was fitted with."""
        structures, rows = self.models.structures, self.models.rows
        for long, short, depth in _ring_pairs(self._request.periods):
            used = (structures[..., DEPTH] == depth) & (self.models.weights > 0)
            ratios = structures[used][:, SEASON, None, None] == MULTIPLICATIVE
            length = short.stop - short.start
            pattern = rows[used, long].reshape(
                used.sum(), (long.stop - long.start) // length, length
            )
            part = pattern.mean(axis=1, keepdims=True)
            rest = np.where(ratios, pattern / np.where(ratios, part, 1.0), pattern - part)
            rows[used, short] = part[:, 0]
            rows[used, long] = rest.reshape(len(rest), long.stop - long.start)


def _ring_pairs(periods: tuple[int, ...]) -> Iterator[tuple[slice, slice, int]]:
    places = rings(periods)
    for depth, long in enumerate(places, 1):
        for short in places[: depth - 1]:
            yield long, short, depth


def no_models(n_series: int, request: Request, n_columns: int) -> Mixtures:
    """What an empty series keeps: one model whose every number is NaN."""
    shape = n_series, request.n_members
    weights = np.zeros(shape)
    weights[:, 0] = 1.0
    fields: Any = (
        np.tile(np.array(SIMPLEST, np.int64), (*shape, 1)),
        np.full((*shape, width_of(request.periods)), np.nan),
        np.full(shape, np.nan),
        np.tile(NO_DOUBTS, (*shape, 1)),
        weights,
        np.full(n_series, NOT_BEGUN, np.int64),
        *np.zeros((4, n_series)),
        *np.zeros((2, n_series), bool),
        *np.zeros((2, *shape, n_columns)),
        np.zeros((*shape, 0)),
    )
    return Mixtures(*fields)
