"""Checking a contest, timing it and judging it."""

import math
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import lru_cache, partial
from importlib.metadata import version
from statistics import median
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

import ewfast as ew

from ..stopwatch import repeats, seconds, timed
from . import load
from .contest import AtMost, Contest, Fact, Peer, yardstick
from .isolation import RemoteCall

MIN_ROUNDS = 3
# A contestant that has had its fewest rounds stops once they add up to this many seconds.
BUDGET = 0.4
# OpenMP's threads spin for some 8 ms after a call, which would slow the next contestant.
PAUSE = 0.01
SHORT = 0.002  # a row whose calls take less depends on the CPU's caches, and not on fresh memory
BYTES_PER_SECOND, MOST_WARM_BYTES = 32e9, 512 << 20  # what a call could fill in its time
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
    is_rival: bool = False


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

    @property
    def met(self) -> bool:
        return bool(self.margin >= 1)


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
    seconds: float = 0.0
    """That the whole row took, with its data, its checks and any compiling."""


def warm_memory(call_seconds: float) -> None:
    """Touch and free memory, which the system then hands out first.

    A virtual machine may give free pages back to its host. The next call to need them then takes
    many times as long, whoever makes it.
    """
    np.empty(int(min(call_seconds * BYTES_PER_SECOND, MOST_WARM_BYTES)), np.uint8)[::4096] = 0


def _run(peer: Peer) -> tuple[Any, float]:
    """The result and the time of a first call."""
    if peer.min_rounds == 1:  # it counts as a round
        warm_memory(math.inf)
    if isinstance(peer.call, RemoteCall):
        return peer.call.ask("timed")
    with _cores_for(peer):
        return timed(peer.call)


def _turn(peer: Peer) -> float:
    if isinstance(peer.call, RemoteCall):
        return peer.call.ask("seconds")
    with _cores_for(peer):
        return seconds(peer.call)


def _cores_for(peer: Peer) -> AbstractContextManager[Any]:
    """A peer that is charged for one core gets one. BLAS's idle threads would only slow it."""
    return _pools(len(sys.modules)).limit(limits=1 if peer.divisor > 1 else None, user_api="blas")


@lru_cache(1)
def _pools(n_modules: int) -> ThreadpoolController:
    """Finding the libraries is slow, and only an import brings a new one."""
    return ThreadpoolController()


def verify(contest: Contest) -> tuple[Sequence[Fact], dict[str, list[float]]]:
    """Run each contestant once, which also compiles it, and compare the results.

    Returns the facts, and by name those times that count as a round.
    """
    ours, taken = timed(contest.ours)
    results, rounds = {"ewfast": ours}, {"ewfast": [] if contest.warms_up else [taken]}
    rival = "its own check"
    try:
        if contest.check:
            contest.check(ours)
        for peer in contest.peers:
            rival = peer.name
            results[rival], taken = _run(peer)
            rounds[rival] = [taken] * (peer.min_rounds == 1 or not contest.warms_up)
            peer.check(ours, results[rival])
    except AssertionError as error:
        raise Disagreement(f"ewfast disagrees with {rival}: {error}") from error
    return contest.facts(results) if contest.facts else (), rounds


def race(contest: Contest, benchmark: Any, earlier: Mapping[str, list[float]]) -> list[Timing]:
    """pytest-benchmark times our call. Between its rounds, each peer takes a turn."""
    peers = list(contest.peers)
    if contest.copy:
        peers.append(Peer("numpy", contest.copy, None, check=yardstick, label="copy", divide=False))
    rounds = defaultdict(list, {name: list(taken) for name, taken in earlier.items()})

    def is_far_behind(peer: Peer) -> bool:
        """Of the peers that share a target, only the fastest is judged."""
        alike = [x for x in peers if peer.target and x.target == peer.target and rounds[x.name]]
        least = min((median(rounds[x.name]) * x.scale for x in alike), default=math.inf)
        return len(rounds[peer.name]) > 1 and min(rounds[peer.name]) * peer.scale > 2 * least

    def prepare(taken: list[float], run: Callable[[], object]) -> None:
        """The same for every contestant, before each of its rounds."""
        time.sleep(PAUSE)
        least = min(taken, default=math.inf if trial >= SHORT else 0)
        if trial < SHORT and least < BUDGET / 10:
            run()  # after a pause, the first calls take several times as long
        else:
            warm_memory(least)

    def take_turns() -> None:
        for peer in peers:
            taken = rounds[peer.name]
            if (len(taken) < peer.min_rounds or sum(taken) < BUDGET) and not is_far_behind(peer):
                prepare(taken, partial(_turn, peer))
                taken.append(_turn(peer))
        prepare([trial], partial(seconds, contest.ours))

    own = rounds["ewfast"]
    warm_memory(math.inf)
    trial = own[0] if own else seconds(contest.ours)
    if trial < BUDGET / 10:  # a short call's first trial is mostly cache misses
        trial = seconds(contest.ours)
    if trial > BUDGET / MIN_ROUNDS and not own:  # and a long call's is as good as a round
        own.append(trial)
        take_turns()
    else:
        prepare([trial], partial(seconds, contest.ours))
    is_judged = contest.seconds or contest.steadily or any(peer.target for peer in peers)
    wanted = min(contest.max_rounds, max(MIN_ROUNDS if is_judged else 1, round(BUDGET / trial)))
    if wanted > len(own):
        options = {"rounds": wanted - len(own), "iterations": repeats(trial)}
        benchmark.pedantic(contest.ours, teardown=take_turns, **options)
        own += benchmark.stats["data"]
    timings = [Timing("ewfast", median(own), own)]
    for peer in peers:
        taken = rounds[peer.name]
        scaled = median(taken) * peer.scale
        timings.append(Timing(peer.name, scaled, taken, peer.sample, peer.divisor, peer.is_rival))
    return timings


def judge(
    contest: Contest, timings: Mapping[str, Timing], facts: Sequence[Fact]
) -> Iterator[Verdict]:
    """A verdict for each distinct target, against the fastest of the peers that have it."""
    ours = timings["ewfast"].seconds
    copy_ratio = ours / timings["copy"].seconds if contest.copy else None
    copies = AtMost(contest.copies)
    floor = copies.margin(copy_ratio) if copy_ratio else 0
    if contest.steadily:
        for against, chance in ("copy", 0.5), ("copy, upper quartiles", 0.75):
            ratio = copies.ratio(
                *(np.quantile(timings[x].rounds, chance) for x in ("ewfast", "copy"))
            )
            shown = copies.show(ratio), str(copies)
            yield Verdict(against, *shown, ratio, copies.margin(ratio), timings["copy"])
    for target in dict.fromkeys(peer.target for peer in contest.peers if peer.target):
        rivals = (timings[peer.name] for peer in contest.peers if peer.target == target)
        best = min(rivals, key=lambda timing: timing.seconds)
        ratio = target.ratio(ours, best.seconds)
        margin = target.margin(ratio)
        wanted = f"{target}, or {copies} copy" if copy_ratio else str(target)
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
    facts, earlier = verify(contest)
    share_of_others = load.watch()
    timings = race(contest, benchmark, earlier)
    busy = share_of_others() > BUSY
    verdicts = list(judge(contest, {timing.name: timing for timing in timings}, facts))
    status = "met" if all(verdict.met for verdict in verdicts) else "missed"
    notes = [f"{name} is left out: {why}." for name, why in contest.left_out.items()]
    notes += [contest.note] if contest.note else []
    versions = {peer.library: _version(peer) for peer in contest.peers if peer.library != "rival"}
    return Result(
        row, status if verdicts else "measured", timings, verdicts, facts, notes, versions, busy
    )


def _version(peer: Peer) -> str:
    if isinstance(peer.call, RemoteCall):
        return peer.call.ask("version", peer.library)
    return ew.__version__ if peer.library == "ewfast" else version(peer.library)


def amount(value: float, unit: str = "") -> str:
    return f"{value:,.0f} {unit}".strip() if abs(value) >= 1000 else f"{value:.4g} {unit}".strip()


def duration(time_taken: float) -> str:
    unit, size = (
        ("s", 1) if time_taken >= 1 else ("ms", 1e-3) if time_taken >= 1e-3 else ("µs", 1e-6)
    )
    return amount(float(f"{time_taken / size:.3g}"), unit)
