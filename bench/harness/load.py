"""How much of the machine other processes take while a row is timed."""

import time
from collections.abc import Callable
from contextlib import suppress

import psutil

# The system counts in ticks of 10 ms, too coarse for a shorter stretch than this.
_SHORTEST = 0.2


def _seconds_of_others() -> float:
    """Per core that we may use, from an arbitrary origin."""
    we, times = psutil.Process(), psutil.cpu_times(percpu=True)
    cores = we.cpu_affinity() if hasattr(we, "cpu_affinity") else range(len(times))
    busy = sum(times[core].user + times[core].nice + times[core].system for core in cores)
    for process in we, *we.children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            busy -= sum(process.cpu_times()[:4])
    return busy / len(cores)


def watch() -> Callable[[], float]:
    """Returns a function that gives the share of our cores that others have had since."""
    start, before = time.perf_counter(), _seconds_of_others()

    def share() -> float:
        elapsed = max(time.perf_counter() - start, _SHORTEST)
        return max(0.0, (_seconds_of_others() - before) / elapsed)

    return share
