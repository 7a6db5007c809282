"""The fit of a panel whose series have several kinds of model."""

import copy
from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any, NoReturn, Self

import numpy as np

from ..core.dispatch import runs_on
from ..core.status import tally
from ..data import Batch
from ..data.subset import Subset
from ..effects import Design
from ..pooled import COUNTS
from ..results.alarms import Tails
from ..results.effects import Effects
from ..results.fit import Fit, note_choice
from ..results.forecast import MOST_STEPS, Forecast
from ..results.joined import JoinedSource, JoinedSteps, by_step, merged
from ..results.score import Score, score_from
from ..results.table import Sections, Table
from ..support import checks
from ..support.errors import InputError, Option
from ..support.types import Arrays, Levels, PerSeriesResult, Y
from .survey import Survey, survey

ETS = "ets"
_FIGURES = "status", "loglik", "n_scored", "choice"
Share = tuple[Any, Subset, Any]  # a kind's fit, its series in a batch, and their covariates


class MixedFit(Fit[Y]):
    """A fit for each kind of model, behind the verbs of one. Attributes have one value per series.

    The verbs that take `y` also take its covariates `x`, if the fit had them.
    """

    _design: Design

    def __init__(
        self, fits: dict[str, Any], kinds: np.ndarray, form: Batch, history: Batch | None = None
    ) -> None:
        """The `fits` have just been made. Each has the series of its kind, in their order here."""
        self.fits, self._kinds = fits, kinds
        """The fit of each kind's series, by the kind's name."""
        self._series = [np.flatnonzero(kinds == kind) for kind in fits]
        super().__init__(form, {}, history)
        figures = [fit._figures for fit in fits.values()]
        self._figures = {name: self._merged(name, figures) for name in _FIGURES}
        first = next(iter(fits.values()))
        self._design, self._has_groups = first._design, first._has_groups
        for fit, series in zip(fits.values(), self._series, strict=True):
            fit._form = fit._form.replaced(ends=None if form.ends is None else form.ends[series])

    @classmethod
    def of(cls, batch: Batch, kinds: np.ndarray, reasons: np.ndarray, fits: dict[str, Any]) -> Self:
        """From the fits of a batch's series, which are of these kinds for these reasons."""
        noted = {kind: note_choice(fit, reasons[kinds == kind]) for kind, fit in fits.items()}
        return cls(noted, kinds, batch.as_past(None, batch.labels), batch)

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"fits": {k: copy.copy(x) for k, x in self.fits.items()}}

    def _merged(self, name: str, columns: Sequence[Arrays]) -> np.ndarray:
        return merged(self._series, [own.get(name) for own in columns])

    # The estimates

    @property
    def kind(self) -> PerSeriesResult:
        """Each series' kind of model, such as "counts" or "ets"."""
        return self._per_series(self._kinds)

    @property
    def params(self) -> dict[str, PerSeriesResult]:
        """Those of every kind that are one number for a series. They are NaN for other kinds."""
        names = {name for fit in self.fits.values() for name in fit.params}
        return {name: self._per_series(x) for name, x in self._columns().items() if name in names}

    @property
    def periods(self) -> tuple[float, ...]:
        """The steps in each season that some kind has."""
        return tuple(sorted({period for fit in self.fits.values() for period in fit.periods}))

    @property
    def effects(self) -> Effects:
        """The seasons and covariates of each series, with errors. Its `plot` draws them."""
        return Effects.joined(self._form, self._series, [fit.effects for fit in self.fits.values()])

    def _columns(self) -> Arrays:
        columns = [fit._columns() for fit in self.fits.values()]
        names: list[str] = list(dict.fromkeys(name for own in columns for name in own))
        names.sort(key=("loglik", "aic", "n_scored").__contains__)  # which all have, at the end
        return {"kind": self._kinds} | {name: self._merged(name, columns) for name in names}

    def summary(self) -> Table:
        """The estimates, with a row for each series. It prints as a table for each kind."""
        whole = super().summary()
        return Sections(whole, [self._section(whole, *pair) for pair in self._present().items()])

    def _section(self, whole: Table, kind: str, series: np.ndarray) -> Table:
        own = {"series", "ended", *self.fits[kind]._columns()}
        columns = {name: x[series] for name, x in whole.columns.items() if name in own}
        return Table(f"{kind}: {tally(self._figures['status'][series])}", columns)

    def _present(self) -> dict[str, np.ndarray]:
        """The series of each kind that has some, from the commonest kind to the rarest."""
        pairs = sorted(zip(self.fits, self._series, strict=True), key=lambda pair: -len(pair[1]))
        return {kind: series for kind, series in pairs if len(series)}

    def _kind(self) -> str:
        *others, last = [f"{k} for {len(x):,}" for k, x in self._present().items()] or ["0"]
        return " and ".join(filter(None, [", ".join(others), last])) + " series"

    def _notes(self) -> list[str]:
        return [f"{kind}: {' '.join(self.fits[kind]._notes())}" for kind in self._present()]

    if not TYPE_CHECKING:  # or a checker would allow any name

        def __getattr__(self, name: str) -> NoReturn:
            """The caller may not know that the panel needed several kinds."""
            fits = {} if name.startswith("_") else vars(self).get("fits", {})
            ways = [f"fit.fits[{kind!r}].{name}" for kind, fit in fits.items() if name in dir(fit)]
            hint = f", as its series have several kinds of model; use {' or '.join(ways)}"
            raise AttributeError(f"a MixedFit has no attribute {name!r}{hint if ways else ''}")

    # The verbs

    def forecast(
        self,
        horizon: int = 1,
        *,
        x: Any = None,
        level: Levels = (80, 95),
        cumulative: bool = False,
        n_paths: int = 1000,
        seed: int = 0,
    ) -> Forecast[Y]:
        """The law of the `horizon` steps after the data, with intervals at each `level` percent.

        `x` holds the covariates of those steps. With `cumulative`, each step is the total up to it.
        """
        fit, options = self._living(), {"cumulative": cumulative, "n_paths": n_paths, "seed": seed}
        batch = fit._design.future(fit._form, checks.whole(horizon, "horizon", 1, MOST_STEPS))
        shares = fit._shares(batch, x)
        sources = [own.forecast(horizon, x=known, **options).source for own, _, known in shares]
        return Forecast(batch, JoinedSource(batch, fit._series, sources), level, self._history)

    @runs_on("dask")
    def filter(
        self, y: Y, *, x: Any = None, follows: bool = False, axis: Hashable = None
    ) -> JoinedSteps[Y]:
        """Estimate each step from the data up to and including it."""
        subsets, found = self._each(y, x, follows, axis, lambda kind: "filter")
        for own in found:
            if "mean" not in own:  # a combination of ETS models has its parts in the units of y
                own["mean"] = own["level"] + own["season"] + own.get("covariates", 0)
        columns = {
            k: by_step(subsets, [own[k] for own in found])[..., 0] for k in ("mean", "level")
        }
        return JoinedSteps(subsets[0].whole, columns)

    @runs_on("dask")
    def predict(
        self, y: Y, *, x: Any = None, follows: bool = False, axis: Hashable = None
    ) -> JoinedSteps[Y]:
        """Estimate each step from the data before it."""
        subsets, found = self._each(
            y, x, follows, axis, lambda kind: "filter" if kind == ETS else "predict"
        )
        means = by_step(subsets, [own["fitted" if "fitted" in own else "mean"] for own in found])
        return JoinedSteps(subsets[0].whole, {"mean": means[..., 0]})

    def smooth(self, y: Any, **options: Any) -> NoReturn:
        raise ValueError(
            f"a fit of {self._kind()} has no smoother; ask one of its `fits`, or fit again with a "
            "family or 'counts'"
        )

    @runs_on("dask")
    def score(
        self, y: Y, *, x: Any = None, start: int = 0, follows: bool = False, axis: Hashable = None
    ) -> Score[Y]:
        subsets, found = self._each(y, x, follows, axis, lambda kind: "score")
        densities = by_step(subsets, [own["score"].astype(np.float64) for own in found])
        return score_from(subsets[0].whole, densities, ["mixed"], start)

    def _each(
        self, y: Any, x: Any, follows: bool, axis: Hashable, verb: Any
    ) -> tuple[list[Subset], list[Arrays]]:
        """Each kind's series in `y`, and the columns of the result of its `verb`."""
        batch = self._unwrap(y, axis)
        fit = self._admitting(batch)
        shares = fit._shares(batch.after(fit._form) if follows else batch, x)
        found = [
            dict(getattr(own, verb(kind))(subset.batch, x=known, follows=follows)._columns)
            for kind, (own, subset, known) in zip(fit.fits, shares, strict=True)
        ]
        return [subset for _, subset, _ in shares], found

    def _applied(self, batch: Batch, **options: Any) -> Self:
        shares = self._shares(batch := batch.to_end(), **options)
        fits = [fit._applied(subset.batch, x=x) for fit, subset, x in shares]
        kinds, form = self._kinds[self._places(batch)], batch.as_past(None, batch.labels)
        return type(self)(dict(zip(self.fits, fits, strict=True)), kinds, form, batch)

    def _updated(self, batch: Batch, **options: Any) -> Self:
        self._places(batch := batch.after(self._form), everyone=True)
        fits = [
            fit._updated(subset.batch, x=x) for fit, subset, x in self._shares(batch, **options)
        ]
        form = batch.as_past(self._form, self._form.labels or batch.labels)
        return type(self)(dict(zip(self.fits, fits, strict=True)), self._kinds, form)

    def _tails(self, step: Batch, **options: Any) -> Tails:
        shares = self._shares(step.after(self._form), **options)
        found = [fit._tails(subset.batch, x=x) for fit, subset, x in shares]
        subsets = [subset for _, subset, _ in shares]
        return Tails(*(by_step(subsets, own)[..., 0] for own in zip(*found, strict=True)))

    def _shares(
        self, batch: Batch, x: Any = None, axis: Hashable = None, **others: Any
    ) -> list[Share]:
        for name in (*others, *batch.implied()):
            raise InputError("{name} has no meaning for this fit", name=Option(name))
        batch.refuse_ties()
        variables = self._design.read_x(x, batch)
        kinds = self._kinds if batch.ahead else self._kinds[self._places(batch)]
        subsets = (Subset(batch, np.flatnonzero(kinds == kind)) for kind in self.fits)
        pairs = zip(self.fits.values(), subsets, strict=True)
        return [(fit, subset, subset.x(variables)) for fit, subset in pairs]

    # Other series

    def _newcomers(self, form: Batch, batch: Batch, groups: Any) -> Self | None:
        """Each joins the commonest kind that can take its first values."""
        anyone, suits = np.ones(form.grid.shape, bool), {}
        if form.labels and batch.labels:
            found = Survey(*survey(Subset(batch, batch.labels.find(form.labels)).batch))
            is_count = found.n_fractions + found.n_negative == 0
            suits = {
                COUNTS: is_count,
                "bernoulli": is_count & (found.n_several == 0),
                "gaussian_variance": found.could_be_returns(),
            }
        order = sorted(self.fits, key=lambda kind: -np.count_nonzero(self._kinds == kind))
        kinds = np.array(order)[np.argmax([suits.get(kind, anyone) for kind in order], axis=0)]
        fits = {
            kind: fit._newcomers(Subset(form, np.flatnonzero(kinds == kind)).batch, batch, groups)
            for kind, fit in self.fits.items()
            if kind in kinds
        }
        return None if None in fits.values() else type(self)(fits, kinds, form)

    def _rebuilt(self, fits: Sequence[Self], places: Any, form: Batch) -> Self:
        everyone, own = np.concatenate([fit._kinds for fit in fits]), {}
        kinds = everyone[places]
        for kind, first in self.fits.items():
            series, ranks = np.flatnonzero(kinds == kind), (everyone == kind).cumsum() - 1
            parts = [fit.fits[kind] for fit in fits if kind in fit.fits]
            own[kind] = first._rebuilt(parts, ranks[places][series], Subset(form, series).batch)
        return type(self)(own, kinds, form)

    def __ewfast_save__(self) -> dict[str, Any]:
        return {"fits": self.fits, "kinds": self._kinds, "form": self._form}

    @classmethod
    def __ewfast_load__(cls, record: dict[str, Any]) -> Self:
        return cls(**record)
