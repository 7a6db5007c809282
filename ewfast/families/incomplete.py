"""The incomplete gamma and beta functions and their inverses, for shapes of any size.

SciPy's serve for moderate shapes only: its gamma series stops early beyond a shape of 1e6, and its
inverse beta is far off at some shapes, such as 1,000. A share x comes with its `rest`, 1 − x.
"""

from functools import lru_cache, partial
from typing import Any

import numpy as np
from numpy.polynomial.chebyshev import cheb2poly, chebpts1, chebvander

from ewfast_kernels import pieces

from .laws import Law, special, threaded
from .roots import piecewise, where_tail_is

_LARGE = 1e5  # a shape from which the saddlepoint formula has nine digits
_FARTHEST = 0.15  # from the mean, relatively. At such a shape, the tails beyond it underflow.
_SERIES = [2 * (-1) ** k / k for k in range(18, 2, -1)]  # (2(d − log(1 + d))/d² − 1)/d


def _saddlepoint(d: Any, a: Any, ratio: Any) -> tuple[np.ndarray, np.ndarray]:
    """Barndorff-Nielsen's r* = w + log(u/w)/w, as slope·d + shift. The cdf is Φ(r*).

    The law is Beta(a, a/ratio), or Gamma(a) at ratio 0, and the point is 1 + d times its mean.
    There u = d·√(a(1 + ratio)), and the deviance is w² = u²(1 + d·bend).
    """
    bend = (np.polyval(_SERIES, d) - ratio**2 * np.polyval(_SERIES, -ratio * d)) / (1 + ratio)
    excess = np.where(d == 0, 1e-100, d) * bend
    slope = np.sqrt(a * (1 + ratio) * (1 + excess))
    return slope, -bend * np.where(excess == 0, 1, np.log1p(excess) / excess) / (2 * slope)


def _normal_score(d: Any, a: Any, ratio: Any) -> np.ndarray:
    d = np.clip(d, -_FARTHEST, _FARTHEST)
    slope, shift = _saddlepoint(d, a, ratio)
    return slope * d + shift


def _distance_at(z: Any, a: Any, ratio: Any) -> np.ndarray:
    """The inverse of `_normal_score`. Each round gains more than a digit."""
    d = z / np.sqrt(a * (1 + ratio))
    for _ in range(5):
        slope, shift = _saddlepoint(np.clip(d, -_FARTHEST, _FARTHEST), a, ratio)
        d = (z - shift) / slope
    return d


def gamma_below(a: Any, x: Any) -> np.ndarray:
    """P(Gamma(a) ≤ x)."""
    large = a >= _LARGE, lambda a, x: special().ndtr(_normal_score((x - a) / a, a, 0.0))
    return piecewise([large], special().gammainc, a, x)


def gamma_above(a: Any, x: Any) -> np.ndarray:
    large = a >= _LARGE, lambda a, x: special().ndtr(-_normal_score((x - a) / a, a, 0.0))
    return piecewise([large], special().gammaincc, a, x)


def _searched_quantile(side: int, a: Any, q: Any) -> np.ndarray:
    def large(a: Any, q: Any) -> np.ndarray:
        return np.maximum(a + a * _distance_at(side * special().ndtri(q), a, 0.0), 0)

    # The quantile is at most q^(1/a) for a ≤ 1, and that of a long run of zeros underflows.
    is_zero = (a < 1e-300) | (np.log(q if side > 0 else 1 - q) < -746 * a) & (a <= 1)
    moderate = special().gammaincinv if side > 0 else special().gammainccinv
    return piecewise([(a >= _LARGE, large), (is_zero, lambda a, q: 0 * a)], moderate, a, q)


@lru_cache(64)
def _quantile_table(q: float, side: int) -> np.ndarray:
    """log(quantile / a) by Chebyshev's interpolation. A piece that has not converged is NaN."""
    nodes, (octave, quarter) = chebpts1(pieces.DEGREE + 1), divmod(np.arange(pieces.N_PIECES), 4)
    a = np.ldexp(1 + (quarter + (nodes[:, None] + 1) / 2) / 4, octave + pieces.LEAST_OCTAVE)
    with np.errstate(all="ignore"):
        x = _searched_quantile(side, a, np.float64(q))
        logs = np.log(np.where((x > 1e-300) & (x < np.inf), x, np.nan) / a)
        terms = np.linalg.inv(chebvander(nodes, pieces.DEGREE)) @ logs
    is_exact = abs(terms[-2:]).max(axis=0) < 2e-13 * np.maximum(abs(terms[0]), 1)
    powers = [
        np.pad(cheb2poly(row[: k + 1]), (0, len(row) - k - 1))
        for k, row in enumerate(np.eye(len(nodes)))
    ]
    return np.where(is_exact[:, None], terms.T @ powers, np.nan)


def gamma_quantile(a: Any, q: Any, side: int = 1) -> np.ndarray:
    """The x with the chance q below it or, if `side` is −1, above it. Gamma(0) is 0.

    For one q, it is a smooth function of a, and is read from a table wherever that is exact.
    """
    if np.ndim(q):
        return threaded(partial(_searched_quantile, side), a, q)
    table = _quantile_table(float(q), side)

    def read(a: np.ndarray) -> np.ndarray:
        flat, x = np.array(a, ndmin=1).ravel(), np.empty(a.size)
        pieces.evaluate(table, flat, x)
        x = flat * np.exp(x)
        if (rest := np.flatnonzero(np.isnan(x) & (flat == flat))).size:
            x[rest] = _searched_quantile(side, flat[rest], np.float64(q))
        return x.reshape(a.shape)

    return threaded(read, a)


def gamma(shape: Any, scale: Any) -> Law:
    return Law(
        lambda y: threaded(gamma_below, shape, np.maximum(y, 0) / scale),
        lambda y: threaded(gamma_above, shape, np.maximum(y, 0) / scale),
        lambda q: gamma_quantile(shape, q) * scale,
    )


def _log_of(x: Any, rest: Any) -> np.ndarray:
    """log x, given 1 − x too."""
    return np.where(rest < 0.5, np.log1p(-rest), np.log(x))


def _large_below(a: Any, b: Any, x: Any, rest: Any) -> np.ndarray:
    least = np.minimum(a, b)
    side = np.where(a > b, -1, 1)
    d = side * (x * b - rest * a) / least
    return special().ndtr(side * _normal_score(d, least, least / np.maximum(a, b)))


def beta_below(a: Any, b: Any, x: Any, rest: Any) -> np.ndarray:
    """P(Beta(a, b) ≤ x). For the other tail, swap a with b and x with `rest`.

    If b dwarfs a, then −(b + (a − 1)/2)·log(1 − X) is Gamma(a), but for terms of order (a/b)².
    """
    least = np.minimum(a, b)
    dwarfing = 1e4 * np.maximum(least, 100)
    cases = [
        (least >= _LARGE, _large_below),
        (b > dwarfing, lambda a, b, x, rest: gamma_below(a, -(b + (a - 1) / 2) * _log_of(rest, x))),
        (a > dwarfing, lambda a, b, x, rest: gamma_above(b, -(a + (b - 1) / 2) * _log_of(x, rest))),
        (rest < 1e-5, lambda a, b, x, rest: special().betaincc(b, a, rest)),  # five times slower
    ]
    return piecewise(cases, lambda a, b, x, rest: special().betainc(a, b, x), a, b, x, rest)


def _at_logit(t: Any, a: Any, b: Any, log_beta: Any) -> tuple[np.ndarray, ...]:
    """Of the logit of Beta(a, b): the cdf, the density, and the slope of its logarithm."""
    odds = np.exp(t)
    x, rest = odds / (1 + odds), 1 / (1 + odds)
    density = np.exp(-a * np.log1p(1 / odds) - b * np.log1p(odds) - log_beta)
    return beta_below(a, b, x, rest), density, a * rest - b * x


def _moderate_logit(a: Any, b: Any, q: Any) -> np.ndarray:
    z, log_beta = special().ndtri(q), special().betaln(a, b)
    # The density is below exp(a·t)/B and below exp(−b·t)/B, and tends to each at one end.
    low = np.clip((np.log(q) + np.log(a) + log_beta) / a - 1e-3, -708, 708)
    high = np.clip(-(np.log1p(-q) + np.log(b) + log_beta) / b + 1e-3, -708, 708)
    # Abramowitz and Stegun, 26.5.22.
    first, second = (1 / (2 * np.maximum(shape, 0.75) - 1) for shape in (a, b))
    h, tilt = 2 / (first + second), (z * z - 3) / 6
    w = z * np.sqrt(h + tilt) / h + (second - first) * (tilt + 5 / 6 - 2 / (3 * h))
    start = np.clip(np.log(a / b) + 2 * w, low, high)
    t = where_tail_is(q, _at_logit, start, low, high, a, b, log_beta)
    return np.where(abs(t) > 707.9, t * np.inf, t)


def _large_logit(a: Any, b: Any, q: Any) -> np.ndarray:
    least, side = np.minimum(a, b), np.where(a > b, -1, 1)
    ratio = least / np.maximum(a, b)
    d = _distance_at(side * special().ndtri(q), least, ratio)
    return np.log(a / b) + side * (np.log1p(d) - np.log1p(-ratio * d))


def _beta_quantile(a: Any, b: Any, q: Any) -> np.ndarray:
    upper = q > 0.5  # search in the smaller tail
    a, b, q = np.where(upper, b, a), np.where(upper, a, b), np.where(upper, 1 - q, q)
    cases = [
        ((a < 1e-300) | (q == 0), lambda a, b, q: 0 * (a + b) - np.inf),
        (b < 1e-300, lambda a, b, q: 0 * a + np.inf),
        (np.minimum(a, b) >= _LARGE, _large_logit),
    ]
    logit = piecewise(cases, _moderate_logit, a, b, q)
    return special().expit(np.where(upper, -logit, logit))


def beta(a: Any, b: Any) -> Law:
    """A shape of 0 puts all mass on that end."""

    def below(a: Any, b: Any, x: Any, rest: Any) -> np.ndarray:
        return threaded(beta_below, a, b, np.clip(x, 0, 1), np.clip(rest, 0, 1))

    return Law(
        lambda y: below(a, b, y, 1 - np.float64(y)),
        lambda y: below(b, a, 1 - np.float64(y), y),
        lambda q: threaded(_beta_quantile, a, b, q),
    )
