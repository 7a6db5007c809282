"""The plug-in score of whole series, with its gradient and its Fisher information.

Parameters come in the order λ, α, the logarithms of the family's constants, and then, in a joint
fit, how far the anchor moves along each row of a basis. With p a step's prediction, x its
statistic, n its size and V the variance of the statistic at p, the step adds

    gradient_i = n ∂_i pᵀ V⁻¹ (x − p)        information_ij = n ∂_i pᵀ V⁻¹ ∂_j p

A constant has its own score, and shares no information with the mean.
"""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from ..families.base import Family
from ..jit import inline
from ..observe import CLOCK_WIDTH, discounter, stepper
from ..recursion import CONSTANTS, DATA_WEIGHT, DISCOUNT
from ..simd import (
    Cells,
    Mask,
    Real,
    Tile,
    all_of,
    any_of,
    copy,
    dot,
    fill,
    local,
    maximum,
    skip,
    spread,
    where,
)
from ..simd.views import is_vector, read_ahead
from .logarithms import SUM_WIDTH, begin_sum, kernel_summer
from .regular import SIZE, X, hold_steady, regular
from .tangents import ANCHOR_SHARE, PREDICTION, differentiated, start_steady, state_width

# How to treat a series. The family's constants follow.
(
    PACE,  # the stretch of time that the discount is per
    LEFT_OUT,  # leading observations that are filtered but not scored
    FITS_CONSTANTS,
    DIRECT,  # the optimiser works on the parameters themselves; see `coordinates`
    EXPLORES,  # it tries a grid of discounts before it climbs
    VERIFIES,  # it evaluates even its last, tiny step
    SKIPPED,  # a search may leave it out
    UNIT,  # the scale of the score, to which tolerances are set; 1 for a true log-likelihood
    STEADY,  # the filter starts in its steady state
    SETUP_CONSTANTS,
) = range(10)

# The data are read once into a table of steps. A row has the step's size (negative if it is left
# out) and its statistic, then with `times` the time elapsed and its exposure.
# An evaluation is the value, the gradient, and the information by rows.
VALUE, GRADIENT = range(2)
# The cells of the `slopes` that `evaluate` can write for each step.
PREDICTION_BY_MEAN, MEAN_BY_MEAN, MEAN_BY_X, N_SLOPES = range(4)
_NUDGE = 1e-6


class Objective(NamedTuple):
    n_parameters: int
    row_width: int
    prepare: Callable[..., Real]
    evaluate: Callable[..., None]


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


def fitted_constants(family: Family) -> int:
    return family.constants if family.constant_score else 0


@inline
def _no_constant_score(
    x: Cells, n: Real, mean: Cells, c: Cells, score: Cells, information: Cells
) -> None:
    pass


@inline
def _no_report(t: int, slopes: Tile, report: Cells, terms: Terms) -> None:
    pass


@inline
def _note_slopes(lanes: Mask, found: tuple[Real, Real, Real], slopes: Cells) -> None:
    for k in range(N_SLOPES):
        slopes[k] = where(lanes, found[k], slopes[k])


@cache
def _scorer(
    family: Family, n_free: int, observed: bool
) -> tuple[Callable[..., None], Callable[..., None]]:
    """Functions that add a step to an evaluation's lower triangle, and write its own `scores`.

    A family's information about a constant may be any stand-in that guides a search. With
    `observed` it is the slope of the score, which a sandwich needs.
    """
    width, transport = family.layout.width, family.layout.transport
    difference = family.layout.difference
    n_constants, n_moving = fitted_constants(family), 2 + n_free
    count, n_tangents = n_moving + n_constants, n_moving * width
    information_at = GRADIENT + count
    solve, log_base = family.solve, family.log_base
    precision, constant_score = family.precision, family.constant_score or _no_constant_score

    @inline
    def add_mean(terms: Terms, basis: Cells, first: int, total: Cells) -> None:
        """For the parameters that move the prediction, from the `first` on."""
        row, note, anchor, c, mean, p, residual, weighted, scores = terms
        size, tangents = maximum(row[SIZE], 0.0), local(row, n_tangents)
        copy(skip(note, PREDICTION), mean, width)
        copy(skip(note, PREDICTION + width), tangents, 2 * width)
        for j in range(n_free):
            for k in range(width):
                tangents[(2 + j) * width + k] = note[ANCHOR_SHARE] * basis[j * width + k]
            transport(skip(tangents, (2 + j) * width), anchor, mean)
        solve(mean, c, p)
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

    @inline
    def add_constants(terms: Terms, y: Cells, n: Real, weight: Real, total: Cells) -> None:
        c, scores, information = terms.c, terms.scores, local(y, n_constants)
        constant_score(skip(terms.row, X), n, terms.mean, c, skip(scores, 2), information)
        if observed:
            nearby, other, unused = (
                local(y, n_constants),
                local(y, n_constants),
                local(y, n_constants),
            )
            for i in range(n_constants):
                copy(c, nearby, n_constants)
                nearby[i] *= 1.0 + _NUDGE
                constant_score(skip(terms.row, X), n, terms.mean, nearby, other, unused)
                information[i] = (scores[2 + i] - other[i]) * (1.0 / _NUDGE)
        total[VALUE] += where(weight > 0.0, weight * log_base(y, n, c), 0.0)
        for i in range(2, 2 + n_constants):
            scores[i] = where(weight > 0.0, weight * scores[i], 0.0)
            total[GRADIENT + i] += scores[i]
            total[information_at + i * (count + 1)] += where(
                weight > 0.0, weight * information[i - 2], 0.0
            )

    return add_mean, add_constants


@cache
def objective(
    family: Family, timed: bool, n_free: int, add_to_report: Callable[..., None] = _no_report
) -> Objective:
    """`n_free` is the number of basis rows. `sandwich` gives `add_to_report`, to see each step."""
    width, solved, n_state = family.layout.width, family.solved, state_width(family.layout)
    n_constants, reports = fitted_constants(family), add_to_report is not _no_report
    count, n_tangents = 2 + n_constants + n_free, (2 + n_free) * width
    follows_anchor = reports or n_free > 0
    n_cells, information_at = evaluation_width(count), GRADIENT + count
    elapsed_at, known_at, n_note = X + width, X + width + 1, PREDICTION + 3 * width
    block_steps = max(96 // n_note, 1)
    n_block, log_base = block_steps * n_note, family.log_base
    step, (rate_of, decay_over) = stepper(family, timed), discounter(timed)
    (start, advance) = differentiated(family.layout)
    (add_mean, add_constants) = _scorer(family, n_free, reports)
    n_sums, _, cancels, advance_sums = regular(family)
    add_kernel, value_of = kernel_summer(family)

    @inline
    def prepare(data: tuple[Tile, Tile, Tile, Tile], setup: Cells, rows: Tile) -> Real:
        """Fill the table of steps. Returns the part of the score that no parameter changes."""
        clock, c, y = local(setup, CLOCK_WIDTH), skip(setup, SETUP_CONSTANTS), data[0]
        base = count = spread(0.0, setup[0])
        fill(clock, count, CLOCK_WIDTH)
        for t in range(len(y)):
            row = rows[t]
            read_ahead(y, t, 1)
            n, weight, known, elapsed, _ = step(data, t, c, clock, skip(row, X))
            count += where(weight > 0.0, 1.0, 0.0)
            scored = (weight > 0.0) & (count > setup[LEFT_OUT])
            row[SIZE] = where(scored, n * weight, -n * weight)
            base += where(scored, weight * log_base(y[t], n, c), 0.0)
            if timed:
                row[elapsed_at], row[known_at] = elapsed / setup[PACE], known
        return where(setup[FITS_CONSTANTS] > 0.0, 0.0, base)

    @inline
    def evaluate(
        data: tuple[Tile, Tile, Tile, Mask],
        model: tuple[Cells, Cells, Cells, Cells],
        result: Cells,
        slopes: Tile,
        report: Cells,
        by_discount: bool,
    ) -> None:
        """The last of `data` marks the series that are `regular`.

        Without `by_discount`, the derivatives by λ are left at 0, which saves a fifth.
        """
        (y, exposure, rows, is_regular), (setup, law, anchor, basis) = data, model
        state, notes, total = local(y, n_state), local(y, n_block), local(y, n_cells)
        mean, p, residual = local(y, width), local(y, solved), local(y, width)
        weighted, scores, zero = local(y, n_tangents), local(y, count), spread(0.0, law[0])
        c, rate = skip(law, CONSTANTS), rate_of(law[DISCOUNT])
        fits_constants, steady = setup[FITS_CONSTANTS] > 0.0, any_of(setup[STEADY] > 0.0)
        sums, kernels = local(y, n_sums), local(y, SUM_WIDTH)
        by_sums, wanted = is_regular & ~cancels(law, anchor), (by_discount, follows_anchor)
        if follows_anchor:  # the sums do not tell the anchor's share of a steady start
            by_sums &= ~(setup[STEADY] > 0.0)
        start(anchor, state)
        begin_sum(zero, kernels)
        fill(sums, zero, n_sums)
        fill(total, zero, n_cells)
        fill(scores, zero, count)

        # Short loops over a block keep more steps in flight than one long loop would. A GPU has
        # other threads to run meanwhile, and little room for notes.
        block = block_steps if is_vector(y) else 1
        for first in range(0, len(y), block):
            stop = min(first + block, len(y))
            for t in range(first, stop if timed or not all_of(by_sums) else first):
                row, note = rows[t], skip(notes, (t - first) * n_note * is_vector(y))
                known = exposure[t][0] if len(exposure) > 0 else zero * np.nan
                decay, decay_by_discount = rate, zero + 1.0
                if timed:
                    known, decay = row[known_at], decay_over(row[elapsed_at], rate)
                    decay_by_discount = decay * row[elapsed_at] * (1.0 / law[DISCOUNT])
                if steady:
                    start_steady(abs(row[SIZE]), rate, state)
                own = (abs(row[SIZE]), known, decay, decay_by_discount)
                found = advance(own, skip(row, X), law[DATA_WEIGHT], anchor, state, note, wanted)
                if reports:
                    _note_slopes(zero == 0.0, found, slopes[t])
            if not timed:
                for t in range(first, stop if any_of(by_sums) else first):
                    note = skip(notes, (t - first) * n_note * is_vector(y))
                    if steady:
                        hold_steady(rate, sums)
                    found = advance_sums(by_sums, rows[t], law, anchor, sums, note, wanted)
                    if reports:
                        _note_slopes(by_sums, found, slopes[t])
            for t in range(first, stop):
                row, note = rows[t], skip(notes, (t - first) * n_note * is_vector(y))
                read_ahead(rows, t, elapsed_at)
                terms = Terms(row, note, anchor, c, mean, p, residual, weighted, scores)
                add_mean(terms, basis, 0 if by_discount else 1, total)
                add_kernel(row[SIZE], skip(row, X), mean, c, p, kernels)
                if n_constants > 0 and any_of(fits_constants):
                    n = where(row[SIZE] > 0.0, exposure[t][0] if len(exposure) > 0 else 1.0, 1.0)
                    add_constants(terms, y[t], n, where(fits_constants, row[SIZE] / n, 0.0), total)
                add_to_report(t, slopes, report, terms)

        total[VALUE] += value_of(kernels)
        copy(total, result, n_cells)
        for i in range(count):
            for j in range(i):
                result[information_at + j * count + i] = total[information_at + i * count + j]

    return Objective(count, X + width + 2 * timed, prepare, evaluate)
