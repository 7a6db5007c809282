"""`ew.fit` on a Dask array."""

from dataclasses import replace
from functools import cached_property, partial
from operator import attrgetter, methodcaller
from typing import Any, Self

import dask
import numpy as np

from ..core.observations import Arrays
from ..families import Family
from ..fitting.fit import unit_for
from ..fitting.request import Request, Settings
from ..fitting.result import Fit
from ..results.table import Table
from .forms import LazyBatch, unwrap_lazily
from .graph import Chunks, Parts, mapped
from .model import LazyModel
from .pieces import without_series
from .pooling import PartRequest, fit_parts
from .tiling import LazyData, Tiling, whole_series


def fit(y: Any, family: Family, settings: Settings, progress: Any, options: Any) -> "LazyFit":
    batch = unwrap_lazily(y, options.get("axis"), family.is_vector)
    request = settings.request(family, batch)
    data = LazyData(batch, request.family, unit_for(request), **options)
    request, batch = replace(request, family=data.family), data.batch
    tiling = Tiling(batch, whole_series(batch))

    fixed = {name: x[..., None] for name, x in _columns(request).items() if x is not None}
    fixed |= {} if request.anchor is None else {"anchor": request.anchor}
    own = {name: tiling.per_series(batch.per_series(x, name)) for name, x in fixed.items()}
    blank = dict.fromkeys(("discount", "data_weight", "anchor"))
    common = PartRequest.like(request, family=without_series(request.family), **blank)
    requests = tiling.named(own).map(partial(_request_for, common))
    moved = len(batch.values.chunks[0]) > 1
    fits = fit_parts(tiling.data(data), requests, request, progress, moved)
    return LazyFit(fits, batch, tiling.series_chunks, request)


def _columns(request: Request) -> Arrays:
    dynamics = {"discount": request.discount, "data_weight": request.data_weight}
    return dynamics | dict(request.family.constants)


def _request_for(common: Request, own: Arrays) -> Request:
    own = {name: x if name == "anchor" else x[..., 0] for name, x in own.items()}
    family = common.family.with_constants({name: own.pop(name) for name in common.family.constants})
    return replace(common, family=family, **own)


def _estimates(fit: Fit) -> Arrays:
    """The estimated parameters, by name."""
    model = fit.model
    found = {"discount": model._discount, "data_weight": model._data_weight}
    found |= {"anchor": model._anchor, **model.family.constants}  # type: ignore[dict-item]
    return {name: found[name] for name in fit._errors}


def _picked(names: list[str], fit: Fit) -> tuple[Arrays, Arrays]:
    return tuple({name: x[name] for name in names} for x in (_estimates(fit), fit._errors))  # type: ignore[return-value]


class LazyFit(Fit):
    """A `Fit` whose results per series are lazy, as are the parameters of its `model`."""

    model: LazyModel

    def __init__(self, fits: Parts, batch: LazyBatch, chunks: Chunks, request: Request) -> None:
        self._fits, self._batch, self._chunks, self._request = fits, batch, chunks, request
        estimated, n_axes = _estimates(fits.sample), len(chunks)
        shared = [name for name, x in estimated.items() if x.ndim < n_axes + (name == "anchor")]
        own = [name for name in estimated if name not in shared]
        found, errors = fits.map(partial(_picked, own)).arrays(chunks, "estimates")
        if shared:
            ((values, spreads),) = fits.take(slice(1)).map(partial(_picked, shared)).compute("fit")
            found, errors = found | values, errors | spreads

        parameters = _columns(request) | {"anchor": request.anchor} | found
        family: Family = request.family
        family = family.with_constants({name: parameters[name] for name in family.constants})
        dynamics = (parameters[name] for name in ("discount", "data_weight", "anchor"))
        model = LazyModel._unchecked(family, *dynamics, fits.sample.model.time_unit, None, None)
        form = batch.without_values().replaced(calendar=None)
        facts = fits.map(attrgetter("_facts")).arrays(chunks, "facts")
        errors = {name: errors[name] for name in estimated}
        super().__init__(
            model._with_labels(form), request.method, request.pool, form, errors, facts
        )

    @cached_property
    def status(self) -> Any:
        return self._form.wrap_series(
            self._fits.map(attrgetter("status")).arrays(self._chunks, "status")
        )

    def persist(self, **options: Any) -> Self:
        """The same fit, computed once and kept on the workers."""
        fits = self._fits.persist("fit", **options)
        return type(self)(fits, self._batch, self._chunks, self._request)

    def compute(self, **options: Any) -> Fit:
        """The usual fit, in memory. The options are those of `dask.compute`."""
        parts, *results = dask.compute(self.model._parts(), self._errors, self._facts, **options)
        form = self._batch.in_memory().replaced(calendar=None)
        errors, facts = mapped(np.asarray, results)
        return Fit(self.model._computed(parts), self.method, self.pool, form, errors, facts)

    def to_frame(self) -> Any:
        """A Dask DataFrame with a partition for each chunk of series."""
        return self._fits.map(methodcaller("to_frame")).frame()

    def summary(self) -> Table:
        """It computes the fit."""
        return self.compute().summary()

    def _title(self) -> str:
        return f"{self.model.family.name}, {self.method}, pool={self.pool!r}: not yet computed"

    def _to_record(self) -> dict[str, Any]:
        return self.compute()._to_record()
