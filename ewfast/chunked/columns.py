"""How the results of an array's pieces make up the whole, and how later calls reach the pieces."""

from functools import partial
from operator import attrgetter, itemgetter
from typing import Any

import dask.array as da
import numpy as np

from ..data import Aligned, unwrap
from ..data.clock import read_times
from ..ets.matching import in_seasons, spacing_of
from ..ets.result import EtsFit
from ..fitting.result import FamilyFit
from ..model.model import Model
from ..results.fit import Fit, design_of, form_of, regrouped
from ..results.forecast import MOST_STEPS
from ..support import checks
from ..support.errors import BadArgument
from ..support.libraries import is_chunked
from ..support.types import Arrays
from .covariates import for_pieces
from .forms import unwrap_lazily
from .graph import Chunks, Parts, leaves, mapped
from .lazy import Lazy, method, needs_memory
from .pieces import Piece, Share
from .tiling import Tiling, same_series

_PER_STEP = "exposure", "weights", "times", "future_exposure", "future_times"


class Columns:
    """The `Layout` of an array. A fit has one part for each column of pieces."""

    def __init__(self, batch: Any, chunks: Chunks, lead: int = 0) -> None:
        self.batch, self.chunks, self._lead = batch, chunks, lead

    def read(self, lazy: Lazy, name: str) -> Any:
        if lazy.fit is not None:
            return getattr(self._model(lazy.fit), name)
        if name == "paths":  # their axis is last while the chunks are joined
            return da.moveaxis(lazy.parts.map(_paths).arrays(self.chunks, name), -1, 0)
        return self._joined(lazy.parts.map(attrgetter(name)), name)

    def _joined(self, parts: Parts, name: str) -> Any:
        share = next(leaves(parts.sample), None)
        if not any(isinstance(leaf, Share) for leaf in leaves(parts.sample)):
            return parts.sample  # it is the same for all pieces
        per_step = isinstance(share, Share) and share.per_step
        if not per_step:
            parts = parts.take(slice(-int(np.prod([len(x) for x in self.chunks[1:]])), None))
        values = parts.map(_values)
        if name == "to_frame":
            return values.map(itemgetter(0)).frame()
        arrays = iter(values.arrays(self.chunks[not per_step :], name))

        def whole(leaf: Any) -> Any:
            if not isinstance(leaf, Share):
                return leaf
            batch = self.batch if leaf.has_components else self.batch.replaced(components=None)
            return (batch.wrap if per_step else batch.wrap_series)(next(arrays))

        return mapped(whole, parts.sample)

    def _model(self, fit: Lazy) -> Model:
        """The fit's model, with Dask arrays for the parameters that differ by series."""
        own = fit.parts.map(_own_columns).arrays(self.chunks[1:], "parameters")
        return Model.of(fit.parts.sample.model.parameters.with_columns(own, self.batch))

    def call(self, lazy: Lazy, name: str, arguments: Arrays) -> Any:
        if lazy.fit is not None:
            if not is_chunked(arguments.get("y")):
                needs_memory()
            return getattr(self._model(lazy.fit), name)(**arguments)
        sample = lazy.parts.sample
        if not isinstance(sample, Fit) or name == "to_frame":
            tiling = Tiling(self.batch, self.chunks, self._lead)
            if "y" in arguments:
                arguments["y"] = self._like_y(arguments["y"], takes_vectors(sample))
            return self._joined(on_pieces(lazy.parts, name, arguments, tiling), name)
        if name == "forecast":
            return self.forecast(lazy.parts, arguments)
        batch = unwrap_lazily(
            arguments.pop("y"), arguments.pop("axis", None), takes_vectors(sample)
        )
        if not same_series(self.batch, batch):
            raise ValueError("y must have the series of the fit, in order; or compute() the fit")
        batch = batch.with_components(self.batch.components) if self.batch.components else batch
        design = design_of(sample)
        if isinstance(sample, EtsFit):
            spacing = spacing_of(sample.periods, design and design.seasons)
            batch = in_seasons(batch, spacing, self.batch)
        tiling = Tiling(batch, ((batch.grid.n_steps,), *self.chunks[1:]))
        parts = on_pieces(lazy.parts, name, arguments, tiling, y=tiling.filled())
        if not isinstance(parts.sample, Fit):
            return Lazy(parts, Columns(batch, tiling.chunks))
        form = batch.as_past(self.batch if name == "update" else None, batch.labels)
        return Lazy(parts.shared("fit"), Columns(form, tiling.chunks))

    def forecast(self, parts: Parts, arguments: Arrays) -> Lazy:
        """Of parts that each know the state at the end of a column."""
        horizon = checks.whole(arguments.get("horizon", 1), "horizon", 1, MOST_STEPS)
        future = self.batch.future(horizon, arguments.get("future_times"))
        if design := design_of(parts.sample):
            future = design.future(self.batch, horizon)
        tiling = Tiling(future, ((horizon,), *self.chunks[1:]))
        forecasts = on_pieces(parts, "forecast", arguments, tiling).shared("forecast")
        return Lazy(forecasts, Columns(future, tiling.chunks))

    def _like_y(self, value: Any, vector: bool) -> Any:
        """See `Observations.like_y`."""
        batch = self.batch
        if not vector:
            return Aligned(batch.per_step(value, "y"))
        if len(np.shape(value)) <= 1:
            return value
        axis = batch.dims[0] if hasattr(value, "dims") and batch.library else batch.axis
        other = (unwrap_lazily if is_chunked(value) else unwrap)(value, axis, True)
        if is_chunked(value) and not same_series(batch, other):
            raise ValueError("y must have the series of the data, in the same order")
        values = batch.matched(other.replaced(labels=None) if is_chunked(value) else other, "y")
        if values.shape != batch.values.shape:
            raise ValueError(f"y has shape {values.shape}, unlike the data")
        return Aligned(values)

    def gather(self, fits: list[Fit[Any]]) -> Fit[Any]:
        order = np.argsort(np.concatenate([form_of(fit).numbers() for fit in fits]))
        return regrouped(fits, order, self.batch.in_memory())


def takes_vectors(result: Any) -> bool:
    family = getattr(result.model if isinstance(result, FamilyFit) else result, "family", None)
    return family is not None and family.is_vector


def on_pieces(parts: Any, name: str, arguments: Arrays, tiling: Tiling, **own: Parts) -> Parts:
    """Call a method of each part. An argument that has a value per step is cut into pieces."""
    common = dict(arguments)
    for key, value in arguments.items():
        if key == "x" and (design := design_of(parts.sample)) is not None:
            own[key] = for_pieces(common.pop(key), tiling, design)
        elif key == "future_times" and np.ndim(value) == 1:  # shared, and they date the steps
            common[key] = value.compute() if is_chunked(value) else value
        elif isinstance(value, Aligned) or (key in _PER_STEP and value is not None):
            role = "times" if key.endswith("times") else key
            array = tiling.batch.per_step(common.pop(key), role)
            if not is_chunked(array):
                array = read_times(array) if role == "times" else checks.real_array(array, key)
            cut = tiling.per_step(array)
            if tiling.batch.ahead:  # the sample of a forecast has all its steps
                cut.sample = np.asarray(array[:, *(slice(1),) * (array.ndim - 1)])
            own[key] = cut.map(Aligned)
    if not own:
        return parts.map(method(name, common))
    return parts.map(partial(_placed, method(name, common)), tiling.named(own), tiling.pieces())


def _placed(function: Any, owner: Any, own: Arrays, piece: Piece) -> Any:
    """A check that gives an index into an array knows only the piece's part of it."""
    try:
        return function(owner, own)
    except BadArgument as error:
        if not error.fields["index"]:
            raise
        template, corner = error.template + " of the chunk that starts at {corner}", piece.corner
        raise BadArgument(template, **error.fields, corner=corner[piece.ahead :]) from None


def _paths(forecast: Any) -> np.ndarray:
    return np.moveaxis(forecast.paths, 0, -1)


def _values(result: Any) -> list[Any]:
    return [leaf.value for leaf in leaves(result) if isinstance(leaf, Share)]


def _own_columns(fit: Any) -> Arrays:
    shape, columns = form_of(fit).grid.shape, fit.model.parameters.columns
    own = {
        name: x for name, x in columns.items() if x.ndim > 1 or (not shape and name in fit.stderr)
    }
    return {name: np.broadcast_to(x, (*shape, x.shape[-1])) for name, x in own.items()}
