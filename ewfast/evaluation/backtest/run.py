"""The call that runs a backtest."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Unpack

import numpy as np
from numpy.typing import ArrayLike

from ...core.dispatch import runs_on
from ...data import Batch, unwrap
from ...families import Family
from ...fitting.fit import FitOptions
from ...results.forecast import MOST_STEPS
from ...results.stretch import to_last_period
from ...support import checks
from ...support.progress import progress_bar
from ...support.types import Levels
from .models import Fitted, Forecaster, Question, kind_of, read_rivals
from .records import Setup
from .result import Backtest
from .rules import scales
from .windows import Timeline

OURS = "ewfast"  # the main model's name
DECILES = 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9
Rival = str | Family | Mapping[str, Any] | Callable[..., Any]


@runs_on()
def backtest(
    y: Any,
    family: str | Family | None = None,
    *,
    origins: Any = 3,
    horizon: int = 1,
    step: int | None = None,
    window: int | None = None,
    rivals: Mapping[str, Rival] | Sequence[str] | None = None,
    cumulative: bool = False,
    level: Levels = (80, 95),
    quantile: ArrayLike = DECILES,
    scale_lag: int = 1,
    n_paths: int | None = None,
    seed: int = 0,
    progress: bool | None = None,
    **options: Unpack[FitOptions],
) -> Backtest:
    """Refit at each origin on the steps before it, and forecast the `horizon` steps from it.

    Parameters
    ----------
    family, **options
        As for `fit`. Covariates, exposure and times are given for all of `y`.
    origins
        A count of forecasts, the last of which ends with the data. Or a list of the positions or
        the dates of their first steps. A negative position counts from the end.
    step
        Between counted origins. By default the horizon.
    window
        How many of the latest steps each fit sees. By default all.
    rivals
        By name: the options of another fit, ``"naive"``, ``"seasonal_naive"``, ``"moving_mean"``,
        or a function of the history and the horizon. All are judged on the same values.
    cumulative, level, n_paths, seed
        As for a forecast.
    quantile
        The probabilities behind the quantile loss and the hit rates.
    scale_lag
        MASE and RMSSE are in units of the past changes over so many steps.

    Examples
    --------
    >>> y = np.random.default_rng(0).poisson(5, (60, 20))
    >>> result = backtest(y, "poisson", origins=2, horizon=4, rivals=["naive"])
    >>> result.origins, result.quantile_loss < result["naive"].quantile_loss
    ([52, 56], True)
    """
    levels, chances = checks.levels(level), checks.floats(quantile, "quantile").ravel()
    checks.require((chances > 0) & (chances < 1), chances, "quantile", "above 0 and below 1")
    asked = Question(
        checks.whole(horizon, "horizon", 1, MOST_STEPS),
        [chance for each in levels for chance in checks.tails(each)],
        list(dict.fromkeys(chances.tolist())),
        checks.flag(cumulative, "cumulative"),
        n_paths,
        seed,
    )
    lag, given = checks.whole(scale_lag, "scale_lag", 1), dict(options)
    batch = unwrap(y, given.pop("axis", None), kind_of(family) == "vectors")
    if "times" in batch.implied():
        raise ValueError("a backtest needs a common calendar, which an irregular Panel lacks")
    batch = to_last_period(batch)
    main = Fitted(batch, given | {"family": family})
    others = read_rivals(rivals, batch, main, horizon)
    if OURS in others:
        raise ValueError(f"{OURS!r} is the main model's name; give the rival another")
    models: dict[str, Forecaster] = {OURS: main, **others}
    timeline = Timeline(batch, any(model.by_period for model in models.values()))
    windows = timeline.windows(origins, horizon, step, window)
    n_cells = len(windows) * horizon * math.prod(timeline.values.shape[1:])
    n_arrays = len(models) * (4 + 3 * len(levels) + len(chances))
    checks.fits_in_memory(16.0 * n_arrays * n_cells, "the backtest")
    _refuse_infinities(batch)

    trials: dict[str, list[Any]] = {name: [] for name in models}
    with progress_bar(len(windows) * len(models), "fits", progress) as advance:
        for each in windows:
            for name, model in models.items():
                trials[name].append(model.trial(timeline, each, asked))
                if advance:
                    advance(1)
    units = None
    if kind_of(family) == "numbers":
        units = np.stack([scales(timeline.past(each), lag) for each in windows], axis=1)
    return Backtest.of(Setup(timeline.batch, windows, asked, levels, units), trials)


def _refuse_infinities(batch: Batch) -> None:
    """A fit checks its own data, but none sees the last steps."""
    if batch.values.dtype.kind == "f" and np.isinf(batch.values).any():
        dense = batch.dense().reshape(batch.n_periods, -1, batch.values.shape[-1])
        series, period, cell = np.argwhere(np.isinf(dense).swapaxes(0, 1))[0].tolist()
        step, rule = period - batch.period_of(series, 0), "it must be finite, or NaN if missing"
        raise batch.bad_value(series, step, "y", dense[period, series, cell], rule)
