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
    Form,
)

ERROR, TREND, DAMPED, SEASON, DEPTH = range(len(Form._fields))
_KINDS = {"N": NONE, "A": ADDITIVE, "M": MULTIPLICATIVE}
_PATTERN = re.compile(r"([AMZ])(N|Z|[AM]d?)([NAMZ])")
_TRENDS = "N", "A", "Ad", "M", "Md"
MODELS = tuple(map("".join, itertools.product("AM", _TRENDS, "NAM")))
SIMPLEST = Form(ADDITIVE, NONE, 0, NONE, 0)


def names_of(forms: np.ndarray) -> np.ndarray:
    """The name of each form along the last axis of an array."""
    trend = np.maximum(2 * forms[..., TREND] - 1, 0) + forms[..., DAMPED]
    return np.array(MODELS)[((forms[..., ERROR] - 1) * 5 + trend) * 3 + forms[..., SEASON]]


def is_multiplicative(form: Form) -> bool:
    return MULTIPLICATIVE in (form.error, form.trend, form.season)


def _is_tame(form: Form) -> bool:
    """Other models divide by states that can come near zero (Hyndman et al., 2008, chapter 15)."""
    if form.error == ADDITIVE:
        return not is_multiplicative(form)
    return (form.trend, form.season) != (MULTIPLICATIVE, ADDITIVE)


def forms_named(pattern: Any, n_periods: int, name: str) -> list[Form]:
    """The forms of a name such as "MAdM", where Z stands for any part."""
    parts = _PATTERN.fullmatch(pattern) if isinstance(pattern, str) else None
    if parts is None:
        others = "'auto', 'combine' or " if name == "model" else ""
        raise (ValueError if isinstance(pattern, str) else TypeError)(
            f"{name} takes {others}names such as 'MAdM', not {pattern!r}: the error (A, M), the "
            "trend (N, A, Ad, M, Md) and the season (N, A, M), with Z for a part to be chosen"
        )
    error, trend, season = parts.groups()
    if season in "AM" and not n_periods:
        raise ValueError(f"{pattern!r} has a season, so it needs a period above 1")
    depths = range(1, n_periods + 1) if season == "Z" else [n_periods]
    forms = [
        Form(_KINDS[e], _KINDS[t[0]], len(t) - 1, _KINDS[s], depth)
        for e in ("AM" if error == "Z" else error)
        for t in (_TRENDS[:3] if trend == "Z" else [trend])
        for s in ("NAM" if season == "Z" else season)
        for depth in ([0] if s == "N" else depths)
    ]
    return [form for form in forms if _is_tame(form)] or forms


def simpler_than(forms: Iterable[Form]) -> list[Form]:
    """What is left of `forms` without some of their parts."""
    found = {
        Form(form.error, trend, damped, form.season if depth else NONE, depth)
        for form in forms
        for trend, damped in ((NONE, 0), (form.trend, 0), (form.trend, form.damped))
        for depth in range(form.depth + 1)
    }
    return sorted(found - set(forms))


def rings(periods: tuple[int, ...]) -> list[slice]:
    """Where each period's states are in a row."""
    return [slice(*ends) for ends in itertools.pairwise(np.cumsum([RINGS, *periods]).tolist())]


def width_of(periods: tuple[int, ...]) -> int:
    return RINGS + sum(periods)


def places_used(forms: np.ndarray, periods: tuple[int, ...]) -> np.ndarray:
    """For an array of forms, which places of a row hold one of their gains or states."""
    used = np.zeros((*forms.shape[:-1], width_of(periods)), bool)
    used[..., [ALPHA, LEVEL]] = True
    used[..., [BETA, SLOPE]] = forms[..., TREND, None] != NONE
    used[..., PHI] = forms[..., DAMPED]
    for k, ring in enumerate(rings(periods)):
        used[..., GAMMA + k] = forms[..., DEPTH] > k
        used[..., ring] = forms[..., DEPTH, None] > k
    return used


def places_in_units(forms: np.ndarray, periods: tuple[int, ...]) -> np.ndarray:
    """Which places are in the units of y."""
    scaled = np.zeros((*forms.shape[:-1], width_of(periods)), bool)
    scaled[..., LEVEL] = True
    scaled[..., SLOPE] = forms[..., TREND] != MULTIPLICATIVE
    scaled[..., RINGS:] = forms[..., SEASON, None] != MULTIPLICATIVE
    return scaled


def blank_rows(forms: np.ndarray, periods: tuple[int, ...]) -> np.ndarray:
    """Rows with NaN for what each form estimates, and neutral values elsewhere.

    Periods are nested, so the longest one's starting states can stand for all of them.
    """
    rows = np.where(places_used(forms, periods), np.nan, 0.0)
    rows[forms[:, DAMPED] == 0, PHI] = 1.0
    for k, ring in enumerate(rings(periods)):
        idle = forms[:, DEPTH] != k + 1
        rows[idle, ring] = forms[idle, SEASON, None] == MULTIPLICATIVE
    return rows
