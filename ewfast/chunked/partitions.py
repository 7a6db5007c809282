"""The public calls on a partitioned table: the usual call on each partition, lazily."""

import copy
from collections.abc import Callable
from functools import partial
from operator import attrgetter, itemgetter
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd

from ewfast_kernels.traversal.stage import Grid

from .. import ets
from ..core.observations import Observations
from ..data import Batch, Labels, unwrap
from ..data.clock import Clock
from ..data.labels import by_label
from ..data.panel import Panel
from ..families import Family
from ..fitting.fit import unit_for, unit_near
from ..fitting.request import Request, Settings
from ..fitting.result import Fit
from ..model.model import Model
from ..results.estimate import Estimate
from ..results.forecast import Forecast
from ..results.score import Score
from . import is_chunked
from .ets import joined_fits
from .graph import Parts
from .pooling import PartRequest, fit_parts, refuse_progress
from .tables import LazyPanel

_RESULTS = Estimate, Score, Forecast, Fit, Model, ets.Fit, ets.Components
_SAME_FOR_ALL = "horizon", "method", "pool", "periods", "time_unit"
_SAME_IN_KIND = (Forecast, "level"), (Estimate, "family")
_TAKE_Y = "filter", "predict", "smooth", "score", "forecast"
_NEED_ALL_SERIES = "plot", "summary", "weights", "paths", "simulate", "stream", "outliers", "labels"


def _by_label_only(arguments: dict[str, Any]) -> None:
    """A position means nothing once the series are spread over partitions."""
    for name, value in arguments.items():
        if is_chunked(value):
            raise TypeError(f"{name} cannot be lazy here; name its column in from_long")
        labels, values = by_label(value)
        if labels is None and np.ndim(values):
            raise ValueError(f"with a partitioned table, give {name} by label, or one for all")


def _check(options: dict[str, Any]) -> None:
    if options.get("times") is not None:
        raise ValueError("a partitioned table takes no times; give from_long absent='irregular'")
    _by_label_only({k: options[k] for k in options.keys() & {"exposure", "weights"}})
    _by_label_only({"future_exposure": options.get("future_exposure")})


def _called(name: str, arguments: Any, options: Any, owner: Any, *panel: Panel) -> Any:
    result = getattr(owner, name)(*panel, *arguments, **options)
    if hasattr(result, "_history"):  # the data, which are only for plots
        result._history = None
    return result


class LazyResult:
    """A result with the usual attributes and methods, which give Dask's tables and columns."""

    def __init__(self, parts: Parts, panel: LazyPanel) -> None:
        self._parts, self._panel = parts, panel

    def __repr__(self) -> str:
        kind, count = type(self._parts.sample).__name__, len(self._parts.nodes)
        return f"<{kind} in {count:,} partitions, not yet computed>"

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        sample = self._parts.sample
        if name in _SAME_FOR_ALL or (type(sample), name) in _SAME_IN_KIND:
            return getattr(sample, name)
        if name in _NEED_ALL_SERIES or (name == "family" and isinstance(sample, Model)):
            raise AttributeError(
                f"{name} is not available by partition; use to_frame(), or compute() a fit or model"
            )
        if callable(getattr(type(sample), name, None)):
            return partial(self._call, name)
        return self._lifted(self._parts.map(attrgetter(name)))

    def _call(self, name: str, *arguments: Any, **options: Any) -> Any:
        _check(options)
        if "y" in options:
            arguments = options.pop("y"), *arguments
        y, sample = arguments[0] if arguments else None, self._parts.sample
        if isinstance(y, LazyPanel) and y._times is self._panel._times:
            call = partial(_called, name, arguments[1:], options)
            return self._lifted(self._parts.map(call, y._panels))
        if name in ("cdf", "sf"):
            _by_label_only({"y": y})
        elif name in (*_TAKE_Y, "apply", "update") and not (
            name == "forecast" and isinstance(sample, ets.Fit)
        ):
            raise ValueError("y is not the fitted panel, so call compute() on the fit first")
        return self._lifted(self._parts.map(partial(_called, name, arguments, options)))

    def _lifted(self, parts: Parts) -> Any:
        sample = parts.sample
        if isinstance(sample, pd.Series | pd.DataFrame):
            return parts.frame()
        if isinstance(sample, dict):
            return {key: self._lifted(parts.map(itemgetter(key))) for key in sample}
        if isinstance(sample, tuple | list):
            return type(sample)(self._lifted(parts.map(itemgetter(k))) for k in range(len(sample)))
        if isinstance(sample, _RESULTS):
            return LazyResult(parts, self._panel)
        # A pooled or fixed value. A partition with no series has an empty array in its place.
        return next((x for x in parts.compute("shared") if np.size(x)), sample)

    def persist(self, **options: Any) -> "LazyResult":
        """The same result, computed once and kept on the workers."""
        return LazyResult(self._parts.persist("result", **options), self._panel)

    def compute(self, **options: Any) -> Any:
        """The usual fit or model, in memory. The options are those of `dask.compute`."""
        if not isinstance(self._parts.sample, Fit | Model | ets.Fit):
            raise TypeError("compute one of this result's attributes, or its to_frame()")
        parts = self._parts.compute("result", **options)
        first = parts[0]
        if isinstance(first, Model):
            return _joined_model([part for part in parts if part._shape != (0,)] or [first])
        fits = [fit for fit in parts if fit._form.grid.shape != (0,)] or [first]
        first, form = fits[0], _joined_form([fit._form for fit in fits])
        if isinstance(first, ets.Fit):
            return joined_fits(fits, slice(None), form)
        errors = {k: _joined([x._errors[k] for x in fits], k == "anchor") for k in first._errors}
        facts = {k: _joined([fit._facts[k] for fit in fits]) for k in first._facts}
        model = _joined_model([fit.model for fit in fits])
        return Fit(model, first.method, first.pool, form, errors, facts)


def _joined(arrays: list[Any], cells: bool = False) -> Any:
    """Values per series, end to end, or the one value that all series share."""
    return arrays[0] if np.ndim(arrays[0]) <= cells else np.concatenate(arrays)


def _joined_labels(parts: list[Any]) -> Labels:
    if not parts[0].names:
        return parts[0]
    return Labels(nw.concat([part.source for part in parts]), parts[0].names, parts[0].library)


def _joined_form(forms: list[Any]) -> Batch:
    labels, form = _joined_labels([form.labels for form in forms]), copy.copy(forms[0])
    form.labels, form.first = labels, np.concatenate([form.first for form in forms])
    form.grid = Grid(0, (len(labels),), np.zeros(len(labels) + 1, np.int64))
    return form


def _joined_model(models: list[Model]) -> Model:
    first = models[0]
    constants = {
        k: _joined([x.family.constants[k] for x in models]) for k in first.family.constants
    }
    parameters = (
        _joined([getattr(model, f"_{name}") for model in models], name == "anchor")
        for name in ("discount", "data_weight", "anchor")
    )
    labels = _joined_labels([model._labels for model in models]) if first._shape else None
    family = first.family.with_constants(constants)
    return Model._unchecked(family, *parameters, first.time_unit, labels, first._components)


def run(method: Callable[..., Any], model: Any, y: LazyPanel, arguments: Any, options: Any) -> Any:
    _check(options)
    if model._shape and model._labels is None:
        raise ValueError("with a partitioned table, give the model's parameters by label")
    call = partial(_called, method.__name__, arguments, options, model)
    return LazyResult(y._panels.map(call), y)


def _observed(family: Family, clock: Clock | None, options: Any, panel: Panel) -> Observations:
    return Observations(panel, family, None, clock, **options)


def _request_for(whole: Request, settings: Settings, panel: Panel) -> Request:
    own = settings.request(whole.family, unwrap(panel, None, whole.family.is_vector))
    return PartRequest.like(
        whole, discount=own.discount, data_weight=own.data_weight, anchor=own.anchor
    )


def fit(y: LazyPanel, family: Family, settings: Settings, progress: Any, options: Any) -> Any:
    _check(options)
    dynamics = {name: getattr(settings, name) for name in ("discount", "halflife", "data_weight")}
    _by_label_only(dynamics | dict(family.constants))
    panels, request = y._panels, settings.request(family, None)
    unit = unit_for(request)
    if callable(unit) and panels.sample.absent == "irregular":
        unit = unit_near(y._times, max(panels.map(attrgetter("grid.n_steps")).compute("lengths")))
    clock = Observations(panels.sample, request.family, unit, **options).clock
    data = panels.map(partial(_observed, request.family, clock, options))
    requests = panels.map(partial(_request_for, request, settings))
    return LazyResult(fit_parts(data, requests, request, progress, y._moved), y)


def _fit_ets(settings: Any, options: dict[str, Any], panel: Panel) -> ets.Fit:
    names = "period", "model", "candidates", "criterion", "states", "search"
    fitted = ets.fit(panel, **dict(zip(names, settings, strict=True)), **options, progress=False)
    fitted._history = None
    return fitted


def fit_ets(y: LazyPanel, settings: Any, fixed: dict[str, Any], progress: Any, axis: Any) -> Any:
    refuse_progress(progress)
    _by_label_only({name: value for name, value in fixed.items() if "season" not in name})
    fits = y._panels.map(partial(_fit_ets, settings, fixed | {"axis": axis}))
    return LazyResult(fits.shared("ets"), y)
