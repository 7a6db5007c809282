"""The rules of scale: memory beyond input and output, and the time for ten times the data."""

import tracemalloc
from collections.abc import Callable
from itertools import product
from typing import Any

import numpy as np

import ewfast as ew

from ..data import counts, spread
from ..families import CASES
from ..harness import AtMost, Contest, Fact, Peer, Shape, agree, row, skip

MB = 1e6
PER_THREAD = 2 * MB
PER_SERIES = 128
# The smoother of a tenth of the steps lacks the later data, whose weight is gone this far back.
FORGOTTEN = 500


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


def tenth_of(count: int, what: str) -> int:
    if count % 10:
        skip(f"the number of {what} must be a multiple of 10")
    return count // 10


def estimator(shape: Shape, method: str, more: str, order: Any) -> Contest:
    y, estimate = counts(shape, order=order), getattr(CASES["poisson"].model, method)
    part = y[: tenth_of(shape[0], more)] if more == "steps" else y[:, : tenth_of(shape[1], more)]
    part = part.copy(order)
    shared = len(part) - FORGOTTEN * (method == "smooth" and more == "steps")
    if shared < 1:
        skip(f"this needs more than {10 * FORGOTTEN} steps")

    def check(whole: np.ndarray, tenth: np.ndarray) -> None:
        chosen = spread(part.shape[1])
        agree(whole[:shared, chosen], tenth[:shared, chosen])

    def facts(results: Any) -> list[Fact]:
        extra = peak_bytes(lambda: estimate(y).mean) - results["ewfast"].nbytes
        allowed = PER_THREAD * ew.get_num_threads() + PER_SERIES * shape[1]
        return [Fact("extra memory", extra / MB, "MB", at_most=allowed / MB)]

    return Contest(
        lambda: estimate(y).mean,
        [a_tenth(lambda: estimate(part).mean, check)],
        facts=facts,
        note=f"Beyond input and output, an estimator may hold {PER_SERIES} bytes a series and "
        f"{PER_THREAD / MB:g} MB a thread. At a row's own shape even the tenth is too large for "
        "the processor's cache and the allocator's pool.",
        max_rounds=7,
    )


GROWTH = [
    ("series", "C", (2000, 25_000)),
    ("series", "F", (2000, 25_000)),
    ("steps", "C", (50_000_000, 1)),
]
for method, (more, order, shape) in product(["filter", "predict", "smooth"], GROWTH):
    row(f"scale/{method}/{more}/{order}", shape, method=method, more=more, order=order)(estimator)
