"""Times that were read from text, and the zone that their offsets from UTC show."""

import datetime as dt
import zoneinfo
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

# Many zones keep the same clocks. These stand for their like.
_USUAL_ZONES = (
    *("Europe/London", "Europe/Berlin", "Europe/Athens", "Australia/Sydney", "America/New_York"),
    *("America/Chicago", "America/Denver", "America/Los_Angeles"),
)


class Dates(NamedTuple):
    times: np.ndarray  # days, or else micro- or nanoseconds; in UTC if there is a zone
    zone: str | None = None
    monthly: bool = False  # the text names months, and no days


def with_offsets(walls: np.ndarray, offsets: np.ndarray) -> Dates:
    """Instants in a zone that shows them as they were written, so that days stay local days."""
    times = walls - offsets
    # Polars knows an offset such as +05:30 only by a zone's name.
    if (offsets == offsets[0]).all() and not offsets[0] % np.timedelta64(1, "h"):
        zone = dt.timezone(offsets[0].item()).tzname(None)
        return Dates(times, zone.removeprefix("UTC") or zone)
    order = np.argsort(times)
    changes = np.flatnonzero(offsets[order][1:] != offsets[order][:-1])
    telling = order[np.r_[changes, changes + 1, 0 : len(order) : len(order) // 200 + 1, -1]]
    for name in _zones():
        if all(_offset_at(times[at], name) == offsets[at] for at in telling):
            return Dates(times, name)
    # Several places. If each has its own midnight, say, these are the same days in all of them.
    clocks = walls - walls.astype("M8[D]")
    return Dates(walls) if (clocks == clocks[0]).all() else Dates(times, "UTC")


def _zones() -> Iterator[str]:
    """The names of the world's time zones, the usual ones first."""
    with suppress(zoneinfo.ZoneInfoNotFoundError):
        yield from (zoneinfo.ZoneInfo(name).key for name in _USUAL_ZONES)
    yield from sorted(name for name in zoneinfo.available_timezones() if "/" in name)


def _offset_at(instant: np.datetime64, zone: str) -> Any:
    """How far this zone's clocks are ahead of UTC."""
    moment = instant.astype("M8[us]").item().replace(tzinfo=dt.UTC)
    return np.timedelta64(moment.astimezone(zoneinfo.ZoneInfo(zone)).utcoffset())
