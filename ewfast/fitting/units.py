"""Choosing the unit of time that a fitted discount is per."""

import math
from typing import Any

import numpy as np

from ..core.observations import Observations
from .request import Request

_CALENDAR_UNITS = [np.timedelta64(1, code) for code in ("D", "h", "m", "s", "ms", "us", "ns")]  # type: ignore[call-overload]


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
