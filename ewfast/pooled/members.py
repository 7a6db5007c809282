"""What a fit holds for each series, and running those models over data."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ewfast_kernels import threads
from ewfast_kernels.pooled import forward
from ewfast_kernels.pooled.forward import EXPECTED, MEMORY_WIDTH, TRACE_WIDTH, VARIANCE
from ewfast_kernels.pooled.laws import COUNT, LOCATION

from ..core.blocks import Block
from ..results.fit import gathered
from ..results.recent import WINDOW, RecentErrors
from .series import Data


class Run(NamedTuple):
    """A block that the models have just been through. All is in the kernels' units."""

    block: Block
    values: np.ndarray
    effects: np.ndarray
    trace: np.ndarray


class Members(NamedTuple):
    """Each field has a row for each series."""

    models: np.ndarray  # as the kernels take them, with the spread that the verbs use
    estimates: np.ndarray  # ψ
    errors: np.ndarray  # of ψ
    units: np.ndarray  # the centre and the scale of a location
    memories: np.ndarray  # NaN before a series' first value

    def taken(self, places: Any) -> "Members":
        return Members(*(array[places] for array in self))

    @classmethod
    def gathered(cls, parts: Sequence["Members"], places: Any) -> "Members":
        return cls(*(gathered(arrays, places) for arrays in zip(*parts, strict=True)))

    def before_data(self) -> "Members":
        return self._replace(memories=np.full((len(self.models), MEMORY_WIDTH), np.nan))

    def follow(self, data: Data, visit: Callable[[Run], None]) -> None:
        """Advance the memories in place over `data`, and `visit` each block, on any thread."""

        def task(number: int) -> None:
            series = data.blocks[number]
            visit(self.taken(series).run(data, Block(data.batch, series)))

        threads.for_each(task, len(data.blocks))

    def run(self, data: Data, block: Block) -> Run:
        """The same for one block, whose series these are."""
        values, exposure = data.read(block, self.units)
        coefficients = self.estimates[:, : len(data.columns.design.names)]
        effects = data.effects(block, coefficients, exposure)
        return Run(block, values, effects, self.advance(data.kind, values, effects, block.offsets))

    def advance(
        self, kind: int, values: np.ndarray, effects: np.ndarray, offsets: np.ndarray
    ) -> np.ndarray:
        """The same for series laid end to end. Returns their trace."""
        trace, kernel = np.empty((TRACE_WIDTH, len(values))), forward.follow_kernel(kind == COUNT)
        kernel(kind, values, effects, offsets.astype(np.int64), self.models, self.memories, trace)
        return trace

    def skip(self, kind: int, steps: np.ndarray, value: float = np.nan) -> None:
        """Advance each series by its number of `steps`, which have no effects and hold `value`."""
        for start in range(0, min(int(steps.max(initial=0)), forward.LONGEST_GAP), 16):
            offsets = np.append(0, (steps - start).clip(0, 16).cumsum())
            effects = np.full(offsets[-1], float(kind != LOCATION))
            self.advance(kind, np.full(offsets[-1], value), effects, offsets)

    def through(self, data: Data) -> tuple[RecentErrors, np.ndarray, np.ndarray]:
        """Advance over `data`. Returns the latest errors, and each series' score and its steps."""
        batch, count = data.batch, len(self.models)
        n_periods = min(batch.n_periods, WINDOW)
        errors = np.full((n_periods, count), np.nan, np.float32)
        totals, n_scored = np.zeros(count), np.zeros(count, np.int64)
        behind = np.zeros(count, int) if batch.behind is None else batch.behind

        def visit(run: Run) -> None:
            block, series, seen = run.block, run.block.series, ~np.isnan(run.values)
            n_scored[series] = block.reduce(np.add, seen, 0)
            densities = np.where(seen, run.trace[forward.DENSITY], 0.0)
            totals[series] = block.reduce(np.add, densities, 0.0)
            rows = block.offsets[1:] + behind[series] - np.arange(n_periods, 0, -1)[:, None]
            exists = (rows >= block.offsets[:-1]) & (rows < block.offsets[1:])
            rows = rows[exists]
            surprise = run.values[rows] - run.trace[EXPECTED, rows]
            errors[:, series][exists] = surprise / np.sqrt(run.trace[VARIANCE, rows])

        self.follow(data, visit)
        return RecentErrors.of(errors), totals - n_scored * np.log(self.units[:, 1]), n_scored
