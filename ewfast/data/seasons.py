"""Where a calendar's steps lie in a season: by the local clock, with absent periods counted."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..support.errors import InputError, Option
from . import spacing
from .calendar import Calendar
from .frequency import DAY, MONDAY, Frequency

_ADVICE = "give {freq}, or leave out {dates} to count rows as steps"
_FREQ = Option("freq", spelling="freq, to the index or to Panel.from_long")
_DATES = Option("no_time", spelling="the dates")


def _distinct(calendar: Calendar) -> tuple[Calendar, Any]:
    """Local times without a zone go back with the clocks. These rise, and index the calendar's."""
    if calendar.rises:
        return calendar, slice(None)
    times, inverse = np.unique(calendar.times, return_inverse=True)
    return calendar.at(times), inverse


def with_frequency(calendar: Calendar) -> Calendar:
    """With its own frequency or the one that it shows. A season has no place without one."""
    if calendar.frequency or len(calendar) < 2:
        return calendar
    regular = _distinct(calendar)[0].regular()
    if regular.frequency is None:
        gaps = np.diff(calendar.times)
        odd = int(abs(gaps / np.sort(gaps)[len(gaps) // 2] % 1 - 0.5).argmin())
        raise InputError(
            "the times keep to no calendar, as from {before} to {after}, so a season cannot be "
            "placed; " + _ADVICE,
            before=calendar.show(odd),
            after=calendar.show(odd + 1),
            freq=_FREQ,
            dates=_DATES,
        )
    return regular.at(calendar.times)


def usual_seasons(calendar: Calendar) -> dict[str, float]:
    """The steps in a "day", a "week" and a "year", for those that hold at least two."""
    if calendar.period:
        starts = calendar.at(calendar.times[0] + calendar.frequency.step * np.arange(40))  # type: ignore[union-attr]
        calendar = Calendar(starts.wall, None, calendar.library)
    frequency = with_frequency(calendar).frequency
    return {} if frequency is None else frequency.seasons()


def place_in(calendar: Calendar, season: str) -> np.ndarray:
    """The share of its "day", "week" (from Monday) or "year" that has passed at each step."""
    wall = calendar.wall
    if wall.dtype.kind != "M":
        raise ValueError(f"times such as {calendar.show(0)} are not dates, so have no {season}")
    if season == "year":
        years = wall.astype("M8[Y]")
        start, end = (x.astype("M8[D]") for x in (years, years + np.timedelta64(1, "Y")))
        return (wall - start) / (end - start)
    length = {"day": DAY, "week": 7 * DAY}[season]
    return (wall - MONDAY) % length / length


def places(calendar: Calendar) -> np.ndarray:
    """Each time's number among the periods that a forecast would date, from 0."""
    if len(calendar) < 2:
        return np.arange(len(calendar))
    distinct, inverse = _distinct(with_frequency(calendar))
    return distinct.laid_out().places[inverse]


def numbers(calendar: Calendar, periods: Sequence[float] = (), since: Any = None) -> np.ndarray:
    """Each step's number, so that steps a season apart differ by its period.

    They count from the first time or from an earlier one, `since`, which is as in `times`. Absent
    periods are counted. So is an hour that the clocks skip, and one that they repeat has its
    numbers twice, unless none of `periods` is tied to the day. Closed days and hours are counted
    only if `periods` ask for it, as 7 does and 5 does not for data from Monday to Friday.
    """
    calendar = with_frequency(calendar)
    if since is not None and len(calendar) and since < calendar.times[0]:
        return numbers(calendar.at(np.append(since, calendar.times)), periods)[1:]
    if (frequency := calendar.frequency) is None or len(calendar) < 2:
        return np.arange(len(calendar))
    everyday = frequency._replace(open=None)
    if _suiting(periods, everyday) > _suiting(periods, frequency):
        calendar = replace(calendar, frequency=(frequency := everyday))
    counted = places(calendar)
    if calendar.inferred and not _suiting(periods, frequency):
        _check_no_strays(calendar, counted, periods)
    per_day = frequency.seasons().get("day") if frequency.unit in ("fixed", "elapsed") else None
    if calendar.zone and per_day and frequency.open is None:
        tied = (_suiting([period], frequency) or per_day % period == 0 for period in periods)
        if not periods or any(tied):
            counted = (calendar.wall - MONDAY) // frequency.step
    counted = counted - _surplus_left_out(calendar, max(periods, default=0))
    return counted - counted[0]


def _surplus_left_out(calendar: Calendar, period: float) -> Any:
    """The steps before each that were dropped to make years of 365 days or of 52 weeks."""
    frequency, wall = calendar.frequency, calendar.wall
    assert frequency is not None
    if not frequency.is_duration or frequency.open is not None or wall.dtype.kind != "M":
        return 0
    days = period * (frequency.step / DAY)
    years = np.arange(
        wall.min().astype("M8[Y]"), wall.max().astype("M8[Y]") + np.timedelta64(2, "Y")
    )
    starts: Any
    if abs(days - 365) < 1e-6 and frequency.step <= DAY:
        starts, length = years + 59 * DAY, DAY
        starts = starts[starts < years + np.timedelta64(2, "M")]
    elif days == 364 and frequency.step == 7 * DAY:
        first_weeks, length = np.busday_offset(years + 3 * DAY, 0, "backward", "Mon"), 7 * DAY
        starts = (first_weeks[1:] - length)[np.diff(first_weeks) > 364 * DAY]
    else:
        return 0
    rising = np.sort(wall)
    absent = starts[rising.searchsorted(starts) == rising.searchsorted(starts + length)]
    return absent.searchsorted(wall) * int(length / frequency.step)


def _suiting(periods: Sequence[float], frequency: Frequency) -> int:
    """2 if the longest period is a day, a week or a year, 1 if it is several, or else 0."""
    longest, seasons = max(periods, default=np.nan), frequency.seasons().values()
    if any(abs(longest / season - 1) < 0.005 for season in seasons):
        return 2
    return int(any(longest % season == 0 for season in seasons))


def _check_no_strays(calendar: Calendar, counted: np.ndarray, periods: Sequence[float]) -> None:
    """One Saturday among weekdays makes a week of six steps, which a period of 5 would not fit."""
    assert calendar.frequency is not None
    for name, season in calendar.frequency.seasons().items():
        if periods and season % 1 == 0 and len(counted) > 3 * season:
            regular = spacing.n_regular(counted % int(season))
            if regular < season and max(periods) % regular == 0:
                raise InputError(
                    "most {name}s have {regular} rows, but some have others, which makes "
                    "{season:g} steps; drop those rows, change {period}, " + _ADVICE,
                    name=name,
                    regular=regular,
                    season=season,
                    freq=_FREQ,
                    dates=_DATES,
                )
