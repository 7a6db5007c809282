"""Fitting each series while it is held in cache."""

from functools import cache

from ..families.base import Family
from ..observe import data_roles
from ..simd import Tile, all_of, copy, fill, local, local_row, skip, spread
from ..stages.common import law_width
from ..traversal.stage import Kind, Role, Stage, stage
from .coordinates import coordinates
from .objective import evaluator
from .optimiser import DONE, N_FLAGS, is_exploring, optimiser
from .scoring import VALUE, evaluation_width, fitted_constants
from .steps import SETUP_CONSTANTS, SKIPPED, reader


def fit_roles(family: Family, timed: bool, n_free: int) -> dict[str, Role]:
    width = family.layout.width
    return {
        **data_roles(family),
        "setup": Role(Kind.GIVEN, SETUP_CONSTANTS + family.constants),
        "anchor": Role(Kind.GIVEN, width),
        "basis": Role(Kind.GIVEN, max(n_free * width, 1)),
        "rows": Role(Kind.SCRATCH, reader(family, timed).width),
    }


def pass_cost(family: Family, n_free: int) -> float:
    return family.cost + family.layout.width * (1 + 0.1 * n_free**2)


@cache
def search_stage(family: Family, timed: bool, n_free: int) -> Stage:
    """Move `point` to the best peak within `bounds`; `anchor` is where the anchor's offset is 0.

    `found` gets the optimiser's flags and its last climb's evaluation. `model` gets the law, with
    the discount per PACE, and then the anchor. `base` gets the part of the score that no parameter
    changes. Without `bounds`, it only evaluates.
    """
    count, read = 2 + fitted_constants(family) + n_free, reader(family, timed).read
    evaluate = evaluator(family, timed, n_free)
    place, restate = coordinates(family, n_free)
    n_state, advance = optimiser(count, fitted_constants(family))
    width, n_law, n_evaluation = family.layout.width, law_width(family), evaluation_width(count)
    n_setup, n_found = SETUP_CONSTANTS + family.constants, N_FLAGS + n_evaluation
    n_model = n_law + width

    @stage(
        fit_roles(family, timed, n_free),
        whole=True,
        cost=25 * pass_cost(family, n_free),
        bounds=Role(Kind.GIVEN, 2 * count),
        point=Role(Kind.STATE, count),
        found=Role(Kind.RESULT, n_found),
        model=Role(Kind.RESULT, n_model),
        base=Role(Kind.RESULT),
    )
    def run(
        y: Tile,
        exposure: Tile,
        weights: Tile,
        times: Tile,
        setup: Tile,
        anchor: Tile,
        basis: Tile,
        bounds: Tile,
        point: Tile,
        found: Tile,
        model: Tile,
        base: Tile,
        rows: Tile,
    ) -> bool:
        own, state, here = local_row(setup, n_setup), local(y, n_state), point[0]
        law, target = local(y, n_law), local(y, width)
        evaluation, work = local(y, n_evaluation), local(y, n_evaluation)
        if all_of(own[SKIPPED] > 0.0):
            return True
        fill(state, spread(0.0, own[0]), n_state)
        fill(evaluation, spread(0.0, own[0]), n_evaluation)
        base[0][0], is_regular = read((y, exposure, weights, times), own, rows)
        data = y, exposure, rows
        while True:
            place(here, own, anchor[0], basis[0], law, target)
            if all_of(state[DONE] > 0.0):
                break
            at, lanes = (own, law, target, basis[0]), (state[DONE] == 0.0, is_regular)
            if all_of(is_exploring(own, state) | (state[DONE] > 0.0)):  # each call is specialised
                evaluate(lanes, data, at, False, (rows,), evaluation)
            else:
                evaluate(lanes, data, at, True, (rows,), evaluation)
            evaluation[VALUE] += base[0][0]
            restate(here, own, evaluation, work)
            if len(bounds) == 0:
                copy(evaluation, skip(state, N_FLAGS), n_evaluation)
                break
            advance(own, bounds[0], evaluation, state, here)
        copy(state, found[0], n_found)
        copy(law, model[0], n_law)
        copy(target, skip(model[0], n_law), width)
        return True

    return run
