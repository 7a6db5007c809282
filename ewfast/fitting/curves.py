"""Many log-likelihood curves at once: where each peaks, and where it falls to a given floor."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

_MOST_ZOOMS = 14  # each at least halves the range


def at(array: np.ndarray, places: np.ndarray) -> np.ndarray:
    """One entry of each row."""
    return np.take_along_axis(array, places[..., None], axis=-1)[..., 0]


def between(low: np.ndarray, high: np.ndarray, fractions: np.ndarray) -> np.ndarray:
    """Points on a new last axis, with exact ends."""
    return low[..., None] * (1 - fractions) + high[..., None] * fractions


def span(inside: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first and the last place of each row that is inside."""
    return inside.argmax(axis=-1), inside.shape[-1] - 1 - inside[..., ::-1].argmax(axis=-1)


def around_top(values: np.ndarray, drop: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The places just outside all that is within `drop` of each row's top, or else its ends."""
    first, last = span(values >= (values.max(axis=-1) - drop)[..., None])
    return np.maximum(first - 1, 0), np.minimum(last + 1, values.shape[-1] - 1)


class Curves(NamedTuple):
    """Values at rising nodes, on the last axis."""

    nodes: np.ndarray
    values: np.ndarray

    @classmethod
    def scan(
        cls,
        function: Callable[[np.ndarray], np.ndarray],
        low: np.ndarray,
        high: np.ndarray,
        count: int,
        drop: np.ndarray,
    ) -> "Curves":
        """Zoom in until all that is within `drop` of the top takes half of `count` even nodes.

        `function` is given NaN for the curves that are done, so no curve depends on another.
        """
        live, values = np.ones(low.shape, bool), np.full((*low.shape, count), -np.inf)
        for _ in range(_MOST_ZOOMS):
            nodes = between(low, high, np.linspace(0, 1, count))
            values[live] = function(np.where(live[..., None], nodes, np.nan))[live]
            first, last = around_top(values, drop)
            live &= last - first < count // 2
            if not live.any():
                break
            low, high = np.where(live, at(nodes, first), low), np.where(live, at(nodes, last), high)
        return cls(nodes, values)

    def peak(self) -> np.ndarray:
        """The top of the parabola through the three highest of even nodes."""
        values, top = self.values, self.values.max(axis=-1)
        if values.shape[-1] < 3:
            return top
        middle = values.argmax(axis=-1).clip(1, values.shape[-1] - 2)
        left, centre, right = (at(values, middle + k) for k in (-1, 0, 1))
        slope, bend = (right - left) / 2, 2 * centre - left - right
        # Beside a cliff a parabola overshoots, so it may add no more than the gentler side drops.
        most = top + np.maximum(top - np.median([left, centre, right], axis=0), bend / 64)
        vertex = np.minimum(centre + slope**2 / (2 * bend), most)
        return np.where((abs(slope) < bend) & (bend < np.inf), vertex, top)

    def ends(self, peak: np.ndarray, floor: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The outermost points at `floor`. Between nodes, √(peak − value) is taken as linear."""
        nodes, values = self
        least = np.minimum(floor, values.max(axis=-1))
        depth, wanted = np.sqrt(np.maximum(peak[..., None] - values, 0)), np.sqrt(peak - floor)

        def end(inner: np.ndarray, way: int) -> np.ndarray:
            outer = np.clip(inner + way, 0, values.shape[-1] - 1)
            share = (wanted - at(depth, inner)) / (at(depth, outer) - at(depth, inner))
            share = np.where(at(depth, outer) < np.inf, np.nan_to_num(share).clip(0, 1), 1)
            return at(nodes, inner) + share * (at(nodes, outer) - at(nodes, inner))

        first, last = span(values >= least[..., None])
        return end(first, -1), end(last, 1)
