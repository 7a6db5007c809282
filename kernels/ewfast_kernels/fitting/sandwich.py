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
    FITS_CONSTANTS,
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
from .search import fit_roles, pass_cost
from .tangents import ANCHOR_SHARE

# A report is Pearson's statistic, J (for λ, then α), Σ (c r)² for each cell of the statistic, and
# Σ u uᵀ. While it is summed, J / Σ n follows it.
PEARSON, CROSS = range(2)
_MULTIPLIER = N_SLOPES  # c, which is kept beside each step's slopes


@cache
def sandwich_stage(family: Family, timed: bool, n_free: int) -> Stage:
    """`inverse_size` is 1/Σn, for a two-step anchor. `cross` replaces the series' own J."""
    width, count = family.layout.width, 2 + fitted_constants(family) + n_free
    transport, pull_back = family.layout.transport, family.layout.pull_back
    precision, n_cross = family.precision, 2 * width
    squares_at = CROSS + n_cross
    meat_at = squares_at + width
    n_shown = meat_at + count * count
    n_report, n_evaluation = n_shown + n_cross, evaluation_width(count)

    @inline
    def add_to_report(t: int, slopes: Tile, report: Cells, terms: Terms) -> None:
        row, note, anchor, c, mean, p, residual, weighted, scores = terms
        size, work, influence = row[SIZE], local(mean, width), local(mean, count)
        precision(residual, mean, c, p, work)
        report[PEARSON] += where(size > 0.0, size * dot(work, residual, width), 0.0)
        for j in range(2):
            copy(skip(weighted, j * width), work, width)
            pull_back(work, anchor, mean)
            for k in range(width):
                report[CROSS + j * width + k] += note[ANCHOR_SHARE] * work[k]
        copy(residual, work, width)
        transport(work, mean, anchor)
        for k in range(width):
            work[k] = where(size > 0.0, work[k] * slopes[t][_MULTIPLIER], 0.0)
            report[squares_at + k] += work[k] * work[k]
        copy(scores, influence, count)
        for j in range(2):
            influence[j] -= dot(skip(report, n_shown + j * width), work, width)
        for i in range(count):
            for j in range(count):
                report[meat_at + i * count + j] += influence[i] * influence[j]

    _, _, prepare, evaluate = objective(family, timed, n_free, add_to_report)
    n_law, n_setup = law_width(family), SETUP_CONSTANTS + family.constants

    @stage(
        fit_roles(family, timed, n_free),
        whole=True,
        cost=4 * pass_cost(family, n_free),
        law=Role(Kind.GIVEN, n_law),
        inverse_size=Role(Kind.GIVEN),
        cross=Role(Kind.GIVEN, n_cross),
        evaluation=Role(Kind.RESULT, n_evaluation),
        report=Role(Kind.RESULT, n_shown),
        slopes=Role(Kind.SCRATCH, N_SLOPES + 1),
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
        sums, zero = local(y, n_report), spread(0.0, own[0])
        base = prepare((y, exposure, weights, times), own, rows)
        fill(sums, zero, n_report)
        for t in range(len(y)):
            slopes[t][_MULTIPLIER] = zero
        fits_constants, turns = own[FITS_CONSTANTS], 2 if len(inverse_size) > 0 else 1
        for turn in range(turns):
            own[FITS_CONSTANTS] = fits_constants if turn == turns - 1 else zero
            if turn == 1:  # the first turn found J and the slopes
                g = zero
                for t in range(len(y) - 1, -1, -1):
                    step = slopes[t]
                    step[_MULTIPLIER] = c = maximum(rows[t][SIZE], 0.0) + g * step[MEAN_BY_X]
                    g = c * step[PREDICTION_BY_MEAN] + g * step[MEAN_BY_MEAN]
                for k in range(n_cross):
                    total = cross[0][k] if len(cross) > 0 else sums[CROSS + k]
                    sums[n_shown + k] = total * inverse_size[0][0]
                fill(sums, zero, n_shown)
            at = own, given, target, basis[0]
            evaluate((y, exposure, rows), at, evaluation[0], slopes, sums, True)
        evaluation[0][VALUE] += base
        copy(sums, report[0], n_shown)
        return True

    return run
