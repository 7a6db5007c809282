"""Laws of counts at any scale. A chance p comes with its `rest`, 1 − p."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from .incomplete import beta_below, gamma_above, gamma_below
from .laws import Law, at_most, count_law, either, special
from .roots import reaches

_LONGEST_WALK = 10_000
_LARGEST_WALKED_PRIOR = 1e7  # beyond it, the first mass is a difference that cancels
_NODES = np.linspace(-3.2, 3.2, 65)


def poisson(mean: Any) -> Law:
    return count_law(
        lambda k, mean: gamma_above(k + 1, mean),
        lambda k, mean: gamma_below(k + 1, mean),
        lambda mean: (mean, mean, 1 / np.sqrt(mean)),
        mean,
    )


def negative_binomial(size: Any, mean: Any) -> Law:
    def moments(size: Any, mean: Any) -> tuple[Any, Any, Any]:
        variance = mean * (1 + mean / size)
        return mean + 0 * size, variance, (1 + 2 * mean / size) / np.sqrt(variance)

    return count_law(
        lambda k, size, mean: beta_below(size, k + 1, size / (size + mean), mean / (size + mean)),
        lambda k, size, mean: beta_below(k + 1, size, mean / (size + mean), size / (size + mean)),
        moments,
        size,
        mean,
    )


def _whole(n: Any) -> np.ndarray:
    return np.where(n == np.floor(n), n, np.nan)


def binomial(n: Any, p: Any, rest: Any) -> Law:
    def cdf(k: Any, n: Any, p: Any, rest: Any) -> np.ndarray:
        return np.where(k >= n, 1 + 0 * p, beta_below(n - k, k + 1, rest, p))

    def sf(k: Any, n: Any, p: Any, rest: Any) -> np.ndarray:
        return np.where(k >= n, 0 * p, beta_below(k + 1, n - k, p, rest))

    def moments(n: Any, p: Any, rest: Any) -> tuple[Any, Any, Any]:
        variance = n * p * rest
        return n * p, variance, (rest - p) / np.sqrt(variance)

    return at_most(count_law(cdf, sf, moments, _whole(n), p, rest), n)


def bernoulli(p: Any, rest: Any) -> Law:
    return Law(
        lambda y: np.where(y < 1, rest, 1) * (y >= 0) + 0 * (p + np.sign(y)),
        lambda y: np.where(y < 0, 1, p) * (y < 1) + 0 * (p + np.sign(y)),
        lambda q: ~reaches(q, lambda p, rest: rest, lambda p, rest: p, p, rest) + 0 * p,
    )


def beta_binomial(n: Any, a: Any, b: Any) -> Law:
    n, a, b = np.broadcast_arrays(_whole(n) + 0 * (a + b), np.float64(a), np.float64(b))
    far = (n > _LONGEST_WALK) | ((a + b > _LARGEST_WALKED_PRIOR) & (n == n))
    walked = _walked(np.where(far, np.nan, n), a, b)
    return either(far, _integrated(np.where(far, n, np.nan), a, b), walked) if far.any() else walked


def _walked(n: np.ndarray, a: np.ndarray, b: np.ndarray) -> Law:
    """By adding up the masses, for all elements at once. SciPy loops over them in Python."""
    proper = n == n

    def masses(a: Any, b: Any) -> Iterator[tuple[int, np.ndarray]]:
        log_mass = special().betaln(a, n + b) - special().betaln(a, b)
        for k in range(int(n.max(initial=0, where=proper)) + 1):
            yield k, np.where(k <= n, np.exp(log_mass), 0)
            log_mass = log_mass + np.log((n - k) * (k + a) / ((k + 1) * (n - k - 1 + b)))

    def chance(y: Any, side: Any) -> np.ndarray:
        total = sum(mass * side(k, y) for k, mass in masses(a, b))
        return np.where(proper & (y == y), np.minimum(total, 1), np.nan)

    def quantile(q: Any) -> np.ndarray:
        upper = q > 0.5  # then it walks down, to add up the smaller tail
        bound = np.where(upper, (1 - q) * (1 + 1e-13), q * (1 - 1e-13))
        passed = total = np.zeros(n.shape)
        for _, mass in masses(np.where(upper, b, a), np.where(upper, a, b)):
            total = total + mass
            passed = passed + (total < bound)
        return np.where(upper, n - passed, passed + 0 * n)

    return Law(lambda y: chance(y, np.less_equal), lambda y: chance(y, np.greater), quantile)


def _one_below_other(a: Any, b: Any, c: Any, d: Any) -> np.ndarray:
    """P(Beta(a, b) < Beta(c, d)), by the trapezoid rule over the logit of the narrower one."""
    swapped = 1 / a + 1 / b < 1 / c + 1 / d  # then compare one minus each
    a, b, c, d = (np.where(swapped, x, y) for x, y in ((d, a), (c, b), (b, c), (a, d)))
    p, rest, width = c / (c + d), d / (c + d), 3 * np.sqrt(1 / c + 1 / d)
    # A small chance comes from where the product of the two densities peaks.
    peak = np.maximum(np.log1p(a / c) - np.log1p(b / d), 0)

    def density(offset: Any) -> np.ndarray:
        left, right = np.log1p(rest * np.expm1(-offset)), np.log1p(p * np.expm1(offset))
        return np.exp(-c * left - d * right)

    total = mass = np.zeros(a.shape)
    for node in _NODES:
        offset = width * np.sinh(node)
        odds = c / d * np.exp(peak + offset)
        below = beta_below(a, b, odds / (1 + odds), 1 / (1 + odds))
        total = total + np.cosh(node) * density(peak + offset) * below
        mass = mass + np.cosh(node) * density(offset)
    return np.minimum(total / mass, 1)


def _integrated(n: np.ndarray, a: np.ndarray, b: np.ndarray) -> Law:
    """At a cost that hardly grows with n.

    Y ≤ k if the chance of success is below the (k + 1)th smallest of n uniform numbers, which is
    Beta(k + 1, n − k).
    """

    def cdf(k: Any, n: Any, a: Any, b: Any) -> np.ndarray:
        return np.where(k >= n, 1, _one_below_other(a, b, k + 1, n - k))

    def sf(k: Any, n: Any, a: Any, b: Any) -> np.ndarray:
        return np.where(k >= n, 0, _one_below_other(b, a, n - k, k + 1))

    def moments(n: Any, a: Any, b: Any) -> tuple[Any, Any, Any]:
        total = a + b
        variance = n * (a / total) * (b / total) * ((total + n) / (total + 1))
        third = (b - a) / total * (total + 2 * n) / (total + 2)
        return n * (a / total), variance, third / np.sqrt(variance)

    return at_most(count_law(cdf, sf, moments, n, a, b), n)


def labels(p: np.ndarray) -> Law:
    """Of the labels 0 to k − 1, whose chances lie on a last axis."""
    p, each = p.astype(np.float64), np.arange(p.shape[-1])

    def chance(y: Any, side: Any) -> np.ndarray:
        total = (p * side(each, y[..., None])).sum(axis=-1)
        return np.where(y == y, np.minimum(total, 1), np.nan)

    def quantile(q: Any) -> np.ndarray:
        below, above = p.cumsum(axis=-1)[..., :-1], p[..., ::-1].cumsum(axis=-1)[..., -2::-1]
        enough = reaches(q, lambda below, _: below, lambda _, above: above, below, above)
        return (~enough).sum(axis=-1) + 0 * p[..., 0]

    return Law(lambda y: chance(y, np.less_equal), lambda y: chance(y, np.greater), quantile)
