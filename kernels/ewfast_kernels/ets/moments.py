"""Moments of future steps (Hyndman et al., 2008, chapter 6), and the laws that they give.

The book carries the covariance of the whole state. A step only needs the level, the slope and the
total seasonal effect of its own phase, so each phase carries those, for any number of periods.
"""

import numpy as np

from ..jit import compact_kernel, inline
from .laws import LAW_WIDTH, MEAN, MOST_SKEW, Law, floored_mean, law_of, store
from .mixtures import WIDENING, Mixtures, length, loadings, n_members
from .recursion import (
    ADDITIVE,
    ALPHA,
    BETA,
    GAMMA,
    LEVEL,
    MOST_PERIODS,
    MULTIPLICATIVE,
    PHI,
    SLOPE,
    Cycles,
    Structure,
    applied,
    cycle_of,
    damped_sum,
    following,
    predict,
    structure_of,
)

# Exact for the polynomials in a normal error that arise here.
_NODES, _MASSES = np.polynomial.hermite_e.hermegauss(MOST_PERIODS + 2)
_MASSES /= _MASSES.sum()

# After a `Law` come the cells that turn a path x of the model into one of that law:
# centre + GAIN·(x − UNFLOORED) + BY_LEVEL·z₁ + BY_DRIFT·z₂.
UNFLOORED, GAIN, BY_LEVEL, BY_DRIFT, N_CELLS = range(LAW_WIDTH, LAW_WIDTH + 5)
_MEAN, _VARIANCE, _SEASON, _THIRD, _FEEDBACK, _TOTALS = range(6)  # rows of room, by step
_CLEAR = 3.5  # deviations above the floor, from which it leaves a total normal
_WILD_SKEW = 10 * MOST_SKEW  # such a member spoils a mixture's formula, whatever its weight


@inline
def _shared(structure: Structure, cycles: Cycles, phase: int, other: int) -> int:
    """In how many rings two phases have the same cell. Periods are nested, so those come first."""
    count = 0
    for k in range(structure.depth):
        count += cycles.cells[phase, k] == cycles.cells[other, k]
    return count


@inline
def response_at(
    structure: Structure, cycles: Cycles, row: np.ndarray, reach: float, lag: int
) -> float:
    """How much of an error shows `lag` steps later. `reach` is φ + … + φ^lag."""
    response = row[ALPHA] + row[BETA] * reach
    for k in range(structure.depth):
        response += row[GAMMA + k] if lag % cycles.periods[k] == 0 else 0.0
    return response


@inline
def _linear(
    structure: Structure, cycles: Cycles, row: np.ndarray, cumulative: bool, factor: np.ndarray
) -> None:
    """Additive errors: each variance is σ² times a sum of squared responses to one error."""
    reach, response, total = 0.0, 1.0, 0.0
    for t in range(len(factor)):
        total += response * response
        factor[t], reach = total, damped_sum(row, reach)
        response *= cumulative
        response += response_at(structure, cycles, row, reach, t + 1)


@inline
def _moved(phi: float, ll: float, lb: float, bb: float) -> tuple[float, float, float]:
    """The covariances of the level and the slope, one step on."""
    return ll + phi * (2.0 * lb + phi * bb), phi * (lb + phi * bb), phi * phi * bb


@inline
def _shocked(
    row: np.ndarray, ll: float, lb: float, bb: float, ee: float
) -> tuple[float, float, float]:
    """The same after an error of variance `ee`."""
    alpha, beta = row[ALPHA], row[BETA]
    return ll + alpha * alpha * ee, lb + alpha * beta * ee, bb + beta * beta * ee


@inline
def _relative(
    structure: Structure,
    cycles: Cycles,
    row: np.ndarray,
    noise: float,
    mean: np.ndarray,
    variance: np.ndarray,
    by_phase: np.ndarray,
) -> None:
    """Relative errors, additive parts. A phase holds its covariances: level, slope, itself."""
    alpha, beta, phi, cycle = row[ALPHA], row[BETA], row[PHI], cycle_of(structure, cycles)
    n_phases = min(cycle, len(mean))
    for phase in range(n_phases):
        by_phase[phase, 0] = by_phase[phase, 1] = by_phase[phase, 2] = 0.0
    levels = cross = slopes = 0.0
    for t in range(len(mean)):
        now = t % cycle
        levels, cross, slopes = _moved(phi, levels, cross, slopes)
        doubt = levels + 2.0 * (by_phase[now, 0] + phi * by_phase[now, 1]) + by_phase[now, 2]
        errors = noise * (mean[t] * mean[t] + doubt)
        variance[t] = doubt + errors
        levels, cross, slopes = _shocked(row, levels, cross, slopes, errors)
        for phase in range(n_phases):
            gain, own = 0.0, by_phase[phase]
            for k in range(_shared(structure, cycles, phase, now)):
                gain += row[GAMMA + k]
            own[0] += phi * own[1] + alpha * gain * errors
            own[1] = phi * own[1] + beta * gain * errors
            own[2] += gain * gain * errors


@inline
def _seasonal(
    structure: Structure,
    cycles: Cycles,
    row: np.ndarray,
    sigma: float,
    size: float,
    mean: np.ndarray,
    variance: np.ndarray,
    by_phase: np.ndarray,
    powers: np.ndarray,
) -> None:
    """Relative errors and seasons. A phase holds two moments of (level, slope) times its season.

    An error ε multiplies a season by f = Π(1 + γε), over the rings that the two steps share.
    `powers` has the means of f, εf, f², εf² and ε²f², by the number of those rings.
    """
    alpha, beta, phi, cycle = row[ALPHA], row[BETA], row[PHI], cycle_of(structure, cycles)
    for shared in range(structure.depth + 1):
        for column in range(5):
            powers[shared, column] = 0.0
        for node in range(len(_NODES)):
            error, f = sigma * _NODES[node], 1.0
            for k in range(shared):
                f *= 1.0 + row[GAMMA + k] * error
            for column, term in enumerate((1.0, error, f, error * f, error * error * f)):
                powers[shared, column] += _MASSES[node] * term * f
    for phase in range(min(cycle, len(mean))):
        season = predict(structure, phi, 1.0, 0.0, row, cycles.cells[phase]).season
        level, slope = row[LEVEL] / size * season, row[SLOPE] / size * season
        for column, moment in enumerate((level, slope, level**2, level * slope, slope**2)):
            by_phase[phase, column] = moment
    for t in range(len(mean)):
        for phase in range(min(cycle, len(mean))):
            own, e = by_phase[phase], powers[_shared(structure, cycles, phase, t % cycle)]
            base, carried = own[0] + phi * own[1], phi * own[1]
            bases = own[2] + phi * (2.0 * own[3] + phi * own[4])
            cross, carrieds = phi * (own[3] + phi * own[4]), phi * phi * own[4]
            if phase == t % cycle:
                mean[t], variance[t] = base, max(bases - base * base, 0.0) + bases * sigma * sigma
            own[0], own[1] = base * (e[0] + alpha * e[1]), carried * e[0] + beta * base * e[1]
            own[2] = bases * (e[2] + alpha * (2.0 * e[3] + alpha * e[4]))
            own[3] = cross * (e[2] + alpha * e[3]) + beta * bases * (e[3] + alpha * e[4])
            own[4] = carrieds * e[2] + beta * (2.0 * cross * e[3] + beta * bases * e[4])


@inline
def _third_moments(
    structure: Structure,
    cycles: Cycles,
    row: np.ndarray,
    noise: float,
    room: np.ndarray,
    n_steps: int,
) -> None:
    """Third central moments under relative errors, which are exact while the seasons stand still.

    Names spell the factors of a moment: l the level and b the slope, each less its mean. Moving
    seasons add about 6·v·v′ / mean, for the variance v that they add and the variance v′ that it
    scales: all of the last error's, and half of the level's and of their own other shocks'.
    The feedback is the variance over what it would be with errors relative to the mean path.
    """
    alpha, beta, phi = row[ALPHA], row[BETA], row[PHI]
    ll = lb = bb = lll = llb = lbb = bbb = 0.0
    third, plain_ll, plain_lb, plain_bb = room[_THIRD], 0.0, 0.0, 0.0
    for t in range(n_steps):
        ll, lb, bb = _moved(phi, ll, lb, bb)
        plain_ll, plain_lb, plain_bb = _moved(phi, plain_ll, plain_lb, plain_bb)
        llb, lbb, bbb = phi * llb, phi**2 * lbb, phi**3 * bbb
        lll, llb, lbb = lll + 3.0 * (llb + lbb) + bbb, llb + 2.0 * lbb + bbb, lbb + bbb
        mean, variance = room[_MEAN, t], room[_VARIANCE, t]
        season = room[_SEASON, t] if structure.season == MULTIPLICATIVE else 1.0
        base = mean / season
        ee = noise * (base * base + ll)  # E[e²], and below its covariances with l and b
        eel, eeb = noise * (2.0 * base * ll + lll), noise * (2.0 * base * lb + llb)
        third[t] = (lll + 3.0 * eel) * season**3
        if structure.depth and t >= cycles.periods[0]:
            added = max(variance - (ll + ee) * season**2, 0.0)
            later = (ee + 0.5 * ll) * season**2 + 0.5 * added * (
                1.0 - 1.0 / (t // cycles.periods[0])
            )
            third[t] += 6.0 * added * later / max(abs(mean), np.sqrt(variance))
        plain_ee = noise * base * base
        room[_FEEDBACK, t] = (ll + ee) / (plain_ll + plain_ee)
        plain_ll, plain_lb, plain_bb = _shocked(row, plain_ll, plain_lb, plain_bb, plain_ee)
        ll, lb, bb = _shocked(row, ll, lb, bb, ee)
        lll, bbb = lll + 3.0 * alpha * alpha * eel, bbb + 3.0 * beta * beta * eeb
        llb += alpha * (alpha * eeb + 2.0 * beta * eel)
        lbb += beta * (beta * eel + 2.0 * alpha * eeb)


@inline
def _moments(
    structure: Structure,
    cycles: Cycles,
    row: np.ndarray,
    sigma: float,
    room: np.ndarray,
    n_steps: int,
    by_phase: np.ndarray,
    powers: np.ndarray,
) -> float:
    """Fill `room` with the means, variances and seasons. Returns the unit of the first two.

    In that unit no square overflows. A model without formulas gets the path without errors, and
    the variance of the nearest model that has them.
    """
    mean, variance = room[_MEAN, :n_steps], room[_VARIANCE, :n_steps]
    level, slope, phase, size = row[LEVEL], row[SLOPE], 0, 1.0
    for t in range(n_steps):
        step = predict(structure, row[PHI], level, slope, row, cycles.cells[phase])
        level, slope, phase = step.base, step.carried, following(phase, cycles)
        mean[t], room[_SEASON, t] = step.mean, step.season
    if structure.error == ADDITIVE:
        _linear(structure, cycles, row, False, variance)
        return size
    if row[LEVEL] or mean[0]:  # a power of two, so that no mean is rounded
        size = 2.0 ** np.floor(np.log2(max(abs(row[LEVEL]), abs(mean[0]))))
    if structure.season == MULTIPLICATIVE and structure.trend != MULTIPLICATIVE:
        _seasonal(structure, cycles, row, sigma, size, mean, variance, by_phase, powers)
    else:
        for t in range(n_steps):
            mean[t] /= size
        _relative(structure, cycles, row, sigma * sigma, mean, variance, by_phase)
    return size


@compact_kernel
def step_laws(
    cycles: Cycles,
    models: Mixtures,
    cumulative: bool,
    table: np.ndarray | None,
    laws: np.ndarray,
    unknown: np.ndarray,
) -> None:
    """Fill `laws[series, step, member]`, or only their means if the `floor_table` is not given.

    `unknown[series, step]` gains the weight of the members whose law only paths can tell.
    """
    horizon, longest = laws.shape[1], 0
    for gap in models.gaps:
        longest = max(longest, gap)
    room = np.empty((_TOTALS + 1, longest + horizon))
    by_phase, powers = np.empty((len(cycles.cells), 5)), np.empty((MOST_PERIODS + 1, 5))
    for series in range(len(laws)):
        gap, floored = max(models.gaps[series], 0), models.floored[series]
        lowest, usual = models.lowest[series], models.usual[series]
        of_totals = room[_TOTALS, :horizon]
        for member in range(n_members(models.weights[series])):
            structure = structure_of(models.structures[series, member])
            row, doubts = models.rows[series, member], models.doubts[series, member]
            sigma, relative = models.sigmas[series, member], structure.error == MULTIPLICATIVE
            size = _moments(structure, cycles, row, sigma, room, gap + horizon, by_phase, powers)
            unit = doubts[WIDENING] * (size if relative else sigma)
            if table is not None and relative:
                _third_moments(structure, cycles, row, sigma * sigma, room, gap + horizon)
            exact = structure.trend != MULTIPLICATIVE and (
                relative or structure.season != MULTIPLICATIVE
            )
            adds_up = cumulative and exact and gap == 0 and not relative
            if table is not None and adds_up:
                _linear(structure, cycles, row, True, of_totals)

            nearest = total = total_level = total_drift = 0.0
            for t in range(gap + horizon):
                own, spread = size * room[_MEAN, t], unit * np.sqrt(room[_VARIANCE, t])
                by_level, by_drift = loadings(
                    structure, sigma, doubts, row[LEVEL], lowest, room[_SEASON, t], t + 1
                )
                deviation = length(spread, by_level, by_drift)
                nearest = nearest if t else deviation
                if t < gap:
                    continue
                cells = laws[series, t - gap, member]
                effect = models.effects[series, member, t - gap] if models.effects.shape[2] else 0.0
                factor, shift = applied(structure, effect)
                mean, deviation = factor * own + shift, factor * deviation
                mean = floored_mean(mean, deviation, factor * nearest) if floored else mean
                cells[MEAN] = mean
                if table is None:
                    continue

                skew = 0.0
                if relative and deviation:
                    skew = room[_THIRD, t] * (factor * unit / deviation) ** 3
                    # Feedback makes long tails on both sides, which can cancel in the skew.
                    tails = 3.0 * np.sqrt(abs(room[_FEEDBACK, t] - 1.0))
                    skew = tails if own > 0.0 and tails > max(skew, MOST_SKEW) else skew
                known = t == 0 or (exact and skew <= MOST_SKEW)
                law = law_of(mean, deviation, skew, floored, usual, table)
                stretch = factor * (1.0 if law.scale == deviation else law.scale / deviation)
                cells[UNFLOORED], cells[GAIN] = own, stretch * doubts[WIDENING]
                cells[BY_LEVEL], cells[BY_DRIFT] = stretch * by_level, stretch * by_drift
                if cumulative:
                    total, total_level = total + mean, total_level + by_level
                    total_drift += by_drift
                    adds_up &= not (floored and mean < _CLEAR * deviation)
                    if t > gap:
                        spread = unit * np.sqrt(of_totals[t - gap]) if adds_up else deviation
                        deviation, known = length(spread, total_level, total_drift), adds_up
                        law = Law(total, total, deviation, 0.0, 0.0, 1.0, law.floor)
                store(law, cells)
                if not known:
                    usable = skew < _WILD_SKEW and not (cumulative and t > gap)
                    unknown[series, t - gap] += models.weights[series, member] if usable else 1.0


@compact_kernel
def compounding(
    structures: np.ndarray, rows: np.ndarray, noises: np.ndarray, n_steps: int, out: np.ndarray
) -> None:
    """By how much errors that feed on each other multiply the variance `n_steps` ahead.

    That is about a flat mean, against additive errors of the same relative variances, `noises`.
    """
    for job in range(len(out)):
        structure, row, noise = structure_of(structures[job]), rows[job], noises[job]
        ll = lb = bb = reach = plain = 0.0
        for _ in range(n_steps):
            ll, lb, bb = _moved(row[PHI], ll, lb, bb)
            ll, lb, bb = _shocked(row, ll, lb, bb, noise * (1.0 + ll))
            plain += noise * (row[ALPHA] + row[BETA] * reach) ** 2
            reach = damped_sum(row, reach)
        if structure.trend == MULTIPLICATIVE:  # the errors add up in the logarithm
            ll = np.expm1(plain)
        elif structure.error == ADDITIVE:
            ll = plain
        out[job] = (noise + ll) / (noise + plain)
