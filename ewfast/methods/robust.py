"""Exponentially weighted robust locations, medians and quantiles."""

from typing import Any, Self, Unpack

import numpy as np

from ewfast_kernels.convex.location import TABLE_ROWS, location_kernel, pack_observed
from ewfast_kernels.convex.quantile import quantiles
from ewfast_kernels.stages.filter import far_predictor_stage, filter_stage, predictor_stage
from ewfast_kernels.stages.smooth import smoother_stage

from ..core.blocks import SMOOTH, Rows, Windows, lag_of
from ..core.dynamics import Discounted, room_for
from ..core.observations import Arrays, DataOptions, Observations
from ..core.old_per_series import PerSeries
from ..data import Batch
from ..model.model import Model


class Loss:
    """A convex loss with one parameter, which is one value for all series or one per series."""

    name: str
    parameter: PerSeries

    def __repr__(self) -> str:
        with np.printoptions(threshold=6, precision=5):
            return f"{type(self).__name__}({self.parameter.name}={self.parameter.values})"


class Huber(Loss):
    """Quadratic within `delta` of the location, in the units of y, and linear beyond."""

    name = "huber"

    def __init__(self, delta: Any) -> None:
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

    def __init__(self, q: Any = 0.5) -> None:
        self.parameter = own = PerSeries(q, "q")
        own.require((own.values >= 1e-9) & (own.values <= 1 - 1e-9), "from 1e-9 to 1 − 1e-9")

    @property
    def q(self) -> Any:
        return self.parameter.shown


_LOSSES = {loss.name: loss for loss in (Huber, PseudoHuber, Quantile)}


class Location:
    """A location for every step of every series, in the shape and with the labels of `y`.

    It is both `location` and `params["location"]`.
    """

    def __init__(self, batch: Batch, values: np.ndarray) -> None:
        self._batch, self._values = batch, values
        self.location = batch.wrap(values)
        self.params = {"location": self.location}

    def __repr__(self) -> str:
        grid = self._batch.grid
        return f"<Location: {grid.n_steps} steps, series of shape {grid.shape}>"

    def to_frame(self) -> Any:
        """A long table of the series, the time and the location."""
        return self._batch.step_table({"location": self._values})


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
        discount: Any = None,
        halflife: Any = None,
        data_weight: Any = None,
        anchor: Any = None,
        time_unit: Any = None,
    ) -> None:
        if not isinstance(loss, Huber | Quantile):
            raise TypeError(
                f"loss must be an ew.Huber, an ew.PseudoHuber or an ew.Quantile, not {loss!r}"
            )
        if isinstance(loss, Quantile) and anchor is not None:
            raise ValueError("a Quantile takes no anchor, to which it would stick; use ew.Huber")
        if discount is None and halflife is None:
            raise ValueError("give discount or halflife")
        self.loss = loss
        self._model = Model(
            "gaussian_mean",
            discount=discount,
            halflife=halflife,
            data_weight=data_weight,
            anchor=anchor,
            time_unit=time_unit,
        )

    @property
    def anchor(self) -> Any:
        return self._model.anchor

    def __repr__(self) -> str:
        return f"MEstimator({self.loss!r}, {repr(self._model).partition(', ')[2]}"

    def filter(self, y: Any, *, out: Any = None, **options: Unpack[DataOptions]) -> Location:
        """Estimate each step from the data up to and including it."""
        return self._estimate(self._observe(y, options), 0, out)

    def predict(
        self, y: Any, steps: int = 1, *, out: Any = None, **options: Unpack[DataOptions]
    ) -> Location:
        """Estimate each step from the data that end `steps` rows before it."""
        data = self._observe(y, options)
        return self._estimate(data, lag_of(steps, data), out)

    def smooth(self, y: Any, *, out: Any = None, **options: Unpack[DataOptions]) -> Location:
        """Estimate each step from all the data, earlier and later."""
        return self._estimate(self._observe(y, options), SMOOTH, out)

    def _observe(self, y: Any, options: Any) -> Observations:
        if options.get("exposure") is not None:
            raise ValueError("an MEstimator takes no exposure; give a rate as y, with weights")
        return self._model._observe(y, options)

    def _estimate(self, data: Observations, lag: int, out: Any) -> Location:
        batch, loss, operands = data.batch, self.loss, self._model._operands(data.batch)
        parameter = loss.parameter.of(batch, self._model._labels)
        result = room_for(data, out, 1, True)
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
                duration = windows.visits(batch.describe) + 100 * rows.n_rows
                windows.solve(kernel, 1024, duration, own, anchors, share, found[0])
            rows.store(found, result)
        return Location(batch, result[..., 0])

    def _to_record(self) -> dict[str, Any]:
        return {"loss": self.loss.name, "parameter": self.loss.parameter, "model": self._model}

    @classmethod
    def _from_record(cls, record: dict[str, Any]) -> Self:
        estimator = cls.__new__(cls)
        estimator.loss = _LOSSES[record["loss"]](record["parameter"])
        estimator._model = record["model"]
        return estimator


def _data_shares(data: Observations, operands: Arrays, lag: int) -> np.ndarray:
    """The data's share of the weight: the closed-form estimate from ones, anchored at 0."""
    kernel, shares = data.family.kernel, data.batch.empty(1, np.float64)
    ones = np.where(np.isnan(data.batch.values), np.float32(np.nan), np.float32(1))
    arrays = operands | {"y": ones, "anchor": np.zeros(1), "out": shares}
    if lag == SMOOTH:
        data.run(smoother_stage(kernel, data.timed), arrays)
    elif lag > 1:
        data.run(far_predictor_stage(kernel, data.timed), arrays | {"lead": lag - 1})
    else:
        data.run((predictor_stage if lag else filter_stage)(kernel, data.timed), arrays)
    return shares
