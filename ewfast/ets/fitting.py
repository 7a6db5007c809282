"""The entry point: check the options, then fit the panel block by block."""

from typing import Any

import numpy as np

from ewfast_kernels import threads
from ewfast_kernels.ets.recursion import LEVEL, Cycles

from ..chunked import is_chunked
from ..data import Batch
from ..support import checks
from ..support.progress import progress_bar
from .blocks import BLOCK_VALUES, Block, lengths_of, read, runs
from .matching import origins_of
from .request import Request
from .result import Fit
from .selection import FACTS, Selection, nanoseconds, no_models
from .structures import width_of

_BLOCK_NS = 300e6  # per thread; progress is shown between blocks


def fit(
    y: Any,
    period: Any = 1,
    model: str = "auto",
    *,
    candidates: Any = None,
    criterion: str = "aicc",
    level_gain: Any = None,
    trend_gain: Any = None,
    season_gain: Any = None,
    damping: Any = None,
    initial_level: Any = None,
    initial_trend: Any = None,
    initial_season: Any = None,
    states: str = "estimated",
    search: str = "usual",
    progress: bool | None = None,
    axis: Any = None,
) -> Fit:
    """Fit an exponential smoothing model with a trend and seasons to each series of `y`.

    Parameters
    ----------
    period
        The steps in a season, or several nested lengths such as ``(24, 168)``. 1 means none.
    model
        ``"auto"`` picks each series' best model, and ``"combine"`` averages the models by their
        information weights. A name such as ``"MAdM"`` gives the error (A, M), the trend (N, A, Ad,
        M, Md) and the season (N, A, M). Z leaves a part to be chosen.
    candidates
        The names that ``"auto"`` and ``"combine"`` consider, or ``"all"``. By default ``"ZZZ"``.
    criterion
        ``"aicc"``, ``"aic"`` or ``"bic"``.
    level_gain, trend_gain, season_gain, damping
        Fix the textbook's α, β, γ or φ, for all series or per series.
    initial_level, initial_trend, initial_season
        Fix the states before a series' first observation. With several periods, `season_gain` and
        `initial_season` take an entry for each.
    states
        ``"heuristic"`` keeps the starting states of a classical decomposition, which is much
        quicker for long periods.
    search
        ``"thorough"`` looks for the highest peak of the likelihood from more starting points.
    progress
        Whether to show a bar. By default one appears after a second, if someone is watching.
    axis
        The axis of time: by default the first or, in xarray, the dimension that holds it.

    Examples
    --------
    >>> fit([1, 2, 3, 4, 5, 6, 7, 8, 9, 10]).forecast(2).mean.round(6)
    array([11., 12.])
    """
    fixed = {
        "level_gain": level_gain,
        "trend_gain": trend_gain,
        "season_gain": season_gain,
        "damping": damping,
        "initial_level": initial_level,
        "initial_trend": initial_trend,
        "initial_season": initial_season,
    }
    settings = period, model, candidates, criterion, states, search
    if is_chunked(y):
        from ..chunked import calls

        return calls.fit_ets(y, settings, fixed, progress, axis)
    batch = read(y, axis)
    return fit_request(batch, Request(batch, *settings, fixed), progress)


def fit_request(batch: Batch, request: Request, progress: bool | None) -> Fit:
    cycles, lengths, width = (
        Cycles.of(request.periods),
        lengths_of(batch),
        width_of(request.periods),
    )
    checks.fits_in_memory(16 * len(lengths) * request.n_members * width, "the fit")
    models = no_models(len(lengths), request)
    facts = {name: np.empty(len(lengths), dtype) for name, dtype in FACTS.items()}

    n_free = LEVEL if request.guessed else max(request.periods, default=1) + 4
    by_time = len(request.structures) * nanoseconds(lengths, n_free) / _BLOCK_NS
    by_memory = (lengths + len(request.structures) * width) / BLOCK_VALUES
    with progress_bar(len(lengths), "series", progress) as advance:
        for series in runs(np.maximum(by_time / threads.get_num_threads(), by_memory), 1.0):
            found = Selection(request, cycles, Block(batch, series))
            for whole, part in zip(models, found.models, strict=True):
                whole[series] = part
            for name, column in facts.items():
                column[series] = found.facts[name]
            if advance:
                advance(series.stop - series.start)
    if (origins := origins_of(batch)) is not None:
        facts["origin"] = origins
    fitted = Fit(request.periods, request.needs_positive, models, facts, batch.without_values())
    return fitted.apply(batch)
