"""Finding the bad value that stopped another stage."""

from functools import cache

from ..families.base import Family
from ..observe import stepper
from ..recursion import CONSTANTS
from ..simd import Tile, local, skip, where
from ..traversal.stage import Kind, Role, Stage, stage
from .common import model_roles


@cache
def locator_stage(family: Family, timed: bool) -> Stage:
    """`spoilt` is the number of steps from each series' first bad one to its end."""
    width, step = family.layout.width, stepper(family, timed)

    @stage(model_roles(family), spoilt=Role(Kind.RESULT))
    def run(
        y: Tile,
        exposure: Tile,
        weights: Tile,
        times: Tile,
        law: Tile,
        anchor: Tile,
        state: Tile,
        spoilt: Tile,
    ) -> bool:
        x, c, count = local(y, width), skip(law[0], CONSTANTS), spoilt[0]
        for t in range(len(y)):
            bad = step((y, exposure, weights, times), t, c, state[0], x)[4]
            count[0] += where(bad | (count[0] > 0.0), 1.0, 0.0)
        return True

    return run
