"""The one place where a user's container becomes plain arrays, and results take its form again."""

from typing import Any

import numpy as np

from .. import chunked
from .batch import Aligned, Batch
from .labels import Labels, library_of

__all__ = ["Aligned", "Batch", "Labels", "unwrap"]


def unwrap(y: Any, axis: Any = None, vector: bool = False) -> Batch:
    """`y` as a batch with time along `axis`. With `vector`, an observation has components.

    By default time is the first axis or, in xarray, the dimension that holds it.
    """
    if type(y) is not np.ndarray:
        if isinstance(y, Batch):
            return y.taken_as(axis, vector)
        chunked.refuse(y, "y")
        library = library_of(y)
        if library == "xarray":
            from .xarrays import XarrayBatch

            return XarrayBatch.of(y, axis, vector)
        if library:
            from .wide import Wide

            return Wide.of(y, library, axis, vector)
    return Batch.of_array(y, 0 if axis is None else axis, vector)
