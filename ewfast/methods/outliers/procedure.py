"""`Model.outliers`, a series at a time: search, fit the cleaned data, search again, and judge."""

from typing import Any

import numpy as np

from ewfast_kernels.fitting.scoring import fitted_constants
from ewfast_kernels.outliers import search
from ewfast_kernels.outliers.filters import KINDS
from ewfast_kernels.recursion import CONSTANTS, DATA_WEIGHT
from ewfast_kernels.traversal.stage import Grid

from ...core.observations import Observations
from ...core.parameters import Parameters
from ...core.status import WORDS, Status
from ...data import Aligned, Batch
from ...fitting.family import estimates_of
from ...fitting.request import Request
from ...model.model import Model
from ...support.types import Arrays, DataOptions
from .findings import Findings, Options
from .result import Outliers
from .verdict import is_chance, statuses

_REFITS = 3


def search_each(
    model: Model, y: Any, settings: Options, refit: bool, options: DataOptions
) -> Outliers[Any]:
    family, parameters = model.family, model.parameters
    if model.steady_start:
        raise ValueError("outliers has a start of its own, so give it a model without steady_start")
    is_scalar = not family.is_vector and family.is_scalar
    if not (is_scalar and family.variance_terms(np.ones(len(family.constants)))):
        raise ValueError(
            "outliers needs a family with a scalar statistic whose variance is at most quadratic "
            "in its mean, such as gaussian_mean or poisson, or multivariate_gaussian, "
            f"and not {family.name}"
        )

    data = parameters.observe(y, options)
    given = parameters.operands(data.batch)
    found, operands = Findings(data, settings), dict(given)
    unsettled = found.search(operands, np.ones(len(found.reports), bool))
    for _ in range(_REFITS if refit else 0):
        moved = _refit(data, operands, found.cleaned, unsettled & (found.count > 0))
        if not moved.any():
            break
        unsettled = found.search(operands, moved)
    if settings.threshold is None and found.count.any():
        found.withdraw(is_chance(found, *_without_outliers(found, operands, refit)))
    status = statuses(found, refit)
    found.withdraw(status != WORDS[Status.CONVERGED])
    if found.count.any():
        model = Model.of(_after_cleaning(parameters, given, operands, found))
    return Outliers(found, status, model)


def _refit(
    data: Observations, operands: Arrays, cleaned: np.ndarray, chosen: np.ndarray
) -> np.ndarray:
    """Fit the chosen series to their cleaned data. Returns those whose dynamics have changed."""
    shape, width = data.batch.grid.shape, operands["law"].shape[-1]
    law = np.broadcast_to(operands["law"], (*shape, width)).reshape(-1, width).copy()
    known, static, moved = ~np.isnan(law), law[:, DATA_WEIGHT] == 0, np.zeros_like(chosen)
    family, constants = data.family, known & (np.arange(width) >= CONSTANTS)
    groups = [(chosen & ~static, None if "anchor" in operands else 1, known)]
    if estimable := fitted_constants(family.kernel):
        groups.append((chosen & static & constants.any(axis=1), 0, constants))
    for group, share, cells in groups:
        if not len(series := np.flatnonzero(group)):
            continue
        own = np.full(width, np.nan) if estimable else law[series].T
        family = family.with_constants(dict(zip(family.constants, own[CONSTANTS:], strict=True)))
        request = Request.read(family, data_weight=share, time_unit=1 if data.timed else None)
        batch, options = _some_series(data, cleaned, group)
        some = Observations(batch, family, request.time_unit, **options)
        estimates = estimates_of(some, request)
        good = estimates.figures["status"] <= Status.BOUNDARY
        fitted = estimates.parameters.operands(batch)["law"]
        law[series] = np.where(good[:, None] & cells[series], fitted, law[series])
        moved[series] = good & ~static[series]
    operands["law"] = law.reshape(*shape, width)
    return moved


def _without_outliers(
    found: Findings, operands: Arrays, refit: bool
) -> tuple[Findings, np.ndarray]:
    """The best account, with no outlier, of each series that has some; and which were refitted."""
    data, chosen, plain = found.data, found.count > 0, dict(operands)
    moved = np.zeros_like(chosen)
    if refit:
        moved = _refit(data, plain, data.batch.values, chosen)
        plain["law"][..., CONSTANTS:] = operands["law"][..., CONSTANTS:]  # to compare deviances
    without = Findings(data, found.options._replace(allowed=np.zeros(len(KINDS), bool)))
    without.search(plain, chosen)
    return without, moved


def _some_series(data: Observations, y: np.ndarray, chosen: np.ndarray) -> tuple[Batch, Arrays]:
    """The chosen series of `y`, and their exposure, weights and times."""
    whole, count = data.batch.grid, int(chosen.sum())
    index: Any = slice(None), chosen.reshape(whole.shape)
    grid = Grid(whole.n_steps, (count,))
    if whole.offsets is not None:
        lengths = np.diff(whole.offsets)
        index, offsets = np.repeat(chosen, lengths), np.append(0, lengths[chosen].cumsum())
        grid = Grid(int(lengths[chosen].max()), (count,), offsets)
    others = {name: array for name, array in data.arrays.items() if name != "y"}
    options = {name: Aligned(np.broadcast_to(x, y.shape)[index]) for name, x in others.items()}
    return Batch(y[index], grid), options


def _after_cleaning(
    parameters: Parameters, given: Arrays, refitted: Arrays, found: Findings
) -> Parameters:
    batch, operands = found.data.batch, dict(given)
    shape = *batch.grid.shape, 1
    changed, mean = found.count.reshape(shape) > 0, found.reports[:, search.MEAN].reshape(shape)
    if refitted["law"] is not given["law"]:
        operands["law"] = np.where(changed, refitted["law"], given["law"])
    if "anchor" in given:
        mean = np.clip(mean, *parameters.family.cell_range)
        operands["anchor"] = np.where(changed, mean, given["anchor"])
    return parameters.with_operands(operands, batch)
