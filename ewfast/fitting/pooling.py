"""Parameters that series share: the same optimiser, fed with evaluations summed over the panel.

A panel may come in parts. `Each` calls a function on every part's `Problem` and lists the
results, which are small; nothing else here touches a part.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np

from ewfast_kernels.fitting import optimiser, steps, summary
from ewfast_kernels.traversal import cpu
from ewfast_kernels.traversal.stage import Grid

from ..core.status import Status
from ..families import Family
from . import algebra
from .problem import BELOW_ONE, Common, Problem, pace_of


class Each(Protocol):
    def __call__(self, function: Callable[[Problem], Any], changes: bool = False) -> list[Any]:
        """What `function` does to a problem may be lost, unless it is said that it `changes` it."""


def in_one_part(problem: Problem) -> Each:
    return lambda function, changes=False: [function(problem)]


class Outline(NamedTuple):
    """What is the same for all parts."""

    start: np.ndarray
    low: np.ndarray
    high: np.ndarray
    shared: np.ndarray
    n_constants: int
    anchor: np.ndarray  # which coordinates are a joint anchor's


class Pooled(NamedTuple):
    point: np.ndarray
    status: Status


def average(family: Family, rows: np.ndarray) -> np.ndarray:
    """The total of the rows' first column, then the mean of their cells weighted by it."""
    total = np.empty(1 + family.width)
    cpu.scan(
        summary.average_stage(family.kernel.layout),
        Grid(len(rows), ()),
        {"rows": rows, "total": total},
    )
    return np.append(total[0], family.unfolded(total[1:]))


def _totals(problem: Problem) -> tuple[np.ndarray, np.ndarray]:
    rows = np.concatenate([problem.size[..., None], problem.mean], axis=-1)[problem.active]
    return average(problem.family, rows), problem.total(problem.totals)


def find_common(each: Each, family: Family) -> Common:
    means, totals = (np.array(parts) for parts in zip(*each(_totals), strict=True))
    total, totals = average(family, means), totals.sum(axis=0)
    weight = totals[summary.TOTAL_WEIGHT]
    mean = total[1:] if total[0] > 0 else np.full(family.width, np.nan)
    # The spread within series can be 0, as when each has one observation.
    between, n_series = map(sum, zip(*each(partial(_squares_about, mean=mean)), strict=True))
    variance = (totals[summary.SQUARES :] + between) / weight
    pace = float(pace_of(totals))
    alike = np.fmin.reduce(totals[summary.SQUARES :] / between, initial=np.inf)
    return Common(mean, variance, pace, totals[summary.COUNT], total[0], n_series, alike)


def _squares_about(problem: Problem, mean: np.ndarray) -> tuple[np.ndarray, int]:
    """And the number of series that they are over."""
    squares = problem.size[..., None] * (problem.mean - mean) ** 2
    return problem.total(squares), int(problem.active.sum())


def _begin(problem: Problem, common: Common) -> tuple[Outline | None, Any, Any]:
    """Also returns the number of observations that take part, and their total unit."""
    problem.begin(common)
    if not problem.count.size:
        return None, 0, 0
    rows = (
        array.reshape(-1, len(problem.free))[0]
        for array in (problem.start, problem.low, problem.high)
    )
    outline = Outline(*rows, problem.shared, len(problem.constants), problem.nested_parts()[0])  # type: ignore[call-arg]
    # A series with no finite score even near the static model would sink the others.
    values = problem.search(_near_static(outline)).flags[..., optimiser.BEST_VALUE]
    problem.status = np.where(problem.active & ~np.isfinite(values), Status.FAILED, problem.status)
    units = problem.count * problem.setup[..., steps.UNIT]
    return outline, problem.total(problem.count), problem.total(units)


def _near_static(outline: Outline) -> np.ndarray:
    return np.concatenate([[1.0, 0.0], outline.start[2:]])


def _evaluate(problem: Problem, point: np.ndarray, held: np.ndarray) -> np.ndarray:
    """The part's evaluation, with each series' own coordinates at their best."""
    own = problem.free & ~problem.shared & ~held
    if not own.any():  # the optimiser ignores what it is told of fixed coordinates
        return problem.total(problem.evaluate(point))
    solution = problem.search(point, held=held)
    value, gradient, information = algebra.unpack(solution.evaluation, len(point))
    information = algebra.only(information, problem.free)
    profiling = algebra.profiling(information, own & ~problem.on_boundary(solution.point))
    gradient = np.einsum("...ij,...j->...i", profiling, np.where(problem.free, gradient, 0))
    parts = value, gradient, algebra.sandwiched(profiling, information)
    return np.concatenate([problem.total(x).ravel() for x in parts])


def _climb(
    each: Each,
    outline: Outline,
    unit: float,
    progress: Any,
    start: np.ndarray,
    held: np.ndarray,
    explores: bool,
) -> tuple[float, np.ndarray]:
    """The value at the peak, or −∞ if none was reached, and its shared coordinates."""
    moves = outline.shared & ~held
    point = np.where(moves, start, 0.0)
    bounds = np.concatenate([np.where(moves, side, 0.0) for side in (outline.low, outline.high)])
    stage = optimiser.advance_stage(len(point), outline.n_constants)
    setup, state = np.zeros(steps.SETUP_CONSTANTS), np.zeros(stage.roles["state"].width)
    setup[[steps.EXPLORES, steps.UNIT]] = moves[0] and explores, unit
    while not state[optimiser.DONE]:
        evaluation = sum(each(partial(_evaluate, point=point.copy(), held=held)))
        operands: dict[str, Any] = {"setup": setup, "bounds": bounds, "evaluation": evaluation}
        cpu.scan(stage, Grid(1, ()), operands | {"state": state, "point": point})
        if progress:
            progress(1)
    return state[optimiser.BEST_VALUE] if state[optimiser.CONVERGED] else -np.inf, point


def find_shared(each: Each, common: Common, progress: Any = None) -> Pooled | None:
    """The shared coordinates at the best peak. None if there are no series."""
    outlines, counts, units = zip(*each(partial(_begin, common=common), changes=True), strict=True)
    outline = next((outline for outline in outlines if outline is not None), None)
    if outline is None:
        return None
    if sum(counts) <= outline.shared.sum() + 1:
        return Pooled(_near_static(outline), Status.TOO_SHORT)
    if not common.variance.any():
        return Pooled(_near_static(outline), Status.CONSTANT)

    unit = sum(units) / sum(counts)
    climb = partial(_climb, each, outline, unit, progress)
    free = np.zeros_like(outline.anchor)
    peaks = [climb(outline.start, free, True)]
    if outline.anchor.any():  # a joint fit also climbs on from the two-step one; see `nesting`
        peaks.append(climb(outline.start, outline.anchor, True))
        peaks.append(climb(peaks[-1][1], free, False))
    value, point = max(peaks, key=lambda peak: peak[0])
    if value == -np.inf and outline.shared[1]:
        # At α = 1 a series of zeros is predicted on the edge, where it has no gradient to give.
        outline = outline._replace(high=np.r_[outline.high[0], BELOW_ONE, outline.high[2:]])
        value, point = _climb(each, outline, unit, progress, outline.start, free, True)
    if value == -np.inf:
        return Pooled(_near_static(outline), Status.FAILED)
    point[0] = point[0] if point[1] or not outline.shared[1] else 1.0  # not identified at α = 0
    return Pooled(point, Status.CONVERGED)
