"""The columns of seasons and covariates, from their compact form to one series' dense matrix."""

from typing import NamedTuple

import numpy as np

from .jit import inline, kernel

COLUMN, N_LEVELS, SOURCE = range(3)  # the cells of a row of `layout`


class Compact(NamedTuple):
    """The columns of a block of series. All arrays are float64 or int64, in C order.

    Series i has the rows `offsets[i]` to `offsets[i + 1]`, and its step t is period `first[i] + t`.
    Text is held as codes: 0 for no event, and k for the k-th level.
    """

    offsets: np.ndarray
    first: np.ndarray
    waves: np.ndarray  # (periods, columns): the seasons, which are the first columns
    shared: np.ndarray  # (covariates, periods)
    own: np.ndarray  # (covariates, rows)
    # A row per covariate: its first column, its levels or −1 for a number, and where it is held:
    # k for shared[k], and −1 − k for own[k].
    layout: np.ndarray
    centres: np.ndarray  # (series, covariates). A number's column is (x − centre) / scale.
    scales: np.ndarray


@inline
def held_at(columns: Compact, covariate: int, series: int, step: int) -> float:
    """A covariate's standardised number or its code. It is 0 where it is unknown."""
    source = columns.layout[covariate, SOURCE]
    if source >= 0:
        value = columns.shared[source, columns.first[series] + step]
    else:
        value = columns.own[-1 - source, columns.offsets[series] + step]
    value = (value - columns.centres[series, covariate]) / columns.scales[series, covariate]
    return value if value == value else 0.0


@inline
def fill(columns: Compact, series: int, out: np.ndarray) -> None:
    """Write a series' matrix to the first rows and columns of `out`, and zeros to its right."""
    n_waves = columns.waves.shape[1]
    for step in range(columns.offsets[series + 1] - columns.offsets[series]):
        period = columns.first[series] + step
        for k in range(n_waves):
            out[step, k] = columns.waves[period, k]
        for k in range(n_waves, out.shape[1]):
            out[step, k] = 0.0
        for j in range(len(columns.layout)):
            value = held_at(columns, j, series, step)
            if columns.layout[j, N_LEVELS] < 0:
                out[step, columns.layout[j, COLUMN]] = value
            elif value > 0:
                out[step, columns.layout[j, COLUMN] + int(value) - 1] = 1.0


@inline
def effect_at(columns: Compact, series: int, step: int, coefficients: np.ndarray) -> float:
    """xᵀβ at one step, without the matrix."""
    period, total = columns.first[series] + step, 0.0
    for k in range(columns.waves.shape[1]):
        total += columns.waves[period, k] * coefficients[k]
    for j in range(len(columns.layout)):
        value = held_at(columns, j, series, step)
        if columns.layout[j, N_LEVELS] < 0:
            total += value * coefficients[columns.layout[j, COLUMN]]
        elif value > 0:
            total += coefficients[columns.layout[j, COLUMN] + int(value) - 1]
    return total


@kernel
def effects(columns: Compact, coefficients: np.ndarray, out: np.ndarray) -> None:
    """xᵀβ at every row, with a row of `coefficients` for each series."""
    for series in range(len(columns.first)):
        start, own = columns.offsets[series], coefficients[series]
        for step in range(columns.offsets[series + 1] - start):
            out[start + step] = effect_at(columns, series, step, own)
