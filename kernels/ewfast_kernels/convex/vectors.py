"""Lanes along time: here a vector holds eight neighbouring rows of one series."""

from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils

from ..simd.lanes import LANES, Lanes, Real, register
from ..simd.views import Cells, View, pack


def columns(table: np.ndarray, start: int) -> Cells:
    """`table[:, start : start + LANES]`, of a padded float64 table in C order."""
    raise NotImplementedError("for compiled code only")


def _type_columns(table: Any, start: Any) -> Any:
    fits = table.ndim == 2 and table.layout == "C" and table.dtype == types.float64
    return View(1, Lanes(types.float64)) if fits else None


def _emit_columns(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    table = context.make_array(sig.args[0])(context, builder, args[0])
    start = context.cast(builder, args[1], sig.args[1], types.int64)
    data = builder.bitcast(builder.gep(table.data, [start]), cgutils.voidptr_t)
    count, stride = (builder.extract_value(field, 0) for field in (table.shape, table.strides))
    return pack(context, builder, sig.return_type, [data, count, stride])


register(columns, _type_columns, _emit_columns, (types.Array, types.Integer))


def total(vector: Real) -> float:
    """The sum of the lanes."""
    raise NotImplementedError("for compiled code only")


def largest(vector: Real) -> float:
    raise NotImplementedError("for compiled code only")


def _across(function: Any, combine: Any) -> None:
    def emit(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        terms = [builder.extract_element(args[0], cgutils.int32_t(k)) for k in range(LANES)]
        while len(terms) > 1:
            terms = [combine(builder, *pair) for pair in zip(terms[::2], terms[1::2], strict=True)]
        return terms[0]

    register(function, lambda vector: types.float64, emit, (Lanes,))


_across(total, lambda builder, a, b: builder.fadd(a, b))
_across(largest, lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))
