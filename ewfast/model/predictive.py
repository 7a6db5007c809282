"""The law of the steps after a filter, by exact means and simulated paths."""

import math
from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np

from ewfast_kernels.families.spreads import FACTOR
from ewfast_kernels.recursion import CONSTANTS
from ewfast_kernels.traversal import cpu
from ewfast_kernels.traversal.stage import Grid

from ..data import Batch
from ..families import Family, MultivariateGaussian, Point
from ..families.laws import Law, count_tail_mean, tail_mean
from ..families.von_mises import turned_toward
from ..results.forecast import MOST_PATHS
from ..results.recent import RecentErrors
from ..results.source import (
    Source,
    Summary,
    apart,
    check_tails,
    empirical_quantiles,
    empirical_shortfall,
    empirical_variance,
    log_mean_exp,
)
from ..support.errors import InputError
from ..support.types import Arrays
from . import counts
from .gaps import Gaps
from .simulation import seed_cell, simulator_for


class Predictive(Source):
    """The law of the steps after the data: the source of a model's `Forecast`.

    Every series uses the same random numbers, so its quantiles do not depend on its panel. Paths
    that are handed out are shuffled by series, which makes the series independent again.
    """

    family: Family

    def __init__(
        self,
        family: Family,
        batch: Batch,
        operands: Arrays,
        gaps: Gaps,
        cumulative: bool,
        n_paths: int,
        seed: int,
        errors: RecentErrors | None = None,
    ) -> None:
        super().__init__(batch, cumulative, n_paths, seed_cell(seed)[0], errors)
        self.family, grid = family, batch.grid
        self.components = (family.kernel.inputs,) if family.is_vector else ()
        operands = {
            name: x for name, x in operands.items() if name not in ("steady_start", "start", "band")
        }
        self.spread = operands.get("spread_cells")
        self.timed = "times" in operands
        self.operands, self.gaps = operands | {"state": gaps.start}, gaps
        self.in_gap = gaps.lengths.reshape(grid.shape) > 0
        state = gaps.start.copy("K")
        if self.in_gap.any():
            series = np.flatnonzero(self.in_gap)
            own = _lanes(self._by_series, series, 1)
            gaps.cross(own, series, 1, "expected")
            state[self.in_gap] = own["state"]
        expected = np.empty((grid.n_steps, *grid.shape, family.width))
        stage = simulator_for(family, self.timed, "expected", operands)
        if not cpu.scan(stage, grid, operands | {"state": state, "out": expected}):
            raise InputError("{future_times} must not be earlier than the last time of the data")
        self.point = Point(family, expected, operands["law"][..., CONSTANTS:])
        self.sizes: Any = operands.get(
            "exposure", operands.get("totals", np.ones((1,) * expected.ndim))
        )

    @property
    def expected(self) -> Point:
        """The member of the family that has each step's expected statistic."""
        return self.point

    def moments(self) -> np.ndarray:
        moments = self.expected.family.moments_at(self.expected)
        return self.running(self._at_size(moments)) if self.cumulative else moments

    def covariance(self) -> np.ndarray:
        if not isinstance(self.family, MultivariateGaussian):
            return super().covariance()
        if self.cumulative:
            raise ValueError("covariance is that of single steps; leave cumulative out")
        factor = 1.0 if self.spread is None else self.spread[..., FACTOR, None, None]
        return self.expected.params["covariance"] * factor

    def _at_size(self, per_unit: np.ndarray) -> np.ndarray:
        return per_unit * (self.sizes if per_unit.ndim == self.sizes.ndim else self.sizes[..., 0])

    def _drawn(self) -> np.ndarray | None:
        """The series that need paths. After an observation, the next step's law is known."""
        return np.flatnonzero(self.in_gap) if self.horizon == 1 else None

    def step_means(self) -> np.ndarray:
        mean = self._at_size(self.family.mean_at(self.point))
        if self.family.mean_needs_paths and (self.horizon > 1 or self.in_gap.any()):

            def average(series: np.ndarray) -> np.ndarray:
                return self.draw(series, np.zeros_like(series)).mean(axis=-1, keepdims=True)

            simulated = self.family.forecast_mean(mean, self.gather(1, average, self._drawn())[0])
            mean[1:], mean[0, self.in_gap] = simulated[1:], simulated[0, self.in_gap]
        return mean

    def _first_point(self) -> Point:
        self.family.check_constants()
        first = Point(self.family, self.point.cells[:1], self.point.constants)
        first.spread = self.spread
        return first

    def _first_law(self) -> Law:
        first, n = self._first_point(), self.sizes[:1, ..., 0]
        if self.spread is None:
            return self.family.law_at(first, n, None)
        return self.family.wide_law_at(first, n)

    def _after(self, exact: np.ndarray, summary: Summary, chances: Sequence[float]) -> np.ndarray:
        """The `exact` results of a first step that follows an observation, and else `summary`."""
        if self.horizon == 1 and not self.in_gap.any():
            return exact
        check_tails(chances, self.n_paths)
        simulated = self.summarise(len(exact), summary, self._drawn())
        simulated[:, 0, ~self.in_gap] = exact[:, 0, ~self.in_gap]
        return simulated

    def quantiles(self, chances: Sequence[float]) -> np.ndarray:
        law, centres = self._first_law(), self.family.centres_at(self.point)

        def summary(paths: np.ndarray, series: np.ndarray) -> np.ndarray:
            if centres is not None:
                near = centres.reshape(self.horizon, -1, *self.components, 1)
                paths = turned_toward(near[:, series], paths)
            return empirical_quantiles(paths, chances)

        exact = np.stack([law.quantile(np.float64(q)) for q in chances])
        is_chain = counts.takes(self.family, self.operands) and self.n_paths <= counts.MOST_PATHS
        if self.cumulative or not is_chain or (self.horizon == 1 and not self.in_gap.any()):
            return self._after(exact, summary, chances)
        check_tails(chances, self.n_paths)  # which series need paths is not the caller's concern
        found = counts.quantiles(self._by_series, self.gaps.lengths, self.horizon, chances)
        rest = np.flatnonzero(np.isnan(found).any(axis=(0, 1)))
        found = found.reshape(*found.shape[:2], *self.in_gap.shape)
        if len(rest):
            found = np.where(np.isnan(found), self.summarise(len(chances), summary, rest), found)
        found[:, 0, ~self.in_gap] = exact[:, 0, ~self.in_gap]
        return found

    def shortfall(self, chance: float) -> np.ndarray:
        law, family = self._first_law(), self.family
        exact = (
            count_tail_mean(law, chance) if family.is_discrete else tail_mean(law.quantile, chance)
        )
        found = self._after(exact[None], lambda x, _: empirical_shortfall(x, chance), [chance])[0]
        unbounded = (chance > 0.5) & (self.running(family.mean_at(self.point)) == np.inf)
        return np.where(unbounded, np.inf, found)

    def variance(self) -> np.ndarray:
        family, point = self.family, self._first_point()
        variance_at = family.variance_at if self.spread is None else family.wide_variance_at
        if family.picture == "spread":  # steps are uncorrelated, and E[h] is their variance
            point.cells = self.point.cells
            return self.running(variance_at(point))
        exact = variance_at(point) * (self.sizes[:1] if self.components else self.sizes[:1, ..., 0])
        return self._after(exact[None], empirical_variance, ())[0]

    def widened(self, ends: np.ndarray) -> np.ndarray:
        sizes = self.sizes if ends.ndim > self.sizes.ndim else self.sizes[..., 0]
        return ends if self.spread is None else apart(ends, sizes > 0)

    def paths(self) -> np.ndarray:
        numbers = self.batch.numbers()

        def shuffled(paths: np.ndarray, series: np.ndarray) -> np.ndarray:
            for place, number in enumerate(numbers[series].tolist()):
                order = np.random.default_rng([int(self.seed), number]).permutation(self.n_paths)
                paths[:, place] = paths[:, place][..., order]
            return paths

        return self.summarise(self.n_paths, shuffled)

    def compared(self, actual: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        family, drawn = self.family, self.family.as_drawn(actual)
        if (centres := family.centres_at(self.point)) is not None:
            drawn = turned_toward(centres, drawn)
        shown = drawn if family.is_vector else drawn[..., 0]
        return shown, family.outcomes(drawn), self.log_densities(actual)

    def log_densities(self, actual: np.ndarray) -> np.ndarray:
        """The average over paths of their one-step densities."""
        flat = self._flat(self.operands | {"y": actual})

        def average(count: int, series: np.ndarray) -> np.ndarray:
            found = log_mean_exp(self._run("densities", flat, series, 0 * series, count))
            return found if self.components else found[:, :, 0]

        found = self.gather(1, partial(average, self.n_paths), drawn := self._drawn())[0]
        if drawn is not None:  # all the paths of the others would be alike
            found += self.gather(1, partial(average, 1), np.flatnonzero(~self.in_gap), 1)[0]
        found = found[..., 0] if self.components else found
        return np.where(np.isnan(actual).any(axis=-1), np.nan, found)

    def draw(self, series: np.ndarray, keys: np.ndarray) -> np.ndarray:
        self.family.check_constants()
        paths = self._run("draws", self._by_series, series, keys, self.n_paths)
        return paths if self.components else paths[:, :, 0]

    @cached_property
    def _by_series(self) -> Arrays:
        return self._flat(self.operands)

    def _flat(self, operands: Arrays) -> Arrays:
        """With one axis of series, which has length 1 in what they all share."""
        shape, flat = self.batch.grid.shape, {}
        for name, array in operands.items():
            steps = () if name in ("law", "anchor", "spread_cells", "state") else (self.horizon,)
            shared = math.prod(array.shape[len(steps) : -1]) == 1 and name != "state"
            full = (*steps, *((1,) * len(shape) if shared else shape), array.shape[-1])
            flat[name] = np.broadcast_to(array, full).reshape(*steps, -1, full[-1])
        return flat

    def _run(
        self, writes: str, flat: Arrays, series: np.ndarray, keys: np.ndarray, count: int
    ) -> np.ndarray:
        """What the simulator `writes` for these series, as (steps, series, cells, paths)."""
        stage = simulator_for(self.family, self.timed, writes, flat)
        width, n_lanes = stage.roles["out"].width, len(series) * count
        planes, operands = np.empty((width, self.horizon, n_lanes)), _lanes(flat, series, count)
        numbers = (keys[:, None] * float(MOST_PATHS) + np.arange(count)).reshape(-1, 1)
        operands |= {"out": np.moveaxis(planes, 0, -1), "seed": np.array([self.seed])}
        operands["number"] = numbers
        self.gaps.cross(operands, series, count, "draws")
        cpu.scan(stage, Grid(self.horizon, (n_lanes,)), operands)
        return np.moveaxis(planes.reshape(width, self.horizon, len(series), count), 0, 2)


def _lanes(flat: Arrays, series: np.ndarray, count: int) -> Arrays:
    """Each of these series `count` times, side by side in memory."""
    return {
        name: array
        if array.shape[-2] == 1 and name != "state"
        else np.repeat(array[..., series, :].swapaxes(-1, -2), count, axis=-1).swapaxes(-1, -2)
        for name, array in flat.items()
    }
