"""Fitting a panel: a prior from a sample of its series, then each series' mode under that prior."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ewfast_kernels.pooled.laws import COUNT

from ..core.blocks import evenly_from
from ..core.status import Status
from ..data.groups import Groups
from ..support.progress import progress_bar
from .hedging import fitted_members, newcomers_of
from .members import Members
from .models import Specification
from .objective import Objective
from .posterior import Modes, find_modes
from .prior import Prior, PriorSearch, group_means
from .series import Data, Series
from .setting import Setting
from .starts import Starts

_SAMPLE_STEPS, _SAMPLE_SERIES = (150_000, 1_500_000), (32, 1500)  # the least and the most
# The count model's likelihood halves a step's weight over so many steps, or so much of a season.
_HALFLIFE, _HALFLIFE_CYCLES = 240, 0.65
# The gain in log-likelihood at which a series' search stops. The count model's ridges are long and
# flat, and its forecasts are the same along them.
_TOLERANCE, _COUNTS_TOLERANCE = 1e-4, 0.5
_SMALL_PANEL = 30_000  # steps, in which a closer search costs little


class Request(NamedTuple):
    specification: Specification
    pool: str
    fixed: dict[str, np.ndarray]  # by the name of a parameter, a value for each series
    groups: Groups | None
    tries: bool  # the seasons, each of which must prove itself

    def taken(self, series: np.ndarray) -> "Request":
        """For these series of the panel."""
        groups = self.groups and self.groups._replace(codes=self.groups.codes[series])
        return self._replace(fixed={k: x[series] for k, x in self.fixed.items()}, groups=groups)


def estimate(
    data: Data, request: Request, progress: bool | None
) -> tuple[Setting, Members, Members, dict[str, Any]]:
    """What `PooledFit.of` takes beside the data."""
    groups = request.groups
    with np.errstate(all="ignore"), progress_bar(None, "passes", progress) as bar:
        search = _Search(data, request, lambda: bar and bar(1))
        starts, (prior, deviations) = search.starts, search.prior()
        modes = search.modes(prior, deviations)
        own, lenders = prior, [prior]
        if groups is not None:
            shifts, within = group_means(modes, prior.variance, groups.codes, len(groups.labels))
            lenders[:0] = [Prior(prior.mean + shift, within, prior.doubt) for shift in shifts]
            own = Prior(prior.mean + shifts[groups.codes], within, prior.doubt)
            modes = search.modes(own, (modes.deviation - shifts[groups.codes]) * (within > 0))
        members = fitted_members(starts, own, modes)
        newcomers = newcomers_of(starts, lenders, members)

    summary, is_estimated = starts.summary, np.diag(prior.doubt) > 0
    status = np.select(
        [summary.count == 0, modes.failed, summary.variance == 0, ~modes.converged],
        [Status.EMPTY, Status.FAILED, Status.CONSTANT, Status.UNCONVERGED],
        Status.CONVERGED,
    )
    n_parameters = modes.information @ own.variance + is_estimated.sum() / max(len(status), 1)
    is_used, terms = is_estimated | (prior.variance > 0), data.design.terms
    setting = Setting(
        request.specification.name,
        request.pool,
        starts.objective.specification.names,
        [term.name for term in terms if term.kind == "season" and not is_used[term.columns].any()],
        data.has_exposure,
        prior.mean + (np.median(starts.offsets, axis=0) if len(status) else 0),
        np.sqrt(prior.variance),
        None if groups is None else groups.labels,
        data.skips_negative,
    )
    figures = {"status": status.astype(np.int8), "n_parameters": n_parameters}
    return setting, members, newcomers, figures


class _Search:
    def __init__(self, data: Data, request: Request, advance: Callable[[], object]) -> None:
        self._data, self._request, self._advance = data, request, advance
        design, whole = data.design, request.specification
        free = tuple(one for one in whole.parameters if one.name not in request.fixed)
        fading, self._tolerance = 1.0, _TOLERANCE
        if not whole.is_family:
            halflife = max([_HALFLIFE, *(_HALFLIFE_CYCLES * one.period for one in design.seasons)])
            fading, self._tolerance = 0.5 ** (1 / halflife), _COUNTS_TOLERANCE
            if request.pool == "none" or data.lengths.sum() < _SMALL_PANEL:
                self._tolerance /= 20
        objective = Objective(whole._replace(parameters=free), len(design.names), fading)
        self.starts = Starts(data, objective, request.pool, whole, request.fixed)

    def _sample(self) -> np.ndarray:
        """Series that span the panel's range of sizes, whatever their order in it."""
        summary, lengths = self.starts.summary, self._data.lengths
        order = np.lexsort((summary.roughness, summary.variance, summary.total))
        order = order[summary.count[order] > 0]
        if (self._request.pool != "partial" and self._data.in_memory) or not len(order):
            return order
        steps = np.clip(lengths.sum() / 10, *_SAMPLE_STEPS)
        return evenly_from(order, int(np.clip(steps / lengths[order].mean(), *_SAMPLE_SERIES)))

    def prior(self) -> tuple[Prior, np.ndarray]:
        """The prior, and every series' first deviation from its mean."""
        data, starts = self._data, self.starts
        beliefs, (mean, deviations) = starts.beliefs(), starts.first_guess()
        if self._request.pool == "none" or not len(chosen := self._sample()):
            return Prior(mean, beliefs.most, np.zeros((len(mean), len(mean)))), deviations
        sample = data.sample(chosen, starts.units)
        if data.kind == COUNT and self._request.pool != "dynamics":
            mean[: sample.columns.waves.shape[1]] = starts.seasons_of(sample, chosen)
        own = starts.fixed[chosen], starts.offsets[chosen], beliefs, mean, deviations[chosen]
        search = PriorSearch(starts.objective, sample, *own)
        seasons = [term.columns for term in data.design.terms if term.kind == "season"]
        prior = search.run(seasons * self._request.tries, self._tolerance / 10, self._advance)
        deviations[chosen] = search.deviations
        return prior, deviations

    def modes(self, prior: Prior, start: np.ndarray) -> Modes:
        data, starts = self._data, self.starts
        means = starts.offsets + prior.mean
        found = Modes(*np.zeros((4, *means.shape)), *np.zeros((2, len(means)), bool))

        search = partial(_modes, starts.objective, prior.variance, self._tolerance, prior.doubt)
        for part, modes in data.map(
            search, (starts.units, starts.fixed, means, start), self._advance
        ):
            for whole, rows in zip(found, modes, strict=True):
                whole[part] = rows
        return found


def _modes(
    objective: Objective,
    variance: np.ndarray,
    tolerance: float,
    doubt: np.ndarray,
    series: Series,
    fixed: np.ndarray,
    means: np.ndarray,
    start: np.ndarray,
) -> Modes:
    return find_modes(objective, series, fixed, means, variance, start, tolerance, doubt)
