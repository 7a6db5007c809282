"""The public calls on a Dask array."""

import copy
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ewfast_kernels.stages.filter import carrying_stage

from ..core.observations import SMOOTH
from ..core.parameters import Parameters
from ..ets import fitting as ets
from ..ets.matching import in_seasons, spacing_of
from ..ets.request import Request as EtsRequest
from ..families import Family
from ..fitting.request import Request, Settings
from ..fitting.units import unit_for
from ..model.gaps import NO_ROWS, gap_lengths, recorded
from ..model.model import Model
from ..model.state import State, uses_of
from ..results.estimate import Estimate
from ..results.fit import Fit, form_of, regrouped
from ..results.score import score_of
from ..support.types import Arrays, DataOptions
from .columns import Columns, takes_vectors
from .covariates import design_for, for_pieces
from .family import PartRequest, fit_parts, refuse_progress
from .forms import unwrap_lazily
from .graph import Parts
from .lazy import Lazy
from .pieces import Piece, PieceData, without_series
from .sweeps import Sweep
from .tiling import LazyData, Tiling, same_series, whole_series


def run(owner: Model | Fit[Any], name: str, y: Any, arguments: Arrays) -> Any:
    """A verb of a model, which follows the chunks through time, or of a fit in memory."""
    if isinstance(owner, Fit):
        return getattr(_in_parts(owner, y, arguments.get("axis")), name)(y, **arguments)
    own = owner.parameters
    options = {key: arguments.pop(key) for key in arguments.keys() & DataOptions.__annotations__}
    data = LazyData(y, own.family, own.dynamics.time_unit, own.components, **options)
    lag = data.lag(arguments.pop("steps", 1)) if name == "predict" else SMOOTH * (name == "smooth")
    sweep = Sweep(data, own.operands(data.batch), max(lag - 1, 0))
    layout = Columns(data.batch, sweep.tiling.chunks, sweep.tiling.lead)
    if name == "forecast":
        return layout.forecast(_last_states(sweep, own), arguments)
    if name == "score":
        return Lazy(sweep.results(partial(score_of, **arguments)), layout)
    if arguments:
        raise TypeError(f"unexpected keyword argument {next(iter(arguments))!r}")
    lazy = Lazy(sweep.results(partial(_estimate, lag), lag == SMOOTH), layout)
    vars(lazy)["family"] = data.family  # that of a piece lacks the per-series constants
    return lazy


def _estimate(lag: int, data: Any, operands: Arrays) -> Estimate[Any]:
    return Estimate(data, lag, operands)


def _last_states(sweep: Sweep, parameters: Parameters) -> Parts:
    """Each column's `State`. What all columns share travels without any values per series."""
    data, ones = sweep.data, np.ones(())
    family, dynamics = without_series(data.family), parameters.dynamics
    light = Parameters(family, dynamics._replace(discount=ones, data_weight=ones), None)
    common = State(light, family, clock=data.clock, uses=uses_of(data))
    carries = sweep.run(_advance, (), "state")[1]
    ends = map(sweep.ends, (sweep.tiling.pieces(), carries, sweep.operands))
    return next(ends).map(partial(_state, common), *ends)


def _advance(data: PieceData, operands: Arrays) -> None:
    data.run(carrying_stage(data.family.kernel, data.timed), operands)
    lengths = gap_lengths(data.family, data.after["state"])
    data.after["gap_rows"] = recorded(data.before.get("gap_rows", NO_ROWS), data, lengths)


def _state(common: State, piece: Piece, carry: Arrays, operands: Arrays) -> State:
    own, form = common.parameters.with_operands(operands), piece.as_past(None, piece.labels)
    end = replace(common, cells=carry["state"], gap_rows=carry["gap_rows"])
    return replace(end, parameters=own, family=own.family, form=form)


def _in_parts(fit: Fit[Any], y: Any, axis: Any) -> Lazy:
    """A fit in memory as one in parts that suit `y`."""
    form = form_of(fit)
    batch = unwrap_lazily(y, axis, takes_vectors(fit))
    if not same_series(form, batch):
        raise ValueError("y must have the series of the fit, in order")
    batch = batch.with_components(form.components) if form.components else batch
    undated = batch.replaced(calendar=None).as_past(None, batch.labels)
    whole = undated.replaced(calendar=form.calendar)
    tiling = Tiling(whole, ((0,), *whole_series(batch)[1:]))
    pieces = tiling.pieces()
    *nodes, sample = (
        regrouped([fit], piece.numbers(), piece.as_past(None, piece.labels))
        for piece in (*pieces.nodes, pieces.sample)
    )
    return Lazy(Parts({}, nodes, sample), Columns(whole, tiling.chunks))


def _fitted(fits: Parts, tiling: Tiling) -> Lazy:
    return Lazy(fits, Columns(tiling.batch.as_past(None, tiling.batch.labels), tiling.chunks))


def fit_family(y: Any, family: Family, settings: Settings, progress: Any, **options: Any) -> Lazy:
    batch = unwrap_lazily(y, options.get("axis"), family.is_vector)
    request = settings.request(family, batch)
    data = LazyData(batch, request.family, unit_for(request), **options)
    request, batch = replace(request, family=data.family), data.batch
    tiling = Tiling(batch, whole_series(batch))
    given = {
        "discount": request.discount,
        "data_weight": request.data_weight,
        **request.family.constants,
    }
    fixed = {name: x[..., None] for name, x in given.items() if x is not None}
    fixed |= {} if request.anchor is None else {"anchor": request.anchor}
    own = {name: tiling.per_series(batch.per_series(x, name)) for name, x in fixed.items()}
    blank = dict.fromkeys(("discount", "data_weight", "anchor"))
    common = PartRequest.like(request, family=without_series(request.family), **blank)
    requests = tiling.named(own).map(partial(_request_for, common))
    moved = len(batch.values.chunks[0]) > 1
    return _fitted(fit_parts(tiling.data(data), requests, request, progress, moved), tiling)


def _request_for(common: Request, own: Arrays) -> Request:
    own = {name: x if name == "anchor" else x[..., 0] for name, x in own.items()}
    family = common.family.with_constants({name: own.pop(name) for name in common.family.constants})
    return replace(common, family=family, **own)


def fit_ets(y: Any, progress: Any = None, axis: Any = None, x: Any = None, **options: Any) -> Lazy:
    refuse_progress(progress)
    batch = unwrap_lazily(y, axis, False)
    request = EtsRequest(batch, **options)
    tiling = Tiling(
        in_seasons(batch, spacing_of(request.periods, request.waves)), whole_series(batch)
    )
    pieces = tiling.pieces()
    *own, sample = (_ets_request_for(request, piece) for piece in (*pieces.nodes, pieces.sample))
    filled, x = tiling.filled(), for_pieces(x, tiling)
    design, x = design_for(tiling.batch, request.waves, filled, x, request.periods)
    fit = partial(ets.fit_request, progress=False, design=design)
    fits = filled.map(fit, Parts({}, own, sample), x)
    return _fitted(fits.shared("ets"), tiling)


def _ets_request_for(request: EtsRequest, piece: Piece) -> EtsRequest:
    own = copy.copy(request)
    own.fixed = request.fixed.of_series(piece.numbers())
    return own
