"""The law of the steps after a fit: the source of its `Forecast`."""

import copy
import statistics
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ewfast_kernels import threads
from ewfast_kernels.ets import forward, laws
from ewfast_kernels.ets.mixtures import Mixtures
from ewfast_kernels.ets.moments import N_CELLS, step_laws
from ewfast_kernels.ets.recursion import Cycles
from ewfast_kernels.ets.vectors import matrix
from ewfast_kernels.simd import LANES

from ..data import Batch
from ..model.simulation import seed_cell
from ..results.forecast import check_tails, empirical_quantiles
from ..support import checks
from .blocks import BLOCK_VALUES

NO_TABLE = np.empty((0, 0, 0))  # in place of the floor's, where only means are wanted
_NEGLIGIBLE = 0.2  # members whose law is unknown may weigh this share of the tail in question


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
        def of_block(series: slice, out: np.ndarray) -> None:
            means = self._laws(series, False, NO_TABLE)[0][..., laws.MEAN]
            out[0] = (means * self._models.weights[series, None]).sum(axis=-1)

        mean = self._gather(1, self._models.weights.shape[1], of_block)[0]
        return mean.cumsum(axis=0) if self._cumulative else mean

    def moments(self) -> np.ndarray:
        return self.mean()

    def quantiles(self, chances: Sequence[float]) -> np.ndarray:
        tails = np.minimum(chances, np.subtract(1, chances))[:, None, None]

        def of_block(series: slice, out: np.ndarray) -> None:
            found, unknown = self._laws(series, self._cumulative, laws.floor_table())
            for chance, plane in zip(chances, out, strict=True):
                laws.quantiles(self._models.weights[series], found, _standard_score(chance), plane)
            wanted = (unknown > _NEGLIGIBLE * tails) | (not self._analytic)
            wanted &= tails > 0  # the ends of the support are known
            for some in self._groups(series, np.logical_or.reduce(wanted)):
                asked = np.flatnonzero(wanted[:, some].any(axis=(1, 2)))
                check_tails(own := [chances[k] for k in asked.tolist()], self._n_paths)
                paths = self._draw(series.start + some, np.zeros_like(some))
                drawn, cells = empirical_quantiles(paths, own), (asked[:, None], some)
                out[cells] = np.where(wanted[cells], np.moveaxis(drawn, -1, 0), out[cells])

        return self._gather(len(chances), self._shared_size(), of_block)

    bounds = quantiles

    def compared(self, actual: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """As in a fit's `score`, a negative value is scored by the law without a floor."""
        y, floored = actual[..., 0], self._models.floored
        scores = self._log_scores(y)
        if (below := (y < 0) & floored.reshape(self._grid.shape)).any():
            lifted = copy.copy(self)
            lifted._models = self._models._replace(floored=np.zeros_like(floored))
            scores = np.where(below, lifted._log_scores(y), scores)
        return y, y, scores

    def _log_scores(self, y: np.ndarray) -> np.ndarray:
        """Where only paths can tell a step's law, it is the mixture of its laws given each."""
        values = np.ascontiguousarray(y.reshape(len(y), -1).T, np.float64)

        def of_block(series: slice, out: np.ndarray) -> None:
            own, whole = values[series], self._models.whole[series]
            found, unknown = self._laws(series, False, laws.floor_table())
            laws.log_scores(self._models.weights[series], found, own, whole, out[0])
            wanted = unknown > _NEGLIGIBLE * 0.025  # as for the ends of a 95% interval
            for some in self._groups(series, wanted):
                given = self._draw(series.start + some, np.zeros_like(some), as_laws=True)
                weights = np.full((len(some), self._n_paths), 1 / self._n_paths)
                scores = np.empty((len(some), len(y)))
                laws.log_scores(weights, given, own[some], whole[some], scores)
                out[0, some] = np.where(wanted[some], scores, out[0, some])

        return self._gather(1, self._shared_size(), of_block)[0]

    def paths(self) -> np.ndarray:
        numbers = self._batch.numbers()

        def of_block(series: slice, out: np.ndarray) -> None:
            out[:] = np.moveaxis(self._draw(series, numbers[series]), -1, 0)

        size = max(self._n_paths, self._models.weights.shape[1])
        return self._gather(self._n_paths, size, of_block)

    def _shared_size(self) -> int:
        """Makes blocks small enough to share out, should every series need simulating."""
        return max(self._models.weights.shape[1], self._n_paths // 64)

    def _groups(self, series: slice, wanted: np.ndarray) -> list[np.ndarray]:
        """The series of a block with a `wanted` step, in groups whose paths are drawn together."""
        needy = np.flatnonzero(wanted.any(axis=1) & ~np.isnan(self._models.sigmas[series, 0]))
        count = max(BLOCK_VALUES // (self._n_steps * self._n_paths), 1)
        return [needy[first : first + count] for first in range(0, len(needy), count)]

    def _by_date(self, series: slice | np.ndarray, by_step: np.ndarray) -> np.ndarray:
        if self._steps is None:
            return by_step
        return by_step[np.arange(len(by_step))[:, None], self._steps[series]]

    def _laws(
        self, series: slice, cumulative: bool, table: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each member's law at each date, and the weight of those that only paths can tell."""
        models, chosen = taken(self._models, series), self._steps is not None
        found, unknown = self._step_laws(models, cumulative and not chosen, table)
        if cumulative and chosen:  # the law of a total of chosen steps
            unknown[:] = 1.0
        return self._by_date(series, found), self._by_date(series, unknown)

    def _step_laws(
        self, models: Mixtures, cumulative: bool, table: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        shape = len(models.weights), self._n_steps, models.weights.shape[1]
        found, unknown = np.zeros((*shape, N_CELLS if len(table) else 1)), np.zeros(shape[:2])
        step_laws(self._cycles, models, cumulative, table, found, unknown)
        return found, unknown

    def _draw(
        self, series: slice | np.ndarray, numbers: np.ndarray, as_laws: bool = False
    ) -> np.ndarray:
        """Paths as [series, date, path]; `as_laws`, each draw's law given the rest of its path."""
        n_cells = len(laws.Law._fields) if as_laws else 0
        checks.fits_in_memory(8 * (1 + n_cells) * self._n_steps * self._n_paths, "the paths")
        models, shape = taken(self._models, series), (len(numbers), self._n_steps, self._n_paths)
        paths, given = np.empty(shape), np.empty((*shape, n_cells))
        scratch = matrix(3, max(self._n_paths, LANES * models.rows.shape[-1]))
        found = self._step_laws(models, False, laws.floor_table())[0]
        forward.simulate(self._cycles, models, found, self._seed, numbers, scratch, paths, given)
        if as_laws:
            return self._by_date(series, given)
        paths = self._by_date(series, paths)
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
