"""A panel with irregular times."""

from dataclasses import replace
from typing import Any, Self

import numpy as np

from .batch import Batch
from .labels import Labels
from .ragged import Ragged
from .roster import check_ids
from .staggered import Horizon


class Events(Ragged):
    """A panel whose rows each have their own time. Its periods are the distinct times."""

    TAG = "events"
    shares_periods = False

    @property
    def times(self) -> np.ndarray:
        return np.unique(self.calendar.times)

    @property
    def behind(self) -> np.ndarray:
        return np.zeros(len(self.labels), np.int64)

    def positions(self) -> tuple[np.ndarray, Any]:
        return self._own_positions()

    def _stacked(self) -> Self:
        stacked = super()._stacked()
        calendar = self.calendar.at(stacked.carried["times"][:, 0])
        return stacked.replaced(first=stacked.offsets[:-1], calendar=calendar)

    def _kept(self, stop: int, start: int) -> np.ndarray:
        periods = np.searchsorted(self.times, self.calendar.times)
        return (start <= periods) & (periods < stop)

    def steps(self, stop: int, start: int = 0) -> Self:
        head = super().steps(stop, start)
        calendar = self.calendar.at(self.calendar.times[self._kept(stop, start)])
        return head.replaced(first=head.offsets[:-1], calendar=calendar)

    def _cells(self) -> tuple[np.ndarray, np.ndarray]:
        series, periods = self.coordinates()[0], np.searchsorted(self.times, self.calendar.times)
        if (tied := (np.diff(series) == 0) & (np.diff(periods) == 0)).any():
            row = int(tied.argmax())
            raise ValueError(
                f"series {self.labels.keys[series[row]]!r} has two rows at "
                f"{self.calendar.show(row)}, so the panel has no wide form"
            )
        return periods, series

    def future(self, horizon: int, times: Any = None) -> Batch:
        undated = Horizon(self, horizon, None, 0)
        if times is None:
            return undated
        given = self.calendar.read(undated.per_step(times, "times"), "future_times")
        given = np.broadcast_to(given, (horizon, len(self.labels), 1))[..., 0]
        first = horizon * np.arange(len(self.labels))
        return Horizon(self, horizon, self.calendar.at(given.T.ravel()), first)

    def after(self, form: Batch) -> Self:
        check_ids(self, form)
        return self

    def as_past(self, before: Batch | None, labels: Labels | None) -> Self:
        undated = replace(self.calendar, times=self.calendar.times[:0].copy())
        form = Batch.as_past(self, before and before.replaced(calendar=None), labels)
        return form.replaced(calendar=undated, first=np.zeros(len(form.labels), np.int64))
