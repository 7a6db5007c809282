"""Adding simulated paths so that series move together as their past errors did.

Each path p replays a run of past periods, the same for all series. With e a series' errors along
that run, its score at step h is

    z_h = ρ_h S / sd(S) + √(1 − ρ_h²) e_h,    S = Σ_{j<h} σ_j z_j

where σ_h is the deviation of the series' own draws at step h, and ρ_h their correlation with the
sum of the earlier ones. The path with the k-th smallest score gets the k-th smallest draw. A
running total is ranked by S. Either way, each series keeps its law at each step.
"""

import numpy as np

from .jit import inline, kernel
from .sampling import key_of, split, uniform
from .simd.lanes import from_bits, to_bits

_NUMBER = np.uint64((1 << 24) - 1)  # the lowest bits of a score hold the number of its path
_JITTER = 1e-3  # breaks ties between errors, in another way for each series


@inline
def _moments(x: np.ndarray, earlier: np.ndarray) -> tuple[float, float]:
    """σ and ρ, from at most 512 paths. Draws that overflowed count as uncorrelated."""
    count = min(len(x), 512)
    sx = se = xx = ee = xe = 0.0
    for p in range(count):
        a, b = x[p] - x[0], earlier[p] - earlier[0]
        sx, se, xx, ee, xe = sx + a, se + b, xx + a * a, ee + b * b, xe + a * b
    xx, ee, xe = xx - sx * sx / count, ee - se * se / count, xe - sx * se / count
    sigma, rho = np.sqrt(xx / count), xe / np.sqrt(xx) / np.sqrt(ee)
    return sigma if sigma < np.inf else 0.0, min(rho, 1.0) if rho > 0.0 else 0.0


@kernel
def score_paths(
    draws: np.ndarray,
    errors: np.ndarray,
    periods: np.ndarray,
    blur: np.ndarray,
    cumulative: bool,
    seed: float,
    numbers: np.ndarray,
    scores: np.ndarray,
) -> None:
    """Fill `scores`, which like `draws` are [step, series, path]. `errors` are [series, period].

    A path's e_h is the error at `periods[h, 0, path]`, plus `blur[h, path]` times the one at
    `periods[h, 1, path]`. If `cumulative`, the draws become their running totals.
    """
    n_steps, n_series, n_paths = draws.shape
    earlier, total = np.empty(n_paths), np.empty(n_paths)
    for series in range(n_series):
        past, variance = errors[series], 0.0  # of S
        for p in range(n_paths):
            earlier[p] = total[p] = 0.0
        for h in range(n_steps):
            x, out = draws[h, series], scores[h, series]
            first, second = periods[h, 0], periods[h, 1]
            sigma, rho = _moments(x, earlier)
            of_past = rho / np.sqrt(variance) if variance > 0.0 else 0.0
            of_now = np.sqrt(1 - rho**2)
            variance += sigma * sigma + 2.0 * sigma * rho * np.sqrt(variance)
            shrink = 1.0 / np.sqrt(1.0 + blur[h, 0] ** 2)
            key = key_of(seed, numbers[series], -h - 9.0)  # no step's draws have a negative number
            for p in range(n_paths):
                out[p] = past[first[p]] + blur[h, p] * past[second[p]]
            scale = 1.0 / np.sqrt(variance) if variance > 0.0 else 0.0
            for p in range(n_paths):
                z = of_past * total[p] + of_now * shrink * out[p]
                total[p] += sigma * z
                earlier[p] += x[p]
                if cumulative:
                    z, x[p] = scale * total[p] + _JITTER * z, earlier[p]
                z += _JITTER * uniform(split(key, p))
                out[p] = from_bits((to_bits(z) & ~_NUMBER) | np.uint64(p))


@kernel
def add_ranked(draws: np.ndarray, scores: np.ndarray, weights: np.ndarray, out: np.ndarray) -> None:
    """Add to `out[step, path]`, once both are sorted by path. `weights` are [step, series]."""
    n_steps, n_series, n_paths = draws.shape
    for h in range(n_steps):
        for series in range(n_series):
            weight, x, ranked = weights[h, series], draws[h, series], scores[h, series]
            for k in range(n_paths if weight != 0.0 else 0):
                out[h, to_bits(ranked[k]) & _NUMBER] += weight * x[k]
