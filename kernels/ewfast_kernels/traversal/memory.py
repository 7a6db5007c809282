"""Loads and stores at raw addresses, converting between an array's dtype and float64.

The Python bodies are what Numba's CUDA simulator runs. Lanes exist in compiled code only.
"""

import ctypes
from types import SimpleNamespace
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from ..simd.lanes import LANES, Lanes, Real, coerce, register
from ..simd.views import View, pack

_I32, _I64 = ir.IntType(32), ir.IntType(64)
_VECTOR = Lanes(types.float64)
_AT = types.Integer, types.Any  # an address, and the dtype stored there


def _pointer(builder: Any, address: Any, kind: Any) -> Any:
    return builder.inttoptr(address, kind.as_pointer())


def _stored(context: Any, dtype: Any, kind: Any) -> Any:
    element = context.get_data_type(dtype.instance_type)
    return ir.VectorType(element, LANES) if isinstance(kind, Lanes) else element


def _alignment(builder: Any, dtype: Any) -> int:
    """NumPy's arrays may be unaligned, which costs a CPU nothing. A GPU would move single bytes."""
    return dtype.instance_type.bitwidth // 8 if builder.module.triple.startswith("nvptx") else 1


def _emit_load(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    dtype, wanted = sig.args[1].instance_type, context.get_value_type(sig.return_type)
    stored = _stored(context, sig.args[1], sig.return_type)
    value = builder.load(_pointer(builder, args[0], stored), align=_alignment(builder, sig.args[1]))
    if isinstance(dtype, types.Integer):
        return (builder.sitofp if dtype.signed else builder.uitofp)(value, wanted)
    return value if dtype == types.float64 else builder.fpext(value, wanted)


def _emit_store(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    stored = _stored(context, sig.args[1], sig.args[2])
    value = args[2] if stored == args[2].type else builder.fptrunc(args[2], stored)
    builder.store(value, _pointer(builder, args[0], stored), align=_alignment(builder, sig.args[1]))
    return context.get_dummy_value()


def array_at(address: int, dtype: Any, shape: tuple[int, ...] = (), strides: Any = None) -> Any:
    """A NumPy view of memory that something else keeps alive."""
    interface = {"data": (int(address), False), "shape": shape, "strides": strides, "version": 3}
    interface["typestr"] = np.dtype(str(dtype)).str
    return np.asarray(SimpleNamespace(__array_interface__=interface))


def load(address: int, dtype: Any) -> float:
    return np.float64(array_at(address, dtype))


def load_lanes(address: int, dtype: Any) -> Real:
    raise NotImplementedError("for compiled code only")


def store(address: int, dtype: Any, value: Real) -> None:
    array_at(address, dtype)[()] = value


register(load, lambda *_: types.float64, _emit_load, _AT)
register(load_lanes, lambda *_: _VECTOR, _emit_load, _AT)
register(store, lambda *_: types.none, _emit_store, (*_AT, types.Any))


def broadcast(value: float) -> Real:
    raise NotImplementedError("for compiled code only")


register(
    broadcast,
    lambda value: _VECTOR,
    lambda context, builder, sig, args: coerce(context, builder, args[0], sig.args[0], _VECTOR),
    (types.Float,),
)


def words(address: int) -> Any:
    """The int64 table at `address`, for indexing."""
    return ctypes.cast(int(address), ctypes.POINTER(ctypes.c_int64))


register(
    words,
    lambda address: types.CPointer(types.int64),
    lambda context, builder, sig, args: _pointer(builder, args[0], _I64),
    (types.Integer,),
)


def swap_if(address: int, expected: int, new: int) -> bool:
    """Replace the int64 at `address` if it is `expected`, atomically.

    A thread that then swaps it in turn also sees all that this one wrote before.
    """
    raise NotImplementedError("for compiled code only")


def _emit_swap(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    swapped = builder.cmpxchg(_pointer(builder, args[0], _I64), *args[1:], "seq_cst")
    return builder.extract_value(swapped, 1)


register(swap_if, lambda *_: types.bool_, _emit_swap, (types.Integer,) * 3)


def start_of(array: Any) -> int:
    """The address of an array's first element."""
    return array.ctypes.data


register(
    start_of,
    lambda array: types.int64,
    lambda context, builder, sig, args: builder.ptrtoint(
        context.make_array(sig.args[0])(context, builder, args[0]).data, _I64
    ),
    (types.Array,),
)


def transpose(addresses: Any, offset: int, dtype: Any, tile: int, stride: int, back: bool) -> None:
    """Move eight steps of eight series from `addresses[lane] + offset` to eight rows of a tile.

    With `back`, the other way. The 8×8 block is transposed in registers. Of lanes that share an
    address, the first is stored last.
    """
    raise NotImplementedError("for compiled code only")


def _emit_transpose(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    addresses, offset, _, tile, stride, _ = args
    starts = [builder.load(builder.gep(addresses, [_I64(lane)])) for lane in range(LANES)]
    series = sig.args[2], [builder.add(start, offset) for start in starts]
    rows = [builder.add(tile, builder.mul(stride, _I64(row))) for row in range(LANES)]
    steps = types.NumberClass(types.float64), rows
    source, target = (steps, series) if sig.args[5].literal_value else (series, steps)

    loading = _VECTOR(types.int64, source[0])
    vectors = [_emit_load(context, builder, loading, [address]) for address in source[1]]
    for bit in (1, 2, 4):  # swap this bit of the row number with that of the lane number
        low = [LANES + lane - bit if lane & bit else lane for lane in range(LANES)]
        for row in (row for row in range(LANES) if not row & bit):
            pair = vectors[row], vectors[row + bit]
            for step in (0, bit):
                order = ir.VectorType(_I32, LANES)([lane + step for lane in low])
                vectors[row + step] = builder.shuffle_vector(*pair, order)
    storing = types.none(types.int64, target[0], _VECTOR)
    for address, vector in reversed(list(zip(target[1], vectors, strict=True))):
        _emit_store(context, builder, storing, [address, None, vector])
    return context.get_dummy_value()


register(
    transpose,
    lambda *_: types.none,
    _emit_transpose,
    (types.CPointer, *_AT, types.Integer, types.Integer, types.BooleanLiteral),
)


def call(function: int, arguments: tuple[int, ...]) -> int:
    """Call the `jit.callback` at address `function`."""
    raise NotImplementedError("for compiled code only")


def _emit_call(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    prototype = ir.FunctionType(_I64, [_I64] * len(sig.args[1]))
    arguments = cgutils.unpack_tuple(builder, args[1])
    return builder.call(_pointer(builder, args[0], prototype), arguments)


register(call, lambda *_: types.int64, _emit_call, (types.Integer, types.BaseTuple))

TILE_WORDS = 9  # the fields of a tile: see `View`


ABSENT, PRESENT, SOMETIMES, PACKED = "-+?p"  # the last is present, with cells side by side


def tiles_at(address: int, presence: str, lane: int | None) -> tuple[Any, ...]:
    """The tiles described by the int64 table at `address`, one per letter of `presence`.

    They hold all lanes or, given `lane`, that one. Knowing which tiles are empty, LLVM drops the
    code for options that a call does not use.
    """
    table = array_at(address, np.dtype(np.int64), (len(presence), TILE_WORDS)).tolist()
    return tuple(
        array_at(at + 8 * (lane or 0), types.float64, (rows, cells), (row_stride, cell_stride))
        for at, rows, row_stride, cells, cell_stride, *_ in table
    )


def _type_tiles(address: Any, presence: Any, lane: Any) -> Any:
    element = _VECTOR if lane == types.none else types.float64
    alone = isinstance(lane, types.IntegerLiteral)  # a GPU's threads each have their own
    return types.UniTuple(View(2, element, alone), len(presence.literal_value))


def _emit_tiles(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    table, tiles = _pointer(builder, args[0], _I64), []
    for number, presence in enumerate(sig.args[1].literal_value):
        words = range(TILE_WORDS * number, TILE_WORDS * (number + 1))
        address, rows, *numbers = (builder.load(builder.gep(table, [_I64(at)])) for at in words)
        if presence == ABSENT:
            rows = _I64(0)
        elif presence != SOMETIMES:
            rows = builder.select(builder.icmp_signed(">", rows, _I64(1)), rows, _I64(1))
        if presence == PACKED:
            numbers[2] = _I64(8)
        if sig.args[2] != types.none:
            address = builder.add(address, builder.mul(args[2], _I64(8)))
        data = builder.inttoptr(address, cgutils.voidptr_t)
        tiles.append(pack(context, builder, sig.return_type.dtype, [data, rows, *numbers]))
    return context.make_tuple(builder, sig.return_type, tiles)


register(tiles_at, _type_tiles, _emit_tiles, (types.Integer, types.StringLiteral, types.Any))
