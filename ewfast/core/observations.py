"""The data of one call: unwrapped, aligned, run through a stage, and explained if it is bad."""

import math
from functools import partial
from typing import Any, NoReturn, TypedDict

import numpy as np

from ewfast_kernels.families.base import LARGEST
from ewfast_kernels.observe import LARGEST_SIZE, SMALLEST_SIZE
from ewfast_kernels.recursion import DISCOUNT
from ewfast_kernels.stages.locate import locator_stage
from ewfast_kernels.traversal import dispatch
from ewfast_kernels.traversal.stage import Grid, Stage

from .. import gpu
from ..data import Batch, Labels, unwrap
from ..data.clock import Clock, read_times
from ..data.labels import by_label
from ..families import Family, Product
from ..support import checks

Arrays = dict[str, Any]
_FORGOTTEN = 80.0  # after a decay of exp(−80), two filters that see the same data agree bit for bit


class DataOptions(TypedDict, total=False):
    """What every call that takes `y` also takes. See `Model`."""

    axis: Any
    exposure: Any
    weights: Any
    times: Any
    device: str | None


def _in_order(batch: Batch, family: Family, components: Labels | None) -> Batch:
    """With named components where the model, or else a product's channels, expect them."""
    assert batch.components is not None
    by_channel = isinstance(family, Product) and set(batch.components.keys) == {*family.channels}
    if by_channel and not components:
        components = Labels(list(family.channel_names))
    return batch.with_components(components) if components else batch


class Observations:
    """`y` with its exposure, weights and times, in `arrays` as the kernels name them."""

    estimate_type: Any = None  # if not the usual `Estimate`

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
        if unknown.pop("device", None) not in (None, "cpu"):
            raise ValueError("this call is not supported on a GPU; leave device out")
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
        elif unit is not None and not callable(unit):
            raise ValueError(f"the model discounts per {unit} of time, so it needs times")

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
        if (
            not isinstance(value, Batch)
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

    def run(self, stage: Stage, operands: Arrays) -> None:
        """Run a stage of the recursion on the data and `operands`, or raise for a bad value."""
        grid, arrays = self.batch.grid, self.arrays | operands
        if "lead" in arrays:
            grid = grid._replace(lead=arrays.pop("lead"))
        start = arrays["state"].copy("K") if self.timed and "state" in arrays else None  # its clock
        if not self._traverse(stage, grid, arrays, forgets=True):
            self.explain(operands["law"], start)

    def scan(self, stage: Stage, operands: Arrays, progress: Any = None) -> None:
        """Run a stage on data that have been checked."""
        self._traverse(stage, self.batch.grid, self.arrays | operands, progress)

    def keep_near(self) -> None:
        """Several passes will follow. On a GPU, that is worth one transfer."""

    def _traverse(
        self, stage: Stage, grid: Grid, arrays: Arrays, progress: Any = None, forgets: bool = False
    ) -> bool:
        memory = partial(self._memory, arrays["law"]) if forgets else None
        return dispatch.scan(stage, grid, arrays, progress, memory)

    def _on_host(self, row: Any) -> np.ndarray:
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
        operands = {"law": law, "spoilt": spoilt} | ({} if state is None else {"state": state})
        stage = locator_stage(self.family.kernel, self.timed)
        self.scan(stage, operands)
        series = int(np.argmax(spoilt.ravel() > 0))
        index, step = self.batch.locate(series, int(spoilt.flat[series]))
        at = {}
        for name, array in self.arrays.items():
            row = array[tuple(i % n for i, n in zip(index, array.shape, strict=False))]
            at[name] = self._on_host(row).astype(float)
        raise ValueError(self._cause(at, index, law).format(self.batch.describe(series, step)))

    def _cause(self, at: Arrays, index: tuple[int, ...], law: np.ndarray) -> str:
        """The message for one step's values, with {} for its place."""
        y, observed = at["y"], not np.isnan(at["y"]).any()
        shown = y[0] if len(y) == 1 else np.array2string(y, threshold=12)
        if (abs(y) > LARGEST).any():
            return (
                f"y is {shown} at {{}}; it must be finite and within ±{LARGEST}, or NaN if missing"
            )
        for name in at.keys() & ("exposure", "weights"):
            size = at[name][0]
            if not (size == 0 or SMALLEST_SIZE <= size <= LARGEST_SIZE) and (
                observed or size == size
            ):
                return (
                    f"{name} is {size} at {{}}; it must be 0 or from {SMALLEST_SIZE} to "
                    f"{LARGEST_SIZE}, and may be NaN only where y is missing"
                )
        if "exposure" in at and y[0] > 0 and y[0] / LARGEST > at["exposure"][0]:
            return f"y is {shown} at {{}}, where exposure is {at['exposure'][0]}; a count needs one"
        constants = np.broadcast_to(
            self.batch.by_step(law), (*self.batch.values.shape[:-1], law.shape[-1])
        )[index][2:]
        if "times" in at and self.family.supports(y, at.get("exposure"), constants):
            time = np.broadcast_to(self.times, (*self.batch.values.shape[:-1], 1))[index][0]
            return (
                f"times is {time} at {{}}; times must be finite and must not decrease, and may be "
                "missing only where y is"
            )
        trials = f" with exposure {at['exposure'][0]}" if "exposure" in at else ""
        return f"y is {shown}{trials} at {{}}; {self.family.name} takes {self.family.support}"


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
    """The `Observations` of a call that can run on a GPU."""
    if (device is not None or type(y) is not np.ndarray) and gpu.wanted(device, y):
        from ..gpu.observations import DeviceObservations

        return DeviceObservations(y, family, unit, None, components, **options)
    return Observations(y, family, unit, None, components, in_place, **options)
