"""`ew.fit(y)`, and fits with effects or partial pooling, on Dask data.

The search is the one in memory. It holds some numbers for each series and a sample of the series,
and whatever it asks of all the data is a pass over the parts.
"""

import copy
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from .. import ets
from ..core.status import Choice
from ..data import Batch
from ..effects import Design
from ..fitting import choice
from ..pooled.fitting import estimate
from ..pooled.request import request_of
from ..pooled.result import PooledFit
from ..pooled.series import Data, Series, Summary, exposure_of
from ..results.fit import Fit, note_choice
from .covariates import design_for
from .lazy import Lazy
from .shards import Shards


class _Data(Data):
    """The data of all the parts."""

    in_memory = False

    def __init__(self, kind: int, shards: Shards, period: Any, x: Any, exposure: Any) -> None:
        self.kind, self._shards, exposures = kind, shards, shards.exposure(exposure)
        shards.dated.refuse_ties()
        self.design, x = design_for(shards.dated, period, shards.batches, shards.x(x))
        self.parts = shards.batches.map(partial(_data, kind, self.design), x, exposures)
        self.has_exposure = self.parts.sample.has_exposure
        found = shards.per_series(self.parts.each(_summary, label="summary"))
        self.lengths, self._summary = found[0].astype(np.int64), Summary(*found[1:])

    def summary(self) -> Summary:
        return self._summary

    def chosen(self, numbers: np.ndarray, units: np.ndarray) -> list[Series]:
        shards = self._shards
        return shards.fetched(
            _chosen, self.parts.map(_paired, shards.own(units.__getitem__)), numbers
        )

    def map(
        self, function: Callable[..., Any], arrays: Sequence[np.ndarray], advance: Callable[[], Any]
    ) -> list[tuple[Any, Any]]:
        rows = self._shards.own(lambda numbers: [array[numbers] for array in arrays])
        found = self.parts.each(partial(_mapped, function), rows, label="modes")
        advance()
        pairs = zip(self._shards.numbers, found, strict=True)
        return [(numbers[block], result) for numbers, part in pairs for block, result in part]


def _data(kind: int, design: Design, batch: Batch, x: Any, exposure: Any) -> Data:
    return Data(kind, design.recentred(batch, x), exposure_of(batch, kind, exposure))


def _summary(data: Data) -> np.ndarray:
    return np.array([data.lengths, *data.summary()])


def _paired(data: Data, units: np.ndarray) -> dict[str, Any]:
    return {"data": data, "units": units}


def _chosen(part: dict[str, Any], places: np.ndarray) -> list[Series]:
    """Parts differ in which covariates their series share, so here none is shared."""
    return [series.unshared() for series in part["data"].chosen(places, part["units"])]


def _mapped(function: Callable[..., Any], data: Data, arrays: list[np.ndarray]) -> Any:
    return data.map(function, arrays, lambda: None)


def fit_pooled(
    y: Any,
    family: Any,
    progress: bool | None,
    period: Any = None,
    x: Any = None,
    axis: Any = None,
    exposure: Any = None,
    **options: Any,
) -> Lazy:
    shards = y if isinstance(y, Shards) else Shards.of(y, axis)
    request = request_of(shards.form, family, **shards.by_label(options))
    data = _Data(request.specification.kind, shards, period, x, exposure)
    setting, members, newcomers, figures = estimate(data, request, progress)
    own = shards.own(members.taken), shards.own(lambda at: {k: x[at] for k, x in figures.items()})
    fits = data.parts.map(partial(_fit, setting, newcomers), *own)
    return Lazy(fits.shared("fit"), shards.layout)


def _fit(setting: Any, newcomers: Any, data: Data, members: Any, figures: Any) -> PooledFit[Any]:
    return PooledFit.of(setting, members, newcomers, figures, data)


def fit_chosen(y: Any, progress: bool | None, axis: Any, options: dict[str, Any]) -> Lazy:
    shards = Shards.of(y, axis)
    means, spans, are_counts = zip(*shards.batches.each(choice.survey, label="survey"), strict=True)
    survey = shards.per_series(means), shards.per_series(spans), all(are_counts)
    latest = partial(shards.fetched, choice.latest, shards.batches)
    name, reason, options = choice.choose(shards.dated, options, survey, latest)
    fit: Any
    if name == "ets":
        fit = ets.fit(y, axis=axis, progress=progress, **options)
    else:
        fit = fit_pooled(shards, name, progress, **options)
    return Lazy(fit.parts.map(partial(_noted, reason)), fit.layout)


def _noted(reason: Choice, fit: Fit[Any]) -> Fit[Any]:
    return note_choice(copy.copy(fit), reason)
