"""A frame's columns of numbers as one operand: read where they lie, or else copied side by side."""

from types import SimpleNamespace
from typing import Any, Self

import numpy as np

from ewfast_kernels.traversal.cpu import address_of

from ..support import checks

_LONG = 1 << 10  # rows. A shorter column is copied sooner than Python finds its address.
_MANY = 16  # columns. Fewer are cut into blocks of time, which needs one array.


class Buffers:
    """Series in separate contiguous buffers, which a stage reads in place as (steps, series, 1).

    In place of a stride, the axis of series has each buffer's distance from the first, in items.
    Those are the bytes of an int64 array, so that a plan can be looked up by them.
    """

    def __init__(self, addresses: list[int], n_steps: int, dtype: np.dtype, owner: object) -> None:
        """`owner` keeps the memory at these addresses alive."""
        self.addresses, self.dtype, self.owner = addresses, dtype, owner
        self.ctypes = SimpleNamespace(data=addresses[0])
        distances, spare = np.divmod(np.array(addresses, np.int64) - addresses[0], dtype.itemsize)
        self.shape = n_steps, len(addresses), 1
        self.strides = dtype.itemsize, distances.tobytes(), 0
        self.is_aligned = not spare.any()

    @classmethod
    def of(cls, arrays: list[np.ndarray]) -> Self:
        return cls(list(map(address_of, arrays)), len(arrays[0]), arrays[0].dtype, arrays)

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy has other addresses."""
        return self.of, (self.arrays(),)

    def array(self, series: int) -> np.ndarray:
        interface = {
            "data": (self.addresses[series], True),  # read-only
            "shape": self.shape[:1],
            "typestr": self.dtype.str,
            "version": 3,
        }
        return np.asarray(SimpleNamespace(__array_interface__=interface, owner=self.owner))

    def arrays(self) -> list[np.ndarray]:
        return list(map(self.array, range(len(self.addresses))))

    def copied(self) -> np.ndarray:
        return side_by_side(self.arrays(), self.shape[0])


def gains_in_place(n_rows: int, n_columns: int) -> bool:
    return n_rows >= _LONG and n_columns >= _MANY


def joined(arrays: list[np.ndarray], n_rows: int) -> Buffers | np.ndarray:
    """Columns of `n_rows` each, in place if that is possible and quicker."""
    if gains_in_place(n_rows, len(arrays)):
        dtype = arrays[0].dtype
        is_readable = dtype.isnative and dtype.char not in "eg"  # not half or long floats
        layout = dtype, (n_rows,), (dtype.itemsize,)
        if is_readable and all((x.dtype, x.shape, x.strides) == layout for x in arrays):
            buffers = Buffers.of(arrays)
            if buffers.is_aligned:
                return buffers
    return side_by_side(arrays, n_rows)


def side_by_side(arrays: list[np.ndarray], n_rows: int) -> np.ndarray:
    single = bool(arrays) and all(array.dtype == np.float32 for array in arrays)
    checks.fits_in_memory(8 * n_rows * len(arrays), "y")
    flat = np.concatenate(arrays or [np.empty(0)], dtype=np.float32 if single else np.float64)
    return flat.reshape(len(arrays), n_rows).T
