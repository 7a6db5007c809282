"""One timing of a call, taken the way pytest-benchmark takes ours."""

from collections.abc import Callable
from time import perf_counter

# A call shorter than this is repeated, and the mean taken.
SHORTEST = 1e-3


def repeats(duration: float) -> int:
    return max(1, int(SHORTEST / duration))


def timed(call: Callable[[], object]) -> tuple[object, float]:
    start = perf_counter()
    result = call()  # held, so that freeing it is not timed
    return result, perf_counter() - start


def seconds(call: Callable[[], object]) -> float:
    duration = timed(call)[1]
    if (count := repeats(duration)) == 1:
        return duration
    start = perf_counter()
    for _ in range(count):
        call()
    return (perf_counter() - start) / count
