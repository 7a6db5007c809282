"""Quantiles from tails, over arrays. Each search drops the elements that it has settled."""

from collections.abc import Callable
from typing import Any

import numpy as np

Function = Callable[..., np.ndarray]
_MOST_STEPS = 80


def piecewise(
    cases: list[tuple[Any, Function]], otherwise: Function, *arguments: Any
) -> np.ndarray:
    """For each element, the function of the first case that holds, and no other."""
    cases = [(holds, function) for holds, function in cases if np.count_nonzero(holds)]
    if not cases or np.all(cases[0][0]):
        return np.asarray((cases[0][1] if cases else otherwise)(*arguments))
    arrays = np.broadcast_arrays(*arguments)
    result, left = np.empty(arrays[0].shape), np.ones(arrays[0].shape, bool)
    for holds, function in *cases, (True, otherwise):
        if (chosen := left & holds).any():
            result[chosen] = function(*(array[chosen] for array in arrays))
            left &= ~chosen
    return result


def reaches(q: Any, cdf: Function, sf: Function, *arguments: Any) -> np.ndarray:
    """Whether the cdf is q or more, judged in the smaller tail. Rounding does not break a tie."""
    above = q > 0.5, lambda q, *rest: (1 - q) * (1 + 1e-13) + 2.0**-54 - sf(*rest)
    return piecewise([above], lambda q, *rest: cdf(*rest) - q * (1 - 1e-13), q, *arguments) >= 0


def first_count(
    q: Any, cdf: Function, sf: Function, guess: Any, stride: Any, *shapes: Any
) -> np.ndarray:
    """The least k ≥ 0 with cdf(k, *shapes) ≥ q, or NaN where `guess` is.

    It tries the guess and its neighbours, then growing strides until k is bracketed, then halves.
    """
    arrays = np.broadcast_arrays(guess, stride, q, *shapes)
    k, stride, q, *rest = (array.ravel() for array in arrays)
    found, live = k.copy(), np.arange(k.size)
    low, high, turn = np.full(k.shape, -1.0), np.full(k.shape, np.inf), 0
    pending = np.isfinite(k)
    while pending.any():
        if not pending.all():
            kept = np.flatnonzero(pending)
            live, k, low, high, stride, q, *rest = (
                array[kept] for array in (live, k, low, high, stride, q, *rest)
            )
        enough = reaches(q, cdf, sf, k, *rest)
        low, high = np.where(enough, low, k), np.where(enough, k, high)
        found[live] = high
        step = np.ceil((k + 1) * 2.0**-52 + (np.ldexp(stride, turn - 2) if turn > 1 else 0))
        middle = np.floor(low / 2 + high / 2)
        k = np.where(enough, np.maximum(high - step, middle), np.minimum(low + step, middle))
        pending, turn = (low < k) & (k < high), turn + 1
    return found.reshape(arrays[0].shape)


def where_tail_is(
    q: Any, tail: Callable[..., tuple[Any, ...]], start: Any, low: Any, high: Any, *shapes: Any
) -> np.ndarray:
    """The t from `low` to `high` at which a rising tail is q.

    `tail` also gives the density and the slope of its logarithm. This is Halley's method on the
    tail's logarithm, with bisection where a step leaves the bracket.
    """
    arrays = np.broadcast_arrays(start, low, high, q, *shapes)
    t, low, high, q, *rest = (array.ravel() for array in arrays)
    found, live = np.empty(t.shape), np.arange(t.size)
    for _ in range(_MOST_STEPS):
        value, density, slope = tail(t, *rest)
        miss = np.log(value / q)
        low, high = np.where(miss < 0, t, low), np.where(miss < 0, high, t)
        hazard = density / value
        ahead = t - miss / np.maximum(hazard - miss * (slope - hazard) / 2, hazard / 4)
        close = (abs(miss) < 3e-4 * np.minimum(hazard, 1)) | np.isnan(miss)  # the step cubes this
        found[live] = t = np.where(close | (low < ahead) & (ahead < high), ahead, (low + high) / 2)
        if not (kept := np.flatnonzero(~close & (low < t) & (t < high))).size:
            break
        live, t, low, high, q, *rest = (array[kept] for array in (live, t, low, high, q, *rest))
    return found.reshape(arrays[0].shape)
