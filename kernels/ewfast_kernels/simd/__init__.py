"""The vocabulary of the mathematics: numbers that hold one value per series.

Code written with these names runs three ways: on the CPU with eight series to a vector, on a GPU
with one series to a thread, and as plain Python on NumPy scalars.
"""

from .elementary import atan2, exp, expm1, log, log1p, polynomial, sincos, xlogy
from .lanes import (
    LANES,
    Mask,
    Real,
    Word,
    all_of,
    any_of,
    floor,
    is_negative,
    maximum,
    minimum,
    spread,
    sqrt,
    where,
)
from .views import (
    Cells,
    Tile,
    copy,
    dot,
    fill,
    is_vector,
    local,
    local_row,
    loop_count,
    prefetch,
    read_ahead,
    skip,
)

__all__ = [
    "LANES",
    "Cells",
    "Mask",
    "Real",
    "Tile",
    "Word",
    "all_of",
    "any_of",
    "atan2",
    "copy",
    "dot",
    "exp",
    "expm1",
    "fill",
    "floor",
    "is_negative",
    "is_vector",
    "local",
    "local_row",
    "log",
    "log1p",
    "loop_count",
    "maximum",
    "minimum",
    "polynomial",
    "prefetch",
    "read_ahead",
    "sincos",
    "skip",
    "spread",
    "sqrt",
    "where",
    "xlogy",
]
