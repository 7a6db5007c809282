"""The precision that a study found, against the length of its series."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .drawing import PLAIN, Figure, axes_for, use_log_scale


def plot_precision(table: Mapping[str, np.ndarray], measure: str, ax: Any) -> Figure:
    """`table` has the columns of a study's summary."""
    parameters = list(dict.fromkeys(table["parameter"].tolist()))
    methods, lengths = (list(dict.fromkeys(table[name].tolist())) for name in ("method", "length"))
    figure, axes = axes_for(ax, len(parameters), 3, (3.6, 2.8))
    for parameter, one in zip(parameters, axes, strict=True):
        own = table["parameter"] == parameter
        for at, method in enumerate(methods):
            rows = np.flatnonzero(own & (table["method"] == method))
            rows = rows[np.argsort(table["length"][rows])]
            x, values, errors = (table[name][rows] for name in ("length", measure, f"{measure}_se"))
            beside = 1.03 ** (at - (len(methods) - 1) / 2)  # so that no line hides another
            one.errorbar(x * beside, values, 2 * errors, marker="os"[at], ms=4, label=method)
        one.set_xscale("log")
        if measure in ("bias", "coverage"):
            one.axhline(0.95 * (measure == "coverage"), color="0.5", linewidth=0.8)
        elif (table[measure][own] > 0).any():
            use_log_scale(one)  # where the usual 1/√length is a straight line
        one.minorticks_off()
        one.set_xticks(lengths, [f"{length:,}" for length in lengths])
        one.set(xlabel="length", ylabel="RMSE" if measure == "rmse" else measure)
        one.set_title(parameter, loc="left", **PLAIN)
        one.spines[["top", "right"]].set_visible(False)
    axes[0].legend(frameon=False)
    return figure
