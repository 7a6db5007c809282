"""What `ets.fit` returns."""

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from ewfast_kernels.ets.mixtures import NO_DOUBTS, NOT_BEGUN, Mixtures
from ewfast_kernels.ets.recursion import MULTIPLICATIVE, Cycles
from ewfast_kernels.traversal.stage import Grid

from ..core.dispatch import runs_on
from ..core.status import Status
from ..data import Batch
from ..effects import Columns, Design
from ..results.alarms import Tails
from ..results.fit import blank_figures, gathered
from ..results.forecast import DEFAULT_PATHS, MOST_PATHS, MOST_STEPS, Forecast
from ..results.recent import RecentErrors
from ..results.score import Score, score_from
from ..support import checks
from ..support.types import Levels, Y
from . import effects
from .blocks import read
from .components import Components
from .matching import check_origins, continuation, in_seasons, n_steps_in, spacing_of, steps_ahead
from .newcomers import Donors
from .predictive import Predictive, taken
from .report import Report
from .structures import SEASON
from .tracing import Tracer

# What new data change in the models.
_MOVING = "rows", "gaps", "sigmas", "doubts", "n_errors", "gains", "usual", "floored", "whole"


class Support(NamedTuple):
    """What the options of a fit say of the values."""

    needs_positive: bool
    allow_negative: bool


class EtsFit(Report[Y]):
    """Each series' model, and its states at the end of the data.

    Attributes have one value per series. For a combination, they describe its heaviest model.
    """

    def __init__(
        self,
        periods: tuple[int, ...],
        support: Support,
        design: Design,
        start: Mixtures,
        figures: dict[str, np.ndarray],
        form: Batch,
        end: Mixtures | None = None,
        history: Columns | None = None,
        errors: RecentErrors | None = None,
    ) -> None:
        """Arrays have the series on one first axis. `end` differs from `start` in its states."""
        super().__init__(form, figures, history.batch if history else None)
        self._design, self._past = design, history if self._history else None
        self._spacing = spacing_of(periods, design.seasons)
        self.periods, self._cycles = periods, Cycles.of(periods)
        self._support, self._start, self._end = support, start, end or start
        self._errors = errors

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_past": None}

    @property
    def _tracer(self) -> Tracer:
        return Tracer(self._cycles, self._support.needs_positive)

    # The future

    def forecast(
        self,
        horizon: int = 1,
        *,
        x: Any = None,
        level: Levels = (80, 95),
        cumulative: bool = False,
        intervals: str = "analytic",
        n_paths: int = DEFAULT_PATHS,
        seed: int = 0,
    ) -> Forecast[Y]:
        """The law of the `horizon` steps after the data, with intervals at each `level` percent.

        `x` has the planned covariates. With `cumulative`, each step is the total up to it.
        Intervals allow for the uncertainty of the estimates. They come from the law's moments
        where those tell its shape, and otherwise, or with ``intervals="simulated"``, from
        `n_paths` simulated paths.
        """
        checks.choice(intervals, "intervals", ("analytic", "simulated"))
        fit = self._living()
        batch = fit._design.future(fit._form, checks.whole(horizon, "horizon", 1, MOST_STEPS))
        n_paths = checks.whole(n_paths, "n_paths", 1, MOST_PATHS)
        options = checks.flag(cumulative, "cumulative"), intervals == "analytic", n_paths, seed
        steps = steps_ahead(fit._form, batch, self._spacing)
        models = effects.ahead(fit._design.columns(batch, x), fit._end, steps)
        source = Predictive(self._cycles, models, batch, *options, steps, fit._errors)
        return Forecast(batch, source, level, self._history)

    def simulate(
        self, n_steps: int, n_paths: int | None = None, *, x: Any = None, seed: int | None = None
    ) -> np.ndarray:
        """Draw new histories from the starting states, as (steps, *series) or (paths, steps, ...).

        `x` has a row for each step. For paths that continue the data, see `Forecast.paths`.
        """
        batch: Batch = self._form.replaced(
            grid=Grid(checks.whole(n_steps, "n_steps", 1), self._form.grid.shape)
        )
        count = 1 if n_paths is None else checks.whole(n_paths, "n_paths", 1, MOST_PATHS)
        known = np.full_like(self._start.doubts, NO_DOUBTS)
        models = self._end._replace(rows=self._start.rows, gaps=self._start.gaps, doubts=known)
        if self._design or x is not None:
            blank = np.broadcast_to(0.0, (n_steps, *batch.grid.shape))
            columns = self._design.columns(Batch.of_values(blank, 0, False), x)
            models = effects.ahead(columns, models, None)
        paths = Predictive(self._cycles, models, batch, False, False, count, seed).paths()
        return paths[0] if n_paths is None else paths

    # New data. They start where the fitted data did or, with `follows`, after their end.

    @runs_on("dask")
    def filter(
        self, y: Y, *, x: Any = None, follows: bool = False, axis: Hashable = None
    ) -> Components[Y]:
        """The level, trend, season, fitted value and residual of each step of `y`."""
        batch, _, models = self._matched(read(y, axis), follows)
        trace = self._tracer.components(self._design.columns(batch, x, follows), models)
        is_single = models.structures.shape[1] == 1
        factors = (models.structures[:, 0, SEASON] == MULTIPLICATIVE) & is_single
        by_step = batch.by_step(factors.reshape(*batch.grid.shape, 1))
        return Components(batch, trace, self._all_periods(), by_step)

    @runs_on("dask")
    def score(
        self, y: Y, *, x: Any = None, start: int = 0, follows: bool = False, axis: Hashable = None
    ) -> Score[Y]:
        batch, _, models = self._matched(read(y, axis), follows)
        densities = self._tracer.scores(self._design.columns(batch, x, follows), models)
        return score_from(batch, densities, ["ets"], start)

    def _applied(self, batch: Batch, x: Any = None, axis: Hashable = None) -> Self:  # type: ignore[override]
        batch, places, end = self._matched(batch.to_end(), False)
        fitted = self._figures["status"][places] != Status.NEW  # a new one's support is the panel's
        end.floored[fitted], end.whole[fitted] = not self._support.allow_negative, True  # y decides
        errors = self._tracer.errors(columns := self._design.columns(batch, x), end)
        figures = {name: column[places] for name, column in self._figures.items()}
        start = taken(self._start, places)._replace(floored=end.floored, whole=end.whole)
        form = batch.as_past(None, batch.labels)
        parts = self.periods, self._support, columns.design, start, figures, form, end, columns
        return type(self)(*parts, errors)._settled(self)

    def _updated(self, batch: Batch, x: Any = None, axis: Hashable = None) -> Self:  # type: ignore[override]
        batch, places, moved = self._matched(batch, True)
        self._places(batch, everyone=True)
        if batch.labels is not None:
            batch.labels.check_distinct()
        errors = self._tracer.errors(columns := self._design.columns(batch, x, follows=True), moved)
        earlier = self._errors or RecentErrors(errors.values[:0, :0])
        errors = earlier.followed_by(errors, places, len(self._end.gaps))
        end = self._end._replace(**{name: getattr(self._end, name).copy() for name in _MOVING})
        if getattr(batch, "absent", "missing") is not None:  # or else a series stops with its rows
            end.gaps[:] = _later(end.gaps, n_steps_in(batch))
        for name in _MOVING:
            getattr(end, name)[places] = getattr(moved, name)
        labels = self._form.labels if self._form.grid.shape else batch.labels
        form = batch.as_past(self._form, labels or batch.labels)
        parts = self.periods, self._support, columns.design, self._start, self._figures, form, end
        return type(self)(*parts, errors=errors)._settled(self)

    def _tails(self, step: Batch, x: Any = None) -> Tails:  # type: ignore[override]
        step, _, models = self._matched(step, True)
        skipped = np.full((len(models.gaps), 1), max(n_steps_in(step) - 1, 0))
        models = effects.ahead(self._design.columns(step, x, follows=True), models, skipped)
        law = Predictive(self._cycles, models, step, False, True, 1, 0, skipped)
        return Tails(law.mean(), *law.tails(step.values.ravel()))

    def _unwrap(self, y: Any, axis: Hashable) -> Batch:
        return read(y, axis)

    def _donors(self) -> Donors:
        n_waves = sum(len(season.waves) for season in self._design.seasons)
        return Donors(self._end, self._figures["status"], self.periods, n_waves)

    def _newcomers(self, form: Batch, batch: Batch, groups: Any) -> Self | None:
        if not (donors := self._donors()):
            return None
        figures = blank_figures(self._figures, form.grid.shape[0])
        models = donors.newcomers(form.grid.shape[0])
        return type(self)(self.periods, self._support, self._design, models, figures, form)

    def _settled(self, lender: "EtsFit[Any]") -> Self:
        """Once a new series has a level, it takes the errors of the lender's at that level.

        This fit has just been made, and its end is its own.
        """
        new = np.flatnonzero(
            (self._figures["status"] == Status.NEW) & (self._end.gaps != NOT_BEGUN)
        )
        if len(new) and (donors := lender._donors()):
            donors.lend(self._end, new)
            lent = {name: getattr(self._start, name).copy() for name in ("sigmas", "usual")}
            for name, array in lent.items():
                array[new] = getattr(self._end, name)[new]
            self._start = self._start._replace(**lent)
        return self

    def _matched(self, batch: Batch, follows: bool) -> tuple[Batch, np.ndarray, Mixtures]:
        """The batch, the numbers of its series in the fit, and a copy of their models before it."""
        if follows:
            fit = self if self._form.n_new else self._admitting(batch)
            batch, between = continuation(fit._form, batch, self._spacing)
            models = fit._end._replace(gaps=_later(fit._end.gaps, between))
            places = fit._places(batch)
            return batch, places, taken(models, places)
        batch, places = in_seasons(batch, self._spacing, self._form), self._places(batch)
        if "origin" in self._figures:
            fitted = ~np.isin(self._figures["status"][places], (Status.EMPTY, Status.NEW))
            check_origins(batch, self._figures["origin"][places], fitted)
        return batch, places, taken(self._start, places)

    def _rebuilt(self, fits: Sequence[Self], places: Any, form: Batch) -> Self:
        start, end = (
            Mixtures(*(gathered(arrays, places) for arrays in zip(*models, strict=True)))
            for models in ([fit._start for fit in fits], [fit._end for fit in fits])
        )
        figures = {k: gathered([fit._figures[k] for fit in fits], places) for k in self._figures}
        design = Design.regrouped([x._design for x in fits], [x._form for x in fits], places, form)
        errors = RecentErrors.gathered([fit._errors for fit in fits], places)
        return type(self)(
            self.periods, self._support, design, start, figures, form, end, None, errors
        )

    def __ewfast_save__(self) -> dict[str, Any]:
        return {
            "periods": self.periods,
            **self._support._asdict(),
            "design": self._design,
            "start": self._start._asdict(),
            "end": {name: getattr(self._end, name) for name in _MOVING},
            "figures": self._figures,
            "form": self._form,
            "errors": self._errors and self._errors.values,
        }

    @classmethod
    def __ewfast_load__(cls, record: dict[str, Any]) -> Self:
        start = Mixtures(**record["start"])
        options = tuple(record["periods"]), Support(*(record[name] for name in Support._fields))
        end = start._replace(**record["end"])
        errors = None if record.get("errors") is None else RecentErrors(record["errors"])
        design, figures = record["design"], record["figures"]
        return cls(*options, design, start, figures, record["form"], end, None, errors)


def _later(gaps: np.ndarray, n_missing: Any) -> np.ndarray:
    return np.where(gaps == NOT_BEGUN, gaps, gaps + n_missing)
