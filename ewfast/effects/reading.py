"""`x` in any of its forms, as named variables on the steps of y."""

from collections.abc import Mapping
from importlib import import_module
from typing import Any

import numpy as np

from ..data import Batch, Handle, Labels, opened
from ..data.variable import Variable
from ..support import checks
from ..support.libraries import library_of

MOST_COVARIATES = 100


def read_variables(
    x: Any, batch: Batch, wanted: Mapping[Any, bool] | None = None, by_series: bool = True
) -> tuple[dict[Any, Variable], Labels | None]:
    """The variables by name, and their labels unless they go by position.

    `wanted` names those to read, and says which of them are text. By default all are read. With
    `by_series`, a table whose columns are the series of y is one variable, called "x".
    """
    names: Labels | None
    if isinstance(x, Batch | Handle):
        panel = opened(x).taken_as(None, True)
        names = panel.components
        if panel.grid.offsets is None or batch.grid.offsets is not None:
            return _by_cell(batch.matched(panel, "x"), names.keys if names else None, wanted), names
        x = panel.step_table(dict(zip(names.keys, panel.values.T, strict=True)))  # type: ignore[union-attr]
    if isinstance(x, Mapping) or library_of(x):
        variables, dimension = import_module("..data.variables", __package__).read(
            x, batch, wanted, by_series
        )
        if wanted is None:
            check_count(len(variables))
        return variables, Labels(list(variables), (dimension,))
    checks.in_memory(x, "x")
    is_text = isinstance(x, list | tuple) and len(x) and all(isinstance(item, str) for item in x)
    if isinstance(x, str) or (is_text and len(x) not in (batch.grid.n_steps, len(batch.values))):
        raise TypeError(
            "x takes the covariates, not their names: give a table with those columns, the times "
            "and any ids"
        )
    array = np.asanyarray(x, None if hasattr(x, "dtype") else object)
    array = array if array.ndim > 1 else array.reshape(-1, 1)
    check_count(array.shape[-1], wanted)
    if batch.grid.offsets is None:
        return _by_cell(by_position(array, batch), wanted and list(wanted), wanted), None
    variables = _by_cell(array, wanted and list(wanted), wanted)  # in the order of the table's rows
    return {
        name: Variable(batch.per_step(values[..., 0], f"x[{name!r}]"), levels)
        for name, (values, levels, _) in variables.items()
    }, None


def _by_cell(array: np.ndarray, names: Any, wanted: Any) -> dict[Any, Variable]:
    return {
        name: Variable.of_array(array[..., k : k + 1], "x", wanted and wanted[name])
        for k, name in enumerate(names or range(array.shape[-1]))
        if wanted is None or name in wanted
    }


def check_count(count: int, wanted: Mapping[Any, bool] | None = None) -> None:
    if wanted is not None and len(wanted) != count:
        raise ValueError(f"x has {count} covariates, but the fit has {list(wanted)}")
    if not 1 <= count <= MOST_COVARIATES:
        raise ValueError(
            f"x must have 1 to {MOST_COVARIATES} covariates on its last axis, not {count}"
        )


def by_position(x: np.ndarray, batch: Batch) -> np.ndarray:
    """An array with a last axis of covariates, as it broadcasts against a dense batch."""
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
