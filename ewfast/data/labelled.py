"""Arguments that are given by label."""

from collections.abc import Mapping
from typing import Any

from ..support.libraries import library_of
from .form import load_tables
from .labels import Labels


def by_label(value: Any) -> tuple[Labels | None, Any]:
    """The labels and the values of an argument that may be given by label.

    That is a dict, a pandas Series or DataFrame, a DataArray, or a Polars or Arrow table whose
    last column holds the values and whose others hold the labels.
    """
    if isinstance(value, Mapping):
        return Labels.of_mapping(value), list(value.values())
    library = library_of(value)
    if library == "xarray":
        if value.ndim and value.indexes.keys() >= set(value.dims):
            return Labels.of_dimensions(value, value.dims), value.values.ravel()
        return None, value.values
    if library:
        return load_tables().split_labels(value, library)
    return None, value
