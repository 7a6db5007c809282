"""A Numba type over LLVM's `<8 x double>`, with operators that mirror the scalar ones.

A recursion is serial in time, so each lane carries another series. LLVM splits the vector into
whatever the CPU has (AVX-512, AVX2, NEON). Scalars mix freely with lanes.
"""

import inspect
import operator
from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.imputils import lower_builtin, lower_cast
from numba.core.typing.templates import AbstractTemplate, infer_global, signature
from numba.extending import models, register_model

LANES = 8

Real: TypeAlias = Any  # float64, one per series
Word: TypeAlias = Any  # uint64, one per series
Mask: TypeAlias = Any  # bool, one per series

F = TypeVar("F", bound=Callable[..., Any])
_SCALARS = (types.Number, types.Boolean)
_LLVM = {types.float64: ir.DoubleType(), types.uint64: ir.IntType(64), types.bool_: ir.IntType(1)}


class Lanes(types.Type):
    def __init__(self, dtype: Any, count: int = LANES) -> None:
        self.dtype, self.count = dtype, count
        super().__init__(f"Lanes({dtype}, {count})")

    def unify(self, context: Any, other: Any) -> Any:
        """Let a variable start as a constant and later hold lanes."""
        return self if isinstance(other, _SCALARS) else None


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Lanes) -> None:
        super().__init__(manager, kind, ir.VectorType(_LLVM[kind.dtype], kind.count))


def splat(builder: Any, value: Any, count: int = LANES) -> Any:
    vector = ir.Constant(ir.VectorType(value.type, count), ir.Undefined)
    first = builder.insert_element(vector, value, cgutils.int32_t(0))
    return builder.shuffle_vector(first, vector, ir.VectorType(cgutils.int32_t, count)(None))


def coerce(context: Any, builder: Any, value: Any, given: Any, wanted: Any) -> Any:
    """Convert a scalar to `wanted`, which may be lanes."""
    if isinstance(given, Lanes):
        return value
    if isinstance(wanted, Lanes):
        return splat(builder, context.cast(builder, value, given, wanted.dtype), wanted.count)
    return context.cast(builder, value, given, wanted)


for _scalar in (types.Float, types.Integer, types.Boolean):
    lower_cast(_scalar, Lanes)(lambda context, builder, a, b, x: coerce(context, builder, x, a, b))


def register(
    function: Any, typer: Callable[..., Any], emit: Callable[..., Any], *over: Any
) -> None:
    """Give `function` a result type and LLVM code for the argument classes in `over`.

    Unlike an overload, this costs no compilation of its own. `typer(*argument_types)` returns the
    result type or None; `emit(context, builder, signature, arguments)` returns the value.
    """

    class Template(AbstractTemplate):
        key = function
        prefer_literal = True

        def generic(self, args: Any, keywords: Any) -> Any:
            fits = any(len(args) == len(kinds) and all(map(_is, args, kinds)) for kinds in over)
            result = typer(*args) if fits else None
            return None if result is None else signature(result, *args)

    infer_global(function, types.Function(Template))
    for kinds in over:
        lower_builtin(function, *kinds)(emit)


def _is(kind: Any, wanted: Any) -> bool:
    return wanted is types.Any or isinstance(kind, wanted)


def shaped(dtype: Any, *kinds: Any) -> Any:
    """`dtype` as lanes if any of `kinds` is."""
    return next((Lanes(dtype, kind.count) for kind in kinds if isinstance(kind, Lanes)), dtype)


def _dtype(*kinds: Any) -> Any:
    """The element type in which `kinds` are combined."""
    for kind in kinds:
        if isinstance(kind, Lanes):
            return kind.dtype
    plain = {types.unliteral(kind) for kind in kinds}
    return plain.pop() if plain in ({types.bool_}, {types.uint64}) else types.float64


def _operands(context: Any, builder: Any, sig: Any, args: Any, dtypes: Any) -> list[Any]:
    wanted = [shaped(dtype, *sig.args) for dtype in dtypes]
    return [coerce(context, builder, *each) for each in zip(args, sig.args, wanted, strict=True)]


def _binary(function: Any, methods: dict[Any, Any], result: Any = None) -> None:
    def typer(*kinds: Any) -> Any:
        return shaped(result or _dtype(*kinds), *kinds) if _dtype(*kinds) in methods else None

    def emit(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        dtype = _dtype(*sig.args)
        return methods[dtype](builder, *_operands(context, builder, sig, args, [dtype] * 2))

    mixed = [pair for scalar in _SCALARS for pair in ((Lanes, scalar), (scalar, Lanes))]
    register(function, typer, emit, (Lanes, Lanes), *mixed)


def _contracting(name: str) -> Callable[..., Any]:
    return lambda builder, a, b: getattr(builder, name)(a, b, flags=("contract",))


def _comparing(symbol: str) -> Callable[..., Any]:
    compare = ir.IRBuilder.fcmp_unordered if symbol == "!=" else ir.IRBuilder.fcmp_ordered
    return lambda builder, a, b: compare(builder, symbol, a, b)


_B = ir.IRBuilder
for _name, _methods in {
    "add": {types.float64: _contracting("fadd"), types.uint64: _B.add},
    "sub": {types.float64: _contracting("fsub"), types.uint64: _B.sub},
    "mul": {types.float64: _contracting("fmul"), types.uint64: _B.mul},
    "truediv": {types.float64: _B.fdiv},
    "and": {types.bool_: _B.and_, types.uint64: _B.and_},
    "or": {types.bool_: _B.or_, types.uint64: _B.or_},
    "xor": {types.bool_: _B.xor, types.uint64: _B.xor},
    "lshift": {types.uint64: _B.shl},
    "rshift": {types.uint64: _B.lshr},
}.items():
    _binary(getattr(operator, f"__{_name}__"), _methods)
    _binary(getattr(operator, f"__i{_name}__"), _methods)
for _name, _symbol in {
    "lt": "<",
    "le": "<=",
    "gt": ">",
    "ge": ">=",
    "eq": "==",
    "ne": "!=",
}.items():
    _binary(getattr(operator, _name), {types.float64: _comparing(_symbol)}, types.bool_)


def _llvm_math(name: str) -> Callable[..., Any]:
    def call(builder: Any, *args: Any) -> Any:
        kind = args[0].type
        suffix = f"v{kind.count}f64" if isinstance(kind, ir.VectorType) else "f64"
        prototype = ir.FunctionType(kind, [kind] * len(args))
        function = cgutils.get_or_insert_function(
            builder.module, prototype, f"llvm.{name}.{suffix}"
        )
        return builder.call(function, args)

    return call


for _function, _method in {
    operator.neg: _B.fneg,
    operator.invert: _B.not_,
    abs: _llvm_math("fabs"),
}.items():
    register(_function, lambda x: x, lambda c, b, s, args, m=_method: m(b, *args), (Lanes,))


def _elementwise(method: Any, takes: Any = types.float64, gives: Any = types.float64) -> Any:
    """Compile calls of the decorated function to `method`, on scalars and on lanes alike."""

    def decorate(function: F) -> F:
        count = len(inspect.signature(function).parameters)

        def emit(context: Any, builder: Any, sig: Any, args: Any) -> Any:
            return method(builder, *_operands(context, builder, sig, args, [takes] * count))

        register(function, lambda *kinds: shaped(gives, *kinds), emit, (types.Any,) * count)
        return function

    return decorate


def _reinterpret(builder: Any, value: Any, dtype: Any) -> Any:
    count, element = getattr(value.type, "count", 0), _LLVM[dtype]
    return builder.bitcast(value, ir.VectorType(element, count) if count else element)


@_elementwise(_llvm_math("sqrt"))
def sqrt(x: Real) -> Real:
    return np.sqrt(x)


@_elementwise(_llvm_math("floor"))
def floor(x: Real) -> Real:
    return np.floor(x)


@_elementwise(_llvm_math("fma"))
def fma(a: Real, b: Real, c: Real) -> Real:
    """a·b + c with one rounding, where the result depends on that."""
    return np.float64(np.longdouble(a) * b + c)


@_elementwise(lambda b, x, y: b.select(b.fcmp_ordered("<", y, x), y, x))
def minimum(x: Real, y: Real) -> Real:
    """The smaller one; `x` if either is NaN."""
    return np.float64(y if y < x else x)


@_elementwise(lambda b, x, y: b.select(b.fcmp_ordered(">", y, x), y, x))
def maximum(x: Real, y: Real) -> Real:
    """The larger one; `x` if either is NaN."""
    return np.float64(y if y > x else x)


@_elementwise(lambda b, x, like: x)
def spread(x: Real, like: Real) -> Real:
    """The constant `x` with as many lanes as `like`."""
    return np.float64(x)


@_elementwise(lambda b, x: _reinterpret(b, x, types.uint64), gives=types.uint64)
def to_bits(x: Real) -> Word:
    return np.float64(x).view(np.uint64)


@_elementwise(lambda b, x: _reinterpret(b, x, types.float64), takes=types.uint64)
def from_bits(word: Word) -> Real:
    return np.uint64(word).view(np.float64)


def _sign_bit(builder: Any, x: Any) -> Any:
    word = _reinterpret(builder, x, types.uint64)
    return builder.icmp_signed("<", word, word.type(None))


@_elementwise(_sign_bit, gives=types.bool_)
def is_negative(x: Real) -> Mask:
    """The sign bit, which tells −0.0 from 0.0."""
    return np.signbit(x)


def where(mask: Mask, a: Any, b: Any) -> Any:
    """`a` in the lanes where `mask` holds and `b` in the others. Both are evaluated."""
    return np.where(mask, a, b)[()]


def _emit_where(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    dtype = _dtype(*sig.args[1:])
    return builder.select(*_operands(context, builder, sig, args, [types.bool_, dtype, dtype]))


register(where, lambda mask, a, b: shaped(_dtype(a, b), mask, a, b), _emit_where, (types.Any,) * 3)


def any_of(mask: Mask) -> bool:
    return bool(mask)


def all_of(mask: Mask) -> bool:
    return bool(mask)


def _reduction(symbol: str, pattern: int) -> Callable[..., Any]:
    def emit(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        if not isinstance(sig.args[0], Lanes):
            return args[0]
        packed = builder.bitcast(args[0], ir.IntType(sig.args[0].count))
        return builder.icmp_unsigned(symbol, packed, packed.type(pattern))

    return emit


register(any_of, lambda mask: types.bool_, _reduction("!=", 0), (types.Any,))
register(all_of, lambda mask: types.bool_, _reduction("==", -1), (types.Any,))
