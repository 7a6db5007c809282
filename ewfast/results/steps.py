"""What every result per step shares: the form of y, a table and a picture."""

from collections.abc import Callable, Mapping
from importlib import import_module
from typing import TYPE_CHECKING, Any, Generic

import numpy as np

from ..data import Batch
from ..plots.curves import Chart, Curve, chosen_series, of_series, times_of, title_of
from ..support.types import Frame, Y

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Steps(Generic[Y]):
    """Results for every step of every series, in the shape and with the labels of `y`."""

    def __init__(self, batch: Batch, columns: Mapping[str, np.ndarray]) -> None:
        """`columns` are in the batch's inner form, with no axis of cells."""
        self._batch, self._columns = batch, columns

    def __repr__(self) -> str:
        grid = self._batch.grid
        return f"<{type(self).__name__}: {grid.n_steps} steps, series of shape {grid.shape}>"

    def to_frame(self) -> Frame:
        """A long table: the series, the time, then the results."""
        return self._batch.step_table(self._columns)

    def plot(self, series: Any = None, *, ax: Any = None) -> "Figure":
        """Draw the data and the results.

        Parameters
        ----------
        series
            A label or a list of them; positions if `y` has no labels. By default the first few.
        ax
            One axes to draw everything on, or a sequence of them. By default a new figure's.
        """
        return draw(self._batch, self._charts, series, ax)

    def _charts(self, number: int) -> list[Chart]:
        """By default the data under the first result, and every other on its own axes."""
        return self._stacked(number, self._columns)

    def _stacked(
        self, number: int, paths: Mapping[str, np.ndarray], data: Any = None, bands: Any = None
    ) -> list[Chart]:
        """A chart for each path. The first also shows `data`, by default y, and `bands`."""
        batch, charts = self._batch, list[Chart]()
        shown = of_series(batch, batch.values if data is None else data, number)[:, 0]
        times, title = times_of(batch, number, len(shown)), title_of(batch, number)
        for name, path in paths.items():
            own = of_series(batch, path[..., None], number)[:, 0]
            drawn = name.removeprefix("data and ")
            curve = Curve(drawn, "mean", times[: len(shown)], shown, times, own, bands or {})
            charts.append(Chart(title, [curve], name))
            shown, title, bands = shown[:0], "", None
        return charts


class Column:
    """An attribute of a `Steps` that shows its column of the same name, from its first use."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, steps: Steps[Y], owner: type) -> Y:
        if steps is None:
            return self
        if self._name not in steps._columns:
            raise AttributeError(f"this result has no {self._name}")
        vars(steps)[self._name] = found = steps._batch.wrap(steps._columns[self._name])
        return found


def draw(
    batch: Batch, charts_of: Callable[[int], list[Chart]], series: Any, ax: Any, ahead: bool = False
) -> "Figure":
    """Draw the charts of the chosen series. If none are, as many as fill about four axes."""
    drawing, chosen = import_module("ewfast.plots.drawing"), chosen_series(batch, series)
    charts = charts_of(chosen[0])
    if series is None and charts[0].label:
        chosen = chosen[: max(len(chosen) // len(charts), 1)]
    charts += [chart for number in chosen[1:] for chart in charts_of(number)]
    return drawing.figure_of(charts, ax, batch, len(chosen) if series is None else None, ahead)
