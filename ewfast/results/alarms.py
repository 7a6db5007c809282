"""Values that are improbable under the one-step forecast, judged against a baseline that does not
learn from them. See docs/nightly.md.
"""

import copy
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from ..data import Batch, Labels
from ..families import Family
from ..families.laws import Law
from ..support.types import Arrays, Frame
from .stretch import Stretch

CHANCE = 0.005  # in each tail, at which a value raises an alarm by default
PATIENCE = 26  # values of one episode that are kept from the baseline, by default
_SUSPECT = 0.01  # a tail probability below which a value is kept from it
_STILL_SUSPECT = 0.1  # the same, right after another on the same side
_QUIET = 10  # ordinary values in a row, which end an episode
_WARM_UP = 3  # values that a new series needs before it is judged
# The cells of a series: its suspect values in a row, negative if low; those withheld in this
# episode; its ordinary values in a row; and the values that it still needs.
RUN, WITHHELD, CALM, NEEDED = range(4)


class Tails(NamedTuple):
    """Of a step's values y under their forecast, in the layout of its batch."""

    expected: np.ndarray
    below: np.ndarray  # P(Y ≤ y)
    above: np.ndarray  # P(Y ≥ y)

    @classmethod
    def under(cls, law: Law, expected: np.ndarray, step: Batch) -> Self:
        y = step.values[..., 0].astype(np.float64)
        with np.errstate(all="ignore"):
            return cls(expected, law.cdf(y), law.sf(np.nextafter(y, -np.inf)))


class Verdicts(NamedTuple):
    """The `Tails` of all steps, and each value's `RUN`. NaN where a value is not judged."""

    expected: np.ndarray
    below: np.ndarray
    above: np.ndarray
    run: np.ndarray


# It is given a fit, the step that follows it, and that step's keywords.
Judge = Callable[[Any, Batch, Arrays], Tails]


@dataclass(frozen=True, eq=False)
class Watch:
    """What a fit carries from one night's alarms to the next."""

    patience: int
    labels: Labels | None  # of the rows of `cells`
    cells: np.ndarray
    baseline: Any = None  # the fit that missed the suspect values, once there has been one

    @classmethod
    def starting(cls, patience: int, form: Batch, empty: np.ndarray) -> Self:
        """`empty` marks the series that have had no value."""
        return cls(patience, form.labels if form.grid.shape else None, _cells(empty))

    def through(
        self, fit: Any, stretch: Stretch, judge: Judge, ended: Any
    ) -> tuple[Self, Verdicts]:
        """The watch after a stretch that follows `fit`, and what it found there.

        `ended` marks the series of the fit whose zeros mean only that they are no longer sold.
        """
        labels, given, baseline = self.labels, stretch.batch.labels, self.baseline
        if labels is not None and given is not None:
            labels = labels.joined(given)
        n_new = 0 if labels is None else len(labels) - len(self.cells)
        cells = np.concatenate([self.cells, _cells(np.ones(n_new))])
        ended = np.pad(ended, (0, n_new))
        if baseline is None:
            baseline = copy.copy(fit)
            baseline.watch = None
        n_rows, *shape, _ = stretch.batch.values.shape
        found = np.full((len(Verdicts._fields), n_rows + 1, *shape), np.nan)  # the last is spare
        is_apart = self.baseline is not None  # whether the baseline differs from the fit
        for step, keywords, rows in stretch.steps(labels):
            named = step.labels
            series = slice(None) if labels is None or named is None else labels.find(named)
            own, values = cells[series], step.values.reshape(-1)
            values = np.where(ended[series] & (values == 0), np.nan, values)
            tails = np.reshape(judge(baseline, step, keywords), (len(Tails._fields), -1))
            tails[:, np.isnan(values) | (own[:, NEEDED] > 0)] = np.nan
            withheld = _advance(own, values, Tails(*tails), self.patience)
            verdicts = [*tails, own[:, RUN]]
            found[:, rows] = np.reshape(verdicts, (len(verdicts), *step.values.shape[:-1]))
            shown = np.where(withheld, np.nan, values).reshape(step.values.shape)
            baseline, cells[series] = baseline.update(step.replaced(values=shown), **keywords), own
            is_apart |= bool(withheld.any())
        watch = replace(self, labels=labels, cells=cells, baseline=baseline if is_apart else None)
        return watch, Verdicts(*found[:, :-1])

    def warn_of_stuck(self) -> None:
        """A model that hardly learns would raise the same alarm for ever."""
        stuck = np.flatnonzero(abs(self.cells[:, RUN]) > self.patience + _QUIET).tolist()
        if stuck:
            name = self.labels.keys[stuck[0]] if self.labels else stuck[0]
            warnings.warn(
                f"{len(stuck):,} series, such as {name!r}, changed long ago and the model has not "
                "caught up; to end their alarms, fit again",
                stacklevel=4,
            )

    def __ewfast_save__(self) -> Arrays:
        return vars(self)

    @classmethod
    def __ewfast_load__(cls, record: Arrays) -> Self:
        return cls(**record)


def has_tails(family: Family | None) -> bool:
    return family is None or not (family.is_vector or family.picture in ("angle", "share"))


def _cells(is_new: np.ndarray) -> np.ndarray:
    cells = np.zeros((len(is_new), NEEDED + 1), np.int32)
    cells[:, NEEDED] = _WARM_UP * is_new
    return cells


def _advance(cells: np.ndarray, values: np.ndarray, tails: Tails, patience: int) -> np.ndarray:
    """Move each series' cells on by one step. Returns which values the baseline must not see."""
    run, withheld, calm, needed = cells.T
    high = tails.above < np.where(run > 0, _STILL_SUSPECT, _SUSPECT)
    low = tails.below < np.where(run < 0, _STILL_SUSPECT, _SUSPECT)
    ordinary = ~(high | low | np.isnan(tails.above))
    run[high], run[low], run[ordinary] = run[high].clip(0) + 1, run[low].clip(max=0) - 1, 0
    calm[:] = np.where(high | low, 0, np.minimum(calm + ordinary, _QUIET))
    hidden = (high | low) & (withheld < patience)
    withheld[:] = np.where(calm == _QUIET, 0, withheld + hidden)
    needed -= (needed > 0) & ~np.isnan(values)
    return hidden


def alarm_table(batch: Batch, found: Verdicts, chance: float, side: str) -> Frame:
    """A row for each value whose tail on that `side` has at most this chance, in order of time."""
    is_high = (
        found.above <= found.below if side == "both" else np.full(found.run.shape, side == "high")
    )
    probability = np.where(is_high, found.above, found.below)
    rows, (series, periods) = np.flatnonzero(batch.listed(probability) <= chance), batch.rows()
    times = periods[rows] if batch.calendar is None else batch.calendar.times[periods[rows]]
    rows = rows[np.argsort(times, kind="stable")]
    keys = {name: column[series[rows]] for name, column in batch.series_columns().items()}
    name, when = batch.time_column(periods[rows])
    columns = {
        "observed": batch.values[..., 0].astype(np.float64),
        "expected": found.expected,
        "side": is_high,
        "probability": probability,
        "run": np.where(is_high, found.run, -found.run).clip(0),
    }
    own = {name: batch.listed(x)[rows] for name, x in columns.items()}
    own |= {"side": np.where(own["side"], "high", "low"), "run": own["run"].astype(np.int64)}
    return batch.table(keys | {name: when}, own)
