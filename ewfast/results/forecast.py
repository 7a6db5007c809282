"""A forecast, whatever model it comes from."""

from collections.abc import Callable, Sequence
from functools import cached_property
from importlib import import_module
from typing import Any, Protocol, TypedDict

import numpy as np

from ..data import Batch
from ..support import checks

MOST_STEPS = 10**6
MOST_PATHS = 10**7
DEFAULT_PATHS = 2000


class ForecastOptions(TypedDict, total=False):
    """See `Stream.forecast`."""

    level: Any
    cumulative: bool
    future_exposure: Any
    future_times: Any
    n_paths: int
    seed: int


class Source(Protocol):
    """What a forecast asks of a model. Arrays have the steps, the series, then any components."""

    def mean(self) -> np.ndarray: ...

    def moments(self) -> np.ndarray: ...

    def quantiles(self, chances: Sequence[float]) -> np.ndarray:
        """With one more axis in front, for the chances."""

    def paths(self) -> np.ndarray:
        """With one more axis in front, for the paths."""


def empirical_quantiles(paths: np.ndarray, chances: Sequence[float]) -> np.ndarray:
    """The smallest draws that at least these shares of draws do not exceed. It sorts `paths`."""
    count = paths.shape[-1]
    paths.sort(axis=-1)
    ranks = np.ceil(np.multiply(chances, count) - 1e-9).astype(int) - 1
    return paths[..., ranks.clip(0, count - 1)]


class Forecast:
    """The law of the next steps. Results have the form of `y`, with the horizon in place of time.

    All is computed on first use, so a caller who takes only `mean` pays for no simulation.
    """

    def __init__(
        self, batch: Batch, source: Source, level: Any, history: Batch | None = None
    ) -> None:
        """`batch` comes from `Batch.future`. The data in `history` are only for plots."""
        self._batch, self._source, self._history = batch, source, history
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
        return self._compute(self._source.mean)

    @cached_property
    def _bounds(self) -> Any:
        return self._compute(self._source.quantiles, self._chances) if self.level else ()

    @cached_property
    def mean(self) -> Any:
        """The mean of Y, at the future exposure."""
        return self._batch.wrap(self._mean)

    @cached_property
    def moments(self) -> Any:
        """The expected statistic E[h] of each single step, per unit of size. It is exact."""
        return self._batch.wrap(self._compute(self._source.moments))

    @cached_property
    def lower(self) -> dict[float, Any]:
        """The lower ends of the intervals, by level."""
        return dict(zip(self.level, map(self._batch.wrap, self._bounds[::2]), strict=True))

    @cached_property
    def upper(self) -> dict[float, Any]:
        """The upper ends of the intervals, by level."""
        return dict(zip(self.level, map(self._batch.wrap, self._bounds[1::2]), strict=True))

    def quantile(self, q: Any) -> Any:
        """The `q` quantile. For a sequence of probabilities, a list with one result for each."""
        chances = checks.probability(q, "q")
        if not chances.size:
            return []
        found = self._compute(self._source.quantiles, chances.ravel().tolist())
        return list(map(self._batch.wrap, found)) if chances.ndim else self._batch.wrap(found[0])

    def to_frame(self, *, quantile: Any = ()) -> Any:
        """A long table: the series, the date, `mean`, then `lower_80`, `upper_80` and so on.

        If the steps have no dates, `horizon` counts them from 1. `quantile`, one probability or
        several, adds columns such as `quantile_0.98`.
        """
        names = [f"{side}_{each:g}" for each in self.level for side in ("lower", "upper")]
        bounds = dict(zip(names, self._bounds, strict=True))
        if chances := checks.probability(quantile, "quantile").ravel().tolist():
            found = self._compute(self._source.quantiles, chances)
            bounds |= {f"quantile_{q:g}": x for q, x in zip(chances, found, strict=True)}
        return self._batch.step_table({"mean": self._mean} | bounds)

    def plot(self, *args: Any, **kwargs: Any) -> Any:
        """Draw a fan chart. See `ewfast.plots.plot_forecast`."""
        return import_module("ewfast.plots").plot_forecast(self, *args, **kwargs)

    @cached_property
    def paths(self) -> np.ndarray:
        """The simulated paths, as an array of shape (paths, horizon, *series, *components)."""
        return self._compute(self._source.paths)
