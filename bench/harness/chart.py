"""The chart: by how much each row beats or misses its target."""

import math
from collections.abc import Sequence
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.patches import Patch

from .measure import Result

COLOURS = {"met": "#0072b2", "met at the copy floor": "#56b4e9", "missed": "#d55e00"}
PER_COLUMN = 64
# Bars end at this factor either side of the target.
REACH = 8


def draw(results: Sequence[Result], hardware: str, path: Path) -> None:
    bars = [(result.row, verdict) for result in results for verdict in result.verdicts]
    n_columns = max(1, math.ceil(len(bars) / PER_COLUMN))
    height = max(1, math.ceil(len(bars) / n_columns))
    figure = Figure((10 * n_columns, 1.6 + 0.2 * height), layout="constrained")
    warning = " (the machine was busy)" * any(result.busy for result in results)
    figure.suptitle(f"ewfast against its targets: {hardware}{warning}", parse_math=False)
    for column, axes in enumerate(figure.subplots(1, n_columns, squeeze=False)[0]):
        shown = bars[column * height : (column + 1) * height]
        for place, (_, verdict) in enumerate(shown):
            kind = "met at the copy floor" if verdict.by_copy else "met"
            end = min(max(1 / REACH, verdict.margin), REACH)
            axes.barh(place, end - 1, left=1, color=COLOURS[kind if verdict.met else "missed"])
        axes.set_xscale("log")
        ticks = {1 / 8: "1/8", 1 / 4: "1/4", 1 / 2: "1/2", 1: "target", 2: "2×", 4: "4×", 8: "8×"}
        axes.set_xticks(list(ticks), list(ticks.values()))
        axes.set(xlim=(1 / REACH, REACH), ylim=(height - 0.4, -0.6), axisbelow=True)
        axes.set_xlabel("margin over the target (right is better)")
        axes.axvline(1, color="black", linewidth=0.8)
        axes.grid(axis="x", color="0.9")
        axes.minorticks_off()
        figures = [
            f"{verdict.against}: {verdict.measured}"
            + (f"; {verdict.copy_ratio:.2f}× copy" if verdict.copy_ratio else "")
            for _, verdict in shown
        ]
        for side, labels in (axes, [row for row, _ in shown]), (axes.secondary_yaxis(1), figures):
            side.set_yticks(range(len(shown)), labels, fontsize=8, parse_math=False)
            side.tick_params(axis="y", length=0)
    keys = [Patch(color=colour, label=kind) for kind, colour in COLOURS.items()]
    figure.legend(handles=keys, loc="outside lower center", ncols=3, frameon=False)
    figure.savefig(path, dpi=100)
