"""Results for a panel whose series have several kinds of model, from each kind's own."""

from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np

from ..data import Batch
from ..data.subset import Subset
from ..support.types import Y
from .recent import RecentErrors
from .source import Source
from .steps import Column, Steps


def merged(series: Sequence[np.ndarray], arrays: Sequence[Any], axis: int = 0) -> np.ndarray:
    """Each array has these series on its `axis`. One that is None leaves them blank."""
    known = [array for array in arrays if array is not None]
    shape, dtype = list(known[0].shape), np.result_type(*known)
    shape[axis] = sum(map(len, series))
    whole = np.full(shape, np.nan if dtype.kind == "f" else dtype.type(), dtype)
    for own, array in zip(series, arrays, strict=True):
        if array is not None:
            whole.swapaxes(0, axis)[own] = array.swapaxes(0, axis)
    return whole


def by_step(subsets: Sequence[Subset], arrays: Sequence[np.ndarray]) -> np.ndarray:
    """The same for results per step, which come back with one cell."""
    whole = subsets[0].whole.empty(1, np.result_type(*arrays))
    for subset, array in zip(subsets, arrays, strict=True):
        if len(subset.series):
            subset.put(array.reshape(subset.batch.values.shape[:-1]), whole[..., 0])
    return whole


class JoinedSteps(Steps[Y]):
    """What every kind of model knows of each step. Results have the shape and labels of `y`."""

    mean = Column()
    """The mean of Y, with its seasons and covariates."""
    level = Column()
    """Of a filter: the mean without them or, for returns, the variance."""

    def _refuse(self, *arguments: Any, **options: Any) -> NoReturn:
        raise ValueError(
            "the series have several kinds of model, which share no law of a past step; ask one of "
            "the fit's `fits`, or fit again with a family or 'counts'"
        )

    quantile = cdf = sf = _refuse


class JoinedSource(Source):
    """Each source answers for its `series`. Paths and totals draw on them all."""

    def __init__(
        self, batch: Batch, series: Sequence[np.ndarray], sources: Sequence[Source]
    ) -> None:
        first, order = sources[0], np.argsort(np.concatenate(series))
        errors = RecentErrors.gathered([source.errors for source in sources], order)
        super().__init__(batch, first.cumulative, first.n_paths, first.seed, errors)
        self._series, self._sources = series, sources

    def _joined(self, arrays: Sequence[np.ndarray]) -> np.ndarray:
        whole = merged(self._series, arrays, -1)
        return whole.reshape((*whole.shape[:-1], *self.batch.grid.shape))

    def _asked(self, question: Callable[[Source], np.ndarray]) -> np.ndarray:
        return self._joined([question(source) for source in self._sources])

    def step_means(self) -> np.ndarray:
        return self._asked(lambda source: source.step_means())

    def moments(self) -> np.ndarray:
        return self._asked(lambda source: source.moments())

    def variance(self) -> np.ndarray:
        return self._asked(lambda source: source.variance())

    def quantiles(self, chances: Sequence[float]) -> np.ndarray:
        return self._asked(lambda source: source.quantiles(chances))

    def widened(self, ends: np.ndarray) -> np.ndarray:
        flat = ends.reshape(len(ends), self.horizon, self.n_series)
        pairs = zip(self._series, self._sources, strict=True)
        return self._joined([source.widened(flat[..., own]) for own, source in pairs])

    def shortfall(self, chance: float) -> np.ndarray:
        return self._asked(lambda source: source.shortfall(chance))

    def log_densities(self, actual: np.ndarray) -> np.ndarray:
        flat = actual.reshape(self.horizon, self.n_series, 1)
        pairs = zip(self._series, self._sources, strict=True)
        return self._joined([source.log_densities(flat[:, own]) for own, source in pairs])

    def draw(self, series: np.ndarray, keys: np.ndarray) -> np.ndarray:
        paths = np.empty((self.horizon, len(series), self.n_paths))
        for own, source in zip(self._series, self._sources, strict=True):
            places = own.searchsorted(series)
            if (mine := own.searchsorted(series, "right") > places).any():
                paths[:, mine] = source.draw(places[mine], keys[mine])
        return paths
