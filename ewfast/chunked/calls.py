"""Sending a public call to the code for its kind of container."""

from collections.abc import Callable
from importlib import import_module
from typing import Any

import dask.array as da

from ..data.labels import library_of
from .model import LazyModel


def _tables(y: Any, options: dict[str, Any]) -> Any:
    """The module for a partitioned table, or None for an array."""
    if options.get("device") not in (None, "cpu"):
        raise ValueError("y is held by Dask, whose tasks run on the CPU; leave device out")
    if options.pop("out", None) is not None:
        raise ValueError(
            "y is held by Dask, so the result is lazy and takes no out; store it with its "
            "to_zarr, or with ew.chunked.to_npy"
        )
    if isinstance(y, da.Array) or library_of(y) == "xarray":
        return None
    tables = import_module(".partitions", __package__)
    if not isinstance(y, tables.LazyPanel):
        raise TypeError(
            f"y is a Dask {type(y).__name__}; make a long table into a panel with "
            "ew.chunked.from_long, or a wide one into an array with to_dask_array(lengths=True)"
        )
    return tables


def run(method: Callable[..., Any], model: Any, y: Any, arguments: Any, options: Any) -> Any:
    if tables := _tables(y, options):
        return tables.run(method, model, y, arguments, options)
    return getattr(LazyModel.of(model), method.__name__)(y, *arguments, **options)


def fit(y: Any, family: Any, settings: Any, progress: Any, options: Any) -> Any:
    module = _tables(y, dict(options)) or import_module(".fit", __package__)
    return module.fit(y, family, settings, progress, options)


def fit_ets(y: Any, settings: Any, fixed: dict[str, Any], progress: Any, axis: Any) -> Any:
    module = _tables(y, {}) or import_module(".ets", __package__)
    return module.fit_ets(y, settings, fixed, progress, axis)
