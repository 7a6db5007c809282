"""The likelihood of one series, with its gradient and its Fisher information.

One scalar pass leaves a tape of predictions. Each step's partial derivatives follow from that,
eight steps to a vector. They then carry the derivatives by the parameters through time, with eight
directions of the parameter space to a vector.
"""

import numpy as np

from ..jit import inline
from ..simd import LANES, Cells, local, log, skip, spread, where
from .recursion import (
    ALPHA,
    BETA,
    GAMMA,
    LEAST_GROWTH,
    LEVEL,
    MOST_PERIODS,
    MULTIPLICATIVE,
    PHI,
    SLOPE,
    Cycles,
    Structure,
    correct,
    following,
    predict,
)
from .vectors import assign, lane, vectors

TAPE_WIDTH = 6  # vectors for each eight steps
CHUNK = 64  # steps whose derivatives are multiplied out together
# For data of size 1. Fits that are exact to rounding tie here, so the simplest is chosen.
LEAST_VARIANCE = 1e-26

# A step's partial derivatives, each named as "of what, by what". The level, the slope and the
# rings are those that it leaves.
(
    _CARRIED_SLOPE,
    _CARRIED_PHI,
    _BASE_LEVEL,
    _BASE_CARRIED,
    _MEAN_BASE,
    _MEAN_SEASON,
    _LEVEL_BASE,
    _LEVEL_SEASON,
    _LEVEL_ALPHA,
    _SLOPE_BASE,
    _SLOPE_SEASON,
    _SLOPE_LEVEL,
    _SLOPE_BETA,
    _LOGLIK_MEAN,
    _WEIGHT,  # the root of the information about the mean
    _RINGS,  # each ring by its gain, and by the mean
) = range(16)
_N_PARTIALS = _RINGS + 2 * MOST_PERIODS
_ALL_PARTIALS = CHUNK // LANES * _N_PARTIALS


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
    assign(state, row)
    relative, growing = structure.error == MULTIPLICATIVE, structure.trend == MULTIPLICATIVE
    positive = relative or structure.season == MULTIPLICATIVE
    level, slope, phase = row[LEVEL], row[SLOPE], 0
    squares, count, product, logs = 0.0, 0, 1.0, 0.0
    for t in range(len(y)):
        cells, taped = cycles.cells[np.uint64(phase)], lane(vectors(tape)[t >> 3], t & 7)
        step = predict(structure, row[PHI], level, slope, state, cells)
        if growing and not (level > 0.0 and slope > LEAST_GROWTH):
            return np.inf, np.nan
        taped[0], taped[1], taped[2] = level, slope, step.carried
        taped[3], taped[4], taped[5] = step.season, step.mean, y[t]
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
        for u in range(v + 1):
            first = u * LANES
            for i in range(LANES):
                block[i] = sums[first + i][v]
            for t in range(count):
                along = rows[t][v]
                for i in range(LANES):
                    block[i] += along * lane(rows[t], i)[u]
            for i in range(LANES):
                sums[first + i][v] = block[i]


@inline
def _differentiate(
    structure: Structure, row: np.ndarray, variance: float, taped: Cells, out: Cells
) -> None:
    """Write the partial derivatives of eight steps."""
    level, slope, carried, season, mean = taped[0], taped[1], taped[2], taped[3], taped[4]
    one, is_seen = spread(1.0, level), taped[5] == taped[5]
    seen, error = where(is_seen, one, 0.0), where(is_seen, taped[5] - mean, 0.0)
    per_mean, precision = where(is_seen, 1.0 / mean, 0.0), 1.0 / variance
    ratio = error * per_mean

    surprise, surprise_season = error, -seen
    out[_MEAN_BASE] = out[_MEAN_SEASON] = 1.0
    if structure.season == MULTIPLICATIVE:
        surprise, surprise_season = error / season, -seen * (mean + error) / season
        out[_MEAN_BASE], out[_MEAN_SEASON] = season, mean
    out[_LEVEL_BASE], out[_LEVEL_SEASON] = 1.0 - row[ALPHA] * seen, row[ALPHA] * surprise_season
    out[_LEVEL_ALPHA] = surprise

    per_level = one
    out[_CARRIED_SLOPE], out[_CARRIED_PHI], out[_SLOPE_LEVEL] = row[PHI], slope, 0.0
    out[_BASE_LEVEL] = out[_BASE_CARRIED] = 1.0
    if structure.trend == MULTIPLICATIVE:
        per_level = 1.0 / level
        out[_CARRIED_SLOPE], out[_CARRIED_PHI] = row[PHI] * carried / slope, carried * log(slope)
        out[_BASE_LEVEL], out[_BASE_CARRIED] = carried, level
        out[_SLOPE_LEVEL] = -row[BETA] * surprise * per_level * per_level
    out[_SLOPE_BASE], out[_SLOPE_BETA] = -row[BETA] * per_level * seen, surprise * per_level
    out[_SLOPE_SEASON] = row[BETA] * per_level * surprise_season

    if structure.error == MULTIPLICATIVE:
        out[_LOGLIK_MEAN] = (ratio * (1.0 + ratio) * precision - 1.0) * per_mean
        out[_WEIGHT] = np.sqrt(precision + 2.0) * per_mean
    else:
        out[_LOGLIK_MEAN], out[_WEIGHT] = error * precision, np.sqrt(precision) * seen
    for k in range(structure.depth):
        gain, at = row[GAMMA + k], _RINGS + 2 * k
        out[at], out[at + 1] = error, -seen * gain
        if structure.season == MULTIPLICATIVE:
            shrink = 1.0 / (1.0 + gain * ratio)
            out[at], out[at + 1] = ratio * shrink, -gain * (1.0 + ratio) * per_mean * shrink


@inline
def linearise(
    structure: Structure,
    cycles: Cycles,
    n_steps: int,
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
    partials, ring_gains = local(d, _ALL_PARTIALS), local(d, MOST_PERIODS)
    for first in range(0, n_steps, CHUNK):
        count = min(CHUNK, n_steps - first)
        for group in range(-(-count // LANES)):
            taped = vectors(tape)[first // LANES + group]
            _differentiate(structure, row, variance, taped, skip(partials, group * _N_PARTIALS))
        for v in range(n_vectors):
            level, slope, total = d[LEVEL][v], d[SLOPE][v], gradient[v]
            alpha, beta, phi = d[ALPHA][v], d[BETA][v], d[PHI][v]
            for k in range(MOST_PERIODS):
                ring_gains[k] = d[GAMMA + k][v]
            phase = first % len(cycles.cells)
            for t in range(count):  # each name stands for that quantity's derivatives
                by = lane(skip(partials, (t >> 3) * _N_PARTIALS), t & 7)
                cells, season = cycles.cells[np.uint64(phase)], spread(0.0, level)
                for k in range(structure.depth):
                    season += d[cells[k]][v]
                carried = by[_CARRIED_SLOPE] * slope + by[_CARRIED_PHI] * phi
                base = by[_BASE_CARRIED] * carried + by[_BASE_LEVEL] * level
                mean = by[_MEAN_BASE] * base + by[_MEAN_SEASON] * season
                slope = by[_SLOPE_BETA] * beta + by[_SLOPE_SEASON] * season
                slope += carried + by[_SLOPE_LEVEL] * level
                slope += by[_SLOPE_BASE] * base
                level = by[_LEVEL_ALPHA] * alpha + by[_LEVEL_SEASON] * season
                level += by[_LEVEL_BASE] * base
                out[t][v] = by[_WEIGHT] * mean
                total += by[_LOGLIK_MEAN] * mean
                for k in range(structure.depth):
                    ring = d[cells[k]][v] + by[_RINGS + 2 * k] * ring_gains[k]
                    d[cells[k]][v] = ring + by[_RINGS + 2 * k + 1] * mean
                phase = following(phase, cycles)
            d[LEVEL][v], d[SLOPE][v], gradient[v] = level, slope, total
        _add_products(slopes, count, n_vectors, information)
