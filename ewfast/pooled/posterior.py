"""Each series' posterior mode under a Gaussian prior, by Fisher scoring.

With the gradient g and the information H at a series' deviation d from the prior's mean, and the
prior's diagonal variance V, let T = (I + H V)⁻¹. Then the mode is at the deviation V T (g + H d),
and its covariance is V T. Nothing here inverts V, so a variance of 0 ties a series to the mean.
"""

from typing import NamedTuple

import numpy as np

from .objective import Objective, Quadratic
from .series import Series

_MOST_STEPS = 80


def shrinkage(information: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """T."""
    return np.linalg.inv(information * variance + np.eye(len(variance)))


def times(matrices: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    return np.einsum("nij,nj->ni", matrices, vectors)


class Modes(NamedTuple):
    deviation: np.ndarray
    variance: np.ndarray  # of each estimate, that of the prior's mean included
    # What a series says of the prior's mean: the score T (g + H d), and the diagonal of T H.
    score: np.ndarray
    information: np.ndarray
    converged: np.ndarray
    failed: np.ndarray


def find_modes(
    objective: Objective,
    series: Series,
    fixed: np.ndarray,
    mean: np.ndarray,
    variance: np.ndarray,
    start: np.ndarray,
    tolerance: float,
    doubt: np.ndarray,
) -> Modes:
    """From the deviations `start`, until a step would gain less than `tolerance`.

    `doubt` is the covariance of the prior's mean. No series' result depends on another's.
    """
    count, width = mean.shape
    moving = variance > 0
    precision = moving / np.where(moving, variance, 1.0)
    best, trial, reach = start.copy(), start.copy(), np.ones(count)
    known = Quadratic(
        np.full(count, -np.inf), np.zeros(mean.shape), np.zeros((count, width, width))
    )
    shrunk, active = np.tile(np.eye(width), (count, 1, 1)), np.arange(count)
    for _ in range(_MOST_STEPS):
        found = objective.at(series, active, fixed[active], (mean + trial)[active], moving)
        found.loglik[:] -= 0.5 * (trial[active] ** 2 * precision).sum(axis=1)
        better = found.loglik > known.loglik[active]
        moved = active[better]
        for whole, part in zip(known, found, strict=True):
            whole[moved] = part[better]
        best[moved], shrunk[moved] = trial[moved], shrinkage(known.information[moved], variance)
        reach[active] = np.where(better, np.minimum(2 * reach[active], 1), reach[active] / 4)

        slope = known.gradient[active] - best[active] * precision
        step = variance * times(shrunk[active], slope)
        step *= (reach[active] / np.maximum(abs(step).max(axis=1, initial=0), 1))[:, None]
        trial[active] = best[active] + step
        active = active[
            (0.5 * (step * slope).sum(axis=1) > tolerance) & (known.loglik[active] > -np.inf)
        ]
        if not len(active):
            break
    score = times(shrunk, known.gradient + times(known.information, best))
    own = variance * np.einsum("nii->ni", shrunk) + ((doubt @ shrunk) * shrunk).sum(axis=1)
    information = np.einsum("nij,nji->ni", shrunk, known.information)
    converged = ~np.isin(np.arange(count), active)
    return Modes(best, own, score, information, converged, known.loglik == -np.inf)
