"""A regression's covariates: matched to the steps of y, and explained if they are bad."""

from typing import Any

import numpy as np

from ewfast_kernels.stages.regression import LARGEST_COVARIATE
from ewfast_kernels.stages.rows import KNOWN, SIZE

from ..core.observations import Observations
from ..core.per_series import PerSeries
from ..data import Batch, Labels
from ..effects.reading import by_position, check_count, read_variables
from ..support import checks
from ..support.libraries import library_of
from .rows import Rows


def read_covariates(x: Any, data: Observations) -> tuple[np.ndarray, Labels | None]:
    """`x` in a form that broadcasts against y, with a cell per covariate, and their names."""
    batch = data.batch
    if x is None:
        raise TypeError("x must hold the covariates; for a level alone, use ew.Model")
    if isinstance(x, np.ndarray) and x.ndim > 1 and batch.grid.offsets is None:  # needs no copy
        check_count(x.shape[-1])
        return by_position(checks.real_array(x, "x"), batch), None
    variables, names = read_variables(x, batch, by_series=False)
    for name, variable in variables.items():
        if variable.levels is not None:
            raise TypeError(f"x[{name!r}] must hold numbers; turn categories into dummies")
    parts = [variable.per_step(batch)[..., 0] for variable in variables.values()]
    return np.moveaxis(np.stack(np.broadcast_arrays(*parts)), 0, -1), names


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
