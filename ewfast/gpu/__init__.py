"""Running on a GPU. The stages are the CPU's; only their traversal and the arrays differ.

This module is light. The others import numba-cuda, so `require` comes before them.
"""

from importlib.metadata import version
from importlib.util import find_spec
from typing import Any

import numpy as np

from ..support import checks


def is_resident(value: Any) -> bool:
    """Whether `value` is an array on a GPU."""
    if type(value).__module__.startswith("torch"):  # asking a tensor for its interface can raise
        return bool(getattr(value, "is_cuda", False))
    return hasattr(value, "__cuda_array_interface__")


def wanted(device: Any, y: Any = None) -> bool:
    """Whether a call runs on the GPU, which is then known to work."""
    resident = is_resident(y)
    if device is not None:
        checks.choice(device, "device", ("cpu", "cuda"))
    if device == "cpu" and resident:
        raise ValueError("y is on a GPU, but device is 'cpu'; copy y to the host first")
    if resident or device == "cuda":
        require()
        return True
    return False


def require() -> None:
    if find_spec("numba_cuda") is None:
        raise ImportError("running on a GPU needs numba-cuda; install ewfast's extra `cuda`")
    from numba import cuda

    if not cuda.is_available():
        raise RuntimeError("no CUDA GPU with a working driver was found; use device='cpu'")
    if not hasattr(np, "row_stack") and version("numba-cuda").startswith("0.30."):
        raise ImportError("numba-cuda 0.30 does not work with NumPy 2.5; install 'numpy<2.5'")
