"""The latest standardised one-step errors, from which totals learn how series move together."""

import math
from collections.abc import Sequence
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

    def __init__(self, values: np.ndarray) -> None:
        self.values = values

    @classmethod
    def of(cls, errors: np.ndarray) -> Self:
        """From (periods, series) or (periods, series, inputs), which end with the data."""
        last = errors[-WINDOW:] if errors.ndim == 3 else errors[-WINDOW:, :, None]
        return cls(last.clip(-_LARGEST, _LARGEST).astype(np.float16, order="C"))

    @classmethod
    def of_batch(cls, batch: Batch, errors: np.ndarray) -> Self:
        """From errors in the layout of `batch.values`."""
        last = batch.last_periods(errors, WINDOW)
        return cls.of(last.reshape(len(last), math.prod(batch.grid.shape), last.shape[-1]))

    @classmethod
    def gathered(cls, parts: Sequence[Self], places: Any) -> Self:
        """Of the series at `places` among those of all `parts` in a row. One at −1 has none."""
        longest = max(len(part.values) for part in parts)
        inputs = parts[0].values.shape[-1]
        known = np.arange(sum(part.values.shape[1] for part in parts))
        values, first = np.full((longest, len(known) + 1, inputs), np.nan, np.float16), 0
        for part in parts:
            n_periods, count = part.values.shape[:2]
            values[longest - n_periods :, first : first + count] = part.values
            first += count
        return cls(values[:, known[places] if isinstance(places, slice) else places])

    def followed_by(self, later: Self, places: Any = slice(None), n_series: int = 0) -> Self:
        """With `later` periods, whose series are at `places` among these and any new ones.

        New series come last, and make `n_series` in all.
        """
        kept = self.values[max(len(self.values) + len(later.values) - WINDOW, 0) :]
        shape = len(kept) + len(later.values), max(n_series, kept.shape[1]), kept.shape[2]
        values = np.empty(shape, np.float16)
        values[: len(kept), : kept.shape[1]] = kept
        values[: len(kept), kept.shape[1] :] = values[len(kept) :] = np.nan
        values[len(kept) :, places] = later.values
        return type(self)(values)
