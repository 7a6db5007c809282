"""What a row states: the calls to time, how to compare their results, and the targets."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

import numpy as np

from ..peers import LIBRARIES

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1

Call = Callable[[], Any]


def agree(ours: Any, theirs: Any, rtol: float = 1e-9, atol: float = 1e-12) -> None:
    """Raise AssertionError unless the two have the same shape, values and NaN, and some number."""
    ours, theirs = np.asarray(ours), np.asarray(theirs)
    if ours.shape != theirs.shape:
        raise AssertionError(f"the shapes differ: {ours.shape} and {theirs.shape}")
    if not np.isfinite(ours).any():
        raise AssertionError("there is no finite value to compare")
    wrong = ~np.isclose(ours, theirs, rtol, atol, equal_nan=True)
    if wrong.any():
        at = tuple(np.argwhere(wrong)[0].tolist())
        raise AssertionError(
            f"{wrong.sum()} of {wrong.size} values differ; at {at}, {ours[at]} and {theirs[at]}"
        )


def yardstick(ours: Any, theirs: Any) -> None:
    """The check of a peer that is there for its time alone, such as a copy."""


@dataclass(frozen=True)
class Faster:
    """The peer takes at least `times` times as long as ewfast."""

    times: float

    def ratio(self, ours: float, theirs: float) -> float:
        return theirs / ours

    def margin(self, ratio: float) -> float:
        return ratio / self.times

    def show(self, ratio: float) -> str:
        return f"{ratio:,.2f}× as fast"

    def __str__(self) -> str:
        return f"≥ {self.times:g}×"


@dataclass(frozen=True)
class AtMost:
    """ewfast takes at most `times` times as long as the peer."""

    times: float

    def ratio(self, ours: float, theirs: float) -> float:
        return ours / theirs

    def margin(self, ratio: float) -> float:
        return self.times / ratio

    def show(self, ratio: float) -> str:
        return f"{ratio:,.2f}× its time"

    def __str__(self) -> str:
        return f"≤ {self.times:g}×"


@dataclass(frozen=True)
class Peer:
    """One rival call. Of the peers that share a target, the fastest is the one reported."""

    library: str
    """A key of `bench.peers.LIBRARIES`."""
    call: Call
    target: Faster | AtMost | None
    """With None, the time is only recorded."""
    _: KW_ONLY
    check: Callable[[Any, Any], None] = agree
    """Given our result and the peer's, raises AssertionError if they differ. It is not timed."""
    label: str = ""
    """Its name in the report, by default the library's."""
    sample: tuple[int, int] | None = None
    """(k, n) if the call does only k of n series or values. Its time is multiplied by n / k."""
    divide: bool | None = None
    """Whether its time is divided by the core count. By default, if the library is serial."""
    min_rounds: int = 3
    """With 1, the run that is checked is also timed, so the call must need no warming up."""

    def __post_init__(self) -> None:
        if self.library not in LIBRARIES:
            raise ValueError(f"{self.library!r} is not a known peer; add it to bench/peers.py")

    @property
    def name(self) -> str:
        return self.label or self.library

    @property
    def is_rival(self) -> bool:
        """Not ewfast itself in another setting, nor a bare copy."""
        return self.library != "ewfast" and "copy" not in self.name

    @property
    def divisor(self) -> int:
        serial = not LIBRARIES[self.library].parallel
        return CORES if (serial if self.divide is None else self.divide) else 1

    @property
    def scale(self) -> float:
        done, total = self.sample or (1, 1)
        return total / done / self.divisor


@dataclass(frozen=True)
class Fact:
    """A figure other than a time. With a bound it is judged, and otherwise only reported."""

    name: str
    value: float
    unit: str = ""
    _: KW_ONLY
    at_most: float | None = None
    at_least: float | None = None
    of: str = ""
    """For a loss that is given for ewfast and for peers: whose it is. The report compares them."""


@dataclass(frozen=True)
class Contest:
    """ewfast's public call, and all that it is held to."""

    ours: Call
    peers: Sequence[Peer] = ()
    _: KW_ONLY
    copy: Call | None = None
    """The memory floor: the input, copied into a new array of the result's dtype."""
    copies: float = 1.2
    """Taking at most this many times as long as `copy` also meets the peers' targets."""
    steadily: bool = False
    """Whether that is itself a target, for the median and for the upper quartile of the rounds."""
    seconds: float | None = None
    """An absolute target."""
    check: Callable[[Any], None] | None = None
    """Checks our result where no peer can, as when all of them are yardsticks."""
    facts: Callable[[Mapping[str, Any]], Sequence[Fact]] | None = None
    """Given each contestant's result by name, ours as "ewfast", returns further figures."""
    left_out: Mapping[str, str] = field(default_factory=dict)
    """The reason for each peer that cannot run this row."""
    note: str = ""
    max_rounds: int = 15
    warms_up: bool = True
    """If no contestant does, the runs that are checked count as a round."""

    def __post_init__(self) -> None:
        names = ["ewfast", "copy", *(peer.name for peer in self.peers)]
        if len(set(names)) < len(names):
            raise ValueError(f"give the peers distinct labels, other than {names[:2]}: {names[2:]}")
