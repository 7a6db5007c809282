"""Gaussian regression, which has an exact recursion. Here too the anchor acts as data."""

from collections.abc import Callable
from functools import cache

import numpy as np

from .. import least_squares
from ..families.gaussian_mean import FAMILY
from ..jit import inline
from ..least_squares import absorb, discount, find_free, is_free, merge, solve
from ..observe import data_roles, discounter, stepper, tick
from ..recursion import CONSTANTS, DATA_WEIGHT, DISCOUNT, LAST_SIZE, MEAN, WEIGHT, mass_of, size_or
from ..simd import (
    Cells,
    Mask,
    Real,
    Tile,
    any_of,
    copy,
    dot,
    exp,
    local,
    local_row,
    log,
    maximum,
    minimum,
    skip,
    spread,
    where,
)
from ..simd.elementary import SMALLEST
from ..traversal.stage import Kind, Role, Stage, stage
from .common import law_width

LARGEST_COVARIATE = 1e100
_FAINTEST = 1e-60  # rows before a longer gap matter only where later ones leave a choice
# A state is the filter's, but for these cells: the decay and the time since the factor last took
# a row, whether an anchored step has lacked its covariates, and the factor.
_DECAY, _IDLE, _HOLE, _FACTOR = WEIGHT, MEAN, MEAN + 1, MEAN + 2
# What the smoother's forward pass leaves for each step, before a copy of its state.
_SIZE, _FILLER, _VALUE, _ELAPSED, _STATE = range(5)
_N_LAW = law_width(FAMILY)


@inline
def _complete(x: Cells, p: int) -> tuple[Mask, Mask]:
    """Whether all covariates are there, and whether any is too large."""
    there, bad = x[0] == x[0], abs(x[0]) > LARGEST_COVARIATE
    for k in range(1, p):
        there &= x[k] == x[k]
        bad |= abs(x[k]) > LARGEST_COVARIATE
    return there, bad


@inline
def _wait(decay: Real, elapsed: Real, state: Cells) -> None:
    state[_DECAY] = maximum(state[_DECAY] * decay, _FAINTEST)
    state[_IDLE] += elapsed


@cache
def _reporter(p: int) -> Callable[..., Real]:
    n_free = 2 * p

    @inline
    def report(factor: Cells, started: Mask, x: Cells, anchor: Cells, out: Cells) -> Real:
        """Write the coefficients, which are the anchor before any data, and return xᵀβ."""
        ambiguous = solve(factor, p, out)
        for k in range(p):
            out[k] = where(started, out[k], anchor[k] if len(anchor) > 0 else np.nan)
        natural = dot(x, out, p)
        if any_of(ambiguous):
            free = local(x, n_free)
            find_free(factor, p, free)
            natural = where(started & is_free(x, p, free), np.nan, natural)
            for k in range(p):
                out[k] = where(started & (free[p + k] > 0.0), np.nan, out[k])
        return natural

    return report


@inline
def _keep(state: Cells, kept: Cells, width: int) -> None:
    for k in range(width):  # denormals are slow, and never decay to 0 by themselves
        kept[k] = where(abs(state[k]) < SMALLEST, 0.0, state[k])


@cache
def _updater(p: int) -> Callable[..., None]:
    n_cells = p + 1

    @inline
    def update(
        mass: Real, size: Real, value: Real, x: Cells, law: Cells, anchor: Cells, state: Cells
    ) -> None:
        """Add a step of weight `mass`. Its `size` is 0 if it is missing."""
        row, sizes, adds = local(x, n_cells), local(x, p), mass > 0.0
        for k in range(p):
            row[k] = where(adds, x[k], 0.0)
        row[p] = value
        if len(anchor) > 0:
            share = where(size > 0.0, law[DATA_WEIGHT], 0.0)
            row[p] = share * value + (1.0 - share) * dot(row, anchor, p)
        discount(where(adds, state[_DECAY], 1.0), p, skip(state, _FACTOR))
        absorb(mass, row, sizes, p, skip(state, _FACTOR))
        state[_DECAY] = where(adds, 1.0, state[_DECAY])
        state[_IDLE] = where(adds, 0.0, state[_IDLE])
        state[LAST_SIZE] = where(size > 0.0, size, state[LAST_SIZE])

    return update


@cache
def regression_stage(p: int, timed: bool, lag: int) -> Stage:
    """The filter (`lag` 0), the predictor `lead` + 1 steps ahead (1) or the smoother (−1)."""
    step, update, report = stepper(FAMILY, timed), _updater(p), _reporter(p)
    rate_of, decay_over = discounter(timed)
    width, n_cells = _FACTOR + least_squares.factor_width(p), p + 1
    smooths, predicts = lag < 0, lag > 0

    @stage(
        data_roles(FAMILY),
        cost=width * (p if smooths else 0.3),
        x=Role(Kind.READ, p, looks_ahead=True),
        law=Role(Kind.GIVEN, _N_LAW),
        anchor=Role(Kind.GIVEN, p),
        state=Role(Kind.STATE, width),
        out=Role(Kind.WRITE, p, lands_ahead=True),
        natural=Role(Kind.WRITE, lands_ahead=True),
        back=Role(Kind.BACK_STATE, width) if smooths else Role(Kind.GIVEN),
        trail=Role(Kind.SCRATCH, _STATE + width) if smooths else Role(Kind.GIVEN),
    )
    def run(
        y: Tile,
        exposure: Tile,
        weights: Tile,
        times: Tile,
        x: Tile,
        law: Tile,
        anchor: Tile,
        state: Tile,
        out: Tile,
        natural: Tile,
        back: Tile,
        trail: Tile,
    ) -> bool:
        given, target, now = local_row(law, _N_LAW), local_row(anchor, p), local_row(state, width)
        value, other = local(y, 1), local(y, width)
        data, c, failed = (y, exposure, weights, times), skip(given, CONSTANTS), given[0] < 0.0
        zero, rate, lead = spread(0.0, given[0]), rate_of(given[DISCOUNT]), len(x) - len(y)
        for t in range(len(y)):
            n, weight, known, elapsed, bad = step(data, t, c, now, value)
            n *= weight
            there, too_large = _complete(x[t], p)
            started = now[LAST_SIZE] > 0.0
            failed |= bad | too_large | ((n > 0.0) & (~there | (now[_HOLE] > 0.0)))
            if len(target) > 0:
                needed = started & (given[DATA_WEIGHT] < 1.0) & (known != 0.0)
                now[_HOLE] = where(needed & ~there, 1.0, now[_HOLE])
            filler = where(there, size_or(known, where(started, now[LAST_SIZE], np.nan)), 0.0)
            _wait(decay_over(elapsed, rate), elapsed, now)
            if predicts:
                copy(now, other, width)
                if len(target) > 0:
                    for ahead in range(t, t + lead + 1):  # the unseen steps have only an anchor
                        counts = _complete(x[ahead], p)[0]
                        passed = zero + (1.0 if ahead > t else 0.0)
                        if timed:
                            time = times[ahead][0]
                            counts, passed = counts & (time == time), tick(time, other)[0]
                        if ahead > t:
                            _wait(decay_over(passed, rate), passed, other)
                        unseen = mass_of(
                            zero, where(counts, now[LAST_SIZE], 0.0), given, target, now
                        )
                        update(unseen, zero, zero, x[ahead], given, target, other)
                natural[t][0] = report(skip(other, _FACTOR), started, x[t + lead], target, out[t])
            update(mass_of(n, filler, given, target, now), n, value[0], x[t], given, target, now)
            if not (smooths or predicts):
                started = now[LAST_SIZE] > 0.0
                natural[t][0] = report(skip(now, _FACTOR), started, x[t], target, out[t])
            if smooths and len(out) > 0:
                left = trail[t]
                left[_SIZE], left[_FILLER], left[_VALUE] = n, filler, value[0]
                left[_ELAPSED] = elapsed
                copy(now, skip(left, _STATE), width)
        _keep(now, state[0], width)
        if not smooths or any_of(failed) or len(out) == 0:
            return not any_of(failed)

        copy(back[0], now, width)
        row, sizes, fading = local(y, n_cells), local(y, p), -log(given[DISCOUNT])
        for t in range(len(y) - 1, -1, -1):
            left = trail[t]
            n, past = left[_SIZE], skip(left, _STATE)
            mass = mass_of(n, size_or(left[_FILLER], now[LAST_SIZE]), given, target, now)
            early, late = past[LAST_SIZE] == 0.0, now[LAST_SIZE] == 0.0
            # Before the first observation, the step's own anchor is not in the forward pass.
            if len(target) > 0 and any_of(early):
                update(where(early, mass, 0.0), zero, zero, x[t], given, target, now)
            ahead = where(early | late, 0.0, fading * (now[_IDLE] - past[_IDLE]))
            copy(skip(past, _FACTOR), other, width - _FACTOR)
            discount(maximum(exp(minimum(ahead, 0.0)), _FAINTEST), p, other)
            decay = maximum(exp(minimum(-ahead, 0.0)), _FAINTEST)
            merge(skip(now, _FACTOR), decay, row, sizes, p, other)
            natural[t][0] = report(other, ~(early & late), x[t], target, out[t])
            update(where(early, 0.0, mass), n, left[_VALUE], x[t], given, target, now)
            _wait(decay_over(left[_ELAPSED], rate), left[_ELAPSED], now)
        _keep(now, back[0], width)
        return True

    return run
