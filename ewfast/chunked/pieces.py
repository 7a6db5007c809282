"""What a task works on: one chunk of a panel, which knows its place in the whole."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ewfast_kernels.traversal.stage import Grid, Kind, Stage

from ..core.observations import Observations, start_at
from ..data import Aligned, Batch
from ..data.clock import Clock
from ..families import Family
from ..support import checks
from ..support.types import Arrays


@dataclass
class Share:
    """A piece's share of a result, which says how it is to be joined with the others."""

    value: Any
    per_step: bool  # or else per series, and then the last piece of a column has it
    has_components: bool = True  # whether any later axes are the components of y


class Piece(Batch):
    """Messages and tables give the series and positions of the whole panel."""

    is_part = True
    whole: Grid
    past: Any = None  # the latest times of the whole panel, which date a forecast
    corner: tuple[int, ...]  # the first step, and the first series along each axis
    dims: Sequence[Hashable] | None = None  # in xarray, the names of those axes
    overlap_steps = 0  # the first steps belong to earlier chunks, and are only read

    def positions(self) -> tuple[np.ndarray, Any]:
        return super().positions()[0] + self.corner[0], self.whole.n_steps

    def empty(self, width: int, dtype: Any = None) -> Any:
        room = super().empty(width, dtype)
        room[: self.overlap_steps] = np.nan  # no stage writes there
        return room

    def indices(self) -> np.ndarray:
        """Each series' index in the whole panel, with a row for each axis."""
        shape = self.grid.shape
        own = np.indices(shape).reshape(len(shape), int(np.prod(shape)))
        return own + np.array(self.corner[1:], np.intp)[:, None]

    def numbers(self) -> np.ndarray:
        """Each series' number in the whole panel."""
        if not (self.grid.shape and all(self.whole.shape)):
            return np.zeros(self.indices().shape[1], np.intp)
        return np.ravel_multi_index(tuple(self.indices()), self.whole.shape)

    def place(self, series: int, step: int) -> tuple[Any, int]:
        index = tuple(self.indices()[:, series].tolist()) or (0,)
        name = self.labels.keys[series] if self.labels else index[0] if len(index) == 1 else index
        return name, self.corner[0] + step

    def wrap(self, array: Any) -> Share:
        return Share(array[self.overlap_steps :], True, self.components is not None)

    def wrap_series(self, array: Any) -> Share:
        return Share(array, False)

    def as_past(self, before: Batch | None, labels: Any) -> Any:
        dated = self if before else self.replaced(calendar=self.past, overlap_steps=0)
        return Batch.as_past(dated, before, labels)

    def series_table(self, columns: Any) -> Share:
        return Share(super().series_table(columns), False)

    def series_columns(self) -> dict[Any, Any]:
        columns = super().series_columns()
        if self.labels is None:
            pairs = zip(columns.items(), self.corner[1:], strict=True)
            columns = {name: column + first for (name, column), first in pairs}
        if self.dims is None:
            return columns
        return dict(zip(self.dims[1:], columns.values(), strict=False))

    def time_column(self, periods: np.ndarray) -> tuple[Any, Any]:
        if self.calendar is not None or self.ahead:
            return super().time_column(periods)
        return self.dims[0] if self.dims else "step", periods + self.corner[0]

    def step_table(self, columns: Any) -> Share:
        table = super().step_table(columns)
        return Share(
            table[self.rows()[1] >= self.overlap_steps] if self.overlap_steps else table, True
        )


class PieceData(Observations):
    """A chunk's observations. A stage starts from what the neighbouring chunks handed on."""

    before: Arrays
    after: Arrays

    def run(self, stage: Stage, operands: Arrays) -> None:
        carried = {
            name: np.array(self.before[name])
            if name in self.before
            else np.zeros((*self.batch.grid.shape, role.width))
            for name, role in stage.roles.items()
            if role.kind in (Kind.STATE, Kind.BACK_STATE) and name not in operands
        }
        if "state" in carried and "state" not in self.before:
            start_at(carried["state"], operands)
        super().run(stage, operands | carried)
        if "sums" in operands:  # a score's totals run on, so that the last chunk has the whole
            with np.errstate(invalid="ignore"):  # ∞ − ∞ is NaN, as in a single pass
                operands["sums"] += self.before.get("sums", 0)
            carried["sums"] = operands["sums"].copy()
        self.after = carried


class Recipe(NamedTuple):
    """What is the same for all chunks of a call."""

    family: Family
    clock: Clock | None
    names: tuple[str, ...]  # of the per-step arrays, y first

    def data(self, piece: Piece, *arrays: np.ndarray) -> PieceData:
        batch = piece.replaced(values=checks.real_array(arrays[0], "y"))
        options = {name: Aligned(x) for name, x in zip(self.names[1:], arrays[1:], strict=True)}
        data = PieceData(batch, self.family, None, self.clock, piece.components, **options)
        data.before = {}
        return data


def without_series(family: Family) -> Family:
    """The family with one value in place of each per-series constant, so that it travels light."""
    return family.with_constants({k: np.ones(()) for k, x in family.constants.items() if x.ndim})


def with_carry(
    function: Callable[..., Any], data: PieceData, before: Any, *arguments: Any
) -> tuple[Any, Arrays]:
    """`function` of a chunk that follows the carries in `before`, and the chunk's own carry."""
    data.before = {name: array for carry in before for name, array in carry.items()}
    result = function(data, *arguments)
    return result, data.after


def joined(cuts: Sequence[slice], *blocks: np.ndarray) -> np.ndarray:
    """Stretches of consecutive chunks along time."""
    parts = [block[cut] for cut, block in zip(cuts, blocks, strict=True)]
    return parts[0] if len(parts) == 1 else np.concatenate(parts)
