"""A view of GPU memory that can be reshaped like a NumPy array, but never read by the CPU."""

from typing import Any

import numpy as np

from .memory import array_at


class DeviceArray:
    """Shapes and strides are worked out by a private NumPy view whose memory is never touched."""

    __array_ufunc__ = None

    def __init__(self, frame: np.ndarray, owner: Any) -> None:
        self._frame, self.owner = frame, owner
        self.shape, self.strides, self.dtype = frame.shape, frame.strides, frame.dtype
        self.ndim, self.size = frame.ndim, frame.size

    @classmethod
    def of(cls, owner: Any, name: str = "the array") -> "DeviceArray":
        """A view of anything with `__cuda_array_interface__`."""
        interface = owner.__cuda_array_interface__
        dtype = np.dtype(interface["typestr"])
        if dtype.kind not in "biuf" or dtype == np.float16 or not dtype.isnative:
            raise TypeError(f"on a GPU, {name} must hold float64, float32 or integers, not {dtype}")
        if interface.get("mask") is not None:
            raise ValueError(f"on a GPU, {name} cannot have a mask; use NaN for missing values")
        shape, strides = tuple(interface["shape"]), interface.get("strides")
        address = interface["data"][0] or 8  # an empty array may have none, which NumPy refuses
        frame = array_at(address, dtype, shape, strides and tuple(strides))
        if not frame.flags.aligned:
            raise ValueError(
                f"on a GPU, the address and strides of {name} must be multiples of its "
                f"{dtype.itemsize}-byte values; pass a copy"
            )
        return cls(frame, owner)

    @property
    def address(self) -> int:
        return self._frame.ctypes.data

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        fields = {"shape": self.shape, "strides": self.strides, "typestr": self.dtype.str}
        return fields | {"data": (self.address if self.size else 0, False), "version": 3}

    def __len__(self) -> int:
        return self.shape[0]

    def __repr__(self) -> str:
        return f"<DeviceArray of {self.dtype}, shape {self.shape}>"

    def __array__(self, *args: Any, **kwargs: Any) -> np.ndarray:
        raise TypeError("this needs data on the host, and they are on a GPU; copy them there first")

    def __getitem__(self, index: Any) -> "DeviceArray":
        """Integers, slices, None and `...` only: other indices would read."""
        index = index if isinstance(index, tuple) else (index,)
        if not all(i is None or i is ... or type(i) in (int, slice) for i in index):
            raise TypeError("a DeviceArray takes only integers and slices as indices")
        return DeviceArray(self._frame[index if ... in index else (*index, ...)], self.owner)

    def transpose(self, *axes: Any) -> "DeviceArray":
        return DeviceArray(self._frame.transpose(*axes), self.owner)

    def reshape(self, *shape: Any) -> "DeviceArray":
        """Only adds or drops axes of length 1, which never needs a copy."""
        wanted = shape[0] if isinstance(shape[0], tuple) else shape
        if [n for n in wanted if n != 1] != [n for n in self.shape if n != 1]:
            raise ValueError(f"cannot view shape {self.shape} as {wanted}")
        return DeviceArray(self._frame.reshape(wanted), self.owner)

    def astype(self, dtype: Any, copy: bool = False) -> "DeviceArray":
        if dtype != self.dtype:
            raise TypeError("a DeviceArray cannot change its dtype")
        return self

    def overlaps(self, other: Any) -> bool:
        return isinstance(other, DeviceArray) and np.shares_memory(self._frame, other._frame)

    def byte_range(self) -> tuple[int, int]:
        return np.lib.array_utils.byte_bounds(self._frame)
