"""The data of one call: aligned, run through a stage in tiles, and explained if it is bad."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from importlib import import_module
from itertools import pairwise
from typing import Any, NoReturn

import numpy as np

from ewfast_kernels.families.base import LARGEST, LARGEST_ROOT
from ewfast_kernels.observe import LARGEST_SIZE, SMALLEST_SIZE
from ewfast_kernels.recursion import DISCOUNT, FULL_WEIGHT, LEAST_FORGETTING, MEAN, WEIGHT
from ewfast_kernels.stages.filter import far_predictor_stage, filter_stage, predictor_stage
from ewfast_kernels.stages.locate import locator_stage
from ewfast_kernels.stages.smooth import smoother_stage
from ewfast_kernels.traversal import dispatch
from ewfast_kernels.traversal.stage import Grid, Kind, Stage

from ..data import Aligned, Batch, Handle, Labels, unwrap
from ..data.clock import Clock, read_times
from ..data.labelled import by_label
from ..families import Family, Product
from ..support import checks
from ..support.errors import TIMES, InputError
from ..support.types import Arrays

EXTRAS = "steady_start", "start", "spread_cells", "band"  # operands that most stages do not take
SMOOTH = -1  # the lag of a smoother; a filter's is 0, and a predictor's is its steps
_FORGOTTEN = 80.0  # after a decay of exp(−80), two filters that see the same data agree bit for bit


def estimator_at(lag: int) -> tuple[Callable[..., Stage], Arrays]:
    """What makes the stage of the closed-form estimator at this lag, and any operand of its own."""
    if lag > 1:
        return far_predictor_stage, {"lead": lag - 1}
    return (filter_stage, predictor_stage, smoother_stage)[lag], {}


def taken_by(stage: Stage, operands: Arrays) -> Arrays:
    if operands.keys().isdisjoint(EXTRAS):
        return operands
    return {name: x for name, x in operands.items() if name in stage.roles or name not in EXTRAS}


def start_at(cells: np.ndarray, operands: Arrays) -> np.ndarray:
    """These empty cells, once they have any weight at the anchor that the filter starts with.

    That is `start` or, where there is none, the steady weight; see `recursion.wait_for_data`.
    """
    if "start" in operands:
        cells[..., WEIGHT] = cells[..., FULL_WEIGHT] = operands["start"][..., 0]
    if "steady_start" in operands:
        discount, weight = operands["law"][..., DISCOUNT], cells[..., WEIGHT]
        steady = discount / np.maximum(1 - discount, LEAST_FORGETTING)
        cells[..., FULL_WEIGHT] = np.where(weight > 0, weight, steady)
    if "start" in operands or "steady_start" in operands:
        cells[..., MEAN : MEAN + operands["anchor"].shape[-1]] = operands["anchor"]
    return cells


def refuse_steady(timed: bool) -> None:
    if timed:
        message = "{steady_start} needs regular steps, since {times} have no steady state"
        raise InputError(message, times=TIMES)


def refuse_untimed(unit: Any) -> None:
    if unit is not None:
        message = "the model discounts per {unit} of time, so it needs {times}"
        raise InputError(message, unit=unit, times=TIMES)


def _in_order(batch: Batch, family: Family, components: Labels | None) -> Batch:
    """With named components where the model, or else a product's channels, expect them."""
    assert batch.components is not None
    by_channel = isinstance(family, Product) and set(batch.components.keys) == {*family.channels}
    if by_channel and not components:
        components = Labels(list(family.channel_names))
    return batch.with_components(components) if components else batch


def _apart(
    stage: Stage, grid: Grid, arrays: Arrays, alone: np.ndarray
) -> Iterator[tuple[Grid, Arrays]]:
    """A ragged panel in runs of series, in which those that go `alone` meet only their own length.

    A traversal pads short series in front. One that has begun would take that for a gap.
    """
    offsets: Any = grid.offsets
    lengths = np.diff(offsets)
    cuts = np.flatnonzero(np.diff(np.where(alone, lengths, -1))) + 1
    for first, stop in pairwise([0, *cuts.tolist(), len(lengths)]):
        own, rows = {}, slice(offsets[first], offsets[stop])
        for name, x in arrays.items():
            per_step = stage.roles[name].kind in (Kind.READ, Kind.WRITE)
            own[name] = (
                x[rows if per_step else slice(first, stop)] if x.ndim > 1 and len(x) > 1 else x
            )
        if n_steps := int(lengths[first:stop].max()):
            part = offsets[first : stop + 1] - offsets[first]
            yield grid._replace(n_steps=n_steps, shape=(stop - first,), offsets=part), own


class Observations:
    """`y` with its exposure, weights and times, in `arrays` as the kernels name them."""

    estimate_type: Any = None  # if not the usual `Estimate`
    stops_early: np.ndarray | None = None  # the series of a ragged chunk that must not be padded

    def __init__(
        self,
        y: Any,
        family: Family,
        unit: Any = None,
        clock: Clock | None = None,
        components: Labels | None = None,
        in_place: bool = False,
        /,
        *,
        axis: Any = None,
        exposure: Any = None,
        weights: Any = None,
        times: Any = None,
        **unknown: Any,
    ) -> None:
        if unknown:
            raise TypeError(f"unexpected keyword argument {next(iter(unknown))!r}")
        batch = self._unwrap(y, axis, family.is_vector)
        self.batch = batch = _in_order(batch, family, components) if batch.components else batch
        self._axis = axis
        values = batch.in_place() if in_place else batch.values
        self.family = family.with_inputs(values.shape[-1])
        self.arrays: Arrays = {"y": values, **batch.implied()}
        for name, value in ("exposure", exposure), ("weights", weights), ("times", times):
            if value is not None:
                if name in self.arrays:
                    raise ValueError(f"y carries its own {name}; do not give {name} as well")
                self.arrays[name] = self.aligned(value, name)
        if "exposure" in self.arrays and "weights" in self.arrays:
            raise ValueError("give exposure or weights, not both")
        family.check_exposure("exposure" in self.arrays)

        self.timed, self.clock = "times" in self.arrays, clock
        if self.timed:
            self.times = self.arrays["times"]
            unit = unit(self) if callable(unit) else unit
            self.clock = clock.resumed(self.times) if clock else Clock.starting(self.times, unit)
            self.arrays["times"] = self.clock.read(self.times)
        else:
            refuse_untimed(None if callable(unit) else unit)
            batch.refuse_ties()

    def _unwrap(self, y: Any, axis: Any, vector: bool) -> Batch:
        return unwrap(y, axis, vector)

    def aligned(self, value: Any, name: str) -> np.ndarray:
        """A per-step argument, matched to the steps of `y`."""
        array = self.batch.per_step(value, name)
        return read_times(array) if name == "times" else checks.real_array(array, name)

    def like_y(self, value: Any) -> np.ndarray:
        """Values of Y, one for all steps or in the form of `y`. Only a vector has a last axis."""
        if not self.family.is_vector:
            return self.aligned(value, "y")[..., 0]
        if isinstance(value, Aligned):
            return value.array
        if (
            not isinstance(value, Batch | Handle)
            and len(getattr(value, "shape", None) or np.shape(value)) <= 1
        ):
            labels, values = by_label(value)
            if labels is not None and self.batch.components is not None:
                values = np.asarray(values)[labels.require(self.batch.components, "y")]
            return checks.real_array(values, "y")
        values = self.batch.matched(unwrap(value, self._axis, True), "y")
        if values.shape != self.batch.values.shape:
            raise ValueError(f"y has shape {values.shape}, unlike the data")
        return values

    def lag(self, steps: int) -> int:
        """That of a predictor. Beyond the data, all lags are alike."""
        return min(checks.whole(steps, "steps", 1), self.batch.grid.n_steps + 1)

    def room(self, out: Any, width: int, scalar: bool, dtype: Any = None, **inputs: Any) -> Any:
        """The user's `out`, checked, or else a new array. `inputs` are those besides the data."""
        if out is None:
            return self.batch.empty(width, dtype)
        target = self.batch.target(out, width, scalar)
        for name, array in (self.arrays | inputs).items():
            if self.batch.overlap(target, array):
                raise ValueError(f"out overlaps {name}, and input is never changed")
        return target

    def run(self, stage: Stage, operands: Arrays) -> None:
        """Run a stage of the recursion on the data and `operands`, or raise for a bad value."""
        grid, arrays = self.batch.grid, self.arrays | taken_by(stage, operands)
        if "steady_start" in operands:
            refuse_steady(self.timed)
            if "state" not in arrays:
                arrays["state"] = start_at(grid.zeros(stage.roles["state"].width), operands)
        if "lead" in arrays:
            grid = grid._replace(lead=arrays.pop("lead"))
        if "state" in arrays:  # a carried state may have more cells than this stage needs
            arrays["state"] = arrays["state"][..., : stage.roles["state"].width]
        start = arrays["state"].copy("K") if self.timed and "state" in arrays else None  # its clock
        if not self.traverse(stage, grid, arrays, forgets=True):
            self.explain(operands["law"], start)

    def scan(self, stage: Stage, operands: Arrays, progress: Any = None, lead: int = 0) -> bool:
        """Run any other stage. It returns False for a bad value, and leaves it to `explain`."""
        grid = self.batch.grid._replace(lead=lead)
        return self.traverse(stage, grid, self.arrays | operands, progress)

    def detach(self) -> None:
        """Copy the data, for results that are derived later, when their buffers may be reused."""
        self.arrays = {name: np.array(array) for name, array in self.arrays.items()}
        self.batch = self.batch.replaced(values=self.arrays["y"])

    def keep_near(self) -> None:
        """Several passes will follow. On a GPU, that is worth one transfer."""

    def traverse(
        self, stage: Stage, grid: Grid, arrays: Arrays, progress: Any = None, forgets: bool = False
    ) -> bool:
        if self.stops_early is not None:
            parts = _apart(stage, grid, arrays, self.stops_early)
            return all(dispatch.scan(stage, *part) for part in parts)
        memory = partial(self._memory, arrays["law"]) if forgets else None
        return dispatch.scan(stage, grid, arrays, progress, memory)

    def on_host(self, row: Any) -> np.ndarray:
        return row

    def _memory(self, law: np.ndarray) -> float:
        """The number of steps in which the recursion forgets its state."""
        rate = -math.log(law[..., DISCOUNT].max())
        if self.timed:
            times = self.arrays["times"]
            rate *= float(np.min(times[-1].astype(float) - times[0])) / len(times)
        return _FORGOTTEN / rate if rate > 0 else math.inf

    def explain(self, law: np.ndarray, state: np.ndarray | None = None) -> NoReturn:
        """Raise an error for the first bad value of the first series that has one."""
        self.arrays["y"] = self.batch.values
        spoilt = np.empty((*self.batch.grid.shape, 1))
        operands, stage = (
            {"law": law, "spoilt": spoilt},
            locator_stage(self.family.kernel, self.timed),
        )
        if state is not None:
            operands["state"] = state[..., : stage.roles["state"].width]
        self.scan(stage, operands)
        series = int(np.argmax(spoilt.ravel() > 0))
        index, step = self.batch.locate(series, int(spoilt.flat[series]))
        at = {}
        for name, array in self.arrays.items():
            row = array[tuple(i % n for i, n in zip(index, array.shape, strict=False))]
            at[name] = self.on_host(row).astype(float)
        raise self.batch.bad_value(series, step, *self._cause(at, index, law))

    def _cause(self, at: Arrays, index: tuple[int, ...], law: np.ndarray) -> tuple[str, Any, str]:
        """Which of one step's arrays is at fault, its value, and the rule that it breaks."""
        y, observed = at["y"], not np.isnan(at["y"]).any()
        shown = y[0] if len(y) == 1 else np.array2string(y, threshold=12)
        if len(y) > 12 and (huge := np.flatnonzero(abs(y) > LARGEST_ROOT)).size:
            names = self.batch.components.keys if self.batch.components else range(len(y))
            shown = f"{y[huge[0]]} in component {names[huge[0]]}"
        if (abs(y) > LARGEST).any():
            return "y", shown, f"it must be finite and within ±{LARGEST}, or NaN if missing"
        for name in at.keys() & ("exposure", "weights"):
            size = at[name][0]
            valid = size == 0 or SMALLEST_SIZE <= size <= LARGEST_SIZE
            if not valid and (observed or size == size):
                rule = f"it must be 0 or from {SMALLEST_SIZE} to {LARGEST_SIZE}"
                return name, size, f"{rule}, and may be NaN only where y is missing"
        if "exposure" in at and y[0] > 0 and y[0] / LARGEST > at["exposure"][0]:
            return "y", shown, f"exposure is {at['exposure'][0]} there, and a count needs one"
        steps = self.batch.values.shape[:-1]
        constants = np.broadcast_to(self.batch.by_step(law), (*steps, law.shape[-1]))[index][2:]
        if "times" in at and self.family.supports(y, at.get("exposure"), constants):
            rule = "times must be finite and must not decrease, and may be missing only where y is"
            return "times", np.broadcast_to(self.times, (*steps, 1))[index][0], rule
        shown = f"{shown} with exposure {at['exposure'][0]}" if "exposure" in at else shown
        return "y", shown, f"{self.family.name} takes {self.family.support}"


def observe(
    y: Any,
    family: Family,
    unit: Any,
    components: Labels | None = None,
    in_place: bool = False,
    /,
    *,
    device: Any = None,
    **options: Any,
) -> Observations:
    """The `Observations` of a call, on the back end that `runs_on` has chosen."""
    if device == "cuda":
        on_gpu = import_module("ewfast.gpu.observations").DeviceObservations
        return on_gpu(y, family, unit, None, components, **options)
    return Observations(y, family, unit, None, components, in_place, **options)
