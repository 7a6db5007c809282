"""Forecasting the past: at each origin, fit on earlier data only and compare with what came."""

import math
from collections.abc import Iterable
from statistics import NormalDist
from typing import Any, NamedTuple, cast

import numpy as np

from ..core.observations import Observations
from ..data import Aligned, Batch, unwrap
from ..families import Family, family_of
from ..families.von_mises import turned_toward
from ..fitting.fit import fit, round_unit
from ..fitting.problem import Problem
from ..fitting.request import Request
from ..model.predictive import Predictive
from ..results.forecast import DEFAULT_PATHS, MOST_STEPS, Forecast
from ..results.table import Table
from ..support import checks
from ..support.progress import progress_bar


class Trial(NamedTuple):
    """One origin's fit and forecast, and what came."""

    fit: Any
    forecast: Forecast
    actual: np.ndarray
    outcome: np.ndarray  # as the mean sees it: labels one-hot, parts as shares
    log_score: np.ndarray


class Backtest:
    """Forecasts beside what happened. Arrays have shape (origins, horizon, *series, *components).

    They are NaN past the end of the data and, but for the forecast, where a value is missing.

    Attributes
    ----------
    actual, mean, error
        `error` is `actual` less `mean`, with labels one-hot. Actual parts of a whole are shares,
        and actual angles lie within half a turn of the forecast.
    lower, upper, covered
        By level. `covered` is 1 where the interval holds the actual value, else 0.
    log_score
        The log density of the actual value under the forecast made at the origin.
    rmse, mae, coverage
        Over all forecasts; `coverage` is by level.
    origins, fits
        The number of steps that each fit saw, and those fits.
    """

    def __init__(self, batch: Batch, origins: list[int], horizon: int, trials: list[Trial]) -> None:
        self.origins, self.horizon, self.fits = origins, horizon, [trial.fit for trial in trials]
        self._batch, self._n_periods = batch.without_values(), batch.n_periods
        self.level = trials[0].forecast.level

        def stacked(parts: Iterable[np.ndarray]) -> np.ndarray:
            return np.stack([_padded(part, horizon) for part in parts])

        self.actual = stacked(trial.actual for trial in trials)
        self.mean = stacked(trial.forecast._mean for trial in trials)
        self.log_score = stacked(trial.log_score for trial in trials)
        self.error = stacked(trial.outcome for trial in trials) - self.mean
        self.lower, self.upper, self.covered = {}, {}, {}
        for number, level in enumerate(self.level):
            lower, upper = (
                stacked(trial.forecast._bounds[2 * number + side] for trial in trials)
                for side in (0, 1)
            )
            inside = (lower <= self.actual) & (self.actual <= upper)
            self.lower[level], self.upper[level] = lower, upper
            self.covered[level] = np.where(np.isnan(self.actual) | np.isnan(lower), np.nan, inside)
        self.rmse, self.mae = math.sqrt(_average(self.error**2)), _average(abs(self.error))
        self.coverage = {level: _average(covered) for level, covered in self.covered.items()}

    def __repr__(self) -> str:
        size = f"{len(self.origins)} origins, horizon {self.horizon}"
        return f"<Backtest of {size}: RMSE {self.rmse:.4g}>"

    def summary(self) -> Table:
        """Errors, the mean log score and coverage at each horizon, over all origins and series."""

        def by_horizon(array: np.ndarray) -> np.ndarray:
            return np.array([_average(array[:, step]) for step in range(self.horizon)])

        counts = (~np.isnan(self.log_score)).swapaxes(0, 1).reshape(self.horizon, -1).sum(axis=1)
        columns = {
            "horizon": np.arange(1, self.horizon + 1),
            "n": counts,
            "bias": -by_horizon(self.error),
            "mae": by_horizon(abs(self.error)),
            "rmse": np.sqrt(by_horizon(self.error**2)),
            "log_score": by_horizon(self.log_score),
        }
        columns |= {f"coverage_{level:g}": by_horizon(x) for level, x in self.covered.items()}
        return Table(repr(self)[1:-1], columns)

    def to_frame(self) -> Any:
        """A row for each origin, step and series that lies within the data."""
        batch, n_series = self._batch, math.prod(self._batch.grid.shape)
        trial, step, series = np.indices((len(self.origins), self.horizon, n_series)).reshape(3, -1)
        origin = np.array(self.origins)[trial]
        kept = origin + step < self._n_periods
        name, times = batch.time_column((origin + step)[kept])
        keys = {key: column[series[kept]] for key, column in batch.series_columns().items()}
        keys |= {name: times, "origin": origin[kept], "horizon": step[kept] + 1}
        arrays = {name: getattr(self, name) for name in ("actual", "mean", "error", "log_score")}
        for level in self.level:
            arrays |= {
                f"{name}_{level:g}": getattr(self, name)[level]
                for name in ("lower", "upper", "covered")
            }
        cells = 2 + len(batch.grid.shape)
        return batch.table(
            keys, {name: x.reshape(len(kept), *x.shape[cells:])[kept] for name, x in arrays.items()}
        )


def _padded(array: np.ndarray, length: int) -> np.ndarray:
    return np.concatenate([array, np.full((length - len(array), *array.shape[1:]), np.nan)])


def _average(array: np.ndarray) -> float:
    known = array[~np.isnan(array)]
    with np.errstate(invalid="ignore"):
        return float(known.mean()) if known.size else math.nan


def _read_origins(origins: Any, n_periods: int) -> list[int]:
    given = list(origins) if isinstance(origins, Iterable) else [origins]
    if not given:
        raise ValueError("origins is empty")
    whole = (checks.whole(origin, "origins", 1 - n_periods, n_periods - 1) for origin in given)
    return [checks.whole(origin % n_periods, "origins", 1) for origin in whole]


def _filled(times: np.ndarray) -> np.ndarray:
    """The times, with padding tied to the time before it, or else to the earliest of all."""
    return np.fmax(np.fmax.accumulate(times, axis=0), np.fmin.reduce(times, axis=None))


def _family_trial(
    data: Observations, origin: int, steps: int, ahead: dict[str, Any], options: dict[str, Any]
) -> Trial:
    batch, coming = data.batch, slice(origin, origin + steps)
    past, actual = batch.steps(origin), batch.dense()[coming]
    known = {
        name: data.times if name == "times" else x for name, x in data.arrays.items() if name != "y"
    }
    earlier: Any = {
        name: batch.cut(Aligned(x), name, origin)
        for name, x in known.items()
        if name not in batch.implied()
    }
    sizes = {name: batch.dense(known[name])[coming] for name in known.keys() - {"times"}}
    if data.family.has_totals:
        sizes["totals"] = actual.sum(-1, keepdims=True)
        ahead = ahead | {"future_exposure": Aligned(np.nan_to_num(sizes["totals"].round()))}
    elif "exposure" in sizes:
        ahead = ahead | {"future_exposure": Aligned(np.nan_to_num(sizes["exposure"]))}
    for size in sizes.values():  # a step of size zero is missing
        actual = np.where(size > 0, actual, np.nan)
    if "times" in known:
        ahead = ahead | {"future_times": Aligned(_filled(batch.dense(known["times"]))[coming])}
    fitted = fit(past, data.family, progress=False, **options, **earlier)
    forecast = fitted.model.forecast(past, steps, **ahead, **earlier)
    family, outlook = fitted.model.family, cast(Predictive, forecast._source)
    log_score, drawn = outlook.log_density(actual), family.as_drawn(actual)
    if (centres := family.centres_at(outlook.point)) is not None:
        drawn = turned_toward(centres, drawn)
    shown = drawn if family.is_vector else drawn[..., 0]
    return Trial(fitted, forecast, shown, family.outcomes(drawn), log_score)


def _ets_trial(
    batch: Batch, origin: int, steps: int, ahead: dict[str, Any], options: dict[str, Any]
) -> Trial:
    from .. import ets

    fitted = ets.fit(batch.steps(origin), progress=False, **options)
    forecast = fitted.forecast(steps, **ahead)
    actual = batch.dense()[origin : origin + steps, ..., 0]
    # The Gaussian with the forecast's mean and central spread: exact for the additive models.
    low, high = forecast._compute(
        forecast._source.quantiles, [NormalDist().cdf(z) for z in (-1, 1)]
    )
    with np.errstate(all="ignore"):
        scale = (high - low) / 2
        errors = (actual - forecast._mean) / scale
        log_score = -0.5 * errors**2 - np.log(scale * math.sqrt(math.tau))
    return Trial(fitted, forecast, actual, actual, log_score)


def backtest(
    y: Any,
    family: str | Family,
    *,
    origins: Any,
    horizon: int = 1,
    level: Any = (80, 95),
    n_paths: int = DEFAULT_PATHS,
    seed: int = 0,
    progress: bool | None = None,
    **options: Any,
) -> Backtest:
    """Refit at each origin on the steps before it, and forecast the `horizon` steps from it.

    Parameters
    ----------
    family
        As for `fit`, or ``"ets"`` for `ewfast.ets.fit`.
    origins
        How many steps each fit sees. A negative number counts from the end.
    level, n_paths, seed
        As for a forecast.
    **options
        Passed to the fit, such as ``pool="all"``. Exposure and times are given for all of `y`.
    """
    checks.whole(horizon, "horizon", 1, MOST_STEPS)
    ahead: dict[str, Any] = {"level": checks.levels(level), "n_paths": n_paths, "seed": seed}
    data: Any
    if isinstance(family, str) and family == "ets":
        data = batch = unwrap(y, options.pop("axis", None))
        trial_at: Any = _ets_trial
    else:
        about_y = {
            name: options.pop(name)
            for name in options.keys() & ("axis", "exposure", "weights", "times", "device")
        }
        data = Observations(y, family_of(family), round_unit, **about_y)
        if "times" in data.batch.implied():
            raise ValueError("a backtest needs a common calendar, which an irregular Panel lacks")
        Problem(data, Request.read(data.family))  # checks every value before any work
        batch, trial_at = data.batch, _family_trial
    starts = _read_origins(origins, batch.n_periods)
    n_arrays = 4 + 3 * len(ahead["level"])
    checks.fits_in_memory(
        8.0 * n_arrays * len(starts) * horizon * math.prod(batch.grid.shape), "the backtest"
    )

    trials = []
    with progress_bar(len(starts), "origins", progress) as advance:
        for origin in starts:
            trials.append(
                trial_at(data, origin, min(horizon, batch.n_periods - origin), ahead, options)
            )
            _ = trials[-1].forecast._bounds  # now, so that the bar shows this work too
            if advance:
                advance(1)
    return Backtest(batch, starts, horizon, trials)
