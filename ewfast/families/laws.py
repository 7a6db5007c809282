"""Distribution functions over arrays of parameters."""

import math
from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from ewfast_kernels import threads

from .roots import Function, first_count

_PIECE = 1 << 14  # values per task
_LONGEST_TAIL = 200  # counts


class Law(NamedTuple):
    cdf: Callable[[Any], np.ndarray]
    sf: Callable[[Any], np.ndarray]
    quantile: Callable[[Any], np.ndarray]


def special() -> Any:
    """`scipy.special`, which is slow to import."""
    import scipy.special

    return scipy.special


def threaded(function: Function, *arguments: Any) -> np.ndarray:
    """An elementwise function, in float64. It runs in pieces, which fit a cache, on all threads."""
    given = [np.asarray(argument, np.float64) for argument in arguments]
    shape = np.broadcast_shapes(*(array.shape for array in given))
    if math.prod(shape) <= _PIECE:
        with np.errstate(all="ignore"):
            return function(*given) + np.zeros(shape)
    flat = [x.reshape(()) if x.size == 1 else np.broadcast_to(x, shape).ravel() for x in given]
    result = np.empty(shape)

    def task(number: int) -> None:
        piece = slice(number * _PIECE, (number + 1) * _PIECE)
        with np.errstate(all="ignore"):
            result.reshape(-1)[piece] = function(*(x[piece] if x.ndim else x for x in flat))

    threads.for_each(task, -(-result.size // _PIECE))
    return result


def count_law(cdf: Function, sf: Function, moments: Callable[..., Any], *shapes: Any) -> Law:
    """From functions of the shapes: the tails at whole counts, and mean, variance and skewness."""

    def chance(tail: Function, below_zero: float, y: Any, *shapes: Any) -> np.ndarray:
        value = tail(np.floor(np.clip(y, 0, 1e305)), *shapes)
        return np.where(y < 0, below_zero + 0 * value, value)

    def quantile(q: Any, *shapes: Any) -> np.ndarray:
        mean, variance, skew = moments(*shapes)
        z, deviation = special().ndtri(q), np.sqrt(variance)
        # The guess is Wilson and Hilferty's, kept within Cantelli's bounds.
        tilt = (z - skew / 6) * (skew / 6)
        z = (z - skew / 6) * (1 + tilt * (1 + tilt / 3))
        offset = deviation * np.clip(z, -np.sqrt((1 - q) / q), np.sqrt(q / (1 - q)))
        guess = np.floor(np.clip(mean + np.where(abs(offset) < np.inf, offset, 0) + 0.5, 0, 1e305))
        guess = np.where(q == 1, mean + np.inf, guess * (q > 0))
        stride = 1 + np.where(deviation < np.inf, deviation / 64, mean)
        return first_count(q, cdf, sf, guess, stride, *shapes)

    return Law(
        lambda y: threaded(partial(chance, cdf, 0), y, *shapes),
        lambda y: threaded(partial(chance, sf, 1), y, *shapes),
        lambda q: threaded(quantile, q, *shapes),
    )


@cache
def _nodes() -> tuple[np.ndarray, np.ndarray]:
    """For the mean over u from 0 to 1 of a function with a pole at 0: Gauss's rule in u^(1/4)."""
    v, weights = np.polynomial.legendre.leggauss(20)
    return ((v + 1) / 2) ** 4, 2 * weights * ((v + 1) / 2) ** 3


def tail_mean(quantile: Callable[[Any], np.ndarray], q: float) -> np.ndarray:
    """The mean of the quantiles beyond q, in the nearer tail."""
    shares, weights = _nodes()
    chances = q * shares if q <= 0.5 else np.minimum(1 - (1 - q) * shares, 1 - 2**-53)
    return np.asarray(sum(w * quantile(u) for u, w in zip(chances, weights, strict=True)))


def count_tail_mean(law: Law, q: float) -> np.ndarray:
    """The same for a law of counts, as the quantile Q plus E[(Y − Q)⁺] / (1 − q), or its mirror.

    Where the tail is too long to add up, it is smooth enough for `tail_mean`.
    """
    start, tail = law.quantile(np.float64(q)), min(q, 1 - q)
    beyond = np.zeros(start.shape)
    for k in range(_LONGEST_TAIL):
        term = law.cdf(start - k - 1) if q <= 0.5 else law.sf(start + k)
        beyond += term
        if not (is_long := term > 1e-12 * tail).any():
            break
    found = start + beyond / (-tail if q <= 0.5 else tail)
    return np.where(is_long, tail_mean(law.quantile, q), found) if is_long.any() else found


def at_most(law: Law, largest: Any) -> Law:
    """A count law whose 1 quantile is `largest`."""
    return law._replace(quantile=lambda q: np.minimum(law.quantile(q), largest))


def scipy_law(name: str, *shapes: Any, scale: Any = 1.0) -> Law:
    import scipy.stats

    law = getattr(scipy.stats, name)
    if isinstance(law, scipy.stats.rv_discrete):
        counts = count_law(law.cdf, law.sf, partial(law.stats, moments="mvs"), *shapes)
        return at_most(counts, law.support(*shapes)[1])
    return Law(
        lambda y: threaded(law.cdf, y, *shapes, 0.0, scale),
        lambda y: threaded(law.sf, y, *shapes, 0.0, scale),
        lambda q: threaded(law.ppf, q, *shapes, 0.0, scale),
    )


def total_of(mean: Any, size: Any) -> np.ndarray:
    """The total of a scale's conjugate law. After only zeros it is tiny, not 0."""
    return np.where(size > 0, np.maximum(size * mean, 1e-300), np.nan)


def or_point(law: Law, collapsed: Any, point: Any) -> Law:
    """`law`, but all mass on `point` where it has `collapsed`."""
    return Law(
        lambda y: np.where(collapsed & (y == y), y >= point, law.cdf(y)),
        lambda y: np.where(collapsed & (y == y), y < point, law.sf(y)),
        lambda q: np.where(collapsed, point, law.quantile(q)),
    )


def normal(mean: Any, variance: Any) -> Law:
    ndtr, deviation = special().ndtr, np.sqrt(variance)
    law = Law(
        lambda y: ndtr((y - mean) / deviation),
        lambda y: ndtr((mean - y) / deviation),
        lambda q: mean + deviation * special().ndtri(q),
    )
    return or_point(law, variance == 0, mean)


def student(df: Any, mean: Any, scale: Any) -> Law:
    def quantile(q: Any) -> np.ndarray:
        t = threaded(special().stdtrit, df, q)
        return mean + scale * np.where((q > 0) & (q < 1), t, (q - 0.5) * np.inf + 0 * df)

    return Law(
        lambda y: threaded(special().stdtr, df, (y - mean) / scale),
        lambda y: threaded(special().stdtr, df, (mean - y) / scale),
        quantile,
    )


def _by_hazard(hazard: Function, inverse: Function) -> Law:
    """A law on the values of 0 or more, whose chance above y is exp(−hazard(y))."""
    return Law(
        lambda y: -np.expm1(-hazard(np.maximum(y, 0, dtype=np.float64))),
        lambda y: np.exp(-hazard(np.maximum(y, 0, dtype=np.float64))),
        lambda q: inverse(-np.log1p(-np.float64(q))),
    )


def exponential(scale: Any) -> Law:
    return or_point(_by_hazard(lambda y: y / scale, lambda h: h * scale), scale == 0, 0.0)


def lomax(shape: Any, scale: Any) -> Law:
    return _by_hazard(lambda y: shape * np.log1p(y / scale), lambda h: scale * np.expm1(h / shape))


def of_logarithm(law: Law, scale: Any = 1.0) -> Law:
    """The law of Y, if `law` is that of log(Y / scale)."""
    return Law(
        lambda y: law.cdf(np.log(np.maximum(y, 0) / scale)),
        lambda y: law.sf(np.log(np.maximum(y, 0) / scale)),
        lambda q: scale * np.exp(law.quantile(q)),
    )


def either(chosen: Any, law: Law, other: Law) -> Law:
    """`law` where it is `chosen`, and `other` elsewhere."""
    return Law(
        lambda y: np.where(chosen, law.cdf(y), other.cdf(y)),
        lambda y: np.where(chosen, law.sf(y), other.sf(y)),
        lambda q: np.where(chosen, law.quantile(q), other.quantile(q)),
    )
