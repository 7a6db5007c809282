"""The public calls on a partitioned table: the usual call on each partition, lazily."""

from functools import partial
from operator import attrgetter, itemgetter
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd

from ewfast_kernels.traversal.stage import Grid

from ..core.observations import Observations
from ..data import Batch, Labels, unwrap
from ..data.clock import Clock
from ..data.labelled import by_label
from ..data.panel import Panel
from ..ets.blocks import read
from ..ets.fitting import fit_request
from ..ets.request import PLACES
from ..ets.request import Request as EtsRequest
from ..families import Family
from ..fitting.request import Request, Settings
from ..fitting.units import unit_for, unit_near
from ..model.model import Model
from ..model.state import to_last_exposure
from ..results.fit import Fit, design_of, form_of, regrouped
from ..support.libraries import is_chunked
from ..support.types import Arrays
from .covariates import design_for, for_partitions
from .family import PartRequest, fit_parts, refuse_progress
from .graph import Parts
from .ids import Origin
from .lazy import RESULTS, Lazy, method


class LazyPanel:
    """A long table in partitions, each of which has all the rows of its series."""

    def __init__(self, parts: Parts, times: np.ndarray, moved: bool, origin: Origin) -> None:
        """Panels that share the very array of `times` have the same series in each partition."""
        self.parts, self._times, self.moved, self.origin = parts, times, moved, origin

    def __dask_graph__(self) -> Any:
        return self.parts.graph

    def __repr__(self) -> str:
        return f"<Panel in {len(self.parts.nodes):,} partitions>"

    def persist(self, **options: Any) -> "LazyPanel":
        """The same panel, read once and kept on the workers."""
        return LazyPanel(self.parts.persist("panel", **options), self._times, False, self.origin)

    def to_frame(self) -> Any:
        return self.parts.map(Panel).map(method("to_frame", {})).frame()


class Partitions:
    """The `Layout` of a table."""

    def __init__(self, panel: LazyPanel) -> None:
        self._panel = panel

    def read(self, lazy: Lazy, name: str) -> Any:
        if name == "paths" or (name == "family" and lazy.fit is not None):
            raise AttributeError(f"{name} is not available by partition; use to_frame()")
        return self.joined(lazy.parts.map(attrgetter(name)))

    def joined(self, parts: Parts) -> Any:
        sample = parts.sample
        if isinstance(sample, pd.Series | pd.DataFrame):
            return parts.frame()
        if isinstance(sample, dict):
            return {key: self.joined(parts.map(itemgetter(key))) for key in sample}
        if isinstance(sample, tuple | list):
            return type(sample)(self.joined(parts.map(itemgetter(k))) for k in range(len(sample)))
        return Lazy(parts, self) if isinstance(sample, RESULTS) else sample  # the same for all

    def call(self, lazy: Lazy, name: str, arguments: Arrays) -> Any:
        _check(arguments)
        y, own = arguments.get("y"), _own_x(lazy.parts.sample, self._panel, arguments)
        if isinstance(y, LazyPanel) and y._times is self._panel._times:
            own["y"] = arguments.pop("y").parts
        elif name in ("cdf", "sf"):
            by_label_only({"y": y})
        elif "y" in arguments:
            raise ValueError("y is not the fitted panel, so call compute() on the fit first")
        per_part = [Parts.named(own)] if own else []
        return self.joined(lazy.parts.map(method(name, arguments), *per_part))

    def gather(self, fits: list[Fit[Any]]) -> Fit[Any]:
        fits = [fit for fit in fits if form_of(fit).grid.shape != (0,)] or fits[:1]
        return regrouped(fits, slice(None), joined_forms(list(map(form_of, fits))))


def joined_forms(forms: list[Any]) -> Batch:
    """That of the series of all the partitions, in a row."""
    forms = [form for form in forms if form.grid.shape != (0,)] or forms[:1]
    labels = forms[0].labels
    if labels.names:
        keys = nw.concat([form.labels.source for form in forms])
        labels = Labels(keys, labels.names, labels.library)
    longest = max(forms, key=lambda form: len(form.calendar))
    first = len(longest.calendar) - np.concatenate([form.behind for form in forms])
    grid = Grid(0, (len(labels),))
    ends = [np.full(x.grid.shape, np.inf) if x.ends is None else x.ends for x in forms]
    form = longest.replaced(labels=labels, first=first, grid=grid, is_part=False)
    for other in forms:
        form.traits = form.traits and form.traits.updated(other.traits)
    form.ends = np.concatenate(ends)
    return form


def _own_x(owner: Any, panel: LazyPanel, arguments: Arrays) -> dict[str, Parts]:
    """A fit's `x` leaves the `arguments` that all partitions share."""
    if "x" not in arguments or (design := design_of(owner)) is None:
        return {}
    return {"x": for_partitions(arguments.pop("x"), panel, design)}


def by_label_only(arguments: dict[str, Any]) -> None:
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
    by_label_only({k: options[k] for k in options.keys() & {"exposure", "weights"}})
    by_label_only({"future_exposure": options.get("future_exposure")})


def run(owner: Model | Fit[Any], name: str, y: LazyPanel, arguments: Arrays) -> Any:
    """A verb of a model or a fit in memory, which every partition is given."""
    _check(arguments)
    known = owner.parameters.form if isinstance(owner, Model) else form_of(owner)
    if known.grid.shape and known.labels is None:
        raise ValueError("with a partitioned table, give the model's parameters by label")
    if name == "update" or arguments.get("follows"):
        raise ValueError("the steps that follow a fit in memory must be in memory too")
    own = Parts.named(_own_x(owner, y, arguments) | {"y": y.parts})
    return Partitions(y).joined(own.map(partial(method(name, arguments), owner)))


def _observed(family: Family, clock: Clock | None, options: Any, panel: Batch) -> Observations:
    return Observations(to_last_exposure(panel, options), family, None, clock, **options)


def _request_for(whole: Request, settings: Settings, panel: Batch) -> Request:
    own = settings.request(whole.family, unwrap(panel, None, whole.family.is_vector))
    return PartRequest.like(
        whole, discount=own.discount, data_weight=own.data_weight, anchor=own.anchor
    )


def fit_family(
    y: LazyPanel, family: Family, settings: Settings, progress: Any, **options: Any
) -> Lazy:
    _check(options)
    dynamics = {name: getattr(settings, name) for name in ("discount", "halflife", "data_weight")}
    by_label_only(dynamics | dict(family.constants))
    panels, request = y.parts, settings.request(family, None)
    unit = unit_for(request)
    if callable(unit) and panels.sample.absent == "irregular":
        unit = unit_near(y._times, max(panels.map(attrgetter("grid.n_steps")).compute("lengths")))
    clock = Observations(panels.sample, request.family, unit, **options).clock
    data = panels.map(partial(_observed, request.family, clock, options))
    requests = panels.map(partial(_request_for, request, settings))
    return Lazy(fit_parts(data, requests, request, progress, y.moved), Partitions(y))


def fit_ets(
    y: LazyPanel, progress: Any = None, x: Any = None, axis: Any = None, **options: Any
) -> Lazy:
    refuse_progress(progress)
    by_label_only({name: x for name, x in options.items() if name in PLACES})
    panels = y.parts.map(partial(read, axis=axis))
    requests = panels.map(partial(EtsRequest, **options))
    waves, periods = requests.sample.waves, requests.sample.periods
    design, x = design_for(panels.sample, waves, panels, for_partitions(x, y), periods)
    fits = panels.map(partial(fit_request, progress=False, design=design), requests, x)
    return Lazy(fits.shared("ets"), Partitions(y))
