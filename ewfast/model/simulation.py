"""Running a model forward: paths from its anchor."""

import math
from importlib import import_module
from typing import Any

import numpy as np

from ewfast_kernels.stages.simulate import simulator_stage
from ewfast_kernels.traversal import cpu, dispatch
from ewfast_kernels.traversal.stage import Grid, Stage

from ..core.observations import refuse_steady, refuse_untimed, start_at, taken_by
from ..core.parameters import Parameters
from ..data import Batch
from ..data.clock import Clock, read_times
from ..families import Family
from ..support import checks
from ..support.types import Arrays


def seed_cell(seed: int | None) -> np.ndarray:
    """The seed as a stage takes it: 53 well-mixed bits in a float. None gives a fresh one."""
    entropy = np.random.SeedSequence(None if seed is None else checks.whole(seed, "seed"))
    return (entropy.generate_state(1, np.uint64) >> 11).astype(np.float64)


def simulator_for(family: Family, timed: bool, writes: str, operands: Arrays) -> Stage:
    """With the extra spread that a fit found, if that is among the operands."""
    wide = family.spread_kernel if "spread_cells" in operands else None
    return simulator_stage(family.kernel, timed, writes, wide)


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
        times = read_times(batch.per_step(times, "times"))
        read = clock.resumed(times).read(times).astype(np.float64)
        rising = np.isfinite(read) & (np.diff(read, axis=0, prepend=-np.inf) >= 0)
        checks.require(rising.squeeze(), read.squeeze(), f"{prefix}times", "finite and in order")
        arrays["times"] = read
    return arrays


def simulate(
    parameters: Parameters,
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
    family, unit = parameters.family, parameters.dynamics.time_unit
    if parameters.anchor is None:
        raise ValueError("a path starts at the anchor, so simulate needs a model that has one")
    family.check_constants()
    if exposure is None and (family.needs_exposure or family.has_totals):
        raise ValueError(f"to simulate {family.name}, give the number of trials as exposure")
    if times is None:
        refuse_untimed(unit)
    shape = parameters.shape if n_series is None else (checks.whole(n_series, "n_series"),)
    grid, inputs = Grid(checks.whole(n_steps, "n_steps"), shape), family.kernel.inputs
    traversal: Any = dispatch if family.marginals else cpu
    if on_gpu:
        import_module("ewfast.gpu.observations").check_width(family.width, family.name)
        traversal = import_module("ewfast_kernels.traversal.cuda")
    if not stays:
        checks.fits_in_memory(8 * max(n_steps, 1) * math.prod(shape) * inputs, "the paths")
    out = (traversal if stays else np).empty((n_steps, *shape, inputs), np.float64)
    batch = Batch(out, grid)
    clock = None if times is None else Clock.starting(read_times(times), unit)
    operands = parameters.operands(batch) | steps_ahead(family, batch, clock, exposure, times)
    numbers = np.arange(first, first + math.prod(shape), dtype=np.float64).reshape(*shape, 1)
    operands |= {"out": out, "seed": seed_cell(seed), "number": numbers}
    stage = simulator_stage(family.kernel, times is not None, "draws")
    if parameters.steady_start:
        refuse_steady(times is not None)
        operands["state"] = start_at(grid.zeros(stage.roles["state"].width), operands)
    traversal.scan(stage, grid, taken_by(stage, operands))
    return out if family.is_vector else out[..., 0]
