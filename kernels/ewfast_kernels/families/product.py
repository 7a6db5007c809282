"""Independent channels side by side. Every list of cells is the first channel's, then the rest."""

from collections.abc import Callable
from functools import cache

from .. import sampling
from ..jit import inline
from ..moments import joined
from ..simd import Cells, Mask, Real, Word, fill, skip
from .base import Family


def _constant_score(channel: Family) -> Callable[..., None]:
    count = channel.constants

    @inline
    def none(x: Cells, n: Real, mean: Cells, c: Cells, score: Cells, information: Cells) -> None:
        fill(score, 0.0 * n, count)
        fill(information, 0.0 * n, count)

    return channel.constant_score or none


@cache
def pair(first: Family, rest: Family) -> Family:
    ny, nx, nc, np_ = first.inputs, first.layout.width, first.constants, first.solved
    rejects_1, rejects_2 = first.rejects, rest.rejects
    statistic_1, statistic_2 = first.statistic, rest.statistic
    solve_1, solve_2 = first.solve, rest.solve
    kernel_1, kernel_2 = first.log_kernel, rest.log_kernel
    base_1, base_2 = first.log_base, rest.log_base
    precision_1, precision_2 = first.precision, rest.precision
    draw_1, draw_2 = first.draw, rest.draw
    score_1, score_2 = _constant_score(first), _constant_score(rest)

    @inline
    def rejects(y: Cells, n: Real, c: Cells) -> Mask:
        return rejects_1(y, n, c) | rejects_2(skip(y, ny), n, skip(c, nc))

    @inline
    def statistic(y: Cells, c: Cells, x: Cells) -> Real:
        statistic_1(y, c, x)
        return statistic_2(skip(y, ny), skip(c, nc), skip(x, nx))

    @inline
    def solve(mean: Cells, c: Cells, p: Cells) -> Mask:
        return solve_1(mean, c, p) & solve_2(skip(mean, nx), skip(c, nc), skip(p, np_))

    @inline
    def log_kernel(x: Cells, mean: Cells, c: Cells, p: Cells) -> Real:
        others = kernel_2(skip(x, nx), skip(mean, nx), skip(c, nc), skip(p, np_))
        return kernel_1(x, mean, c, p) + others

    @inline
    def log_base(y: Cells, n: Real, c: Cells) -> Real:
        return base_1(y, n, c) + base_2(skip(y, ny), n, skip(c, nc))

    @inline
    def precision(v: Cells, mean: Cells, c: Cells, p: Cells, out: Cells) -> None:
        precision_1(v, mean, c, p, out)
        precision_2(skip(v, nx), skip(mean, nx), skip(c, nc), skip(p, np_), skip(out, nx))

    @inline
    def draw(key: Word, n: Real, mean: Cells, c: Cells, p: Cells, y: Cells) -> None:
        draw_1(sampling.split(key, 0), n, mean, c, p, y)
        draw_2(sampling.split(key, 1), n, skip(mean, nx), skip(c, nc), skip(p, np_), skip(y, ny))

    @inline
    def constant_score(
        x: Cells, n: Real, mean: Cells, c: Cells, score: Cells, information: Cells
    ) -> None:
        score_1(x, n, mean, c, score, information)
        score_2(skip(x, nx), n, skip(mean, nx), skip(c, nc), skip(score, nc), skip(information, nc))

    return Family(
        layout=joined(first.layout, rest.layout),
        inputs=ny + rest.inputs,
        constants=nc + rest.constants,
        solved=np_ + rest.solved,
        chances=(*first.chances, *(nx + k for k in rest.chances)),
        cost=first.cost + rest.cost,
        rejects=rejects,
        statistic=statistic,
        solve=solve,
        log_kernel=log_kernel,
        log_base=log_base,
        precision=precision,
        draw=draw,
        constant_score=constant_score if first.constant_score or rest.constant_score else None,
        channels=(first, rest),
    )
