"""A backtest's scores, and its forecasts beside what came."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .drawing import PLAIN, Axes, Figure, add_legend, axes_for, band_opacity, style_axes

_NAMES = {"mase": "MASE", "rmsse": "RMSSE", "mae": "MAE", "rmse": "RMSE"}


def plot_scores(
    along: str,
    places: np.ndarray,
    score: str,
    lines: Mapping[str, np.ndarray],
    hits: Mapping[str, Mapping[float, float]],
    ax: Any,
) -> Figure:
    """`lines` has each model's score at `places`, and `hits` its hit rates by probability."""
    both = any(hits.values()) and not isinstance(ax, Axes)
    figure, axes = axes_for(ax, 1 + both, 2, (5.4, 3.4))
    order, drawn = np.argsort(places), {}
    for k, (name, line) in enumerate(lines.items()):
        (drawn[name],) = axes[0].plot(places[order], line[order], ".-", color=f"C{k}")
        if both:
            axes[1].plot(*zip(*sorted(hits[name].items()), strict=True), ".-", color=f"C{k}")
    axes[0].set_ylabel(_NAMES.get(score, score.replace("_", " ")))
    axes[0].set_xlabel("steps ahead" if along == "horizon" else along)
    style_axes(axes[0], places)
    if both:
        (drawn["as promised"],) = axes[1].plot([0, 1], [0, 1], ":", color="0.5")
        axes[1].set(xlabel="quantile", ylabel="share of values at or below it")
        style_axes(axes[1])
    add_legend(axes[-1], drawn)
    return figure


def plot_forecasts(times: np.ndarray, name: str, charts: Sequence[Any], ax: Any) -> Figure:
    """A chart has a title, the values, each model's means and the first one's bands by level.

    Arrays are (origins, horizon).
    """
    figure, axes = axes_for(ax, len(charts), 1, (9, 3.6 if len(charts) == 1 else 2))
    for (title, actual, means, bands), one in zip(charts, axes, strict=True):
        drawn: dict[str, Any] = {}
        (drawn["data"],) = one.plot(times.ravel(), actual.ravel(), ".", color="0.35", zorder=4)
        for k, (model, mean) in enumerate(means.items()):
            marker = "_" if times.shape[1] == 1 else ""
            drawn[model] = one.plot(times.T, mean.T, color=f"C{k}", marker=marker, zorder=3)[0]
        for level, (lower, upper) in bands.items():
            style: Any = {"color": "C0", "alpha": band_opacity(bands, level)}
            for own in zip(times, lower, upper, strict=True):
                band = one.vlines if times.shape[1] == 1 else one.fill_between
                drawn[f"{level:g}% interval"] = band(*own, linewidth=8 * bool(marker), **style)
        one.set_title(title, loc="left", **PLAIN)
        one.set_ylabel("value")
        style_axes(one, times)
    axes[-1].set_xlabel(name, **PLAIN)
    add_legend(axes[0], drawn)
    return figure
