"""A progress bar for long calls, on a terminal or in a notebook."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

_QUIET_SECONDS = 1.0
_showing = threading.Lock()  # only the outermost call shows a bar


def _is_watched() -> bool:
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


@contextmanager
def progress_bar(
    total: int | None, unit: str, show: bool | None = None
) -> Iterator[Callable[[int], None] | None]:
    """A function that any thread may call with a count of finished units, or None for no bar.

    By default the bar appears after a second, and only where someone is watching.
    """
    if not (_is_watched() if show is None else show) or not _showing.acquire(blocking=False):
        yield None
        return
    due = time.monotonic() + (_QUIET_SECONDS if show is None else 0)
    bar: Any = None
    done, lock = 0, threading.Lock()

    def advance(count: int) -> None:
        nonlocal bar, done
        with lock:
            done += count
            if bar is not None:
                bar.update(count)
            elif time.monotonic() >= due:
                from tqdm.auto import tqdm

                bar = tqdm(total=total, initial=done, unit=f" {unit}", leave=False)

    try:
        yield advance
    finally:
        _showing.release()
        if bar is not None:
            bar.close()
