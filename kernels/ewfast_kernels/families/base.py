"""What the kernels need to know of a family, and the pieces that most families share.

Argument names are the same throughout:

    y      one observation
    x      its statistic per unit of size, in the cells of the family's layout
    n      its size: the exposure, a multinomial total, or 1
    mean   an expected statistic, in the same cells as x
    c      the family's constants, such as a negative binomial's r
    p      what `solve` worked out from `mean`: the usual parameters, then anything worth keeping
    key    a random key (see `sampling`)
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..jit import F, inline
from ..moments import Layout, plain
from ..simd import Cells, Mask, Real, any_of, maximum, minimum, spread, where
from ..simd.elementary import SMALLEST

LARGEST = 1e300  # of any observation, so that differences stay finite
LARGEST_ROOT = 1e150  # of one that is squared
LEAST_COUNT = 0.5  # in a conjugate law. It is what Jeffreys' prior gives a rate or a chance.
ROUNDING = 2.0**-50  # a relative distance from the edge of the mean space that is only noise
FACTORED: dict[Callable[..., Real], tuple[float, Callable[..., tuple[Real, Real]]]] = {}


@inline
def identity(y: Cells, c: Cells, x: Cells) -> Real:
    x[0] = y[0]
    return spread(1.0, y[0])


@inline
def ratio(count: Real, exposure: Real) -> Real:
    return count / exposure


@inline
def at_least(total: Real, least: float) -> Real:
    """A conjugate law's total of counts. With none, it would be sure that there never are any."""
    return where(total < least, least, total)


@inline
def negative(y: Cells, n: Real, c: Cells) -> Mask:
    return y[0] < 0.0


@inline
def not_positive(y: Cells, n: Real, c: Cells) -> Mask:
    return y[0] <= 0.0


@inline
def unit_base(y: Cells, n: Real, c: Cells) -> Real:
    return spread(0.0, n)


@inline
def clamp(value: Real, low: Real, high: Real) -> Real:
    return minimum(maximum(value, low), high)


@inline
def clamp_positive(value: Real) -> Real:
    return clamp(value, SMALLEST, LARGEST)


@inline
def or_point_mass(log_density: Real, collapsed: Mask, hit: Mask) -> Real:
    """The log density of a continuous law, which may have collapsed to a point."""
    if any_of(collapsed):
        return where(collapsed, where(hit, np.inf, -np.inf), log_density)
    return log_density


def factored(power: float, parts: Callable[..., tuple[Real, Real]]) -> Callable[[F], F]:
    """Mark a `log_kernel` as power·log(factor) + rest off the edge, where `parts` gives the two.

    A fit then multiplies the factors, and takes one logarithm for the whole series.
    """

    def decorate(log_kernel: F) -> F:
        FACTORED[log_kernel] = power, parts
        return log_kernel

    return decorate


@dataclass(frozen=True, eq=False, kw_only=True)
class Family:
    """The log density is n·log_kernel + log_base."""

    layout: Layout = plain(1)  # noqa: RUF009 (it is immutable)
    inputs: int = 1  # numbers in one observation
    constants: int = 0
    solved: int = 1  # cells of p
    chances: tuple[int, ...] = ()  # the cells that may be folded; see `chances`
    fewest: int = 0  # observations that take the mean off the edge, if not about `inputs`
    cost: float = 1.0  # of `solve` and `log_kernel`, in rough nanoseconds

    rejects: Callable[..., Mask]
    """(y, n, c): whether y is outside the support. NaN is not."""
    statistic: Callable[..., Real] = identity
    """(y, c, x): write h(y) to x and return 1, or write h(y)/n and return its own size n."""
    per_exposure: Callable[..., Real] = ratio
    """(y, n): x, for a count that has an exposure."""
    solve: Callable[..., Mask]
    """(mean, c, p): fill p, with limits on the edge. Return whether `mean` is off the edge."""
    log_kernel: Callable[..., Real]
    """(x, mean, c, p): θ·x − ψ(θ), give or take a term in x alone."""
    log_base: Callable[..., Real] = unit_base
    """(y, n, c): the rest of the log density."""
    precision: Callable[..., None]
    """(v, mean, c, p, out): write ψ''(θ)⁻¹·v, for a tangent v."""
    draw: Callable[..., None]
    """(key, n, mean, c, p, y): write a draw, inside the support, to y."""
    log_marginal: Callable[..., Real] | None = None
    """(x, n, mean, size, c): in place of n·log_kernel when θ follows its conjugate law."""
    constant_score: Callable[..., None] | None = None
    """(x, n, mean, c, score, information): write both, for the logarithm of each constant."""
    channels: tuple["Family", ...] = ()
    """The first channel of a product, and the rest of it."""
