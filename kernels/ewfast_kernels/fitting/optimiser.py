"""The optimiser. It knows no family: it is handed evaluations and names the next point.

The surface often has several peaks. So it first explores a grid of discounts, with one scoring
step in the other coordinates at each, and then climbs from every promising local maximum of that
profile. Each lane goes its own way, and a series takes the same path alone as in any company.
"""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from ..jit import inline
from ..simd import (
    Cells,
    Mask,
    Real,
    Tile,
    any_of,
    copy,
    dot,
    local,
    maximum,
    minimum,
    skip,
    spread,
    where,
)
from ..traversal.stage import Kind, Role, Stage, stage
from .newton import newton
from .scoring import GRADIENT, VALUE, evaluation_width
from .steps import EXPLORES, SETUP_CONSTANTS, UNIT, VERIFIES

LEAST_DISCOUNT = 1e-6
GRID = (LEAST_DISCOUNT, 0.2, 0.45, 0.67, 0.82, 0.915, 0.965, 0.989, 0.997, 1.0)
_N_GRID = len(GRID)
_MOST_STEPS = 200.0  # of one climb
_TOLERANCE = 1e-8
_MARGIN = 3.0  # a start is tried if its profile value is this near the best peak, plus its error
_STEEP = 1.5  # a change of the profile between neighbours, past which the next is passed over
_LAST_GAIN, _LAST_MOVE = 3e-6, 2e-3  # a step within both, and within bounds, is not evaluated
_STALLED = 1e4  # a climb that cannot rise has converged if it promised under this many tolerances

# The search state starts with these cells, and is all zeros at first.
(
    DONE,
    CONVERGED,  # whether the climb to the best peak converged
    EVALUATIONS,
    BEST_VALUE,
    CLIMBS,  # finished so far
    STEPS,  # evaluations in the present climb
    SLOPE,  # of the score along the pending step
    PROMISED,  # the gain that the quadratic model gave the latest full step
    FIRST_ESTIMATE,  # the profile value at the start of the first climb
    GRID_PLACE,  # of the discount being explored
    GRID_VALUE,  # of the one before
    N_FLAGS,
) = range(12)


class Optimiser(NamedTuple):
    width: int  # of the search state, in which the base's evaluation follows the flags
    advance: Callable[..., None]


@inline
def _assign(mask: Mask, source: Cells, target: Cells, count: int) -> None:
    for i in range(count):
        target[i] = where(mask, source[i], target[i])


@inline
def is_exploring(setup: Cells, state: Cells) -> Mask:
    """While it is, the optimiser has no use for derivatives by λ."""
    return (setup[EXPLORES] > 0.0) & (state[GRID_PLACE] < _N_GRID)


@cache
def optimiser(count: int, n_constants: int) -> Optimiser:
    """For `count` coordinates: λ, ρ, `n_constants` logarithms, then the anchor's."""
    correct, best_step = newton(count)
    n_evaluation, square, first_free = evaluation_width(count), count * count, 2 + n_constants
    # The base is the highest point of the present climb. Two moves and their changes of gradient
    # are remembered. Each discount of the grid has its profile value, its rank and its start. The
    # rank is 1 once it is explored; in the end, the value at an untried local maximum, or else −∞.
    base_at = N_FLAGS + n_evaluation
    step_at, best_at, memory_at = base_at + count, base_at + 2 * count, base_at + 3 * count
    profile_at, entry = memory_at + 4 * count, 2 + count

    @inline
    def usable(bounds: Cells, evaluation: Cells, cleaned: Cells) -> Mask:
        """Copy the evaluation without its fixed coordinates; return whether all is finite."""
        cleaned[VALUE] = evaluation[VALUE]
        finite = abs(evaluation[VALUE]) < np.inf
        for i in range(count + 1):
            for j in range(count):
                at, row = GRADIENT + i * count + j, i - 1 if i else j
                moves = (bounds[j] < bounds[count + j]) & (bounds[row] < bounds[count + row])
                cleaned[at] = where(moves, evaluation[at], 0.0)
                finite &= abs(cleaned[at]) < np.inf
        return finite

    @inline
    def plan(exploring: Mask, bounds: Cells, state: Cells, step: Cells) -> Real:
        """Write the step from the base, and return the gain that it promises."""
        here, curvature = local(step, n_evaluation), local(step, square)
        low, high, base = local(step, count), local(step, count), skip(state, base_at)
        usable(bounds, skip(state, N_FLAGS), here)
        copy(skip(here, GRADIENT + count), curvature, square)
        for age in range(1, -1, -1):
            move = skip(state, memory_at + 2 * age * count)
            correct(curvature, move, skip(move, count))
        for i in range(count):
            reach = spread(0.5 if i == 1 else 2.0 if i < first_free else np.inf, base[0])
            if i == 0:
                reach = where(exploring, 0.0, minimum(0.25, 0.01 + 0.75 * (1.0 - base[0])))
            low[i] = maximum(bounds[i] - base[i], -reach)
            high[i] = minimum(bounds[count + i] - base[i], reach)
        gain = best_step(skip(here, GRADIENT), curvature, low, high, step)
        # The curvature grows fast as λ nears 1, so a step that way would overshoot.
        rising = (step[0] > 0.0) & (step[0] < bounds[count] - base[0])
        scale = where(rising, 1.0 / (1.0 + step[0] / (1.003 - base[0])), 1.0)
        for i in range(count):
            step[i] *= scale
        return gain

    @inline
    def move_to(mask: Mask, bounds: Cells, base: Cells, step: Cells, point: Cells) -> None:
        for i in range(count):
            low, high = bounds[i], bounds[count + i]
            inside = where(step[i] >= high - base[i], high, base[i] + step[i])
            point[i] = where(mask, where(step[i] <= low - base[i], low, inside), point[i])

    @inline
    def explore(
        mask: Mask, value: Real, unit: Real, bounds: Cells, state: Cells, point: Cells
    ) -> None:
        """Note `value` and `point` for the present discount, and move on.

        The first discount gets two steps, since it has no neighbour to start from. Where the
        profile is steep, the next discount is passed over: a peak there shows in its neighbours.
        """
        point[1] = where(mask & (bounds[1] < bounds[count + 1]), minimum(point[1], 0.99), point[1])
        for i in range(first_free, count):
            point[i] = where(mask, 0.0, point[i])
        mask &= state[EVALUATIONS] > 1.0
        present, previous = state[GRID_PLACE], state[GRID_VALUE]
        steep = (present > 0.0) & (present < _N_GRID - 2) & (abs(value - previous) > _STEEP * unit)
        following = where(
            mask, present + where(steep & (value + previous > -np.inf), 2.0, 1.0), -1.0
        )
        for number in range(_N_GRID):
            here, row = mask & (present == number), skip(state, profile_at + number * entry)
            passed = mask & (present == number + 1) & (row[1] == 0.0)
            row[0] = where(here, value, where(passed, 0.5 * (value + previous), row[0]))
            row[1] = where(here, 1.0, row[1])
            _assign(here, point, skip(row, 2), count)
        for number in range(_N_GRID):
            point[0] = where(following == number, GRID[number], point[0])
        state[GRID_PLACE] = where(mask, following, present)
        state[GRID_VALUE] = where(mask, value, previous)
        for number in range(_N_GRID):  # at the end, rank the local maxima
            row = skip(state, profile_at + number * entry)
            earlier = state[profile_at + max(number - 1, 0) * entry]
            later = state[profile_at + min(number + 1, _N_GRID - 1) * entry]
            peak = ((row[0] > earlier) | (number == 0)) & (row[0] >= later) & (row[1] == 1.0)
            row[1] = where(following == _N_GRID, where(peak, row[0], -np.inf), row[1])

    @inline
    def restart(mask: Mask, setup: Cells, state: Cells, point: Cells) -> None:
        """Move to the highest start that is left, or else finish at the best peak."""
        margin = _MARGIN * setup[UNIT] + 2.0 * abs(state[BEST_VALUE] - state[FIRST_ESTIMATE])
        bar = where(state[CLIMBS] > 0.0, state[BEST_VALUE] - margin, -np.inf)
        top = bar
        for number in range(_N_GRID):
            top = maximum(top, state[profile_at + number * entry + 1])
        seeking = mask & (setup[EXPLORES] > 0.0) & (top > bar)
        finished = mask & ~seeking
        state[FIRST_ESTIMATE] = where(mask & (state[CLIMBS] == 0.0), top, state[FIRST_ESTIMATE])
        for number in range(_N_GRID):
            row = skip(state, profile_at + number * entry)
            chosen = seeking & (row[1] == top)
            _assign(chosen, skip(row, 2), point, count)
            row[1] = where(chosen, -np.inf, row[1])
            seeking &= ~chosen
        _assign(finished & (state[CLIMBS] > 0.0), skip(state, best_at), point, count)
        state[DONE] = where(finished, 1.0, state[DONE])
        state[STEPS] = where(mask, 0.0, state[STEPS])

    @inline
    def advance(setup: Cells, bounds: Cells, evaluation: Cells, state: Cells, point: Cells) -> None:
        """Take the evaluation at `point` and move it. It ends at the best peak, with DONE set.

        `bounds` are the lowest values and then the highest. To explore, start at the grid's start.
        """
        kept, base, step = skip(state, N_FLAGS), skip(state, base_at), skip(state, step_at)
        memory, cleaned = skip(state, memory_at), local(state, n_evaluation)
        proposal = local(state, count)
        live = state[DONE] == 0.0
        state[EVALUATIONS] += where(live, 1.0, 0.0)
        exploring = live & is_exploring(setup, state)
        climbing = live & ~exploring
        fresh = exploring | (climbing & (state[STEPS] == 0.0))
        finite, rise = usable(bounds, evaluation, cleaned), evaluation[VALUE] - kept[VALUE]
        taken = fresh | (climbing & finite & (rise >= 0.0))

        for i in range(count):
            change = where(
                bounds[i] < bounds[count + i], kept[GRADIENT + i] - cleaned[GRADIENT + i], 0.0
            )
            for at, latest in ((i, point[i] - base[i]), (count + i, change)):
                older = where(taken, memory[at], memory[2 * count + at])
                memory[2 * count + at] = where(fresh, 0.0, older)
                memory[at] = where(fresh, 0.0, where(taken, latest, memory[at]))
        _assign(taken, point, base, count)
        _assign(taken, evaluation, kept, n_evaluation)

        # After a step that rose comes a new one. One that fell is shortened, by a parabola.
        gain = plan(exploring, bounds, state, proposal)
        fraction = where(finite, 0.5 * state[SLOPE] / (state[SLOPE] - rise), 0.4)
        fraction = minimum(maximum(fraction, 0.1), 0.5)
        for i in range(count):
            step[i] = where(taken, where(finite, proposal[i], 0.0), fraction * step[i])
        state[SLOPE] = where(
            taken, dot(skip(cleaned, GRADIENT), step, count), fraction * state[SLOPE]
        )
        state[PROMISED] = where(taken, where(finite, gain, np.inf), state[PROMISED])
        state[STEPS] += where(climbing, 1.0, 0.0)
        move_to(live, bounds, base, step, point)

        tolerance = _TOLERANCE * setup[UNIT] + 1e-14 * abs(kept[VALUE])
        trusted = climbing & taken & finite & (gain < _LAST_GAIN * setup[UNIT])
        trusted &= setup[VERIFIES] == 0.0
        for i in range(first_free):
            trusted &= abs(step[i]) < _LAST_MOVE * (1.0 if i < 2 else 20.0)
        for i in range(count):
            trusted &= (step[i] == 0.0) | ((point[i] > bounds[i]) & (point[i] < bounds[count + i]))
        _assign(trusted, point, base, count)
        kept[VALUE] += where(trusted, gain, 0.0)
        ended = trusted | (climbing & ~((state[SLOPE] > tolerance) & (state[STEPS] < _MOST_STEPS)))
        higher = ended & ((state[CLIMBS] == 0.0) | (kept[VALUE] > state[BEST_VALUE]))
        higher &= (state[CLIMBS] == 0.0) | (state[PROMISED] < np.inf)
        converged = where(state[PROMISED] < _STALLED * tolerance, 1.0, 0.0)
        state[CONVERGED] = where(higher, converged, state[CONVERGED])
        reached = where(state[PROMISED] < np.inf, kept[VALUE], -np.inf)
        state[BEST_VALUE] = where(higher, reached, state[BEST_VALUE])
        _assign(higher, base, skip(state, best_at), count)
        state[CLIMBS] += where(ended, 1.0, 0.0)

        if any_of(exploring):
            explore(
                exploring,
                where(finite, kept[VALUE] + gain, -np.inf),
                setup[UNIT],
                bounds,
                state,
                point,
            )
        choosing = ended | (exploring & (state[GRID_PLACE] == _N_GRID))
        if any_of(choosing):
            restart(choosing, setup, state, point)

    return Optimiser(profile_at + _N_GRID * entry, advance)


@cache
def advance_stage(count: int, n_constants: int) -> Stage:
    """One turn of the optimiser, for evaluations that are summed outside, as in a pooled fit."""
    width, advance = optimiser(count, n_constants)

    @stage(
        whole=True,
        setup=Role(Kind.GIVEN, SETUP_CONSTANTS),
        bounds=Role(Kind.GIVEN, 2 * count),
        evaluation=Role(Kind.GIVEN, evaluation_width(count)),
        state=Role(Kind.STATE, width),
        point=Role(Kind.STATE, count),
    )
    def run(setup: Tile, bounds: Tile, evaluation: Tile, state: Tile, point: Tile) -> bool:
        advance(setup[0], bounds[0], evaluation[0], state[0], point[0])
        return True

    return run
