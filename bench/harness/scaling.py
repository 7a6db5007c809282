"""For rows on how time and memory grow with the job."""

import tracemalloc
from collections.abc import Callable
from typing import Any

from pytest import skip

from .contest import AtMost, Peer
from .registry import Shape

MB = 1e6


def peak_bytes(call: Callable[[], Any]) -> int:
    """The most that a call holds at once, through Python, NumPy and Numba. Stacks are not seen."""
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def a_tenth(call: Callable[[], Any], check: Callable[[Any, Any], None]) -> Peer:
    return Peer("ewfast", call, AtMost(11), check=check, label="a tenth of the data")


def tenth_of(shape: Shape, more: str) -> Shape:
    """With a tenth of the steps if `more` is "steps", and otherwise of the series."""
    n_steps, n_series = shape
    if (n_steps if more == "steps" else n_series) % 10:
        skip(f"the number of {more} must be a multiple of 10")
    return (n_steps // 10, n_series) if more == "steps" else (n_steps, n_series // 10)
