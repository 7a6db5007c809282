"""A chance in one cell, with as many digits near 1 as near 0.

A cell holds the chance p or, close to 1, p − 1, which is negative. Such a cell is "folded". So any
plain chance is a valid cell, and ordinary data never leave the plain arithmetic.
"""

from collections.abc import Callable
from functools import cache

from .jit import inline
from .moments import Share, blend, plain
from .simd import Cells, Real, Tile, any_of, minimum, where
from .simd.elementary import SMALLEST

_NEAR = 2.0**-16  # farther from 1, a plain chance leaves 11 digits to 1 − p


@inline
def both(cell: Real) -> tuple[Real, Real]:
    """p and 1 − p."""
    return where(cell < 0.0, 1.0 + cell, cell), where(cell < 0.0, -cell, 1.0 - cell)


@inline
def _folded(p: Real, rest: Real) -> Real:
    """A state loses its denormals, so those become 1 here, and not 0 there."""
    return where(rest < _NEAR, where(rest < SMALLEST, 1.0, -rest), p)


@inline
def ratio(count: Real, trials: Real) -> Real:
    cell = count / trials
    if any_of((cell > 1.0 - _NEAR) & (count < trials)):
        cell = where(cell > 1.0 - _NEAR, _folded(cell, (trials - count) / trials), cell)
    return cell


@inline
def _merge(share: Share, old: Cells, new: Cells, out: Cells) -> None:
    cell = blend(share, old[0], new[0])
    near = ((minimum(old[0], new[0]) < 0.0) | (cell > 1.0 - _NEAR)) & (share[1] != 0.0)
    if any_of(near):
        (p_old, rest_old), (p_new, rest_new) = both(old[0]), both(new[0])
        exact = _folded(blend(share, p_old, p_new), blend(share, rest_old, rest_new))
        cell = where(near, exact, cell)
    out[0] = cell


@inline
def _difference(start: Cells, end: Cells, out: Cells) -> None:
    change, near = end[0] - start[0], minimum(start[0], end[0]) < 0.0
    if any_of(near):
        change = where(near, both(start[0])[1] - both(end[0])[1], change)
    out[0] = change


LAYOUT = plain(1)._replace(merge=_merge, difference=_difference)


@inline
def _nothing_to_unfold(cells: Cells) -> None:
    pass


@inline
def _nothing_to_show(out: Tile, rest: Tile, t: int) -> None:
    pass


@cache
def unfolder(chances: tuple[int, ...]) -> Callable[..., None]:
    """What makes the cells at these places plain, before they leave the kernels."""

    @inline
    def unfold(cells: Cells) -> None:
        for k in chances:
            cells[k] = both(cells[k])[0]

    return unfold if chances else _nothing_to_unfold


@cache
def row_unfolder(chances: tuple[int, ...]) -> Callable[..., None]:
    """The same for row t of an estimate. If there is a `rest`, it gets each 1 − p."""

    @inline
    def unfold(out: Tile, rest: Tile, t: int) -> None:
        for k in chances:
            out[t][k], complement = both(out[t][k])
            if len(rest) > 0:
                rest[t][k] = complement

    return unfold if chances else _nothing_to_show
