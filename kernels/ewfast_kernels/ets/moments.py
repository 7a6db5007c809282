"""Exact means and variances of future steps (Hyndman et al., 2008, chapter 6).

The book carries the covariance of the whole state. A step only needs the level, the slope and the
total seasonal effect of its own phase, so each phase carries those, for any number of periods.
"""

import math

import numpy as np

from ..jit import inline, kernel
from .forward import Mixtures
from .recursion import (
    ADDITIVE,
    ALPHA,
    BETA,
    GAMMA,
    LEVEL,
    MOST_PERIODS,
    MULTIPLICATIVE,
    PHI,
    SLOPE,
    Cycles,
    Structure,
    cycle_of,
    damped_sum,
    following,
    predict,
    structure_of,
)

# Exact for the polynomials in a normal error that arise here.
_NODES, _MASSES = np.polynomial.hermite_e.hermegauss(MOST_PERIODS + 2)
_MASSES /= _MASSES.sum()


@inline
def _shared(structure: Structure, cycles: Cycles, phase: int, other: int) -> int:
    """In how many rings two phases have the same cell. Periods are nested, so those come first."""
    count = 0
    for k in range(structure.depth):
        count += cycles.cells[phase, k] == cycles.cells[other, k]
    return count


@inline
def _linear(
    structure: Structure, cycles: Cycles, row: np.ndarray, cumulative: bool, factor: np.ndarray
) -> None:
    """Additive errors: each variance is σ² times a sum of squared responses to one error."""
    reach, response, total, phase = 0.0, 1.0, 0.0, 0
    for t in range(len(factor)):
        total += response * response
        factor[t] = total
        reach, phase = damped_sum(row, reach), following(phase, cycles)
        response = (response if cumulative else 0.0) + row[ALPHA] + row[BETA] * reach
        for k in range(_shared(structure, cycles, phase, 0)):
            response += row[GAMMA + k]


@inline
def _relative(
    structure: Structure,
    cycles: Cycles,
    row: np.ndarray,
    noise: float,
    mean: np.ndarray,
    variance: np.ndarray,
    by_phase: np.ndarray,
) -> None:
    """Relative errors, additive parts. A phase holds its covariances: level, slope, itself."""
    alpha, beta, phi, cycle = row[ALPHA], row[BETA], row[PHI], cycle_of(structure, cycles)
    n_phases = min(cycle, len(mean))
    for phase in range(n_phases):
        by_phase[phase, 0] = by_phase[phase, 1] = by_phase[phase, 2] = 0.0
    levels = cross = slopes = 0.0
    for t in range(len(mean)):
        now = t % cycle
        bases = levels + phi * (2.0 * cross + phi * slopes)
        doubt = bases + 2.0 * (by_phase[now, 0] + phi * by_phase[now, 1]) + by_phase[now, 2]
        errors = noise * (mean[t] * mean[t] + doubt)
        variance[t] = doubt + errors
        levels = bases + alpha * alpha * errors
        cross = phi * (cross + phi * slopes) + alpha * beta * errors
        slopes = phi * phi * slopes + beta * beta * errors
        for phase in range(n_phases):
            gain, own = 0.0, by_phase[phase]
            for k in range(_shared(structure, cycles, phase, now)):
                gain += row[GAMMA + k]
            own[0] += phi * own[1] + alpha * gain * errors
            own[1] = phi * own[1] + beta * gain * errors
            own[2] += gain * gain * errors


@inline
def _seasonal(
    structure: Structure,
    cycles: Cycles,
    row: np.ndarray,
    sigma: float,
    mean: np.ndarray,
    variance: np.ndarray,
    by_phase: np.ndarray,
    powers: np.ndarray,
) -> None:
    """Relative errors and seasons. A phase holds two moments of (level, slope) times its season.

    An error ε multiplies a season by f = Π(1 + γε), over the rings that the two steps share.
    `powers` has the means of f, εf, f², εf² and ε²f², by the number of those rings.
    """
    alpha, beta, phi, cycle = row[ALPHA], row[BETA], row[PHI], cycle_of(structure, cycles)
    for shared in range(structure.depth + 1):
        for column in range(5):
            powers[shared, column] = 0.0
        for node in range(len(_NODES)):
            error, f = sigma * _NODES[node], 1.0
            for k in range(shared):
                f *= 1.0 + row[GAMMA + k] * error
            for column, term in enumerate((1.0, error, f, error * f, error * error * f)):
                powers[shared, column] += _MASSES[node] * term * f
    for phase in range(min(cycle, len(mean))):
        season = predict(structure, phi, 1.0, 0.0, row, cycles.cells[phase]).season
        level, slope = row[LEVEL] * season, row[SLOPE] * season
        for column, moment in enumerate((level, slope, level**2, level * slope, slope**2)):
            by_phase[phase, column] = moment
    for t in range(len(mean)):
        for phase in range(min(cycle, len(mean))):
            own, e = by_phase[phase], powers[_shared(structure, cycles, phase, t % cycle)]
            base, carried = own[0] + phi * own[1], phi * own[1]
            bases = own[2] + phi * (2.0 * own[3] + phi * own[4])
            cross, carrieds = phi * (own[3] + phi * own[4]), phi * phi * own[4]
            if phase == t % cycle:
                mean[t], variance[t] = base, max(bases - base * base, 0.0) + bases * sigma * sigma
            own[0], own[1] = base * (e[0] + alpha * e[1]), carried * e[0] + beta * base * e[1]
            own[2] = bases * (e[2] + alpha * (2.0 * e[3] + alpha * e[4]))
            own[3] = cross * (e[2] + alpha * e[3]) + beta * bases * (e[3] + alpha * e[4])
            own[4] = carrieds * e[2] + beta * (2.0 * cross * e[3] + beta * bases * e[4])


@kernel
def moments(
    cycles: Cycles, models: Mixtures, cumulative: bool, means: np.ndarray, spreads: np.ndarray
) -> None:
    """Fill the means and standard deviations, each [series, step, member].

    Where there is no formula, the deviation is NaN and the mean is the path without errors.
    """
    horizon, longest = means.shape[1], 0
    for gap in models.gaps:
        longest = max(longest, gap)
    room = np.empty((2, longest + horizon))
    by_phase, powers = np.empty((len(cycles.cells), 5)), np.empty((MOST_PERIODS + 1, 5))
    for series in range(len(means)):
        gap = max(models.gaps[series], 0)
        mean, variance = room[0, : gap + horizon], room[1, : gap + horizon]
        for member in range(means.shape[2]):
            structure, row = (
                structure_of(models.structures[series, member]),
                models.rows[series, member],
            )
            sigma, used = models.sigmas[series, member], models.weights[series, member] > 0.0
            level, slope, phase = row[LEVEL], row[SLOPE], 0
            for t in range(len(mean)):
                step = predict(structure, row[PHI], level, slope, row, cycles.cells[phase])
                level, slope, phase = step.base, step.carried, following(phase, cycles)
                mean[t], variance[t] = (step.mean, np.nan) if used else (0.0, 0.0)

            unit = sigma if used and structure.error == ADDITIVE else 1.0
            if used and structure.trend != MULTIPLICATIVE:
                if structure.error == MULTIPLICATIVE and structure.season == MULTIPLICATIVE:
                    _seasonal(structure, cycles, row, sigma, mean, variance, by_phase, powers)
                elif structure.error == MULTIPLICATIVE:
                    _relative(structure, cycles, row, sigma * sigma, mean, variance, by_phase)
                elif structure.season != MULTIPLICATIVE:
                    _linear(structure, cycles, row, cumulative and gap == 0, variance)
            if used:
                variance[0] = 1.0 if structure.error == ADDITIVE else (sigma * mean[0]) ** 2

            total, sums_known = 0.0, gap == 0 and structure.error == ADDITIVE
            for t in range(horizon):
                total = mean[gap + t] + (total if cumulative else 0.0)
                known = sums_known or t == 0 or not (cumulative and used)
                means[series, t, member] = total
                spreads[series, t, member] = unit * np.sqrt(variance[gap + t]) if known else np.nan


@kernel
def normal_quantiles(
    weights: np.ndarray, means: np.ndarray, spreads: np.ndarray, score: float, out: np.ndarray
) -> None:
    """Fill `out[series, step]` with the quantile of a normal mixture at a standard `score`."""
    side = -1.0 if score > 0.0 else 1.0  # work in the nearer tail, where chances keep their digits
    chance = 0.5 * math.erfc(abs(score) / math.sqrt(2.0))
    for series in range(len(out)):
        count = np.count_nonzero(weights[series])
        for t in range(out.shape[1]):
            low, high, x = np.inf, -np.inf, 0.0
            for member in range(count):
                spread = spreads[series, t, member]
                own = side * (means[series, t, member] + (score * spread if spread else 0.0))
                low, high, x = min(low, own), max(high, own), x + weights[series, member] * own
            for _ in range(100 if low < high and np.isfinite(x) else 0):  # Newton, in a bracket
                excess, density = -chance, 0.0
                for member in range(count):
                    weight, spread = weights[series, member], spreads[series, t, member]
                    z = (x - side * means[series, t, member]) / (spread * math.sqrt(2.0))
                    excess += weight * 0.5 * math.erfc(-z)
                    density += weight * np.exp(-z * z) / (spread * math.sqrt(2.0 * math.pi))
                if abs(excess) < 1e-11 * chance:
                    break
                low, high = (low, x) if excess > 0.0 else (x, high)
                x -= excess / density
                x = x if low < x < high else 0.5 * (low + high)
            out[series, t] = side * x
