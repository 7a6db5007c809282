"""Time zones: their names, and the way between UTC and a local clock."""

import datetime
from typing import Any

import narwhals as nw
import numpy as np

from . import tables
from .frequency import DAY

HOUR = np.timedelta64(1, "h")


def name_of(zone: datetime.tzinfo) -> str:
    """A name that pandas reads back as this zone."""
    if type(zone).__name__ == "tzlocal":
        return "tzlocal()"
    if type(zone).__name__ == "tzfile":  # dateutil's, which older versions name only by its file
        return "dateutil/" + zone._filename.rpartition("zoneinfo/")[2]  # type: ignore[attr-defined]
    if key := getattr(zone, "key", None) or getattr(zone, "zone", None):
        return key
    if (offset := zone.utcoffset(None)) is None:
        raise TypeError(f"the time zone {zone!r} has no name; use one such as 'Europe/Paris'")
    return str(datetime.timezone(offset))


def zoned(times: np.ndarray, zone: str, library: str) -> tables.Column:
    """Times in UTC as a column in this zone."""
    if library == "pandas":
        native = tables.new_column(times, library).to_native().dt.tz_localize("UTC")
        return nw.from_native(native.dt.tz_convert(zone), series_only=True)
    known_as = zone.removeprefix("dateutil/").removeprefix("UTC") or zone
    column = tables.new_column(times, library).dt.replace_time_zone("UTC")
    return column.dt.convert_time_zone(known_as)


def to_wall(times: np.ndarray, zone: str, library: str) -> np.ndarray:
    """What the zone's clocks show at these times in UTC."""
    column = zoned(times, zone, library)
    if library == "pandas":
        return column.to_native().dt.tz_localize(None).to_numpy()
    return column.dt.replace_time_zone(None).to_numpy()


def from_wall(wall: np.ndarray, zone: str, library: str) -> np.ndarray:
    """The reverse. A time that the clocks show twice is the first; one that they skip moves on.

    The three libraries share no such rule, so it is built on their one unambiguous direction.
    """
    before, after = (wall - (to_wall(x, zone, library) - x) for x in (wall - DAY, wall + DAY))
    changed = (to_wall(before, zone, library) != wall) & (to_wall(after, zone, library) == wall)
    return np.where(changed, after, before)


def without_clock_changes(times: np.ndarray) -> np.ndarray:
    """Local times that name no zone, as the clock of the last one would show them.

    A change is a step that is an hour off the usual one, at night, months from the change before.
    """
    if times.dtype.kind != "M" or len(times) < 4 or times[3] - times[0] > 2 * DAY:
        return times
    gaps = np.diff(times)
    step: Any = np.sort(gaps)[len(gaps) // 2]
    at = np.flatnonzero(abs(gaps - step) == HOUR)
    hour = (times[at] - times[at].astype("M8[D]")) // HOUR
    at = at[(hour <= 3) | (hour >= 22)]
    if not (len(at) and 0 < step / HOUR <= 1) or (np.diff(times[at]) < 28 * DAY).any():
        return times
    moves = np.zeros(len(times), gaps.dtype)
    moves[at] = gaps[at] - step
    return times + moves[::-1].cumsum()[::-1]
