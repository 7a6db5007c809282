"""Lanes that lie along the rows of a plain matrix."""

from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils

from ..simd import LANES, Cells, Tile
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


def lane(cells: Cells, number: int) -> Cells:
    """One lane of a row of vectors."""
    return cells[:, number]


def _emit_lane(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    offset = builder.mul(args[1], args[1].type(8))
    return builder.insert_value(
        args[0], builder.gep(builder.extract_value(args[0], 0), [offset]), 0
    )


register(lane, lambda *_: View(1, types.float64), _emit_lane, (View, types.Integer))


def assign(target: np.ndarray, source: np.ndarray) -> None:
    """For contiguous rows. A loop would be vectorised anew wherever it is used."""
    target[: len(source)] = source


def _emit_assign(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    target, source = (
        context.make_array(kind)(context, builder, array)
        for kind, array in zip(sig.args, args, strict=True)
    )
    cgutils.raw_memmove(builder, target.data, source.data, source.nitems, source.itemsize)
    return context.get_dummy_value()


register(
    assign,
    lambda *rows: types.none if all(row.layout == "C" for row in rows) else None,
    _emit_assign,
    (types.Array, types.Array),
)
