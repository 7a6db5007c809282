"""Parameters that differ by series: reading their labels, and matching them to the data."""

import inspect
from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from ..data import Batch, Labels
from ..data.labelled import by_label
from ..families import Family, Product
from ..support import checks
from ..support.errors import InputError, Option
from ..support.libraries import library_of
from ..support.types import Arrays


def places_among(labels: Labels, wanted: Labels) -> np.ndarray:
    """The place of each wanted series among those that a model or a fit knows."""
    places = labels.find(wanted)
    if (places < 0).any():
        raise InputError(
            "the model has no parameters for series {key!r}, only for {known}; give it some, "
            "or fit that series too",
            key=wanted.keys[places.argmin()],
            known=repr(labels),
        )
    return places


def matched(arrays: Arrays, labels: Labels | None, shape: tuple[int, ...], batch: Batch) -> Arrays:
    """Arrays for series of `shape`, with cells on a last axis, as they broadcast against `batch`.

    Series are matched by label if both sides have labels, and otherwise by position.
    """
    wanted = batch.labels
    if labels is not None and wanted is not None:
        if shape == batch.grid.shape and labels.keys == wanted.keys:
            return arrays
        places = places_among(labels, wanted).reshape(batch.grid.shape)
        return {k: taken(x, shape, places) if x.ndim > 1 else x for k, x in arrays.items()}
    for name, array in arrays.items():
        batch.per_series(array, name)
    return arrays


def taken(array: np.ndarray, shape: tuple[int, ...], places: Any) -> np.ndarray:
    """The cells of the series at `places`, which count in C order among those of `shape`."""
    width = array.shape[-1]
    return np.broadcast_to(array, (*shape, width)).reshape(-1, width)[places]


def for_each_series(value: Any, name: str, batch: Batch, needed: np.ndarray) -> np.ndarray:
    """A finite number for each `needed` series, in C order. Others that have none get 0."""
    if isinstance(value, str):  # a column of the long table
        if (column := batch.trait(value)) is None:
            raise InputError(
                "{name} names {given!r}, which is no column that holds one value for each series; "
                "those are {known}",
                name=Option(name),
                given=value,
                known=batch.trait_names(),
            )
        value = np.reshape([np.nan if x is None else x for x in column], batch.grid.shape)
    labels, values = by_label(value)
    values = checks.floats(values, name)
    if labels is None:
        values = batch.per_series(values[..., None], name)[..., 0]
        values = np.broadcast_to(values, batch.grid.shape).ravel()
    elif values.ndim != 1:
        raise ValueError(f"{name} must have one value for each label")
    else:
        labels.check_distinct()
        values = np.append(values, np.nan)[
            labels.find(batch.labels or Labels([*range(len(needed))]))
        ]
    if (lacking := needed & ~np.isfinite(values)).any():
        key = batch.place(int(lacking.argmax()), 0)[0]
        raise InputError(
            "{name} has no finite value for series {key!r}", name=Option(name), key=key
        )
    return np.where(np.isfinite(values), values, 0)


class PerSeries:
    """One argument: a number for all series, or one for each by position or by label."""

    def __init__(self, value: Any, name: str) -> None:
        reader = LabelReader()
        self.values, self.name = checks.floats(reader.series(value, name), name), name
        self.labels = reader.labels

    @property
    def shown(self) -> Any:
        """The values, in a dict if they have labels."""
        if self.labels is None:
            return self.values if self.values.ndim else float(self.values)
        return dict(zip(self.labels.keys, self.values.ravel().tolist(), strict=True))

    def require(self, holds: Any, rule: str) -> None:
        checks.require(holds, self.values, self.name, rule)

    def ordered(self, labels: Labels | None) -> np.ndarray:
        if self.labels is None or labels is None:
            return self.values
        return self.values[self.labels.require(labels, self.name)]

    def of(self, batch: Batch, order: Labels | None = None) -> np.ndarray:
        """Matched to `batch`, with one cell. Data without labels are in the given `order`."""
        values = self.values if batch.labels is not None else self.ordered(order)
        return matched({self.name: values[..., None]}, self.labels, values.shape, batch)[self.name]

    def __ewfast_save__(self) -> dict[str, Any]:
        return {"name": self.name, "values": self.values, "labels": self.labels}

    @classmethod
    def __ewfast_load__(cls, record: dict[str, Any]) -> Self:
        own = cls(record["values"], record["name"])
        own.labels = record["labels"]
        return own


class LabelReader:
    """Strips the labels from arguments, and puts their values in the order of the first.

    Given a batch, it puts them in the order of that batch's series instead.
    """

    def __init__(self, batch: Batch | None = None) -> None:
        self.labels: Labels | None = batch.labels if batch else None
        self.components: Labels | None = batch.components if batch else None
        self._shape = batch.grid.shape if batch and batch.labels else None

    def parameters(
        self, family: Family, discount: Any, halflife: Any, data_weight: Any, anchor: Any
    ) -> tuple[Any, Any, Any, Any]:
        return (
            self.series(discount, "discount"),
            self.series(halflife, "halflife"),
            self.series(data_weight, "data_weight"),
            self.anchor(anchor, family),
        )

    def series(self, value: Any, name: str) -> Any:
        labels, values = by_label(value)
        if labels is None:
            return values
        labels.check_distinct()
        if self.labels is None:
            self.labels = labels
            return values
        if self._shape is None and len(labels) > len(self.labels):
            self.labels.require(labels, "another parameter")
        order = labels.require(self.labels, name)
        return np.asarray(values)[order if self._shape is None else order.reshape(self._shape)]

    def anchor(self, value: Any, family: Family) -> Any:
        """A dict is one of usual parameters or channels if its keys say so, else one by label."""
        if isinstance(value, tuple):
            return tuple(self.anchor(part, family) for part in value)
        if isinstance(value, Mapping):
            if isinstance(family, Product) and value.keys() & family.channels.keys():
                channels = family.channels
                return {k: self.anchor(part, channels.get(k, family)) for k, part in value.items()}
            if value.keys() & inspect.signature(family.cells_of).parameters.keys():
                return {key: self.anchor(part, family) for key, part in value.items()}
        elif family.is_vector and library_of(value) == "pandas":
            return self._by_component(value, family)
        elif library_of(value) == "xarray" and (family.is_vector or not family.is_scalar):
            return self._by_cell(value, family)
        return self.series(value, "anchor")

    def _by_component(self, value: Any, family: Family) -> Any:
        names = Labels.of_index(value.axes[-1])
        if isinstance(family, Product):
            if set(names.keys) == family.channels.keys():
                value = value[list(family.channels)]
        else:
            self.components = self.components or names
            order = names.require(self.components, "anchor")
            if value.ndim == 2 and set(value.index) == set(names.keys):  # a covariance
                return value.loc[self.components.keys, self.components.keys].to_numpy()
            value = value.take(order, axis=value.ndim - 1)
        return value.to_numpy() if value.ndim == 1 else self.series(value, "anchor")

    def _by_cell(self, value: Any, family: Family) -> Any:
        last = value.dims[-1]
        if family.is_vector and last in value.indexes:
            self.components = self.components or Labels.of_index(value.indexes[last])
            value = value.sel({last: self.components.keys})
        cells = [self.series(value.isel({last: k}), "anchor") for k in range(value.shape[-1])]
        return np.stack(cells, axis=-1)
