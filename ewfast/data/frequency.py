"""The length of a calendar's period, and the dates that it leads to."""

import datetime
import numbers
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import lru_cache, partial
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

from .clock import as_temporal

DAY = np.timedelta64(1, "D")
YEAR = np.timedelta64(31_556_952, "s")  # 365.2425 days
MONDAY = np.datetime64("1970-01-05")
# The spellings of pandas, then those of Polars.
_MONTHS = {
    **dict.fromkeys(["M", "MS", "ME", "BMS", "BME", "mo"], 1),
    **dict.fromkeys(["Q", "QS", "QE", "BQS", "BQE", "q"], 3),
    **dict.fromkeys(["Y", "YS", "YE", "BYS", "BYE", "y"], 12),
}
_DURATIONS = {"W": "W", "D": "D", "H": "h", "min": "m", "w": "W", "d": "D"}
_DURATIONS |= {code: code for code in ("h", "m", "s", "ms", "us", "ns")}

Reading = Callable[[np.ndarray], np.ndarray]  # from the numbers of periods to their times


class Frequency(NamedTuple):
    """A `step` of some `unit`. Its phase, such as the day of the month, is that of the data.

    ==============  ==========================================================================
    fixed           a number or a duration; whole days are those of the local clock
    elapsed         a duration that takes no notice of the clock, as in "24h"
    month           so many months; a "business month" begins or ends on a weekday
    half month      twice a month
    business day    so many days from Monday to Friday
    offset          any other offset of pandas, which then does the arithmetic
    about           a duration or a number that times keep to only roughly, so it dates nothing
    ==============  ==========================================================================
    """

    unit: str
    step: Any
    open: np.ndarray | None = None  # which steps of a week or a year are periods, if not all

    @classmethod
    def read(cls, freq: Any) -> "Frequency":
        if hasattr(freq, "freqstr"):
            return cls.of_offset(freq)
        if isinstance(freq, str):
            if named := _named(freq):
                return named
            with suppress(ImportError, ValueError):
                offset = import_module("pandas.tseries.frequencies").to_offset(freq)
                if offset.n > 0:
                    return cls.of_offset(offset)
        elif (step := as_temporal(freq)) is not None:
            if step.ndim == 0 and step.dtype.kind == "m" and step.astype(np.int64) > 0:
                if np.datetime_data(step.dtype)[0] in "YM":
                    return cls("month", int(step.astype("m8[M]").astype(int)))
                return cls("fixed", step[()])
        elif isinstance(freq, numbers.Real) and 0 < float(freq) < np.inf:
            return cls("fixed", freq)
        raise ValueError(
            "freq must be a positive number or duration, or a name such as 'D', 'B', 'W', 'MS', "
            f"'15min' or '1mo', not {freq!r}"
        )

    @classmethod
    def of_offset(cls, offset: Any) -> "Frequency":
        return _named(offset.freqstr) or cls("offset", offset)

    @property
    def is_number(self) -> bool:
        return self.unit in ("fixed", "about") and not isinstance(self.step, np.timedelta64)

    @property
    def is_duration(self) -> bool:
        return isinstance(self.step, np.timedelta64)

    def suits(self, times: np.ndarray) -> bool:
        return times.dtype.kind in ("iuf" if self.is_number else "mM" if self.is_duration else "M")

    @property
    def follows_wall_clock(self) -> tuple[bool, ...]:
        """Whether it can count by the local clock, and by UTC: the likelier answer first."""
        if not self.is_duration or self.open is not None:
            return (True,)
        in_days = self.unit == "fixed" and not self.step % DAY
        return in_days, not in_days

    def numbered(self, times: np.ndarray) -> np.ndarray:
        """The periods from the first time to each, rounded. Times rise."""
        steps = self._steps_to(times)
        if self.open is None:
            return steps
        cycles, within = np.divmod(steps + self.phase(times[0]), len(self.open))
        counted = cycles * self.open.sum() + (self.open.cumsum() - self.open)[within]
        return counted - counted[0]

    def phase(self, time: Any) -> int:
        """The number of the step that holds this time, from a January, a Monday or 0."""
        if self.is_number:
            return int(time // self.step)
        if self.is_duration:
            return int((time - MONDAY) // self.step)
        return int(time.astype("M8[M]").astype(np.int64) // self.step)

    def _steps_to(self, times: np.ndarray) -> np.ndarray:
        if self.unit == "about":
            return np.append(0, np.rint(np.diff(times) / self.step)).cumsum().astype(np.int64)
        if self.unit in ("fixed", "elapsed"):
            return np.rint((times - times[0]) / self.step).astype(np.int64)
        if self.unit == "offset":
            periods = import_module("pandas").date_range(times[0], times[-1], freq=self.step)
            return periods.to_numpy().searchsorted(times)
        days, months = times.astype("M8[D]"), times.astype("M8[M]")
        if self.unit == "business day":
            return np.busday_count(days[0], days) // self.step
        steps = (months - months[0]).astype(np.int64)
        if self.unit == "half month":
            steps = 2 * steps + (days - months > (days - months).min())
        return (steps - steps[0]) // self.step

    def readings(self, times: np.ndarray) -> Iterator[Reading]:
        """The calendars from `times[0]` on that this frequency can stand for."""
        for reading in self._readings(times):
            yield reading if self.open is None else partial(self._when_open, reading, times[0])

    def _when_open(self, reading: Reading, first: Any, periods: np.ndarray) -> np.ndarray:
        assert self.open is not None
        places, phase = np.flatnonzero(self.open), self.phase(first) % len(self.open)
        cycles, within = np.divmod(periods + places.searchsorted(phase), len(places))
        return reading(cycles * len(self.open) + places[within] - phase)

    def _readings(self, times: np.ndarray) -> Iterator[Reading]:
        first, step = times[0], self.step
        if self.unit == "offset":
            dates = partial(import_module("pandas").date_range, first, freq=step)
            yield lambda k: dates(periods=k.max() + 1).to_numpy()[k]
        elif self.unit in ("fixed", "elapsed"):
            yield lambda k: first + k * step
        if self.unit in ("offset", "about") or times.dtype.kind != "M":
            return
        days = times.astype("M8[D]")
        clock = (times - days).min()  # a time that the clocks skipped is late
        if self.unit == "business day":
            yield lambda k: np.busday_offset(days[0], k * step, "forward") + clock
        elif self.is_duration:
            if not step % DAY and days[0] + clock != first:
                yield lambda k: days[0] + clock + k * step
        else:
            for rule in self._days_in_months(days):
                yield lambda k, rule=rule: rule(k * step) + clock  # type: ignore[misc]

    def _days_in_months(self, days: np.ndarray) -> list[Reading]:
        month, into = days[0].astype("M8[M]"), days - days.astype("M8[M]")

        def on(day: Any, k: np.ndarray) -> np.ndarray:
            """So many days into the months `k` after the first, or else their last days."""
            months = month + k.astype("m8[M]")
            return np.minimum(months + day, months + np.timedelta64(1, "M") - DAY)

        if self.unit == "half month":
            both = np.array([into.min(), into.max() if into.max() < 27 * DAY else 30 * DAY])
            late = int(into[0] > into.min())
            return [lambda k: on(both[(k + late) % 2], (k + late) // 2)]
        plain: list[Reading] = [partial(on, day) for day in (30 * DAY, into[0], into.max())]
        weekdays: list[Reading] = [
            lambda k: np.busday_offset(on(30 * DAY, k), 0, "backward"),
            lambda k: np.busday_offset(on(0 * DAY, k), 0, "forward"),
        ]
        return weekdays + plain if self.unit == "business month" else plain + weekdays

    def seasons(self) -> dict[str, float]:
        """The periods in a day, a week and a year, where those hold at least two."""
        if self.is_number:
            return {}
        if self.unit == "offset":
            found = self._counted_seasons()
        elif self.unit == "business day":
            found = {"week": 5 / self.step, "year": 5 / 7 * (YEAR / DAY) / self.step}
        elif self.is_duration:
            spans = {"day": DAY, "week": 7 * DAY, "year": YEAR}
            found = {name: span / self.step for name, span in spans.items()}
        else:
            found = {"year": (24 if self.unit == "half month" else 12) / self.step}
        if self.open is not None:
            found = {name: steps * self.open.mean() for name, steps in found.items()}
            if found.get("day", 0) > 1:  # of those days that are open
                found["day"] = self.open.reshape(7, -1).sum(axis=1).max()
        near = {name: round(x) if abs(x - round(x)) < 0.02 else x for name, x in found.items()}
        return {name: float(steps) for name, steps in near.items() if steps >= 2}

    def _counted_seasons(self) -> dict[str, float]:
        pandas = import_module("pandas")
        times = pandas.date_range(MONDAY, periods=1201, freq=self.step, unit="s").to_numpy()
        found = {
            name: float(np.median(np.unique((times - MONDAY) // span, return_counts=True)[1]))
            for name, span in (("day", DAY), ("week", 7 * DAY))
        }
        return found | {"year": 1200 * (YEAR / (times[-1] - times[0]))}

    def record(self) -> list[Any]:
        """What a file can hold. An offset becomes its class's name and its arguments."""
        if self.unit != "offset":
            return list(self)
        offset, name = self.step, type(self.step).__name__
        if getattr(import_module("pandas").offsets, name, None) is not type(offset):
            raise TypeError(f"cannot save the frequency {offset!r}, which is not one of pandas")
        arguments = {"n": offset.n, "normalize": offset.normalize} | offset.kwds
        arguments.pop("calendar", None)  # `weekmask` and `holidays` say the same
        return [self.unit, [name, {key: _plain(x) for key, x in arguments.items()}]]

    @classmethod
    def restored(cls, record: list[Any]) -> "Frequency":
        if record[0] != "offset":
            return cls(*record)
        (name, arguments), offsets = record[1], import_module("pandas").offsets
        if not issubclass(kind := getattr(offsets, name), offsets.BaseOffset):
            raise TypeError(f"{name} is not an offset")
        plain = {key: x.item() if isinstance(x, np.generic) else x for key, x in arguments.items()}
        return cls("offset", kind(**plain))


def _plain(argument: Any) -> Any:
    if isinstance(argument, tuple):
        is_days = argument and isinstance(argument[0], np.datetime64)
        return np.array(argument) if is_days else list(map(_plain, argument))
    if isinstance(argument, datetime.time):
        return f"{argument:%H:%M}"
    return np.timedelta64(argument, "us") if isinstance(argument, datetime.timedelta) else argument


@lru_cache
def _named(text: str) -> Frequency | None:
    if parts := re.fullmatch(r"([1-9]\d*)?([A-Za-z]+)(-[A-Z]{3})?", text):
        count, code = int(parts[1] or 1), parts[2]
        if code in _MONTHS:
            return Frequency("business month" if code[0] == "B" else "month", count * _MONTHS[code])
        if code in _DURATIONS:
            step = np.timedelta64(count, _DURATIONS[code])  # type: ignore[call-overload]
            return Frequency("fixed" if _DURATIONS[code] in "WD" else "elapsed", step)
        if code == "B":
            return Frequency("business day", count)
    return None
