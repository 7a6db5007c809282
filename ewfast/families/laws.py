"""Distribution functions over arrays of parameters, mostly SciPy's."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ewfast_kernels import threads

_PIECE = 1 << 15  # values per task
_FEW = 200


class Law(NamedTuple):
    cdf: Callable[[Any], np.ndarray]
    sf: Callable[[Any], np.ndarray]
    quantile: Callable[[Any], np.ndarray]


def special() -> Any:
    """`scipy.special`, which is slow to import."""
    import scipy.special

    return scipy.special


def _threaded(function: Callable[..., Any], *arguments: Any) -> np.ndarray:
    """An elementwise function that releases the GIL, on all threads if there is much to do."""
    arrays = np.broadcast_arrays(*arguments)
    if arrays[0].size < 2 * _PIECE:
        return np.asarray(function(*arguments))
    result, settings = np.empty(arrays[0].shape), np.geterr()

    def task(number: int) -> None:
        piece = slice(number * _PIECE, (number + 1) * _PIECE)
        with np.errstate(**settings):
            result.reshape(-1)[piece] = function(*(array.flat[piece] for array in arrays))

    threads.for_each(task, -(-result.size // _PIECE))
    return result


def _count_quantile(law: Any, q: Any, *shapes: Any) -> np.ndarray:
    """Try the Cornish-Fisher guess and its neighbours before SciPy's much slower search."""
    q, *rest = np.broadcast_arrays(q, *shapes)
    shapes = tuple(rest)
    if q.size < _FEW:
        return np.maximum(law.ppf(q, *shapes), 0)  # SciPy puts the 0 quantile below the support
    mean, variance, skew = law.stats(*shapes, moments="mvs")
    z = special().ndtri(q)
    guess = np.floor(mean + np.sqrt(variance) * (z + (z * z - 1) * skew / 6) + 0.5).clip(0)
    enough = law.cdf(guess, *shapes) >= q
    other = np.where(enough, guess - 1, guess + 1)
    settled = ((law.cdf(other, *shapes) >= q) != enough) & (guess < 1e15)
    found = np.where(enough, guess, other)
    found[~settled] = np.maximum(law.ppf(*(x[~settled] for x in (q, *shapes))), 0)
    return found


def scipy_law(name: str, *shapes: Any, scale: Any = 1.0) -> Law:
    import scipy.stats

    law = getattr(scipy.stats, name)
    if isinstance(law, scipy.stats.rv_discrete):
        methods = law.cdf, law.sf, partial(_count_quantile, law)
    else:
        methods, shapes = (law.cdf, law.sf, law.ppf), (*shapes, 0.0, scale)
    return Law(*(lambda x, method=method: _threaded(method, x, *shapes) for method in methods))  # type: ignore[misc]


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
        *(
            lambda x, first=first, second=second: np.where(chosen, first(x), second(x))  # type: ignore[misc]
            for first, second in zip(law, other, strict=True)
        )
    )
