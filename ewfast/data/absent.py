"""Filling in the rows that a long table lacks: within it, after it, and since a stream's past."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np

from ..support import checks
from ..support.errors import InputError
from .batch import Batch
from .calendar import Calendar
from .labels import Labels
from .roster import check_ids, have_ended
from .staggered import filler, grid_of, stored

if TYPE_CHECKING:
    from .ragged import Ragged

R = TypeVar("R", bound="Ragged")

ABSENT_ADVICE = (
    "say what an absent row means: {absent:zero} if nothing happened, as in a sales table, "
    "{absent:missing} if the value is unknown, or {absent:irregular} if rows follow no calendar"
)
NO_EXPOSURE = (
    "an absent row has no exposure, so it cannot count as zero; add the row, use "
    "{absent:missing}, or pass exposure by id or by time to the call that takes the panel"
)


class Bound(NamedTuple):
    """A `start` or an `end`: one time for all series, or one for each of `labels`."""

    labels: Labels | None
    times: np.ndarray

    def periods(self, calendar: Calendar, labels: Labels, side: Any, otherwise: Any) -> np.ndarray:
        periods = np.searchsorted(calendar.times, self.times, side)
        if self.labels is None:
            return np.full(len(labels), periods[0])
        found = self.labels.find(labels)
        return np.where(found < 0, otherwise, np.append(periods, 0)[found])


def with_absent(calendar: Calendar, absent: str | None) -> tuple[Calendar, np.ndarray]:
    """As `Calendar.filled`. Once absent rows have a meaning, so have periods with no row at all."""
    if absent is None:
        return (calendar, np.arange(len(calendar))) if calendar.inferred else calendar.filled()
    if absent == "missing" and calendar.inferred and calendar.frequency:
        misfit = calendar.layout(calendar.frequency).misfit
        calendar = calendar if misfit is None else replace(calendar, frequency=None)
    calendar = calendar.regular(sparse=True)
    if absent == "zero" and len(calendar) > 1:
        filled, places = calendar.filled()
        frequency = calendar.frequency
        if frequency is None or (frequency.unit == "about" and calendar.laid_out().has_gaps):
            raise InputError(
                "the times are unevenly spaced, so {absent:zero} cannot tell which periods are "
                "absent; round them, and give {freq}"
            )
        return filled, places
    return calendar.filled()


def widened(
    panel: R,
    labels: Labels,
    calendar: Calendar,
    own: np.ndarray,
    first: np.ndarray,
    low: Any,
    high: Any,
) -> R:
    """The panel for `labels`, each from its period `first` to the end of a longer calendar.

    `own` has the place there of each of its periods. One at −1 holds none of the table's rows, and
    is dropped. The new rows are zero from period `low` to before `high`, and missing elsewhere.
    """
    grid, found = grid_of(len(calendar) - first), labels.find(panel.labels)
    wider = panel.replaced(grid=grid, labels=labels, calendar=calendar, first=first)
    checks.fits_in_memory(40.0 * wider.offsets[-1], "the panel with its absent rows")
    series, periods = panel.coordinates()
    rows = (wider.offsets[:-1] - first)[found][series] + own[periods]
    wider.places = rows if panel.places is None else rows[panel.places]
    kept: Any = slice(None) if (own >= 0).all() else own[periods] >= 0
    rows = rows[kept]
    series, periods = wider.coordinates()
    low, high = (np.broadcast_to(bound, len(labels))[series] for bound in (low, high))
    zero = (periods >= low) & (periods < high)
    zero[rows] = False
    if "exposure" in panel.carried and zero.any():
        raise InputError(NO_EXPOSURE)
    wider.values = stored(list(panel.values[kept].T), rows, len(series), np.nan)
    wider.values[zero] = 0
    wider.carried = {
        name: stored([array[kept, 0]], rows, len(series), filler(name, panel.absent))
        for name, array in panel.carried.items()
    }
    return wider


def following(panel: R, form: Batch) -> R:
    """A chunk with every series of the stream `form`, from the period after the stream's last."""
    assert form.labels is not None
    check_ids(panel, form)
    absent = panel.absent or getattr(form, "absent", "missing")
    if not panel.calendar:
        return panel.replaced(absent=absent)
    if panel.end and panel.end.labels and panel.places is not None:
        stop = panel.coordinates()[1][panel.places].max(initial=0) + 1
        if stop < panel.n_periods and (panel.end.labels.find(form.labels) < 0).any():
            # Others go on, so an end after the last row is only a plan.
            return panel.steps(stop).replaced(end=panel.end).after(form)
    calendar, own = _periods_after(panel, form.calendar, absent)
    starts = calendar.times.searchsorted(panel.times.take(panel.first, mode="clip"))
    labels, n_known = form.labels.joined(panel.labels), len(form.labels) - form.n_new
    found = labels.find(panel.labels)
    if absent is None:  # a series may end, as in one table, but not go on after a gap
        skipped = np.pad(form.behind, (0, len(labels) - len(form.labels)))[found] + starts  # type: ignore[arg-type]
        if (returns := (found < n_known) & (skipped > 0)).any():
            label = panel.labels.keys[returns.argmax()]
            raise InputError("series {key!r} comes back after a gap; " + ABSENT_ADVICE, key=label)
        if own[-1] - own[0] >= len(own):
            raise InputError("y skips a period of the stream's {freq}; " + ABSENT_ADVICE)
        return panel.replaced(calendar=calendar, first=starts)
    # Known series go on from the first period, and new ones start at their first row.
    first = np.zeros(len(labels), np.int64)
    first[found] = starts
    first[:n_known] = 0
    low, stop = np.zeros_like(first), np.full_like(first, len(calendar))
    if panel.start:
        low = panel.start.periods(calendar, labels, "left", low)
    if panel.end:
        stop = panel.end.periods(calendar, labels, "right", stop)
    # A series that has ended takes no part, and needs no exposure, until it has a row again.
    begins = np.full_like(first, len(calendar))
    begins[found] = starts
    ended = np.pad(have_ended(form), (0, len(labels) - len(form.labels))) | (stop == 0)
    low = np.where(ended, begins, low)
    if (idle := ended & (begins == len(calendar))).any():
        kept = np.flatnonzero(~idle)
        labels, first, low, stop = labels.take(kept), first[kept], low[kept], stop[kept]
    high = stop if absent == "zero" else 0
    return widened(panel.replaced(absent=absent), labels, calendar, own, first, low, high)


def _periods_after(
    panel: "Ragged", past: Calendar | None, absent: str | None
) -> tuple[Calendar, np.ndarray]:
    """The periods from the end of `past` to this chunk's, and its own among them, or −1."""
    given, own = panel.calendar, np.arange(panel.n_periods)
    if not past:
        return given, own
    used = own
    if given.inferred and panel.places is not None:  # the longer history knows better
        used = np.union1d(panel.coordinates()[1][panel.places], own[[0, -1]])
    joined, places = with_absent(past.followed_by(given.at(given.times[used])), absent)
    begin, own = places[len(past) - 1] + 1, np.full(len(own), -1)
    own[used] = places[len(past) :] - begin
    return joined.at(joined.times[begin:]), own
