"""The entry point: check the options, then fit the panel block by block."""

from collections.abc import Hashable, Sequence
from typing import Any, TypedDict

import numpy as np

from ewfast_kernels import threads
from ewfast_kernels.ets.recursion import LEVEL, Cycles

from ..core.blocks import lengths_of, runs
from ..core.dispatch import runs_on
from ..data import Batch
from ..effects import Design
from ..support import checks
from ..support.progress import progress_bar
from ..support.types import Period, Values, Y
from .blocks import BLOCK_VALUES, Series, read
from .matching import in_seasons, origins_of, spacing_of
from .request import Request
from .result import EtsFit, Support
from .search import nanoseconds
from .selection import FIGURES, Selection, no_models
from .structures import width_of

_BLOCK_NS = 300e6  # per thread; progress is shown between blocks


class Options(TypedDict, total=False):
    """The options of `fit`, as `ewfast.fit` takes them."""

    period: Period
    x: Any
    model: str
    candidates: str | Sequence[str] | None
    criterion: str
    states: str
    search: str
    loss: str
    allow_negative: bool
    level_gain: "Values | None"
    trend_gain: "Values | None"
    season_gain: "Values | None"
    damping: "Values | None"
    initial_level: "Values | None"
    initial_trend: "Values | None"
    initial_season: "Values | None"


@runs_on("dask")
def fit(
    y: Y,
    period: Period = 1,
    model: str = "auto",
    *,
    x: Any = None,
    candidates: str | Sequence[str] | None = None,
    criterion: str = "aicc",
    level_gain: "Values | None" = None,
    trend_gain: "Values | None" = None,
    season_gain: "Values | None" = None,
    damping: "Values | None" = None,
    initial_level: "Values | None" = None,
    initial_trend: "Values | None" = None,
    initial_season: "Values | None" = None,
    states: str = "estimated",
    search: str = "usual",
    loss: str = "likelihood",
    allow_negative: bool = False,
    progress: bool | None = None,
    axis: Hashable = None,
) -> EtsFit[Y]:
    """Fit an exponential smoothing model with a trend and seasons to each series of `y`.

    Parameters
    ----------
    period
        The steps in a season, or ``"day"``, ``"week"`` or ``"year"``, or several of these, such as
        ``(7, 365.25)``. 1 means none. A long or fractional season, or one that is no multiple of
        the shorter ones, is a fixed smooth wave.
    x
        Covariates, which may be text: see docs/effects.md.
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
    loss
        ``"squared_error"`` estimates by the one-step squared error in place of the likelihood.
    allow_negative
        Whether a series with no negative value may have negative forecasts, as a temperature may.
    progress
        Whether to show a bar. By default one appears after a second, if someone is watching.
    axis
        The axis of time: by default the first or, in xarray, the dimension that holds it.

    Examples
    --------
    >>> fit([1, 2, 3, 4, 5, 6, 7, 8, 9, 10]).forecast(2).mean.round(6)
    array([11., 12.])
    """
    settings = period, x, model, candidates, criterion, states, search, loss, allow_negative
    fixed = (
        level_gain,
        trend_gain,
        season_gain,
        damping,
        initial_level,
        initial_trend,
        initial_season,
    )
    options: Any = dict(zip(Options.__annotations__, settings + fixed, strict=True))
    batch = read(y, axis)
    del options["x"]
    return fit_request(batch, Request(batch, **options), x, progress)


def fit_request(
    batch: Batch, request: Request, x: Any, progress: bool | None, design: Design | None = None
) -> EtsFit[Any]:
    batch = in_seasons(batch, spacing_of(request.periods, request.waves))
    columns = request.columns(batch, x, design)
    cycles, width = Cycles.of(request.periods), width_of(request.periods)
    lengths = lengths_of(batch)
    n_columns = len(columns.design.names)
    checks.fits_in_memory(16 * len(lengths) * request.n_members * (width + n_columns), "the fit")
    models = no_models(len(lengths), request, n_columns)
    figures = {name: np.empty(len(lengths), dtype) for name, dtype in FIGURES.items()}

    n_free = LEVEL if request.guessed else max(request.periods, default=1) + 4
    by_time = len(request.structures) * nanoseconds(lengths, n_free + n_columns) / _BLOCK_NS
    by_memory = (lengths + len(request.structures) * (width + n_columns)) / BLOCK_VALUES
    with progress_bar(len(lengths), "series", progress) as advance:
        for series in runs(np.maximum(by_time / threads.get_num_threads(), by_memory), 1.0):
            block = Series(batch, series, request.needs_positive)
            found = Selection(request, cycles, block, columns)
            for whole, part in zip(models, found.models, strict=True):
                whole[series] = part
            for name, column in figures.items():
                column[series] = found.figures[name]
            if advance:
                advance(series.stop - series.start)
    if (origins := origins_of(batch)) is not None:
        figures["origin"] = origins
    support = Support(request.needs_positive, request.allow_negative)
    form = batch.without_values()
    fitted = EtsFit[Any](request.periods, support, columns.design, models, figures, form)
    return fitted.apply(batch, x=x)
