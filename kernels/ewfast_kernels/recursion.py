"""One step of the estimator. It knows neither the family nor where the numbers lie.

The anchor acts as data: an observed step of size n adds weight n at the blend α·x + (1−α)·anchor,
and a missing one adds (1−α)·n at the anchor. So the estimate is a single weighted mean, kept as a
mean and a weight.
"""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from .jit import inline
from .moments import Layout, share_of
from .observe import CLOCK_WIDTH
from .simd import Cells, Real, copy, skip, where
from .simd.elementary import SMALLEST

# A law is a model's parameters, but for its anchor. A model with no anchor has an empty one.
DISCOUNT, DATA_WEIGHT, CONSTANTS = range(3)
# A state is the clock, the weight, the latest observed size (0 before the first), the mean.
WEIGHT, LAST_SIZE, MEAN = range(CLOCK_WIDTH, CLOCK_WIDTH + 3)


@inline
def size_or(known: Real, otherwise: Real) -> Real:
    return where(known == known, known, otherwise)


@inline
def mass_of(size: Real, filler: Real, law: Cells, anchor: Cells, state: Cells) -> Real:
    """The weight that a step adds. `filler` is its size if it is missing."""
    if len(anchor) == 0:
        return size
    drift = where(state[LAST_SIZE] > 0.0, (1.0 - law[DATA_WEIGHT]) * filler, 0.0)
    return where(size > 0.0, size, drift)


@inline
def evidence(total: Real, known: Real, law: Cells, state: Cells) -> Real:
    """The size of an estimate: `total`, or one step of the anchor before any data."""
    return where(state[LAST_SIZE] > 0.0, total, (1.0 - law[DATA_WEIGHT]) * size_or(known, 1.0))


class Recursion(NamedTuple):
    shrink: Callable[..., None]
    absorb: Callable[..., None]
    update: Callable[..., None]
    report: Callable[..., None]
    predict: Callable[..., Real]
    finish: Callable[..., None]


@cache
def recursion(layout: Layout) -> Recursion:
    width, merge = layout.width, layout.merge

    @inline
    def shrink(size: Real, law: Cells, anchor: Cells, x: Cells) -> None:
        """Turn the statistic x into the point at which its step adds weight."""
        if len(anchor) > 0:
            heavier, step = share_of(1.0 - law[DATA_WEIGHT], law[DATA_WEIGHT])
            merge((heavier & (size > 0.0), where(size > 0.0, step, 0.0)), anchor, x, x)

    @inline
    def absorb(old: Real, new: Real, size: Real, point: Cells, state: Cells) -> None:
        """Add weight `new` at `point` to the state, whose own weight has decayed to `old`."""
        state[WEIGHT] = old + new
        state[LAST_SIZE] = where(size > 0.0, size, state[LAST_SIZE])
        merge(share_of(old, new), skip(state, MEAN), point, skip(state, MEAN))

    @inline
    def update(
        decay: Real, size: Real, known: Real, law: Cells, anchor: Cells, x: Cells, state: Cells
    ) -> None:
        """One step of the filter. It overwrites x."""
        shrink(size, law, anchor, x)
        new = mass_of(size, size_or(known, state[LAST_SIZE]), law, anchor, state)
        absorb(decay * state[WEIGHT], new, size, x, state)

    @inline
    def report(mean: Cells, anchor: Cells, state: Cells, out: Cells) -> None:
        """Write `mean`, or before any data the anchor."""
        for k in range(width):
            out[k] = where(state[LAST_SIZE] > 0.0, mean[k], anchor[k] if len(anchor) else np.nan)

    @inline
    def predict(
        decay: Real, unseen: Real, law: Cells, anchor: Cells, state: Cells, out: Cells
    ) -> Real:
        """Write the estimate after missing steps of discounted size `unseen`; return its weight."""
        old, new = decay * state[WEIGHT], (1.0 - law[DATA_WEIGHT]) * unseen
        if len(anchor) > 0:
            merge(share_of(old, new), skip(state, MEAN), anchor, out)
        report(out if len(anchor) > 0 else skip(state, MEAN), anchor, state, out)
        return old + new

    @inline
    def finish(state: Cells, kept: Cells) -> None:
        """Store the state. Denormals are slow and never decay to 0 by themselves, so they go."""
        copy(state, kept, WEIGHT)
        for k in range(WEIGHT, MEAN + width):
            kept[k] = where(abs(state[k]) < SMALLEST, 0.0, state[k])

    return Recursion(shrink, absorb, update, report, predict, finish)
