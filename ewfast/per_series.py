"""A parameter outside a `Model` that is one number, or one per series by position or label."""

from typing import Any

import numpy as np

from . import checks
from .containers import Batch
from .containers.labels import by_label


class PerSeries:
    def __init__(self, value: Any, name: str) -> None:
        self.labels, values = by_label(value)
        self.values, self.name = checks.floats(values, name), name

    def require(self, holds: Any, rule: str) -> None:
        checks.require(holds, self.values, self.name, rule)

    def of(self, batch: Batch) -> np.ndarray:
        """As from `Batch.per_series`, with one cell."""
        values = self.values
        if self.labels is not None and batch.labels is not None:
            values = values[self.labels.require(batch.labels, self.name)].reshape(batch.grid.shape)
        return batch.per_series(values[..., None], self.name)
