"""The filter as weights, for a statistic so wide that it is better averaged in one go."""

from functools import cache

from ..families.base import Family
from ..moments import plain
from ..observe import discounter, stepper
from ..recursion import CONSTANTS, DATA_WEIGHT, DISCOUNT, has_start, recursion, wait_for_data
from ..simd import Tile, any_of, local, local_row, skip, where
from ..traversal.stage import Kind, Role, Stage, stage
from .common import law_width, model_roles

OF_PAST, OF_DATA, OF_ANCHOR, IS_SEEN, N_SHARES = range(5)


@cache
def shares_stage(family: Family, timed: bool) -> Stage:
    """Write the shares in which each step mixes the filter's mean, its statistic and the anchor."""
    width, n_law = family.layout.width, law_width(family)
    step, (rate_of, decay_over) = stepper(family, timed), discounter(timed)
    update = recursion(plain(1)).update

    @stage(model_roles(family), cost=width, out=Role(Kind.WRITE, N_SHARES))
    def run(
        y: Tile,
        exposure: Tile,
        weights: Tile,
        times: Tile,
        law: Tile,
        anchor: Tile,
        state: Tile,
        out: Tile,
    ) -> bool:
        given, target = local_row(law, n_law), local_row(anchor, 1)
        now, x, rate = state[0], local(y, width), rate_of(given[DISCOUNT])
        data, c, failed = (y, exposure, weights, times), skip(given, CONSTANTS), given[0] < 0.0
        for t in range(len(y)):
            n, weight, known, elapsed, bad = step(data, t, c, now, x)
            failed |= bad
            decay = decay_over(elapsed, rate)
            if has_start(target, now):
                decay = wait_for_data(decay, n * weight, now)
            heavier, lighter = update(decay, n * weight, known, given, target, x, now)
            new = where(heavier, 1.0 + lighter, lighter)
            alpha = where(weight > 0.0, given[DATA_WEIGHT], 0.0)
            row = out[t]
            row[IS_SEEN] = where(weight > 0.0, 1.0, 0.0)
            row[OF_PAST] = where(heavier, -lighter, 1.0 - lighter)
            row[OF_DATA], row[OF_ANCHOR] = new * alpha, new * (1.0 - alpha)
        return not any_of(failed)

    return run
