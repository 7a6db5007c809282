"""The fit of a model with effects or partial pooling."""

import math
from collections.abc import Hashable, Sequence
from typing import Any, Self, Unpack

import numpy as np

from ewfast_kernels.pooled import forward
from ewfast_kernels.pooled.laws import BINARY, LOCATION

from ..core.blocks import Block
from ..core.dispatch import runs_on
from ..core.status import WORDS
from ..data import Batch, Labels
from ..data.groups import read_groups
from ..effects import Columns, Design
from ..families import family_of
from ..model.model import Model
from ..model.simulation import seed_cell
from ..results.alarms import Tails
from ..results.effects import Effects, effects_table
from ..results.fit import Fit, blank_figures, gathered
from ..results.forecast import MOST_PATHS, MOST_STEPS, Forecast
from ..results.recent import RecentErrors
from ..results.score import Score, score_from
from ..results.table import Table
from ..support import checks
from ..support.errors import InputError, Option
from ..support.types import Arrays, EffectOptions, Levels, PerSeriesResult, Values, Y
from . import levels, report
from .members import Members, Run
from .models import specification_of
from .predictive import Predictive
from .series import Data, exposure_of
from .setting import Setting


class PooledFit(Fit[Y]):
    """Each series' level, effects and law. Attributes have one value per series.

    The verbs that take `y` also take its covariates `x` and its `exposure`, if the fit had them.
    """

    _design: Design

    def __init__(
        self,
        setting: Setting,
        design: Design,
        members: Members,
        newcomers: Members,
        figures: Arrays,
        form: Batch,
        errors: Any,
        data: Data | None = None,
    ) -> None:
        """`newcomers` has a row for each group and then one for any other new series."""
        super().__init__(form, figures, None if data is None else data.batch)
        self._setting, self._design, self._errors = setting, design, errors
        self._members, self._new = members, newcomers
        self._specification = specification_of(setting.model)
        self._data = None if self._history is None else data
        self._has_groups = setting.groups is not None
        self.pool = setting.pool

    @classmethod
    def of(
        cls, setting: Setting, members: Members, newcomers: Members, figures: Arrays, data: Data
    ) -> Self:
        """The fit at the end of these data. Its log-likelihood is theirs, unless it has one."""
        members, batch = members.before_data(), data.batch
        errors, loglik, n_scored = members.through(data)
        figures = {"loglik": loglik, "n_scored": n_scored} | figures
        form = batch.as_past(None, batch.labels)
        return cls(setting, data.columns.design, members, newcomers, figures, form, errors, data)

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_data": None}

    # The estimates

    def _estimates(self) -> tuple[Arrays, Arrays]:
        return report.estimates(self._setting, self._members)

    @property
    def params(self) -> dict[str, PerSeriesResult]:
        """The parameters of the level and of the law, by name."""
        return {name: self._per_series(x) for name, x in self._estimates()[0].items()}

    @property
    def stderr(self) -> dict[str, PerSeriesResult]:
        """The posterior standard deviations of those that were estimated."""
        return {name: self._per_series(x) for name, x in self._estimates()[1].items()}

    @property
    def model(self) -> Model:
        """The plug-in model of the level, without the effects."""
        if not self._specification.is_family:
            raise AttributeError("the count model is no single Model; see params and summary()")
        return report.model_of(self._setting.model, self._estimates()[0], self._form)

    @property
    def periods(self) -> tuple[float, ...]:
        """The steps in each season that the fit has."""
        return tuple(x.period for x in self._design.seasons if x.name not in self._setting.absent)

    @property
    def prior(self) -> Table:
        """The Gaussian from which the series' parameters are taken to be drawn."""
        return report.prior_table(self._setting, self._design)

    @property
    def effects(self) -> Effects:
        """The seasons and covariates of each series, with errors. Its `plot` draws them."""
        own, count = self._members, len(self._design.names)
        values, errors = (x[:, :count] * own.units[:, 1:] for x in (own.estimates, own.errors))
        kind, path = self._specification.kind, None if self._data is None else self._level_path
        return effects_table(
            self._design, self._form, values, errors, kind != LOCATION, path, kind == BINARY
        )

    def _level_path(self, number: int) -> tuple[Columns, np.ndarray]:
        assert self._data is not None
        data, series = self._data, slice(number, number + 1)
        block, own = Block(data.batch, series), self._members.taken(series).before_data()
        trace = own.run(data, block).trace
        forward.smooth(block.offsets.astype(np.int64), own.models, own.memories, trace)
        return data.columns, own.units[0, 0] + own.units[0, 1] * trace[forward.FILTERED]

    def _columns(self) -> Arrays:
        (values, errors), figures, columns = self._estimates(), self._figures, {}
        for name, value in values.items():
            columns[name] = value
            if name in errors and self._specification.is_family:
                columns[f"{name}_se"] = errors[name]
        aic = 2 * (figures["n_parameters"] - figures["loglik"])
        scores = {"loglik": figures["loglik"], "aic": aic, "n_scored": figures["n_scored"]}
        return {"status": WORDS[figures["status"]]} | columns | scores

    def _kind(self) -> str:
        return f"{self._setting.model}, pool={self.pool!r}"

    def _notes(self) -> list[str]:
        return report.in_words(self._setting, self._design, self._members)

    # The future

    def forecast(
        self,
        horizon: int = 1,
        *,
        x: Any = None,
        level: Levels = (80, 95),
        cumulative: bool = False,
        future_exposure: "Values | None" = None,
        n_paths: int = 1000,
        seed: int = 0,
    ) -> Forecast[Y]:
        """The law of the `horizon` steps after the data, with intervals at each `level` percent.

        `x` holds the covariates of those steps. With `cumulative`, each step is the total up to
        it. Quantiles come from `n_paths` simulated paths.
        """
        fit = self._living()
        batch = fit._design.future(fit._form, checks.whole(horizon, "horizon", 1, MOST_STEPS))
        data = fit._read(batch, x, future_exposure, True)
        family = family_of(self._specification.family)
        options = (
            checks.flag(cumulative, "cumulative"),
            checks.whole(n_paths, "n_paths", 1, MOST_PATHS),
        )
        source = Predictive(data, fit._members, family, *options, seed_cell(seed)[0], fit._errors)
        return Forecast(batch, source, level, self._history)

    # New data. They start where the fitted data did or, with `follows`, after their end.

    @runs_on("dask")
    def filter(
        self, y: Y, *, follows: bool = False, **options: Unpack[EffectOptions]
    ) -> levels.Levels[Y]:
        """Estimate each step from the data up to and including it."""
        return levels.Levels(*self._matched(y, follows, **options)[:2], levels.FILTER)

    @runs_on("dask")
    def predict(
        self, y: Y, *, follows: bool = False, **options: Unpack[EffectOptions]
    ) -> levels.Levels[Y]:
        """Estimate each step from the data before it."""
        return levels.Levels(*self._matched(y, follows, **options)[:2], levels.PREDICT)

    @runs_on("dask")
    def smooth(self, y: Y, **options: Unpack[EffectOptions]) -> levels.Levels[Y]:
        """Estimate each step from all the data, earlier and later."""
        return levels.Levels(*self._matched(y, False, **options)[:2], levels.SMOOTH)

    @runs_on("dask")
    def score(
        self, y: Y, *, start: int = 0, follows: bool = False, **options: Unpack[EffectOptions]
    ) -> Score[Y]:
        data, members, _ = self._matched(y, follows, **options)
        densities = data.batch.empty(1, np.float64)

        def visit(run: Run) -> None:
            scales = run.block.repeat(members.units[run.block.series, 1])
            run.block.store(run.trace[[forward.DENSITY]] - np.log(scales), densities)

        members.follow(data, visit)
        return score_from(data.batch, densities, [self._setting.model], start)

    def _applied(self, batch: Batch, **options: Any) -> Self:
        data, members, places = self._matched(batch.to_end(), False, **options)
        figures = {name: column[places] for name, column in self._figures.items()}
        return self.of(self._setting, members, self._new, figures, data)

    def _updated(self, batch: Batch, **options: Any) -> Self:
        data, moved, places = self._matched(batch, True, **options)
        batch, count = data.batch, len(self._members.models)
        self._places(batch, everyone=True)
        errors = self._errors.followed_by(moved.through(data)[0], places)
        members = self._members._replace(memories=self._members.memories.copy())
        if len(places) < count and getattr(batch, "absent", "missing") is not None:
            members.skip(data.kind, np.full(count, batch.n_periods))
        members.memories[places] = moved.memories
        labels = self._form.labels if self._form.grid.shape else batch.labels
        form = batch.as_past(self._form, labels or batch.labels)
        own = self._setting, data.columns.design, members, self._new, self._figures
        return type(self)(*own, form, errors)

    def _tails(self, step: Batch, **options: Any) -> Tails:
        return levels.tails_of(self.predict(step, follows=True, **options))  # type: ignore[arg-type]

    def _read(self, batch: Batch, x: Any, exposure: Any, follows: bool) -> Data:
        name, kind = "future_exposure" if batch.ahead else "exposure", self._specification.kind
        exposure = exposure_of(batch, kind, exposure, name)
        if (exposure is not None) != self._setting.has_exposure:
            had = "an exposure, so it needs" if exposure is None else "no exposure, so it takes no"
            raise InputError("the fit has " + had + " {name}", name=Option(name))
        return Data(
            kind, self._design.columns(batch, x, follows), exposure, self._setting.skips_negative
        )

    def _matched(
        self,
        y: Any,
        follows: bool,
        axis: Hashable = None,
        x: Any = None,
        exposure: Any = None,
        **others: Any,
    ) -> tuple[Data, Members, np.ndarray]:
        """The data, a copy of their series' models before them, and those series' numbers."""
        for name in others:
            raise InputError("{name} has no meaning for this fit", name=Option(name))
        batch = self._unwrap(y, axis)
        batch.refuse_ties()
        fit = self._admitting(batch)
        if not follows:
            self._check_is_history(batch)
            places = fit._places(batch)
            members = fit._members.taken(places).before_data()
            return fit._read(batch, x, exposure, False), members, places
        if batch.labels is not None:
            batch.labels.check_distinct()
        batch = batch.after(fit._form)
        places, behind = fit._places(batch), fit._form.behind
        members = fit._members.taken(places)
        if behind is not None and (absent := getattr(batch, "absent", "missing")):
            members.skip(
                fit._specification.kind, behind[places], 0.0 if absent == "zero" else np.nan
            )
        return fit._read(batch, x, exposure, True), members, places

    # Other series

    def _newcomers(self, form: Batch, batch: Batch, groups: Any) -> Self | None:
        count, known = math.prod(form.grid.shape), self._setting.groups
        if not len(self._new.models):
            return None
        rows = np.full(count, -1)
        if known is not None:
            names = [name for name in known.names if name in batch.trait_names()]
            groups = names if groups is None and len(names) == len(known.names) else groups
        if known is not None and groups is not None and form.labels and batch.labels:
            codes, labels = read_groups(groups, batch, "groups", complete=False)
            found = np.append(known.find(Labels(labels.keys, known.names)), -1)[codes]
            rows = np.append(found, -1)[batch.labels.find(form.labels)]
        own = self._setting, self._design, self._new.taken(rows), self._new
        errors = RecentErrors.of(np.empty((0, count)))
        return type(self)(*own, blank_figures(self._figures, count), form, errors)

    def _rebuilt(self, fits: Sequence[Self], places: Any, form: Batch) -> Self:
        designs, forms = [fit._design for fit in fits], [fit._form for fit in fits]
        return type(self)(
            self._setting,
            Design.regrouped(designs, forms, places, form),
            Members.gathered([fit._members for fit in fits], places),
            self._new,
            {k: gathered([fit._figures[k] for fit in fits], places) for k in self._figures},
            form,
            RecentErrors.gathered([fit._errors for fit in fits], places),
        )

    def __ewfast_save__(self) -> dict[str, Any]:
        return {
            "setting": self._setting._asdict(),
            "design": self._design,
            "members": self._members._asdict(),
            "newcomers": self._new._asdict(),
            "figures": self._figures,
            "form": self._form,
            "errors": self._errors.values,
        }

    @classmethod
    def __ewfast_load__(cls, record: dict[str, Any]) -> Self:
        members, newcomers = (Members(**record[name]) for name in ("members", "newcomers"))
        own = Setting(**record["setting"]), record["design"], members, newcomers
        return cls(*own, record["figures"], record["form"], RecentErrors(record["errors"]))
