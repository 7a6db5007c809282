"""The level: the usual predictor, whose anchor is a slower one, whose anchor is the running mean.

Each time scale keeps the discounted sums H of the statistic and N of the size. For a step of size
n, a scale with the discount λ, the data weight α and the anchor a predicts

    a + α (λH − a λN) / (λN + (1−α) n)

The running mean starts with ANCHOR_SIZE steps at ANCHOR. With a huge ANCHOR_SIZE and no
SLOW_WEIGHT, this is the predictor of `ewfast_kernels.recursion` from its steady state.

An effect is a count's size. It divides the statistic of a scale, and is taken from a location's.
It multiplies the odds of a binary value.
"""

import numpy as np

from ..jit import inline
from ..simd import Cells, Real, maximum, spread
from .laws import BINARY, COUNT, LAW_WIDTH, LOCATION, MEAN, SPREAD, STOPPED

# A model is a law whose first two cells are the anchor and the chance of starting stopped, then:
ANCHOR = MEAN
DISCOUNT, DATA_WEIGHT, SLOW_DISCOUNT, SLOW_WEIGHT = range(LAW_WIDTH, LAW_WIDTH + 4)
ANCHOR_SIZE, STOP, RESUME, MODEL_WIDTH = range(LAW_WIDTH + 4, LAW_WIDTH + 8)
# A state is H and N of each scale, and the chance of being stopped.
FAST, SLOW, WHOLE, IS_STOPPED, STATE_WIDTH = 0, 2, 4, 6, 7
_TINY = 1e-100  # keeps the sums from denormals, which are slow, and from 0/0
SURE = 1.0 - 1e-5  # the highest chance of a 1, which leaves the likelihood room to nudge it


@inline
def begin(model: Cells, state: Cells) -> None:
    """No scale starts with more weight than the anchor has, or than its own steady weight."""
    doubt = 1.0 / model[ANCHOR_SIZE]
    state[FAST + 1] = 1.0 / (doubt + 1.0 - model[DISCOUNT])
    state[SLOW + 1] = 1.0 / (doubt + 1.0 - model[SLOW_DISCOUNT])
    state[WHOLE + 1] = model[ANCHOR_SIZE]
    for k in range(FAST, IS_STOPPED, 2):
        state[k] = model[ANCHOR] * state[k + 1]
    state[IS_STOPPED] = model[STOPPED]


@inline
def level_of(model: Cells, state: Cells, size: Real) -> Real:
    """With a size of 0 it is the filter."""
    level, weight = state[WHOLE] / state[WHOLE + 1], model[SLOW_WEIGHT]
    excess = state[SLOW] - level * state[SLOW + 1]
    level += weight * excess / (state[SLOW + 1] + (1.0 - weight) * size)
    excess, weight = state[FAST] - level * state[FAST + 1], model[DATA_WEIGHT]
    return level + weight * excess / (state[FAST + 1] + (1.0 - weight) * size)


@inline
def affected(kind: int, level: Real, effect: Real) -> Real:
    """The mean of a step at this level."""
    if kind == BINARY:
        return SURE * level * effect / (level * effect + abs(1.0 - level)) + _TINY
    return level + effect if kind == LOCATION else level * effect + _TINY


@inline
def predict(kind: int, model: Cells, state: Cells, effect: Real, law: Cells) -> Real:
    """Move the state to the next step, and write that step's law. Returns its level."""
    for k in range(2):
        state[FAST + k] *= model[DISCOUNT]
        state[SLOW + k] *= model[SLOW_DISCOUNT]
    was = state[IS_STOPPED]
    law[STOPPED] = state[IS_STOPPED] = was * (1.0 - model[RESUME]) + (1.0 - was) * model[STOP]
    level = level_of(model, state, effect if kind == COUNT else spread(1.0, effect))
    law[MEAN] = affected(kind, level, effect)
    for k in range(SPREAD, LAW_WIDTH):
        law[k] = model[k]
    if kind == COUNT:  # a mean of H events is itself uncertain, by 1/H of its square
        law[SPREAD] += 1.0 / state[WHOLE]
    elif kind == LOCATION:
        law[SPREAD] *= 1.0 + 1.0 / state[WHOLE + 1]
    return level


@inline
def unaffected(kind: int, statistic: Real, effect: Real, mean: Real) -> tuple[Real, Real]:
    """What a step with this `mean` adds to H and to N.

    A 1 and a 0 have Mantel and Haenszel's weights, so that the odds H/(N − H) lack the effect.
    """
    if kind == COUNT:
        return statistic, effect
    if kind == BINARY:
        weight = mean + effect * (1.0 - mean)
        ones = weight * statistic / effect
        return ones, ones + weight * (1.0 - statistic)
    return statistic - effect if kind == LOCATION else statistic / effect, spread(1.0, effect)


@inline
def _add(kind: int, state: Cells, effect: Real, law: Cells, statistic: Real, unseen: Real) -> None:
    """The share `unseen` of a step shows nothing of the level, and its statistic is the prediction.

    That share follows the process in the two discounted scales, once the running mean has some
    weight, and is left out of the running mean.
    """
    total, size = unaffected(kind, statistic, effect, law[MEAN])
    predicted = unaffected(kind, law[MEAN], effect, law[MEAN])[0]
    early = unseen * size / (size + state[WHOLE + 1])
    for k in range(FAST, IS_STOPPED, 2):
        left_out = unseen if k == WHOLE else early
        state[k] += (
            maximum(total - left_out * predicted, -np.inf if kind == LOCATION else 0.0) + _TINY
        )
        state[k + 1] += size - left_out * size + _TINY


@inline
def learn(
    kind: int, state: Cells, effect: Real, law: Cells, statistic: Real, stopped: Real
) -> None:
    _add(kind, state, effect, law, statistic, stopped)
    state[IS_STOPPED] = stopped


@inline
def pass_over(kind: int, state: Cells, effect: Real, law: Cells) -> None:
    """A missing step."""
    _add(kind, state, effect, law, law[MEAN], spread(1.0, effect))
