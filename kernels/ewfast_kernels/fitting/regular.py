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
from typing import NamedTuple

from ..families.base import Family
from ..jit import inline
from ..recursion import DATA_WEIGHT, DISCOUNT, LEAST_FORGETTING
from ..simd import Cells, Mask, Real, Tile, fill, local, maximum, skip, spread, where
from .tangents import ANCHOR_SHARE, PREDICTION

SIZE, X = range(2)  # of a row: see `objective`
_LARGEST = 1e100  # of a cell, so that sums of squares stay finite
_LEAST_SHARE = 1e-3  # the anchor's, of a steady prediction: up to three digits are lost
_LEAST_REST = 1e-5  # the least 1 − p that a predicted chance may reach without being folded

_WEIGHT, _WEIGHT_BY_DISCOUNT, _SUM = range(3)  # a state: V, ∂V/∂λ, then E and ∂E/∂λ


class Regular(NamedTuple):
    width: int  # of a state, which starts at zero
    is_regular: Callable[..., Mask]
    cancels: Callable[..., Mask]
    advance: Callable[..., tuple[Real, ...]]


@inline
def hold_steady(discount: Real, state: Cells) -> None:
    """With a steady start, V is the same at every step."""
    memory = 1.0 / maximum(1.0 - discount, LEAST_FORGETTING)
    state[_WEIGHT], state[_WEIGHT_BY_DISCOUNT] = discount * memory, memory * memory


@cache
def regular(family: Family) -> Regular:
    layout, chances = family.layout, family.chances or (-1,)
    width, difference, transport = layout.width, layout.difference, layout.transport

    @inline
    def is_regular(rows: Tile, exposure: Tile) -> Mask:
        previous = total = spread(0.0, rows[0][SIZE])
        even = total == 0.0
        for t in range(len(rows)):
            size = abs(rows[t][SIZE])
            fits = (size == previous) | (total == 0.0)
            if len(exposure) > 0:
                fits &= size == exposure[t][0]
            for k in range(width):
                fits &= abs(rows[t][X + k]) < _LARGEST
            even &= fits | (size == 0.0)
            previous, total = size, total + size
        return even

    @inline
    def cancels(law: Cells, anchor: Cells) -> Mask:
        rest = 1.0 - law[DATA_WEIGHT]
        share = rest / (law[DATA_WEIGHT] * law[DISCOUNT] + rest)
        found = share < _LEAST_SHARE
        for k in range(width):
            found |= abs(anchor[k]) > _LARGEST
        for k in chances:
            if k >= 0:
                found |= (anchor[k] < 0.0) | (share * (1.0 - anchor[k]) < _LEAST_REST)
        return found

    @inline
    def advance(
        lanes: Mask,
        row: Cells,
        law: Cells,
        anchor: Cells,
        state: Cells,
        out: Cells,
        wanted: tuple[bool, bool],
    ) -> tuple[Real, ...]:
        """As in `tangents`, but it writes only these `lanes` of `out`."""
        discount, alpha, seen = law[DISCOUNT], law[DATA_WEIGHT], row[SIZE] != 0.0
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
            here[0] = where(lanes, anchor[k] + move[k], here[0])
            here[2 * width] = where(lanes, by_data[k], here[2 * width])
            total = where(seen, sums[k] + error[k], sums[k])
            sums[k] = discount * total
            if wanted[0]:
                here[width] = where(lanes, slope[k], here[width])
                by_discount[k] = discount * by_discount[k] + total
        if wanted[1]:
            out[ANCHOR_SHARE] = where(lanes, 1.0 - gain * weight, out[ANCHOR_SHARE])
        total = where(seen, weight + 1.0, weight)
        state[_WEIGHT] = discount * total
        if wanted[0]:
            state[_WEIGHT_BY_DISCOUNT] = discount * state[_WEIGHT_BY_DISCOUNT] + total
        share = where(seen, 1.0 / total, 0.0)
        return weight * scale, weight * share, alpha * share

    return Regular(_SUM + 2 * width, is_regular, cancels, advance)
