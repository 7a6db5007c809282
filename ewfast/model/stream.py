"""Filtering data as it arrives."""

from typing import TYPE_CHECKING, Any, Self, Unpack

import numpy as np

from ..core.dispatch import runs_on
from ..data import roster
from ..results.estimate import Estimate, estimate
from ..results.forecast import DEFAULT_PATHS, Forecast
from ..results.score import Score, score_of
from ..support.types import DataOptions, Frame, Levels, Values, Y
from .state import State

if TYPE_CHECKING:
    from .model import Model


class Stream:
    """A filter that keeps a few numbers per series between chunks of data.

    A chunk has the form of `y`, time axis included. Any chunking gives the result of one call,
    and a chunk that is refused leaves the stream as it was. Make one with `Model.stream`.

    Labelled chunks are matched by label: an absent series is advanced, and a time that the stream
    has consumed is refused. A new series starts afresh; if the model has parameters by label and
    none for it, it borrows the others'.
    """

    def __init__(self, model: "Model") -> None:
        self._model, self._state = model, State.before_data(model.parameters)

    def __repr__(self) -> str:
        return f"<Stream of {self.model!r} after {self.n_steps} steps>"

    @property
    def model(self) -> "Model":
        """Parameters that were given by position have the labels of the first chunk."""
        parameters = self._state.parameters
        return self._model if parameters is self._model.parameters else self._model.of(parameters)

    @property
    def n_steps(self) -> int:
        return self._state.n_steps

    @property
    def labels(self) -> list[Any] | None:
        """The series seen so far, if they have labels. A forecast has this order."""
        labels = self._state.form.labels if self._state.form else None
        return None if labels is None else list(labels.keys)

    @property
    def ended(self) -> list[Any]:
        """Those of `labels` that have ended, and get no forecast."""
        return roster.ended_labels(self._state.form)

    def to_frame(self) -> Frame:
        """A table of each series' current mean and usual parameters."""
        return self._state.to_frame()

    @runs_on()
    def update(
        self,
        y: Y,
        *,
        ended: Any = None,
        out: np.ndarray | None = None,
        **options: Unpack[DataOptions],
    ) -> Estimate[Y]:
        """Consume a chunk and return its filter. `ended` is as in a fit's `update`."""
        chunk = self._state.prepare(y, options, ended)
        if out is None:  # whoever gives one wants no more memory taken
            chunk.data.detach()
        filtered = estimate(chunk.data, 0, chunk.operands, out, chunk.before)
        self._state = self._state.after(chunk)
        return filtered

    @runs_on()
    def advance(self, y: Y, *, ended: Any = None, **options: Unpack[DataOptions]) -> None:
        """Consume a chunk without the time and memory that its filter would take."""
        self._state = self._state.through(self._state.prepare(y, options, ended))

    @runs_on()
    def score(
        self, y: Y, *, start: int = 0, integrated: bool = False, **options: Unpack[DataOptions]
    ) -> Score[Y]:
        """Score a chunk as the continuation of the stream. The chunk is not consumed."""
        chunk = self._state.prepare(y, options)
        return score_of(chunk.data, chunk.operands, start, integrated)

    def forecast(
        self,
        horizon: int = 1,
        *,
        level: Levels = (80, 95),
        cumulative: bool = False,
        future_exposure: "Values | None" = None,
        future_times: "Values | None" = None,
        n_paths: int = DEFAULT_PATHS,
        seed: int = 0,
    ) -> Forecast[Any]:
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
        ahead = horizon, level, cumulative, future_exposure, future_times, n_paths, seed
        return self._state.forecast(*ahead)

    def __ewfast_save__(self) -> dict[str, Any]:
        return {"model": self.model, "form": self._state.form} | self._state.record()

    @classmethod
    def __ewfast_load__(cls, record: dict[str, Any]) -> Self:
        stream = cls(record["model"])
        stream._state = State.restored(record["model"].parameters, record["form"], record)
        return stream
