"""A long Dask DataFrame, as one `Panel` for each partition."""

from functools import partial
from typing import Any, NamedTuple

import dask.dataframe as dd
import numpy as np
import pandas as pd

from ..data.absent import Bound
from ..data.calendar import Calendar
from ..data.long import LongTable
from ..data.panel import Panel
from ..data.ragged import Ragged
from .graph import Parts
from .ids import Origin, common_dtypes, hashed, id_columns, in_first_order, shuffled, with_dtypes
from .partitions import LazyPanel

_COLUMNS = {"id": "unique_id", "time": "ds", "value": "y", "exposure": None, "weights": None}


class _Survey(NamedTuple):
    """What a partition tells the others."""

    ids: np.ndarray  # hashed
    times: np.ndarray  # the distinct ones or, with no calendar, the first and last
    bounds: list[np.ndarray]  # the earliest start and the latest end, if any
    row: pd.DataFrame
    goes_on: bool = False  # see `LongTable.goes_on`


class _SharedCalendar(LongTable):
    """A partition on the calendar of the whole table."""

    whole: _Survey

    def _calendar(
        self, times: np.ndarray, freq: Any, absent: Any, *bounds: Bound | None
    ) -> Calendar:
        edges = (Bound(None, times) if len(times) else None for times in self.whole.bounds)
        return super()._calendar(self.whole.times, freq, absent, *edges)


class _Arguments(NamedTuple):
    """The arguments of `from_long`."""

    columns: dict[str, Any]
    freq: Any = None
    absent: str | None = None
    start: Any = None
    end: Any = None

    def survey(self, table: pd.DataFrame) -> _Survey:
        long = LongTable(table, **self.columns)
        times, bounds = np.unique(long.stamps.times), []
        for name, given, side in (
            ("start", self.start, slice(1)),
            ("end", self.end, slice(-1, None)),
        ):
            bound = long.bound(given, name) if len(table) else None
            bounds.append(np.sort(bound.times)[side] if bound else times[:0])
        ids = np.unique(hashed(id_columns(table, long.ids).drop_duplicates()))
        if self.absent == "irregular" and len(times):
            times = times[[0, -1]]
        return _Survey(ids, times, bounds, table.head(1).copy(), long.goes_on(bound))

    def panel(self, whole: _Survey, table: pd.DataFrame) -> Ragged:
        long = _SharedCalendar(in_first_order(table), **self.columns)
        long.whole = whole
        if self.absent == "irregular":
            return long.as_events().replaced(is_part=True)
        bounds = (self.start, self.end) if len(table) else (None, None)
        return long.on_calendar(self.freq, self.absent, *bounds).replaced(is_part=True)


def from_long(table: Any, **options: Any) -> LazyPanel:
    """A panel from a long Dask DataFrame. The options are those of `Panel.from_long`.

    The table is read once now, for its calendar. If some series has rows in several partitions,
    the calls that use the panel shuffle it by id.
    """
    if not isinstance(table, dd.DataFrame):
        raise TypeError(
            f"table must be a Dask DataFrame, not a {type(table).__name__}; use Panel.from_long"
        )
    meta = dd.utils.make_meta(table)
    checked = {name: None if name in ("start", "end") else x for name, x in options.items()}
    Panel.from_long(meta, **checked)
    columns = {name: options.get(name, default) for name, default in _COLUMNS.items()}
    arguments = _Arguments(columns, **{k: x for k, x in options.items() if k not in columns})
    ids = LongTable(meta, **columns).ids
    named = [*columns.values(), arguments.start, arguments.end]
    used = [name for x in named for name in (x if isinstance(x, list | tuple) else [x])]
    whole_table = table
    table = table[[c for c in table.columns if any(np.isscalar(x) and x == c for x in used)]]

    meta = meta[table.columns]
    surveys = Parts.of_frame(table, meta).map(arguments.survey).compute("survey")
    hashes, times, bounds, rows, go_on = zip(*surveys, strict=True)
    samples, keys = [row for row in rows if len(row)] or [meta], np.concatenate(hashes)
    cast = partial(with_dtypes, dtypes := common_dtypes(samples, ids))
    row = cast(samples[0])
    if dtypes:
        table = table.map_partitions(cast, meta=(meta := row[:0]), clear_divisions=True)
    Panel.from_long(row, **checked)
    edges = [np.concatenate(side) for side in zip(*bounds, strict=True)]
    edges[1] = edges[1][: 0 if any(go_on) else None]
    whole = _Survey(keys[:0], np.unique(np.concatenate(times)), edges, row[:0])
    if moved := len(np.unique(keys)) < len(keys):
        table = shuffled(table, ids, len(hashes))
    panels = Parts.of_frame(table, row).map(partial(arguments.panel, whole))
    return LazyPanel(panels, whole.times, moved, Origin(whole_table, ids, list(hashes), moved))
