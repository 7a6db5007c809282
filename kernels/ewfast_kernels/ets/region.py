"""The admissible gains, as the image of a unit box.

They keep 0 < β < α < 1, Σγ < 1 − α and 0.8 ≤ φ ≤ 0.98. With a trend and a season that is not
enough for the distant past to be forgotten, so a `strict` box also caps β where that stops.

A `REVERTING` model has β < 0 instead. An error then shows j steps later as r + (α − r)·φʲ, for a
lasting part r from 0 to α. That response falls steadily, so the model always forgets.
"""

import numpy as np

from ..jit import inline, kernel
from ..simd import LANES, Cells, Mask, Real, all_of, local, spread, where
from .recursion import ALPHA, BETA, GAMMA, LEVEL, PHI, REVERTING, Cycles, Structure, damped_sum
from .vectors import lane, vectors

MARGIN = 1e-4
LEAST_DAMPING, MOST_DAMPING = 0.8, 0.98
_REVERTING_DAMPING = 0.1, 0.9
_LONGEST_TESTED = 200  # the exact test's time grows with the square of the period
ROOM = (_LONGEST_TESTED + 2) * LANES
_ROUNDS = 12  # of the search for the largest β: fine enough to take differences of


@kernel
def _forgets(
    structure: Structure, cycles: Cycles, row: np.ndarray, beta: Real, theta: Cells
) -> Mask:
    """Whether the moving average of the equivalent ARIMA model is invertible, at each `beta`.

    That polynomial is (1 − φL)(1 − L^m) times the response to one error. `theta` is room for it.
    """
    cycle = 1
    for k in range(structure.depth):
        cycle = cycles.periods[k] if row[GAMMA + k] > 0.0 else cycle
    # Below this β, the response to an error has a positive real part at all frequencies from
    # π / cycle up. At lower ones its imaginary part keeps its sign, so it never circles zero.
    phi, slack = row[PHI], 2.0 - row[ALPHA]
    for k in range(structure.depth):
        slack -= row[GAMMA + k]
    sine = np.sin(0.5 * np.pi / cycle)
    chord = (1.0 - phi) * (1.0 - phi) + 4.0 * phi * sine * sine
    surely = beta * (phi * (1.0 + phi)) <= slack * chord
    if all_of(surely) or cycle > _LONGEST_TESTED:
        return surely
    degree, reach = cycle + 1, 0.0
    theta[0] = 1.0
    for j in range(1, degree + 1):
        reach = damped_sum(row, reach)
        theta[j] = row[ALPHA] + beta * reach
    for k in range(structure.depth):
        for j in range(cycles.periods[k], degree + 1, cycles.periods[k]):
            theta[j] += row[GAMMA + k]
    theta[degree] -= theta[1]
    theta[cycle] -= 1.0
    for j in range(degree, 0, -1):
        theta[j] -= phi * theta[j - 1]
    inside = beta == beta
    for order in range(degree, 0, -1):  # the Schur–Cohn test
        reflection = theta[order]
        inside &= abs(reflection) < 1.0
        scale = 1.0 / (1.0 - reflection * reflection)
        for j in range(1, order // 2 + 1):
            low, high = theta[j], theta[order - j]
            theta[j] = (low - reflection * high) * scale
            theta[order - j] = (high - reflection * low) * scale
    return surely | inside


@kernel
def forgets(structure: Structure, cycles: Cycles, row: np.ndarray, room: np.ndarray) -> bool:
    """`room` is a matrix of ROOM numbers."""
    theta = vectors(room)[0]
    return all_of(_forgets(structure, cycles, row, spread(row[BETA], theta[0]), theta))


@inline
def _largest_beta(structure: Structure, cycles: Cycles, row: np.ndarray, room: np.ndarray) -> float:
    """The β, up to the row's, at which the model stops forgetting. Each round tries eight."""
    theta, low, width = vectors(room)[0], 0.0, row[BETA]
    counts, passed = local(theta, 1), local(theta, 1)
    for number in range(LANES):
        lane(counts, number)[0] = number + 1.0
    for turn in range(_ROUNDS):
        width /= LANES + (turn > 0)  # the first round includes the top
        passed[0] = where(
            _forgets(structure, cycles, row, low + width * counts[0], theta), 1.0, 0.0
        )
        count = 0
        while count < LANES and lane(passed, count)[0]:
            count += 1
        if turn == 0 and lane(passed, LANES - 1)[0]:
            return row[BETA]
        low += width * count
    return low


@inline
def gains_at(
    structure: Structure,
    cycles: Cycles,
    fixed: np.ndarray,
    point: np.ndarray,
    strict: bool,
    row: np.ndarray,
    room: np.ndarray,
) -> bool:
    """Write the gains at `point` into `row`. Those that are NaN in `fixed` are free.

    False means that a fixed β puts them outside the strict region.
    """
    for place in range(LEVEL):
        row[place] = fixed[place]
    free_seasons = structure.depth > 0 and np.isnan(fixed[GAMMA])
    reverts = structure.damped == REVERTING
    if np.isnan(fixed[ALPHA]):
        low, high = fixed[BETA] if fixed[BETA] > MARGIN else MARGIN, 1.0 - MARGIN
        for k in range(structure.depth):
            high -= MARGIN if free_seasons else fixed[GAMMA + k]
        row[ALPHA] = low + point[ALPHA] * max(high - low, 0.0)
    if np.isnan(fixed[PHI]):
        low, high = _REVERTING_DAMPING if reverts else (LEAST_DAMPING, MOST_DAMPING)
        row[PHI] = low + point[PHI] * (high - low)
    if free_seasons:
        least = min(MARGIN, (1.0 - row[ALPHA]) / structure.depth)
        left = 1.0 - row[ALPHA] - least * structure.depth
        for k in range(structure.depth):
            row[GAMMA + k] = least + point[GAMMA + k] * left
            left *= 1.0 - point[GAMMA + k]
    if reverts:
        passing = row[ALPHA] * (1.0 - MARGIN) * (1.0 - point[BETA])
        row[BETA] = -passing * (1.0 - row[PHI]) / row[PHI]
        return True

    if not np.isnan(fixed[BETA]):
        return not strict or forgets(structure, cycles, row, room)
    cap = row[BETA] = row[ALPHA]
    if strict:
        cap = _largest_beta(structure, cycles, row, room) * (1.0 - MARGIN)
    row[BETA] = cap * (MARGIN + point[BETA] * (1.0 - MARGIN))
    return True
