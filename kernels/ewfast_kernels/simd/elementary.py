"""Logarithms, exponentials and angles, within a few ulp of NumPy's.

Numba has no vector versions of these. Zero, negatives, NaN, infinity and denormals give what
NumPy gives.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from ..jit import inline
from .lanes import (
    Real,
    any_of,
    floor,
    fma,
    from_bits,
    is_negative,
    maximum,
    minimum,
    register,
    shaped,
    splat,
    spread,
    sqrt,
    to_bits,
    where,
)

SMALLEST = 2.0**-1022  # the smallest normal float
_LN2_HIGH, _LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10  # the first has 32 bits
_HALF_PI_LOW = 6.123233995736766e-17  # π/2 less its float
_ROUNDER = 1.5 * 2.0**52  # adding it leaves the nearest integer in the low bits

_FRACTION_BITS = np.uint64(52)
_FRACTION = np.uint64(2**52 - 1)
_ROOT_HALF = to_bits(math.sqrt(0.5))
_ROOT_HALF_TO_ONE = to_bits(1.0) - _ROOT_HALF
_TWO_52 = to_bits(2.0**52)

# Σ 2z^k / (2k + 3), interpolated at Chebyshev's nodes over the range of z that `log` has.
_ATANH = (
    0.666666666666667,
    0.3999999999989889,
    0.28571428626253836,
    0.22222211089379496,
    0.1818289243253687,
    0.15331611722055008,
    0.14617807153417323,
)
# Taylor coefficients, lowest order first.
_EXPM1 = tuple(1 / math.factorial(k + 2) for k in range(12))
_SINE = tuple((-1) ** (k + 1) / math.factorial(2 * k + 3) for k in range(8))
_COSINE = tuple((-1) ** (k + 1) / math.factorial(2 * k + 2) for k in range(8))
_ATAN = tuple((-1) ** k / (2 * k + 1) for k in range(12))


def polynomial(x: Real, coefficients: tuple[float, ...]) -> Real:
    """Σ coefficients[k]·x^k."""
    return np.polynomial.polynomial.polyval(x, coefficients)


def _emit_polynomial(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    """Estrin's scheme: pairs of terms are independent, so the chain is short."""
    power, terms = args[0], [builder.extract_value(args[1], k) for k in range(len(sig.args[1]))]
    if sig.return_type != types.float64:
        terms = [splat(builder, term, sig.return_type.count) for term in terms]
    flags = ("contract",)
    while len(terms) > 1:
        pairs = zip(terms[::2], terms[1::2], strict=False)
        sums = [builder.fadd(a, builder.fmul(b, power, flags=flags), flags=flags) for a, b in pairs]
        terms, power = sums + terms[2 * len(sums) :], builder.fmul(power, power)
    return terms[0]


register(
    polynomial, lambda x, _: shaped(types.float64, x), _emit_polynomial, (types.Any, types.UniTuple)
)


def tabulated(name: str, values: list[float]) -> Callable[[Real], Real]:
    """A function that gives `values[index]`, for whole numbers within the table."""

    def lookup(index: Real) -> Real:
        return np.float64(values[int(index)])

    def emit(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        constant = ir.ArrayType(ir.DoubleType(), len(values))(values)
        table = builder.module.globals.get(name) or cgutils.global_constant(builder, name, constant)

        def at(index: Any) -> Any:
            return builder.load(builder.gep(table, [cgutils.int32_t(0), index]))

        if sig.return_type == types.float64:
            return at(builder.fptosi(args[0], cgutils.int32_t))
        count, result = sig.return_type.count, args[0]
        indices = builder.fptosi(result, ir.VectorType(cgutils.int32_t, count))
        for lane in map(cgutils.int32_t, range(count)):
            result = builder.insert_element(
                result, at(builder.extract_element(indices, lane)), lane
            )
        return result

    register(lookup, lambda index: shaped(types.float64, index), emit, (types.Any,))
    return lookup


@inline
def scaled_log(x: Real, power: Real) -> Real:
    """log(x·2^power), for a normal float x or NaN. It has no branch, so several can overlap."""
    # Split x into 2^exponent · (1 + f), with 1 + f between √½ and √2.
    word = to_bits(x) + _ROOT_HALF_TO_ONE
    bias = 0.0 * x + (power - (2.0**52 + 1023))  # NaN stays NaN
    exponent = from_bits((word >> _FRACTION_BITS) | _TWO_52) + bias
    fraction = from_bits((word & _FRACTION) + _ROOT_HALF)
    f = fraction - 1.0
    s = f / (fraction + 1.0)  # log(1 + f) = 2 atanh(s)
    square, known = s * s, f + exponent * _LN2_LOW  # the latter need not wait for the division
    return exponent * _LN2_HIGH + (known + s * (square * polynomial(square, _ATANH) - f))


@inline
def log(x: Real) -> Real:
    unusual = (x < SMALLEST) | (x == np.inf)
    scaled, power, special = x, spread(0.0, x), any_of(unusual)
    if special:  # a product here, unlike a quotient, LLVM would work out for every x
        scaled, power = x / where(unusual, 2.0**-54, 1.0), where(unusual, -54.0, 0.0)
    value = scaled_log(scaled, power)
    if special:
        value = where(x == np.inf, x, where(x > 0.0, value, where(x == 0.0, -np.inf, np.nan)))
    return value


@inline
def log1p(x: Real) -> Real:
    rounded = 1.0 + x
    # What rounding lost matters only near 0, where a series will do for the slope 1/(1 + x).
    return log(rounded) + where(abs(x) < 0.5, (x - (rounded - 1.0)) * (1.0 - x + x * x), 0.0)


@inline
def xlogy(x: Real, y: Real) -> Real:
    """x·log(y), and 0 where x is 0."""
    return where(x == 0.0, 0.0, x * log(y))


@inline
def _power_of_two(exponent: Real) -> Real:
    return from_bits(to_bits(exponent + (_ROUNDER + 1023)) << _FRACTION_BITS)


@inline
def exp(x: Real) -> Real:
    x = minimum(maximum(x, -746.0), 710.0)
    exponent = floor(x * (1 / math.log(2)) + 0.5)
    r = (x - exponent * _LN2_HIGH) - exponent * _LN2_LOW
    value = 1.0 + (r + r * r * polynomial(r, _EXPM1))
    half = floor(0.5 * exponent)  # two factors reach denormals and infinity
    return value * _power_of_two(half) * _power_of_two(exponent - half)


@inline
def expm1(x: Real) -> Real:
    return where(abs(x) < 0.34, x + x * x * polynomial(x, _EXPM1), exp(x) - 1.0)


@inline
def sincos(x: Real) -> tuple[Real, Real]:
    """Sine and cosine, to 3e-16 absolute for |x| up to 1e12."""
    quarters = floor(x * (2 / math.pi) + 0.5)
    r = fma(quarters, -math.pi / 2, x) - quarters * _HALF_PI_LOW
    square = r * r
    sine = r + r * square * polynomial(square, _SINE)
    cosine = 1.0 + square * polynomial(square, _COSINE)
    quadrant = quarters - 4.0 * floor(0.25 * quarters)
    odd = (quadrant == 1.0) | (quadrant == 3.0)
    sine, cosine = where(odd, cosine, sine), where(odd, -sine, cosine)
    return where(quadrant >= 2.0, -sine, sine), where(quadrant >= 2.0, -cosine, cosine)


@inline
def atan2(y: Real, x: Real) -> Real:
    """The angle of a finite point (x, y); NaN at the origin."""
    steep = abs(y) > abs(x)
    t = where(steep, abs(x), abs(y)) / where(steep, abs(y), abs(x))
    t /= 1.0 + sqrt(1.0 + t * t)  # each of these halves the angle
    t /= 1.0 + sqrt(1.0 + t * t)
    angle = 4.0 * t * polynomial(t * t, _ATAN)
    angle = where(steep, math.pi / 2 - angle, angle)
    angle = where(x < 0.0, math.pi - angle, angle)
    return where(is_negative(y), -angle, angle)
