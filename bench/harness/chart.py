"""The chart: ewfast's speed and accuracy as ratios to its peers'."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter

from . import ratios
from .measure import Result

AHEAD, BEHIND = "#0072b2", "#d55e00"


def _bars(axes: Any, bars: Sequence[ratios.Ratio], texts: Sequence[str]) -> None:
    values = [bar.value for bar in bars]
    colours = [AHEAD if value >= 1 else BEHIND for value in values]
    axes.barh(range(len(bars)), [value - 1 for value in values], 0.7, left=1, color=colours)
    for place, (bar, text) in enumerate(zip(bars, texts, strict=True)):
        label = f" {bar.rival.name}: {text}"
        axes.text(max(bar.value, 1), place, label, va="center", size=9, parse_math=False)
    jobs = [bar.job.replace("`", "") for bar in bars]
    axes.set_yticks(range(len(bars)), jobs, size=9, parse_math=False)
    axes.set_ylim(len(bars) - 0.4, -0.6)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.tick_params(axis="y", length=0)
    axes.spines[["top", "right", "left"]].set_visible(False)


def _speed(axes: Any, bars: Sequence[ratios.Ratio]) -> None:
    _bars(axes, bars, [str(bar) for bar in bars])
    low, high = (f(1, *(bar.value for bar in bars)) for f in (min, max))
    axes.set_xscale("log")
    axes.set_xlim(low / 1.2, 1.2 * high * max(high / low, 2) ** 0.45)  # with room for the labels
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}×"))
    axes.minorticks_off()
    axes.set_xlabel("the peer's time over ewfast's")


def _accuracy(axes: Any, bars: Sequence[ratios.Ratio]) -> None:
    _bars(axes, bars, [f"{bar.value:.2f}×" for bar in bars])
    low, high = (f(1, *(bar.value for bar in bars)) for f in (min, max))
    axes.set_xlim(low - 0.02, high + 0.02 + 0.45 * (high - low))
    axes.set_xlabel("the peer's forecast error over ewfast's")


def draw(results: Sequence[Result], hardware: str, path: Path) -> None:
    both = (_speed, ratios.headlines(results)), (_accuracy, ratios.accuracies(results))
    panels = [(fill, bars) for fill, bars in both if bars]
    heights = [len(bars) + 1 for _, bars in panels]
    figure = Figure((10, 0.6 + 0.6 * len(panels) + 0.26 * sum(heights)), layout="constrained")
    warning = ", which was busy" * any(result.busy for result in results)
    title = f"ewfast against its peers; right of 1 is better\nOn {hardware}{warning}"
    figure.suptitle(title, size=11, parse_math=False)
    if panels:
        column = figure.subplots(len(panels), squeeze=False, height_ratios=heights)[:, 0]
        for axes, (fill, bars) in zip(column, panels, strict=True):
            fill(axes, bars)
    figure.savefig(path, dpi=100)
