"""Random numbers on lanes, as pure functions of a key.

There is no generator state. A series' key comes from the seed and its number, a step's from the
series' and the step's number, and so on down, each through SplitMix64's mixing function. So a
draw cannot depend on its neighbours in a vector, on tiles or on threads.
"""

import math

import numpy as np

from .jit import inline
from .simd import Real, any_of, exp, floor, log, log1p, minimum, sincos, spread, sqrt, where
from .simd.lanes import Word, from_bits, to_bits
from .special import log_factorial, log_rising

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_FIRST, _SECOND = np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB)
_12, _27, _30, _31 = map(np.uint64, (12, 27, 30, 31))
_ONE = to_bits(1.0)
_INVERT_BELOW = 14.0  # expected counts. Transformed rejection holds from 10.
_SMALL_COUNTS = 32.0  # for which a search from 0 is quicker than a gamma draw and a Poisson one
_NORMAL_ABOVE = 1e10  # variances at which its acceptance test has lost its digits


@inline
def _mix(word: Word) -> Word:
    word = (word ^ (word >> _30)) * _FIRST
    word = (word ^ (word >> _27)) * _SECOND
    return word ^ (word >> _31)


@inline
def key_of(seed: Real, series: Real, step: Real) -> Word:
    """The key of one step. The arguments are whole numbers held in floats."""
    return _mix(_mix(_mix(to_bits(seed) + _GOLDEN) + _mix(to_bits(series))) ^ _mix(to_bits(step)))


@inline
def split(key: Word, number: int) -> Word:
    """A key independent of `key`'s other splits."""
    return _mix(key + np.uint64(number + 1) * _GOLDEN)


@inline
def uniform(key: Word) -> Real:
    """Strictly between 0 and 1."""
    return from_bits((key >> _12) | _ONE) - (1.0 - 2.0**-53)


@inline
def normal(key: Word) -> Real:
    return sqrt(-2.0 * log(uniform(key))) * sincos(2 * math.pi * uniform(split(key, 0)))[1]


@inline
def log_gamma(key: Word, shape: Real) -> Real:
    """The logarithm of a unit gamma draw (Marsaglia and Tsang); tiny shapes would underflow."""
    d = where(shape < 1.0, shape + 1.0, shape) - 1 / 3
    c = 1.0 / sqrt(9.0 * d)
    draw, pending, attempt = spread(np.nan, d), d < np.inf, 0
    while any_of(pending):
        z = normal(split(key, 2 * attempt))
        step = c * z
        log_v = 3.0 * log1p(step)
        bound = 0.5 * z * z + d * (log_v - step * (3.0 + step * (3.0 + step)))
        accept = pending & (log(uniform(split(key, 2 * attempt + 1))) < where(d > 1e15, 0.0, bound))
        draw = where(accept, log_v, draw)
        pending &= ~accept
        attempt += 1
    return draw + log(d) + where(shape < 1.0, log(uniform(key)) / shape, 0.0)


@inline
def invert(key: Word, first: Real, rise: Real, fall: Real) -> Real:
    """Search from 0 up, where P(0) = first and P(k+1)/P(k) = (rise − fall·k)/(k + 1)."""
    mass, left, count, k = first, uniform(key) - first, spread(0.0, first), 0
    while any_of((left > 0.0) & (mass > 1e-30)):
        count += where((left > 0.0) & (mass > 1e-30), 1.0, 0.0)
        mass *= (rise - fall * k) * (1.0 / (k + 1))
        left -= mass
        k += 1
    return count


@inline
def _propose(key: Word, attempt: int, a: Real, b: Real, centre: Real) -> tuple[Real, Real, Real]:
    """Hörmann's transformed rejection: a count, the distance of u from its ends, and v."""
    u = uniform(split(key, 2 * attempt)) - 0.5
    margin = 0.5 - abs(u)
    return floor((2.0 * a / margin + b) * u + centre), margin, uniform(split(key, 2 * attempt + 1))


@inline
def poisson(key: Word, mean: Real) -> Real:
    small = where(mean < _INVERT_BELOW, mean, np.nan)
    draw = where(mean < _INVERT_BELOW, invert(key, exp(-small), small, 0.0), np.nan)
    if any_of(mean >= _INVERT_BELOW):
        draw = where(mean > _NORMAL_ABOVE, floor(mean + sqrt(mean) * normal(key) + 0.5), draw)
        b = 0.931 + 2.53 * sqrt(mean)
        a, scale = 0.02483 * b - 0.059, 1.1239 + 1.1328 / (b - 3.4)
        pending, attempt = (mean >= _INVERT_BELOW) & (mean <= _NORMAL_ABOVE), 0
        while any_of(pending):
            k, margin, v = _propose(key, attempt, a, b, mean + 0.43)
            log_mass = k * log(mean) - mean - log_factorial(k)
            under = log(v * scale / (a / (margin * margin) + b)) <= log_mass
            accept = pending & (k >= 0.0) & under
            draw = where(accept, k, draw)
            pending &= ~accept
            attempt += 1
    return draw


@inline
def negative_binomial(key: Word, mean: Real, excess: Real) -> Real:
    """With the variance mean·(1 + excess). Large counts are a gamma mixture of Poissons."""
    size, small, draw = mean / excess, mean + 2.0 * excess < _SMALL_COUNTS, spread(0.0, mean)
    if any_of(small):
        odds = excess / (1.0 + excess)
        draw = invert(key, where(small, exp(-size * log1p(excess)), np.nan), size * odds, -odds)
    if any_of(~small):
        rate = exp(log_gamma(split(key, 3), size)) * excess
        draw = where(small, draw, poisson(split(key, 4), minimum(rate, 1e300)))
    return draw


@inline
def binomial(key: Word, trials: Real, chance: Real) -> Real:
    """`trials` must be whole."""
    p = minimum(chance, 1.0 - chance)
    mean, odds = trials * p, p / (1.0 - p)
    first = where(mean < _INVERT_BELOW, exp(trials * log1p(-p)), np.nan)
    draw = where(mean < _INVERT_BELOW, invert(key, first, trials * odds, odds), np.nan)
    if any_of(mean >= _INVERT_BELOW):
        deviation = sqrt(mean * (1.0 - p))
        draw = where(mean > _NORMAL_ABOVE, floor(mean + deviation * normal(key) + 0.5), draw)
        b = 1.15 + 2.53 * deviation
        a, scale = 0.0248 * b + 0.01 * p - 0.0873, (2.83 + 5.1 / b) * deviation
        mode = floor(mean + p)
        pending, attempt = (mean >= _INVERT_BELOW) & (mean <= _NORMAL_ABOVE), 0
        while any_of(pending):
            k, margin, v = _propose(key, attempt, a, b, mean + 0.5)
            fewer = minimum(k, mode)
            failures = log_rising(trials - (k + mode - fewer) + 1.0, abs(k - mode))
            log_mass = log_factorial(mode) - log_factorial(k) + (k - mode) * log(odds)
            log_mass += where(k > mode, failures, -failures)
            under = log(v * scale / (a / (margin * margin) + b)) <= log_mass
            accept = pending & (k >= 0.0) & (k <= trials) & under
            draw = where(accept, k, draw)
            pending &= ~accept
            attempt += 1
    draw = minimum(draw, trials)
    return where(chance > 0.5, trials - draw, draw)
