"""The one recursion behind all 30 models, on scalars and on lanes.

A model is a `Structure` and a row of numbers: the gains, then the level, the slope and one ring of
seasonal states per period. No trend is an additive one with zero slope and gain.
"""

from typing import Any, NamedTuple

import numpy as np

from ..jit import inline
from ..simd import Real, exp, log, maximum, spread

NONE, ADDITIVE, MULTIPLICATIVE = range(3)
MOST_PERIODS = 4
REVERTING = 2  # `damped` while a model is fitted whose slope takes errors back, with β < 0

# Places in a row. GAMMA is the first of MOST_PERIODS, and RINGS the first seasonal state.
ALPHA, BETA, PHI, GAMMA = range(4)
LEVEL, SLOPE, RINGS = range(GAMMA + MOST_PERIODS, GAMMA + MOST_PERIODS + 3)

LEAST_GROWTH = 1e-8  # a damped growth rate has no power below zero


class Structure(NamedTuple):
    error: int
    trend: int
    damped: int
    season: int
    depth: int  # how many of the periods are in use, shortest first


class Cycles(NamedTuple):
    """Nested periods. `cells[phase, k]` is the place in a row of ring k's state at that phase."""

    periods: np.ndarray
    cells: np.ndarray

    @classmethod
    def of(cls, periods: tuple[int, ...]) -> "Cycles":
        lengths = np.array(periods, np.int64)
        phases = np.arange(max(periods, default=1))[:, None]
        return cls(lengths, RINGS + lengths.cumsum() - lengths + phases % lengths)


class Step(NamedTuple):
    """A one-step prediction and its parts."""

    level: Real
    carried: Real  # the damped slope
    base: Real  # the level with that slope applied
    season: Real
    mean: Real


@inline
def structure_of(codes: np.ndarray) -> Structure:
    depth = min(codes[4], MOST_PERIODS)  # a known bound keeps loops over the periods small
    return Structure(codes[0], codes[1], codes[2], codes[3], depth)


@inline
def multiplies(structure: Structure) -> bool:
    """Whether any part does. Then so do the model's effects."""
    return max(structure.error, structure.trend, structure.season) == MULTIPLICATIVE


@inline
def applied(structure: Structure, effect: float) -> tuple[float, float]:
    """The factor and the shift of an effect xᵀβ: y = factor·u + shift, for the model's own u."""
    if effect == 0.0:
        return 1.0, 0.0
    return (np.exp(effect), 0.0) if multiplies(structure) else (1.0, effect)


@inline
def cycle_of(structure: Structure, cycles: Cycles) -> int:
    """The longest period in use."""
    return cycles.periods[structure.depth - 1] if structure.depth else 1


@inline
def following(phase: int, cycles: Cycles) -> int:
    return phase + 1 if phase + 1 < len(cycles.cells) else 0


@inline
def predict(
    structure: Structure, phi: float, level: Real, slope: Real, state: Any, cells: Any
) -> Step:
    if structure.trend == MULTIPLICATIVE:
        carried = exp(phi * log(maximum(slope, LEAST_GROWTH))) if structure.damped else slope
        base = level * carried
    else:
        carried = phi * slope
        base = level + carried
    if structure.season == MULTIPLICATIVE:
        season = state[cells[0]]
        for k in range(1, structure.depth):
            season *= state[cells[k]]
        return Step(level, carried, base, season, base * season)
    season = spread(0.0, level)
    for k in range(structure.depth):
        season += state[cells[k]]
    return Step(level, carried, base, season, base + season)


@inline
def correct(
    structure: Structure, row: np.ndarray, step: Step, error: Real, state: Any, cells: Any
) -> tuple[Real, Real]:
    """Learn from `error`, which is y less its prediction. Returns the new level and slope.

    Written in this error, the update is the same for both error types.
    """
    if structure.season == MULTIPLICATIVE:
        surprise, relative = error * (1.0 / step.season), error / step.mean
        for k in range(structure.depth):
            state[cells[k]] *= 1.0 + row[GAMMA + k] * relative
    else:
        surprise = error
        for k in range(structure.depth):
            state[cells[k]] += row[GAMMA + k] * error
    growth = surprise / step.level if structure.trend == MULTIPLICATIVE else surprise
    return step.base + row[ALPHA] * surprise, step.carried + row[BETA] * growth


@inline
def damped_sum(row: np.ndarray, previous: float) -> float:
    """φ + … + φ^j from the same for j − 1."""
    return row[PHI] * (1.0 + previous)
