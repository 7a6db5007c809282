"""The recent one-step errors of a family's fit, which cost a fit only a copy of its latest data."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ewfast_kernels.recursion import CONSTANTS
from ewfast_kernels.stages.filter import carrying_stage, predictor_stage
from ewfast_kernels.traversal import cpu
from ewfast_kernels.traversal.stage import Grid

from ..core.blocks import runs
from ..core.observations import Observations, taken_by
from ..families import Family, Point
from ..model.state import Chunk, State
from ..results.recent import WINDOW, RecentErrors
from ..support.types import Arrays

_BLOCK_ROWS = 1 << 20  # of a ragged panel, copied at once
_BLOCK_VALUES = 1 << 16  # turned into errors at once


def through(state: State, chunk: Chunk) -> State:
    """As `state.through(chunk)`, with the errors. Data on a GPU and large matrices give none."""
    data, cells, batch = chunk.data, chunk.operands["state"], chunk.data.batch
    on_host = all(isinstance(array, np.ndarray) for array in data.arrays.values())
    if not (on_host and batch.grid.shape and data.family.is_additive) or data.family.marginals:
        return state.through(chunk)
    stage, start = carrying_stage(data.family.kernel, data.timed), cells.copy("K")
    count = min(batch.n_periods, WINDOW) if batch.shares_periods else 0
    operands, (heads, (grid, tail)) = taken_by(stage, chunk.operands), _parts(data, count)
    is_valid = all(
        data.traverse(stage, part, arrays | _of(operands, series), forgets=True)
        for part, arrays, series in heads
    )
    before = chunk.operands | {"state": cells.copy("K")}
    if not (is_valid and data.traverse(stage, grid, tail | operands, forgets=True)):
        cells[...] = start
        return state.through(chunk)  # which names the bad value
    errors = RecentErrors(partial(_errors, data.family, count, grid, tail, before, batch.behind))
    end = state.after(chunk)
    if state.form is not None:
        earlier = state.errors or RecentErrors(errors.values[:0, :0])
        places = slice(None) if chunk.rows is None else chunk.rows
        errors = earlier.followed_by(errors, places, math.prod(end.cells.shape[:-1]))
    return replace(end, errors=RecentErrors(errors.values) if batch.is_part else errors)


def _of(operands: Arrays, series: slice | None) -> Arrays:
    if series is None:
        return operands
    return {name: x[series] if x.ndim > 1 and len(x) > 1 else x for name, x in operands.items()}


def _parts(data: Observations, count: int) -> tuple[Any, tuple[Grid, Arrays]]:
    """The steps before the last `count`, in blocks of series; and a copy of the rest."""
    grid, arrays = data.batch.grid, data.arrays
    if grid.offsets is None:
        first = grid.n_steps - count
        head, tail = (
            {name: x[steps] if len(x) == grid.n_steps else x for name, x in arrays.items()}
            for steps in (slice(first), slice(first, None))
        )
        copied = {name: x.copy("K") for name, x in tail.items()}
        return [(Grid(first, grid.shape), head, None)] * (first > 0), (
            Grid(count, grid.shape),
            copied,
        )
    offsets, lengths = grid.offsets, np.diff(grid.offsets)
    most = _BLOCK_ROWS if data.stops_early is None else np.inf  # which numbers all the series
    # Each gets `count` rows even if it ends early, since the kernels pad short series in front.
    middles = offsets[1:] - np.minimum(count, lengths)

    def rows(starts: np.ndarray, stops: np.ndarray) -> tuple[Grid, Arrays]:
        spans, own = list(map(slice, starts.tolist(), stops.tolist())), stops - starts
        joined = {
            name: np.concatenate([x[:0], *map(x.__getitem__, spans)])
            if len(x) == offsets[-1]
            else x.copy()
            for name, x in arrays.items()
        }
        return Grid(int(own.max(initial=0)), own.shape, np.append(0, own.cumsum())), joined

    if (middles == offsets[:-1]).all():  # as in a night's update
        return (), (grid, {name: x.copy() for name, x in arrays.items()})
    heads = ((*rows(offsets[:-1][some], middles[some]), some) for some in runs(lengths, most))
    return heads, rows(middles, offsets[1:])


def _errors(
    family: Family, count: int, grid: Grid, arrays: Arrays, operands: Arrays, behind: Any
) -> np.ndarray:
    n_series, y = math.prod(grid.shape), arrays["y"]
    values = np.full((count + 1, n_series, y.shape[-1]), np.nan, np.float16)  # the last is spare
    if not y.size:
        return values[:-1]
    stage, cells = (
        predictor_stage(family.kernel, "times" in arrays),
        np.empty((*y.shape[:-1], family.width)),
    )
    given = taken_by(stage, operands) | {
        "state": operands["state"][..., : stage.roles["state"].width].copy("K")
    }
    cpu.scan(stage, grid, arrays | given | {"out": cells})
    n = y.sum(axis=-1, keepdims=True) if family.has_totals else arrays.get("exposure", np.ones(1))
    n = np.broadcast_to(np.where(arrays.get("weights", 1) > 0, n, np.nan), (*y.shape[:-1], 1))
    own = {name: operands[name] for name in operands.keys() & ("law", "spread_cells")}
    size = max(_BLOCK_VALUES // cells[0].size, 1)
    places: Any
    for rows in (slice(first, min(first + size, len(y))) for first in range(0, len(y), size)):
        if grid.offsets is None:
            places, at = rows, own
        else:
            numbers = np.arange(rows.start, rows.stop)
            series = grid.offsets.searchsorted(numbers, "right") - 1
            periods = (
                count
                - (0 if behind is None else behind[series])
                - (grid.offsets[series + 1] - numbers)
            )
            places = np.maximum(periods, -1), series
            at = {name: x[series] if x.ndim > 1 and len(x) > 1 else x for name, x in own.items()}
        point = Point(family, cells[rows], at["law"][..., CONSTANTS:])
        point.spread = at.get("spread_cells")
        with np.errstate(all="ignore"):
            errors = family.errors_at(point, y[rows].astype(np.float64), n[rows])
        values[places] = RecentErrors.compact(errors).reshape(values[places].shape)
    return values[:-1]
