"""Maximum likelihood by Levenberg–Marquardt steps on the Fisher information.

A point is a row whose gains are replaced by their coordinates in the unit box. Predictions are
almost linear in the starting states, so each step eliminates those and leaves a problem in a few
bounded gains.
"""

from typing import NamedTuple

import numpy as np

from ..jit import compact_kernel, inline
from ..simd import LANES
from .heuristic import guess_line, guess_season
from .likelihood import CHUNK, TAPE_WIDTH, linearise, loss
from .recursion import (
    ALPHA,
    GAMMA,
    LEVEL,
    MULTIPLICATIVE,
    NONE,
    RINGS,
    SLOPE,
    Cycles,
    Structure,
    structure_of,
)
from .region import ROOM, forgets, gains_at
from .vectors import assign, matrix, vectors

LOSS, VARIANCE, OUTCOME = range(3)  # columns of a report
CONVERGED, UNCONVERGED, UNSTABLE = range(3)

_MOST_PASSES = 500
_NUDGE = 1e-6
_ROUGH, _FINE = 0.03, 1e-4  # a descent ends when a step gains less log-likelihood than this


class Plan(NamedTuple):
    starts: np.ndarray  # rows of α, β, φ and γ in the unit box
    first: int = 0  # the starts before this one have been tried
    finishes: bool = True  # or else the peaks stay rough
    strict: bool = False  # whether to keep to models that forget, which is costly
    guessed: bool = False  # whether the starting states stay those of the heuristic


class Work(NamedTuple):
    """One thread's memory."""

    point: np.ndarray
    trial: np.ndarray
    guess: np.ndarray
    row: np.ndarray
    state: np.ndarray
    free: np.ndarray  # the place in a row of each direction: states, then gains
    step: np.ndarray
    pull: np.ndarray
    room: np.ndarray
    tape: np.ndarray
    tangents: np.ndarray
    slopes: np.ndarray
    information: np.ndarray
    system: np.ndarray
    stop: np.ndarray  # another thread sets its one cell to end all descents

    @classmethod
    def sized(cls, n_steps: int, width: int, n_free: int, stop: np.ndarray) -> "Work":
        n_free += -n_free % LANES
        rows = *np.zeros((5, width)), np.zeros(n_free, np.int64), *np.zeros((2, n_free))
        matrices = (matrix(count, n_free) for count in (width, CHUNK, n_free + 1, n_free))
        tape = matrix(-(-n_steps // LANES), TAPE_WIDTH * LANES)
        return cls._make((*rows, matrix(1, ROOM), tape, *matrices, stop))


class Problem(NamedTuple):
    structure: Structure
    cycles: Cycles
    y: np.ndarray
    fixed: np.ndarray  # a row, with NaN for what is to be estimated
    n_states: int
    n_free: int
    balance: int  # the seasonal state that moves against the others, to keep their sum


@inline
def _propose(problem: Problem, work: Work, caution: float) -> float:
    """Write the next `trial`, and return the fall in loss that it promises."""
    n_states, n_free, n_vectors = problem.n_states, problem.n_free, -(-problem.n_free // LANES)
    system, step, pull, gradient = work.system, work.step, work.pull, work.information[-1]
    rows, given = vectors(system), vectors(work.information)
    for i in range(n_free):
        for v in range(i // LANES, n_vectors):
            rows[i][v] = given[i][v]
        share = 1e-10 + (0.01 * caution if i < n_states else 0.0)
        system[i, i] += share * system[i, i] + 1e-30
        step[i], pull[i] = 0.0, gradient[i]

    promise = 0.0
    for i in range(n_states):
        inverse = 1.0 / system[i, i]
        promise += 0.5 * pull[i] * pull[i] * inverse
        for j in range(i + 1, n_free):
            factor = system[i, j] * inverse
            pull[j] -= factor * pull[i]
            for v in range(j // LANES, n_vectors):
                rows[j][v] -= factor * rows[i][v]

    for i in range(n_states, n_free):
        system[i, i] += caution * (system[i, i] + 1.0)
    for _ in range(50):  # coordinate descent inside the box
        gained = 0.0
        for i in range(n_states, n_free):
            at = work.point[work.free[i]]
            move = min(max(step[i] + pull[i] / system[i, i], -at), 1.0 - at) - step[i]
            gained += move * (pull[i] - 0.5 * move * system[i, i])
            step[i] += move
            for j in range(n_states, n_free):
                pull[j] -= move * system[min(i, j), max(i, j)]
        promise += gained
        if not gained > 1e-4 * promise:
            break

    assign(work.trial, work.point)
    for i in range(n_free - 1, -1, -1):
        if i < n_states:
            rest = pull[i]
            for j in range(i + 1, n_free):
                rest -= system[i, j] * step[j]
            step[i] = rest / system[i, i]
        work.trial[work.free[i]] += step[i]
        if work.free[i] >= RINGS:
            work.trial[problem.balance] -= step[i]
    return promise


@inline
def _seed_tangents(problem: Problem, work: Work, strict: bool) -> None:
    """The derivative of `work.row` in each direction."""
    structure, point, row, tangents = problem.structure, work.point, work.row, work.tangents
    for place in range(len(row)):
        for v in range(-(-problem.n_free // LANES)):
            vectors(tangents)[place][v] = 0.0
    for i in range(problem.n_free):
        place = work.free[i]
        if place >= RINGS:
            ratios = structure.season == MULTIPLICATIVE
            tangents[place, i] = 1.0 / row[place] if ratios else 1.0
            tangents[problem.balance, i] = -1.0 / row[problem.balance] if ratios else -1.0
        elif place >= LEVEL:
            tangents[place, i] = 1.0
        else:
            at = point[place]
            nudge = _NUDGE if at < 0.5 else -_NUDGE
            point[place] = at + nudge
            gains_at(structure, problem.cycles, problem.fixed, point, strict, work.state, work.room)
            point[place] = at
            for gain in range(LEVEL):
                tangents[gain, i] = (work.state[gain] - row[gain]) * (1.0 / nudge)


@inline
def _descend(
    problem: Problem, work: Work, strict: bool, tolerance: float
) -> tuple[float, float, int]:
    """Go downhill from `work.trial` to `work.point`. Returns the loss, variance and passes."""
    structure, cycles, y, row = problem.structure, problem.cycles, problem.y, work.row
    value, variance, caution, promise = np.inf, np.nan, 1.0, np.inf
    for passes in range(_MOST_PASSES):
        if work.stop[0]:
            return np.inf, np.nan, passes
        assign(row, work.trial)
        reached, spread = np.inf, np.nan
        if gains_at(structure, cycles, problem.fixed, work.trial, strict, row, work.room):
            reached, spread = loss(structure, cycles, y, row, work.state, work.tape)
        fall = value - reached
        if fall > 0.0:
            value, variance = reached, spread
            assign(work.point, work.trial)
            if max(fall, promise) < tolerance or problem.n_free == 0:
                return value, variance, passes
            if passes and fall > 0.75 * promise:
                caution *= 0.25
            elif passes and fall < 0.25 * promise:
                caution = max(caution * 3.0, 0.2)
            _seed_tangents(problem, work, strict)
            n_vectors = -(-problem.n_free // LANES)
            arrays = work.tangents, work.slopes, work.information
            linearise(structure, cycles, len(y), row, work.tape, variance, n_vectors, *arrays)
        elif passes and promise > tolerance and caution < 1e30:
            caution = max(caution * 6.0, 0.2)
        else:
            return value, variance, passes
        promise = _propose(problem, work, caution)
        promise = promise if promise >= 0.0 else np.inf  # rounding spoilt it, so more caution
    return value, variance, _MOST_PASSES


@inline
def _list_free(fixed: np.ndarray, guessed: bool, free: np.ndarray) -> tuple[int, int, int]:
    """The last fields of a `Problem`. With `guessed`, the starting states are not estimated."""
    count = balance = 0
    for place in range(LEVEL, LEVEL if guessed else len(fixed)):
        if np.isnan(fixed[place]):
            free[count], count = place, count + 1
    if count and free[count - 1] >= RINGS:
        balance, count = free[count - 1], count - 1
    n_states = count
    for place in range(LEVEL):
        if np.isnan(fixed[place]):
            free[count], count = place, count + 1
    return n_states, count, balance


@inline
def _guess_states(problem: Problem, work: Work, plain: bool) -> None:
    """A `plain` guess has no slope and no season, so its predictions stay positive."""
    structure, cycles, fixed, guess = problem.structure, problem.cycles, problem.fixed, work.guess
    for place in range(len(fixed)):
        neutral = 1.0 if structure.season == MULTIPLICATIVE else 0.0
        guess[place] = neutral if np.isnan(fixed[place]) else fixed[place]
    if structure.depth and not plain and np.isnan(fixed[cycles.cells[0, structure.depth - 1]]):
        guess_season(structure, cycles, problem.y, guess, work.state)
    guess_line(structure, cycles, problem.y, structure.trend != NONE and not plain, guess)
    for place in (LEVEL, SLOPE):
        guess[place] = guess[place] if np.isnan(fixed[place]) else fixed[place]


@inline
def _search(problem: Problem, work: Work, plan: Plan, best: np.ndarray, report: np.ndarray) -> None:
    """Descend roughly from each start, then finely from the `best` point, which `report` is on.

    If a start is not feasible, a last one has plain states that hardly move.
    """
    starts, first, strict = plan.starts, plan.first, plan.strict
    plain, final = len(starts), len(starts) + 1
    wants_plain = first > 0 and report[LOSS] == np.inf
    for turn in range(first, final + 1 if plan.finishes else plain):
        is_plain, is_final = turn == plain, turn == final
        if (is_plain and not wants_plain) or (is_final and report[LOSS] == np.inf):
            continue
        if is_plain or turn == first:
            _guess_states(problem, work, is_plain)
        assign(work.trial, best if is_final else work.guess)
        for place in range(0 if is_final else LEVEL):
            still = 0.5 if place == ALPHA else 0.0
            work.trial[place] = still if is_plain else starts[turn, min(place, GAMMA)]
        value, variance, passes = _descend(problem, work, strict, _FINE if is_final else _ROUGH)
        wants_plain |= value == np.inf
        if value < report[LOSS] or is_final:
            report[LOSS], report[VARIANCE] = value, variance
            report[OUTCOME] = CONVERGED if passes < _MOST_PASSES else UNCONVERGED
            assign(best, work.point)


@compact_kernel
def estimate(
    values: np.ndarray,
    spans: np.ndarray,
    structures: np.ndarray,
    cycles: Cycles,
    plan: Plan,
    work: Work,
    rows: np.ndarray,
    reports: np.ndarray,
    points: np.ndarray,
) -> None:
    """Fit job i, which is `structures[i]` on the `spans[i]` of `values`. These should be of size 1.

    The estimates replace the NaN in `rows[i]`. `points[i]` is the job's best point so far, and
    `reports[i]` is on it. The loss is infinite while there is none.
    """
    for job in range(len(structures)):
        structure, fixed, report = structure_of(structures[job]), rows[job], reports[job]
        y = values[spans[job, 0] : spans[job, 1]]
        problem = Problem(structure, cycles, y, fixed, *_list_free(fixed, plan.guessed, work.free))
        _search(problem, work, plan, points[job], report)
        assign(work.row, points[job])
        gains_at(structure, cycles, fixed, points[job], plan.strict, work.row, work.room)
        assign(fixed, work.row)
        if not (plan.strict or forgets(structure, cycles, fixed, work.room)):
            report[OUTCOME] = UNSTABLE
