"""Writing a table as CSV or Parquet."""

import csv
import io
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from ewfast_kernels.threads import get_num_threads

from ...support.writing import replacing

_PARQUET = ".parquet", ".pq"
_SEPARATORS = {".csv": ",", ".txt": ",", "": ",", ".tsv": "\t"}
_FORMULA, _PLAIN_NUMBER = r"^\s*[-=+@]|^[\t\r]", r"^[-+]?\d+(\.\d+)?$"
_BATCH_CELLS, _FEWEST_ROWS = 1 << 19, 256


def check_destination(path: str | os.PathLike[str]) -> None:
    """Refuse, before any work is done, a name whose format is not one that we write."""
    if Path(path).suffix.lower() not in (*_PARQUET, *_SEPARATORS):
        raise ValueError(f"cannot write {path}; its name must end in .csv, .tsv or .parquet")


def write_table(
    table: pa.Table, path: str | os.PathLike[str] | None, monthly: bool = False
) -> None:
    """Replace `path` atomically, in the format of its suffix. Without one, print CSV.

    NaN is written as an empty cell. With `monthly`, text leaves out the day of a month's first.
    """
    table = pa.table(list(map(_nan_as_null, table.columns)), table.column_names)
    if path is None:
        _write_text(table, sys.stdout.buffer, ",", monthly)
        sys.stdout.buffer.flush()
        return
    check_destination(path)
    suffix = Path(path).suffix.lower()
    with replacing(path) as draft, open(draft, "wb") as file:
        if suffix in _PARQUET:
            from pyarrow import parquet

            labels = [field.name for field in table.schema if not pa.types.is_floating(field.type)]
            parquet.write_table(table, file, use_dictionary=labels)
        else:
            _write_text(table, file, _SEPARATORS[suffix], monthly)


def _nan_as_null(column: pa.ChunkedArray) -> pa.ChunkedArray | pa.Array:
    if not pa.types.is_floating(column.type):
        return column
    return pa.array(column.to_numpy(), from_pandas=True)


def _inert(cells: pa.Array) -> pa.Array:
    """Text with an apostrophe before whatever a spreadsheet would run as a formula."""
    runs = pc.and_not(*(pc.match_substring_regex(cells, p) for p in (_FORMULA, _PLAIN_NUMBER)))
    return pc.if_else(runs, pc.replace_substring_regex(cells, "(?s)^(.)", r"'\1"), cells)


def _as_text(column: pa.ChunkedArray, monthly: bool) -> pa.DictionaryArray:
    """Ids and times repeat, so each is formatted once."""
    coded = column.combine_chunks().dictionary_encode()
    labels = coded.dictionary
    if pa.types.is_timestamp(labels.type):
        whole = pc.floor_temporal(labels, unit="second")
        labels = labels.cast(pa.timestamp("s", labels.type.tz)) if whole == labels else labels
    elif monthly and pa.types.is_date(labels.type) and pc.max(pc.day(labels)).as_py() == 1:
        labels = pc.strftime(labels, "%Y-%m")
    return pa.DictionaryArray.from_arrays(coded.indices, _inert(labels.cast(pa.string())))


def _write_text(table: pa.Table, file: BinaryIO, separator: str, monthly: bool) -> None:
    header = io.StringIO()
    names = _inert(pa.array(table.column_names)).to_pylist()
    csv.writer(header, delimiter=separator).writerow(names)
    file.write(header.getvalue().removesuffix("\r\n").encode() + b"\n")

    columns, quoted = table.columns, False
    for at, column in enumerate(columns):
        if not (pa.types.is_floating(column.type) or pa.types.is_integer(column.type)):
            columns[at] = text = _as_text(column, monthly)
            quoted |= (
                pc.match_substring_regex(text.dictionary, f'["\r\n{separator}]').true_count > 0
            )
    table = pa.table(columns, table.column_names)
    rows = max(_BATCH_CELLS // len(columns), _FEWEST_ROWS)
    # Arrow quotes all text or none.
    options = pyarrow.csv.WriteOptions(
        include_header=False, delimiter=separator, quoting_style="needed" if quoted else "none"
    )

    def formatted(start: int) -> pa.Buffer:
        sink = pa.BufferOutputStream()
        pyarrow.csv.write_csv(table.slice(start, rows), sink, options)
        return sink.getvalue()

    starts, threads = range(0, len(table), rows), get_num_threads()
    with ThreadPoolExecutor(threads) as pool:
        for first in range(0, len(starts), threads):  # a round at a time, to bound the memory
            for text in pool.map(formatted, starts[first : first + threads]):
                file.write(text)
