"""Checked data as plain rows, for the kernels that work on one series at a time."""

from functools import cache

from ..chances import unfolder
from ..families.base import Family
from ..observe import CLOCK_WIDTH, data_roles, stepper
from ..recursion import CONSTANTS
from ..simd import Tile, any_of, local, skip
from ..traversal.stage import Kind, Role, Stage, stage
from .common import law_width

# The statistic per unit of size, the size (0 if missing), the exposure (NaN if there is none),
# and the time since the series began.
VALUE, SIZE, KNOWN, TIME, ROW_WIDTH = range(5)


@cache
def rows_stage(family: Family, timed: bool) -> Stage:
    step, unfold = stepper(family, timed), unfolder(family.chances)

    @stage(
        data_roles(family),
        cost=4.0,
        law=Role(Kind.GIVEN, law_width(family)),
        state=Role(Kind.STATE, CLOCK_WIDTH + 1),
        out=Role(Kind.WRITE, ROW_WIDTH),
    )
    def run(
        y: Tile, exposure: Tile, weights: Tile, times: Tile, law: Tile, state: Tile, out: Tile
    ) -> bool:
        x, c, now, failed = local(y, 1), skip(law[0], CONSTANTS), state[0], law[0][0] < 0.0
        for t in range(len(y)):
            n, weight, known, elapsed, bad = step((y, exposure, weights, times), t, c, now, x)
            failed |= bad
            now[CLOCK_WIDTH] += elapsed
            unfold(x)
            row = out[t]
            row[VALUE], row[SIZE], row[KNOWN], row[TIME] = x[0], n * weight, known, now[CLOCK_WIDTH]
        return not any_of(failed)

    return run
