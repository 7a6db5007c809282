"""From the optimiser's points to parameters, statuses and sandwich standard errors."""

from functools import partial
from typing import NamedTuple

import numpy as np

from ewfast_kernels.fitting import optimiser, sandwich, scoring, steps, summary
from ewfast_kernels.recursion import CONSTANTS, DATA_WEIGHT, DISCOUNT

from ..core.status import Status
from ..families.arrays import stacked
from . import algebra
from .nesting import best_solution
from .pooling import Each, Pooled
from .problem import Problem

_SMALLEST_DISCOUNT = 1e-300


class Sums(NamedTuple):
    """Over the series of a pooled fit, for the coordinates that they share."""

    information: np.ndarray
    meat: np.ndarray
    cross: np.ndarray  # the information that λ and α share with a two-step anchor
    anchor_squares: np.ndarray  # over size², that anchor's variance
    size: np.ndarray


class Fitted:
    """A part's parameters and statuses, and what its standard errors are made of."""

    def __init__(self, problem: Problem, pooled: Pooled | None, progress: object = None) -> None:
        self.problem = problem
        shared = None if pooled is None else pooled.point
        if pooled is not None and pooled.status != Status.CONVERGED:
            problem.status = np.where(problem.active, pooled.status, problem.status)
        solution, converged = best_solution(problem, shared, progress)
        failed = problem.active & ~converged
        if problem.free[0] and problem.data.timed:
            # A peak is of no use if its discount per unit of time underflows.
            discount, weight = solution.law[..., DISCOUNT], solution.law[..., DATA_WEIGHT]
            matters = problem.active & (discount > optimiser.LEAST_DISCOUNT) & (weight > 0)
            failed |= matters & (discount ** (1 / problem.pace) < _SMALLEST_DISCOUNT)
        if failed.any():
            problem.status = np.where(failed, Status.FAILED, problem.status)
            problem.settle(solution, failed, shared)

        self.at_bound = problem.on_boundary(solution.point)
        self.status = np.where(
            problem.active & self.at_bound.any(axis=-1), Status.BOUNDARY, problem.status
        )
        climbing = problem.active & (solution.flags[..., optimiser.CONVERGED] == 0)
        self.status = np.where(climbing, Status.UNCONVERGED, self.status)
        self.law, self.anchor, self.base = solution.law, solution.anchor, solution.base[..., 0]
        if problem.request.steady_start and problem.free[:2].all():  # then λ = 1 never learns
            self.law[self.law[..., DISCOUNT] == 1, DATA_WEIGHT] = 0
        if problem.free[0]:
            static = self.law[..., DATA_WEIGHT] == 0  # where the discount changes nothing
            self.vanishing = solution.point[..., 0] <= optimiser.LEAST_DISCOUNT
            per_unit = np.maximum(self.law[..., DISCOUNT] ** (1 / problem.pace), _SMALLEST_DISCOUNT)
            self.law[..., DISCOUNT] = np.where(static & (not problem.shared[0]), 1.0, per_unit)
        else:
            self.vanishing = np.zeros(problem.shape, bool)
        self.measure()

    def measure(self, pooled: Sums | None = None) -> None:
        """Run the sandwich stage. A pooled two-step anchor needs a second run, given the sums."""
        problem, count, width = self.problem, len(self.problem.free), self.problem.family.width
        stage = sandwich.sandwich_stage(problem.family.kernel, problem.data.timed, problem.n_free)
        operands = problem.operands() | {"law": self.law, "anchor": self.anchor}
        operands["setup"][..., steps.PACE] = 1
        operands["setup"][..., steps.SETUP_CONSTANTS :] = self.law[..., CONSTANTS:]
        if pooled is not None:
            operands |= {"cross": pooled.cross, "inverse_size": 1 / pooled.size[None]}
        elif self.two_step and problem.request.pool != "all":
            operands["inverse_size"] = 1 / problem.size[..., None]
        found = problem.zeros(stage.roles["found"].width)
        problem.data.scan(stage, operands | {"found": found})

        widths = scoring.evaluation_width(count), sandwich.CROSS, 2 * width, width
        evaluation, pearson, self.cross, self.anchor_squares, meat = np.split(
            found, np.cumsum(widths), axis=-1
        )
        value, _, information = algebra.unpack(evaluation, count)
        self.loglik = value + self.base
        self.n_scored = problem.count - problem.left_out
        mean_weight = problem.totals[..., summary.TOTAL_WEIGHT] / problem.count
        self.dispersion = pearson[..., 0] / (problem.rank * self.n_scored * mean_weight)

        # λ is not identified at α = 0, nor the anchor at α = 1, nor a constant at its bound.
        weight = self.law[..., DATA_WEIGHT]
        self.counts = stacked(*(free & problem.active for free in problem.free))
        self.counts[..., 0] &= weight > 0
        first_free = count - problem.n_free
        self.counts[..., 2:first_free] &= ~self.at_bound[..., 2:first_free]
        self.counts[..., first_free:] &= weight[..., None] < 1
        self.information = algebra.only(information, self.counts)
        self.meat = algebra.only(meat.reshape(information.shape), self.counts)

    @property
    def two_step(self) -> bool:
        return self.problem.request.fits_anchor and not self.problem.n_free

    def sums(self) -> Sums:
        problem, matrices = self.problem, [self.information, self.meat]
        if (own := self.counts & ~problem.shared).any():
            profiling = algebra.profiling(self.information, own)
            matrices = [algebra.sandwiched(profiling, x) for x in matrices]
        return Sums(*map(problem.total, (*matrices, self.cross, self.anchor_squares, problem.size)))

    def errors(self, pooled: Sums | None) -> dict[str, np.ndarray]:
        """The standard error of each estimated parameter, per series."""
        problem = self.problem
        variance = np.zeros_like(self.meat)
        if (counts := self.counts & ~problem.shared).any():
            variance = algebra.sandwiched(algebra.inverse(self.information, counts), self.meat)
        squares, size, known = self.anchor_squares, problem.size[..., None], problem.active
        if pooled is not None:
            variance = variance + algebra.sandwiched(
                algebra.inverse(pooled.information, problem.shared), pooled.meat
            )
            if problem.request.pool == "all":
                squares, size, known = pooled.anchor_squares, pooled.size, np.array(True)

        self.covariance = variance[..., 0, 1]  # of λ and α
        own = np.sqrt(np.diagonal(variance, axis1=-2, axis2=-1))
        own = np.where(own > 0, own, np.nan)
        weight = self.law[..., DATA_WEIGHT]
        errors = {
            "discount": own[..., 0],
            "data_weight": np.where(self.vanishing, np.nan, own[..., 1]),
        }
        for number, name in enumerate(problem.constants):
            errors[name] = own[..., 2 + number] * self.law[..., CONSTANTS + number]
        errors = {
            name: errors[name] for name, free in zip(errors, problem.free, strict=False) if free
        }
        if problem.request.fits_anchor:
            anchor = np.sqrt(squares) / size
            if problem.n_free:
                block = variance[..., -problem.n_free :, -problem.n_free :]
                anchor = np.sqrt(
                    np.einsum("...ik,...ij,...jk->...k", problem.basis, block, problem.basis)
                )
            errors["anchor"] = np.where((known & (weight < 1))[..., None], anchor, np.nan)
        return errors


def _finish(problem: Problem, pooled: Pooled | None) -> Sums:
    problem.fitted = Fitted(problem, pooled)
    return problem.fitted.sums()


def _measure_again(problem: Problem, sums: Sums) -> Sums:
    problem.fitted.measure(sums)
    return problem.fitted.sums()


def finish_pooled(each: Each, pooled: Pooled | None, shares_anchor: bool) -> Sums:
    """Leave each part's `Fitted` in its problem. `shares_anchor` is for a two-step anchor."""

    def total(function: partial[Sums]) -> Sums:
        return Sums(*map(sum, zip(*each(function, changes=True), strict=True)))  # type: ignore[arg-type]

    sums = total(partial(_finish, pooled=pooled))
    return total(partial(_measure_again, sums=sums)) if shares_anchor else sums
