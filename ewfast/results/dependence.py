"""The past errors that the paths of a total replay. docs/method.md has the method."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..support.errors import InputError
from .recent import RecentErrors

LEAST_ERRORS = 8  # a series with fewer is taken to have none
RUN = 28  # periods that a path replays in a row
_BLOCK = 1024  # series whose errors are read at once
_PRIOR_PAIRS = 50.0  # the weight of the panel's correlation in that of a group


class Factor(NamedTuple):
    """What a group's errors have in common, from which the missing ones are drawn."""

    periods: np.ndarray  # of the window, that the group replays
    correlation: float  # between two of its series
    values: np.ndarray  # in those periods, with variance 1


class Replay(NamedTuple):
    """See `ewfast_kernels.totals.score_paths`."""

    periods: np.ndarray
    blur: np.ndarray

    @classmethod
    def of(cls, n_periods: int, n_steps: int, n_paths: int, seed: float) -> "Replay":
        """Every period starts equally many runs, which go round from the last to the first.

        A second run, with a random sign, is added as the kernel of a density estimate. It keeps
        the correlations, and lets a total go beyond the few values that the past would give it.
        """
        random, length = np.random.default_rng([int(seed), 1]), min(RUN, max(n_periods // 4, 1))
        periods, blur = np.empty((n_steps, 2, n_paths), np.uint16), np.empty((n_steps, n_paths))
        for first in range(0, n_steps, length):
            steps = np.arange(min(length, n_steps - first))[:, None]
            for k in range(2):
                starts = random.permutation(n_paths) * n_periods + random.integers(n_periods)
                periods[first : first + length, k] = (starts // n_paths + steps) % n_periods
            blur[first : first + length] = random.choice([-1, 1], n_paths) * n_periods**-0.2
        return cls(periods, blur)


class Dependence:
    """The errors of one input, for the groups of a total."""

    def __init__(self, errors: RecentErrors, component: int, seed: float) -> None:
        self._values, self._seed = errors.values[..., component], int(seed)

    def _standardised(self, series: np.ndarray) -> np.ndarray:
        """As [series, period], with mean 0 and variance 1, and NaN where they are missing."""
        errors = self._values[:, series].T.astype(np.float64, order="C")
        known = ~np.isnan(errors)
        count = np.maximum(known.sum(axis=1, keepdims=True), 1)
        errors -= np.where(known, errors, 0).sum(axis=1, keepdims=True) / count
        deviation = np.sqrt((np.where(known, errors, 0) ** 2).sum(axis=1, keepdims=True) / count)
        return errors / np.where((count >= LEAST_ERRORS) & (deviation > 0), deviation, np.nan)

    def _sums(self, series: np.ndarray) -> tuple[np.ndarray, np.ndarray, float, float]:
        """Each period's count and sum of errors, then the same of the products of pairs."""
        count, total, squares = np.zeros((3, len(self._values)))
        for first in range(0, len(series), _BLOCK):
            errors = self._standardised(series[first : first + _BLOCK])
            count += (errors == errors).sum(axis=0)
            errors[errors != errors] = 0
            total += errors.sum(axis=0)
            squares += (errors**2).sum(axis=0)
        return count, total, float(count @ (count - 1)), (total**2 - squares).sum()

    @cached_property
    def _usual_correlation(self) -> float:
        """Between two series of the whole panel."""
        *_, n_pairs, products = self._sums(np.arange(self._values.shape[1]))
        if not n_pairs and (~np.isnan(self._values)).sum(axis=0).max(initial=0) < LEAST_ERRORS:
            raise InputError(
                "the law of a total comes from the series' errors in the same recent periods, and "
                "no series has {count} of them; only its mean is known",
                count=LEAST_ERRORS,
            )
        return products / max(n_pairs, 1)

    def factor(self, series: np.ndarray) -> Factor:
        """With e = √ρ f + √(1 − ρ) noise, f is drawn given the errors that each period has."""
        count, total, n_pairs, products = self._sums(series)
        periods = np.flatnonzero(count) if count.any() else np.arange(len(count))
        count, total = count[periods], total[periods]
        if len(periods) and (count == len(series)).all():
            return Factor(periods, 0.0, total)  # none is missing
        prior = _PRIOR_PAIRS * self._usual_correlation
        rho = min(max((products + prior) / (n_pairs + _PRIOR_PAIRS), 0.0), 0.999)
        variance = 1 / (1 + count * rho / (1 - rho))
        noise = np.random.default_rng([self._seed, 2, series[0]]).standard_normal(len(periods))
        mean = variance * np.sqrt(rho) / (1 - rho) * total
        return Factor(periods, rho, mean + np.sqrt(variance) * noise)

    def errors(self, series: np.ndarray, factor: Factor) -> np.ndarray:
        """As [series, period], with none missing."""
        errors, rho = self._standardised(series).take(factor.periods, axis=1), factor.correlation
        if (missing := np.isnan(errors)).any():
            noise = np.random.default_rng([self._seed, 3, series[0]]).standard_normal(errors.shape)
            errors = np.where(missing, rho**0.5 * factor.values + (1 - rho) ** 0.5 * noise, errors)
        return errors
