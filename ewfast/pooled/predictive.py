"""The forecast of a `PooledFit`: means from the recursion, and paths for the rest."""

from functools import cached_property
from typing import Any

import numpy as np

from ewfast_kernels.pooled import forward
from ewfast_kernels.pooled.laws import COUNT, LOCATION, RETURN
from ewfast_kernels.simd import LANES

from ..core.blocks import Block
from ..families import Family
from ..results.recent import RecentErrors
from ..results.source import Source, apart, log_mean_exp
from .members import Members
from .series import Data, outside


class Predictive(Source):
    def __init__(
        self,
        data: Data,
        members: Members,
        family: Family,
        cumulative: bool,
        n_paths: int,
        seed: float,
        errors: RecentErrors,
    ) -> None:
        super().__init__(data.batch, cumulative, n_paths, seed, errors)
        self.family, self._kind, self._members = family, data.kind, members
        self._skips_negative = data.skips_negative
        self._effects = np.empty((self.n_series, self.horizon))
        for series in data.blocks:
            block = Block(data.batch, series)
            coefficients = members.estimates[series, : len(data.columns.design.names)]
            effects = data.effects(block, coefficients, data.read(block)[1])
            self._effects[series] = effects.reshape(-1, self.horizon)

    def _by_step(self, rows: np.ndarray) -> np.ndarray:
        return rows.reshape(self.n_series, self.horizon).T.reshape(
            self.horizon, *self.batch.grid.shape
        )

    @cached_property
    def _expected(self) -> np.ndarray:
        """The mean of Y and of its statistic. A step ahead is one after so many missing steps."""
        own, effects = self._members, self._effects.ravel()
        own = own._replace(memories=own.memories.copy())
        offsets = self.horizon * np.arange(self.n_series + 1)
        trace = own.advance(self._kind, np.full(len(effects), np.nan), effects, offsets)
        statistic = forward.VARIANCE if self._kind == RETURN else forward.EXPECTED
        found = trace[[forward.EXPECTED, statistic]].reshape(2, self.n_series, self.horizon)
        found[abs(found) < 1e-90] = 0.0  # the kernels' stand-in for an exposure of 0
        return own.units[:, :1] + own.units[:, 1:] * found

    def step_means(self) -> np.ndarray:
        return self._by_step(self._expected[0])

    def moments(self) -> np.ndarray:
        return self.running(self._by_step(self._expected[1]))

    def variance(self) -> np.ndarray:
        return self.moments() if self._kind == RETURN else super().variance()

    def _simulated(self, series: np.ndarray, keys: np.ndarray, actual: Any = None) -> np.ndarray:
        own, effects = self._members.taken(series), self._effects[series]
        kernel = forward.paths_kernel(self._kind == COUNT, actual is not None)
        out = np.empty((self.horizon, len(series), self.n_paths - self.n_paths % -LANES))
        inputs = keys.astype(np.float64), effects, own.models, own.memories
        kernel(self._kind, self.seed, *inputs, effects if actual is None else actual[series], out)
        return out[..., : self.n_paths]

    def draw(self, series: np.ndarray, keys: np.ndarray) -> np.ndarray:
        paths, units = self._simulated(series, keys), self._members.units[series]
        return units[:, :1] + units[:, 1:] * paths if self._kind == LOCATION else paths

    def widened(self, ends: np.ndarray) -> np.ndarray:
        return apart(ends, self._by_step(self._effects) > 0) if self._kind == COUNT else ends

    def compared(self, actual: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        y, densities = actual[..., 0], self.log_densities(actual)
        return y, y**2 if self._kind == RETURN else y, densities

    def log_densities(self, actual: np.ndarray) -> np.ndarray:
        """Each is the mean over paths of the density that the path had for that step."""
        centre, scale = self._members.units.T[..., None]
        y = np.ascontiguousarray((actual.reshape(self.horizon, -1).T - centre) / scale)
        possible = ~outside(self._kind, actual[..., 0])

        def of_block(series: np.ndarray) -> np.ndarray:
            return log_mean_exp(self._simulated(series, 0 * series, y)) - np.log(scale[series])

        scores = np.where(np.isnan(actual[..., 0]), np.nan, self.gather(1, of_block)[0])
        return np.where(possible, scores, np.nan if self._skips_negative else -np.inf)
