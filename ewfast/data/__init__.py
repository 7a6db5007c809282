"""The one place where a user's container becomes plain arrays, and results take its form again."""

from typing import Any

import numpy as np

from ..support import checks
from ..support.libraries import library_of
from .batch import Aligned, Batch, Handle, form_class, opened
from .labels import Labels

__all__ = ["Aligned", "Batch", "Handle", "Labels", "opened", "unwrap"]


def unwrap(y: Any, axis: Any = None, vector: bool = False) -> Batch:
    """`y` as a batch with time along `axis`. With `vector`, an observation has components.

    By default time is the first axis or, in xarray, the dimension that holds it.
    """
    if type(y) is not np.ndarray:
        if isinstance(y, Batch | Handle):
            return opened(y).taken_as(axis, vector)
        library = library_of(y)
        if library == "xarray":
            checks.in_memory(y, "y")
            return form_class("xarray").of(y, axis, vector)
        if library:
            return form_class("wide").of(y, library, axis, vector)
    return Batch.of_array(y, 0 if axis is None else axis, vector)
