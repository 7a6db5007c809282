"""Running on a GPU. The stages are the CPU's; only their traversal and the arrays differ.

This module is light. The others import numba-cuda, so `require` comes before them.
"""

from importlib.metadata import version
from importlib.util import find_spec

import numpy as np


def require() -> None:
    if find_spec("numba_cuda") is None:
        raise ImportError("running on a GPU needs numba-cuda; install ewfast's extra `cuda`")
    from numba import cuda

    if not cuda.is_available():
        raise RuntimeError("no CUDA GPU with a working driver was found; use device='cpu'")
    if not hasattr(np, "row_stack") and version("numba-cuda").startswith("0.30."):
        raise ImportError("numba-cuda 0.30 does not work with NumPy 2.5; install 'numpy<2.5'")
