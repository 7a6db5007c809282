"""A fit's view of each step of the data."""

from functools import cached_property
from importlib import import_module
from typing import Any

import numpy as np

from ewfast_kernels.ets.forward import FITTED, LEVELS, SEASONS, SLOPES, STANDARDIZED

from ..data import Batch


class Components:
    """Results per step, in the form of `y`. They are NaN before a series' first observation.

    States are those after each step's update. A multiplicative trend or season is a factor, and
    an absent one is 0. For a combination they are weighted means, all in the units of y.
    """

    def __init__(
        self, batch: Batch, trace: np.ndarray, periods: tuple[int, ...], factors: np.ndarray
    ) -> None:
        """`factors` marks the series whose seasons multiply. It broadcasts against the values."""
        self._batch, self._trace, self._periods, self._factors = batch, trace, periods, factors
        self._y = batch.values[..., 0].astype(batch.dtype)

    def __repr__(self) -> str:
        grid = self._batch.grid
        return f"<Components of {grid.n_steps} steps, series of shape {grid.shape}>"

    @cached_property
    def _columns(self) -> dict[str, np.ndarray]:
        trace, seasons = self._trace, self._trace[..., SEASONS:]
        total = seasons.sum(axis=-1) + 0 * trace[..., LEVELS]
        if len(self._periods) > 1:
            with np.errstate(over="ignore"):
                total = np.where(self._factors[..., 0], seasons.prod(axis=-1), total)
        return {
            "fitted": trace[..., FITTED],
            "residuals": self._y - trace[..., FITTED],
            "standardized": trace[..., STANDARDIZED],
            "level": trace[..., LEVELS],
            "trend": trace[..., SLOPES],
            "season": total,
        }

    @cached_property
    def fitted(self) -> Any:
        """The prediction of each step from those before it."""
        return self._batch.wrap(self._columns["fitted"])

    @cached_property
    def residuals(self) -> Any:
        """y less `fitted`."""
        return self._batch.wrap(self._columns["residuals"])

    @cached_property
    def standardized(self) -> Any:
        """The residuals over their standard deviations: standard normal if the model is right."""
        return self._batch.wrap(self._columns["standardized"])

    @cached_property
    def level(self) -> Any:
        return self._batch.wrap(self._columns["level"])

    @cached_property
    def trend(self) -> Any:
        return self._batch.wrap(self._columns["trend"])

    @cached_property
    def season(self) -> Any:
        """The effect of all periods together."""
        return self._batch.wrap(self._columns["season"])

    @cached_property
    def seasons(self) -> dict[int, Any]:
        """The effect of each period, by its length."""
        parts = enumerate(self._periods, SEASONS)
        return {period: self._batch.wrap(self._trace[..., k]) for k, period in parts}

    def to_frame(self) -> Any:
        """A long table: the series, the time, then the results above."""
        parts = enumerate(self._periods if len(self._periods) > 1 else (), SEASONS)
        seasons = {f"season_{period}": self._trace[..., k] for k, period in parts}
        return self._batch.step_table(self._columns | seasons)

    def plot(self, series: Any = None, *, ax: Any = None) -> Any:
        """Draw one series' data, fit, states and residuals. `series` is a label or a position."""
        return import_module(".plots", __package__).plot_components(self, series, ax=ax)
