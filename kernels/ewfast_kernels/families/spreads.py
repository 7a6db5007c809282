"""Laws with more spread, or heavier tails, than a family's own. A fit's verbs use them.

Each has the family's centre and takes the numbers s[FACTOR] and s[TAIL]. The factor D multiplies
the variance. The tail is 1/ν: for Student's ν degrees of freedom or, in a law of successes, for the
size ν of the Dirichlet that their chances are drawn from. For other counts, it is the slope of the
factor in the mean. s[FED] is the part of D that a simulated step hands on to a moving variance.
"""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

from .. import sampling
from ..chances import both
from ..jit import inline
from ..simd import Cells, Real, Tile, Word, copy, dot, exp, local, log, log1p, maximum, skip, sqrt
from ..special import log_rising_excess
from ..traversal.stage import Kind, Role, Stage, stage
from . import negative_binomial
from .base import Family

FACTOR, TAIL, FED, SPREAD_WIDTH = range(4)
# They are estimated from the sums of 1, q, √q, the size, m, m² and m·q. See `Spread.errors`.
COUNT, SQUARES, ROOTS, SIZES, LEVELS, LEVEL_SQUARES, CROSSED, SUMS_WIDTH = range(8)
_NUDGE = 1e-3  # of D, for a difference quotient


class Spread(NamedTuple):
    errors: Callable[..., None]
    """(y, x, n, mean, c, s, out): write each channel's squared standardised error q, whose
    mean is 1 in the family itself, and after it m, the first cell of its mean."""
    log_densities: Callable[..., None]
    """(y, x, n, mean, c, s, out): write each channel's."""
    draw: Callable[..., None]
    """(key, n, mean, c, s, y, fed): write a draw to y, and to `fed` the one that the recursion is
    to see."""
    n_channels: int = 1


def _one_channel(
    error: Callable[..., Real], log_density: Callable[..., Real], draw: Callable[..., None]
) -> Spread:
    @inline
    def errors(y: Cells, x: Cells, n: Real, mean: Cells, c: Cells, s: Cells, out: Cells) -> None:
        out[0], out[1] = error(x, n, mean, c), mean[0]

    @inline
    def densities(y: Cells, x: Cells, n: Real, mean: Cells, c: Cells, s: Cells, out: Cells) -> None:
        out[0] = log_density(y, x, n, mean, c, s)

    return Spread(errors, densities, draw)


@cache
def _pearson(family: Family, rank: int) -> Callable[..., Real]:
    width, solved, solve, precision = (
        family.layout.width,
        family.solved,
        family.solve,
        family.precision,
    )
    difference = family.layout.difference

    @inline
    def error(x: Cells, n: Real, mean: Cells, c: Cells) -> Real:
        """q = n·rᵀψ″⁻¹r / rank, with r = x − mean."""
        p, residual, scaled = local(x, solved), local(x, width), local(x, width)
        difference(mean, x, residual)
        solve(mean, c, p)
        precision(residual, mean, c, p, scaled)
        return n * dot(residual, scaled, width) * (1.0 / rank)

    return error


@cache
def _own_density(family: Family) -> Callable[..., Real]:
    solved, solve, log_kernel = family.solved, family.solve, family.log_kernel

    @inline
    def log_kernel_at(x: Cells, mean: Cells, c: Cells) -> Real:
        p = local(x, solved)
        solve(mean, c, p)
        return log_kernel(x, mean, c, p)

    return log_kernel_at


@cache
def _own_draw(family: Family) -> Callable[..., None]:
    solved, solve, draw = family.solved, family.solve, family.draw

    @inline
    def draw_at(key: Word, n: Real, mean: Cells, c: Cells, y: Cells) -> None:
        p = local(mean, solved)
        solve(mean, c, p)
        draw(key, n, mean, c, p, y)

    return draw_at


@cache
def plain(family: Family) -> Spread:
    """The family's own law."""
    log_kernel, log_base, inputs = _own_density(family), family.log_base, family.inputs
    draw_at = _own_draw(family)

    @inline
    def error(x: Cells, n: Real, mean: Cells, c: Cells) -> Real:
        return 1.0 + 0.0 * n

    @inline
    def log_density(y: Cells, x: Cells, n: Real, mean: Cells, c: Cells, s: Cells) -> Real:
        return n * log_kernel(x, mean, c) + log_base(y, n, c)

    @inline
    def draw(key: Word, n: Real, mean: Cells, c: Cells, s: Cells, y: Cells, fed: Cells) -> None:
        draw_at(key, n, mean, c, y)
        copy(y, fed, inputs)

    return _one_channel(error, log_density, draw)


# How a member is loosened: (mean, c, D, mean′, c′) writes the one with D times the variance.


@inline
def scale_constant(mean: Cells, c: Cells, factor: Real, wider: Cells, constant: Cells) -> None:
    wider[0], constant[0] = mean[0], factor * c[0]


@cache
def scale_cells(first: int, width: int) -> Callable[..., None]:
    """For a family whose variance is in its cells from `first` on."""

    @inline
    def loosen(mean: Cells, c: Cells, factor: Real, wider: Cells, constant: Cells) -> None:
        for k in range(width):
            wider[k] = mean[k] if k < first else factor * mean[k]

    return loosen


@inline
def loosen_gamma(mean: Cells, c: Cells, factor: Real, wider: Cells, constant: Cells) -> None:
    """log E[y] − E[log y] is about half the squared coefficient of variation."""
    wider[0], wider[1] = mean[0] - (factor - 1.0) * (log(mean[1]) - mean[0]), mean[1]


@cache
def loosen_shares(count: int) -> Callable[..., None]:
    @inline
    def loosen(mean: Cells, c: Cells, factor: Real, wider: Cells, constant: Cells) -> None:
        """−log Σ exp E[log y] is about (count − 1) / 2 over the total concentration."""
        total = exp(mean[0])
        for k in range(1, count):
            total = total + exp(mean[k])
        for k in range(count):
            wider[k] = mean[k] + (factor - 1.0) * log(total)

    return loosen


@inline
def loosen_angle(mean: Cells, c: Cells, factor: Real, wider: Cells, constant: Cells) -> None:
    """−log R is about half the variance."""
    shrink = exp((factor - 1.0) * log(sqrt(mean[0] * mean[0] + mean[1] * mean[1] + 1e-300)))
    wider[0], wider[1] = shrink * mean[0], shrink * mean[1]


@cache
def loosening_stage(width: int, loosen: Callable[..., None]) -> Stage:
    """For a family without constants."""
    cells = Role(Kind.READ, width)

    @stage(cost=4.0 * width, mean=cells, factor=Role(Kind.READ), out=Role(Kind.WRITE, width))
    def run(mean: Tile, factor: Tile, out: Tile) -> bool:
        for t in range(len(mean)):
            loosen(mean[t], mean[t], factor[t][0], out[t], out[t])
        return True

    return run


@inline
def ratio(x: Cells, n: Real, mean: Cells, c: Cells) -> Real:
    """The error of a scale family."""
    return x[0] / mean[0]


@cache
def scaled(
    family: Family,
    loosen: Callable[..., None],
    dimension: int,
    student: bool,
    own_error: Callable[..., Real] | None = None,
) -> Spread:
    """A continuous family, whose log density falls with the error as −dimension·q/2.

    With `student` that is exact, and the variance of each draw is multiplied by (ν − 2)/χ²_ν too.
    """
    width, n_constants = family.layout.width, max(family.constants, 1)
    log_kernel, log_base, draw_at = _own_density(family), family.log_base, _own_draw(family)
    n_given, inputs = family.constants, family.inputs
    moves_statistic = loosen is not scale_constant

    @inline
    def widen(mean: Cells, c: Cells, factor: Real, wider: Cells, constant: Cells) -> None:
        copy(c, constant, n_given)
        loosen(mean, c, factor, wider, constant)

    @inline
    def by_slope(x: Cells, n: Real, mean: Cells, c: Cells) -> Real:
        """The slope of the log density in D is dimension·(q − 1)/2."""
        wider, constant = local(x, width), local(x, n_constants)
        widen(mean, c, 1.0 + _NUDGE + 0.0 * n, wider, constant)
        rise = log_kernel(x, wider, constant) - log_kernel(x, mean, c)
        return (rise / (0.5 * dimension) + log1p(_NUDGE + 0.0 * n)) * (1.0 + 1.0 / _NUDGE)

    error = own_error or (by_slope if moves_statistic else _pearson(family, 1))

    @inline
    def log_density(y: Cells, x: Cells, n: Real, mean: Cells, c: Cells, s: Cells) -> Real:
        wider, constant = local(x, width), local(x, n_constants)
        widen(mean, c, s[FACTOR], wider, constant)
        value = log_kernel(x, wider, constant) + log_base(y, n, constant)
        if not student:
            return value
        # With a = ν/2 and u = dimension·q/2, exp(−u) becomes
        # Γ(a + half) / (Γ(a) (a − 1)^half) · (1 + u/(a − 1))^−(a + half).
        half = 0.5 * dimension
        u, a = half * maximum(error(x, n, wider, constant), 0.0), 0.5 / s[TAIL]
        value += u + log_rising_excess(a, half + 0.0 * a) - half * log1p(-1.0 / a)
        return value - (a + half) * log1p(u / (a - 1.0))

    @inline
    def draw(key: Word, n: Real, mean: Cells, c: Cells, s: Cells, y: Cells, fed: Cells) -> None:
        wider, constant, mix = local(mean, width), local(mean, n_constants), 1.0 + 0.0 * n
        if student:
            a = 0.5 / s[TAIL]
            mix = (a - 1.0) * exp(-sampling.log_gamma(sampling.split(key, 1 << 20), a))
        widen(mean, c, mix * s[FACTOR], wider, constant)
        draw_at(key, n, wider, constant, y)
        copy(y, fed, inputs)
        if moves_statistic:  # all of D could make the variance grow step after step
            widen(mean, c, mix * s[FED], wider, constant)
            draw_at(key, n, wider, constant, fed)

    return _one_channel(error, log_density, draw)


@cache
def overdispersed(family: Family) -> Spread:
    """Poisson or negative binomial counts, as a negative binomial with more variance."""
    has_r = family.constants > 0
    log_kernel, log_base = negative_binomial.log_kernel, negative_binomial.log_base

    @inline
    def excess_at(mean: Cells, c: Cells, s: Cells) -> Real:
        """μ/r′, where 1 + μ/r′ = (D + tail·μ)(1 + μ/r)."""
        factor = s[FACTOR] + s[TAIL] * mean[0]
        excess = factor * (1.0 + mean[0] / c[0] if has_r else 1.0 + 0.0 * mean[0]) - 1.0
        return maximum(excess, 1e-9)

    @inline
    def log_density(y: Cells, x: Cells, n: Real, mean: Cells, c: Cells, s: Cells) -> Real:
        r = local(x, 1)
        r[0] = maximum(mean[0], 1e-100) / excess_at(mean, c, s)
        return n * log_kernel(x, mean, r, mean) + log_base(y, n, r)

    @inline
    def draw(key: Word, n: Real, mean: Cells, c: Cells, s: Cells, y: Cells, fed: Cells) -> None:
        y[0] = fed[0] = sampling.negative_binomial(key, n * mean[0], excess_at(mean, c, s))

    return _one_channel(_pearson(family, 1), log_density, draw)


@cache
def clustered(family: Family, count: int) -> Spread:
    """Successes among `count` outcomes, whose chances are drawn afresh at each step."""
    width, log_base, draw_at = family.layout.width, family.log_base, _own_draw(family)
    log_kernel, inputs = _own_density(family), family.inputs

    @inline
    def share_of(cells: Cells, k: int) -> Real:
        return both(cells[k])[0] if k < width else both(cells[0])[1]

    @inline
    def log_density(y: Cells, x: Cells, n: Real, mean: Cells, c: Cells, s: Cells) -> Real:
        """The Dirichlet-multinomial, as the multinomial times a ratio that tends to 1."""
        size = 1.0 / s[TAIL]
        value = n * log_kernel(x, mean, c) + log_base(y, n, c) - log_rising_excess(size, n)
        for k in range(count):
            value += log_rising_excess(size * share_of(mean, k), n * share_of(x, k))
        return value

    @inline
    def draw(key: Word, n: Real, mean: Cells, c: Cells, s: Cells, y: Cells, fed: Cells) -> None:
        logs, top = local(mean, count), -1e300 + 0.0 * n
        for k in range(count):
            shape = share_of(mean, k) / s[TAIL]
            logs[k] = sampling.log_gamma(sampling.split(key, (1 << 20) + k), shape)
            top = maximum(top, logs[k])
        total = 0.0 * n
        for k in range(count):
            logs[k] = exp(logs[k] - top)
            total += logs[k]
        for k in range(count):
            logs[k] /= total
        draw_at(key, n, logs, c, y)
        copy(y, fed, inputs)

    return _one_channel(_pearson(family, count - 1), log_density, draw)


@cache
def side_by_side(head: Family, first: Spread, rest: Spread) -> Spread:
    """For a product, whose first channel is of the family `head`."""
    ny, nx, nc = head.inputs, head.layout.width, head.constants
    draw_first, draw_rest = first.draw, rest.draw

    def on_both(
        one: Callable[..., None], other: Callable[..., None], n_out: int
    ) -> Callable[..., None]:
        @inline
        def apply(y: Cells, x: Cells, n: Real, mean: Cells, c: Cells, s: Cells, out: Cells) -> None:
            one(y, x, n, mean, c, s, out)
            own, later = skip(s, SPREAD_WIDTH), skip(out, n_out)
            other(skip(y, ny), skip(x, nx), n, skip(mean, nx), skip(c, nc), own, later)

        return apply

    @inline
    def draw(key: Word, n: Real, mean: Cells, c: Cells, s: Cells, y: Cells, fed: Cells) -> None:
        draw_first(sampling.split(key, 0), n, mean, c, s, y, fed)
        other, own = sampling.split(key, 1), skip(s, SPREAD_WIDTH)
        draw_rest(other, n, skip(mean, nx), skip(c, nc), own, skip(y, ny), skip(fed, ny))

    errors, densities = map(on_both, first[:2], rest[:2], (2, 1))
    return Spread(errors, densities, draw, 1 + rest.n_channels)
