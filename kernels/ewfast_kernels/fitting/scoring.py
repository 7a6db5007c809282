"""What one step adds to the plug-in score, to its gradient and to its Fisher information.

Parameters come in the order λ, α, the logarithms of the family's constants, and then, in a joint
fit, how far the anchor moves along each row of a basis. With p a step's prediction, x its
statistic, n its size and V the variance of the statistic at p, the step adds

    gradient_i = n ∂_i pᵀ V⁻¹ (x − p)        information_ij = n ∂_i pᵀ V⁻¹ ∂_j p

A constant has its own score, and shares no information with the mean.
"""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

from ..families.base import Family
from ..jit import inline
from ..recursion import CONSTANTS
from ..simd import Cells, Real, Tile, copy, dot, local, maximum, skip, where
from .logarithms import kernel_summer
from .steps import SIZE, X
from .tangents import ANCHOR_SHARE, PREDICTION

# An evaluation is the value, the gradient, and the information by rows.
VALUE, GRADIENT = range(2)
_NUDGE = 1e-6


class Terms(NamedTuple):
    """One step, and what scoring it works out."""

    row: Cells
    note: Cells  # its prediction, as `tangents` writes it
    anchor: Cells
    c: Cells
    mean: Cells  # p
    solved: Cells  # the family's parameters at p
    residual: Cells  # x − p
    weighted: Cells  # n V⁻¹ ∂p, for each parameter that moves p
    scores: Cells  # the step's own gradient


def evaluation_width(n_parameters: int) -> int:
    return GRADIENT + n_parameters * (n_parameters + 1)


class Report(NamedTuple):
    """What `sandwich` has an evaluation gather, in `width` further cells."""

    width: int
    n_kept: int  # cells of each step, which go to the first tile that is `given`
    add: Callable[..., None]  # (terms, kept, report), at each step
    finish: Callable[..., None]  # (rows, given, report), after the last


def fitted_constants(family: Family) -> int:
    return family.constants if family.constant_score else 0


@inline
def _no_constant_score(
    x: Cells, n: Real, mean: Cells, c: Cells, score: Cells, information: Cells
) -> None:
    pass


@inline
def _add_nothing(terms: Terms, kept: Cells, report: Cells) -> None:
    pass


@inline
def _finish_nothing(rows: Tile, given: tuple[Tile, ...], report: Cells) -> None:
    pass


NO_REPORT = Report(0, 0, _add_nothing, _finish_nothing)


@cache
def constant_scorer(family: Family, n_free: int, observed: bool) -> Callable[..., None]:
    """What adds a step's part for the family's constants to an evaluation, and writes its `scores`.

    A family's information about a constant may be any stand-in that guides a search. With
    `observed` it is the slope of the score, which a sandwich needs.
    """
    n_constants, log_base = fitted_constants(family), family.log_base
    count, constant_score = 2 + n_constants + n_free, family.constant_score or _no_constant_score
    information_at = GRADIENT + count

    @inline
    def add(row: Cells, mean: Cells, seen: Cells, c: Cells, scores: Cells, total: Cells) -> None:
        """What was `seen` is the exposure and then the observation."""
        n, x, information = (
            where(row[SIZE] > 0.0, seen[0], 1.0),
            skip(row, X),
            local(c, n_constants),
        )
        weight = row[SIZE] / n
        constant_score(x, n, mean, c, scores, information)
        if observed:
            nearby, other = local(c, n_constants), local(c, n_constants)
            for i in range(n_constants):
                copy(c, nearby, n_constants)
                nearby[i] *= 1.0 + _NUDGE
                constant_score(x, n, mean, nearby, other, local(c, n_constants))
                information[i] = (scores[i] - other[i]) * (1.0 / _NUDGE)
        total[VALUE] += where(weight > 0.0, weight * log_base(skip(seen, 1), n, c), 0.0)
        for i in range(n_constants):
            scores[i] = where(weight > 0.0, weight * scores[i], 0.0)
            total[GRADIENT + 2 + i] += scores[i]
            total[information_at + (2 + i) * (count + 1)] += where(
                weight > 0.0, weight * information[i], 0.0
            )

    return add


@cache
def scorer(family: Family, n_free: int, report: Report) -> Callable[..., None]:
    """What adds the rest of a step to an evaluation's lower triangle and to its report."""
    width, _, difference, transport, _ = family.layout
    n_constants, n_moving = fitted_constants(family), 2 + n_free
    count, n_tangents = n_moving + n_constants, n_moving * width
    information_at, report_at = GRADIENT + count, evaluation_width(count)
    anchor_at, solved = CONSTANTS + family.constants, family.solved
    solve, precision = family.solve, family.precision
    add_kernel, add_to_report = kernel_summer(family)[0], report.add

    @inline
    def add(
        number: int,
        step: tuple[Cells, Cells, Cells, Cells],
        model: Cells,
        by_discount: bool,
        sums: tuple[Cells, Cells],
    ) -> None:
        """`model` is the law, the anchor and the basis."""
        (row, note, constant_scores, kept), (total, kernels) = step, sums
        c, anchor = skip(model, CONSTANTS), skip(model, anchor_at)
        mean, p, residual = local(row, width), local(row, solved), local(row, width)
        tangents, weighted = local(row, n_tangents), local(row, n_tangents)
        size, scores, first = maximum(row[SIZE], 0.0), local(row, count), 0 if by_discount else 1
        scores[0] = 0.0
        copy(constant_scores, skip(scores, 2), n_constants)
        copy(skip(note, PREDICTION), mean, width)
        solve(mean, c, p)
        copy(skip(note, PREDICTION + width), tangents, 2 * width)
        for j in range(n_free):
            for k in range(width):
                tangents[(2 + j) * width + k] = note[ANCHOR_SHARE] * anchor[(1 + j) * width + k]
            transport(skip(tangents, (2 + j) * width), anchor, mean)
        difference(mean, skip(row, X), residual)
        for j in range(first, n_moving):
            i, own = j if j < 2 else j + n_constants, skip(weighted, j * width)  # n V⁻¹ ∂p
            precision(skip(tangents, j * width), mean, c, p, own)
            for k in range(width):
                own[k] = where(size > 0.0, size * own[k], 0.0)
            scores[i] = dot(own, residual, width)
            total[GRADIENT + i] += scores[i]
            for m in range(first, j + 1):
                at = information_at + i * count + (m if m < 2 else m + n_constants)
                total[at] += dot(own, skip(tangents, m * width), width)
        add_kernel(number, row[SIZE], skip(row, X), mean, c, p, kernels)
        terms = Terms(row, note, anchor, c, mean, p, residual, weighted, scores)
        add_to_report(terms, kept, skip(total, report_at))

    return add
