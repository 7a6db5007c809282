"""Panels and studies on Dask. The calls and the kernels are the usual ones. See docs/scaling.md."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .npy import from_npy, to_npy
    from .tables import from_long

__all__ = ["from_long", "from_npy", "to_npy"]

_LAZY = {"from_long": "tables", "from_npy": "npy", "to_npy": "npy"}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_LAZY[name]}", __name__), name)
