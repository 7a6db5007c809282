"""A long Dask DataFrame, as one `Panel` for each partition."""

from functools import partial
from typing import Any, NamedTuple

import dask.dataframe as dd
import numpy as np
import pandas as pd

from ..data.calendar import Calendar
from ..data.dtypes import comparable, decoded, usual_table
from ..data.long import LongTable
from ..data.panel import Panel
from ..data.ragged import Bound, Ragged
from .graph import Parts
from .partitions import LazyPanel

_COLUMNS = {"id": "unique_id", "time": "ds", "value": "y", "exposure": None, "weights": None}
_ORDER = "ewfast row"  # a column that keeps the order of rows through a shuffle
_KEY = "ewfast id"  # a column with the hash of the ids, to shuffle by
_ROW_BITS = 32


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


class _Layout(NamedTuple):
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
        ids = np.unique(_hashed(_keys(table, long.ids).drop_duplicates()))
        if self.absent == "irregular" and len(times):
            times = times[[0, -1]]
        return _Survey(ids, times, bounds, table.head(1).copy(), long.goes_on(bound))

    def panel(self, whole: _Survey, table: pd.DataFrame) -> Ragged:
        if _ORDER in table.columns:
            table = table.sort_values(_ORDER).drop(columns=[_ORDER, _KEY])
        long = _SharedCalendar(table, **self.columns)
        long.whole = whole
        if self.absent == "irregular":
            return long.as_events().replaced(is_part=True)
        bounds = (self.start, self.end) if len(table) else (None, None)
        return long.on_calendar(self.freq, self.absent, *bounds).replaced(is_part=True)


def _keys(table: pd.DataFrame, ids: list[Any]) -> pd.DataFrame:
    """The id columns, one of which may be the index. Without ids, all rows have one key."""
    found = [table[name] if name in table.columns else table.index for name in ids]
    columns = [column.array for column in found] or [np.zeros(len(table))]
    return usual_table(pd.DataFrame(dict(enumerate(columns)), copy=False))


def _hashed(keys: pd.DataFrame) -> np.ndarray:
    """Equal for equal ids, whatever their dtypes. Ids that collide only share a partition."""

    def plain(column: pd.Series) -> pd.Series:
        column = decoded(comparable(column))
        if column.dtype.kind in "mM":
            return pd.Series(column.to_numpy(f"{column.dtype.kind}8[s]"))
        return column.astype(float) + 0.0 if column.dtype.kind in "biuf" else column

    columns = pd.DataFrame({name: plain(column) for name, column in keys.items()}, copy=False)
    return pd.util.hash_pandas_object(columns, index=False).to_numpy()


def _common_dtypes(rows: list[pd.DataFrame], ids: list[Any]) -> dict[Any, Any]:
    """For ids whose dtype differs between partitions, the one that they would have in memory."""
    keys = [_keys(row, ids) for row in rows]
    found = {}
    for number, name in enumerate(ids):
        columns = [each[number] for each in keys]
        if any(column.dtype != columns[0].dtype for column in columns):
            if len({isinstance(column.iloc[0], str) for column in columns}) > 1:
                raise ValueError(
                    f"the id column {name!r} holds text in some partitions and not in others; "
                    "give it one type with astype"
                )
            values = [decoded(column) for column in columns]
            if all(column.dtype.kind in "iuf" for column in values):
                values = [pd.Series(column.to_numpy()) for column in values]
            found[name] = pd.concat(values).dtype
    return found


def _conformed(dtypes: dict[Any, Any], table: pd.DataFrame) -> pd.DataFrame:
    for name, dtype in dtypes.items():
        given = _keys(table, [name])[0]
        cast = given.astype(dtype)
        if dtype.kind == "f" and given.dtype.kind in "iu" and (cast.abs() > 2**53).any():
            raise ValueError(
                f"the id column {name!r} holds floats in some partitions, and integers that are "
                "too large for them in others; give it one type with astype"
            )
        if name in table.columns:
            table = table.astype({name: dtype})
        else:
            table = table.set_axis(pd.Index(cast, name=name))
    return table


def _numbered(table: pd.DataFrame, ids: list[Any], partition_info: Any = None) -> pd.DataFrame:
    first = partition_info["number"] << _ROW_BITS if partition_info else 0
    order = np.arange(len(table), dtype=np.int64) + first
    return table.assign(**{_ORDER: order, _KEY: _hashed(_keys(table, ids)) >> np.uint64(12)})


def _shuffled(table: Any, ids: list[Any], count: int) -> Any:
    """In `count` partitions by the hash of the ids, with the columns `_ORDER` and `_KEY`."""
    table = table.map_partitions(_numbered, ids, meta=_numbered(dd.utils.make_meta(table), ids))
    return table.shuffle(on=_KEY, npartitions=count) if ids else table.repartition(npartitions=1)


class Origin(NamedTuple):
    """The table that a panel was made from. Its partitions have these `hashes` of ids."""

    table: Any
    ids: list[Any]
    hashes: list[np.ndarray]
    moved: bool

    def routed(self, table: Any) -> Any:
        """Another table, in partitions with the panel's series. None if it lacks some id column."""
        table, ids, count = _unindexed(table), self.ids, len(self.hashes)
        if not ids or not set(ids) <= set(table.columns):
            return None
        if self.moved:
            return _shuffled(table, ids, count).drop(columns=[_ORDER, _KEY])
        numbers = np.arange(count).repeat(list(map(len, self.hashes)))
        owned = partial(_owned, ids, pd.Series(numbers, np.concatenate(self.hashes)))
        table = table.map_partitions(owned, meta=owned(dd.utils.make_meta(table)))
        return table.set_index(_KEY, divisions=list(range(count + 1))).reset_index(drop=True)

    def traits(self, names: list[str]) -> pd.DataFrame:
        """These columns, which hold one value for each series, under the ids."""
        table = _unindexed(self.table)
        for name in set(names) - set(table.columns):
            raise ValueError(f"groups names {name!r}, but the table has {list(table.columns)}")
        found = table[list(dict.fromkeys(self.ids + names))].drop_duplicates().compute()
        if found.duplicated(self.ids).any():
            raise ValueError(f"groups names {names}, which must hold one value for each series")
        return found.set_index(self.ids, drop=False)[names].rename_axis([None] * len(self.ids))


def _unindexed(table: Any) -> Any:
    name = table.index.name
    return table if name is None or name in table.columns else table.reset_index()


def _owned(ids: list[Any], owners: pd.Series, table: pd.DataFrame) -> pd.DataFrame:
    """With the number of the partition that has each row's series."""
    numbers = owners.reindex(_hashed(_keys(table, ids)), fill_value=0)
    return table.assign(**{_KEY: numbers.to_numpy()})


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
    layout = _Layout(columns, **{k: x for k, x in options.items() if k not in columns})
    ids = LongTable(meta, **columns).ids
    named = [*columns.values(), layout.start, layout.end]
    used = [name for x in named for name in (x if isinstance(x, list | tuple) else [x])]
    whole_table = table
    table = table[[c for c in table.columns if any(np.isscalar(x) and x == c for x in used)]]

    meta = meta[table.columns]
    surveys = Parts.of_frame(table, meta).map(layout.survey).compute("survey")
    hashes, times, bounds, rows, go_on = zip(*surveys, strict=True)
    samples, hashed = [row for row in rows if len(row)] or [meta], np.concatenate(hashes)
    conformed = partial(_conformed, dtypes := _common_dtypes(samples, ids))
    row = conformed(samples[0])
    if dtypes:
        table = table.map_partitions(conformed, meta=(meta := row[:0]), clear_divisions=True)
    Panel.from_long(row, **checked)
    edges = [np.concatenate(side) for side in zip(*bounds, strict=True)]
    edges[1] = edges[1][: 0 if any(go_on) else None]
    whole = _Survey(hashed[:0], np.unique(np.concatenate(times)), edges, row[:0])
    if moved := len(np.unique(hashed)) < len(hashed):
        table = _shuffled(table, ids, len(hashes))
    panels = Parts.of_frame(table, row).map(partial(layout.panel, whole))
    return LazyPanel(panels, whole.times, moved, Origin(whole_table, ids, list(hashes), moved))
