"""One step of the estimator. It knows neither the family nor where the numbers lie.

The anchor acts as data: an observed step of size n adds weight n at the blend α·x + (1−α)·anchor.
So the estimate is a single weighted mean, kept as a mean m and a weight D.

A missing step adds (1−α)·n to D, and moves m to the step's prediction, as the process would on
average. That takes A, the weight that the filter would have if no step had been missing:

    prediction = anchor + ρ (m − anchor),    ρ = λA / (λA + (1−α) n)
"""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from .jit import inline
from .moments import Layout, Share, share_of
from .observe import CLOCK_WIDTH
from .simd import Cells, Mask, Real, any_of, copy, maximum, skip, where
from .simd.elementary import SMALLEST

# A law is a model's parameters, but for its anchor. A model with no anchor has an empty one.
DISCOUNT, DATA_WEIGHT, CONSTANTS = range(3)
# A state is the clock, D, A (only with an anchor), the last observed size (0 at first) and m.
WEIGHT, FULL_WEIGHT, LAST_SIZE, MEAN = range(CLOCK_WIDTH, CLOCK_WIDTH + 4)
LEAST_FORGETTING = 1e-12  # 1 − λ in a steady start, whose weight would be infinite at λ = 1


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
    """The size of an estimate: `total` or, before any data, the anchor's own."""
    steps = 1.0 - law[DATA_WEIGHT] + where(state[WEIGHT] > 0.0, 0.0, state[FULL_WEIGHT])
    return where(state[LAST_SIZE] > 0.0, total, steps * size_or(known, 1.0))


@inline
def has_start(anchor: Cells, state: Cells) -> bool:
    """Whether any series has weight at the anchor, and no data yet. Few tiles do."""
    return len(anchor) > 0 and any_of((state[LAST_SIZE] == 0.0) & (state[FULL_WEIGHT] > 0.0))


@inline
def wait_for_data(decay: Real, size: Real, state: Cells) -> Real:
    """A step's decay, for a state that `has_start`. That weight does not fade before the data.

    A steady start has D = 0, and its A counts steps of the size that the first one will have.
    """
    waits = state[LAST_SIZE] == 0.0
    opens, weight = waits & (size > 0.0) & (state[WEIGHT] == 0.0), size * state[FULL_WEIGHT]
    state[WEIGHT] = where(opens, weight, state[WEIGHT])
    state[FULL_WEIGHT] = where(opens, weight, state[FULL_WEIGHT])
    return where(waits, 1.0, decay)


@inline
def retain(retained: Real, share: Share, seen: Mask) -> Real:
    """The product of ρ since the last observation, after a step that took `share`."""
    kept = where(share[0], 0.0, 1.0) - share[1]
    return where(seen, 1.0, maximum(retained * kept, 1e-50))


class Recursion(NamedTuple):
    shrink: Callable[..., None]
    advance: Callable[..., Share]
    update: Callable[..., Share]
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
    def advance(
        old: Real,
        decay: Real,
        size: Real,
        known: Real,
        law: Cells,
        anchor: Cells,
        point: Cells,
        state: Cells,
    ) -> Share:
        """A step that adds weight at `point`, once D has decayed to `old`. Returns its share."""
        filler, last = size_or(known, state[LAST_SIZE]), state[LAST_SIZE]
        new, rival = mass_of(size, filler, law, anchor, state), old
        if len(anchor) > 0:
            full = decay * state[FULL_WEIGHT]
            rival = where(size > 0.0, old, full)
            state[FULL_WEIGHT] = full + where(size > 0.0, size, where(last > 0.0, filler, 0.0))
        state[WEIGHT], state[LAST_SIZE] = old + new, where(size > 0.0, size, last)
        share = share_of(rival, new)
        merge(share, skip(state, MEAN), point, skip(state, MEAN))
        return share

    @inline
    def update(
        decay: Real, size: Real, known: Real, law: Cells, anchor: Cells, x: Cells, state: Cells
    ) -> Share:
        """One step of the filter. It overwrites x. For a start, see `wait_for_data`."""
        shrink(size, law, anchor, x)
        return advance(decay * state[WEIGHT], decay, size, known, law, anchor, x, state)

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
        new = (1.0 - law[DATA_WEIGHT]) * unseen
        if len(anchor) > 0:
            merge(share_of(decay * state[FULL_WEIGHT], new), skip(state, MEAN), anchor, out)
        report(out if len(anchor) > 0 else skip(state, MEAN), anchor, state, out)
        return decay * state[WEIGHT] + new

    @inline
    def finish(state: Cells, kept: Cells) -> None:
        """Store the state. Denormals are slow and never decay to 0 by themselves, so they go."""
        copy(state, kept, WEIGHT)
        for k in range(WEIGHT, MEAN + width):
            kept[k] = where(abs(state[k]) < SMALLEST, 0.0, state[k])

    return Recursion(shrink, advance, update, report, predict, finish)
