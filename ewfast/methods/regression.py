"""Exponentially weighted regression for Gaussian, Poisson and binomial responses."""

from functools import cached_property
from typing import Any, Self, Unpack

import numpy as np

from ewfast_kernels.convex import glm, newton
from ewfast_kernels.families.base import LARGEST
from ewfast_kernels.recursion import CONSTANTS, DATA_WEIGHT
from ewfast_kernels.stages.filter import predictor_stage
from ewfast_kernels.stages.regression import regression_stage

from ..core.dispatch import runs_on
from ..core.observations import SMOOTH, Observations
from ..core.parameters import Discounted, Parameters
from ..data import Labels
from ..families import Family, Gaussian, GaussianMean, family_of
from ..families.laws import special
from ..plots.curves import Chart
from ..results.score import Score, score_from
from ..results.steps import Column, Steps
from ..support.text import as_keywords
from ..support.types import Arrays, DataOptions, Duration, Values, Y
from .covariates import anchor_for, check_covariates, read_anchor, read_covariates
from .rows import Rows, Windows

_FARTHEST = 64  # steps ahead. With an anchor, the recursion pays a whole update for each.
_LINKS: dict[Any, int] = {"identity": newton.IDENTITY, "log": newton.LOG, "logit": newton.LOGIT}


class Coefficients(Steps[Y]):
    """A regression for every step of every series. Results have the shape and labels of `y`.

    A coefficient that the data do not determine is NaN, and so is a mean that needs it.
    """

    mean = Column()
    """The fitted mean per unit of exposure: for a binomial, the chance of success."""

    def __init__(
        self, data: Observations, cells: np.ndarray, natural: np.ndarray, names: Labels | None
    ) -> None:
        self._batch, self._cells, self._natural = data.batch, cells, natural
        self._link, self._exposure = data.family.link, data.arrays.get("exposure", 1)
        self._names = names or Labels(list(range(cells.shape[-1])))
        self.names = self._names.keys

    @cached_property
    def _columns(self) -> Arrays:  # type: ignore[override]
        mean = self._natural
        if self._link != "identity":
            with np.errstate(over="ignore"):
                mean = np.exp(mean) if self._link == "log" else special().expit(mean)
        each = enumerate(self.names)
        return {"mean": mean} | {f"coef_{name}": self._cells[..., k] for k, name in each}

    @cached_property
    def coef(self) -> Any:
        """The coefficients, on a last axis in the order of `names`."""
        form = self._batch.replaced(components=self._names)
        dims: Any = getattr(form, "dims", None)
        if dims:  # xarray needs a name for the new axis
            form = form.replaced(dims=(*dims, self._names.names[0] or "covariate"))
        return form.wrap(self._cells)

    @cached_property
    def params(self) -> dict[str, Any]:
        return {"coef": self.coef}

    @cached_property
    def natural(self) -> Y:
        """xᵀβ, with each step's own covariates."""
        return self._batch.wrap(self._natural)

    def _charts(self, number: int) -> list[Chart]:
        with np.errstate(invalid="ignore"):
            return self._stacked(number, self._columns, self._batch.values / self._exposure)


class Regression(Discounted):
    """A generalised linear model whose coefficients move: θ = xᵀβ, with the canonical link.

    Parameters
    ----------
    family
        ``"gaussian"``, ``"poisson"``, ``"binomial"``, ``"bernoulli"``, or a `GaussianMean`.
    discount, halflife, data_weight, time_unit
        As for `Model`.
    anchor
        The long-run coefficients, on a last axis or in a dict by covariate.

    Every method takes `y`, the keywords of `Model`'s methods, and the covariates `x`. These have
    shape (steps, covariates) if all series share them, and else the shape of `y` and a last axis
    of covariates. They may also be a table, or a dict by name. No intercept is added.
    The estimators take `out`, which receives `coef`.

    Examples
    --------
    >>> x = [[1, 0], [1, 1], [1, 2]]
    >>> Regression("gaussian", discount=0.9).filter([1, 3, 5], x).coef.round(6)
    array([[ 1., nan],
           [ 1.,  2.],
           [ 1.,  2.]])
    """

    def __init__(
        self,
        family: str | Family,
        *,
        discount: "Values | None" = None,
        halflife: "Values | None" = None,
        data_weight: "Values | None" = None,
        anchor: "Values | None" = None,
        time_unit: Duration | None = None,
    ) -> None:
        self.family = family = family_of(family)
        if family.link is None:
            raise ValueError(
                "a regression's family must be one of 'gaussian', 'gaussian_mean', 'poisson', "
                f"'binomial', 'bernoulli', not {family.name!r}"
            )
        if discount is None and halflife is None:
            raise ValueError("give discount or halflife; compare their scores to choose one")
        # The coefficients move only the mean, and their anchor is not the family's.
        moving = family if family.is_scalar else GaussianMean()
        stand_in = None if anchor is None else 0.0
        self.parameters = Parameters.read(
            moving, discount, halflife, data_weight, stand_in, time_unit
        )
        self._anchor: Any = None if anchor is None else read_anchor(anchor)

    @property
    def anchor(self) -> Any:
        """The long-run coefficients, as they were given."""
        if isinstance(self._anchor, dict):
            return {name: part.shown for name, part in self._anchor.items()}
        return self._anchor

    def __repr__(self) -> str:
        names = ["discount"] + ["data_weight", "anchor"] * (self.anchor is not None)
        shown = as_keywords({name: getattr(self, name) for name in (*names, "time_unit")})
        return f"Regression({self.family!r}, {shown})"

    @runs_on()
    def filter(
        self, y: Y, x: Values, *, out: np.ndarray | None = None, **options: Unpack[DataOptions]
    ) -> Coefficients[Y]:
        """Estimate each step from the data up to and including it."""
        data = self.parameters.observe(y, options)
        return Coefficients(data, *self._estimate(data, x, 0, out))

    @runs_on()
    def predict(
        self, y: Y, x: Values, steps: int = 1, *, out: Any = None, **options: Unpack[DataOptions]
    ) -> Coefficients[Y]:
        """Estimate each step from the values of y that end `steps` rows before it."""
        data = self.parameters.observe(y, options)
        return Coefficients(data, *self._estimate(data, x, data.lag(steps), out))

    @runs_on()
    def smooth(
        self, y: Y, x: Values, *, out: np.ndarray | None = None, **options: Unpack[DataOptions]
    ) -> Coefficients[Y]:
        """Estimate each step from all the data, earlier and later."""
        data = self.parameters.observe(y, options)
        return Coefficients(data, *self._estimate(data, x, SMOOTH, out))

    @runs_on()
    def score(self, y: Y, x: Values, *, start: int = 0, **options: Unpack[DataOptions]) -> Score[Y]:
        """The one-step predictive log-likelihood of the steps from `start` on.

        The variance of ``"gaussian"`` is the discounted mean of the earlier squared errors. The
        first predictions rest on few rows, so leave them out when you compare discounts.
        """
        self.family.check_constants()
        data = self.parameters.observe(y, options)
        theta = self._estimate(data, x, 1, None, np.float64)[1][..., None]
        theta[np.isinf(theta)] = np.nan  # separated data claim a certainty that they cannot have
        values, weights = data.arrays["y"], np.float64(data.arrays.get("weights", 1))
        with np.errstate(all="ignore"):
            if self.family.link == "identity":
                cells = np.concatenate([theta, self._variance(data, theta) + 0 * theta], axis=-1)
                density = Gaussian().densities(values, None, np.empty(0), cells)[1]
            else:
                density = self.family.log_density_at(values, data.arrays.get("exposure"), theta)
            density = np.where((weights > 0) & (theta == theta), weights * density, np.nan)
        return score_from(data.batch, density, [self.family.name], start)

    def _variance(self, data: Observations, means: np.ndarray) -> np.ndarray:
        law = self.parameters.operands(data.batch)["law"]
        if self.family.constants:
            return data.batch.by_step(law[..., CONSTANTS:])
        squares = np.minimum((data.arrays["y"] - means) ** 2, LARGEST)
        variance = data.batch.empty(1, np.float64)
        stage = predictor_stage(data.family.kernel, data.timed)
        data.run(stage, {"y": squares, "law": law, "out": variance})
        if (variance == 0).any():  # until the first error, the start is on the edge and not scored
            undiscounted = np.empty_like(variance)
            data.run(stage, {"y": squares, "law": np.ones(law.shape[-1]), "out": undiscounted})
            variance[undiscounted == 0] = np.nan
        return variance

    def _estimate(
        self, data: Observations, x: Any, lag: int, out: Any, dtype: Any = None
    ) -> tuple[np.ndarray, np.ndarray, Labels | None]:
        """The coefficients, xᵀβ, and the names of the covariates."""
        batch, law = data.batch, self.parameters.operands(data.batch)["law"]
        covariates, names = read_covariates(x, data)
        p = covariates.shape[-1]
        cells, natural = data.room(out, p, False, dtype, x=covariates), batch.empty(1, dtype)
        operands = {"law": law, "x": covariates, "out": cells, "natural": natural}
        if self._anchor is not None:
            operands["anchor"] = anchor_for(self._anchor, p, names, batch, self.parameters.labels)
        if self.family.link != "identity" or not _recurse(data, operands, lag):
            self._search(data, operands, lag, names)
        return cells, natural[..., 0], names

    def _search(self, data: Observations, operands: Arrays, lag: int, names: Any) -> None:
        p = operands["x"].shape[-1]
        for rows in Rows.blocks(data, operands["law"], 3 * p + 16):
            x = rows.per_step(operands["x"])
            shares = rows.per_series(operands["law"])[:, DATA_WEIGHT]
            check_covariates(rows, x, shares < 1, names)
            anchors = rows.per_series(operands.get("anchor", np.full(p, np.nan)))
            bounds, own = (np.empty((n, 2), np.int64) for n in (rows.n_series, rows.n_rows))
            problem = _LINKS[self.family.link], x, shares.copy(), anchors, bounds, own
            windows = Windows(rows, glm.table_rows(p), glm.pack_steps, *problem)
            windows.find(lag, 2, p)
            found, duration = np.empty((p + 1, rows.n_rows)), windows.visits()
            windows.solve(glm.regress, 256, duration * (8 + p * p // 4), *problem, lag, found)
            rows.store(found[:p], operands["out"])
            rows.store(found[p:], operands["natural"])

    def __ewfast_save__(self) -> dict[str, Any]:
        named = isinstance(self._anchor, dict)
        return {
            "family": self.family,
            "parameters": self.parameters,
            "covariates": Labels(list(self._anchor)) if named else None,
            "anchor": list(self._anchor.values()) if named else self._anchor,
        }

    @classmethod
    def __ewfast_load__(cls, record: dict[str, Any]) -> Self:
        regression, anchor = cls.__new__(cls), record["anchor"]
        if record["covariates"] is not None:
            anchor = dict(zip(record["covariates"].keys, anchor, strict=True))
        regression.family, regression.parameters = record["family"], record["parameters"]
        regression._anchor = anchor
        return regression


def _recurse(data: Observations, operands: Arrays, lag: int) -> bool:
    """Try the exact Gaussian recursion. The search does the rest, and explains a bad value."""
    if lag > _FARTHEST and "anchor" in operands:
        return False
    stage = regression_stage(operands["x"].shape[-1], data.timed, min(lag, 1))
    return data.scan(stage, operands, lead=max(lag - 1, 0))
