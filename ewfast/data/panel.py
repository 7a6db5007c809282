"""The user's handle on a long table."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from ..support import checks
from ..support.errors import InputError, Option
from ..support.libraries import is_chunked
from ..support.types import Duration, Frame
from .absent import ABSENT_ADVICE
from .batch import Handle
from .long import LongTable
from .ragged import Ragged


class Panel(Handle):
    """Many series from a long table. It goes wherever `y` goes; make one with `from_long`."""

    _batch: Ragged

    @classmethod
    def from_long(
        cls,
        table: Frame,
        *,
        id: Hashable | Sequence[Hashable] | None = "unique_id",
        time: Hashable = "ds",
        value: Hashable | Sequence[Hashable] = "y",
        exposure: Hashable | None = None,
        weights: Hashable | None = None,
        freq: "str | Duration | None" = None,
        absent: str | None = None,
        start: Any = None,
        end: Any = None,
    ) -> "Panel":
        """Gather the rows of a pandas, Polars or Arrow table, in any order, into series.

        Parameters
        ----------
        id
            The column, or list of columns, that names the series. None for a single series.
        time
            The column of dates, durations or numbers.
        value
            The column of `y`. Several are the components of a vector family, or else each makes
            its own series.
        exposure, weights
            Columns that hold these.
        freq
            The length of a period, such as ``"D"``, ``"B"``, ``"W"``, ``"MS"``, ``"15min"``, a
            duration or a number. By default the periods are the table's distinct times or, with
            `absent`, those of the calendar that they show.
        absent
            What it means that a series has no row in a period: ``"zero"``, ``"missing"``, or
            ``"irregular"`` if there is no calendar and discounting follows elapsed time. By
            default a series that skips a period is an error.
        start, end
            Each series' first and last period: one time, times by id, or a column's name. By
            default a series runs from its first row to the end of the table.
        """
        if is_chunked(table):
            raise TypeError("the table is held by Dask; use ew.chunked.from_long")

        long = LongTable(table, id, time, value, exposure, weights)
        if absent is not None:
            checks.choice(absent, "absent", ("zero", "missing", "irregular"))
        if absent == "irregular":
            for name, given in ("freq", freq), ("start", start), ("end", end):
                if given is not None:
                    raise InputError(
                        "{name} has no meaning with {absent:irregular}", name=Option(name)
                    )
            return cls(long.as_events())
        if absent is None and (start is not None or end is not None):
            raise InputError("with {start} or {end}, " + ABSENT_ADVICE)
        return cls(long.on_calendar(freq, absent, start, end))

    def __repr__(self) -> str:
        return f"<Panel of {len(self._batch.labels):,} series in {len(self.values):,} rows>"

    @property
    def ids(self) -> list[Any]:
        """The series' labels, in the order of results per series."""
        return list(self._batch.labels.keys)

    @property
    def times(self) -> np.ndarray:
        """The calendar."""
        return self._batch.times

    @property
    def values(self) -> np.ndarray:
        """The series end to end, with a column for each value column."""
        return self._batch.values

    @property
    def offsets(self) -> np.ndarray:
        """Series i is `values[offsets[i]:offsets[i + 1]]`."""
        return self._batch.offsets

    def to_frame(self) -> Frame:
        """The rows of the table, then those that were filled in."""
        batch = self._batch
        columns = dict(zip(batch.value_names.keys, batch.values.T, strict=False))
        extras = {name: x[:, 0] for name, x in batch.carried.items() if name != "times"}
        return batch.step_table(columns | extras)
