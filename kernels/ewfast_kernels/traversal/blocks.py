"""A few very long series: blocks of time take the place of series in lanes and threads.

The recursions forget. So each block's first state is guessed by running the steps just before it,
all blocks run at once, and each guess is then compared with the state in which the previous block
really ended. A block whose guess is off by even one bit is run again. The result is therefore
that of a single pass, whatever the data.
"""

import math

import numpy as np
from numpy.lib.stride_tricks import as_strided

from ..simd import LANES
from . import cpu
from .stage import Grid, Kind, Stage

_ENOUGH_BLOCKS, _MOST_BLOCKS = 64, 1024


def warm_up(grid: Grid, memory: float) -> int | None:
    """The steps to run before each block, or None if too few blocks would be that long."""
    warm = math.ceil(min(memory, grid.n_steps)) + grid.lead + 1
    warm += -warm % LANES  # blocks then start on whole cache lines
    return warm if grid.n_steps >= (LANES + 2) * warm else None


def _pieces_last(array: np.ndarray, kind: Kind) -> np.ndarray:
    """With the axis of pieces after those of the series. All pieces share what is given."""
    if kind == Kind.GIVEN:
        return array[..., None, :]
    return np.moveaxis(array, int(kind <= Kind.WRITE), -2)


def scan(stage: Stage, grid: Grid, arrays: dict[str, np.ndarray], warm: int) -> bool:
    """As `cpu.scan`, for a stage that forgets its state in `warm` steps. Results must be sums."""
    room = grid.n_steps - 2 * warm
    # Enough blocks for the threads; more while warming up stays cheap, as near ones stream better.
    count = max(min(room // warm, _ENOUGH_BLOCKS), min(room // (16 * warm), _MOST_BLOCKS))
    count -= count % LANES
    length = room // count
    if length > 256:  # an odd number of cache lines keeps the lanes in different cache sets
        length -= (length - LANES) % (2 * LANES)

    # Piece 0 is the head, pieces 1 to `count` the blocks, and the last the tail.
    edges = [0, *range(warm, warm + count * length + 1, length), grid.n_steps - grid.lead]
    roles = stage.roles
    carried = [name for name in roles if roles[name].kind in (Kind.STATE, Kind.BACK_STATE)]
    summed = [name for name in arrays if roles[name].kind == Kind.RESULT]
    rows = {
        name: np.zeros((count + 2, *grid.shape, roles[name].width)) for name in carried + summed
    }
    forward = [name for name in carried if roles[name].kind == Kind.STATE]
    backward = [name for name in carried if roles[name].kind == Kind.BACK_STATE]
    # Where time is contiguous, a series' own blocks share the lanes: they are evenly spaced.
    data = next(arrays[name] for name in roles if name in arrays)
    apart = math.prod(grid.shape) > 1 and data.strides[0] == data.itemsize * data.shape[-1]

    def run(first: int, steps: int, pieces: int, own: dict[str, np.ndarray], trial: bool) -> bool:
        """Run `pieces` stretches of `steps` steps, a block apart, with per-series rows `own`."""
        shape, span, operands = (pieces, *grid.shape), steps + grid.lead, dict(own)
        for name, array in arrays.items():
            kind = roles[name].kind
            if kind == Kind.GIVEN:
                operands[name] = array
            elif kind == Kind.WRITE and trial:
                if stage.two_way:  # it runs backward only if it has somewhere to write
                    row = np.empty((*shape, roles[name].width), array.dtype)
                    operands[name] = as_strided(row, (span, *row.shape), (0, *row.strides))
            elif kind <= Kind.WRITE:
                array = array[first:] if len(array) > 1 else array
                step = array.strides[0] * (len(arrays[name]) > 1)
                strides = step, step * length, *array.strides[1:]
                operands[name] = as_strided(array, (span, pieces, *array.shape[1:]), strides)
        if apart:
            shape = (*grid.shape, pieces)
            operands = {name: _pieces_last(x, roles[name].kind) for name, x in operands.items()}
        opens = grid.opens and first == 0 and not trial
        closes = grid.closes and first + span == grid.n_steps and not trial
        return cpu.scan(stage, Grid(span, shape, None, grid.lead, opens, closes), operands)

    def run_pieces(first: int, stop: int) -> bool:
        for name in carried:
            rows[name][first:stop] = guesses[name][first:stop]
        own = {name: array[first:stop] for name, array in rows.items()}
        return run(edges[first], edges[first + 1] - edges[first], stop - first, own, False)

    guesses = {name: np.zeros_like(rows[name]) for name in carried}
    # Rounded, a weight has several fixed points. Guesses that set out from the given state settle
    # on the same one as the first block. From zero they might not, and every block would run again.
    for name in set(carried) & set(arrays):
        guesses[name][slice(None) if name in forward else -1] = arrays[name]
    if not run(0, warm, count + 1, {name: guesses[name][1:] for name in forward}, True):
        return False
    if backward:
        after = {name: guesses[name][1:].copy() for name in forward}
        after |= {name: guesses[name][:-1] for name in backward}
        if not run(warm, warm, count + 1, after, True):
            return False
    if not all(map(run_pieces, (0, 1, count + 1), (1, count + 1, count + 2))):
        return False

    for names, pieces, before in (
        (forward, range(1, count + 2), -1),
        (backward, range(count, -1, -1), 1),
    ):
        here, there = (slice(1, None), slice(-1))[::-before]
        wrong = np.zeros(count + 1, bool)
        for name in names:
            differs = rows[name][there].view(np.int64) != guesses[name][here].view(np.int64)
            wrong |= differs.reshape(count + 1, -1).any(axis=1)
        if not wrong.any():
            continue
        if wrong.sum() > count // LANES:  # gaps slow forgetting, but a whole block may be enough
            for name in names:
                guesses[name][here] = rows[name][there]
            if not all(map(run_pieces, (0, 1, count + 1), (1, count + 1, count + 2))):
                return False
        for piece in pieces:
            truth = {name: rows[name][piece + before] for name in names}
            if any(truth[name].tobytes() != guesses[name][piece].tobytes() for name in names):
                for name in names:
                    guesses[name][piece] = truth[name]
                if not run_pieces(piece, piece + 1):
                    return False
    for name in set(carried) & set(arrays):
        arrays[name][...] = rows[name][-1 if name in forward else 0]
    for name in summed:
        with np.errstate(invalid="ignore"):  # ∞ − ∞ is NaN, as in a single pass
            arrays[name][...] = rows[name].sum(axis=0)
    return True
