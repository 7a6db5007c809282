"""A smooth function of a positive number, as a polynomial on each quarter of each octave."""

import numpy as np

from .jit import kernel
from .simd.lanes import from_bits, to_bits

LEAST_OCTAVE, N_PIECES, DEGREE = -10, 108, 11  # from 2^−10 to 2^17
_SHIFT = np.uint64(50)  # leaves a float's exponent and two bits more
_FIRST = np.uint64(4 * (1023 + LEAST_OCTAVE))
_REST, _EIGHT = (np.uint64(1) << _SHIFT) - np.uint64(1), to_bits(8.0)


@kernel
def evaluate(table: np.ndarray, x: np.ndarray, out: np.ndarray) -> None:
    """`table[piece]` has the coefficients of t, which runs from −1 to 1. NaN beyond the pieces."""
    for i in range(len(x)):
        bits = to_bits(x[i])
        piece, t = (bits >> _SHIFT) - _FIRST, from_bits((bits & _REST) | _EIGHT) - 9.0
        value = np.nan
        if piece < np.uint64(N_PIECES):
            value = table[piece, DEGREE]
            for k in range(DEGREE - 1, -1, -1):
                value = value * t + table[piece, k]
        out[i] = value
