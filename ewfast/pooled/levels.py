"""What the filter, the predictor and the smoother of a `PooledFit` return."""

from functools import cached_property
from typing import Any

import numpy as np

from ewfast_kernels.pooled import forward, laws
from ewfast_kernels.pooled.laws import LAW_WIDTH, MEAN, RETURN, SPREAD
from ewfast_kernels.pooled.level import affected

from ..core.blocks import Block
from ..families.laws import Law
from ..plots.curves import Chart
from ..results.alarms import Tails
from ..results.steps import Column, Steps
from ..support import checks
from ..support.types import Values, Y
from .laws import law_of
from .members import Members, Run
from .series import Data

PREDICT, FILTER, SMOOTH = 0, 1, 2
_LEVEL, _EXPECTED, _VARIANCE, _WIDTH = range(3, 7)  # after the three cells of a law that move


class Levels(Steps[Y]):
    """The law of every step of every series. Results have the shape and labels of `y`."""

    mean = Column()
    """The mean of Y, with its effects and its exposure."""
    variance = Column()
    level = Column()
    """The expected statistic without the effects, per unit of exposure."""

    def __init__(self, data: Data, members: Members, verb: int) -> None:
        """It advances the members' memories."""
        batch, kind = data.batch, data.kind
        cells = batch.empty(_WIDTH, np.float64)

        def visit(run: Run) -> None:
            block: Block = run.block
            trace: np.ndarray = run.trace
            own: Members = members.taken(block.series)
            if verb == SMOOTH:
                forward.smooth(block.offsets.astype(np.int64), own.models, own.memories, trace)
            level = trace[forward.PREDICTED if verb == PREDICT else forward.FILTERED]
            trace[MEAN] = affected(kind, level, run.effects)
            law: list[np.ndarray] = [*trace[:3], *map(block.repeat, own.models.T[3:LAW_WIDTH])]
            if verb != PREDICT:
                law[laws.STOPPED] = trace[forward.WAS_STOPPED]
            with np.errstate(all="ignore"):
                mean, variance = np.broadcast_arrays(*laws.moments(kind, law))
            centre, scale = map(block.repeat, own.units.T)
            shown: Any = centre + scale * level, centre + scale * mean, scale**2 * variance
            block.store(np.array([*law[:3], *shown]), cells)

        members.follow(data, visit)
        places = {"mean": _EXPECTED, "variance": _VARIANCE, "level": _LEVEL}
        columns = {
            name: cells[..., k].astype(batch.dtype, copy=False) for name, k in places.items()
        }
        super().__init__(batch, columns)
        self._kind, self._cells, self._members = kind, cells, members

    @cached_property
    def moments(self) -> Y:
        """The expected statistic: the variance for `gaussian_variance`, and otherwise the mean."""
        return self.variance if self._kind == RETURN else self.mean

    @cached_property
    def law(self) -> Law:
        """On arrays in the inner form of the batch."""
        batch, own = self._batch, self._members
        fixed = np.column_stack([own.models[:, SPREAD + 1 : laws.SPIKE_WEIGHT], own.units])
        *shapes, centre, scale = np.moveaxis(
            batch.by_step(fixed.reshape(*batch.grid.shape, 5)), -1, 0
        )
        moving: np.ndarray = np.moveaxis(self._cells[..., :3], -1, 0)
        return law_of(self._kind, [*moving, *shapes], centre, scale)

    def _wrap(self, array: np.ndarray) -> Y:
        return self._batch.wrap(array.astype(self._batch.dtype, copy=False))

    def _like_y(self, y: Values) -> np.ndarray:
        return checks.real_array(self._batch.per_step(y, "y"), "y")[..., 0]

    def quantile(self, q: float) -> Y:
        """The `q` quantile of Y."""
        return self._wrap(self.law.quantile(float(checks.probability(q, "q"))))

    def cdf(self, y: Values) -> Y:
        """P(Y ≤ y)."""
        return self._wrap(self.law.cdf(self._like_y(y)))

    def sf(self, y: Values) -> Y:
        """P(Y > y), accurate far in the tail. The chance of a count of y or more is sf(y − 1)."""
        return self._wrap(self.law.sf(self._like_y(y)))

    def _charts(self, number: int) -> list[Chart]:
        own = self._columns
        if self._kind == RETURN:
            return self._stacked(number, {"standard deviation": np.sqrt(own["variance"])})
        return self._stacked(number, {"data and mean": own["mean"], "level": own["level"]})


def tails_of(prediction: Levels[Any]) -> Tails:
    """Of the data under a predictor."""
    return Tails.under(prediction.law, prediction._columns["mean"], prediction._batch)
