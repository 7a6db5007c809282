"""Exponentially weighted robust locations, medians and quantiles."""

from typing import Any, Self, Unpack

import numpy as np

from ewfast_kernels.convex.location import TABLE_ROWS, location_kernel, pack_observed
from ewfast_kernels.convex.quantile import quantiles
from ewfast_kernels.recursion import DATA_WEIGHT

from ..core.dispatch import runs_on
from ..core.observations import SMOOTH, Observations, estimator_at
from ..core.parameters import Discounted, Parameters
from ..core.per_series import PerSeries
from ..families import GaussianMean
from ..results.steps import Column, Steps
from ..support.text import as_keywords
from ..support.types import Arrays, DataOptions, Duration, Values, Y
from .rows import Rows, Windows


class Loss:
    """A convex loss with one parameter, which is one value for all series or one per series."""

    name: str
    parameter: PerSeries

    def __repr__(self) -> str:
        shown = as_keywords({self.parameter.name: self.parameter.values})
        return f"{type(self).__name__}({shown})"


class Huber(Loss):
    """Quadratic within `delta` of the location, in the units of y, and linear beyond."""

    name = "huber"

    def __init__(self, delta: Values) -> None:
        self.parameter = own = PerSeries(delta, "delta")
        own.require((own.values >= 1e-150) & (own.values <= 1e150), "from 1e-150 to 1e150")

    @property
    def delta(self) -> Any:
        return self.parameter.shown


class PseudoHuber(Huber):
    """δ²(√(1 + (x/δ)²) − 1): a smooth form of Huber's loss."""

    name = "pseudo_huber"


class Quantile(Loss):
    """The pinball loss, whose minimiser is the weighted `q` quantile. By default the median."""

    name = "quantile"

    def __init__(self, q: Values = 0.5) -> None:
        self.parameter = own = PerSeries(q, "q")
        own.require((own.values >= 1e-9) & (own.values <= 1 - 1e-9), "from 1e-9 to 1 − 1e-9")

    @property
    def q(self) -> Any:
        return self.parameter.shown


_LOSSES = {loss.name: loss for loss in (Huber, PseudoHuber, Quantile)}


class Location(Steps[Y]):
    """A location for every step of every series, in the shape and with the labels of `y`."""

    location = Column()

    @property
    def params(self) -> dict[str, Y]:
        return {"location": self.location}


class MEstimator(Discounted):
    """The location that minimises a discounted sum of losses. A tie takes the midpoint.

    Parameters
    ----------
    loss
        A `Huber`, a `PseudoHuber` or a `Quantile`.
    discount, halflife, data_weight, time_unit
        As for `Model`.
    anchor
        The long-run location. A `Quantile` takes none, since it would stick to it.

    The methods take `axis`, `weights`, `times` and `out` as those of `Model` do.

    Examples
    --------
    >>> MEstimator(Quantile(0.5), discount=0.9).filter([1, 2, 900, 3]).location
    array([1., 2., 2., 3.])
    """

    def __init__(
        self,
        loss: Loss,
        *,
        discount: "Values | None" = None,
        halflife: "Values | None" = None,
        data_weight: "Values | None" = None,
        anchor: "Values | None" = None,
        time_unit: Duration | None = None,
    ) -> None:
        if not isinstance(loss, Huber | Quantile):
            raise TypeError(
                f"loss must be an ew.Huber, an ew.PseudoHuber or an ew.Quantile, not {loss!r}"
            )
        if isinstance(loss, Quantile) and anchor is not None:
            raise ValueError("a Quantile takes no anchor, to which it would stick; use ew.Huber")
        if discount is None and halflife is None:
            raise ValueError("give discount or halflife")
        self.loss: Loss = loss
        given = discount, halflife, data_weight, anchor, time_unit
        self.parameters = Parameters.read(GaussianMean(), *given)  # its statistic is y itself

    def __repr__(self) -> str:
        return f"MEstimator({self.loss!r}, {self.parameters.listed()})"

    @runs_on()
    def filter(self, y: Y, *, out: Any = None, **options: Unpack[DataOptions]) -> Location[Y]:
        """Estimate each step from the data up to and including it."""
        return self._estimate(self._observe(y, options), 0, out)

    @runs_on()
    def predict(
        self, y: Y, steps: int = 1, *, out: Any = None, **options: Unpack[DataOptions]
    ) -> Location[Y]:
        """Estimate each step from the data that end `steps` rows before it."""
        data = self._observe(y, options)
        return self._estimate(data, data.lag(steps), out)

    @runs_on()
    def smooth(self, y: Y, *, out: Any = None, **options: Unpack[DataOptions]) -> Location[Y]:
        """Estimate each step from all the data, earlier and later."""
        return self._estimate(self._observe(y, options), SMOOTH, out)

    def _observe(self, y: Any, options: Any) -> Observations:
        if options.get("exposure") is not None:
            raise ValueError("an MEstimator takes no exposure; give a rate as y, with weights")
        return self.parameters.observe(y, options)

    def _estimate(self, data: Observations, lag: int, out: Any) -> Location[Any]:
        batch, loss, operands = data.batch, self.loss, self.parameters.operands(data.batch)
        parameter = loss.parameter.of(batch, self.parameters.labels)
        result = data.room(out, 1, True)
        shares = _data_shares(data, operands, lag) if "anchor" in operands else None
        for rows in Rows.blocks(data, operands["law"], 12):
            windows, found = Windows(rows, TABLE_ROWS, pack_observed), np.empty((1, rows.n_rows))
            windows.find(lag)
            own = rows.per_series(parameter)[:, 0]
            if isinstance(loss, Quantile):
                length = max(batch.grid.n_steps // 64, 1 << 14)
                windows.solve(quantiles, length, 200 * rows.n_rows, own, found[0])
            else:
                anchors = rows.per_series(operands.get("anchor", np.full(1, np.nan)))[:, 0]
                share = np.empty(0) if shares is None else rows.per_step(shares)[0]
                kernel = location_kernel(isinstance(loss, PseudoHuber))
                duration = windows.visits() + 100 * rows.n_rows
                windows.solve(kernel, 1024, duration, own, anchors, share, found[0])
            rows.store(found, result)
        return Location(batch, {"location": result[..., 0]})

    def __ewfast_save__(self) -> dict[str, Any]:
        loss = self.loss
        return {"loss": loss.name, "parameter": loss.parameter, "parameters": self.parameters}

    @classmethod
    def __ewfast_load__(cls, record: dict[str, Any]) -> Self:
        estimator, kind = cls.__new__(cls), _LOSSES[record["loss"]]
        estimator.loss, estimator.parameters = kind.__new__(kind), record["parameters"]
        estimator.loss.parameter = record["parameter"]
        return estimator


def _data_shares(data: Observations, operands: Arrays, lag: int) -> np.ndarray:
    """The data's share of the weight, αN / ν: N and ν are sizes without the anchor and with it."""
    stage_for, own = estimator_at(lag)
    law, means = operands["law"], data.batch.empty(1, np.float64)
    plain, sizes = law.copy(), [data.batch.empty(1, np.float64) for _ in range(2)]
    plain[..., DATA_WEIGHT] = 1
    for given, size in zip(({"law": plain}, operands), sizes, strict=True):
        data.run(
            stage_for(data.family.kernel, data.timed), given | own | {"out": means, "size": size}
        )
    alpha = data.batch.by_step(law[..., DATA_WEIGHT, None])
    with np.errstate(invalid="ignore"):  # with no weight on the anchor, both may underflow
        return np.where(alpha < 1, alpha * sizes[0] / sizes[1], 1.0)
