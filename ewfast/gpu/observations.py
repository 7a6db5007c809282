"""The data of a call that runs on a GPU."""

from collections.abc import Callable
from functools import cached_property
from importlib import import_module
from importlib.util import find_spec
from typing import Any, NoReturn

import numpy as np

from ewfast_kernels.recursion import CONSTANTS
from ewfast_kernels.stages.solve import solver_stage
from ewfast_kernels.traversal import cuda as device
from ewfast_kernels.traversal.device_array import DeviceArray
from ewfast_kernels.traversal.stage import Grid, Stage

from ..core.observations import Observations
from ..data import Batch
from ..families import Point
from ..results.estimate import Estimate
from ..support.libraries import is_resident
from ..support.types import Arrays
from .batch import DeviceBatch, Home

MOST_CELLS = 256  # of a statistic, which each thread keeps several copies of
_KEPT = 0.3  # the share of free memory that host data may take between the passes of a fit


class DeviceObservations(Observations):
    """`y` is on the GPU already, or is moved there in pieces."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        check_width(self.family.width, self.family.name)

    def _unwrap(self, y: Any, axis: Any, vector: bool) -> Batch:
        self.home = Home(y)
        self._uploaded: dict[int, DeviceArray] = {}
        return (
            DeviceBatch.on(self.home, y, axis, vector)
            if is_resident(y)
            else super()._unwrap(y, axis, vector)
        )

    def aligned(self, value: Any, name: str) -> Any:
        if is_resident(value) and isinstance(self.batch, DeviceBatch) and name != "times":
            return self.batch.per_step(value, name)
        return super().aligned(value, name)

    @property
    def estimate_type(self) -> type[Estimate] | None:
        return DeviceEstimate if isinstance(self.batch, DeviceBatch) else None

    def keep_near(self) -> None:
        on_host = [array for array in self.arrays.values() if isinstance(array, np.ndarray)]
        small = sum(array.nbytes for array in on_host) < _KEPT * device.free_bytes()
        if small and len(self.batch.grid.shape) < 2 and self.batch.grid.offsets is None:
            self._uploaded = {id(x): device.upload(x, self.home.stream) for x in on_host}

    def traverse(
        self, stage: Stage, grid: Grid, arrays: Arrays, progress: Any = None, forgets: bool = False
    ) -> bool:
        arrays = {name: self._uploaded.get(id(array), array) for name, array in arrays.items()}
        return device.scan(stage, grid, arrays, progress, self.home.stream, self.home.allocate)

    def on_host(self, row: Any) -> np.ndarray:
        if not isinstance(row, DeviceArray):
            return row
        low, high = row.byte_range()
        if high - low <= row.size * row.dtype.itemsize:  # it has no holes
            return device.download(row, self.home.stream)
        return np.array([self.on_host(row[k]) for k in range(len(row))])


def check_width(width: int, name: str) -> None:
    if width > MOST_CELLS:
        raise ValueError(
            f"a {name} statistic of {width} numbers is not supported on a GPU, where the limit is "
            f"{MOST_CELLS}; use device='cpu'"
        )


def _refuse(what: str) -> NoReturn:
    raise ValueError(
        f"{what} is not supported for data on a GPU; give y on the host with device='cuda'"
    )


class _DevicePoint(Point):
    data: Any

    def solved(self, count: int) -> Any:
        out = self.data.batch.empty(count, np.float64)
        cells = self.cells if isinstance(self.cells, DeviceArray) else DeviceArray.of(self.cells)
        self.data.traverse(
            solver_stage(self.family.kernel, count),
            self.data.batch.grid,
            {"mean": cells, "out": out},
        )
        return _computable(out)


def _computable(array: Any) -> Any:
    """As a CuPy array, to which NumPy's functions defer. Without CuPy, only views can be taken."""
    return (
        import_module("cupy").asarray(array)
        if find_spec("cupy") and not device.SIMULATED
        else array
    )


class DeviceEstimate(Estimate[Any]):
    @cached_property
    def _point(self) -> Point:
        constants = _computable(self._operands["law"][..., CONSTANTS:])
        point = _DevicePoint(
            self.family, _computable(self._cells), constants, self._rest_finder(_computable)
        )
        point.data = self._data
        return point

    def _derive(self, function: Callable[[Point], Any]) -> Any:
        try:
            result = super()._derive(function)
        except TypeError:
            if isinstance(self._point.cells, DeviceArray):
                _refuse(f"without CuPy, this result of {self.family.name}")
            _refuse(f"this result of {self.family.name}")
        if not isinstance(self._point.cells, DeviceArray):
            import_module("cupy").cuda.get_current_stream().synchronize()
        return result

    @cached_property
    def _size(self) -> Any:
        return _computable(self._run_again()[1][..., 0])

    def interval(self, level: float = 95) -> NoReturn:
        _refuse("interval")

    def _law(self, integrated: bool, exposure: Any) -> NoReturn:
        _refuse("quantile, cdf or sf")

    def to_frame(self, *args: Any, **kwargs: Any) -> NoReturn:
        _refuse("to_frame")

    def plot(self, *args: Any, **kwargs: Any) -> NoReturn:
        _refuse("plot")
