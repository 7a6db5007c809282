"""A fit's view of each step of the data."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from ewfast_kernels.ets.forward import FITTED, LEVELS, SEASONS, SLOPES, STANDARDIZED

from ..data import Batch
from ..plots.curves import Chart, index_of
from ..results.steps import Column, Steps
from ..support.types import Y


class Components(Steps[Y]):
    """Results per step, in the form of `y`. They are NaN before a series' first observation.

    States are those after each step's update. A multiplicative trend or season is a factor, and
    an absent one is 0. For a combination they are weighted means, all in the units of y.
    """

    fitted = Column()
    """The prediction of each step from those before it."""
    residuals = Column()
    """y less `fitted`."""
    standardized = Column()
    """The residuals over their standard deviations: standard normal if the model is right."""
    level = Column()
    trend = Column()
    season = Column()
    """The effect of all periods together."""
    covariates = Column()
    """What all covariates together add to the level, if the fit has any."""

    def __init__(
        self, batch: Batch, trace: np.ndarray, periods: Sequence[float], factors: np.ndarray
    ) -> None:
        """`factors` marks the series whose seasons multiply. It broadcasts against the values.

        After a column for each of the `periods`, the trace may have one for the covariates.
        """
        seasons = trace[..., SEASONS : SEASONS + len(periods)]
        self._seasons = {period: seasons[..., k] for k, period in enumerate(periods)}
        columns = {
            "fitted": trace[..., FITTED],
            "residuals": batch.values[..., 0].astype(batch.dtype) - trace[..., FITTED],
            "standardized": trace[..., STANDARDIZED],
            "level": trace[..., LEVELS],
            "trend": trace[..., SLOPES],
            "season": seasons.sum(axis=-1) + 0 * trace[..., LEVELS],
        }
        if len(periods) > 1:
            with np.errstate(over="ignore"):
                columns["season"] = np.where(factors[..., 0], seasons.prod(-1), columns["season"])
            columns |= {f"season_{period:g}": x for period, x in self._seasons.items()}
        if trace.shape[-1] > SEASONS + len(periods):
            columns["covariates"] = trace[..., -1]
        super().__init__(batch, columns)

    @cached_property
    def seasons(self) -> dict[float, Y]:
        """The effect of each period, by its length."""
        return {period: self._batch.wrap(x) for period, x in self._seasons.items()}

    def _charts(self, number: int) -> list[Chart]:
        """The data with their fit, the states that the series' model has, and the residuals."""
        own, index = self._columns, index_of(self._batch, number)
        parts = {"trend": own["trend"]} | {f"season of {m:g}": x for m, x in self._seasons.items()}
        parts |= {"covariates": own["covariates"]} if "covariates" in own else {}
        paths = {"data and fit": own["fitted"], "level": own["level"]}
        paths |= {name: x for name, x in parts.items() if (abs(x[index]) > 0).any()}
        return self._stacked(number, paths | {"residuals": own["residuals"]})
