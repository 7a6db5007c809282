"""Summing a family's log kernel over steps. A sum of logarithms is the logarithm of a product."""

import math
from collections.abc import Callable
from functools import cache

import numpy as np

from ..families.base import FACTORED, Family
from ..jit import inline
from ..simd import Cells, Real, any_of, log, spread, where
from ..simd.lanes import from_bits, to_bits

# A sum is held as TERMS + power·log(FRACTION·2^EXPONENT), so that the product stays in range.
_TERMS, _FRACTION, _EXPONENT, SUM_WIDTH = range(4)
_BITS, _LOW_BITS = np.uint64(52), np.uint64(2**52 - 1)
_RUN, _LARGEST = 8, 1e37  # so many factors of this size stay in range
_ONE, _TWO_52 = to_bits(1.0), to_bits(2.0**52)


@inline
def begin_sum(zero: Real, held: Cells) -> None:
    held[_TERMS], held[_FRACTION], held[_EXPONENT] = zero, zero + 1.0, zero


@inline
def _normalise(held: Cells) -> None:
    word = to_bits(held[_FRACTION])
    held[_FRACTION] = from_bits(word & _LOW_BITS | _ONE)
    held[_EXPONENT] += from_bits(word >> _BITS | _TWO_52) - (2.0**52 + 1023)


@inline
def _no_parts(x: Cells, mean: Cells, c: Cells, p: Cells) -> tuple[Real, Real]:
    return spread(1.0, x[0]), spread(0.0, x[0])


@cache
def kernel_summer(family: Family) -> tuple[Callable[..., None], Callable[[Cells], Real]]:
    """A function that adds step t's size·log_kernel to a sum, and one that gives its value."""
    log_kernel = family.log_kernel
    power, parts = FACTORED.get(log_kernel, (0.0, _no_parts))

    @inline
    def add(t: int, size: Real, x: Cells, mean: Cells, c: Cells, p: Cells, held: Cells) -> None:
        left = size > 0.0
        if power:
            factor, rest = parts(x, mean, c, p)
            usual = (size == 1.0) & (factor > 1 / _LARGEST) & (factor < _LARGEST)
            held[_FRACTION] = where(usual, held[_FRACTION] * factor, held[_FRACTION])
            if t & (_RUN - 1) == 0:
                _normalise(held)
            held[_TERMS] = where(usual, held[_TERMS] + rest, held[_TERMS])
            left &= ~usual
            if not any_of(left):
                return
        held[_TERMS] = where(left, held[_TERMS] + size * log_kernel(x, mean, c, p), held[_TERMS])

    @inline
    def value(held: Cells) -> Real:
        if not power:
            return held[_TERMS]
        _normalise(held)
        return held[_TERMS] + power * (log(held[_FRACTION]) + math.log(2) * held[_EXPONENT])

    return add, value
