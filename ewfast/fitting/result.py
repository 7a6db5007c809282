"""The fit of a family."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self, Unpack

import numpy as np

from ..core.dispatch import runs_on
from ..core.observations import SMOOTH, Observations
from ..core.per_series import taken
from ..core.status import WORDS
from ..data import Batch, unwrap
from ..model.gaps import regrouped_rows
from ..model.model import Model
from ..model.state import Chunk, State
from ..results.estimate import Estimate, estimate
from ..results.fit import Fit, gathered
from ..results.forecast import DEFAULT_PATHS, Forecast
from ..results.score import Score, score_of
from ..support.types import Arrays, DataOptions, Levels, PerSeriesResult, Values, Y
from .estimates import Estimates, cell_labels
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
        history: Batch | None = None,
    ) -> None:
        """Only a file of format version 1 has no state at its `end`."""
        super().__init__(form, estimates.figures, history)
        self.method, self.pool, self._estimates, self._end = method, pool, estimates, end

    @classmethod
    def of(cls, estimates: Estimates, request: Request, data: Observations) -> Self:
        """The fit at the end of the data that it was estimated from."""
        start = State.before_data(estimates.parameters)
        end = start.through(Chunk.first(estimates.parameters, data))
        history = data.batch if isinstance(data.batch.values, np.ndarray) else None
        assert end.form is not None
        return cls(estimates, request.method, request.pool, end.form, end, history)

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

    def _kind(self) -> str:
        return f"{self.model.family.name}, {self.method}, pool={self.pool!r}"

    def _columns(self) -> dict[str, np.ndarray]:
        (own, errors, figures), form, columns = self._estimates, self._form, {}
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

    @runs_on("dask")
    def apply(self, y: Y, **options: Unpack[DataOptions]) -> Self:
        chunk = self._matched(y, False, options)
        batch, end = chunk.data.batch, State.before_data(chunk.parameters).through(chunk)
        assert end.form is not None
        estimates = _regrouped([self], self._places(batch), end.form)
        own = replace(end, parameters=estimates.parameters)
        return type(self)(estimates, self.method, self.pool, end.form, own, batch)

    @runs_on("dask")
    def update(self, y: Y, **options: Unpack[DataOptions]) -> Self:
        chunk = self._matched(y, True, options)
        self._places(chunk.data.batch, everyone=True)
        end = self._last_state().through(chunk)
        assert end.form is not None
        return type(self)(self._estimates, self.method, self.pool, end.form, end)

    def _last_state(self) -> State:
        if self._end is None:
            raise ValueError(
                "this fit was saved in format version 1, which holds no state; call "
                "fit.apply(y) with the whole history, and go on with the fit that it returns"
            )
        return self._end

    def _matched(self, y: Any, follows: bool, options: Any) -> Chunk:
        if follows:
            return self._last_state().prepare(y, options)
        parameters = self._estimates.parameters
        batch = unwrap(y, options.get("axis"), parameters.family.is_vector)
        if batch.starts_after(self._form):
            raise ValueError(
                f"y starts at {batch.describe(0, 0)}, after the fitted data end; pass the whole "
                "history or, for the steps that follow, use update or follows=True"
            )
        return State.before_data(parameters).prepare(batch, options)

    def _rebuilt(self, fits: Sequence[Self], places: Any, form: Batch) -> Self:
        estimates, end = _regrouped(fits, places, form), self._end
        if end is not None:
            rows = [fit._last_state().cells.reshape(-1, end.cells.shape[-1]) for fit in fits]
            cells = gathered(rows, places).reshape(*form.grid.shape, end.cells.shape[-1])
            family = end.family.with_constants(estimates.parameters.family.constants)
            tables, counts = [fit._last_state().gap_rows for fit in fits], list(map(len, rows))
            gap_rows = regrouped_rows(tables, counts, np.arange(sum(counts))[places])
            end = replace(end, parameters=estimates.parameters, family=family, form=form)
            end = replace(end, cells=cells, gap_rows=gap_rows)
        return type(self)(estimates, self.method, self.pool, form, end)

    def __ewfast_save__(self) -> dict[str, Any]:
        public = {"model": self.model, "method": self.method, "pool": self.pool}
        own = {"errors": self._estimates.errors, "figures": self._figures}
        return public | own | {"form": self._form, "end": self._end and self._end.record()}

    @classmethod
    def __ewfast_load__(cls, record: dict[str, Any]) -> Self:
        parameters, form = record["model"].parameters, record["form"]
        end = record["end"] and State.restored(parameters, form, record["end"])
        estimates = Estimates(parameters, record["errors"], record["figures"])
        return cls(estimates, record["method"], record["pool"], form, end)


def _regrouped(fits: Sequence[FamilyFit[Any]], places: Any, form: Batch) -> Estimates:
    shapes = [fit._form.grid.shape for fit in fits]

    def each(columns: list[Arrays]) -> Arrays:
        """Those that differ by series are moved, and those that all share are kept."""
        found = dict(columns[0])
        for name, first in columns[0].items():
            if first.ndim > 1:
                rows = [
                    taken(x[name], shape, slice(None))
                    for x, shape in zip(columns, shapes, strict=True)
                ]
                found[name] = gathered(rows, places).reshape(*form.grid.shape, first.shape[-1])
        return found

    parameters, errors, figures = zip(*(fit._estimates for fit in fits), strict=True)
    return Estimates(
        parameters[0].with_columns(each([own.columns for own in parameters]), form),
        each(list(errors)),
        {name: gathered([own[name] for own in figures], places) for name in figures[0]},
    )
