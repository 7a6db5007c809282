"""What a `StateSpace` knows of its state at each step."""

from functools import cached_property

import numpy as np

from ..data import Batch
from ..plots.curves import Chart, charts_of, of_series, times_of
from ..results.steps import Column, Steps
from ..support import checks
from ..support.types import Y


class States(Steps[Y]):
    """The law of the state at each step, and what it says of the channels.

    Attributes
    ----------
    mean, variance
        Of each channel's signal, in the form of y: η for a Gaussian channel, and the rate exp(η)
        per unit of exposure for a Poisson one.
    state, state_covariance
        The state's mean and covariance, on one and two last axes. One state has no such axes.
    """

    mean = Column()
    variance = Column()

    def __init__(
        self,
        batch: Batch,
        cells: np.ndarray,
        intercept: np.ndarray,
        loadings: np.ndarray,
        gaussian: np.ndarray,
        is_vector: bool,
    ) -> None:
        m = loadings.shape[1]
        self._state = cells[..., :m]
        self._covariance = cells[..., m:].reshape(*cells.shape[:-1], m, m)
        self._gaussian, self._channels = gaussian, slice(None) if is_vector else 0
        self._eta = eta = intercept + self._state @ loadings.T
        of_eta = np.einsum("ka,...ab,kb->...k", loadings, self._covariance, loadings).clip(min=0)
        self._deviation = np.sqrt(of_eta)
        with np.errstate(over="ignore", invalid="ignore"):  # a rate is lognormal
            self._mean = mean = np.where(gaussian, eta, np.exp(eta + of_eta / 2))
            variance = np.where(gaussian, of_eta, np.expm1(of_eta) * mean**2)
        columns = {"mean": mean, "variance": variance}
        super().__init__(batch, {name: x[..., self._channels] for name, x in columns.items()})

    def _of_states(self, array: np.ndarray) -> Y:
        if array.shape[-1] == 1:
            array = array.reshape(self._state.shape[:-1])
        return self._batch.replaced(components=None).wrap(array)

    @cached_property
    def state(self) -> Y:
        return self._of_states(self._state)

    @cached_property
    def state_covariance(self) -> Y:
        return self._of_states(self._covariance)

    def _band(self, level: float) -> list[np.ndarray]:
        margin = checks.deviations(level) * self._deviation
        ends = self._eta - margin, self._eta + margin
        with np.errstate(over="ignore"):
            return [np.where(self._gaussian, end, np.exp(end)) for end in ends]

    def interval(self, level: float = 95) -> tuple[Y, Y]:
        """A band of `level` percent for each channel's signal."""
        low, high = (self._batch.wrap(end[..., self._channels]) for end in self._band(level))
        return low, high

    def _charts(self, number: int) -> list[Chart]:
        batch = self._batch
        arrays = batch.values, self._mean, *self._band(95)
        y, mean, *band = (of_series(batch, array, number) for array in arrays)
        times = times_of(batch, number, len(y))
        return charts_of(batch, number, None, (times, y), (times, mean), {95: band})
