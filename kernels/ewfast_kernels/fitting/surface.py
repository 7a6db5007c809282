"""The score of whole series at several data weights, and what integrates the anchor out.

With p a step's prediction, s the anchor's share of it, r its error, n its size and V the variance
of the statistic, the step adds

    gradient = n s V(p)⁻¹ r        information = n s² V(p)⁻¹

At α = 1 only the first step speaks of the anchor a, and one step may be fitted perfectly. So a
prior adds a small fraction of each step once more, predicted by a itself.

The information of a wide anchor would cost the square of its width a step. There V(p) is taken to
be V(a), and only Σ n s r and Σ n s² are kept.
"""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

from ..families.base import Family
from ..jit import inline
from ..recursion import CONSTANTS, DATA_WEIGHT, DISCOUNT
from ..simd import (
    Cells,
    Real,
    Tile,
    any_of,
    copy,
    dot,
    fill,
    local,
    local_row,
    maximum,
    skip,
    spread,
    where,
)
from ..traversal.stage import Kind, Role, Stage, stage
from .logarithms import SUM_WIDTH, begin_sum, kernel_summer
from .scoring import fitted_constants
from .search import fit_roles
from .steps import SETUP_CONSTANTS, SIZE, X, reader
from .tangents import ANCHOR_SHARE, PREDICTION, by_averages

N_NODES = 10  # data weights in one call, which share the reading of the data
# A node's sums start with these. GRADIENT has `width` cells, and is Σ n s r for a wide anchor.
VALUE, BASE, PRIOR, SHARES, GRADIENT = range(5)
# The measures of a fitted model start with a count, Σ n rᵀV⁻¹r, and the information and the
# squared score of moving each prediction away from the anchor. The first errors are left out of
# the last three: a variance that rests on one observation can be wrong by any factor.
COUNT, PEARSON, DYNAMIC_INFORMATION, DYNAMIC_SQUARES, PER_CONSTANT = range(5)
N_FIRST = 3


class Places(NamedTuple):
    """Where the other sums lie. Each matrix has a row of `width` cells for each direction."""

    information: int  # for a wide anchor, the one row V(a)⁻¹ Σ n s r
    unit: int  # V(a)⁻¹
    n_sums: int
    squares: int  # among the measures: Σ u uᵀ of the gradient's terms u, or else Σ n r²
    n_measures: int


def places(family: Family, n_directions: int) -> Places:
    width = family.layout.width
    information, squares = GRADIENT + width, PER_CONSTANT + 3 * fitted_constants(family)
    unit = information + max(n_directions, 1) * width
    n_measures = squares + (width * width if n_directions else width)
    return Places(information, unit, unit + n_directions * width, squares, n_measures)


@inline
def _no_constants(x: Cells, n: Real, mean: Cells, c: Cells, score: Cells, slope: Cells) -> None:
    pass


@cache
def _measurer(family: Family, n_directions: int) -> Callable[..., None]:
    """What adds a step to the measures. They show how far the family's variance is from true."""
    width, precision, difference = family.layout.width, family.precision, family.layout.difference
    n_constants, constant_score = fitted_constants(family), family.constant_score or _no_constants
    squares_at = places(family, n_directions).squares

    @inline
    def measure(row: Cells, n: Real, model: tuple[Cells, ...], term: Cells, out: Cells) -> None:
        """`term` is the step's share of the gradient."""
        (anchor, mean, c, p), size = model, maximum(row[SIZE], 0.0)
        error, away, scaled = local(term, width), local(term, width), local(term, width)
        difference(mean, skip(row, X), error)
        difference(mean, anchor, away)
        precision(error, mean, c, p, scaled)
        out[COUNT] += where(size > 0.0, 1.0, 0.0)
        late = (size > 0.0) & (out[COUNT] > N_FIRST)
        out[PEARSON] += where(late, size * dot(scaled, error, width), 0.0)
        score = where(late, size * dot(scaled, away, width), 0.0)
        out[DYNAMIC_SQUARES] += score * score
        precision(away, mean, c, p, scaled)
        out[DYNAMIC_INFORMATION] += where(late, size * dot(scaled, away, width), 0.0)
        for i in range(width):
            if n_directions == 0:
                out[squares_at + i] += where(size > 0.0, size * error[i] * error[i], 0.0)
            for j in range(width if n_directions else 0):
                out[squares_at + i * width + j] += term[i] * term[j]
        scores, slopes, weight = local(term, n_constants), local(term, n_constants), size / n
        constant_score(skip(row, X), n, mean, c, scores, slopes)
        for i in range(n_constants):  # the information, the squared score, and the noise in it
            own, square = skip(out, PER_CONSTANT + 3 * i), scores[i] * scores[i]
            excess = weight * weight * (square - slopes[i])
            own[0] += where(size > 0.0, weight * slopes[i], 0.0)
            own[1] += where(size > 0.0, weight * weight * square, 0.0)
            own[2] += where(size > 0.0, excess * excess, 0.0)

    return measure


@cache
def surface_stage(family: Family, timed: bool, n_directions: int) -> Stage:
    """`basis` has the directions in which the anchor can move, or none if it is wide.

    Node k has the k-th data weight, anchor and row of sums. One whose data weight is NaN is not
    asked for. Where `prior` is negative, the first node is measured, and s is taken as 1.
    """
    width, solved, read = family.layout.width, family.solved, reader(family, timed).read
    _, _, difference, transport, pull_back = family.layout
    solve, log_kernel, precision = family.solve, family.log_kernel, family.precision
    information_at, unit_at, n_sums, _, n_measures = places(family, n_directions)
    n_state, start, advance = by_averages(family.layout, timed)
    n_setup, n_note = SETUP_CONSTANTS + family.constants, PREDICTION + 3 * width
    measure = _measurer(family, n_directions)
    n_basis, (add_kernel, value_of) = max(n_directions * width, 1), kernel_summer(family)
    by_average = width == 1 and not family.chances  # its kernel takes any mean in place of an x

    @inline
    def add(
        size: Real,
        share: Real,
        error: Cells,
        model: tuple[Cells, ...],
        basis: Cells,
        term: Cells,
        sums: Cells,
    ) -> None:
        """Add a step to the gradient and the information. Its own gradient goes to `term`."""
        (anchor, mean, c, p), moved, row = model, local(error, width), local(error, width)
        if n_directions > 0:
            precision(error, mean, c, p, term)
            pull_back(term, anchor, mean)
        else:
            copy(error, term, width)
            transport(term, mean, anchor)
        sums[SHARES] += size * share * share
        for k in range(width):
            term[k] = where(size > 0.0, size * share * term[k], 0.0)
            sums[GRADIENT + k] += term[k]
        for j in range(n_directions):
            copy(skip(basis, j * width), moved, width)
            transport(moved, anchor, mean)
            precision(moved, mean, c, p, row)
            pull_back(row, anchor, mean)
            for k in range(width):
                own = where(size > 0.0, size * share * share * row[k], 0.0)
                sums[information_at + j * width + k] += own

    @stage(
        fit_roles(family, timed, n_directions),
        whole=True,
        cost=N_NODES * (family.cost + width * (1 + n_directions)),
        discount=Role(Kind.GIVEN),
        data_weights=Role(Kind.GIVEN, N_NODES),
        anchors=Role(Kind.GIVEN, N_NODES * width),
        prior=Role(Kind.GIVEN),
        found=Role(Kind.RESULT, N_NODES * n_sums),
        measures=Role(Kind.RESULT, n_measures),
    )
    def run(
        y: Tile,
        exposure: Tile,
        weights: Tile,
        times: Tile,
        setup: Tile,
        basis: Tile,
        discount: Tile,
        data_weights: Tile,
        anchors: Tile,
        prior: Tile,
        found: Tile,
        measures: Tile,
        rows: Tile,
    ) -> bool:
        own, directions = local_row(setup, n_setup), local_row(basis, n_basis)
        state, note, sums = local(y, n_state), local(y, n_note), local(y, n_sums)
        anchor, error, term = local(y, width), local(y, width), local(y, width)
        p, p_at_anchor, average = local(y, solved), local(y, solved), local(y, width)
        c, mean, zero = skip(own, SETUP_CONSTANTS), skip(note, PREDICTION), spread(0.0, own[0])
        law, measuring = local(y, CONSTANTS), any_of(prior[0][0] < 0.0)
        base, prepared = zero, False
        for node in range(N_NODES):
            law[DISCOUNT], law[DATA_WEIGHT] = discount[0][0], data_weights[0][node]
            if not any_of(law[DATA_WEIGHT] >= 0.0):
                continue
            if not prepared:
                base, prepared = read((y, exposure, weights, times), own, rows)[0], True
            copy(skip(anchors[0], node * width), anchor, width)
            solve(anchor, c, p_at_anchor)
            start(own, law, anchor, state)
            fill(sums, zero, n_sums)
            fill(average, zero, width)
            total, kernels = zero, local(y, SUM_WIDTH)
            begin_sum(zero, kernels)
            for t in range(len(y)):
                row = rows[t]
                x, size = skip(row, X), maximum(row[SIZE], 0.0)
                advance(row[SIZE], rows, exposure, t, law, anchor, state, note, (False, True))
                solve(mean, c, p)
                add_kernel(t, size, x, mean, c, p, kernels)
                difference(mean, x, error)
                share, model = zero + 1.0 if measuring else note[ANCHOR_SHARE], (anchor, mean, c, p)
                add(size, share, error, model, directions, term, sums)
                if measuring:
                    n = exposure[t][0] if len(exposure) > 0 else zero
                    measure(row, where(n > 0.0, n, 1.0), model, term, measures[0])

                if not by_average:
                    static_value = size * log_kernel(x, anchor, c, p_at_anchor)
                    sums[PRIOR] += where(size > 0.0, static_value, 0.0)
                difference(anchor, x, error)
                total += size
                for k in range(width):
                    average[k] += size * error[k]

            fraction = maximum(prior[0][0], 0.0)
            for k in range(width):
                average[k] /= total
            if by_average:
                error[0] = anchor[0] + average[0]
                sums[PRIOR] = total * log_kernel(error, anchor, c, p_at_anchor)
            sums[VALUE], sums[BASE] = value_of(kernels), base
            sums[PRIOR] = where(fraction > 0.0, fraction * sums[PRIOR], 0.0)
            static = anchor, anchor, c, p_at_anchor
            add(fraction * total, zero + 1.0, average, static, directions, term, sums)
            for j in range(n_directions):
                unit = skip(sums, unit_at + j * width)
                precision(skip(directions, j * width), anchor, c, p_at_anchor, unit)
            if n_directions == 0:
                precision(skip(sums, GRADIENT), anchor, c, p_at_anchor, skip(sums, information_at))
            copy(sums, skip(found[0], node * n_sums), n_sums)
        return True

    return run
