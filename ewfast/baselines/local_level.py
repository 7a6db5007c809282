"""A random walk seen through noise, by the Kalman filter."""

from typing import Any, Self, Unpack

import numpy as np

from ewfast_kernels.stages import kalman

from ..core.dispatch import runs_on
from ..core.dynamics import read_time_unit
from ..core.observations import Observations
from ..core.per_series import PerSeries
from ..data import Batch
from ..families import Gaussian
from ..plots.curves import Chart, of_series
from ..results.score import Score, score_from
from ..results.steps import Column, Steps
from ..support.types import DataOptions, Duration, Values, Y

_COLUMNS = {"mean": kalman.LEVEL, "variance": kalman.VARIANCE, "gain": kalman.GAIN}


class Level(Steps[Y]):
    """The Kalman filter's `mean` and `variance` of the level, and its `gain`, in the form of y."""

    mean = Column()
    variance = Column()
    gain = Column()

    def _charts(self, number: int) -> list[Chart]:
        mean, variance = (
            of_series(self._batch, self._columns[name][..., None], number)[:, 0]
            for name in ("mean", "variance")
        )
        band = mean - 1.96 * np.sqrt(variance), mean + 1.96 * np.sqrt(variance)
        return self._stacked(number, {"mean": self._columns["mean"]}, bands={95: band})


class LocalLevel:
    """A random walk seen through noise, with a diffuse start.

    The variances are one value for all series, or one per series. With `times`, that of the level
    is per `time_unit`. The methods take `axis` and `times` as those of `Model` do.

    Examples
    --------
    >>> LocalLevel(noise_variance=1, level_variance=2).filter([0, 4]).mean
    array([0., 3.])
    """

    def __init__(
        self, noise_variance: Values, level_variance: Values, *, time_unit: Duration | None = None
    ) -> None:
        self._variances = noise, level = (
            PerSeries(noise_variance, "noise_variance"),
            PerSeries(level_variance, "level_variance"),
        )
        noise.require((noise.values > 0) & (noise.values < np.inf), "positive and finite")
        level.require((level.values >= 0) & (level.values < np.inf), "finite and 0 or more")
        self.time_unit = read_time_unit(time_unit)
        shapes = {each.name: each.values.shape for each in self._variances}
        try:
            np.broadcast_shapes(*shapes.values())
        except ValueError:
            raise ValueError(
                f"the variances are for different numbers of series: {shapes}"
            ) from None

    def __repr__(self) -> str:
        with np.printoptions(threshold=6, precision=5):
            shown = [f"{each.name}={each.values}" for each in self._variances]
        shown += [f"time_unit={self.time_unit}"] * (self.time_unit is not None)
        return f"LocalLevel({', '.join(shown)})"

    @property
    def discount(self) -> Any:
        """The discount at which ewfast's filter has this one's steady-state gain."""
        noise, level = self._variances
        ratio = level.ordered(noise.labels) / noise.values
        return 2 / (2 + ratio + np.sqrt(ratio) * np.sqrt(ratio + 4))

    @runs_on()
    def filter(self, y: Y, **options: Unpack[DataOptions]) -> Level[Y]:
        """The level at each step, given the data up to and including it."""
        batch, cells = self._run(y, options, None)
        return Level(batch, {name: cells[..., k] for name, k in _COLUMNS.items()})

    @runs_on()
    def score(self, y: Y, *, start: int = 0, **options: Unpack[DataOptions]) -> Score[Y]:
        """The one-step predictive log-likelihood. A series' first observation has none."""
        batch, cells = self._run(y, options, np.float64)
        return score_from(batch, cells[..., kalman.DENSITY, None], ["gaussian"], start)

    def _run(self, y: Any, options: Any, dtype: Any) -> tuple[Batch, np.ndarray]:
        data = Observations(y, Gaussian(), self.time_unit, **options)
        if "weights" in data.arrays:
            raise ValueError("a LocalLevel takes no weights")
        batch, first = data.batch, self._variances[0].labels
        columns = [each.of(batch, first) for each in self._variances]
        variances = np.concatenate(np.broadcast_arrays(*columns), axis=-1)
        out = batch.empty(kalman.LEVEL_WIDTH, dtype)
        if not data.scan(
            kalman.local_level_stage(data.timed), {"variances": variances, "out": out}
        ):
            data.explain(np.ones(2))
        return batch, out

    def __ewfast_save__(self) -> dict[str, Any]:
        return {each.name: each for each in self._variances} | {"time_unit": self.time_unit}

    @classmethod
    def __ewfast_load__(cls, record: dict[str, Any]) -> Self:
        model = cls.__new__(cls)
        model._variances = record["noise_variance"], record["level_variance"]
        model.time_unit = record["time_unit"]
        return model
