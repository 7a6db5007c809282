"""The latest standardised one-step errors, from which totals learn how series move together."""

import itertools
import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Self

import numpy as np

from ..data import Batch

WINDOW = 256  # periods
_LARGEST = 6e4  # that half precision holds


class RecentErrors:
    """(y − prediction) / its standard deviation, for the last `WINDOW` periods of the data.

    `values` has shape (periods, series, inputs), with the latest period last and NaN where there
    is no error. Half precision is enough, and any constant factor per series is harmless. Save
    `values`, and load with the constructor.
    """

    def __init__(self, values: np.ndarray | Callable[[], np.ndarray]) -> None:
        """A function is called once the values are needed, which for most fits is never."""
        self._values = values

    @property
    def values(self) -> np.ndarray:
        values = self._values
        self._values = found = values() if callable(values) else values
        return found

    def __reduce__(self) -> tuple[Any, ...]:
        return RecentErrors, (self.values,)

    @classmethod
    def of(cls, errors: np.ndarray) -> Self:
        """From (periods, series) or (periods, series, inputs), which end with the data."""
        last = errors[-WINDOW:] if errors.ndim == 3 else errors[-WINDOW:, :, None]
        return cls(cls.compact(last))

    @staticmethod
    def compact(errors: np.ndarray) -> np.ndarray:
        return errors.clip(-_LARGEST, _LARGEST).astype(np.float16, order="C")

    @classmethod
    def of_batch(cls, batch: Batch, errors: np.ndarray) -> Self:
        """From errors in the layout of `batch.values`."""
        if not batch.shares_periods:
            return cls.of(np.empty((0, math.prod(batch.grid.shape), errors.shape[-1])))
        last = batch.last_periods(errors, WINDOW)
        return cls.of(last.reshape(len(last), math.prod(batch.grid.shape), last.shape[-1]))

    @classmethod
    def unfilled(cls, batch: Batch) -> Self:
        """For `fill`. A lone series has no total, and so keeps none."""
        count = min(batch.n_periods, WINDOW) if batch.grid.shape and batch.shares_periods else 0
        return cls(np.empty((count, math.prod(batch.grid.shape), 1), np.float16))

    def fill(self, batch: Batch, series: slice, errors: np.ndarray) -> None:
        """From the errors of some series of `batch`, laid end to end."""
        back, lengths = np.arange(len(self.values), 0, -1)[:, None], np.array(batch.grid.n_steps)
        if (offsets := batch.grid.offsets) is not None:
            lengths = np.diff(offsets[series.start : series.stop + 1])
            back = back if (behind := batch.behind) is None else back - behind[series]
        ends = np.broadcast_to(lengths, series.stop - series.start).cumsum()
        rows = np.where((back > 0) & (back <= lengths), ends - back, -1)
        self.values[:, series, 0] = self.compact(np.append(errors, np.nan)[rows])

    @classmethod
    def gathered(cls, parts: Sequence["RecentErrors | None"], places: Any) -> Self | None:
        """Of the series at `places` among those of all `parts` in a row.

        One at −1 has none. Nor have those of a last part that is None, such as new series.
        """
        known: Any = list(itertools.takewhile(bool, parts))
        return cls(partial(_gathered, known, places)) if known else None

    def followed_by(
        self, later: "RecentErrors", places: Any = slice(None), n_series: int = 0
    ) -> "RecentErrors":
        """With `later` periods, whose series are at `places` among these and any new ones.

        New series come last, and make `n_series` in all.
        """
        kept = self.values[max(len(self.values) + len(later.values) - WINDOW, 0) :]
        shape = len(kept) + len(later.values), max(n_series, kept.shape[1]), kept.shape[2]
        values = np.empty(shape, np.float16)
        values[: len(kept), : kept.shape[1]] = kept
        values[: len(kept), kept.shape[1] :] = values[len(kept) :] = np.nan
        values[len(kept) :, places] = later.values
        return RecentErrors(values)


def _gathered(parts: list[RecentErrors], places: Any) -> np.ndarray:
    arrays = [part.values for part in parts]
    longest, count = max(map(len, arrays)), sum(array.shape[1] for array in arrays)
    places = np.arange(count)[places] if isinstance(places, slice) else np.minimum(places, count)
    width = max(count + 1, len(places))  # the columns from `count` on are NaN
    values, first = np.empty((longest, width, arrays[0].shape[2]), np.float16), 0
    for array in [*arrays, values[:0, count:]]:
        own, first = values[:, first : first + array.shape[1]], first + array.shape[1]
        own[: longest - len(array)], own[longest - len(array) :] = np.nan, array
    in_order = np.array_equal(places, np.arange(len(places)).clip(max=count))  # new series are last
    return values[:, : len(places)] if in_order else values.take(places, axis=1)
