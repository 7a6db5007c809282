"""The models that a backtest compares: fits, textbook rules and users' functions."""

import copy
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np

from ...core.observations import Observations
from ...data import Aligned, Batch
from ...data.form import load_seasons
from ...data.panel import Panel
from ...effects.seasons import listed
from ...families import family_of
from ...fitting.fit import fit, is_ets
from ...fitting.problem import Problem
from ...fitting.request import Request
from ...fitting.units import round_unit
from ...pooled import is_count_model
from ...results.fit import Fit
from ...results.forecast import Forecast
from ...results.stretch import Stretch
from ...support import checks
from ...support.errors import InputError
from ...support.types import Arrays
from . import rules
from .covariates import planned_values
from .windows import Timeline, Window

RULES = "naive", "seasonal_naive", "moving_mean"
_LEAST_WINDOW = 12  # of a moving mean, by default


class Question(NamedTuple):
    """What every model is asked at every origin."""

    horizon: int
    ends: list[float]  # the chances at the lower and the upper end of each interval
    chances: list[float]  # of the quantiles
    cumulative: bool
    n_paths: int | None  # by default each fit's own
    seed: int


class Trial(NamedTuple):
    """One origin's forecast, and what came. `bounds` and `quantiles` have an axis in front."""

    mean: np.ndarray
    bounds: np.ndarray
    quantiles: np.ndarray
    actual: np.ndarray
    outcome: np.ndarray  # as the mean sees it: labels one-hot, parts as shares
    log_score: np.ndarray | None = None
    fit: Fit[Any] | None = None


class Forecaster(Protocol):
    by_period: bool  # whether it counts the periods that have no row

    def trial(self, timeline: Timeline, window: Window, asked: Question) -> Trial: ...


def _as_judged(values: np.ndarray, asked: Question) -> np.ndarray:
    """The values, or their running totals, which are unknown from the first missing step on."""
    return values.cumsum(axis=0) if asked.cumulative else values


class Fitted:
    """`ew.fit` with these options. Those that are per step are given for all of the data."""

    def __init__(self, batch: Batch, options: Mapping[str, Any]) -> None:
        self.data = Stretch(batch, dict(options), None)
        self.options, sizes = self.data.options, self.data.arrays
        self.family = family = self.options.pop("family", None)
        self.has_totals = False
        if _is_family(family):
            given = {name: Aligned(array) for name, array in sizes.items()}
            data = Observations(batch, family_of(family), round_unit, **given)
            Problem(data, Request.read(data.family))  # checks every value before any work
            self.family, self.has_totals = data.family, data.family.has_totals
            sizes = {name: data.times if name == "times" else data.arrays[name] for name in sizes}
        self.dense = {name: batch.dense(x) for name, x in (batch.implied() | sizes).items()}
        if "times" in self.dense:  # padding takes the time before it, or else the earliest
            times = self.dense["times"]
            self.dense["times"] = np.fmax(np.fmax.accumulate(times), np.fmin.reduce(times, None))
        is_seasonal = bool(listed(self.options.get("period")))
        self.by_period = is_seasonal or (family is None and _is_regular(batch))

    def trial(self, timeline: Timeline, window: Window, asked: Question) -> Trial:
        past, known = self.data.part(window.start, window.origin)
        past = past.replaced(calendar=timeline.calendar_of(window))
        actual, planned = self._ahead(timeline, window)
        if "x" in known:
            planned["x"] = {
                name: planned_values(whole, timeline, window, ~np.isnan(actual))
                for name, whole in self.data.variables.items()
            }
        fitted = fit(past, self.family, progress=False, **known)
        options: Arrays = {"cumulative": asked.cumulative, "seed": asked.seed}
        options |= {} if asked.n_paths is None else {"n_paths": asked.n_paths}
        law = fitted.forecast(len(actual), **options, **planned).source
        with np.errstate(all="ignore"):  # limits on the edge of the mean space are infinite
            shown, outcome, log_score = law.compared(actual)
            bounds, quantiles = law.bounds(asked.ends, asked.chances)
            return Trial(
                law.mean(),
                bounds,
                quantiles,
                _as_judged(shown, asked),
                _as_judged(outcome, asked),
                None if asked.cumulative else log_score,
                # A copy lacks the data, which in a long table would be held once for each origin.
                fitted if past.grid.offsets is None else copy.copy(fitted),
            )

    def _ahead(self, timeline: Timeline, window: Window) -> tuple[np.ndarray, Arrays]:
        """The values that came, and what was known of their steps in advance."""
        actual, planned = timeline.ahead(timeline.values, window), {}
        sizes = {k: timeline.ahead(x, window) for k, x in self.dense.items() if k != "times"}
        if self.has_totals:
            sizes["totals"] = actual.sum(-1, keepdims=True)
            planned["future_exposure"] = Aligned(np.nan_to_num(sizes["totals"].round()))
        elif "exposure" in sizes:
            planned["future_exposure"] = Aligned(np.nan_to_num(sizes["exposure"]))
        for size in sizes.values():  # a step of size zero is missing
            actual = np.where(size > 0, actual, np.nan)
        if "times" in self.dense:
            rows = np.maximum.accumulate(np.maximum(window.rows, window.origin))
            planned["future_times"] = Aligned(self.dense["times"][rows])
        return actual, planned


def _is_regular(batch: Batch) -> bool:
    try:
        return bool(batch.calendar and load_seasons().with_frequency(batch.calendar).frequency)
    except InputError:  # the times keep to no calendar
        return False


class Rule:
    """One of `RULES`. The seasonal one takes a `period`, by default the `usual` or the dates'."""

    def __init__(self, batch: Batch, options: Mapping[str, Any], usual: Any, horizon: int) -> None:
        name = options["family"]
        own = {"seasonal_naive": "period", "moving_mean": "window"}.get(name)
        if unknown := options.keys() - {"family", own}:
            raise ValueError(f"{min(unknown)} has no meaning for {name}")
        self.period, self.by_period = 1, name == "seasonal_naive"
        if self.by_period:
            period = options["period"] if "period" in options else _season(batch, usual)
            if period is None:
                raise InputError("y's times show no season, so seasonal_naive needs a {period}")
            self.period = checks.whole(period, "period", 1)
        self.rule = partial(rules.seasonal_naive, period=self.period)
        if name == "moving_mean":
            window = checks.whole(options.get("window", max(horizon, _LEAST_WINDOW)), "window", 1)
            self.rule = partial(rules.moving_mean, window=window)

    def trial(self, timeline: Timeline, window: Window, asked: Question) -> Trial:
        actual = _as_judged(timeline.ahead(timeline.values, window)[..., 0], asked)
        past, (steps, ahead) = timeline.past(window), self._steps(timeline, window)
        chances = [*asked.ends, *asked.chances]
        found = np.empty((1 + len(chances), len(ahead), past.shape[1]))
        for series, block in rules.blocks(past):
            by_step = np.full((steps.max() + 1, block.shape[1]), np.nan)
            by_step[steps] = block
            mean, variance = self.rule(by_step, ahead, cumulative=asked.cumulative)
            found[0, :, series] = mean
            found[1:, :, series] = rules.quantiles(block, mean, variance, chances)
        return _trial_of(found.reshape(-1, *actual.shape), actual, asked)

    def _steps(self, timeline: Timeline, window: Window) -> tuple[np.ndarray, np.ndarray]:
        """The past rows' steps, counted from the first, and those ahead, from the next one."""
        calendar, rows = timeline.batch.calendar, window.rows
        if not (self.by_period and calendar):
            return np.arange(window.origin - window.start), np.arange(len(rows))
        numbers = load_seasons().numbers(calendar, [self.period])
        steps = numbers[window.start : window.origin]
        ahead = np.where(rows < 0, np.arange(len(rows)), numbers[rows] - steps.max() - 1)
        return steps - steps.min(), np.where(ahead < 0, ahead % self.period, ahead)


def _season(batch: Batch, usual: Any) -> int | None:
    """The shortest of the `usual` periods, or else of the calendar's."""
    named = {}
    if batch.calendar and _is_regular(batch):
        named = load_seasons().usual_seasons(batch.calendar)
    lengths = [named.get(period, period) for period in listed(usual)] or named.values()
    return min((round(length) for length in lengths if not isinstance(length, str)), default=None)


def _trial_of(found: np.ndarray, actual: np.ndarray, asked: Question) -> Trial:
    """`found` has the mean, the intervals' ends and the quantiles."""
    mean, bounds, quantiles = np.split(found, [1, 1 + len(asked.ends)])
    return Trial(mean[0], bounds, quantiles, actual, actual)


class Function:
    """A user's `function(history, horizon)`. See docs/backtests.md for what it may return."""

    by_period = False

    def __init__(self, name: str, function: Callable[..., Any]) -> None:
        self.name, self.function = name, function

    def trial(self, timeline: Timeline, window: Window, asked: Question) -> Trial:
        actual = _as_judged(timeline.ahead(timeline.values, window)[..., 0], asked)
        past = timeline.batch.steps(window.origin, window.start)
        past = past.replaced(values=past.values.copy())  # the function may write in its data
        history = past.wrap(past.values[..., 0]) if past.grid.offsets is None else Panel(past)
        totals = {"cumulative": True} if asked.cumulative else {}
        answer, chances = self.function(history, len(actual), **totals), asked.ends + asked.chances
        if isinstance(answer, Forecast):
            parts = [answer.mean, *answer.quantile(chances)]
        elif isinstance(answer, Mapping) and "mean" in answer:
            known = {round(q, 9): x for q, x in answer.items() if not isinstance(q, str)}
            parts = [answer["mean"], *(known.get(round(q, 9), np.nan) for q in chances)]
        else:  # a point is every quantile, and has no interval
            parts = [answer, *[np.nan] * len(asked.ends), *[answer] * len(asked.chances)]
        future, name = past.future(len(actual)), f"the forecast of {self.name!r}"
        found = np.empty((len(parts), *actual.shape))
        for plane, part in zip(found, parts, strict=True):
            plane[...] = checks.real_array(future.per_step(part, name), name)[..., 0]
        return _trial_of(found, actual, asked)


def read_rivals(rivals: Any, batch: Batch, main: Fitted, horizon: int) -> dict[str, Forecaster]:
    if not isinstance(rivals, Mapping):
        names: Sequence[Any] = [rivals] if isinstance(rivals, str) else rivals or ()
        if not (isinstance(names, Sequence) and all(isinstance(name, str) for name in names)):
            raise TypeError("rivals must be names such as 'naive', or a dict of rivals by name")
        rivals = {name: name for name in names}
    models: dict[str, Forecaster] = {}
    for name, rival in rivals.items():
        if not isinstance(name, str):
            raise TypeError(f"a rival's name must be text, not {name!r}")
        options = rival if isinstance(rival, Mapping) else _named(rival, batch, main)
        family = options.get("family")
        is_rule = isinstance(family, str) and family in RULES
        try:
            kind = kind_of(None if is_rule or callable(rival) else family)
        except ValueError as error:
            raise ValueError(
                f"the rival {name!r} is none of {RULES} 'auto' or 'ets', and {error}"
            ) from None
        if kind != (wanted := kind_of(main.family)):
            raise ValueError(f"the rival {name!r} forecasts {kind}, and the model {wanted}")
        if is_rule:
            models[name] = Rule(batch, options, main.options.get("period"), horizon)
        else:
            models[name] = Function(name, rival) if callable(rival) else Fitted(batch, options)
    return models


def _named(rival: Any, batch: Batch, main: Fitted) -> dict[str, Any]:
    """ETS gets the season, without which it would be no fair rival."""
    if is_ets(rival) and (period := _season(batch, main.options.get("period"))):
        return {"family": rival, "period": period}
    return {} if isinstance(rival, str) and rival == "auto" else {"family": rival}


def _is_family(family: Any) -> bool:
    return not (family is None or is_ets(family) or is_count_model(family))


def kind_of(family: Any) -> str:
    """What it forecasts. Only numbers have a scale, and suit the rules."""
    if not _is_family(family):
        return "numbers"
    own = family_of(family)
    kinds = {"angle": "angles", "share": "labels"}
    return "vectors" if own.is_vector else kinds.get(own.picture, "numbers")
