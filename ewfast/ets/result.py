"""What `ets.fit` returns."""

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from ewfast_kernels import threads
from ewfast_kernels.ets import forward
from ewfast_kernels.ets.forward import DENSITY, SEASONS
from ewfast_kernels.ets.laws import floor_table
from ewfast_kernels.ets.mixtures import NO_DOUBTS, NOT_BEGUN, Mixtures
from ewfast_kernels.ets.recursion import GAMMA, MULTIPLICATIVE, Cycles
from ewfast_kernels.traversal.stage import Grid

from ..core.blocks import lengths_of, runs
from ..core.dispatch import runs_on
from ..core.status import WORDS, Status
from ..data import Batch
from ..results.fit import Fit, gathered
from ..results.forecast import DEFAULT_PATHS, MOST_PATHS, MOST_STEPS, Forecast
from ..results.score import Score, score_from
from ..support import checks
from ..support.types import Levels, PerSeriesResult, Y
from .blocks import BLOCK_VALUES, Series, read
from .components import Components
from .matching import check_origins, continuation, in_seasons, n_steps_in, steps_ahead
from .predictive import NO_TABLE, Predictive, taken
from .request import PLACES
from .selection import information
from .structures import SEASON, names_of, places_used, rings

_MOVING = (
    "rows",
    "gaps",
    "sigmas",
    "n_errors",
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

    def __init__(
        self,
        periods: tuple[int, ...],
        support: Support,
        start: Mixtures,
        figures: dict[str, np.ndarray],
        form: Batch,
        end: Mixtures | None = None,
        history: Batch | None = None,
    ) -> None:
        """Arrays have the series on one first axis. `end` differs from `start` in its states."""
        super().__init__(form, figures, history)
        self.periods, self._cycles = periods, Cycles.of(periods)
        self._support, self._start, self._end = support, start, end or start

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

    def _kind(self) -> str:
        return f"ETS, period {' and '.join(map(str, self.periods)) or 'none'}"

    # The future

    def forecast(
        self,
        horizon: int = 1,
        *,
        level: Levels = (80, 95),
        cumulative: bool = False,
        intervals: str = "analytic",
        n_paths: int = DEFAULT_PATHS,
        seed: int = 0,
    ) -> Forecast[Y]:
        """The law of the `horizon` steps after the data, with intervals at each `level` percent.

        With `cumulative`, each step is the total up to it. Intervals allow for the uncertainty of
        the estimates. They come from the law's moments where those tell its shape, and otherwise,
        or with ``intervals="simulated"``, from `n_paths` simulated paths.
        """
        checks.choice(intervals, "intervals", ("analytic", "simulated"))
        batch = self._form.future(checks.whole(horizon, "horizon", 1, MOST_STEPS))
        n_paths = checks.whole(n_paths, "n_paths", 1, MOST_PATHS)
        options = checks.flag(cumulative, "cumulative"), intervals == "analytic", n_paths, seed
        steps = steps_ahead(self._form, batch, self.periods)
        source = Predictive(self._cycles, self._end, batch, *options, steps)
        return Forecast(batch, source, level, self._history)

    def simulate(
        self, n_steps: int, n_paths: int | None = None, *, seed: int | None = None
    ) -> np.ndarray:
        """Draw new histories from the starting states, as (steps, *series) or (paths, steps, ...).

        For paths that continue the data, see `Forecast.paths`.
        """
        batch = self._form.replaced(
            grid=Grid(checks.whole(n_steps, "n_steps", 1), self._form.grid.shape)
        )
        count = 1 if n_paths is None else checks.whole(n_paths, "n_paths", 1, MOST_PATHS)
        known = np.full_like(self._start.doubts, NO_DOUBTS)
        models = self._end._replace(rows=self._start.rows, gaps=self._start.gaps, doubts=known)
        paths = Predictive(self._cycles, models, batch, False, False, count, seed).paths()
        return paths[0] if n_paths is None else paths

    # New data. They start where the fitted data did or, with `follows`, after their end.

    @runs_on("dask")
    def filter(self, y: Y, *, follows: bool = False, axis: Hashable = None) -> Components[Y]:
        """The level, trend, season, fitted value and residual of each step of `y`."""
        batch, _, models = self._matched(read(y, axis), follows)
        trace = batch.empty(SEASONS + len(self.periods))
        self._follow(batch, models, trace)
        factors = (models.structures[:, 0, SEASON] == MULTIPLICATIVE) & (
            models.structures.shape[1] == 1
        )
        by_step = batch.by_step(factors.reshape(*batch.grid.shape, 1))
        return Components(batch, trace, self.periods, by_step)

    @runs_on("dask")
    def score(
        self, y: Y, *, start: int = 0, follows: bool = False, axis: Hashable = None
    ) -> Score[Y]:
        batch, _, models = self._matched(read(y, axis), follows)
        densities = batch.empty(1, np.float64)
        self._follow(batch, models, densities, scored=True)
        return score_from(batch, densities, ["ets"], start)

    @runs_on("dask")
    def apply(self, y: Y, *, axis: Hashable = None) -> Self:
        batch, places, end = self._matched(read(y, axis).to_end(), False)
        end.floored[:], end.whole[:] = not self._support.allow_negative, True  # y alone decides
        self._follow(batch, end)
        figures = {name: column[places] for name, column in self._figures.items()}
        start = taken(self._start, places)._replace(floored=end.floored, whole=end.whole)
        form = batch.as_past(None, batch.labels)
        return type(self)(self.periods, self._support, start, figures, form, end, batch)

    @runs_on("dask")
    def update(self, y: Y, *, axis: Hashable = None) -> Self:
        batch, places, moved = self._matched(read(y, axis), True)
        self._places(batch, everyone=True)
        if batch.labels is not None:
            batch.labels.check_distinct()
        self._follow(batch, moved)
        end = self._end._replace(**{name: getattr(self._end, name).copy() for name in _MOVING})
        end.gaps[:] = _later(end.gaps, n_steps_in(batch))
        for name in _MOVING:
            getattr(end, name)[places] = getattr(moved, name)
        labels = self._form.labels if self._form.grid.shape else batch.labels
        form = batch.as_past(self._form, labels or batch.labels)
        return type(self)(self.periods, self._support, self._start, self._figures, form, end)

    def _matched(self, batch: Batch, follows: bool) -> tuple[Batch, np.ndarray, Mixtures]:
        """The batch, the numbers of its series in the fit, and a copy of their models before it."""
        if follows:
            batch, between = continuation(self._form, batch, self.periods)
            models = self._end._replace(gaps=_later(self._end.gaps, between))
            places = self._places(batch)
            return batch, places, taken(models, places)
        batch, places = in_seasons(batch, self.periods, self._form), self._places(batch)
        if "origin" in self._figures:
            fitted = self._figures["status"][places] != Status.EMPTY
            check_origins(batch, self._figures["origin"][places], fitted)
        return batch, places, taken(self._start, places)

    def _follow(
        self, batch: Batch, models: Mixtures, out: Any = None, scored: bool = False
    ) -> None:
        """Advance `models` over `batch`, and write their trace, or only its scores, to `out`."""
        table, columns = (floor_table(), [DENSITY]) if scored else (NO_TABLE, slice(None))
        blocks = list(runs(lengths_of(batch) * models.weights.shape[1], BLOCK_VALUES))

        def task(number: int) -> None:
            block = Series(batch, blocks[number], self._support.needs_positive)
            shape = 0 if out is None else len(block.values), SEASONS + len(self.periods)
            trace, own = np.full(shape, np.nan), taken(models, block.series)
            forward.follow(block.values, block.offsets, self._cycles, own, trace, table)
            if out is not None:
                block.store(block.by_row(trace)[:, columns].T, out)

        threads.for_each(task, len(blocks))

    def _rebuilt(self, fits: Sequence[Self], places: Any, form: Batch) -> Self:
        start, end = (
            Mixtures(*(gathered(arrays, places) for arrays in zip(*models, strict=True)))
            for models in ([fit._start for fit in fits], [fit._end for fit in fits])
        )
        figures = {k: gathered([fit._figures[k] for fit in fits], places) for k in self._figures}
        return type(self)(self.periods, self._support, start, figures, form, end)

    def __ewfast_save__(self) -> dict[str, Any]:
        return {
            "periods": self.periods,
            **self._support._asdict(),
            "start": self._start._asdict(),
            "end": {name: getattr(self._end, name) for name in _MOVING},
            "figures": self._figures,
            "form": self._form,
        }

    @classmethod
    def __ewfast_load__(cls, record: dict[str, Any]) -> Self:
        start = Mixtures(**record["start"])
        options = tuple(record["periods"]), Support(*(record[name] for name in Support._fields))
        end = start._replace(**record["end"])
        return cls(*options, start, record["figures"], record["form"], end)


def _later(gaps: np.ndarray, n_missing: Any) -> np.ndarray:
    return np.where(gaps == NOT_BEGUN, gaps, gaps + n_missing)
