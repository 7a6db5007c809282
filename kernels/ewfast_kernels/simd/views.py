"""Strided windows on memory, whose elements hold one value per series.

`Cells` is a row, such as the components of a statistic. `Tile` is a run of steps, each a row.
They index like 1-D and 2-D arrays (without negative indices), and in plain Python they are arrays.
Indices are checked only under NUMBA_BOUNDSCHECK=1.
"""

import operator
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils, config
from numba.extending import models, register_model

from ..jit import inline
from .lanes import LANES, Lanes, Real, coerce, teach

Cells: TypeAlias = Any
Tile: TypeAlias = Any


class View(types.Type):
    """An address, then a length and a stride in bytes for each axis."""

    def __init__(self, ndim: int, element: Any) -> None:
        self.ndim, self.element = ndim, element
        super().__init__(f"View({ndim}, {element})")

    @property
    def item(self) -> Any:
        return self.element if self.ndim == 1 else View(1, self.element)


@register_model(View)
class _ViewModel(models.StructModel):
    def __init__(self, manager: Any, kind: View) -> None:
        numbers = [(f"{name}{axis}", types.int64) for axis in range(kind.ndim) for name in "ns"]
        super().__init__(manager, kind, [("data", types.voidptr), *numbers])


def pack(context: Any, builder: Any, kind: View, fields: list[Any]) -> Any:
    view = context.get_value_type(kind)(ir.Undefined)
    for position, field in enumerate(fields):
        view = builder.insert_value(view, field, position)
    return view


def _check(context: Any, builder: Any, index: Any, length: Any) -> None:
    if config.BOUNDSCHECK:
        with cgutils.if_unlikely(builder, builder.icmp_unsigned(">=", index, length)):
            context.call_conv.return_user_exc(builder, IndexError, ("view index out of bounds",))


def _advance(context: Any, builder: Any, sig: Any, args: Any) -> tuple[Any, list[Any]]:
    """The index, and the view's fields with the address moved to it."""
    index = context.cast(builder, args[1], sig.args[1], types.int64)
    data, *numbers = cgutils.unpack_tuple(builder, args[0], 1 + 2 * sig.args[0].ndim)
    return index, [builder.gep(data, [builder.mul(index, numbers[1])]), *numbers]


def _element_pointer(context: Any, builder: Any, view: View, data: Any) -> Any:
    return builder.bitcast(data, context.get_value_type(view.element).as_pointer())


def _emit_get(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    view = sig.args[0]
    index, (data, length, _, *inner) = _advance(context, builder, sig, args)
    _check(context, builder, index, length)
    if inner:
        return pack(context, builder, view.item, [data, *inner])
    return builder.load(_element_pointer(context, builder, view, data), align=8)


def _emit_set(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    view = sig.args[0]
    index, (data, length, _) = _advance(context, builder, sig, args)
    _check(context, builder, index, length)
    value = coerce(context, builder, args[2], sig.args[2], view.element)
    builder.store(value, _element_pointer(context, builder, view, data), align=8)
    return context.get_dummy_value()


teach(operator.getitem, lambda view, index: view.item, _emit_get, (View, types.Integer))
teach(
    operator.setitem,
    lambda view, index, value: types.none if view.ndim == 1 else None,
    _emit_set,
    (View, types.Integer, types.Any),
)
teach(len, lambda view: types.int64, lambda c, b, s, args: b.extract_value(args[0], 1), (View,))


def skip(view: Any, count: int) -> Any:
    """`view[count:]`."""
    return view[count:]


def _emit_skip(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    count, (data, length, *rest) = _advance(context, builder, sig, args)
    return pack(context, builder, sig.return_type, [data, builder.sub(length, count), *rest])


teach(skip, lambda view, count: view, _emit_skip, (View, types.Integer))


def local(like: Any, count: int) -> Cells:
    """`count` uninitialised cells on the stack, of the same kind as the view `like`.

    `count` must be a constant. Few cells end up in registers. They die with the function.
    """
    return np.full(count, np.nan)


def _emit_local(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    element, count = sig.return_type.element, sig.args[1].literal_value
    with builder.goto_entry_block():
        cells = builder.alloca(ir.ArrayType(context.get_value_type(element), max(count, 1)))
    stride = 8 * LANES if isinstance(element, Lanes) else 8
    numbers = [ir.IntType(64)(number) for number in (count, stride)]
    data = builder.bitcast(cells, cgutils.voidptr_t)
    return pack(context, builder, sig.return_type, [data, *numbers])


teach(local, lambda like, count: View(1, like.element), _emit_local, (View, types.IntegerLiteral))


@inline
def copy(source: Cells, target: Cells, count: int) -> None:
    for k in range(count):
        target[k] = source[k]


@inline
def fill(target: Cells, value: Real, count: int) -> None:
    for k in range(count):
        target[k] = value
