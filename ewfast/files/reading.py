"""Opening a file, whatever its name says about its format."""

import os
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from .delimited import read_delimited
from .style import Style
from .table import Table

_WORKBOOKS = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_CODECS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}


def read_table(path: str | os.PathLike[str], style: Style) -> Table:
    """Read Parquet, or text that may be compressed. The path "-" is standard input."""
    raw = sys.stdin.buffer.read() if path == "-" else Path(path).read_bytes()
    if codec := _CODECS.get(Path(path).suffix.lower()):
        raw = pa.input_stream(pa.py_buffer(raw), codec).read()
    if raw.startswith(_WORKBOOKS):
        raise ValueError("this is a workbook or a zip archive; save the table as CSV or Parquet")
    if raw.startswith(b"PAR1\x15"):
        return _read_parquet(raw, style)
    return read_delimited(raw, style)


def _read_parquet(raw: bytes, style: Style) -> Table:
    from pyarrow import parquet

    for option in "encoding", "separator", "header", "footer":
        if getattr(style, option) != Style._field_defaults[option]:
            raise ValueError(f"--{option} is for text files, and this one is Parquet")
    table = parquet.ParquetFile(pa.py_buffer(raw)).read()
    if not table.num_rows or not table.num_columns:
        raise ValueError("the file has no rows of data")
    # pandas stores an index that has no name under one of its own making.
    names = ["" if name == "__index_level_0__" else name for name in table.column_names]
    return Table(names, list(map(_plain, table.columns)), style, lambda row: f"row {row + 1}")


def _plain(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Text of any Arrow type in the one form that a text file gives."""
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if column.type in (pa.string(), pa.large_string(), pa.string_view(), pa.binary()):
        column = column.cast(pa.large_string())
        return pc.if_else(pc.equal(column, ""), None, column)
    return column
