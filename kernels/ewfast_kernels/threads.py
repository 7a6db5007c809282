"""A fork-safe pool that runs serial, GIL-free kernels side by side.

Numba's `parallel=True` kills forked children under OpenMP and aborts on concurrent calls under
its work queue. Plain threads have neither fault. `ThreadPoolExecutor` would take as long to hand
work over as a small table takes to filter.
"""

import ctypes
import itertools
import math
import operator
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from queue import SimpleQueue

from . import limits

MAX_THREADS = 1024
_POLL_SECONDS = 0.1
# Stages keep their vectors on the stack, so rows of more cells than this need a deep one.
DEEP_WIDTH = 256
_USUAL_STACK, _DEEP_STACK = 8 << 20, 255 << 20  # only pages that are touched take memory
_THREAD_HEAP = 64 << 20  # what glibc reserves for a thread, up to eight times the CPUs

_current_cpu = ctypes.CDLL(None).sched_getcpu if sys.platform == "linux" else None
_requested: int | None = None
_limit: ContextVar[int | None] = ContextVar("thread limit", default=None)
_lock: threading.Lock  # for the size of new threads' stacks, which is a global setting
_idle: dict[int, list["Helper"]]  # by the size of their stacks


def _start_afresh() -> None:
    global _lock, _idle
    _lock, _idle = threading.Lock(), {_USUAL_STACK: [], _DEEP_STACK: []}


_start_afresh()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_afresh)


def _checked(count: int, name: str) -> int:
    if not 1 <= operator.index(count) <= MAX_THREADS:
        raise ValueError(f"{name} must be between 1 and {MAX_THREADS}, not {count}")
    return count


def get_num_threads() -> int:
    """The number of threads that a large call uses."""
    if chosen := _limit.get() or _requested:
        return chosen
    if text := os.environ.get("EWFAST_NUM_THREADS"):
        if not text.strip().isdecimal():
            raise ValueError(f"EWFAST_NUM_THREADS must be a whole number, not {text!r}")
        return _checked(int(text), "EWFAST_NUM_THREADS")
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return _affordable(math.ceil(min(cpus or 1, limits.cpus())), _USUAL_STACK + _THREAD_HEAP)


def _affordable(count: int, reserved: int) -> int:
    """Under `ulimit -v`, threads that each reserve so many bytes get a quarter of the limit."""
    return int(min(count, max(limits.address_space() / 4 / reserved, 1)))


def set_num_threads(count: int | None) -> None:
    """Set the number of threads. `None` means EWFAST_NUM_THREADS, else what is allowed."""
    global _requested
    _requested = None if count is None else _checked(count, "the number of threads")


@contextmanager
def thread_limit(count: int) -> Iterator[None]:
    """Use `count` threads for calls made from this thread inside the block."""
    token = _limit.set(_checked(count, "the number of threads"))
    try:
        yield
    finally:
        _limit.reset(token)


def cpus_for_helpers(caller_waits: bool = False) -> set[int]:
    """The allowed CPUs but for a working caller's own; empty where that cannot be known.

    Linux often wakes a thread on its waker's CPU, above all in a virtual machine, and takes longer
    to move it than a whole call lasts.
    """
    if _current_cpu is None:
        return set()
    allowed = os.sched_getaffinity(0)
    return allowed if caller_waits else allowed - {_current_cpu()} or allowed


class Helper:
    """A thread that sleeps between jobs."""

    def __init__(self, stack: int = _USUAL_STACK) -> None:
        self._jobs: SimpleQueue[Callable[[], None]] = SimpleQueue()
        self._cpus: set[int] = set()
        self._thread = threading.Thread(target=self._serve, name="ewfast", daemon=True)
        with _lock:
            usual = threading.stack_size(stack)
            try:
                self._thread.start()
            finally:
                threading.stack_size(usual)

    @classmethod
    def hire(cls, stack: int) -> "Helper":
        try:
            return _idle[stack].pop()
        except IndexError:
            return cls(stack)

    def _serve(self) -> None:
        while True:
            self._jobs.get()()

    def begin(self, job: Callable[[], None], cpus: set[int]) -> None:
        if cpus != self._cpus:
            os.sched_setaffinity(self._thread.native_id or 0, cpus)
            self._cpus = cpus
        self._jobs.put(job)


def for_each(task: Callable[[int], object], count: int, *, deep_stack: bool = False) -> None:
    """Call `task(i)` for every i below `count`, across threads.

    The first exception, Ctrl-C included, stops new tasks and is raised once running ones end.
    Calls nested in a task share the threads. With `deep_stack` the caller only waits, since
    its own stack may be small.
    """
    numbers, errors = itertools.count(), list[BaseException]()
    stopped, available = False, get_num_threads()
    all_begun = threading.Event() if deep_stack and count > 0 else None

    def work() -> None:
        token = _limit.set(max(available // max(count, 1), 1))
        try:
            while not (stopped or errors) and (number := next(numbers)) < count:
                task(number)
        except BaseException as error:
            errors.append(error)
        finally:
            _limit.reset(token)

    def help_out(busy: "threading.RLock") -> None:
        """A helper that wakes too late finds that the caller has its lock, and has not waited."""
        if busy.acquire(blocking=False):
            work()
            busy.release()
        if all_begun:
            all_begun.set()

    stack = _DEEP_STACK if deep_stack else _USUAL_STACK
    n_helpers = _affordable(min(available, count), stack) - (not deep_stack)
    cpus = cpus_for_helpers(deep_stack) if n_helpers > 0 else set()
    helpers: dict[Helper, threading.RLock] = {}
    try:
        for _ in range(n_helpers):
            helper = Helper.hire(stack)
            helpers[helper] = threading.RLock()
            helper.begin(partial(help_out, helpers[helper]), cpus)
        if not deep_stack:
            work()
        # Polling lets Ctrl-C through even if a library, such as Polars, restarts waits on it.
        while all_begun and not all_begun.wait(_POLL_SECONDS):
            pass
        for busy in helpers.values():
            while not busy.acquire(timeout=_POLL_SECONDS):
                pass
    finally:
        stopped = True
        for busy in helpers.values():
            busy.acquire()  # they write to arrays that the caller is about to free
        _idle[stack] += helpers
    if errors:
        del errors[1:]
        raise errors.pop()  # left in the list, it would keep its frames' arrays alive in a cycle
