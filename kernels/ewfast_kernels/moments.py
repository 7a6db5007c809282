"""How expected statistics are averaged: plainly, or as a mean and a covariance.

A covariance is never formed as E[yyᵀ] − E[y]E[y]ᵀ, which cancels. Its derivatives ("tangents")
are those of the raw moments about the point's own mean, so they change when the point moves.
"""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

from .jit import inline
from .simd import Cells, Mask, Real, local, loop_count, skip, where

# Whether the new weight is the heavier, and the lighter one's share, negative if it is the old one.
Share = tuple[Mask, Real]


@inline
def share_of(old: Real, new: Real) -> Share:
    """Stepping from the heavier side keeps constants exact, and small values after large ones."""
    heavier = new > old
    return heavier, where(new > 0.0, where(heavier, -old, new) / (old + new), 0.0)


@inline
def blend(share: Share, old: Real, new: Real) -> Real:
    return where(share[0], new, old) + share[1] * (new - old)


class Layout(NamedTuple):
    """The arithmetic of `width` cells. `out` may be one of the inputs of `merge`."""

    width: int
    merge: Callable[..., None]  # (share, old, new, out): the weighted average
    difference: Callable[..., None]  # (start, end, out): end − start, as a tangent at start
    transport: Callable[..., None]  # (tangent, start, end): restate a tangent at another point
    pull_back: Callable[..., None]  # (gradient, start, end): from tangents at end to those at start


@inline
def _unchanged(vector: Cells, start: Cells, end: Cells) -> None:
    pass


@cache
def plain(width: int) -> Layout:
    @inline
    def merge(share: Share, old: Cells, new: Cells, out: Cells) -> None:
        for k in range(width):
            out[k] = blend(share, old[k], new[k])

    @inline
    def difference(start: Cells, end: Cells, out: Cells) -> None:
        for k in range(width):
            out[k] = end[k] - start[k]

    return Layout(width, merge, difference, _unchanged, _unchanged)


@cache
def central(size: int) -> Layout:
    """`size` means, then their covariance matrix by rows."""
    width = size + size * size

    @inline
    def merge(share: Share, old: Cells, new: Cells, out: Cells) -> None:
        between, moved = abs(share[1]) * (1.0 - abs(share[1])), local(out, size)
        for i in range(size):
            moved[i] = new[i] - old[i]
        for i in range(size):
            pull = moved[i]
            for j in range(loop_count(out, size)):
                k = size + i * size + j
                out[k] = blend(share, old[k], new[k]) + between * (pull * moved[j])
        for i in range(size):
            out[i] = blend(share, old[i], new[i])

    @inline
    def difference(start: Cells, end: Cells, out: Cells) -> None:
        for i in range(size):
            out[i] = end[i] - start[i]
        for i in range(size):
            for j in range(size):
                k = size + i * size + j
                out[k] = end[k] - start[k] + out[i] * out[j]

    @inline
    def transport(tangent: Cells, start: Cells, end: Cells) -> None:
        for i in range(size):
            for j in range(size):
                moved = (end[i] - start[i]) * tangent[j] + tangent[i] * (end[j] - start[j])
                tangent[size + i * size + j] -= moved

    @inline
    def pull_back(gradient: Cells, start: Cells, end: Cells) -> None:
        for i in range(size):
            for j in range(size):
                gradient[i] -= 2.0 * gradient[size + i * size + j] * (end[j] - start[j])

    return Layout(width, merge, difference, transport, pull_back)


@cache
def diagonal(size: int) -> Layout:
    """`size` means, then their variances: `central` without the covariances."""

    @inline
    def merge(share: Share, old: Cells, new: Cells, out: Cells) -> None:
        between = abs(share[1]) * (1.0 - abs(share[1]))
        for i in range(size):
            moved = new[i] - old[i]
            out[size + i] = blend(share, old[size + i], new[size + i]) + between * (moved * moved)
        for i in range(size):
            out[i] = blend(share, old[i], new[i])

    @inline
    def difference(start: Cells, end: Cells, out: Cells) -> None:
        for i in range(size):
            out[i] = end[i] - start[i]
        for i in range(size):
            out[size + i] = end[size + i] - start[size + i] + out[i] * out[i]

    @inline
    def transport(tangent: Cells, start: Cells, end: Cells) -> None:
        for i in range(size):
            tangent[size + i] -= 2.0 * (end[i] - start[i]) * tangent[i]

    @inline
    def pull_back(gradient: Cells, start: Cells, end: Cells) -> None:
        for i in range(size):
            gradient[i] -= 2.0 * gradient[size + i] * (end[i] - start[i])

    return Layout(2 * size, merge, difference, transport, pull_back)


@cache
def joined(first: Layout, second: Layout) -> Layout:
    """The cells of `first`, then those of `second`."""
    offset, merge_first, merge_second = first.width, first.merge, second.merge

    @inline
    def merge(share: Share, old: Cells, new: Cells, out: Cells) -> None:
        merge_first(share, old, new, out)
        merge_second(share, skip(old, offset), skip(new, offset), skip(out, offset))

    def on_both(one: Callable[..., None], other: Callable[..., None]) -> Callable[..., None]:
        @inline
        def apply(a: Cells, b: Cells, c: Cells) -> None:
            one(a, b, c)
            other(skip(a, offset), skip(b, offset), skip(c, offset))

        return apply

    return Layout(offset + second.width, merge, *map(on_both, first[2:], second[2:]))
