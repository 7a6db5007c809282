"""One covariate on the steps of a batch: numbers, or text as codes."""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from ..support import checks
from .batch import Batch

NO_EVENT, ABSENT = 0, -1  # the codes of null or empty text, and of a step that x has no row for


class Variable(NamedTuple):
    values: np.ndarray  # as from `Batch.per_step` or, if it is shared, one for each period
    levels: list[str] | None = None  # of text, whose code k stands for levels[k − 1]
    shared: bool = False

    @classmethod
    def of_array(cls, array: np.ndarray, name: str, is_text: bool | None = None) -> "Variable":
        """Unless `is_text` says, the values do."""
        if is_text is None:
            kind = array.dtype.kind
            is_text = kind in "UT" or (kind == "O" and any(isinstance(x, str) for x in array.flat))
        if not is_text:
            return cls(checks.real_array(array, name))
        levels: dict[str, int] = {}
        return cls(codes_of(array.ravel().tolist(), levels).reshape(array.shape), list(levels))

    def per_step(self, batch: Batch) -> np.ndarray:
        if not self.shared:
            return self.values
        if hasattr(batch, "coordinates"):
            return self.values[batch.coordinates()[1], None]
        return self.values.reshape(-1, *(1,) * (batch.values.ndim - 1))


def codes_of(items: Iterable[Any], levels: dict[str, int]) -> np.ndarray:
    """The code of each item. `levels`, which holds the code of each level, grows."""
    texts = map(_as_text, items)
    codes = (levels.setdefault(text, len(levels) + 1) if text else NO_EVENT for text in texts)
    return np.fromiter(codes, np.int32)


def _as_text(item: Any) -> str:
    """Categories that are numbers are the same levels as integers and as floats."""
    if isinstance(item, float | np.floating):
        return "" if math.isnan(item) else str(item).removesuffix(".0")
    return "" if item is None or type(item).__name__ == "NAType" else str(item).strip()


def spans_of(batch: Batch) -> tuple[np.ndarray, np.ndarray, int]:
    """Each series' first period and its number of steps, and the number of periods."""
    grid, count = batch.grid, math.prod(batch.grid.shape)
    first = np.broadcast_to(getattr(batch, "first", 0), count).astype(np.int64)
    lengths = np.full(count, grid.n_steps) if grid.offsets is None else np.diff(grid.offsets)
    return first, lengths, grid.n_steps if batch.calendar is None else len(batch.calendar)
