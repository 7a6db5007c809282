"""A table or a DataArray of several variables, as one per-step argument for each."""

from typing import Any

from . import tables
from .batch import Aligned, Batch
from .wide import Wide


def split_columns(x: Any, library: str, batch: Batch) -> tuple[dict[Any, Any], Any]:
    """The variables by name, each in a form for `batch.per_step`, and their dimension's name."""
    dims = getattr(batch, "dims", None)
    if library == "xarray":
        return _split_cube(x, dims)
    if not hasattr(x, "columns"):
        return {getattr(x, "name", None) or 0: x}, None
    if getattr(x.columns, "nlevels", 1) > 1:  # the series, and then the variable
        return {name: x.xs(name, axis=1, level=-1) for name in x.columns.unique(-1)}, None
    if batch.grid.offsets is not None:
        frame, keys = tables.frame_of(x, "x"), getattr(batch.labels, "names", ())
        keys = [
            name for name in (*keys, getattr(batch, "time_name", None)) if name in frame.columns
        ]
        return {
            name: (frame[[*keys, name]] if keys else frame[name]).to_native()
            for name in frame.columns
            if name not in keys
        }, None
    if dims and library == "pandas":
        return dict(x.rename_axis(dims[0]).items()), None
    try:
        table = Wide.of(x, library, 0, True, ordered=False)
    except TypeError as error:
        raise TypeError(
            "x's columns must hold numbers, but for one of times; turn categories into dummies"
        ) from error
    assert table.components is not None
    table.components.check_distinct()
    values = batch.matched(table, "x")
    if len(values) != batch.grid.n_steps:
        raise ValueError(f"x has {len(values)} steps, where {batch.grid.n_steps} are needed")
    shape = len(values), *(1,) * (batch.values.ndim - 1)
    each = zip(table.components.keys, values.T, strict=True)
    return {name: Aligned(column.reshape(shape)) for name, column in each}, None


def _split_cube(x: Any, dims: Any) -> tuple[dict[Any, Any], Any]:
    if not hasattr(x, "variable"):  # a Dataset
        return dict(x.data_vars), None
    own = [dim for dim in x.dims if dim not in dims] if dims else x.dims[1:][-1:]
    if not own:
        return {x.name or 0: x}, None
    if len(own) > 1:
        raise ValueError(f"x may have one dimension that y lacks, but has {own}")
    names = x.get_index(own[0])
    if not names.is_unique:
        raise ValueError(f"x has a name twice along {own[0]!r}")
    return {name: x.isel({own[0]: k}, drop=True) for k, name in enumerate(names.tolist())}, own[0]
