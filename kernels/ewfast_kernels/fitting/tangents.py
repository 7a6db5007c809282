"""One step of the filter, with the derivatives ("tangents") of its prediction.

Both halves of a step are weighted averages. With m, D and A as in `recursion`, a the anchor, x
the statistic, n its size and u the size that the step is expected to have:

    prediction   p = m + s (a − m)    s = (1−α) u / (λA + (1−α) u)
    update       m ← m + k (z − m)    k = n / (λD + n),    z = α x + (1−α) a

and at a missing step m ← p. So, by λ or by α,

    ∂p = (1−s) ∂m + ∂s (a − m)        ∂m ← (1−k) ∂m + ∂k (z − m) + k ∂z

Both are linear in the anchor, so one number, its share of each, gives the derivative by it.
Dual numbers could derive all this from `recursion`, but a fit then takes about 15% longer.
"""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from ..jit import inline
from ..moments import Layout, share_of
from ..observe import discounter
from ..recursion import DATA_WEIGHT, DISCOUNT, LEAST_FORGETTING
from ..simd import (
    Cells,
    Real,
    Tile,
    any_of,
    copy,
    fill,
    local,
    maximum,
    minimum,
    skip,
    spread,
    where,
)
from .steps import STEADY, X

# A state has these cells, then four vectors: m, the latest p, and m's tangents at that p.
_WEIGHT, _WEIGHT_BY_DISCOUNT, _WEIGHT_BY_DATA, _FULL, _FULL_BY_DISCOUNT = range(5)
_LAST_SIZE, _ANCHOR_SHARE, _RATE, _STEADY, _MEAN = range(5, 10)
# A prediction has ∂p/∂m, ∂m/∂m, ∂m/∂x and the anchor's share of p, then three vectors: p, ∂p/∂λ and
# ∂p/∂α.
PREDICTION_BY_MEAN, MEAN_BY_MEAN, MEAN_BY_X, ANCHOR_SHARE, PREDICTION = range(5)


class Predictor(NamedTuple):
    width: int  # of its state
    start: Callable[..., None]
    """(setup, law, anchor, state)"""
    advance: Callable[..., None]
    """(size, rows, exposure, t, law, anchor, state, out, wanted): write step t's prediction to
    `out`, then take the step. `wanted` asks for the derivatives by λ, and those by the anchor."""


@inline
def _start_steady(size: Real, discount: Real, state: Cells) -> None:
    """Before a series' first observation, give it the weight of endless steps of that size."""
    waits, memory = state[_LAST_SIZE] == 0.0, 1.0 / maximum(1.0 - discount, LEAST_FORGETTING)
    for weight, by_discount in (_WEIGHT, _WEIGHT_BY_DISCOUNT), (_FULL, _FULL_BY_DISCOUNT):
        state[weight] = where(waits, size * memory, state[weight])
        state[by_discount] = where(waits, size * memory * memory, state[by_discount])


@cache
def by_averages(layout: Layout, timed: bool) -> Predictor:
    width, merge, difference, transport, _ = layout
    centre_at, by_discount_at, by_data_at = (_MEAN + i * width for i in (1, 2, 3))
    (rate_of, decay_over), elapsed_at = discounter(timed), X + width

    @inline
    def start(setup: Cells, law: Cells, anchor: Cells, state: Cells) -> None:
        fill(state, spread(0.0, anchor[0]), by_data_at + width)
        state[_ANCHOR_SHARE], state[_STEADY] = 1.0, setup[STEADY]
        state[_RATE] = rate_of(law[DISCOUNT])
        copy(anchor, skip(state, _MEAN), width)
        copy(anchor, skip(state, centre_at), width)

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
        row, alpha, decay = rows[t], law[DATA_WEIGHT], state[_RATE]
        size, x, decay_by_discount = abs(size), skip(row, X), spread(1.0, alpha)
        known = exposure[t][0] if len(exposure) > 0 else spread(np.nan, alpha)
        if timed:
            known, decay = row[elapsed_at + 1], decay_over(row[elapsed_at], state[_RATE])
            decay_by_discount = decay * row[elapsed_at] * (1.0 / law[DISCOUNT])
        elif any_of(state[_STEADY] > 0.0):
            _start_steady(size, decay, state)
        mean, centre = skip(state, _MEAN), skip(state, centre_at)
        by_discount, by_data = skip(state, by_discount_at), skip(state, by_data_at)
        p, z, pull, surprise = local(x, width), local(x, width), local(x, width), local(x, width)
        seen, last = size > 0.0, state[_LAST_SIZE]

        old, old_by_data = decay * state[_WEIGHT], decay * state[_WEIGHT_BY_DATA]
        old_by_discount = decay * state[_WEIGHT_BY_DISCOUNT] + decay_by_discount * state[_WEIGHT]
        full = decay * state[_FULL]
        full_by_discount = decay * state[_FULL_BY_DISCOUNT] + decay_by_discount * state[_FULL]
        expected = where((known == known) & (last > 0.0), known, last)
        drift = (1.0 - alpha) * expected
        per_p, per_m = minimum(1.0 / (full + drift), 1e300), 1.0 / (old + size)
        s, k, kept = drift * per_p, size * per_m, old * per_m

        merge((False, s), mean, anchor, p)
        transport(by_discount, centre, p)
        transport(by_data, centre, p)
        difference(mean, anchor, pull)  # a − m
        transport(pull, mean, p)
        difference(anchor, x, surprise)  # x − a
        transport(surprise, anchor, p)
        merge(share_of(1.0 - alpha, alpha), anchor, x, z)
        merge((size > old, where(size > old, -kept, k)), mean, z, z)  # `share_of`, with no division
        for i in range(width):
            out[PREDICTION + i] = centre[i] = p[i]
            mean[i] = where(seen, z[i], p[i])
            by_s, by_old = per_p * pull[i], k * per_m * (pull[i] + alpha * surprise[i])
            if wanted[0]:
                slope = (1.0 - s) * by_discount[i] - s * full_by_discount * by_s
                out[PREDICTION + width + i] = slope
                by_discount[i] = where(
                    seen, kept * by_discount[i] - old_by_discount * by_old, slope
                )
            out[PREDICTION + 2 * width + i] = slope = (1.0 - s) * (by_data[i] - expected * by_s)
            by_data[i] = where(
                seen, kept * by_data[i] + (k * surprise[i] - old_by_data * by_old), slope
            )
        if wanted[1]:
            out[PREDICTION_BY_MEAN], out[MEAN_BY_MEAN] = 1.0 - s, where(seen, kept, 1.0 - s)
            out[MEAN_BY_X] = where(seen, k * alpha, 0.0)
            out[ANCHOR_SHARE] = share = (1.0 - s) * state[_ANCHOR_SHARE] + s
            state[_ANCHOR_SHARE] = where(
                seen, kept * state[_ANCHOR_SHARE] + k * (1.0 - alpha), share
            )

        state[_WEIGHT] = old + where(seen, size, drift)
        state[_WEIGHT_BY_DISCOUNT] = old_by_discount
        state[_WEIGHT_BY_DATA] = where(seen, old_by_data, old_by_data - expected)
        state[_FULL] = full + where(seen, size, expected)
        state[_FULL_BY_DISCOUNT] = full_by_discount
        state[_LAST_SIZE] = where(seen, size, last)

    return Predictor(by_data_at + width, start, advance)
