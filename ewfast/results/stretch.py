"""Data with their covariates, exposure and times, taken apart along time."""

from collections.abc import Iterator
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

from ..data import Aligned, Batch, Labels
from ..data.variable import Variable
from ..effects import Design
from ..effects.reading import read_variables
from ..support.types import Arrays

_PER_STEP = "exposure", "weights", "times"


def to_last_period(batch: Batch) -> Batch:
    """With missing steps after each series' end. A fit would add them to any part, whose
    covariates would then no longer line up.
    """
    if batch.grid.offsets is None:
        return batch
    return batch.replaced(absent=getattr(batch, "absent", None) or "missing").to_end()


class Stretch:
    """A batch and the keywords of a verb. Those that are per step are matched to it only once."""

    def __init__(self, batch: Batch, options: Arrays, design: Design | None) -> None:
        """`design` tells which columns of `x` to read, and which are text. By default, `x` does."""
        self.batch, self.options = batch, {k: x for k, x in options.items() if x is not None}
        self.options.pop("axis", None)
        given = [name for name in _PER_STEP if name in self.options]
        self.arrays = {name: batch.per_step(self.options.pop(name), name) for name in given}
        self.variables: dict[Any, Variable] = {}
        if "x" in self.options:
            wanted = design.wanted if design and design.covariates else None
            self.variables = read_variables(self.options.pop("x"), batch, wanted)[0]

    def _keywords(self, take: Any, periods: slice) -> Arrays:
        found = self.options | {name: Aligned(take(x)) for name, x in self.arrays.items()}
        own = {
            name: Variable(values[periods] if is_shared else take(values), levels, is_shared)
            for name, (values, levels, is_shared) in self.variables.items()
        }
        return found | ({"x": own} if own else {})

    def part(self, start: int, stop: int) -> tuple[Batch, Arrays]:
        """The batch and the keywords of the periods from `start` to before `stop`."""

        def take(array: np.ndarray) -> np.ndarray:
            return self.batch.cut(Aligned(array), "", stop, start).array

        return self.batch.steps(stop, start), self._keywords(take, slice(start, stop))

    def steps(self, known: Labels | None) -> Iterator[tuple[Batch, Arrays, Any]]:
        """Likewise for a step at a time, with its place in the batch's values.

        For a long table, see `single_steps`. Of rows that share a time, only the first is given.
        """
        batch: Any = self.batch
        if batch.grid.offsets is not None:
            single_steps = import_module("..data.stepping", __package__).single_steps
            for period, (step, rows) in enumerate(single_steps(batch, known)):
                yield step, self._keywords(partial(self._at, rows), slice(period, period + 1)), rows
            return
        times = batch.calendar.times if batch.calendar else np.arange(batch.n_periods)
        for period in np.unique(np.maximum.accumulate(times), return_index=True)[1].tolist():
            yield *self.part(period, period + 1), slice(period, period + 1)

    def _at(self, rows: np.ndarray, array: np.ndarray) -> np.ndarray:
        return array[rows] if len(array) == len(self.batch.values) else array
