"""Building vectors and matrices on the last axes of arrays."""

from typing import Any

import numpy as np


def stacked(*cells: Any) -> np.ndarray:
    """Along a last axis, with each cell contiguous in memory."""
    arrays = [np.asarray(cell) for cell in cells]
    shape = np.broadcast_shapes(*{array.shape for array in arrays})
    planes = np.empty((len(arrays), *shape), np.result_type(*{array.dtype for array in arrays}))
    for number, array in enumerate(arrays):
        planes[number] = array
    return planes.transpose(*range(1, planes.ndim), 0)


def matrix(*rows: tuple[Any, ...]) -> np.ndarray:
    cells = stacked(*(cell for row in rows for cell in row))
    return cells.reshape(*cells.shape[:-1], len(rows), len(rows))


def others(values: np.ndarray) -> np.ndarray:
    """For each value, the sum of the rest. Subtracting it from the total would lose a small one."""
    sums = np.zeros(values.shape)
    sums[..., 1:] = values[..., :-1].cumsum(axis=-1)
    sums[..., :-1] += values[..., :0:-1].cumsum(axis=-1)[..., ::-1]
    return sums


def diagonal(values: np.ndarray) -> np.ndarray:
    return np.where(np.eye(values.shape[-1], dtype=bool), values[..., None], 0.0)
