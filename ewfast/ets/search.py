"""The peaks of many likelihoods, found on all threads. Hopeless models drop out early."""

from typing import NamedTuple

import numpy as np

from ewfast_kernels import threads
from ewfast_kernels.ets import search
from ewfast_kernels.ets.moments import compounding
from ewfast_kernels.ets.recursion import ADDITIVE, LEVEL, MULTIPLICATIVE, Cycles
from ewfast_kernels.ets.search import LOSS, OUTCOME, UNSTABLE, VARIANCE, Plan, Work

from ..core.blocks import runs
from ..support.interrupts import interruptibly
from .request import Request
from .structures import ERROR

# Where descents start, in the unit box of α, β, φ and γ. The usual ones have a slope that changes
# slowly, and a level that is slow, fixed or a random walk. Peaks with a restless slope are left
# to the thorough search: it fits a little better and, on short series, forecasts a little worse.
_USUAL = [[0.2, 0.1, 0.99, 0.05], [0.01, 0.1, 0.9, 0.01], [0.9, 0.0, 0.9, 0.0]]
_MORE = [[0.5, 0.1, 0.9, 0.1], [0.8, 0.6, 0.5, 0.3], [0.15, 0.9, 0.5, 0.1], [0.4, 0.0, 0.2, 0.7]]
_STARTS = {"usual": np.array(_USUAL), "thorough": np.array(_USUAL + _MORE)}

LEAST_WEIGHT = 1e-6  # of a member of a combination
# After one start, a model drops out if its penalised log-likelihood trails the best by more than
# both this and this times √n. On 9,000 public series, other starts never made that up.
_MARGIN, _MARGIN_PER_ROOT = 25.0, 3.0
_STRICT_MARGIN = 3.0  # the strict region is part of the other, so its peak is hardly ever higher
# A model is wild if its errors so feed on each other that they multiply the variance this many
# steps ahead by this much, or if its relative errors are typically above 100%.
_WILD_STEPS, _WILD_FACTOR = 24, 100.0
_TASK_NS = 200e3, 20e6  # worth a thread; soon enough for Ctrl-C


class Jobs(NamedTuple):
    """Each is one structure on one series. Those of a series are neighbours."""

    series: np.ndarray
    structures: np.ndarray
    rows: np.ndarray  # NaN where they are to be estimated
    penalties: np.ndarray  # what is added to each loss, to compare it with its rivals'

    def at(self, chosen: np.ndarray) -> "Jobs":
        return Jobs(*(part[chosen] for part in self))


class Peaks(NamedTuple):
    """For each job. Its loss is infinite if it has no feasible point."""

    rows: np.ndarray
    reports: np.ndarray
    points: np.ndarray  # from which a search can go on

    def at(self, chosen: np.ndarray) -> "Peaks":
        return Peaks(*(part[chosen] for part in self))

    def put(self, chosen: np.ndarray, found: "Peaks") -> None:
        for whole, part in zip(self, found, strict=True):
            whole[chosen] = part


def nanoseconds(n_steps: np.ndarray, n_free: np.ndarray | int) -> np.ndarray:
    """Roughly, to fit one model."""
    return 30 * (n_steps * (20 + n_free**2 / 30) + n_free**3 / 10 + 200)


def is_sound(structures: np.ndarray, rows: np.ndarray, reports: np.ndarray) -> np.ndarray:
    """Whether each fitted model forgets its past, and has forecasts that do not run wild."""
    factors, noises = np.empty(len(rows)), reports[:, VARIANCE].copy()
    compounding(structures, rows, noises, _WILD_STEPS, factors)
    wild = ~(factors < _WILD_FACTOR) | (structures[:, ERROR] == MULTIPLICATIVE) & (noises > 1)
    return (reports[:, OUTCOME] != UNSTABLE) & ~wild


class Search:
    """Its methods fit each of the `jobs` to its row of `spans` in `values`."""

    def __init__(self, request: Request, cycles: Cycles) -> None:
        self._request, self._cycles = request, cycles
        self._plan = Plan(_STARTS[request.search], guessed=request.guessed)

    def peaks(self, values: np.ndarray, spans: np.ndarray, jobs: Jobs) -> Peaks:
        """By the request's loss. The reports are always on the likelihood."""
        request, has_rivals = self._request, (np.diff(jobs.series) == 0).any()
        if request.loss == "likelihood":
            races = has_rivals and request.search == "usual"
            return (self._race if races else self._in_full)(values, spans, jobs)
        additive = jobs.structures.copy()  # whose likelihood is the squared error
        additive[:, ERROR] = ADDITIVE
        peaks = self._in_full(values, spans, jobs._replace(structures=additive))
        again = (jobs.structures[:, ERROR] != ADDITIVE) & np.isfinite(peaks.reports[:, LOSS])
        own = self._descend(
            values, spans[again], jobs._replace(rows=peaks.rows).at(again), self._plan
        )
        peaks.reports[again, :OUTCOME] = own.reports[:, :OUTCOME]
        return peaks

    def _in_full(self, values: np.ndarray, spans: np.ndarray, jobs: Jobs) -> Peaks:
        peaks = self._descend(values, spans, jobs, self._plan)
        return self._stabilised(values, spans, jobs, peaks, True)

    def _race(self, values: np.ndarray, spans: np.ndarray, jobs: Jobs) -> Peaks:
        """All descend from the first start, and only those that could still win from the others."""
        plan, begins = self._plan, np.diff(jobs.series, prepend=-1) != 0
        margins = np.maximum(_MARGIN, _MARGIN_PER_ROOT * np.sqrt(spans[:, 1] - spans[:, 0]))
        rough, rest = plan._replace(starts=plan.starts[:1], finishes=False), plan._replace(first=1)
        peaks = self._descend(values, spans, jobs, rough)
        waiting, may_lead = np.ones((2, len(spans)), bool)

        def within(margin: np.ndarray | float) -> np.ndarray:
            scores = peaks.reports[:, LOSS] + jobs.penalties
            best = np.fmin.reduceat(np.where(may_lead, scores, np.inf), np.flatnonzero(begins))
            return ~np.isfinite(scores) | (scores <= best[begins.cumsum() - 1] + margin)

        # A leader that proves unsound lets others back in.
        while len(chosen := np.flatnonzero(waiting & within(margins))):
            own = jobs.at(chosen)
            found = self._descend(values, spans[chosen], own, rest, peaks.at(chosen))
            peaks.put(chosen, found)
            waiting[chosen] = False
            may_lead[chosen] = is_sound(own.structures, found.rows, found.reports)
        margin = _STRICT_MARGIN - np.log(LEAST_WEIGHT) * (self._request.n_members > 1)
        return self._stabilised(values, spans, jobs, peaks, within(margin) & ~waiting)

    def _stabilised(
        self,
        values: np.ndarray,
        spans: np.ndarray,
        jobs: Jobs,
        peaks: Peaks,
        wanted: np.ndarray | bool,
    ) -> Peaks:
        """Replace each `wanted` peak whose model does not forget by that of the strict region."""
        unstable = (peaks.reports[:, OUTCOME] == UNSTABLE) & np.isfinite(peaks.reports[:, LOSS])
        if len(chosen := np.flatnonzero(wanted & unstable)):
            strict = self._plan._replace(strict=True)
            found = self._descend(values, spans[chosen], jobs.at(chosen), strict)
            feasible = np.isfinite(found.reports[:, LOSS])
            peaks.put(chosen[feasible], found.at(feasible))
        return peaks

    def _descend(
        self,
        values: np.ndarray,
        spans: np.ndarray,
        jobs: Jobs,
        plan: Plan,
        earlier: Peaks | None = None,
    ) -> Peaks:
        """It takes over the arrays of the `earlier` peaks."""
        rows, stop = jobs.rows.copy(), np.zeros(1, bool)
        if earlier is None:
            earlier = Peaks(rows, np.tile([np.inf, 0.0, 0.0], (len(rows), 1)), np.zeros(rows.shape))
        peaks = earlier._replace(rows=rows)
        n_free = np.isnan(rows[:, :LEVEL] if plan.guessed else rows).sum(axis=1)
        n_steps = spans[:, 1] - spans[:, 0]
        costs = nanoseconds(n_steps, n_free)
        tasks = list(runs(costs, np.clip(costs.sum() / 16 / threads.get_num_threads(), *_TASK_NS)))

        def task(number: int) -> None:
            own = tasks[number]
            work = Work.sized(n_steps[own].max(), rows.shape[1], n_free[own].max(), stop)
            inputs = values, spans[own], jobs.structures[own], self._cycles, plan
            search.estimate(*inputs, work, *(part[own] for part in peaks))

        if costs.max(initial=0) <= _TASK_NS[1]:
            threads.for_each(task, len(tasks))
        else:  # one long fit would hold Ctrl-C up
            interruptibly(lambda: threads.for_each(task, len(tasks)), stop)
        return peaks
