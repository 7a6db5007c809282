"""The panel's prior, estimated from a sample of its series. `posterior` has the notation.

Each round takes one scoring step for every series, and under their quadratic likelihoods moves the
prior's mean by Newton's method and its variances by MacKay's fixed point:

    mean += (Σ T H)⁻¹ Σ u,    V_k ← V_k Σ u_k² / Σ (T H)_kk,    u = T (g + H d)

The mean has a prior of its own, so one series alone still gets a sensible fit. For an effect, that
prior's variance is estimated in the same way, and so an effect that the panel lacks shrinks to 0.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from .objective import Objective
from .posterior import Modes, shrinkage, times
from .series import Series

_LONGEST_STEP = 0.7
_ROUNDS = 4, 25  # of the first part of the search, before any effect is shrunk by its evidence
_LAST_ROUNDS = 3
_FEW = 0.05  # the series' worth of belief in the usual variance, for a small panel


class Prior(NamedTuple):
    """Each field has a number for each of ψ."""

    mean: np.ndarray
    variance: np.ndarray
    doubt: np.ndarray  # the covariance of the mean


class Beliefs(NamedTuple):
    """What is thought of the prior before any data."""

    mean: np.ndarray
    doubt: np.ndarray  # the variance of that mean; 0 if it is not to be estimated
    least: np.ndarray  # the range of the prior's variance
    most: np.ndarray
    ties: np.ndarray  # those with one number here share their variances


def _pooled(ties: np.ndarray, top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    return ((np.bincount(ties, top) + 1e-300) / (np.bincount(ties, bottom) + 1e-300))[ties]


class PriorSearch:
    """The sample's ψ are their `offsets`, plus `mean`, plus `deviations`."""

    def __init__(
        self,
        objective: Objective,
        sample: Series,
        fixed: np.ndarray,
        offsets: np.ndarray,
        beliefs: Beliefs,
        mean: np.ndarray,
        deviations: np.ndarray,
    ) -> None:
        self._objective, self._sample, self._fixed = objective, sample, fixed
        self._offsets, self._beliefs = offsets, beliefs
        self.mean, self.deviations = mean, deviations
        self._is_effect = np.arange(len(mean)) < objective.n_effects
        self._usual = np.where(self._is_effect, 0.01, 0.25)
        self._least, self._most = beliefs.least.copy(), beliefs.most.copy()
        self.variance = np.maximum(self._usual, deviations.var(axis=0)).clip(
            self._least, self._most
        )
        self._wary = beliefs.doubt + (beliefs.doubt > 0) * self._is_effect * mean**2
        self._radius, self._shift = np.full(len(mean), _LONGEST_STEP), np.zeros(len(mean))
        self._reach, self._step = np.ones(len(fixed)), np.zeros(deviations.shape)

    def run(
        self, doubtful: Sequence[slice], tolerance: float, advance: Callable[[], object]
    ) -> Prior:
        """Until a round gains less than `tolerance` per series. Each run of `doubtful` effects is
        then dropped, unless the data call for it.
        """
        for number in range(_ROUNDS[1]):
            gain = self._round()
            advance()
            if number + 1 >= _ROUNDS[0] and gain < tolerance * len(self._fixed):
                break
        for term in doubtful:
            if not self._is_called_for(term):
                self._wary[term] = self._least[term] = self._most[term] = 0.0
                self.variance[term] = self.mean[term] = self.deviations[:, term] = 0.0
        for _ in range(_LAST_ROUNDS):
            self._shrink_effects()
            self._round()
            advance()
        return Prior(self.mean, self.variance, self._doubt)

    def _round(self) -> float:
        """Returns what the move of the mean should gain."""
        psi, everyone = self._offsets + self.mean + self.deviations, np.arange(len(self._fixed))
        moving = self._wary + self._most > 0
        _, gradient, information = self._objective.at(
            self._sample, everyone, self._fixed, psi, moving
        )
        shrunk = shrinkage(information, self.variance)
        marginal = shrunk @ information
        scores = times(shrunk, gradient + times(information, self.deviations))
        curvature = marginal.sum(axis=0)
        self._move_mean(scores.sum(axis=0), curvature)
        self._scores, self._precisions = (
            scores - marginal @ self._shift,
            np.einsum("nii->ni", marginal),
        )
        deviations = self.variance * self._scores
        self._move_series(deviations - self.deviations, information)
        squares, shares = (deviations**2).sum(axis=0), self.variance * np.diag(curvature)
        found = _pooled(self._beliefs.ties, squares + _FEW * self._usual, shares + _FEW)
        self._used = self.variance
        self.variance = found.clip(self.variance / 4, self.variance * 4).clip(
            self._least, self._most
        )
        return 0.5 * self._shift @ curvature @ self._shift

    def _move_mean(self, score: np.ndarray, curvature: np.ndarray) -> None:
        """There is no line search. A coordinate that overshoots, and so turns back, slows down."""
        usual = self._beliefs.mean
        self._doubt = self._wary[:, None] * shrinkage(curvature[None], self._wary)[0]
        shift = usual + self._doubt @ (score + curvature @ (self.mean - usual)) - self.mean
        radius = np.where(shift * self._shift < 0, self._radius / 2, 1.3 * self._radius)
        self._radius = radius.clip(0, _LONGEST_STEP)
        self._shift = shift.clip(-self._radius, self._radius)
        self.mean = self.mean + self._shift

    def _move_series(self, step: np.ndarray, information: np.ndarray) -> None:
        """So does a series."""
        turned = (times(information, step) * self._step).sum(axis=1) < 0
        self._reach = np.where(turned, 0.6 * self._reach, np.minimum(1.3 * self._reach, 1))
        self._step = step * (self._reach / np.maximum(abs(step).max(axis=1, initial=0), 1))[:, None]
        self.deviations = self.deviations + self._step

    def _shrink_effects(self) -> None:
        free = self._is_effect & (self._wary > 0)
        shares = 1 - np.diag(self._doubt) / np.where(free, self._wary, np.inf)
        found = _pooled(self._beliefs.ties, self.mean**2, shares)
        self._wary = np.where(free, found.clip(1e-8, 100), self._wary)

    def _is_called_for(self, term: slice) -> bool:
        """Whether these k effects raise the marginal likelihood more than k fitted numbers might.

        A series measures an effect as mean + u/h, with the variance 1/h, of which V is the prior's.
        """
        mean, scores, precision = self.mean[term], self._scores[:, term], self._precisions[:, term]
        precision = precision.clip(1e-12)
        noise = (1 - self._used[term] * precision).clip(1e-3)  # its share of that variance
        against_none = (mean * precision + scores) ** 2 / (precision * noise)
        gain = 0.5 * (against_none - scores**2 / precision + np.log(noise)).sum()
        return bool(gain > len(mean) / 2 + np.sqrt(len(mean)) + 2)


def group_means(
    modes: Modes, variance: np.ndarray, codes: np.ndarray, n_groups: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each group's deviation from the prior's mean, and the variance that is left within groups.

    The `modes` were found with this `variance`. A series measures its deviation as z, with the
    noise s². z has the variance s² + W about its group's mean, and those means have the variance B.
    Both are found by the same fixed point.
    """
    information = modes.information.clip(1e-12)
    z, noise = modes.score / information, (1 / information - variance).clip(1e-12)
    within, between = variance / 2 + 1e-12, variance / 2 + 1e-12

    def by_group(values: np.ndarray) -> np.ndarray:
        return np.stack([np.bincount(codes, x, n_groups) for x in values.T], axis=1)

    for _ in range(20):
        weights = 1 / (noise + within)
        total = by_group(weights)
        doubt = 1 / (total + 1 / between)
        means = doubt * by_group(weights * z)
        between = ((means**2).sum(axis=0) / (doubt * total).sum(axis=0)).clip(1e-12)
        shares = (weights * (1 - weights * doubt[codes])).sum(axis=0)
        within = (within * ((weights * (z - means[codes])) ** 2).sum(axis=0) / shares).clip(1e-12)
        within = np.minimum(within, variance + 1e-12)
    return means * (variance > 0), np.maximum(within, variance / 100) * (variance > 0)
