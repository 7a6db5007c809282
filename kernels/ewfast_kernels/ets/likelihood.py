"""The likelihood of one series, with its gradient and its Fisher information.

One scalar pass leaves a tape of predictions. A second pass runs the recursion's derivative along
that tape, with eight directions of the parameter space to a vector.
"""

import numpy as np

from ..jit import inline
from ..simd import LANES, local, log
from .recursion import (
    ALPHA,
    BETA,
    GAMMA,
    LEAST_GROWTH,
    LEVEL,
    MULTIPLICATIVE,
    PHI,
    SLOPE,
    Cycles,
    Structure,
    correct,
    following,
    predict,
)
from .vectors import vectors

TAPE_WIDTH = 5
CHUNK = 64  # steps whose derivatives are multiplied out together
# For data of size 1. Fits that are exact to rounding tie here, so the simplest is chosen.
LEAST_VARIANCE = 1e-26


@inline
def loss(
    structure: Structure,
    cycles: Cycles,
    y: np.ndarray,
    row: np.ndarray,
    state: np.ndarray,
    tape: np.ndarray,
) -> tuple[float, float]:
    """Minus the log-likelihood, less its constants, and the variance that minimises it.

    The loss is infinite if something that multiplies is not positive.
    """
    for place in range(len(row)):
        state[place] = row[place]
    relative, growing = structure.error == MULTIPLICATIVE, structure.trend == MULTIPLICATIVE
    positive = relative or structure.season == MULTIPLICATIVE
    level, slope, phase = row[LEVEL], row[SLOPE], 0
    squares, count, product, logs = 0.0, 0, 1.0, 0.0
    for t in range(len(y)):
        cells = cycles.cells[phase]
        step = predict(structure, row[PHI], level, slope, state, cells)
        if growing and not (level > 0.0 and slope > LEAST_GROWTH):
            return np.inf, np.nan
        tape[t, 0], tape[t, 1], tape[t, 2] = level, slope, step.carried
        tape[t, 3], tape[t, 4] = step.season, step.mean
        if np.isnan(y[t]):
            level, slope = step.base, step.carried
        else:
            if positive and not (step.mean > 0.0 and step.base > 0.0):
                return np.inf, np.nan
            error = y[t] - step.mean
            level, slope = correct(structure, row, step, error, state, cells)
            if relative:
                error /= step.mean
                product *= step.mean
                if not 1e-100 < product < 1e100:
                    logs, product = logs + np.log(product), 1.0
            squares, count = squares + error * error, count + 1
        phase = following(phase, cycles)
    variance = max(squares / count, LEAST_VARIANCE)
    value = 0.5 * count * np.log(variance) + logs + np.log(product)
    return (value if abs(value) < np.inf and squares < np.inf else np.inf), variance


@inline
def _add_products(slopes: np.ndarray, count: int, n_vectors: int, information: np.ndarray) -> None:
    """Add the outer products of `count` rows to the upper triangle, in square blocks."""
    rows, sums = vectors(slopes), vectors(information)
    block = local(rows, LANES)
    for v in range(n_vectors):
        for first in range(0, (v + 1) * LANES, LANES):
            for i in range(LANES):
                block[i] = sums[first + i][v]
            for t in range(count):
                along = rows[t][v]
                for i in range(LANES):
                    block[i] += along * slopes[t, np.uint64(first + i)]
            for i in range(LANES):
                sums[first + i][v] = block[i]


@inline
def linearise(
    structure: Structure,
    cycles: Cycles,
    y: np.ndarray,
    row: np.ndarray,
    tape: np.ndarray,
    variance: float,
    n_vectors: int,
    tangents: np.ndarray,
    slopes: np.ndarray,
    information: np.ndarray,
) -> None:
    """Write the information's upper triangle and, in its last row, the log-likelihood's gradient.

    `tangents[place, direction]` starts as the derivative of `row`; for a multiplicative season,
    of its logarithm. It is used up.
    """
    d, out, sums = vectors(tangents), vectors(slopes), vectors(information)
    gradient = sums[len(information) - 1]
    for v in range(n_vectors):
        gradient[v] = 0.0
        for i in range(n_vectors * LANES):
            sums[i][v] = 0.0
    relative, precision = structure.error == MULTIPLICATIVE, 1.0 / variance
    root = np.sqrt(precision + 2.0 * relative)
    phase = filled = 0
    for t in range(len(y)):
        level, slope, carried = tape[t, 0], tape[t, 1], tape[t, 2]
        season, mean, cells = tape[t, 3], tape[t, 4], cycles.cells[phase]
        seen = 0.0 if np.isnan(y[t]) else 1.0
        error, per_mean = (y[t] - mean, 1.0 / mean) if seen else (0.0, 0.0)

        # Partial derivatives of this step, each named as "of what, by what".
        carried_slope, carried_phi, base_level, base_carried = row[PHI], slope, 1.0, 1.0
        per_level, growth_level = 1.0, 0.0
        mean_base, mean_season, surprise, surprise_season = 1.0, 1.0, error, 1.0
        if structure.season == MULTIPLICATIVE:
            mean_base, mean_season, surprise = season, mean, error / season
            surprise_season = (mean + error) / season
        if structure.trend == MULTIPLICATIVE:
            carried_slope, carried_phi = row[PHI] * carried / slope, carried * log(slope)
            base_level, base_carried, per_level = carried, level, 1.0 / level
            growth_level = -surprise * per_level * per_level
        weight, pull, ratio = seen * root, error * precision, error * per_mean
        if relative:
            weight, pull = root * per_mean, (ratio * (1.0 + ratio) * precision - 1.0) * per_mean

        for v in range(n_vectors):
            d_level = d[LEVEL][v]
            d_carried = carried_slope * d[SLOPE][v] + carried_phi * d[PHI][v]
            d_base = base_level * d_level + base_carried * d_carried
            d_season = 0.0
            for k in range(structure.depth):
                d_season += d[cells[k]][v]
            d_mean = mean_base * d_base + mean_season * d_season
            d_surprise = -seen * (d_base + surprise_season * d_season)
            d_growth = per_level * d_surprise + growth_level * d_level
            d[LEVEL][v] = d_base + surprise * d[ALPHA][v] + row[ALPHA] * d_surprise
            d[SLOPE][v] = d_carried + surprise * per_level * d[BETA][v] + row[BETA] * d_growth
            out[filled][v] = weight * d_mean
            gradient[v] += pull * d_mean
            for k in range(structure.depth):
                gain = row[GAMMA + k]
                ring_gain, ring_mean = error, -seen * gain
                if structure.season == MULTIPLICATIVE:
                    shrink = 1.0 / (1.0 + gain * ratio)
                    ring_gain, ring_mean = ratio * shrink, -gain * (1.0 + ratio) * per_mean * shrink
                d[cells[k]][v] += ring_gain * d[GAMMA + k][v] + ring_mean * d_mean
        phase, filled = following(phase, cycles), filled + 1
        if filled == CHUNK or t == len(y) - 1:
            _add_products(slopes, filled, n_vectors, information)
            filled = 0
