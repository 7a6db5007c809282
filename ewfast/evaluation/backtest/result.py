"""Forecasts beside what happened, and their scores."""

import math
from collections.abc import Sequence
from functools import cached_property
from importlib import import_module
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from ...plots.curves import chosen_series, plottable, title_of
from ...results.table import Table
from ...support import checks
from ...support.types import Frame
from .models import Trial
from .records import Record, Setup, record_of
from .rules import average

if TYPE_CHECKING:
    from matplotlib.figure import Figure

AXES = "origin", "horizon", "series"
By = str | Sequence[str] | None


class Backtest:
    """Forecasts beside what happened. Arrays have shape (origins, horizon, *series, *components).

    Attributes are the main model's, and ``result["naive"]`` has a rival's. A value is judged if it
    is known and every model has a forecast of it. Errors and scores are NaN at any other.

    Attributes
    ----------
    actual, mean, error
        `error` is `actual` less `mean`, with labels one-hot. Actual parts of a whole are shares,
        and actual angles lie within half a turn of the forecast.
    lower, upper, covered
        By level. `covered` is 1 where the interval holds the actual value, else 0.
    quantiles
        By probability.
    log_score
        The log density of the actual value under the forecast made at the origin.
    origins, fits
        The position of each forecast's first step, and the fits.
    """

    def __init__(self, setup: Setup, records: dict[str, Record], n_left_out: int = 0) -> None:
        self._setup, self._records, self._n_left_out = setup, records, n_left_out
        self.models, self.origins = list(records), setup.origins
        self.horizon, self.level = setup.asked.horizon, setup.levels
        own = records[self.models[0]]
        self.actual, self.mean, self.error, self.log_score, *_, self.fits = own
        self.lower = dict(zip(self.level, own.bounds[::2], strict=True))
        self.upper = dict(zip(self.level, own.bounds[1::2], strict=True))
        self.quantiles = dict(zip(setup.asked.chances, own.quantiles, strict=True))

    @classmethod
    def of(cls, setup: Setup, trials: dict[str, list[Trial]]) -> Self:
        records = {name: record_of(setup, trials.pop(name)) for name in list(trials)}
        lacking = [np.isnan(setup.flat(x.error)).all(axis=-1) for x in records.values()]
        unjudged = np.logical_or.reduce(lacking)
        for record in records.values():
            setup.flat(record.error)[unjudged] = setup.flat(record.log_score)[unjudged] = np.nan
        known = [~np.isnan(setup.flat(x.actual)).all(axis=-1) for x in records.values()]
        return cls(setup, records, int((unjudged & np.logical_and.reduce(known)).sum()))

    def __getitem__(self, model: str) -> "Backtest":
        """One model's part of the comparison."""
        checks.choice(model, "the model", self.models)
        return Backtest(self._setup, {model: self._records[model]}, self._n_left_out)

    def _title(self) -> str:
        totals = ", of running totals" * self._setup.asked.cumulative
        return f"Backtest of {len(self.origins)} origins, horizon {self.horizon}{totals}"

    def __repr__(self) -> str:
        if not self.quantiles:
            return f"<{self._title()}: RMSE {self.rmse:.4g}>"
        losses = ", ".join(f"{name} {self[name].quantile_loss:.4g}" for name in self.models)
        return f"<{self._title()}. Quantile loss: {losses}>"

    def _repr_html_(self) -> str:
        return self.summary("model")._repr_html_()

    # The scores

    @cached_property
    def _judged(self) -> np.ndarray:
        return ~np.isnan(self._setup.flat(self.error)).all(axis=-1, keepdims=True)

    def _judging(self, holds: np.ndarray, forecast: np.ndarray) -> np.ndarray:
        """`holds` as 0 or 1, and NaN where there is nothing to judge."""
        known = self._setup.flat(~np.isnan(self.actual) & ~np.isnan(forecast)) & self._judged
        return np.where(known.reshape(holds.shape), holds, np.nan)

    @cached_property
    def covered(self) -> dict[float, np.ndarray]:
        actual = self.actual
        return {
            level: self._judging((lower <= actual) & (actual <= self.upper[level]), lower)
            for level, lower in self.lower.items()
        }

    def _scores(self, by: Sequence[str]) -> dict[str, np.ndarray]:
        """The first model's, with an axis for each of `AXES` that is in `by`."""
        setup, over = self._setup, tuple(k for k, name in enumerate(AXES) if name not in by)
        actual = np.where(self._judged, setup.flat(self.actual), np.nan)
        error = setup.flat(self.error)

        def mean(array: np.ndarray) -> np.ndarray:
            return average(setup.flat(array), (*over, 3))

        def mean_of_series(array: np.ndarray, root: Any) -> np.ndarray:
            own = root(average(array, tuple(k for k in (*over, 3) if k != 2)))
            return own if "series" in by else average(own, -1)

        found = {"n": self._judged.sum((*over, 3))}
        with np.errstate(all="ignore"):
            if self.quantiles:  # twice the pinball loss max(q·e, (q − 1)·e), over the mean of |y|
                errors = ((q, actual - setup.flat(x)) for q, x in self.quantiles.items())
                pinball: Any = sum(np.maximum(q * e, (q - 1) * e) for q, e in errors)
                loss = 2 * mean(pinball) / len(self.quantiles) / mean(abs(actual))
                all_zeros = np.isinf(loss) & (mean(actual) == 0)
                found["quantile_loss"] = np.where(all_zeros, np.nan, loss)
            if setup.scales is not None:
                found["mase"] = mean_of_series(abs(error) / setup.scales[0], np.asarray)
                found["rmsse"] = mean_of_series((error / setup.scales[1]) ** 2, np.sqrt)
            found |= {"bias": -mean(error), "mae": mean(abs(error))}
            found |= {"rmse": np.sqrt(mean(error**2)), "log_score": mean(self.log_score)}
        found |= {f"coverage_{level:g}": mean(x) for level, x in self.covered.items()}
        hits = ((q, self._judging(self.actual <= x, x)) for q, x in self.quantiles.items())
        return found | {f"hit_{q:g}": mean(x) for q, x in hits}

    @cached_property
    def _overall(self) -> dict[str, float]:
        return {name: float(value) for name, value in self._scores(()).items()}

    @property
    def quantile_loss(self) -> float:
        """Twice the pinball loss, averaged over quantiles and values, over the values' mean."""
        return self._overall.get("quantile_loss", math.nan)

    @property
    def mase(self) -> float:
        """Each series' mean absolute error in units of its past changes, averaged over series."""
        return self._overall.get("mase", math.nan)

    @property
    def rmsse(self) -> float:
        """The same for root mean squares."""
        return self._overall.get("rmsse", math.nan)

    @property
    def rmse(self) -> float:
        return self._overall["rmse"]

    @property
    def mae(self) -> float:
        return self._overall["mae"]

    @property
    def coverage(self) -> dict[float, float]:
        """The share of values within the intervals, by level."""
        return {level: self._overall[f"coverage_{level:g}"] for level in self.level}

    @property
    def hit_rate(self) -> dict[float, float]:
        """The share of values at or below each quantile."""
        return {q: self._overall[f"hit_{q:g}"] for q in self.quantiles}

    # Tables

    def _grouped(self, by: By) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
        """Each row's model and its place along the axes in `by`; then the rows' scores."""
        wanted = [] if by is None else checks.several(by)
        for name in wanted:
            checks.choice(name, "by", ("model", *AXES))
        sizes = {k: size for k, size in zip(AXES, self._setup.shape, strict=True) if k in wanted}
        places = np.indices((*sizes.values(), len(self.models))).reshape(len(sizes) + 1, -1)
        keys = dict(zip(sizes, places, strict=False))
        if len(self.models) > 1 or "model" in wanted:
            keys["model"] = places[-1]
        scores = [self[name]._scores(wanted) for name in self.models]
        return keys, {k: np.stack([own[k] for own in scores], -1).ravel() for k in scores[0]}

    def _named(self, keys: dict[str, np.ndarray]) -> dict[Any, Any]:
        """Origins, horizons and models by their names, from their places."""
        names = {
            "origin": self.origins,
            "horizon": range(1, self.horizon + 1),
            "model": self.models,
        }
        return {k: np.array(names[k])[places] for k, places in keys.items() if k in names}

    def summary(self, by: By = None) -> Table:
        """Each model's scores `by` "model" alone, "horizon", "series", "origin" or several.

        By default by model or, if there are no rivals, by horizon.
        """
        keys, scores = self._grouped(by or ("model" if len(self.models) > 1 else "horizon"))
        batch, columns = self._setup.batch, dict[str, Any]()
        if "series" in keys:
            count, labels = self._setup.shape[2], batch.labels
            known = np.arange(count) if labels is None else np.fromiter(labels.keys, object, count)
            columns["series"] = known[keys["series"]]
        if "origin" in keys and batch.calendar:
            dates = np.array([*map(batch.calendar.show, self.origins)])
            columns["first_step"] = dates[keys["origin"]]
        footer = f"Values left out, as some model had no forecast of them: {self._n_left_out:,}."
        columns |= self._named(keys) | scores
        return Table(self._title(), columns, footer * bool(self._n_left_out))

    def to_frame(self, by: By = None) -> Frame:
        """A row for each model, origin, step and series within the data; or the scores `by`."""
        batch = self._setup.batch
        keys, columns = self._forecasts() if by is None else self._grouped(by)
        labels = batch.series_columns() if "series" in keys else {}
        front = {name: column[keys["series"]] for name, column in labels.items()}
        if "origin" in keys and (by is None or batch.calendar):
            rows = self._setup.rows[keys["origin"], keys["horizon"]] if by is None else None
            name, times = batch.time_column(self._named(keys)["origin"] if rows is None else rows)
            front[name] = times
        return batch.table(front, self._named(keys) | columns)

    def _forecasts(self) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
        setup, parts = self._setup, []
        kept = np.broadcast_to((setup.rows >= 0)[..., None], setup.shape)
        for own in map(self.__getitem__, self.models):
            arrays = {name: getattr(own, name) for name in ("actual", "mean", "error", "log_score")}
            for level in self.level:
                ends = "lower", "upper", "covered"
                arrays |= {f"{name}_{level:g}": getattr(own, name)[level] for name in ends}
            arrays |= {f"quantile_{q:g}": x for q, x in own.quantiles.items()}
            cells = 2 + len(setup.batch.grid.shape)
            parts.append(
                {k: x.reshape(*kept.shape, *x.shape[cells:])[kept] for k, x in arrays.items()}
            )
        model, *places = np.nonzero(np.broadcast_to(kept, (len(parts), *kept.shape)))
        keys = dict(zip(AXES, places, strict=True)) | ({"model": model} if len(parts) > 1 else {})
        return keys, {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

    def plot(self, series: Any = None, *, score: str | None = None, ax: Any = None) -> "Figure":
        """Draw each model's `score` and hit rates; or, for chosen `series`, forecasts and values.

        `score` is a column of the summary, by default the quantile loss. It is drawn by horizon or,
        if that is 1, by origin. `series` and `ax` are as for a forecast's plot.
        """
        pictures = import_module("ewfast.plots.backtests")
        if series is not None:
            if score is not None:
                raise ValueError("give series to draw forecasts, or score to draw scores, not both")
            return pictures.plot_forecasts(*self._curves(series), ax)
        along = "horizon" if self.horizon > 1 else "origin"
        scores = {name: self[name]._scores([along]) for name in self.models}
        score = score or ("quantile_loss" if self.quantiles else "rmse")
        checks.choice(score, "score", scores[self.models[0]])
        places = np.arange(1, self.horizon + 1) if self.horizon > 1 else self._times()[0][:, 0]
        lines = {name: own[score] for name, own in scores.items()}
        hits = {name: self[name].hit_rate for name in self.models}
        return pictures.plot_scores(along, places, score, lines, hits, ax)

    def _times(self) -> tuple[np.ndarray, str]:
        """Of each origin's steps, and their name. An absent step has the time before it."""
        calendar, rows = self._setup.batch.calendar, self._setup.rows
        rows = np.maximum.accumulate(np.maximum(rows, np.array(self.origins)[:, None]), axis=1)
        if calendar is None:
            return rows, "step"
        return plottable(calendar.wall)[rows], str(calendar.name or "time")

    def _curves(self, series: Any) -> tuple[np.ndarray, str, list[Any]]:
        batch, flat = self._setup.batch, self._setup.flat
        if flat(self.mean).shape[-1] > 1:
            raise ValueError("forecasts with components are not drawn; plot one of `fits` instead")
        charts = []
        for number in chosen_series(batch, series):
            at = slice(None), slice(None), number, 0
            means = {name: flat(record.mean)[at] for name, record in self._records.items()}
            bands = {k: (flat(x)[at], flat(self.upper[k])[at]) for k, x in self.lower.items()}
            charts.append((title_of(batch, number), flat(self.actual)[at], means, bands))
        return *self._times(), charts
