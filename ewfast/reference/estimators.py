"""The filter, the predictor and the smoother of one series.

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

from typing import NamedTuple, NotRequired, TypedDict, Unpack

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import expit

from .families import FREE_VARIANCE, STATISTIC, TAKES_EXPOSURE, Array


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


def observations(
    y: ArrayLike, family: str, exposure: ArrayLike | None, weights: ArrayLike | None
) -> tuple[Array, Array, Array, NDArray[np.intp]]:
    """Return y as (T, k), each row's size before weighting, its weight, and the observed steps."""
    rows: Array = np.ma.asarray(y, float).filled(np.nan)
    rows = rows[:, None] if rows.ndim == 1 else rows
    if np.isinf(rows).any():
        raise ValueError(f"y is infinite at position {np.argwhere(np.isinf(rows))[0, 0]}")
    if exposure is not None and (weights is not None or family not in TAKES_EXPOSURE):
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
    rows, n, w, observed = observations(y, family, exposure, weights)
    length = len(rows)
    known = _per_step(exposure, np.nan, length)
    clock = _per_step(times, np.arange(length), length)
    if not np.all(np.diff(clock) >= 0):
        raise ValueError("times must not decrease")

    x = STATISTIC[family](rows[observed], constant) / n[observed, None]
    n = np.where(np.isin(np.arange(length), observed), n * w, 0)
    k = x.shape[1]
    width = k + k * k if family in FREE_VARIANCE else k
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
        if family in FREE_VARIANCE:
            deviation = points - centre - shift
            between = ((share * deviation.T) @ deviation).ravel()
            state[t, k:] = between + (anchor_share * a[k:] if anchored else 0)
    return Estimate(state, size)
