"""The plain cases of `range`, `min`, `max`, indexing and new arrays, in a few LLVM instructions.

Numba's own serve any type. Its ranges and indexing were most of the code that a kernel compiled,
and each `min` or `np.zeros` was a compilation of its own. `pipeline` tries these first.
"""

import math
import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.imputils import impl_ret_borrowed, lower_builtin
from numba.core.typing import templates
from numba.extending import models, register_model

Emit = Callable[[Any, Any, Any, Any], Any]
_I64 = ir.IntType(64)
_ALIGNMENT = 32  # bytes, as Numba's


class _Cursor(types.SimpleIteratorType):
    """The address of a loop's next value, and its stop."""


class _Span(types.SimpleIterableType):
    """A start and a stop."""


_CURSOR = _Cursor("cursor", types.int64)
_SPAN = _Span("span", _CURSOR)


@register_model(_Cursor)
@register_model(_Span)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        first = _I64 if kind == _SPAN else _I64.as_pointer()
        super().__init__(manager, kind, ir.LiteralStructType([first, _I64]))


def _span(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    return cgutils.make_anonymous_struct(builder, [_I64(0), *args][-2:])


@lower_builtin("getiter", _Span)
def _begin(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    start, stop = cgutils.unpack_tuple(builder, args[0])
    return cgutils.make_anonymous_struct(builder, [cgutils.alloca_once_value(builder, start), stop])


@lower_builtin("iternext", _Cursor)
def _next(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    address, stop = cgutils.unpack_tuple(builder, args[0])
    value = builder.load(address)
    builder.store(builder.add(value, _I64(1), flags=["nsw"]), address)
    return cgutils.make_anonymous_struct(builder, [value, builder.icmp_signed("<", value, stop)])


def _extreme(symbol: str) -> Emit:
    """As in Python, a later value wins only if it compares so, which NaN never does."""

    def emit(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        compare = builder.icmp_signed if sig.return_type == types.int64 else builder.fcmp_ordered
        return reduce(lambda a, b: builder.select(compare(symbol, b, a), b, a), args)

    return emit


def _alike(*kinds: Any) -> Any:
    suits = len(kinds) > 1 and set(kinds) in ({types.int64}, {types.float64})
    return kinds[0] if suits else None


def _conversion(result: Any) -> tuple[Callable[..., Any], Emit]:
    def typer(*kinds: Any) -> Any:
        return result if kinds in ((types.int64,), (types.float64,)) else None

    return typer, lambda context, builder, sig, args: context.cast(
        builder, *args, *sig.args, result
    )


def _as_in_math(function: Any, result: Any) -> tuple[Callable[..., Any], Emit]:
    """NumPy's own wraps a single number in the loops of a ufunc."""
    return (
        lambda *kinds: result if kinds == (types.float64,) else None,
        lambda context, builder, sig, args: context.get_function(function, sig)(builder, args),
    )


def _count(index: Any) -> int:
    """The whole numbers in an index or a shape, or 0 if it has anything else."""
    parts = index if isinstance(index, types.BaseTuple) else [index]
    return len(parts) * all(types.unliteral(part) in (types.int64, types.uint64) for part in parts)


def _numbers(builder: Any, kind: Any, value: Any) -> Any:
    is_tuple = isinstance(kind, types.BaseTuple)
    return (kind, cgutils.unpack_tuple(builder, value)) if is_tuple else ([kind], [value])


def _item(array: Any, index: Any) -> Any:
    suits = type(array) is types.Array and array.aligned and 0 < _count(index) <= array.ndim
    if not (suits and isinstance(array.dtype, types.Number | types.Boolean)):
        return None
    if _count(index) == array.ndim:
        return array.dtype
    return array.copy(ndim=array.ndim - _count(index)) if array.layout == "C" else None


def _arrays() -> Any:
    from numba.np import arrayobj  # slow to load, and a warm cache does without it

    return arrayobj


class _Fields:
    """An array's, for reading. Numba's own proxy first copies the array to memory."""

    def __init__(self, context: Any, builder: Any, kind: Any, array: Any) -> None:
        self._builder, self._model, self._array = builder, context.data_model_manager[kind], array

    def __getattr__(self, name: str) -> Any:
        return self._model.get(self._builder, self._array, name)


def _array(builder: Any, memory: Any, parent: Any, itemsize: Any, data: Any, *axes: Any) -> Any:
    """`axes` are the shape and the strides."""
    fields = [memory, parent, reduce(builder.mul, axes[0]), itemsize, data]
    fields += [cgutils.pack_array(builder, numbers) for numbers in axes]
    return cgutils.make_anonymous_struct(builder, fields)


def _indexed(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    """The address, shape and strides of an array's item."""
    array = _Fields(context, builder, sig.args[0], args[0])
    index = _numbers(builder, sig.args[1], args[1])
    checked = context.enable_boundscheck
    return _arrays().basic_indexing(context, builder, sig.args[0], array, *index, checked)


def _get(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    (address, shape, strides), kind = _indexed(context, builder, sig, args), sig.return_type
    if not shape:
        return _arrays().load_item(context, builder, sig.args[0], address)
    array = _Fields(context, builder, sig.args[0], args[0])
    view = _array(builder, array.meminfo, array.parent, array.itemsize, address, shape, strides)
    return impl_ret_borrowed(context, builder, kind, view)


def _stored(array: Any, index: Any, value: Any) -> Any:
    suits = isinstance(_item(array, index), types.Float | types.Integer) and array.mutable
    return types.none if suits and value in (array.dtype, types.int64) else None


def _set(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    value = context.cast(builder, args[2], sig.args[2], sig.args[0].dtype)
    builder.store(value, _indexed(context, builder, sig, args)[0])
    return context.get_dummy_value()


def _length(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    return builder.extract_value(_Fields(context, builder, sig.args[0], args[0]).shape, 0)


def _new_array(shape: Any, dtype: Any = None) -> Any:
    item = types.float64 if dtype is None else getattr(dtype, "instance_type", None)
    return types.Array(item, _count(shape), "C") if _count(shape) and item else None


def _empty(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    kind, shape = sig.return_type, _numbers(builder, sig.args[0], args[0])[1]
    item = context.get_data_type(kind.dtype)
    strides, is_absurd = [_I64(context.get_abi_sizeof(item))], cgutils.false_bit
    for count in reversed(shape):
        size, overflows = cgutils.unpack_tuple(
            builder, builder.smul_with_overflow(strides[0], count)
        )
        is_absurd = builder.or_(
            is_absurd, builder.or_(overflows, cgutils.is_neg_int(builder, count))
        )
        strides.insert(0, size)
    with cgutils.if_unlikely(builder, is_absurd):
        context.call_conv.return_user_exc(builder, ValueError, ("no array can have this shape",))
    memory = context.nrt.meminfo_alloc_aligned(builder, strides.pop(0), _ALIGNMENT)
    data = builder.bitcast(context.nrt.meminfo_data(builder, memory), item.as_pointer())
    return _array(builder, memory, cgutils.voidptr_t(None), strides[-1], data, shape, strides)


def _zeros(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    array = _Fields(context, builder, sig.return_type, new := _empty(context, builder, sig, args))
    cgutils.memset(builder, array.data, builder.mul(array.itemsize, array.nitems), 0)
    return new


def _template(builtin: Any, typer: Callable[..., Any], emit: Emit) -> Any:
    """`typer(*argument_types)` gives the result's type, or None to leave the call to Numba."""

    class Template(templates.AbstractTemplate):
        key, metadata = builtin, {"target": "cpu"}  # the more specific target comes first

        def generic(self, args: Any, keywords: Any) -> Any:
            result = None if keywords else typer(*args)
            return None if result is None else templates.signature(result, *args)

        def get_impl_key(self, sig: Any) -> Any:
            return emit

    lower_builtin(emit, types.VarArg(types.Any))(emit)
    return Template


TEMPLATES: dict[Any, Any] = {
    builtin: _template(builtin, typer, emit)
    for builtin, typer, emit in (
        (range, lambda *x: _SPAN if len(x) < 3 and set(x) == {types.int64} else None, _span),
        (min, _alike, _extreme("<")),
        (max, _alike, _extreme(">")),
        (len, lambda x: types.int64 if type(x) is types.Array and x.ndim else None, _length),
        (operator.getitem, _item, _get),
        (operator.setitem, _stored, _set),
        (int, *_conversion(types.int64)),
        (float, *_conversion(types.float64)),
        (np.isnan, *_as_in_math(math.isnan, types.boolean)),
        (np.sqrt, *_as_in_math(math.sqrt, types.float64)),
        (np.log, *_as_in_math(math.log, types.float64)),
        (np.exp, *_as_in_math(math.exp, types.float64)),
        (np.empty, _new_array, _empty),
        (np.zeros, _new_array, _zeros),
    )
}
