"""The contract between the mathematics and a traversal.

A stage is a function of tiles, one per argument, that advances a few series by a few steps and
returns False if it met a bad value. `Role`s say where each tile comes from and goes to. A
traversal cuts the panel into tiles, in whatever way suits the memory and the machine.
"""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ..jit import inline


class Kind(IntEnum):
    READ = 0  # per step, from an array. Steps outside the series read as NaN.
    WRITE = 1  # per step, to an array
    SCRATCH = 2  # per step, for the stage's own use within one call
    GIVEN = 3  # per series: one row, from an array
    RESULT = 4  # per series: one row, zero at first, kept between tiles, stored at the end
    STATE = 5  # the same, but it starts from the array. Without an array it starts at zero.
    BACK_STATE = 6  # a state that runs from the last step to the first


class Role(NamedTuple):
    kind: Kind
    width: int = 1  # cells per row
    looks_ahead: bool = False  # the tile has the grid's `lead` extra rows
    lands_ahead: bool = False  # row t stands for step t + lead


class Grid(NamedTuple):
    """The extent of a panel.

    Dense arrays have shape (n_steps, *shape, width), with any strides. Ragged ones have shape
    (rows, width), and series i is rows offsets[i] to offsets[i + 1]. Per-series arrays have shape
    (*shape, width). Axes of length 1, and missing leading axes of per-series arrays, broadcast.

    Series in a tile end together, so a short one is preceded by NaN. With a `lead`, the rows of
    a series start that many steps before it, unless it continues an earlier piece (`opens` is
    False), and stop that many steps before its end if a later piece follows (`closes` is False).
    Consecutive pieces therefore overlap by `lead` steps.
    """

    n_steps: int  # of the longest series
    shape: tuple[int, ...]
    offsets: np.ndarray | None = None
    lead: int = 0
    opens: bool = True
    closes: bool = True

    def zeros(self, width: int) -> np.ndarray:
        """A per-series array. Each cell has its own plane, which lanes and NumPy read fastest."""
        return np.zeros((width, *self.shape)).transpose(*range(1, len(self.shape) + 1), 0)


@dataclass(frozen=True, eq=False)
class Stage:
    """A function of tiles and the role of each. A tile whose array is not given is empty.

    With `whole`, a tile holds all steps. With a BACK_STATE, tiles come last to first, each with
    the STATE at its start; before that, a forward sweep with empty WRITE tiles finds those states.
    """

    function: Callable[..., bool]
    roles: dict[str, Role]
    whole: bool
    cost: float  # rough nanoseconds per step of one series; it sizes the tasks of threads

    @cached_property
    def widest(self) -> int:
        """The cells in the widest row that the stage writes or carries from step to step."""
        kinds = Kind.WRITE, Kind.STATE, *[Kind.SCRATCH] * self.whole
        return max((role.width for role in self.roles.values() if role.kind in kinds), default=0)

    @cached_property
    def two_way(self) -> bool:
        return any(role.kind == Kind.BACK_STATE for role in self.roles.values())


def stage(
    common: dict[str, Role] | None = None, /, *, whole: bool = False, cost: float = 1.0, **own: Role
) -> Callable[[Any], Stage]:
    """Make a stage of a function. Its arguments have their roles in `common` or in `own`."""
    roles = (common or {}) | own

    def decorate(function: Any) -> Stage:
        ordered = {name: roles[name] for name in inspect.signature(function).parameters}
        return Stage(inline(function), ordered, whole, cost)

    return decorate
