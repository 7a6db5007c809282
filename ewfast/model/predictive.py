"""The law of the steps after a filter, by exact means and simulated paths."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ewfast_kernels import threads
from ewfast_kernels.recursion import CONSTANTS
from ewfast_kernels.traversal import cpu
from ewfast_kernels.traversal.stage import Grid

from ..data import Batch
from ..families import Family, Point
from ..families.von_mises import turned_toward
from ..results.forecast import check_tails, empirical_quantiles
from ..support import checks
from ..support.errors import InputError
from ..support.types import Arrays
from .gaps import Gaps
from .simulation import seed_cell, simulator_for

_BLOCK_VALUES = 1 << 18  # simulated at once by one thread


class Predictive:
    """The law of the steps after the data: the source of a model's `Forecast`.

    Every series uses the same random numbers, so its quantiles do not depend on its panel. Paths
    that are handed out are shuffled by series, which makes the series independent again.
    """

    def __init__(
        self,
        family: Family,
        batch: Batch,
        operands: Arrays,
        gaps: Gaps,
        cumulative: bool,
        n_paths: int,
        seed: int,
    ) -> None:
        self._batch, grid = batch, batch.grid
        self.family, self.grid, self.cumulative, self.n_paths = family, grid, cumulative, n_paths
        operands = {name: x for name, x in operands.items() if name not in ("start", "band")}
        self.spread = operands.get("spread_cells")
        self.seed, self.timed = seed_cell(seed), "times" in operands
        self.operands, self.gaps = operands | {"state": gaps.start}, gaps
        self.in_gap = gaps.lengths.reshape(grid.shape) > 0
        state = gaps.start.copy("K")
        if self.in_gap.any():
            series = np.flatnonzero(self.in_gap)
            own = _lanes(self._flat(self.operands), series, 1)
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

    def moments(self) -> np.ndarray:
        moments = self.family.moments_at(self.point)
        return self._in_all(moments) if self.cumulative else moments

    def _in_all(self, per_unit: np.ndarray) -> np.ndarray:
        """At each step's size and, if the forecast is cumulative, summed over the steps."""
        each = per_unit * (self.sizes if per_unit.ndim == self.sizes.ndim else self.sizes[..., 0])
        return each.cumsum(axis=0) if self.cumulative else each

    def mean(self) -> np.ndarray:
        mean = self._in_all(self.family.mean_at(self.point))
        if self.family.mean_needs_paths and (len(mean) > 1 or self.in_gap.any()):
            self.family.check_constants()
            averages = self._summarise(
                1, lambda paths, _: paths.mean(axis=-1, keepdims=True), only_gaps=len(mean) == 1
            )
            simulated = self.family.forecast_mean(mean, averages[0])
            mean[1:], mean[0, self.in_gap] = simulated[1:], simulated[0, self.in_gap]
        return mean

    def quantiles(self, chances: Sequence[float]) -> np.ndarray:
        self.family.check_constants()
        first = Point(self.family, self.point.cells[:1], self.point.constants)
        first.spread, n = self.spread, self.sizes[:1, ..., 0]
        if self.spread is None:
            law = self.family.law_at(first, n, None)
        else:
            law = self.family.wide_law_at(first, n)
        exact = np.stack([law.quantile(np.float64(q)) for q in chances])
        if self.grid.n_steps == 1 and not self.in_gap.any():
            return exact
        check_tails(chances, self.n_paths)
        centres = self.family.centres_at(self.point)

        def summarise(paths: np.ndarray, series: np.ndarray) -> np.ndarray:
            if centres is not None:
                near = centres.reshape(len(paths), -1, centres.shape[-1], 1)
                paths = turned_toward(near[:, series], paths)
            return empirical_quantiles(paths, chances)

        simulated = self._summarise(len(chances), summarise, only_gaps=self.grid.n_steps == 1)
        simulated[:, 0, ~self.in_gap] = exact[:, 0, ~self.in_gap]
        return simulated

    def bounds(self, chances: Sequence[float]) -> np.ndarray:
        """A fit's interval for a count holds at least two values: one would claim certainty."""
        ends = self.quantiles(chances)
        if self.spread is not None:
            sizes = self.sizes if ends.ndim > self.sizes.ndim else self.sizes[..., 0]
            single = (ends[::2] == ends[1::2]) & (ends[::2] % 1 == 0) & (sizes > 0)
            ends[1::2] += single & (ends[::2] == 0)
            ends[::2] -= single & (ends[::2] > 0)
        return ends

    def paths(self) -> np.ndarray:
        self.family.check_constants()
        numbers = self._batch.numbers()

        def shuffled(paths: np.ndarray, series: np.ndarray) -> np.ndarray:
            for place, number in enumerate(numbers[series].tolist()):
                order = np.random.default_rng([int(self.seed[0]), number]).permutation(self.n_paths)
                paths[:, place] = paths[:, place][..., order]
            return paths

        return self._summarise(self.n_paths, shuffled)

    def compared(self, actual: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        family, drawn = self.family, self.family.as_drawn(actual)
        if (centres := family.centres_at(self.point)) is not None:
            drawn = turned_toward(centres, drawn)
        shown = drawn if family.is_vector else drawn[..., 0]
        return shown, family.outcomes(drawn), self._log_density(actual)

    def _log_density(self, actual: np.ndarray) -> np.ndarray:
        """Of each step's values alone: the average over paths of their one-step density."""

        def average(densities: np.ndarray, series: np.ndarray) -> np.ndarray:
            top = densities.max(axis=-1, keepdims=True)
            shift = np.where(np.isfinite(top), top, 0)
            return shift + np.log(np.exp(densities - shift).mean(axis=-1, keepdims=True))

        found = self._summarise(1, average, actual)[0].reshape(actual.shape[:-1])
        return np.where(np.isnan(actual).any(axis=-1), np.nan, found)

    def _flat(self, operands: Arrays) -> Arrays:
        """With one axis of series, which has length 1 in what they all share."""
        shape, flat = self.grid.shape, {}
        for name, array in operands.items():
            steps = (
                () if name in ("law", "anchor", "spread_cells", "state") else (self.grid.n_steps,)
            )
            shared = math.prod(array.shape[len(steps) : -1]) == 1 and name != "state"
            full = (*steps, *((1,) * len(shape) if shared else shape), array.shape[-1])
            flat[name] = np.broadcast_to(array, full).reshape(*steps, -1, full[-1])
        return flat

    def _summarise(
        self, count: int, summary: Any, actual: np.ndarray | None = None, only_gaps: bool = False
    ) -> np.ndarray:
        """Turn each block's (steps, series, inputs, paths) into `count` values on the last axis.

        They come back on a first axis. Given `actual`, a block holds its log densities.
        """
        horizon, shape, inputs = self.grid.n_steps, self.grid.shape, self.family.kernel.inputs
        n_series, given, writes = math.prod(shape), self.operands, "draws"
        if actual is not None:
            inputs, given, writes = 1, given | {"y": actual}, "densities"
        stage = simulator_for(self.family, self.timed, writes, given)
        checks.fits_in_memory(8 * horizon * inputs * (count * n_series + self.n_paths), "the paths")
        result = np.zeros((count, horizon, n_series, inputs))
        block = max(_BLOCK_VALUES // (horizon * inputs * self.n_paths), 1)
        flat = self._flat(given)
        wanted = np.flatnonzero(self.in_gap) if only_gaps else np.arange(n_series)

        def task(number: int) -> None:
            series = wanted[number * block : (number + 1) * block]
            size, operands = len(series), _lanes(flat, series, self.n_paths)
            planes = np.empty((inputs, horizon, size * self.n_paths))
            numbers = np.tile(np.arange(float(self.n_paths)), size)[:, None]
            operands |= {"out": np.moveaxis(planes, 0, -1), "seed": self.seed, "number": numbers}
            self.gaps.cross(operands, series, self.n_paths, "draws")
            cpu.scan(stage, Grid(horizon, (size * self.n_paths,)), operands)
            paths = np.moveaxis(planes.reshape(inputs, horizon, size, self.n_paths), 0, 2)
            if self.cumulative:
                np.cumsum(paths, axis=0, out=paths)
            with np.errstate(all="ignore"):
                result[:, :, series] = np.moveaxis(summary(paths, series), -1, 0)

        threads.for_each(task, -(-len(wanted) // block))
        result = result.reshape(count, horizon, *shape, inputs)
        return result if self.family.is_vector else result[..., 0]


def _lanes(flat: Arrays, series: np.ndarray, count: int) -> Arrays:
    """Each of these series `count` times, side by side in memory."""
    return {
        name: array
        if array.shape[-2] == 1 and name != "state"
        else np.repeat(array[..., series, :].swapaxes(-1, -2), count, axis=-1).swapaxes(-1, -2)
        for name, array in flat.items()
    }
