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


class Choice(IntEnum):
    """Why `ew.fit(y)` took a series' model. Saved files hold these numbers too."""

    GIVEN = 0
    COUNTS = 1
    COUNTS_WON = 2
    ETS_WON = 3
    REAL = 4
    REAL_POOLED = 5
    ETS_OPTIONS = 6
    RETURNS = 7
    BINARY = 8
    TREND = 9
    STEADY = 10


REASONS = {
    Choice.COUNTS: "The values are counts, so it took the count model.",
    Choice.COUNTS_WON: "The values are large counts. After a trial of both on the latest steps, "
    "it took the count model over ETS.",
    Choice.ETS_WON: "The values are large counts. After a trial of both on the latest steps, it "
    "took ETS, which has a trend, over the count model.",
    Choice.REAL: "The values are not all counts, so it took ETS.",
    Choice.REAL_POOLED: "The values are not all counts, and ETS lacks an option that was given, so "
    "it took gaussian_mean.",
    Choice.RETURNS: "The values scatter about 0 with a variance that moves, as returns do, so it "
    "took gaussian_variance.",
    Choice.BINARY: "The values are all 0 or 1, so it took bernoulli.",
    Choice.TREND: "The values rise or fall steadily, so it took ETS, which has a trend.",
    Choice.STEADY: "The values vary far less than counts of events do, so it took ETS.",
    Choice.ETS_OPTIONS: "An option of ETS was given, so it took ETS.",
}
