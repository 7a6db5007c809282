"""The result of `Model.outliers` across series."""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ewfast_kernels.outliers.filters import KINDS

from ...data import Batch
from ...model.model import Model
from ...plots.curves import Chart, charts_of, of_series, times_of
from ...support.types import Frame, Y
from .members import SHARED, Shock
from .result import Listing


class Found(NamedTuple):
    """In one panel. A shock's `member` counts among those that were `searched`."""

    shocks: list[Shock]
    sizes: np.ndarray  # by shock and member; NaN where it has none
    searched: np.ndarray
    status: str
    complete: bool


class SharedOutliers(Listing[Y]):
    """The outliers of a panel, or of each vector series. `len` counts them.

    Attributes
    ----------
    position, kind, t_value, shared
        One entry per outlier, in order of position. The t value is that of the projection in
        which it was found. One that is not `shared` is in a single series or component.
    series
        The number of the series that has it, or −1 if the series of a panel share it.
    size
        A row per outlier, with its size in each series or component, or 0 where it has none.
    cleaned
        `y` without them. The steps before a level shift are moved to the level after it.
    model
        The model of `cleaned`.
    status, count, complete
        As in `Outliers`, but for a panel of `gaussian_mean` there is one of each.
    """

    def __init__(
        self,
        batch: Batch,
        cleaned: np.ndarray,
        panels: list[Found],
        is_vector: bool,
        given: Model,
        fit: Callable[[], Model],
    ) -> None:
        super().__init__(batch, {"cleaned": cleaned if is_vector else cleaned[..., 0]})
        self._is_vector = is_vector
        self._given, self._fit = given, fit
        shocks: list[Shock] = [shock for found in panels for shock in found.shocks]
        self.position = np.array([shock.position for shock in shocks], np.int64)
        self.kind = np.array(KINDS)[np.array([shock.kind for shock in shocks], np.intp)]
        self.t_value = np.array([shock.t_value for shock in shocks], np.float64)
        self.shared = np.array([shock.member == SHARED for shock in shocks], bool)

        # An effect is an outlier's number, a member that it hits, and its size there.
        counts = np.array([len(found.shocks) for found in panels], np.int64)
        effects = [(np.empty(0, np.intp), np.empty(0, np.intp), np.empty(0))]
        for first, found in zip(counts.cumsum() - counts, panels, strict=True):
            numbers, members = hit = np.nonzero(~np.isnan(found.sizes))
            effects.append((first + numbers, found.searched[members], found.sizes[hit]))
        self._effects = tuple(map(np.concatenate, zip(*effects, strict=True)))
        self.series = np.repeat(np.arange(len(panels)), counts)
        if not is_vector:
            owners = np.array([shock.member for shock in shocks], np.intp)
            self.series = np.where(self.shared, SHARED, panels[0].searched[owners])
        self._words = [found.status for found in panels]
        self.status, self.count, self.complete = (
            batch.wrap_series(np.reshape(x, batch.grid.shape)) if is_vector else x[0]
            for x in (np.array(self._words), counts, np.array([x.complete for x in panels]))
        )

    def __repr__(self) -> str:
        left = ", ".join(sorted(set(self._words) - {"converged"}))
        title = f", {self.shared.sum():,} of them shared" + (left and f"; left as it is: {left}")
        return self._shown(title, self._line)

    def _line(self, k: int) -> str:
        at, calendar = self.position[k], self._batch.calendar
        where = f"position {at}" + (f" ({calendar.show(at)})" if calendar else "")
        if self.series[k] != SHARED and self._batch.grid.shape:
            where = f"series {self._batch.place(self.series[k], 0)[0]!r}, {where}"
        kind = "shared " * bool(self.shared[k]) + self.kind[k]
        return f"{where}: {kind}, t = {self.t_value[k]:.2f}"

    @cached_property
    def size(self) -> np.ndarray:
        batch, (numbers, members, sizes) = self._batch, self._effects
        width = batch.values.shape[-1] if self._is_vector else int(np.prod(batch.grid.shape))
        table = np.zeros((len(self), width))
        table[numbers, members] = sizes
        return batch.named_cells(table, 1)[0] if self._is_vector else table

    @cached_property
    def model(self) -> Model:
        return self._fit() if len(self) else self._given

    def to_frame(self) -> Frame:
        """A row for each outlier and each series or component that it hits, with its size there."""
        batch, (numbers, members, sizes) = self._batch, self._effects
        keys = self._series_keys(self.series[numbers] if self._is_vector else members)
        if self._is_vector:
            names = batch.components
            keys["component"] = np.array(list(map(str, names.keys)))[members] if names else members
        keys |= self._time_key(self.position[numbers])
        own = {name: getattr(self, name)[numbers] for name in ("position", "kind", "shared")}
        return batch.table(keys, own | {"size": sizes, "t_value": self.t_value[numbers]})

    def _charts(self, number: int) -> list[Chart]:
        batch, (numbers, members, _) = self._batch, self._effects
        cleaned = self._columns["cleaned"].reshape(batch.values.shape)
        y, cleaned = (of_series(batch, x, number) for x in (batch.values, cleaned))
        times, charts = times_of(batch, number, len(y)), []
        for k, chart in enumerate(charts_of(batch, number, None, (times, y), (times, cleaned), {})):
            own = (members == k) & (self.series[numbers] == number)
            hits = numbers[own if self._is_vector else members == number]
            steps = self.position[hits] - batch.period_of(number, 0)
            places = {kind: steps[self.kind[hits] == kind] for kind in KINDS}
            marks = [(kind, times[at], y[at, k]) for kind, at in places.items() if len(at)]
            curves = [chart.curves[0]._replace(name="cleaned")]
            charts.append(chart._replace(curves=curves, marks=marks))
        return charts
