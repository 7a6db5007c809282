"""Where a backtest cuts the data: what each fit sees, and the rows that judge its forecast."""

import math
import numbers
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ...data import Batch
from ...data.form import load_seasons
from ...support import checks
from ...support.errors import InputError


class Window(NamedTuple):
    """A fit sees the rows from `start` to before `origin`."""

    start: int
    origin: int
    rows: np.ndarray  # of each step ahead, up to the end of the data; −1 for an absent period


class Timeline:
    """The data of a backtest. With `by_period`, steps ahead count absent periods as well."""

    def __init__(self, batch: Batch, by_period: bool) -> None:
        self.places = np.arange(batch.n_periods)  # of each row among the periods
        if by_period and batch.calendar:
            batch = batch.replaced(calendar=load_seasons().with_frequency(batch.calendar))
            assert batch.calendar is not None
            self.places = np.maximum.accumulate(load_seasons().places(batch.calendar))
        self.batch = batch

    @cached_property
    def values(self) -> np.ndarray:
        """As (rows, *series, inputs)."""
        return self.batch.dense()

    def calendar_of(self, window: Window) -> Any:
        """With the frequency of all the data, so that every forecast is of the same periods."""
        calendar = self.batch.calendar
        return calendar and calendar.at(calendar.times[window.start : window.origin])

    def past(self, window: Window) -> np.ndarray:
        """The values that a fit sees, as (steps, series)."""
        values = self.values[window.start : window.origin]
        return values.reshape(len(values), math.prod(values.shape[1:]))

    def ahead(self, dense: np.ndarray, window: Window) -> np.ndarray:
        """The window's steps ahead of an array with a row for each of the data's."""
        found = dense[window.rows].astype(np.float64)
        found[window.rows < 0] = np.nan
        return found

    def windows(
        self, origins: Any, horizon: int, step: int | None, length: int | None
    ) -> list[Window]:
        if isinstance(origins, numbers.Integral) and int(origins) > 0:
            found = self._counted(checks.whole(origins, "origins"), horizon, step)
        elif step is None:
            found = self._listed(origins)
        else:
            raise InputError("{step} spaces a count of {origins}, and these are given one by one")
        length = self.batch.n_periods if length is None else checks.whole(length, "window", 1)
        return [Window(max(at - length, 0), at, self._rows(at, horizon)) for at in found]

    def _rows(self, origin: int, horizon: int) -> np.ndarray:
        last = self.places[origin - 1]
        wanted = last + 1 + np.arange(np.clip(self.places[-1] - last, 1, horizon))
        rows = self.places.searchsorted(wanted)
        return np.where(self.places.take(rows, mode="clip") == wanted, rows, -1)

    def _counted(self, count: int, horizon: int, step: int | None) -> list[int]:
        """The last forecast ends with the data."""
        step = horizon if step is None else checks.whole(step, "step", 1)
        n_periods = int(self.places.max(initial=-1)) + 1
        if (needed := horizon + (count - 1) * step) >= n_periods:
            raise InputError(
                "{origins} asks for {count:,} forecasts, which take the last {needed:,} steps, "
                "but y has only {n_periods:,}; ask for fewer, or give a list of positions or dates",
                count=count,
                needed=needed,
                n_periods=n_periods,
            )
        return self.places.searchsorted(n_periods - needed + step * np.arange(count)).tolist()

    def _listed(self, origins: Any) -> list[int]:
        given, n_rows = checks.several(origins), self.batch.n_periods
        if not given:
            raise InputError("{origins} is empty")
        if not all(isinstance(origin, numbers.Number) for origin in given):
            return self._dated(given)
        whole = (checks.whole(origin, "origins", 1 - n_rows, n_rows - 1) for origin in given)
        return [checks.whole(origin % n_rows, "origins", 1) for origin in whole]

    def _dated(self, dates: list[Any]) -> list[int]:
        calendar = self.batch.calendar
        if calendar is None or not (calendar.period or calendar.times.dtype.kind in "mM"):
            raise InputError("y has no dates, so {origins} must be a count or a list of positions")
        rows = np.maximum.accumulate(calendar.times).searchsorted(calendar.read(dates, "origins"))
        if (outside := (rows == 0) | (rows == len(calendar))).any():
            raise InputError(
                "{origins} must leave data on both sides, but y runs from {first} to {last}, and "
                "one is {date}",
                first=calendar.show(0),
                last=calendar.show(-1),
                date=dates[outside.argmax()],
            )
        return rows.tolist()
