"""Running fitted models over data, and into simulated futures."""

import math
from typing import NamedTuple

import numpy as np

from ..jit import inline, kernel
from ..sampling import key_of, normal, split, uniform
from ..simd import LANES
from .recursion import (
    LEVEL,
    MULTIPLICATIVE,
    PHI,
    SLOPE,
    Cycles,
    correct,
    following,
    predict,
    structure_of,
)
from .vectors import vectors

# Columns of a trace. SEASONS is the first of one per period.
FITTED, STANDARDIZED, DENSITY, LEVELS, SLOPES, SEASONS = range(6)
NOT_BEGUN = -1  # in place of a gap: the states wait for the first observation


class Mixtures(NamedTuple):
    """For each series, models in order of falling weight. Often there is one."""

    structures: np.ndarray  # (series, members, fields of a Structure)
    rows: np.ndarray  # (series, members, places)
    sigmas: np.ndarray  # (series, members)
    weights: np.ndarray  # (series, members)
    gaps: np.ndarray  # (series,): the missing steps since `rows` was current


@inline
def _log_density(error: float, deviation: float) -> float:
    if deviation == 0.0:
        return np.inf if error == 0.0 else -np.inf
    return -0.5 * ((error / deviation) ** 2 + math.log(2 * math.pi)) - np.log(deviation)


@kernel
def follow(
    values: np.ndarray,
    offsets: np.ndarray,
    cycles: Cycles,
    models: Mixtures,
    trace: np.ndarray,
) -> None:
    """Move `models` to the last observation of their series, and fill `trace` if it has rows.

    A trace starts as NaN. With several members it holds weighted means in the units of y.
    """
    state, mixed = np.empty(models.rows.shape[2]), models.rows.shape[1] > 1
    for series in range(len(offsets) - 1):
        first, end, gap = offsets[series], offsets[series + 1], models.gaps[series]
        while gap == NOT_BEGUN and first < end and np.isnan(values[first]):
            first += 1
        last = end - 1
        while last >= first and np.isnan(values[last]):
            last -= 1
        if last >= first:
            models.gaps[series] = end - 1 - last
        elif gap != NOT_BEGUN:
            models.gaps[series] += end - first

        for member in range(models.rows.shape[1]):
            structure, row = (
                structure_of(models.structures[series, member]),
                models.rows[series, member],
            )
            weight, sigma = models.weights[series, member], models.sigmas[series, member]
            if weight == 0.0:
                break
            for place in range(len(row)):
                state[place] = row[place]
            level, slope, phase = row[LEVEL], row[SLOPE], 0
            for t in range(first - max(gap, 0), end):
                y, cells = values[t] if t >= first else np.nan, cycles.cells[phase]
                step = predict(structure, row[PHI], level, slope, state, cells)
                level, slope = step.base, step.carried
                if not np.isnan(y):
                    level, slope = correct(structure, row, step, y - step.mean, state, cells)
                phase = following(phase, cycles)
                if t == last and t >= first:  # turn the rings, so that the next step has phase 0
                    row[LEVEL], row[SLOPE], ahead = level, slope, phase
                    for target in range(len(cycles.cells)):
                        for k in range(structure.depth):
                            row[cycles.cells[target, k]] = state[cycles.cells[ahead, k]]
                        ahead = following(ahead, cycles)
                if t < first or len(trace) == 0:
                    continue

                out = trace[t]
                deviation = sigma * abs(step.mean) if structure.error == MULTIPLICATIVE else sigma
                density = np.log(weight) + _log_density(y - step.mean, deviation)
                if member == 0:
                    for column in range(len(out)):
                        out[column] = 0.0
                out[DENSITY] = np.logaddexp(out[DENSITY], density) if member else density
                out[FITTED] += weight * step.mean
                out[STANDARDIZED] += weight * (y - step.mean) / deviation
                out[LEVELS] += weight * level
                in_units = mixed and structure.trend == MULTIPLICATIVE
                out[SLOPES] += weight * (level * (slope - 1.0) if in_units else slope)
                ratios = structure.season == MULTIPLICATIVE
                for k in range(len(cells)):
                    season = state[cells[k]] if k < structure.depth else 1.0 * ratios
                    season = level * (season - 1.0) if mixed and ratios else season
                    out[SEASONS + k] += weight * season


@kernel
def simulate(
    cycles: Cycles,
    models: Mixtures,
    seed: float,
    numbers: np.ndarray,
    scratch: np.ndarray,
    out: np.ndarray,
) -> None:
    """Fill `out[series, step, path]`. A draw depends on the series' number, the path and the step.

    `scratch` is a `matrix` of three rows, with a cell for each path and a vector for each place.
    """
    horizon, n_paths = out.shape[1:]
    paths, state, drawn = vectors(scratch)[0], vectors(scratch)[1], vectors(scratch)[2]
    for series in range(len(out)):
        gap, number, low = max(models.gaps[series], 0), numbers[series], 0.0
        weights = models.weights[series]
        for member in range(len(weights)):
            final = member == len(weights) - 1 or weights[member + 1] == 0.0
            high, count = 1.0 if final else low + weights[member], 0
            for path in range(n_paths):
                if low <= uniform(split(key_of(seed, float(path), -1.0), number)) < high:
                    scratch[0, count], count = path, count + 1
            low = high

            structure, row = (
                structure_of(models.structures[series, member]),
                models.rows[series, member],
            )
            for first in range(0, count, LANES):
                for place in range(len(row)):
                    state[place] = row[place]
                level, slope, phase = state[LEVEL], state[SLOPE], 0
                for t in range(gap + horizon):
                    cells = cycles.cells[phase]
                    step = predict(structure, row[PHI], level, slope, state, cells)
                    key = split(key_of(seed, paths[first // LANES], float(t)), number)
                    error = models.sigmas[series, member] * normal(key)
                    if structure.error == MULTIPLICATIVE:
                        error *= step.mean
                    level, slope = correct(structure, row, step, error, state, cells)
                    phase, drawn[0] = following(phase, cycles), step.mean + error
                    for lane in range(min(LANES, count - first) if t >= gap else 0):
                        out[series, t - gap, int(scratch[0, first + lane])] = scratch[2, lane]
            if final:
                break
