"""The linear algebra of one optimiser step, for `count` parameters. Matrices lie by rows."""

from collections.abc import Callable
from functools import cache

import numpy as np

from ..jit import inline
from ..simd import Cells, Real, any_of, dot, fill, local, maximum, minimum, skip, spread, where


@cache
def newton(count: int) -> tuple[Callable[..., None], Callable[..., Real]]:
    square = count * count

    @inline
    def correct(curvature: Cells, move: Cells, change: Cells) -> None:
        """Make the curvature explain the gradient's `change` over `move` (damped BFGS)."""
        expected, damped = local(move, count), local(move, count)
        for i in range(count):
            expected[i] = dot(skip(curvature, i * count), move, count)
        modelled, seen = dot(move, expected, count), dot(move, change, count)
        trust = where(seen < 0.1 * modelled, 0.9 * modelled / (modelled - seen), 1.0)
        for i in range(count):
            damped[i] = expected[i] + trust * (change[i] - expected[i])
        gain, loss = 1.0 / dot(move, damped, count), 1.0 / modelled
        usable = (modelled > 0.0) & (gain + loss < np.inf)
        for i in range(count):
            for j in range(count):
                change_ij = damped[i] * damped[j] * gain - expected[i] * expected[j] * loss
                curvature[i * count + j] += where(usable, change_ij, 0.0)

    @inline
    def solve(curvature: Cells, free: Cells, vector: Cells) -> None:
        """Solve on the free coordinates by LDLᵀ. Those that the others determine get 0."""
        factor, inverse = local(free, square), local(free, count)
        for i in range(count):
            for j in range(i + 1):
                rest = curvature[i * count + j]
                for m in range(j):
                    rest -= factor[i * count + m] * factor[j * count + m] * inverse[m]
                factor[i * count + j] = rest
            usable = (free[i] > 0.0) & (rest > 1e-12 * curvature[i * count + i]) & (rest > 1e-300)
            inverse[i] = where(usable, 1.0 / rest, 0.0)
            for j in range(i):
                vector[i] -= factor[i * count + j] * vector[j]
            vector[i] *= inverse[i]
        for i in range(count - 1, -1, -1):
            for j in range(i + 1, count):
                vector[i] -= factor[j * count + i] * inverse[i] * vector[j]

    @inline
    def best_step(gradient: Cells, curvature: Cells, low: Cells, high: Cells, step: Cells) -> Real:
        """Climb the quadratic model within a box, holding each coordinate that meets its side.

        Returns the gain that the model promises.
        """
        free, move, zero = local(step, count), local(step, count), spread(0.0, low[0])
        fill(step, zero, count)
        for i in range(count):
            free[i] = where(where(gradient[i] > 0.0, high[i], -low[i]) > 0.0, 1.0, 0.0)
        going = zero == 0.0
        for _ in range(count):
            for i in range(count):
                move[i] = gradient[i] - dot(skip(curvature, i * count), step, count)
            solve(curvature, free, move)
            reach = zero + 1.0
            for i in range(count):
                room = (where(move[i] > 0.0, high[i], low[i]) - step[i]) / move[i]
                reach = minimum(reach, where(move[i] == 0.0, 1.0, maximum(room, 0.0)))
            for i in range(count):
                side = where(move[i] > 0.0, high[i], low[i])
                stopped = going & (move[i] != 0.0) & ((side - step[i]) / move[i] <= reach)
                step[i] = where(stopped, side, step[i] + where(going, reach * move[i], 0.0))
                free[i] = where(stopped, 0.0, free[i])
            going &= reach < 1.0
            if not any_of(going):
                break
        for i in range(count):
            move[i] = gradient[i] - 0.5 * dot(skip(curvature, i * count), step, count)
        return dot(move, step, count)

    return correct, best_step
