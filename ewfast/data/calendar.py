"""The times of a panel's steps, and of the steps that follow."""

import datetime
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, fields, replace
from importlib import import_module
from typing import Any

import narwhals as nw
import numpy as np

from ..support import checks
from ..support.errors import InputError
from . import tables
from .clock import as_temporal
from .dates import Dates, are_numeral_dates, is_date, parse_dates
from .frequency import DAY, Frequency

MOST_PERIODS = 10**8


@dataclass(frozen=True, eq=False)
class Calendar:
    """Times in NumPy, with what it takes to give them back as they came."""

    times: np.ndarray  # numbers, durations or dates; in UTC if there is a zone
    name: Hashable
    library: str
    zone: str | None = None
    period: str | None = None  # `times` are the ordinals of pandas periods of this frequency
    frequency: Frequency | None = None  # if the user stated it

    @classmethod
    def of_column(cls, column: tables.Column, name: Hashable, library: str) -> "Calendar":
        """The times of a column, in its order. Text is read as dates."""
        native, what = column.to_native(), f"the time column {name!r}"
        if column.null_count():
            raise ValueError(f"{what} is empty in row {column.is_null().arg_true()[0]}")
        if str(getattr(native, "dtype", "")).startswith("period"):
            periods = native.array
            step = Frequency("fixed", periods.freq.n)
            return cls(periods.asi8, name, library, None, periods.freqstr, step)
        if tables.is_temporal(column):
            times, zone = tables.instants(column)
            return cls(times, name, library, zone)
        if column.dtype.is_numeric():
            times = tables.numbers(column, what)
            if times.dtype.kind == "f":
                checks.require(np.isfinite(times), times, what, "finite")
            return cls(times, name, library)
        codes, distinct = tables.factorized(column)
        dates = read_dates(list(distinct), what)
        return cls(dates.times[codes], name, library, dates.zone)

    def __len__(self) -> int:
        return len(self.times)

    def at(self, times: np.ndarray) -> "Calendar":
        return replace(self, times=times)

    def column(self) -> tables.Column:
        if self.period:
            index = import_module("pandas").PeriodIndex.from_ordinals(self.times, freq=self.period)
            return nw.from_native(index.to_series(), series_only=True)
        column = tables.new_column(self.times, self.library)
        if self.zone:
            column = column.dt.replace_time_zone("UTC").dt.convert_time_zone(self.zone)
        return column

    def show(self, position: int) -> str:
        one = self.at(self.times[[position]]).column().to_list()[0]
        return str(one).removesuffix(" 00:00:00")

    def read(self, values: Any, name: str) -> np.ndarray:
        """Times that the user gives, as this calendar holds them. Naive ones are in its zone."""
        given = tables.column_of(values)
        if given is not None and len(given):
            values = given.to_list() if self.period or self.zone else tables.any_values(given)
        array = np.asarray(values)
        items = array.ravel()
        if self.period:
            return import_module("pandas").PeriodIndex(items, freq=self.period).asi8
        if self.times.dtype.kind not in "mM":
            return checks.real_array(array, name)
        times, zone, _ = read_dates(items.tolist() if items.dtype.kind == "U" else items, name)
        if self.zone and not (zone or getattr(items[0], "tzinfo", None)):
            times = self._from_wall(times)
        return times.reshape(array.shape)

    def _rezoned(self, times: np.ndarray, source: Any, target: Any) -> np.ndarray:
        column = tables.new_column(times.astype(self.times.dtype), self.library)
        moved = column.dt.replace_time_zone(source).dt.convert_time_zone(target)
        return moved.dt.replace_time_zone(None).to_numpy()

    def _from_wall(self, times: np.ndarray) -> np.ndarray:
        return self._rezoned(times, self.zone, "UTC")

    def _laid_out(self, frequency: Frequency, extra: int, gaps: bool) -> tuple[np.ndarray, Any]:
        """Every period and `extra` more, and each time's place; or no periods, and a misfit."""
        local = self.zone and frequency.follows_wall_clock
        times = self._rezoned(self.times, "UTC", self.zone) if local else self.times
        places, fitting = frequency.numbered(times), 0
        if not gaps and places[-1] != len(times) - 1:
            return times[:0], 0
        if places[-1] >= MOST_PERIODS:
            raise InputError(
                f"freq gives {places[-1] + 1:,} periods from {self.show(0)} to {self.show(-1)}, "
                f"and the limit is {MOST_PERIODS:,}; use a longer one, or {{absent:irregular}}"
            )
        for periods in frequency.readings(times, places[-1] + 1 + extra):
            if times.dtype.kind == "f":
                fits = abs(periods[places] - times) < 1e-3 * frequency.step
            else:
                fits = periods[places] == times
            fits[1:] &= places[1:] > places[:-1]
            if fits.all():
                periods[places] = times
                same = periods.astype(times.dtype)
                periods = same if (same == periods).all() else periods
                return self._from_wall(periods) if local else periods, places
            fitting = max(fitting, int(fits.argmin()))
        return times[:0], fitting

    def filled(self) -> tuple["Calendar", np.ndarray]:
        """With every period of the stated frequency, and the place of each of these times in it."""
        if self.frequency is None or not len(self):
            return self, np.arange(len(self))
        times, places = self._laid_out(self.frequency, 0, True)
        if not len(times):
            raise ValueError(
                f"the time {self.show(places)} is not a whole number of periods after "
                f"{self.show(0)}; check freq, or round the times"
            )
        return self.at(times), places

    def extended(self, extra: int) -> "Calendar | None":
        """With `extra` more periods, if a frequency is stated or the times show one."""
        for frequency in self._frequencies():
            times, _ = self._laid_out(frequency, extra, frequency is self.frequency)
            if len(times):
                return self.at(np.concatenate([self.times, times[len(times) - extra :]]))
        return None

    def _frequencies(self) -> Iterator[Frequency]:
        if self.frequency and len(self):
            yield self.frequency
        elif len(self) > 1 and self.times[1] > self.times[0]:
            step = self.times[1] - self.times[0]
            if self.times.dtype.kind == "M":
                days = round(step / DAY)
                if days >= 26:
                    yield Frequency("month", round(days / 30.44))
                if days and self.zone:  # the clocks may have changed between the first two
                    yield Frequency("fixed", days * DAY)
            yield Frequency("fixed", step)
            if self.times.dtype.kind == "M":
                yield Frequency("business day", 1)

    def followed_by(self, chunk: "Calendar") -> "Calendar":
        """These times and those of a stream's next chunk, which must all be later."""
        kinds = [
            (x.times.dtype.kind in "iuf" or x.times.dtype.kind, x.period) for x in (self, chunk)
        ]
        if kinds[0] != kinds[1] or bool(self.zone) != bool(chunk.zone):
            raise ValueError(
                f"y has times such as {chunk.show(0)}, and the stream has {self.show(-1)}; use "
                "one kind"
            )
        if chunk.times[0] <= self.times[-1]:
            raise ValueError(
                f"y starts at {chunk.show(0)}, but the stream has already consumed the times up "
                f"to {self.show(-1)}; pass only later rows"
            )
        times = np.concatenate([self.times, chunk.times])
        return replace(chunk, times=times, frequency=chunk.frequency or self.frequency)

    def __ewfast_save__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @classmethod
    def __ewfast_load__(cls, record: dict[str, Any]) -> "Calendar":
        frequency = record.pop("frequency")
        return cls(**record, frequency=frequency and Frequency(*frequency))


def is_time(item: Any) -> bool:
    """Whether this is a date, also as text, or a pandas period, where no dtype says so."""
    if isinstance(item, str):
        return is_date(item) or are_numeral_dates([item])
    return isinstance(item, datetime.date) or type(item).__name__ == "Period"


def holds_times(column: tables.Column) -> bool:
    if tables.is_temporal(column):
        return True
    return not column.dtype.is_numeric() and any(map(is_time, column.head(1).to_list()))


def read_dates(items: Any, name: str) -> Dates:
    """Date objects or text as datetime64. Only text brings a zone."""
    if all(isinstance(item, str) for item in items):
        return parse_dates(items, name)
    if (times := as_temporal(items)) is None:
        odd = next(x for x in items if not isinstance(x, str))
        raise TypeError(f"{name} must hold dates, or text such as '2024-01-31', not {odd!r}")
    # The frame libraries hold days, or fractions of a second.
    unit = np.datetime_data(times.dtype)[0]
    held = "D" if unit in "YMW" else "us" if unit in ("h", "m", "s") else unit
    return Dates(times.astype(f"{times.dtype.kind}8[{held}]", copy=False))
