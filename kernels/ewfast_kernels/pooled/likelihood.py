"""The log-likelihood of each series, with its gradient and its information.

The lanes hold one series under many parameters: each lane moves one coefficient or one cell of the
model by `NUDGE`, and one more lane moves none. Differences give the derivatives, so the level and
the laws are written once, and have no code for derivatives.

A law costs far more than the level. So at each step it is evaluated on one vector, whose lanes
nudge its seven cells, and that linear form serves all the parameters.
"""

from collections.abc import Callable
from functools import cache

import numpy as np

from ..convex.vectors import total
from ..effects import Compact, fill
from ..ets.vectors import vectors
from ..jit import inline, kernel
from ..simd import LANES, Cells, Real, exp, spread
from ..simd.lifetime import keep_alive
from . import laws
from .laws import COUNT, LAW_WIDTH, LOCATION, MEAN
from .level import STATE_WIDTH, begin, learn, pass_over, predict

NUDGE = 1e-6
LARGEST_EFFECT = 40.0  # on the log scale
_ROWS = 64  # whose products are summed while they are in the cache


@inline
def lanes_for(count: int) -> int:
    """The width of a row that holds so many parameters, and the lane that moves none."""
    return count + LANES - count % LANES


@inline
def _add_products(rows: np.ndarray, n_rows: int, out: np.ndarray) -> None:
    """Add rowsᵀ rows to the lower triangle of `out`."""
    row, sums = vectors(rows), vectors(out)
    for start in range(0, n_rows, _ROWS):
        for i in range(0, len(out), 4):
            for v in range(i // LANES + 1):
                a, b, c, d = sums[i][v], sums[i + 1][v], sums[i + 2][v], sums[i + 3][v]
                for t in range(start, min(start + _ROWS, n_rows)):
                    x = row[t][v]
                    a, b = a + rows[t, i] * x, b + rows[t, i + 1] * x
                    c, d = c + rows[t, i + 2] * x, d + rows[t, i + 3] * x
                sums[i][v], sums[i + 1][v], sums[i + 2][v], sums[i + 3][v] = a, b, c, d


@inline
def _changes(law: Cells, base: np.ndarray, slopes: np.ndarray) -> tuple[Real, Real, Real]:
    """How far the law's three results lie from those at `base`."""
    density = statistic = stopped = spread(0.0, law[0])
    for k in range(LAW_WIDTH):
        change = law[k] - base[k]
        density += slopes[0, k] * change
        statistic += slopes[1, k] * change
        stopped += slopes[2, k] * change
    return density, statistic, stopped


@cache
def likelihood_kernel(counts: bool) -> Callable[..., None]:
    observe = laws.observe_count if counts else laws.observe_real

    @kernel
    def likelihood(
        kind: int,
        values: np.ndarray,
        exposure: np.ndarray,
        columns: Compact,
        chosen: np.ndarray,
        models: np.ndarray,
        coefficients: np.ndarray,
        by_score: np.ndarray,
        fading: float,
        rows: np.ndarray,
        logliks: np.ndarray,
        gradients: np.ndarray,
        informations: np.ndarray,
    ) -> None:
        """For the `chosen` series of a block, each with a row of the arguments that follow.

        `models` is (series, vectors, cells × lanes), and the last lane moves nothing. `exposure`
        may be empty. Each step weighs `fading` times the next. The information is Fisher's on the
        mean, but the squared score in lanes where `by_score` is 1. `rows` is room for one series.
        """
        kind = COUNT if counts else kind
        n_vectors, last = models.shape[1], LANES - 1
        states = np.empty((n_vectors, STATE_WIDTH * LANES))
        predicted = np.empty((n_vectors, LAW_WIDTH * LANES))
        effects = np.zeros((1, lanes_for(len(rows))))
        base, results, slopes = np.ones((1, LANES)), np.empty((4, LANES)), np.empty((3, LANES))
        nearby, units = np.empty((1, LAW_WIDTH * LANES)), np.zeros((1, LAW_WIDTH * LANES))
        units[0, :: LANES + 1] = 1.0
        state, law, row, near = (
            vectors(states),
            vectors(predicted),
            vectors(rows),
            vectors(nearby)[0],
        )
        result, slope, unit = vectors(results), vectors(slopes), vectors(units)[0]
        scored, cells, additive = vectors(by_score)[0], base[0], 1.0 * (kind == LOCATION)

        for number, series in enumerate(chosen):
            keep_alive((states, predicted, results, slopes, nearby, units))
            first = columns.offsets[series]
            n_steps = columns.offsets[series + 1] - first
            model, gradient = vectors(models[number]), vectors(gradients)[number]
            fill(columns, series, rows)
            for t in range(n_steps):
                effect = spread(0.0, scored[0])
                for v in range(n_vectors):
                    effect += row[t][v] * vectors(coefficients)[number][v]
                effects[0, t] = min(max(total(effect), -LARGEST_EFFECT), LARGEST_EFFECT)
            if not additive:
                for v in range(n_steps // LANES + 1):
                    vectors(effects)[0][v] = exp(vectors(effects)[0][v])
            for v in range(n_vectors):
                begin(model[v], state[v])

            n_scored, loglik, weight, growth = 0, 0.0, 0.0, 1.0 / fading
            for t in range(n_steps):
                y = values[first + t]
                if y != y and not n_scored:
                    continue
                weight = weight * growth if weight > 1e-200 else fading ** (n_steps - 1.0 - t)
                plain = effects[0, t] * (exposure[first + t] if len(exposure) else 1.0)
                nudge = NUDGE * (1.0 if additive else plain)
                for v in range(n_vectors):
                    effect = plain + nudge * row[t][v]
                    predict(kind, model[v], state[v], effect, law[v])
                    if y != y:
                        pass_over(kind, state[v], effect, law[v])
                if y != y:
                    continue

                steps = spread(0.0, scored[0])
                for k in range(LAW_WIDTH):
                    cells[k] = predicted[n_vectors - 1, k * LANES + last]
                    step = NUDGE * (abs(cells[k]) + (additive if k == MEAN else NUDGE)) * unit[k]
                    near[k], steps = cells[k] + step, steps + step
                result[0][0], result[1][0], result[2][0], result[3][0] = observe(kind, y, near)
                inverse = 1.0 / steps
                for k in range(3):
                    slope[k][0] = (result[k][0] - results[k, last]) * inverse

                root, information = np.sqrt(weight) / NUDGE, np.sqrt(max(results[3, last], 0.0))
                for v in range(n_vectors):
                    score, statistic, stopped = _changes(law[v], cells, slopes)
                    statistic, stopped = statistic + results[1, last], stopped + results[2, last]
                    learn(kind, state[v], plain + nudge * row[t][v], law[v], statistic, stopped)
                    gradient[v] += (weight / NUDGE) * score
                    fisher = information * (law[v][MEAN] - cells[MEAN])
                    row[n_scored][v] = root * (fisher + scored[v] * (score - fisher))
                n_scored, loglik = n_scored + 1, loglik + weight * results[0, last]
            logliks[number] = loglik
            _add_products(rows, n_scored, informations[number])

    return likelihood
