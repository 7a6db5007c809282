"""A forecast, whatever model it comes from."""

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any, Generic, NoReturn

import numpy as np
from numpy.typing import ArrayLike

from ..core.per_series import for_each_series
from ..data import Batch, unwrap
from ..data.form import load_tables
from ..plots.curves import (
    Chart,
    as_columns,
    charts_of,
    comparable,
    index_of,
    of_series,
    place_in,
    times_of,
    unit_of,
)
from ..support import checks
from ..support.errors import InputError
from ..support.types import Arrays, Frame, Levels, Values, Y
from .source import Source
from .steps import draw
from .table import preview
from .total import Total, total_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_STEPS = 10**6
MOST_PATHS = 10**7
DEFAULT_PATHS = 2000
_QUICK_DRAWS = 2e7  # that a notebook may wait for, unasked


class Forecast(Generic[Y]):
    """The law of the next steps. Results have the form of `y`, with the horizon in place of time.

    All is computed on first use, so a caller who takes only `mean` pays for no simulation.
    """

    def __init__(
        self, batch: Batch, source: Source, level: Levels, history: Batch | None = None
    ) -> None:
        """`batch` comes from `Batch.future`. The data in `history` are only for plots."""
        self._batch, self._history = batch, None if batch.is_part else history
        self.source = source  # the same law on plain arrays
        self.level = checks.levels(level)
        self._chances = [chance for each in self.level for chance in checks.tails(each)]
        self.horizon = batch.grid.n_steps

    def __repr__(self) -> str:
        totals = ", as running totals" * self.source.cumulative
        return (
            f"<Forecast of {self.horizon} steps{totals}, series of shape {self._batch.grid.shape}>"
        )

    def _repr_html_(self) -> str | None:
        is_quick = self.source.n_draws <= _QUICK_DRAWS or "_bounds" in vars(self)
        try:
            table = self.to_frame() if is_quick else self._table({"mean": self._mean})
        except (ImportError, ValueError):  # no library of tables, or no intervals; asking says why
            return None
        frame = load_tables().frame_of(table, "the forecast")
        note = "" if is_quick else "Intervals are simulated once you ask for them."
        return preview(repr(self)[1:-1], frame.to_dict(as_series=True), note)

    def _compute(self, function: Callable[..., np.ndarray], *arguments: Any) -> np.ndarray:
        with np.errstate(all="ignore"):  # limits on the edge of the mean space are infinite
            return function(*arguments).astype(self._batch.dtype, copy=False)

    def _wrap(self, array: np.ndarray) -> Any:
        return self._batch.wrap(array)

    def _table(self, columns: Arrays) -> Frame:
        return self._batch.step_table(columns)

    def _check_additive(self, what: str) -> None:
        if (family := self.source.family) is not None and not family.is_additive:
            raise ValueError(f"{what} has no meaning for {family.name}")

    @cached_property
    def _variance(self) -> np.ndarray:
        self._check_additive("the variance of a forecast")
        return self._compute(self.source.variance)

    @cached_property
    def _mean(self) -> np.ndarray:
        return self._compute(self.source.mean)

    @cached_property
    def _bounds(self) -> np.ndarray:
        return self._bounds_and_quantiles([])[0]

    def _bounds_and_quantiles(self, chances: list[float]) -> list[np.ndarray]:
        """Both from one simulation."""
        with np.errstate(all="ignore"):
            found = self.source.bounds(self._chances, chances)
            return [x.astype(self._batch.dtype, copy=False) for x in found]

    @cached_property
    def mean(self) -> Y:
        """The mean of Y, at the future exposure."""
        return self._wrap(self._mean)

    @cached_property
    def variance(self) -> Y:
        """The variance of Y, or of each component, at the future exposure."""
        return self._wrap(self._variance)

    @cached_property
    def moments(self) -> Y:
        """The expected statistic E[h] per unit of size or, if cumulative, its running total."""
        return self._wrap(self._compute(self.source.moments))

    @cached_property
    def covariance(self) -> Y:
        """For `multivariate_gaussian`, each step's covariance matrix."""
        return self._batch.wrap(self._compute(self.source.covariance))

    @cached_property
    def lower(self) -> dict[float, Y]:
        """The lower ends of the intervals, by level."""
        return dict(zip(self.level, map(self._wrap, self._bounds[::2]), strict=True))

    @cached_property
    def upper(self) -> dict[float, Y]:
        """The upper ends of the intervals, by level."""
        return dict(zip(self.level, map(self._wrap, self._bounds[1::2]), strict=True))

    def quantile(self, q: ArrayLike) -> Any:
        """The `q` quantile. For a sequence of probabilities, a list with one result for each."""
        chances = checks.probability(q, "q")
        if not chances.size:
            return []
        found = self._compute(self.source.quantiles, chances.ravel().tolist())
        return list(map(self._wrap, found)) if chances.ndim else self._wrap(found[0])

    def shortfall(self, q: ArrayLike) -> Any:
        """The mean beyond the `q` quantile, in the nearer tail: the expected shortfall.

        Up to 0.5, that is the mean of the lowest share `q` of outcomes; above it, of the highest
        1 − q. For a sequence of probabilities, a list with one result for each.
        """
        found = [self._wrap(x) for _, x in self._shortfalls(q, "q")]
        return found if np.ndim(q) else found[0]

    def _shortfalls(self, q: ArrayLike, name: str) -> list[tuple[float, np.ndarray]]:
        chances = checks.floats(q, name)
        checks.require((chances > 0) & (chances < 1), chances, name, "above 0 and below 1")
        if chances.size:
            self._check_additive("shortfall")
        return [(x, self._compute(self.source.shortfall, x)) for x in chances.ravel().tolist()]

    def total(self, by: Any = None, *, weights: "Values | None" = None) -> "Forecast[Any]":
        """The forecast of sums of series, which allows for how they move together.

        Its means are the sums of theirs. A series with no forecast adds nothing.

        Parameters
        ----------
        by
            Each series' group: a dict, Series or table by label, or the names of one or more ids
            or columns of a long table. By default there is one total of all.
        weights
            What to multiply each series by, such as its price or a portfolio's holding of it.
        """
        self._check_additive("a total")
        total = total_of(self.source, by, weights)
        return Forecast(total.batch, total, self.level, self._history)

    def at(self, lead_time: Values) -> "Forecast[Any]":
        """Each series at its own step, counted from 1. Results have one value per series.

        In a cumulative forecast, that is the total over the series' lead time.
        """
        return AtLeadTimes(self, lead_time)

    def to_frame(
        self, *, quantile: ArrayLike = (), shortfall: ArrayLike = (), variance: bool | None = None
    ) -> Frame:
        """A long table: the series, the date, `mean`, then `lower_80`, `upper_80` and so on.

        If the steps have no dates, `horizon` counts them from 1. `quantile` and `shortfall`, one
        probability or several, add columns such as `quantile_0.98`. By default there is a
        `variance` if the family follows one, as `gaussian_variance` does.
        """
        family, columns = self.source.family, {"mean": self._mean}
        if variance is None:
            variance = family is not None and family.moves_variance and family.is_additive
        if checks.flag(variance, "variance"):
            columns["variance"] = self._variance
        names = [f"{side}_{each:g}" for each in self.level for side in ("lower", "upper")]
        found: np.ndarray = np.empty(0)
        if chances := checks.probability(quantile, "quantile").ravel().tolist():
            self._bounds, found = self._bounds_and_quantiles(chances)
        names += [f"quantile_{q:g}" for q in chances]
        columns |= dict(zip(names, [*self._bounds, *found], strict=True))
        beyond = self._shortfalls(shortfall, "shortfall")
        return self._table(columns | {f"shortfall_{q:g}": x for q, x in beyond})

    def plot(
        self, series: Any = None, *, y: Any = None, past: int | None = None, ax: Any = None
    ) -> "Figure":
        """Draw the mean in a fan of the intervals, after the latest data.

        Parameters
        ----------
        series, ax
            As for an estimate's `plot`.
        y
            The data to show. A forecast from a stream or a saved fit has none of its own.
        past
            How many steps of the data to show. By default five horizons, and at least 50.
        """
        batch, family, history = self._batch, self.source.family, self._history
        if y is not None:
            axis = None if batch.library else batch.axis
            history = unwrap(y, axis, family is not None and family.is_vector)
            history = history.with_components(batch.components) if batch.components else history
        n_past = max(5 * self.horizon, 50) if past is None else checks.whole(past, "past")
        if isinstance(self.source, Total) and history is not None and y is None:
            history = self.source.past(history, max(n_past, 1))
        centre, middle = "mean", self._mean
        if family is not None and family.picture == "tail":  # whose mean can be infinite
            centre, middle = "median", self._compute(self.source.quantiles, [0.5])[0]

        def charts(number: int) -> list[Chart]:
            index = index_of(batch, number)
            path, *ends = (as_columns(x[index]) for x in (middle, *self._bounds))
            bands = dict(zip(self.level, zip(ends[::2], ends[1::2], strict=True), strict=True))
            times = times_of(batch, number, len(path), 1)
            data_times, data = times[:0], path[:0]
            if history is not None:
                place = place_in(history, batch, number)
                data = comparable(family, of_series(history, history.values, place))
                data_times = times_of(history, place, len(data))
                if batch.calendar is None or history.calendar is None:
                    data_times, times = np.arange(1 - len(data), 1), np.arange(1, len(path) + 1)
            recent = slice(max(len(data) - n_past, 0), None)
            shown = data_times[recent], data[recent]
            name = f"{centre} of the running total" if self.source.cumulative else centre
            unit = unit_of(history or batch, family)
            return charts_of(batch, number, family, shown, (times, path), bands, unit, name)

        return draw(batch, charts, series, ax, ahead=True)

    @cached_property
    def paths(self) -> np.ndarray:
        """The simulated paths, as an array of shape (paths, horizon, *series, *components)."""
        return self._compute(self.source.paths)


class AtLeadTimes(Forecast[Any]):
    """One step of each series of a forecast. Results are per series, and `paths` have no steps."""

    def __init__(self, whole: Forecast[Any], lead_time: Values) -> None:
        super().__init__(whole._batch, whole.source, whole.level)
        shape, needed = self._batch.grid.shape, self.source.has_forecast(whole._mean)
        steps = for_each_series(lead_time, "lead_time", self._batch, needed)
        if (bad := needed & ((steps % 1 != 0) | (steps < 1) | (steps > self.horizon))).any():
            raise InputError(
                "{lead_time} must be a whole number from 1 to the {horizon} of {most}, but is "
                "{value:g} for series {key!r}",
                most=self.horizon,
                value=steps[bad.argmax()],
                key=self._batch.place(int(bad.argmax()), 0)[0],
            )
        self._steps = np.where(needed, steps - 1, 0).astype(np.intp).reshape(shape)
        self._index: Any = self._steps, *np.indices(shape)

    def __repr__(self) -> str:
        return f"<Forecast at lead times, series of shape {self._batch.grid.shape}>"

    def _wrap(self, array: np.ndarray) -> Any:
        return self._batch.wrap_series(array[self._index])

    def _table(self, columns: Arrays) -> Frame:
        batch, steps = self._batch, self._steps.ravel()
        rows = self.horizon * np.arange(len(steps)) + steps
        keys = {name: column[rows] for name, column in batch.step_keys().items()}
        arrays = {} if "horizon" in keys else {"horizon": steps + 1}
        return batch.table(
            keys, arrays | {name: batch.listed(x)[rows] for name, x in columns.items()}
        )

    @cached_property
    def paths(self) -> np.ndarray:
        return self._compute(self.source.paths)[:, *self._index]

    def _refuse(self, *arguments: Any, **options: Any) -> NoReturn:
        raise TypeError("this needs all the steps, so call it on the forecast before `at`")

    at = total = plot = _refuse
