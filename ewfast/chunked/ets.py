"""`ets.fit` on a Dask array. Each task has whole series."""

import copy
from collections.abc import Callable
from functools import partial
from operator import attrgetter, methodcaller
from typing import Any

import numpy as np

from ewfast_kernels.ets.forward import Mixtures

from ..data import Batch
from ..ets.fitting import fit_request
from ..ets.request import Request
from ..ets.result import Fit
from ..results.table import Table
from ..support import checks
from .estimate import LazyScore
from .forecast import LazyForecast
from .forms import LazyBatch, unwrap_lazily
from .graph import Chunks, Parts, mapped
from .pieces import Piece
from .pooling import refuse_progress
from .tiling import Tiling, same_series, whole_series

_PER_SERIES = "model", "status", "params", "sigma", "loglik", "n_scored", "n_parameters"
_CRITERIA = "aic", "aicc", "bic"
_PER_STEP = "fitted", "residuals", "standardized", "level", "trend", "season", "seasons"


def _filled(piece: Piece, values: np.ndarray) -> Piece:
    return piece.replaced(values=checks.real_array(values, "y"))


def _pieces(batch: Batch, tiling: Tiling) -> Parts:
    return tiling.pieces().map(_filled, tiling.per_step(batch.values))


def _without_data(fit: Fit) -> Fit:
    fit._history = None
    return fit


def _fit(piece: Piece, request: Request) -> Fit:
    return _without_data(fit_request(piece, request, False))


def _request_for(request: Request, piece: Piece) -> Request:
    own = copy.copy(request)
    own.fixed = request.fixed.of_series(piece.numbers())
    return own


def fit_ets(y: Any, settings: Any, fixed: dict[str, Any], progress: Any, axis: Any) -> "LazyETS":
    refuse_progress(progress)
    batch = unwrap_lazily(y, axis, False)
    request = Request(batch, *settings, fixed)  # type: ignore[call-arg]
    tiling = Tiling(batch, whole_series(batch))
    forms = tiling.pieces()
    own = [_request_for(request, piece) for piece in (*forms.nodes, forms.sample)]
    fits = _pieces(batch, tiling).map(_fit, Parts({}, own[:-1], own[-1]))
    return LazyETS(fits.shared("ets"), batch.as_past(None, batch.labels), tiling.series_chunks)


def _on_data(name: str, options: Any, pick: Callable[[Any], Any], fit: Fit, piece: Piece) -> Any:
    if not piece.grid.n_steps:  # as in the sample, whose calendar has nothing to continue
        piece = piece.replaced(calendar=None)
    return pick(getattr(fit, name)(piece, **options))


def joined_fits(fits: list[Fit], order: Any, form: Batch) -> Fit:
    """One fit of the series of all these, taken in this order."""

    def joined(*arrays: np.ndarray) -> np.ndarray:
        return np.concatenate(arrays)[order]

    start, end = (
        Mixtures(*map(joined, *map(attrgetter(name), fits))) for name in ("_start", "_end")
    )
    facts = {name: joined(*(fit._facts[name] for fit in fits)) for name in fits[0]._facts}
    return Fit(fits[0].periods, fits[0]._needs_positive, start, facts, form, end)


class LazyComponents:
    """`ets.Components` whose results are lazy."""

    def __init__(self, batch: Batch, chunks: Chunks, components: Callable[..., Parts]) -> None:
        self._batch, self._chunks, self._components = batch, chunks, components

    def __getattr__(self, name: str) -> Any:
        if name not in _PER_STEP:
            raise AttributeError(f"components have no attribute {name!r}")
        arrays = self._components(attrgetter(name)).arrays(self._chunks, name)
        return mapped(self._batch.wrap, arrays)

    def to_frame(self) -> Any:
        return self._components(methodcaller("to_frame")).frame()


class LazyETS:
    """An `ets.Fit` whose results are lazy. `compute` gives the usual one."""

    def __init__(self, fits: Parts, form: LazyBatch, chunks: Chunks) -> None:
        self._fits, self._form, self._chunks = fits, form, chunks
        self.periods = fits.sample.periods

    def __repr__(self) -> str:
        return f"<Fit of ETS to series of shape {self._form.grid.shape}, not yet computed>"

    def __getattr__(self, name: str) -> Any:
        if name in _PER_SERIES + _CRITERIA:
            arrays = self._fits.map(attrgetter(name)).arrays(self._chunks, name)
            return mapped(self._form.wrap_series, arrays)
        remedy = " while it is lazy; call compute() first" if hasattr(Fit, name) else ""
        raise AttributeError(f"the fit has no attribute {name!r}{remedy}")

    def persist(self, **options: Any) -> "LazyETS":
        """The same fit, computed once and kept on the workers."""
        return LazyETS(self._fits.persist("ets", **options), self._form, self._chunks)

    def compute(self, **options: Any) -> Fit:
        """The usual fit, in memory. The options are those of `dask.compute`."""
        fits = self._fits.compute("ets", **options)
        order = np.argsort(np.concatenate([fit._form.numbers() for fit in fits]))
        return joined_fits(fits, order, self._form.in_memory())

    def summary(self) -> Table:
        """It computes the fit."""
        return self.compute().summary()

    def to_frame(self) -> Any:
        """A Dask DataFrame with a partition for each chunk of series."""
        return self._fits.map(methodcaller("to_frame")).frame()

    def forecast(self, horizon: int = 1, **options: Any) -> LazyForecast:
        forecasts = self._fits.map(methodcaller("forecast", horizon, **options))
        return LazyForecast(self._form.future(horizon), forecasts, self._chunks)

    def _on(self, name: str, y: Any, axis: Any, **options: Any) -> tuple[Any, Chunks, Any]:
        """The batch, its chunks, and a function that gives what it picks of each column's call."""
        batch = unwrap_lazily(y, axis, False)
        if not same_series(self._form, batch):
            raise ValueError("y must have the series of the fit, in order; or compute() the fit")
        tiling = Tiling(batch, ((batch.grid.n_steps,), *self._chunks))
        pieces = _pieces(batch, tiling)

        def results(pick: Callable[[Any], Any]) -> Parts:
            return self._fits.map(partial(_on_data, name, options, pick), pieces)

        return batch, tiling.chunks, results

    def filter(self, y: Any, *, follows: bool = False, axis: Any = None) -> LazyComponents:
        return LazyComponents(*self._on("filter", y, axis, follows=follows))

    def score(
        self, y: Any, *, start: int = 0, follows: bool = False, axis: Any = None
    ) -> LazyScore:
        return LazyScore(*self._on("score", y, axis, start=start, follows=follows))

    def apply(self, y: Any, *, axis: Any = None) -> "LazyETS":
        batch, _, fits = self._on("apply", y, axis)
        form = batch.as_past(None, batch.labels)
        return LazyETS(fits(_without_data).shared("ets"), form, self._chunks)

    def update(self, y: Any, *, axis: Any = None) -> "LazyETS":
        batch, _, fits = self._on("update", y, axis)
        form = batch.as_past(self._form, batch.labels)
        return LazyETS(fits(_without_data).shared("ets"), form, self._chunks)
