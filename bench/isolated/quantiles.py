"""Peers' forecasts of the deciles, as (deciles, horizon, series). Counts' are cut at 0."""

from collections.abc import Callable

import numpy as np

DECILES = [k / 10 for k in range(1, 10)]
LEVELS = [80, 60, 40, 20]


def autoets(series: list[np.ndarray], period: int, horizon: int) -> Callable[[], np.ndarray]:
    """statsforecast takes no missing value, so a gap, which here is a closed shop, is zero."""
    from statsforecast.models import AutoETS

    names = [*(f"lo-{level}" for level in LEVELS), "mean", *(f"hi-{x}" for x in LEVELS[::-1])]

    def one(y: np.ndarray) -> list[np.ndarray]:
        found = AutoETS(season_length=period).forecast(np.nan_to_num(y), horizon, level=LEVELS)
        return [found[name] for name in names]

    one(series[0])  # the call's first run is timed
    return lambda: np.stack([one(y) for y in series], axis=-1).clip(0)


def chronos(series: list[np.ndarray], model: str, horizon: int) -> Callable[[], np.ndarray]:
    """Each series is forecast from its own history alone, on all cores."""
    from chronos import Chronos2Pipeline

    pipeline = Chronos2Pipeline.from_pretrained(model, device_map="cpu")

    def call() -> np.ndarray:
        inputs = [y.astype(np.float32) for y in series]
        found, _ = pipeline.predict_quantiles(inputs, horizon, DECILES, batch_size=32)
        return np.stack([own[0].numpy().T for own in found], axis=-1).clip(0)

    return call
