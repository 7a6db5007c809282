"""A lazy forecast, made of the forecasts of the columns."""

from collections.abc import Callable, Sequence
from functools import partial
from operator import methodcaller
from typing import Any

import dask.array as da
import numpy as np

from ..data import Batch
from ..results.forecast import Forecast
from .estimate import refuse_plot
from .graph import Chunks, Parts


def _from_source(ask: Callable[..., np.ndarray], listed: bool, forecast: Forecast) -> np.ndarray:
    found = forecast._compute(ask, forecast._source)
    return np.moveaxis(found, 0, -1) if listed else found


class _Columns:
    """The `Source` of the whole panel."""

    def __init__(self, forecasts: Parts, chunks: Chunks) -> None:
        self._forecasts, self._chunks = forecasts, chunks

    def _ask(self, name: str, listed: bool, *arguments: Any) -> Any:
        """A `listed` result has an axis in front, which is last while the chunks are joined."""
        parts = self._forecasts.map(partial(_from_source, methodcaller(name, *arguments), listed))
        array = parts.arrays(self._chunks, name)
        return da.moveaxis(array, -1, 0) if listed else array

    def mean(self) -> Any:
        return self._ask("mean", False)

    def moments(self) -> Any:
        return self._ask("moments", False)

    def quantiles(self, chances: Sequence[float]) -> Any:
        return self._ask("quantiles", True, chances)

    def paths(self) -> Any:
        return self._ask("paths", True)


def _placed(calendar: Any, forecast: Forecast) -> Forecast:
    """With the dates of the whole forecast, and with the random numbers of its own series."""
    forecast._batch = batch = forecast._batch.replaced(calendar=calendar)
    forecast._source.numbers = batch.numbers()  # type: ignore[attr-defined]
    return forecast


class LazyForecast(Forecast):
    """A `Forecast` whose results are lazy."""

    plot = refuse_plot

    def __init__(self, future: Batch, forecasts: Parts, series_chunks: Chunks) -> None:
        self._forecasts = forecasts.map(partial(_placed, future.calendar)).shared("forecast")
        source = _Columns(self._forecasts, ((future.grid.n_steps,), *series_chunks))
        super().__init__(future, source, forecasts.sample.level)

    def to_frame(self, *, quantile: Any = ()) -> Any:
        """A Dask DataFrame with a partition for each chunk of series."""
        return self._forecasts.map(methodcaller("to_frame", quantile=quantile)).frame()
