"""The law of one step, given the cells that the level predicts for it.

A count is 0 while its series is stopped, which has the chance STOPPED. Otherwise its mean is
MEAN, and it is ordinary or, with the chance s = SPIKE, a spike that is κ = SPIKE_SIZE times as
large on average:

    ordinary   negative binomial, mean μ = MEAN / (1 − s + sκ), variance μ (1 + LUMP + SPREAD μ)
    spike      Waring, P(Y ≥ k) = b(b+1)(b+2) / ((b+k)(b+k+1)(b+k+2)), with b = 2κμ

A binary value is 1 with the chance MEAN.

The other kinds have a power tail of 2 + 1/TAIL degrees. A duration is Lomax. A return is Student's
t with the variance MEAN, and a location has it with the variance SPREAD.
"""

import math

from .. import sampling
from ..jit import inline
from ..simd import (
    Cells,
    Mask,
    Real,
    Word,
    any_of,
    exp,
    floor,
    log,
    log1p,
    maximum,
    minimum,
    spread,
    sqrt,
    where,
)
from ..special import LOG_2PI, lgamma, log_rising

COUNT, DURATION, RETURN, LOCATION, BINARY = range(5)
MEAN, STOPPED, SPREAD, LUMP, SPIKE, SPIKE_SIZE, SPIKE_WEIGHT, LAW_WIDTH = range(8)
TAIL = LUMP
_BY_PRODUCT = 32.0  # counts up to here need no gamma function
_TINY, _LARGEST = 1e-300, 1e100


@inline
def _ordinary(law: Cells) -> tuple[Real, Real]:
    """The mean of an ordinary count, and its variance over that mean, less 1."""
    mean = law[MEAN] / (1.0 + law[SPIKE] * (law[SPIKE_SIZE] - 1.0))
    return mean, law[LUMP] + law[SPREAD] * mean


@inline
def _cleaned(y: Real, law: Cells, mean: Real, ordinary: Real, spike: Real) -> Real:
    """What the level learns from a count that is ordinary or a spike with these chances.

    The share SPIKE_WEIGHT of an error is taken whole, though a spike is cut off at c = 10 (b + 4)
    and given the mean of what that loses. In the rest, a spike counts by the bounded
    (3y − b)/(b + y + 4), which has mean 0. So the result has the mean MEAN.
    """
    expected, b = law[MEAN], 2.0 * law[SPIKE_SIZE] * mean
    bounded = (3.0 * y - b) * (b + 4.0) / ((b + y + 4.0) * b)
    careful = expected * (ordinary * (y / mean - 1.0) + spike * bounded)
    cut = 10.0 * (b + 4.0)
    lost = 0.5 * b * (b + 1.0) * (b + 2.0) / ((b + cut + 1.0) * (b + cut + 2.0))
    whole = ordinary * (y - expected) + spike * (minimum(y, cut) + lost - expected)
    return maximum(expected + careful + law[SPIKE_WEIGHT] * (whole - careful), 0.0)


@inline
def _stirling_error(x: Real) -> Real:
    """log Γ(x), less Stirling's approximation."""
    error = (1 / 12 - (1 / 360 - 1 / (1260 * x * x)) / (x * x)) / x
    if any_of(x < _BY_PRODUCT):
        error = where(x < _BY_PRODUCT, lgamma(x) - (x - 0.5) * log(x) + x - 0.5 * LOG_2PI, error)
    return error


@inline
def _log_mass(y: float, mean: Real, size: Real) -> Real:
    """The negative binomial's, for y > 0, by its deviance: huge counts then keep their digits."""
    error, both = y - mean, size + y
    deviance = y * log1p(error * size / (mean * both)) - size * log1p(error / (size + mean))
    rest = _stirling_error(both) - _stirling_error(size) - _stirling_error(spread(y, mean))
    return rest - deviance - 0.5 * (LOG_2PI + log(y * both / size))


@inline
def observe_count(kind: int, y: float, law: Cells) -> tuple[Real, Real, Real, Real]:
    """The log density, the statistic for the level, the chance that the series was stopped, and
    the information on MEAN.
    """
    mean, excess = _ordinary(law)
    size, odds = mean / excess, 1.0 / (1.0 + excess)
    if y <= _BY_PRODUCT and y == math.floor(y):
        factor, log_mass = spread(1.0, mean), -size * log1p(excess)
        for k in range(int(y)):
            factor *= (mean + k * excess) * odds * (1.0 / (k + 1))
    else:
        factor, log_mass = spread(1.0, mean), _log_mass(y, mean, size)
    b, running = 2.0 * law[SPIKE_SIZE] * mean, 1.0 - law[STOPPED]
    z = b + y
    spike = 3.0 * b * (b + 1.0) * (b + 2.0) / (z * (z + 1.0) * (z + 2.0) * (z + 3.0))
    spike *= running * law[SPIKE]
    stopped = law[STOPPED] * (y == 0.0)
    total = stopped + spike + running * (1.0 - law[SPIKE]) * factor * exp(log_mass)
    density = log(total)
    if any_of(total < _TINY):
        density = where(total < _TINY, log_mass + log(factor), density)
    scale = 1.0 / (total + _TINY)
    stopped, spike = stopped * scale, spike * scale
    ordinary = 1.0 - stopped - spike
    information = (ordinary * mean * odds + spike * 0.6 * b / (b + 4.0)) / (law[MEAN] * law[MEAN])
    return density, _cleaned(y, law, mean, ordinary, spike), stopped, information


@inline
def observe_real(kind: int, y: float, law: Cells) -> tuple[Real, Real, Real, Real]:
    """As `observe_count`."""
    mean, excess = law[MEAN], 1.0 / law[TAIL]
    freedom, never = excess + 2.0, spread(0.0, mean)
    if kind == BINARY:
        return log(mean if y else 1.0 - mean), never + y, never, 1.0 / (mean * (1.0 - mean))
    if kind == DURATION:
        scale = mean * (freedom - 1.0)
        density = log(freedom / scale) - (freedom + 1.0) * log1p(y / scale)
        return density, never + y, never, freedom / ((freedom + 2.0) * mean * mean)
    error, scale = never + y, excess * mean
    statistic, information = error * error, freedom / (2.0 * (freedom + 3.0) * mean * mean)
    if kind == LOCATION:
        statistic, error, scale = error, error - mean, excess * law[SPREAD]
        information = freedom * (freedom + 1.0) / ((freedom + 3.0) * scale)
    density = log_rising(0.5 * freedom, never + 0.5) - 0.5 * log(math.pi * scale)
    density -= 0.5 * (freedom + 1.0) * log1p(error * error / scale)
    return density, statistic, never, information


@inline
def moments(kind: int, law: Cells) -> tuple[float, float]:
    """The mean and the variance of Y."""
    mean = law[MEAN]
    if kind == COUNT:
        usual, excess = _ordinary(law)
        b, running = 2.0 * law[SPIKE_SIZE] * usual, 1.0 - law[STOPPED]
        spikes = b * (0.75 * b + 1.5) + (0.5 * b - mean) ** 2
        usuals = usual * (1.0 + excess) + (usual - mean) ** 2
        variance = usuals + law[SPIKE] * (spikes - usuals) + law[STOPPED] * mean * mean
        return running * mean, running * variance
    if kind == BINARY:
        return mean, mean * (1.0 - mean)
    if kind == DURATION:
        return mean, mean * mean * (1.0 + 2.0 * law[TAIL])
    return (0.0, mean) if kind == RETURN else (mean, law[SPREAD])


@inline
def draw_count(kind: int, key: Word, law: Cells) -> tuple[Real, Real, Real]:
    """A value, its statistic for the level, and 1 if the series is stopped."""
    mean, excess = _ordinary(law)
    chance = sampling.uniform(sampling.split(key, 0))
    stopped: Mask = chance < law[STOPPED]
    spike: Mask = 1.0 - chance < (1.0 - law[STOPPED]) * law[SPIKE]
    y = sampling.negative_binomial(key, minimum(mean, _LARGEST), excess)
    if any_of(spike):  # with z = b + k + 1, solve z³ − z = b(b+1)(b+2)/u
        b = 2.0 * law[SPIKE_SIZE] * mean
        cube = b * (b + 1.0) * (b + 2.0) / sampling.uniform(sampling.split(key, 2))
        z = exp(log(cube + 1.0) / 3.0) + 1.0 / 3.0
        for _ in range(4):
            z = (2.0 * z * z * z + cube) / (3.0 * z * z - 1.0)
        y = where(spike, maximum(floor(z - 1.0 - b), 0.0), y)
    y, never = where(stopped, 0.0, y), spread(0.0, mean)
    is_stopped, is_spike = where(stopped, 1.0, never), where(spike, 1.0, never)
    return y, _cleaned(y, law, mean, 1.0 - is_stopped - is_spike, is_spike), is_stopped


@inline
def draw_real(kind: int, key: Word, law: Cells) -> tuple[Real, Real, Real]:
    """As `draw_count`."""
    mean, excess = law[MEAN], 1.0 / law[TAIL]
    never = spread(0.0, mean)
    if kind == BINARY:
        y = where(sampling.uniform(key) < mean, 1.0, never + 0.0 * mean)
        return y, y, never
    if kind == DURATION:
        y = mean * (excess + 1.0) * (exp(-log(sampling.uniform(key)) / (excess + 2.0)) - 1.0)
        return y, y, never
    halved = exp(sampling.log_gamma(sampling.split(key, 1), 0.5 * excess + 1.0))  # χ²/2
    shock = sampling.normal(key) * sqrt(0.5 * excess / halved)
    if kind == RETURN:
        return shock * sqrt(mean), shock * shock * mean, never
    y = mean + shock * sqrt(law[SPREAD])
    return y, y, never
