"""What `ets.fit` returns."""

from typing import Any, Self

import numpy as np

from ewfast_kernels import threads
from ewfast_kernels.ets import forward
from ewfast_kernels.ets.forward import DENSITY, NOT_BEGUN, SEASONS, Mixtures
from ewfast_kernels.ets.recursion import GAMMA, MULTIPLICATIVE, Cycles
from ewfast_kernels.traversal.stage import Grid

from ..data import Batch
from ..results.forecast import DEFAULT_PATHS, MOST_PATHS, MOST_STEPS, Forecast
from ..results.score import Score
from ..results.scoring import score_from
from ..results.table import Table
from ..support import checks
from .blocks import BLOCK_VALUES, Block, lengths_of, read, runs
from .components import Components
from .matching import check_origins, continuation, places_in
from .predictive import Predictive, taken
from .request import PLACES
from .selection import EMPTY, STATUSES, information
from .structures import SEASON, names_of, places_used, rings


class Fit:
    """Each series' model, and its states at the end of the data.

    Attributes have one value per series. For a combination, they describe its heaviest model.
    """

    def __init__(
        self,
        periods: tuple[int, ...],
        needs_positive: bool,
        start: Mixtures,
        facts: dict[str, np.ndarray],
        form: Batch,
        end: Mixtures | None = None,
    ) -> None:
        """Arrays have the series on one first axis. `end` differs from `start` in its states."""
        self.periods, self._needs_positive, self._cycles = (
            periods,
            needs_positive,
            Cycles.of(periods),
        )
        self._start, self._facts, self._form = start, facts, form
        self._end = start if end is None else end
        self._history: Batch | None = None  # only for plots, and never saved

    # The estimates

    def _per_series(self, array: np.ndarray) -> Any:
        return self._form.wrap_series(
            array.reshape((*self._form.grid.shape, *array.shape[1:])).copy()
        )

    def _names(self) -> np.ndarray:
        return np.where(self._facts["status"] == EMPTY, "", names_of(self._start.structures[:, 0]))

    def _rows(self) -> np.ndarray:
        used = places_used(self._start.structures[:, 0], self.periods)
        return np.where(used, self._start.rows[:, 0], np.nan)

    def _information(self, criterion: str) -> np.ndarray:
        facts = self._facts
        return information(criterion, facts["loglik"], facts["n_parameters"], facts["n_scored"])

    @property
    def model(self) -> Any:
        """The model's name, such as "MAdM"."""
        return self._per_series(self._names())

    @property
    def status(self) -> Any:
        """How the fit went: usually "converged". docs/ets.md lists the other values."""
        return self._per_series(STATUSES[self._facts["status"]])

    @property
    def params(self) -> dict[str, Any]:
        """The gains and starting states, named as the arguments that fix them. NaN if absent."""
        rows = self._rows()
        found = {name: self._per_series(rows[:, place]) for name, place in PLACES.items()}
        gains = range(GAMMA, GAMMA + len(self.periods))
        for name, places in ("season_gain", gains), ("initial_season", rings(self.periods)):
            if parts := tuple(self._per_series(rows[:, place]) for place in places):
                found[name] = parts if len(parts) > 1 else parts[0]
        return found

    @property
    def sigma(self) -> Any:
        """The standard deviation of the errors: relative, if they are multiplicative."""
        return self._per_series(self._start.sigmas[:, 0])

    @property
    def weights(self) -> dict[str, Any]:
        """The weight of each model that some series uses."""
        names, weights = names_of(self._start.structures), self._start.weights
        used = np.unique(names[weights > 0]).tolist()
        return {name: self._per_series((weights * (names == name)).sum(axis=1)) for name in used}

    @property
    def loglik(self) -> Any:
        """The maximised log-likelihood, constants included."""
        return self._per_series(self._facts["loglik"])

    @property
    def n_scored(self) -> Any:
        return self._per_series(self._facts["n_scored"])

    @property
    def n_parameters(self) -> Any:
        """The estimated values, the variance included."""
        return self._per_series(self._facts["n_parameters"])

    @property
    def aic(self) -> Any:
        return self._per_series(self._information("aic"))

    @property
    def aicc(self) -> Any:
        return self._per_series(self._information("aicc"))

    @property
    def bic(self) -> Any:
        return self._per_series(self._information("bic"))

    def _columns(self) -> dict[str, np.ndarray]:
        rows, facts = self._rows(), self._facts
        columns = {"model": self._names(), "status": STATUSES[facts["status"]]}
        if self._start.weights.shape[1] > 1:
            columns["weight"] = self._start.weights[:, 0]
        columns |= {name: rows[:, place] for name, place in PLACES.items()}
        for k, period in enumerate(self.periods):
            suffix = f"_{period}" if len(self.periods) > 1 else ""
            columns[f"season_gain{suffix}"] = rows[:, GAMMA + k]
        columns |= {"sigma": self._start.sigmas[:, 0], "loglik": facts["loglik"]}
        columns |= {name: self._information(name) for name in ("aic", "aicc", "bic")}
        return columns | {"n_scored": facts["n_scored"]}

    def summary(self) -> Table:
        """The model, its gains and its information criteria, a row for each series."""
        labels, series = self._form.labels, np.arange(len(self._start.gaps))
        series = series if labels is None else np.fromiter(labels.keys, object, len(labels))
        return Table(self._title(), {"series": series, **self._columns()})

    def to_frame(self) -> Any:
        """The summary as a table of the data's library."""
        shape = self._form.grid.shape
        return self._form.series_table({k: x.reshape(shape) for k, x in self._columns().items()})

    def _title(self) -> str:
        counts = np.bincount(self._facts["status"], minlength=len(STATUSES))
        statuses = ", ".join(f"{n:,} {name}" for n, name in zip(counts, STATUSES, strict=True) if n)
        period = " and ".join(map(str, self.periods)) or "none"
        return f"ETS, period {period}: {statuses or 'no series'}"

    def __repr__(self) -> str:
        return f"<Fit of {self._title()}>"

    # The future

    def forecast(
        self,
        horizon: int = 1,
        *,
        level: Any = (80, 95),
        cumulative: bool = False,
        intervals: str = "analytic",
        n_paths: int = DEFAULT_PATHS,
        seed: int = 0,
    ) -> Forecast:
        """The law of the `horizon` steps after the data, with intervals at each `level` percent.

        With `cumulative`, each step is the total up to it. Intervals are normal ones with the exact
        variance where that is known, and otherwise, or with ``intervals="simulated"``, quantiles of
        `n_paths` simulated paths.
        """
        checks.choice(intervals, "intervals", ("analytic", "simulated"))
        batch = self._form.future(checks.whole(horizon, "horizon", 1, MOST_STEPS))
        n_paths = checks.whole(n_paths, "n_paths", 1, MOST_PATHS)
        options = bool(cumulative), intervals == "analytic", n_paths, seed
        outlook = Predictive(self._cycles, self._end, batch.grid, *options)
        return Forecast(batch, outlook, level, self._history)

    def simulate(
        self, n_steps: int, n_paths: int | None = None, *, seed: int | None = None
    ) -> np.ndarray:
        """Draw new histories from the starting states, as (steps, *series) or (paths, steps, ...).

        For paths that continue the data, see `Forecast.paths`.
        """
        grid = Grid(checks.whole(n_steps, "n_steps", 1), self._form.grid.shape)
        count = 1 if n_paths is None else checks.whole(n_paths, "n_paths", 1, MOST_PATHS)
        paths = Predictive(self._cycles, self._start, grid, False, False, count, seed).paths()
        return paths[0] if n_paths is None else paths

    # New data. They start where the fitted data did or, with `follows`, after their end.

    def filter(self, y: Any, *, follows: bool = False, axis: Any = None) -> Components:
        """The level, trend, season, fitted value and residual of each step of `y`."""
        batch, _, models = self._matched(read(y, axis), follows)
        trace = batch.empty(SEASONS + len(self.periods))
        self._follow(batch, models, trace, slice(None))
        factors = (models.structures[:, 0, SEASON] == MULTIPLICATIVE) & (
            models.structures.shape[1] == 1
        )
        by_step = batch.by_step(factors.reshape(*batch.grid.shape, 1))
        return Components(batch, trace, self.periods, by_step)

    def score(self, y: Any, *, start: int = 0, follows: bool = False, axis: Any = None) -> Score:
        """The one-step predictive log-likelihood of the steps of `y` from `start` on."""
        batch, _, models = self._matched(read(y, axis), follows)
        densities = batch.empty(1, np.float64)
        self._follow(batch, models, densities, slice(DENSITY, DENSITY + 1))
        return score_from(batch, densities, ["ets"], start)

    def apply(self, y: Any, *, axis: Any = None) -> "Fit":
        """The models of the series of `y`, with the states that this whole history leads to."""
        batch, places, end = self._matched(read(y, axis).to_end(), False)
        self._follow(batch, end)
        facts = {name: column[places] for name, column in self._facts.items()}
        start, form = taken(self._start, places), batch.as_past(None, batch.labels)
        fit = Fit(self.periods, self._needs_positive, start, facts, form, end)
        fit._history = batch
        return fit

    def update(self, y: Any, *, axis: Any = None) -> "Fit":
        """The same models after `y`, which holds only the steps that follow the data so far.

        For a labelled series that `y` lacks, those steps are missing.
        """
        batch, places, moved = self._matched(read(y, axis), True)
        n_axes, shape = len(batch.grid.shape), self._form.grid.shape
        if n_axes != len(shape) or (n_axes > 1 and len(places) != len(self._end.gaps)):
            raise ValueError(
                f"y has series of shape {batch.grid.shape}; it needs all the fit's series, {shape}"
            )
        if batch.labels is not None:
            batch.labels.check_distinct()
        self._follow(batch, moved)
        rows, gaps = self._end.rows.copy(), _later(self._end.gaps, batch.n_periods)
        rows[places], gaps[places] = moved.rows, moved.gaps
        labels = self._form.labels if self._form.grid.shape else batch.labels
        form = batch.as_past(self._form, labels or batch.labels)
        end = self._end._replace(rows=rows, gaps=gaps)
        return Fit(self.periods, self._needs_positive, self._start, self._facts, form, end)

    def _matched(self, batch: Batch, follows: bool) -> tuple[Batch, np.ndarray, Mixtures]:
        """The batch, the numbers of its series in the fit, and a copy of their models before it."""
        if follows:
            batch, between = continuation(self._form, batch)
            models = self._end._replace(gaps=_later(self._end.gaps, between))
            places = places_in(self._form, batch)
            return batch, places, taken(models, places)
        places = places_in(self._form, batch)
        if "origin" in self._facts:
            fitted = self._facts["status"][places] != EMPTY
            check_origins(batch, self._facts["origin"][places], fitted)
        return batch, places, taken(self._start, places)

    def _follow(
        self, batch: Batch, models: Mixtures, out: Any = None, columns: slice | None = None
    ) -> None:
        """Advance `models` over `batch`, and write some columns of their trace to `out`."""
        blocks = list(runs(lengths_of(batch) * models.weights.shape[1], BLOCK_VALUES))

        def task(number: int) -> None:
            block = Block(batch, blocks[number])
            if self._needs_positive:
                block.require_positive()
            shape = 0 if out is None else len(block.values), SEASONS + len(self.periods)
            trace, own = np.full(shape, np.nan), taken(models, block.series)
            forward.follow(block.values, block.offsets, self._cycles, own, trace)
            if out is not None:
                block.store(trace[:, columns], out)

        threads.for_each(task, len(blocks))

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_history": None}

    def _to_record(self) -> dict[str, Any]:
        return {
            "periods": self.periods,
            "needs_positive": self._needs_positive,
            "start": self._start._asdict(),
            "end": {"rows": self._end.rows, "gaps": self._end.gaps},
            "facts": self._facts,
            "form": self._form,
        }

    @classmethod
    def _from_record(cls, record: dict[str, Any]) -> Self:
        start = Mixtures(*record["start"].values())
        options = tuple(record["periods"]), record["needs_positive"]
        end = start._replace(**record["end"])
        return cls(*options, start, record["facts"], record["form"], end)


def _later(gaps: np.ndarray, n_missing: Any) -> np.ndarray:
    return np.where(gaps == NOT_BEGUN, gaps, gaps + n_missing)
