"""Running a stage on a GPU: memory, transfers and launches. The kernel is in `warps`."""

import math
import warnings
from collections.abc import Callable
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np
from numba import cuda

from ..simd.counts import Open, OpenType
from . import plan as P
from .cpu import Progress
from .device_array import DeviceArray
from .memory import TILE_WORDS, array_at
from .stage import Grid, Kind, Stage
from .warps import BURST, CELL_BYTES, WARP, kernel_for

SIMULATED = getattr(cuda, "simulator", None) is not None and cuda.jit is cuda.simulator.jit
SIGNATURE = "void(int64, int64, int64, int64, int64)"
_SHARED_BYTES = 32 << 10  # for one warp; larger tiles go to global memory
# Per thread, for tiled and for whole stages. Fewer let more warps hide each other's waiting.
_REGISTERS = 128, 128
_RESIDENT_WARPS = 32  # of one multiprocessor
_SPARE = 0.4  # the share of free memory that a piece of host data, or the warps' own, may take
_TASK_NS = 200e9  # of CPU time, which a GPU does in a fraction of a second: Ctrl-C is seen between

Allocator = Callable[[int], Any]  # of that many bytes, with `__cuda_array_interface__`

# numba-cuda 0.30 names this alias, which NumPy 2.5 removed, when it first loads its array code.
if not SIMULATED and not hasattr(np, "row_stack"):
    vars(np)["row_stack"] = lambda arrays: np.vstack(arrays)
    try:
        import_module("numba.cuda.np.arrayobj")
    finally:
        del vars(np)["row_stack"]
if not SIMULATED:
    import_module("numba.cuda.typing.typeof").typeof_impl.register(Open)(lambda k, _: OpenType(k))


def free_bytes() -> float:
    return float(cuda.current_context().get_memory_info().free)


def empty(shape: tuple[int, ...], dtype: Any, allocate: Allocator | None = None) -> DeviceArray:
    """A new C-ordered array."""
    size = max(math.prod(shape) * np.dtype(dtype).itemsize, 8)
    if SIMULATED:
        owner = np.empty(size, np.uint8)
        return DeviceArray(array_at(owner.ctypes.data, np.dtype(dtype), shape), owner)
    owner = allocate(size) if allocate else cuda.device_array(size, np.uint8)
    address = owner.__cuda_array_interface__["data"][0]
    return DeviceArray(array_at(address, np.dtype(dtype), shape), owner)


def _transfer(host: np.ndarray, address: int, back: bool, stream: Any) -> None:
    """Copy between a contiguous host array and device memory, and wait for it."""
    flat = host.reshape(-1).view(np.uint8)
    if SIMULATED:
        there = array_at(address, flat.dtype, flat.shape)
        np.copyto(*((flat, there) if back else (there, flat)))
    elif flat.size:
        window = DeviceArray(array_at(address, flat.dtype, flat.shape), None)
        device = cuda.as_cuda_array(window, sync=False)
        device.copy_to_host(flat, stream) if back else device.copy_to_device(flat, stream)
        stream.synchronize() if stream else None


def memory_order(array: Any) -> list[int]:
    return sorted(range(array.ndim), key=lambda axis: -abs(array.strides[axis]))


def empty_like(array: Any, allocate: Allocator | None = None) -> DeviceArray:
    order = memory_order(array)
    packed = empty(tuple(array.shape[axis] for axis in order), array.dtype, allocate)
    return packed.transpose(np.argsort(order))


def upload(array: np.ndarray, stream: Any = 0, allocate: Allocator | None = None) -> DeviceArray:
    """A copy in the same memory order. An axis that is broadcast shrinks to length 1."""
    array = array[tuple(slice(None if stride else 1) for stride in array.strides)]
    device = empty_like(array, allocate)
    _transfer(
        np.ascontiguousarray(array.transpose(memory_order(array))), device.address, False, stream
    )
    return device


def download(array: DeviceArray, stream: Any = 0) -> np.ndarray:
    """A copy with the same strides, so best for an array without holes."""
    low, high = array.byte_range()
    memory = np.empty(high - low, np.uint8)
    _transfer(memory, low, True, stream)
    return np.ndarray(array.shape, array.dtype, memory, array.address - low, array.strides)


@cache
def _compiled(stage: Stage, presence: str, dtypes: tuple[Any, ...]) -> Any:
    options = {} if SIMULATED else {"max_registers": _REGISTERS[stage.whole]}
    return cuda.jit(SIGNATURE, **options)(kernel_for(stage, presence, dtypes))


def configured(kernel: Any, n_warps: int, stream: Any, shared_bytes: int) -> Any:
    """Ready to launch. Few series make a small grid, which is no mistake to warn a user of."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "(?s).*Grid size")
        return kernel[n_warps, WARP, stream, shared_bytes]


def _launch(
    stage: Stage, grid: Grid, arrays: dict[str, DeviceArray], stream: Any, allocate: Any
) -> bool:
    geometries = {name: P.Geometry(x.shape, x.strides, x.dtype) for name, x in arrays.items()}
    plan = P.Plan(stage.roles, grid, geometries)
    if plan.indices:
        raise ValueError(
            "a GPU needs the series to be evenly spaced in memory; put time on the first or the "
            "last axis of a C-ordered array, or give the series one axis"
        )
    steps = plan.n_rows if stage.whole else min(max(BURST, grid.lead), plan.n_rows)
    plan.lay_out(steps, CELL_BYTES, BURST)
    table = plan.table
    for name, slot in plan.address_slots.items():
        table[slot] = arrays[name].address
    table[P.LEAST_ROWS] = stage.whole

    near_bytes = int(table[P.TILE_BYTES] + table[P.KEPT_BYTES])
    in_shared = near_bytes <= _SHARED_BYTES
    far_bytes = int(table[P.KEPT_BYTES]) * (plan.n_rows // steps) * stage.two_way
    far_bytes += 0 if in_shared else near_bytes
    n_warps = -(-plan.n_series // WARP)
    if far_bytes and not SIMULATED:
        resident = _RESIDENT_WARPS * cuda.get_current_device().MULTIPROCESSOR_COUNT
        n_warps = min(n_warps, resident, int(_SPARE * free_bytes() / far_bytes))
        if not n_warps:
            raise MemoryError(
                f"series of {grid.n_steps:,} steps do not fit in the GPU's free memory"
            )
    far = empty((n_warps * far_bytes,), np.uint8, allocate)
    control = upload(np.append(table, 0), stream, allocate)  # the last word is set on a bad value
    failed = control[-1:]

    dtypes = tuple(geometries[name].dtype if name in geometries else None for name in stage.roles)
    shared_bytes = 8 * TILE_WORDS * len(stage.roles) + in_shared * near_bytes
    kernel = _compiled(stage, P.presence(stage, geometries), dtypes)
    configured(kernel, n_warps, stream, shared_bytes)(
        control.address, far.address, far_bytes, int(in_shared), failed.address
    )
    return not download(failed, stream)[0]


def scan(
    stage: Stage,
    grid: Grid,
    arrays: dict[str, Any],
    progress: Progress | None = None,
    stream: Any = 0,
    allocate: Allocator | None = None,
) -> bool:
    """As `cpu.scan`. Arrays on the host are moved there and back, a piece of the series at a time.

    It returns once the stream has finished the work.
    """
    if grid.offsets is not None:
        raise ValueError("a ragged Panel is not supported on a GPU; give a dense array")
    n_series, n_axes = math.prod(grid.shape), len(grid.shape)
    if not n_series:
        return True
    length = grid.shape[0] if n_axes else 1
    host_bytes = sum(x.nbytes for x in arrays.values() if isinstance(x, np.ndarray))
    n_pieces = stage.cost * n_series * grid.n_steps / _TASK_NS
    if host_bytes > 1 << 24 or SIMULATED:
        n_pieces = max(n_pieces, host_bytes / (_SPARE * free_bytes()))
    size = max(length // max(math.ceil(n_pieces), 1), 1)

    for start in range(0, length, size):
        shape = (min(size, length - start), *grid.shape[1:])[:n_axes]
        pieces, resident = {}, {}
        for name, array in arrays.items():
            kind, axis = stage.roles[name].kind, array.ndim - 1 - n_axes
            if n_axes and axis >= 0 and array.shape[axis] > 1:
                array = array[(slice(None),) * axis + (slice(start, start + size),)]
            if isinstance(array, np.ndarray):
                if kind >= Kind.GIVEN and array.dtype != np.float64:
                    array = array.astype(np.float64)
                pieces[name] = array = _evenly_spaced(array, kind, shape)
                fresh = kind in (Kind.WRITE, Kind.RESULT)
                array = empty_like(array, allocate) if fresh else upload(array, stream, allocate)
            resident[name] = array
        if not _launch(stage, grid._replace(shape=shape), resident, stream, allocate):
            return False
        for name, piece in pieces.items():
            if stage.roles[name].kind not in (Kind.READ, Kind.GIVEN):
                _fetch(resident[name], piece, stream)
        if progress:
            progress(math.prod(shape))
    return True


def _evenly_spaced(array: np.ndarray, kind: Kind, shape: tuple[int, ...]) -> np.ndarray:
    """With several axes of series, an input that differs along only some is spelt out."""
    if len(shape) < 2 or kind not in (Kind.READ, Kind.GIVEN):
        return array
    if math.prod(array.shape[-1 - len(shape) : -1]) == 1:
        return array
    steps = array.shape[: -1 - len(shape)]
    return np.ascontiguousarray(np.broadcast_to(array, (*steps, *shape, array.shape[-1])))


def _fetch(source: DeviceArray, target: np.ndarray, stream: Any) -> None:
    in_order = target.transpose(memory_order(target))
    if in_order.flags.c_contiguous:
        _transfer(in_order, source.address, True, stream)
    else:
        target[...] = download(source, stream)
