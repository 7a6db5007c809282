"""Lanes that lie along the rows of a plain matrix."""

from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils

from ..simd import LANES, Tile
from ..simd.lanes import Lanes, register
from ..simd.views import View, pack


def matrix(rows: int, columns: int) -> np.ndarray:
    """Zeros, with rows padded to whole vectors that each fill one cache line."""
    columns += -columns % LANES
    memory = np.zeros(rows * columns + LANES)
    start = -memory.ctypes.data // 8 % LANES
    return memory[start : start + rows * columns].reshape(rows, columns)


def vectors(array: np.ndarray) -> Tile:
    """A view of a `matrix` in which `[i][v]` is the v-th vector of row i."""
    return array.reshape(len(array), -1, LANES)


def _type(array: Any) -> Any:
    suits = (array.dtype, array.ndim, array.layout) == (types.float64, 2, "C")
    return View(2, Lanes(types.float64)) if suits else None


def _emit(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    array = context.make_array(sig.args[0])(context, builder, args[0])
    rows, columns = cgutils.unpack_tuple(builder, array.shape)
    row_bytes, number = builder.extract_value(array.strides, 0), rows.type
    data = builder.bitcast(array.data, cgutils.voidptr_t)
    fields = [data, rows, row_bytes, builder.udiv(columns, number(LANES)), number(8 * LANES)]
    return pack(context, builder, sig.return_type, fields)


register(vectors, _type, _emit, (types.Array,))
