"""The public call that fits a panel."""

import math
from typing import Any, Unpack

import numpy as np

from ..chunked import is_chunked
from ..core.observations import DataOptions, Observations, observe
from ..data import unwrap
from ..families import Family, family_of
from ..gpu import is_resident
from ..support.progress import progress_bar
from . import pooling
from .inference import Fitted, Sums, finish_pooled
from .problem import Problem
from .request import Request, Settings
from .result import Fit

_CALENDAR_UNITS = [np.timedelta64(1, code) for code in ("D", "h", "m", "s", "ms", "us", "ns")]  # type: ignore[call-overload]


def fit(
    y: Any,
    family: str | Family,
    *,
    method: str = "two_step",
    pool: str = "none",
    discount: Any = None,
    halflife: Any = None,
    data_weight: Any = None,
    anchor: Any = None,
    time_unit: Any = None,
    progress: bool | None = None,
    **options: Unpack[DataOptions],
) -> Fit:
    """Choose a model's parameters by maximising the one-step predictive log-likelihood.

    Parameters
    ----------
    y, family
        As for `Model`. A constant of the family that is not given is estimated.
    method
        ``"two_step"`` takes the sample mean as the anchor; ``"joint"`` estimates it with the rest.
    pool
        ``"none"`` fits each series alone, ``"dynamics"`` shares the discount and the data weight,
        and ``"all"`` shares every parameter. Short series need ``"all"``.
    discount, halflife, data_weight, anchor
        Give one to fix it, for all series, by position or by label.
    time_unit
        With `times`, what the discount is per. By default a round unit near their spacing.
    progress
        Whether to show a bar. By default, only for long calls on a terminal or in a notebook.

    Examples
    --------
    >>> from ewfast import Model
    >>> y = Model("poisson", discount=0.8, data_weight=0.9, anchor=5).simulate(20_000, seed=1)
    >>> round(float(fit(y, "poisson").model.discount), 1)
    0.8
    """
    family = family_of(family)
    settings = Settings(method, pool, discount, halflife, data_weight, anchor, time_unit)
    if is_chunked(y):
        from ..chunked import calls

        return calls.fit(y, family, settings, progress, options)
    batch = None if is_resident(y) else unwrap(y, options.get("axis"), family.is_vector)
    return fit_request(batch or y, settings.request(family, batch), progress, options)


def fit_request(y: Any, request: Request, progress: bool | None, options: Any) -> Fit:
    data = observe(y, request.family, unit_for(request), **options)
    data.keep_near()
    with np.errstate(all="ignore"):  # degenerate series have NaN and ∞, and get a status
        problem = Problem(data, request)
        if request.pool == "none":
            problem.begin()
            with progress_bar(math.prod(problem.shape), "series", progress) as advance:
                return Fit.of(Fitted(problem, None, advance), None)
        sums = share(lambda function: [function(problem)], problem.family, request, progress)
        return Fit.of(problem.fitted, sums)


def share(each: pooling.Each, family: Family, request: Request, progress: bool | None) -> Sums:
    """Run a pooled fit, which leaves each part's `Fitted` in its problem."""
    with progress_bar(None, "passes", progress) as advance:
        pooled = pooling.find_shared(each, pooling.find_common(each, family), advance)
    two_step = request.fits_anchor and request.method == "two_step"
    return finish_pooled(each, pooled, two_step and request.pool == "all")


def unit_for(request: Request) -> Any:
    """The unit of time or, if the fit is free to choose, a function of the data that gives it."""
    if request.time_unit is None and request.discount is None:
        return round_unit
    return request.time_unit


def round_unit(data: Observations) -> Any:
    times, n_steps = data.times, data.batch.grid.n_steps
    if data.batch.grid.offsets is None:  # count a long pause as the steps that it has room for
        with np.errstate(invalid="ignore"):  # infinite times are refused later
            gaps = np.diff(times.astype(float) if times.dtype.kind in "bu" else times, axis=0)
        gaps = gaps[gaps > np.zeros((), gaps.dtype)]
        if gaps.size and np.isfinite(gaps).all():
            room = np.cbrt(gaps / (np.nanmax(times) - np.nanmin(times))).mean() ** -3
            n_steps = room if room > 10 * n_steps else n_steps
    return unit_near(times, n_steps)


def unit_near(times: np.ndarray, n_steps: float) -> Any:
    """A unit of time in which a sensible discount is neither 0 nor 1 to rounding."""
    times = times[times == times]
    temporal = times.dtype.kind in "mM"
    if not times.size or (temporal and np.datetime_data(times.dtype)[0] in "YMWD"):
        return _CALENDAR_UNITS[0] if temporal and not times.size else None
    span, n_gaps = times.max() - times.min(), max(n_steps - 1, 1)
    if temporal:
        fitting = (unit for unit in _CALENDAR_UNITS if span / unit >= n_gaps / 2)
        return next(fitting, _CALENDAR_UNITS[0])
    spacing = float(span) / n_gaps
    return (
        None
        if 0.1 <= spacing <= 1e4 or not 0 < spacing < np.inf
        else np.float64(10) ** round(math.log10(spacing))
    )
