"""Reading each series once, into the table of steps that every evaluation runs through."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

from ..families.base import Family
from ..jit import inline
from ..observe import CLOCK_WIDTH, stepper
from ..simd import Cells, Mask, Real, Tile, fill, local, read_ahead, skip, spread, where

# How to treat a series. The family's constants follow.
(
    PACE,  # the stretch of time that the discount is per
    LEFT_OUT,  # leading observations that are filtered but not scored
    FITS_CONSTANTS,
    DIRECT,  # the optimiser works on the parameters themselves; see `coordinates`
    EXPLORES,  # it tries a grid of discounts before it climbs
    VERIFIES,  # it evaluates even its last, tiny step
    SKIPPED,  # a search may leave it out
    UNIT,  # the scale of the score, to which tolerances are set; 1 for a true log-likelihood
    STEADY,  # the filter starts in its steady state
    SETUP_CONSTANTS,
) = range(10)

# A row has the step's size (negative if it is left out) and its statistic, then with `times` the
# time elapsed and its exposure.
SIZE, X = range(2)
LARGEST_SUMMED = 1e100  # of a cell of a regular series, so that sums of squares stay finite


class Reader(NamedTuple):
    width: int  # of a row
    read: Callable[..., tuple[Real, Mask]]


@cache
def reader(family: Family, timed: bool) -> Reader:
    width, log_base, step = family.layout.width, family.log_base, stepper(family, timed)

    @inline
    def read(data: tuple[Tile, ...], setup: Cells, rows: Tile) -> tuple[Real, Mask]:
        """Returns the part of the score that no parameter changes, and who is `regular`."""
        clock, c, y = local(setup, CLOCK_WIDTH), skip(setup, SETUP_CONSTANTS), data[0]
        base = count = previous = spread(0.0, setup[0])
        is_regular = count == 0.0
        fill(clock, count, CLOCK_WIDTH)
        for t in range(len(y)):
            row = rows[t]
            read_ahead(y, t, 1)
            n, weight, known, elapsed, _ = step(data, t, c, clock, skip(row, X))
            size = n * weight
            alike = (size == previous) | (count == 0.0)
            if len(data[1]) > 0:
                alike &= size == known
            for k in range(width):
                alike &= abs(row[X + k]) < LARGEST_SUMMED
            is_regular &= alike | (size == 0.0)
            previous, count = size, count + where(weight > 0.0, 1.0, 0.0)
            scored = (weight > 0.0) & (count > setup[LEFT_OUT])
            row[SIZE] = where(scored, size, -size)
            base += where(scored, weight * log_base(y[t], n, c), 0.0)
            if timed:
                row[X + width], row[X + width + 1] = elapsed / setup[PACE], known
        return where(setup[FITS_CONSTANTS] > 0.0, 0.0, base), is_regular

    return Reader(X + width + 2 * timed, read)
