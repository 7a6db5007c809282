"""Finding the times in a frame, and matching them to those of another."""

import datetime
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from ..support.libraries import library_of
from . import tables
from .calendar import Calendar
from .dates import are_numeral_dates, is_date
from .frequency import Frequency


def is_time(item: Any) -> bool:
    """Whether this is a date, also as text, or a pandas period, where no dtype says so."""
    if isinstance(item, str):
        return is_date(item) or are_numeral_dates([item])
    return isinstance(item, datetime.date) or type(item).__name__ == "Period"


def holds_times(native: Any) -> bool:
    """Whether a library's own column does, by its first value or else by its type."""
    first = (native.array if library_of(native) == "pandas" else native)[0] if len(native) else None
    first = getattr(first, "as_py", lambda: first)()
    if isinstance(first, str | datetime.date):
        return is_time(first)
    column: Any = tables.column_of(native)
    return tables.is_temporal(column) or is_time(first)


def calendar_of(index: Any, library: str = "pandas") -> Calendar | None:
    """The times in a pandas index. Numbers count as times only if the index has a name."""
    if index.nlevels > 1:
        return None
    dtype, name = index.dtype, index.name
    if dtype.kind in "iuf":
        if name is None or not index.is_monotonic_increasing:
            return None
    elif dtype.kind not in "mM":
        if not (len(index) and is_time(first := index[0])):
            return None
        with suppress(*(TypeError, ValueError) * isinstance(first, str)):  # as the season 2012-13
            return Calendar.of_rows(index, name, library)
        return None
    offset = getattr(index, "freq", None)
    frequency = Frequency.of_offset(offset) if offset is not None and offset.n > 0 else None
    calendar = Calendar.of_rows(index, name, library)
    return replace(calendar, frequency=frequency) if frequency else calendar


def check_comparable(wanted: Calendar, given: Calendar, name: str) -> None:
    if wanted and given and (wanted.times.dtype.kind in "mM") != (given.times.dtype.kind in "mM"):
        raise ValueError(f"{name} has times such as {given.show(0)}, and y has {wanted.show(0)}")


def rows_at(wanted: Calendar, given: Calendar, name: str) -> Any:
    """The row of `given` for each time of `wanted`."""
    check_comparable(wanted, given, name)
    if np.array_equal(wanted.times, given.times):
        return slice(None)
    order = np.argsort(given.times, kind="stable")
    low, high = (np.searchsorted(given.times[order], wanted.times, s) for s in ("left", "right"))
    if (odd := high - low != 1).any():
        row = int(odd.argmax())
        raise ValueError(
            f"{name} has {high[row] - low[row]} rows for the time {wanted.show(row)}; it is "
            "matched by time, and needs one"
        )
    return order[low]


def periods_of(calendar: Calendar, times: np.ndarray) -> np.ndarray:
    """The period of each time in a calendar that rises, or −1."""
    periods = calendar.times.searchsorted(times).clip(max=len(calendar) - 1)
    return np.where(calendar.times[periods] == times, periods, -1) if len(calendar) else periods
