"""The data of an ETS call, as checked blocks of whole series."""

from typing import Any

import numpy as np

from ewfast_kernels.ets.forward import DENSITY, STANDARDIZED
from ewfast_kernels.families.base import LARGEST_ROOT

from ..core.blocks import Block
from ..data import Batch, unwrap
from ..support import checks

BLOCK_VALUES = 1 << 17


def read(y: Any, axis: Any) -> Batch:
    batch = unwrap(y, axis, False)
    for name in batch.implied():
        raise ValueError(f"y carries {name}, but ETS takes evenly spaced, equally weighted steps")
    return batch


def steps_reached(numbers: np.ndarray) -> np.ndarray:
    """The steps that lie before each period, and before the end."""
    return np.maximum.accumulate(np.append(0, numbers + 1))


class Series(Block):
    """A block with its `values`: one for each step of the season, if the batch numbers those."""

    _shown: np.ndarray | None = None  # the step that each row stands for, or −1

    def __init__(self, batch: Batch, series: slice, positive: bool = False) -> None:
        super().__init__(batch, series)
        self.rows = Block(batch, series)  # whose offsets stay those of the rows
        self.values = values = self.per_step(batch.values)[0]
        rule = f"it must be finite and within ±{LARGEST_ROOT}, or NaN if missing"
        bad = abs(values) > LARGEST_ROOT
        if positive and not bad.any():
            rule = "a multiplicative model needs positive data; choose an additive one, or 'auto'"
            bad = values <= 0
        if bad.any():
            raise self.bad_value(int(bad.argmax()), "y", values[bad.argmax()], rule)
        if batch.season_steps is not None:
            self._spread(batch.season_steps)

    def _spread(self, numbers: np.ndarray) -> None:
        """Put each row at its step. The second of two at one step is left out."""
        periods = np.arange(self.n_rows) - self.repeat(self.offsets[:-1])
        if self.grid.offsets is not None:
            periods += self.repeat(self.batch.first[self.series])  # type: ignore[attr-defined]
        reached = steps_reached(numbers)
        advances = np.diff(reached)[periods]
        ends = np.append(0, advances.cumsum())
        checks.fits_in_memory(40.0 * ends[-1], "y with its absent periods")
        shown = ends[1:] - (reached[1:] - numbers)[periods]
        self._shown = np.where(shown < self.repeat(ends[self.offsets[:-1]]), -1, shown)
        self._left_out, values = advances == 0, np.full(ends[-1], np.nan)
        values[shown[~self._left_out]] = self.values[~self._left_out]
        self.values, self.offsets = values, ends[self.offsets]

    def by_step(self, cells: np.ndarray) -> np.ndarray:
        """From values for each row, on a last axis, to those for each step. One without has 0."""
        if self._shown is None:
            return cells
        steps = np.zeros((*cells.shape[:-1], len(self.values)), cells.dtype)
        steps[..., self._shown[~self._left_out]] = cells[..., ~self._left_out]
        return steps

    def by_row(self, trace: np.ndarray) -> np.ndarray:
        """From a trace of the steps. A row that was left out has its twin's, but is not scored."""
        if self._shown is None:
            return trace
        trace = np.append(trace, np.full((1, trace.shape[1]), np.nan), axis=0)[self._shown]
        trace[np.ix_(self._left_out, [STANDARDIZED, DENSITY])] = np.nan
        return trace

    def spans(self) -> np.ndarray:
        """A row per series: its first observation in `values`, and the place after its last."""
        observed = np.flatnonzero(~np.isnan(self.values))
        before = observed.searchsorted(self.offsets)
        observed = np.append(observed, 0)
        spans = np.stack([observed[before[:-1]], observed[before[1:] - 1] + 1], axis=1)
        return spans * (np.diff(before) > 0)[:, None]
