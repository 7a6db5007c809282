"""Each part's share of `x`, and the one design that all parts have."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import dask.array as da
import numpy as np

from ..data import Batch
from ..data.variable import Variable
from ..data.variables import split_xarray
from ..effects import Design
from ..effects.reading import by_position, check_count, read_variables
from ..support import checks
from ..support.libraries import is_chunked, library_of
from .forms import sized
from .graph import Graph, Parts, add, new_name
from .tiling import Tiling


def for_pieces(x: Any, tiling: Tiling, design: Design | None = None) -> Parts:
    """The `x` of each piece of an array. A fit's `design` says which covariates are wanted."""
    if x is None or (design is not None and not design.covariates):  # the parts know what to say
        return tiling.same(x)
    batch = tiling.batch
    variables = _read(x, batch, design.wanted if design else None)
    arrays = {name: tiling.per_step(one.per_step(batch)) for name, one in variables.items()}
    levels = {name: one.levels for name, one in variables.items()}
    parts = tiling.named(arrays).map(partial(_as_variables, levels))
    return parts if design is None else with_sample(parts, design, variables)


def _read(x: Any, batch: Batch, wanted: dict[Any, bool] | None) -> dict[Any, Variable]:
    """As `read_variables`, but lazy numbers stay lazy."""
    if isinstance(x, da.Array):
        lazy = sized(x, "x")
        array = by_position(lazy[:, None] if x.ndim == 1 else lazy, batch)
        check_count(array.shape[-1], wanted)
        names = wanted or range(array.shape[-1])
        return {name: Variable(array[..., k : k + 1]) for k, name in enumerate(names)}
    if library_of(x) == "xarray":
        x = split_xarray(x, getattr(batch, "dims", None))[0]
    if isinstance(x, Mapping):
        x = {name: _one(part, batch, name) for name, part in x.items() if name in (wanted or x)}
    return read_variables(x, batch, wanted)[0]


def _one(part: Any, batch: Batch, name: Any) -> Any:
    if not is_chunked(part):
        return part
    if getattr(part, "dtype", np.dtype(float)).kind not in "biuf":  # text is coded once for all
        return part.compute()
    return Variable(batch.per_step(part, f"x[{name!r}]"))


def _as_variables(levels: dict[Any, Any], arrays: dict[Any, np.ndarray]) -> dict[Any, Variable]:
    return {
        name: Variable(checks.real_array(array, f"x[{name!r}]"), levels[name])
        for name, array in arrays.items()
    }


def for_partitions(x: Any, panel: Any, design: Design | None = None) -> Parts:
    """The `x` of each partition of a `LazyPanel`: its own rows of a Dask table, or else all."""
    count = len(panel.parts.nodes)
    if is_chunked(x) and not hasattr(x, "columns"):
        raise TypeError(f"with a partitioned table, x must be a table, not a {type(x).__name__}")
    if is_chunked(x) and (routed := panel.origin.routed(x)) is not None:
        parts = Parts.of_frame(routed, x.head(0, compute=False))
    elif x is None or isinstance(x, Mapping) or hasattr(x, "columns"):
        graph: Graph = {}
        whole = add(graph, new_name("x"), x.compute() if is_chunked(x) else x)
        parts = Parts(graph, [whole] * count, x)
    else:
        raise ValueError("with a partitioned table, x must be a table with its times, and any ids")
    if design is None or x is None or not design.covariates:
        return parts
    return with_sample(parts, design, getattr(parts.sample, "column_names", None) or x)


def with_sample(parts: Parts, design: Design, given: Any = None) -> Parts:
    """With a sample that suits any steps. It lacks the covariates that are not `given`."""
    sample = {
        one.name: Variable(np.zeros(1, int), None if one.levels is None else [])
        for one in design.covariates
        if given is None or one.name in getattr(given, "columns", given)
    }
    return Parts(parts.graph, parts.nodes, sample or None)


def design_for(
    whole: Batch, period: Any, batches: Parts, x: Parts, besides: Sequence[int] = ()
) -> tuple[Design, Parts]:
    """The design of a new fit, and its `x`. Covariates take a pass over the data."""
    surveys = [] if x.sample is None else batches.each(Design.survey, x, label="covariates")
    design = Design.of_parts(whole, period, surveys, besides)
    return design, with_sample(x, design)
