"""A fit's seasons and covariates, in the units of the user's data."""

import calendar as names_of
import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from ..core.blocks import Block
from ..data import Batch
from ..data.form import load_seasons
from ..effects import Columns, Design, seasons
from ..effects.seasons import Season
from ..plots.curves import Chart, Curve, of_series, times_of, title_of
from ..support.types import Arrays, Frame
from .joined import merged
from .steps import draw
from .table import Table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_MARKS = 28  # rows for a season
# From a series' number to the columns of the fit's history, and that series' level at its steps.
# In place of the level, a dict may hold it as "level", and other paths to draw.
Path = Callable[[int], tuple[Columns, np.ndarray | Mapping[str, np.ndarray]]]
Charts = Callable[[int], list[Chart]]  # of the series with this number


class Effects(Table):
    """A row for each series and each number, level of text, or place in a season.

    `effect` is per unit of a number, against no event for text, and against the season's mean for
    a season. Where effects multiply, it is a logarithm, and `factor` is what it multiplies by.
    """

    def __init__(
        self, form: Batch, series: np.ndarray, columns: Arrays, charts: Charts | None, what: str
    ) -> None:
        """`series` has the number of each row's series. A factor multiplies `what`."""
        self._what = what
        self._form, self._series, self._charts, labels = form, series, charts, form.labels
        names = series if labels is None else np.fromiter(labels.keys, object, len(labels))[series]
        title = "Effects, which add to the level"
        if "factor" in columns:
            title = f"Effects, which multiply {what} by factor = exp(effect)"
            title += ", or add to it where that is NaN" * bool(np.isnan(columns["factor"]).any())
        title = title if len(series) else "No seasons or covariates as effects"
        super().__init__(title, {"series": names} | columns)

    @classmethod
    def joined(cls, form: Batch, series: Sequence[np.ndarray], parts: Sequence[Self]) -> Self:
        """From the effects of fits that each have some of the `series` of `form`."""
        numbers = np.concatenate([own[x._series] for own, x in zip(series, parts, strict=True)])
        order = np.argsort(numbers, kind="stable")
        rows = np.split(np.argsort(order), np.cumsum(list(map(len, parts)))[:-1])
        names = dict.fromkeys(name for part in parts for name in part.columns if name != "series")
        columns = {name: merged(rows, [part.columns.get(name) for part in parts]) for name in names}

        def charts(number: int) -> list[Chart]:
            own, part = next(x for x in zip(series, parts, strict=True) if number in x[0])
            first, *others = part._charts(int(own.searchsorted(number)))  # type: ignore[misc]
            return [first._replace(title=title_of(form, number)), *others]

        has_data = all(part._charts for part in parts)
        what = " or ".join(dict.fromkeys(part._what for part in parts))
        return cls(form, numbers[order], columns, charts if has_data else None, what)

    def to_frame(self) -> Frame:
        """As a table of the data's library, with the series' labels in front."""
        keys = {name: column[self._series] for name, column in self._form.series_columns().items()}
        return self._form.table(keys, {k: x for k, x in self.columns.items() if k != "series"})

    def plot(self, series: Any = None, *, ax: Any = None) -> "Figure":
        """Draw the data and the level, and what each season and covariate adds to that level.

        A season is drawn for one cycle, at the last level. The arguments are those of an
        estimate's `plot`.
        """
        if self._charts is None:
            raise ValueError("the plot needs the data, so use fit.apply(y).effects.plot()")
        return draw(self._form, self._charts, series, ax)


def effects_table(
    design: Design,
    form: Batch,
    coefficients: np.ndarray,
    errors: np.ndarray,
    multiplicative: Any,
    path: Path | None = None,
    of_odds: bool = False,
) -> Effects:
    """`fit.effects`, from the coefficients of the design's columns, with a row for each series.

    `errors` are their standard errors or, better for the seasons, their covariance matrices.
    `multiplicative` holds for all series or for each. `path` is for the plot.
    """
    count = math.prod(form.grid.shape)
    coefficients = np.reshape(coefficients, (count, len(design.names)))
    multiplies = np.broadcast_to(multiplicative, count)
    terms, places, weights = _rows(design)
    units = np.ones((count, len(terms)))
    scales = design.scales_at(np.nan_to_num(design.centres_of(form)))
    for k, term in enumerate(design.terms[len(design.seasons) :]):
        units[:, weights[:, term.columns].any(axis=1)] = scales[:, [k]]
    if np.ndim(errors) == 3:
        variances = ((weights @ errors) * weights).sum(axis=2).clip(0)
    else:
        variances = np.reshape(errors, coefficients.shape) ** 2 @ weights.T**2
    effects = coefficients @ weights.T / units
    columns = {
        "term": np.tile(np.array(terms, object), count),
        "at": np.tile(np.array(places, object), count),
        "effect": effects.ravel(),
        "error": (np.sqrt(variances) / units).ravel(),
    }
    if multiplies.any():
        with np.errstate(over="ignore"):
            columns["factor"] = np.where(multiplies[:, None], np.exp(effects), np.nan).ravel()
    charts = partial(_charts, design, coefficients, multiplies, of_odds, path) if path else None
    what = "the odds" if of_odds else "the level"
    return Effects(form, np.arange(count).repeat(len(terms)), columns, charts, what)


def _charts(
    design: Design,
    coefficients: np.ndarray,
    multiplies: np.ndarray,
    of_odds: bool,
    path: Path,
    number: int,
) -> list[Chart]:
    columns, level = path(number)
    paths = dict(level) if isinstance(level, Mapping) else {"level": level}
    batch, level = columns.batch, paths.pop("level")
    y, times = of_series(batch, batch.values, number)[:, 0], times_of(batch, number, len(level))

    def chart(name: Any, times: np.ndarray, path: np.ndarray) -> Chart:
        return Chart("", [Curve(str(name), "mean", times[:0], y[:0], times, path, {})], str(name))

    def added(effect: np.ndarray, level: Any) -> np.ndarray:
        if not multiplies[number]:
            return effect
        more = level * np.expm1(effect)
        return more * (1 - level) / (1 + more) if of_odds else more

    first = Curve("level", "mean", times, y, times, level, {})
    charts = [Chart(title_of(batch, number), [first], "level")]
    charts += [chart(name, times, path) for name, path in paths.items()]
    block = Block(batch, slice(number, number + 1))
    last = np.append(np.nan, level[~np.isnan(level)])[-1]
    for term, part in zip(design.terms, design.seasons + design.covariates, strict=True):
        own = np.zeros(len(design.names))
        own[term.columns] = coefficients[number, term.columns]
        if isinstance(part, Season):
            steps, phases, ticks = _cycle(part, design.origin)
            effect = part.columns(phases) @ own[term.columns]
            charts.append(chart(term.name, steps, added(effect, last))._replace(ticks=ticks))
        else:
            charts.append(chart(term.name, times, added(columns.effect(block, own), level)))
    return charts


def _rows(design: Design) -> tuple[list[str], list[str], np.ndarray]:
    """The term and the place of each of a series' rows, and its weights on the coefficients."""
    terms, places, weights = [], [], [np.empty((0, len(design.names)))]
    for term, part in zip(design.terms, design.seasons + design.covariates, strict=True):
        if isinstance(part, Season):
            own, phases = marks(part, design.origin)
            values = part.columns(phases)
        else:
            own, values = [""] if part.levels is None else list(part.levels), np.eye(part.width)
        terms += [str(term.name)] * len(own)
        places += own
        weights.append(np.zeros((len(own), len(design.names))))
        weights[-1][:, term.columns] = values
    return terms, places, np.concatenate(weights)


def _cycle(season: Season, origin: Any) -> tuple[np.ndarray, np.ndarray, dict[float, str]]:
    """One cycle to draw: places from its first mark, their phases, and a few places' names."""
    names, phases = marks(season, origin)
    is_short = season.period <= _MOST_MARKS and season.period % 1 == 0
    count = int(season.period) if is_short else 240
    places = np.arange(count) / count
    ticks = list(zip(((phases - phases[0]) % 1).tolist(), names, strict=True))
    return places, phases[0] + places, dict(ticks[:: math.ceil(len(ticks) / 12)])


def marks(season: Season, origin: Any) -> tuple[list[str], np.ndarray]:
    """Places in a season that a person knows, such as "Mon" or "Jul", and their phases."""
    if season.name == "year" and season.by_clock:
        return list(names_of.month_abbr[1:]), (np.arange(12) + 0.5) / 12
    count = math.ceil(season.period)
    kept = slice(None, None, math.ceil(count / _MOST_MARKS))
    cycle = origin.extended(count - 1) if season.name in seasons.WORDS else None
    if cycle is None:
        steps = np.arange(count)[kept]
        return [f"step {step + 1}" for step in steps], seasons.phases(season, origin, None, steps)
    order = np.argsort(load_seasons().place_in(cycle, season.name), kind="stable")[kept]
    phases = seasons.phases(season, origin, cycle, seasons.step_numbers(season, origin, cycle))
    form = {"day": "%H:%M", "week": "%a", "year": "%b"}[season.name]
    if season.period > {"day": math.inf, "week": 7, "year": 12}[season.name]:
        form += " %H:%M" if season.name == "week" else " %d"
    return [f"{time:{form}}" for time in cycle.wall[order].astype("M8[s]").tolist()], phases[order]
