"""Checking a contest, timing it and judging it."""

import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from importlib.metadata import version
from statistics import median
from typing import Any

from threadpoolctl import ThreadpoolController

from ..stopwatch import repeats, seconds
from . import load
from .contest import AtMost, Contest, Fact, Peer, yardstick
from .isolation import RemoteCall

COPY_FLOOR = AtMost(1.1)
MIN_ROUNDS = 3
# A contestant that has had its fewest rounds stops once they add up to this many seconds.
BUDGET = 0.4
# OpenMP's threads spin for a while after a call, which would slow the next contestant.
PAUSE = 0.004
# With more of the cores than this taken by other processes, a row is marked as busy.
BUSY = 0.15


class Disagreement(AssertionError):
    """The contestants do not compute the same thing, so their times would mean nothing."""


@dataclass
class Timing:
    name: str
    seconds: float
    """The median of `rounds`, scaled up from `sample` and divided by `divisor`."""
    rounds: list[float]
    sample: tuple[int, int] | None = None
    divisor: int = 1


@dataclass
class Verdict:
    against: str
    measured: str
    target: str
    value: float
    margin: float
    """The factor by which the target is beaten. Under 1, it is missed."""
    timing: Timing | None = None
    copy_ratio: float | None = None
    by_copy: bool = False
    met: bool = field(init=False)

    def __post_init__(self) -> None:
        self.met = bool(self.margin >= 1)


@dataclass
class Result:
    row: str
    status: str
    """met, missed, measured (there is no target), skipped, disagrees or failed."""
    timings: list[Timing] = field(default_factory=list)
    verdicts: list[Verdict] = field(default_factory=list)
    facts: Sequence[Fact] = ()
    notes: list[str] = field(default_factory=list)
    versions: dict[str, str] = field(default_factory=dict)
    busy: bool = False


def verify(contest: Contest) -> Sequence[Fact]:
    """Run each contestant once, which also compiles it, and compare the results."""
    ours = contest.ours()
    results = {"ewfast": ours}
    rival = "its own check"
    try:
        if contest.check:
            contest.check(ours)
        for peer in contest.peers:
            rival = peer.name
            results[rival] = peer.call()
            peer.check(ours, results[rival])
    except AssertionError as error:
        raise Disagreement(f"ewfast disagrees with {rival}: {error}") from error
    return contest.facts(results) if contest.facts else ()


def race(contest: Contest, benchmark: Any) -> list[Timing]:
    """pytest-benchmark times our call. Between its rounds, each peer takes a turn."""
    peers = list(contest.peers)
    if contest.copy:
        peers.append(Peer("numpy", contest.copy, None, check=yardstick, label="copy", divide=False))
    rounds: dict[str, list[float]] = {peer.name: [] for peer in peers}

    pools = ThreadpoolController()

    def turn(peer: Peer) -> float:
        if isinstance(peer.call, RemoteCall):
            return peer.call.ask("seconds")
        # A peer that is charged for one core gets one. BLAS's idle threads would only slow it.
        with pools.limit(limits=1 if peer.divisor > 1 else None, user_api="blas"):
            return seconds(peer.call)

    def take_turns() -> None:
        for peer in peers:
            taken = rounds[peer.name]
            if len(taken) < peer.min_rounds or sum(taken) < BUDGET:
                time.sleep(PAUSE)
                taken.append(turn(peer))
        time.sleep(PAUSE)
        if repeats(trial) > 1:  # `seconds` leaves out a peer's first short call too
            contest.ours()

    trial = seconds(contest.ours)
    if trial < BUDGET / 10:  # a short call's first trial is mostly cache misses
        trial = seconds(contest.ours)
    benchmark.pedantic(
        contest.ours,
        teardown=take_turns,
        rounds=min(contest.max_rounds, max(MIN_ROUNDS, round(BUDGET / trial))),
        iterations=repeats(trial),
    )
    timings = [Timing("ewfast", benchmark.stats["median"], list(benchmark.stats["data"]))]
    for peer in peers:
        taken = rounds[peer.name]
        scaled = median(taken) * peer.scale
        timings.append(Timing(peer.name, scaled, taken, peer.sample, peer.divisor))
    return timings


def judge(
    contest: Contest, timings: Mapping[str, Timing], facts: Sequence[Fact]
) -> Iterator[Verdict]:
    """A verdict for each distinct target, against the fastest of the peers that have it."""
    ours = timings["ewfast"].seconds
    copy_ratio = ours / timings["copy"].seconds if contest.copy else None
    floor = COPY_FLOOR.margin(copy_ratio) if copy_ratio else 0
    for target in dict.fromkeys(peer.target for peer in contest.peers if peer.target):
        rivals = (timings[peer.name] for peer in contest.peers if peer.target == target)
        best = min(rivals, key=lambda timing: timing.seconds)
        ratio = target.ratio(ours, best.seconds)
        margin = target.margin(ratio)
        wanted = f"{target}, or {COPY_FLOOR} copy" if copy_ratio else str(target)
        shown, by_copy = target.show(ratio), margin < 1 <= floor
        yield Verdict(
            best.name, shown, wanted, ratio, max(margin, floor), best, copy_ratio, by_copy
        )
    if limit := contest.seconds:
        yield Verdict("the clock", duration(ours), f"≤ {duration(limit)}", ours, limit / ours)
    for fact in facts:
        value = max(fact.value, 1e-12)
        bounds = []
        if fact.at_most is not None:
            bounds.append((f"≤ {amount(fact.at_most, fact.unit)}", fact.at_most / value))
        if fact.at_least is not None:
            bounds.append((f"≥ {amount(fact.at_least, fact.unit)}", value / fact.at_least))
        for wanted, margin in bounds:
            yield Verdict(fact.name, amount(fact.value, fact.unit), wanted, fact.value, margin)


def measure(row: str, contest: Contest, benchmark: Any) -> Result:
    facts = verify(contest)
    share_of_others = load.watch()
    timings = race(contest, benchmark)
    busy = share_of_others() > BUSY
    verdicts = list(judge(contest, {timing.name: timing for timing in timings}, facts))
    status = "met" if all(verdict.met for verdict in verdicts) else "missed"
    notes = [f"{name} is left out: {why}." for name, why in contest.left_out.items()]
    notes += [contest.note] if contest.note else []
    versions = {peer.library: _version(peer) for peer in contest.peers}
    return Result(
        row, status if verdicts else "measured", timings, verdicts, facts, notes, versions, busy
    )


def _version(peer: Peer) -> str:
    if isinstance(peer.call, RemoteCall):
        return peer.call.ask("version", peer.library)
    return version(peer.library)


def amount(value: float, unit: str = "") -> str:
    return f"{value:,.0f} {unit}".strip() if abs(value) >= 1000 else f"{value:.4g} {unit}".strip()


def duration(time_taken: float) -> str:
    unit, size = (
        ("s", 1) if time_taken >= 1 else ("ms", 1e-3) if time_taken >= 1e-3 else ("µs", 1e-6)
    )
    return amount(float(f"{time_taken / size:.3g}"), unit)
