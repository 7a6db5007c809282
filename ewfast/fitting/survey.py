"""What the values of each series are like, from one pass over them and with no model."""

from typing import NamedTuple

import numpy as np

from ewfast_kernels.pooled.survey import STRETCHES, inspect, summarise

from ..core.blocks import Block, lengths_of, runs
from ..data import Batch

_BLOCK_VALUES = 1 << 18
_FRACTIONS = 0.1  # the share of a count's values that may not be whole, as filled-in ones are not
_NEGATIVES = 0.05  # and that may be negative, as returned items are
# A trend lies this close to a line, by R², and covers this many standard deviations of the noise.
# ETS forecast real series with a fainter one no better than the count model did.
_STRAIGHT, _STEEP = 0.96, 3.0
_FAR = 10  # standard deviations from 0; the mean of three returns is so far once in 200 times


class Survey(NamedTuple):
    """Each field has a value for each series."""

    n_values: np.ndarray
    mean: np.ndarray
    variance: np.ndarray
    roughness: np.ndarray  # half the mean square of its changes: the variance of its noise
    span: np.ndarray  # its steps, from the first value on
    n_nonzero: np.ndarray
    n_fractions: np.ndarray
    n_negative: np.ndarray
    n_several: np.ndarray  # values above 1
    rise: np.ndarray  # how far it has moved along a line, over the root of the higher end; or 0

    def are_counts(self) -> np.ndarray:
        """A sparse series may have two more fractions, if the others make up for them."""
        surplus = self.n_fractions - _FRACTIONS * self.n_nonzero
        allowance = 2 if surplus[surplus <= 2].sum() <= 0 else 0
        most_negative = np.minimum(1 + _NEGATIVES * self.n_nonzero, 0.1 * self.n_values)
        return (surplus <= allowance) & (self.n_negative <= most_negative)

    def are_binary(self) -> np.ndarray:
        """Sparse counts are often all 0 or 1 by chance, so it takes evidence against Poisson's law.

        Little is needed if no count in the panel is anything else. A flag that is seldom on, but
        then for long, shows in the steps that follow a 1.
        """
        suits = self.n_fractions + self.n_negative + self.n_several == 0
        p = np.where(suits, self.mean, 0)
        evidence = _against_poisson(self.n_values, p)
        if (suits == self.are_counts()).all() and evidence.sum() > 1:
            return suits
        stays = (1 - self.roughness / np.maximum(p, 1e-9)).clip(0, 1)
        return np.fmax(evidence, _against_poisson(self.n_values * p, stays)) > 10

    def are_steady(self) -> np.ndarray:
        """Counts that vary far less than Poisson's would, by 2.5 standard errors to spare."""
        share = 3 / np.maximum(self.n_values, 1)  # the variance of log(roughness)
        most = 0.75 * np.exp(-2.5 * np.sqrt(share)) - share
        return (self.mean >= 1) & (self.roughness < most * self.mean)

    def have_trends(self) -> np.ndarray:
        """Of counts. The variance of their noise is taken to grow with their level."""
        return self.rise**2 * self.mean > _STEEP**2 * self.roughness

    def are_noise(self) -> np.ndarray:
        """Whether they scatter about 0, and have next to no correlation at lag 1."""
        slack = 0.2 + 2 / np.sqrt(np.maximum(self.n_values, 1))
        is_centred = self.mean**2 < slack**2 * self.variance
        return is_centred & (abs(self.variance - self.roughness) < slack * self.variance)

    def could_be_returns(self) -> np.ndarray:
        """From the first few values: they are not counts, nor far from 0 for their spread."""
        are_counts = (self.n_fractions + self.n_negative == 0) & (self.n_nonzero > 0)
        is_far = (self.n_values >= 3) & (self.mean**2 > _FAR**2 * self.variance)
        return ~(are_counts | is_far)


def _against_poisson(n: np.ndarray, p: np.ndarray) -> np.ndarray:
    """The log-likelihood ratio of Bernoulli's law to Poisson's, for n values of which p are 1."""
    return n * (p + (1 - p) * np.log(np.maximum(1 - p, 1e-300)))


def survey(batch: Batch, period: int = 1) -> np.ndarray:
    """The fields of a `Survey`, as rows. A trend is sought in means over whole `period`s."""
    lengths = lengths_of(batch)
    moments, counts = np.empty((2, len(lengths), 5))
    means = np.empty((len(lengths), 2, STRETCHES))
    for series in runs(lengths, _BLOCK_VALUES):
        block = Block(batch, series)
        values, offsets = block.per_step(batch.values)[0], block.offsets.astype(np.int64)
        values[np.isinf(values)] = np.nan  # the fit will refuse them
        summarise(values, values[:0], offsets, moments[series])
        inspect(values, offsets, period, counts[series], means[series])
    n_values, _, total, *spreads = moments.T
    return np.array([n_values, total / n_values.clip(1), *spreads, *counts.T, _rise(means)])


def _rise(means: np.ndarray) -> np.ndarray:
    """The powers straighten a linear, a quadratic and an exponential trend."""
    times, best = np.arange(STRETCHES) - (STRETCHES - 1) / 2, np.zeros(means.shape[:-1])
    with np.errstate(all="ignore"):
        for power in 1, 0.5, 0.1:
            line = means**power
            best = np.fmax(best, (line * times).mean(-1) ** 2 / (line.var(-1) * times.var()))
        first, last = means[..., 0], means[..., -1]
        rise = abs(last - first) / np.sqrt(np.maximum(first, last))
    return np.where(best > _STRAIGHT, rise, 0).max(axis=1)
