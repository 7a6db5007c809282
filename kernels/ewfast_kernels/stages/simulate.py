"""The model as a process: each step is drawn at its one-step prediction, then filtered.

With p the prediction, a draw x moves the mean to p + (x − p) α n / (λD + n). After complete data
that is the filter's own step. After a gap it has the filter's gain, and keeps the expected path on
the one that missing steps follow.
"""

from functools import cache

import numpy as np

from ..chances import unfolder
from ..families.base import Family
from ..families.spreads import SPREAD_WIDTH, Spread, plain
from ..moments import share_of
from ..observe import discounter, tick
from ..recursion import (
    CONSTANTS,
    DATA_WEIGHT,
    DISCOUNT,
    FULL_WEIGHT,
    LAST_SIZE,
    MEAN,
    WEIGHT,
    has_start,
    recursion,
    size_or,
    wait_for_data,
)
from ..sampling import key_of
from ..simd import Tile, any_of, copy, local, local_row, skip, spread, where
from ..traversal.stage import Kind, Role, Stage, stage
from .common import law_width, model_roles, state_width


@cache
def simulator_stage(family: Family, timed: bool, writes: str, wide: Spread | None = None) -> Stage:
    """Draw paths, and write the "draws" or the log "densities" that they give to the values `y`.

    For the "expected" path, the predictor is fed its own mean, which is written.

    `totals` are sizes that, unlike exposures, the predictor does not know in advance. With
    neither, a step counts as much as the latest observation did. With `wide`, the laws are its
    own, at the numbers in `spread_cells`.
    """
    width, n_law, n_state = family.layout.width, law_width(family), state_width(family)
    (*_, predict, finish), merge = recursion(family.layout), family.layout.merge
    _, log_densities, draw, n_channels = wide or plain(family)
    rate_of, decay_over = discounter(timed)
    inputs, statistic = family.inputs, family.statistic
    per_exposure, unfold = family.per_exposure, unfolder(family.chances)
    n_spread = SPREAD_WIDTH * n_channels
    expected, scores = writes == "expected", writes == "densities"

    @stage(
        model_roles(family),
        cost=width if expected else 3 * family.cost + 2 * width,
        totals=Role(Kind.READ),
        spread_cells=Role(Kind.GIVEN, n_spread),
        seed=Role(Kind.GIVEN),
        number=Role(Kind.GIVEN),  # of the series: with the seed, it decides every draw
        position=Role(Kind.STATE),
        out=Role(Kind.WRITE, width if expected else 1 if scores else inputs),
    )
    def run(
        out: Tile,
        y: Tile,
        exposure: Tile,
        totals: Tile,
        times: Tile,
        law: Tile,
        anchor: Tile,
        spread_cells: Tile,
        seed: Tile,
        number: Tile,
        position: Tile,
        state: Tile,
    ) -> bool:
        given, target = local_row(law, n_law), local_row(anchor, width)
        now = local_row(state, n_state)
        starts = has_start(target, now)
        rate = rate_of(given[DISCOUNT])
        x, mean, parts = local(out, width), local(out, width), local(out, n_channels)
        drawn, fed, s = local(out, inputs), local(out, inputs), local_row(spread_cells, n_spread)
        c, failed, one = skip(given, CONSTANTS), given[0] < 0.0, spread(1.0, given[0])
        for t in range(len(out)):
            n, known, elapsed = one, one * np.nan, one
            size = where(now[LAST_SIZE] > 0.0, now[LAST_SIZE], 1.0)
            if len(exposure) > 0:
                n = size = known = exposure[t][0]
            if len(totals) > 0:
                n = size = totals[t][0]
            if timed:
                elapsed, bad = tick(times[t][0], now)
                failed |= bad
            decay = decay_over(elapsed, rate)
            predict(decay, size_or(known, now[LAST_SIZE]), given, target, now, mean)
            if expected:
                copy(mean, out[t], width)
                unfold(out[t])
                copy(mean, x, width)
            else:
                if scores:
                    own = statistic(y[t], c, x)
                    if len(exposure) > 0:
                        own, x[0] = n, per_exposure(x[0], n)
                    log_densities(y[t], x, own, mean, c, s, parts)
                    for k in range(1, n_channels):
                        parts[0] += parts[k]
                    out[t][0] = parts[0]
                key = key_of(seed[0][0], number[0][0], position[0][0] + t)
                draw(key, n, mean, c, s, drawn, fed)
                statistic(fed, c, x)
                if len(exposure) > 0:
                    x[0] = per_exposure(x[0], n)
                if not scores:
                    for k in range(inputs):
                        out[t][k] = where(mean[0] == mean[0], drawn[k], np.nan)
            size = where(mean[0] == mean[0], size, 0.0)
            for k in range(width):
                x[k] = where(size > 0.0, x[k], 0.0)
            if len(totals) > 0:  # the anchor's pull is that of the step's true size
                predict(decay, size, given, target, now, mean)
            if starts:
                decay = wait_for_data(decay, size, now)
            old, new = decay * now[WEIGHT], given[DATA_WEIGHT] * size
            merge(share_of(old + (1.0 - given[DATA_WEIGHT]) * size, new), mean, x, skip(now, MEAN))
            now[WEIGHT], now[FULL_WEIGHT] = old + size, decay * now[FULL_WEIGHT] + size
            now[LAST_SIZE] = where(size > 0.0, size, now[LAST_SIZE])
        position[0][0] += len(out)
        finish(now, state[0])
        return not any_of(failed)

    return run
