"""The 30 models by name, and the rows of numbers that they take."""

import itertools
import re
from collections.abc import Iterable
from typing import Any

import numpy as np

from ewfast_kernels.ets.recursion import (
    ADDITIVE,
    ALPHA,
    BETA,
    GAMMA,
    LEVEL,
    MULTIPLICATIVE,
    NONE,
    PHI,
    RINGS,
    SLOPE,
    Structure,
)

ERROR, TREND, DAMPED, SEASON, DEPTH = range(len(Structure._fields))
_KINDS = {"N": NONE, "A": ADDITIVE, "M": MULTIPLICATIVE}
_PATTERN = re.compile(r"([AMZ])(N|Z|[AM]d?)([NAMZ])")
_TRENDS = "N", "A", "Ad", "M", "Md"
MODELS = tuple(map("".join, itertools.product("AM", _TRENDS, "NAM")))
SIMPLEST = Structure(ADDITIVE, NONE, 0, NONE, 0)


def names_of(structures: np.ndarray) -> np.ndarray:
    """The name of each structure along the last axis of an array."""
    trend = np.maximum(2 * structures[..., TREND] - 1, 0) + structures[..., DAMPED]
    return np.array(MODELS)[
        ((structures[..., ERROR] - 1) * 5 + trend) * 3 + structures[..., SEASON]
    ]


def is_multiplicative(structure: Structure) -> bool:
    return MULTIPLICATIVE in (structure.error, structure.trend, structure.season)


def multiplying(structures: np.ndarray) -> np.ndarray:
    """The same for each structure along the last axis of an array."""
    return (structures[..., [ERROR, TREND, SEASON]] == MULTIPLICATIVE).any(axis=-1)


def _is_tame(structure: Structure) -> bool:
    """Other models divide by states that can come near zero (Hyndman et al., 2008, chapter 15)."""
    if structure.error == ADDITIVE:
        return not is_multiplicative(structure)
    return (structure.trend, structure.season) != (MULTIPLICATIVE, ADDITIVE)


def structures_named(pattern: Any, n_periods: int, name: str) -> list[Structure]:
    """The structures of a name such as "MAdM", where Z stands for any part."""
    parts = _PATTERN.fullmatch(pattern) if isinstance(pattern, str) else None
    if parts is None:
        others = "'auto', 'combine' or " if name == "model" else ""
        raise (ValueError if isinstance(pattern, str) else TypeError)(
            f"{name} takes {others}names such as 'MAdM', not {pattern!r}: the error (A, M), the "
            "trend (N, A, Ad, M, Md) and the season (N, A, M), with Z for a part to be chosen"
        )
    error, trend, season = parts.groups()
    if season in "AM" and not n_periods:
        raise ValueError(f"{pattern!r} has a season, so it needs a period above 1, and a whole one")
    depths = range(1, n_periods + 1) if season == "Z" else [n_periods]
    structures = [
        Structure(_KINDS[e], _KINDS[t[0]], len(t) - 1, _KINDS[s], depth)
        for e in ("AM" if error == "Z" else error)
        for t in (_TRENDS[:3] if trend == "Z" else [trend])
        for s in ("NAM" if season == "Z" else season)
        for depth in ([0] if s == "N" else depths)
    ]
    return [structure for structure in structures if _is_tame(structure)] or structures


def simpler_than(structures: Iterable[Structure]) -> list[Structure]:
    """What is left of `structures` without some of their parts."""
    found = {
        Structure(structure.error, trend, damped, structure.season if depth else NONE, depth)
        for structure in structures
        for trend, damped in ((NONE, 0), (structure.trend, 0), (structure.trend, structure.damped))
        for depth in range(structure.depth + 1)
    }
    return sorted(found - set(structures))


def rings(periods: tuple[int, ...]) -> list[slice]:
    """Where each period's states are in a row."""
    return [slice(*ends) for ends in itertools.pairwise(np.cumsum([RINGS, *periods]).tolist())]


def width_of(periods: tuple[int, ...]) -> int:
    return RINGS + sum(periods)


def places_used(structures: np.ndarray, periods: tuple[int, ...]) -> np.ndarray:
    """For an array of structures, which places of a row hold one of their gains or states."""
    used = np.zeros((*structures.shape[:-1], width_of(periods)), bool)
    used[..., [ALPHA, LEVEL]] = True
    used[..., [BETA, SLOPE]] = structures[..., TREND, None] != NONE
    used[..., PHI] = structures[..., DAMPED]
    for k, ring in enumerate(rings(periods)):
        used[..., GAMMA + k] = structures[..., DEPTH] > k
        used[..., ring] = structures[..., DEPTH, None] > k
    return used


def places_in_units(structures: np.ndarray, periods: tuple[int, ...]) -> np.ndarray:
    """Which places are in the units of y."""
    scaled = np.zeros((*structures.shape[:-1], width_of(periods)), bool)
    scaled[..., LEVEL] = True
    scaled[..., SLOPE] = structures[..., TREND] != MULTIPLICATIVE
    scaled[..., RINGS:] = structures[..., SEASON, None] != MULTIPLICATIVE
    return scaled


def blank_rows(structures: np.ndarray, periods: tuple[int, ...]) -> np.ndarray:
    """Rows with NaN for what each structure estimates, and neutral values elsewhere.

    Periods are nested, so the longest one's starting states can stand for all of them.
    """
    rows = np.where(places_used(structures, periods), np.nan, 0.0)
    rows[structures[:, DAMPED] == 0, PHI] = 1.0
    for k, ring in enumerate(rings(periods)):
        idle = structures[:, DEPTH] != k + 1
        rows[idle, ring] = structures[idle, SEASON, None] == MULTIPLICATIVE
    return rows
