"""A parameter outside a `Model` that is one number, or one per series by position or label."""

from typing import Any, Self

import numpy as np

from ..data import Batch, Labels
from ..data.labels import by_label
from ..support import checks


class PerSeries:
    def __init__(self, value: Any, name: str) -> None:
        self.labels: Labels | None
        known = isinstance(value, PerSeries)
        self.labels, values = (value.labels, value.values) if known else by_label(value)
        self.values, self.name = checks.floats(values, name), name
        if self.labels is not None:
            self.labels.check_distinct()

    @property
    def shown(self) -> Any:
        """The values, in a dict if they have labels."""
        if self.labels is None:
            return self.values if self.values.ndim else float(self.values)
        return dict(zip(self.labels.keys, self.values.ravel().tolist(), strict=True))

    def require(self, holds: Any, rule: str) -> None:
        checks.require(holds, self.values, self.name, rule)

    def ordered(self, labels: Labels | None) -> np.ndarray:
        if self.labels is None or labels is None:
            return self.values
        return self.values[self.labels.require(labels, self.name)]

    def of(self, batch: Batch, first: Labels | None = None) -> np.ndarray:
        """As from `Batch.per_series`, with one cell.

        Data without labels are in the order of the `first` parameter that has some.
        """
        values = self.ordered(first if batch.labels is None else batch.labels)
        if self.labels is not None and batch.labels is not None:
            values = values.reshape(batch.grid.shape)
        return batch.per_series(values[..., None], self.name)

    def _to_record(self) -> dict[str, Any]:
        return {"name": self.name, "values": self.values, "labels": self.labels}

    @classmethod
    def _from_record(cls, record: dict[str, Any]) -> Self:
        own = cls(record["values"], record["name"])
        own.labels = record["labels"]
        return own
