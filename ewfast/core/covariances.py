"""Large covariance matrices, which are never held for every step unless they are asked for.

Any subset of a Gaussian vector's components follows the vector's own recursion, and so do its
means and variances without the covariances. So the usual stages run on such a `Part`, and the
whole matrix is put together only where it is needed.
"""

import copy
from collections.abc import Iterator
from itertools import combinations
from typing import Any, NamedTuple, Self

import numpy as np

from ewfast_kernels.recursion import MEAN
from ewfast_kernels.stages.carry import places
from ewfast_kernels.stages.filter import carrying_stage
from ewfast_kernels.stages.shares import (
    IS_SEEN,
    N_SHARES,
    OF_ANCHOR,
    OF_DATA,
    OF_PAST,
    shares_stage,
)
from ewfast_kernels.traversal.driver import MOST_IN_LANES

from ..families import Family, MultivariateGaussian
from ..support.types import Arrays
from .observations import Observations
from .parameters import Parameters, starting

_NEGLIGIBLE = 1e-280  # a weight whose products would be denormal, and slow
_STATES = "state", "back"


class Part(NamedTuple):
    """A family whose components and cells are among those of a whole one."""

    whole: Family
    family: Family
    components: np.ndarray | None  # None for all
    cells: np.ndarray

    @classmethod
    def marginals(cls, whole: Any) -> Self:
        k, each = whole.size, np.arange(whole.size)
        return cls(whole, whole.marginals, None, np.r_[each, k + each * (k + 1)])

    @classmethod
    def blocks(cls, whole: Any) -> Iterator[Self]:
        """Subsets that any stage can take, and that have every pair of components between them."""
        k = whole.size
        runs = np.array_split(np.arange(k), max(-(-2 * k // MOST_IN_LANES), 2))
        for each in map(np.concatenate, combinations(runs, 2)):
            square = k + each[:, None] * k + each
            yield cls(whole, MultivariateGaussian(len(each)), each, np.r_[each, square.ravel()])

    def in_state(self, width: int) -> np.ndarray:
        """Where this part's cells are in a state of the whole, plain or carried."""
        found: list[np.ndarray] = []
        at, size, done = places(self.whole.kernel), self.whole.width, 0
        for start in MEAN, at.last_seen + MEAN:
            if start < width:
                found += np.arange(done, start), start + self.cells
                done = start + size
        return np.concatenate([*found, np.arange(done, width)])

    def operands(self, whole: Arrays) -> Arrays:
        own = {name: self.in_state(x.shape[-1]) for name, x in whole.items() if name in _STATES}
        own |= {"anchor": self.cells} if "anchor" in whole else {}
        return whole | {name: whole[name].take(where, -1) for name, where in own.items()}

    def parameters(self, whole: Parameters) -> Parameters:
        anchor = None if whole.anchor is None else whole.anchor[..., self.cells]
        extras = starting(whole.steady_start)
        return Parameters(self.family, whole.dynamics, anchor, whole.labels, None, extras)

    def data(self, whole: Observations) -> Observations:
        own, y = copy.copy(whole), whole.batch.values
        if self.components is not None:  # a step is missing if any component of the whole is
            y = np.where(np.isnan(y).any(axis=-1, keepdims=True), np.nan, y[..., self.components])
        own.family, own.arrays = self.family, whole.arrays | {"y": y}
        return own


def advance(data: Observations, operands: Arrays) -> None:
    """Move the carried state among the operands through the data, and write nothing else."""
    family = data.family
    if family.marginals is None:
        data.run(carrying_stage(family.kernel, data.timed), operands)
        return
    part, state, at = Part.marginals(family), operands["state"], places(family.kernel)
    small, own, kernel = part.data(data), part.operands(operands), part.family.kernel
    # Cells side by side let a lone series run in place, and not in one of eight lanes.
    shares, ends = np.empty((*data.batch.values.shape[:-1], N_SHARES)), own["state"]
    small.run(shares_stage(kernel, data.timed), own | {"state": ends.copy(), "out": shares})
    small.run(carrying_stage(kernel, data.timed), own)

    anchors = operands.get("anchor")
    values, offsets, own_at = data.batch.values, data.batch.grid.offsets, places(kernel)
    for index in np.ndindex(data.batch.grid.shape):
        rows = (slice(None), *index) if offsets is None else slice(*offsets[index[0] :][:2])
        y, mix, cells, end = values[rows], shares[rows], state[index], ends[index]
        anchor = None
        if anchors is not None:
            anchor = np.broadcast_to(anchors, (*state.shape[:-1], family.width))[index]
        now, kept = cells[MEAN : MEAN + family.width], cells[at.last_seen + MEAN :][: family.width]
        seen = np.flatnonzero(mix[:, IS_SEEN]).max(initial=-1) + 1
        if end[own_at.gap] and (seen or not cells[at.gap]):  # a gap has opened after row `seen`
            kept[:] = now
            _mix(kept, y[:seen], mix[:seen], anchor, end[own_at.last_seen + MEAN :])
        _mix(now, y, mix, anchor, end[MEAN:])
    state[..., part.in_state(state.shape[-1])] = ends
    state[..., at.off_edge] = 0  # the marginals cannot tell, and a score finds out for itself


def _mix(cells: np.ndarray, y: np.ndarray, shares: np.ndarray, anchor: Any, end: Any) -> None:
    """Take these steps in place, given the means m with which they `end`.

    The result is a mixture of the old law, the anchor and the rows. With weights w, means μ and
    covariances Σ, its own covariance is the sum of w (Σ + (μ − m)(μ − m)ᵀ): one matrix product.
    """
    k = y.shape[-1]
    left = np.cumprod(np.r_[1.0, shares[::-1, OF_PAST]])[::-1]  # of what stands before each step
    laws = [(left[0], cells)]
    laws += [] if anchor is None else [(shares[:, OF_ANCHOR] @ left[1:], anchor)]
    weights = shares[:, OF_DATA] * left[1:]
    counts = weights > _NEGLIGIBLE
    y = y if counts.all() else y[counts]
    points = np.empty((len(y) + len(laws), k))
    np.subtract(y, end[:k], out=points[: len(y)])
    points[len(y) :] = [law[:k] - end[:k] for _, law in laws]
    points *= np.sqrt(np.r_[weights[counts], [weight for weight, _ in laws]])[:, None]
    cells[k:] *= left[0]
    cells[k:] += (points.T @ points).ravel()
    for weight, law in laws[1:]:
        cells[k:] += weight * law[k:]
