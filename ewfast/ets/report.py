"""What an ETS fit says of its estimates."""

from typing import Any

import numpy as np

from ewfast_kernels.ets.forward import LEVELS, SEASONS, SLOPES
from ewfast_kernels.ets.mixtures import Mixtures
from ewfast_kernels.ets.recursion import BETA, GAMMA, PHI, Cycles

from ..core.status import WORDS, Status
from ..effects import Columns, Design
from ..results.effects import Effects, effects_table
from ..results.fit import Fit
from ..support.types import PerSeriesResult, Y
from .blocks import Series
from .predictive import taken
from .request import PLACES
from .selection import information
from .structures import multiplying, names_of, places_used, rings
from .tracing import trace_of


class Report(Fit[Y]):
    """Attributes have one value per series. For a combination, they describe its heaviest model."""

    periods: tuple[int, ...]
    _cycles: Cycles
    _design: Design
    _past: Columns | None  # those of the fitted data, while the fit still has them
    _start: Mixtures
    _end: Mixtures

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
        trace = trace_of(self._cycles, block, self._past, taken(self._start, np.array([number])))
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
