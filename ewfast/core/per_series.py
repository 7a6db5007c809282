"""A model's parameters by label: reading them, and matching them to the series of the data."""

import inspect
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..data import Batch
from ..data.labels import Labels, by_label, library_of
from ..families import Family, Product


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
