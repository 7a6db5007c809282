"""What a state that is carried between calls must know beyond the filter's own cells.

A score must know whether the start is over, and a smoother how far a gap has faded the level. A
forecast simulates through a gap at the end, so it needs the state at the last observation.
"""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

from ..families.base import Family
from ..jit import inline
from ..moments import Share
from ..observe import CLOCK
from ..recursion import CONSTANTS, DATA_WEIGHT, LAST_SIZE, MEAN, retain
from ..simd import Cells, Mask, Real, all_of, any_of, local, skip, where
from .common import state_width


class Places(NamedTuple):
    """Of the cells that follow the filter's."""

    off_edge: int  # 1 once the mean has been off the edge of the mean space
    retained: int  # see `retain`
    gap: int  # the steps since the last observation, but for padding
    last_seen: int  # the filter's cells at that observation; zeros if there is no gap
    width: int


@cache
def places(family: Family) -> Places:
    width = state_width(family)
    return Places(width, width + 1, width + 2, width + 3, 2 * width + 3)


@cache
def carrier(family: Family) -> tuple[Callable[..., None], ...]:
    """What to do before a step, after it, and after the last."""
    (off_edge, retained, gap, last_seen, _), n_state = places(family), state_width(family)
    solve, solved = family.solve, family.solved

    @inline
    def before(seen: Mask, time: Real, last_time: Real, state: Cells, carry: Cells) -> None:
        """The state's clock has just moved from `last_time` to `time`, which is NaN in padding."""
        if all_of(seen):
            carry[gap] = 0.0
            return
        missing = (time == time) & ~seen & (state[LAST_SIZE] > 0.0)
        opens = missing & (carry[gap] == 0.0)
        if n_state < 16 or any_of(opens):
            for k in range(n_state):
                carry[last_seen + k] = where(
                    opens, last_time if k == CLOCK else state[k], carry[last_seen + k]
                )
        carry[gap] = where(seen, 0.0, where(missing, carry[gap] + 1.0, carry[gap]))

    @inline
    def after(seen: Mask, share: Share, law: Cells, state: Cells, carry: Cells) -> None:
        carry[retained] = retain(carry[retained], share, seen)
        starting = (carry[off_edge] == 0.0) & (law[DATA_WEIGHT] == 1.0) & (state[LAST_SIZE] > 0.0)
        if any_of(starting):
            inside = solve(skip(state, MEAN), skip(law, CONSTANTS), local(state, solved))
            carry[off_edge] = where(starting & inside, 1.0, carry[off_edge])

    @inline
    def finish(carry: Cells, kept: Cells) -> None:
        """Old gaps are wiped, so that the state forgets, as `traversal.blocks` needs."""
        kept[off_edge], kept[retained], kept[gap] = carry[off_edge], carry[retained], carry[gap]
        for k in range(last_seen, last_seen + n_state):
            kept[k] = where(carry[gap] > 0.0, carry[k], 0.0)

    return before, after, finish
