"""Letting Ctrl-C into a kernel that runs for long."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from contextvars import copy_context

import numpy as np


def interruptibly(work: Callable[[], object], stop: np.ndarray) -> None:
    """Do `work` on another thread. This one only waits, and on Ctrl-C sets `stop` for it to see."""
    with ThreadPoolExecutor(1) as runner:
        try:
            running = runner.submit(copy_context().run, work)
            while not wait([running], 0.1).done:  # with Polars loaded, no signal ends a wait
                pass
            running.result()
        finally:
            stop[0] = True
