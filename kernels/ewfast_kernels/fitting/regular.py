"""A shorter way to the predictions and tangents of `tangents`, for the commonest series.

A series is regular if its steps are evenly spaced, of one size, and none is missing between the
first and the last. Sums then do in a quarter of the work what weighted averages do. With a the
anchor and x the statistic,

    E ← λ (E + x − a)      V ← λ (V + 1)      p = a + α E / (V + 1 − α)

and the tangents follow from those of E and V by λ. Where the anchor has almost no share of a
prediction, a + … would cancel, so such a model takes the long way.
"""

from collections.abc import Callable
from functools import cache

from ..families.base import Family
from ..jit import inline
from ..moments import Layout
from ..recursion import DATA_WEIGHT, DISCOUNT, LEAST_FORGETTING
from ..simd import Cells, Mask, Real, Tile, fill, local, maximum, skip, spread, where
from .steps import LARGEST_SUMMED, STEADY, X
from .tangents import (
    ANCHOR_SHARE,
    MEAN_BY_MEAN,
    MEAN_BY_X,
    PREDICTION,
    PREDICTION_BY_MEAN,
    Predictor,
)

_LEAST_SHARE = 1e-3  # the anchor's, of a steady prediction: up to three digits are lost
_LEAST_REST = 1e-5  # the least 1 − p that a predicted chance may reach without being folded

_WEIGHT, _WEIGHT_BY_DISCOUNT, _SUM = range(3)  # a state: V, ∂V/∂λ, then E and ∂E/∂λ


@cache
def suits_sums(family: Family, follows_anchor: bool) -> Callable[..., Mask]:
    width, chances = family.layout.width, family.chances or (-1,)

    @inline
    def suits(setup: Cells, law: Cells, anchor: Cells) -> Mask:
        rest = 1.0 - law[DATA_WEIGHT]
        share = rest / (law[DATA_WEIGHT] * law[DISCOUNT] + rest)
        cancels = share < _LEAST_SHARE
        for k in range(width):
            cancels |= abs(anchor[k]) > LARGEST_SUMMED
        for k in chances:
            if k >= 0:
                cancels |= (anchor[k] < 0.0) | (share * (1.0 - anchor[k]) < _LEAST_REST)
        if follows_anchor:  # the sums do not tell the anchor's share of a steady start
            cancels |= setup[STEADY] > 0.0
        return ~cancels

    return suits


@cache
def by_sums(layout: Layout) -> Predictor:
    width, difference, transport = layout.width, layout.difference, layout.transport
    n_state = _SUM + 2 * width

    @inline
    def start(setup: Cells, law: Cells, anchor: Cells, state: Cells) -> None:
        """A steady start has the V of endless steps."""
        fill(state, spread(0.0, law[0]), n_state)
        memory = 1.0 / maximum(1.0 - law[DISCOUNT], LEAST_FORGETTING)
        memory = where(setup[STEADY] > 0.0, memory, 0.0)
        state[_WEIGHT], state[_WEIGHT_BY_DISCOUNT] = law[DISCOUNT] * memory, memory * memory

    @inline
    def advance(
        size: Real,
        rows: Tile,
        exposure: Tile,
        t: int,
        law: Cells,
        anchor: Cells,
        state: Cells,
        out: Cells,
        wanted: tuple[bool, bool],
    ) -> None:
        row = rows[t]
        discount, alpha, seen = law[DISCOUNT], law[DATA_WEIGHT], size != 0.0
        weight, sums, by_discount = state[_WEIGHT], skip(state, _SUM), skip(state, _SUM + width)
        origin, move, half = local(row, width), local(row, width), local(row, width)
        slope, by_data, error = local(row, width), local(row, width), local(row, width)
        scale = 1.0 / (weight + (1.0 - alpha))
        gain = alpha * scale
        fill(origin, spread(0.0, gain), width)
        for k in range(width):
            move[k], part = gain * sums[k], scale * sums[k]
            half[k], by_data[k] = 0.5 * move[k], part + gain * part
            slope[k] = gain * (by_discount[k] - state[_WEIGHT_BY_DISCOUNT] * part)
        transport(by_data, origin, move)
        transport(slope, origin, move)
        transport(move, origin, half)  # from moments about the anchor to those about p
        difference(anchor, skip(row, X), error)
        for k in range(width):
            here = skip(out, PREDICTION + k)
            here[0] = anchor[k] + move[k]
            here[2 * width] = by_data[k]
            total = where(seen, sums[k] + error[k], sums[k])
            sums[k] = discount * total
            if wanted[0]:
                here[width] = slope[k]
                by_discount[k] = discount * by_discount[k] + total
        if wanted[1]:
            share = where(seen, 1.0 / (weight + 1.0), 0.0)
            out[PREDICTION_BY_MEAN], out[MEAN_BY_MEAN] = weight * scale, weight * share
            out[MEAN_BY_X] = alpha * share
            out[ANCHOR_SHARE] = 1.0 - gain * weight
        total, slope_of_weight = weight + 1.0, state[_WEIGHT_BY_DISCOUNT]
        state[_WEIGHT] = where(seen, discount * total, weight)
        if wanted[0]:
            grown = discount * slope_of_weight + total
            state[_WEIGHT_BY_DISCOUNT] = where(seen, grown, slope_of_weight)

    return Predictor(n_state, start, advance)
