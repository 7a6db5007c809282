"""Pictures of estimates, forecasts and studies. This needs the extra `plot`."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

try:
    import matplotlib.pyplot as plt
except ImportError as error:
    raise ImportError("plots need matplotlib; run: pip install 'ewfast[plot]'") from error
from matplotlib import dates, ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from . import checks
from .containers import Batch, Labels, unwrap
from .estimate import Estimate
from .families import (
    Categorical,
    Dirichlet,
    Family,
    GaussianVariance,
    Multinomial,
    Point,
    Product,
    VonMises,
)
from .forecast import Forecast

if TYPE_CHECKING:
    from .fitting.study import Study

MOST_AXES = 48
_FIRST_SERIES = 4  # are drawn if none are chosen
_PLAIN: Any = {"parse_math": False, "usetex": False}  # users' labels are text, dollar signs and all


class _Curve(NamedTuple):
    """One component of one series."""

    name: str
    family: Family | None  # its channel's
    data_times: np.ndarray
    data: np.ndarray
    times: np.ndarray
    path: np.ndarray
    bands: dict[float, tuple[np.ndarray, np.ndarray]]


class _Chart(NamedTuple):
    """What one axes shows."""

    title: str
    curves: list[_Curve]


def plot_estimate(
    estimate: Estimate, series: Any = None, *, level: Any = 95, ax: Any = None
) -> Figure:
    """Draw the data per unit of size, the estimated mean and its band.

    Parameters
    ----------
    series
        A label or a list of them; positions if `y` has no labels. By default the first four.
    level
        The band's percentage, several, or None for no band.
    ax
        One axes to draw everything on, or a sequence of them. By default a new figure's.
    """
    batch, family, levels = estimate._batch, estimate.family, checks.levels(level)
    chosen, arrays, charts = _chosen(batch, series), estimate._data.arrays, []
    for number in chosen:

        def own(array: np.ndarray, number: int = number) -> np.ndarray:
            return _of_series(batch, array, number)

        point = Point(family, own(estimate._cells), own(estimate._point.constants))
        with np.errstate(all="ignore"):  # limits on the edge of the mean space are infinite
            y = _comparable(family, own(batch.values) / own(arrays.get("exposure", np.ones(1))))
            if family.has_totals:
                y = y / y.sum(axis=-1, keepdims=True)
            # Where the mean is zero by assumption, it is the variance that moves.
            kinds = _channels(family, y.shape[-1])
            spreads = [isinstance(kind, GaussianVariance) for kind in kinds]
            path = _columns(family.mean_at(point))
            if any(spreads):
                path = np.where(spreads, _columns(family.variance_at(point)), path)
            size = own(estimate._size[..., None])[:, 0] if levels else np.empty(0)
            bands = {
                each: [_columns(family.band_at(point, size, q)) for q in checks.tails(each)]
                for each in levels
            }
        times = _times(batch, number, len(y))
        if batch.calendar is None and estimate._data.timed:
            times = _plottable(own(estimate._data.times)[:, 0])
        charts += _charts(batch, number, family, (times, y), (times, path), bands)
    return _figure(charts, ax, batch, len(chosen) if series is None else None, False)


def plot_forecast(
    forecast: Forecast, series: Any = None, *, y: Any = None, past: Any = None, ax: Any = None
) -> Figure:
    """Draw the forecast's mean in a fan of its intervals, after the latest data.

    Parameters
    ----------
    series, ax
        As for `plot_estimate`.
    y
        The data to show. A forecast from a stream or a saved fit has none of its own.
    past
        How many steps of the data to show. By default five horizons, and at least 50.
    """
    batch, family = forecast._batch, getattr(forecast._source, "family", None)
    history = forecast._history
    if y is not None:
        axis = None if batch.library else batch.axis
        history = unwrap(y, axis, family is not None and family.is_vector)
        history = history.with_components(batch.components) if batch.components else history
    past = max(5 * forecast.horizon, 50) if past is None else checks.whole(past, "past")
    chosen, charts = _chosen(batch, series), []
    for number in chosen:
        index = _index(batch, number)
        path, *ends = (_columns(x[index]) for x in (forecast._mean, *forecast._bounds))
        bands = dict(zip(forecast.level, zip(ends[::2], ends[1::2], strict=True), strict=True))
        times = _times(batch, number, len(path), 1)
        data_times, data = times[:0], path[:0]
        if history is not None:
            place = _place_in(history, batch, number)
            data = _comparable(family, _of_series(history, history.values, place))
            data_times = _times(history, place, len(data))
            if batch.calendar is None or history.calendar is None:
                data_times, times = np.arange(1 - len(data), 1), np.arange(1, len(path) + 1)
        recent = slice(max(len(data) - past, 0), None)
        shown = data_times[recent], data[recent]
        charts += _charts(batch, number, family, shown, (times, path), bands)
    return _figure(charts, ax, batch, len(chosen) if series is None else None, True)


def plot_study(study: "Study", measure: str = "rmse", *, ax: Any = None) -> Figure:
    """Draw each parameter's precision against the series' length, with a line for each method.

    `measure` is ``"rmse"``, ``"spread"``, ``"bias"`` or ``"coverage"`` (of 95% intervals). The
    bars reach two Monte Carlo errors each way.
    """
    checks.choice(measure, "measure", ("rmse", "spread", "bias", "coverage"))
    table = study.summary()
    if not len(table):
        raise ValueError("the study estimates no parameter, so there is nothing to draw")
    parameters = list(dict.fromkeys(table["parameter"].tolist()))
    figure, axes = _axes(ax, len(parameters), 3, (3.6, 2.8))
    for parameter, one in zip(parameters, axes, strict=True):
        own = table["parameter"] == parameter
        for at, method in enumerate(study.methods):
            rows = np.flatnonzero(own & (table["method"] == method))
            rows = rows[np.argsort(table["length"][rows])]
            x, values, errors = (table[name][rows] for name in ("length", measure, f"{measure}_se"))
            beside = 1.03 ** (at - (len(study.methods) - 1) / 2)  # so that no line hides another
            one.errorbar(x * beside, values, 2 * errors, marker="os"[at], ms=4, label=method)
        one.set_xscale("log")
        if measure in ("bias", "coverage"):
            one.axhline(0.95 * (measure == "coverage"), color="0.5", linewidth=0.8)
        elif (table[measure][own] > 0).any():
            one.set_yscale("log")  # where the usual 1/√length is a straight line
            one.yaxis.set_major_locator(ticker.LogLocator(subs=(1, 2, 3, 5, 7)))
            one.yaxis.set_major_formatter("{x:g}")
        one.minorticks_off()
        one.set_xticks(study.lengths, [f"{length:,}" for length in study.lengths])
        one.set(xlabel="length", ylabel="RMSE" if measure == "rmse" else measure)
        one.set_title(parameter, loc="left", **_PLAIN)
        one.spines[["top", "right"]].set_visible(False)
    axes[0].legend(frameon=False)
    return figure


# From a panel to curves


def _chosen(batch: Batch, series: Any) -> list[int]:
    """The numbers of the series that the user names."""
    shape = batch.grid.shape
    count = math.prod(shape)
    wanted = series if isinstance(series, list | range) else [series]
    if not count or not len(wanted):
        raise ValueError("there is no series to draw")
    if series is None:
        return list(range(min(count, _FIRST_SERIES)))
    if batch.labels is not None:
        found = batch.labels.find(Labels(list(wanted), batch.labels.names))
        if (found < 0).any():
            raise ValueError(f"series {wanted[found.argmin()]!r} is not among {batch.labels}")
        return found.tolist()
    try:
        return [int(np.arange(count).reshape(shape or 1)[position]) for position in wanted]
    except (IndexError, TypeError):
        raise ValueError(
            f"series must be positions among series of shape {shape}, not {series!r}"
        ) from None


def _place_in(history: Batch, batch: Batch, number: int) -> int:
    """Which series of `history` is series `number` of `batch`."""
    if history.labels is not None and batch.labels is not None:
        return int(history.labels.require(batch.labels.take(np.array([number])), "y")[0])
    if history.grid.shape != batch.grid.shape:
        raise ValueError(
            f"y has series of shape {history.grid.shape}, but the forecast has {batch.grid.shape}"
        )
    return number


def _index(batch: Batch, number: int) -> Any:
    """Where one series is in the batch's values."""
    if (offsets := batch.grid.offsets) is not None:
        return slice(offsets[number], offsets[number + 1])
    return slice(None), *np.unravel_index(number, batch.grid.shape)


def _of_series(batch: Batch, array: np.ndarray, number: int) -> np.ndarray:
    """One series' (steps, cells) of an array that broadcasts against the batch's values."""
    whole = np.broadcast_to(array, (*batch.values.shape[:-1], array.shape[-1]))
    return whole[_index(batch, number)]


def _columns(array: np.ndarray) -> np.ndarray:
    return array[:, None] if array.ndim == 1 else array


def _comparable(family: Family | None, y: np.ndarray) -> np.ndarray:
    """Observations in the terms of the family's mean."""
    if isinstance(family, Categorical):
        return np.where(y == np.arange(family.size), 1.0, np.where(np.isnan(y), np.nan, 0))
    if isinstance(family, Product):
        parts = zip(family.channels.values(), family._inputs, strict=True)
        return np.hstack([_comparable(channel, y[:, own]) for channel, own in parts])
    return y / y.sum(axis=-1, keepdims=True) if isinstance(family, Dirichlet) else y


def _channels(family: Family | None, count: int) -> list[Family | None]:
    """The family of each of the mean's `count` components."""
    if isinstance(family, Product):
        return [f for f in family.channels.values() for _ in range(getattr(f, "size", 1))]
    return [family] * count


def _times(batch: Batch, number: int, count: int, first_step: int = 0) -> np.ndarray:
    calendar = batch.calendar
    if calendar is None:
        return first_step + np.arange(count)
    own = calendar.at(calendar.times[batch._period_of(number, 0) + np.arange(count)])
    if calendar.period:
        return own.column().to_native().dt.to_timestamp().to_numpy()
    if calendar.zone:
        return own.column().dt.replace_time_zone(None).to_numpy()
    return _plottable(own.times)


def _plottable(times: np.ndarray) -> np.ndarray:
    """Matplotlib has no axis of durations, so they become seconds."""
    return times / np.timedelta64(1, "s") if times.dtype.kind == "m" else times


def _charts(
    batch: Batch, number: int, family: Family | None, data: Any, path: Any, bands: Any
) -> list[_Chart]:
    """Shares of a whole go on one axes. Other components have their own units, and own axes."""
    count, title = path[1].shape[-1], ""
    if batch.labels is not None:
        key = batch.labels.keys[number]
        title = ", ".join(map(str, key)) if isinstance(key, tuple) else str(key)
    elif batch.grid.shape:
        title = "series " + ", ".join(map(str, np.unravel_index(number, batch.grid.shape)))
    names: Sequence[Any] = [f"component {k}" for k in range(count)]
    if batch.components is not None and len(batch.components) == count:
        names = batch.components.keys
    elif isinstance(family, Product) and len(family.channels) == count:
        names = family.channel_names
    curves = []
    for k, (name, kind) in enumerate(zip(names, _channels(family, count), strict=True)):
        ends = {level: (low[:, k], high[:, k]) for level, (low, high) in bands.items()}
        curves.append(_Curve(str(name), kind, data[0], data[1][:, k], path[0], path[1][:, k], ends))
    if count == 1 or isinstance(family, Dirichlet | Multinomial):
        return [_Chart(title, curves)]
    return [_Chart(f"{title}: {c.name}" if title else c.name, [c]) for c in curves]


# Drawing


def _axes(ax: Any, count: int, across: int, size: tuple[float, float]) -> tuple[Any, list[Axes]]:
    if ax is not None:
        axes = list(np.ravel(ax))
        if len(axes) != count:
            raise ValueError(f"this plot needs {count} axes, and ax holds {len(axes)}")
        return axes[0].figure.figure, axes
    if count > MOST_AXES:
        raise ValueError(f"this plot needs {count} axes, and the limit is {MOST_AXES}; draw fewer")
    across = min(across, count)
    down = math.ceil(count / across)
    figure = plt.figure(figsize=(size[0] * across, size[1] * down + 0.6), layout="constrained")
    return figure, [figure.add_subplot(down, across, at + 1) for at in range(count)]


def _figure(charts: list[_Chart], ax: Any, batch: Batch, first: int | None, ahead: bool) -> Figure:
    """`first` is how many series are drawn, if the user chose none."""
    if isinstance(ax, Axes) and len(charts) > 1:
        together = [
            c._replace(name=x.title if len(x.curves) == 1 else f"{x.title}: {c.name}")
            for x in charts
            for c in x.curves
        ]
        charts = [_Chart("", together)]
    figure, axes = _axes(ax, len(charts), 1, (9, 3.6 if len(charts) == 1 else 2))
    for chart, one in zip(charts, axes, strict=True):
        entries: dict[str, Any] = {}
        for k, curve in enumerate(chart.curves):
            drawn = _draw(one, curve, f"C{k}", len(chart.curves) == 1, ahead)
            entries |= drawn if len(chart.curves) == 1 else {curve.name: drawn["path"]}
        one.set_title(chart.title, loc="left", **_PLAIN)
        one.spines[["top", "right"]].set_visible(False)
        kind = chart.curves[0].times.dtype.kind
        if kind == "M":
            locator = dates.AutoDateLocator()
            one.xaxis.set(
                major_locator=locator, major_formatter=dates.ConciseDateFormatter(locator)
            )
        elif kind == "i":
            one.xaxis.set_major_locator(ticker.MaxNLocator("auto", integer=True, steps=[1, 2, 5]))
        if one is axes[0]:
            _legend(one, entries, chart.curves, ahead)
    if kind != "M":
        name = batch.calendar.name if batch.calendar else "steps ahead" if ahead else "step"
        axes[-1].set_xlabel("time" if name is None else str(name), **_PLAIN)
    if ax is None and first and first < (count := math.prod(batch.grid.shape)):
        figure.suptitle(f"The first {first} of {count:,} series")
    return figure


def _legend(ax: Axes, entries: dict[str, Any], curves: list[_Curve], ahead: bool) -> None:
    labels = list(entries)
    if len(curves) == 1:
        is_spread = isinstance(curves[0].family, GaussianVariance) and not ahead
        labels[labels.index("path")] = "± deviation" if is_spread else "mean"
    legend = ax.legend(
        entries.values(), labels, loc="upper left", bbox_to_anchor=(1, 1), frameon=False
    )
    for text in legend.get_texts():
        text.set(**_PLAIN)


def _draw(ax: Axes, curve: _Curve, colour: str, alone: bool, ahead: bool) -> dict[str, Any]:
    """Returns what was drawn, by its name in the legend."""
    times, data, before = curve.times, curve.data, ax.dataLim.intervaly.copy()
    drawn: dict[str, Any] = {}
    rows = np.array([curve.path, *(end for band in curve.bands.values() for end in band)], float)
    rows[np.isinf(rows)] = np.nan
    copies = [rows]
    if isinstance(curve.family, GaussianVariance) and not ahead:
        copies = [np.sqrt(rows), -np.sqrt(rows)]
    elif isinstance(curve.family, VonMises):
        data = (data + np.pi) % (2 * np.pi) - np.pi
        turns = np.flatnonzero(abs(np.diff(rows[0])) > np.pi) + 1  # the line breaks at ±π
        times, copies = np.insert(times, turns, times[turns]), [np.insert(rows, turns, np.nan, 1)]
    if len(data):
        faint = float(np.clip(25 / math.sqrt(len(data)), 0.4, 0.9)) * (1 if alone else 0.6)
        (drawn["data"],) = ax.plot(
            curve.data_times,
            data,
            ".-" if ahead else ".",
            color="0.35" if alone else colour,
            alpha=faint,
            markersize=max(5 * faint, 4) if alone else 3,
            markeredgewidth=0 if len(data) > 500 else 0.8,
            linewidth=0.8,
            rasterized=len(data) > 5000,
        )
    for path, *ends in copies:
        (drawn["path"],) = ax.plot(
            times, path, color=colour, linewidth=1.4, marker="o" if len(path) == 1 else "", zorder=3
        )
        for at, level in enumerate(curve.bands):
            # The narrowest band is the darkest, as it is in the legend.
            wider = sum(other > level for other in curve.bands)
            style: Any = {"color": colour, "alpha": min(0.18 + 0.12 * wider, 0.6)}
            low, high = ends[2 * at : 2 * at + 2]
            drawn[f"{level:g}%"] = (
                ax.vlines(times, low, high, linewidth=8, **style)
                if len(path) == 1
                else ax.fill_between(times, low, high, linewidth=0, **style)
            )
    if not ahead:
        _rein_in_bands(ax, before, np.concatenate([data, *(rows[0] for rows in copies)]))
    return drawn


def _rein_in_bands(ax: Axes, before: np.ndarray, shown: np.ndarray) -> None:
    """The first steps' band can be far wider than all else, and is not allowed to set the scale."""
    if np.isfinite(shown).any() and (span := np.nanmax(shown) - np.nanmin(shown)) > 0:
        low = min(before[0], np.nanmin(shown) - span / 4)
        high = max(before[1], np.nanmax(shown) + span / 4)
        ax.dataLim.intervaly = ax.dataLim.intervaly.clip(low, high)  # type: ignore[misc]
        ax.autoscale_view()
