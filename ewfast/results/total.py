"""The forecast of sums of series."""

import math
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from ewfast_kernels import threads
from ewfast_kernels.totals import add_ranked, score_paths

from ..core.per_series import for_each_series
from ..data import Batch
from ..data.groups import read_groups
from ..support.errors import FIT, InputError
from .dependence import Dependence, Factor, Replay
from .source import Source

_KEPT_VALUES = 1 << 23  # the most paths of totals that are kept for the next question
_replay = lru_cache(4)(Replay.of)  # most groups replay equally many periods


def total_of(source: Source, by: Any, weights: Any) -> "Total":
    """See `Forecast.total`."""
    batch = source.batch
    if not batch.grid.shape:
        raise ValueError("a total adds series up, and this forecast has only one")
    means = source.step_means()
    needed = source.has_forecast(means)
    means = means.reshape(source.horizon, source.n_series, *source.components)
    codes, labels = np.zeros(source.n_series, np.intp), None
    if by is not None:
        codes, labels = read_groups(by, batch, "by", needed)
    amounts = for_each_series(1.0 if weights is None else weights, "weights", batch, needed)
    form = batch.of_totals(labels, needed)
    if isinstance(source, Total):  # go back to the series, whose errors are known
        inner = source
        source, means = inner.parts, inner.part_means
        codes = np.append(codes, -1)[inner.codes]
        amounts = np.append(amounts, 0)[inner.codes] * inner.weights
    if source.errors is None:
        raise InputError(
            "a total needs the recent errors that only a fit keeps, and not one of data on a GPU "
            "or of large matrices; forecast from {fit}, which can hold parameters fixed",
            fit=FIT,
        )
    return Total(source, form, means, codes, amounts)


class Total(Source):
    """Its series are groups of those of `parts`. Where a series has no forecast it adds nothing.

    A group's paths are the sums of its series' paths, once those have been put in the order of
    their past errors. One block of series at a time is in memory, on each thread.
    """

    def __init__(
        self, parts: Source, batch: Batch, means: np.ndarray, codes: np.ndarray, weights: np.ndarray
    ) -> None:
        """For each series of `parts`: its `means` at each step, its group or −1, and its weight."""
        super().__init__(batch, parts.cumulative, parts.n_paths, parts.seed)
        self.family, self.components = parts.family, parts.components
        self.part_means: np.ndarray = means
        self.parts, self.codes, self.weights = parts, codes, weights
        order = np.argsort(codes, kind="stable")
        self._edges = codes[order].searchsorted(np.arange(self.n_series + 1))
        self._order, self._kept = order, dict[int, np.ndarray]()

    @property
    def n_draws(self) -> int:
        return self.parts.n_draws

    def _members(self, group: int) -> np.ndarray:
        return self._order[self._edges[group] : self._edges[group + 1]]

    def _added(self, values: np.ndarray) -> np.ndarray:
        """The weighted sums of values per step and series. NaN where a group has none."""
        members, filled = self._order[self._edges[0] :], np.diff(self._edges) > 0
        values, starts = values[:, members], self._edges[:-1][filled] - self._edges[0]
        weights = self.weights[members].reshape(-1, *(1,) * len(self.components))
        sums = np.full((len(values), self.n_series, *self.components), np.nan)
        if len(members):
            known = ~np.isnan(values)
            terms = np.where(known & (weights != 0), weights * values, 0)
            found = np.add.reduceat(terms, starts, 1)
            sums[:, filled] = np.where(np.logical_or.reduceat(known, starts, 1), found, np.nan)
        return sums.reshape(len(values), *self.batch.grid.shape, *self.components)

    def past(self, history: Batch, count: int) -> Batch:
        """The totals of the last `count` periods of the series' data, for a plot."""
        values = history.last_periods(history.values.astype(np.float64, copy=False), count)
        values = values.reshape(len(values), -1, *self.components)
        known, wanted = history.labels, self.parts.batch.labels
        sums = self._added(values[:, known.require(wanted, "y")] if known and wanted else values)
        calendar = history.calendar if history.shares_periods else None
        return Batch.of_array(sums, 0, bool(self.components)).replaced(
            labels=self.batch.labels, calendar=calendar and calendar.at(calendar.times[-count:])
        )

    def step_means(self) -> np.ndarray:
        return self._added(self.part_means)

    def mean(self) -> np.ndarray:
        return self._added(self.running(self.part_means))

    def draw(self, series: np.ndarray, keys: np.ndarray) -> np.ndarray:
        paths = self.paths_of(series)
        return np.diff(paths, axis=0, prepend=0) if self.cumulative else paths

    def paths_of(self, series: np.ndarray, keys: np.ndarray | None = None) -> np.ndarray:
        """There are no keys to choose: all groups replay the same periods, and so move together."""
        size = self.horizon * self.n_series * math.prod(self.components) * self.n_paths
        found = {g: self._kept[g] if g in self._kept else self._summed(g) for g in series.tolist()}
        if size <= _KEPT_VALUES:
            self._kept.update(found)
        return np.stack(list(found.values()), axis=1)

    @cached_property
    def _dependence(self) -> list[Dependence]:
        errors = self.parts.errors
        assert errors is not None
        return [Dependence(errors, k, self.seed) for k in range(math.prod(self.components))]

    def _summed(self, group: int) -> np.ndarray:
        """A group's paths, as (steps, *components, paths)."""
        members, width = self._members(group), math.prod(self.components)
        means = self.running(self.part_means[:, members]).reshape(self.horizon, -1, width)
        weights = np.where(np.isnan(means), 0, self.weights[members, None])
        total = np.zeros((width, self.horizon, self.n_paths))
        total[np.isnan(means).all(axis=1).T] = np.nan  # where no series has a forecast
        used = weights.any(axis=(0, 2))
        members, weights = members[used], weights[:, used]
        if len(members) == 1:  # it has no other series to move with
            paths = self.parts.paths_of(members, members).reshape(self.horizon, width, -1)
            weight = weights[:, 0, :, None]
            total += np.where(weight != 0, weight * paths, 0).swapaxes(0, 1)
        elif len(members):
            self._add(members, weights, total)
        return total.swapaxes(0, 1).reshape(self.horizon, *self.components, self.n_paths)

    def _add(self, members: np.ndarray, weights: np.ndarray, total: np.ndarray) -> None:
        """Blocks run side by side, but are added in order, so that threads change no bit."""
        factors, size = [each.factor(members) for each in self._dependence], self.parts.block_size()
        blocks = [slice(first, first + size) for first in range(0, len(members), size)]
        wave, sums = 4 * threads.get_num_threads(), dict[int, np.ndarray]()
        for first in range(0, len(blocks), wave):
            some = blocks[first : first + wave]

            def task(number: int, some: list[slice] = some) -> None:
                sums[number] = self._block(members[some[number]], weights[:, some[number]], factors)

            threads.for_each(task, len(some))
            for number in range(len(some)):
                total += sums.pop(number)

    def _block(self, series: np.ndarray, weights: np.ndarray, factors: list[Factor]) -> np.ndarray:
        """The sum of these series' ranked paths, as (components, steps, paths).

        Each has its own random numbers. With shared ones their simulation errors would add up.
        """
        with np.errstate(all="ignore"):
            drawn = self.parts.draw(series, series).reshape(*weights.shape, self.n_paths)
        total, numbers = np.zeros((len(factors), self.horizon, self.n_paths)), series.astype(float)
        for k, (dependence, factor) in enumerate(zip(self._dependence, factors, strict=True)):
            draws, errors = np.ascontiguousarray(drawn[:, :, k]), dependence.errors(series, factor)
            scores = np.empty_like(draws)
            replay = _replay(len(factor.periods), self.horizon, self.n_paths, self.seed)
            score_paths(draws, errors, *replay, self.cumulative, self.seed, numbers, scores)
            draws.sort(axis=-1)
            scores.sort(axis=-1)
            add_ranked(draws, scores, np.ascontiguousarray(weights[..., k]), total[k])
        return total
