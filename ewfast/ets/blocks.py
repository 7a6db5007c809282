"""The data of an ETS call, as checked blocks of whole series."""

from typing import Any

import numpy as np

from ewfast_kernels.families.base import LARGEST_ROOT

from ..core.blocks import Block
from ..data import Batch, unwrap

BLOCK_VALUES = 1 << 17


def read(y: Any, axis: Any) -> Batch:
    batch = unwrap(y, axis, False)
    for name in batch.implied():
        raise ValueError(f"y carries {name}, but ETS takes evenly spaced, equally weighted steps")
    return batch


class Series(Block):
    """A block with its `values`."""

    def __init__(self, batch: Batch, series: slice, positive: bool = False) -> None:
        super().__init__(batch, series)
        self.values = values = self.per_step(batch.values)[0]
        rule = f"it must be finite and within ±{LARGEST_ROOT}, or NaN if missing"
        bad = abs(values) > LARGEST_ROOT
        if positive and not bad.any():
            rule = "a multiplicative model needs positive data; choose an additive one, or 'auto'"
            bad = values <= 0
        if bad.any():
            raise self.bad_value(int(bad.argmax()), "y", values[bad.argmax()], rule)

    def spans(self) -> np.ndarray:
        """A row per series: its first observation in `values`, and the place after its last."""
        observed = np.flatnonzero(~np.isnan(self.values))
        before = observed.searchsorted(self.offsets)
        observed = np.append(observed, 0)
        spans = np.stack([observed[before[:-1]], observed[before[1:] - 1] + 1], axis=1)
        return spans * (np.diff(before) > 0)[:, None]
