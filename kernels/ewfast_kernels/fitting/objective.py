"""The plug-in score of whole series: a sweep that predicts a block of steps, then scores it."""

from collections.abc import Callable
from functools import cache

from ..families.base import Family
from ..jit import inline
from ..recursion import CONSTANTS
from ..simd import Cells, Mask, Tile, any_of, copy, fill, local, read_ahead, skip, spread, where
from ..simd.counts import Open
from ..simd.runs import add_up, local_run, most_registers, repeat, run_length, step_of
from .logarithms import SUM_WIDTH, begin_sum, kernel_summer
from .regular import by_sums, suits_sums
from .scoring import (
    GRADIENT,
    NO_REPORT,
    VALUE,
    Report,
    constant_scorer,
    evaluation_width,
    fitted_constants,
    scorer,
)
from .steps import FITS_CONSTANTS, SIZE, X
from .tangents import PREDICTION, Predictor, by_averages

_BLOCK = 8  # runs that are predicted before any is scored: two short loops overlap more steps
_COSTLY = 10  # a family's cost from which its steps are scored side by side
_NARROW = 16  # a wider statistic has enough work to overlap within one step


def _block_shape(family: Family) -> tuple[int, int]:
    """The runs in a block, and the registers for a cell of a run."""
    if isinstance(family.inputs, Open) or family.layout.width > _NARROW:
        return 1, 0
    return _BLOCK, most_registers() if family.cost >= _COSTLY else 1


def _sweeper(
    family: Family, n_free: int, report: Report, predictor: Predictor
) -> Callable[..., None]:
    width, (n_state, start, advance) = family.layout.width, predictor
    n_constants, (n_report, n_kept, _, finish_report) = fitted_constants(family), report
    count, (block_runs, n_registers) = 2 + n_constants + n_free, _block_shape(family)
    n_evaluation, information_at = evaluation_width(count), GRADIENT + count
    n_cells, follows_anchor = n_evaluation + n_report, n_report + n_free > 0
    add, value_of = scorer(family, n_free, report), kernel_summer(family)[1]
    add_constants = constant_scorer(family, n_free, n_report > 0)
    anchor_at, n_basis = CONSTANTS + family.constants, n_free * width
    n_model, n_inputs = anchor_at + width + n_basis, family.inputs
    # A run's slot has its row, its constants' scores, and the note of its prediction.
    n_row, note_at = X + width, X + width + n_constants
    n_slot = note_at + PREDICTION + 3 * width
    n_block, n_seen = n_slot * block_runs, 1 + n_inputs

    @inline
    def sweep(
        lanes: Mask,
        data: tuple[Tile, Tile, Tile],
        model: tuple[Cells, Cells, Cells, Cells],
        by_discount: bool,
        given: tuple[Tile, ...],
        result: Cells,
    ) -> None:
        (y, exposure, rows), (setup, law, anchor, basis) = data, model
        state, found, wanted = local(y, n_state), local(y, n_cells), (by_discount, follows_anchor)
        block = local_run(y, n_registers, n_block)
        shared, kept = local(block, n_model), local(block, n_kept)
        total, kernels = local(block, n_cells), local(block, SUM_WIDTH)
        repeat(law, shared, anchor_at)
        repeat(anchor, skip(shared, anchor_at), width)
        repeat(basis, skip(shared, anchor_at + width), n_basis)
        start(setup, law, anchor, state)
        fill(total, spread(0.0, shared[0]), n_cells)
        begin_sum(total[VALUE], kernels)
        fits_constants = any_of(setup[FITS_CONSTANTS] > 0.0)  # in all series or in none

        # Series in a tile end together, so runs that are counted from the end are a series' own.
        # The first run may then begin with empty steps.
        length = run_length(block, y)
        n_runs = (len(y) + length - 1) // length
        origin = len(y) - n_runs * length
        fill(block, total[VALUE], n_block if n_constants else n_slot)
        repeat(anchor, skip(block, note_at + PREDICTION), width)
        for first in range(0, n_runs, block_runs):
            stop = min(first + block_runs, n_runs)
            for run in range(first, stop):
                slot = skip(block, (run - first) * n_slot)
                for j in range(length):
                    t, own = origin + run * length + j, step_of(slot, j, y)
                    if t >= 0:
                        read_ahead(rows, t, n_row)
                        copy(rows[t], own, n_row)
                        note = skip(own, note_at)
                        advance(own[SIZE], rows, exposure, t, law, anchor, state, note, wanted)
            for run in range(first, stop if n_constants and fits_constants else first):
                slot, seen = skip(block, (run - first) * n_slot), local(block, n_seen)
                for j in range(length):
                    t, own = max(origin + run * length + j, 0), step_of(seen, j, y)
                    own[0] = exposure[t][0] if len(exposure) > 0 else 1.0
                    copy(y[t], skip(own, 1), n_inputs)
                mean = skip(slot, note_at + PREDICTION)
                add_constants(slot, mean, seen, skip(shared, CONSTANTS), skip(slot, n_row), total)
            for run in range(first, stop):
                slot = skip(block, (run - first) * n_slot)
                step = slot, skip(slot, note_at), skip(slot, n_row), kept
                add(run, step, shared, by_discount, (total, kernels))
                for j in range(length):  # step 0 overwrites what the empty ones leave
                    copy(step_of(kept, j, y), given[0][max(origin + run * length + j, 0)], n_kept)

        total[VALUE] += value_of(kernels)
        add_up(total, found, n_cells)
        finish_report(rows, given, skip(found, n_evaluation))
        for i in range(count):
            for j in range(i):
                found[information_at + j * count + i] = found[information_at + i * count + j]
        for k in range(n_cells):
            result[k] = where(lanes, found[k], result[k])

    return sweep


@cache
def evaluator(
    family: Family, timed: bool, n_free: int, report: Report = NO_REPORT
) -> Callable[..., None]:
    """`n_free` is the number of basis rows."""
    the_long_way = _sweeper(family, n_free, report, by_averages(family.layout, timed))
    the_short_way = _sweeper(family, n_free, report, by_sums(family.layout))
    suits = suits_sums(family, report.width + n_free > 0)

    @inline
    def evaluate(
        lanes: tuple[Mask, Mask],
        data: tuple[Tile, Tile, Tile],
        model: tuple[Cells, Cells, Cells, Cells],
        by_discount: bool,
        given: tuple[Tile, ...],
        result: Cells,
    ) -> None:
        """`lanes` marks the series that are wanted, and those that are regular.

        Without `by_discount`, the derivatives by λ are left at 0, which saves a fifth. What is
        `given` goes to the report.
        """
        left, is_regular = lanes
        if not timed:
            short = left & is_regular & suits(model[0], model[1], model[2])
            if any_of(short):
                the_short_way(short, data, model, by_discount, given, result)
            left &= ~short
        if any_of(left):
            the_long_way(left, data, model, by_discount, given, result)

    return evaluate
