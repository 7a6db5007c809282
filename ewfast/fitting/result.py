"""The fit of a family."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any, Self, Unpack

import numpy as np

from ..core.covariances import Part
from ..core.dispatch import runs_on
from ..core.observations import SMOOTH, Observations, start_at
from ..core.per_series import taken
from ..core.status import WORDS, Status
from ..data import Batch, unwrap
from ..model.gaps import NO_ROWS, regrouped_rows
from ..model.model import Model
from ..model.newcomers import unknown
from ..model.state import Chunk, State
from ..results.alarms import Tails
from ..results.estimate import Estimate, estimate, tails_of
from ..results.fit import Fit, gathered
from ..results.forecast import DEFAULT_PATHS, Forecast
from ..results.recent import RecentErrors
from ..results.score import Score, score_of
from ..results.table import Table
from ..support import checks
from ..support.types import Arrays, DataOptions, Levels, PerSeriesResult, Values, Y
from . import newcomers
from .calibration import calibrated, error_sums
from .errors import through
from .estimates import Estimates, cell_labels
from .intervals import check_fitted
from .permutation import N_PERMUTATIONS, dynamics_p_values
from .pooling import find_common, in_one_part
from .problem import Problem
from .reports import Interval, labelled_intervals, with_intervals
from .request import Request


class FamilyFit(Fit[Y]):
    """A fitted `Model` and how far to trust it. Attributes have one value per series.

    The verbs take the keywords of `Model`'s.
    """

    def __init__(
        self,
        estimates: Estimates,
        method: str,
        pool: str,
        form: Batch,
        end: State | None,
        data: Observations | None = None,
    ) -> None:
        """Only a file of format version 1 has no state at its `end`."""
        super().__init__(form, estimates.figures, None if data is None else data.batch)
        self._data = None if self._history is None else data
        self.method, self.pool, self._estimates, self._end = method, pool, estimates, end

    @classmethod
    def of(cls, estimates: Estimates, method: str, pool: str, data: Observations) -> Self:
        """The fit at the end of these data."""
        own = estimates.in_use
        data.family = data.family.with_constants(own.family.constants)
        end = through(State.before_data(own), Chunk.first(own, data))
        on_host = isinstance(data.batch.values, np.ndarray)
        assert end.form is not None
        return cls(estimates, method, pool, end.form, end, data if on_host else None)

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_data": None}

    @property
    def model(self) -> Model:
        """The model at the estimates. A pooled parameter is one value for all series."""
        return Model.of(self._estimates.parameters)

    @property
    def stderr(self) -> dict[str, PerSeriesResult]:
        """Sandwich standard errors of the estimated parameters, by name. NaN if not identified."""
        errors, shown = self._estimates.errors, self._estimates.shown(self._estimates.errors)
        pooled = bool(self._form.grid.shape)
        return {
            name: x[()] if pooled and errors[name].ndim == 1 else self._form.wrap_series(x.copy())
            for name, x in shown.items()
        }

    @property
    def dispersion(self) -> PerSeriesResult:
        """Pearson's statistic per observation. Well above 1, the family's law is too narrow."""
        return self._per_series(self._figures["dispersion"])

    @runs_on()
    def interval(
        self, level: float = 95, y: Any = None, **options: Unpack[DataOptions]
    ) -> dict[str, Interval]:
        """Confidence intervals of `level` percent, as a lower and an upper end by name.

        There is one for each parameter, for ``"persistence"`` and for ``"halflife"``. They hold
        near persistence 1, where estimate ± 1.96 errors does not, and nothing in them is random.

        A fit that was loaded or updated needs the fitted data as `y`, with their keywords. Unless
        the fit is pooled, `y` may hold only some labelled series.
        """
        checks.tails(level)
        return labelled_intervals(*self._fitted(y, options), self.pool, level)

    @runs_on()
    def test_dynamics(
        self,
        y: Any = None,
        *,
        n_permutations: int = N_PERMUTATIONS,
        seed: int = 0,
        **options: Unpack[DataOptions],
    ) -> PerSeriesResult:
        """Each series' p-value against no dynamics, that is, a data weight of 0.

        It is a permutation test, so it holds whatever the law of Y. The least p-value is
        1 / (`n_permutations` + 1). For `y`, see `interval`.
        """
        checks.whole(n_permutations, "n_permutations", 1)
        data, estimates = self._fitted(y, options, pooled=False)
        check_fitted(data, estimates, self.pool)
        found = dynamics_p_values(data, n_permutations, checks.whole(seed, "seed"))
        return data.batch.wrap_series(found.reshape(data.batch.grid.shape))

    def summary(self) -> Table:
        """The estimates, with 95% intervals in the rows that are printed."""
        return with_intervals(super().summary(), self._data, self._estimates, self.pool)

    def _fitted(self, y: Any, options: Any, pooled: bool = True) -> tuple[Observations, Estimates]:
        """The fitted data, and the estimates of their series. If `pooled`, a pool must be whole."""
        if y is None:
            for name in (name for name, value in options.items() if value is not None):
                raise TypeError(f"{name} goes with y, which was not given")
            if self._data is None:
                raise ValueError(
                    "this fit no longer has its data, as after ew.load, update, Dask or a GPU; "
                    "give the fitted data as y, with any exposure, weights and times"
                )
            return self._data, self._estimates
        data = self._matched(y, False, options).data
        places = self._places(data.batch)
        if pooled and self.pool != "none" and places.size < len(self._figures["status"]):
            raise ValueError("the fit is pooled, so y must have all its series")
        return data, _regrouped([self], places.ravel(), data.batch)

    def _kind(self) -> str:
        return f"{self.model.family.name}, {self.method}, pool={self.pool!r}"

    def _columns(self) -> dict[str, np.ndarray]:
        (own, errors, figures, _), form, columns = self._estimates, self._form, {}
        if own.family.marginals:  # as for the errors, only the means and variances
            own = Part.marginals(own.family).parameters(own)
        for name, values in own.columns.items():
            for k, label in enumerate(cell_labels(name, values.shape[-1], form.components)):
                columns[label] = values[..., k]
                if name in errors:
                    columns[f"{label}_se"] = errors[name][..., k]
        columns |= {"halflife": own.dynamics.halflife, "persistence": own.dynamics.persistence}
        return (
            {"status": WORDS[figures["status"]]}
            | {name: np.broadcast_to(x, form.grid.shape).ravel() for name, x in columns.items()}
            | {name: figures[name] for name in ("loglik", "aic", "dispersion", "n_scored")}
        )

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
    ) -> Forecast[Y]:
        """The law of the `horizon` steps after the data. For the options, see `Stream.forecast`."""
        ahead = horizon, level, cumulative, future_exposure, future_times, n_paths, seed
        return self._last_state().forecast(*ahead, self._history)

    @runs_on("dask")
    def filter(self, y: Y, *, follows: bool = False, **options: Unpack[DataOptions]) -> Estimate[Y]:
        """Estimate each step from the data up to and including it."""
        chunk = self._matched(y, follows, options)
        return estimate(chunk.data, 0, chunk.operands)

    @runs_on("dask")
    def predict(
        self, y: Y, steps: int = 1, *, follows: bool = False, **options: Unpack[DataOptions]
    ) -> Estimate[Y]:
        """Estimate each step from the data that end `steps` rows before it."""
        if follows and steps != 1:
            raise ValueError("to predict several steps ahead, give the whole history, not follows")
        chunk = self._matched(y, follows, options)
        return estimate(chunk.data, chunk.data.lag(steps), chunk.operands)

    @runs_on("dask")
    def smooth(self, y: Y, *, follows: bool = False, **options: Unpack[DataOptions]) -> Estimate[Y]:
        """Estimate each step from all the data, earlier and later."""
        chunk = self._matched(y, follows, options)
        if not follows:  # with no start, time runs the same both ways
            del chunk.operands["state"]
        return estimate(chunk.data, SMOOTH, chunk.operands)

    @runs_on("dask")
    def score(
        self,
        y: Y,
        *,
        start: int = 0,
        integrated: bool = False,
        follows: bool = False,
        **options: Unpack[DataOptions],
    ) -> Score[Y]:
        chunk = self._matched(y, follows, options)
        return score_of(chunk.data, chunk.operands, start, integrated)

    def _applied(self, batch: Batch, **options: Any) -> Self:
        data = self._matched(batch, False, options).data
        estimates = _regrouped([self], self._known(data.batch), data.batch)
        if estimates.calibrated is None:
            estimates = self._calibrated(estimates, data)
        return self.of(estimates, self.method, self.pool, data)._settled(self)

    def _updated(self, batch: Batch, **options: Any) -> Self:
        chunk, estimates = self._last_state().prepare(batch, options), self._estimates
        if chunk.parameters.shape or len(self._form.grid.shape) != 1:
            self._places(chunk.data.batch, everyone=True)
        end = through(self._last_state(), chunk)
        assert end.form is not None
        return type(self)(estimates, self.method, self.pool, end.form, end)._settled(self)

    def _tails(self, step: Batch, **options: Any) -> Tails:
        return tails_of(self.predict(step, follows=True, **options))  # type: ignore[arg-type]

    def _unwrap(self, y: Any, axis: Hashable) -> Batch:
        is_vector = self._estimates.parameters.family.is_vector
        return unwrap([y] if np.isscalar(y) else y, axis, is_vector)

    def _empty(self) -> np.ndarray:
        empty = np.isnan(self._figures.get("mean", 0.0))
        return (
            empty & unknown(self._estimates.in_use, self._form.grid.shape) if empty.any() else empty
        )

    def _newcomers(self, form: Batch, batch: Batch, groups: Any) -> Self | None:
        donors = newcomers.donors_of(self._estimates, self._form.grid.shape)
        if self._end is None or not len(donors):
            return None
        estimates = newcomers.estimates_for(form, self._estimates, donors)
        own, cells = estimates.in_use, form.grid.zeros(self._end.cells.shape[-1])
        start_at(cells, own.operands(form))
        end = replace(
            self._end, parameters=own, form=form, cells=cells, gap_rows=NO_ROWS, errors=None
        )
        return type(self)(estimates, self.method, self.pool, form, end)

    def _settled(self, lender: "FamilyFit[Any]") -> Self:
        """Once a new series has a level, it takes the spread of the lender's at that level."""
        end, estimates = self._last_state(), self._estimates
        cells = end.cells.reshape(-1, end.cells.shape[-1])
        series = newcomers.have_begun(estimates, cells)
        if not (len(series) and lender._estimates.in_use.shape):
            return self
        donors = newcomers.donors_of(lender._estimates, lender._form.grid.shape)
        if not len(donors):
            return self
        rows = newcomers.borrowed(lender._estimates, donors, cells[series])
        point, own = (
            newcomers.with_rows(each, series, rows, self._form)
            for each in (estimates.parameters, estimates.in_use)
        )
        end = replace(end, parameters=own, family=end.family.with_constants(own.family.constants))
        estimates = estimates._replace(parameters=point, calibrated=own)
        return type(self)(estimates, self.method, self.pool, self._form, end, self._data)

    def _known(self, batch: Batch) -> np.ndarray:
        """As `_places`. If all parameters are shared, a new series is welcome, and has −1."""
        known, shape = self._form.labels, self._form.grid.shape
        if self._estimates.parameters.shape or self.pool != "all":
            return self._places(batch)
        if shape and known is not None and batch.labels is not None:
            return known.find(batch.labels)
        count = math.prod(batch.grid.shape)
        return np.arange(count) if batch.grid.shape == shape else np.full(count, -1)

    def _calibrated(self, estimates: Estimates, data: Observations) -> Estimates:
        """A file of format version 1 has no calibration either, so it comes from this history."""
        own = estimates.parameters
        with np.errstate(all="ignore"):
            problem = Problem(data, Request.of(own, estimates.errors, self.method, self.pool))
            common = find_common(in_one_part(problem), problem.family)
            problem.begin(None if self.pool == "none" else common)
            own = calibrated(problem, own, error_sums(problem, own) if self.pool == "all" else None)
            outline = {name: np.ravel(x) for name, x in problem.outline().items()}
        return estimates._replace(calibrated=own, figures=estimates.figures | outline)

    def _last_state(self) -> State:
        if self._end is None:
            raise ValueError(
                "this fit was saved in format version 1, which holds no state; call "
                "fit.apply(y) with the whole history, and go on with the fit that it returns"
            )
        return self._end

    def _matched(self, y: Any, follows: bool, options: Any) -> Chunk:
        batch, parameters = self._unwrap(y, options.get("axis")), self._estimates.in_use
        if follows:
            return self._admitting(batch)._last_state().prepare(batch, options)
        self._check_is_history(batch)
        return State.before_data(parameters).prepare(batch, options)

    def _rebuilt(self, fits: Sequence[Self], places: Any, form: Batch) -> Self:
        estimates, end = _regrouped(fits, places, form), self._end
        if end is not None:
            rows = [fit._last_state().cells.reshape(-1, end.cells.shape[-1]) for fit in fits]
            cells = gathered(rows, places).reshape(*form.grid.shape, end.cells.shape[-1])
            own = estimates.in_use
            family = end.family.with_constants(own.family.constants)
            tables, counts = [fit._last_state().gap_rows for fit in fits], list(map(len, rows))
            gap_rows = regrouped_rows(tables, counts, np.arange(sum(counts))[places])
            end = replace(end, parameters=own, family=family, form=form)
            errors = RecentErrors.gathered([fit._last_state().errors for fit in fits], places)
            end = replace(end, cells=cells, gap_rows=gap_rows, errors=errors)
        return type(self)(estimates, self.method, self.pool, form, end)

    def __ewfast_save__(self) -> dict[str, Any]:
        public = {"model": self.model, "method": self.method, "pool": self.pool}
        own = {name: getattr(self._estimates, name) for name in Estimates._fields[1:]}
        return public | own | {"form": self._form, "end": self._end and self._end.record()}

    @classmethod
    def __ewfast_load__(cls, record: dict[str, Any]) -> Self:
        parameters, form = record["model"].parameters, record["form"]
        end = record["end"] and State.restored(record["calibrated"], form, record["end"])
        estimates = Estimates(parameters, *(record[name] for name in Estimates._fields[1:]))
        return cls(estimates, record["method"], record["pool"], form, end)


def _regrouped(fits: Sequence[FamilyFit[Any]], places: Any, form: Batch) -> Estimates:
    shapes = [fit._form.grid.shape for fit in fits]

    def each(columns: list[Arrays]) -> Arrays:
        """Those that differ by series are moved, and those that all share are kept."""
        found = dict(columns[0])
        for name, first in columns[0].items():
            if any(x[name].ndim > 1 for x in columns):
                rows = [
                    taken(x[name], shape, slice(None))
                    for x, shape in zip(columns, shapes, strict=True)
                ]
                found[name] = gathered(rows, places).reshape(*form.grid.shape, first.shape[-1])
        return found

    def of_parameters(parts: Any) -> Any:
        return parts[0] and parts[0].with_columns(each([own.columns for own in parts]), form)

    def of_figure(name: str) -> np.ndarray:
        """Place −1 is that of a series which the fit has never seen."""
        unseen = {"status": Status.NEW, "n_scored": 0}.get(name, np.nan)
        rows = [own[name] for own in figures]
        known = np.arange(sum(map(len, rows)))[places] if isinstance(places, slice) else places
        return gathered([*rows, np.array([unseen], rows[0].dtype)], known)

    parameters, errors, figures, calibrated = zip(*(fit._estimates for fit in fits), strict=True)
    own = {name: of_figure(name) for name in figures[0]}
    return Estimates(of_parameters(parameters), each([*errors]), own, of_parameters(calibrated))
