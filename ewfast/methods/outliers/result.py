"""The result of `Model.outliers`."""

from functools import cached_property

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


class Outliers(Steps[Y]):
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

    def __len__(self) -> int:
        return len(self.series)

    def __repr__(self) -> str:
        words, counts = np.unique(self._status, return_counts=True)
        left = ", ".join(
            f"{n:,} {word}"
            for word, n in zip(words, counts, strict=True)
            if word != WORDS[Status.CONVERGED]
        )
        title = f"<Outliers: {len(self):,} found{left and '; series left as they are: ' + left}>"
        lines: list[str] = [
            f"  {self._batch.describe(self.series[k], self.position[k])}: {self.kind[k]} of "
            f"{self.size[k]:.5g}, t = {self.t_value[k]:.2f}"
            for k in range(min(len(self), 10))
        ]
        return "\n".join([title, *lines, *["  ..."] * (len(self) > 10)])

    @cached_property
    def cleaned(self) -> Y:
        return self._batch.wrap(self._columns["cleaned"].astype(self._batch.dtype, copy=False))

    def to_frame(self) -> Frame:
        """A row per outlier: its series, time, position, kind, size and t value."""
        batch = self._batch
        first = batch.first[self.series] if hasattr(batch, "first") else 0
        keys = {name: column[self.series] for name, column in batch.series_columns().items()}
        if batch.calendar is not None or batch.library in ("pandas", "xarray"):
            keys.update([batch.time_column(first + self.position)])
        names = "position", "kind", "size", "t_value"
        return batch.table(keys, {name: getattr(self, name) for name in names})

    def _charts(self, number: int) -> list[Chart]:
        (chart,) = super()._charts(number)
        (curve,), own, status = chart.curves, self.series == number, self._status[number]
        places = {kind: self.position[own & (self.kind == kind)] for kind in KINDS}
        marks = [(k, curve.times[at], curve.data[at]) for k, at in places.items() if len(at)]
        note = "" if status == WORDS[Status.CONVERGED] else f"({status}: left as it is)"
        return [chart._replace(title=f"{chart.title} {note}".strip(), marks=marks)]
