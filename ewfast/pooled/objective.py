"""The likelihood as a function of ψ: a series' coefficients, then its unbounded parameters."""

from typing import NamedTuple

import numpy as np

from ewfast_kernels import threads
from ewfast_kernels.ets.vectors import matrix
from ewfast_kernels.pooled.laws import COUNT
from ewfast_kernels.pooled.level import MODEL_WIDTH
from ewfast_kernels.pooled.likelihood import NUDGE, lanes_for, likelihood_kernel
from ewfast_kernels.simd import LANES

from .models import Specification
from .series import Series

_TASK_STEPS = 4096


class Quadratic(NamedTuple):
    """Each series' log-likelihood near a point."""

    loglik: np.ndarray
    gradient: np.ndarray
    information: np.ndarray


class Objective(NamedTuple):
    specification: Specification  # of the parameters that are not fixed
    n_effects: int
    fading: float  # the weight of a step, relative to the next

    def models(self, fixed: np.ndarray, psi: np.ndarray) -> np.ndarray:
        """The kernels' models. `fixed` has the cells that are given, and factors of the others."""
        cells = fixed.copy()
        for k, parameter in enumerate(self.specification.parameters, self.n_effects):
            cells[:, parameter.cell] *= parameter.natural(psi[:, k])
        return cells

    def at(
        self,
        series: Series,
        chosen: np.ndarray,
        fixed: np.ndarray,
        psi: np.ndarray,
        moving: np.ndarray,
    ) -> Quadratic:
        """A row for each of the `chosen` series. Only `moving` parameters get derivatives."""
        count, n_effects, kind = len(chosen), self.n_effects, self.specification.kind
        places = np.append(np.arange(n_effects), n_effects + np.flatnonzero(moving[n_effects:]))
        width = lanes_for(len(places))
        lanes = np.repeat(self.models(fixed, psi)[..., None], width, axis=-1)
        by_score, coefficients = np.zeros((1, width)), np.zeros((count, width))
        coefficients[:, :n_effects] = psi[:, :n_effects]
        for lane, k in enumerate(places[n_effects:], n_effects):
            parameter = self.specification.parameters[k - n_effects]
            nudged = parameter.natural(psi[:, k] + NUDGE)
            lanes[:, parameter.cell, lane] = fixed[:, parameter.cell] * nudged
            by_score[0, lane] = parameter.shapes_law
        vectors = lanes.reshape(count, MODEL_WIDTH, -1, LANES).swapaxes(1, 2).copy()
        models = vectors.reshape(count, -1, MODEL_WIDTH * LANES)

        sums = np.zeros(count), np.zeros((count, width)), np.zeros((count, width, width))
        lengths, kernel = np.diff(series.columns.offsets)[chosen], likelihood_kernel(kind == COUNT)
        n_tasks = int(
            np.clip(lengths.sum() // _TASK_STEPS, 1, min(count, 4 * threads.get_num_threads()))
        )

        def task(number: int) -> None:
            part = slice(number * count // n_tasks, (number + 1) * count // n_tasks)
            own = chosen[part], models[part], coefficients[part], by_score, self.fading
            rows = matrix(int(lengths[part].max()) + 1, width)
            kernel(kind, *series, *own, rows, *(x[part] for x in sums))

        threads.for_each(task, n_tasks)
        # The information on the mean and that on the law's shape are taken to be separate.
        used = len(places)
        lower = sums[2][:, :used, :used] * (by_score == by_score.T)[:used, :used]
        gradient, information = np.zeros(psi.shape), np.zeros((*psi.shape, psi.shape[1]))
        gradient[:, places] = sums[1][:, :used]
        full = np.where(np.tri(used, dtype=bool), lower, lower.swapaxes(1, 2))
        information[:, places[:, None], places] = full
        failed = ~np.isfinite(sums[0] + gradient.sum(axis=1) + information.sum(axis=(1, 2)))
        sums[0][failed], gradient[failed], information[failed] = -np.inf, 0.0, 0.0
        return Quadratic(sums[0], gradient, information)
