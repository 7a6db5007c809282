"""Generalised least squares for a model's effects, given its gains.

The errors of an additive model are linear in the data and in the starting states s. So with F the
filter that turns a series into its one-step errors from zero states,

    e = F y − (F X) β − S s

A multiplicative model is treated so in logarithms, with its own errors log(y / μ) for e.
"""

import numpy as np

from ..effects import Compact, effect_at, fill
from ..jit import inline, kernel
from .recursion import (
    ALPHA,
    BETA,
    GAMMA,
    LEVEL,
    PHI,
    SLOPE,
    Cycles,
    correct,
    following,
    multiplies,
    predict,
    structure_of,
)

_HELD = 8  # rows of Z whose products are added together, which saves most loads and stores


@kernel
def effects_at(
    columns: Compact,
    series: np.ndarray,
    spans: np.ndarray,
    steps: np.ndarray,
    coefficients: np.ndarray,
    out: np.ndarray,
) -> None:
    """xᵀβ at chosen `steps`. Those in `spans[i]` are of `series[i]`, under `coefficients[i]`."""
    for job in range(len(series)):
        for t in range(spans[job, 0], spans[job, 1]):
            out[t] = effect_at(columns, series[job], steps[t], coefficients[job])


@kernel
def variances(columns: Compact, observed: np.ndarray, dense: np.ndarray, out: np.ndarray) -> None:
    """Add each column's variance over a series' observed rows to `out`. A constant's is 0."""
    mean = np.empty(out.shape[1])
    for series in range(len(out)):
        fill(columns, series, dense)
        start, count = columns.offsets[series], 0
        for step in range(columns.offsets[series + 1] - start):
            if observed[start + step]:
                count += 1
                for k in range(len(mean)):
                    move = dense[step, k] - mean[k] if count > 1 else 0.0
                    mean[k] = mean[k] + move / count if count > 1 else dense[step, k]
                    out[series, k] += (move * move * (count - 1) / count - out[series, k]) / count


@inline
def _add_products(rows: np.ndarray, count: int, sums: np.ndarray) -> None:
    """To the lower triangle."""
    for i in range(count):
        for k in range(i + 1):
            total = sums[i, k]
            for t in range(_HELD):
                total += rows[t, i] * rows[t, k]
            sums[i, k] = total


@kernel
def products(
    values: np.ndarray,
    spans: np.ndarray,
    rows_at: np.ndarray,
    series: np.ndarray,
    structures: np.ndarray,
    cycles: Cycles,
    rows: np.ndarray,
    free: np.ndarray,
    columns: Compact,
    coefficients: np.ndarray,
    dense: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add the lower triangle of Z'Z to `out[job]`, for Z = [F X, e + F X β, S].

    A job's `values` are y without the effects of its `coefficients`, and `rows_at` has the step of
    `columns` that each is from. S has a column for each place of its row that is `free`.
    """
    n_effects, width = coefficients.shape[1], rows.shape[1]
    state, states, z = np.empty(width), np.empty((width, out.shape[1])), np.empty(out.shape[1])
    held = np.empty((_HELD, len(z)))
    for job in range(len(series)):
        structure, row, sums = structure_of(structures[job]), rows[job], out[job]
        if job == 0 or series[job] != series[job - 1]:
            fill(columns, series[job], dense)
        count, n_held = n_effects + 1, 0
        for place in range(width):
            state[place] = row[place]
            for k in range(len(z)):
                states[place, k] = 0.0
            if free[job, place]:
                states[place, count], count = 1.0, count + 1
        levels, slopes = states[LEVEL], states[SLOPE]
        level, slope, phase = row[LEVEL], row[SLOPE], 0
        for t in range(spans[job, 0], spans[job, 1]):
            y, cells, phase = values[t], cycles.cells[phase], following(phase, cycles)
            step = predict(structure, row[PHI], level, slope, state, cells)
            level, slope = step.base, step.carried
            for k in range(count):
                slopes[k] *= row[PHI]
                levels[k] += slopes[k]
                z[k] = -levels[k]
            if np.isnan(y):
                continue
            level, slope = correct(structure, row, step, y - step.mean, state, cells)

            for k in range(n_effects):
                z[k] += dense[rows_at[t], k]
            for ring in range(structure.depth):
                for k in range(count):
                    z[k] -= states[cells[ring], k]
            for k in range(count):
                levels[k] += row[ALPHA] * z[k]
                slopes[k] += row[BETA] * z[k]
            for ring in range(structure.depth):
                for k in range(count):
                    states[cells[ring], k] += row[GAMMA + ring] * z[k]

            error = np.log(y / max(step.mean, 1e-9 * y)) if multiplies(structure) else y - step.mean
            for k in range(n_effects):
                error += z[k] * coefficients[job, k]
            z[n_effects] = error
            for k in range(count):
                held[n_held, k] = z[k]
            n_held += 1
            if n_held == _HELD:
                _add_products(held, count, sums)
                n_held = 0
        for i in range(n_held, _HELD):
            for k in range(count):
                held[i, k] = 0.0
        _add_products(held, count, sums)


@kernel
def sweep(matrices: np.ndarray, least: np.ndarray) -> None:
    """Goodnight's sweep of each symmetric matrix, on the pivots that are above their `least`.

    For Z'Z, that leaves the coefficients of the other columns on the swept ones in the swept rows,
    and minus the inverse in the swept block.
    """
    for job in range(len(matrices)):
        matrix = matrices[job]
        for k in range(len(matrix)):
            pivot = matrix[k, k]
            if not pivot > least[job, k]:
                continue
            for i in range(len(matrix)):
                if i != k and matrix[i, k] != 0.0:
                    factor = matrix[i, k] / pivot
                    for j in range(len(matrix)):
                        matrix[i, j] -= factor * matrix[k, j]
                    matrix[i, k] = factor
            for j in range(len(matrix)):
                matrix[k, j] /= pivot
            matrix[k, k] = -1.0 / pivot
