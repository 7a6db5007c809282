"""How the fit of a series went, in the words that every kind of fit uses."""

from enum import IntEnum

import numpy as np


class Status(IntEnum):
    """Saved files hold these numbers."""

    CONVERGED = 0
    BOUNDARY = 1
    UNCONVERGED = 2
    UNSTABLE = 3
    SIMPLIFIED = 4
    CONSTANT = 5
    TOO_SHORT = 6
    EMPTY = 7
    FAILED = 8
    NEW = 9  # it came after the fit, and borrows its parameters


WORDS = np.array([status.name.lower().replace("_", " ") for status in Status])


def counts_of(statuses: np.ndarray) -> dict[str, int]:
    counts = np.bincount(statuses.ravel(), minlength=len(WORDS))
    return dict(zip(WORDS.tolist(), counts.tolist(), strict=True))


def tally(statuses: np.ndarray) -> str:
    """Such as "98 converged, 2 constant"."""
    return ", ".join(f"{n:,} {word}" for word, n in counts_of(statuses).items() if n) or "no series"
