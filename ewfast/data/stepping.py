"""A ragged batch, a step at a time. Each step costs only as much as it has series."""

from collections.abc import Iterator

import numpy as np

from .events import Events
from .labels import Labels
from .ragged import Ragged
from .staggered import grid_of


def single_steps(batch: Ragged, known: Labels) -> Iterator[tuple[Ragged, np.ndarray]]:
    """Batches with one row for each of their series, and where `batch` stores those rows.

    On a calendar, every step has all the series of `known`. A row that `batch` lacks is at −1, and
    missing.
    """
    plain = batch.replaced(places=None, index=None, start=None, end=None, copies=1, is_matched=True)
    steps = _by_event(plain) if isinstance(plain, Events) else _by_period(plain, known)
    for step, rows in steps:
        values = np.where(rows[:, None] < 0, np.nan, batch.values[rows])
        carried = {name: array[rows] for name, array in batch.carried.items()}
        yield step.replaced(values=values, carried=carried, grid=grid_of(np.ones_like(rows))), rows


def _by_period(batch: Ragged, known: Labels) -> Iterator[tuple[Ragged, np.ndarray]]:
    if not len(batch.values):
        return
    series, calendar = batch.labels.find(known), batch.calendar
    first, offsets = batch.first[series], batch.offsets[series]
    lengths = np.where(series < 0, 0, batch.lengths[series])
    shell = batch.replaced(labels=known, first=0 * first, absent="missing")
    for period in range(batch.n_periods):
        rows = np.where(
            (first <= period) & (period < first + lengths), offsets + period - first, -1
        )
        yield shell.replaced(calendar=calendar.at(calendar.times[period : period + 1])), rows


def _by_event(batch: Events) -> Iterator[tuple[Ragged, np.ndarray]]:
    """Each series' first event, then each one's second. One at the time of the last is left out."""
    times, series = batch.calendar.times, batch.coordinates()[0]
    rows = np.flatnonzero(
        np.r_[True, (np.diff(series) > 0) | (times[1:] > times[:-1])][: len(times)]
    )
    ranks = np.arange(len(rows)) - series[rows].searchsorted(series[rows])
    rounds = np.split(rows[np.argsort(ranks, kind="stable")], np.bincount(ranks).cumsum())
    for own in rounds[:-1]:
        labels, calendar = batch.labels.take(series[own]), batch.calendar.at(times[own])
        yield batch.replaced(labels=labels, calendar=calendar, first=np.arange(len(own))), own
