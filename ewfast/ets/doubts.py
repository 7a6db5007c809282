"""How far a fitted model may be off, from what was estimated and on how many values.

`ewfast_kernels.ets.mixtures` says how these doubts enter a forecast.
"""

import numpy as np

from ewfast_kernels.ets.recursion import ALPHA, BETA, GAMMA, LEVEL, PHI, RINGS, SLOPE

# These were set on series simulated from known models, with an eye on M3. See docs/method.md.
_UNSEEN_GAIN = 8.0  # estimates of α pile up at 0, and hide a true gain of up to about this over n
_MOVING_SLOPE = 3.0  # so do those of β: what a slope may move, in variances of a fixed one
_ABSENT_SLOPE = 2.0  # a trend that lost the contest, at even odds: half of 1 + _MOVING_SLOPE


def doubts_of(
    rows: np.ndarray,
    free: np.ndarray,
    n_free: np.ndarray,
    n: np.ndarray,
    trend_lost: np.ndarray,
    n_effects: np.ndarray,
) -> np.ndarray:
    """`free` marks the estimated places of `rows`. A model with none is taken as known."""
    # σ² is itself estimated, which gives errors the variance of Student's t.
    spare = np.maximum(n - n_free, 3)
    student = np.where(n_free > 0, spare / (spare - 2), 1.0)

    # Each estimated value adds 1/n to the variance of the next error (Akaike, 1969). What comes
    # from the level persists, and what comes from the season or the effects does not.
    of_level = 1.0 * (free[..., ALPHA] | free[..., LEVEL]) + free[..., PHI]
    of_season = free[..., GAMMA:LEVEL].sum(-1) + np.maximum(free[..., RINGS:].sum(-1) - 1, 0)
    of_season = of_season + n_effects

    # A fixed slope has variance α²/n from the level's walk and, as in a regression, 12/n³ from the
    # noise. Its error turns the line about the middle of the data that the level remembers.
    taken_back = np.minimum(rows[..., BETA], 0) * rows[..., PHI] / (1 - rows[..., PHI]).clip(1e-9)
    lasting = rows[..., ALPHA] + taken_back
    alpha = lasting + _UNSEEN_GAIN * free[..., ALPHA] / n
    slopes = free[..., SLOPE] + _MOVING_SLOPE * free[..., BETA] + _ABSENT_SLOPE * trend_lost
    drift = slopes * (alpha**2 / n + 12.0 / n / n / n)
    lead = (1 - lasting) / (alpha + 2 / n)

    deviations = (np.sqrt(student * x) for x in (1 + of_season / n, of_level / n, drift))
    return np.stack(np.broadcast_arrays(*deviations, lead), axis=-1)
