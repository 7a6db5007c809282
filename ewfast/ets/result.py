"""What `ets.fit` returns."""

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from ewfast_kernels import threads
from ewfast_kernels.ets import forward
from ewfast_kernels.ets.forward import DENSITY, LEVELS, SEASONS, SLOPES, STANDARDIZED
from ewfast_kernels.ets.laws import floor_table
from ewfast_kernels.ets.mixtures import NO_DOUBTS, NOT_BEGUN, Mixtures
from ewfast_kernels.ets.recursion import BETA, GAMMA, MULTIPLICATIVE, PHI, Cycles
from ewfast_kernels.traversal.stage import Grid

from ..core.blocks import lengths_of, runs
from ..core.dispatch import runs_on
from ..core.status import WORDS, Status
from ..data import Batch
from ..effects import Columns, Design
from ..results.alarms import Tails
from ..results.effects import Effects, effects_table
from ..results.fit import Fit, blank_figures, gathered
from ..results.forecast import DEFAULT_PATHS, MOST_PATHS, MOST_STEPS, Forecast
from ..results.recent import RecentErrors
from ..results.score import Score, score_from
from ..support import checks
from ..support.types import Levels, PerSeriesResult, Y
from . import effects
from .blocks import BLOCK_VALUES, Series, read
from .components import Components
from .matching import check_origins, continuation, in_seasons, n_steps_in, spacing_of, steps_ahead
from .newcomers import Donors
from .predictive import NO_TABLE, Predictive, taken
from .request import PLACES
from .selection import information
from .structures import SEASON, multiplying, names_of, places_used, rings

_MOVING = (
    "rows",
    "gaps",
    "sigmas",
    "doubts",
    "n_errors",
    "gains",
    "usual",
    "floored",
    "whole",
)  # what new data change in the models


class Support(NamedTuple):
    """What the options of a fit say of the values."""

    needs_positive: bool
    allow_negative: bool


class EtsFit(Fit[Y]):
    """Each series' model, and its states at the end of the data.

    Attributes have one value per series. For a combination, they describe its heaviest model.
    """

    _design: Design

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

    # The estimates

    def _names(self) -> np.ndarray:
        return np.where(
            self._figures["status"] == Status.EMPTY, "", names_of(self._start.structures[:, 0])
        )

    def _rows(self) -> np.ndarray:
        used = places_used(self._start.structures[:, 0], self.periods)
        return np.where(used, self._start.rows[:, 0], np.nan)

    def _information(self, criterion: str) -> np.ndarray:
        figures = self._figures
        return information(
            criterion, figures["loglik"], figures["n_parameters"], figures["n_scored"]
        )

    @property
    def model(self) -> PerSeriesResult:
        """The model's name, such as "MAdM"."""
        return self._per_series(self._names())

    @property
    def params(self) -> dict[str, Any]:
        """The gains and starting states, named as the arguments that fix them. NaN if absent."""
        rows = self._rows()
        found = {name: self._per_series(rows[:, place]) for name, place in PLACES.items()}
        gains = range(GAMMA, GAMMA + len(self.periods))
        for name, places in ("season_gain", gains), ("initial_season", rings(self.periods)):
            cells = [rows[:, place] for place in places] or [np.full(len(rows), np.nan)]
            parts = tuple(map(self._per_series, cells))
            found[name] = parts if len(parts) > 1 else parts[0]
        return found

    @property
    def sigma(self) -> PerSeriesResult:
        """The standard deviation of the errors: relative, if they are multiplicative."""
        return self._per_series(self._end.sigmas[:, 0])

    @property
    def weights(self) -> dict[str, Any]:
        """The weight of each model that some series uses."""
        names, weights = names_of(self._start.structures), self._start.weights
        used = np.unique(names[weights > 0]).tolist()
        return {name: self._per_series((weights * (names == name)).sum(axis=1)) for name in used}

    @property
    def effects(self) -> Effects:
        """Those of the waves and the covariates. Seasons with states are in `filter`."""
        models, path = self._start, self._path if self._past else None
        estimates = models.coefficients[:, 0], models.errors[:, 0]
        factors = multiplying(models.structures[:, 0])
        return effects_table(self._design, self._form, *estimates, factors, path)

    def _path(self, number: int) -> tuple[Columns, dict[str, np.ndarray]]:
        assert self._past is not None
        block = Series(self._past.batch, slice(number, number + 1))
        trace = self._trace(block, self._past, taken(self._start, np.array([number])), NO_TABLE)
        rings = {f"season of {m}": trace[:, SEASONS + k] for k, m in enumerate(self.periods)}
        beta, phi = self._start.rows[number, 0, [BETA, PHI]]
        passing = trace[:, SLOPES] * phi / (1 - phi) if beta < 0 else 0.0  # will be taken back
        return self._past, {"level": trace[:, LEVELS] + passing, **rings}

    @property
    def n_parameters(self) -> PerSeriesResult:
        """The estimated values, the variance included."""
        return self._per_series(self._figures["n_parameters"])

    @property
    def aicc(self) -> PerSeriesResult:
        return self._per_series(self._information("aicc"))

    @property
    def bic(self) -> PerSeriesResult:
        return self._per_series(self._information("bic"))

    def _columns(self) -> dict[str, np.ndarray]:
        rows, figures = self._rows(), self._figures
        columns = {"model": self._names(), "status": WORDS[figures["status"]]}
        if self._start.weights.shape[1] > 1:
            columns["weight"] = self._start.weights[:, 0]
        columns |= {name: rows[:, place] for name, place in PLACES.items()}
        for k, period in enumerate(self.periods):
            suffix = f"_{period}" if len(self.periods) > 1 else ""
            columns[f"season_gain{suffix}"] = rows[:, GAMMA + k]
        columns |= {"sigma": self._end.sigmas[:, 0], "loglik": figures["loglik"]}
        columns |= {name: self._information(name) for name in ("aic", "aicc", "bic")}
        return columns | {"n_scored": figures["n_scored"]}

    def _notes(self) -> list[str]:
        combines = self._start.weights.shape[1] > 1
        return ["Each series averages its best models; the table has the heaviest."] * combines

    def _kind(self) -> str:
        periods = " and ".join(f"{period:g}" for period in sorted(self._all_periods())) or "none"
        names = ", ".join(str(covariate.name) for covariate in self._design.covariates)
        return f"ETS, period {periods}" + f", with {names}" * bool(names)

    def _all_periods(self) -> list[float]:
        return [*self.periods, *(season.given for season in self._design.seasons)]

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
        periods = self._all_periods()
        trace = batch.empty(SEASONS + len(periods) + bool(self._design.covariates))
        self._follow(self._design.columns(batch, x, follows), models, trace)
        factors = (models.structures[:, 0, SEASON] == MULTIPLICATIVE) & (
            models.structures.shape[1] == 1
        )
        by_step = batch.by_step(factors.reshape(*batch.grid.shape, 1))
        return Components(batch, trace, periods, by_step)

    @runs_on("dask")
    def score(
        self, y: Y, *, x: Any = None, start: int = 0, follows: bool = False, axis: Hashable = None
    ) -> Score[Y]:
        batch, _, models = self._matched(read(y, axis), follows)
        densities = batch.empty(1, np.float64)
        self._follow(self._design.columns(batch, x, follows), models, densities, scored=True)
        return score_from(batch, densities, ["ets"], start)

    def _applied(self, batch: Batch, x: Any = None, axis: Hashable = None) -> Self:  # type: ignore[override]
        batch, places, end = self._matched(batch.to_end(), False)
        fitted = self._figures["status"][places] != Status.NEW  # a new one's support is the panel's
        end.floored[fitted], end.whole[fitted] = not self._support.allow_negative, True  # y decides
        errors = self._follow(columns := self._design.columns(batch, x), end)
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
        errors = self._follow(columns := self._design.columns(batch, x, follows=True), moved)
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

    def _follow(
        self, columns: Columns, models: Mixtures, out: Any = None, scored: bool = False
    ) -> RecentErrors:
        """Advance `models` over a batch, and write their trace, or only its scores, to `out`.

        With no `out`, it returns their errors.
        """
        batch, table = columns.batch, floor_table() if scored else NO_TABLE
        blocks = list(runs(lengths_of(batch) * models.weights.shape[1], BLOCK_VALUES))
        errors, is_brief = RecentErrors.unfilled(batch), scored or out is None

        def task(number: int) -> None:
            block = Series(batch, blocks[number], self._support.needs_positive)
            own = taken(models, block.series)
            trace = self._trace(block, columns, own, table, is_brief).T
            if out is None:
                errors.fill(batch, block.series, trace[STANDARDIZED])
            elif scored:
                block.store(trace[[DENSITY]], out)
            elif self._design:
                parts = effects.parts_of(columns, block.rows, own, trace[LEVELS])
                block.store(np.concatenate([trace, parts]), out)
            else:
                block.store(trace, out)

        threads.for_each(task, len(blocks))
        return errors

    def _trace(
        self, block: Series, columns: Columns, models: Mixtures, table: Any, is_brief: bool = False
    ) -> np.ndarray:
        """Advance the models of a block. Their trace has the block's rows."""
        width = LEVELS if is_brief else SEASONS + len(self.periods)
        trace = np.full((len(block.values), width), np.nan)
        own = block.by_step(effects.by_member(columns, block.rows, models.coefficients))
        forward.follow(block.values, block.offsets, self._cycles, models, own, trace, table)
        return block.by_row(trace)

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
