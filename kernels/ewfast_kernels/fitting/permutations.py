"""A permutation test against no dynamics. It knows no family.

With z the standardised errors about the mean, the score of the data weight at 0 is

    S(λ) = Σ_t z_t · Σ_{j<t} λ^(t−j−1) z_j

There λ is not identified, so the statistic is the largest standardised S over a grid of discounts.
"""

import math

import numpy as np

from ..jit import inline, kernel
from ..sampling import key_of, split, uniform

_N_DISCOUNTS = 8
_ENOUGH = 50  # permutations that match the statistic, at which a p-value is known well enough
_TIE = 1e-9


@inline
def _grid(n: int, discounts: np.ndarray, scales: np.ndarray) -> None:
    """Discounts with memories from 1 to n/8, and about the standard deviation of each S."""
    for k in range(_N_DISCOUNTS):
        discounts[k] = math.tanh(0.5 * math.log(n / 4 + 1) * k / (_N_DISCOUNTS - 1))
        scales[k] = math.sqrt(n / (1 - discounts[k] ** 2))


@inline
def _statistic(z: np.ndarray, order: np.ndarray, grid: np.ndarray, work: np.ndarray) -> float:
    discounts, memory, sums = grid[0], work[0], work[1]
    for k in range(_N_DISCOUNTS):
        sums[k] = 0.0
    for cell in range(len(z)):
        for k in range(_N_DISCOUNTS):
            memory[k] = 0.0
        for t in order:
            error = z[cell, t]
            for k in range(_N_DISCOUNTS):
                sums[k] += error * memory[k]
                memory[k] = discounts[k] * memory[k] + error
    largest = -np.inf
    for k in range(_N_DISCOUNTS):
        largest = max(largest, sums[k] / grid[1, k])
    return largest


@kernel
def p_value(z: np.ndarray, slots: np.ndarray, firsts: np.ndarray, most: int, seed: float) -> float:
    """`z` has a row for each cell, with mean 0 and variance 1. Steps are exchanged within groups:
    `slots` lists the steps by group, and `firsts` has the place there of each one's group.

    It stops early by the rule of Besag and Clifford, which keeps the test exact.
    """
    n = z.shape[1]
    grid, work, order = np.empty((2, _N_DISCOUNTS)), np.empty((2, _N_DISCOUNTS)), np.arange(n)
    _grid(n, grid[0], grid[1])
    seen, matches = _statistic(z, order, grid, work), 0
    for turn in range(1, most + 1):
        key = key_of(seed, 0.0, float(turn))
        for i in range(n):
            j = firsts[i] + int(uniform(split(key, i)) * (i + 1 - firsts[i]))
            order[slots[i]], order[slots[j]] = order[slots[j]], order[slots[i]]
        matches += _statistic(z, order, grid, work) >= seen - _TIE
        if matches == _ENOUGH:
            return matches / turn
    return (matches + 1) / (most + 1)
