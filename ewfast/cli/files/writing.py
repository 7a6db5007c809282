"""Writing a table as CSV or Parquet."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ewfast_kernels.threads import get_num_threads

from ...support.writing import replacing

_PARQUET = ".parquet", ".pq"
_SEPARATORS = {".csv": ",", ".txt": ",", "": ",", ".tsv": "\t"}
_FORMULA, _PLAIN_NUMBER = r"^\s*[-=+@]|^[\t\r]", r"^[-+]?\d+(\.\d+)?$"
_BATCH_CELLS, _MOST_THREADS = 1 << 15, 8


def check_destination(path: str | os.PathLike[str]) -> None:
    """Refuse, before any work is done, a name whose format is not one that we write."""
    if Path(path).suffix.lower() not in (*_PARQUET, *_SEPARATORS):
        raise ValueError(f"cannot write {path}; its name must end in .csv, .tsv or .parquet")


class Result(NamedTuple):
    """A table whose columns of numbers may come as matrices, since each array takes memory."""

    column_names: list[str]
    columns: list[pa.Array | pa.ChunkedArray | np.ndarray]


def write_table(
    table: pa.Table | Result, path: str | os.PathLike[str] | None, monthly: bool = False
) -> None:
    """Replace `path` atomically, in the format of its suffix. Without one, print CSV.

    NaN is written as an empty cell. With `monthly`, text leaves out the day of a month's first.
    """
    if path is None:
        _write_text(table, sys.stdout.buffer, ",", monthly)
        sys.stdout.buffer.flush()
        return
    check_destination(path)
    suffix = Path(path).suffix.lower()
    with replacing(path) as draft, open(draft, "wb") as file:
        if suffix in _PARQUET:
            from pyarrow import parquet

            parts = (
                x.reshape(len(x), -1).T if isinstance(x, np.ndarray) else [x] for x in table.columns
            )
            table = pa.table(list(map(_nan_as_null, chain(*parts))), table.column_names)
            labels = [field.name for field in table.schema if not pa.types.is_floating(field.type)]
            parquet.write_table(table, file, use_dictionary=labels)
        else:
            _write_text(table, file, _SEPARATORS[suffix], monthly)


def _is_numbers(column: Any) -> bool:
    return isinstance(column, np.ndarray) or pa.types.is_floating(column.type)


def _nan_as_null(column: Any) -> pa.ChunkedArray | pa.Array:
    return pa.array(np.asarray(column), from_pandas=True) if _is_numbers(column) else column


def _fields(cells: pa.Array, separator: str) -> pa.Array:
    """With quotes where CSV needs them, and an apostrophe before what a spreadsheet would run."""
    runs = pc.and_not(*(pc.match_substring_regex(cells, p) for p in (_FORMULA, _PLAIN_NUMBER)))
    cells = pc.if_else(runs, pc.binary_join_element_wise("'", cells, ""), cells)
    quoted = pc.binary_join_element_wise('"', pc.replace_substring(cells, '"', '""'), '"', "")
    return pc.if_else(pc.match_substring_regex(cells, f'["\r\n{separator}]'), quoted, cells)


def _as_text(column: Any, separator: str, monthly: bool) -> pa.DictionaryArray:
    """Ids and times repeat, so each is formatted once."""
    coded = pa.chunked_array([column]).combine_chunks().dictionary_encode()
    labels = coded.dictionary
    if pa.types.is_timestamp(labels.type):
        with suppress(pa.ArrowInvalid):  # some have fractions of a second
            labels = labels.cast(pa.timestamp("s", labels.type.tz))
    elif monthly and pa.types.is_date(labels.type) and pc.max(pc.day(labels)).as_py() == 1:
        labels = pc.strftime(labels, "%Y-%m")
    text = labels.cast(pa.string())
    is_plain = pa.types.is_temporal(labels.type) or pa.types.is_integer(labels.type)
    return pa.DictionaryArray.from_arrays(
        coded.indices, text if is_plain else _fields(text, separator)
    )


def _write_text(table: pa.Table | Result, file: BinaryIO, separator: str, monthly: bool) -> None:
    """Arrow's own writer needs an array for each column, and quotes all text or none."""
    names = _fields(pa.array(table.column_names), separator).to_pylist()
    file.write(separator.join(names).encode() + b"\n")
    columns = [
        np.asarray(x) if _is_numbers(x) else _as_text(x, separator, monthly) for x in table.columns
    ]
    rows = _BATCH_CELLS // len(names) + 1

    def joined(cells: pa.Array, count: int, mark: str) -> pa.Array:
        runs = pa.FixedSizeListArray.from_arrays(cells.fill_null(""), count)
        return pc.binary_join(runs.cast(pa.list_(pa.string())), mark)

    def as_text(part: Any) -> pa.Array:
        if not isinstance(part, np.ndarray):
            return part.cast(pa.string()).fill_null("")
        return joined(_nan_as_null(part.ravel()).cast(pa.string()), part[0].size, separator)

    def formatted(start: int) -> pa.Buffer:
        parts = [as_text(column[start : start + rows]) for column in columns]
        lines = pc.binary_join_element_wise(*parts, separator)
        return joined(lines, len(lines), "\n")[0].as_buffer()

    starts, threads = range(0, len(columns[0]), rows), min(get_num_threads(), _MOST_THREADS)
    with ThreadPoolExecutor(threads) as pool:
        for first in range(0, len(starts), threads):  # a round at a time, to bound the memory
            for text in pool.map(formatted, starts[first : first + threads]):
                file.writelines([text, b"\n"])
