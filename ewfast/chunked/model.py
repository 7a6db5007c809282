"""A model's calls on Dask arrays. Its own parameters may be lazy too, if they come from a fit."""

from functools import partial
from typing import Any, NoReturn, Self

import dask
import numpy as np

from ewfast_kernels.recursion import DATA_WEIGHT, DISCOUNT
from ewfast_kernels.stages.filter import far_predictor_stage, filter_stage, predictor_stage
from ewfast_kernels.stages.smooth import smoother_stage

from ..core.observations import Arrays
from ..data import Aligned, Batch
from ..data.clock import Clock
from ..families import Family
from ..model.model import Model
from ..model.stream import Stream, _uses
from ..results.forecast import MOST_STEPS, Forecast, ForecastOptions
from ..support import checks
from . import is_chunked
from .estimate import LazyEstimate, LazyScore
from .forecast import LazyForecast
from .graph import mapped
from .pieces import Piece, with_law, without_series
from .sweeps import Sweep
from .tiling import LazyData, Tiling


def _forecast(
    past: tuple[Family, Clock | None, frozenset[str]],
    options: dict[str, Any],
    piece: Piece,
    carry: Arrays,
    operands: Arrays,
    ahead: Arrays,
) -> Forecast:
    """Of a stream that has consumed a column. `past` has what is the same for all columns."""
    (family, clock, uses), law = past, operands["law"]
    family = with_law(family, law)
    parameters = law[..., DISCOUNT], law[..., DATA_WEIGHT], operands.get("anchor")
    stream = Stream(Model._unchecked(family, *parameters, None))
    stream._family, stream._clock, stream._uses = family, clock, uses
    stream._batch, stream._state = piece.replaced(calendar=None), carry["state"]
    given: Arrays = {name: Aligned(array) for name, array in ahead.items()}
    with piece.replaced(ahead=True).indexing():
        return stream.forecast(**options, **given)


class LazyModel(Model):
    """A `Model` for data that Dask holds. `compute` gives the usual one."""

    @classmethod
    def of(cls, model: Model) -> Self:
        lazy = cls.__new__(cls)
        vars(lazy).update(vars(model))
        return lazy

    def _assemble(self, family: Any, discount: Any, data_weight: Any, *others: Any) -> None:  # type: ignore[override]
        """As `Model` does, but without reading the parameters, which a fit has made."""
        self._family, self._discount, self._data_weight = family, discount, data_weight
        self._anchor, self._time_unit, labels, self._components = others
        columns = {"discount": discount, "data_weight": data_weight, **family.constants}
        self._parameters = {name: column[..., None] for name, column in columns.items()}
        law = np.concatenate(np.broadcast_arrays(*self._parameters.values()), axis=-1)
        self._arrays = {"law": law}
        if self._anchor is not None:
            self._parameters["anchor"] = self._arrays["anchor"] = self._anchor
        self._shape = np.broadcast_shapes(*(x.shape[:-1] for x in self._parameters.values()))
        self._labels = labels if self._shape else None

    def _parts(self) -> tuple[Any, ...]:
        return dict(self._family.constants), self._discount, self._data_weight, self._anchor

    def _computed(self, parts: Any) -> Model:
        constants, *parameters = mapped(lambda x: x if x is None else np.asarray(x), parts)
        labels = self._labels, self._components
        family = self._family.with_constants(constants)
        return Model._unchecked(family, *parameters, self._time_unit, *labels)

    def compute(self, **options: Any) -> Model:
        """The model in memory. The options are those of `dask.compute`."""
        return self._computed(dask.compute(*self._parts(), **options))

    def _in_memory(self, *_: Any, **__: Any) -> NoReturn:
        raise TypeError("this needs the model in memory; call compute() on it, or on its fit")

    stream = simulate = outliers = to_frame = _to_record = _observe = _in_memory

    def __repr__(self) -> str:
        return f"<Model of {self._family.name}, series of shape {self._shape}, not yet computed>"

    def _by_label(self, labels: Any, batch: Batch) -> Arrays:
        assert batch.labels is not None
        if self._shape == batch.grid.shape and labels.keys == batch.labels.keys:
            return self._arrays
        if len(batch.grid.shape) > 1 and any(map(is_chunked, self._arrays.values())):
            self._in_memory()
        return super()._by_label(labels, batch)

    def _sweep(self, y: Any, options: Any, steps: int = 1) -> Sweep:
        if not is_chunked(y):
            self._in_memory()
        data = LazyData(y, self._family, self._time_unit, self._components, **options)
        lead = min(checks.whole(steps, "steps", 1) - 1, data.batch.grid.n_steps)
        return Sweep(data, self._operands(data.batch), lead)

    def filter(self, y: Any, **options: Any) -> LazyEstimate:  # type: ignore[override]
        return LazyEstimate(self._sweep(y, options), filter_stage)

    def predict(self, y: Any, steps: int = 1, **options: Any) -> LazyEstimate:  # type: ignore[override]
        sweep = self._sweep(y, options, steps)
        return LazyEstimate(sweep, far_predictor_stage if sweep.tiling.lead else predictor_stage)

    def smooth(self, y: Any, **options: Any) -> LazyEstimate:  # type: ignore[override]
        return LazyEstimate(self._sweep(y, options), smoother_stage)

    def score(  # type: ignore[override]
        self, y: Any, *, start: int = 0, integrated: bool = False, **options: Any
    ) -> LazyScore:
        return LazyScore.of(self._sweep(y, options), start, integrated)

    def forecast(self, y: Any, horizon: int = 1, **options: Any) -> LazyForecast:
        ahead = {
            name: options.pop(name) for name in ForecastOptions.__annotations__ & options.keys()
        }
        sweep = self._sweep(y, options)
        data, horizon = sweep.data, checks.whole(horizon, "horizon", 1, MOST_STEPS)
        given = {name: ahead.pop(f"future_{name}", None) for name in ("exposure", "times")}
        future = data.batch.future(horizon, given["times"])
        if not data.timed and future.calendar is not None:
            given["times"] = None  # they only date the steps
        tiling = Tiling(future, ((horizon,), *sweep.tiling.series_chunks))
        steps = {}
        for name, value in given.items():
            if value is not None:
                array = future.per_step(value, "times" if name == "times" else "future_exposure")
                steps[f"future_{name}"] = parts = tiling.per_step(array)
                parts.sample = np.asarray(array[:, *(slice(1),) * (array.ndim - 1)])
                if name == "exposure" and not is_chunked(array):
                    sizes = checks.real_array(array, "future_exposure")
                    data.family.read_sizes(sizes, "future_exposure")

        past = without_series(data.family), data.clock, _uses(data)
        forecasts = sweep.ends(sweep.tiling.pieces()).map(
            partial(_forecast, past, ahead | {"horizon": horizon}),
            sweep.ends(sweep.states(filter_stage)),
            sweep.ends(sweep.operands),
            tiling.named(steps),
        )
        return LazyForecast(future, forecasts, tiling.series_chunks)
