"""Numbering the distinct values of a column, or of several."""

from importlib import import_module
from typing import Any

import narwhals as nw
import numpy as np

from ewfast_kernels import grouping

from .labels import Labels
from .tables import Column, comparable, numbers

_MOST_HASHES = 3
_CHECKED_ROWS = 1 << 16  # at once: a second copy of all the ids would cost more than the check


def numbered_rows(frame: nw.DataFrame[Any], ids: list[Any]) -> tuple[np.ndarray, int]:
    """Each row's number among the distinct combinations of these columns, and their count."""
    if not ids:
        return np.zeros(len(frame), np.int32), min(len(frame), 1)
    for number, name in enumerate(ids):
        column = frame.get_column(name)
        if column.null_count() or (column.dtype.is_float() and column.is_nan().any()):
            row = (column.is_null() if column.null_count() else column.is_nan()).arg_true()[0]
            raise ValueError(f"the id column {name!r} is empty in row {row}")
        own, distinct = factorized(column)
        if number == 0:
            codes, count = own, len(distinct)
        else:
            codes, pairs, _ = grouping.factorize(codes.astype(np.int64) * len(distinct) + own)
            count = len(pairs)
    return codes, count


def labelled_rows(frame: nw.DataFrame[Any], ids: list[Any]) -> tuple[np.ndarray, Labels]:
    """As `numbered_rows`, with the combinations themselves."""
    codes, count = numbered_rows(frame, ids)
    examples = np.empty(count, np.int64)
    examples[codes] = np.arange(len(codes))
    return codes, Labels(frame.select(ids)[examples], ids)


def factorized(column: Column) -> tuple[np.ndarray, Any]:
    """Each row's number among the distinct values of a column with no nulls, and those values."""
    column = comparable(column)
    native = column.to_native()
    if column.dtype.is_integer() and column.dtype not in (nw.Int128, nw.UInt128):
        return grouping.factorize(numbers(column, "an id").astype(np.int64, copy=False))[:2]
    if column.implementation.is_pandas():
        codes, distinct = native.factorize()
        return codes.astype(np.int32), distinct
    if column.implementation.is_pyarrow():
        compute = import_module("pyarrow.compute")
        plain = native.cast(native.type.value_type) if column.dtype == nw.Categorical else native
        distinct = plain.unique()
        return compute.index_in(plain, distinct).to_numpy(), distinct.to_pylist()
    # Polars hashes several times quicker than it numbers, and a collision is easy to notice.
    for seed in range(_MOST_HASHES):
        codes, _, firsts = grouping.factorize(native.hash(seed).to_numpy().view(np.int64))
        distinct, places = native[firsts], codes.view(np.uint32)
        parts = (slice(at, at + _CHECKED_ROWS) for at in range(0, len(codes), _CHECKED_ROWS))
        if all(distinct.gather(places[part]).equals(native[part]) for part in parts):
            return codes, distinct
    raise TypeError(f"the values of column {column.name!r} cannot be told apart; cast them to text")
