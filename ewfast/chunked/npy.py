"""NumPy's .npy files, which each task maps for itself.

`dask.array.from_array` copies a memory map, and a store into one from another process is lost.
"""

import os
from pathlib import Path
from typing import Any

import dask.array as da
import numpy as np
from numpy.lib.format import open_memmap

from ..support.libraries import library_of
from ..support.writing import replacing
from .forms import sized
from .graph import new_name


class _File:
    """Maps the file only while a chunk is moved, so that its pages leave the process again."""

    def __init__(self, path: Path) -> None:
        self.path, mapped = path, open_memmap(path, "r")
        self.shape, self.dtype, self.ndim = mapped.shape, mapped.dtype, mapped.ndim

    def __getitem__(self, index: Any) -> np.ndarray:
        return np.array(open_memmap(self.path, "r")[index])

    def __setitem__(self, index: Any, values: np.ndarray) -> None:
        open_memmap(self.path, "r+")[index] = values


def from_npy(path: str | os.PathLike[str], chunks: Any = "auto") -> da.Array:
    """The array in a .npy file, lazily. `chunks` is as for `dask.array.from_array`."""
    file = _File(Path(path).resolve())
    meta = np.empty((0,) * file.ndim, file.dtype)
    return da.from_array(file, chunks, new_name("read"), meta=meta, inline_array=True)


def to_npy(array: Any, path: str | os.PathLike[str], **options: Any) -> None:
    """Compute a Dask array, or a DataArray backed by one, into a .npy file.

    The workers must be on this machine. An older file is replaced only once all is written. The
    options are those of `dask.compute`.
    """
    array = array.data if library_of(array) == "xarray" else array
    if not isinstance(array, da.Array):
        raise TypeError(f"array must be a Dask array, not a {type(array).__name__}; use np.save")
    with replacing(path) as draft:
        open_memmap(draft, "w+", array.dtype, tuple(map(int, sized(array, "array").shape)))
        target: Any = _File(draft)
        da.store(array, target, lock=False, **options)
