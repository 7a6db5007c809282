"""Counts of cells that compiled code leaves open, so that it serves any number of components.

A family that is built on `Open(k)` in place of k has widths such as k + k², which Python sees as
plain integers. Compiled code is named by those formulas and not by their values, and reads k from
its thread. A condition on an open count must come out the same for every k, as Numba may fold it.
"""

import ctypes
from itertools import zip_longest
from typing import Any, Self

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.core.imputils import lower_constant
from numba.core.typeconv import Conversion
from numba.extending import models, register_model, typeof_impl

from .lanes import register

_I64 = ir.IntType(64)


class Open(int):
    """The polynomial Σ terms[i]·kⁱ. Sums and products of such counts stay open."""

    k: int
    terms: tuple[int, ...]

    def __new__(cls, k: int, terms: tuple[int, ...] = (0, 1)) -> Self:
        count = super().__new__(cls, sum(term * k**power for power, term in enumerate(terms)))
        count.k, count.terms = k, terms
        return count

    def _with(self, terms: Any) -> int:
        terms = tuple(np.trim_zeros(np.array(terms), "b").tolist())
        return Open(self.k, terms) if len(terms) > 1 else sum(terms)

    def __add__(self, other: Any) -> Any:
        if not isinstance(other, int):
            return NotImplemented
        return self._with([a + b for a, b in zip_longest(self.terms, _terms(other), fillvalue=0)])

    def __mul__(self, other: Any) -> Any:
        if not isinstance(other, int):
            return NotImplemented
        return self._with(np.convolve(self.terms, _terms(other)))

    __radd__, __rmul__ = __add__, __mul__

    def __sub__(self, other: Any) -> Any:
        return self + -1 * other

    def __hash__(self) -> int:
        """Unlike its value's, so that a factory does not take it for a fixed count."""
        return hash((self.k, self.terms))

    def __repr__(self) -> str:
        return f"Open{self.terms}"

    __str__ = int.__repr__


def _terms(count: int) -> tuple[int, ...]:
    return count.terms if isinstance(count, Open) else (count,)


class OpenType(types.Integer):
    """It acts as an int64, but `local` can work its value out before anything else runs."""

    literal_type = types.int64

    def __init__(self, count: Open) -> None:
        self.count = count
        super().__init__(f"{count!r}={count}", 64, True)

    def can_convert_to(self, context: Any, other: Any) -> Any:
        conversion = context.can_convert(types.int64, other)
        return conversion and max(conversion, Conversion.promote)


register_model(OpenType)(models.IntegerModel)
typeof_impl.register(Open)(lambda count, context: OpenType(count))

# Python's thread-local storage, which needs no GIL.
_new_key = ctypes.PYFUNCTYPE(ctypes.c_void_p)(("PyThread_tss_alloc", ctypes.pythonapi))
_KEY = _new_key()
ctypes.pythonapi.PyThread_tss_create(ctypes.c_void_p(_KEY))
binding.add_symbol("ewfast_components", _KEY)


def _storage(builder: Any, verb: str, *arguments: Any) -> Any:
    module, name = builder.module, "ewfast_components"
    key = module.globals.get(name) or ir.GlobalVariable(module, _I64, name)
    prototype = ir.FunctionType(_I64, [key.type, *[_I64] * len(arguments)])
    function = cgutils.get_or_insert_function(module, prototype, f"PyThread_tss_{verb}")
    function.attributes.add("nounwind")
    if not arguments:  # k is set before a stage starts, so LLVM may read it once
        function.attributes.add("readnone")
    return builder.call(function, [key, *arguments])


def value_of(builder: Any, kind: Any) -> Any:
    """The LLVM value of a count that is a literal or open. A GPU compiles for each k."""
    if not isinstance(kind, OpenType):
        return _I64(kind.literal_value)
    if builder.module.triple.startswith("nvptx"):
        return _I64(int(kind.count))
    k, value = _storage(builder, "get"), _I64(0)
    for term in reversed(kind.count.terms):
        value = builder.add(builder.mul(value, k), _I64(term))
    return value


lower_constant(OpenType)(lambda context, builder, kind, count: value_of(builder, kind))


def set_components(k: int) -> None:
    """Give this thread's open counts their k."""
    raise NotImplementedError("for compiled code only")


def _emit_set(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    _storage(builder, "set", args[0])
    return context.get_dummy_value()


register(set_components, lambda k: types.none, _emit_set, (types.Integer,))
