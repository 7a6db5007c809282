"""The model: a family and three parameters."""

import math
from collections.abc import Callable
from typing import Any, Self, Unpack

import numpy as np

from ewfast_kernels.stages.filter import far_predictor_stage, filter_stage, predictor_stage
from ewfast_kernels.stages.smooth import smoother_stage
from ewfast_kernels.traversal.stage import Grid, Stage

from .. import gpu
from ..chunked import dispatched
from ..core.observations import Arrays, DataOptions, Observations, observe
from ..core.per_series import LabelReader
from ..data import Batch, Labels
from ..data.clock import as_temporal
from ..families import Family, family_of
from ..results.estimate import Estimate
from ..results.forecast import Forecast, ForecastOptions
from ..results.score import Score, score_of
from ..support import checks
from .simulation import simulate
from .stream import Stream

_SAVED = "family", "discount", "data_weight", "anchor", "time_unit"
_SAVED_LABELS = "labels", "components"


def read_dynamics(discount: Any, halflife: Any, time_unit: Any) -> tuple[np.ndarray | None, Any]:
    """The checked discount, from whichever form is given, and the unit of time that it is per."""
    if discount is not None and halflife is not None:
        raise ValueError("give discount or halflife, not both")
    if time_unit is not None:
        duration = as_temporal(time_unit)
        unit = checks.floats(time_unit, "time_unit") if duration is None else duration
        if unit.ndim or unit.dtype.kind == "M" or not 0 < unit.astype(float) < np.inf:
            raise ValueError(f"time_unit must be one positive number or duration, not {time_unit}")
        time_unit = unit[()]
    if halflife is not None:
        duration = as_temporal(halflife)
        if duration is not None and duration.dtype.kind == "m":
            checks.require(duration.astype(np.int64) > 0, duration, "halflife", "positive")
            time_unit = duration.min() if time_unit is None else time_unit
            if not isinstance(time_unit, np.timedelta64):
                raise ValueError("halflife is a duration, so time_unit must be one too")
            halflife = duration / time_unit
        halflife = checks.floats(halflife, "halflife")
        shortest = halflife.min(initial=np.inf)
        if time_unit is None and 0 < shortest < np.inf and not 1e-3 <= shortest <= 1e10:
            # The discount per 1 would round to 0 or 1, as with times in nanoseconds.
            time_unit = np.float64(10) ** math.floor(math.log10(shortest))
            halflife = halflife / time_unit
        checks.require(halflife >= 1e-3, halflife, "halflife", "at least 0.001 units of time")
        discount = 0.5 ** (1 / halflife)
    if discount is not None:
        discount = checks.floats(discount, "discount")
        checks.require(
            (discount > 0) & (discount <= 1), discount, "discount", "above 0 and at most 1"
        )
    return discount, time_unit


class Model:
    """An exponentially weighted estimator for one family.

    Parameters
    ----------
    family
        A name such as ``"poisson"``, or a `Family` such as ``ew.NegativeBinomial(r=4)``.
    discount
        The weight kept per step, above 0 and at most 1.
    halflife
        In place of `discount`: the steps, the time or the duration in which a weight halves.
    data_weight
        The weight on the data, from 0 to 1. The rest goes to the anchor. By default it is 1.
    anchor
        The long-run mean of the family's statistic; see `Family.anchor`.
    time_unit
        With `times`, the stretch of time that `discount` is per. By default it is 1.

    Each of the first four is one value for all series, or an array with one per series. A
    pandas Series, a dict or a DataArray gives them by label, and they are matched by label.

    Every method that takes `y` also takes these keywords:

    axis
        The axis of time, 0 by default, or the name of an xarray dimension. The last axis of a
        vector family holds its components.
    exposure
        For counts, the size of each step, known in advance: trials, a population, a season.
    weights
        How many times each observation counts.
    times
        When each step happened, as numbers or dates. Discounting then follows elapsed time.
    device
        ``"cuda"`` runs an estimator or a score on a GPU, as does a `y` that lies on one.

    Examples
    --------
    >>> Model("poisson", discount=0.5).filter([9, np.nan, 0]).mean
    array([9. , 9. , 1.8])
    """

    def __init__(
        self,
        family: str | Family,
        *,
        discount: Any = None,
        halflife: Any = None,
        data_weight: Any = None,
        anchor: Any = None,
        time_unit: Any = None,
    ) -> None:
        family, reader = family_of(family), LabelReader()
        discount, halflife, data_weight, anchor = reader.parameters(
            family, discount, halflife, data_weight, anchor
        )
        discount, time_unit = read_dynamics(discount, halflife, time_unit)
        if discount is None:
            raise ValueError("give discount or halflife, or let ew.fit choose")
        if anchor is not None:
            if data_weight is None:
                raise ValueError("an anchor needs a data_weight; it gets the rest of the weight")
            family, anchor = family.read_anchor(anchor)
        data_weight = checks.probability(1 if data_weight is None else data_weight, "data_weight")
        if anchor is None and (data_weight < 1).any():
            raise ValueError("a data_weight below 1 needs an anchor; give one, or use ew.fit")
        labels = reader.labels, reader.components
        self._assemble(family, discount, data_weight, anchor, time_unit, *labels)

    @classmethod
    def _unchecked(cls, *parts: Any) -> Self:
        """For fitted parameters, where an empty series has NaN. See `_assemble`."""
        model = cls.__new__(cls)
        model._assemble(*parts)
        return model

    def _assemble(
        self,
        family: Family,
        discount: np.ndarray,
        data_weight: np.ndarray,
        anchor: np.ndarray | None,
        time_unit: Any,
        labels: Labels | None = None,
        components: Labels | None = None,
    ) -> None:
        """The anchor has a last axis of cells here."""
        self._family, self._discount, self._data_weight = family, discount, data_weight
        self._anchor, self._time_unit = anchor, time_unit
        columns = {"discount": discount, "data_weight": data_weight, **family.constants}
        self._parameters = {name: np.asarray(column)[..., None] for name, column in columns.items()}
        if anchor is not None:
            self._parameters["anchor"] = anchor
        shapes = {name: array.shape[:-1] for name, array in self._parameters.items()}
        try:
            self._shape = np.broadcast_shapes(*shapes.values())
        except ValueError:
            raise ValueError(
                f"the parameters are for different numbers of series: {shapes}"
            ) from None
        self._labels = labels if self._shape else None
        self._components = components
        if self._labels is not None and math.prod(self._shape) != len(self._labels):
            raise ValueError(f"the parameters are for different numbers of series: {shapes}")
        self._arrays = {"law": np.stack(np.broadcast_arrays(*columns.values()), axis=-1)}
        if anchor is not None:
            self._arrays["anchor"] = anchor

    @property
    def family(self) -> Family:
        return self._family

    @property
    def discount(self) -> Any:
        return self._shown(self._discount)

    @property
    def data_weight(self) -> Any:
        return self._shown(self._data_weight)

    @property
    def anchor(self) -> Any:
        if self._anchor is None:
            return None
        return self._shown(self._family.shown(self._anchor), self._anchor.shape[:-1])

    @property
    def labels(self) -> list[Any] | None:
        """The series that the parameters are for, in their order, if they have labels."""
        return None if self._labels is None else list(self._labels.keys)

    def _shown(self, array: np.ndarray, shape: tuple[int, ...] | None = None) -> Any:
        """A parameter with series of this shape, under its labels if they came from pandas."""
        labels, shape = self._labels, np.shape(array) if shape is None else shape
        if labels is None or labels.library != "pandas" or shape != (len(labels),):
            return array[()]
        from ..data.wide import labelled_series

        return labelled_series(self._form(), np.array(array))

    def _form(self) -> Batch:
        form = Batch(np.empty((0, *self._shape, 1)), Grid(0, self._shape))
        named = self._labels or self._components
        return form.replaced(
            labels=self._labels, components=self._components, library=named and named.library
        )

    def to_frame(self) -> Any:
        """A table of the parameters, with a row for each series."""
        columns = {
            name: np.broadcast_to(array, (*self._shape, array.shape[-1]))
            for name, array in self._parameters.items()
        }
        shown = {
            k: self._family.shown(x) if k == "anchor" else x[..., 0] for k, x in columns.items()
        }
        return self._form().series_table(shown)

    @property
    def time_unit(self) -> Any:
        return self._time_unit

    @property
    def halflife(self) -> Any:
        """In steps, or in units of `time_unit`."""
        with np.errstate(divide="ignore"):
            return self._shown(np.log(2) / abs(np.log(self._discount)))

    @property
    def persistence(self) -> Any:
        """The share of a forecast's distance from the anchor that is left after one more step."""
        discount, data_weight = self._discount, self._data_weight
        return self._shown(discount / (1 - data_weight + data_weight * discount))

    def __repr__(self) -> str:
        anchor = None if self._anchor is None else self._family.shown(self._anchor)
        parts = {"discount": self._discount, "data_weight": self._data_weight, "anchor": anchor}
        parts |= {"time_unit": self._time_unit, "labels": self._labels}  # type: ignore[dict-item]
        with np.printoptions(threshold=6, precision=5):
            shown = [f"{name}={part}" for name, part in parts.items() if part is not None]
        return f"Model({', '.join([repr(self._family), *shown])})"

    @dispatched
    def filter(self, y: Any, *, out: Any = None, **options: Unpack[DataOptions]) -> Estimate:
        """Estimate each step from the data up to and including it.

        `out` receives `moments` or, for a family with a free variance, the means and then the
        (co)variances. If the call raises, `out` may be partly written.
        """
        return self._estimate(filter_stage, self._observe(y, options, out is None), out)

    @dispatched
    def predict(
        self, y: Any, steps: int = 1, *, out: Any = None, **options: Unpack[DataOptions]
    ) -> Estimate:
        """Estimate each step from the data that end `steps` rows before it."""
        data = self._observe(y, options, out is None)
        lead = min(checks.whole(steps, "steps", 1) - 1, data.batch.grid.n_steps)
        if lead:
            return self._estimate(far_predictor_stage, data, out, {"lead": lead})
        return self._estimate(predictor_stage, data, out)

    @dispatched
    def smooth(self, y: Any, *, out: Any = None, **options: Unpack[DataOptions]) -> Estimate:
        """Estimate each step from all the data, earlier and later."""
        return self._estimate(smoother_stage, self._observe(y, options, out is None), out)

    @dispatched
    def score(
        self, y: Any, *, start: int = 0, integrated: bool = False, **options: Unpack[DataOptions]
    ) -> Score:
        """The one-step predictive log-likelihood of the steps from `start` on.

        Earlier steps only warm the filter up. A negative `start` counts from the end. With
        `integrated`, the density is averaged over the uncertainty of the estimate.
        """
        data = self._observe(y, options)
        return score_of(data, self._operands(data.batch), start, integrated)

    @dispatched
    def forecast(self, y: Any, horizon: int = 1, **options: Any) -> Forecast:
        """The law of the `horizon` steps after `y`. For the options, see `Stream.forecast`."""
        ahead: Any = {
            name: options.pop(name) for name in ForecastOptions.__annotations__ & options.keys()
        }
        stream = self.stream()
        history = stream._consume(y, options)
        forecast = stream.forecast(horizon, **ahead)
        forecast._history = history
        return forecast

    def simulate(
        self,
        n_steps: int,
        n_series: int | None = None,
        *,
        seed: int | None = None,
        exposure: Any = None,
        times: Any = None,
        device: str | None = None,
    ) -> Any:
        """Draw paths from the model, starting at its anchor, with time on the first axis.

        Series i depends only on `seed` and i. Without `n_series` there is one path for each
        series that the parameters are given for. `exposure` also gives a multinomial's totals.
        """
        return simulate(self, n_steps, n_series, seed, exposure, times, on_gpu=gpu.wanted(device))

    def outliers(self, y: Any, **options: Any) -> Any:
        """Find, classify and remove outliers. For the options, see `outliers.find_outliers`."""
        from ..methods.outliers import find_outliers

        return find_outliers(self, y, **options)

    def stream(self) -> Stream:
        """A filter that takes the data chunk by chunk."""
        return Stream(self)

    def _observe(self, y: Any, options: Any, in_place: bool = False) -> Observations:
        return observe(y, self._family, self._time_unit, self._components, in_place, **options)

    def _operands(self, batch: Batch) -> Arrays:
        """The law and the anchor, matched to the series of `batch`."""
        if self._labels is not None and batch.labels is not None:
            return self._by_label(self._labels, batch)
        if self._shape:
            for name, array in self._parameters.items():
                batch.per_series(array, name)
        return self._arrays

    def _by_label(self, labels: Labels, batch: Batch) -> Arrays:
        assert batch.labels is not None
        found = labels.find(batch.labels).reshape(batch.grid.shape)
        if (found < 0).any():
            raise ValueError(
                f"the model has no parameters for series {batch.labels.keys[found.argmin()]!r}, "
                f"only for {labels}; give it some, or fit with pool='all'"
            )
        matched = {}
        for name, array in self._arrays.items():
            if array.ndim > 1:
                rows = np.broadcast_to(array, (*self._shape, array.shape[-1]))
                array = rows.reshape(len(labels), array.shape[-1])[found]
            matched[name] = array
        return matched

    def _with_labels(self, batch: Batch) -> Self:
        """This model, whose parameters are in the order of the series of `batch`."""
        parts = [getattr(self, f"_{name}") for name in _SAVED]
        labels = batch.labels if self._shape == batch.grid.shape else None
        return self._unchecked(*parts, labels, batch.components)

    def _estimate(
        self, stage_for: Callable[..., Stage], data: Observations, out: Any, extra: Any = None
    ) -> Estimate:
        operands = self._operands(data.batch)
        kind = data.estimate_type or Estimate
        return kind(data, stage_for, operands | extra if extra else operands, out)

    def _to_record(self) -> dict[str, Any]:
        return {name: getattr(self, f"_{name}") for name in _SAVED + _SAVED_LABELS}

    @classmethod
    def _from_record(cls, record: dict[str, Any]) -> Self:
        return cls._unchecked(*(record[name] for name in _SAVED + _SAVED_LABELS))
