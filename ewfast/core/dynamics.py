"""What regressions and M-estimators share: a `Model` that holds their dynamics, and `out`."""

from typing import Any

import numpy as np

from ..model.model import Model
from .observations import Observations


class Discounted:
    _model: Model

    @property
    def discount(self) -> Any:
        return self._model.discount

    @property
    def halflife(self) -> Any:
        return self._model.halflife

    @property
    def data_weight(self) -> Any:
        return self._model.data_weight

    @property
    def time_unit(self) -> Any:
        return self._model.time_unit


def room_for(
    data: Observations, out: Any, width: int, scalar: bool, dtype: Any = None, **inputs: np.ndarray
) -> np.ndarray:
    """`out` as from `Batch.target`, or else a new array. `inputs` are those besides the data."""
    if out is None:
        return data.batch.empty(width, dtype)
    target = data.batch.target(out, width, scalar)
    for name, array in (data.arrays | inputs).items():
        if data.batch.overlap(target, array):
            raise ValueError(f"out overlaps {name}, and input is never changed")
    return target
