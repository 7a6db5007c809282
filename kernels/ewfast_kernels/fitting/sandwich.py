"""The ingredients of sandwich standard errors at a fitted model.

A two-step fit takes its anchor a from the same data. The anchor's error is Σ cₜ rₜ / Σ n, with rₜ
the prediction errors and cₜ how much each echoes in later predictions:

    cₜ = 1 + gₜ,    gₜ = λ (gₜ₊₁ + α nₜ₊₁ cₜ₊₁ / Dₜ₊₁)

That error moves the scores of λ and α by the "lever", their information shared with the anchor.
"""

from functools import cache

from ..families.base import Family
from ..jit import inline
from ..recursion import DATA_WEIGHT
from ..simd import Cells, Real, Tile, copy, dot, fill, local, local_row, skip, spread, where
from ..stages.common import law_width
from ..traversal.stage import Kind, Role, Stage, stage
from .objective import (
    SETUP_CONSTANTS,
    VALUE,
    evaluation_width,
    fitted_constants,
    objective,
)
from .search import fit_roles, pass_cost

# A report is Pearson's statistic, the lever (for λ, then α), Σ (cₜ rₜ)² for each cell of h,
# the summed outer products of the scores, and last the lever in use, per unit of total size.
PEARSON, LEVER = range(2)
_DECAY, _ECHO, _GAIN = range(3)  # noted for each step


@cache
def sandwich_stage(family: Family, timed: bool, n_free: int) -> Stage:
    """`inverse_size` is 1/Σn, for a two-step anchor. `lever` replaces the series' own."""
    width, count = family.layout.width, 2 + fitted_constants(family) + n_free
    transport, pull_back = family.layout.transport, family.layout.pull_back
    precision, n_lever = family.precision, 2 * width
    echoes_at = LEVER + n_lever
    meat_at = echoes_at + width
    n_shown = meat_at + count * count
    n_report, n_evaluation = n_shown + n_lever, evaluation_width(count)

    @inline
    def witness(
        t: int, notes: Tile, report: Cells, scalars: tuple[Real, ...], vectors: tuple[Cells, ...]
    ) -> None:
        size, decay, weight, share = scalars
        mean, anchor, c, p, residual, covectors, scores = vectors
        row, work, influence = notes[t], local(mean, width), local(mean, count)
        row[_DECAY], row[_GAIN] = decay, where(weight > 0.0, size / weight, 0.0)
        precision(residual, mean, c, p, work)
        report[PEARSON] += where(size > 0.0, size * dot(work, residual, width), 0.0)
        for j in range(2):
            copy(skip(covectors, j * width), work, width)
            pull_back(work, anchor, mean)
            for k in range(width):
                report[LEVER + j * width + k] += share * work[k]
        copy(residual, work, width)
        transport(work, mean, anchor)
        for k in range(width):
            work[k] = where(size > 0.0, work[k] * size * row[_ECHO], 0.0)
            report[echoes_at + k] += work[k] * work[k]
        copy(scores, influence, count)
        for j in range(2):
            influence[j] -= dot(skip(report, n_shown + j * width), work, width)
        for i in range(count):
            for j in range(count):
                report[meat_at + i * count + j] += influence[i] * influence[j]

    _, _, prepare, evaluate = objective(family, timed, n_free, witness)
    n_law, n_setup = law_width(family), SETUP_CONSTANTS + family.constants

    @stage(
        fit_roles(family, timed, n_free),
        whole=True,
        cost=4 * pass_cost(family, n_free),
        law=Role(Kind.GIVEN, n_law),
        inverse_size=Role(Kind.GIVEN),
        lever=Role(Kind.GIVEN, n_lever),
        evaluation=Role(Kind.RESULT, n_evaluation),
        report=Role(Kind.RESULT, n_shown),
        notes=Role(Kind.SCRATCH, 3),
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
        lever: Tile,
        evaluation: Tile,
        report: Tile,
        trail: Tile,
        notes: Tile,
    ) -> bool:
        own, given, target = (
            local_row(setup, n_setup),
            local_row(law, n_law),
            local_row(anchor, width),
        )
        sums, zero = local(y, n_report), spread(0.0, own[0])
        base = prepare((y, exposure, weights, times), own, trail)
        fill(sums, zero, n_report)
        for t in range(len(y)):
            notes[t][_ECHO] = zero
        for turn in range(2 if len(inverse_size) > 0 else 1):
            if turn == 1:
                echo = zero
                for t in range(len(y) - 1, -1, -1):
                    row = notes[t]
                    row[_ECHO] = 1.0 + echo
                    echo = row[_DECAY] * (echo + given[DATA_WEIGHT] * row[_GAIN] * row[_ECHO])
                for k in range(n_lever):
                    total = lever[0][k] if len(lever) > 0 else sums[LEVER + k]
                    sums[n_shown + k] = total * inverse_size[0][0]
                fill(sums, zero, n_shown)
            evaluate(
                y, exposure, trail, own, given, target, basis[0], evaluation[0], notes, sums, True
            )
        evaluation[0][VALUE] += base
        copy(sums, report[0], n_shown)
        return True

    return run
