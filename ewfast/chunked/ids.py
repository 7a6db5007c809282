"""The ids of a long Dask DataFrame, and bringing each series' rows into one partition."""

from functools import partial
from typing import Any, NamedTuple

import dask.dataframe as dd
import numpy as np
import pandas as pd

from ..data.dtypes import comparable, decoded, usual_table

_ORDER = "ewfast row"  # a column that keeps the order of rows through a shuffle
_KEY = "ewfast id"  # a column with the hash of the ids, to shuffle by
_ROW_BITS = 32


def id_columns(table: pd.DataFrame, ids: list[Any]) -> pd.DataFrame:
    """The id columns, one of which may be the index. Without ids, all rows have one key."""
    found = [table[name] if name in table.columns else table.index for name in ids]
    columns = [column.array for column in found] or [np.zeros(len(table))]
    return usual_table(pd.DataFrame(dict(enumerate(columns)), copy=False))


def hashed(keys: pd.DataFrame) -> np.ndarray:
    """Equal for equal ids, whatever their dtypes. Ids that collide only share a partition."""

    def plain(column: pd.Series) -> pd.Series:
        column = decoded(comparable(column))
        if column.dtype.kind in "mM":
            return pd.Series(column.to_numpy(f"{column.dtype.kind}8[s]"))
        return column.astype(float) + 0.0 if column.dtype.kind in "biuf" else column

    columns = pd.DataFrame({name: plain(column) for name, column in keys.items()}, copy=False)
    return pd.util.hash_pandas_object(columns, index=False).to_numpy()


def common_dtypes(rows: list[pd.DataFrame], ids: list[Any]) -> dict[Any, Any]:
    """For ids whose dtype differs between partitions, the one that they would have in memory."""
    keys = [id_columns(row, ids) for row in rows]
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


def with_dtypes(dtypes: dict[Any, Any], table: pd.DataFrame) -> pd.DataFrame:
    for name, dtype in dtypes.items():
        given = id_columns(table, [name])[0]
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
    return table.assign(**{_ORDER: order, _KEY: hashed(id_columns(table, ids)) >> np.uint64(12)})


def shuffled(table: Any, ids: list[Any], count: int) -> Any:
    """In `count` partitions by the hash of the ids, with the columns `_ORDER` and `_KEY`."""
    table = table.map_partitions(_numbered, ids, meta=_numbered(dd.utils.make_meta(table), ids))
    return table.shuffle(on=_KEY, npartitions=count) if ids else table.repartition(npartitions=1)


def in_first_order(table: pd.DataFrame) -> pd.DataFrame:
    """A partition without the traces of `shuffled`, if it went through that."""
    if _ORDER not in table.columns:
        return table
    return table.sort_values(_ORDER).drop(columns=[_ORDER, _KEY])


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
            return shuffled(table, ids, count).drop(columns=[_ORDER, _KEY])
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
    numbers = owners.reindex(hashed(id_columns(table, ids)), fill_value=0)
    return table.assign(**{_KEY: numbers.to_numpy()})
