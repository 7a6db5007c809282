"""The law of the steps after a fit: the source of its `Forecast`."""

import copy
import statistics
from collections.abc import Callable, Sequence

import numpy as np

from ewfast_kernels.ets import forward, laws, probabilities
from ewfast_kernels.ets.mixtures import Mixtures
from ewfast_kernels.ets.moments import N_CELLS, step_laws
from ewfast_kernels.ets.recursion import Cycles
from ewfast_kernels.ets.vectors import matrix
from ewfast_kernels.simd import LANES

from ..data import Batch
from ..families.laws import tail_mean
from ..model.simulation import seed_cell
from ..results.recent import RecentErrors
from ..results.source import (
    Source,
    check_tails,
    empirical_quantiles,
    empirical_shortfall,
    empirical_variance,
)
from ..support import checks
from .blocks import BLOCK_VALUES

_NEGLIGIBLE = 0.2  # members whose law is unknown may weigh this share of the tail in question

Quantile = Callable[[float], np.ndarray]  # of a block's steps, at a standard score


def taken(models: Mixtures, series: slice | np.ndarray) -> Mixtures:
    return Mixtures(*(part[series] for part in models))


def _standard_score(chance: float) -> float:
    return statistics.NormalDist().inv_cdf(chance) if 0 < chance < 1 else (chance - 0.5) * np.inf


class Predictive(Source):
    """For quantiles every series uses the same random numbers, so its panel does not matter.

    In `paths` each has its own.
    """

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
        errors: RecentErrors | None = None,
    ) -> None:
        """`steps` has each series' step at each date, where the clock skips or repeats some."""
        super().__init__(batch, cumulative, n_paths, seed_cell(seed)[0], errors)
        self._steps, self._cycles, self._models, self._analytic = steps, cycles, models, analytic
        self._n_steps = self.horizon if steps is None else int(steps.max(initial=0)) + 1

    def step_means(self) -> np.ndarray:
        def of_block(series: np.ndarray, out: np.ndarray) -> None:
            means = self._laws(series, False, None)[0][..., laws.MEAN]
            out[0] = (means * self._models.weights[series, None]).sum(axis=-1)

        return self._gather(1, self._models.weights.shape[1], of_block)[0]

    def quantiles(self, chances: Sequence[float]) -> np.ndarray:
        def exact(quantile: Quantile) -> list[np.ndarray]:
            return [quantile(_standard_score(chance)) for chance in chances]

        return self._summaries(chances, exact, empirical_quantiles)

    def shortfall(self, chance: float) -> np.ndarray:
        def exact(quantile: Quantile) -> list[np.ndarray]:
            return [tail_mean(lambda q: quantile(_standard_score(q)), chance)]

        return self._summaries([chance], exact, lambda x, _: empirical_shortfall(x, chance))[0]

    def variance(self) -> np.ndarray:
        def exact(quantile: Quantile) -> list[np.ndarray]:
            scores, weights = np.polynomial.hermite_e.hermegauss(40)
            values, weights = np.stack([quantile(z) for z in scores], -1), weights / weights.sum()
            values -= (values * weights).sum(axis=-1, keepdims=True)
            return [(values**2 * weights).sum(axis=-1)]

        return self._summaries([0.5], exact, empirical_variance)[0]

    def _summaries(
        self,
        chances: Sequence[float],
        exact: Callable[[Quantile], list[np.ndarray]],
        simulated: Callable[[np.ndarray, list[float]], np.ndarray],
    ) -> np.ndarray:
        """A result for each chance: from the laws where they tell that tail, or else from paths."""
        tails = np.minimum(chances, np.subtract(1, chances))[:, None, None]

        def of_block(series: np.ndarray, out: np.ndarray) -> None:
            found, unknown = self._laws(series, self.cumulative, laws.floor_table())
            weights = self._models.weights[series]

            def quantile(score: float) -> np.ndarray:
                probabilities.quantiles(weights, found, score, values := np.empty(unknown.shape))
                return values

            out[:] = exact(quantile)
            if self._analytic and not unknown.any():
                return
            wanted = (unknown > _NEGLIGIBLE * tails) | (not self._analytic)
            wanted &= tails > 0  # the ends of the support are known
            for some in self._groups(series, np.logical_or.reduce(wanted)):
                asked = np.flatnonzero(wanted[:, some].any(axis=(1, 2)))
                check_tails(own := [chances[k] for k in asked.tolist()], self.n_paths)
                drawn, cells = simulated(self.paths_of(series[some]), own), (asked[:, None], some)
                out[cells] = np.where(wanted[cells], drawn.T, out[cells])

        return self._gather(len(chances), self._shared_size(), of_block)

    def log_densities(self, actual: np.ndarray) -> np.ndarray:
        """As in a fit's `score`, a negative value is scored by the law without a floor."""
        y, floored = actual[..., 0], self._models.floored
        scores = self._log_scores(y)
        if (below := (y < 0) & floored.reshape(self.batch.grid.shape)).any():
            lifted = copy.copy(self)
            lifted._models = self._models._replace(floored=np.zeros_like(floored))
            scores = np.where(below, lifted._log_scores(y), scores)
        return scores

    def _log_scores(self, y: np.ndarray) -> np.ndarray:
        """Where only paths can tell a step's law, it is the mixture of its laws given each."""
        values = np.ascontiguousarray(y.reshape(len(y), -1).T, np.float64)

        def of_block(series: np.ndarray, out: np.ndarray) -> None:
            own, whole = values[series], self._models.whole[series]
            found, unknown = self._laws(series, False, laws.floor_table())
            probabilities.log_scores(self._models.weights[series], found, own, whole, out[0])
            wanted = unknown > _NEGLIGIBLE * 0.025  # as for the ends of a 95% interval
            for some in self._groups(series, wanted):
                given = self._simulate(series[some], np.zeros_like(some), as_laws=True)
                weights = np.full((len(some), self.n_paths), 1 / self.n_paths)
                scores = np.empty((len(some), len(y)))
                probabilities.log_scores(weights, given, own[some], whole[some], scores)
                out[0, some] = np.where(wanted[some], scores, out[0, some])

        return self._gather(1, self._shared_size(), of_block)[0]

    def tails(self, y: np.ndarray) -> np.ndarray:
        """P(Y ≤ y) and P(Y ≥ y) in a forecast of one step, given a value for each series."""

        def of_block(series: np.ndarray, out: np.ndarray) -> None:
            found, models = self._laws(series, False, laws.floor_table())[0], self._models
            first, own = np.ascontiguousarray(found[:, :1]), y[series, None].astype(np.float64)
            probabilities.tails(models.weights[series], first, own, models.whole[series], out)

        return self._gather(2, self._models.weights.shape[1], of_block)

    def draw(self, series: np.ndarray, keys: np.ndarray) -> np.ndarray:
        return self._simulate(series, keys).swapaxes(0, 1)

    def _shared_size(self) -> int:
        """Makes blocks small enough to share out, should every series need simulating."""
        return max(self._models.weights.shape[1], self.n_paths // 64)

    def _groups(self, series: np.ndarray, wanted: np.ndarray) -> list[np.ndarray]:
        """The series of a block with a `wanted` step, in groups whose paths are drawn together."""
        needy = np.flatnonzero(wanted.any(axis=1) & ~np.isnan(self._models.sigmas[series, 0]))
        count = max(BLOCK_VALUES // (self._n_steps * self.n_paths), 1)
        return [needy[first : first + count] for first in range(0, len(needy), count)]

    def _by_date(self, series: np.ndarray, by_step: np.ndarray) -> np.ndarray:
        if self._steps is None:
            return by_step
        return by_step[np.arange(len(by_step))[:, None], self._steps[series]]

    def _laws(
        self, series: np.ndarray, cumulative: bool, table: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each member's law at each date, and the weight of those that only paths can tell."""
        models, chosen = taken(self._models, series), self._steps is not None
        found, unknown = self._step_laws(models, cumulative and not chosen, table)
        if cumulative and chosen:  # the law of a total of chosen steps
            unknown[:] = 1.0
        return self._by_date(series, found), self._by_date(series, unknown)

    def _step_laws(
        self, models: Mixtures, cumulative: bool, table: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        shape = len(models.weights), self._n_steps, models.weights.shape[1]
        found, unknown = np.zeros((*shape, 1 if table is None else N_CELLS)), np.zeros(shape[:2])
        step_laws(self._cycles, models, cumulative, table, found, unknown)
        return found, unknown

    def _simulate(
        self, series: np.ndarray, numbers: np.ndarray, as_laws: bool = False
    ) -> np.ndarray:
        """Paths as [series, date, path]; `as_laws`, each draw's law given the rest of its path."""
        n_cells = laws.LAW_WIDTH if as_laws else 0
        checks.fits_in_memory(8 * (1 + n_cells) * self._n_steps * self.n_paths, "the paths")
        models, shape = taken(self._models, series), (len(numbers), self._n_steps, self.n_paths)
        paths, given = np.empty(shape), np.empty((*shape, n_cells))
        scratch = matrix(3, max(self.n_paths, LANES * models.rows.shape[-1]))
        found = self._step_laws(models, False, laws.floor_table())[0]
        forward.simulate(self._cycles, models, found, self.seed, numbers, scratch, paths, given)
        return self._by_date(series, given if as_laws else paths)

    def _gather(
        self, count: int, width: int, of_block: Callable[[np.ndarray, np.ndarray], None]
    ) -> np.ndarray:
        """As `gather`, where `of_block` fills a last argument of [count, series, date]."""

        def filled(series: np.ndarray) -> np.ndarray:
            of_block(series, out := np.empty((count, len(series), self.horizon)))
            return out.T

        return self.gather(count, filled, width=2 * width)
