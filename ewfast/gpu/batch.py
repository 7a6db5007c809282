"""A panel that lies on a GPU, and results that stay there in the same library's arrays."""

import sys
from typing import Any

import numpy as np
from numba import cuda

from ewfast_kernels.traversal import cuda as device
from ewfast_kernels.traversal.device_array import DeviceArray

from ..data import Batch
from ..support.libraries import is_resident


class Home:
    """The array library that `y` came from: its stream, its memory pool and its array type."""

    def __init__(self, y: Any = None) -> None:
        self.library = type(y).__module__.partition(".")[0]
        self._resident = y if is_resident(y) else None

    @property
    def stream(self) -> Any:
        """Asked for at each use, since a lazy result may outlive the stream of its call."""
        return 0 if self._resident is None else _stream_of(self._resident)

    def allocate(self, size: int) -> Any:
        if self.library == "cupy":
            return sys.modules["cupy"].empty(size, np.uint8)
        if self.library == "torch":
            torch = sys.modules["torch"]
            return torch.empty(size, dtype=torch.uint8, device="cuda")
        return cuda.device_array(size, np.uint8)

    def adopt(self, array: Any) -> Any:
        """The same memory as one of the library's arrays."""
        if self.library == "cupy":
            return sys.modules["cupy"].asarray(array)
        if self.library == "torch":
            return sys.modules["torch"].as_tensor(array, device="cuda")
        return array if device.SIMULATED else cuda.as_cuda_array(array, sync=False)

    def view(self, array: Any, name: str) -> DeviceArray:
        """A view of a resident argument, once the work that produces it is ordered before ours."""
        if isinstance(array, DeviceArray):
            return array
        place = getattr(array, "device", None)
        ordinal = getattr(place, "id", getattr(place, "index", None))
        if isinstance(ordinal, int) and ordinal != cuda.get_current_device().id:
            raise ValueError(
                f"{name} is on GPU {ordinal}; call numba.cuda.select_device({ordinal})"
            )
        stream, own = _stream_of(array), self.stream
        if stream and not (own and int(stream.handle) == int(own.handle)):
            stream.synchronize()
        return DeviceArray.of(array.detach() if hasattr(array, "detach") else array, name)


def _stream_of(array: Any) -> Any:
    if type(array).__module__.startswith("torch"):  # its interface names no stream
        handle = sys.modules["torch"].cuda.current_stream().cuda_stream
    else:
        handle = array.__cuda_array_interface__.get("stream")
    return cuda.external_stream(handle) if handle else 0


class DeviceBatch(Batch):
    """Results per step stay on the GPU. Those per series are small, and come to the host."""

    home: Home

    @classmethod
    def on(cls, home: Home, y: Any, axis: Any, vector: bool) -> "DeviceBatch":
        batch = cls.of_values(home.view(y, "y"), 0 if axis is None else axis, vector)
        batch.home = home
        return batch

    def per_step(self, value: Any, name: str) -> Any:
        if not is_resident(value):
            return super().per_step(value, name)
        array: Any = self.home.view(value, name)
        if name == "times":  # their origin and unit are settled on the host
            array = device.download(array, self.home.stream)
        return self._array_per_step(array, name)

    def empty(self, width: int, dtype: Any = None) -> DeviceArray:
        shape = self.values.shape[:-1]
        order = device.memory_order(self.values[..., 0])
        planes = device.empty(
            (width, *(shape[axis] for axis in order)), dtype or self.dtype, self.home.allocate
        )
        return planes.transpose(*(1 + np.argsort(order)), 0)

    def _writable(self, out: Any) -> Any:
        if not is_resident(out):
            raise TypeError("y is on a GPU, so out must be there too")
        view = self.home.view(out, "out")
        if view.dtype != self.dtype:
            raise TypeError(f"out must be an array of {self.dtype}, not {view.dtype}")
        if not isinstance(out, DeviceArray) and view.owner.__cuda_array_interface__["data"][1]:
            raise ValueError("out is read-only")
        return view

    def overlap(self, out: Any, array: Any) -> bool:
        return bool(out.overlaps(array))

    def wrap(self, array: Any) -> Any:
        return self.home.adopt(super().wrap(array))

    def without_values(self) -> Any:
        return Batch(np.empty((0, *self.values.shape[1:]), self.dtype), self.grid, self.axis)
