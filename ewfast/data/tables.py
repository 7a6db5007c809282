"""Columns in and tables out, for pandas, Polars and Arrow."""

import itertools
import sys
from collections import Counter
from collections.abc import Hashable, Mapping
from contextlib import suppress
from importlib import import_module
from importlib.util import find_spec
from typing import Any, NoReturn

import narwhals as nw
import numpy as np

from ..support import checks
from ..support.libraries import has_index, is_table, library_of
from . import dtypes, shortcuts
from .labels import Labels

LIBRARIES = "pandas", "polars", "pyarrow"
Column = nw.Series[Any]


def chosen(library: str | None) -> str:
    """The library for the tables of data that came from `library`."""
    if library in LIBRARIES:
        return library
    for candidate in LIBRARIES:
        if find_spec(candidate):
            return candidate
    raise ImportError("a table needs pandas, polars or pyarrow; install one of them")


def frame_of(table: Any, name: str) -> nw.DataFrame[Any]:
    library = library_of(table)
    if library == "pyarrow" and type(table).__name__ == "RecordBatch":
        table = import_module(library).table(table)
    frame = nw.from_native(dtypes.usual_table(table), eager_only=True, pass_through=True)
    if library not in LIBRARIES or not isinstance(frame, nw.DataFrame):
        remedy = "; collect it first" if hasattr(table, "collect") else ""
        raise TypeError(
            f"{name} must be a pandas or Polars DataFrame or an Arrow table, not a "
            f"{type(table).__name__}{remedy}"
        )
    return frame


def column_of(value: Any) -> Column | None:
    """`value` if it is a single column of any library."""
    library = library_of(value)
    if library not in LIBRARIES or is_table(value):
        return None
    if library == "pyarrow":
        value = import_module(library).chunked_array(getattr(value, "chunks", [value]), value.type)
    elif library == "pandas":
        value = import_module(library).Series(value, copy=False)
    value = value if library == "polars" else dtypes.usual_column(value)
    return nw.from_native(value, series_only=True)


def decoded(column: Column) -> Column:
    """For a column that is known to hold numbers or times, which may be stored as categories."""
    return nw.from_native(dtypes.decoded(column.to_native()), series_only=True)


def comparable(column: Column) -> Column:
    return nw.from_native(dtypes.comparable(column.to_native()), series_only=True)


def in_numpy(dtype: Any, kinds: str) -> bool:
    """Such pandas data skip narwhals, which takes longer than a short series' filter."""
    return isinstance(dtype, np.dtype) and dtype.kind in kinds


def as_texts(native: Any) -> Any:
    """A column of text with no nulls as Arrow or Polars holds it, if that is cheap. Else None."""
    arrow, library = sys.modules.get("pyarrow"), library_of(native)
    if library == "polars":
        is_text = type(native.dtype).__name__ == "String"
        return native if is_text and len(native) and not native.has_nulls() else None
    if arrow is None or not len(native):
        return None
    if library == "pandas":
        values, native = native.array, None
        if getattr(values.dtype, "storage", None) == "pyarrow":
            native = values.__arrow_array__()
        elif values.dtype.name in ("object", "str", "string") and isinstance(values[0], str):
            with suppress(arrow.ArrowException, UnicodeError):  # not all are text
                native = arrow.array(np.asarray(values))
    is_text = getattr(native, "type", None) in (arrow.string(), arrow.large_string())
    return native if is_text and not native.null_count else None


def numbers(column: Column, name: str) -> np.ndarray:
    """A column as real numbers with NaN for nulls. It is not copied if NumPy can read it."""
    native, dtype = column.to_native(), column.dtype
    if isinstance(getattr(native, "dtype", None), np.dtype):
        if native.dtype.kind == "O":
            return checks.real_array(native.to_numpy(na_value=np.nan), name)
        return checks.real_array(native.to_numpy(), name)
    if not (dtype.is_numeric() or dtype == nw.Boolean or column.null_count() == len(column)):
        raise TypeError(f"{name} must hold real numbers, not {dtype}")
    real = np.float32 if dtype == nw.Float32 else np.float64
    if column.implementation.is_pandas():
        if dtype.is_integer() and not column.null_count():  # a float would round large ids
            return native.to_numpy(native.dtype.numpy_dtype)
        return native.to_numpy(real, na_value=np.nan)
    if not (dtype.is_float() or (dtype.is_integer() and dtype not in (nw.Int128, nw.UInt128))):
        column = column.cast(nw.Float64)
    return checks.real_array(column.to_numpy(), name)


def instants(column: Column) -> tuple[np.ndarray, Any]:
    """A column of dates or durations in NumPy, in UTC if it has a time zone, and that zone.

    The zone is a name or, from pandas, a `tzinfo`.
    """
    if zone := _pandas_zone(column):
        return column.to_native().dt.tz_convert(None).to_numpy(), zone
    zone = getattr(column.dtype, "time_zone", None)
    if zone:
        column = column.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
    if column.dtype == nw.Date:
        return column.to_numpy().astype("M8[D]", copy=False), None
    return column.to_numpy(), zone


def _pandas_zone(column: Column) -> Any:
    """narwhals knows only the zones that have a plain name."""
    return getattr(getattr(column.to_native(), "dtype", None), "tz", None)


def is_temporal(column: Column) -> bool:
    return column.dtype in (nw.Date, nw.Datetime, nw.Duration) or _pandas_zone(column) is not None


def plain(column: Column, name: str) -> np.ndarray:
    """A column of numbers or times in NumPy."""
    if column.dtype == nw.Object:
        return column.to_native().to_numpy(na_value=None)
    return instants(column)[0] if is_temporal(column) else numbers(column, name)


def split_labels(value: Any, library: str) -> tuple[Labels | None, Any]:
    """See `by_label`."""
    column = column_of(value)
    if has_index(value):
        if column is None:
            return Labels.of_index(value.index), value.to_numpy(na_value=np.nan)
        return Labels.of_index(value.index), any_values(column)
    if column is not None:
        return None, any_values(column)
    *keys, last = (frame := frame_of(value, "a table of values by label")).columns
    if not keys:
        return None, any_values(frame[last])
    return Labels(frame.select(keys), keys, library), any_values(frame[last])


def any_values(column: Column) -> np.ndarray:
    return column.to_numpy() if column.dtype == nw.String else plain(column, "a labelled argument")


def new_column(values: Any, library: str) -> Column:
    """A list or a NumPy array as a column."""
    module = import_module(library)
    if isinstance(values, np.ndarray) and values.dtype.kind in "OU":
        values = values.tolist()
    if isinstance(values, list) and values and _needs_numpy(values):
        values = np.array(values, np.uint64 if isinstance(values[0], int) else None)
    if library == "pyarrow":
        native = module.chunked_array([module.array(values)])
    elif library == "polars":
        native = module.Series(values)
    else:
        is_dates = getattr(values, "dtype", None) == np.dtype("M8[D]")  # pandas has no such dtype
        native = module.Series(values.astype(object) if is_dates else values, copy=False)
    return nw.from_native(native, series_only=True)


def _needs_numpy(labels: list[Any]) -> bool:
    """Whether a library would not find the type of these."""
    if all(type(label) is int for label in labels):
        return min(labels) >= 0 and 2**63 <= max(labels) < 2**64
    return all(isinstance(label, np.datetime64 | np.timedelta64) for label in labels)


def label_columns(labels: Labels, library: str) -> dict[Hashable, Column]:
    """One column for each part of the labels."""
    source, count = labels.source, len(labels.names)
    names = [
        name if name is not None else "series" if count == 1 else f"series_{part}"
        for part, name in enumerate(labels.names)
    ]
    if isinstance(source, nw.DataFrame) and labels.library == library:
        columns: list[Any] = list(source.iter_columns())
    elif library_of(source) == library:
        columns = [column_of(source.get_level_values(part)) for part in range(count)]
    else:
        parts = [labels.keys] if count == 1 else ([k[i] for k in labels.keys] for i in range(count))
        columns = [new_column(part, library) for part in parts]
    return dict(zip(names, columns, strict=True))


def pandas_index(labels: Labels) -> Any:
    if library_of(labels.source) == "pandas":
        return labels.source
    columns = list(label_columns(labels, "pandas").values())
    return index_of(columns, labels.names) if columns else None


def index_of(columns: list[Column], names: Any) -> Any:
    pandas, arrays = import_module("pandas"), [column.to_native().array for column in columns]
    if len(arrays) == 1:
        return pandas.Index(arrays[0], name=names[0], tupleize_cols=False)
    return pandas.MultiIndex.from_arrays(arrays, names=names)


def build(library: str, *parts: Mapping[Any, Any]) -> Any:
    """A table of these columns, which are narwhals series or NumPy arrays."""
    natives: dict[Any, Any] = {}
    for part in parts:
        for name, values in part.items():
            if name in natives:
                _refuse_twins(name)
            column = values if isinstance(values, nw.Series) else new_column(values, library)
            natives[name] = column.to_native()
    module = import_module(library)
    if library == "pandas":
        bare = {name: native.reset_index(drop=True) for name, native in natives.items()}
        return module.DataFrame(bare, copy=False)
    return (module.DataFrame if library == "polars" else module.table)(natives)


def labelled(array: np.ndarray, labels: Labels, library: str, cells: list[list[Any]]) -> Any:
    """A row of `array` per label: for pandas under an index, otherwise beside label columns.

    `cells` names the entries along each later axis.
    """
    if library == "pandas":
        return indexed(array, pandas_index(labels), cells)
    return build(library, label_columns(labels, library), flattened("value", array, cells))


def indexed(array: np.ndarray, index: Any, cells: list[list[Any]], name: Any = None) -> Any:
    """A pandas Series or, with later axes, a DataFrame."""
    pandas = sys.modules.get("pandas") or import_module("pandas")
    if not cells:
        return shortcuts.pandas_series(array, index, name)
    columns = cells[0] if len(cells) == 1 else pandas.MultiIndex.from_product(cells)
    return pandas.DataFrame(array.reshape(len(array), len(columns)), index, columns, copy=False)


def flattened(name: Any, array: np.ndarray, cells: list[list[Any]]) -> dict[Any, np.ndarray]:
    """The columns of `array`, named `name_cell`, or just by their cell if `name` is None."""
    if not cells:
        return {name: array}
    columns = (array[:, *index] for index in np.ndindex(array.shape[1:]))
    return dict(zip(cell_names(name, cells), columns, strict=True))


def cell_names(name: Any, cells: list[list[Any]]) -> list[str]:
    """Of the `flattened` columns."""
    parts = [[name]] * (name is not None) + cells
    names = list(map("_".join, itertools.product(*(map(str, own) for own in parts))))
    if len(set(names)) < len(names):
        _refuse_twins(Counter(names).most_common(1)[0][0])
    return names


def _refuse_twins(name: Any) -> NoReturn:
    raise ValueError(f"the table would have two columns named {name!r}; rename yours")
