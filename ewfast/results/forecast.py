"""A forecast, whatever model it comes from."""

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any, Generic

import numpy as np
from numpy.typing import ArrayLike

from ..data import Batch, unwrap
from ..plots.curves import (
    Chart,
    as_columns,
    charts_of,
    comparable,
    index_of,
    of_series,
    place_in,
    times_of,
)
from ..support import checks
from ..support.types import Frame, Levels, Y
from .source import Source
from .steps import draw

MOST_STEPS = 10**6
MOST_PATHS = 10**7
DEFAULT_PATHS = 2000


if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Forecast(Generic[Y]):
    """The law of the next steps. Results have the form of `y`, with the horizon in place of time.

    All is computed on first use, so a caller who takes only `mean` pays for no simulation.
    """

    def __init__(
        self, batch: Batch, source: Source, level: Levels, history: Batch | None = None
    ) -> None:
        """`batch` comes from `Batch.future`. The data in `history` are only for plots."""
        self._batch, self._history = batch, None if batch.is_part else history
        self.source = source  # the same law on plain arrays
        self.level = checks.levels(level)
        self._chances = [chance for each in self.level for chance in checks.tails(each)]
        self.horizon = batch.grid.n_steps

    def __repr__(self) -> str:
        return f"<Forecast of {self.horizon} steps, series of shape {self._batch.grid.shape}>"

    def _compute(self, function: Callable[..., np.ndarray], *arguments: Any) -> np.ndarray:
        with np.errstate(all="ignore"):  # limits on the edge of the mean space are infinite
            return function(*arguments).astype(self._batch.dtype, copy=False)

    @cached_property
    def _mean(self) -> np.ndarray:
        return self._compute(self.source.mean)

    @cached_property
    def _bounds(self) -> Any:
        return self._compute(self.source.bounds, self._chances) if self.level else ()

    @cached_property
    def mean(self) -> Y:
        """The mean of Y, at the future exposure."""
        return self._batch.wrap(self._mean)

    @cached_property
    def moments(self) -> Y:
        """The expected statistic E[h] per unit of size or, if cumulative, its running total."""
        return self._batch.wrap(self._compute(self.source.moments))

    @cached_property
    def covariance(self) -> Y:
        """For `multivariate_gaussian`, each step's covariance matrix."""
        return self._batch.wrap(self._compute(self.source.covariance))

    @cached_property
    def lower(self) -> dict[float, Y]:
        """The lower ends of the intervals, by level."""
        return dict(zip(self.level, map(self._batch.wrap, self._bounds[::2]), strict=True))

    @cached_property
    def upper(self) -> dict[float, Y]:
        """The upper ends of the intervals, by level."""
        return dict(zip(self.level, map(self._batch.wrap, self._bounds[1::2]), strict=True))

    def quantile(self, q: ArrayLike) -> Any:
        """The `q` quantile. For a sequence of probabilities, a list with one result for each."""
        chances = checks.probability(q, "q")
        if not chances.size:
            return []
        found = self._compute(self.source.quantiles, chances.ravel().tolist())
        return list(map(self._batch.wrap, found)) if chances.ndim else self._batch.wrap(found[0])

    def to_frame(self, *, quantile: ArrayLike = ()) -> Frame:
        """A long table: the series, the date, `mean`, then `lower_80`, `upper_80` and so on.

        If the steps have no dates, `horizon` counts them from 1. `quantile`, one probability or
        several, adds columns such as `quantile_0.98`.
        """
        names = [f"{side}_{each:g}" for each in self.level for side in ("lower", "upper")]
        bounds = dict(zip(names, self._bounds, strict=True))
        if chances := checks.probability(quantile, "quantile").ravel().tolist():
            found = self._compute(self.source.quantiles, chances)
            bounds |= {f"quantile_{q:g}": x for q, x in zip(chances, found, strict=True)}
        return self._batch.step_table({"mean": self._mean} | bounds)

    def plot(
        self, series: Any = None, *, y: Any = None, past: int | None = None, ax: Any = None
    ) -> "Figure":
        """Draw the mean in a fan of the intervals, after the latest data.

        Parameters
        ----------
        series, ax
            As for an estimate's `plot`.
        y
            The data to show. A forecast from a stream or a saved fit has none of its own.
        past
            How many steps of the data to show. By default five horizons, and at least 50.
        """
        batch, family, history = self._batch, self.source.family, self._history
        if y is not None:
            axis = None if batch.library else batch.axis
            history = unwrap(y, axis, family is not None and family.is_vector)
            history = history.with_components(batch.components) if batch.components else history
        n_past = max(5 * self.horizon, 50) if past is None else checks.whole(past, "past")

        def charts(number: int) -> list[Chart]:
            index = index_of(batch, number)
            path, *ends = (as_columns(x[index]) for x in (self._mean, *self._bounds))
            bands = dict(zip(self.level, zip(ends[::2], ends[1::2], strict=True), strict=True))
            times = times_of(batch, number, len(path), 1)
            data_times, data = times[:0], path[:0]
            if history is not None:
                place = place_in(history, batch, number)
                data = comparable(family, of_series(history, history.values, place))
                data_times = times_of(history, place, len(data))
                if batch.calendar is None or history.calendar is None:
                    data_times, times = np.arange(1 - len(data), 1), np.arange(1, len(path) + 1)
            recent = slice(max(len(data) - n_past, 0), None)
            shown = data_times[recent], data[recent]
            return charts_of(batch, number, family, shown, (times, path), bands)

        return draw(batch, charts, series, ax, ahead=True)

    @cached_property
    def paths(self) -> np.ndarray:
        """The simulated paths, as an array of shape (paths, horizon, *series, *components)."""
        return self._compute(self.source.paths)
