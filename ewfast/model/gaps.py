"""The missing steps at the end of the data. A forecast simulates them before its own steps.

A state counts them. Their exposures and times, if the data have any, are kept in a table of rows.
"""

import copy
from collections.abc import Sequence

import numpy as np

from ewfast_kernels.recursion import LAST_SIZE
from ewfast_kernels.stages.carry import places
from ewfast_kernels.stages.common import state_width
from ewfast_kernels.traversal import cpu
from ewfast_kernels.traversal.stage import Grid

from ..core.blocks import within_runs
from ..core.covariances import Part
from ..core.observations import Observations
from ..families import Family
from ..support.types import Arrays
from .simulation import simulator_for

# The table's columns: the series' number, the step's place in its gap, and what is known of it.
_SERIES, _PLACE = range(2)
_KNOWN = {"exposure": 2, "times": 3}
NO_ROWS = np.empty((0, 4))
_BLOCK_VALUES = 1 << 18  # simulated at once


def gap_lengths(family: Family, cells: np.ndarray) -> np.ndarray:
    return cells[..., places(family.kernel).gap].astype(np.intp).ravel()


def recorded(
    rows: np.ndarray,
    data: Observations,
    lengths: np.ndarray,
    numbers: np.ndarray | None = None,
    absent: bool = False,
) -> np.ndarray:
    """The table once the series `numbers` have taken `data`, and end in gaps of these `lengths`.

    Series that are `absent` from the data have taken only the times that all others share.
    """
    names = data.arrays.keys() & (["times"] if absent else _KNOWN)
    if not names or not (len(rows) or lengths.any()):
        return rows
    known = {name: data.on_host(data.arrays[name])[..., 0] for name in names}
    numbers = np.arange(len(lengths)) if numbers is None else numbers
    grid = Grid(data.batch.grid.n_steps, lengths.shape) if absent else data.batch.grid

    # Padding is no part of a gap, so look back far enough to pass over it.
    padding = np.isnan(known["times"]).sum(axis=0).max() if "times" in known else 0
    n_rows = grid.n_steps if grid.offsets is None else np.diff(grid.offsets)
    series, back = within_runs(np.minimum(np.where(lengths > 0, lengths + padding, 0), n_rows))
    new = np.full((len(series), NO_ROWS.shape[1]), np.nan)
    for name, array in known.items():
        if grid.offsets is None:
            whole = np.broadcast_to(array[..., None], (grid.n_steps, *grid.shape, 1))
            at = -1 - back, *np.unravel_index(series, (*grid.shape, 1))
        else:
            whole, at = (
                np.broadcast_to(array, grid.offsets[-1]),
                (grid.offsets[series + 1] - 1 - back,),
            )
        new[:, _KNOWN[name]] = whole[at]
    if padding:
        exists = ~np.isnan(new[:, _KNOWN["times"]])
        new, (series, back) = new[exists], within_runs(np.bincount(series[exists]))
    new[:, _SERIES], new[:, _PLACE] = numbers[series], lengths[series] - 1 - back

    # Old rows stand only before the new ones, in a gap that began before these data.
    old = rows[:, _SERIES].astype(np.intp)
    standing = np.full(max(old.max(initial=0), numbers.max(initial=0)) + 1, np.inf)
    standing[numbers] = lengths - np.bincount(series, minlength=len(lengths))
    return np.concatenate([rows[rows[:, _PLACE] < standing[old]], new[new[:, _PLACE] >= 0]])


def _of_series(rows: np.ndarray, series: np.ndarray) -> np.ndarray:
    """The rows of these series, which are numbered anew. `rows` are sorted by series."""
    first, stop = (np.searchsorted(rows[:, _SERIES], series, side) for side in ("left", "right"))
    number, place = within_runs(stop - first)
    found = rows[first[number] + place]
    found[:, _SERIES] = number
    return found


def _sorted(rows: np.ndarray) -> np.ndarray:
    return np.asfortranarray(rows[np.argsort(rows[:, _SERIES], kind="stable")])


def regrouped_rows(
    tables: Sequence[np.ndarray], counts: Sequence[int], series: np.ndarray
) -> np.ndarray:
    """The table of some `series`, numbered across parts that have these `counts` of them."""
    rows = np.concatenate(tables)
    rows[:, _SERIES] += np.repeat(np.cumsum(counts) - counts, [len(table) for table in tables])
    return _of_series(_sorted(rows), series)


def latest_totals(cells: np.ndarray) -> np.ndarray:
    """The total of a multinomial's next rows, where none is given: that of the latest."""
    return np.maximum(cells[None, ..., LAST_SIZE, None].round(), 1)


class Gaps:
    """Each series' state at its last observation, and the way from there to the end of the data."""

    def __init__(
        self, family: Family, cells: np.ndarray, rows: np.ndarray, uses: frozenset[str]
    ) -> None:
        self._family, self._rows, self._uses = family, _sorted(rows), uses
        self.lengths = gap_lengths(family, cells)
        self.start = cells[..., : state_width(family.kernel)]
        if self.lengths.any():
            in_gap = self.lengths.reshape(*cells.shape[:-1], 1) > 0
            self.start = np.where(in_gap, cells[..., places(family.kernel).last_seen :], self.start)

    def of_part(self, part: Part) -> "Gaps":
        own = copy.copy(self)
        own._family, own.start = part.family, part.operands({"state": self.start})["state"]
        return own

    def cross(self, operands: Arrays, series: np.ndarray, copies: int, writes: str) -> None:
        """Simulate through the gaps. `operands` have a row for all, or `copies` for each series.

        Their `state` and `position` move on, so the steps that follow get the very random numbers
        that they would have in a longer forecast from the last observation.
        """
        lengths = self.lengths[series]
        if not lengths.any():
            return
        operands["position"] = np.repeat(lengths, copies)[:, None].astype(float)
        stage = simulator_for(self._family, "times" in self._uses, writes, operands)
        for length in np.unique(lengths[lengths > 0]).tolist():
            lanes = np.flatnonzero(np.repeat(lengths == length, copies))
            own = {
                name: np.asfortranarray(array[lanes]) if len(array) > 1 else array
                for name, array in operands.items()
                if name in ("law", "anchor", "spread_cells", "seed", "number", "state")
            }
            own["position"] = np.zeros((len(lanes), 1))
            if self._family.has_totals:
                own["totals"] = latest_totals(own["state"])
            known = self._known(series[lengths == length], length, own["state"][::copies])
            width = stage.roles["out"].width
            block = max(_BLOCK_VALUES // (len(lanes) * width), 1)
            for first in range(0, length, block):
                count = min(block, length - first)
                steps = {
                    k: np.repeat(x[first : first + count], copies, 1) for k, x in known.items()
                }
                out = np.empty((count, len(lanes), width))
                cpu.scan(stage, Grid(count, (len(lanes),)), own | steps | {"out": out})
            operands["state"][lanes] = own["state"]

    def _known(self, series: np.ndarray, length: int, cells: np.ndarray) -> Arrays:
        """The exposures and times in these series' gaps. An unknown exposure is the latest."""
        rows, known = _of_series(self._rows, series), {}
        for name in self._uses:
            array = np.full((length, len(series)), np.nan)
            array[rows[:, _PLACE].astype(np.intp), rows[:, _SERIES].astype(np.intp)] = rows[
                :, _KNOWN[name]
            ]
            known[name] = np.where(np.isnan(array), cells[:, LAST_SIZE], array)[..., None]
        return known
