"""Rows must be the steps of one series, oldest first. Where their labels say otherwise, refuse."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from ..support.errors import TIMES, InputError
from ..support.libraries import has_index
from . import seasons
from .calendar import Calendar, read_dates
from .dates import is_real_date
from .times import holds_times, is_time
from .zones import without_clock_changes

LONG_TABLES = "for a long table, use ew.Panel.from_long"
_TIME_NAME = re.compile(
    r"(?i)t|ds|time|timestamp|(.*[ _])?(date|year)([ _].*)?|step|period"
    r"|quarter|month|week|day|hour|minute"
)


def is_time_name(name: Any) -> bool:
    """Whether numbers under this name are meant as times."""
    return isinstance(name, str) and bool(_TIME_NAME.fullmatch(name))


def _are_years(numbers: np.ndarray) -> bool:
    whole = numbers.dtype.kind in "iu" or (numbers % 1 == 0).all()
    return bool(len(numbers) and whole and numbers.min() >= 1500 and numbers.max() <= 2200)


def first_tie(calendar: Calendar) -> InputError | None:
    """Refuse times that go back. The error for two rows at one time is left to the caller."""
    if calendar.rises:
        return None
    times = calendar.times if calendar.zone else without_clock_changes(calendar.times)
    if (back := times[1:] < times[:-1]).any():
        row = int(back.argmax())
        raise ValueError(
            f"y goes back in time at position {row + 1}, from {calendar.show(row)} to "
            f"{calendar.show(row + 1)}; sort it by time or, {LONG_TABLES}"
        )
    if not (tied := times[1:] == times[:-1]).any():
        return None
    return InputError(
        "y has several rows at {when}, from position {row}; {advice} or, if they are events of one "
        "series, give {times}",
        when=calendar.show(int(tied.argmax())),
        row=int(tied.argmax()),
        advice=LONG_TABLES,
        times=TIMES,
    )


def check_index(index: Any) -> None:
    """For a pandas index that is no calendar."""
    if index.nlevels > 1:
        _check_not_stacked(index)
    elif index.dtype.kind in "iuf" and not index.is_monotonic_increasing:
        numbers = index.to_numpy(float, na_value=np.nan)
        falls = index.name is not None or index.is_monotonic_decreasing
        if is_time_name(index.name) or (falls and _are_years(numbers)):
            name = "" if index.name is None else f" {index.name!r}"
            raise ValueError(
                f"y's index{name} goes back in time; sort it, drop it if it is not the time or, "
                + LONG_TABLES
            )


def check_years(name: Any, numbers: np.ndarray) -> None:
    """A column of numbers is a series, but years that go back show that the rows are no steps."""
    if (numbers[1:] < numbers[:-1]).any() and _are_years(numbers):
        raise ValueError(
            f"y's column {name!r} goes back in time; sort the rows by it, drop it if it is not "
            f"the time or, {LONG_TABLES}"
        )


def check_not_across(frame: Any) -> None:
    """Columns named by dates are steps, unless the rows have times too, or there are just two."""
    names = frame.column_names if hasattr(type(frame), "column_names") else frame.columns
    if len(names) < 3 or not _names_a_date(middle := names[len(names) // 2]):
        return
    if are_mostly(_names_a_date, names) and not _has_times_down(frame, names):
        remedy = "give axis=1, with the ids in the index" if has_index(frame) else "transpose it"
        raise ValueError(
            f"y's columns are named by dates, such as {middle!r}, but its rows must be the steps; "
            f"{remedy} or, if the columns are series, give axis=0"
        )


def are_mostly(fits: Callable[[Any], bool], names: Sequence[Any]) -> bool:
    """Whether two or more of these names fit, and over half. A hundred stand for the rest."""
    some = names[:: len(names) // 100 + 1]
    return sum(map(fits, some)) > max(len(some) / 2, 1)


@lru_cache(1024)
def _names_a_date(name: Any) -> bool:
    """Numbers such as 2024 and 202401 do not, as they could be ids."""
    if isinstance(name, tuple):
        return any(map(_names_a_date, name))
    return is_real_date(name) if isinstance(name, str) else is_time(name)


def _has_times_down(frame: Any, names: Sequence[Any]) -> bool:
    if has_index(frame) and len(index := frame.index):
        levels = map(index.get_level_values, range(index.nlevels))
        if any(map(_holds_times, levels)):
            return True
    others = [name for name, count in Counter(names).items() if count == 1]
    return any(is_time_name(x) or holds_times(frame[x]) for x in others if not _names_a_date(x))


def check_no_skips(index: Any) -> None:
    """Levels such as (year, month) are no calendar, so a season needs a row for every period."""
    levels = [index.get_level_values(number) for number in range(index.nlevels)]
    if not (times := [level for level in levels if level.nunique() > 1 and _holds_times(level)]):
        return
    inner = next((level for level in times if level.is_unique), times[-1])
    codes, values = inner.factorize()
    if inner.is_unique and (inner.dtype.kind in "iufmM" or is_time(inner[0])):
        odd = np.diff(seasons.places(Calendar.of_rows(inner, inner.name, "pandas"))) != 1
    elif inner.dtype.kind in "iu":
        numbers = inner.to_numpy()
        odd = np.diff(np.unique(numbers, return_inverse=True)[1]) % len(values) != 1
        if numbers.max() in (31, 53):  # months differ in days, and years in weeks
            odd &= (numbers[:-1] < (28 if numbers.max() == 31 else 52)) | (numbers[1:] != 1)
    else:  # names come round in the order in which they first came
        odd = np.diff(codes) % len(values) != 1
    if odd.any():
        raise ValueError(
            f"y's index {list(index.names)} seems to skip a period near {index[odd.argmax()]}, "
            "which would shift the season; index y by dates, or add rows of NaN"
        )


def _check_not_stacked(index: Any) -> None:
    """Several levels are one series if one of them rises at every row, or if all are times."""
    levels = [index.get_level_values(number) for number in range(index.nlevels)]
    varying = [level for level in levels if level.nunique() > 1]
    times = [level for level in varying if _holds_times(level)]
    if not times:
        if not varying or any(level.is_unique for level in varying):
            return
    elif any(_rises(level, strictly=True) for level in times) or (
        len(times) == len(varying) and index.is_unique and _spells_one_time(times)
    ):
        return
    raise ValueError(
        f"y's index {list(index.names)} has times that repeat or go back; if it holds several "
        f"series, unstack it or, {LONG_TABLES}"
    )


def _holds_times(level: Any) -> bool:
    if level.dtype.kind in "iuf":
        return is_time_name(level.name) or _are_years(level.to_numpy(float, na_value=np.nan))
    return level.dtype.kind in "mM" or is_time_name(level.name) or is_time(level[0])


def _rises(level: Any, strictly: bool) -> bool:
    if isinstance(level[0], str) and is_time(level[0]):
        level = type(level)(read_dates(level.tolist(), "y's index").times)
    return bool(level.is_monotonic_increasing and (level.is_unique or not strictly))


def _spells_one_time(levels: list[Any]) -> bool:
    """As a year and a month do. Names of months and days have no order that pandas knows."""
    ordered = [level for level in levels if not isinstance(level[0], str) or is_time(level[0])]
    if not (ordered and ordered[0] is levels[0] and _rises(ordered[0], strictly=False)):
        return False
    keys = [ordered[0].factorize()[0], *(x.factorize(sort=True)[0] for x in ordered[1:])]
    return bool((np.diff(np.lexsort(keys[::-1])) == 1).all())
