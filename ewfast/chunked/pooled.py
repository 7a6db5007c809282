"""`ew.fit(y)`, and fits with effects or partial pooling, on Dask data.

The search is the one in memory. It holds some numbers for each series and a sample of the series,
and whatever it asks of all the data is a pass over the parts.
"""

import copy
from collections.abc import Callable, Sequence
from functools import partial
from operator import attrgetter
from typing import Any

import numpy as np

from ewfast_kernels.effects import SOURCE

from .. import ets
from ..data import Batch
from ..data.subset import Subset
from ..effects import Design
from ..ets.fitting import fit_request
from ..ets.request import Request as EtsRequest
from ..fitting import choice
from ..fitting.mixed import ETS, MixedFit
from ..fitting.survey import Survey, survey
from ..fitting.trial import latest
from ..pooled.fitting import Request, estimate
from ..pooled.request import request_of
from ..pooled.result import PooledFit
from ..pooled.series import Data, Series, Summary, exposure_of
from ..results.fit import Fit, note_choice
from .covariates import design_for
from .graph import Parts
from .lazy import Lazy
from .shards import Shards


class _Data(Data):
    """The data of all the parts."""

    in_memory = False

    def __init__(
        self, kind: int, shards: Shards, design: Design, x: Parts, exposures: Parts, skips: bool
    ) -> None:
        self.kind, self._shards, self.design, self.skips_negative = kind, shards, design, skips
        self.parts = shards.batches.map(partial(_data, kind, design, skips), x, exposures)
        self.has_exposure = self.parts.sample.has_exposure
        found = shards.per_series(self.parts.each(_summary, label="summary"))
        self.lengths, self._summary = found[0].astype(np.int64), Summary(*found[1:])

    def summary(self) -> Summary:
        return self._summary

    def sample(self, numbers: np.ndarray, units: np.ndarray) -> Series:
        parts = self.parts.map(_paired, self._shards.own(units.__getitem__))
        return _joined(self._shards.fetched(_chosen, parts, numbers))

    def map(
        self, function: Callable[..., Any], arrays: Sequence[np.ndarray], advance: Callable[[], Any]
    ) -> list[tuple[Any, Any]]:
        rows = self._shards.own(lambda numbers: [array[numbers] for array in arrays])
        found = self.parts.each(partial(_mapped, function), rows, label="modes")
        advance()
        pairs = zip(self._shards.numbers, found, strict=True)
        return [(numbers[block], result) for numbers, part in pairs for block, result in part]


def _data(kind: int, design: Design, skips: bool, batch: Batch, x: Any, exposure: Any) -> Data:
    return Data(kind, design.recentred(batch, x), exposure_of(batch, kind, exposure), skips)


def _summary(data: Data) -> np.ndarray:
    return np.array([data.lengths, *data.summary()])


def _paired(data: Data, units: np.ndarray) -> dict[str, Any]:
    return {"data": data, "units": units}


def _chosen(part: dict[str, Any], places: np.ndarray) -> list[Series]:
    return [_unshared(part["data"].series(slice(i, i + 1), part["units"])) for i in places]


def _unshared(series: Series) -> Series:
    """Parts differ in which covariates their series share, so here one series shares none."""
    columns, layout = series.columns, series.columns.layout.copy()
    shared = columns.shared[:, columns.first[0] :][:, : len(series.values)]
    own = np.concatenate([shared, columns.own[::-1]])[layout[:, SOURCE]]
    layout[:, SOURCE] = -1 - np.arange(len(layout))
    none = np.empty((0, len(columns.waves)))
    return series._replace(columns=columns._replace(shared=none, own=own, layout=layout))


def _joined(parts: Sequence[Series]) -> Series:
    values, exposure, columns = zip(*parts, strict=True)
    lengths = np.concatenate([np.diff(part.offsets) for part in columns])
    by_series = {
        name: np.concatenate([getattr(part, name) for part in columns])
        for name in ("first", "centres", "scales")
    }
    own = np.concatenate([part.own for part in columns], axis=1)
    whole = columns[0]._replace(offsets=np.append(0, lengths.cumsum()), own=own, **by_series)
    return Series(np.concatenate(values), np.concatenate(exposure), whole)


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
    skips_negative: bool = False,
    **options: Any,
) -> Lazy:
    shards = y if isinstance(y, Shards) else Shards.of(y, axis)
    request = request_of(shards.form, family, **shards.by_label(options))
    shards.dated.refuse_ties()
    effects = design_for(shards.dated, period, shards.batches, shards.x(x))
    data = _Data(
        request.specification.kind, shards, *effects, shards.exposure(exposure), skips_negative
    )
    return Lazy(_fits(data, shards, request, progress).shared("fit"), shards.layout)


def _fits(data: _Data, shards: Shards, request: Request, progress: bool | None) -> Parts:
    setting, members, newcomers, figures = estimate(data, request, progress)
    own = shards.own(members.taken), shards.own(lambda at: {k: x[at] for k, x in figures.items()})
    return data.parts.map(partial(_fit, setting, newcomers), *own)


def _fit(setting: Any, newcomers: Any, data: Data, members: Any, figures: Any) -> PooledFit[Any]:
    return PooledFit.of(setting, members, newcomers, figures, data)


def fit_chosen(y: Any, progress: bool | None, axis: Any, options: dict[str, Any]) -> Lazy:
    shards = Shards.of(y, axis)
    of_part = partial(survey, period=choice.shortest_period(shards.dated, options))
    found = Survey(*shards.per_series(shards.batches.each(of_part, label="survey")))
    plan = choice.choose(
        shards.dated, options, found, partial(shards.fetched, latest, shards.batches)
    )
    ((kind, own), *others), x = plan.options.items(), options.get("x")
    if others:
        return _fit_mixed(shards, plan, x, progress)
    fit: Any
    if kind == ETS:
        fit = ets.fit(y, x=x, axis=axis, progress=progress, **own)
    else:
        fit = fit_pooled(shards, kind, progress, x=x, **own)
    return Lazy(fit.parts.map(_noted, shards.own(plan.reasons.__getitem__)), fit.layout)


def _noted(fit: Fit[Any], reasons: np.ndarray) -> Fit[Any]:
    return note_choice(copy.copy(fit), reasons)


def _fit_mixed(shards: Shards, plan: choice.Plan, x: Any, progress: bool | None) -> Lazy:
    """As in memory. Every part has a fit of each kind, if only of no series."""
    shards.dated.refuse_ties()
    x, fits = shards.x(x), list[Parts]()
    for kind, options in plan.options.items():
        own = dict(options)
        some, subsets = _of_series(shards, chosen := plan.kinds == kind)
        asked = EtsRequest(shards.dated, **own) if kind == ETS else None
        waves, rings = (asked.waves, asked.periods) if asked else (own.pop("period"), ())
        design, x = design_for(shards.dated, waves, shards.batches, x, rings)
        known = subsets.map(partial(_x, design), x)
        if asked:
            fits.append(some.batches.map(partial(_fit_ets, asked, design), known))
        else:
            skips = own.pop("skips_negative")
            request = request_of(shards.form, kind, **shards.by_label(own))
            data = _Data(
                request.specification.kind, some, design, known, shards.exposure(None), skips
            )
            fits.append(_fits(data, some, request.taken(np.flatnonzero(chosen)), progress))
    kinds, reasons = (shards.own(column.__getitem__) for column in (plan.kinds, plan.reasons))
    mixed = shards.batches.map(partial(_mixed, list(plan.options)), kinds, reasons, *fits)
    return Lazy(mixed.shared("fit"), shards.layout)


def _of_series(shards: Shards, chosen: np.ndarray) -> tuple[Shards, Parts]:
    """The shards of the series that are marked, and each part's `Subset`."""
    subsets = shards.batches.map(Subset, shards.own(lambda at: np.flatnonzero(chosen[at])))
    some, ranks = copy.copy(shards), chosen.cumsum() - 1
    some.batches = subsets.map(attrgetter("batch"))
    some.numbers = [ranks[at[chosen[at]]] for at in shards.numbers]
    return some, subsets


def _x(design: Design, subset: Subset, x: Any) -> Any:
    return subset.x(design.read_x(x, subset.whole))


def _fit_ets(request: EtsRequest, design: Design, batch: Batch, x: Any) -> Fit[Any]:
    return fit_request(batch, request, x, False, design)


def _mixed(names: list[str], batch: Batch, kinds: Any, reasons: Any, *fits: Any) -> MixedFit[Any]:
    return MixedFit.of(batch, kinds, reasons, dict(zip(names, fits, strict=True)))
