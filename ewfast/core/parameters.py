"""A family with its dynamics and its anchor: all that the recursion needs besides the data."""

import math
from functools import cached_property
from typing import Any, Self

import numpy as np

from ewfast_kernels.recursion import CONSTANTS, DATA_WEIGHT, DISCOUNT
from ewfast_kernels.traversal.stage import Grid

from ..data import Batch, Labels
from ..data.form import load_tables
from ..families import Family
from ..support import checks
from ..support.errors import FIT, InputError
from ..support.text import as_keywords
from ..support.types import Arrays, DataOptions, PerSeriesResult
from .dynamics import Dynamics
from .observations import EXTRAS, Observations, observe, refuse_steady, start_at
from .per_series import LabelReader, matched


class Parameters:
    """The anchor has a last axis of cells. A fit gives NaN to a series that it knows nothing of.

    Among the `EXTRAS`, `steady_start` is there or not. The others are those of a fit's own verbs,
    which `fitting.calibration` describes.
    """

    def __init__(
        self,
        family: Family,
        dynamics: Dynamics,
        anchor: np.ndarray | None,
        labels: Labels | None = None,
        components: Labels | None = None,
        extras: Arrays | None = None,
    ) -> None:
        self.family, self.dynamics, self.anchor = family, dynamics, anchor
        scalars = {"discount": dynamics.discount, "data_weight": dynamics.data_weight}
        self.columns = {name: x[..., None] for name, x in {**scalars, **family.constants}.items()}
        if anchor is not None:
            self.columns["anchor"] = anchor
        self.columns |= extras or {}
        shapes = {name: array.shape[:-1] for name, array in self.columns.items()}
        try:
            self.shape = np.broadcast_shapes(*shapes.values())
            fits = labels is None or not self.shape or math.prod(self.shape) == len(labels)
        except ValueError:
            fits = False
        if not fits:
            raise ValueError(f"the parameters are for different numbers of series: {shapes}")
        self.labels, self.components = labels if self.shape else None, components

    @classmethod
    def read(
        cls,
        family: Family,
        discount: Any,
        halflife: Any,
        data_weight: Any,
        anchor: Any,
        time_unit: Any,
        steady_start: bool = False,
    ) -> Self:
        reader = LabelReader()
        *given, anchor = reader.parameters(family, discount, halflife, data_weight, anchor)
        dynamics = Dynamics.read(*given, time_unit)  # type: ignore[call-arg]
        if dynamics.discount is None:
            raise InputError("give {discount} or {halflife}, or let {fit} choose", fit=FIT)
        if anchor is not None:
            if data_weight is None:
                raise InputError("an anchor needs a {data_weight}; it gets the rest of the weight")
            family, anchor = family.read_anchor(anchor)
        if data_weight is None:
            dynamics = dynamics._replace(data_weight=np.ones(()))
        elif anchor is None and (dynamics.data_weight < 1).any():
            message = "a {data_weight} below 1 needs an anchor; give one, or use {fit}"
            raise InputError(message, fit=FIT)
        if checks.flag(steady_start, "steady_start"):
            refuse_steady(dynamics.time_unit is not None)
            if anchor is None:
                raise InputError("{steady_start} starts at the anchor, so it needs an {anchor}")
        extras = starting(steady_start)
        return cls(family, dynamics, anchor, reader.labels, reader.components, extras)

    @property
    def steady_start(self) -> bool:
        return "steady_start" in self.columns

    def with_columns(self, columns: Arrays, form: Batch | None = None) -> "Parameters":
        """With these in place of some of `columns`, for the series of `form`."""
        columns = self.columns | columns
        plain = {name: array[..., 0] for name, array in columns.items()}
        family = self.family.with_constants({name: plain[name] for name in self.family.constants})
        dynamics = Dynamics(plain["discount"], plain["data_weight"], self.dynamics.time_unit)
        changed = Parameters(
            family, dynamics, columns.get("anchor"), None, self.components, _extras(columns)
        )
        if form is not None and changed.shape and changed.shape == form.grid.shape:
            changed.labels = form.labels
        return changed

    def with_operands(self, operands: Arrays, form: Batch | None = None) -> "Parameters":
        """The reverse of `operands`. A constant that was not given stays so."""
        law, constants = operands["law"], self.family.constants
        places = {"discount": DISCOUNT, "data_weight": DATA_WEIGHT}
        given = enumerate(constants, CONSTANTS)
        places |= {name: k for k, name in given if not self.family.lacks(name)}
        columns = {name: law[..., k, None] for name, k in places.items()}
        columns |= {"anchor": operands["anchor"]} if "anchor" in operands else {}
        return self.with_columns(columns, form)

    # To the kernels

    def observe(self, y: Any, options: DataOptions, in_place: bool = False) -> Observations:
        unit = self.dynamics.time_unit
        return observe(y, self.family, unit, self.components, in_place, **options)

    def operands(self, batch: Batch) -> Arrays:
        """The law and the anchor, matched to the series of `batch`."""
        if self.shape:
            columns = matched(self.columns, self.labels, self.shape, batch)
            if columns is not self.columns:
                return _stacked(columns)
        return self._operands

    def first_state(self, operands: Arrays, data: Observations, width: int) -> np.ndarray:
        """The cells of a filter before any data: nothing, or the weight `start` at the anchor."""
        return start_at(data.batch.grid.zeros(width), operands)

    @cached_property
    def _operands(self) -> Arrays:
        return _stacked(self.columns)

    # To the user

    @cached_property
    def form(self) -> Batch:
        form = Batch(np.empty((0, *self.shape, 1)), Grid(0, self.shape))
        named = self.labels or self.components
        return form.replaced(
            labels=self.labels, components=self.components, library=named and named.library
        )

    def shown(self, array: np.ndarray, shape: tuple[int, ...] | None = None) -> PerSeriesResult:
        """A parameter with series of this shape, under its labels if they came from pandas."""
        labels, shape = self.labels, np.shape(array) if shape is None else shape
        if labels is None or labels.library != "pandas" or shape != (len(labels),):
            return array[()]
        array, cells = self.form.named_cells(np.array(array), 1)
        return load_tables().labelled(array, labels, "pandas", cells)

    def listed(self) -> str:
        """As keywords, for a repr."""
        anchor = None if self.anchor is None else self.family.shown(self.anchor)
        parts = self.dynamics._asdict() | {"anchor": anchor, "labels": self.labels}
        parts["steady_start"] = self.steady_start or None
        order = "discount", "data_weight", "anchor", "time_unit", "steady_start", "labels"
        return as_keywords({name: parts[name] for name in order})

    def __ewfast_save__(self) -> dict[str, Any]:
        labels = {"labels": self.labels, "components": self.components}
        labels |= _extras(self.columns)
        return {"family": self.family, **self.dynamics._asdict(), "anchor": self.anchor, **labels}

    @classmethod
    def __ewfast_load__(cls, record: dict[str, Any]) -> Self:
        dynamics = Dynamics(*(record[name] for name in Dynamics._fields))
        labels = record["labels"], record["components"]
        return cls(record["family"], dynamics, record["anchor"], *labels, _extras(record))


def starting(steady: bool) -> Arrays:
    """The extras of a model with this start."""
    return {"steady_start": np.ones(1)} if steady else {}


def _extras(columns: Arrays) -> Arrays:
    return {name: columns[name] for name in EXTRAS if name in columns}


def _stacked(columns: Arrays) -> Arrays:
    others = {name: columns[name] for name in ("anchor", *EXTRAS) if name in columns}
    cells = np.broadcast_arrays(*(x for name, x in columns.items() if name not in others))
    return {"law": np.concatenate(cells, axis=-1), **others}


class Discounted:
    """What shows a user the dynamics of any estimator that discounts."""

    parameters: Parameters

    @property
    def discount(self) -> PerSeriesResult:
        """The weight kept per step, or per `time_unit`."""
        return self.parameters.shown(self.parameters.dynamics.discount)

    @property
    def halflife(self) -> PerSeriesResult:
        """In steps, or in units of `time_unit`."""
        return self.parameters.shown(self.parameters.dynamics.halflife)

    @property
    def data_weight(self) -> PerSeriesResult:
        """The weight on the data. The rest goes to the anchor."""
        return self.parameters.shown(self.parameters.dynamics.data_weight)

    @property
    def anchor(self) -> PerSeriesResult:
        """The long-run value, if there is one."""
        own = self.parameters
        if own.anchor is None:
            return None
        return own.shown(own.family.shown(own.anchor), own.anchor.shape[:-1])

    @property
    def time_unit(self) -> float | np.timedelta64 | None:
        """With `times`, the stretch of time that `discount` is per."""
        return self.parameters.dynamics.time_unit
