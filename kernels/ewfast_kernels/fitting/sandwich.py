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
from ..simd import Cells, Tile, copy, dot, fill, local, local_row, maximum, skip, spread, where
from ..stages.common import law_width
from ..traversal.stage import Kind, Role, Stage, stage
from .objective import (
    MEAN_BY_MEAN,
    MEAN_BY_X,
    N_SLOPES,
    PREDICTION_BY_MEAN,
    SETUP_CONSTANTS,
    SIZE,
    VALUE,
    Terms,
    evaluation_width,
    fitted_constants,
    objective,
)
from .regular import regular
from .search import fit_roles, pass_cost
from .tangents import ANCHOR_SHARE

# A report is Pearson's statistic, J (for λ, then α), Σ (c r)² for each cell of the statistic, and
# Σ u uᵀ.
PEARSON, CROSS = range(2)
_SCORES = N_SLOPES  # each step keeps its slopes, its scores and its error r for the way back


@cache
def sandwich_stage(family: Family, timed: bool, n_free: int) -> Stage:
    """`inverse_size` is 1/Σn, for a two-step anchor. `cross` replaces the series' own J."""
    width, count = family.layout.width, 2 + fitted_constants(family) + n_free
    transport, pull_back = family.layout.transport, family.layout.pull_back
    precision, n_cross = family.precision, 2 * width
    squares_at = CROSS + n_cross
    meat_at = squares_at + width
    n_report, n_evaluation = meat_at + count * count, evaluation_width(count)
    error_at, is_regular = _SCORES + count, regular(family).is_regular

    @inline
    def add_to_report(t: int, slopes: Tile, report: Cells, terms: Terms) -> None:
        row, note, anchor, c, mean, p, residual, weighted, scores = terms
        size, work = row[SIZE], local(mean, width)
        precision(residual, mean, c, p, work)
        report[PEARSON] += where(size > 0.0, size * dot(work, residual, width), 0.0)
        for j in range(2):
            copy(skip(weighted, j * width), work, width)
            pull_back(work, anchor, mean)
            for k in range(width):
                report[CROSS + j * width + k] += note[ANCHOR_SHARE] * work[k]
        copy(residual, work, width)
        transport(work, mean, anchor)
        copy(scores, skip(slopes[t], _SCORES), count)
        for k in range(width):
            slopes[t][error_at + k] = where(size > 0.0, work[k], 0.0)

    @inline
    def add_influences(
        rows: Tile, slopes: Tile, two_step: bool, lever: Cells, report: Cells
    ) -> None:
        """`lever` is J / Σ n."""
        error, influence, g = local(rows, width), local(rows, count), spread(0.0, lever[0])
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

    _, _, prepare, evaluate = objective(family, timed, n_free, add_to_report)
    n_law, n_setup = law_width(family), SETUP_CONSTANTS + family.constants

    @stage(
        fit_roles(family, timed, n_free),
        whole=True,
        cost=3 * pass_cost(family, n_free),
        law=Role(Kind.GIVEN, n_law),
        inverse_size=Role(Kind.GIVEN),
        cross=Role(Kind.GIVEN, n_cross),
        evaluation=Role(Kind.RESULT, n_evaluation),
        report=Role(Kind.RESULT, n_report),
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
        evaluation: Tile,
        report: Tile,
        rows: Tile,
        slopes: Tile,
    ) -> bool:
        own, given = local_row(setup, n_setup), local_row(law, n_law)
        target = local_row(anchor, width)
        sums, lever, two_step = local(y, n_report), local(y, n_cross), len(inverse_size) > 0
        base = prepare((y, exposure, weights, times), own, rows)
        fill(sums, spread(0.0, own[0]), n_report)
        data, at = (y, exposure, rows, is_regular(rows, exposure)), (own, given, target, basis[0])
        evaluate(data, at, evaluation[0], slopes, sums, True)
        evaluation[0][VALUE] += base
        for k in range(n_cross if two_step else 0):
            lever[k] = (cross[0][k] if len(cross) > 0 else sums[CROSS + k]) * inverse_size[0][0]
        add_influences(rows, slopes, two_step, lever, sums)
        copy(sums, report[0], n_report)
        return True

    return run
