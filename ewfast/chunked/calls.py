"""Sending a public call on Dask data to the code for its kind of container."""

from collections.abc import Callable
from importlib import import_module
from typing import Any

import dask.array as da

from ..support.libraries import library_of
from ..support.types import Arrays
from .lazy import checked


def run(verb: Callable[..., Any], arguments: Arrays) -> Any:
    """`arguments` are by name, with `self` among them if the verb is a model's or a fit's."""
    y = checked(arguments).pop("y")
    is_array = isinstance(y, da.Array) or library_of(y) == "xarray"
    module = import_module(".arrays" if is_array else ".partitions", __package__)
    if not (is_array or isinstance(y, module.LazyPanel)):
        raise TypeError(
            f"y is a Dask {type(y).__name__}; make a long table into a panel with "
            "ew.chunked.from_long, or a wide one into an array with to_dask_array(lengths=True)"
        )
    if "self" in arguments:
        return module.run(arguments.pop("self"), verb.__name__, y, arguments)
    if verb.__name__ in ("fit_pooled", "fit_chosen"):
        return getattr(import_module(".pooled", __package__), verb.__name__)(y, **arguments)
    return (module.fit_family if "family" in arguments else module.fit_ets)(y, **arguments)
