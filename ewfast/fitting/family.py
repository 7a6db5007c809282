"""Fitting a family to a panel, a series at a time or pooled."""

import math
from typing import Any, Unpack

import numpy as np

from ..core.dispatch import runs_on
from ..core.observations import Observations, observe
from ..data import unwrap
from ..families import Family
from ..model.state import to_last_exposure
from ..support.libraries import is_resident
from ..support.progress import progress_bar
from ..support.types import DataOptions
from . import pooling
from .calibration import calibrated, error_sums
from .estimates import Estimates, parameters_of
from .inference import Fitted, Sums, finish_pooled
from .problem import Problem
from .request import Request, Settings
from .result import FamilyFit
from .units import unit_for


@runs_on("cuda", "dask")
def fit_family(
    y: Any,
    family: Family,
    settings: Settings,
    progress: bool | None,
    **options: Unpack[DataOptions],
) -> FamilyFit[Any]:
    batch = None
    if not is_resident(y):
        y = batch = to_last_exposure(unwrap(y, options.get("axis"), family.is_vector), options)
    request = settings.request(family, batch)
    data = observe(y, request.family, unit_for(request), **options)
    with np.errstate(all="ignore"):  # degenerate series have NaN and ∞, and get a status
        fitted, sums = _search(data, request, progress)
        panel = panel_errors(pooling.in_one_part(fitted.problem), request)
        return fit_of(fitted, sums, panel)


def estimates_of(data: Observations, request: Request) -> Estimates:
    """For callers that need no verbs. Its figures also have the "covariance" of λ and α."""
    with np.errstate(all="ignore"):
        fitted, sums = _search(data, request, False)
        found = Estimates.of(fitted, sums)
    found.figures["covariance"] = np.array(fitted.covariance).ravel()
    return found


def _search(data: Observations, request: Request, progress: Any) -> tuple[Fitted, Sums | None]:
    data.keep_near()
    problem = Problem(data, request)
    if request.pool == "none":
        problem.begin()
        with progress_bar(math.prod(problem.shape), "series", progress) as advance:
            return Fitted(problem, None, advance), None
    sums = share(pooling.in_one_part(problem), problem.family, request, progress)
    return problem.fitted, sums


def panel_errors(each: pooling.Each, request: Request) -> Any:
    """Series that share every parameter share their spread too."""
    return sum(each(_error_sums)) if request.pool == "all" else None


def _error_sums(problem: Problem) -> np.ndarray:
    return error_sums(problem, parameters_of(problem.fitted))


def fit_of(fitted: Fitted, sums: Sums | None, panel: Any, n_active: Any = None) -> FamilyFit[Any]:
    problem, found = fitted.problem, Estimates.of(fitted, sums, n_active)
    found = found._replace(calibrated=calibrated(problem, found.parameters, panel))
    return FamilyFit.of(
        found, problem.request.method, problem.request.pool, problem.whole.data(problem.data)
    )


def share(each: pooling.Each, family: Family, request: Request, progress: bool | None) -> Sums:
    """Run a pooled fit, which leaves each part's `Fitted` in its problem."""
    with progress_bar(None, "passes", progress) as advance:
        pooled = pooling.find_shared(each, pooling.find_common(each, family), advance)
    two_step = request.fits_anchor and request.method == "two_step"
    return finish_pooled(each, pooled, two_step and request.pool == "all")
