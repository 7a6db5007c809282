"""Curves on axes."""

import math
from typing import Any

import numpy as np

try:
    import matplotlib.pyplot as plt
except ImportError as error:
    raise ImportError("plots need matplotlib; install ewfast's extra `plot`") from error
from matplotlib import dates, ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure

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


def figure_of(charts: list[Chart], ax: Any, batch: Batch, first: int | None, ahead: bool) -> Figure:
    """`first` is how many series are drawn, if the user chose none."""
    if isinstance(ax, Axes) and len(charts) > 1:
        together = [
            c._replace(
                name=f"{x.title} {x.label}".strip()
                if len(x.curves) == 1
                else f"{x.title}: {c.name}"
            )
            for x in charts
            for c in x.curves
        ]
        charts = [Chart("", together, marks=[mark for x in charts for mark in x.marks])]
    figure, axes = axes_for(ax, len(charts), 1, (9, 3.6 if len(charts) == 1 else 2))
    names = list(dict.fromkeys(name for chart in charts for name, *_ in chart.marks))
    for chart, one in zip(charts, axes, strict=True):
        entries: dict[str, Any] = {}
        for k, curve in enumerate(chart.curves):
            drawn = _draw(one, curve, f"C{k}", len(chart.curves) == 1, ahead)
            entries |= drawn if len(chart.curves) == 1 else {curve.name: drawn["path"]}
        own, nothing = [mark for mark, *_ in chart.marks], np.empty(0)
        absent = [(mark, nothing, nothing) for mark in names if mark not in own]
        for mark, times, values in [*chart.marks, *absent]:  # the legend has every chart's
            style: Any = {"marker": "osD^"[names.index(mark) % 4], "markerfacecolor": "none"}
            (entries[mark],) = one.plot(times, values, linestyle="", color="C3", zorder=4, **style)
        one.set_title(chart.title, loc="left", **PLAIN)
        one.set_ylabel(chart.label, **PLAIN)
        one.spines[["top", "right"]].set_visible(False)
        kind = chart.curves[0].times.dtype.kind
        if chart.ticks:
            one.set_xticks(list(chart.ticks), list(chart.ticks.values()), **PLAIN)
        elif kind == "M":
            locator = dates.AutoDateLocator()
            one.xaxis.set(
                major_locator=locator, major_formatter=dates.ConciseDateFormatter(locator)
            )
        elif kind == "i":
            one.xaxis.set_major_locator(ticker.MaxNLocator("auto", integer=True, steps=[1, 2, 5]))
        if one is axes[0]:
            _legend(one, entries, chart.curves, ahead)
    if kind != "M" and not charts[-1].ticks:
        name = batch.calendar.name if batch.calendar else "steps ahead" if ahead else "step"
        axes[-1].set_xlabel("time" if name is None else str(name), **PLAIN)
    if ax is None and first and first < (count := math.prod(batch.grid.shape)):
        figure.suptitle(f"The first {first} of {count:,} series")
    return figure


def _legend(ax: Axes, entries: dict[str, Any], curves: list[Curve], ahead: bool) -> None:
    labels = list(entries)
    if len(curves) == 1:
        is_spread = curves[0].picture == "spread" and not ahead
        labels[labels.index("path")] = "± deviation" if is_spread else curves[0].name
    legend = ax.legend(
        entries.values(), labels, loc="upper left", bbox_to_anchor=(1, 1), frameon=False
    )
    for text in legend.get_texts():
        text.set(**PLAIN)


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
