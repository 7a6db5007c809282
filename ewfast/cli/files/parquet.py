"""Parquet files and folders, with the index and the periods that pandas describes in them."""

import re
from bisect import bisect_right
from collections.abc import Callable
from itertools import accumulate
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
from pyarrow import parquet

from .style import Style
from .table import TEXT, Table

# pandas stores a period as its number since 1970. These are NumPy's types for such numbers.
_PERIODS = {"Y-DEC": "M8[Y]", "Q-DEC": "M8[3M]", "M": "M8[M]", "D": "M8[D]"}
_PERIODS |= {"h": "M8[h]", "min": "M8[m]", "s": "M8[s]"}
_TEXTS = pa.string(), TEXT


def read_parquet(raw: bytes, style: Style) -> Table:
    return _table(_read(pa.py_buffer(raw)), style, lambda row: f"row {row + 1}")


def read_folder(folder: Path, style: Style) -> Table:
    """The files' rows end to end. A subfolder such as store=007 gives them a column of text."""
    paths = [path.relative_to(folder) for path in folder.rglob("*") if path.is_file()]
    paths = [path for path in paths if not any(part[0] in "._" for part in path.parts)]
    if not paths:
        raise ValueError(f"the folder {folder} has no Parquet files")
    paths.sort(key=lambda path: re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(path)))
    parts = []
    for path in paths:
        try:
            part = _read(folder / path)
        except pa.ArrowInvalid:
            raise ValueError(f"{folder / path} is not a whole Parquet file; move it away") from None
        texts = [(x.name, TEXT if _is_text(x.type) else x.type) for x in part.schema]
        part = part.cast(pa.schema(texts))  # the files may differ in their types of text
        for name, _, key in (unquote(x).partition("=") for x in path.parent.parts if "=" in x):
            if name not in part.column_names:
                cell = pa.scalar(None if key == "__HIVE_DEFAULT_PARTITION__" else key, TEXT)
                part = part.append_column(name, pa.repeat(cell, len(part)))
        parts.append(part)
    starts = [0, *accumulate(map(len, parts))]

    def place(row: int) -> str:
        at = bisect_right(starts, row) - 1
        return f"row {row - starts[at] + 1} of {paths[at]}"

    try:
        whole = pa.concat_tables(list(filter(len, parts)) or parts, promote_options="permissive")
    except pa.ArrowException as error:
        raise ValueError(f"the files in {folder} differ in their types: {error}") from None
    return _table(whole, style, place)


def _read(source: Any) -> pa.Table:
    """Text stays coded, as it is in the file: a long table repeats a few ids many times."""
    described = parquet.read_metadata(source)
    texts = [x.path for x in described.schema if x.logical_type.type == "STRING"]
    table = parquet.ParquetFile(source, metadata=described, read_dictionary=texts).read()
    named = list(zip(table.column_names, map(_plain, table.columns), strict=True))
    if named and (metadata := table.schema.pandas_metadata):
        named = _as_in_pandas(named, metadata)
    return pa.table([column for _, column in named], [name for name, _ in named])


def _table(table: pa.Table, style: Style, place: Callable[[int], str]) -> Table:
    if not table.num_rows or not table.num_columns:
        raise ValueError("the file has no rows of data")
    unused = ["encoding", "separator", "sheet", "header", "pad", "footer"]
    style.refuse(unused + ["decimal"] * (not any(map(_is_text, table.schema.types))), "Parquet")
    columns = [x if _is_text(x.type) else x.combine_chunks() for x in table.columns]
    return Table(table.column_names, columns, style, place)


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


def _is_text(kind: pa.DataType) -> bool:
    return (kind.value_type if pa.types.is_dictionary(kind) else kind) in _TEXTS


def _plain(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Categories of numbers or dates as their values, and other kinds of ids as text."""
    if _is_text(column.type):
        return column
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if column.type == pa.uuid():
        return pa.chunked_array([[key and str(key) for key in column.to_pylist()]], TEXT)
    return column.cast(TEXT) if column.type in (pa.string_view(), pa.binary()) else column
