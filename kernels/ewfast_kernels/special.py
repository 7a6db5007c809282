"""Gamma and Bessel functions on lanes, for positive arguments. SciPy's are scalar and uncallable
from a GPU. Differences that would cancel for large arguments have functions of their own.
"""

import math

import numpy as np

from .jit import inline
from .simd import Real, any_of, floor, log, log1p, maximum, minimum, polynomial, where
from .simd.elementary import tabulated

LOG_2PI = math.log(2 * math.pi)
_TABULATED = 256
_SHIFT = 8  # Stirling's series is exact to rounding from here up
_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510, 43867 / 798)
_LGAMMA = tuple(b / ((2 * k + 2) * (2 * k + 1)) for k, b in enumerate(_BERNOULLI))
_DIGAMMA = tuple(b / (2 * k + 2) for k, b in enumerate(_BERNOULLI))


@inline
def _stirling_error(x: Real) -> Real:
    inverse = 1.0 / x
    return inverse * polynomial(inverse * inverse, _LGAMMA)


@inline
def lgamma(x: Real) -> Real:
    small = x < _SHIFT
    z = where(small, x + _SHIFT, x)
    value = (z - 0.5) * log(z) - z + (0.5 * LOG_2PI + _stirling_error(z))
    if any_of(small):
        pairs = x * (x + 7.0)  # x(x+1)…(x+7), from the outside in
        rising = pairs * (pairs + 6.0) * ((pairs + 10.0) * (pairs + 12.0))
        value = where((x == 1.0) | (x == 2.0), 0.0, where(small, value - log(rising), value))
    return value


_small_log_factorial = tabulated("log_factorials", [math.lgamma(k + 1) for k in range(_TABULATED)])


@inline
def log_factorial(count: Real) -> Real:
    """log Γ(count + 1). A missing count gives any value."""
    listed = (count >= 0.0) & (count < _TABULATED) & (floor(count) == count)
    value = _small_log_factorial(where(listed, count, 0.0))
    if any_of(~listed & (count == count)):
        value = where(listed, value, lgamma(count + 1.0))
    return value


@inline
def log_rising_excess(a: Real, count: Real) -> Real:
    """log(Γ(a + count) / (Γ(a)·a^count)), which tends to 0 as `a` grows."""
    value = end = a + count
    if any_of(a >= _SHIFT):
        value = (end - 0.5) * log1p(count / a) - count + (_stirling_error(end) - _stirling_error(a))
    if any_of(a < _SHIFT):
        value = where(a < _SHIFT, lgamma(end) - lgamma(a) - count * log(a), value)
    return value


@inline
def log_rising(a: Real, count: Real) -> Real:
    """log(Γ(a + count) / Γ(a))."""
    return log_rising_excess(a, count) + count * log(a)


@inline
def log_rising_ratio(a: Real, count: Real, other_a: Real, other_count: Real) -> Real:
    """log_rising(a, count) − log_rising(a + other_a, count + other_count).

    Swapping `count` and `other_a` changes nothing, and with the smaller one first, less cancels.
    """
    less, more = minimum(count, other_a), maximum(count, other_a)
    return log_rising(where(less > 0.0, a, 1.0), less) - log_rising(a + more, less + other_count)


@inline
def polygamma_tails(x: Real) -> tuple[Real, Real]:
    """log x − ψ(x) and ψ'(x) − 1/x. Both are positive and tend to 0."""
    small = x < _SHIFT
    inverse = 1.0 / where(small, x + _SHIFT, x)
    square = inverse * inverse
    first = 0.5 * inverse + square * polynomial(square, _DIGAMMA)
    second = square * (0.5 + inverse * polynomial(square, _BERNOULLI))
    if any_of(small):
        # Σ 1/(x + i) and Σ 1/(x + i)² over i = 1…7, from a product and its derivatives.
        product, slope, curve = (x + 1.0) * (x + 2.0), 2.0 * x + 3.0, 2.0
        for i in range(3, _SHIFT):
            curve = curve * (x + i) + 2.0 * slope
            slope = slope * (x + i) + product
            product *= x + i
        own, scale = 1.0 / x, 1.0 / product
        total = slope * scale
        squares = total * total - curve * scale
        first = where(small, first + log(x * inverse) + (own + total), first)
        second = where(small, second + (inverse - own) + (own * own + squares), second)
    return first, second


_BESSEL_SPLIT = 25.0  # a power series below, an asymptotic one in 1/κ above
_I0 = tuple(1 / math.factorial(k) ** 2 for k in range(44))
_I1 = tuple(0.5 / (math.factorial(k) * math.factorial(k + 1)) for k in range(44))


def _asymptotic(order: int) -> np.ndarray:
    k = np.arange(1, 22)
    return np.cumprod([1.0, *(((2 * k - 1) ** 2 - 4 * order**2) / (8 * k))])


def _quotient(top: np.ndarray, bottom: np.ndarray) -> list[float]:
    terms: list[float] = []
    for k, term in enumerate(top):
        terms.append(float(term - np.dot(terms, bottom[k:0:-1])))
    return terms


_I0_FAR = tuple(map(float, _asymptotic(0)))
_GAP_FAR = tuple(-term for term in _quotient(_asymptotic(1), _asymptotic(0))[1:])
_SLOPE_FAR = tuple((k + 1) * term for k, term in enumerate(_GAP_FAR))


@inline
def bessel_ratio(kappa: Real) -> tuple[Real, Real, Real]:
    """With A = I₁(κ)/I₀(κ): A/κ, 1 − A and A'."""
    quarter, inverse = 0.25 * kappa * kappa, 1.0 / kappa
    scaled = polynomial(quarter, _I1) / polynomial(quarter, _I0)
    ratio = scaled * kappa
    gap = inverse * polynomial(inverse, _GAP_FAR)
    near = kappa < _BESSEL_SPLIT
    slope = inverse * inverse * polynomial(inverse, _SLOPE_FAR)
    return (
        where(near, scaled, (1.0 - gap) * inverse),
        where(near, 1.0 - ratio, gap),
        where(near, 1.0 - scaled - ratio * ratio, slope),
    )


@inline
def log_i0_scaled(kappa: Real) -> Real:
    """log I₀(κ) − κ."""
    near = kappa < _BESSEL_SPLIT
    series, far = polynomial(0.25 * kappa * kappa, _I0), polynomial(1.0 / kappa, _I0_FAR)
    square = where(near, series * series, far * far / (2 * math.pi * kappa))
    return 0.5 * log(square) - where(near, kappa, 0.0)
