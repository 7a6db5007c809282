"""Forecasting the past: at each origin, fit on earlier data only and compare with what came."""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple, Unpack

import numpy as np

from ..core.dispatch import runs_on
from ..core.observations import Observations
from ..data import Aligned, Batch, unwrap
from ..data.form import load_seasons
from ..ets.matching import in_seasons
from ..ets.request import read_periods
from ..families import Family, family_of
from ..fitting.fit import FitOptions, fit, is_ets
from ..fitting.problem import Problem
from ..fitting.request import Request
from ..fitting.units import round_unit
from ..results.fit import Fit
from ..results.forecast import DEFAULT_PATHS, MOST_STEPS
from ..results.table import Table
from ..support import checks
from ..support.progress import progress_bar
from ..support.types import Arrays, Frame, Levels


class Trial(NamedTuple):
    """One origin's fit and forecast, and what came."""

    fit: Fit[Any]
    mean: np.ndarray
    bounds: np.ndarray  # the lower and the upper end at each level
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

    def __init__(
        self, batch: Batch, origins: list[int], rows: np.ndarray, level: Any, trials: list[Trial]
    ) -> None:
        """`rows` has the period of the data at each origin and step, or −1 if there is none."""
        horizon = rows.shape[1]
        self.origins, self.horizon, self.fits = origins, horizon, [trial.fit for trial in trials]
        self._batch, self._rows, self.level = batch.without_values(), rows, level

        def stacked(parts: Iterable[np.ndarray]) -> np.ndarray:
            return np.stack([_padded(part, horizon) for part in parts])

        self.actual = stacked(trial.actual for trial in trials)
        self.mean = stacked(trial.mean for trial in trials)
        self.log_score = stacked(trial.log_score for trial in trials)
        self.error = stacked(trial.outcome for trial in trials) - self.mean
        self.lower, self.upper, self.covered = {}, {}, {}
        for number, each in enumerate(level):
            lower, upper = (
                stacked(trial.bounds[2 * number + side] for trial in trials) for side in (0, 1)
            )
            inside = (lower <= self.actual) & (self.actual <= upper)
            self.lower[each], self.upper[each] = lower, upper
            self.covered[each] = np.where(np.isnan(self.actual) | np.isnan(lower), np.nan, inside)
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

    def to_frame(self) -> Frame:
        """A row for each origin, step and series that lies within the data."""
        batch, n_series = self._batch, math.prod(self._batch.grid.shape)
        trial, step, series = np.indices((len(self.origins), self.horizon, n_series)).reshape(3, -1)
        origin = np.array(self.origins)[trial]
        kept = self._rows[trial, step] >= 0
        name, times = batch.time_column(self._rows[trial, step][kept])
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


def _rows_ahead(places: np.ndarray, origins: list[int], horizon: int) -> np.ndarray:
    """For a `Backtest`, given each row's place among all periods."""
    reached = np.maximum.accumulate(places)
    wanted = reached[np.array(origins)[:, None] - 1] + 1 + np.arange(horizon)
    rows = reached.searchsorted(wanted)
    return np.where(reached.take(rows, mode="clip") == wanted, rows, -1)


def _filled(times: np.ndarray) -> np.ndarray:
    """The times, with padding tied to the time before it, or else to the earliest of all."""
    return np.fmax(np.fmax.accumulate(times, axis=0), np.fmin.reduce(times, axis=None))


def _split(data: Observations, origin: int, steps: int) -> tuple[Arrays, Arrays, np.ndarray]:
    """The sizes and times before an origin and after it, and the values that came."""
    batch, coming = data.batch, slice(origin, origin + steps)
    ahead, actual = {}, batch.dense()[coming]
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
        ahead["future_exposure"] = Aligned(np.nan_to_num(sizes["totals"].round()))
    elif "exposure" in sizes:
        ahead["future_exposure"] = Aligned(np.nan_to_num(sizes["exposure"]))
    for size in sizes.values():  # a step of size zero is missing
        actual = np.where(size > 0, actual, np.nan)
    if "times" in known:
        ahead["future_times"] = Aligned(_filled(batch.dense(known["times"]))[coming])
    return earlier, ahead, actual


def _trial(fitted: Fit[Any], actual: np.ndarray, dtype: Any, ahead: Arrays) -> Trial:
    law = fitted.forecast(len(actual), **ahead).source
    chances = [chance for level in ahead["level"] for chance in checks.tails(level)]
    with np.errstate(all="ignore"):  # limits on the edge of the mean space are infinite
        bounds = law.bounds(chances) if chances else np.empty(0)
        return Trial(fitted, law.mean().astype(dtype), bounds.astype(dtype), *law.compared(actual))


@runs_on()
def backtest(
    y: Any,
    family: str | Family,
    *,
    origins: int | Iterable[int],
    horizon: int = 1,
    level: Levels = (80, 95),
    n_paths: int = DEFAULT_PATHS,
    seed: int = 0,
    progress: bool | None = None,
    **options: Unpack[FitOptions],
) -> Backtest:
    """Refit at each origin on the steps before it, and forecast the `horizon` steps from it.

    Parameters
    ----------
    family
        As for `fit`.
    origins
        How many steps each fit sees. A negative number counts from the end.
    level, n_paths, seed
        As for a forecast.
    **options
        Passed to the fit, such as ``pool="all"``. Exposure and times are given for all of `y`.
    """
    checks.whole(horizon, "horizon", 1, MOST_STEPS)
    ahead: dict[str, Any] = {"level": checks.levels(level), "n_paths": n_paths, "seed": seed}
    given: Arrays = dict(options)
    data = None
    if is_ets(family):
        batch = unwrap(y, given.pop("axis", None))
    else:
        about_y = {k: given.pop(k) for k in given.keys() & ("axis", "exposure", "weights", "times")}
        data = Observations(y, family_of(family), round_unit, **about_y)
        if "times" in data.batch.implied():
            raise ValueError("a backtest needs a common calendar, which an irregular Panel lacks")
        Problem(data, Request.read(data.family))  # checks every value before any work
        batch, family = data.batch, data.family
    starts = _read_origins(origins, batch.n_periods)
    n_arrays = 4 + 3 * len(ahead["level"])
    checks.fits_in_memory(
        8.0 * n_arrays * len(starts) * horizon * math.prod(batch.grid.shape), "the backtest"
    )

    places = np.arange(batch.n_periods)
    if data is None and batch.calendar and (periods := read_periods(given.get("period", 1))):
        batch = in_seasons(batch, periods)
        places = load_seasons().places(batch.calendar)
    trials, rows = [], _rows_ahead(places, starts, horizon)
    with progress_bar(len(starts), "origins", progress) as advance:
        for origin, coming in zip(starts, rows, strict=True):
            if data is None:
                earlier, later = Arrays(), Arrays()
                coming = coming[: max(places[-1] - places[origin - 1], 1)]
                actual = batch.dense()[coming].astype(batch.dtype)
                actual[coming < 0] = np.nan
            else:
                earlier, later, actual = _split(data, origin, horizon)
            fitted = fit(batch.steps(origin), family, progress=False, **given, **earlier)
            trials.append(_trial(fitted, actual, batch.dtype, ahead | later))
            if advance:
                advance(1)
    return Backtest(batch, starts, rows, ahead["level"], trials)
