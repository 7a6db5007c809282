"""Each family's statistic, and its usual parameters as functions of the expected statistic."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import optimize
from scipy.special import digamma, i0e, i1e

Array = NDArray[np.float64]

# h(y) for y of shape (T, k). The free-variance families list only the part that is averaged.
STATISTIC: dict[str, Callable[[Array, Any], Any]] = {
    "bernoulli": lambda y, c: y,
    "binomial": lambda y, c: y,
    "poisson": lambda y, c: y,
    "negative_binomial": lambda y, c: y,
    "categorical": lambda y, c: 1.0 * (y == np.arange(c)),
    "multinomial": lambda y, c: y,
    "gaussian_mean": lambda y, c: y,
    "gaussian_variance": lambda y, c: y**2,
    "gaussian": lambda y, c: y,
    "multivariate_gaussian": lambda y, c: y,
    "exponential": lambda y, c: y,
    "gamma": lambda y, c: np.hstack([np.log(y), y]),
    "lognormal": lambda y, c: np.log(y),
    "pareto": lambda y, c: np.log(y / (c or 1.0)),
    "beta": lambda y, c: np.hstack([np.log(y), np.log1p(-y)]),
    "dirichlet": lambda y, c: np.log(y / y.sum(axis=1, keepdims=True)),
    "von_mises": lambda y, c: np.hstack([np.cos(y), np.sin(y)]),
}
FREE_VARIANCE = ("gaussian", "lognormal", "multivariate_gaussian")
TAKES_EXPOSURE = ("bernoulli", "binomial", "poisson", "negative_binomial")
SHARES = ("bernoulli", "binomial", "categorical", "multinomial")
# Closer than this to the edge of the mean space, rounding alone would decide a solve.
_EDGE = 1e-14


def _root(f: Callable[[float], float]) -> float:
    """The x > 0 at which f goes from positive to negative."""
    low, high = 0.5, 2.0
    while f(low) < 0:
        low, high = low / 4, low
    while f(high) > 0:
        low, high = high, high * 4
    return float(optimize.brentq(f, low, high, xtol=1e-320, rtol=1e-15, maxiter=500))


def _concentration(mean_log: Array) -> Array:
    """Solve digamma(c_i) − digamma(Σc) = E[log y_i], as a search over the total Σc."""
    if np.isnan(mean_log).any():
        return np.full_like(mean_log, np.nan)
    if 1 - np.exp(mean_log).sum() < _EDGE:
        return np.full_like(mean_log, np.inf)

    def inverse_digamma(value: float) -> float:
        return _root(lambda c: value - digamma(c))

    def parts(total: float) -> Array:
        return np.array([inverse_digamma(digamma(total) + m) for m in mean_log])

    return parts(_root(lambda total: parts(total).sum() / total - 1))


@np.errstate(divide="ignore")
def params(family: str, state_row: ArrayLike, constant: float | None = None) -> dict[str, Any]:
    """The usual parameters of the law with this state; their limits on the edge of the mean space.

    ``gamma`` solves log(shape) − digamma(shape) = log E[y] − E[log y]; ``beta`` and ``dirichlet``
    solve digamma(c_i) − digamma(Σc) = E[log y_i]; ``von_mises`` solves I₁(κ)/I₀(κ) = |E[h]|.
    No parameter depends on ``constant``, which has already entered the state where it matters.
    """
    mu = np.atleast_1d(np.asarray(state_row, float))
    match family:
        case "bernoulli" | "binomial":
            return {"p": mu[0]}
        case "categorical" | "multinomial":
            return {"p": mu}
        case "poisson":
            return {"rate": mu[0]}
        case "negative_binomial" | "gaussian_mean":
            return {"mean": mu[0]}
        case "gaussian_variance":
            return {"variance": mu[0]}
        case "gaussian":
            return {"mean": mu[0], "variance": mu[1]}
        case "multivariate_gaussian":
            k = int(np.sqrt(len(mu)))
            return {"mean": mu[:k], "covariance": mu[k:].reshape(k, k)}
        case "lognormal":
            return {"mu": mu[0], "sigma": np.sqrt(mu[1])}
        case "exponential":
            return {"rate": 1 / mu[0]}
        case "pareto":
            return {"shape": 1 / mu[0]}
        case "gamma":
            gap = np.log(mu[1]) - mu[0]
            if gap > _EDGE * max(1, abs(mu[0])):
                shape = _root(lambda s: np.log(s) - digamma(s) - gap)
            else:
                shape = np.nan if np.isnan(gap) else np.inf
            return {"shape": shape, "rate": shape / mu[1]}
        case "beta":
            return dict(zip("ab", _concentration(mu), strict=True))
        case "dirichlet":
            return {"concentration": _concentration(mu)}
        case "von_mises":
            resultant = np.hypot(*mu)
            if resultant == 0:
                return {"direction": np.nan, "concentration": 0.0}
            if resultant < 1 - _EDGE:
                kappa = _root(lambda c: resultant - i1e(c) / i0e(c))
            else:
                kappa = np.nan if np.isnan(resultant) else np.inf
            return {"direction": np.arctan2(mu[1], mu[0]), "concentration": kappa}
    raise ValueError(f"unknown family {family!r}")
