"""Running fitted models: over data, and into the future."""

import math
from collections.abc import Callable
from functools import cache

import numpy as np

from .. import sampling
from ..ets.vectors import vectors
from ..jit import inline, kernel
from ..simd import LANES, Word, spread
from ..simd.lanes import to_bits
from ..simd.lifetime import keep_alive
from . import laws, level
from .laws import COUNT, LAW_WIDTH, MEAN
from .level import MODEL_WIDTH, STATE_WIDTH, begin, learn, level_of, pass_over, predict, unaffected

# A series' memory is its state, its state at the last observation, the steps since then and their
# total effect. A memory of NaN has not begun.
OBSERVED, GAP, GAP_EFFECT, MEMORY_WIDTH = STATE_WIDTH, *range(2 * STATE_WIDTH, 2 * STATE_WIDTH + 3)
# A step's trace is the first three cells of its law, then:
EXPECTED, VARIANCE, DENSITY, PREDICTED, FILTERED, WAS_STOPPED, TOTAL, SIZE = range(3, 11)
TRACE_WIDTH = SIZE + 1
_LAST_KEY = np.uint64(2**64 - 1)
LONGEST_GAP = 1000  # steps that a path takes through a gap


@cache
def follow_kernel(counts: bool) -> Callable[..., None]:
    observe = laws.observe_count if counts else laws.observe_real

    @kernel
    def follow(
        kind: int,
        values: np.ndarray,
        effects: np.ndarray,
        offsets: np.ndarray,
        models: np.ndarray,
        memories: np.ndarray,
        trace: np.ndarray,
    ) -> None:
        """Advance each series' memory over its steps, and write their `trace`, a row per cell."""
        kind, law = COUNT if counts else kind, np.empty(LAW_WIDTH)
        for series in range(len(models)):
            model, state = models[series], memories[series]
            for t in range(offsets[series], offsets[series + 1]):
                y, effect, waiting = values[t], effects[t], np.isnan(state[GAP])
                if waiting:
                    begin(model, state)
                elif y != y and state[GAP] == 0.0:
                    for k in range(STATE_WIDTH):
                        state[OBSERVED + k] = state[k]
                trace[PREDICTED, t] = predict(kind, model, state, effect, law)
                for k in range(EXPECTED):
                    trace[k, t] = law[k]
                trace[EXPECTED, t], trace[VARIANCE, t] = laws.moments(kind, law)
                if y == y:
                    trace[DENSITY, t], statistic, stopped, _ = observe(kind, y, law)
                    learn(kind, state, effect, law, statistic, stopped)
                    state[GAP] = state[GAP_EFFECT] = 0.0
                else:
                    trace[DENSITY, t], statistic = np.nan, law[MEAN]
                    pass_over(kind, state, effect, law)
                    state[GAP], state[GAP_EFFECT] = state[GAP] + 1.0, state[GAP_EFFECT] + effect
                trace[TOTAL, t], trace[SIZE, t] = unaffected(kind, statistic, effect, law[MEAN])
                trace[FILTERED, t] = level_of(model, state, 0.0)
                trace[WAS_STOPPED, t] = state[level.IS_STOPPED]

    return follow


@kernel
def smooth(offsets: np.ndarray, models: np.ndarray, ends: np.ndarray, trace: np.ndarray) -> None:
    """Replace each filtered level by the one whose sums H and N also take in the later steps."""
    before, after = np.empty((trace.shape[1], level.WHOLE)), np.empty(level.WHOLE)
    for series in range(len(models)):
        model, state = models[series], ends[series].copy()
        fast, slow = model[level.DISCOUNT], model[level.SLOW_DISCOUNT]
        first, stop, after[:] = offsets[series], offsets[series + 1], 0.0
        for t in range(first, stop):
            for k in range(level.WHOLE):
                earlier = (
                    (fast if k < level.SLOW else slow) * before[t - 1, k] if t > first else 0.0
                )
                before[t, k] = earlier + trace[TOTAL + k % 2, t] + 1e-100
        for t in range(stop - 1, first - 1, -1):
            for k in range(level.WHOLE):
                state[k] = before[t, k] + after[k]
                after[k] = (fast if k < level.SLOW else slow) * (after[k] + trace[TOTAL + k % 2, t])
            trace[FILTERED, t] = level_of(model, state, 0.0)


@inline
def _stride(key: Word, n_paths: int) -> Word:
    """Keys this far apart have one uniform in each of `n_paths` strata, in a shuffled order."""
    count = int(sampling.uniform(sampling.split(key, 9)) * n_paths)
    while math.gcd(count, n_paths) != 1:
        count += 1
    return np.uint64(count) * (_LAST_KEY // np.uint64(n_paths))


@cache
def paths_kernel(counts: bool, scores: bool) -> Callable[..., None]:
    draw = laws.draw_count if counts else laws.draw_real
    observe = laws.observe_count if counts else laws.observe_real

    @kernel
    def paths(
        kind: int,
        seed: float,
        keys: np.ndarray,
        effects: np.ndarray,
        models: np.ndarray,
        memories: np.ndarray,
        actual: np.ndarray,
        out: np.ndarray,
    ) -> None:
        """Write (steps, series, paths): the draws or, with `scores`, the log densities of `actual`.
        That and `effects` are (series, steps). The lanes lie along the paths.

        A path knows whether it is stopped and what is a spike, so its level is a martingale in
        each error, and the mean of the paths is the prediction after as many missing steps.
        """
        kind, n_vectors = COUNT if counts else kind, out.shape[2] // LANES
        numbers = 2.0**52 + np.arange(out.shape[2]).reshape(1, -1)  # in the lowest bits
        cells = np.empty((2, MODEL_WIDTH * LANES))
        states, first = np.empty((n_vectors, STATE_WIDTH * LANES)), np.empty(STATE_WIDTH)
        model, law = vectors(cells)[0], vectors(cells)[1]
        state, path = vectors(states), vectors(numbers)[0]
        for series in range(len(models)):
            keep_alive((numbers, cells, states))
            memory, like = memories[series], path[0]
            gap = int(min(memory[GAP], LONGEST_GAP)) if memory[GAP] > 0.0 else 0
            for k in range(STATE_WIDTH):
                first[k] = memory[k + OBSERVED * (gap > 0)]
            if np.isnan(memory[GAP]):
                begin(models[series], first)
            for k in range(MODEL_WIDTH):
                model[k] = spread(models[series, k], like)
            for v in range(n_vectors):
                for k in range(STATE_WIDTH):
                    state[v][k] = spread(first[k], like)
            for t in range(-gap, len(out)):
                usual = effects[series, t] if t >= 0 else memory[GAP_EFFECT] / memory[GAP]
                effect, drawn = spread(usual, like), vectors(out[max(t, 0)])[series]
                start = sampling.key_of(seed, keys[series], float(t))
                stride = _stride(start, out.shape[2])
                for v in range(n_vectors):  # the inner loop, since paths do not wait for each other
                    predict(kind, model, state[v], effect, law)
                    key = start + stride * to_bits(path[v])
                    drawn[v], statistic, stopped = draw(kind, key, law)
                    if scores and t >= 0:
                        drawn[v] = observe(kind, actual[series, t], law)[0]
                    learn(kind, state[v], effect, law, statistic, stopped)

    return paths
