"""The two ways a Python function becomes machine code: `kernel` and `inline`.

Either may be defined inside a factory and close over flags and other compiled
functions. What it closes over becomes part of its name, which keeps variants apart in the disk
cache and in the linker.
"""

import gc
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FunctionType
from typing import Any, TypeVar

import numba
from numba.core import ccallback, compiler_lock
from numba.extending import overload

from .cache import FOREIGN, SafeCache, digest
from .pipeline import CALLEE, COMPACT, Pipeline

F = TypeVar("F", bound=Callable[..., Any])

# Full fastmath would delete NaN checks. Both arms of `where` run, so division must not raise.
OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": {"contract"}}


def _describe(value: Any) -> str:
    value = getattr(value, "py_func", value)
    if isinstance(value, FunctionType):
        return f"{value.__module__}.{value.__qualname__}"
    if isinstance(value, tuple):
        return f"({','.join(map(_describe, value))})"
    if value is None or isinstance(value, int | float | str | numba.types.Type):
        return repr(value)
    raise TypeError(f"a compiled function cannot close over a {type(value).__name__}")


def _is_ours(function: Callable[..., Any]) -> bool:
    return function.__module__.startswith(f"{__package__}.")


def name_variant(function: F) -> F:
    closed_over = _describe(tuple(cell.cell_contents for cell in function.__closure__ or ()))
    if function.__closure__:
        function.__qualname__ += "_" + digest(closed_over.encode())[:16]
    if FOREIGN in closed_over or not _is_ours(function):
        function.__qualname__ += FOREIGN
    return function


def inline(function: F) -> F:
    """Make `function` callable from compiled code on any target. It stays plain Python too.

    It may not allocate arrays, and so pays for no reference counts.
    """
    name_variant(function)
    options = {**OPTIONS, "forceinline": True, "no_cfunc_wrapper": True, "_nrt": False}
    overload(function, jit_options=options, strict=False)(lambda *args: function)
    if _is_ours(function):  # the overload is for a GPU, and for code from elsewhere
        setattr(function, CALLEE, options)
    return function


@contextmanager
def _no_collections() -> Iterator[None]:
    """Compiling makes many objects that stay; looking for garbage among them is a fifth of it."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def kernel(function: F) -> F:
    """Compile `function` on first use, for calls from Python; it releases the GIL.

    Another kernel may call it too, giving all its arguments by position.
    """
    setattr(name_variant(function), CALLEE, OPTIONS)
    options = {**OPTIONS, "nogil": True, "no_cfunc_wrapper": True, "pipeline_class": Pipeline}
    compiled = numba.njit(**options)(function)
    compiled._cache = SafeCache(function)
    compiled.compile = _no_collections()(compiled.compile)
    return compiled


def compact_kernel(function: F) -> F:
    """A kernel of many short loops, which would take twice as long to compile unrolled."""
    setattr(function, COMPACT, True)
    return kernel(function)


def callback(function: Callable[..., Any], signature: Any) -> Any:
    """Compile `function` now, for calls through its `.address` from other compiled code.

    Joining pieces by address makes compile time the sum of their variants, not the product.
    """
    options = {**OPTIONS, "_nrt": False}
    compiled: Any = ccallback.CFunc(
        name_variant(function), (signature.args, signature.return_type), {}, options, Pipeline
    )
    compiled._cache = SafeCache(function)
    with _no_collections():
        compiled.compile()
    return compiled


if hasattr(os, "register_at_fork"):
    # A child forked while another thread compiles would inherit a lock that nobody releases.
    _lock = compiler_lock.global_compiler_lock._lock
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
    )
