"""What a task works on: one chunk of a panel, which knows its place in the whole."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from ewfast_kernels.traversal.stage import Grid, Kind, Stage

from ..core.observations import Arrays, Observations
from ..data import Aligned, Batch
from ..data.clock import Clock
from ..families import Family
from ..fitting.problem import with_fitted
from ..support import checks


class Piece(Batch):
    """Messages and tables give the series and positions of the whole panel."""

    whole: Grid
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

    def describe(self, series: int, step: int) -> str:
        index = tuple(self.indices()[:, series].tolist()) or (0,)
        name = self.labels.keys[series] if self.labels else index[0] if len(index) == 1 else index
        date = f" ({self.calendar.show(step)})" if self.calendar else ""
        return f"series {name!r}, position {self.corner[0] + step}{date}"

    @contextmanager
    def indexing(self) -> Iterator[None]:
        """For checks that give an index into an array, and know nothing of series."""
        try:
            yield
        except ValueError as error:
            if " at index " not in str(error):
                raise
            start = self.corner[self.ahead :]
            raise ValueError(f"{error} of the chunk that starts at {start}") from None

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

    def step_table(self, columns: Any) -> Any:
        table = super().step_table(columns)
        return table[self.rows()[1] >= self.overlap_steps] if self.overlap_steps else table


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


def with_law(family: Family, law: np.ndarray) -> Family:
    """Undo `without_series`, for the series of this law."""
    return with_fitted(family, law, [k for k, x in family.constants.items() if not np.isnan(x)])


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
