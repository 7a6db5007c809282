"""The frequencies that times may have, where the user states none and periods may be absent.

A pattern, such as every other day or never on Sundays, counts only if it is hardly chance.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from .frequency import DAY, MONDAY, Frequency

_RARE, _VERY_RARE = math.log(0.05), math.log(0.001)
_WORKING_WEEKS = np.arange(7) < 5, np.arange(7) < 6
_ROUND_DURATIONS = [np.timedelta64(minutes, "m") for minutes in (60, 30, 15, 5, 1)]


def candidates(times: np.ndarray, wall: np.ndarray, sparse: bool) -> Iterator[Frequency]:
    """From the fewest periods to the most. `times` rise, and the local clock shows them as `wall`.

    With `sparse`, most periods may be absent, so even spacing can be chance too.
    """
    for frequency in _steps(times, wall, sparse):
        if (is_open := _open_steps(frequency, wall)) is not None:
            yield frequency._replace(open=is_open)
        yield frequency


def _steps(times: np.ndarray, wall: np.ndarray, sparse: bool) -> Iterator[Frequency]:
    gaps = np.diff(times)
    if times.dtype.kind == "f":
        span = times[-1] - times[0]
        yield Frequency("fixed", span / np.rint(gaps / gaps.min()).sum())
        return
    if times.dtype.kind in "iu":
        yield Frequency("fixed", _common_step(gaps, [1], sparse and len(gaps) < 2))
        return
    if times.dtype.kind == "M":
        days = np.diff(wall.astype("M8[D]"))
        is_slow = days.sum() >= 28 * (len(days) - 1) * DAY
        if is_slow and (months := np.diff(wall.astype("M8[M]"))).all():
            yield Frequency("month", _common_step(months, [12, 6, 3, 1], False))
        elif days.min() >= 13 * DAY and len(days) > 3:
            yield Frequency("half month", 1)
        if days.all():
            yield Frequency("fixed", _common_step(days, [7, 1], sparse) * DAY)
    tick = np.ones((), gaps.dtype)[()]
    usual = [int(x / tick) for x in (7 * DAY, DAY, *_ROUND_DURATIONS) if x >= tick]
    step = max(_common_step(x, usual, False) for x in (gaps, np.diff(wall)))
    yield Frequency("fixed", step * tick)


def _common_step(gaps: np.ndarray, usual: Sequence[int], doubted: bool) -> int:
    """The greatest common divisor or, if it could be chance, the `usual` step that divides it."""
    gaps = gaps.astype(np.int64)
    is_even = (gaps == gaps[0]).all()
    step = int(gaps[0] if is_even else np.gcd.reduce(gaps))
    if not step or (is_even and not doubted):
        return step
    plain = next((each for each in usual if step % each == 0), step)
    return step if len(gaps) * math.log(plain / step) < _VERY_RARE else plain


def _cycle_of(frequency: Frequency) -> int:
    """The steps after which closed ones come round again, or 0.

    That is a week or a year. Numbers may be codes with a year in front, such as 202053 or 20204.
    """
    step = frequency.step
    if frequency.is_number:
        return 100 * (step == 1)
    if frequency.is_duration:
        return int(7 * DAY / step) if step >= np.timedelta64(1, "s") and not DAY % step else 0
    return 12 // step if frequency.unit == "month" and 12 % step == 0 else 0


def _open_steps(frequency: Frequency, wall: np.ndarray) -> np.ndarray | None:
    """Which steps of the cycle are periods, if some clearly are not: nights, Sundays, winters."""
    cycle, kind = _cycle_of(frequency), wall.dtype.kind
    if cycle < 2 or kind not in "Mi" or (kind == "i" and not 19_000 < wall[0] < 210_000):
        return None
    steps = frequency.numbered(wall) + frequency.phase(wall[0])
    if steps[-1] - steps[0] < len(steps):
        return None
    if not frequency.is_duration:
        is_open = _seen(steps, cycle if kind == "M" or wall[0] > 10**5 else 10)
    else:
        per_day = cycle // 7
        days, rank = np.unique((wall - MONDAY) // DAY, return_inverse=True)
        hours = _seen(rank * per_day + steps % per_day, per_day)
        # A stray time must not become a period of every day.
        if n_regular(steps % per_day) < hours.sum():
            hours[:] = True
        is_open = np.outer(_seen(days, 7), hours).ravel()
    return None if is_open.all() else is_open


def _seen(steps: np.ndarray, cycle: int) -> np.ndarray:
    """The places in a cycle that are not always passed over; or all, if that could be chance."""
    span, count = int(steps[-1] - steps[0]) + 1, len(steps)
    spanned = span // cycle + ((np.arange(cycle) - steps[0]) % cycle < span % cycle)
    seen = (np.bincount(steps % cycle, minlength=cycle) > 0) | (spanned == 0)
    weeks = [week for week in _WORKING_WEEKS if cycle == 7 and (week >= seen).all()]
    for is_open in seen, *weeks:
        # The chance that `count` steps drawn from the span are all open, times the patterns like it
        chance = _log_choose(spanned[is_open].sum(), count) - _log_choose(span, count)
        if not any((is_open == week).all() for week in weeks):
            chance += _log_choose(cycle, is_open.sum())
        if chance < _RARE:
            return is_open
    return np.ones(cycle, bool)


def _log_choose(n: Any, k: Any) -> float:
    return math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1) if k <= n else math.inf


def n_regular(places: np.ndarray) -> int:
    """How many of these places in a cycle have more than the odd row."""
    counts = np.unique(places, return_counts=True)[1]
    return int((4 * counts > counts.max()).sum())


def is_dense(places: np.ndarray) -> bool:
    """Whether one period is among the commonest gaps, as it is if periods are absent by chance."""
    gaps, counts = np.unique(np.diff(places), return_counts=True)
    return bool(gaps[0] == 1 and 2 * counts[0] >= counts.max())


def rough(times: np.ndarray) -> Frequency | None:
    """For times such as each month's last trading day: gaps that are near whole numbers of one."""
    gaps = np.diff(times)
    single = gaps[abs(gaps / np.sort(gaps)[(len(gaps) - 1) // 2] - 1) < 0.4]
    if gaps.dtype.kind == "m":
        single = single.astype(np.result_type(gaps, "m8[s]"))
    frequency = Frequency("about", single.mean())
    return frequency if keeps_to(frequency, times).all() else None


def keeps_to(frequency: Frequency, times: np.ndarray) -> np.ndarray:
    """Whether each time is roughly a whole number of steps after the one before."""
    steps = np.diff(times) / frequency.step
    return np.append(True, abs(steps - np.rint(steps).clip(1)) < 0.3)
