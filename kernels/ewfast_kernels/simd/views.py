"""Strided windows on memory, whose elements hold one value per series.

`Cells` is a row, such as the components of a statistic. `Tile` is a run of steps, each a row.
They index like 1-D and 2-D arrays (without negative indices), and in plain Python they are arrays.
Indices are checked only under NUMBA_BOUNDSCHECK=1.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils, config
from numba.core.imputils import lower_builtin
from numba.extending import models, register_model

from ..jit import inline
from .counts import Open, OpenType, value_of
from .lanes import LANES, Lanes, Real, coerce, register

Cells: TypeAlias = Any
Tile: TypeAlias = Any
_ROWS_AHEAD = 4
_COUNT = types.IntegerLiteral, OpenType


class View(types.Type):
    """An address, then a length and a stride in bytes for each axis.

    A tile also knows where the next one lies in memory, for `prefetch`: its address, and strides
    per lane, per block and per cell. It is `alone` if its one series has a whole CPU core.
    """

    def __init__(self, ndim: int, element: Any, alone: bool = False) -> None:
        self.ndim, self.element, self.alone = ndim, element, alone
        super().__init__(f"View({ndim}, {element}{', alone' * alone})")

    @property
    def item(self) -> Any:
        return self.element if self.ndim == 1 else View(1, self.element)


@register_model(View)
class _ViewModel(models.PrimitiveModel):
    """One LLVM value. Numba would take a `StructModel` apart at every call, which is slow work."""

    def __init__(self, manager: Any, kind: View) -> None:
        numbers = [ir.IntType(64)] * (2 if kind.ndim == 1 else 8)
        super().__init__(manager, kind, ir.LiteralStructType([cgutils.voidptr_t, *numbers]))


_VIEW_AND_COUNT = [(View, count) for count in _COUNT]
_ROW_AND_COUNT = [(View, types.Integer, count) for count in _COUNT]


def pack(context: Any, builder: Any, kind: View, fields: list[Any]) -> Any:
    view = context.get_value_type(kind)(ir.Undefined)
    for position, field in enumerate(fields):
        view = builder.insert_value(view, field, position)
    return view


def _check(context: Any, builder: Any, index: Any, view: Any) -> None:
    if config.BOUNDSCHECK:
        length = builder.extract_value(view, 1)
        with cgutils.if_unlikely(builder, builder.icmp_unsigned(">=", index, length)):
            context.call_conv.return_user_exc(builder, IndexError, ("view index out of bounds",))


def _advance(context: Any, builder: Any, sig: Any, args: Any) -> tuple[Any, Any]:
    """The index, and the address that it leads to."""
    index = context.cast(builder, args[1], sig.args[1], types.int64)
    offset = builder.mul(index, builder.extract_value(args[0], 2))
    return index, builder.gep(builder.extract_value(args[0], 0), [offset])


def _element_pointer(context: Any, builder: Any, view: View, data: Any) -> Any:
    return builder.bitcast(data, context.get_value_type(view.element).as_pointer())


def _emit_get(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    view, (index, data) = sig.args[0], _advance(context, builder, sig, args)
    _check(context, builder, index, args[0])
    if view.ndim == 2:
        row = [builder.extract_value(args[0], field) for field in (3, 4)]
        return pack(context, builder, view.item, [data, *row])
    return builder.load(_element_pointer(context, builder, view, data), align=8)


def _emit_set(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    view, (index, data) = sig.args[0], _advance(context, builder, sig, args)
    _check(context, builder, index, args[0])
    value = coerce(context, builder, args[2], sig.args[2], view.element)
    builder.store(value, _element_pointer(context, builder, view, data), align=8)
    return context.get_dummy_value()


register(operator.getitem, lambda view, index: view.item, _emit_get, (View, types.Integer))
register(
    operator.setitem,
    lambda view, index, value: types.none if view.ndim == 1 else None,
    _emit_set,
    (View, types.Integer, types.Any),
)


def _with_constant_index(emit: Callable[..., Any]) -> Callable[..., Any]:
    """Numba looks for this form first, and is slow to find that there is none."""

    def static(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        plain = sig.replace(args=(sig.args[0], types.int64, *sig.args[2:]))
        is_open = isinstance(args[1], Open)
        index = value_of(builder, OpenType(args[1])) if is_open else ir.IntType(64)(args[1])
        return emit(context, builder, plain, [args[0], index, *args[2:]])

    return static


lower_builtin("static_getitem", View, types.Integer)(_with_constant_index(_emit_get))
lower_builtin("static_setitem", View, types.Integer, types.Any)(_with_constant_index(_emit_set))
register(len, lambda view: types.int64, lambda c, b, s, args: b.extract_value(args[0], 1), (View,))


def skip(view: Any, count: int) -> Any:
    """`view[count:]`."""
    return view[count:]


def _emit_skip(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    count, data = _advance(context, builder, sig, args)
    length = builder.sub(builder.extract_value(args[0], 1), count)
    return builder.insert_value(builder.insert_value(args[0], data, 0), length, 1)


register(skip, lambda view, count: view, _emit_skip, (View, types.Integer))


def _at_most(kind: Any, most: int) -> int:
    """An open count is taken to be large."""
    return most if isinstance(kind, OpenType) else min(kind.literal_value, most)


def prefetch(tile: Tile, t: int, width: int) -> None:
    """Prefetch row t's share of the next tile, so that memory works while a stage computes."""


def _emit_prefetch(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    if isinstance(sig.args[0].element, Lanes):
        *_, address, per_lane, per_block, per_cell = cgutils.unpack_tuple(builder, args[0])
        t, lanes, i32 = args[1], args[1].type(LANES), cgutils.int32_t
        # (t % 8)·per_lane + (t // 8)·per_block, in a form that leaves one product in the loop
        jump = builder.sub(per_block, builder.mul(lanes, per_lane))
        address = builder.add(address, builder.mul(t, per_lane))
        address = builder.add(address, builder.mul(builder.udiv(t, lanes), jump))
        prototype = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, i32, i32, i32])
        intrinsic = cgutils.get_or_insert_function(builder.module, prototype, "llvm.prefetch.p0")
        read, keep, data = i32(0), i32(3), i32(1)
        for _ in range(_at_most(sig.args[2], LANES)):
            builder.call(
                intrinsic, [builder.inttoptr(address, cgutils.voidptr_t), read, keep, data]
            )
            address = builder.add(address, per_cell)
    return context.get_dummy_value()


register(prefetch, lambda *_: types.none, _emit_prefetch, *_ROW_AND_COUNT)


def read_ahead(tile: Tile, t: int, width: int) -> None:
    """On a GPU, prefetch a row soon after t of a tile that is too long for shared memory."""


def _emit_read_ahead(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    if builder.module.triple.startswith("nvptx"):
        data, rows, row_stride, _, cell_stride, *_ = cgutils.unpack_tuple(builder, args[0])
        row = builder.add(args[1], rows.type(_ROWS_AHEAD))
        row = builder.select(builder.icmp_signed("<", row, rows), row, args[1])
        address = builder.gep(data, [builder.mul(row, row_stride)])
        prototype = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t])
        instruction = ir.InlineAsm(prototype, "prefetch.L1 [$0];", "l", side_effect=True)
        for _ in range(_at_most(sig.args[2], LANES)):
            builder.call(instruction, [address])
            address = builder.gep(address, [cell_stride])
    return context.get_dummy_value()


register(read_ahead, lambda *_: types.none, _emit_read_ahead, *_ROW_AND_COUNT)


def local(like: Any, count: int) -> Cells:
    """`count` uninitialised cells on the stack, of the same kind as the view `like`.

    `count` must be constant or `Open`. Few cells end up in registers. They die with the function.
    """
    return np.full(count, np.nan)


def emit_local(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    element = context.get_value_type(sig.return_type.element)
    with builder.goto_entry_block():
        count = value_of(builder, sig.args[1])
        if isinstance(count, ir.Constant):
            cells = builder.alloca(ir.ArrayType(element, max(count.constant, 1)))
        else:
            cells = builder.alloca(element, count)
    stride = count.type(8 * getattr(sig.return_type.element, "count", 1))
    data = builder.bitcast(cells, cgutils.voidptr_t)
    return pack(context, builder, sig.return_type, [data, count, stride])


register(local, lambda like, count: View(1, like.element), emit_local, *_VIEW_AND_COUNT)


def is_vector(view: Any) -> bool:
    """Whether the view's elements are lanes. It is a constant to the compiler."""
    return False


register(
    is_vector,
    lambda view: types.bool_,
    lambda context, builder, sig, args: cgutils.bool_t(isinstance(sig.args[0].element, Lanes)),
    (View,),
)


def loop_count(like: Any, count: int) -> int:
    """`count`, unknown to LLVM if it is large, so that a loop is vectorised and not unrolled."""
    return count


def _emit_loop_count(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    if isinstance(sig.args[1], OpenType) or sig.args[1].literal_value < 2 * LANES:
        return args[1]
    address = builder.ptrtoint(builder.extract_value(args[0], 0), args[1].type)
    return builder.add(args[1], builder.lshr(address, args[1].type(63)))  # user addresses add 0


register(loop_count, lambda view, count: types.int64, _emit_loop_count, *_VIEW_AND_COUNT)


def local_row(tile: Tile, count: int) -> Cells:
    """A `local` copy of a per-series tile's row, which is empty if the tile is."""
    return tile[0].copy() if len(tile) else np.empty(0)


def _emit_local_row(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    cells, kind = emit_local(context, builder, sig, args), sig.return_type
    data, rows, _, _, stride, *_ = cgutils.unpack_tuple(builder, args[0])
    present = builder.icmp_signed(">", rows, rows.type(0))
    count = builder.select(present, builder.extract_value(cells, 1), rows.type(0))
    row = pack(context, builder, kind, [data, count, stride])
    getting, setting = kind.element(kind, types.int64), types.none(kind, types.int64, kind.element)
    with cgutils.for_range(builder, count) as loop:
        value = _emit_get(context, builder, getting, [row, loop.index])
        _emit_set(context, builder, setting, [cells, loop.index, value])
    return builder.insert_value(cells, count, 1)


register(local_row, lambda tile, count: tile.item, _emit_local_row, *_VIEW_AND_COUNT)


@inline
def copy(source: Cells, target: Cells, count: int) -> None:
    for k in range(count):
        target[k] = source[k]


@inline
def fill(target: Cells, value: Real, count: int) -> None:
    for k in range(count):
        target[k] = value


@inline
def dot(a: Cells, b: Cells, count: int) -> Real:
    total = a[0] * b[0]
    for k in range(1, count):
        total += a[k] * b[k]
    return total
