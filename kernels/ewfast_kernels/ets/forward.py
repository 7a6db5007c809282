"""Running fitted models over data, and into simulated futures."""

import numpy as np

from ..jit import compact_kernel, inline, kernel
from ..sampling import key_of, normal, split, uniform
from ..simd import LANES, Cells, spread
from ..simd.lifetime import keep_alive
from .laws import LAW_WIDTH, Law, floored_mean, law_in, law_of, store, value_at
from .mixtures import LEVEL_DOUBT, NOT_BEGUN, WIDENING, Mixtures, length, loadings, n_members
from .moments import BY_DRIFT, BY_LEVEL, GAIN, UNFLOORED, response_at
from .probabilities import log_score, log_sum
from .recursion import (
    ALPHA,
    LEVEL,
    MULTIPLICATIVE,
    PHI,
    SLOPE,
    Cycles,
    Structure,
    applied,
    correct,
    damped_sum,
    following,
    predict,
    structure_of,
)
from .vectors import assign, lane, vectors

# Columns of a trace. SEASONS is the first of one per period.
FITTED, STANDARDIZED, DENSITY, LEVELS, SLOPES, SEASONS = range(6)
# Steps wait in the lanes to be scored, each as its law and these cells.
_VALUE, _WHOLE, _SCORE, _WAITING_WIDTH = range(LAW_WIDTH, LAW_WIDTH + 4)


@inline
def _note_support(values: np.ndarray, models: Mixtures, series: int) -> tuple[int, int]:
    """Lift what `values` contradict. Returns how many of them are floored, and how many whole."""
    n_floored = n_whole = 0
    while models.floored[series] and n_floored < len(values) and not values[n_floored] < 0.0:
        n_floored += 1
    while models.whole[series] and n_whole < len(values):
        if values[n_whole] > np.floor(values[n_whole]):
            break
        n_whole += 1
    models.floored[series] &= n_floored == len(values)
    models.whole[series] &= n_whole == len(values)
    return n_floored, n_whole


@inline
def _turn_rings(
    structure: Structure, cycles: Cycles, phase: int, state: np.ndarray, row: np.ndarray
) -> None:
    """Copy the seasonal states to `row`, in which `phase` becomes 0."""
    for target in range(len(cycles.cells)):
        for k in range(structure.depth):
            row[cycles.cells[target, k]] = state[cycles.cells[phase, k]]
        phase = following(phase, cycles)


@inline
def _add_scores(waiting: Cells, log_weight: float, member: int, trace: np.ndarray) -> None:
    """Mix a member's scores into the few rows of `trace`, whose steps are `waiting`."""
    score = log_weight + log_score(law_in(waiting), waiting[_VALUE], waiting[_WHOLE] != 0.0)
    waiting[_SCORE] = log_sum(waiting[_SCORE], score) if member else score
    for k in range(len(trace)):
        trace[k, DENSITY] = lane(waiting, k)[_SCORE]


@compact_kernel
def follow(
    values: np.ndarray,
    offsets: np.ndarray,
    cycles: Cycles,
    models: Mixtures,
    effects: np.ndarray,
    trace: np.ndarray,
    table: np.ndarray | None,
) -> None:
    """Move `models` to the last observation of their series, and fill `trace`.

    A trace starts as NaN. With several members it holds weighted means in the units of y. Steps
    are scored only if the `floor_table` is given. `effects` has each member's xᵀβ at each value,
    or else no rows. A trace that stops before the `LEVELS` gets only scores, or else errors.
    """
    state, mixed = np.empty(models.rows.shape[2]), models.rows.shape[1] > 1
    is_brief, waiting = trace.shape[1] == LEVELS, np.zeros((1, _WAITING_WIDTH * LANES))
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
        floored, lowest, usual = models.floored[series], models.lowest[series], models.usual[series]
        n_floored, n_whole = _note_support(values[first:end], models, series)

        for member in range(n_members(models.weights[series])):
            structure = structure_of(models.structures[series, member])
            row, weight = models.rows[series, member], models.weights[series, member]
            assign(state, row)
            level, slope, phase = row[LEVEL], row[SLOPE], 0
            log_weight = np.log(weight)
            doubts, known, nearest = models.doubts[series, member], level, 0.0
            gain = models.gains[series]
            missed, reach, squares = 0, 0.0, 1.0  # since the last observation, at level `known`
            for t in range(first - max(gap, 0), end):
                given, cells = values[t] if t >= first else np.nan, cycles.cells[phase]
                effect = effects[member, t] if len(effects) and t >= first else 0.0
                factor, shift = applied(structure, effect)
                y = (given - shift) / factor if effect else given
                step = predict(structure, row[PHI], level, slope, state, cells)
                level, slope, doubt = step.base, step.carried, doubts[LEVEL_DOUBT]
                if not np.isnan(y):
                    level, slope = correct(structure, row, step, y - step.mean, state, cells)
                    if gain > 0.0:  # a running mean of weight 1/gain, until α forgets faster
                        level += max(gain - row[ALPHA], 0.0) * (y - step.mean)
                        doubts[LEVEL_DOUBT] = np.sqrt(gain)
                        gain = models.gains[series] = gain / (1.0 + gain)
                phase = following(phase, cycles)
                if t == last and t >= first:
                    row[LEVEL], row[SLOPE] = level, slope
                    _turn_rings(structure, cycles, phase, state, row)
                sigma = models.sigmas[series, member]
                if models.n_errors[series] and not np.isnan(y):
                    count = models.n_errors[series] = models.n_errors[series] + 1
                    kept, news = sigma * np.sqrt(count - 1.0), abs(y - step.mean)
                    models.sigmas[series, member] = length(kept, news, 0.0) / np.sqrt(count)

                noise = sigma * abs(step.mean) if structure.error == MULTIPLICATIVE else sigma
                if is_brief and table is None:
                    if t >= first:
                        earlier = trace[t, STANDARDIZED] if member else 0.0
                        trace[t, STANDARDIZED] = earlier + weight * (y - step.mean) / noise
                    continue
                widened = doubts[WIDENING] * noise * np.sqrt(squares)
                by_level, by_drift = loadings(
                    structure, sigma, doubts, known, lowest, step.season, missed + 1
                )
                if gain > 0.0:  # as it was before this value
                    by_level *= doubt / doubts[LEVEL_DOUBT]
                deviation = length(widened, by_level, by_drift)
                nearest = nearest if missed else deviation
                if np.isnan(y):
                    missed, reach = missed + 1, damped_sum(row, reach)
                    squares += response_at(structure, cycles, row, reach, missed) ** 2
                else:
                    missed, reach, squares, known = 0, 0.0, 1.0, level
                if t < first:
                    continue

                out, unfloored = trace[t], factor * step.mean + shift
                mean, deviation = unfloored, factor * deviation
                if floored and t - first <= n_floored:
                    mean = floored_mean(mean, deviation, factor * nearest)
                if member == 0:
                    for column in range(len(out)):
                        out[column] = 0.0
                if table is not None:  # the first negative value is scored as if it were allowed
                    above, number = t - first < n_floored, (t - first) % LANES
                    law = law_of(mean if above else unfloored, deviation, 0.0, above, usual, table)
                    own = lane(vectors(waiting)[0], number)
                    store(law, own)
                    own[_VALUE], own[_WHOLE], own[_SCORE] = given, t - first < n_whole, out[DENSITY]
                    if number == LANES - 1 or t == end - 1:
                        steps = trace[t - number : t + 1]
                        _add_scores(vectors(waiting)[0], log_weight, member, steps)
                if is_brief:
                    continue
                out[FITTED] += weight * mean
                out[STANDARDIZED] += weight * (y - step.mean) / noise
                out[LEVELS] += weight * level
                in_units = mixed and structure.trend == MULTIPLICATIVE
                out[SLOPES] += weight * (level * (slope - 1.0) if in_units else slope)
                ratios = structure.season == MULTIPLICATIVE
                for k in range(len(cells)):
                    season = state[cells[k]] if k < structure.depth else 1.0 * ratios
                    season = level * (season - 1.0) if mixed and ratios else season
                    out[SEASONS + k] += weight * season
    keep_alive((waiting,))


@kernel
def simulate(
    cycles: Cycles,
    models: Mixtures,
    laws: np.ndarray,
    seed: float,
    numbers: np.ndarray,
    scratch: np.ndarray,
    out: np.ndarray,
    given: np.ndarray,
) -> None:
    """Fill `out[series, step, path]`. A draw depends on the series' number, the path and the step.

    `scratch` is a `matrix` of three rows, with a cell for each path and a vector for each place.
    If `given[series, step, path]` has cells, it gets each draw's `Law` given the rest of its path.
    """
    horizon, n_paths = out.shape[1:]
    paths, state, drawn = vectors(scratch)[0], vectors(scratch)[1], vectors(scratch)[2]
    for series in range(len(out)):
        gap, number, low = max(models.gaps[series], 0), numbers[series], 0.0
        weights, steps = models.weights[series], laws[series]
        for member in range(len(weights)):
            final = member == len(weights) - 1 or weights[member + 1] == 0.0
            high, count = 1.0 if final else low + weights[member], 0
            for path in range(n_paths):
                if low <= uniform(split(key_of(seed, float(path), -1.0), number)) < high:
                    scratch[0, count], count = path, count + 1
            low = high

            structure = structure_of(models.structures[series, member])
            row = models.rows[series, member]
            for first in range(0, count, LANES):
                for place in range(len(row)):
                    state[place] = row[place]
                level, slope, phase = state[LEVEL], state[SLOPE], 0
                path_keys = paths[first // LANES]
                of_level = normal(split(key_of(seed, path_keys, -2.0), number))
                of_drift = normal(split(key_of(seed, path_keys, -3.0), number))
                for t in range(gap + horizon):
                    cells = cycles.cells[phase]
                    step = predict(structure, row[PHI], level, slope, state, cells)
                    noise = spread(models.sigmas[series, member], level)
                    if structure.error == MULTIPLICATIVE:
                        noise *= step.mean
                    error = noise * normal(split(key_of(seed, path_keys, float(t)), number))
                    level, slope = correct(structure, row, step, error, state, cells)
                    phase = following(phase, cycles)
                    if t < gap:
                        continue
                    own = steps[t - gap, member]
                    law = law_in(own)
                    centre = law.centre + own[GAIN] * (step.mean - own[UNFLOORED])
                    centre += own[BY_LEVEL] * of_level + own[BY_DRIFT] * of_drift
                    drawn[0] = value_at(law, centre + own[GAIN] * error)
                    drawn[1], drawn[2] = centre, noise
                    for k in range(min(LANES, count - first)):
                        path = int(scratch[0, first + k])
                        out[series, t - gap, path] = scratch[2, k]
                        if given.shape[3]:
                            at, scale = scratch[2, LANES + k], scratch[2, 2 * LANES + k]
                            scale = abs(own[GAIN] * scale)
                            rest = Law(law.mean, at, scale, 0.0, 0.0, law.power, law.floor)
                            store(rest, given[series, t - gap, path])
            if final:
                break
