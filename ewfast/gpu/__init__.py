"""Running on a GPU. The stages are the CPU's; only their traversal and the arrays differ.

This module is light. The others import numba-cuda, so `require` comes before them.
"""

from importlib.util import find_spec


def require() -> None:
    """Raise an error that names what is lacking, unless kernels can be compiled and run."""
    if find_spec("numba_cuda") is None:
        raise ImportError("running on a GPU needs numba-cuda; install ewfast's extra `cuda`")
    from numba import cuda

    if cuda.is_available():
        return
    if cuda.cuda_error() is not None:
        raise RuntimeError("no CUDA GPU with a working driver was found; use device='cpu'")
    raise ImportError(
        "the GPU's driver works, but CUDA's compiler library, libnvvm, was not found; install "
        "ewfast's extra `cuda`, or set CUDA_HOME to a CUDA toolkit"
    )
