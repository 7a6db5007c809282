"""Starting states from a classical decomposition (Hyndman et al., 2008, section 2.6.1)."""

import numpy as np

from ..jit import inline
from .recursion import LEVEL, MULTIPLICATIVE, SLOPE, Cycles, Structure, cycle_of

_LINE_STEPS = 10


@inline
def guess_season(
    structure: Structure, cycles: Cycles, y: np.ndarray, row: np.ndarray, counts: np.ndarray
) -> None:
    """Average y about its centred moving average. The longest ring takes the whole pattern."""
    cycle, ratios = cycle_of(structure, cycles), structure.season == MULTIPLICATIVE
    first, half = cycles.cells[0, structure.depth - 1], cycle // 2
    for phase in range(cycle):
        row[first + phase] = counts[phase] = 0.0
    total = count = 0.0
    for t in range(len(y)):
        if not np.isnan(y[t]):
            total, count = total + y[t], count + 1.0
        if t < 2 * half:
            continue
        oldest, centre = y[t - 2 * half], y[t - half]
        ends = ends_count = 0.0
        for end in (oldest, y[t]):
            if cycle % 2 == 0 and not np.isnan(end):  # they share a phase, so each counts half
                ends, ends_count = ends + 0.5 * end, ends_count + 0.5
        if not np.isnan(centre):
            average, phase = (total - ends) / (count - ends_count), (t - half) % cycle
            row[first + phase] += centre / average - 1.0 if ratios else centre - average
            counts[phase] += 1.0
        if not np.isnan(oldest):
            total, count = total - oldest, count - 1.0
    mean = 0.0
    for phase in range(cycle):
        row[first + phase] /= max(counts[phase], 1.0)
        mean += row[first + phase] / cycle
    for phase in range(cycle):
        effect = row[first + phase]
        row[first + phase] = (1.0 + effect) / (1.0 + mean) if ratios else effect - mean


@inline
def guess_line(
    structure: Structure, cycles: Cycles, y: np.ndarray, sloped: bool, row: np.ndarray
) -> None:
    """Fit a line, or without `sloped` a constant, to the first seasonally adjusted values."""
    logs = structure.trend == MULTIPLICATIVE
    wanted = max(_LINE_STEPS, 2 * cycle_of(structure, cycles))
    count = mean_t = mean_y = spread = covariance = 0.0
    for t in range(len(y)):
        if np.isnan(y[t]):
            continue
        value = y[t]
        for k in range(structure.depth):
            season = row[cycles.cells[t % len(cycles.cells), k]]
            value = value / season if structure.season == MULTIPLICATIVE else value - season
        if logs:
            value = np.log(value if value > 0.0 else y[t])
        count += 1.0
        later = t + 1.0 - mean_t
        mean_t, mean_y = mean_t + later / count, mean_y + (value - mean_y) / count
        spread += later * (t + 1.0 - mean_t)
        covariance += later * (value - mean_y)
        if count == wanted:
            break
    slope = covariance / spread if sloped and count > 1.0 else 0.0
    level = mean_y - slope * mean_t
    row[LEVEL], row[SLOPE] = (np.exp(level), np.exp(slope)) if logs else (level, slope)
