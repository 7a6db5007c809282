"""Cells that hold a run of steps side by side, in a vector that may be several registers long.

A logarithm or a division is a long chain of instructions, and a core cannot look far enough ahead
to overlap one step's chain with the next. In a run, the steps' instructions alternate. A series
that has a core to itself fills the lanes with its steps. A GPU's thread has runs of one step.
"""

from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils, registry

from ..jit import inline
from .counts import OpenType
from .lanes import LANES, Lanes, register
from .views import Cells, Tile, View, emit_local


def most_registers() -> int:
    """For one cell. Narrower registers already take several instructions for all lanes."""
    return 4 if "+avx512f" in registry.cpu_target.target_context.codegen().magic_tuple()[2] else 1


def _lanes(view: View) -> int:
    return getattr(view.element, "count", 1)


def local_run(like: Tile, registers: int, count: int) -> Cells:
    """As `local`, with cells of so many `registers`. With none, a run is one step."""
    return np.full(count, np.nan)


def _run_type(like: View, registers: Any, count: Any) -> View:
    n_lanes = LANES * registers.literal_value * (like.alone or isinstance(like.element, Lanes))
    return View(1, Lanes(types.float64, n_lanes) if n_lanes else like.element)


register(
    local_run,
    _run_type,
    lambda context, builder, sig, args: emit_local(
        context, builder, sig.replace(args=sig.args[1:]), args[1:]
    ),
    *[(View, types.IntegerLiteral, count) for count in (types.IntegerLiteral, OpenType)],
)


def run_length(run: Cells, like: Any) -> int:
    """Its steps, each of the same kind as the view `like`."""
    return 1


register(
    run_length,
    lambda run, like: types.int64,
    lambda c, b, sig, args: cgutils.intp_t(_lanes(sig.args[0]) // _lanes(sig.args[1])),
    (View, View),
)


def step_of(run: Cells, step: int, like: Any) -> Cells:
    """The ordinary cells of one step, in the run's memory."""
    return run


def _emit_step_of(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    offset = builder.mul(args[1], args[1].type(8 * _lanes(sig.args[2])))
    data = builder.gep(builder.extract_value(args[0], 0), [offset])
    return builder.insert_value(args[0], data, 0)


register(
    step_of, lambda run, _, like: View(1, like.element), _emit_step_of, (View, types.Integer, View)
)


@inline
def repeat(cells: Cells, run: Cells, count: int) -> None:
    """Give every step of the run these cells."""
    for step in range(run_length(run, cells)):
        for k in range(count):
            step_of(run, step, cells)[k] = cells[k]


@inline
def add_up(run: Cells, cells: Cells, count: int) -> None:
    """Write each cell's sum over the steps."""
    for k in range(count):
        cells[k] = step_of(run, 0, cells)[k]
        for step in range(1, run_length(run, cells)):
            cells[k] += step_of(run, step, cells)[k]
