"""Fitted models, and what their estimates leave in doubt.

With x a path of the model as estimated, μ its mean and z₁, z₂ standard normal, step h is

    μ + widening·(x − μ) + unit·(level·z₁ + (lead + h)·drift·z₂)

before any floor. The unit is the size of one error.
"""

from typing import NamedTuple

import numpy as np

from ..jit import inline
from .recursion import MULTIPLICATIVE, Structure

NOT_BEGUN = -1  # in place of a gap: the states wait for the first observation

WIDENING, LEVEL_DOUBT, DRIFT_DOUBT, LEAD = range(4)  # the doubts of a model
NO_DOUBTS = (1.0, 0.0, 0.0, 0.0)


class Mixtures(NamedTuple):
    """For each series, models in order of falling weight. Often there is one."""

    structures: np.ndarray  # (series, members, fields of a Structure)
    rows: np.ndarray  # (series, members, places)
    sigmas: np.ndarray  # (series, members)
    doubts: np.ndarray  # (series, members, doubts)
    weights: np.ndarray  # (series, members)
    gaps: np.ndarray  # (series,): the missing steps since `rows` was current
    lowest: np.ndarray  # (series,): of the fitted data
    usual: np.ndarray  # (series,): their mean
    n_errors: np.ndarray  # (series,): if above 0, σ² is a running mean of this many squared errors
    gains: np.ndarray  # (series,): a new series' level takes this much of an error, if α is less
    floored: np.ndarray  # (series,): whether no value can be negative
    whole: np.ndarray  # (series,): whether every value so far was a whole number
    coefficients: np.ndarray  # (series, members, columns): the β of the effects
    errors: np.ndarray  # their standard errors
    effects: np.ndarray  # (series, members, steps): xᵀβ at a forecast's steps; otherwise no steps


@inline
def n_members(weights: np.ndarray) -> int:
    """Of one series: those with any weight."""
    count = 0
    while count < len(weights) and weights[count]:
        count += 1
    return count


@inline
def loadings(
    structure: Structure,
    sigma: float,
    doubts: np.ndarray,
    level: float,
    lowest: float,
    season: float,
    ahead: int,
) -> tuple[float, float]:
    """What multiplies z₁ and z₂, `ahead` steps after this `level`.

    Relative errors count from at least the `lowest` level, so that new zeros leave some doubt.
    """
    unit = sigma * abs(season) if structure.season == MULTIPLICATIVE else sigma
    if structure.error == MULTIPLICATIVE:
        unit *= max(abs(level), lowest)
    return unit * doubts[LEVEL_DOUBT], unit * doubts[DRIFT_DOUBT] * (doubts[LEAD] + ahead)


@inline
def length(a: float, b: float, c: float) -> float:
    """√(a² + b² + c²) for sizes whose squares may leave the range of a float."""
    total = a + b + c
    if 1e-150 < total < 1e150 or not 0.0 < total < np.inf:
        return np.sqrt(a * a + b * b + c * c)
    return total * np.sqrt((a / total) ** 2 + (b / total) ** 2 + (c / total) ** 2)
