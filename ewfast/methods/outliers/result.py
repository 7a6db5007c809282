"""The result of `Model.outliers`."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from ewfast_kernels.outliers import search
from ewfast_kernels.outliers.filters import KINDS
from ewfast_kernels.outliers.selection import FINISHED

from ...core.status import WORDS, Status
from ...model.model import Model
from ...plots.curves import Chart
from ...results.steps import Steps
from ...support.types import Frame, Y
from .findings import Findings

_SHOWN = 10  # outliers, in a repr


class Listing(Steps[Y]):
    """A list of outliers, and the data without them."""

    position: np.ndarray

    def __len__(self) -> int:
        return len(self.position)

    @cached_property
    def cleaned(self) -> Y:
        return self._batch.wrap(self._columns["cleaned"].astype(self._batch.dtype, copy=False))

    def _shown(self, title: str, line: Callable[[int], str]) -> str:
        """A repr, with a `line` for each of the first outliers."""
        lines: list[str] = [line(k) for k in range(min(len(self), _SHOWN))]
        lines += ["..."] * (len(self) > _SHOWN)
        return "\n  ".join([f"<Outliers: {len(self):,} found{title}>", *lines])

    def _series_keys(self, series: np.ndarray) -> dict[Any, Any]:
        return {name: column[series] for name, column in self._batch.series_columns().items()}

    def _time_key(self, periods: np.ndarray) -> dict[Any, Any]:
        """Empty for data whose steps have no labels."""
        has_times = self._batch.calendar is not None or self._batch.library in ("pandas", "xarray")
        return dict([self._batch.time_column(periods)]) if has_times else {}


class Outliers(Listing[Y]):
    """The outliers of every series. `len` counts them, `to_frame` lists them and `plot` marks them.

    Attributes
    ----------
    series, position, kind, size, t_value
        One entry per outlier, in order of series (numbered in C order) and then position. A size
        is in the units of the family's statistic, per unit of exposure.
    cleaned
        `y` without them. The steps before a level shift are moved to the level after it, so that a
        forecast starts from where the series now is.
    model
        The model of `cleaned`.
    status
        Per series: "converged", or why it was left as it is. docs/outliers.md lists the words.
    count, complete
        Per series: the number listed, and whether `cleaned` is free of all that were found.
    """

    def __init__(self, found: Findings, status: np.ndarray, model: Model) -> None:
        batch, table, count = found.data.batch, found.table, found.count
        super().__init__(batch, {"cleaned": found.cleaned[..., 0]})
        self.model, self._status = model, status
        self.series, self.position = found.series, table[:, search.POSITION].astype(np.int64)
        self.kind = np.array(KINDS)[table[:, search.KIND].astype(np.intp)]
        self.size, self.t_value = table[:, search.EFFECT], table[:, search.T_VALUE]
        nothing_to_do = np.isin(status, WORDS[[Status.CONSTANT, Status.TOO_SHORT, Status.EMPTY]])
        finished = (status == WORDS[Status.CONVERGED]) & (found.reports[:, search.END] == FINISHED)
        self.status, self.count, self.complete = (
            batch.wrap_series(x.reshape(batch.grid.shape))
            for x in (status.copy(), count, finished | nothing_to_do)
        )

    def __repr__(self) -> str:
        words, counts = np.unique(self._status, return_counts=True)
        left = ", ".join(
            f"{n:,} {word}"
            for word, n in zip(words, counts, strict=True)
            if word != WORDS[Status.CONVERGED]
        )
        return self._shown(left and f"; series left as they are: {left}", self._line)

    def _line(self, k: int) -> str:
        where = self._batch.describe(self.series[k], self.position[k])
        return f"{where}: {self.kind[k]} of {self.size[k]:.5g}, t = {self.t_value[k]:.2f}"

    def to_frame(self) -> Frame:
        """A row per outlier: its series, time, position, kind, size and t value."""
        batch = self._batch
        first = batch.first[self.series] if hasattr(batch, "first") else 0
        keys = self._series_keys(self.series) | self._time_key(first + self.position)
        names = "position", "kind", "size", "t_value"
        return batch.table(keys, {name: getattr(self, name) for name in names})

    def _charts(self, number: int) -> list[Chart]:
        (chart,) = super()._charts(number)
        (curve,), own, status = chart.curves, self.series == number, self._status[number]
        places = {kind: self.position[own & (self.kind == kind)] for kind in KINDS}
        marks = [(k, curve.times[at], curve.data[at]) for k, at in places.items() if len(at)]
        note = "" if status == WORDS[Status.CONVERGED] else f"({status}: left as it is)"
        return [chart._replace(title=f"{chart.title} {note}".strip(), marks=marks)]
