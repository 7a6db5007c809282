"""A slow, direct implementation for one series: the oracle that the kernels are tested against.

A family has log density ``θ·h(y) − n ψ(θ) + log b(y, n)``. With λ = ``discount``,
α = ``data_weight`` and a = ``anchor``, the estimate for step t sees a set S of observations and
maximises ::

    Q(θ) = α Σ_S λ^|t−j| (θ·h_j − n_j ψ(θ)) + (1−α) Σ_R λ^|t−j| n_j (θ·a − ψ(θ))

where R is every step from min(first of S, t) to max(last of S, t), observed or not. So ::

    H = Σ_S λ^|t−j| h_j      N = Σ_S λ^|t−j| n_j      A = Σ_R λ^|t−j| n_j
    ν = α N + (1−α) A        μ = ψ'(θ) = (α H + (1−α) A a) / ν

If S is empty, μ is the anchor (NaN without one) and ν = (1−α) n_t.

With α < 1, gaps change μ but not ν. At a missing step the filter moves to the step's prediction ::

    a + ρ (m − a)      ρ = λA / (λA + (1−α) n)

where m and A are the filter's μ and A of the step before. A predictor applies the same formula to
the filter at t − ``steps``, with all the unseen steps in place of n. The smoother joins a filter
from each side; see ``_joined``. On complete data all three are the maximum of Q.

Each estimate is formed afresh as a weighted mean of the observations and the anchor, in O(T²) time
in all. ``y`` has shape (T,) or (T, k), and is trusted to lie in the support.

- A step is missing if any component is NaN or its size is zero.
- ``exposure`` is n_j, for count families: y_j is a total over n_j, known in advance.
- ``weights`` count an observation w_j times: n_j = w_j and h_j = w_j h(y_j). A ``multinomial``
  row's total multiplies n_j. Neither is known in advance.
- A step outside S has n_j = its exposure. Failing that it has the size of the latest earlier step
  in S, or else of the first step in S, or else 1. The smoother's backward filter takes the next
  observation's size for μ.
- ``times`` (numbers) replaces |t−j| with elapsed time.
- ``steady_start`` adds the weight nλ/(1−λ) at the anchor, with n the size of the first
  observation, from that step on. It is that of endless earlier steps whose h was the anchor.
- ``constant`` is k for ``categorical``, r for ``negative_binomial``, the scale for ``pareto``
  (default 1) and the variance for ``gaussian_mean`` (default 1).
"""

from collections.abc import Callable
from typing import Any, NamedTuple, NotRequired, TypedDict, Unpack

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import optimize, stats
from scipy.special import digamma, expit, gammaln, i0e, i1e, xlogy

Array = NDArray[np.float64]

# h(y) for y of shape (T, k). The free-variance families list only the part that is averaged.
_STATISTIC: dict[str, Callable[[Array, Any], Any]] = {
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
_FREE_VARIANCE = ("gaussian", "lognormal", "multivariate_gaussian")
_TAKES_EXPOSURE = ("bernoulli", "binomial", "poisson", "negative_binomial")
_SHARES = ("bernoulli", "binomial", "categorical", "multinomial")
_CONJUGATE = (*_SHARES, "poisson", "gaussian_mean", "gaussian_variance", "exponential", "pareto")
# Closer than this to the edge of the mean space, rounding alone would decide a solve.
_EDGE = 1e-14


class Options(TypedDict):
    """The keyword arguments of every estimator. ``data_weight`` defaults to 1, the rest to None."""

    discount: float
    data_weight: NotRequired[float]
    anchor: NotRequired[ArrayLike | None]
    exposure: NotRequired[ArrayLike | None]
    weights: NotRequired[ArrayLike | None]
    times: NotRequired[ArrayLike | None]
    constant: NotRequired[float | None]
    steady_start: NotRequired[bool]


class Estimate(NamedTuple):
    """``state`` (T, width) is μ, which is E[h] per unit of size, and ``size`` (T,) is ν.

    For ``gaussian``, ``lognormal`` and ``multivariate_gaussian`` the state is the k means followed
    by the k × k covariance, row by row. An anchor has the same cells as a row of the state.
    """

    state: Array
    size: Array


def filter(y: ArrayLike, family: str, **options: Unpack[Options]) -> Estimate:
    """Estimate step t from the observed steps j ≤ t."""
    return _estimate(y, family, 0, **options)


def predict(y: ArrayLike, family: str, *, steps: int = 1, **options: Unpack[Options]) -> Estimate:
    """Estimate step t from the observed steps j ≤ t − ``steps``."""
    return _estimate(y, family, steps, **options)


def smooth(y: ArrayLike, family: str, **options: Unpack[Options]) -> Estimate:
    """Estimate step t from every observed step."""
    return _estimate(y, family, -np.inf, **options)


def _per_step(values: ArrayLike | None, default: ArrayLike, length: int) -> Array:
    return np.broadcast_to(np.asarray(default if values is None else values, float), length)


def _observations(
    y: ArrayLike, family: str, exposure: ArrayLike | None, weights: ArrayLike | None
) -> tuple[Array, Array, Array, NDArray[np.intp]]:
    """Return y as (T, k), each row's size before weighting, its weight, and the observed steps."""
    rows: Array = np.ma.asarray(y, float).filled(np.nan)
    rows = rows[:, None] if rows.ndim == 1 else rows
    if np.isinf(rows).any():
        raise ValueError(f"y is infinite at position {np.argwhere(np.isinf(rows))[0, 0]}")
    if exposure is not None and (weights is not None or family not in _TAKES_EXPOSURE):
        raise ValueError("exposure needs a count family, and cannot go with weights")
    n = rows.sum(axis=1) if family == "multinomial" else _per_step(exposure, 1.0, len(rows))
    w = _per_step(weights, 1.0, len(rows))
    present = ~np.isnan(rows).any(axis=1)
    if np.any(present & (np.isnan(n) | ((n == 0) & rows.any(axis=1)))):
        raise ValueError("an observed step needs an exposure, and a positive count a positive one")
    return rows, n, w, np.flatnonzero(present & (n * w > 0))


class _Filter:
    """A filter's weights, for sizes `n` that are 0 at missing steps and NaN exposures if unknown.

    Each step keeps a share of the mean, and gives the rest to its observation and to the anchor.
    """

    def __init__(
        self, n: Array, known: Array, clock: Array, discount: float, alpha: float, start: float = 0
    ) -> None:
        self.kept, self.retained = np.ones(len(n)), np.ones(len(n))
        self.to_data, self.to_anchor = np.zeros(len(n)), np.zeros(len(n))
        self.log_weight = np.full(len(n), -np.inf)
        weight = full = last = 0.0
        since = 0  # the step that last added weight. From there on, a logarithm cannot underflow.
        for t in range(len(n)):
            full *= discount ** (clock[t] - clock[max(t - 1, 0)])
            if opens := n[t] and not last:
                weight = full = start * n[t]
                since = t
            size = n[t] or (last and (last if np.isnan(known[t]) else known[t]))
            added = size if n[t] else (1 - alpha) * size
            if added:
                old = weight * discount ** (clock[t] - clock[since])
                rival, weight, since = old if n[t] else full, old + added, t
                self.kept[t], rest = rival / (rival + added), added / (rival + added)
                self.to_data[t] = rest * alpha if n[t] else 0
                self.to_anchor[t] = rest * (1 - alpha) if n[t] else rest
                self.to_anchor[t] += self.kept[t] if opens else 0
            if last and not n[t]:
                self.retained[t] = max(self.retained[t - 1] * self.kept[t], 1e-50)
            if weight:
                self.log_weight[t] = np.log(weight) + (clock[t] - clock[since]) * np.log(discount)
            full, last = full + size, n[t] or last

    def shares(self, t: int) -> Array:
        """Of each step's observation in the mean at t, and then of the anchor."""
        survives = np.append(np.cumprod(self.kept[t:0:-1])[::-1], 1)
        shares = np.zeros(len(self.kept) + 1)
        shares[: t + 1] = self.to_data[: t + 1] * survives
        shares[-1] = self.to_anchor[: t + 1] @ survives
        return shares


def _joined(ahead: _Filter, back: _Filter, t: int, observed: bool, age: float) -> Array:
    """The smoother's shares. `age` is the log discount from t to the next step.

    An observed step is in the forward filter only, and each side counts by its ν. At a missing
    step each gives its prediction, and counts by ν times the product of ρ since its observation.
    """
    u = len(back.kept) - 1 - t - observed
    if u < 0:
        return ahead.shares(t)
    first = ahead.log_weight[t] + np.log(ahead.retained[t])
    second = back.log_weight[u] + (age if observed else np.log(back.retained[u]))
    later = back.shares(u)
    later[:-1] = later[-2::-1].copy()
    return expit(first - second) * ahead.shares(t) + expit(second - first) * later


def _estimate(
    y: ArrayLike,
    family: str,
    lag: float,
    *,
    discount: float,
    data_weight: float = 1.0,
    anchor: ArrayLike | None = None,
    exposure: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    times: ArrayLike | None = None,
    constant: float | None = None,
    steady_start: bool = False,
) -> Estimate:
    """Estimate each step t from S = the observed steps j ≤ t − lag."""
    if not (0 < discount <= 1 and 0 <= data_weight <= 1):
        raise ValueError("discount must be in (0, 1] and data_weight in [0, 1]")
    if (anchored := data_weight < 1 or steady_start) and anchor is None:
        raise ValueError("data_weight < 1 needs an anchor, and so does steady_start")
    start = steady_start * discount / max(1 - discount, 1e-12)
    rows, n, w, observed = _observations(y, family, exposure, weights)
    length = len(rows)
    known = _per_step(exposure, np.nan, length)
    clock = _per_step(times, np.arange(length), length)
    if not np.all(np.diff(clock) >= 0):
        raise ValueError("times must not decrease")

    x = _STATISTIC[family](rows[observed], constant) / n[observed, None]
    n = np.where(np.isin(np.arange(length), observed), n * w, 0)
    k = x.shape[1]
    width = k + k * k if family in _FREE_VARIANCE else k
    a = np.full(width, np.nan) if anchor is None else np.asarray(anchor, float).reshape(width)
    state = np.tile(a, (length, 1))
    size = (1 - data_weight + start * (lag >= 0)) * np.where(np.isnan(known), 1.0, known)

    ages = np.append(np.diff(clock), 0) * np.log(discount)
    ahead = _Filter(n, known, clock, discount, data_weight, start)
    back = _Filter(n[::-1], known[::-1], -clock[::-1], discount, data_weight)

    for t in range(length):
        S = observed[observed <= t - lag]
        if len(S) == 0:
            continue
        R = np.arange(min(S[0], t), max(S[-1], t) + 1)
        latest = S[np.maximum(np.searchsorted(S, R, side="right") - 1, 0)]
        decays = discount ** np.abs(clock[R] - clock[t])
        terms = decays * np.where(np.isnan(known[R]), n[latest], known[R])
        size[t] = data_weight * decays[S - R[0]] @ n[S] + (1 - data_weight) * terms.sum()
        early = start * n[S[0]] * decays[0] * (t >= S[0])
        size[t] += early
        if lag < 0:
            share = _joined(ahead, back, t, bool(n[t]), ages[t])
        else:
            share = ahead.shares(t - int(lag))
            full, unseen = terms[t - lag >= R].sum(), (1 - data_weight) * terms[t - lag < R].sum()
            if unseen > 0:
                full += early
                share *= full / (full + unseen)
                share[-1] += unseen / (full + unseen)
        points, anchor_share = x, share[-1]
        if anchored:
            share, points = np.append(share[observed], anchor_share), np.vstack([x, a[:k]])
        else:
            share = share[observed]

        # Centring on the heaviest point keeps a constant exact and cancels no large offset.
        centre = points[share.argmax()]
        shift = share @ (points - centre)
        state[t, :k] = centre + shift
        if family in _FREE_VARIANCE:
            deviation = points - centre - shift
            between = ((share * deviation.T) @ deviation).ravel()
            state[t, k:] = between + (anchor_share * a[k:] if anchored else 0)
    return Estimate(state, size)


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
    rows, n, w, observed = _observations(y, family, options.get("exposure"), options.get("weights"))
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
    if family in _SHARES:
        return bool(np.all(mu > 0))
    if family in _FREE_VARIANCE:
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
    if family in _SHARES:
        counts, shares, ways = _shares(family, row, n, mu)
        return ways + xlogy(counts, shares).sum()
    if family == "poisson":
        return xlogy(y, n * p["rate"]) - n * p["rate"] - gammaln(y + 1)
    if family == "negative_binomial":
        return _negative_binomial(y, n * constant, n * p["mean"])

    spreads = [p[name] for name in ("variance", "sigma", "covariance") if name in p]
    if any(np.isinf(v).any() for v in p.values()) or any(not np.any(v) for v in spreads):
        h = _STATISTIC[family](row[None], constant)[0]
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
    if family in _SHARES:  # p ~ Dirichlet(m), or Beta(m, ν − m)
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


def ets(
    y: ArrayLike,
    model: str,
    period: tuple[int, ...] = (),
    effect: ArrayLike = 0.0,
    damping: float = 1.0,
    trend_gain: float = 0.0,
    **p: Any,
) -> Array:
    """Table 2.1 of Hyndman et al. (2008), as weighted averages: mean, level, slope, season.

    `p` has the other gains and the starting states, by the names of `ewfast.ets.fit`. `effect` is
    xᵀβ. It adds to y or, if the model has a multiplicative part, to log y.
    """
    trend, season, effect = model[1:-1], model[-1], np.broadcast_to(effect, np.shape(y))
    alpha, level, slope = p["level_gain"], p["initial_level"], p.get("initial_trend", 0.0)
    gains, rings = p.get("season_gain", ()), p.get("initial_season", ())
    gains, rings = ([gains], [rings]) if len(period) == 1 else (gains, rings)
    rings = [list(ring) for ring in rings]
    join, remove = (np.multiply, np.divide) if season == "M" else (np.add, np.subtract)
    factor, shift = (np.exp(effect), 0.0) if "M" in model else (1.0, effect)
    rows = []
    for value in (np.asarray(y) - shift) / factor:
        carried = slope**damping if "M" in trend else damping * slope
        base = level * carried if "M" in trend else level + carried
        states = [ring.pop(0) for ring in rings]
        mean = join(base, join.reduce(states))
        value = mean if np.isnan(value) else value
        new = alpha * remove(value, join.reduce(states)) + (1 - alpha) * base
        change = new / level if "M" in trend else new - level
        level, slope = new, trend_gain / alpha * change + (1 - trend_gain / alpha) * carried
        for ring, gain, state in zip(rings, gains, states, strict=True):
            ring.append(gain * remove(value, remove(mean, state)) + (1 - gain) * state)
        rows.append((mean, level, slope, join.reduce([ring[-1] for ring in rings])))
    means, *others = np.array(rows).T
    return np.array([means * factor + shift, *others])


def ets_effects(y: Array, x: Array, model: str, **options: Any) -> tuple[Array, Array]:
    """Least squares on the one-step errors, given the gains: β for the columns of `x`, and its
    standard errors. A multiplicative model's errors are log(y / mean).

    `options` are those of `ets`. Its starting states are estimated again, with β.
    """
    states = [name for name in options if name.startswith("initial")]
    edges = np.cumsum([x.shape[1], *(np.size(options[name]) for name in states)])
    seen, link = ~np.isnan(y), np.log if "M" in model else np.asarray

    def errors(point: Array) -> Array:
        beta, *parts = np.split(point, edges[:-1])
        own: dict[str, Any] = {
            k: part.reshape(np.shape(options[k]))[()] for k, part in zip(states, parts, strict=True)
        }
        return (link(y) - link(ets(y, model, effect=x @ beta, **options | own)[0]))[seen]

    start = np.concatenate([np.zeros(x.shape[1]), *(np.ravel(options[name]) for name in states)])
    found = optimize.least_squares(errors, start, x_scale="jac")
    covariance = np.linalg.pinv(found.jac.T @ found.jac, 1e-12) * np.mean(found.fun**2)
    return found.x[: edges[0]], np.sqrt(np.diag(covariance)[: edges[0]])
