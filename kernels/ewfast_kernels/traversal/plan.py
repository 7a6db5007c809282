"""The int64 table that tells a compiled traversal where a stage's arrays lie."""

import math
from collections.abc import Container
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from .memory import ABSENT, PRESENT, SOMETIMES
from .stage import Grid, Kind, Role, Stage

# The header, which is followed by one record per operand.
(
    N_OPERANDS,
    N_SERIES,
    N_STEPS,
    OFFSETS,  # address of a ragged panel's offsets, else 0
    BEFORE,  # rows before the first step
    AFTER,  # steps at the end that get no row
    LEAST_ROWS,  # 1 if the stage must see even an empty series, as a row of NaN
    STORED_KINDS,  # a bit for each kind of operand that has an array
    TILE_STEPS,
    STRIP,  # groups of series that advance together
    TWO_WAY,
    STAGE,  # address of the compiled stage
    TILE_BYTES,  # of all per-step tiles
    KEPT_BYTES,  # of all per-series rows of one group
    HEADER,
) = range(15)

(
    KIND,
    WIDTH,
    ADDRESS,  # 0 if there is no array
    STEP_STRIDE,
    CELL_STRIDE,
    SERIES_STRIDE,
    STARTS,  # if not 0, the address of each series' multiple of the series stride
    EXTRA,  # rows beyond the tile's steps
    SHIFT,  # steps between a row and the place in the array that it stands for
    PLACE,  # byte offset of its tile or row in the working memory
    MOVER,  # address of the CPU's code that converts between the array and a tile
    DIRECT,  # whether a stage can use the array in place
    AHEAD,  # bytes from a tile's first row to the part of the array that will be needed next
    AT_END,  # if not 0, the same for the last tile, from the start of the series
    PER_LANE,  # prefetching for row t reaches a further (t % 8)·PER_LANE + (t // 8)·PER_BLOCK
    PER_BLOCK,
    PER_CELL,  # and this much more for each further cell
    RECORD,
) = range(18)


class Geometry(NamedTuple):
    """All that a plan needs to know of an array."""

    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: np.dtype


def _series_stride(shape: tuple[int, ...], strides: list[int]) -> int | np.ndarray:
    """The one stride that walks these axes in C order, or else the offset of every series."""
    axes = [(length, stride) for length, stride in zip(shape, strides, strict=True) if length > 1]
    if all(outer[1] == inner[0] * inner[1] for outer, inner in pairwise(axes)):
        return axes[-1][1] if axes else 0
    offsets = np.ix_(*(np.arange(length, dtype=np.int64) * stride for length, stride in axes))
    return np.ravel(sum(offsets))


def presence(stage: Stage, given: Container[str]) -> str:
    """Which of the stage's tiles have rows, for `memory.tiles_at`."""

    def of(name: str, kind: Kind) -> str:
        if name not in given and kind in (Kind.READ, Kind.WRITE, Kind.GIVEN):
            return ABSENT
        return SOMETIMES if stage.two_way and kind == Kind.WRITE else PRESENT

    return "".join(of(name, role.kind) for name, role in stage.roles.items())


class Plan:
    """The table, and the index arrays that it points to."""

    def __init__(self, roles: dict[str, Role], grid: Grid, geometries: dict[str, Geometry]) -> None:
        if unknown := geometries.keys() - roles.keys():
            raise TypeError(f"the stage takes no {sorted(unknown)}")
        self.table = np.zeros(HEADER + RECORD * len(roles), np.int64)
        self.records = dict(zip(roles, self.table[HEADER:].reshape(-1, RECORD), strict=True))
        self.indices: dict[int, np.ndarray] = {}  # by the position of their address in the table
        self.used = [name for name in roles if name in geometries or roles[name].kind > Kind.WRITE]
        self.stepped = [name for name in self.used if roles[name].kind <= Kind.SCRATCH]
        self.row_cells = max(sum(roles[name].width for name in self.stepped), 1)
        self.n_rows = max(grid.n_steps + grid.lead, 1)
        self.n_series = math.prod(grid.shape)
        self.table[[N_OPERANDS, N_SERIES]] = len(roles), self.n_series
        self.table[N_STEPS] = grid.n_steps
        self.table[[BEFORE, AFTER]] = grid.lead * grid.opens, grid.lead * (not grid.closes)
        if grid.offsets is not None:
            self._point(OFFSETS, grid.offsets)
        for number, (name, role) in enumerate(roles.items()):
            record = self.records[name]
            record[[KIND, WIDTH]] = role.kind, role.width
            record[[EXTRA, SHIFT]] = grid.lead * role.looks_ahead, grid.lead * role.lands_ahead
            if name in geometries:
                self._locate(name, HEADER + RECORD * number, role, grid, geometries[name])
        self.table[STORED_KINDS] = sum({1 << roles[name].kind for name in geometries})
        self.address_slots = {
            name: HEADER + RECORD * list(roles).index(name) + ADDRESS for name in geometries
        }

    def _point(self, slot: int, index: np.ndarray) -> None:
        self.indices[slot] = np.ascontiguousarray(index, np.int64)
        self.table[slot] = self.indices[slot].ctypes.data

    def _locate(self, name: str, at: int, role: Role, grid: Grid, geometry: Geometry) -> None:
        per_step = role.kind <= Kind.SCRATCH
        ragged = per_step and grid.offsets is not None
        if not per_step:
            wanted = (*grid.shape, role.width)
        elif grid.offsets is None:
            wanted = (grid.n_steps, *grid.shape, role.width)
        else:
            wanted = (int(grid.offsets[-1]), role.width)
        # Compiled code trusts these numbers, so an array that does not fit must stop here.
        spare = len(wanted) - len(geometry.shape)
        shape = (1,) * spare + geometry.shape
        may_broadcast = role.kind in (Kind.READ, Kind.GIVEN)
        if spare < 0 or any(
            have != want and not (have == 1 and may_broadcast)
            for have, want in zip(shape, wanted, strict=True)
        ):
            raise ValueError(f"{name} has shape {geometry.shape}, where {wanted} is needed")
        padded = (0,) * spare + geometry.strides
        strides = [0 if have == 1 else stride for have, stride in zip(shape, padded, strict=True)]

        record = self.records[name]
        record[CELL_STRIDE] = strides.pop()
        record[STEP_STRIDE] = strides.pop(0) if per_step else 0
        if ragged and grid.offsets is not None:
            record[SERIES_STRIDE] = record[STEP_STRIDE]
            self._point(at + STARTS, grid.offsets)
        elif strides and isinstance(strides[0], bytes):  # each series' own distance, in items
            record[SERIES_STRIDE] = geometry.dtype.itemsize
            self._point(at + STARTS, np.frombuffer(strides[0], np.int64))
        elif isinstance(across := _series_stride(grid.shape, strides), np.ndarray):
            record[SERIES_STRIDE] = 1
            self._point(at + STARTS, across)
        else:
            record[SERIES_STRIDE] = across

    def lay_out(self, tile_steps: int, cell_bytes: int, multiple: int = 1) -> None:
        """Give each operand its place in the working memory, for a `multiple` of rows."""
        self.table[TILE_STEPS] = tile_steps
        for name in self.used:
            record = self.records[name]
            per_step = record[KIND] <= Kind.SCRATCH
            total = TILE_BYTES if per_step else KEPT_BYTES
            rows = -(-(tile_steps + record[EXTRA]) // multiple) * multiple if per_step else 1
            record[PLACE] = self.table[total]
            self.table[total] += rows * record[WIDTH] * cell_bytes
