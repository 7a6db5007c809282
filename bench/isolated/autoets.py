"""Other libraries' AutoETS, one series after another: their best speed per core."""

from collections.abc import Callable

import numpy as np


def statsforecast(
    series: list[np.ndarray], period: int, horizon: int
) -> Callable[[], tuple[np.ndarray, np.ndarray]]:
    """The call returns the forecasts, with a column per series, and each series' AICc."""
    from statsforecast.models import AutoETS

    def call(series: list[np.ndarray] = series) -> tuple[np.ndarray, np.ndarray]:
        fits = [AutoETS(season_length=period).fit(y) for y in series]
        forecasts = np.array([fit.predict(horizon)["mean"] for fit in fits]).T
        return forecasts, np.array([fit.model_["aicc"] for fit in fits])

    call(series[:1])  # its first run is timed
    return call


def aeon(series: list[np.ndarray], period: int, horizon: int) -> Callable[[], np.ndarray]:
    from aeon.forecasting.stats import AutoETS

    def call() -> np.ndarray:
        return np.array([AutoETS(period).iterative_forecast(y, horizon) for y in series]).T

    return call
