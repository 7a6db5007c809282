"""Series that end, and that come back. A form's `ends` has each one's last time, or ∞ if it lives.

A series ends where a long table's `end` or an update's `ended` says so. It is back once it has a
later value other than zero: tables go on listing a discontinued item with zeros.
"""

from typing import TYPE_CHECKING, Any

import numpy as np

from ..support.errors import InputError
from ..support.libraries import is_table, library_of
from .form import load_tables
from .labels import Labels, matchable

if TYPE_CHECKING:
    from .batch import Batch


def has_roster(form: "Batch") -> bool:
    """Series can only come and go where labels tell them apart, along one dimension."""
    return form.labels is not None and len(form.grid.shape) == 1


def check_ids(chunk: "Batch", form: "Batch") -> None:
    """With one more id, or value column, several of the chunk's series would feed one state."""
    if has_roster(chunk) and has_roster(form):
        given, known = chunk.labels.names, form.labels.names  # type: ignore[union-attr]
        if None not in known and set(known) < set(given):
            message = "y has a series for each {given}, but the data so far for each {known}"
            raise InputError(message, given=list(given), known=list(known))


def have_ended(form: "Batch") -> np.ndarray:
    count = int(np.prod(form.grid.shape))
    return np.zeros(count, bool) if form.ends is None else form.ends < np.inf


def ended_labels(form: "Batch | None") -> list[Any]:
    if form is None or form.labels is None or form.ends is None:
        return []
    return form.labels.take(np.flatnonzero(have_ended(form))).keys


def living(form: "Batch") -> np.ndarray | None:
    """The places of the series that have not ended. None if that is all of them."""
    ended = have_ended(form)
    return np.flatnonzero(~ended) if ended.any() else None


def closing(chunk: "Batch", ended: Any) -> "Batch":
    """A chunk after which the series `ended` are over: a label, a collection or a table of them."""
    if ended is None:
        return chunk
    if chunk.is_part:
        raise InputError("{ended} needs the data in memory; give from_long an {end} instead")
    if is_table(ended):
        frame = load_tables().frame_of(ended, "ended")
        return chunk.replaced(closed=Labels(frame, frame.columns))
    if library_of(ended):
        column = load_tables().column_of(ended)
        ended = ended.values if column is None else column.to_list()
    is_one = isinstance(ended, str | bytes) or not hasattr(ended, "__iter__")
    is_one |= isinstance(ended, tuple) and chunk.labels is not None and len(chunk.labels.names) > 1
    return chunk.replaced(closed=Labels(matchable([ended] if is_one else list(ended))))


def ends_after(chunk: "Batch", before: "Batch | None", form: "Batch") -> np.ndarray | None:
    """The `ends` of `form`, which follows from `before` and this chunk."""
    earlier = chunk.ends if before is None else before.ends
    if earlier is None and chunk.end is None and not chunk.closed:
        return None
    if not has_roster(form):
        if chunk.closed:
            raise InputError("{ended} needs series that have labels, along one dimension")
        return None
    assert form.labels is not None
    dated = chunk if chunk.calendar else form
    now = _numbers(dated.calendar.times).max() if dated.calendar else form.n_seen - 1.0
    ends = np.full(len(form.labels), np.inf)
    if earlier is not None:
        ends[: len(earlier)] = earlier
        places = np.arange(len(ends)) if chunk.labels is None else form.labels.find(chunk.labels)
        gone = np.flatnonzero(ends[places] < np.inf)
        latest = _last_active(chunk, gone, form.n_seen - chunk.grid.n_steps)
        ends[places[gone[latest > (ends[places[gone]] if before is None else -np.inf)]]] = np.inf
        if before is None:  # a history that stops before a series did
            ends[ends > now] = np.inf
    if chunk.end is not None and chunk.end.labels is not None:
        stated = np.append(_numbers(chunk.end.times), np.inf)[chunk.end.labels.find(form.labels)]
        ends = np.where(stated < now, stated, ends)
    if chunk.closed:
        ends = np.where(_named(chunk.closed, form.labels), np.minimum(ends, now), ends)
    return ends if (ends < np.inf).any() else None


def _named(closed: Labels, labels: Labels) -> np.ndarray:
    """Which series are among `closed`. An id with several value columns stands for them all."""
    if None in closed.names and labels.names[-1] == "variable":
        key, n_parts = closed.keys[0], len(labels.names) - 1
        if (len(key) if isinstance(key, tuple) else 1) == n_parts:
            closed = Labels(closed.keys, labels.names[:-1])
    closed = Labels(list(dict.fromkeys(closed.keys)), closed.names)
    found = closed.find(labels)
    if len(unknown := np.setdiff1d(np.arange(len(closed)), found[found >= 0])):
        message = "{ended} names the series {key!r}, which is not among {known}"
        raise InputError(message, key=closed.keys[unknown[0]], known=repr(labels))
    return found >= 0


def _numbers(times: np.ndarray) -> np.ndarray:
    """Dates and durations count in microseconds."""
    kind = times.dtype.kind
    return (times.astype(f"{kind}8[us]").view(np.int64) if kind in "mM" else times).astype(float)


def _last_active(chunk: "Batch", series: np.ndarray, n_before: int) -> np.ndarray:
    """The time of these series' last value that is neither zero nor missing, or −∞."""
    offsets, n_steps = chunk.grid.offsets, chunk.grid.n_steps
    if not (len(series) and n_steps):
        return np.full(len(series), -np.inf)
    if offsets is None:
        active = (abs(chunk.values[:, series]) > 0).any(axis=-1)
        periods, exists = n_steps - 1 - active[::-1].argmax(axis=0), active.any(axis=0)
    else:
        rows = np.append(-1, np.flatnonzero((abs(chunk.values) > 0).any(axis=-1)))
        steps = rows[rows.searchsorted(offsets[series + 1]) - 1] - offsets[series]
        periods, exists = chunk.first[series] + steps, steps >= 0  # type: ignore[attr-defined]
    times = _numbers(chunk.calendar.times) if chunk.calendar else n_before + np.arange(n_steps)
    return np.where(exists, times.take(periods, mode="clip"), -np.inf)


def joined(form: "Batch", chunk: "Batch") -> "Batch":
    """`form` with the chunk's new series after its own."""
    assert form.labels is not None and chunk.labels is not None
    labels, count = form.labels.joined(chunk.labels), len(form.labels)
    if len(labels) == count:
        return form
    chunk.labels.check_distinct()
    places = np.append(np.arange(count), np.full(len(labels) - count, -1))
    return form.of_series(places, labels).replaced(n_new=len(labels) - count)


def with_ends(history: "Batch", form: "Batch", places: np.ndarray) -> "Batch":
    """A whole history that knows the ends of its series, which are at `places` in `form`."""
    assert form.ends is not None and form.labels is not None
    if (history.calendar is None) == (form.calendar is None):
        history = history.replaced(ends=form.ends[places])
        return _blanked(history) if getattr(history, "absent", None) == "zero" else history
    ended = places[have_ended(form)[places]]  # their times cannot be compared
    return history.replaced(closed=form.labels.take(ended))


def _blanked(panel: Any) -> "Batch":
    """The zeros after a series' end become missing, as in its updates, and need no covariates."""
    gone, times = np.flatnonzero(have_ended(panel)), _numbers(panel.calendar.times)
    gone = gone[_last_active(panel, gone, 0) <= panel.ends[gone]]
    kept = (times.searchsorted(panel.ends[gone], "right") - panel.first[gone]).clip(0)
    values = panel.values.astype(panel.dtype)
    for start, stop in zip(panel.offsets[gone] + kept, panel.offsets[gone + 1], strict=True):
        values[start:stop] = np.nan
    return panel.replaced(values=values)


def with_values(chunk: "Batch", form: "Batch", series: np.ndarray) -> np.ndarray:
    """Those of these series of `form` for which the chunk has a value that is not missing."""
    if not (len(series) and chunk.grid.shape):
        return series[:0]
    if form.labels is not None and chunk.labels is not None:
        places = chunk.labels.find(form.labels.take(series))
    else:
        places = series if chunk.grid.shape == form.grid.shape else np.full_like(series, -1)
    series, places, offsets = series[places >= 0], places[places >= 0], chunk.grid.offsets
    if offsets is None:
        own = chunk.values[(slice(None), *np.unravel_index(places, chunk.grid.shape))]
        return series[~np.isnan(own).all(axis=(0, -1))]
    before = np.append(0, (~np.isnan(chunk.values).all(axis=-1)).cumsum())
    return series[before[offsets[places + 1]] > before[offsets[places]]]
