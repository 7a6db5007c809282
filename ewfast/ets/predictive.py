"""The law of the steps after a fit: the source of its `Forecast`."""

import math
import statistics
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ewfast_kernels import threads
from ewfast_kernels.ets import forward
from ewfast_kernels.ets.forward import Mixtures
from ewfast_kernels.ets.moments import moments, normal_quantiles
from ewfast_kernels.ets.recursion import Cycles
from ewfast_kernels.ets.vectors import matrix
from ewfast_kernels.simd import LANES

from ..data import Batch
from ..model.simulation import seed_cell
from ..results.forecast import empirical_quantiles
from ..support import checks
from .blocks import BLOCK_VALUES


def taken(models: Mixtures, series: slice | np.ndarray) -> Mixtures:
    return Mixtures(*(part[series] for part in models))


def _standard_score(chance: float) -> float:
    return statistics.NormalDist().inv_cdf(chance) if 0 < chance < 1 else (chance - 0.5) * np.inf


class Predictive:
    """For quantiles every series uses the same random numbers, so its panel does not matter.

    In `paths` each has its own.
    """

    family: Any = None

    def __init__(
        self,
        cycles: Cycles,
        models: Mixtures,
        batch: Batch,
        cumulative: bool,
        analytic: bool,
        n_paths: int,
        seed: int | None,
        steps: np.ndarray | None = None,
    ) -> None:
        """`steps` has each series' step at each date, where the clock skips or repeats some."""
        self._steps = steps
        self._n_steps = batch.grid.n_steps if steps is None else int(steps.max(initial=0)) + 1
        self._cycles, self._models, self._batch, self._grid = cycles, models, batch, batch.grid
        self._cumulative, self._analytic, self._n_paths = cumulative, analytic, n_paths
        self._seed = seed_cell(seed)[0]

    def mean(self) -> np.ndarray:
        return self._mean(self._cumulative)

    def moments(self) -> np.ndarray:
        return self._mean(False)

    def _mean(self, cumulative: bool) -> np.ndarray:
        def of_block(series: slice, out: np.ndarray) -> None:
            weights = self._models.weights[series, None]
            out[0] = (self._moments(series, cumulative)[0] * weights).sum(axis=-1)

        return self._gather(1, self._models.weights.shape[1], of_block)[0]

    def quantiles(self, chances: Sequence[float]) -> np.ndarray:
        per_draw = max(BLOCK_VALUES // (self._grid.n_steps * self._n_paths), 1)

        def of_block(series: slice, out: np.ndarray) -> None:
            models = taken(self._models, series)
            means, spreads = self._moments(series, self._cumulative)
            for chance, plane in zip(chances, out, strict=True):
                normal_quantiles(models.weights, means, spreads, _standard_score(chance), plane)
            unknown = np.isnan(spreads).any(axis=-1) | (not self._analytic)
            needy = np.flatnonzero(unknown.any(axis=1) & ~np.isnan(models.sigmas[:, 0]))
            for first in range(0, len(needy), per_draw):
                some = needy[first : first + per_draw]
                paths = self._draw(series.start + some, np.zeros_like(some))
                drawn = np.moveaxis(empirical_quantiles(paths, chances), -1, 0)
                out[:, some] = np.where(unknown[some], drawn, out[:, some])

        # Blocks are small enough to share out, should every series need simulating.
        size = max(self._models.weights.shape[1], self._n_paths // 64)
        return self._gather(len(chances), size, of_block)

    def compared(self, actual: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """By the Gaussian with the mean and central spread: exact for the additive models."""
        low, high = self.quantiles([statistics.NormalDist().cdf(z) for z in (-1, 1)])
        y, scale = actual[..., 0], (high - low) / 2
        return y, y, -0.5 * ((y - self.mean()) / scale) ** 2 - np.log(scale * math.sqrt(math.tau))

    def paths(self) -> np.ndarray:
        numbers = self._batch.numbers()

        def of_block(series: slice, out: np.ndarray) -> None:
            out[:] = np.moveaxis(self._draw(series, numbers[series]), -1, 0)

        return self._gather(self._n_paths, self._n_paths, of_block)

    def _moments(self, series: slice, cumulative: bool) -> np.ndarray:
        models = taken(self._models, series)
        n_series, n_members = models.weights.shape
        found = np.empty((2, n_series, self._n_steps, n_members))
        moments(self._cycles, models, cumulative and self._steps is None, *found)
        if self._steps is not None:
            found = np.take_along_axis(found, self._steps[None, series, :, None], axis=2)
            if cumulative:  # the spread of a total of chosen steps is left to simulation
                found[0], found[1] = found[0].cumsum(axis=1), np.nan
        return found

    def _draw(self, series: slice | np.ndarray, numbers: np.ndarray) -> np.ndarray:
        checks.fits_in_memory(8 * self._n_steps * self._n_paths, "the paths")
        models = taken(self._models, series)
        paths = np.empty((len(numbers), self._n_steps, self._n_paths))
        scratch = matrix(3, max(self._n_paths, LANES * models.rows.shape[-1]))
        forward.simulate(self._cycles, models, self._seed, numbers, scratch, paths)
        if self._steps is not None:
            paths = np.take_along_axis(paths, self._steps[series, :, None], axis=1)
        return np.cumsum(paths, axis=1, out=paths) if self._cumulative else paths

    def _gather(
        self, count: int, size: int, of_block: Callable[[slice, np.ndarray], None]
    ) -> np.ndarray:
        """`count` results per step, from blocks whose work takes `size` values per step."""
        horizon, n_series = self._grid.n_steps, len(self._models.gaps)
        checks.fits_in_memory(8 * count * horizon * n_series, "the forecast")
        result, block = (
            np.empty((count, n_series, horizon)),
            max(BLOCK_VALUES // (horizon * size), 1),
        )

        def task(number: int) -> None:
            series = slice(number * block, min((number + 1) * block, n_series))
            with np.errstate(all="ignore"):  # a growth rate can overflow, far ahead
                of_block(series, result[:, series])

        threads.for_each(task, -(-n_series // block))
        return result.swapaxes(1, 2).reshape(count, horizon, *self._grid.shape)
