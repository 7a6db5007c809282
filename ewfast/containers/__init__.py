"""The one place where a user's container becomes plain arrays, and results take its form again."""

from typing import Any

from .batch import Batch

__all__ = ["Batch", "unwrap"]


def unwrap(y: Any, axis: Any = 0, vector: bool = False) -> Batch:
    """`y` as a batch with time along `axis`. With `vector`, an observation has components."""
    if isinstance(y, Batch):
        return y
    return Batch.of_array(y, axis, vector)
