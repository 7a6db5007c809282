"""A filter's state between chunks of data. Streams, fits and forecasts all go on from one."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from ewfast_kernels.observe import CLOCK, CLOCK_SET
from ewfast_kernels.recursion import CONSTANTS, DATA_WEIGHT, FULL_WEIGHT, LAST_SIZE, MEAN
from ewfast_kernels.stages.carry import places
from ewfast_kernels.stages.filter import carrying_stage
from ewfast_kernels.traversal import cpu
from ewfast_kernels.traversal.stage import Grid

from ..core.covariances import advance
from ..core.observations import Observations, taken_by
from ..core.parameters import Parameters
from ..data import Aligned, Batch, Labels, roster, unwrap
from ..data.clock import Clock
from ..families import Family, Point
from ..results.estimate import columns_at
from ..results.forecast import DEFAULT_PATHS, MOST_PATHS, MOST_STEPS, Forecast
from ..results.recent import RecentErrors
from ..support import checks
from ..support.errors import InputError
from ..support.types import Arrays, Frame
from .gaps import NO_ROWS, Gaps, gap_lengths, latest_totals, recorded, regrouped_rows
from .large import LargePredictive
from .newcomers import extended, half_an_event
from .predictive import Predictive
from .simulation import steps_ahead

_USES = frozenset({"exposure", "times"})  # what comes with every chunk, or with none


class Chunk(NamedTuple):
    """Data that have been matched to a state."""

    parameters: Parameters
    data: Observations
    operands: Arrays  # with a copy of the state's cells for the chunk to advance
    labels: Labels | None  # of the state's series, new ones included
    states: np.ndarray | None = None  # of those series, if the chunk is matched by label
    rows: Any = None  # where the chunk's series are among them
    before: np.ndarray | None = None  # the cells that were copied, if all were

    @classmethod
    def first(cls, parameters: Parameters, data: Observations) -> "Chunk":
        batch = data.batch
        operands = parameters.operands(batch)
        if batch.labels and parameters.shape and parameters.labels is None:
            parameters = parameters.with_columns({}, batch)  # they now stay with these labels
        cells = parameters.first_state(operands, data, places(data.family.kernel).width)
        return cls(parameters, data, operands | {"state": cells}, batch.labels)


@dataclass(frozen=True, eq=False)
class State:
    """It never changes, so a chunk that is refused leaves it as it was."""

    parameters: Parameters
    family: Family  # once data came, with their number of components
    form: Batch | None = None  # of the latest chunk
    cells: np.ndarray = field(default_factory=lambda: np.empty(0))
    clock: Clock | None = None
    uses: frozenset[str] = frozenset()  # of exposure and times
    n_steps: int = 0
    gap_rows: np.ndarray = field(default_factory=NO_ROWS.copy)  # see `gaps`
    errors: RecentErrors | None = None  # only a fit's state keeps them

    @classmethod
    def before_data(cls, parameters: Parameters) -> "State":
        return cls(parameters, parameters.family)

    def forecast(
        self,
        horizon: int = 1,
        level: Any = (80, 95),
        cumulative: bool = False,
        future_exposure: Any = None,
        future_times: Any = None,
        n_paths: int = DEFAULT_PATHS,
        seed: int = 0,
        history: Batch | None = None,
    ) -> Forecast[Any]:
        if self.form is None:
            raise ValueError("the stream has seen no data; call update first")
        if (places := roster.living(self.form)) is not None:
            rows = regrouped_rows([self.gap_rows], [len(self.cells)], places)
            form = self.form.of_series(places)
            ahead = horizon, level, cumulative, future_exposure, future_times, n_paths, seed
            errors = RecentErrors.gathered([self.errors], places)
            living = replace(
                self, form=form, cells=self.cells[places], gap_rows=rows, errors=errors
            )
            return living.forecast(*ahead, history)
        family = self.family
        batch = self.form.future(checks.whole(horizon, "horizon", 1, MOST_STEPS), future_times)
        cells = batch.values.size / family.kernel.inputs * (family.marginals or family).width
        checks.fits_in_memory(8.0 * cells, "the forecast")
        if checks.flag(cumulative, "cumulative") and not family.is_additive:
            raise ValueError(f"cumulative has no meaning for {family.name}")
        if family.has_totals and future_exposure is None:
            sizes = {"totals": latest_totals(self.cells)}
        else:
            sizes = {}
        for name, value in ("exposure", future_exposure), ("times", future_times):
            if name in self.uses and value is None:
                message = f"the data came with {name}, so the forecast needs {{future_{name}}}"
                raise InputError(message)
        if future_times is not None and "times" not in self.uses:
            if batch.calendar is None:
                raise InputError("{future_times} needs data that came with times or dates")
            future_times = None  # they only date the steps
        operands = self.parameters.operands(batch) | sizes
        operands |= steps_ahead(family, batch, self.clock, future_exposure, future_times, "future_")
        n_paths = checks.whole(n_paths, "n_paths", 1, MOST_PATHS)
        gaps = Gaps(family, self.cells, self.gap_rows, self.uses)
        if "spread_cells" in operands:
            operands["spread_cells"] = self._early_spread(operands, gaps.start)
        kind = LargePredictive if family.marginals else Predictive
        source = kind(family, batch, operands, gaps, cumulative, n_paths, seed, self.errors)
        return Forecast(batch, source, level, history)

    def _early_spread(self, operands: Arrays, cells: np.ndarray) -> np.ndarray:
        """A fit's spread is that of a filter in its steady state, whose gain is 1 − λ. While the
        gain n/A is higher, the level is less sure, and adds the difference to the variance.
        """
        gain = cells[..., LAST_SIZE] / np.maximum(cells[..., FULL_WEIGHT], 1e-300)
        excess = operands["law"][..., DATA_WEIGHT] * (gain - operands["band"][..., -1]).clip(0, 1)
        scaling = np.concatenate([spread.scaling for spread in self.family.spreads])
        return operands["spread_cells"] * (1 + ("anchor" in operands) * excess[..., None] * scaling)

    def to_frame(self) -> Frame:
        """A table of each series' current mean and usual parameters."""
        if self.form is None:
            raise ValueError("the stream has seen no data; call update first")
        operands = self.parameters.operands(self.form)
        started = self.cells[..., LAST_SIZE, None] > 0
        cells = np.where(
            started,
            self.cells[..., MEAN : MEAN + self.family.width],
            operands.get("anchor", np.nan),
        )
        point = Point(self.family, self.family.unfolded(cells), operands["law"][..., CONSTANTS:])
        return self.form.series_table(columns_at(point))

    def through(self, chunk: Chunk) -> "State":
        """The state after a chunk, without the time and memory that its filter would take."""
        advance(chunk.data, chunk.operands)
        return self.after(chunk)

    def prepare(self, y: Any, options: Any, ended: Any = None) -> Chunk:
        """Match the next chunk to this state. The series `ended` are over after it."""
        own, past = self.parameters, self.form
        y = [y] if type(y) is not np.ndarray and np.isscalar(y) else y
        batch = unwrap(y, options.get("axis"), own.family.is_vector)
        batch = roster.closing(batch, ended)
        batch = to_last_exposure(batch if past is None else batch.after(past), options)
        components = own.components or (past.components if past else None)
        unit = own.dynamics.time_unit
        data = Observations(batch, own.family, unit, self.clock, components, **options)
        if past is None:
            return Chunk.first(own, data)
        batch, width = data.batch, places(data.family.kernel).width
        for name in uses_of(data) ^ self.uses:
            raise ValueError(f"{name} must come with every chunk of a stream, or with none")
        known = past.labels if past.grid.shape else None
        labels = batch.labels if batch.grid.shape else None
        if known is None or labels is None or max(len(past.grid.shape), len(batch.grid.shape)) > 1:
            self._check_same_series(data, known, labels)
        elif width != self.cells.shape[-1]:
            self._check_same_series(data, None, None)
        if known is None or labels is None:
            operands = own.operands(past if known else batch) | {"state": self.cells.copy("K")}
            labels = past.labels if known else batch.labels
            return Chunk(own, data, operands, labels, before=self.cells)

        if batch.behind is None:  # a panel's are distinct already
            labels.check_distinct()
        everyone = known.joined(labels) if len(batch.grid.shape) == 1 else known
        states = np.zeros((len(everyone), width))
        states[: len(known)] = self.cells.reshape(-1, width)
        if past.behind is not None and past.behind.any():
            self._catch_up(states[: len(known)], past, batch)
        rows = everyone.find(labels)
        if len(everyone) > len(known):
            own = extended(own, labels)
        state, operands = states[rows].reshape(*batch.grid.shape, width), own.operands(batch)
        if len(everyone) > len(known):
            first = operands
            if own is not self.parameters and "anchor" in operands:
                borrows = self.parameters.labels.find(labels)[:, None] < 0  # type: ignore[union-attr]
                first = {"start": borrows * half_an_event(own, operands["anchor"])} | operands
            state[rows >= len(known)] = own.first_state(first, data, width)[rows >= len(known)]
        if data.timed and batch.grid.offsets is not None:
            _refuse_consumed(data, state)
        elif batch.grid.offsets is not None:
            short = (np.diff(batch.grid.offsets) < batch.grid.n_steps) & (state[:, LAST_SIZE] > 0)
            data.stops_early = short if short.any() else None
        return Chunk(own, data, operands | {"state": state}, everyone, states, rows)

    def _check_same_series(self, data: Observations, known: Any, labels: Any) -> None:
        assert self.form is not None
        shape = (*data.batch.grid.shape, places(data.family.kernel).width)
        if known is not None and labels is not None:
            if len(known) != len(labels) or (known.find(labels) < 0).any():
                raise ValueError(
                    f"y has the series {labels}, but the stream has {known}; with several "
                    "dimensions of series, every chunk must have them all"
                )
            shape = (*self.cells.shape[:-1], shape[-1])
        elif (data.batch.grid.offsets is not None) != (self.form.behind is not None):
            raise ValueError(
                "a Panel is matched by label, so every chunk of its stream needs labels"
            )
        if shape != self.cells.shape:
            raise ValueError(
                f"y has series of shape {shape[:-1]} with {data.family.kernel.inputs} input(s), "
                f"but the stream has {self.cells.shape[:-1]} with {self.family.kernel.inputs}; "
                "a single step keeps its time axis, as in y[t : t + 1]"
            )

    def _catch_up(self, states: np.ndarray, past: Any, batch: Batch) -> None:
        """Advance the series that ended early, once a chunk says what absent rows mean."""
        absent = getattr(batch, "absent", "missing")
        if absent is None:
            return
        if absent == "zero" and "exposure" in self.uses:
            raise ValueError(
                f"series {past.labels.keys[past.behind.argmax()]!r} ended before the last chunk "
                "did, and its absent rows have no exposure; use absent='missing' in from_long"
            )
        value = 0.0 if absent == "zero" else np.nan
        _skip(self.family, self.parameters.operands(past), states, past.behind, value)

    def after(self, chunk: Chunk) -> "State":
        """The state once a stage has advanced the chunk's."""
        data, batch, state = chunk.data, chunk.data.batch, chunk.operands["state"]
        form = batch.as_past(self.form, chunk.labels)
        gap_rows, uses = self.gap_rows, uses_of(data)
        if uses:
            gap_rows = recorded(gap_rows, data, gap_lengths(data.family, state), chunk.rows)
        if batch.behind is not None and getattr(batch, "absent", None):
            _skip(data.family, chunk.operands, state, batch.behind)
        if chunk.states is not None:
            chunk.states[chunk.rows] = state.reshape(-1, state.shape[-1])
            state = chunk.states.reshape(*form.grid.shape, state.shape[-1])
            goes_on = getattr(batch, "absent", "missing") in ("zero", "missing")
            if len(chunk.rows) < len(chunk.states) and goes_on:
                steps = np.full(len(state), batch.n_periods)
                steps[chunk.rows] = 0
                times = data.arrays["times"] if data.timed else None
                _skip(data.family, chunk.parameters.operands(form), state, steps, times=times)
                if times is not None and times.shape[1] == 1:
                    absent = np.flatnonzero(steps)
                    lengths = gap_lengths(data.family, state[absent])
                    gap_rows = recorded(gap_rows, data, lengths, absent, absent=True)
        clock = data.clock if batch.grid.n_steps else self.clock
        n_steps = self.n_steps + (batch.grid.n_steps if data.timed else batch.n_periods)
        return State(chunk.parameters, data.family, form, state, clock, uses, n_steps, gap_rows)

    def record(self) -> dict[str, Any]:
        """All but the parameters and the form, which the owner saves."""
        plain: Arrays = {"family": self.family, "clock": self.clock, "n_steps": self.n_steps}
        plain["errors"] = self.errors and self.errors.values
        return plain | {"state": self.cells, "gap_rows": self.gap_rows, "uses": sorted(self.uses)}

    @classmethod
    def restored(cls, parameters: Parameters, form: Batch | None, record: Arrays) -> "State":
        clock, uses = record["clock"] and Clock(*record["clock"]), frozenset(record["uses"])
        return cls(
            parameters,
            record["family"],
            form,
            record["state"],
            clock,
            uses,
            record["n_steps"],
            record["gap_rows"],
            None if record.get("errors") is None else RecentErrors(record["errors"]),
        )


def uses_of(data: Observations) -> frozenset[str]:
    return _USES.intersection(data.arrays)


def to_last_exposure(batch: Batch, options: Any) -> Batch:
    """With the missing steps after each series' last row, if an exposure may be known for them."""
    return batch if isinstance(options.get("exposure"), Aligned | None) else batch.to_end()


def _skip(
    family: Family,
    operands: Arrays,
    state: np.ndarray,
    steps: np.ndarray,
    value: float = np.nan,
    times: np.ndarray | None = None,
) -> None:
    """Advance each series of `state` by its number of `steps`, which all hold `value`."""
    if times is not None and times.shape[1] > 1:
        return  # each series has its own times, so an absent one has none
    if times is None:  # a run for each binary digit, since series in a run must be equally long
        runs = [
            (1 << bit, steps >> bit & 1) for bit in range(int(steps.max(initial=0)).bit_length())
        ]
    else:
        runs = [(int(steps.max()), steps)]
    for length, chosen in runs:
        rows = np.flatnonzero(chosen)
        arrays = {
            name: x if x.ndim == 1 else np.broadcast_to(x, (len(state), x.shape[-1]))[rows]
            for name, x in (operands | {"state": state}).items()
        }
        arrays["y"] = np.full((1, 1, 1), value)
        arrays |= {} if times is None else {"times": times}
        stage = carrying_stage(family.kernel, times is not None)
        if len(rows) and not cpu.scan(stage, Grid(length, (len(rows),)), taken_by(stage, arrays)):
            raise ValueError(f"a series cannot take absent rows as {value}: {family.support}")
        state[rows] = arrays["state"]


def _refuse_consumed(data: Observations, state: np.ndarray) -> None:
    """Each series of a ragged chunk must begin after its last time. A tie is a row sent twice."""
    offsets: Any = data.batch.grid.offsets
    series = np.flatnonzero((np.diff(offsets) > 0) & (state[:, CLOCK_SET] > 0))
    consumed = series[data.arrays["times"][offsets[series], 0] <= state[series, CLOCK]]
    if len(consumed):
        raise ValueError(
            f"the stream has already consumed the time of {data.batch.describe(consumed[0], 0)}; "
            "pass only later rows, and keep those of one time in one chunk"
        )
