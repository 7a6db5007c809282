"""Lining data up with a fit and its seasons: steps by date, where there are dates."""

from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from ..core.blocks import lengths_of, runs
from ..data import Batch
from ..data.form import load_seasons
from ..data.roster import have_ended
from .blocks import BLOCK_VALUES, Series, steps_reached

Data = TypeVar("Data", bound=Batch)


def spacing_of(periods: tuple[int, ...], waves: Any) -> tuple[int, ...]:
    """The `periods` to pass below. Waves too make a date with no row a missing step."""
    return periods or (1,) * bool(waves)


def in_seasons(batch: Data, periods: tuple[int, ...], form: Batch | None = None) -> Data:
    """`batch` with its calendar's frequency and its `season_steps`, if there are periods and dates.

    The calendar's rules are those of a fit's `form`, where that has times of the same kind.
    """
    batch.refuse_ties()
    calendar, known = batch.calendar, form and form.calendar
    if periods and calendar is None:
        batch.refuse_skips()
    if not (periods and calendar):
        return batch
    if known and known.is_like(calendar) and known.frequency:
        rules = {name: getattr(known, name) for name in ("zone", "frequency", "inferred")}
        calendar = replace(calendar, **rules)
    calendar = load_seasons().with_frequency(calendar)
    return _numbered(batch, calendar, load_seasons().numbers(calendar, periods))


def _numbered(batch: Data, calendar: Any, numbers: np.ndarray) -> Data:
    by_row = np.array_equal(numbers, np.arange(len(numbers)))
    return batch.replaced(calendar=calendar, season_steps=None if by_row else numbers)


def n_steps_in(batch: Batch) -> int:
    numbers = batch.season_steps
    return batch.n_periods if numbers is None else int(steps_reached(numbers)[-1])


def steps_ahead(form: Batch, future: Batch, periods: tuple[int, ...]) -> np.ndarray | None:
    """As (series, horizon), the model's step at each date of a forecast, unless they are 0, 1, …"""
    if not (periods and form.calendar and future.calendar):
        return None
    horizon = np.arange(future.grid.n_steps)
    first: Any
    if form.behind is None:
        calendar, first = form.calendar.followed_by(future.calendar), len(form.calendar)
    else:
        calendar, first = future.calendar, future.first  # type: ignore[attr-defined]
    numbers, first = load_seasons().numbers(calendar, periods), np.reshape(first, (-1, 1))
    steps = numbers[first + horizon] - steps_reached(numbers)[first]
    steps = np.where(steps < 0, steps % periods[-1], steps)  # the data end in a repeated hour
    if (steps == horizon).all():
        return None
    return np.broadcast_to(steps, (len(lengths_of(future)), len(horizon)))


def _first_steps(batch: Batch) -> np.ndarray:
    """Each series' first observed step, or −1."""
    batch, lengths = batch.replaced(season_steps=None), lengths_of(batch)
    steps = np.empty(len(lengths), np.int64)
    for series in runs(lengths, BLOCK_VALUES):
        block = Series(batch, series)
        first, end = block.spans().T
        steps[series] = np.where(end > first, first - block.offsets[:-1], -1)
    return steps


def origins_of(batch: Batch) -> np.ndarray | None:
    """The time of each series' first observation. It means nothing for an empty one."""
    if not batch.calendar:
        return None
    periods = _first_steps(batch) + getattr(batch, "first", 0)
    return batch.calendar.times.take(periods, mode="clip")


def check_origins(batch: Batch, origins: np.ndarray, fitted: np.ndarray) -> None:
    """Starting states, and with them the seasons, would be wrong at any other time."""
    found = origins_of(batch)
    if found is None or (found.dtype.kind in "mM") != (origins.dtype.kind in "mM"):
        return
    if (moved := fitted & (found != origins)).any():
        steps = _first_steps(batch)
        if (moved := moved & (steps >= 0)).any():
            series = int(moved.argmax())
            raise ValueError(
                f"y starts at {batch.describe(series, int(steps[series]))}, but the fitted data "
                "did not; pass the whole history or, for the steps that follow, use update or "
                "follows=True"
            )


def continuation(form: Batch, batch: Batch, periods: tuple[int, ...]) -> tuple[Batch, Any]:
    """`batch` as what follows the fit's data, and each fitted series' missing steps between."""
    if (batch.grid.offsets is None) != (form.behind is None):
        raise ValueError("a fit goes on with a Panel if and only if it was fitted to one")
    batch.refuse_ties()
    batch = batch.after(form)
    past, behind = form.calendar, 0 if form.behind is None else form.behind
    stopped = (behind > 0) & ~have_ended(form)
    if stopped.any() and getattr(batch, "absent", None) == "zero":
        assert form.labels is not None
        raise ValueError(
            f"series {form.labels.keys[np.argmax(stopped)]!r} ended before the fitted data did; "
            "give from_long absent='missing' for y, or absent='zero' for the fitted data"
        )
    if not (past and batch.calendar):
        return in_seasons(batch, periods), behind
    if periods:
        joined = in_seasons(form.replaced(calendar=past.followed_by(batch.calendar)), periods, form)
        assert joined.calendar is not None
        numbers = joined.season_steps
        numbers = np.arange(len(joined.calendar)) if numbers is None else numbers
        reached, calendar = steps_reached(numbers), joined.calendar.at(batch.calendar.times)
        batch = _numbered(batch, calendar, numbers[len(past) :] - reached[len(past)])
        return batch, reached[len(past)] - reached[len(past) - behind]
    expected = form.future(1).calendar if form.behind is None else None
    if expected and batch.calendar and expected.times[0] != batch.calendar.times[0]:
        raise ValueError(
            f"y starts at {batch.calendar.show(0)}, but the fit's next step is at "
            f"{expected.show(0)}; add rows of NaN for the steps between"
        )
    return batch, behind
