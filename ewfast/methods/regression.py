"""Exponentially weighted regression for Gaussian, Poisson and binomial responses."""

from functools import cached_property
from typing import Any, Self, Unpack

import numpy as np

from ewfast_kernels.convex import glm, newton
from ewfast_kernels.families.base import LARGEST
from ewfast_kernels.recursion import CONSTANTS, DATA_WEIGHT
from ewfast_kernels.stages.filter import predictor_stage
from ewfast_kernels.stages.regression import regression_stage
from ewfast_kernels.traversal import cpu

from ..core.blocks import SMOOTH, Rows, Windows, lag_of
from ..core.dynamics import Discounted, room_for
from ..core.observations import Arrays, DataOptions, Observations
from ..data import Batch, Labels
from ..families import Family, GaussianMean, family_of
from ..families.laws import special
from ..model.model import Model
from ..results.score import Score
from ..results.scoring import score_from
from ..support import checks
from .covariates import anchor_for, check_covariates, read_anchor, read_covariates

_FARTHEST = 64  # steps ahead. With an anchor, the recursion pays a whole update for each.
_LINKS = {
    "gaussian": newton.IDENTITY,
    "gaussian_mean": newton.IDENTITY,
    "poisson": newton.LOG,
    "binomial": newton.LOGIT,
    "bernoulli": newton.LOGIT,
}


class Coefficients:
    """A regression for every step of every series. Results have the shape and labels of `y`.

    Where the data do not determine the coefficients, all of them are NaN.
    """

    def __init__(
        self, batch: Batch, link: int, cells: np.ndarray, natural: np.ndarray, names: Labels | None
    ) -> None:
        self._batch, self._link, self._cells, self._natural = batch, link, cells, natural
        self._names = names or Labels(list(range(cells.shape[-1])))
        self.names = self._names.keys

    def __repr__(self) -> str:
        grid = self._batch.grid
        return f"<Coefficients {self.names}: {grid.n_steps} steps, series of shape {grid.shape}>"

    @cached_property
    def coef(self) -> Any:
        """The coefficients, on a last axis in the order of `names`."""
        form = self._batch.replaced(components=self._names)
        if dims := getattr(form, "dims", None):  # xarray needs a name for the new axis
            form = form.replaced(dims=(*dims, self._names.names[0] or "covariate"))
        return form.wrap(self._cells)

    @cached_property
    def params(self) -> dict[str, Any]:
        return {"coef": self.coef}

    @cached_property
    def natural(self) -> Any:
        """xᵀβ, with each step's own covariates."""
        return self._batch.wrap(self._natural)

    @cached_property
    def _mean(self) -> np.ndarray:
        eta = self._natural
        if self._link == newton.IDENTITY:
            return eta
        with np.errstate(over="ignore"):
            return np.exp(eta) if self._link == newton.LOG else special().expit(eta)

    @cached_property
    def mean(self) -> Any:
        """The fitted mean per unit of exposure: for a binomial, the chance of success."""
        return self._batch.wrap(self._mean)

    def to_frame(self) -> Any:
        """A long table of the series, the time, the mean and a `coef_` column per covariate."""
        columns = {f"coef_{name}": self._cells[..., k] for k, name in enumerate(self.names)}
        return self._batch.step_table({"mean": self._mean} | columns)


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
    array([[nan, nan],
           [ 1.,  2.],
           [ 1.,  2.]])
    """

    def __init__(
        self,
        family: str | Family,
        *,
        discount: Any = None,
        halflife: Any = None,
        data_weight: Any = None,
        anchor: Any = None,
        time_unit: Any = None,
    ) -> None:
        family = family_of(family)
        checks.choice(family.name, "a regression's family", _LINKS)
        if discount is None and halflife is None:
            raise ValueError("give discount or halflife; compare their scores to choose one")
        model = Model(
            GaussianMean() if family.name == "gaussian" else family,
            discount=discount,
            halflife=halflife,
            data_weight=data_weight,
            anchor=None if anchor is None else 0.0,
            time_unit=time_unit,
        )
        self._assemble(family, model, None if anchor is None else read_anchor(anchor))

    def _assemble(self, family: Family, model: Model, anchor: Any) -> None:
        """`model` reads the data, and holds all parameters but the anchor."""
        self._family, self._model, self._anchor = family, model, anchor
        self._link = _LINKS[family.name]

    @property
    def family(self) -> Family:
        return self._family

    @property
    def anchor(self) -> Any:
        if isinstance(self._anchor, dict):
            return {name: part.shown for name, part in self._anchor.items()}
        return self._anchor

    def __repr__(self) -> str:
        names = ["discount"] + ["data_weight", "anchor"] * (self.anchor is not None)
        names += ["time_unit"] * (self.time_unit is not None)
        with np.printoptions(threshold=6, precision=5):
            shown = ", ".join(f"{name}={getattr(self, name)}" for name in names)
        return f"Regression({self.family!r}, {shown})"

    def filter(
        self, y: Any, x: Any, *, out: Any = None, **options: Unpack[DataOptions]
    ) -> Coefficients:
        """Estimate each step from the data up to and including it."""
        return self._estimate(self._model._observe(y, options), x, 0, out)

    def predict(
        self, y: Any, x: Any, steps: int = 1, *, out: Any = None, **options: Unpack[DataOptions]
    ) -> Coefficients:
        """Estimate each step from the values of y that end `steps` rows before it."""
        data = self._model._observe(y, options)
        return self._estimate(data, x, lag_of(steps, data), out)

    def smooth(
        self, y: Any, x: Any, *, out: Any = None, **options: Unpack[DataOptions]
    ) -> Coefficients:
        """Estimate each step from all the data, earlier and later."""
        return self._estimate(self._model._observe(y, options), x, SMOOTH, out)

    def score(self, y: Any, x: Any, *, start: int = 0, **options: Unpack[DataOptions]) -> Score:
        """The one-step predictive log-likelihood of the steps from `start` on.

        The variance of ``"gaussian"`` is the discounted mean of the earlier squared errors. The
        first predictions rest on few rows, so leave them out when you compare discounts.
        """
        self.family.check_constants()
        data = self._model._observe(y, options)
        eta = self._estimate(data, x, 1, None, np.float64)._natural[..., None]
        law, arrays = self._model._operands(data.batch)["law"], data.arrays
        values, n = arrays["y"].astype(np.float64), np.float64(arrays.get("exposure", 1))
        weights, f = np.float64(arrays.get("weights", 1)), special()
        with np.errstate(all="ignore"):
            if self._link == newton.LOG:
                density = (
                    values * eta - n * np.exp(eta) + f.xlogy(values, n) - f.gammaln(values + 1)
                )
            elif self._link == newton.LOGIT:
                density = values * f.log_expit(eta) + (n - values) * f.log_expit(-eta)
                density -= np.log1p(n) + f.betaln(values + 1, n - values + 1)
            else:
                squares = (values - eta) ** 2
                variance = self._variance(data, law, squares)
                density = -0.5 * (np.log(2 * np.pi * variance) + squares / variance)
                certain = np.where(squares > 0, -np.inf, np.inf)  # no error has been seen so far
                density = np.where((variance == 0) & (squares >= 0), certain, density)
            density = np.where(n * weights > 0, weights * density, np.nan)
        return score_from(data.batch, density, [self.family.name], start)

    def _variance(self, data: Observations, law: np.ndarray, squares: np.ndarray) -> np.ndarray:
        if self.family.constants:
            return data.batch.by_step(law[..., CONSTANTS:])
        variance = data.batch.empty(1, np.float64)
        stage = predictor_stage(data.family.kernel, data.timed)
        data.run(stage, {"y": np.minimum(squares, LARGEST), "law": law, "out": variance})
        return variance

    def _estimate(
        self, data: Observations, x: Any, lag: int, out: Any, dtype: Any = None
    ) -> Coefficients:
        batch, law = data.batch, self._model._operands(data.batch)["law"]
        covariates, names = read_covariates(x, data)
        p = covariates.shape[-1]
        cells, natural = room_for(data, out, p, False, dtype, x=covariates), batch.empty(1, dtype)
        operands = {"law": law, "x": covariates, "out": cells, "natural": natural}
        if self._anchor is not None:
            operands["anchor"] = anchor_for(self._anchor, p, names, batch, self._model._labels)
        if self._link != newton.IDENTITY or not _recurse(data, operands, lag):
            self._search(data, operands, lag, names)
        return Coefficients(batch, self._link, cells, natural[..., 0], names)

    def _search(self, data: Observations, operands: Arrays, lag: int, names: Any) -> None:
        p = operands["x"].shape[-1]
        for rows in Rows.blocks(data, operands["law"], 3 * p + 16):
            x, shares = (
                rows.per_step(operands["x"]),
                rows.per_series(operands["law"])[:, DATA_WEIGHT],
            )
            check_covariates(rows, x, shares < 1, names, data.batch)
            anchors = rows.per_series(operands.get("anchor", np.full(p, np.nan)))
            bounds, own = (
                np.empty((rows.n_series, 2), np.int64),
                np.empty((rows.n_rows, 2), np.int64),
            )
            problem = self._link, x, shares.copy(), anchors, bounds, own
            windows = Windows(rows, glm.table_rows(p), glm.pack_steps, *problem)
            windows.find(lag, 2, p)
            found, duration = np.empty((p + 1, rows.n_rows)), windows.visits(data.batch.describe)
            windows.solve(glm.regress, 256, duration * (8 + p * p // 4), *problem, lag, found)
            rows.store(found[:p], operands["out"])
            rows.store(found[p:], operands["natural"])

    def _to_record(self) -> dict[str, Any]:
        named = isinstance(self._anchor, dict)
        return {
            "family": self._family,
            "model": self._model,
            "covariates": Labels(list(self._anchor)) if named else None,
            "anchor": list(self._anchor.values()) if named else self._anchor,
        }

    @classmethod
    def _from_record(cls, record: dict[str, Any]) -> Self:
        regression, anchor = cls.__new__(cls), record["anchor"]
        if record["covariates"] is not None:
            anchor = dict(zip(record["covariates"].keys, anchor, strict=True))
        regression._assemble(record["family"], record["model"], anchor)
        return regression


def _recurse(data: Observations, operands: Arrays, lag: int) -> bool:
    """Try the exact Gaussian recursion. The search does the rest, and explains a bad value."""
    if lag > _FARTHEST and "anchor" in operands:
        return False
    grid = data.batch.grid._replace(lead=max(lag - 1, 0))
    stage = regression_stage(operands["x"].shape[-1], data.timed, min(lag, 1))
    return cpu.scan(stage, grid, data.arrays | operands)
