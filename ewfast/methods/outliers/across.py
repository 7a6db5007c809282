"""The steps of `Model.outliers` across series: search, fit the cleaned data, and search again."""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ewfast_kernels.families.base import LARGEST, LARGEST_ROOT
from ewfast_kernels.outliers.filters import KINDS
from ewfast_kernels.outliers.search import FEWEST
from ewfast_kernels.recursion import CONSTANTS

from ...core.dynamics import Dynamics
from ...core.observations import Observations
from ...core.parameters import Parameters
from ...core.status import WORDS, Status
from ...data import Aligned
from ...families import GaussianMean, MultivariateGaussian
from ...fitting.family import estimates_of
from ...fitting.request import Request
from ...model.model import Model
from ...support.types import DataOptions
from .findings import Options
from .members import SHARED, Members, Shock
from .procedure import search_each
from .projections import ALONE, COMMON, Round, least_t
from .shared import Found, SharedOutliers
from .verdict import MOST_SHARE

_MOST_ROUNDS, _REFITS = 60, 4
# With one of these statuses in the common direction, the whole panel is left as it is.
_UNFIT = "seasonal", "wandering", "too many"
_CONVERGED = str(WORDS[Status.CONVERGED])


class Task(NamedTuple):
    options: Options
    refit: bool
    volatile: bool  # the model's covariance moves
    fixed_weight: float | None
    times: np.ndarray | None

    def observe(self, y: np.ndarray) -> Observations:
        return Observations(y, GaussianMean(), times=self.times)

    def fitted(self, y: np.ndarray, data_weight: float | None = None) -> Parameters:
        request = Request.read(GaussianMean(), data_weight=data_weight)
        return estimates_of(self.observe(y), request).parameters

    def search(
        self, parameters: Parameters, y: np.ndarray, refit: bool, false_alarms: float
    ) -> tuple[list[Shock], Any]:
        """Each series alone."""
        options = self.options._replace(most=len(y), false_alarms=false_alarms)
        found = search_each(Model.of(parameters), y, options, refit, {"times": self.times})
        columns = map(KINDS.index, found.kind), found.position, found.t_value, found.series
        shocks = [Shock(k, int(t), x, int(i)) for k, t, x, i in zip(*columns, strict=True)]
        return shocks, found.status

    def search_projection(self, y: np.ndarray) -> tuple[list[Shock], str]:
        """It has dynamics of its own, which are not those of the series that it mixes."""
        found, status = self.search(self.fitted(y), y, True, COMMON)
        return [shock._replace(member=SHARED) for shock in found], str(status)


def search_across(
    model: Model, y: Any, settings: Options, refit: bool, options: DataOptions
) -> SharedOutliers[Any]:
    family, parameters = model.family, model.parameters
    if not isinstance(family, GaussianMean | MultivariateGaussian):
        raise ValueError(
            "outliers across series are for gaussian_mean and multivariate_gaussian, "
            f"not {family.name}"
        )
    data = parameters.observe(y, options)
    batch, operands = data.batch, parameters.operands(data.batch)
    if "weights" in data.arrays:
        raise ValueError("outliers across series take no weights")
    if (abs(batch.values) > np.float64(LARGEST_ROOT if family.is_vector else LARGEST)).any():
        data.explain(operands["law"])

    # A panel is all the series of gaussian_mean, or the components of one vector series.
    n_series, n_inputs = math.prod(batch.grid.shape), batch.values.shape[-1]
    shape = (n_series, n_inputs) if family.is_vector else (1, n_series)
    if shape[1] < 2:
        raise ValueError(f"outliers across series need two or more, and y has {shape[1]}")

    def panels(array: np.ndarray) -> np.ndarray:
        full = np.broadcast_to(array, batch.values.shape).astype(np.float64)
        return batch.dense(full).reshape(batch.n_periods, *shape)

    values, law = panels(batch.values), operands["law"][..., None, :CONSTANTS]
    laws = np.broadcast_to(law, (*batch.grid.shape, n_inputs, CONSTANTS)).reshape(*shape, CONSTANTS)
    times = panels(data.arrays["times"]) if data.timed else None
    if times is not None and not (times == times[..., :1]).all():
        raise ValueError("outliers across series need the same times, none missing, for all series")
    cleaned, results = values.copy(), []
    for number in range(shape[0]):
        own = values[:, number]
        if family.is_vector:  # its steps are whole, or missing
            own = np.where(np.isnan(own).any(axis=1, keepdims=True), np.nan, own)
        clock = None if times is None else times[:, number, 0]
        task = Task(settings, refit, family.is_vector, _fixed_weight(parameters), clock)
        results.append(_of_panel(own, laws[number], task, cleaned[:, number]))

    if batch.grid.offsets is None:
        cells = cleaned.reshape(batch.values.shape)
    else:
        places = panels(np.arange(batch.values.size).reshape(batch.values.shape))
        cells, stored = np.empty(batch.values.shape), places == places
        cells.flat[places[stored].astype(np.intp)] = cleaned[stored]
    after = partial(_model_of, parameters, data, cells, refit)
    return SharedOutliers(batch, cells, results, family.is_vector, model, after)


def _fixed_weight(given: Parameters) -> float | None:
    """The data weight that a refit keeps: 1 without an anchor, and 0 for a model stated static."""
    if given.anchor is None:
        return 1
    weight = given.dynamics.data_weight
    return 0 if weight.ndim == 0 and weight == 0 else None


def _of_panel(y: np.ndarray, laws: np.ndarray, task: Task, cleaned: np.ndarray) -> Found:
    """`y` and `cleaned` are (steps, members). Short and constant members take no part."""
    counts = np.count_nonzero(y == y, axis=0)
    varies = np.fmax.reduce(y, initial=-np.inf) > np.fmin.reduce(y, initial=np.inf)
    usable = np.flatnonzero((counts >= FEWEST) & varies & np.isfinite(laws).all(axis=1))
    if not len(usable):
        longest = counts.max()
        cases = [longest == 0, longest < FEWEST, not varies.any()]
        word = np.select(cases, [Status.EMPTY, Status.TOO_SHORT, Status.CONSTANT], Status.FAILED)
        return Found([], np.empty((0, 0)), usable, str(WORDS[word]), word != Status.FAILED)
    times = np.arange(len(y), dtype=float) if task.times is None else task.times
    members = Members(y.T[usable], times, laws[usable], task.fixed_weight != 1, task.options.decay)
    members.fit([])
    shocks, status, complete = _search(members, task)
    if status != _CONVERGED:
        return Found([], np.empty((0, 0)), usable, status, False)
    known = {(x.kind, x.position, x.member) for x in shocks}
    for shock in _alone(members, task):
        if not known & {(shock.kind, shock.position, x) for x in (SHARED, shock.member)}:
            shocks.append(shock)
    if task.refit and shocks:
        members.fit(shocks)
        _refit(members, task)

    ranked = sorted((x for x in shocks if x.is_outlier), key=lambda x: -abs(x.t_value))
    listed = sorted(ranked[: task.options.most], key=lambda x: (x.position, x.kind, x.member))
    if listed:
        members.fit(listed + [x for x in shocks if not x.is_outlier])
        cleaned[:, usable] = np.where(members.seen, members.cleaned, cleaned.T[usable]).T
    complete &= len(listed) == len(ranked)
    return Found(listed, members.sizes[: len(listed)], usable, status, complete)


def _refit(members: Members, task: Task) -> None:
    found = task.fitted(members.standardised().T, task.fixed_weight).dynamics
    members.laws = np.empty_like(members.laws)
    members.laws[:, 0], members.laws[:, 1] = found.discount, found.data_weight


def _search(members: Members, task: Task) -> tuple[list[Shock], str, bool]:
    """The shocks, to which the members are left fitted; the status; and whether that is all."""
    shocks: list[Shock] = []
    for number in range(_MOST_ROUNDS):
        candidates = Round(members, shocks, task.options, task.volatile)
        common, status = candidates.common(task.search_projection)
        if status in _UNFIT:
            return [], status, False
        proposals = [x for x in (common, candidates.free(task.search_projection)) if x.shocks]
        if not proposals:
            return shocks, _CONVERGED, True
        members.fit(more := shocks + max(proposals).shocks)
        before, shocks = shocks, Round(members, more, task.options, task.volatile).reviewed(more)
        if sum(shock.member == SHARED for shock in shocks) > MOST_SHARE * members.n_steps:
            return [], "too many", False
        shocks = list({(*x[:2], x.member): x for x in shocks}.values())
        if shocks != more:
            members.fit(shocks)
        if len(shocks) <= len(before) and {x[:2] for x in shocks} <= {x[:2] for x in before}:
            return shocks, _CONVERGED, True
        if task.refit and number < _REFITS:  # the shocks may have spoilt the given dynamics
            _refit(members, task)
            members.fit(shocks)
    return shocks, _CONVERGED, False


def _alone(members: Members, task: Task) -> list[Shock]:
    """What is left in single members, if it is rare for a whole panel of them."""
    y = members.standardised().T
    anchor = np.zeros(1) if members.anchored else None
    parameters = Parameters(GaussianMean(), Dynamics(*members.laws.T), anchor)
    share = ALONE / y.shape[1]
    found, _ = task.search(parameters, y, task.refit, share)
    return [x for x in found if abs(x.t_value) >= least_t(share, len(y), task.options.threshold)]


def _model_of(given: Parameters, data: Observations, cleaned: np.ndarray, refit: bool) -> Model:
    """The anchor is the mean of the cleaned data. Without `refit`, nothing else changes."""
    batch, family, unit = data.batch.replaced(values=cleaned), data.family, given.dynamics.time_unit
    law = given.operands(batch)["law"]
    held: Any = {"discount": law[..., 0], "data_weight": law[..., 1]}
    if refit:
        held = {"data_weight": _fixed_weight(given)}
        family = family.with_constants(dict.fromkeys(family.constants, np.array(np.nan)))
    times = Aligned(data.times) if data.timed else None
    request = Request.read(family, time_unit=unit, **held)
    return Model.of(
        estimates_of(Observations(batch, family, unit, times=times), request).parameters
    )
