"""A Dask array, or an xarray backed by one, as a batch whose values and results stay lazy."""

from collections.abc import Hashable, Sequence
from typing import Any

import dask.array as da
import numpy as np

from ..data import Batch, unwrap
from ..data.form import move_axis
from ..data.xarrays import XarrayBatch
from ..support.libraries import is_chunked, library_of


class LazyBatch(Batch):
    def per_step(self, value: Any, name: str) -> Any:
        if isinstance(value, da.Array):
            return self._array_per_step(sized(value, name), name)
        if not is_chunked(value):
            return super().per_step(value, name)
        if library_of(value) != "xarray":
            raise TypeError(f"{name} must be an array, not a Dask {type(value).__name__}")
        return self._lazy_labelled(value, name)

    def _lazy_labelled(self, value: Any, name: str) -> Any:
        return self.per_step(value.data, name)

    def named_cells(self, array: Any, first: int) -> tuple[Any, list[list[Any]]]:
        names = []
        for axis, length in enumerate(array.shape[first:], first):
            order, (own,) = super().named_cells(np.arange(length), 0)
            array = _taken(array, order, axis)
            names.append(own)
        return array, names

    def in_memory(self) -> Batch:
        """The form of a computed result."""
        return _as(XarrayBatch if isinstance(self, XarrayBatch) else Batch, self.without_values())


class LazyXarray(LazyBatch, XarrayBatch):
    def _lazy_labelled(self, value: Any, name: str) -> Any:
        return self._labelled_per_step(value, name)

    def wrap_series(self, array: Any) -> Any:
        return self._array(array, self._series_dims)

    def _aligned(self, value: Any, dims: Sequence[Hashable], name: str) -> Any:
        """Line up each dimension's positions, and move the data only where they differ."""
        if not is_chunked(value):
            return super()._aligned(value, dims, name)
        array = sized(value.data, name)
        for axis, dim in enumerate(value.dims):
            places = value[dim].copy(data=np.arange(value.sizes[dim]))
            array = _taken(array, super()._aligned(places, dims, name).ravel(), axis)
        return type(value.variable)(value.dims, array).set_dims(dims).data


def _as(kind: type, batch: Batch) -> Any:
    changed: Any = object.__new__(kind)
    vars(changed).update(vars(batch))
    return changed


def _taken(array: Any, order: np.ndarray, axis: int) -> Any:
    in_order = np.array_equal(order, np.arange(array.shape[axis]))
    return array if in_order else array[(*(slice(None),) * axis, order)]


def sized(array: da.Array, name: str) -> Any:
    if np.isnan(array.shape).any():
        raise ValueError(f"{name} has chunks of unknown size; call its compute_chunk_sizes()")
    return array


def unwrap_lazily(y: Any, axis: Any, vector: bool) -> LazyBatch:
    if isinstance(y, LazyBatch):
        return y
    labelled = library_of(y) == "xarray"
    if labelled and not hasattr(y, "variable"):
        unwrap(type(y)(), axis, vector)  # it says what to do with a Dataset
    if labelled and not isinstance(y.data, da.Array):
        y = y.compute().chunk()  # its values are in memory already
    if not (labelled or isinstance(y, da.Array)):
        raise TypeError("a lazy fit takes y as a Dask array; for other data, compute() the fit")
    array = sized(y.data if labelled else y, "y")
    if array.dtype.kind not in "biuf":
        raise TypeError(f"y must hold real numbers, not {array.dtype}")
    single = array.dtype.kind == "f" and array.dtype.itemsize == 4
    blank = np.broadcast_to(np.zeros((), np.float32 if single else np.float64), array.shape)
    batch = unwrap(y.copy(deep=False, data=blank) if labelled else blank, axis, vector)
    values = move_axis(array if vector else array[..., None], batch.axis, 0)
    return _as(LazyXarray if labelled else LazyBatch, batch).replaced(values=values)
