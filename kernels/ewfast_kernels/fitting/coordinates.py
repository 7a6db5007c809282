"""The optimiser's coordinates, which straighten the two ridges of the objective.

In place of α it moves ρ = αλ / (αλ + 1 − α), the data's share of a steady prediction, so that the
corner λ → 0, α → 1 becomes an ordinary edge. In place of the anchor's offset it moves that offset
times 1 − ρ, which stays finite as the process approaches a unit root.
"""

from collections.abc import Callable
from functools import cache

import numpy as np

from ..chances import unfolder
from ..families.base import Family
from ..jit import inline
from ..recursion import CONSTANTS, DATA_WEIGHT, DISCOUNT
from ..simd import Cells, Real, copy, exp, local, maximum, skip, where
from .scoring import GRADIENT, fitted_constants
from .steps import DIRECT, SETUP_CONSTANTS


@inline
def _rest(share: Real) -> Real:
    """1 − ρ. It reaches 0 only while the anchor's offset is held at 0."""
    return maximum(1.0 - share, 1e-16)


@cache
def coordinates(family: Family, n_free: int) -> tuple[Callable[..., None], Callable[..., None]]:
    width, n_given, n_fitted = family.layout.width, family.constants, fitted_constants(family)
    first_free = 2 + n_fitted
    count, unfold = first_free + n_free, unfolder(family.chances)

    @inline
    def place(
        point: Cells, setup: Cells, origin: Cells, basis: Cells, law: Cells, anchor: Cells
    ) -> None:
        """Write the law and the anchor at `point`."""
        direct, share = setup[DIRECT] > 0.0, point[1]
        law[DISCOUNT] = point[0]
        law[DATA_WEIGHT] = where(direct, share, share / (share + point[0] * (1.0 - share)))
        copy(skip(setup, SETUP_CONSTANTS), skip(law, CONSTANTS), n_given)
        for i in range(n_fitted):
            law[CONSTANTS + i] = exp(point[2 + i])
        copy(origin, anchor, width)
        for j in range(n_free):
            offset = point[first_free + j] / where(direct, 1.0, _rest(share))
            for k in range(width):
                anchor[k] += offset * basis[j * width + k]
        if n_free > 0:  # a step to a negative chance must fail, and not be read as a folded one
            plain = local(point, width)
            copy(anchor, plain, width)
            unfold(plain)
            for k in range(width):
                anchor[k] = where(plain[k] == anchor[k], anchor[k], np.nan)

    @inline
    def chain(values: Cells, stride: int, point: Cells, slopes: tuple[Real, Real, Real]) -> None:
        """Turn derivatives by the parameters into those by the coordinates."""
        by_discount, by_share, stretch = slopes
        values[0] += by_discount * values[stride]
        values[stride] *= by_share
        for j in range(first_free, count):
            values[stride] += point[j] * stretch * stretch * values[j * stride]
            values[j * stride] *= stretch

    @inline
    def restate(point: Cells, setup: Cells, evaluation: Cells, work: Cells) -> None:
        """Turn an evaluation at `point` into one by the coordinates."""
        share = point[1]
        scale = 1.0 / (share + point[0] * (1.0 - share))
        slopes = (
            -share * (1.0 - share) * scale * scale,
            point[0] * scale * scale,
            1.0 / _rest(share),
        )
        copy(skip(evaluation, GRADIENT), work, count * (count + 1))
        for i in range(2 * count + 1):  # the gradient, the information's rows, its columns
            start, stride = (i * count, 1) if i <= count else (i - 1, count)
            chain(skip(work, start), stride, point, slopes)
        for i in range(count * (count + 1)):
            evaluation[GRADIENT + i] = where(setup[DIRECT] > 0.0, evaluation[GRADIENT + i], work[i])

    return place, restate
