"""Pictures of estimates, forecasts and studies. This needs the extra `plot`."""

from typing import TYPE_CHECKING, Any

import numpy as np

from ..data import unwrap
from ..families import GaussianVariance, Point
from ..results.estimate import Estimate
from ..results.forecast import Forecast
from ..support import checks
from .curves import (
    as_columns,
    channels_of,
    charts_of,
    chosen_series,
    comparable,
    index_of,
    of_series,
    place_in,
    plottable,
    times_of,
)
from .drawing import PLAIN, Figure, axes_for, figure_of, use_log_scale

if TYPE_CHECKING:
    from ..evaluation.study import Study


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
    chosen, arrays, charts = chosen_series(batch, series), estimate._data.arrays, []
    for number in chosen:

        def own(array: np.ndarray, number: int = number) -> np.ndarray:
            return of_series(batch, array, number)

        point = Point(family, own(estimate._cells), own(estimate._point.constants))
        with np.errstate(all="ignore"):  # limits on the edge of the mean space are infinite
            y = comparable(family, own(batch.values) / own(arrays.get("exposure", np.ones(1))))
            if family.has_totals:
                y = y / y.sum(axis=-1, keepdims=True)
            # Where the mean is zero by assumption, it is the variance that moves.
            kinds = channels_of(family, y.shape[-1])
            spreads = [isinstance(kind, GaussianVariance) for kind in kinds]
            path = as_columns(family.mean_at(point))
            if any(spreads):
                path = np.where(spreads, as_columns(family.variance_at(point)), path)
            size = own(estimate._size[..., None])[:, 0] if levels else np.empty(0)
            bands = {
                each: [as_columns(family.band_at(point, size, q)) for q in checks.tails(each)]
                for each in levels
            }
        times = times_of(batch, number, len(y))
        if batch.calendar is None and estimate._data.timed:
            times = plottable(own(estimate._data.times)[:, 0])
        charts += charts_of(batch, number, family, (times, y), (times, path), bands)
    return figure_of(charts, ax, batch, len(chosen) if series is None else None, False)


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
    chosen, charts = chosen_series(batch, series), []
    for number in chosen:
        index = index_of(batch, number)
        path, *ends = (as_columns(x[index]) for x in (forecast._mean, *forecast._bounds))
        bands = dict(zip(forecast.level, zip(ends[::2], ends[1::2], strict=True), strict=True))
        times = times_of(batch, number, len(path), 1)
        data_times, data = times[:0], path[:0]
        if history is not None:
            place = place_in(history, batch, number)
            data = comparable(family, of_series(history, history.values, place))
            data_times = times_of(history, place, len(data))
            if batch.calendar is None or history.calendar is None:
                data_times, times = np.arange(1 - len(data), 1), np.arange(1, len(path) + 1)
        recent = slice(max(len(data) - past, 0), None)
        shown = data_times[recent], data[recent]
        charts += charts_of(batch, number, family, shown, (times, path), bands)
    return figure_of(charts, ax, batch, len(chosen) if series is None else None, True)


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
    figure, axes = axes_for(ax, len(parameters), 3, (3.6, 2.8))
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
            use_log_scale(one)  # where the usual 1/√length is a straight line
        one.minorticks_off()
        one.set_xticks(study.lengths, [f"{length:,}" for length in study.lengths])
        one.set(xlabel="length", ylabel="RMSE" if measure == "rmse" else measure)
        one.set_title(parameter, loc="left", **PLAIN)
        one.spines[["top", "right"]].set_visible(False)
    axes[0].legend(frameon=False)
    return figure
