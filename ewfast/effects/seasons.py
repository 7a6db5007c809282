"""A season as sines and cosines of its phase, so that its period may be any number of steps."""

import numbers
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..data import Batch
from ..data.form import load_seasons
from ..support import checks
from ..support.errors import InputError

if TYPE_CHECKING:
    from ..data.calendar import Calendar

WORDS = "day", "week", "year"
LONGEST_FULL = 12  # steps. Up to here a season may take any shape; a longer one is smooth.
LONGEST = 10**8
MOST_HARMONICS = 100


class Season(NamedTuple):
    name: str  # "day", "week" or "year" if it is one of these
    period: float  # in steps; closed days and hours are none
    by_clock: bool  # its phase is read off the date, as years differ in their steps
    given: float  # the period as the user gave it, if that was a number
    harmonics: tuple[int, ...]  # each has a cosine and, below half the period, a sine

    @property
    def waves(self) -> list[tuple[int, str]]:
        """The harmonic and the function of each column."""
        return [
            (harmonic, function)
            for harmonic in self.harmonics
            for function in ("cos", "sin")[: 1 if 2 * harmonic == self.period else 2]
        ]

    def columns(self, phases: np.ndarray) -> np.ndarray:
        """At phases from 0 to 1."""
        waves = [getattr(np, name)(2 * np.pi * harmonic * phases) for harmonic, name in self.waves]
        return np.reshape(waves, (len(waves), len(phases))).T


def listed(period: Any) -> dict[str | float, int | None]:
    """The periods that an argument names, checked, each with its harmonics if those are given."""
    if isinstance(period, Mapping):
        counts = dict(period)
    elif period is None or isinstance(period, str) or not np.iterable(period):
        period = period[()] if isinstance(period, np.ndarray) else period
        counts = {1 if period is None else period: None}
    else:
        counts = dict.fromkeys(period)
    for one, count in counts.items():
        is_number = isinstance(one, numbers.Real) and not isinstance(one, bool)
        if not (one in WORDS or (is_number and (one == 1 or 2 <= one <= LONGEST))):
            raise InputError(
                "{period} must be at least 1, which is no season: 2 steps or more, and at most "
                "{longest:,}, or 'day', 'week' or 'year'; not {given!r}",
                longest=LONGEST,
                given=one,
            )
        if count is not None:
            checks.whole(count, "the number of harmonics", 1, MOST_HARMONICS)
    return {np.asarray(one).item(): count for one, count in counts.items() if one != 1}


def origin_of(batch: Batch) -> "Calendar | None":
    """The batch's first time, with the rules of its calendar. Seasons count from there."""
    batch.refuse_ties()
    if not batch.calendar:
        batch.refuse_skips()
        return None
    calendar = load_seasons().with_frequency(batch.calendar)
    return calendar.at(calendar.times[:1].copy())


def read_seasons(
    period: Any, origin: "Calendar | None", besides: Sequence[int] = ()
) -> tuple[Season, ...]:
    """From the shortest to the longest. No harmonic is in two, or in a period of `besides`."""
    usual = load_seasons().usual_seasons(origin) if origin else {}
    named = {_named(one, usual, origin): (one, count) for one, count in listed(period).items()}
    seasons: list[Season] = []
    for name, steps in sorted(named, key=lambda pair: pair[1]):
        taken = [h / season.period for season in seasons for h in season.harmonics]
        taken += [h / other for other in besides for h in range(1, other // 2 + 1)]
        given, count = named[name, steps]
        count = count or _usual_harmonics(name, steps, seasons)
        harmonics = tuple(
            h
            for h in range(1, min(count, int(steps // 2)) + 1)
            if not np.isclose(h / steps, taken, rtol=1e-9, atol=0).any()
        )
        by_clock = name == "year" and (steps > 24 or steps % 1 > 0)
        by_clock |= name == "day" and usual.get("week", 0) % steps > 0  # some days are short
        given = steps if isinstance(given, str) else float(given)
        seasons.append(Season(name, steps, by_clock, given, harmonics))
    return tuple(seasons)


def _named(period: Any, usual: dict[str, float], origin: "Calendar | None") -> tuple[str, float]:
    """A season's name and steps. On weekdays, 5 and 7 both mean the week, which has 5."""
    if isinstance(period, str):
        if period in usual:
            return period, usual[period]
        reason = f"its steps have only {list(usual)}" if usual else "its times show no seasons"
        raise InputError(
            "y has no season {name!r}, as {reason}; give {period} as a number of steps",
            name=period,
            reason=reason if origin else "it has no dates",
        )
    always_open = {}
    if origin and origin.frequency and usual:
        always_open = origin.frequency._replace(open=None).seasons()
        if usual.get("week") == 5 and origin.frequency.open is None:
            always_open = {"week": 7, "year": 365.25}
    for name, steps in (*usual.items(), *always_open.items()):
        slack = max(steps / 365, 0.5 * (steps > 24)) if name == "year" else 0
        if name in usual and abs(period - steps) <= slack:
            return name, usual[name]
    return f"season_{period:g}", float(period)


def _usual_harmonics(name: str, period: float, shorter: list[Season]) -> int:
    if period <= LONGEST_FULL:
        return LONGEST_FULL
    if name == "year" or period % 1:
        return 6
    for season in shorter:  # a week of hours needs those near the day's, for a weekend's own shape
        if period % season.period == 0 and period <= LONGEST_FULL * season.period:
            return max(2 * int(period / season.period) - 1, 8)
    return 8


def step_numbers(season: Season, origin: "Calendar", calendar: "Calendar") -> np.ndarray:
    """The steps from the origin to each time."""
    if not origin.is_like(calendar):
        raise ValueError(
            f"y has times such as {calendar.show(0)}, and the fit has {origin.show(0)}; use one "
            "kind, so that the seasons can be placed"
        )
    both = origin.at(np.append(origin.times, calendar.times))
    return load_seasons().numbers(both, [] if season.by_clock else [season.period])[1:]


def phases(
    season: Season, origin: "Calendar | None", calendar: "Calendar | None", steps: np.ndarray
) -> np.ndarray:
    """The share of the season that has passed at these times, which are `steps` from the origin."""
    if not (season.by_clock and origin):
        return steps % season.period / season.period
    if calendar:
        return load_seasons().place_in(origin.at(calendar.times), season.name)
    return (load_seasons().place_in(origin, season.name) + steps / season.period) % 1
