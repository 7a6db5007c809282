"""xarray's DataArray, whose axes go by name."""

from collections.abc import Hashable, Mapping, Sequence
from importlib import import_module
from typing import Any, Self

import numpy as np

from ..support.libraries import library_of
from . import order, tables
from .batch import Batch
from .form import move_axis
from .labelled import by_label
from .labels import Labels
from .times import calendar_of


class XarrayBatch(Batch):
    """The components of a vector family are the last dimension other than time."""

    dims: Sequence[Hashable]  # in the order of `values`
    order: Sequence[Hashable]  # the same, as the user has them
    coords: Mapping[Hashable, Any] | None = None  # after loading, only the labels are left
    name: Hashable = None
    TAG = "xarray"
    _SAVED = (*Batch._SAVED, "dims", "order", "name")

    @classmethod
    def of(cls, y: Any, axis: Any, vector: bool) -> Self:
        if not hasattr(y, "variable"):
            raise TypeError("y is a Dataset; pass one of its variables, or y.to_dataarray()")
        time = _time_dimension(y, axis)
        others = [dim for dim in y.dims if dim != time]
        array = Batch.of_array(move_axis(y.values, y.dims.index(time), 0), 0, vector)
        batch = cls(array.values, array.grid, y.dims.index(time))
        batch.dims, batch.order, batch.name = (time, *others), y.dims, y.name
        batch.library, batch.coords = "xarray", dict(y.coords.variables)
        if time in y.indexes:
            batch.calendar = calendar_of(y.indexes[time])
            if batch.calendar is None:
                order.check_index(y.indexes[time])
            else:
                batch.tie = order.first_tie(batch.calendar)
        if vector and (last := others.pop()) in y.indexes:
            batch.components = Labels.of_dimensions(y, [last])
        if any(dim in y.indexes for dim in others):
            batch.labels = Labels.of_dimensions(y, others)
        return batch

    @property
    def _series_dims(self) -> Sequence[Hashable]:
        return self.dims[1 : 1 + len(self.grid.shape)]

    def _coordinates(self) -> dict[Hashable, Any]:
        """Those that still hold for this batch's steps and series."""
        coords: dict[Hashable, Any] = dict(self.coords or {})
        if self.coords is None and self.labels is not None:
            keys = self.labels.keys
            if len(self._series_dims) == 1:
                coords[self.dims[1]] = keys
            else:
                parts = zip(self.labels.names, zip(*keys, strict=True), strict=True)
                coords |= {dim: list(dict.fromkeys(part)) for dim, part in parts}
        if self.calendar is not None and self.dims[0] not in coords:
            coords[self.dims[0]] = tables.index_of([self.calendar.column()], [self.dims[0]])
        return coords

    def trait(self, name: str) -> list[Any] | None:
        coordinate = (self.coords or {}).get(name)
        if coordinate is None or not set(coordinate.dims) <= set(self._series_dims):
            return super().trait(name)
        sizes = dict(zip(self._series_dims, self.grid.shape, strict=True))
        return coordinate.set_dims(sizes).values.ravel().tolist()

    def _array(self, array: np.ndarray, dims: Sequence[Hashable]) -> Any:
        array, cells = self.named_cells(array, len(dims))
        coords, dims = self._coordinates(), list(dims)
        inputs = self.dims[1 + len(self.grid.shape) :]
        for number, names in enumerate(cells):
            if inputs and len(names) == self._n_inputs:
                dims.append(f"{inputs[0]}_{number + 1}" if number else inputs[0])
                coords |= {dims[-1]: names} if self.components else {}
            else:
                dims.append(f"component_{number + 1}" if number else "component")
        kept = {k: v for k, v in coords.items() if set(getattr(v, "dims", [k])) <= set(dims)}
        result = import_module("xarray").DataArray(array, kept, dims, self.name)
        return result.transpose(*(dim for dim in self.order if dim in dims), ...)

    @property
    def _n_inputs(self) -> int | None:
        if self.components is not None:
            return len(self.components)
        return None if self.ahead else self.values.shape[-1]

    def wrap(self, array: Any) -> Any:
        return self._array(array, [self.dims[0], *self._series_dims])

    def wrap_series(self, array: Any) -> Any:
        return self._array(np.asarray(array), self._series_dims)

    def _labelled_per_step(self, value: Any, name: str) -> np.ndarray:
        if library_of(value) == "xarray":
            return self._aligned(value, [self.dims[0], *self._series_dims], name)[..., None]
        labels, values = by_label(value)
        if labels is None:
            return super()._labelled_per_step(value, name)
        if name == "times" or labels.names == (self.dims[0],):
            return self._labelled_per_step(import_module("xarray").DataArray(value), name)
        if self.labels is None:
            raise TypeError(f"{name} is given by label, but y has no coordinates")
        return np.asarray(values)[labels.require(self.labels, name)].reshape(1, *self.grid.shape, 1)

    def _aligned(self, value: Any, dims: Sequence[Hashable], name: str) -> np.ndarray:
        if odd := [dim for dim in value.dims if dim not in dims]:
            raise ValueError(f"{name} has the dimension {odd[0]!r}, which is not one of {dims}")
        own = import_module("xarray").Dataset(coords=self._coordinates()).indexes
        for dim in own.keys() & value.indexes.keys():
            if not own[dim].equals(value.indexes[dim]):
                given, wanted = Labels.of_index(value.indexes[dim]), Labels.of_index(own[dim])
                value = value.isel({dim: given.require(wanted, name)})
        for dim, length in zip(dims, self.values.shape, strict=False):
            if value.sizes.get(dim, length) != length:
                raise ValueError(f"{name} has {value.sizes[dim]} along {dim!r}, and y has {length}")
        return value.variable.set_dims(dims).values

    def series_columns(self) -> dict[Any, Any]:
        columns = super().series_columns()
        return dict(zip(self._series_dims, columns.values(), strict=True))

    def time_column(self, periods: np.ndarray) -> tuple[Any, Any]:
        if self.calendar is not None or self.ahead:
            return super().time_column(periods)
        own = (self.coords or {}).get(self.dims[0])
        return self.dims[0], periods if own is None else own.values[periods]

    def _timeless(self) -> dict[Hashable, Any] | None:
        coords = self.coords
        return coords and {k: v for k, v in coords.items() if self.dims[0] not in v.dims}  # type: ignore[return-value]

    def steps(self, stop: int, start: int = 0) -> Self:
        return super().steps(stop, start).replaced(coords=self._timeless())

    def future(self, horizon: int, times: Any = None) -> Batch:
        return super().future(horizon, times).replaced(coords=self._timeless())

    def of_totals(self, labels: Labels | None, added: np.ndarray) -> Batch:
        """The groups take the place of the dimensions of series, as one dimension."""
        series, dims = self._series_dims, []
        if labels is not None:
            labels = labels if len(labels.names) == 1 else labels.as_text()
            dims = list(labels.names)
        return (
            super()
            .of_totals(labels, added)
            .replaced(
                dims=(self.dims[0], *dims, *self.dims[1 + len(series) :]),
                order=[x for dim in self.order for x in (dims if dim == series[0] else [dim])],
                labels=labels,
                coords=None,
            )
        )

    def as_past(self, before: Batch | None, labels: Labels | None) -> Self:
        form = super().as_past(before, labels)
        if labels is self.labels:
            return form.replaced(coords=self._timeless())
        if before is not None and len(self.grid.shape) > 1:  # keep the order of the stream's state
            return before.replaced(calendar=form.calendar, n_seen=form.n_seen)  # type: ignore[return-value]
        return form.replaced(coords=None)

    def of_series(self, places: np.ndarray, labels: Labels | None = None) -> Self:
        return super().of_series(places, labels).replaced(coords=None)


def _time_dimension(y: Any, axis: Any) -> Hashable:
    if axis is None and y.ndim:
        dated = [dim for dim in y.dims if dim in y.coords and y[dim].dtype.kind == "M"]
        return "time" if "time" in y.dims else (dated or y.dims)[0]
    if axis in y.dims:
        return axis
    if isinstance(axis, int | np.integer) and -y.ndim <= axis < y.ndim:
        return y.dims[axis]
    raise ValueError(f"axis must name the time dimension of y, one of {y.dims}, not {axis!r}")
