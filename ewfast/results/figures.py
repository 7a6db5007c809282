"""What every fit shows of itself: its figures per series, and their tables."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from ..core.status import REASONS, WORDS, Status, tally
from ..data import Batch, roster
from ..support.types import Arrays, Frame, PerSeriesResult
from .table import Table, preview


class Figures(ABC):
    """The part of a `Fit` that takes no data."""

    def __init__(self, form: Batch, figures: Arrays) -> None:
        """`figures` have the series on one first axis."""
        self._form, self._figures = form, figures

    def _per_series(self, array: np.ndarray) -> PerSeriesResult:
        shape = *self._form.grid.shape, *array.shape[1:]
        return self._form.wrap_series(array.reshape(shape).copy())

    @property
    def status(self) -> PerSeriesResult:
        """How the fit went: usually "converged". docs/results.md lists the other words."""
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

    @property
    def n_steps(self) -> int:
        """The steps that it has seen, updates included."""
        return self._form.n_seen

    @property
    def ended(self) -> list[Any]:
        """The labels of the series that have ended, and get no forecast."""
        return roster.ended_labels(self._form)

    def summary(self) -> Table:
        """The estimates and how far to trust them, with a row for each series."""
        labels, count = self._form.labels, len(self._figures["status"])
        series = np.arange(count) if labels is None else np.fromiter(labels.keys, object, count)
        return Table(self._title(), {"series": series, **self._listed()}, self._footer())

    def _footer(self) -> str:
        """Why `ew.fit(y)` chose as it did and, if there were several reasons, for which series."""
        choices = self._figures.get("choice", np.zeros(0))
        reasons = [reason for reason in REASONS if reason in choices]
        lines = [self._who(choices == k) * (len(reasons) > 1) + REASONS[k] for k in reasons]
        if reasons and (empty := self._figures["status"] == Status.EMPTY).any():
            lines.append(self._who(empty) + "There are no values, so any forecast is borrowed.")
        return "\n".join([*lines, *self._notes()])

    def _who(self, marked: np.ndarray) -> str:
        count, first = marked.sum(), repr(self._form.place(int(marked.argmax()), 0)[0])
        return f"{count:,} series, such as {first}. " if count > 1 else f"Series {first}. "

    def _notes(self) -> list[str]:
        """What the model is, in plain words."""
        return []

    def to_frame(self) -> Frame:
        """The summary as a table of the data's library, with the series' labels in front."""
        shape = self._form.grid.shape
        return self._form.series_table({k: x.reshape(shape) for k, x in self._listed().items()})

    def _listed(self) -> dict[str, np.ndarray]:
        ended = roster.have_ended(self._form)
        return self._columns() | ({"ended": ended} if ended.any() else {})

    def _title(self) -> str:
        n_ended = roster.have_ended(self._form).sum()
        ended = f"; {n_ended:,} ended" if n_ended else ""
        return f"{self._kind()}: {tally(self._figures['status'])}{ended}"

    def __repr__(self) -> str:
        return f"<Fit of {self._title()}>"

    def _repr_html_(self) -> str:
        return preview(f"Fit of {self._title()}", Figures.summary(self).columns)

    @abstractmethod
    def _kind(self) -> str:
        """What was fitted, in a few words."""

    @abstractmethod
    def _columns(self) -> dict[str, np.ndarray]:
        """Those of the summary."""
