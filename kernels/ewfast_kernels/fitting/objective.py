"""The plug-in score of whole series, with its gradient and its Fisher information.

Parameters come in the order λ, α, the logarithms of the family's constants, and then, in a joint
fit, how far the anchor moves along each row of a basis.

With D the filter's weight, a tangent is kept as ∂(D·mean) − centre·∂D, which follows the same
linear recursion as the sums. The centre is the latest prediction, where this is D·∂mean.
"""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from ..families.base import Family
from ..jit import inline
from ..observe import CLOCK_WIDTH, stepper
from ..recursion import (
    CONSTANTS,
    DATA_WEIGHT,
    DISCOUNT,
    LAST_SIZE,
    MEAN,
    WEIGHT,
    recursion,
    size_or,
)
from ..simd import (
    Cells,
    Real,
    Tile,
    any_of,
    copy,
    dot,
    exp,
    fill,
    is_vector,
    local,
    log,
    maximum,
    minimum,
    read_ahead,
    skip,
    spread,
    where,
)
from ..stages.common import state_width

# How to treat a series. The family's constants follow.
(
    PACE,  # the stretch of time that the discount is per
    LEFT_OUT,  # leading observations that are filtered but not scored
    FITS_CONSTANTS,
    DIRECT,  # the optimiser works on the parameters themselves; see `coordinates`
    EXPLORES,
    UNIT,  # what a difference of 1 in an ordinary log-likelihood comes to in this one
    SETUP_CONSTANTS,
) = range(7)

# A step in the trail: its size (negative if it is left out), its statistic, then with `times` the
# time elapsed and its exposure.
SIZE, X = range(2)
# An evaluation is the value, the gradient, and the information by rows.
VALUE, GRADIENT = range(2)
_FADED = 1e-50  # a weight, as a share of the latest size, that is on its way to underflow


class Objective(NamedTuple):
    n_parameters: int
    trail_width: int
    prepare: Callable[..., Real]
    evaluate: Callable[..., None]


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
def _no_witness(
    t: int, notes: Tile, report: Cells, scalars: tuple[Real, ...], vectors: tuple[Cells, ...]
) -> None:
    pass


@cache
def objective(
    family: Family, timed: bool, n_free: int, witness: Callable[..., None] = _no_witness
) -> Objective:
    """`n_free` is the number of basis rows. `witness` is shown every step; see `sandwich`."""
    width, n_state, solved = family.layout.width, state_width(family), family.solved
    n_constants = fitted_constants(family)
    n_parameters, n_moving, first_free = 2 + n_constants + n_free, 2 + n_free, 2 + n_constants
    n_cells, n_tangents, n_dynamic = evaluation_width(n_parameters), n_moving * width, 2 * width
    information_at, elapsed_at, known_at = GRADIENT + n_parameters, X + width, X + width + 1
    # Noted for each step of a block: the two tangents times D, the prediction, then its decay, its
    # weight D and the anchor's part of it.
    n_note, follows_anchor = 3 * width + 3, n_free > 0 or witness is not _no_witness
    most_noted = max(256 // n_note, 1)
    n_block = most_noted * n_note
    step, (_, _, update, _, predict, _) = stepper(family, timed), recursion(family.layout)
    difference, transport = family.layout.difference, family.layout.transport
    solve, log_kernel, log_base = family.solve, family.log_kernel, family.log_base
    precision, constant_score = family.precision, family.constant_score or _no_constant_score

    @inline
    def prepare(data: tuple[Tile, Tile, Tile, Tile], setup: Cells, trail: Tile) -> Real:
        """Fill the trail. Returns the part of the score that no parameter changes."""
        clock, c, y = local(setup, CLOCK_WIDTH), skip(setup, SETUP_CONSTANTS), data[0]
        base = count = spread(0.0, setup[0])
        fill(clock, count, CLOCK_WIDTH)
        for t in range(len(y)):
            row = trail[t]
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
        y: Tile,
        exposure: Tile,
        trail: Tile,
        setup: Cells,
        law: Cells,
        anchor: Cells,
        basis: Cells,
        result: Cells,
        notes: Tile,
        report: Cells,
        by_all: bool,
    ) -> None:
        """Without `by_all`, the derivatives by λ are left at 0, which saves a fifth."""
        now, sums, total = local(y, n_state), local(y, n_dynamic), local(y, n_cells)
        centre, x, to_anchor, p = (
            local(y, width),
            local(y, width),
            local(y, width),
            local(y, solved),
        )
        noted, tangents, covectors = local(y, n_block), local(y, n_tangents), local(y, n_tangents)
        scores, curvatures = local(y, n_parameters), local(y, n_parameters)
        discount, c, zero = law[DISCOUNT], skip(law, CONSTANTS), spread(0.0, law[0])
        rate = log(discount) if timed else zero
        fill(now, zero, n_state)
        fill(sums, zero, n_dynamic)
        fill(total, zero, n_cells)
        fill(scores, zero, n_parameters)
        copy(anchor, centre, width)
        held_tangent, unanchored = local(y, width), any_of(law[DATA_WEIGHT] == 1.0)
        fill(held_tangent, zero, width)
        by_discount = by_weight = on_anchor = zero  # ∂D/∂λ, ∂D/∂α, and the anchor's part of D
        fits_constants = any_of(setup[FITS_CONSTANTS] > 0.0)
        mean, residual, to_filter = local(y, width), local(y, width), local(y, width)

        # Two short loops over a block keep more steps in flight than one long loop would. A GPU
        # has other threads to run meanwhile, and little room for notes.
        block = most_noted if is_vector(y) else 1
        for first in range(0, len(y), block):
            for t in range(first, min(first + block, len(y))):
                row, note = trail[t], skip(noted, (t - first) * n_note * is_vector(y))
                read_ahead(trail, t, elapsed_at)
                size, decay, rise, known = abs(row[SIZE]), discount, zero + 1.0, zero * np.nan
                if len(exposure) > 0:
                    known = exposure[t][0]
                if timed:
                    decay, known = exp(row[elapsed_at] * rate), row[known_at]
                    rise = decay * row[elapsed_at] * (1.0 / discount)
                started = now[LAST_SIZE] > 0.0
                unseen = where(started, size_or(known, now[LAST_SIZE]), 0.0)
                anchored = where(size > 0.0, size, unseen)
                weight = predict(decay, unseen, law, anchor, now, mean)

                transport(sums, centre, mean)
                transport(skip(sums, width), centre, mean)
                difference(mean, centre, x)
                difference(mean, anchor, to_anchor)
                difference(mean, skip(now, MEAN), to_filter)
                difference(mean, skip(row, X), residual)
                # With no anchor to drift to, a long gap holds the prediction and its tangent by λ.
                if unanchored and any_of(weight < _FADED * now[LAST_SIZE]):
                    for k in range(width):
                        tangent = (sums[k] + by_discount * x[k]) / now[WEIGHT]
                        stale = now[WEIGHT] < _FADED * now[LAST_SIZE]
                        held_tangent[k] = where(stale, held_tangent[k], tangent)
                for k in range(width):
                    sums[k] = (
                        decay * (sums[k] + by_discount * x[k]) + rise * now[WEIGHT] * to_filter[k]
                    )
                    carried = decay * (sums[width + k] + by_weight * x[k])
                    sums[width + k] = carried + (size * residual[k] - anchored * to_anchor[k])
                    if by_all:
                        note[k] = sums[k]
                    note[width + k] = carried - unseen * to_anchor[k]
                    note[n_dynamic + k] = centre[k] = mean[k]
                    x[k] = row[X + k]
                on_anchor *= decay
                note[n_note - 2] = weight
                if unanchored:
                    least = _FADED * now[LAST_SIZE]
                    faded = (weight < least) & (law[DATA_WEIGHT] == 1.0)
                    note[n_note - 2] = where(faded, least, weight)
                    for k in range(width):
                        note[k] = where(faded, least * held_tangent[k], note[k])
                if follows_anchor:
                    mass = on_anchor + (1.0 - law[DATA_WEIGHT]) * unseen
                    note[n_note - 3], note[n_note - 1] = decay, where(started, mass, 1.0)
                by_discount = decay * by_discount + rise * now[WEIGHT]
                by_weight = decay * by_weight + (size - anchored)
                on_anchor += (1.0 - law[DATA_WEIGHT]) * anchored
                update(decay, size, known, law, anchor, x, now)

            for t in range(first, min(first + block, len(y))):
                row, note = trail[t], skip(noted, (t - first) * n_note * is_vector(y))
                decay, weight = note[n_note - 3], note[n_note - 2]
                counted, scale = maximum(row[SIZE], 0.0), minimum(1.0 / weight, 1e200)
                share = minimum(note[n_note - 1] * scale, 1.0)
                copy(skip(note, n_dynamic), mean, width)
                for k in range(n_dynamic):
                    tangents[k] = note[k] * scale
                for j in range(n_free):
                    for k in range(width):
                        tangents[(2 + j) * width + k] = share * basis[j * width + k]
                    transport(skip(tangents, (2 + j) * width), anchor, mean)

                scored = counted > 0.0
                solve(mean, c, p)
                total[VALUE] += where(scored, counted * log_kernel(skip(row, X), mean, c, p), 0.0)
                difference(mean, skip(row, X), residual)
                for j in range(0 if by_all else 1, n_moving):
                    i = j if j < 2 else first_free + j - 2
                    covector = skip(covectors, j * width)
                    precision(skip(tangents, j * width), mean, c, p, covector)
                    for k in range(width):
                        covector[k] = where(scored, counted * covector[k], 0.0)
                    scores[i] = dot(covector, residual, width)
                    total[GRADIENT + i] += scores[i]
                    for m in range(0 if by_all else 1, j + 1):
                        at = i * n_parameters + (m if m < 2 else first_free + m - 2)
                        total[information_at + at] += dot(
                            covector, skip(tangents, m * width), width
                        )
                if n_constants > 0 and fits_constants:
                    n = where(scored, exposure[t][0] if len(exposure) > 0 else 1.0, 1.0)
                    repeats = where(setup[FITS_CONSTANTS] > 0.0, counted / n, 0.0)
                    constant_score(skip(row, X), n, mean, c, skip(scores, 2), skip(curvatures, 2))
                    total[VALUE] += where(repeats > 0.0, repeats * log_base(y[t], n, c), 0.0)
                    for i in range(2, first_free):
                        scores[i] = where(repeats > 0.0, repeats * scores[i], 0.0)
                        total[GRADIENT + i] += scores[i]
                        curvature = where(repeats > 0.0, repeats * curvatures[i], 0.0)
                        total[information_at + i * (n_parameters + 1)] += curvature
                vectors = mean, anchor, c, p, residual, covectors, scores
                witness(t, notes, report, (counted, decay, weight, share), vectors)

        copy(total, result, n_cells)
        for i in range(n_parameters):
            for j in range(i):
                lower = total[information_at + i * n_parameters + j]
                result[information_at + j * n_parameters + i] = lower

    return Objective(n_parameters, X + width + 2 * timed, prepare, evaluate)
