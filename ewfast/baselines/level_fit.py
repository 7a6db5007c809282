"""The variances of a local level, by maximum likelihood.

For a ratio q = Q/H the scale has a closed form (Durbin and Koopman 2012, section 2.10), which
leaves one number to search for. With errors v and their variances F at H + Q = 1,

    scale = Σ v²/F / n,    −2 log-likelihood = n log(scale) + Σ log F + a constant
"""

import numpy as np

from ewfast_kernels.stages.local_level import COUNT, LOG_VARIANCES, SPAN, SQUARES, level_stage

from ..core.observations import Observations

_GRID = np.arange(-30.0, 15.0, 1.0)  # of log q, per typical step
_NARROWINGS = 32  # golden sections, which leave 4e-7 of log q
_GOLDEN = (np.sqrt(5) - 1) / 2
_TIE = 1e-6  # of deviance: an edge of the range is as good as a peak that is no better than this


def fitted_variances(data: Observations) -> np.ndarray:
    """H and Q on a last axis; NaN for a series of under three values, and 0 for a constant one."""
    shape = data.batch.grid.shape

    def sums_at(variances: np.ndarray) -> np.ndarray:
        sums = data.batch.grid.zeros(SPAN + 1)
        if not data.scan(level_stage(data.timed), {"variances": variances, "sums": sums}):
            data.explain(np.ones(2))
        return sums

    def shares(log_ratio: np.ndarray) -> np.ndarray:
        """H and Q, where H + Q = 1 over a typical step."""
        return np.stack([1 / (1 + np.exp(log_ratio)), 1 / (1 + np.exp(-log_ratio)) / usual_gap], -1)

    def deviance(log_ratio: np.ndarray) -> np.ndarray:
        sums = sums_at(shares(log_ratio))
        value = count * np.log(sums[..., SQUARES]) + sums[..., LOG_VARIANCES]
        return np.where(np.isnan(value), np.inf, value)

    with np.errstate(all="ignore"):  # at the edges, and for the series that cannot be fitted
        first = sums_at(np.ones(2))
        count = first[..., COUNT]
        usual_gap = np.where(first[..., SPAN] > 0, first[..., SPAN] / count, 1.0)
        best = _GRID[np.argmin([deviance(np.full(shape, point)) for point in _GRID], axis=0)]
        far, inner = best - 1, best - 1 + 2 * _GOLDEN
        near, least = best + 1, deviance(inner)
        for _ in range(_NARROWINGS):  # `inner` lies between the two ends, and nearer to `near`
            trial = near + _GOLDEN * (far - near)
            better = (value := deviance(trial)) < least
            far, near = np.where(better, far, near), np.where(better, inner, trial)
            inner, least = np.where(better, trial, inner), np.minimum(value, least)
        for edge in np.inf, -np.inf:
            value = deviance(np.full(shape, edge))
            inner, least = np.where(value <= least + _TIE, edge, inner), np.minimum(value, least)
        scale = sums_at(shares(inner))[..., SQUARES] / count
        return shares(inner) * np.where(count >= 2, scale, np.nan)[..., None]
