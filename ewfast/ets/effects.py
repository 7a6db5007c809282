"""The effects of an ETS model, which are estimated in turns with its gains.

With u the ETS process, y = u + xᵀβ for an additive model, and y = u·exp(xᵀβ) for one that has a
multiplicative part. Gains and coefficients are nearly orthogonal, so a few turns are enough.
"""

from typing import Any, NamedTuple

import numpy as np

from ewfast_kernels import threads
from ewfast_kernels.ets import regression
from ewfast_kernels.ets.mixtures import Mixtures
from ewfast_kernels.ets.recursion import LEVEL, MULTIPLICATIVE, RINGS, Cycles
from ewfast_kernels.ets.search import LOSS, VARIANCE

from ..core.blocks import Block, runs
from ..effects import Columns
from ..effects.covariates import blocks_of
from .blocks import Series
from .search import Jobs, Search
from .structures import SEASON, multiplying

_MOST_TURNS = 6
_SETTLED = 0.05  # standard errors: the turns end when no coefficient would move further
_PRIOR = 2.5  # the prior standard deviation of an effect per deviation of x, in deviations of y
_FEW_CYCLES, _KEPT = 3.0, 3.0  # see `_evident`; set on simulated waves and random walks
_COLLINEAR = 1e-9  # a column that keeps less of its sum of squares adds nothing to the others
_TASK_CELLS = 1 << 20


class Estimates(NamedTuple):
    """For each job, which is one structure on one series."""

    rows: np.ndarray
    reports: np.ndarray
    coefficients: np.ndarray
    errors: np.ndarray
    n_free: np.ndarray  # the coefficients that the data, and not the prior, decided


class Regressors:
    """The columns of a block's series. `values` are those of the block, over each series' scale."""

    def __init__(self, columns: Columns, block: Series, values: np.ndarray, cycles: Cycles) -> None:
        self._compact, self._cycles, self._values = columns.of(block.rows), cycles, values
        starts = block.rows.repeat(block.rows.offsets[:-1])
        self._spans, self._rows_at = block.spans(), block.by_step(np.arange(block.n_rows) - starts)
        self._terms = [term for term in columns.design.terms if term.kind == "season"]
        self._shape = int(np.diff(self._compact.offsets).max(initial=0)), len(columns.design.names)
        seen, observed = ~np.isnan(values), ~np.isnan(block.rows.per_step(block.batch.values)[0])
        self._variances = np.zeros((block.n_series, self._shape[1]))
        regression.variances(self._compact, observed, np.empty(self._shape), self._variances)

        # A column is estimated if it varies and, for a season, if the series spans a whole one.
        self.active = self._variances > 0
        for term in self._terms:
            self.active[:, term.columns] &= np.diff(self._spans) >= term.period
            self._variances[:, term.columns] = 0.5
        self._variances[self._variances == 0] = 1.0
        self._count = count = block.reduce(np.add, seen, 0)
        self._spreads = np.empty((2, len(count)))  # the variances of y and of log y
        for out, y in zip(self._spreads, (values, np.log(values.clip(1e-300))), strict=True):
            mean = block.reduce(np.add, np.where(seen, y, 0.0), 0.0) / count.clip(1)
            squares = np.where(seen, y - block.repeat(mean), 0.0) ** 2
            out[:] = block.reduce(np.add, squares, 0.0) / count.clip(1)

    def estimate(self, everyone: Jobs, guessed: bool, search: Search) -> Estimates:
        """With `guessed`, the rings are not estimated."""
        rows = everyone.rows
        shape = len(rows), self._shape[1]
        free = np.isnan(rows)
        free[:, :LEVEL] = False
        free[:, RINGS:] &= not guessed
        zeros = (np.zeros(x) for x in ((len(rows), 3), shape, shape, len(rows)))
        found = Estimates(rows.copy(), *zeros)
        jobs = np.arange(len(rows))
        for turn in range(_MOST_TURNS):
            own, coefficients = everyone.at(jobs), found.coefficients[jobs]
            values, spans, rows_at, logs = self._without(own.series, own.structures, coefficients)
            own = own._replace(penalties=own.penalties + logs)
            fitted, reports, _ = search.peaks(values, spans, own)
            reports[:, LOSS] += logs
            found.rows[jobs], found.reports[jobs] = fitted, reports
            data = values, spans, rows_at, own.series, own.structures, fitted, free[jobs]
            moved, errors, n_free = self._regress(data, coefficients, reports, prune=turn > 0)
            going = (abs(moved - coefficients) > _SETTLED * errors).any(axis=1) | (turn == 0)
            going |= ((moved == 0) != (coefficients == 0)).any(axis=1)
            going &= np.isfinite(reports[:, LOSS] + moved.sum(axis=1))
            going &= turn < _MOST_TURNS - 1
            # The figures stay those of the coefficients that the gains were fitted with.
            kept = going | ((moved == 0) == (coefficients == 0)).all(axis=1)
            found.errors[jobs[kept]], found.n_free[jobs[kept]] = errors[kept], n_free[kept]
            found.coefficients[jobs[going]] = moved[going]
            if not len(jobs := jobs[going]):
                break
        return found

    def _without(
        self, series: np.ndarray, structures: np.ndarray, coefficients: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """Each job's u, end to end; its span; the rows that it is from; and Σ log(y / u)."""
        lengths = np.diff(self._spans[series])[:, 0]
        spans = np.stack([lengths.cumsum() - lengths, lengths.cumsum()], axis=1)
        steps = np.arange(lengths.sum()) + (self._spans[series, 0] - spans[:, 0]).repeat(lengths)
        y, rows_at, effect = self._values[steps], self._rows_at[steps], np.empty(len(steps))
        regression.effects_at(self._compact, series, spans, rows_at, coefficients, effect)
        factors = multiplying(structures).repeat(lengths)
        logs = np.where(factors & ~np.isnan(y), effect, 0.0)
        with np.errstate(over="ignore"):
            values = np.where(factors, y * np.exp(-logs), y - effect)
        return values, spans, rows_at, np.add.reduceat(logs, spans[:, 0])

    def _regress(
        self,
        data: tuple[Any, ...],
        coefficients: np.ndarray,
        reports: np.ndarray,
        prune: bool,
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The coefficients that suit the jobs' gains, their errors, and their effective number."""
        values, spans, rows_at, series, structures, rows, free = data
        count, n_effects = coefficients.shape
        size = n_effects + 1 + int(free.sum(axis=1).max(initial=0))
        tasks = list(runs(np.diff(spans)[:, 0] * size + size**2, _TASK_CELLS))
        results = np.zeros((count, n_effects)), np.zeros((count, n_effects)), np.zeros(count)

        def task(number: int) -> None:
            jobs = tasks[number]
            sums = np.zeros((jobs.stop - jobs.start, size, size))
            steps = values, spans[jobs], rows_at, series[jobs]
            models = structures[jobs], self._cycles, rows[jobs], free[jobs]
            columns = self._compact, coefficients[jobs], np.empty(self._shape)
            regression.products(*steps, *models, *columns, sums)
            with np.errstate(all="ignore"):  # a job without a feasible point has NaN
                noise = reports[jobs, VARIANCE, None]
                solved = self._solve(sums, series[jobs], structures[jobs], noise, prune)
            for whole, part in zip(results, solved, strict=True):
                whole[jobs] = part

        threads.for_each(task, len(tasks))
        return results

    def _solve(
        self,
        sums: np.ndarray,
        series: np.ndarray,
        structures: np.ndarray,
        noise: np.ndarray,
        prune: bool,
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """From the `products`: eliminate the states, add the prior, and solve."""
        n_effects = self._shape[1]
        own = np.arange(n_effects)
        sums = sums + np.tril(sums, -1).swapaxes(1, 2)
        least = _COLLINEAR * np.diagonal(sums, axis1=1, axis2=2)
        priors = _PRIOR**2 * self._spreads[multiplying(structures).astype(int), series, None]
        priors = priors / self._variances[series]
        ridges = np.maximum(noise / priors, least[:, own])
        least[:, : n_effects + 1] = np.inf
        regression.sweep(sums, least)
        sums = sums[:, : n_effects + 1, : n_effects + 1]
        sums[:, own, own] += ridges

        def solved(used: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            """The coefficients, and the inverse of the information times σ²."""
            swept = sums.copy()
            regression.sweep(swept, np.where(np.pad(used, ((0, 0), (0, 1))), 0.0, np.inf))
            return np.where(used, swept[:, :-1, -1], 0.0), -swept[:, :-1, :-1]

        used = self.active[series]
        coefficients, inverse = solved(used)
        if prune and self._terms:
            used = used & self._evident(coefficients, inverse * noise[..., None], series)
            coefficients, inverse = solved(used)
        shares = np.where(used, 1 - ridges * inverse[:, own, own], 0.0)
        n_free = np.nan_to_num(shares.cumsum(axis=1)[:, -1:].sum(axis=1)).round()
        priors[:, : self._compact.waves.shape[1]] = 0.0  # a harmonic that is left out is not there
        return coefficients, np.sqrt(np.where(used, noise * inverse[:, own, own], priors)), n_free

    def _evident(
        self, coefficients: np.ndarray, covariances: np.ndarray, series: np.ndarray
    ) -> np.ndarray:
        """Which columns stay, by each harmonic's Wald statistic per column.

        A season needs one that passes BIC's log n, and by more if it has few cycles, in which a
        random walk can look like a wave. Its other harmonics then need less.
        """
        kept, bic = np.ones(coefficients.shape, bool), np.log(self._count[series, None])
        for term in self._terms:
            harmonics, start = np.array(term.harmonics), term.columns.start
            i = start + harmonics.searchsorted(harmonics, "left")  # the cosine of each column
            j = start + harmonics.searchsorted(harmonics, "right") - 1  # and its sine, if any
            a, b = coefficients[:, i], coefficients[:, j] * (j > i)
            aa, bb, ab = covariances[:, i, i], covariances[:, j, j], covariances[:, i, j] * (j > i)
            wald = (a * a * bb - 2 * a * b * ab + b * b * aa) / (aa * bb - ab * ab) / (1 + j - i)
            cycles = np.diff(self._spans[series]) / term.period
            present = (wald > bic * (1 + _FEW_CYCLES / cycles)).any(axis=1, keepdims=True)
            kept[:, term.columns] = present & (wald > _KEPT)
        return kept


# The effects of fitted models


def by_member(columns: Columns, rows: Block, coefficients: np.ndarray) -> np.ndarray:
    """xᵀβ as (members, rows), from the block's coefficients. Without columns there are no rows."""
    members = range(coefficients.shape[1] if coefficients.shape[2] else 0)
    effects = [columns.effect(rows, coefficients[:, member]) for member in members]
    return np.reshape(effects, (len(effects), rows.n_rows))


def ahead(columns: Columns, models: Mixtures, steps: np.ndarray | None) -> Mixtures:
    """With the effects of a forecast. `steps` has the models' step at each date, if they differ."""
    if not models.coefficients.shape[2]:
        return models
    horizon = columns.batch.grid.n_steps
    n_steps = horizon if steps is None else int(steps.max(initial=0)) + 1
    effects = np.zeros((*models.weights.shape, n_steps))
    for block in blocks_of(columns.batch):
        own = by_member(columns, block, models.coefficients[block.series])
        own = own.reshape(len(own), block.n_series, horizon).swapaxes(0, 1)
        at = np.arange(horizon)[None] if steps is None else steps[block.series]
        np.put_along_axis(effects[block.series], at[:, None], own, axis=2)
    return models._replace(effects=effects)


def parts_of(columns: Columns, rows: Block, models: Mixtures, level: np.ndarray) -> np.ndarray:
    """A row for each wave and, if there are covariates, one for them all, in the units of y.

    Beside seasons that are factors, a wave is a factor too.
    """
    design, mixed = columns.design, models.weights.shape[1] > 1
    groups = [term.columns for term in design.terms[: len(design.seasons)]]
    groups += [slice(columns.waves.shape[1], None)] * bool(design.covariates)
    factors, weights = (rows.repeat(x) for x in (multiplying(models.structures), models.weights))
    as_factors = rows.repeat(models.structures[:, 0, SEASON] == MULTIPLICATIVE) & (not mixed)
    parts = np.zeros((len(groups), rows.n_rows))
    for k, (group, part) in enumerate(zip(groups, parts, strict=True)):
        coefficients = np.zeros_like(models.coefficients)
        coefficients[..., group] = models.coefficients[..., group]
        for member, effect in enumerate(by_member(columns, rows, coefficients)):
            change = np.expm1(effect, out=np.zeros_like(effect), where=factors[:, member])
            part += weights[:, member] * np.where(factors[:, member], level * change, effect)
            if k < len(design.seasons):
                part[as_factors] = 1 + change[as_factors]
    return parts + 0 * level
