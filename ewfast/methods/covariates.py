"""A regression's covariates: matched to the steps of y, and explained if they are bad."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ewfast_kernels.stages.regression import LARGEST_COVARIATE
from ewfast_kernels.stages.rows import KNOWN, SIZE

from ..core.observations import Observations
from ..core.per_series import PerSeries
from ..data import Batch, Handle, Labels, opened
from ..support import checks
from ..support.libraries import library_of
from .rows import Rows

MOST_COVARIATES = 100


def read_covariates(x: Any, data: Observations) -> tuple[np.ndarray, Labels | None]:
    """`x` in a form that broadcasts against y, with a cell per covariate, and their names."""
    batch, library, names = data.batch, library_of(x), None
    if x is None:
        raise TypeError("x must hold the covariates; for a level alone, use ew.Model")
    if isinstance(x, Batch | Handle):
        panel = opened(x).taken_as(None, True)
        array, names = batch.matched(panel, "x"), panel.components
    elif isinstance(x, Mapping):
        array, names = _stacked(x, data), Labels(list(x))
    elif library:
        from ..data.variables import split_columns

        columns, dimension = split_columns(x, library, batch)
        array, names = _stacked(columns, data), Labels(list(columns), (dimension,))
    else:
        array = checks.real_array(x, "x")
        array = array if array.ndim > 1 else array.reshape(-1, 1)
        if batch.grid.offsets is None:
            array = _by_position(array, batch)
        else:  # in the order of the table's rows
            array = _stacked(dict(enumerate(array.T)), data)
    _check_count(array.shape[-1])
    return array, names


def _check_count(count: int) -> None:
    if not 1 <= count <= MOST_COVARIATES:
        raise ValueError(
            f"x must have 1 to {MOST_COVARIATES} covariates on its last axis, not {count}"
        )


def _stacked(columns: Mapping[Any, Any], data: Observations) -> np.ndarray:
    _check_count(len(columns))
    parts = [data.aligned(column, f"x[{name!r}]")[..., 0] for name, column in columns.items()]
    return np.moveaxis(np.stack(np.broadcast_arrays(*parts)), 0, -1)


def _by_position(x: np.ndarray, batch: Batch) -> np.ndarray:
    steps = batch.values.shape[:-1]
    if x.shape[:-1] == steps[:1]:
        return x.reshape(len(x), *(1,) * (len(steps) - 1), x.shape[-1])
    full = np.moveaxis(batch.values, 0, batch.axis).shape[:-1]
    fits = all(have in (1, want) for have, want in zip(x.shape, full, strict=False))
    if x.ndim == len(full) + 1 and fits and x.shape[batch.axis] == steps[0]:
        return np.moveaxis(x, batch.axis, 0)
    raise ValueError(
        f"x has shape {x.shape}; it must have shape ({steps[0]}, covariates) to be shared by all "
        f"series, or the shape of y, {full}, and a last axis of covariates"
    )


def read_anchor(anchor: Any) -> np.ndarray | dict[Any, PerSeries]:
    """Checked coefficients, on a last axis or by the name of their covariate."""
    if library_of(anchor) == "xarray" and anchor.ndim and anchor.dims[-1] in anchor.indexes:
        last = anchor.dims[-1]
        anchor = {name: anchor.sel({last: name}, drop=True) for name in anchor.indexes[last]}
    if hasattr(anchor, "items"):
        named = {name: PerSeries(part, f"anchor[{name!r}]") for name, part in anchor.items()}
        for part in named.values():
            part.require(np.isfinite(part.values), "finite")
        return named
    array = np.atleast_1d(checks.floats(anchor, "anchor"))
    checks.require(np.isfinite(array), array, "anchor", "finite")
    return array


def anchor_for(
    anchor: Any, count: int, names: Labels | None, batch: Batch, first: Labels | None
) -> np.ndarray:
    """The anchor from `read_anchor`, matched to the covariates and, as by `PerSeries.of`, to y."""
    if isinstance(anchor, dict):
        keys = names.keys if names else list(range(count))
        if anchor.keys() != set(keys):
            raise ValueError(f"anchor has the coefficients {list(anchor)}, but x has {keys}")
        first = first or next((part.labels for part in anchor.values() if part.labels), None)
        parts = [anchor[key].of(batch, first) for key in keys]
        return np.concatenate(np.broadcast_arrays(*parts), -1)
    if anchor.shape[-1] != count:
        raise ValueError(
            f"anchor has {anchor.shape[-1]} coefficients, but x has {count} covariates"
        )
    return batch.per_series(anchor, "anchor")


def check_covariates(rows: Rows, x: np.ndarray, anchored: np.ndarray, names: Labels | None) -> None:
    """Raise for the first bad covariate in a block. `anchored` is per series."""
    if (abs(x) <= LARGEST_COVARIATE).all():
        return
    lengths, needed = np.diff(rows.offsets), rows.cells[SIZE] > 0
    seen = np.append(0, needed.cumsum())
    before, after = (
        np.repeat(seen[ends], lengths) for ends in (rows.offsets[:-1], rows.offsets[1:])
    )
    between = (seen[1:] > before) & (seen[1:] < after) & (rows.cells[KNOWN] != 0)
    needed |= between & np.repeat(anchored, lengths)
    bad = (abs(x) > LARGEST_COVARIATE) | (np.isnan(x) & needed)
    if bad.any():
        k, row = rows.first_of(bad)
        if not np.isnan(x[k, row]):
            rule = f"it must be finite and within ±{LARGEST_COVARIATE}"
        elif rows.cells[SIZE, row] > 0:
            rule = "fill it in, or make y NaN there to skip the step"
        else:
            rule = "fill it in: an anchor needs x between observations too"
        name = f"x's covariate {names.keys[k] if names else k!r}"
        raise rows.bad_value(row, name, x[k, row], rule)
