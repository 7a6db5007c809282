"""Many columns of numbers, out of a frame and into one, with as few copies as possible."""

from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

from ewfast_kernels.traversal.plan import Columns

from ..support import checks
from ..support.libraries import library_of
from . import shortcuts, tables
from .calendar import holds_times
from .dtypes import usual_column
from .labels import Labels
from .order import LONG_TABLES

_LONG = 1 << 10  # rows. A shorter column is copied sooner than Python finds its buffer.
_MANY = 16  # columns. Fewer are cut into blocks of time, which needs one array.
_POLARS_SMALL = {"Int16", "Int8", "UInt16"}  # with nulls, Polars gives these as float32
_POLARS_NUMBERS = {"Float64", "Float32", "Int64", "Int32", "UInt32", *_POLARS_SMALL}


class Read(NamedTuple):
    """A frame's numbers and their labels, and its column of dates with its name and place."""

    values: Any
    names: Labels
    dates: Any = None  # as the library holds them
    time_name: Any = None
    place: int | None = None


def read_columns(y: Any, library: str) -> Read:
    if library == "pandas":
        return _read_pandas(y)
    if library != "polars" or type(y).__name__ != "DataFrame":
        y = tables.frame_of(y, "y").to_native()
    return _read_polars(y) if library == "polars" else _read_arrow(y)


def _sorted_out(columns: Any, odd: list[int], names: Any) -> int | None:
    """Of the columns at `odd`, find the dates, and replace the others with their numbers."""
    for place in odd:
        if library_of(columns[place]) != "polars":
            columns[place] = usual_column(columns[place])
    dated = [place for place in odd if holds_times(columns[place])]
    if len(dated) > 1:
        shown = " and ".join(repr(names[place]) for place in dated[:2])
        raise TypeError(f"y has the time columns {shown}; keep one")
    for place in odd:
        if place not in dated:
            column: Any = tables.column_of(columns[place])
            try:
                columns[place] = tables.numbers(column, f"y's column {names[place]!r}")
            except TypeError as error:
                raise TypeError(f"{error}; drop or convert it or, {LONG_TABLES}") from None
    return dated[0] if dated else None


def _read_pandas(y: Any) -> Read:
    names = y.columns
    if shortcuts.is_one_array(y):
        return Read(y.to_numpy(), Labels.of_index(names))
    arrays = shortcuts.pandas_arrays(y)
    odd = [
        k for k, x in enumerate(arrays) if type(x) is not np.ndarray or x.dtype.kind not in "iuf"
    ]
    for place in odd:
        arrays[place] = shortcuts.pandas_column(y, place)
    if (at := _sorted_out(arrays, odd, names)) is None:
        return Read(_joined(arrays, len(y)), Labels.of_index(names))
    dates, others = arrays.pop(at), names.delete(at) if at else names[1:]
    return Read(_joined(arrays, len(y)), Labels.of_index(others), dates, names[at], at)


def _read_polars(y: Any) -> Read:
    names, dtypes = y.columns, y.dtypes
    dated: tuple[Any, ...] = ()
    kinds = {kind for kind in set(map(type, dtypes)) if kind.__name__ not in _POLARS_NUMBERS}
    odd = [k for k, dtype in enumerate(dtypes) if type(dtype) in kinds]
    columns = {place: y.to_series(place) for place in odd}
    if (at := _sorted_out(columns, odd, names)) is not None:
        y, dated = y.clone(), (columns[at], names.pop(at), at)
        y.drop_in_place(dated[1])
    is_plain = names and len(odd) == (at is not None)
    if is_plain and len(set(map(type, dtypes)) - kinds) == 1 and _is_copied(y):
        whole = shortcuts.polars_columns_joined(y)  # quicker than a call for each column
        if type(whole.dtype).__name__ in _POLARS_SMALL and whole.has_nulls():
            whole = whole.cast(float)
        values = whole.to_numpy().reshape(len(names), len(y)).T
    elif is_plain and len(y) < _LONG:
        values = y.to_numpy()
    else:
        places = (place for place in range(len(dtypes)) if place != at)
        pairs = zip(places, y.get_columns(), strict=True)
        values = _joined([columns[k] if k in columns else x.to_numpy() for k, x in pairs], len(y))
    return Read(values, Labels(names, library="polars"), *dated)


def _is_copied(y: Any) -> bool:
    """Whether a Polars frame cannot be read in place, or is too small to gain from it."""
    return len(y) < _LONG or y.width < _MANY or y.n_chunks() > 1 or any(y.null_count().row(0))


def _read_arrow(y: Any) -> Read:
    types, names, columns = import_module("pyarrow").types, y.column_names, y.columns
    plain = [types.is_integer(kind) or types.is_floating(kind) for kind in y.schema.types]
    columns = [x.to_numpy() if is_plain else x for x, is_plain in zip(columns, plain, strict=True)]
    at = _sorted_out(columns, [k for k, is_plain in enumerate(plain) if not is_plain], names)
    dated = () if at is None else (columns.pop(at), names.pop(at), at)
    return Read(_joined(columns, len(y)), Labels(names, library="pyarrow"), *dated)


def _joined(arrays: list[np.ndarray], n_rows: int) -> Any:
    in_place = n_rows >= _LONG and len(arrays) >= _MANY and Columns.can_hold(arrays)
    in_place = in_place and arrays[0].dtype.isnative and arrays[0].dtype.char not in "eg"
    return Columns(arrays) if in_place else side_by_side(arrays, n_rows)


def side_by_side(arrays: list[np.ndarray], n_rows: int) -> np.ndarray:
    single = bool(arrays) and all(array.dtype == np.float32 for array in arrays)
    checks.fits_in_memory(8 * n_rows * len(arrays), "y")
    joined = np.concatenate(arrays or [np.empty(0)], dtype=np.float32 if single else np.float64)
    return joined.reshape(len(arrays), n_rows).T


def frame_of_columns(array: np.ndarray, names: list[Any], library: str) -> Any:
    """Its columns are slices of one buffer, which is not copied if `array` is in Fortran order."""
    module, count, flat = import_module(library), len(array), array.ravel("F")
    if library == "polars":
        return shortcuts.polars_frame(flat, names)
    whole = module.array(flat)
    return module.table([whole.slice(k * count, count) for k in range(len(names))], names)
