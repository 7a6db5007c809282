"""The fit of a family to each part of a panel, alone or with parameters that all parts share."""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np
from distributed import default_client

from ..core.observations import Observations
from ..fitting.family import fit_of, panel_errors, share
from ..fitting.inference import Fitted
from ..fitting.problem import Problem
from ..fitting.request import Request
from ..fitting.result import FamilyFit
from .graph import Parts


@dataclass(frozen=True)
class PartRequest(Request):
    """A request for some of the series. What is estimated is decided by all of them."""

    anchored: bool
    static: bool

    @classmethod
    def like(cls, whole: Request, **own: Any) -> "PartRequest":
        return cls(**vars(whole) | own, anchored=whole.fits_anchor, static=whole.is_static)

    @property
    def fits_anchor(self) -> bool:
        return self.anchored

    @property
    def is_static(self) -> bool:
        return self.static


def _problem(data: Observations, request: Request) -> Problem:
    data.family = data.family.with_constants(request.family.constants)
    with np.errstate(all="ignore"):  # degenerate series have NaN and ∞, and get a status
        return Problem(data, request)


def _fit_alone(data: Observations, request: Request) -> FamilyFit[Any]:
    problem = _problem(data, request)
    with np.errstate(all="ignore"):
        problem.begin()
        return fit_of(Fitted(problem, None), None, None)


def _set_aside(problem: Problem) -> Problem:
    """What a pass leaves for the next: no observations, only some numbers per series."""
    del problem.data
    return problem


def _start(data: Observations, request: Request) -> tuple[Problem, None]:
    return _set_aside(_problem(data, request)), None


def _resumed(data: Observations, before: tuple[Problem, Any]) -> Problem:
    """A task must not change its input, since Dask runs it again if a worker is lost."""
    problem = copy.deepcopy(before[0])
    problem.data, data.family = data, problem.family
    return problem


def _pass(function: Callable[[Problem], Any], data: Observations, before: Any) -> Any:
    problem = _resumed(data, before)
    with np.errstate(all="ignore"):
        result = function(problem)
    return _set_aside(problem), result


def _result(function: Callable[[Problem], Any], data: Observations, before: Any) -> Any:
    return _pass(function, data, before)[1]


def _finished(
    sums: Any, panel: Any, n_active: int, data: Observations, before: Any
) -> FamilyFit[Any]:
    with np.errstate(all="ignore"):
        return fit_of(_resumed(data, before).fitted, sums, panel, n_active)


def _count_active(last: tuple[Problem, Any]) -> int:
    return int(last[0].active.sum())


class _Passes:
    """The `Each` of a pooled fit. Only small results come back from the workers."""

    def __init__(self, data: Parts, requests: Parts) -> None:
        self.data, self.problems = data, data.map(_start, requests).persist("summary")

    def __call__(self, function: Callable[[Problem], Any], changes: bool = False) -> list[Any]:
        if not changes:  # then one graph will do, with one task for each part
            return self.data.each(partial(_result, function), self.problems, label="pass")
        self.problems = self.data.map(partial(_pass, function), self.problems).persist("pass")
        return self.problems.map(itemgetter(1)).compute("sums")


def kept_if_moved(parts: Parts, moved: bool) -> Parts:
    """Data that were `moved` between chunks are kept for later passes, where workers can spill."""
    try:
        default_client()
    except ValueError:  # there is no cluster
        return parts
    return parts.persist("series") if moved else parts


def fit_parts(
    data: Parts, requests: Parts, request: Request, progress: bool | None, moved: bool
) -> Parts:
    """Each part's `Fit`. Shared parameters are found at once, and all else stays lazy."""
    if request.pool == "none":
        refuse_progress(progress)
        return data.map(_fit_alone, requests).shared("fit")
    data = kept_if_moved(data, moved)
    each = _Passes(data, requests)
    with np.errstate(all="ignore"):
        sums = share(each, data.sample.family, request, progress)
        panel = panel_errors(each, request)
    n_active = sum(each.problems.map(_count_active).compute("count"))
    return data.map(partial(_finished, sums, panel, n_active), each.problems).shared("fit")


def refuse_progress(progress: bool | None) -> None:
    if progress:
        raise ValueError(
            "this fit is lazy, so the call has no progress to show; leave progress out, and use "
            "Dask's dashboard or its progress bar while you compute"
        )
