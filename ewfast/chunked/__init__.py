"""Panels and studies on Dask. The calls and the kernels are the usual ones. See docs/dask.md.

This module is light: it tells Dask's containers from others without importing Dask.
"""

import functools
import sys
from collections.abc import Callable
from importlib import import_module
from typing import TYPE_CHECKING, Any, TypeVar, cast

import numpy as np

if TYPE_CHECKING:
    from .npy import from_npy, to_npy
    from .tables import from_long

__all__ = ["from_long", "from_npy", "to_npy"]

Method = TypeVar("Method", bound=Callable[..., Any])
_LAZY = {"from_long": "tables", "from_npy": "npy", "to_npy": "npy"}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_LAZY[name]}", __name__), name)


def is_chunked(value: Any) -> bool:
    """Whether `value` is a Dask collection, or is backed by one."""
    if type(value) is np.ndarray or "dask" not in sys.modules:
        return False
    return hasattr(type(value), "__dask_graph__") and sys.modules["dask"].is_dask_collection(value)


def refuse(value: Any, name: str) -> None:
    """For calls that work in memory, which must not load a panel that may not fit there."""
    if is_chunked(value):
        raise TypeError(
            f"{name} is held by Dask, which this call does not support; only ew.fit, ew.ets.fit "
            "and a Model's filter, predict, smooth, score and forecast do. If the data fit in "
            "memory, compute them first"
        )


def dispatched(method: Method) -> Method:
    """Make a method of `Model` return a lazy result for a `y` that Dask holds."""

    @functools.wraps(method)
    def call(model: Any, y: Any, *arguments: Any, **options: Any) -> Any:
        if is_chunked(y):
            return import_module(".calls", __name__).run(method, model, y, arguments, options)
        return method(model, y, *arguments, **options)

    return cast(Method, call)
