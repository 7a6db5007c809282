"""Reading one step: its checks, its statistic, its size and the time that has passed."""

from collections.abc import Callable
from functools import cache

import numpy as np

from .families.base import LARGEST, Family
from .jit import inline
from .simd import Cells, Mask, Real, Tile, all_of, exp, log, prefetch, spread, where
from .traversal.stage import Kind, Role

SMALLEST_SIZE, LARGEST_SIZE = 1e-100, 1e100  # of an exposure or a weight other than 0
_WIDE = 16  # cells for which a test is cheaper than the work that it can save
CLOCK_SET, CLOCK, CLOCK_WIDTH = range(3)  # every state starts with these cells


def data_roles(family: Family) -> dict[str, Role]:
    ahead = Role(Kind.READ, looks_ahead=True)
    y = Role(Kind.READ, family.inputs)
    return {"y": y, "exposure": ahead, "weights": Role(Kind.READ), "times": ahead}


@inline
def _bad_size(size: Real) -> Mask:
    return (size > LARGEST_SIZE) | ((size < SMALLEST_SIZE) & (size != 0.0))


@cache
def observer(family: Family) -> Callable[..., tuple[Real, Real, Real, Mask]]:
    inputs, width = family.inputs, family.layout.width
    rejects, statistic, per_exposure = family.rejects, family.statistic, family.per_exposure

    @inline
    def observe(
        y: Tile, exposure: Tile, weights: Tile, t: int, c: Cells, x: Cells
    ) -> tuple[Real, Real, Real, Mask]:
        """Write step t's statistic to x, or zeros if it is missing.

        Returns its own size n, its weight (0 if it is missing), its exposure (NaN if there is
        none) and whether it is bad.
        """
        prefetch(y, t, inputs)
        row = y[t]
        present, bad = row[0] == row[0], abs(row[0]) > LARGEST
        for k in range(1, inputs):
            present &= row[k] == row[k]
            bad |= abs(row[k]) > LARGEST
        n = statistic(row, c, x)
        weight, known = spread(1.0, n), spread(np.nan, n)
        if len(exposure) > 0:
            prefetch(exposure, t, 1)
            n = known = exposure[t][0]
            x[0] = per_exposure(x[0], n)
            bad |= _bad_size(n) | (present & ((n != n) | (x[0] > LARGEST)))
        if len(weights) > 0:
            prefetch(weights, t, 1)
            weight = weights[t][0]
            bad |= _bad_size(weight) | (present & (weight != weight))
        present &= n > 0.0
        if width < _WIDE or not all_of(present):
            for k in range(width):
                x[k] = where(present, x[k], 0.0)
        bad |= rejects(row, n, c)
        return where(present, n, 1.0), where(present, weight, 0.0), known, bad

    return observe


@inline
def tick(time: Real, clock: Cells) -> tuple[Real, Mask]:
    """Move the clock. Returns the time elapsed, and whether the time is bad.

    A row whose time is NaN is padding: for it no time passes.
    """
    exists = time == time
    elapsed = where(exists & (clock[CLOCK_SET] > 0.0), time - clock[CLOCK], 0.0)
    clock[CLOCK_SET] = where(exists, 1.0, clock[CLOCK_SET])
    clock[CLOCK] = where(exists, time, clock[CLOCK])
    return elapsed, (elapsed < 0.0) | (abs(time) > LARGEST)


@cache
def stepper(family: Family, timed: bool) -> Callable[..., tuple[Real, Real, Real, Real, Mask]]:
    observe = observer(family)

    @inline
    def step(
        data: tuple[Tile, Tile, Tile, Tile], t: int, c: Cells, clock: Cells, x: Cells
    ) -> tuple[Real, Real, Real, Real, Mask]:
        """As `observe`, with the time elapsed after the exposure. Padding has exposure 0."""
        y, exposure, weights, times = data
        n, weight, known, bad = observe(y, exposure, weights, t, c, x)
        if not timed:
            return n, weight, known, spread(1.0, n), bad
        time = times[t][0]
        elapsed, bad_time = tick(time, clock)
        bad |= bad_time | ((time != time) & (weight > 0.0))
        return n, weight, where(time == time, known, 0.0), elapsed, bad

    return step


@cache
def discounter(timed: bool) -> tuple[Callable[[Real], Real], Callable[[Real, Real], Real]]:
    """A function that prepares a discount once, and one that gives its decay over a time."""

    @inline
    def rate_of(discount: Real) -> Real:
        return log(discount) if timed else discount

    @inline
    def decay_over(elapsed: Real, rate: Real) -> Real:
        return exp(elapsed * rate) if timed else rate

    return rate_of, decay_over
