"""Opening a file, whatever its name says about its format."""

import os
import sys
from pathlib import Path

import pyarrow as pa

from .delimited import read_delimited
from .style import Style
from .table import Table

_WORKBOOKS = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_CODECS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}


def read_table(path: str | os.PathLike[str], style: Style) -> Table:
    """Read a workbook, Parquet, or text that may be compressed. The path "-" is standard input."""
    if path != "-" and Path(path).is_dir():
        from .parquet import read_folder

        return read_folder(Path(path), style)
    raw = sys.stdin.buffer.read() if path == "-" else Path(path).read_bytes()
    if codec := _CODECS.get(Path(path).suffix.lower()):
        raw = pa.input_stream(pa.py_buffer(raw), codec).read()
    if raw.startswith(_WORKBOOKS):
        from .workbook import read_workbook

        return read_workbook(raw, style)
    if raw.startswith(b"PAR1\x15"):
        from .parquet import read_parquet

        return read_parquet(raw, style)
    style.refuse(["sheet"], "text")
    return read_delimited(raw, style)
