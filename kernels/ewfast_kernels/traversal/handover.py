"""Short compiled calls side by side, with no Python between them.

`threads.for_each` has to wake its helpers, pass the GIL around and be woken in turn, which takes as
long as filtering 100,000 values. Here a helper watches a mailbox from compiled code, and stays
alert for a moment after each job in case another follows.
"""

import ctypes
import os
import sys
import time
from array import array
from collections.abc import Callable
from functools import cache, partial

from numba import types

from .. import threads
from ..jit import callback, inline
from .memory import call, swap_if, words

# A mailbox holds the address of a job, or one of two states; then whether it is being watched.
_JOB, _ALERT = range(2)
_EMPTY, _TAKEN = range(2)
# A job is its mailbox (0 for the caller's own), a function, its four arguments and its result.
_MAILBOX, _FUNCTION, _RESULT, _JOB_WORDS = 0, 1, 6, 7
_PATIENCE = 1000  # looks at an empty mailbox before a helper sleeps. They outlast `_SOON`.
_SOON = 3e-4  # seconds

# Between looks, a thread lets any other run that needs its CPU.
if sys.platform == "win32":
    _give_way = ctypes.windll.kernel32.SwitchToThread
else:
    _give_way = ctypes.CDLL(None).sched_yield
_GIVE_WAY = ctypes.cast(_give_way, ctypes.c_void_p).value

_last_asked = 0.0
_idle: list[tuple[threads.Helper, "array[int]"]] = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_idle.clear)


@inline
def _do(at: int) -> None:
    job = words(at)
    job[_RESULT] = call(job[_FUNCTION], (job[2], job[3], job[4], job[5]))


def _watch(mailbox: int, give_way: int) -> int:
    looks = 0
    while looks < _PATIENCE:
        job = words(mailbox)[_JOB]
        if job > _TAKEN and swap_if(mailbox, job, _TAKEN):
            _do(job)
            swap_if(mailbox, _TAKEN, _EMPTY)
            looks = 0
        else:
            call(give_way, (0,))
            looks += 1
    words(mailbox)[_ALERT] = 0
    return 0


def _share(jobs: int, end: int, give_way: int) -> int:
    for job in range(jobs + 8 * _JOB_WORDS, end, 8 * _JOB_WORDS):
        swap_if(words(job)[_MAILBOX], _EMPTY, job)
    for job in range(jobs, end, 8 * _JOB_WORDS):
        if job == jobs or swap_if(words(job)[_MAILBOX], job, _EMPTY):  # no helper has come for it
            _do(job)
    succeeded = words(jobs)[_RESULT]
    for job in range(jobs + 8 * _JOB_WORDS, end, 8 * _JOB_WORDS):
        while not swap_if(words(job)[_MAILBOX], _EMPTY, _EMPTY):
            call(give_way, (0,))
        succeeded &= words(job)[_RESULT]
    return succeeded


@cache
def _compiled() -> tuple[Callable[..., int], Callable[..., int]]:
    word = types.int64
    return callback(_watch, word(word, word)).ctypes, callback(_share, word(*[word] * 3)).ctypes


def _serve(mailbox: "array[int]") -> None:
    _compiled()[0](mailbox.buffer_info()[0], _GIVE_WAY)


def _hire() -> tuple[threads.Helper, "array[int]"]:
    try:
        helper, mailbox = _idle.pop()
    except IndexError:
        helper, mailbox = threads.Helper(), array("q", [_EMPTY, 0])
    if not mailbox[_ALERT]:
        mailbox[_ALERT] = 1
        helper.begin(partial(_serve, mailbox), threads.cpus_for_helpers())
    return helper, mailbox


def calls_come_fast() -> bool:
    """Whether this was asked a moment ago too, so that a helper would be alert for the next job."""
    global _last_asked
    before, _last_asked = _last_asked, time.perf_counter()
    return _last_asked - before < _SOON


def all_succeed(function: int, calls: list[tuple[int, int, int, int]]) -> bool:
    """Call the `jit.callback` at this address on a thread for each tuple of arguments.

    It returns 1 for success and 0 for failure. Ctrl-C is not seen until all calls have ended.
    """
    share, hired = _compiled()[1], []
    jobs = array("q", (0, function, *calls[0], 0))
    try:
        for arguments in calls[1:]:
            hired.append(_hire())
            jobs.extend((hired[-1][1].buffer_info()[0], function, *arguments, 0))
        first, n_words = jobs.buffer_info()
        return bool(share(first, first + 8 * n_words, _GIVE_WAY))
    finally:
        _idle.extend(hired)
