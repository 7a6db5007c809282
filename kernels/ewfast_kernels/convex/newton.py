"""One weighted GLM, by Newton's method.

`work` holds the window's discounted masses. UP is the total of the responses; DOWN is that of the
failures for a logit link, and else of the sizes. Steps are measured by how far they move any
row's xᵀβ, so nothing depends on the units of x. `free` says what the rows leave undetermined, as in
`least_squares`.
"""

import math

import numpy as np

from .. import least_squares
from ..jit import inline, kernel
from ..simd import LANES, Real, copy, exp, fill, local, maximum, minimum, spread, where
from .vectors import columns, largest, total
from .windows import MASS

IDENTITY, LOG, LOGIT = range(3)
UP, DOWN, _RESIDUAL, _CURVATURE, _MOVE, LIMIT, WORK_ROWS = range(7)
COVARIATES = MASS + 2  # their first row in the table
FOUND, UNBOUNDED, LOST = range(3)

_MOST_STEPS = 200
_WELL_POSED = 1e-7  # the least relative pivot at which the normal equations will do
_LONGEST = 32.0
_UNRESISTED, _CARRIED, _SUSPECT = 1e-11, 1e-7, 1e-4  # moves of a row, relative to the longest

Span = tuple[int, int, int]  # the table's column for the first of `work`, and a range of the latter


@inline
def moments(link: int, eta: Real) -> tuple[Real, Real, Real]:
    """The mean; what multiplies UP in the residual; and the variance."""
    one = spread(1.0, eta)
    if link == IDENTITY:
        return eta, one, one
    if link == LOG:
        mean = exp(maximum(eta, -700.0))
        return mean, one, mean
    odds = exp(maximum(-abs(eta), -700.0))
    likelier = 1.0 / (1.0 + odds)
    rarer = odds * likelier
    return where(eta > 0.0, likelier, rarer), where(eta > 0.0, rarer, likelier), rarer * likelier


@inline
def _predictor(table: np.ndarray, start: int, coef: np.ndarray) -> Real:
    x = columns(table, start)
    value = x[COVARIATES] * coef[0]
    for k in range(1, len(coef)):
        value += x[COVARIATES + k] * coef[k]
    return value


@kernel
def _evaluate(
    link: int,
    table: np.ndarray,
    span: Span,
    work: np.ndarray,
    coef: np.ndarray,
    ahead: float,
) -> float:
    """Each row's residual and curvature at `coef`, or `ahead` times its _MOVE further on.

    Returns the objective's slope along _MOVE.
    """
    slope = spread(0.0, columns(work, 0)[UP])
    for j in range(span[1], span[2], LANES):
        cells = columns(work, j)
        up, down, eta = cells[UP], cells[DOWN], _predictor(table, span[0] + j, coef)
        if ahead:
            eta += ahead * cells[_MOVE]
        mean, rest, variance = moments(link, where(down + abs(up) > 0.0, eta, 0.0))
        residual = up * rest - down * mean
        cells[_RESIDUAL] = residual
        cells[_CURVATURE] = variance * (up + down if link == LOGIT else down)
        slope += residual * cells[_MOVE]
    return total(slope)


@inline
def _normal_equations(table: np.ndarray, span: Span, work: np.ndarray, system: np.ndarray) -> None:
    """The information's upper triangle, and the gradient in a last column.

    Loads bound the speed, so a pass sums a tile of two rows by four columns.
    """
    p, last = len(system), len(system) - 1
    sums = local(columns(work, 0), 10)
    for top in range(0, p, 2):
        for left in range(top, p, 4):
            fill(sums, spread(0.0, columns(work, 0)[UP]), 10)
            for j in range(span[1], span[2], LANES):
                x, cells = columns(table, span[0] + j), columns(work, j)
                for a in range(2):
                    own = x[COVARIATES + min(top + a, last)]
                    weighted = own * cells[_CURVATURE]
                    sums[8 + a] += own * cells[_RESIDUAL]
                    for b in range(4):
                        sums[4 * a + b] += weighted * x[COVARIATES + min(left + b, last)]
            for a in range(2):
                row = min(top + a, last)
                system[row, p] = total(sums[8 + a])
                for b in range(4):
                    system[row, min(left + b, last)] = total(sums[4 * a + b])


@inline
def _eliminate(system: np.ndarray, step: np.ndarray, free: np.ndarray) -> bool:
    """Solve the normal equations in place, unless they are too near singular to be trusted."""
    p = len(step)
    for k in range(p):
        absent = system[k, k] == 0.0  # as a dummy is before its first 1
        free[k], free[p + k] = least_squares.free_move(k, 0.0) if absent else 0.0, absent
        step[k] = system[k, k] = 1.0 if absent else system[k, k]
    for k in range(p):
        if not system[k, k] > max(_WELL_POSED * step[k], 1e-240):
            return False
        for i in range(k + 1, p):
            ratio = system[k, i] / system[k, k]
            for j in range(i, p + 1):
                system[i, j] -= ratio * system[k, j]
    for k in range(p - 1, -1, -1):
        value = system[k, p]
        for j in range(k + 1, p):
            value -= system[k, j] * step[j]
        step[k] = value / system[k, k]
    return True


@kernel
def _least_squares(
    table: np.ndarray, span: Span, work: np.ndarray, step: np.ndarray, free: np.ndarray
) -> bool:
    """Newton's step by rotations, and whether it is one of many."""
    p = len(step)
    factor, row, sizes = np.zeros(least_squares.factor_width(p)), np.zeros(p + 1), np.zeros(p)
    for j in range(span[1], span[2]):
        # A row that is far off its fit has next to no curvature, but its pull must count.
        weight = max(work[_CURVATURE, j], 1e-12 * abs(work[_RESIDUAL, j]))
        if weight > 1e-300:
            for k in range(p):
                row[k] = table[COVARIATES + k, span[0] + j]
            row[p] = work[_RESIDUAL, j] / weight
            least_squares.absorb(weight, row, sizes, p, factor)
    least_squares.find_free(factor, p, free)
    return least_squares.solve(factor, p, step)


@kernel
def _rotate(
    table: np.ndarray, span: Span, work: np.ndarray, step: np.ndarray, free: np.ndarray
) -> None:
    """Slower than the normal equations, but accurate for nearly collinear or faded rows.

    Rows too faint to determine their own xᵀβ would only add noise, so they are left out.
    """
    if _least_squares(table, span, work, step, free):
        row, faint = np.zeros(len(step)), False
        for j in range(span[1], span[2]):
            for k in range(len(step)):
                row[k] = table[COVARIATES + k, span[0] + j]
            if work[_CURVATURE, j] > 0.0 and least_squares.is_free(row, len(step), free):
                work[_CURVATURE, j], work[_RESIDUAL, j], faint = 0.0, 0.0, True
        if faint:
            _least_squares(table, span, work, step, free)


@inline
def _measure(
    table: np.ndarray, span: Span, work: np.ndarray, step: np.ndarray, by_curvature: bool
) -> tuple[float, float]:
    """The step's largest move of xᵀβ, and the largest that some row resists in the end."""
    longest = resisted = spread(0.0, columns(work, 0)[UP])
    for j in range(span[1], span[2], LANES):
        cells = columns(work, j)
        counts = (cells[_CURVATURE] if by_curvature else cells[DOWN] + abs(cells[UP])) > 0.0
        cells[_MOVE] = move = where(counts, _predictor(table, span[0] + j, step), 0.0)
        longest = maximum(longest, abs(move))
        resists = where(move > 0.0, cells[DOWN], cells[UP]) > 0.0
        resisted = maximum(resisted, where(resists, abs(move), 0.0))
    return largest(longest), largest(resisted)


@kernel
def _escapes(
    table: np.ndarray, span: Span, work: np.ndarray, step: np.ndarray, still: float
) -> bool:
    """Whether the objective rises for ever along `step`, once that holds the quiet rows still.

    Those are the rows that it moves by less than `still`. If so, `step` becomes that direction.
    """
    p = len(step)
    for j in range(span[1], span[2]):
        quiet = work[DOWN, j] + abs(work[UP, j]) > 0.0 and abs(work[_MOVE, j]) <= still
        work[_CURVATURE, j], work[_RESIDUAL, j] = quiet, -work[_MOVE, j] * quiet
    direction = np.zeros(p)
    _least_squares(table, span, work, direction, np.zeros(2 * p))
    for k in range(p):
        direction[k] += step[k]
    longest, resisted = _measure(table, span, work, direction, False)
    if rises := longest > 0.5 and resisted < _UNRESISTED * longest:
        copy(direction, step, p)
    else:
        _measure(table, span, work, step, False)
    return rises


@inline
def left_out(span: Span, work: np.ndarray, free: np.ndarray) -> bool:
    """Whether the latest step left something undetermined, and took no account of some row."""
    unknown = found = False
    for k in range(len(free)):
        unknown |= free[k] != 0.0
    for j in range(span[1], span[2] if unknown else 0):
        found |= work[_CURVATURE, j] == 0.0 and work[DOWN, j] + abs(work[UP, j]) > 0.0
    return found


@kernel
def set_aside(table: np.ndarray, span: Span, work: np.ndarray, direction: np.ndarray) -> bool:
    """If the objective rises for ever in this direction, take out the rows that it separates.

    In the limit they are fitted exactly, and say nothing of the rest. LIMIT gets their xᵀβ.
    """
    longest, resisted = _measure(table, span, work, direction, False)
    if not resisted < _UNRESISTED * longest:
        return False
    for j in range(span[1], span[2]):
        if abs(work[_MOVE, j]) > _CARRIED * longest:
            work[UP, j], work[DOWN, j], work[LIMIT, j] = 0.0, 0.0, work[_MOVE, j] * np.inf
    return True


@kernel
def maximise(
    link: int,
    table: np.ndarray,
    span: Span,
    work: np.ndarray,
    system: np.ndarray,
    step: np.ndarray,
    coef: np.ndarray,
    free: np.ndarray,
    close: float,
) -> int:
    """Move `coef` to the maximum. It ends with a step below `close`, and half its square away."""
    previous = np.inf
    for _ in range(_MOST_STEPS):
        _evaluate(link, table, span, work, coef, 0.0)
        _normal_equations(table, span, work, system)
        if not _eliminate(system, step, free):
            _rotate(table, span, work, step, free)
        for k in range(len(step)):
            if not math.isfinite(step[k]):
                return LOST
        longest, resisted = _measure(table, span, work, step, True)
        length = 1.0
        if link != IDENTITY and longest > 0.9:
            if resisted < _UNRESISTED * longest or (
                resisted < _SUSPECT * longest and _escapes(table, span, work, step, 100 * resisted)
            ):
                return UNBOUNDED
            # The first length is sure to rise. It doubles while the slope there is still upward.
            length = math.log1p(longest) / longest
            while length * longest < _LONGEST or length < 0.5:
                if not _evaluate(link, table, span, work, coef, 2.0 * length) > 0.0:
                    break
                length *= 2.0
        for k in range(len(step)):
            coef[k] += length * step[k]
        # Near collinearity, rounding ends the progress before the step is that short.
        if link == IDENTITY or longest < close or 1e-3 > longest > 0.5 * previous:
            return FOUND
        previous = minimum(longest, previous)
    return LOST
