"""Running fitted models over data, a block of series at a time."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ewfast_kernels import threads
from ewfast_kernels.ets import forward
from ewfast_kernels.ets.forward import DENSITY, LEVELS, SEASONS, STANDARDIZED
from ewfast_kernels.ets.laws import floor_table
from ewfast_kernels.ets.mixtures import Mixtures
from ewfast_kernels.ets.recursion import Cycles

from ..core.blocks import lengths_of, runs
from ..effects import Columns
from ..results.recent import RecentErrors
from . import effects
from .blocks import BLOCK_VALUES, Series
from .predictive import taken


def trace_of(
    cycles: Cycles, block: Series, columns: Columns, models: Mixtures, kept: str = "all"
) -> np.ndarray:
    """Advance the models of a block. Their trace has the block's rows.

    What is `kept` is "all" but the scores, or only the "errors", or only the "scores".
    """
    width = SEASONS + len(cycles.periods) if kept == "all" else LEVELS
    trace = np.full((len(block.values), width), np.nan)
    own = block.by_step(effects.by_member(columns, block.rows, models.coefficients))
    table = floor_table() if kept == "scores" else None
    forward.follow(block.values, block.offsets, cycles, models, own, trace, table)
    return block.by_row(trace)


class Tracer(NamedTuple):
    """Each method advances `models` over the batch that the `columns` are for."""

    cycles: Cycles
    needs_positive: bool

    def errors(self, columns: Columns, models: Mixtures) -> RecentErrors:
        errors = RecentErrors.unfilled(columns.batch)

        def keep(block: Series, _: Mixtures, trace: np.ndarray) -> None:
            errors.fill(columns.batch, block.series, trace[STANDARDIZED])

        self._each_block(columns, models, "errors", keep)
        return errors

    def scores(self, columns: Columns, models: Mixtures) -> np.ndarray:
        out = columns.batch.empty(1, np.float64)

        def keep(block: Series, _: Mixtures, trace: np.ndarray) -> None:
            block.store(trace[[DENSITY]], out)

        self._each_block(columns, models, "scores", keep)
        return out

    def components(self, columns: Columns, models: Mixtures) -> np.ndarray:
        """A trace, followed by a column for each wave and one for any covariates."""
        design = columns.design
        n_parts = len(self.cycles.periods) + len(design.seasons) + bool(design.covariates)
        out = columns.batch.empty(SEASONS + n_parts)

        def keep(block: Series, own: Mixtures, trace: np.ndarray) -> None:
            if design:
                parts = effects.parts_of(columns, block.rows, own, trace[LEVELS])
                trace = np.concatenate([trace, parts])
            block.store(trace, out)

        self._each_block(columns, models, "all", keep)
        return out

    def _each_block(
        self,
        columns: Columns,
        models: Mixtures,
        kept: str,
        keep: Callable[[Series, Mixtures, np.ndarray], None],
    ) -> None:
        blocks = list(runs(lengths_of(columns.batch) * models.weights.shape[1], BLOCK_VALUES))

        def task(number: int) -> None:
            block = Series(columns.batch, blocks[number], self.needs_positive)
            own = taken(models, block.series)
            keep(block, own, trace_of(self.cycles, block, columns, own, kept).T)

        threads.for_each(task, len(blocks))
