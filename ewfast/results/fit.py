"""What every fit shares: its figures per series, its tables and its verbs."""

import math
from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from typing import Any, Generic, Self

import numpy as np

from ..core.per_series import places_among
from ..core.status import WORDS, tally
from ..data import Batch
from ..support.types import Arrays, Frame, Levels, PerSeriesResult, Y
from .forecast import DEFAULT_PATHS, Forecast
from .score import Score
from .steps import Steps
from .table import Table


class Fit(ABC, Generic[Y]):
    """Each series' fitted model, and its state at the end of the data.

    No verb estimates anything again or changes the fit. Those that take `y` want the whole history
    or, with `follows`, the steps that come after the data so far.
    """

    def __init__(self, form: Batch, figures: Arrays, history: Batch | None = None) -> None:
        """`figures` have the series on one first axis. `history` is for plots, and never saved."""
        self._form, self._figures = form, figures
        self._history = None if form.is_part else history

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_history": None}

    def _per_series(self, array: np.ndarray) -> PerSeriesResult:
        shape = *self._form.grid.shape, *array.shape[1:]
        return self._form.wrap_series(array.reshape(shape).copy())

    @property
    def status(self) -> PerSeriesResult:
        """How the fit went: usually "converged". docs/fitting.md lists the other words."""
        return self._per_series(WORDS[self._figures["status"]])

    @property
    def loglik(self) -> PerSeriesResult:
        """The maximised one-step log-likelihood, constants included."""
        return self._per_series(self._figures["loglik"])

    @property
    def n_scored(self) -> PerSeriesResult:
        """The number of steps in `loglik`."""
        return self._per_series(self._figures["n_scored"])

    @property
    def aic(self) -> PerSeriesResult:
        """A pooled parameter is spread over the series, so that the sum is the panel's AIC."""
        return self._per_series(self._columns()["aic"])

    def summary(self) -> Table:
        """The estimates and how far to trust them, with a row for each series."""
        labels, count = self._form.labels, len(self._figures["status"])
        series = np.arange(count) if labels is None else np.fromiter(labels.keys, object, count)
        return Table(self._title(), {"series": series, **self._columns()})

    def to_frame(self) -> Frame:
        """The summary as a table of the data's library, with the series' labels in front."""
        shape = self._form.grid.shape
        return self._form.series_table({k: x.reshape(shape) for k, x in self._columns().items()})

    def _title(self) -> str:
        return f"{self._kind()}: {tally(self._figures['status'])}"

    def __repr__(self) -> str:
        return f"<Fit of {self._title()}>"

    def _places(self, batch: Batch, everyone: bool = False) -> np.ndarray:
        """Each series' number in the fit. With `everyone`, the batch must suit all of the fit."""
        shape, known, given = self._form.grid.shape, self._form.labels, batch.grid.shape
        if shape and known is not None and batch.labels is not None:
            places = places_among(known, batch.labels)
            whole = len(given) == len(shape) and (len(shape) == 1 or len(places) == len(known))
            if whole or not everyone:
                return places
        elif given == shape:
            return np.arange(math.prod(shape))
        raise ValueError(f"y has series of shape {given}, but the fit has {shape}")

    @abstractmethod
    def forecast(
        self,
        horizon: int = 1,
        *,
        level: Levels = (80, 95),
        cumulative: bool = False,
        n_paths: int = DEFAULT_PATHS,
        seed: int = 0,
    ) -> Forecast[Y]:
        """The law of the `horizon` steps after the data."""

    @abstractmethod
    def filter(self, y: Any, *, follows: bool = False, axis: Hashable = None) -> Steps[Any]:
        """The state at each step of `y`, from the data up to and including it."""

    @abstractmethod
    def score(
        self, y: Any, *, start: int = 0, follows: bool = False, axis: Hashable = None
    ) -> Score[Any]:
        """The one-step predictive log-likelihood of the steps of `y` from `start` on."""

    @abstractmethod
    def apply(self, y: Any, *, axis: Hashable = None) -> Self:
        """The models of the series of `y`, with the states that this whole history leads to."""

    @abstractmethod
    def update(self, y: Any, *, axis: Hashable = None) -> Self:
        """The same models after `y`, which holds only the steps that follow the data so far.

        For a labelled series that `y` lacks, those steps are missing.
        """

    @abstractmethod
    def _kind(self) -> str:
        """What was fitted, in a few words."""

    @abstractmethod
    def _columns(self) -> dict[str, np.ndarray]:
        """Those of the summary."""

    @abstractmethod
    def _rebuilt(self, fits: Sequence[Self], places: Any, form: Batch) -> Self:
        """See `regrouped`."""


def form_of(fit: Fit[Any]) -> Batch:
    return fit._form


def regrouped(fits: Sequence[Fit[Any]], places: Any, form: Batch) -> Any:
    """The fit of the series of `form`, which are at `places` among those of all `fits` in a row."""
    return fits[0]._rebuilt(fits, places, form)


def gathered(arrays: Sequence[np.ndarray], places: Any) -> np.ndarray:
    """The same for arrays with the series on one first axis."""
    return (arrays[0] if len(arrays) == 1 else np.concatenate(arrays))[places]
