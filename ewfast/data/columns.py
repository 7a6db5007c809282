"""Many columns of numbers, out of a frame and into one, with as few copies as possible."""

from importlib import import_module
from itertools import islice
from typing import Any

import narwhals as nw
import numpy as np

from ewfast_kernels.traversal.plan import Columns

from ..support import checks
from . import tables
from .calendar import holds_times
from .labels import Labels
from .order import LONG_TABLES

_LONG = 1 << 10  # rows. A shorter column is copied sooner than Python finds its buffer.
_MANY = 16  # columns. Fewer are cut into blocks of time, which needs one array.
_AT_ONCE = 256  # column objects. Thousands alive together set off full garbage collections.


def read_columns(y: Any, library: str) -> tuple[Any, Labels, Any, int | None]:
    """A frame's numbers and their labels, and its column of dates with its place."""
    if library == "pandas":
        dtypes = set(y.dtypes)
        if all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in dtypes):
            values = y.to_numpy(None if len(dtypes) == 1 else np.float64)
            return values, Labels.of_index(y.columns), None, None
        columns = [nw.from_native(column, series_only=True) for _, column in y.items()]
    elif library == "polars" and (read := _read_plain_polars(tables.frame_of(y, "y").to_native())):
        return read
    else:
        columns = list(tables.frame_of(y, "y").iter_columns())
    dated = [place for place, column in enumerate(columns) if holds_times(column)]
    if len(dated) > 1:
        shown = " and ".join(repr(columns[place].name) for place in dated[:2])
        raise TypeError(f"y has the time columns {shown}; keep one")
    place = dated[0] if dated else None
    dates = None if place is None else columns.pop(place)
    try:
        arrays = [tables.numbers(column, f"y's column {column.name!r}") for column in columns]
    except TypeError as error:
        raise TypeError(f"{error}; drop or convert it or, {LONG_TABLES}") from None
    values = _joined(arrays, len(y))
    if library == "pandas":
        return values, Labels.of_index(y.columns.delete(dated)), dates, place
    return values, Labels([column.name for column in columns], library=library), dates, place


def _joined(arrays: list[np.ndarray], n_rows: int) -> Any:
    in_place = n_rows >= _LONG and len(arrays) >= _MANY and Columns.can_hold(arrays)
    return Columns(arrays) if in_place else side_by_side(arrays, n_rows)


def side_by_side(arrays: list[np.ndarray], n_rows: int) -> np.ndarray:
    single = bool(arrays) and all(array.dtype == np.float32 for array in arrays)
    checks.fits_in_memory(8 * n_rows * len(arrays), "y")
    return np.array(arrays, np.float32 if single else np.float64).reshape(len(arrays), n_rows).T


def _read_plain_polars(y: Any) -> tuple[Any, Labels, Any, int | None] | None:
    """As `read_columns` for numbers of one dtype, without the cost of narwhals for each column."""
    dates, place = None, None
    if y.width and holds_times(first := nw.from_native(y.to_series(0), series_only=True)):
        y, dates, place = y.drop(first.name), first, 0
    kinds = {type(column.dtype).__name__ for column in y.iter_columns()}
    if len(kinds) != 1 or not kinds < {"Float64", "Float32", "Int64", "Int32"}:
        return None
    if len(y) < _LONG:
        values = y.to_numpy()
    else:
        values = _joined([column.to_numpy() for column in y.iter_columns()], len(y))
    return values, Labels(y.columns, library="polars"), dates, place


def frame_of_columns(array: np.ndarray, names: list[Any], library: str) -> Any:
    """Its columns are slices of one buffer, which is not copied if `array` is in Fortran order."""
    module, count = import_module(library), len(array)
    whole = tables.new_column(array.ravel("F"), library).to_native()
    columns = (whole.slice(place * count, count) for place in range(len(names)))
    if library == "pyarrow":
        return module.table(list(columns), names)
    named = (column.alias(name) for column, name in zip(columns, names, strict=True))
    parts = [module.DataFrame(list(islice(named, _AT_ONCE))) for _ in names[::_AT_ONCE]]
    return module.concat(parts, how="horizontal") if parts else module.DataFrame()
