"""Curves on axes."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

try:
    import matplotlib.pyplot as plt
except ImportError as error:
    raise ImportError("plots need matplotlib; install ewfast's extra `plot`") from error
from matplotlib import dates, ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from ..data import Batch
from .curves import Chart, Curve

MOST_AXES = 48
PLAIN: Any = {"parse_math": False, "usetex": False}  # users' labels are text, dollar signs and all


def axes_for(ax: Any, count: int, across: int, size: tuple[float, float]) -> tuple[Any, list[Axes]]:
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


def use_log_scale(ax: Axes) -> None:
    ax.set_yscale("log")
    ax.yaxis.set_major_locator(ticker.LogLocator(subs=(1, 2, 3, 5, 7)))
    ax.yaxis.set_major_formatter("{x:g}")


def style_axes(ax: Axes, places: np.ndarray | None = None) -> None:
    """With no frame above or on the right, and ticks that suit the horizontal `places`."""
    ax.spines[["top", "right"]].set_visible(False)
    kind = None if places is None else places.dtype.kind
    if kind == "M":
        locator = dates.AutoDateLocator()
        ax.xaxis.set(major_locator=locator, major_formatter=dates.ConciseDateFormatter(locator))
    elif kind == "i":
        ax.xaxis.set_major_locator(ticker.MaxNLocator("auto", integer=True, steps=[1, 2, 5]))


def add_legend(owner: Axes | Figure, entries: Mapping[str, Any], **place: Any) -> None:
    """By default to the right of the axes."""
    place = place or {"loc": "upper left", "bbox_to_anchor": (1, 1)}
    for text in owner.legend(entries.values(), list(entries), frameon=False, **place).get_texts():
        text.set(**PLAIN)


def band_opacity(levels: Iterable[float], level: float) -> float:
    """The narrowest band is the darkest, as it is in the legend."""
    return min(0.18 + 0.12 * sum(other > level for other in levels), 0.6)


def _merged(charts: list[Chart]) -> Chart:
    """For one axes, where each curve is named after its chart."""

    def name(chart: Chart, curve: Curve) -> str:
        if len(chart.curves) == 1:
            return f"{chart.title} {chart.label}".strip()
        return f"{chart.title}: {curve.name}"

    curves = [curve._replace(name=name(x, curve)) for x in charts for curve in x.curves]
    marks, units = [mark for x in charts for mark in x.marks], {x.unit for x in charts}
    return Chart("", curves, marks=marks, unit=units.pop() if len(units) == 1 else "")


def figure_of(charts: list[Chart], ax: Any, batch: Batch, first: int | None, ahead: bool) -> Figure:
    """`first` is how many series are drawn, if the user chose none."""
    if isinstance(ax, Axes) and len(charts) > 1:
        charts = [_merged(charts)]
    figure, axes = axes_for(ax, len(charts), 1, (9, 3.6 if len(charts) == 1 else 2))
    names = list(dict.fromkeys(name for chart in charts for name, *_ in chart.marks))
    explained: list[str] = []
    for chart, one in zip(charts, axes, strict=True):
        entries = _draw_curves(one, chart.curves, ahead)
        own, nothing = [mark for mark, *_ in chart.marks], np.empty(0)
        absent = [(mark, nothing, nothing) for mark in names if mark not in own]
        for mark, times, values in [*chart.marks, *absent]:  # the legend has every chart's
            style: Any = {"marker": "osD^"[names.index(mark) % 4], "markerfacecolor": "none"}
            (entries[mark],) = one.plot(times, values, linestyle="", color="C3", zorder=4, **style)
        one.set_title(chart.title, loc="left", **PLAIN)
        one.set_ylabel(chart.label or chart.unit or "value", **PLAIN)
        style_axes(one, None if chart.ticks else chart.curves[0].times)
        if chart.ticks:
            one.set_xticks(list(chart.ticks), list(chart.ticks.values()), **PLAIN)
        if not explained or (len(entries) > 1 and list(entries) != explained):
            explained = list(entries)
            add_legend(one, entries)
    timed = [one for chart, one in zip(charts, axes, strict=True) if not chart.ticks]
    for one in timed[-1:]:
        one.set_xlabel(_time_label(batch, charts[axes.index(one)], ahead), **PLAIN)
    if ax is None and first and first < (count := math.prod(batch.grid.shape)):
        figure.suptitle(f"The first {first} of {count:,} series")
    return figure


def _time_label(batch: Batch, chart: Chart, ahead: bool) -> str:
    calendar = batch.calendar
    if calendar is None:
        steps = "steps ahead" if ahead else "step"
        return "time" if chart.curves[0].times.dtype.kind in "fM" else steps
    name = "date" if calendar.wall.dtype.kind == "M" else "time"
    name = name if calendar.name in (None, "ds") else str(calendar.name)
    return f"{name} in seconds" if calendar.times.dtype.kind == "m" else name


def _draw_curves(ax: Axes, curves: list[Curve], ahead: bool) -> dict[str, Any]:
    """Returns the legend's entries. Several curves go by their names, and share those of bands."""
    if all(curve.picture == "tail" for curve in curves):
        ax.set_yscale("log")
    elif isinstance(formatter := ax.yaxis.get_major_formatter(), ticker.ScalarFormatter):
        formatter.set_useOffset(False)  # so that ticks read in the data's units
    drawn = [_draw(ax, curve, f"C{k}", len(curves) == 1, ahead) for k, curve in enumerate(curves)]
    if note := _note_if_empty(curves):
        ax.text(0.5, 0.75, note, transform=ax.transAxes, ha="center", color="0.35")
        if not np.isfinite(ax.dataLim.intervaly).all():
            ax.set_yticks([], minor=False)
            if len(times := curves[0].times) > 1 and times[0] < times[-1]:
                ax.set_xlim(times[0], times[-1])
    if len(curves) == 1:
        return drawn[0]
    entries = {x.name: own[_name_of(x, ahead)] for x, own in zip(curves, drawn, strict=True)}
    first = curves[0]._replace(name="mean" if curves[0].picture != "tail" else "median")
    return entries | {
        _band_name(first, level, ahead): Patch(
            color="0.35", alpha=band_opacity(first.bands, level), lw=0
        )
        for level in first.bands
    }


def _note_if_empty(curves: list[Curve]) -> str:
    """What to say on axes that would otherwise look broken."""
    if any(np.isfinite(curve.data).any() for curve in curves):
        return ""
    if any(len(curve.data) for curve in curves):
        return "this series has no data"
    return "" if any(np.isfinite(curve.path).any() for curve in curves) else "no values to show"


def _name_of(curve: Curve, ahead: bool) -> str:
    if ahead:
        return f"forecast {curve.name}"
    return "± standard deviation" if curve.picture == "spread" else curve.name


def _band_name(curve: Curve, level: float, ahead: bool) -> str:
    what = _name_of(curve, ahead).removeprefix("± ")
    return f"{level:g}% prediction interval" if ahead else f"{level:g}% band for the {what}"


def _draw(ax: Axes, curve: Curve, colour: str, alone: bool, ahead: bool) -> dict[str, Any]:
    """Returns what was drawn, by its name in the legend."""
    times, data, before = curve.times, curve.data, ax.dataLim.intervaly.copy()
    drawn: dict[str, Any] = {}
    rows = np.array([curve.path, *(end for band in curve.bands.values() for end in band)], float)
    rows[np.isinf(rows)] = np.nan
    copies = [rows]
    if curve.picture == "spread" and not ahead:
        copies = [np.sqrt(rows), -np.sqrt(rows)]
    elif curve.picture == "angle":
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
        (drawn[_name_of(curve, ahead)],) = ax.plot(
            times, path, color=colour, linewidth=1.4, marker="o" if len(path) == 1 else "", zorder=3
        )
        for at, level in enumerate(curve.bands):
            style: Any = {"color": colour, "alpha": band_opacity(curve.bands, level)}
            low, high = ends[2 * at : 2 * at + 2]
            drawn[_band_name(curve, level, ahead)] = (
                ax.vlines(times, low, high, linewidth=8, **style)
                if len(path) == 1
                else ax.fill_between(times, low, high, linewidth=0, **style)
            )
    if not ahead:
        _limit_scale(ax, before, np.concatenate([data, *(rows[0] for rows in copies)]))
    return drawn


def _limit_scale(ax: Axes, before: np.ndarray, shown: np.ndarray) -> None:
    """The first steps' band can be far wider than all else, and is not allowed to set the scale."""
    scale = ax.yaxis.get_transform()  # which may be the logarithm
    if len(seen := scale.transform(shown[np.isfinite(shown)])) and (span := np.ptp(seen)) > 0:
        low, high = scale.inverted().transform(
            np.array([seen.min() - span / 4, seen.max() + span / 4])
        )
        low, high = min(before[0], low), max(before[1], high)
        ax.dataLim.intervaly = ax.dataLim.intervaly.clip(low, high)  # type: ignore[misc]
        ax.autoscale_view()
