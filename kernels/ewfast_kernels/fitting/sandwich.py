"""What sandwich standard errors are made of, at a fitted model.

The variance is I⁻¹ (Σ u uᵀ) I⁻¹, with I the information and u each step's influence. That is its
score, unless the anchor a was taken from the same data in a first step. Then a is off by
Σ c r / Σ n, where r are the prediction errors and c counts each one together with what it adds to
all later data. With m the filter's mean and p the prediction, from the last step to the first:

    c = n + g ∂m/∂x        g ← c ∂p/∂m + g ∂m/∂m

That error moves the scores of λ and α through J, the information that they share with the anchor:

    u = score − J c r / Σ n
"""

from functools import cache

from ..families.base import Family
from ..jit import inline
from ..simd import (
    Cells,
    Tile,
    copy,
    dot,
    local,
    local_row,
    maximum,
    skip,
    spread,
    where,
)
from ..stages.common import law_width
from ..traversal.stage import Kind, Role, Stage, stage
from .objective import evaluator
from .scoring import Report, Terms, evaluation_width, fitted_constants
from .search import fit_roles, pass_cost
from .steps import SETUP_CONSTANTS, SIZE, reader
from .tangents import ANCHOR_SHARE, MEAN_BY_MEAN, MEAN_BY_X, PREDICTION_BY_MEAN

# A report is Pearson's statistic, J (for λ, then α), Σ (c r)² for each cell of the statistic, and
# Σ u uᵀ.
PEARSON, CROSS = range(2)
# Each step keeps ∂p/∂m, ∂m/∂m and ∂m/∂x, its scores and its error r, for the way back.
_SCORES = MEAN_BY_X + 1


@cache
def sandwich_stage(family: Family, timed: bool, n_free: int) -> Stage:
    """`inverse_size` is 1/Σn, for a two-step anchor. `cross` replaces the series' own J.

    `found` gets the evaluation, without the search's `base`, and then the report.
    """
    width, count = family.layout.width, 2 + fitted_constants(family) + n_free
    transport, pull_back = family.layout.transport, family.layout.pull_back
    precision, n_cross = family.precision, 2 * width
    squares_at = CROSS + n_cross
    meat_at = squares_at + width
    n_report, n_evaluation = meat_at + count * count, evaluation_width(count)
    error_at, n_found = _SCORES + count, n_evaluation + n_report

    @inline
    def add_step(terms: Terms, kept: Cells, report: Cells) -> None:
        row, note, anchor, c, mean, p, residual, weighted, scores = terms
        size, work = row[SIZE], local(mean, width)
        copy(note, kept, _SCORES)
        precision(residual, mean, c, p, work)
        report[PEARSON] += where(size > 0.0, size * dot(work, residual, width), 0.0)
        for j in range(2):
            copy(skip(weighted, j * width), work, width)
            pull_back(work, anchor, mean)
            for k in range(width):
                report[CROSS + j * width + k] += note[ANCHOR_SHARE] * work[k]
        copy(residual, work, width)
        transport(work, mean, anchor)
        copy(scores, skip(kept, _SCORES), count)
        for k in range(width):
            kept[error_at + k] = where(size > 0.0, work[k], 0.0)

    @inline
    def add_influences(rows: Tile, given: tuple[Tile, ...], report: Cells) -> None:
        slopes, inverse_size, cross = given
        lever, two_step = local(rows, n_cross), len(inverse_size) > 0
        for k in range(n_cross if two_step else 0):  # J / Σ n
            lever[k] = (cross[0][k] if len(cross) > 0 else report[CROSS + k]) * inverse_size[0][0]
        error, influence, g = local(rows, width), local(rows, count), spread(0.0, report[0])
        for t in range(len(rows) - 1, -1, -1):
            step = slopes[t]
            copy(skip(step, _SCORES), influence, count)
            if two_step:
                c = maximum(rows[t][SIZE], 0.0) + g * step[MEAN_BY_X]
                g = c * step[PREDICTION_BY_MEAN] + g * step[MEAN_BY_MEAN]
                for k in range(width):
                    error[k] = c * step[error_at + k]
                    report[squares_at + k] += error[k] * error[k]
                for j in range(2):
                    influence[j] -= dot(skip(lever, j * width), error, width)
            for i in range(count):
                for j in range(count):
                    report[meat_at + i * count + j] += influence[i] * influence[j]

    evaluate = evaluator(
        family, timed, n_free, Report(n_report, error_at + width, add_step, add_influences)
    )
    read = reader(family, timed).read
    n_law, n_setup = law_width(family), SETUP_CONSTANTS + family.constants

    @stage(
        fit_roles(family, timed, n_free),
        whole=True,
        cost=3 * pass_cost(family, n_free),
        law=Role(Kind.GIVEN, n_law),
        inverse_size=Role(Kind.GIVEN),
        cross=Role(Kind.GIVEN, n_cross),
        found=Role(Kind.RESULT, n_found),
        slopes=Role(Kind.SCRATCH, error_at + width),
    )
    def run(
        y: Tile,
        exposure: Tile,
        weights: Tile,
        times: Tile,
        setup: Tile,
        law: Tile,
        anchor: Tile,
        basis: Tile,
        inverse_size: Tile,
        cross: Tile,
        found: Tile,
        rows: Tile,
        slopes: Tile,
    ) -> bool:
        own, given = local_row(setup, n_setup), local_row(law, n_law)
        model = own, given, local_row(anchor, width), basis[0]
        is_regular = read((y, exposure, weights, times), own, rows)[1]
        lanes, data = (is_regular | ~is_regular, is_regular), (y, exposure, rows)
        evaluate(lanes, data, model, True, (slopes, inverse_size, cross), found[0])
        return True

    return run
