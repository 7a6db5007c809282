"""Telling whose container a value is, without importing any of the libraries."""

import sys
from functools import lru_cache
from typing import Any

import numpy as np

_CONTAINERS = {
    "pandas": ("DataFrame", "Series", "Index"),
    "polars": ("DataFrame", "Series", "LazyFrame"),
    "pyarrow": ("Table", "RecordBatch", "ChunkedArray", "Array"),
    "xarray": ("DataArray", "Dataset"),
}


def library_of(value: Any) -> str | None:
    """The name of the library whose container `value` is."""
    return _library_of_class(type(value))  # type: ignore[arg-type]


@lru_cache(256)
def _library_of_class(kind: type) -> str | None:
    for library, classes in _CONTAINERS.items():
        module = sys.modules.get(library)
        if module and issubclass(kind, tuple(getattr(module, name, ()) for name in classes)):
            return library
    return None


def is_table(value: Any) -> bool:
    """Whether `value` is a frame of any library. Asking a lazy one for its columns takes time."""
    return hasattr(type(value), "columns")


def has_index(value: Any) -> bool:
    """Whether `value` is a pandas Series or DataFrame."""
    return library_of(value) == "pandas" and hasattr(value, "index")


def is_chunked(value: Any) -> bool:
    """Whether `value` is a Dask collection, or is backed by one."""
    if type(value) is np.ndarray or "dask" not in sys.modules:
        return False
    return hasattr(type(value), "__dask_graph__") and sys.modules["dask"].is_dask_collection(value)


def is_resident(value: Any) -> bool:
    """Whether `value` is an array on a GPU."""
    if type(value).__module__.startswith("torch"):  # asking a tensor for its interface can raise
        return bool(getattr(value, "is_cuda", False))
    return not library_of(value) and hasattr(value, "__cuda_array_interface__")
