"""A random walk seen through noise, by the Kalman filter and smoother."""

from collections.abc import Mapping
from typing import Any, Self, Unpack

import numpy as np

from ewfast_kernels.stages import local_level as kalman

from ..core.dispatch import runs_on
from ..core.dynamics import read_time_unit
from ..core.observations import Observations
from ..core.per_series import PerSeries
from ..core.status import WORDS, Status
from ..data import Batch
from ..families import Gaussian
from ..fitting.units import round_unit
from ..plots.curves import Chart, of_series
from ..results.score import Score, score_from
from ..results.steps import Column, Steps
from ..support import checks
from ..support.text import as_keywords
from ..support.types import DataOptions, Duration, Values, Y
from .level_fit import fitted_variances

_COLUMNS = {"mean": kalman.LEVEL, "variance": kalman.VARIANCE, "gain": kalman.GAIN}


class Level(Steps[Y]):
    """The `mean` and `variance` of the level, and the Kalman filter's `gain`, in the form of y."""

    mean = Column()
    variance = Column()
    gain = Column()

    def interval(self, level: float = 95) -> tuple[Y, Y]:
        """A band of `level` percent for the level."""
        low, high = map(self._batch.wrap, _band(self._columns, level))
        return low, high

    def _charts(self, number: int) -> list[Chart]:
        own = {
            k: of_series(self._batch, x[..., None], number)[:, 0] for k, x in self._columns.items()
        }
        return self._stacked(number, {"mean": self._columns["mean"]}, bands={95: _band(own, 95)})


def _band(columns: Mapping[str, np.ndarray], level: float) -> tuple[np.ndarray, np.ndarray]:
    margin = checks.deviations(level) * np.sqrt(columns["variance"])
    return columns["mean"] - margin, columns["mean"] + margin


def _observations(y: Any, time_unit: Any, options: Any) -> Observations:
    data = Observations(y, Gaussian(), time_unit, **options)
    if "weights" in data.arrays:
        raise ValueError("a LocalLevel takes no weights")
    return data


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
        noise = PerSeries(noise_variance, "noise_variance")
        level = PerSeries(level_variance, "level_variance")
        self._variances = noise, level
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

    @classmethod
    @runs_on()
    def fit(
        cls, y: Any, *, time_unit: Duration | None = None, **options: Unpack[DataOptions]
    ) -> Self:
        """The model with each series' maximum-likelihood variances. See `status`."""
        data = _observations(y, read_time_unit(time_unit) or round_unit, options)
        found, record = fitted_variances(data), {"time_unit": data.clock and data.clock.unit}
        for k, name in enumerate(("noise_variance", "level_variance")):
            record[name] = own = PerSeries(found[..., k], name)
            own.labels = data.batch.labels if found.ndim > 1 else None
        return cls.__ewfast_load__(record)

    @property
    def noise_variance(self) -> Any:
        """One number, an array or, for labelled series, a dict."""
        return self._variances[0].shown

    @property
    def level_variance(self) -> Any:
        """Per step or per `time_unit`, in the form of `noise_variance`."""
        return self._variances[1].shown

    @property
    def status(self) -> Any:
        """After `fit`: "converged", "boundary" (a variance is 0), "constant" or "too short"."""
        noise, level = self._variances
        zeros = (noise.values == 0).astype(int) + (level.ordered(noise.labels) == 0)
        cases = [np.isnan(noise.values), zeros == 2, zeros == 1]
        words = WORDS[np.select(cases, [Status.TOO_SHORT, Status.CONSTANT, Status.BOUNDARY])]
        keys = noise.labels and noise.labels.keys
        return dict(zip(keys, words.ravel().tolist(), strict=True)) if keys else words

    def __repr__(self) -> str:
        variances = {each.name: each.values for each in self._variances}
        return f"LocalLevel({as_keywords(variances | {'time_unit': self.time_unit})})"

    @property
    def discount(self) -> Any:
        """The discount at which ewfast's filter has this one's steady-state gain."""
        noise, level = self._variances
        with np.errstate(all="ignore"):  # a fit may find no noise
            ratio = level.ordered(noise.labels) / noise.values
        return 2 / (2 + ratio + np.sqrt(ratio) * np.sqrt(ratio + 4))

    @runs_on()
    def filter(self, y: Y, **options: Unpack[DataOptions]) -> Level[Y]:
        """The level at each step, given the data up to and including it."""
        return self._estimate(y, options, "filtered")

    @runs_on()
    def predict(self, y: Y, **options: Unpack[DataOptions]) -> Level[Y]:
        """The level at each step, given the data before it."""
        return self._estimate(y, options, "predicted")

    @runs_on()
    def smooth(self, y: Y, **options: Unpack[DataOptions]) -> Level[Y]:
        """The level at each step, given all the data."""
        return self._estimate(y, options, "smoothed")

    @runs_on()
    def score(self, y: Y, *, start: int = 0, **options: Unpack[DataOptions]) -> Score[Y]:
        """The one-step predictive log-likelihood. A series' first observation has none."""
        batch, cells = self._run(y, options, "filtered", np.float64)
        return score_from(batch, cells[..., kalman.DENSITY, None], ["gaussian"], start)

    def _estimate(self, y: Any, options: Any, result: str) -> Level[Any]:
        batch, cells = self._run(y, options, result, None)
        return Level(batch, {name: cells[..., k] for name, k in _COLUMNS.items()})

    def _run(self, y: Any, options: Any, result: str, dtype: Any) -> tuple[Batch, np.ndarray]:
        data = _observations(y, self.time_unit, options)
        batch, first = data.batch, self._variances[0].labels
        columns = [each.of(batch, first) for each in self._variances]
        variances = np.concatenate(np.broadcast_arrays(*columns), axis=-1)
        out = batch.empty(kalman.LEVEL_WIDTH, dtype)
        stage_for = kalman.level_smoother_stage if result == "smoothed" else kalman.level_stage
        if not data.scan(stage_for(data.timed), {"variances": variances, result: out}):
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
