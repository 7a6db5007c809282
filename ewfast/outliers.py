"""Finding, classifying and removing outliers, after Chen and Liu (1993)."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any, Unpack

import numpy as np

from ewfast_kernels import threads
from ewfast_kernels.outliers import search
from ewfast_kernels.outliers.filters import KINDS
from ewfast_kernels.recursion import CONSTANTS, DATA_WEIGHT, DISCOUNT
from ewfast_kernels.stages.rows import SIZE

from . import checks
from .containers import Batch
from .families import Family, family_of
from .families.laws import special
from .fitting.fit import fit_request
from .fitting.problem import Status
from .fitting.request import Request
from .model import Model
from .observations import Arrays, DataOptions, Observations
from .rows import Rows

MOST_OUTLIERS = 1000
_REFITS = 3
# The variance of each family's statistic is a·mean + b·mean², or else constant.
_VARIANCES = {
    "bernoulli": (1, -1),
    "binomial": (1, -1),
    "exponential": (0, 1),
    "gaussian_mean": (0, 0),
    "gaussian_variance": (0, 2),
    "negative_binomial": (1, 0),  # b is 1/r, if that is known
    "pareto": (0, 1),
    "poisson": (1, 0),
}


class Outliers:
    """The outliers of every series. `len` counts them, and `to_frame` lists them.

    Attributes
    ----------
    series, position, kind, size, t_value
        One entry per outlier, in order of series (numbered in C order) and then position. A size
        is in the units of the family's statistic, per unit of exposure.
    cleaned
        `y` without them. The steps before a level shift are moved to the level after it, so that a
        forecast starts from where the series now is.
    model
        The model of `cleaned`.
    count, complete
        Per series: the number found, and whether the search ended before it reached its limit.
    """

    def __init__(self, batch: Batch, model: Model, found: "_Found") -> None:
        self._batch, self._cleaned, self.model = batch, found.cleaned, model
        table = found.table
        self.series, self.position = found.series, table[:, search.POSITION].astype(np.int64)
        self.kind = np.array(KINDS)[table[:, search.KIND].astype(np.intp)]
        self.size, self.t_value = table[:, search.EFFECT], table[:, search.T_VALUE]
        self.count, self.complete = map(batch.wrap_series, (found.count, found.complete))

    def __len__(self) -> int:
        return len(self.series)

    def __repr__(self) -> str:
        lines = [
            f"  {self._batch.describe(self.series[k], self.position[k])}: {self.kind[k]} of "
            f"{self.size[k]:.5g}, t = {self.t_value[k]:.2f}"
            for k in range(min(len(self), 10))
        ]
        return "\n".join([f"<Outliers: {len(self)} found>", *lines, *["  ..."] * (len(self) > 10)])

    @cached_property
    def cleaned(self) -> Any:
        return self._batch.wrap(self._cleaned[..., 0].astype(self._batch.dtype, copy=False))

    def to_frame(self) -> Any:
        """A row per outlier: its series, time, position, kind, size and t value."""
        batch = self._batch
        first = batch.first[self.series] if hasattr(batch, "first") else 0
        keys = {name: column[self.series] for name, column in batch.series_columns().items()}
        if batch.calendar is not None or batch.library in ("pandas", "xarray"):
            keys.update([batch.time_column(first + self.position)])
        names = "position", "kind", "size", "t_value"
        return batch.table(keys, {name: getattr(self, name) for name in names})


class _Found:
    """One search of every series, with the model's dynamics held fixed."""

    def __init__(self, data: Observations, operands: Arrays, threshold: Any, *options: Any) -> None:
        batch, family = data.batch, data.family
        self.cleaned = batch.values.astype(np.float64)
        results = [(np.empty((0, search.OUTLIER_WIDTH)), 0.0, True)] * math.prod(batch.grid.shape)
        for rows in Rows.blocks(data, operands["law"], 8):
            settings = _settings(rows, family, operands, threshold)
            statistic = np.full((1, rows.n_rows), np.nan)
            arguments = rows.offsets, rows.cells, settings, *options, family.name == "bernoulli"

            def scan(
                series: int, first: int = rows.first, given: Any = (*arguments, statistic[0])
            ) -> None:
                results[first + series] = search.find_outliers(series, *given)

            threads.for_each(scan, rows.n_series)
            values = _values_of(statistic, rows, data, operands["law"])
            rows.store(values, self.cleaned)
        tables, moves, complete = zip(*results, strict=True) if results else ((), (), ())
        shape = batch.grid.shape
        self.count = np.array([len(table) for table in tables], np.int64).reshape(shape)
        self.move, self.complete = np.reshape(moves, shape), np.array(complete, bool).reshape(shape)
        self.series = np.repeat(np.arange(len(tables)), self.count.ravel())
        table = np.concatenate([np.empty((0, search.OUTLIER_WIDTH)), *tables])
        self.table = table[
            np.lexsort((table[:, search.KIND], table[:, search.POSITION], self.series))
        ]


def _settings(rows: Rows, family: Family, operands: Arrays, threshold: Any) -> np.ndarray:
    law, (linear, square) = rows.per_series(operands["law"]), _VARIANCES[family.name]
    if threshold is None:  # about as many false alarms per series, whatever its length
        seen = np.diff(np.append(0, np.cumsum(rows.cells[SIZE] > 0))[rows.offsets])
        threshold = np.maximum(-special().ndtri(0.075 / np.maximum(seen, 1)), 3.0)
    if family.name == "negative_binomial":
        square = np.nan_to_num(1 / law[:, CONSTANTS])
    anchor = rows.per_series(operands.get("anchor", np.full(1, np.nan)))[:, 0]
    anchor[law[:, DATA_WEIGHT] == 1] = np.nan
    columns = rows.rates, law[:, DATA_WEIGHT], anchor, threshold, linear, square
    return np.column_stack(np.broadcast_arrays(*columns))


def _values_of(
    statistic: np.ndarray, rows: Rows, data: Observations, law: np.ndarray
) -> np.ndarray:
    """The observations that have this statistic or, where it is NaN, those of the data."""
    y = rows.per_step(data.batch.values)
    if data.family.name == "gaussian_variance":
        values = np.copysign(np.sqrt(statistic), y)
    elif data.family.name == "pareto":
        values = np.exp(statistic) * rows.per_step(data.batch.by_step(law[..., CONSTANTS:]))
    elif "exposure" in data.arrays:
        n = rows.per_step(data.arrays["exposure"])
        values = np.minimum(statistic, data.family.cell_range[1]) * n
    else:
        values = statistic
    return np.where(np.isnan(statistic), y, values)


def find_outliers(
    model: Model,
    y: Any,
    *,
    threshold: float | None = None,
    kinds: str | Sequence[str] = KINDS,
    decay: float = 0.7,
    max_outliers: int = 200,
    refit: bool = True,
    **options: Unpack[DataOptions],
) -> Outliers:
    """Find the outliers of every series, and estimate their sizes jointly with the model.

    Parameters
    ----------
    threshold
        The least |t| that counts. By default it grows with the length: 3.17 for 100 steps.
    kinds
        Any of ``"additive"``, ``"level_shift"``, ``"temporary_change"`` and ``"innovational"``.
    decay
        The share of a temporary change that is left after each row.
    max_outliers
        Per series. At most a quarter of a series is ever taken for outliers.
    refit
        Whether a series with outliers gets its dynamics fitted again, to the cleaned data. A
        `data_weight` of 0 stays, as does the lack of an anchor. The anchor is always estimated.
    """
    if model.family.name not in _VARIANCES:
        raise ValueError(
            f"outliers needs a family with a scalar statistic, not {model.family.name}; use one of "
            f"{', '.join(_VARIANCES)}"
        )
    kinds = [kinds] if isinstance(kinds, str) else list(kinds)
    for kind in kinds or [""]:
        checks.choice(kind, "each of kinds", KINDS)
    if threshold is not None:
        threshold = _number(threshold, "threshold", 0, math.inf)
    most = checks.whole(max_outliers, "max_outliers", 1, MOST_OUTLIERS)
    settings = threshold, np.isin(KINDS, kinds), _number(decay, "decay", 0, 1), most

    data = model._observe(y, options)
    operands = dict(model._operands(data.batch))
    found = _Found(data, operands, *settings)
    for _ in range(_REFITS if refit else 0):
        if not _refit(data, options, operands, found):
            break
        before, found = found, _Found(data, operands, *settings)
        places = [search.KIND, search.POSITION]
        if np.array_equal(before.table[:, places], found.table[:, places]):
            break
    return Outliers(data.batch, _model_of(model, data.batch, operands, found), found)


def _number(value: Any, name: str, low: float, high: float) -> float:
    array = checks.floats(value, name)
    if array.ndim or not low < array < high:
        raise ValueError(f"{name} must be one number above {low} and below {high}, not {value}")
    return float(array)


def _refit(data: Observations, options: Any, operands: Arrays, found: _Found) -> bool:
    """Fit the series that have outliers to their cleaned data. Returns whether dynamics changed."""
    law = np.broadcast_to(operands["law"], (*found.count.shape, operands["law"].shape[-1]))
    family = data.family if data.family.name == "pareto" else family_of(data.family.name)
    cleaned, unit = data.batch.replaced(values=found.cleaned), None
    if data.clock is not None:
        unit = 1 if data.clock.unit is None else data.clock.unit
    known, static = ~np.isnan(law), law[..., DATA_WEIGHT] == 0
    moving = (found.count > 0) & ~static
    groups = [(moving, None if "anchor" in operands else 1, known)]
    if family is not data.family and known[..., CONSTANTS:].any():  # a variance, or r
        constants = known & (np.arange(law.shape[-1]) >= CONSTANTS)
        groups.append(((found.count > 0) & static, 0, constants))
    for chosen, share, cells in groups:
        if chosen.any():
            request = Request.read(family, data_weight=share, time_unit=unit)
            fit = fit_request(cleaned, request, False, options)
            chosen = chosen & (fit._facts["status"] <= Status.BOUNDARY)
            fitted = fit.model._operands(cleaned)["law"]
            operands["law"] = law = np.where(chosen[..., None] & cells, fitted, law)
    return bool(moving.any())


def _model_of(model: Model, batch: Batch, operands: Arrays, found: _Found) -> Model:
    if not found.count.any():
        return model
    law, anchor, family = operands["law"], operands.get("anchor"), model.family
    if anchor is not None:
        anchor = np.clip(anchor + (found.move * (found.count > 0))[..., None], *family.cell_range)
    constants = {
        name: law[..., CONSTANTS + k]
        for k, (name, given) in enumerate(family.constants.items())
        if not np.isnan(given).all()
    }
    parts = law[..., DISCOUNT], law[..., DATA_WEIGHT], anchor, model.time_unit
    return Model._unchecked(family.with_constants(constants), *parts)._with_labels(batch)
