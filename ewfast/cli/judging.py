"""The commands `backtest` and `alarms`."""

from argparse import Namespace
from typing import Any

import ewfast as ew

from ..data import Batch
from ..results.fit import design_of
from ..results.stretch import Stretch
from ..support import checks
from ..support.types import Arrays
from .data import Data
from .parser import given, refuse

_OF_BACKTEST = "horizon", "step", "window", "rivals", "cumulative", "level", "quantile", "scale_lag"


def backtest(options: Namespace, settings: Arrays, data: Data) -> tuple["ew.Backtest", Any]:
    """The result and its table. `settings` are the arguments of `ew.fit`."""
    if options.forecasts:
        refuse(options, ["by"], "groups the scores, which --forecasts does not print")
    own = given(options, *_OF_BACKTEST, "n_paths", "seed")
    if options.origins:
        own["origins"] = _origins(options.origins, data)
    result = ew.backtest(data.y, **settings, **data.keywords, **own)
    return result, result.to_frame(None if options.forecasts else options.by or "model")


def _origins(texts: list[str], data: Data) -> Any:
    """One number is a count and, before a comma, a position."""
    if not all(text.removeprefix("-").isdigit() for text in filter(None, texts)):
        return [data.time(text) for text in texts if text]
    return int(texts[0]) if len(texts) == 1 else [int(text) for text in texts if text]


def alarms(
    options: Namespace, y: Batch, keywords: Arrays, fit: Any, settings: Arrays | None
) -> Any:
    """Of a saved `fit` or, with `settings`, of one that has not seen the last steps."""
    count = y.n_periods
    if settings or options.last is not None:
        last = 1 if options.last is None else options.last
        start = count - checks.whole(last, "last", 1, count - bool(settings))
        if y.grid.offsets is None:
            stretch = Stretch(y, keywords, design_of(fit))
            (past, known), (y, keywords) = stretch.part(0, start), stretch.part(start, count)
        else:  # whose covariates are matched by id and time
            past, known, y = y.steps(start), keywords, y.steps(count, start)
        if settings:
            fit = ew.fit(past, **settings, **known)
    return fit.alarms(y, **given(options, "chance", "side", "patience"), **keywords)
