"""Parquet files, with the index and the periods that pandas describes in their metadata."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import parquet

from .style import Style
from .table import Table

# pandas stores a period as its number since 1970. These are NumPy's types for such numbers.
_PERIODS = {"Y-DEC": "M8[Y]", "Q-DEC": "M8[3M]", "M": "M8[M]", "D": "M8[D]"}
_PERIODS |= {"h": "M8[h]", "min": "M8[m]", "s": "M8[s]"}


def read_parquet(raw: bytes, style: Style) -> Table:
    table = parquet.ParquetFile(pa.py_buffer(raw)).read()
    if not table.num_rows or not table.num_columns:
        raise ValueError("the file has no rows of data")
    named = list(zip(table.column_names, map(_plain, table.columns), strict=True))
    if metadata := table.schema.pandas_metadata:
        named = _as_in_pandas(named, metadata)
    names, columns = zip(*named, strict=True)
    unused = ["encoding", "separator", "header", "footer"]
    if all(column.type != pa.large_string() for column in columns):
        unused.append("decimal")
    for option in unused:
        if getattr(style, option) != Style._field_defaults[option]:
            raise ValueError(f"--{option} is for text files, and this one is Parquet")
    return Table(names, columns, style, lambda row: f"row {row + 1}")


def _as_in_pandas(named: list[tuple[str, Any]], metadata: Any) -> list[tuple[str, Any]]:
    """With the index first, as in a CSV file, and with periods as their first moments."""
    index, count = metadata["index_columns"], len(named[0][1])
    kinds = {column.get("field_name"): column["numpy_type"] for column in metadata["columns"]}
    columns = []
    for level in index:
        if isinstance(level, dict) and level["name"] is not None:  # a range, which has no column
            steps = np.arange(level["start"], level["stop"], level["step"])
            if len(steps) == count:
                columns.append((str(level["name"]), pa.chunked_array([steps])))
    for name, column in sorted(named, key=lambda pair: pair[0] not in index):
        if (kind := kinds.get(name, "")).startswith("period["):
            column = _period_starts(column, name, kind.removeprefix("period[")[:-1])
        columns.append(("" if name == "__index_level_0__" else name, column))
    return columns


def _period_starts(column: pa.ChunkedArray, name: str, freq: str) -> pa.ChunkedArray:
    if freq not in _PERIODS:
        raise ValueError(f"{name!r} holds periods of {freq}; save them with to_timestamp()")
    numbers = column.cast(pa.int64()).fill_null(np.iinfo(np.int64).min)  # which is NaT
    starts = numbers.to_numpy().view(_PERIODS[freq])
    return pa.chunked_array([starts.astype("M8[D]" if freq[0].isupper() else "M8[s]")])


def _plain(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Text of any Arrow type in the one form that a text file gives."""
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if column.type in (pa.string(), pa.large_string(), pa.string_view(), pa.binary()):
        column = column.cast(pa.large_string())
        return pc.if_else(pc.equal(column, ""), None, column)
    return column
