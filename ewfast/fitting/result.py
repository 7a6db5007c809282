"""What a fit returns."""

from functools import cached_property
from typing import Any, Self

import numpy as np

from ewfast_kernels.recursion import DATA_WEIGHT, DISCOUNT

from ..data import Batch, Labels
from ..model.model import Model
from ..results.table import Table
from .inference import Fitted, Sums
from .problem import STATUS_NAMES, with_fitted


class Fit:
    """A fitted model and how far to trust it. Attributes have one value per series.

    Attributes
    ----------
    model
        The `Model`. A pooled parameter is one value for all series.
    status
        ``"converged"``; ``"boundary"`` if a parameter is at an end of its range; or ``"constant"``,
        ``"too short"`` or ``"failed"``, for which the model is static at the series' own mean.
    stderr
        Sandwich standard errors of the estimated parameters, by name, in the shapes that they have
        in `model`. NaN where a parameter is not identified.
    loglik, n_scored, aic
        The predictive log-likelihood, its number of steps, and AIC. A pooled parameter is spread
        over the series in `aic`, so that the sum is the panel's.
    dispersion
        Pearson's statistic per observation. Well above 1, the family's intervals are too narrow.
    """

    def __init__(
        self,
        model: Model,
        method: str,
        pool: str,
        form: Batch,
        errors: dict[str, np.ndarray],
        facts: dict[str, np.ndarray],
    ) -> None:
        self.model, self.method, self.pool = model, method, pool
        self._form, self._errors, self._facts = form, errors, facts
        self.loglik, self.n_scored, self.aic, self.dispersion = (
            form.wrap_series(facts[name]) for name in ("loglik", "n_scored", "aic", "dispersion")
        )

    @classmethod
    def of(cls, fitted: Fitted, sums: Sums | None, n_active: int | None = None) -> Self:
        """`n_active` counts the fitted series of the whole panel, if this is only a part."""
        problem, request = fitted.problem, fitted.problem.request
        errors, law, anchor = fitted.errors(sums), fitted.law, fitted.anchor
        n_series = fitted.status.size
        names = ["discount", "data_weight", *request.free_constants, "anchor"]
        shared = (
            names[: {"none": 0, "dynamics": 2, "all": len(names)}[request.pool]] if n_series else []
        )

        def kept(name: str, values: np.ndarray) -> np.ndarray:
            return np.array(values[(0,) * len(problem.shape)] if name in shared else values)

        family = with_fitted(problem.family, kept("anchor", law), request.free_constants)
        parameters = [
            kept(name, found) if getattr(request, name) is None else getattr(request, name)
            for name, found in (
                ("discount", law[..., DISCOUNT]),
                ("data_weight", law[..., DATA_WEIGHT]),
            )
        ]
        parameters.append(kept("anchor", anchor) if request.fits_anchor else request.anchor)
        clock, form = problem.data.clock, problem.data.batch.without_values()
        model = Model._unchecked(family, *parameters, None if clock is None else clock.unit)
        model = model._with_labels(form)

        n_active = n_active or max(int(problem.active.sum()), 1)
        own_share = {name: 1 / n_active if name in shared else 1 for name in errors}
        n_parameters = sum(
            share * (problem.rank if name == "anchor" else 1) for name, share in own_share.items()
        )
        facts = {
            "status": fitted.status.astype(np.int8),
            "loglik": np.array(fitted.loglik),
            "n_scored": fitted.n_scored.astype(np.int64),
            "aic": np.where(problem.active, 2 * (n_parameters - fitted.loglik), np.nan),
            "dispersion": fitted.dispersion,
        }
        errors = {name: kept(name, error) for name, error in errors.items()}
        return cls(model, request.method, request.pool, form.replaced(calendar=None), errors, facts)

    @cached_property
    def status(self) -> Any:
        return self._form.wrap_series(np.asarray(STATUS_NAMES[self._facts["status"]]))

    @cached_property
    def stderr(self) -> dict[str, Any]:
        def shown(name: str, error: np.ndarray) -> Any:
            per_series = error.ndim > (name == "anchor")
            error = self.model.family.shown(error) if name == "anchor" else error
            return self._form.wrap_series(error) if per_series else error[()]

        return {name: shown(name, error) for name, error in self._errors.items()}

    def _columns(self) -> dict[str, np.ndarray]:
        """One value per series in each."""
        model, shape, components = self.model, self._form.grid.shape, self._form.components
        columns: dict[str, Any] = {"status": STATUS_NAMES[self._facts["status"]]}
        for name, values in model._parameters.items():
            error = self._errors.get(name)
            for k, label in enumerate(cell_labels(name, values.shape[-1], components)):
                columns[label] = values[..., k]
                if error is not None:
                    columns[f"{label}_se"] = error[..., k] if name == "anchor" else error
        columns |= {"halflife": model.halflife, "persistence": model.persistence}
        columns |= {name: self._facts[name] for name in ("loglik", "aic", "dispersion", "n_scored")}
        return {name: np.broadcast_to(column, shape) for name, column in columns.items()}

    def summary(self) -> Table:
        """Estimates, errors, half-life, persistence, AIC and dispersion, a row for each series."""
        columns = {name: column.ravel() for name, column in self._columns().items()}
        labels, count = self._form.labels, len(columns["status"])
        series = np.arange(count) if labels is None else np.fromiter(labels.keys, object, count)
        return Table(self._title(), {"series": series, **columns})

    def to_frame(self) -> Any:
        """The summary as a table of the data's library, with the series' labels in front."""
        return self._form.series_table(self._columns())

    def _title(self) -> str:
        counts = np.bincount(self._facts["status"].ravel(), minlength=len(STATUS_NAMES))
        statuses = ", ".join(
            f"{n:,} {name}" for n, name in zip(counts, STATUS_NAMES, strict=True) if n
        )
        how = f"{self.model.family.name}, {self.method}, pool={self.pool!r}"
        return f"{how}: {statuses or 'no series'}"

    def __repr__(self) -> str:
        return f"<Fit of {self._title()}>"

    def _to_record(self) -> dict[str, Any]:
        public = {"model": self.model, "method": self.method, "pool": self.pool}
        return public | {"form": self._form, "errors": self._errors, "facts": self._facts}

    @classmethod
    def _from_record(cls, record: dict[str, Any]) -> Self:
        return cls(**record)


def cell_labels(name: str, width: int, components: Labels | None = None) -> list[str]:
    cells = components.keys if components and len(components) == width else range(width)
    return [name] if width == 1 else [f"{name}[{cell}]" for cell in cells]
