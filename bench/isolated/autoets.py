"""statsforecast's AutoETS, one series after another: its best speed per core."""

from collections.abc import Callable

import numpy as np


def prepare(
    series: list[np.ndarray], period: int, horizon: int
) -> Callable[[], tuple[np.ndarray, np.ndarray]]:
    """The call returns the forecasts, with a column per series, and each series' AICc."""
    from statsforecast.models import AutoETS

    def call() -> tuple[np.ndarray, np.ndarray]:
        fits = [AutoETS(season_length=period).fit(y) for y in series]
        forecasts = np.array([fit.predict(horizon)["mean"] for fit in fits]).T
        return forecasts, np.array([fit.model_["aicc"] for fit in fits])

    return call
