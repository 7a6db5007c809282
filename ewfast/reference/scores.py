"""One-step predictive log densities, with the parameters plugged in or integrated out."""

from typing import Any, Unpack

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats
from scipy.special import gammaln, xlogy

from .estimators import Options, observations, predict
from .families import FREE_VARIANCE, SHARES, STATISTIC, Array, params

_CONJUGATE = (*SHARES, "poisson", "gaussian_mean", "gaussian_variance", "exponential", "pareto")


def score(
    y: ArrayLike, family: str, *, integrated: bool = False, **options: Unpack[Options]
) -> Array:
    """The one-step predictive log density of each step, times its weight, constants included.

    A step that is missing or has no prediction is NaN. An observation that the prediction rules
    out scores −∞, and one that hits the point mass of a continuous family scores +∞.
    ``multinomial`` conditions on its total. With α = 1, the start is NaN too, until a prediction
    from data is off the edge of the mean space or has a finite integrated score.

    ``integrated`` averages the density over the conjugate law θ ∝ exp Q(θ), of size ν and total
    m = νμ, instead of plugging in θ. A total of counts is at least ½, or 1/k with k categories.
    The score is NaN where ν is 0.
    """
    if integrated and family not in _CONJUGATE:
        raise ValueError(f"{family} has no closed-form integrated score")
    state, size = predict(y, family, **options)
    rows, n, w, observed = observations(y, family, options.get("exposure"), options.get("weights"))
    constant = options.get("constant")
    if family in ("bernoulli", "binomial"):  # 1 − p from the failures, where it keeps its digits
        swapped, anchor = options.copy(), options.get("anchor")
        swapped["anchor"] = None if anchor is None else 1 - np.asarray(anchor)
        state = np.hstack([state, predict(n - rows[:, 0], family, **swapped).state])
    per_step, begun = np.full(len(rows), np.nan), options.get("data_weight", 1) < 1
    for t in observed[~np.isnan(state[observed]).any(axis=1)]:
        inside = _is_inside(family, state[t], constant)
        if integrated:
            value = _integrated(family, rows[t], n[t], state[t], size[t], constant)
            inside |= bool(np.isfinite(value))
        begun |= inside and t > observed[0]
        if begun or inside:
            per_step[t] = (
                value if integrated else _plug_in(family, rows[t], n[t], state[t], constant)
            )
    return w * per_step


def _is_inside(family: str, mu: Array, constant: Any) -> bool:
    """Whether the state is off the edge of the mean space."""
    if family in SHARES:
        return bool(np.all(mu > 0))
    if family in FREE_VARIANCE:
        covariance = params("multivariate_gaussian", mu)["covariance"]
        sd = np.sqrt(np.diag(covariance))
        return bool(sd.all() and np.linalg.eigvalsh(covariance / np.outer(sd, sd))[0] > 1e-12)
    if family in ("gamma", "beta", "dirichlet", "von_mises"):
        return not any(np.isinf(value).any() for value in params(family, mu, constant).values())
    return family == "gaussian_mean" or bool(mu[0] > 0)


def _shares(family: str, row: Array, n: float, mu: Array) -> tuple[Array, Array, float]:
    """Restate a row as multinomial: counts, shares and log(n! / Π counts!)."""
    if family == "categorical":
        row = (row == np.arange(len(mu))).astype(float)
    elif family != "multinomial":
        row = np.append(row, n - row)
    return row, mu, gammaln(n + 1) - gammaln(row + 1).sum()


def _negative_binomial(y: float, size: float, mean: float) -> float:
    ways = gammaln(y + size) - gammaln(size) - gammaln(y + 1)
    return ways - size * np.log1p(mean / size) + xlogy(y, mean / (size + mean))


def _plug_in(family: str, row: Array, n: float, mu: Array, constant: Any) -> float:
    """log p(row) under the law of size n whose state is mu."""
    y, p = row[0], params(family, mu, constant)
    if family in SHARES:
        counts, shares, ways = _shares(family, row, n, mu)
        return ways + xlogy(counts, shares).sum()
    if family == "poisson":
        return xlogy(y, n * p["rate"]) - n * p["rate"] - gammaln(y + 1)
    if family == "negative_binomial":
        return _negative_binomial(y, n * constant, n * p["mean"])

    spreads = [p[name] for name in ("variance", "sigma", "covariance") if name in p]
    if any(np.isinf(v).any() for v in p.values()) or any(not np.any(v) for v in spreads):
        h = STATISTIC[family](row[None], constant)[0]
        return np.inf if np.array_equal(h, mu[: len(h)]) else -np.inf

    match family:
        case "gaussian_mean":
            return stats.norm.logpdf(y, p["mean"], np.sqrt(constant or 1.0))
        case "gaussian_variance" | "gaussian":
            return stats.norm.logpdf(y, p.get("mean", 0.0), np.sqrt(p["variance"]))
        case "multivariate_gaussian":
            # Standardised, so that the rank does not depend on the components' units.
            sd = np.sqrt(np.diag(p["covariance"]))
            sd = np.where(sd > 0, sd, 1.0)
            correlation = p["covariance"] / np.outer(sd, sd)
            law = stats.multivariate_normal(cov=correlation, allow_singular=True)
            value = law.logpdf((row - p["mean"]) / sd) - np.log(sd).sum()
            return np.inf if law.cov_object.rank < len(row) and value > -np.inf else value
        case "lognormal":
            return stats.norm.logpdf(np.log(y), p["mu"], p["sigma"]) - np.log(y)
        case "exponential":
            return stats.expon.logpdf(y, scale=1 / p["rate"])
        case "pareto":
            return stats.expon.logpdf(np.log(y / (constant or 1)), scale=1 / p["shape"]) - np.log(y)
        case "gamma":
            return stats.gamma.logpdf(y, p["shape"], scale=1 / p["rate"])
        case "beta":
            return stats.beta.logpdf(y, p["a"], p["b"])
        case "dirichlet":
            return stats.dirichlet.logpdf(row / row.sum(), p["concentration"])
        case _:
            return stats.vonmises.logpdf(y - np.arctan2(mu[1], mu[0]), p["concentration"])


def _integrated(family: str, row: Array, n: float, mu: Array, nu: float, constant: Any) -> float:
    """log ∫ p(row | θ) π(θ) dθ, where π(θ) ∝ exp(θ·m − ν ψ(θ)) and m = νμ."""
    if nu < np.finfo(float).tiny:
        return np.nan
    if family in SHARES:  # p ~ Dirichlet(m), or Beta(m, ν − m)
        counts, shares, ways = _shares(family, row, n, mu)
        alphas = np.maximum(nu * shares, 1 / len(shares))
        rising = gammaln(alphas + counts) - gammaln(alphas)
        return ways + rising.sum() - (gammaln(alphas.sum() + n) - gammaln(alphas.sum()))
    y, m = row[0], nu * mu[0]
    if m == 0 and family not in ("poisson", "gaussian_mean"):  # the limit is a point mass
        return _plug_in(family, row, n, mu, constant)
    match family:
        case "poisson":  # rate ~ Gamma(m, ν)
            return _negative_binomial(y, max(m, 0.5), n * max(m, 0.5) / nu)
        case "gaussian_mean":  # mean ~ Normal(μ, σ²/ν)
            return stats.norm.logpdf(y, mu[0], np.sqrt(constant or 1.0) * np.sqrt(1 + 1 / nu))
        case "gaussian_variance":  # 1/variance ~ Gamma(ν/2 + 1, m/2)
            return stats.t.logpdf(y, nu + 2, scale=np.sqrt(m / (nu + 2)))
        case "exponential":  # rate ~ Gamma(ν + 1, m)
            return stats.lomax.logpdf(y, nu + 1, scale=m)
        case _:  # pareto, where log(y/scale) is exponential
            return stats.lomax.logpdf(np.log(y / (constant or 1.0)), nu + 1, scale=m) - np.log(y)
