"""The precision that a study found, across its grid."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .drawing import PLAIN, Axes, Figure, add_legend, axes_for, style_axes, use_log_scale

Columns = Mapping[str, np.ndarray]  # those of a study's summary

_MARKERS, _DASHES = "os^Dv", ("-", "--", ":", "-.")
_LABELS = {
    "rmse": "RMSE",
    "interval_coverage": "coverage of fit.interval",
    "interval_width": "width of fit.interval",
    "rejections": "share rejected",
}


def _values(column: np.ndarray) -> list[Any]:
    return list(dict.fromkeys(column.tolist()))


def plot_precision(tables: Mapping[str, Columns], level: float, ax: Any) -> Figure:
    """An axes for each parameter of each measure, whose table is in `tables`."""
    charts = [(name, x) for name, table in tables.items() for x in _values(table["parameter"])]
    most = max(len(_values(table["parameter"])) for table in tables.values())
    across = most if len(tables) > 1 and 1 < most <= 6 else 2 if len(charts) == 4 else 3
    figure, axes = axes_for(ax, len(charts), across, (3.6, 2.8) if len(charts) > 1 else (6, 3.8))
    methods = _values(np.concatenate([table["method"] for table in tables.values()]))
    references = {"bias": 0, "rejections": 1 - level / 100}
    references |= dict.fromkeys(["coverage", "interval_coverage"], level / 100)
    entries: dict[str, Any] = {}
    for (measure, parameter), one in zip(charts, axes, strict=True):
        rows = tables[measure]["parameter"] == parameter
        table = {name: column[rows] for name, column in tables[measure].items()}
        entries |= _draw(one, table, measure, methods)
        if measure in references:
            one.axhline(references[measure], color="0.5", linewidth=0.8)
        elif (table[measure] > 0).any():
            use_log_scale(one)  # where the usual 1/√length is a straight line
        one.minorticks_off()
        one.set_ylabel(_LABELS.get(measure, measure))
        one.set_title(parameter, loc="left", **PLAIN)
        style_axes(one)
    if ax is None:
        columns = max(min(int(9 * figure.get_figwidth() / (max(map(len, entries)) + 6)), 6), 1)
        figure.set_figheight(figure.get_figheight() + 0.22 * (len(entries) // columns))
        add_legend(figure, entries, loc="outside lower center", ncols=columns)
    else:
        add_legend(axes[0], entries, loc="best")
    return figure


def _draw(ax: Axes, table: Columns, measure: str, methods: list[str]) -> dict[str, Any]:
    """Against the length or, if there is only one, the models. Returns the lines by name."""
    model = table.get("model", np.full(len(table["length"]), ""))
    models, lengths = _values(model), _values(table["length"])
    by_model = len(lengths) == 1 and len(models) > 1
    if by_model:
        places = np.array([models.index(name) for name in model])
        ax.set_xticks(range(len(models)), models, rotation=30, ha="right", **PLAIN)
        model, models = np.full(len(model), ""), [""]
    else:
        places = table["length"]
        ax.set(xscale="log", xlabel="length")
        ax.set_xticks(lengths, [f"{length:,}" for length in lengths])
    lines = list(dict.fromkeys(zip(model.tolist(), table["method"].tolist(), strict=True)))
    drawn = {}
    errors = 2 * table.get(f"{measure}_se", np.zeros(len(model)))
    for at, (name, method) in enumerate(lines):
        rows = np.flatnonzero((model == name) & (table["method"] == method))
        rows, k = rows[np.argsort(places[rows])], methods.index(method)
        aside = (at - (len(lines) - 1) / 2) * min(0.03, 0.15 / len(lines))  # so that none is hidden
        x = places[rows] + aside if by_model else places[rows] * np.exp(aside)
        style: Any = {"marker": _MARKERS[k % 5], "markersize": 4, "color": f"C{k}"}
        if len(models) > 1:
            style |= {"color": f"C{models.index(name)}", "linestyle": _DASHES[k % 4]}
        label = ", ".join([name] * (len(models) > 1) + [method] * (len(methods) > 1)) or method
        drawn[label] = ax.errorbar(x, table[measure][rows], errors[rows], label=label, **style)
    return drawn
