"""Columns of the rarer types of Arrow and pandas, as columns of the usual ones."""

import sys
from importlib import import_module
from typing import Any

from ..support.libraries import library_of


def _usual_type(kind: Any) -> Any:
    """Arrow has no kernels to compare, take or count values of some of its types."""
    arrow = sys.modules["pyarrow"]
    types = arrow.types
    if types.is_run_end_encoded(kind):
        return _usual_type(kind.value_type)
    if types.is_dictionary(kind):
        return arrow.dictionary(kind.index_type, _usual_type(kind.value_type), kind.ordered)
    if types.is_decimal(kind) and kind.bit_width != 128:
        fits = kind.precision <= 38
        return arrow.decimal128(kind.precision, kind.scale) if fits else arrow.float64()
    if types.is_string_view(kind):
        return arrow.large_string()
    if types.is_binary_view(kind):
        return arrow.large_binary()
    return arrow.float32() if types.is_float16(kind) else kind


def _is_rare(dtype: Any) -> bool:
    """Of a dtype of pandas."""
    if (kind := getattr(dtype, "pyarrow_dtype", None)) is not None:
        return _usual_type(kind) != kind
    return type(dtype).__name__ in ("SparseDtype", "Float16DType")


def usual_column(column: Any) -> Any:
    """For a pandas Series or an Arrow chunked array."""
    if library_of(column) == "pyarrow":
        if (kind := _usual_type(column.type)) == column.type:
            return column
        if sys.modules["pyarrow"].types.is_run_end_encoded(column.type):
            column = import_module("pyarrow.compute").run_end_decode(column)
        return column.cast(kind)
    if not _is_rare(column.dtype):
        return column
    if hasattr(column.dtype, "pyarrow_dtype"):
        return _like(column, usual_column(column.array.__arrow_array__()))
    return column.astype("float32") if column.dtype == "float16" else column.sparse.to_dense()


def usual_table(table: Any) -> Any:
    library = library_of(table)
    if library == "pyarrow" and hasattr(table, "set_column"):
        for place, kind in enumerate(table.schema.types):
            if _usual_type(kind) != kind:
                table = table.set_column(place, table.field(place).name, usual_column(table[place]))
    elif library == "pandas" and table.ndim == 2:
        for place in [place for place, dtype in enumerate(table.dtypes) if _is_rare(dtype)]:
            table = table.copy(deep=False)
            table.isetitem(place, usual_column(table.iloc[:, place]).array)
    return table


def decoded(column: Any) -> Any:
    """Categories as the numbers or times that they stand for, and objects likewise."""
    if library_of(column) == "pandas":
        if hasattr(column.dtype, "pyarrow_dtype"):
            return _like(column, decoded(column.array.__arrow_array__()))
        if column.dtype == "category":
            values = column.cat.categories.array.take(column.cat.codes, allow_fill=True)
            return type(column)(values, column.index, name=column.name)
        is_numbers = column.dtype == object and isinstance(next(iter(column), None), int | float)
        return column.infer_objects() if is_numbers else column
    kind = getattr(getattr(column, "type", None), "value_type", None)
    return column.cast(kind) if kind and hasattr(column.type, "index_type") else column


def comparable(column: Any) -> Any:
    """An Arrow extension type, such as a UUID, as the values that it is stored in."""
    if hasattr(getattr(column, "dtype", None), "pyarrow_dtype"):
        return _like(column, comparable(column.array.__arrow_array__()))
    kind = getattr(getattr(column, "type", None), "storage_type", None)
    return column if kind is None else column.cast(kind)


def _like(series: Any, values: Any) -> Any:
    array = sys.modules["pandas"].arrays.ArrowExtensionArray(values)
    return type(series)(array, series.index, name=series.name, copy=False)
