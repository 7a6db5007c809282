"""What a search found, as plain arrays: the parameters, their errors, and figures per series."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ewfast_kernels.recursion import DATA_WEIGHT, DISCOUNT

from ..core.dynamics import Dynamics
from ..core.parameters import Parameters, starting
from ..data import Labels
from ..support.types import Arrays
from .inference import Fitted, Sums
from .problem import with_fitted


class Estimates(NamedTuple):
    """A pooled parameter, and its error, is one value for all series."""

    parameters: Parameters
    errors: Arrays  # of the estimated parameters, as in `Parameters.columns`
    figures: Arrays  # with the series on one axis
    calibrated: Parameters | None = None  # what a fit's own verbs run on

    @classmethod
    def of(cls, fitted: Fitted, sums: Sums | None, n_active: int | None = None) -> "Estimates":
        """`n_active` counts the fitted series of the whole panel, if this is only a part."""
        problem, errors, shared = fitted.problem, fitted.errors(sums), _shared(fitted)
        n_active = n_active or max(int(problem.active.sum()), 1)
        n_parameters = sum(
            (problem.rank if name == "anchor" else 1) / (n_active if name in shared else 1)
            for name in errors
        )
        figures = {
            "status": fitted.status.astype(np.int8),
            "loglik": fitted.loglik,
            "n_scored": fitted.n_scored.astype(np.int64),
            "aic": np.where(problem.active, 2 * (n_parameters - fitted.loglik), np.nan),
            "dispersion": fitted.dispersion,
            **problem.outline(),
        }
        errors = {
            k: _kept(fitted, k, x if k == "anchor" else x[..., None]) for k, x in errors.items()
        }
        figures = {name: np.array(x).ravel() for name, x in figures.items()}
        return cls(parameters_of(fitted), errors, figures)

    @property
    def in_use(self) -> Parameters:
        return self.calibrated or self.parameters

    def shown(self, columns: Arrays) -> Arrays:
        """The estimated parameters among `columns`, with no axis of cells where there is one."""
        shown = self.parameters.family.shown
        return {k: shown(columns[k]) if k == "anchor" else columns[k][..., 0] for k in self.errors}


def _shared(fitted: Fitted) -> list[str]:
    request = fitted.problem.request
    names = ["discount", "data_weight", *request.free_constants, "anchor"]
    n_shared = {"none": 0, "dynamics": 2, "all": len(names)}[request.pool]
    return names[: n_shared if fitted.status.size else 0]


def _kept(fitted: Fitted, name: str, values: np.ndarray) -> np.ndarray:
    return np.array(values[(0,) * fitted.status.ndim] if name in _shared(fitted) else values)


def parameters_of(fitted: Fitted) -> Parameters:
    problem, request, law = fitted.problem, fitted.problem.request, fitted.law
    kept, batch = partial(_kept, fitted), problem.data.batch
    discount, data_weight = (
        kept(name, law[..., k]) if getattr(request, name) is None else getattr(request, name)
        for name, k in (("discount", DISCOUNT), ("data_weight", DATA_WEIGHT))
    )
    whole, anchor = problem.whole, request.anchor
    if request.fits_anchor:
        anchor = kept("anchor", whole.anchor(fitted.anchor, problem.data))
    elif anchor is not None:
        anchor = whole.anchor(anchor, problem.data)
    parameters = Parameters(
        with_fitted(whole.family, kept("anchor", law), request.free_constants),
        Dynamics(discount, data_weight, problem.data.clock and problem.data.clock.unit),
        anchor,
        components=batch.components,
        extras=starting(request.steady_start),
    )
    return parameters.with_columns({}, batch)


def cell_labels(name: str, width: int, components: Labels | None = None) -> Sequence[Any]:
    cells = components.keys if components and len(components) == width else range(width)
    return [name] if width == 1 else [f"{name}[{cell}]" for cell in cells]
