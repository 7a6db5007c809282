"""A fit must not fall below one that is nested in it, whatever the peaks of its surface.

A joint fit holds the two-step one, and a negative binomial holds the Poisson. Wherever the search
leaves room for doubt, the nested model is fitted too, and the free one climbs on from there.
"""

from typing import Any

import numpy as np

from ewfast_kernels.fitting import optimiser, steps

from . import algebra
from .problem import Problem, Solution

_CLEAR = 2.0  # standard errors between an estimate and its bound
_SAME, _ROUNDING = 1e-4, 1e-9  # differences of score within one peak, and within one point
_LONG = 1000  # observations. A shorter series can hide a peak that no sign points to.


def best_solution(
    problem: Problem, shared: np.ndarray | None, progress: Any = None
) -> tuple[Solution, np.ndarray]:
    """The highest point that any search found, and whether any of them converged."""
    best = problem.search(shared, progress)
    converged = best.flags[..., optimiser.CONVERGED] > 0
    anchor, spread = problem.nested_parts()
    if shared is not None or not (anchor | spread).any():
        return best, converged

    information = algebra.unpack(best.evaluation, len(anchor))[2]
    precision, share = np.sqrt(np.diagonal(information, 0, -2, -1)), best.point[..., 1]
    clear_peak = np.minimum(share, 1 - share) * precision[..., 1] > _CLEAR
    clear_peak &= converged & (best.flags[..., optimiser.CLIMBS] == 1) & (not problem.direct)
    clear_peak &= problem.count >= _LONG
    clear_spread = converged & (precision[..., spread] > _CLEAR).all(axis=-1)  # 1/r is not 0
    nests = [(anchor, ~clear_peak), (spread, ~clear_spread)]
    if anchor.any() and spread.any():
        nests.append((anchor | spread, ~clear_spread))
    values, unit = _value(best), problem.setup[..., steps.UNIT]
    for held, doubtful in nests:
        among = doubtful & problem.active
        if not (held.any() and among.any()):
            continue
        nested = problem.search(held=held, among=among)
        converged |= among & (nested.flags[..., optimiser.CONVERGED] > 0)
        onward = problem.search(start=nested.point, among=among)
        _keep(best, onward, among & (_value(onward) > values - _SAME * unit))
        _keep(best, nested, among & (_value(nested) > values + _ROUNDING * unit))
        if held is anchor and not problem.direct:
            # At α = 1 the anchor is only the first prediction, which makes a peak of its own.
            corner = problem.search(held=np.arange(len(held)) == 1, start=nested.point, among=among)
            if (higher := among & (_value(corner) > values + _SAME * unit)).any():
                _keep(best, problem.search(start=corner.point, among=higher), higher)
    return best, converged


def _value(solution: Solution) -> np.ndarray:
    return solution.flags[..., optimiser.BEST_VALUE]


def _keep(best: Solution, rival: Solution, chosen: np.ndarray) -> None:
    for old, new in zip(best, rival, strict=True):
        old[chosen] = new[chosen]
