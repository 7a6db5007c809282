"""The verbs that every fit shares, and the hooks that each kind of fit gives them."""

import math
from abc import abstractmethod
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any, Generic, Self, Unpack

import numpy as np

from ..core.dispatch import runs_on
from ..core.per_series import places_among
from ..core.status import Status
from ..data import Batch, roster, unwrap
from ..effects import Design
from ..support import checks
from ..support.errors import InputError
from ..support.types import Arrays, DataOptions, FitDataOptions, Frame, Levels, PerSeriesResult, Y
from .alarms import CHANCE, PATIENCE, Tails, Verdicts, Watch, alarm_table
from .figures import Figures
from .forecast import DEFAULT_PATHS, Forecast
from .score import Score
from .steps import Steps
from .stretch import Stretch, to_last_period


class Fit(Figures, Generic[Y]):
    """Each series' fitted model, and its state at the end of the data.

    No verb estimates anything again or changes a forecast. Those that take `y` want the whole
    history or, with `follows`, the steps that come after the data so far.
    """

    _has_groups = False  # so `update` and `apply` take the groups of new series
    _design: Design | None = None  # of its seasons and covariates
    watch: Watch | None = None  # the baseline of its alarms, once it has been asked for some

    def __init__(self, form: Batch, figures: Arrays, history: Batch | None = None) -> None:
        """`history` is for plots, and never saved."""
        super().__init__(form, figures)
        self._history = None if form.is_part else history

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_history": None}

    def interval(
        self, level: float = 95, y: Any = None, **options: Unpack[DataOptions]
    ) -> dict[str, tuple[PerSeriesResult, PerSeriesResult]]:
        """Confidence intervals for the parameters. Only a family's own fit has them."""
        raise self._lacks("interval")

    def test_dynamics(self, y: Any = None, **options: Unpack[DataOptions]) -> PerSeriesResult:
        """A p-value against no dynamics. Only a family's own fit has one."""
        raise self._lacks("test_dynamics")

    def _lacks(self, name: str) -> ValueError:
        return ValueError(
            f"{name} is for a family that is fitted without effects or partial pooling, as by "
            f"ew.fit(y, 'poisson'), and this is a fit of {self._kind()}"
        )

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

    def _check_is_history(self, batch: Batch) -> None:
        if batch.starts_after(self._form):
            raise ValueError(
                f"y starts at {batch.describe(0, 0)}, after the fitted data end; pass the whole "
                "history or, for the steps that follow, use update or follows=True"
            )

    @runs_on("dask")
    def update(
        self,
        y: Y,
        *,
        ended: Any = None,
        groups: Any = None,
        after: int | None = None,
        patience: int | None = None,
        **options: Unpack[FitDataOptions],
    ) -> Self:
        """The same models after `y`, which holds only the steps that follow the data so far.

        For a labelled series that `y` lacks, those steps are missing. One that the fit lacks starts
        from the other series.

        Parameters
        ----------
        ended
            The labels of series that end with `y`. They get no forecast, until they have a value
            other than zero again.
        groups
            The group of each new series, if the fit has groups.
        after
            The `n_steps` that `y` follows. It stops data without dates from being counted twice.
        patience
            As for `alarms`. Give it once if those are only ever asked of another copy of the fit.
        """
        if after is not None and checks.whole(after, "after") != self.n_steps:
            raise InputError(
                "{after} is {given}, but the fit has seen {count} steps; give only the next ones",
                given=after,
                count=self.n_steps,
            )
        batch = roster.closing(self._unwrap(y, options.get("axis")), ended)
        fit = self._admitting(batch, groups)._updated(batch, **options)
        if self.watch or patience is not None:
            watch = self._watching(patience)
            if watch.patience:
                fit.watch = self._judged(watch, self._following(batch, groups, options))[0]
            else:
                fit.watch = fit._new_watch(0)
        return fit

    @runs_on("dask")
    def apply(
        self, y: Y, *, ended: Any = None, groups: Any = None, **options: Unpack[FitDataOptions]
    ) -> Self:
        """The models of the series of `y`, with the states that this whole history leads to.

        New series start as in `update`. Those that have ended stay so, unless `ended` lists them
        anew.
        """
        batch = roster.closing(self._unwrap(y, options.get("axis")), ended)
        fit = self._admitting(batch, groups)
        if ended is None and fit._form.ends is not None and roster.has_roster(batch):
            batch = roster.with_ends(batch, fit._form, fit._places(batch))
        fit = fit._applied(batch, **options)
        if self.watch:
            fit.watch = fit._replayed(self.watch.patience, batch, dict(options))
        return fit

    @runs_on()
    def alarms(
        self,
        y: Y,
        *,
        chance: float = CHANCE,
        side: str = "both",
        patience: int | None = None,
        groups: Any = None,
        **options: Unpack[FitDataOptions],
    ) -> Frame:
        """A table of the improbable values among `y`, which is as for `update`.

        Each step is judged by its forecast from the steps before it, less those that were
        improbable themselves. From this call on, `update` keeps that baseline beside the fit.

        Parameters
        ----------
        chance, side
            A value is listed if one as "high", as "low" or, on either side, as extreme has at most
            this chance.
        patience
            How many values of one episode are kept from the baseline, before it takes them for
            the new normal. It is 26 until you give another. With 0, it learns all so far.
        """
        checks.choice(side, "side", ("both", "high", "low"))
        least, batch = (
            float(checks.probability(chance, "chance")),
            self._unwrap(y, options.get("axis")),
        )
        self._admitting(batch, groups)._updated(batch, **options)  # checks every value first
        watch = self._watching(patience)
        stretch = self._following(batch, groups, options)
        later, verdicts = self._judged(watch, stretch)
        later.warn_of_stuck()
        self.watch = watch
        return alarm_table(stretch.batch, verdicts, least, side)

    def _watching(self, patience: int | None) -> Watch:
        watch = self.watch or self._new_watch(PATIENCE)
        if patience is None:
            return watch
        patience = checks.whole(patience, "patience")
        return replace(watch, patience=patience) if patience else self._new_watch(0)

    def _new_watch(self, patience: int) -> Watch:
        return Watch.starting(patience, self._form, self._empty())

    def _following(self, batch: Batch, groups: Any, options: Any) -> Stretch:
        return Stretch(batch.after(self._form), {"groups": groups, **options}, self._design)

    def _judged(self, watch: Watch, stretch: Stretch) -> tuple[Watch, Verdicts]:
        """The watch after the steps that follow the data, and what it found in them."""

        def judge(baseline: Self, step: Batch, keywords: Arrays) -> Tails:
            own = dict(keywords)
            return baseline._admitting(step, own.pop("groups", None))._tails(step, **own)

        return watch.through(self, stretch, judge, roster.have_ended(self._form))

    def _replayed(self, patience: int, history: Batch, options: Arrays) -> Watch:
        """The watch over the end of this fit's whole history, where an episode may be under way."""
        start = max(history.n_periods - patience, 1)
        if start >= history.n_periods or "times" in history.implied():
            return self._new_watch(patience)
        whole = Stretch(to_last_period(history), options, self._design)
        head, keywords = whole.part(0, start)
        earlier, tail = self._applied(head, **keywords), whole.part(start, history.n_periods)
        return earlier._judged(earlier._new_watch(patience), Stretch(*tail, self._design))[0]

    def _tails(self, step: Batch, **options: Any) -> Tails:
        """Of the values of the one step that follows the data."""
        raise TypeError(f"a fit of {self._kind()} has no alarms")

    def _admitting(self, batch: Batch, groups: Any = None) -> Self:
        """With models for the series that first appear in `batch`, or first have a value there."""
        form, count = self._form, len(self._figures["status"])
        if groups is not None and not self._has_groups:
            raise InputError("the fit has no groups, so {groups} has no meaning for it")
        if form.is_part or not form.grid.shape:
            return self
        if roster.has_roster(form) and roster.has_roster(batch):
            form = roster.joined(form, batch)
        awake = roster.with_values(batch, form, np.flatnonzero(self._empty()))
        places = np.arange(math.prod(form.grid.shape))
        new = np.append(awake, places[count:])
        newcomers = self._newcomers(form.of_series(new), batch, groups) if len(new) else None
        if newcomers is None:
            return self
        places[new] = count + np.arange(len(new))
        return self._rebuilt([self, newcomers], places, form)

    def _living(self) -> Self:
        """The fit of the series that have not ended, which is what a forecast is made from."""
        places = roster.living(self._form)
        if places is None:
            return self
        fit = self._rebuilt([self], places, self._form.of_series(places))
        fit._history = self._history
        return fit

    def _unwrap(self, y: Any, axis: Hashable) -> Batch:
        return unwrap(y, axis, False)

    def _empty(self) -> np.ndarray:
        """Which series had no data, and so have no model."""
        return self._figures["status"] == Status.EMPTY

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
        """The law of the `horizon` steps after the data, for the series that have not ended."""

    @abstractmethod
    def filter(self, y: Any, *, follows: bool = False, axis: Hashable = None) -> Steps[Any]:
        """The state at each step of `y`, from the data up to and including it."""

    @abstractmethod
    def score(
        self, y: Any, *, start: int = 0, follows: bool = False, axis: Hashable = None
    ) -> Score[Any]:
        """The one-step predictive log-likelihood of the steps of `y` from `start` on."""

    @abstractmethod
    def _applied(self, batch: Batch, **options: Any) -> Self:
        """`apply`, for series that the fit knows. The new form is `batch.as_past(None, …)`."""

    @abstractmethod
    def _updated(self, batch: Batch, **options: Any) -> Self:
        """`update`, likewise. The new form is `batch.after(form).as_past(form, form.labels)`."""

    @abstractmethod
    def _newcomers(self, form: Batch, batch: Batch, groups: Any) -> Self | None:
        """The fit of the new series of `form`, before their first values, which are in `batch`.

        It has `blank_figures`, and is joined to this one by `_rebuilt`. None if no series here has
        anything to lend.
        """

    @abstractmethod
    def _rebuilt(self, fits: Sequence[Self], places: Any, form: Batch) -> Self:
        """See `regrouped`."""


def note_choice(fit: Fit[Y], reasons: np.ndarray) -> Fit[Y]:
    """Each series' `Choice` is a figure, so that it follows it through updates and files."""
    fit._figures = fit._figures | {"choice": reasons}
    return fit


def blank_figures(figures: Arrays, count: int) -> Arrays:
    """Those of new series, which took no part in the estimation."""
    blanks = {"f": np.nan, "M": "NaT", "m": "NaT"}
    return {
        name: np.full(
            (count, *x.shape[1:]),
            Status.NEW if name == "status" else blanks.get(x.dtype.kind, 0),
            x.dtype,
        )
        for name, x in figures.items()
    }


def form_of(fit: Fit[Any]) -> Batch:
    return fit._form


def design_of(fit: object) -> Design | None:
    """A fit's seasons and covariates, if it is of a kind that may have some."""
    return getattr(fit, "_design", None)


def regrouped(fits: Sequence[Fit[Any]], places: Any, form: Batch) -> Any:
    """The fit of the series of `form`, which are at `places` among those of all `fits` in a row."""
    return fits[0]._rebuilt(fits, places, form)


def gathered(arrays: Sequence[np.ndarray], places: Any) -> np.ndarray:
    """The same for arrays with the series on one first axis."""
    return (arrays[0] if len(arrays) == 1 else np.concatenate(arrays))[places]
