"""Filtering data as it arrives."""

from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from ewfast_kernels.recursion import LAST_SIZE
from ewfast_kernels.stages.common import state_width
from ewfast_kernels.stages.filter import filter_stage

from . import checks
from .clock import Clock
from .containers import Batch
from .estimate import Estimate
from .families import Family
from .forecast import DEFAULT_PATHS, MOST_PATHS, MOST_STEPS, Forecast
from .observations import Arrays, DataOptions, Observations
from .score import Score, score_of
from .simulation import Outlook, steps_ahead

if TYPE_CHECKING:
    from .model import Model


class Stream:
    """A filter that keeps a few numbers per series between chunks of data.

    A chunk has the form of `y`, time axis included. Any chunking gives the result of one call,
    and a chunk that is refused leaves the stream as it was. Make one with `Model.stream`.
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
        data, operands = self._prepare(y, options)
        estimate = Estimate(data, filter_stage, operands, out)
        self._commit(data, operands["state"])
        return estimate

    def advance(self, y: Any, **options: Unpack[DataOptions]) -> None:
        """Consume a chunk without the time and memory that its filter would take."""
        data, operands = self._prepare(y, options)
        data.run(filter_stage(data.family.kernel, data.timed), operands)
        self._commit(data, operands["state"])

    def score(
        self, y: Any, *, start: int = 0, integrated: bool = False, **options: Unpack[DataOptions]
    ) -> Score:
        """Score a chunk as the continuation of the stream. The chunk is not consumed."""
        return score_of(*self._prepare(y, options), start, integrated)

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
            is the row totals, by default the latest one.
        n_paths, seed
            Quantiles are exact at one step, and come from this many simulated paths beyond.
        """
        if self._batch is None:
            raise ValueError("the stream has seen no data; call update first")
        family = self._family
        batch = self._batch.future(checks.whole(horizon, "horizon", 1, MOST_STEPS), future_times)
        checks.fits_in_memory(8.0 * batch.values.size * family.width, "the forecast")
        if cumulative and not family.is_additive:
            raise ValueError(f"cumulative has no meaning for {family.name}")
        if family.has_totals and future_exposure is None:
            sizes = {"totals": np.maximum(self._state[None, ..., LAST_SIZE, None].round(), 1)}
        else:
            sizes = {}
        for name, value in ("exposure", future_exposure), ("times", future_times):
            if name in self._uses and value is None:
                raise ValueError(f"the data came with {name}, so the forecast needs future_{name}")
        if future_times is not None and "times" not in self._uses:
            raise ValueError("future_times needs data that came with times")
        operands = self.model._operands(batch) | sizes | {"state": self._state}
        operands |= steps_ahead(
            family, batch, self._clock, future_exposure, future_times, "future_"
        )
        n_paths = checks.whole(n_paths, "n_paths", 1, MOST_PATHS)
        return Forecast(
            batch, Outlook(family, batch.grid, operands, cumulative, n_paths, seed), level
        )

    def _prepare(self, y: Any, options: Any) -> tuple[Observations, Arrays]:
        """A chunk's data, and the operands with a copy of the state for it to advance."""
        data = self.model._observe([y] if np.isscalar(y) else y, options, self._clock)
        shape = (*data.batch.grid.shape, state_width(data.family.kernel))
        if self._batch is None:
            return data, self.model._operands(data.batch) | {"state": np.zeros(shape)}
        if shape != self._state.shape:
            raise ValueError(
                f"y has series of shape {shape[:-1]} with {data.family.kernel.inputs} input(s), "
                f"but the stream has {self._state.shape[:-1]} with {self._family.kernel.inputs}; "
                "a single step keeps its time axis, as in y[t : t + 1]"
            )
        for name in _uses(data) ^ self._uses:
            raise ValueError(f"{name} must come with every chunk of a stream, or with none")
        return data, self.model._operands(data.batch) | {"state": self._state.copy()}

    def _commit(self, data: Observations, state: np.ndarray) -> None:
        self._family, self._batch = data.family, data.batch.without_values()
        self._state, self._uses = state, _uses(data)
        if data.batch.grid.n_steps:
            self._clock = data.clock
        self.n_steps += data.batch.grid.n_steps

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
