"""Filtering data as it arrives."""

from typing import TYPE_CHECKING, Any, NamedTuple, Unpack

import numpy as np

from ewfast_kernels.observe import CLOCK, CLOCK_SET
from ewfast_kernels.recursion import CONSTANTS, LAST_SIZE, MEAN
from ewfast_kernels.stages.common import state_width
from ewfast_kernels.stages.filter import filter_stage
from ewfast_kernels.traversal import cpu
from ewfast_kernels.traversal.stage import Grid

from ..core.observations import Arrays, DataOptions, Observations
from ..data import Aligned, Batch, Labels, unwrap
from ..data.clock import Clock
from ..families import Family, Point
from ..results.estimate import Estimate, columns_at
from ..results.forecast import DEFAULT_PATHS, MOST_PATHS, MOST_STEPS, Forecast
from ..results.score import Score, score_of
from ..support import checks
from .predictive import Predictive
from .simulation import steps_ahead

if TYPE_CHECKING:
    from .model import Model


class Stream:
    """A filter that keeps a few numbers per series between chunks of data.

    A chunk has the form of `y`, time axis included. Any chunking gives the result of one call,
    and a chunk that is refused leaves the stream as it was. Make one with `Model.stream`.

    Labelled chunks are matched by label: a new series starts afresh, an absent one is advanced,
    and a time that the stream has consumed is refused.
    """

    def __init__(self, model: "Model") -> None:
        self.model = model
        self.n_steps = 0
        self._family: Family = model.family  # once data came, with their number of components
        self._batch: Batch | None = None  # the latest chunk's form
        self._state = np.empty(0)
        self._clock: Clock | None = None
        self._uses: frozenset[str] = frozenset()  # of exposure and times

    def __repr__(self) -> str:
        return f"<Stream of {self.model!r} after {self.n_steps} steps>"

    def update(self, y: Any, *, out: Any = None, **options: Unpack[DataOptions]) -> Estimate:
        """Consume a chunk and return its filter."""
        chunk = self._prepare(y, options)
        estimate = Estimate(chunk.data, filter_stage, chunk.operands, out)
        self._commit(chunk)
        return estimate

    def advance(self, y: Any, **options: Unpack[DataOptions]) -> None:
        """Consume a chunk without the time and memory that its filter would take."""
        self._consume(y, options)

    def score(
        self, y: Any, *, start: int = 0, integrated: bool = False, **options: Unpack[DataOptions]
    ) -> Score:
        """Score a chunk as the continuation of the stream. The chunk is not consumed."""
        chunk = self._prepare(y, options)
        return score_of(chunk.data, chunk.operands, start, integrated)

    def forecast(
        self,
        horizon: int = 1,
        *,
        level: Any = (80, 95),
        cumulative: bool = False,
        future_exposure: Any = None,
        future_times: Any = None,
        n_paths: int = DEFAULT_PATHS,
        seed: int = 0,
    ) -> Forecast:
        """The law of the next `horizon` steps.

        Parameters
        ----------
        level
            The percentages of the intervals.
        cumulative
            Forecast the running total, as for demand over a lead time.
        future_exposure, future_times
            Needed if the data came with exposure or times. For a multinomial, `future_exposure`
            is the row totals, by default the latest one. If the data have dates but no regular
            calendar, `future_times` dates the steps.
        n_paths, seed
            Quantiles are exact at one step, and come from this many simulated paths beyond.
        """
        if self._batch is None:
            raise ValueError("the stream has seen no data; call update first")
        family = self._family
        batch = self._batch.future(checks.whole(horizon, "horizon", 1, MOST_STEPS), future_times)
        checks.fits_in_memory(8.0 * batch.values.size * family.width, "the forecast")
        if checks.flag(cumulative, "cumulative") and not family.is_additive:
            raise ValueError(f"cumulative has no meaning for {family.name}")
        if family.has_totals and future_exposure is None:
            sizes = {"totals": np.maximum(self._state[None, ..., LAST_SIZE, None].round(), 1)}
        else:
            sizes = {}
        for name, value in ("exposure", future_exposure), ("times", future_times):
            if name in self._uses and value is None:
                raise ValueError(f"the data came with {name}, so the forecast needs future_{name}")
        if future_times is not None and "times" not in self._uses:
            if batch.calendar is None:
                raise ValueError("future_times needs data that came with times or dates")
            future_times = None  # they only date the steps
        operands = self.model._operands(batch) | sizes | {"state": self._state}
        operands |= steps_ahead(
            family, batch, self._clock, future_exposure, future_times, "future_"
        )
        n_paths = checks.whole(n_paths, "n_paths", 1, MOST_PATHS)
        return Forecast(
            batch, Predictive(family, batch.grid, operands, cumulative, n_paths, seed), level
        )

    @property
    def labels(self) -> list[Any] | None:
        """The series seen so far, in the order of a forecast, if they have labels."""
        labels = self._batch.labels if self._batch else None
        return None if labels is None else list(labels.keys)

    def to_frame(self) -> Any:
        """A table of each series' current mean and usual parameters."""
        if self._batch is None:
            raise ValueError("the stream has seen no data; call update first")
        operands = self.model._operands(self._batch)
        started = self._state[..., LAST_SIZE, None] > 0
        cells = np.where(started, self._state[..., MEAN:], operands.get("anchor", np.nan))
        point = Point(self._family, cells, operands["law"][..., CONSTANTS:])
        return self._batch.series_table(columns_at(point))

    def _consume(self, y: Any, options: Any) -> Batch:
        chunk = self._prepare(y, options)
        chunk.data.run(filter_stage(chunk.data.family.kernel, chunk.data.timed), chunk.operands)
        self._commit(chunk)
        return chunk.data.batch

    def _prepare(self, y: Any, options: Any) -> "_Chunk":
        """Match a chunk to the stream, which is not changed."""
        model, past = self.model, self._batch
        batch = unwrap([y] if np.isscalar(y) else y, options.get("axis"), model.family.is_vector)
        if past is not None:
            batch = batch.after(past)
        if not isinstance(options.get("exposure"), Aligned | None):
            batch = batch.to_end()  # it may be known for the missing steps after a series' last row
        components = model._components or (past.components if past else None)
        data = Observations(
            batch, model.family, model.time_unit, self._clock, components, **options
        )
        batch, width = data.batch, state_width(data.family.kernel)
        if past is None:
            if batch.labels and batch.grid.shape and model._shape and model._labels is None:
                model._operands(batch)  # parameters by position now stay with these labels
                model = model._with_labels(batch)
            state = batch.grid.zeros(width)
            return _Chunk(model, data, model._operands(batch) | {"state": state}, batch.labels)

        for name in _uses(data) ^ self._uses:
            raise ValueError(f"{name} must come with every chunk of a stream, or with none")
        known, labels = (form.labels if form.grid.shape else None for form in (past, batch))
        if known is None or labels is None or max(len(past.grid.shape), len(batch.grid.shape)) > 1:
            self._check_same_series(data, known, labels)
        elif width != self._state.shape[-1]:
            self._check_same_series(data, None, None)
        if known is None or labels is None:
            operands = model._operands(past if known else batch) | {"state": self._state.copy("K")}
            return _Chunk(model, data, operands, past.labels if known else batch.labels)

        labels.check_distinct()
        everyone = known.joined(labels) if len(batch.grid.shape) == 1 else known
        states = np.zeros((len(everyone), width))
        states[: len(known)] = self._state.reshape(-1, width)
        if past.behind is not None and past.behind.any():
            self._catch_up(states[: len(known)], past, batch)
        rows = everyone.find(labels)
        state = states[rows].reshape(*batch.grid.shape, width)
        if data.timed and batch.grid.offsets is not None:
            _refuse_consumed(data, state)
        operands = model._operands(batch) | {"state": state}
        return _Chunk(model, data, operands, everyone, states, rows)

    def _check_same_series(self, data: Observations, known: Any, labels: Any) -> None:
        assert self._batch is not None
        shape = (*data.batch.grid.shape, state_width(data.family.kernel))
        if known is not None and labels is not None:
            if len(known) != len(labels) or (known.find(labels) < 0).any():
                raise ValueError(
                    f"y has the series {labels}, but the stream has {known}; with several "
                    "dimensions of series, every chunk must have them all"
                )
            shape = (*self._state.shape[:-1], shape[-1])
        elif (data.batch.grid.offsets is not None) != (self._batch.behind is not None):
            raise ValueError(
                "a Panel is matched by label, so every chunk of its stream needs labels"
            )
        if shape != self._state.shape:
            raise ValueError(
                f"y has series of shape {shape[:-1]} with {data.family.kernel.inputs} input(s), "
                f"but the stream has {self._state.shape[:-1]} with {self._family.kernel.inputs}; "
                "a single step keeps its time axis, as in y[t : t + 1]"
            )

    def _catch_up(self, states: np.ndarray, past: Any, batch: Batch) -> None:
        """Advance the series that ended early, once a chunk says what absent rows mean."""
        absent = getattr(batch, "absent", "missing")
        if absent is None:
            return
        if absent == "zero" and "exposure" in self._uses:
            raise ValueError(
                f"series {past.labels.keys[past.behind.argmax()]!r} ended before the last chunk "
                "did, and its absent rows have no exposure; use absent='missing' in from_long"
            )
        value = 0.0 if absent == "zero" else np.nan
        _skip(self._family, self.model._operands(past), states, past.behind, value)

    def _commit(self, chunk: "_Chunk") -> None:
        data, batch, state = chunk.data, chunk.data.batch, chunk.operands["state"]
        form = batch.as_past(self._batch, chunk.labels)
        if batch.behind is not None and getattr(batch, "absent", None):
            _skip(data.family, chunk.operands, state, batch.behind)
        if chunk.states is not None:
            chunk.states[chunk.rows] = state.reshape(-1, state.shape[-1])
            state = chunk.states.reshape(*form.grid.shape, state.shape[-1])
            if len(chunk.rows) < len(chunk.states) and batch.behind is None:
                steps = np.full(len(state), batch.n_periods)
                steps[chunk.rows] = 0
                times = data.arrays["times"] if data.timed else None
                _skip(data.family, chunk.model._operands(form), state, steps, times=times)
        self.model, self._family, self._batch = chunk.model, data.family, form
        self._state, self._uses = state, _uses(data)
        if batch.grid.n_steps:
            self._clock = data.clock
        self.n_steps += batch.grid.n_steps if data.timed else batch.n_periods

    def _to_record(self) -> dict[str, Any]:
        return {
            "model": self.model,
            "n_steps": self.n_steps,
            "family": self._family,
            "form": self._batch,
            "state": self._state,
            "clock": self._clock,
            "uses": sorted(self._uses),
        }

    @classmethod
    def _from_record(cls, record: dict[str, Any]) -> "Stream":
        stream = cls(record["model"])
        stream.n_steps, stream._family = record["n_steps"], record["family"]
        stream._batch, stream._state = record["form"], record["state"]
        stream._clock = record["clock"] and Clock(*record["clock"])
        stream._uses = frozenset(record["uses"])
        return stream


def _uses(data: Observations) -> frozenset[str]:
    return frozenset(data.arrays.keys() & ("exposure", "times"))


class _Chunk(NamedTuple):
    model: "Model"
    data: Observations
    operands: Arrays  # with a copy of the state for the chunk to advance
    labels: Labels | None  # of the stream's series, new ones included
    states: np.ndarray | None = None  # of those series, if the chunk is matched by label
    rows: Any = None  # where the chunk's series are among them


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
        stage = filter_stage(family.kernel, times is not None)
        if len(rows) and not cpu.scan(stage, Grid(length, (len(rows),)), arrays):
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
