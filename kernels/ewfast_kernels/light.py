"""`range`, `min` and `max` for plain integers, in a few LLVM instructions.

Numba's own serve any step and any type. Its ranges were a third of all the code that a fit
compiled, and each `min` was a compilation of its own. `pipeline` tries these first.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.imputils import lower_builtin
from numba.core.typing import templates
from numba.extending import models, register_model

_I64 = ir.IntType(64)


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


def _extreme(symbol: str) -> Callable[..., Any]:
    return lambda c, builder, s, args: builder.select(builder.icmp_signed(symbol, *args), *args)


def _template(builtin: Any, counts: tuple[int, ...], result: Any, emit: Any) -> Any:
    class Template(templates.AbstractTemplate):
        key, metadata = builtin, {"target": "cpu"}  # the more specific target comes first

        def generic(self, args: Any, keywords: Any) -> Any:
            suits = len(args) in counts and not keywords and set(args) == {types.int64}
            return result(*args) if suits else None

        def get_impl_key(self, sig: Any) -> Any:
            return emit

    lower_builtin(emit, types.VarArg(types.int64))(emit)
    return Template


TEMPLATES = {
    range: _template(range, (1, 2), _SPAN, _span),
    min: _template(min, (2,), types.int64, _extreme("<")),
    max: _template(max, (2,), types.int64, _extreme(">")),
}
