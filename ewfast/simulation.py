"""Running a model forward: paths from its anchor, and the law of the steps after a filter."""

import math
from collections.abc import Sequence
from importlib import import_module
from typing import TYPE_CHECKING, Any

import numpy as np

from ewfast_kernels import threads
from ewfast_kernels.recursion import CONSTANTS
from ewfast_kernels.stages.simulate import simulator_stage
from ewfast_kernels.traversal import cpu
from ewfast_kernels.traversal.stage import Grid

from . import checks
from .clock import Clock, read_times
from .containers import Batch
from .families import Family, Point
from .forecast import empirical_quantiles
from .observations import Arrays

if TYPE_CHECKING:
    from .model import Model

_BLOCK_VALUES = 1 << 18  # simulated at once by one thread


def seed_cell(seed: int | None) -> np.ndarray:
    """The seed as a stage takes it: 53 well-mixed bits in a float. None gives a fresh one."""
    entropy = np.random.SeedSequence(None if seed is None else checks.whole(seed, "seed"))
    return (entropy.generate_state(1, np.uint64) >> 11).astype(np.float64)


def steps_ahead(
    family: Family, batch: Batch, clock: Clock | None, exposure: Any, times: Any, prefix: str = ""
) -> Arrays:
    """The sizes and times of steps that have no data yet. `prefix` is for messages."""
    arrays = {}
    if exposure is not None:
        name = f"{prefix}exposure"
        sizes = family.read_sizes(checks.real_array(batch.per_step(exposure, name), name), name)
        arrays["totals" if family.has_totals else "exposure"] = sizes
    if times is not None and clock is not None:
        read = clock.read(read_times(batch.per_step(times, "times"))).astype(np.float64)
        rising = np.isfinite(read) & (np.diff(read, axis=0, prepend=-np.inf) >= 0)
        checks.require(rising.squeeze(), read.squeeze(), f"{prefix}times", "finite and in order")
        arrays["times"] = read
    return arrays


def simulate(
    model: "Model",
    n_steps: int,
    n_series: int | None,
    seed: int | None,
    exposure: Any,
    times: Any,
    first: int = 0,
    on_gpu: bool = False,
    stays: bool = False,
) -> Any:
    """The series numbered from `first`, left on the GPU if `stays`. See `Model.simulate`."""
    family = model.family
    if model._anchor is None:
        raise ValueError("a path starts at the anchor, so simulate needs a model that has one")
    family.check_constants()
    if exposure is None and (family.needs_exposure or family.has_totals):
        raise ValueError(f"to simulate {family.name}, give the number of trials as exposure")
    if times is None and model.time_unit is not None:
        raise ValueError(f"the model discounts per {model.time_unit} of time, so it needs times")
    shape = model._shape if n_series is None else (checks.whole(n_series, "n_series"),)
    grid, inputs = Grid(checks.whole(n_steps, "n_steps"), shape), family.kernel.inputs
    traversal: Any = cpu
    if on_gpu:
        import_module(".gpu.observations", __package__).check_width(family.width, family.name)
        traversal = import_module("ewfast_kernels.traversal.cuda")
    if not stays:
        checks.fits_in_memory(8 * max(n_steps, 1) * math.prod(shape) * inputs, "the paths")
    out = (traversal if stays else np).empty((n_steps, *shape, inputs), np.float64)
    batch = Batch(out, grid)
    clock = None if times is None else Clock.starting(read_times(times), model.time_unit)
    operands = model._operands(batch) | steps_ahead(family, batch, clock, exposure, times)
    numbers = np.arange(first, first + math.prod(shape), dtype=np.float64).reshape(*shape, 1)
    operands |= {"out": out, "seed": seed_cell(seed), "number": numbers}
    traversal.scan(simulator_stage(family.kernel, times is not None), grid, operands)
    return out if family.is_vector else out[..., 0]


class Outlook:
    """The law of the steps after a filter's `state`: the source of a model's `Forecast`.

    Every series uses the same random numbers, so its quantiles do not depend on its panel. Paths
    that are handed out are shuffled by series, which makes the series independent again.
    """

    def __init__(
        self,
        family: Family,
        grid: Grid,
        operands: Arrays,
        cumulative: bool,
        n_paths: int,
        seed: int,
    ) -> None:
        self.family, self.grid, self.cumulative, self.n_paths = family, grid, cumulative, n_paths
        self.seed, self.timed = seed_cell(seed), "times" in operands
        self.operands = operands
        expected = np.empty((grid.n_steps, *grid.shape, family.width))
        stage = simulator_stage(family.kernel, self.timed, True)
        if not cpu.scan(
            stage, grid, operands | {"state": operands["state"].copy(), "out": expected}
        ):
            raise ValueError("future_times must not be earlier than the last time of the data")
        self.point = Point(family, expected, operands["law"][..., CONSTANTS:])
        self.sizes: Any = operands.get(
            "exposure", operands.get("totals", np.ones((1,) * expected.ndim))
        )

    def moments(self) -> np.ndarray:
        return self.family.moments_at(self.point)

    def mean(self) -> np.ndarray:
        mean = self.family.mean_at(self.point)
        mean = mean * (self.sizes if mean.ndim == self.sizes.ndim else self.sizes[..., 0])
        if self.family.mean_needs_paths and len(mean) > 1:
            averages = self._summarise(1, lambda paths, _: paths.mean(axis=-1, keepdims=True))
            return self._with_exact_start(averages, mean[None, :1])[0]
        return mean.cumsum(axis=0) if self.cumulative else mean

    def quantiles(self, chances: Sequence[float]) -> np.ndarray:
        self.family.check_constants()
        first = Point(self.family, self.point.cells[:1], self.point.constants)
        law = self.family.law_at(first, self.sizes[:1, ..., 0], None)
        exact = np.stack([law.quantile(np.float64(q)) for q in chances])
        if self.grid.n_steps == 1:
            return exact
        centres = self.family.centres_at(self.point)

        def summarise(paths: np.ndarray, series: slice) -> np.ndarray:
            if centres is not None:  # angles are ranked within half a turn of their direction
                centre = centres.reshape(len(paths), -1, centres.shape[-1])[:, series, :, None]
                turned = centre + (paths - centre + np.pi) % (2 * np.pi) - np.pi
                paths = np.where(np.isnan(centre), paths, turned)
            return empirical_quantiles(paths, chances)

        return self._with_exact_start(self._summarise(len(chances), summarise), exact)

    def paths(self) -> np.ndarray:
        self.family.check_constants()

        def shuffled(paths: np.ndarray, series: slice) -> np.ndarray:
            for place, number in enumerate(range(series.start, series.stop)):
                order = np.random.default_rng([int(self.seed[0]), number]).permutation(self.n_paths)
                paths[:, place] = paths[:, place][..., order]
            return paths

        return self._summarise(self.n_paths, shuffled)

    @staticmethod
    def _with_exact_start(simulated: np.ndarray, exact: np.ndarray) -> np.ndarray:
        simulated[:, :1] = exact
        return simulated

    def _summarise(self, count: int, summary: Any) -> np.ndarray:
        """Turn each block's (steps, series, inputs, paths) into `count` values on the last axis.

        They come back on a first axis.
        """
        horizon, shape, inputs = self.grid.n_steps, self.grid.shape, self.family.kernel.inputs
        n_series, stage = math.prod(shape), simulator_stage(self.family.kernel, self.timed)
        checks.fits_in_memory(8 * horizon * inputs * (count * n_series + self.n_paths), "the paths")
        result = np.empty((count, horizon, n_series, inputs))
        block = max(_BLOCK_VALUES // (horizon * inputs * self.n_paths), 1)
        flat = {}
        for name, array in self.operands.items():
            steps = (horizon,) if name in ("exposure", "totals", "times") else ()
            shared = math.prod(array.shape[len(steps) : -1]) == 1 and name != "state"
            full = (*steps, *((1,) * len(shape) if shared else shape), array.shape[-1])
            flat[name] = np.broadcast_to(array, full).reshape(*steps, -1, full[-1]), shared

        def task(number: int) -> None:
            series = slice(number * block, min((number + 1) * block, n_series))
            size = series.stop - series.start
            operands = {
                name: array if shared else _repeated(array[..., series, :], self.n_paths)
                for name, (array, shared) in flat.items()
            }
            planes = np.empty((inputs, horizon, size * self.n_paths))
            numbers = np.tile(np.arange(float(self.n_paths)), size)[:, None]
            operands |= {"out": np.moveaxis(planes, 0, -1), "seed": self.seed, "number": numbers}
            cpu.scan(stage, Grid(horizon, (size * self.n_paths,)), operands)
            paths = np.moveaxis(planes.reshape(inputs, horizon, size, self.n_paths), 0, 2)
            if self.cumulative:
                np.cumsum(paths, axis=0, out=paths)
            with np.errstate(invalid="ignore"):
                result[:, :, series] = np.moveaxis(summary(paths, series), -1, 0)

        threads.for_each(task, -(-n_series // block))
        result = result.reshape(count, horizon, *shape, inputs)
        return result if self.family.is_vector else result[..., 0]


def _repeated(array: np.ndarray, count: int) -> np.ndarray:
    """Each series `count` times, side by side in memory."""
    return np.repeat(array.swapaxes(-1, -2), count, axis=-1).swapaxes(-1, -2)
