"""Laws of counts at any scale. SciPy's give NaN or do not return once counts are huge."""

from typing import Any

import numpy as np

from .laws import Law, either, scipy_law, special

_HUGE_MEAN, _HUGE_VARIANCE = 1e8, 1e7
_LONGEST_WALK = 10_000
_LARGEST_WALKED_PRIOR = 1e7  # beyond it, the first mass is a difference that cancels
_NODES = np.linspace(-3.2, 3.2, 65)


def _at_any_scale(name: str, first: Any, *rest: Any, cumulants: tuple[Any, Any, Any]) -> Law:
    """SciPy's law or, for huge counts, the rounded gamma law with the same three moments.

    `cumulants` are the mean, the variance, and the third cumulant over the variance.
    """
    mean, variance, third = cumulants
    huge = (mean > _HUGE_MEAN) & (variance > _HUGE_VARIANCE)
    if not np.any(huge):
        return scipy_law(name, first, *rest)
    deviation = np.sqrt(variance)
    smooth = scipy_law("pearson3", third / deviation, scale=deviation)
    rounded = Law(
        lambda y: np.where(y < 0, 0, smooth.cdf(np.floor(y) + 0.5 - mean)),
        lambda y: np.where(y < 0, 1, smooth.sf(np.floor(y) + 0.5 - mean)),
        lambda q: np.where(q > 0, np.maximum(np.ceil(mean + smooth.quantile(q) - 0.5), 0), 0),
    )
    return either(huge, rounded, scipy_law(name, np.where(huge, np.nan, first), *rest))


def poisson(mean: Any) -> Law:
    return _at_any_scale("poisson", mean, cumulants=(mean, mean, 1.0))


def negative_binomial(size: Any, mean: Any) -> Law:
    odds = mean / size
    cumulants = mean, mean * (1 + odds), 1 + 2 * odds
    plain = (size > 0) & (odds < 1e-8)  # SciPy's chance of success would round the mean away
    law = _at_any_scale(
        "nbinom", np.where(plain, np.nan, size), 1 / (1 + odds), cumulants=cumulants
    )
    return either(plain, poisson(np.where(plain, mean, np.nan)), law) if np.any(plain) else law


def binomial(n: Any, p: Any) -> Law:
    law = _at_any_scale("binom", n, p, cumulants=(n * p, n * p * (1 - p), 1 - 2 * p))
    return law._replace(quantile=lambda q: np.minimum(law.quantile(q), n))


def beta_binomial(n: Any, a: Any, b: Any) -> Law:
    n = np.where((a > 0) & (b > 0) & (n == np.floor(n)), n, np.nan)
    n, a, b = np.broadcast_arrays(n, *(np.asarray(x, np.float64) for x in (a, b)))
    far = (n > _LONGEST_WALK) | ((a + b > _LARGEST_WALKED_PRIOR) & (n == n))
    walked = _walked(np.where(far, np.nan, n), a, b)
    return either(far, _integrated(np.where(far, n, np.nan), a, b), walked) if far.any() else walked


def _walked(n: np.ndarray, a: np.ndarray, b: np.ndarray) -> Law:
    """SciPy's loops over elements in Python. This one walks up all supports at once."""
    proper = n == n

    def masses() -> Any:
        log_mass = special().betaln(a, n + b) - special().betaln(a, b)
        for k in range(int(n.max(initial=0, where=proper)) + 1):
            yield k, np.where(k <= n, np.exp(log_mass), 0)
            log_mass = log_mass + np.log((n - k) * (k + a) / ((k + 1) * (n - k - 1 + b)))

    def chance(y: Any, side: Any) -> np.ndarray:
        total = sum(mass * side(k, y) for k, mass in masses())
        return np.where(proper & (y == y), np.minimum(total, 1), np.nan)

    def quantile(q: Any) -> np.ndarray:
        below = total = np.zeros(n.shape)
        for _, mass in masses():
            total = total + mass
            below = below + (total < q - 1e-13)
        return np.where(proper, n if q == 1 else np.minimum(below, n), np.nan)

    return Law(lambda y: chance(y, np.less_equal), lambda y: chance(y, np.greater), quantile)


def _beta_below(a: Any, b: Any, c: Any, d: Any) -> np.ndarray:
    """P(Beta(a, b) < Beta(c, d)), by the trapezoid rule over the logit of the narrower one."""
    swapped = 1 / a + 1 / b < 1 / c + 1 / d  # then compare one minus each
    a, b, c, d = (np.where(swapped, x, y) for x, y in ((d, a), (c, b), (b, c), (a, d)))
    total = mass = np.zeros(a.shape)
    for node in _NODES:
        offset = 3 * np.sinh(node) * np.sqrt(1 / c + 1 / d)
        left, right = (np.log1p(x / (c + d) * np.expm1(t)) for x, t in ((d, -offset), (c, offset)))
        weight = np.cosh(node) * np.exp(-c * left - d * right)
        total = total + weight * special().betainc(a, b, c / (c + d * np.exp(-offset)))
        mass = mass + weight
    return total / mass


def _integrated(n: np.ndarray, a: np.ndarray, b: np.ndarray) -> Law:
    """At a cost that hardly grows with n: Y ≤ k if its chance is below uniform number k + 1."""

    def at_most(k: Any, a: Any, b: Any) -> np.ndarray:
        inner = np.clip(k, 0, n - 1)
        return np.where(k < 0, 0, np.where(k >= n, 1, _beta_below(a, b, inner + 1, n - inner)))

    def quantile(q: Any) -> np.ndarray:
        if q in (0, 1):
            return n * q
        mean = n * (a / (a + b))
        variance = mean * (b / (a + b)) * ((a + b + n) / (a + b + 1))
        # Cantelli's inequality brackets it.
        low = np.maximum(np.floor(mean - np.sqrt(variance * (1 - q) / q)), 0) - 1
        high = np.minimum(np.ceil(mean + np.sqrt(variance * q / (1 - q))), n)
        while ((middle := np.floor((low + high) / 2)) > low).any(where=middle < high):
            enough = at_most(middle, a, b) >= q - 1e-13
            low, high = np.where(enough, low, middle), np.where(enough, middle, high)
        return high

    return Law(
        lambda y: at_most(np.floor(y), a, b), lambda y: at_most(n - 1 - np.floor(y), b, a), quantile
    )
