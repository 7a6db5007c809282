"""ewfast beside other libraries, whatever the targets: what a report leads with."""

from collections.abc import Sequence
from typing import NamedTuple

from ..headlines import HEADLINES
from .measure import Result, Timing


class Ratio(NamedTuple):
    """Above 1, ewfast is ahead."""

    job: str
    rival: Timing
    value: float

    def __str__(self) -> str:
        factor = max(self.value, 1 / self.value)
        shown = f"{factor:,.0f}" if factor >= 10 else f"{factor:.1f}" if factor >= 1.1 else None
        return f"{shown or f'{factor:.2f}'}× {'as fast' if self.value >= 1 else 'as slow'}"


def _speeds(result: Result, job: str) -> list[Ratio]:
    """Against the fastest rival, and any other that has a target of its own."""
    rivals = sorted((x for x in result.timings if x.is_rival), key=lambda x: x.seconds)
    judged = {verdict.against for verdict in result.verdicts}
    shown = rivals[:1] + [x for x in rivals[1:] if x.name in judged]
    return [Ratio(job, x, x.seconds / result.timings[0].seconds) for x in shown]


def headlines(results: Sequence[Result]) -> list[Ratio]:
    """If a run has none of the usual rows, its own first ones stand in."""
    by_row = {result.row: result for result in results}
    jobs = {row: job for row, job in HEADLINES.items() if row in by_row}
    jobs = jobs or {row: row for row in list(by_row)[: len(HEADLINES)]}
    return [ratio for row, job in jobs.items() for ratio in _speeds(by_row[row], job)]


def slower(results: Sequence[Result]) -> list[Ratio]:
    """Every row in which some rival is ahead, the worst first."""
    best = (ratio for result in results for ratio in _speeds(result, result.row)[:1])
    return sorted((ratio for ratio in best if ratio.value < 1), key=lambda ratio: ratio.value)


def accuracies(results: Sequence[Result]) -> list[Ratio]:
    """A rival's loss over ours, where a row has the same figure `of` both."""
    found = []
    for result in results:
        losses = {(fact.name, fact.of): fact.value for fact in result.facts if fact.of}
        timings = {timing.name: timing for timing in result.timings}
        found += [
            Ratio(f"{result.row}: {name}", timings[of], loss / losses[name, "ewfast"])
            for (name, of), loss in losses.items()
            if of != "ewfast"
        ]
    return found
