"""Many columns of numbers, out of a frame and into one, with as few copies as possible."""

from functools import cached_property
from importlib import import_module
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np

from ..support.libraries import library_of
from . import arrow, shortcuts, tables
from .buffers import Buffers, gains_in_place, joined
from .dtypes import usual_column
from .labels import Labels
from .order import LONG_TABLES, is_time_name
from .times import holds_times

_INTEGERS = [f"{kind}{bits}" for kind in ("Int", "UInt") for bits in (8, 16, 32, 64)]
# The types of Polars that need no conversion. A Boolean is a bit, which is first made a byte.
_POLARS_NUMBERS = {name: np.dtype(name.lower()) for name in ("Float64", "Float32", *_INTEGERS)}
_POLARS_NUMBERS["Boolean"] = np.dtype(bool)


class Read(NamedTuple):
    """A frame's numbers and their labels, and its column of dates with its name and place."""

    values: Any
    names: Labels
    dates: Any = None  # as the library holds them
    time_name: Any = None
    place: int | None = None


class BesideDates(Labels):
    """A pandas frame's `columns`, but for the dates at `place`.

    Taking a name out of an index and putting it back is slow, and a filter needs neither.
    """

    def __init__(self, columns: Any, place: int) -> None:
        self.columns, self.place = columns, place
        self.names, self.library = tuple(columns.names), "pandas"

    @cached_property
    def source(self) -> Any:
        return self.columns.delete(self.place)

    def __len__(self) -> int:
        return len(self.columns) - 1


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
    if odd and not dated and not len(columns[odd[0]]):
        dated = _dates_of_no_rows(columns, odd, names)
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


def _dates_of_no_rows(columns: Any, odd: list[int], names: Any) -> list[int]:
    """With no value to tell by, a stream would take the column for a new series."""
    kinds: Any = [getattr(tables.column_of(columns[place]), "dtype", None) for place in odd]
    texts = [k for k, kind in zip(odd, kinds, strict=True) if kind in (nw.String, nw.Object)]
    if len(texts) == 1 < len(names):
        return texts
    return [place for place in texts if is_time_name(names[place])][:1]


def _read_pandas(y: Any) -> Read:
    names = y.columns
    if shortcuts.is_one_array(y):
        return Read(y.to_numpy(), Labels.of_index(names))
    arrays = shortcuts.pandas_arrays(y)
    odd = []
    for place, array in enumerate(arrays):
        if array.dtype.kind not in "biuf":
            odd.append(place)
            arrays[place] = shortcuts.pandas_column(y, place)
        elif type(array) is not np.ndarray:
            arrays[place] = _of_extension(array)
    if (at := _sorted_out(arrays, odd, names)) is None:
        return Read(joined(arrays, len(y)), Labels.of_index(names))
    dates = arrays.pop(at)
    return Read(joined(arrays, len(y)), BesideDates(names, at), dates, names[at], at)


def _of_extension(array: Any) -> np.ndarray:
    """pandas' nullable, sparse or Arrow-backed numbers, with NaN for their nulls."""
    dtype = array.dtype
    is_single = dtype.kind == "f" and getattr(dtype, "subtype", dtype).itemsize <= 4
    return array.to_numpy(np.float32 if is_single else np.float64, na_value=np.nan)


def _read_polars(y: Any) -> Read:
    names, types = y.columns, list(map(type, y.dtypes))
    plain = {kind for kind in set(types) if kind.__name__ in _POLARS_NUMBERS}
    columns = {k: y.to_series(k) for k, kind in enumerate(types) if kind not in plain}
    at = _sorted_out(columns, list(columns), names)
    dated = () if at is None else (columns.pop(at), names.pop(at), at)
    places = [place for place in range(len(types)) if place != at]
    if len(plain) == 1 and not columns:
        values = _of_one_type(y, places, _POLARS_NUMBERS[plain.pop().__name__])
    elif plain and not columns and len(y) < arrow.LONG_CHUNK:
        values = np.empty((len(y), len(places)), order="F")
        for kind in plain:
            own = [k for k, place in enumerate(places) if types[place] is kind]
            values.T[own] = _copied(y, [places[k] for k in own]).T
    else:
        arrays = [columns[k] if k in columns else _with_nans(y.to_series(k)) for k in places]
        values = joined(arrays, len(y))
    return Read(values, Labels(names, library="polars"), *dated)


def _of_one_type(y: Any, places: list[int], dtype: np.dtype) -> Buffers | np.ndarray:
    is_whole = gains_in_place(len(y), len(places)) and y.to_series(places[0]).n_chunks() == 1
    if is_whole and dtype.kind != "b" and not any(y.null_count().row(0)):
        addresses, owner = shortcuts.polars_addresses(y, places)
        return Buffers(addresses, len(y), dtype, owner)
    return _copied(y, places)


def _copied(y: Any, places: list[int]) -> np.ndarray:
    """Polars columns of one dtype. They are converted as one, which saves a call for each."""
    whole = shortcuts.polars_columns_joined(y, places)
    return _with_nans(whole).reshape(len(places), len(y)).T


def _with_nans(column: Any) -> np.ndarray:
    """A Polars column with NaN for its nulls. Its `to_numpy` would convert one value at a time."""
    if (dtype := _POLARS_NUMBERS[type(column.dtype).__name__]).kind == "b":
        return _with_nans(column.cast(import_module("polars").UInt8))
    if not column.has_nulls():
        return column.to_numpy()
    real = np.float32 if dtype == np.float32 else np.float64
    if len(column) < arrow.LONG_CHUNK:
        return column.to_numpy().astype(real, copy=False)
    values = np.empty(len(column), real)
    for rows, chunk in arrow.chunks(column):
        values[rows] = chunk.numbers(dtype)
        values[rows][chunk.nulls()] = np.nan
    return values


def _read_arrow(y: Any) -> Read:
    types, names, columns = import_module("pyarrow").types, y.column_names, y.columns
    plain = [types.is_integer(kind) or types.is_floating(kind) for kind in y.schema.types]
    columns = [x.to_numpy() if is_plain else x for x, is_plain in zip(columns, plain, strict=True)]
    at = _sorted_out(columns, [k for k, is_plain in enumerate(plain) if not is_plain], names)
    dated = () if at is None else (columns.pop(at), names.pop(at), at)
    return Read(joined(columns, len(y)), Labels(names, library="pyarrow"), *dated)


def frame_of_columns(array: np.ndarray, names: list[Any], library: str) -> Any:
    """Its columns are slices of one buffer, which is not copied if `array` is in Fortran order."""
    module, count, flat = import_module(library), len(array), array.ravel("F")
    if library == "polars":
        return shortcuts.polars_frame(flat, names)
    whole = module.array(flat)
    return module.table([whole.slice(k * count, count) for k in range(len(names))], names)
