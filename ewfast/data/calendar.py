"""The times of a panel's steps, and of the steps that follow."""

from collections.abc import Hashable, Iterator
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from functools import cached_property
from importlib import import_module
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np

from ..support import checks
from ..support.errors import InputError
from . import numbering, spacing, tables, zones
from .clock import as_temporal
from .dates import parse_dates
from .frequency import Frequency, Reading
from .offsets import Dates

MOST_PERIODS = 10**8
_SHORTEST_SPARSE = np.timedelta64(15, "m")  # below this, sparse times are the stamps of events


class Layout(NamedTuple):
    """A calendar's times among all the periods of a frequency."""

    places: np.ndarray  # each time's period, from 0
    reading: Reading | None  # the times of any periods, unless the frequency is rough
    misfit: int | None = None  # the first time that is not a period

    @property
    def has_gaps(self) -> bool:
        return bool(self.places[-1] >= len(self.places))


@dataclass(frozen=True, eq=False)
class Calendar:
    """Times in NumPy, with what it takes to give them back as they came."""

    times: np.ndarray  # numbers, durations or dates; in UTC if there is a zone
    name: Hashable
    library: str
    zone: str | None = None
    period: str | None = None  # `times` are the ordinals of pandas periods of this frequency
    frequency: Frequency | None = None
    inferred: bool = False  # the frequency was not stated, but found by `regular`

    @classmethod
    def of_column(cls, column: tables.Column, name: Hashable, library: str) -> "Calendar":
        """The times of a column, in its order. Text is read as dates."""
        if not isinstance(next(iter(column.head(1).to_list()), ""), str):
            column = tables.decoded(column)
        native, what = column.to_native(), f"the time column {name!r}"
        if column.null_count():
            raise ValueError(f"{what} is empty in row {column.is_null().arg_true()[0]}")
        if str(getattr(native, "dtype", "")).startswith("period"):
            periods = native.array
            step = Frequency("fixed", periods.freq.n)
            return cls(periods.asi8, name, library, None, periods.freqstr, step)
        if tables.is_temporal(column):
            times, zone = tables.instants(column)
            zone = zone if isinstance(zone, str | None) else zones.name_of(zone)
            return cls(times, name, library, zone)
        if column.dtype.is_numeric():
            times = tables.numbers(column, what)
            if times.dtype.kind == "f":
                checks.require(np.isfinite(times), times, what, "finite")
            return cls(times, name, library)
        codes, distinct = numbering.factorized(column)
        dates, zone = read_dates(list(distinct), what), None
        if len(found := {getattr(item, "tzinfo", None) for item in distinct}) == 1:
            zone = found.pop()
        return cls(dates.times[codes], name, library, zones.name_of(zone) if zone else dates.zone)

    @classmethod
    def of_rows(cls, native: Any, name: Hashable, library: str) -> "Calendar":
        """As `of_column`, and quicker, for a library's own column or index of distinct times."""
        if (texts := tables.as_texts(native)) is not None:
            dates = parse_dates(texts, f"the time column {name!r}")
            return cls(dates.times, name, library, dates.zone)
        dtype: Any = getattr(native, "dtype", None)
        kind = type(dtype).__name__
        if kind in ("Date", "Datetime") and not native.has_nulls():  # of Polars
            return cls(native.to_numpy(), name, library, getattr(dtype, "time_zone", None))
        if kind == "DatetimeTZDtype" and not native.hasnans:
            return cls(native.to_numpy(dtype.base), name, library, zones.name_of(dtype.tz))
        if tables.in_numpy(dtype, "iumM") and not native.hasnans:
            return cls(native.values, name, library)
        column: Any = tables.column_of(native)
        return cls.of_column(column, name, library)

    def __len__(self) -> int:
        return len(self.times)

    @property
    def rises(self) -> bool:
        """Whether each time is later than the one before."""
        return bool((self.times[1:] > self.times[:-1]).all())

    def at(self, times: np.ndarray) -> "Calendar":
        return replace(self, times=times)

    def column(self) -> tables.Column:
        if self.period:
            index = import_module("pandas").PeriodIndex.from_ordinals(self.times, freq=self.period)
            return nw.from_native(index.to_series(), series_only=True)
        if self.zone:
            return zones.zoned(self.times, self.zone, self.library)
        return tables.new_column(self.times, self.library)

    @cached_property
    def wall(self) -> np.ndarray:
        """The times as the local clock shows them. Periods, and numerals, are their first days."""
        if self.period:
            return self.column().to_native().dt.to_timestamp().to_numpy()
        if self.zone:
            return zones.to_wall(self.times, self.zone, self.library)
        form = self._numeral_form
        with suppress(InputError):
            if form:
                return parse_dates(list(map(str, self.times.tolist())), form=form).times
        return self.times

    @cached_property
    def _numeral_form(self) -> str | None:
        """For whole numbers that stand for dates: 20240131, 202401 or, as a 53 shows, 202053."""
        times, known = self.times, self.frequency
        if times.dtype.kind not in "iu" or not len(times) or (known and known.is_number):
            return None
        ends = times % 100
        if times.min() >= 19_00_01 and times.max() <= 20_99_53 and ends.min() > 0:
            is_weeks = known.is_duration if known else ends.max() == 53 and np.ptp(times) > 53
            return "%G%V" if is_weeks else "%Y%m" if ends.max() <= 12 else None
        return "%Y%m%d" if times.min() >= 19_00_01_01 and times.max() <= 20_99_12_31 else None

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
            times = self._from_wall(times.astype(np.result_type(times, self.times)))
        return times.reshape(array.shape)

    def _from_wall(self, wall: np.ndarray) -> np.ndarray:
        if self.zone:
            return zones.from_wall(wall, self.zone, self.library)
        if wall.dtype.kind == self.times.dtype.kind:
            return wall
        return np.array(
            [int(day.strftime(self._numeral_form)) for day in wall.astype("M8[D]").tolist()]
        )

    # Among all the periods of a frequency. Times must rise.

    def layout(self, frequency: Frequency) -> Layout:
        """By the first reading of the frequency that has all these times, or else the nearest."""
        misses = []
        for local in frequency.follows_wall_clock if self.zone else [not frequency.is_number]:
            times = self.wall if local and not self.period else self.times
            if not frequency.suits(times):
                raise InputError("{freq} does not suit times of type {kind}", kind=self.times.dtype)
            places = frequency.numbered(times)
            if frequency.unit == "about":
                fits = spacing.keeps_to(frequency, times)
                return Layout(places, None, None if fits.all() else int(fits.argmin()))
            for reading in frequency.readings(times):
                found = reading(places)
                fits = found == times
                if times.dtype.kind == "f":
                    fits = abs(found - times) < 1e-3 * frequency.step
                if times is not self.times:
                    reading = _composed(self._from_wall, reading)
                    fits = fits if fits.all() else fits | (reading(places) == self.times)
                fits[1:] &= places[1:] > places[:-1]
                if fits.all():
                    return Layout(places, reading)
                misses.append(int(fits.argmin()))
        return Layout(places, None, max(misses))

    def laid_out(self) -> Layout:
        """The layout under this calendar's own frequency, which every time must keep to."""
        assert self.frequency is not None
        layout = self.layout(self.frequency)
        if layout.misfit is not None:
            message = (
                "the time {when} is off the calendar that the earlier data showed; to state the "
                "calendar, give {freq} from the start"
                if self.inferred
                else "the time {when} is not a whole number of periods after {first}; check "
                "{freq}, or round the times"
            )
            raise InputError(message, when=self.show(layout.misfit), first=self.show(0))
        if layout.places[-1] >= MOST_PERIODS:
            raise InputError(
                f"{{freq}} gives {layout.places[-1] + 1:,} periods from {self.show(0)} to "
                f"{self.show(-1)}, and the limit is {MOST_PERIODS:,}; use a longer one, or "
                "{absent:irregular}"
            )
        return layout

    def _layouts(self, sparse: bool) -> Iterator[tuple[Frequency, Layout]]:
        """The frequencies that these times keep to, from the fewest periods to the most."""
        times = self.times if self.zone else self.wall
        if len(self) > 1 and (times[1:] > times[:-1]).all():
            for frequency in spacing.candidates(times, self.wall, sparse):
                if (layout := self.layout(frequency)).misfit is None:
                    yield frequency, layout

    def regular(self, sparse: bool = False) -> "Calendar":
        """With the frequency that the times show, if none is known, though periods may be absent.

        With `sparse` most of them may be, as in a table of sales.
        """
        if self.frequency or len(self) < 2:
            return self
        frequency, layout = next(self._layouts(sparse), (None, None))
        if layout is None or not spacing.is_dense(layout.places):
            rough = spacing.rough(self.times if self.zone else self.wall)
            if not sparse or (rough and 5 <= len(self) > 0.75 * self.layout(rough).places[-1]):
                frequency = rough
            elif frequency and frequency.is_duration and frequency.step < _SHORTEST_SPARSE:
                frequency = None
        return replace(self, frequency=frequency, inferred=frequency is not None)

    def _dated(self, reading: Reading, periods: np.ndarray) -> np.ndarray:
        times = reading(periods)
        same = times.astype(self.times.dtype)
        return same if (same == times).all() else times

    def filled(self) -> tuple["Calendar", np.ndarray]:
        """With every period of the frequency, and the place of each of these times in it."""
        if self.frequency is None or not len(self):
            return self, np.arange(len(self))
        places, reading, _ = layout = self.laid_out()
        if reading is None or not layout.has_gaps:
            return self, np.arange(len(self))
        times = self._dated(reading, np.arange(places[-1] + 1))
        times[places] = self.times
        times = np.unique(times) if self.zone else times  # an hour that the clocks skip is none
        return self.at(times), times.searchsorted(self.times)

    def extended(self, extra: int) -> "Calendar | None":
        """With `extra` more periods, if the frequency is known or the times are evenly spaced."""
        times = self.times if self.zone else zones.without_clock_changes(self.times)
        steady = self if times is self.times else self.at(times)
        if not (layout := steady._onward()) or layout.reading is None:
            return None
        ahead = self._dated(layout.reading, layout.places[-1] + 1 + np.arange(extra))
        return self.at(np.concatenate([self.times, ahead]))

    def _onward(self) -> Layout | None:
        known = self.layout(self.frequency) if self.frequency and len(self) else None
        if known and known.misfit is None:
            return known
        even = next((layout for _, layout in self._layouts(False) if not layout.has_gaps), None)
        if even is None and len(self) > 1 and self.times.dtype.kind == "M":
            even = self.layout(Frequency("business day", 1))
        return None if even is None or even.misfit is not None or even.has_gaps else even

    # Chunk by chunk

    def is_like(self, other: "Calendar") -> bool:
        """Whether both have one kind of times, so that they can be compared."""
        kinds = [
            (x.times.dtype.kind in "iuf" or x.times.dtype.kind, x.period, bool(x.zone))
            for x in (self, other)
        ]
        return kinds[0] == kinds[1]

    def followed_by(self, chunk: "Calendar") -> "Calendar":
        """These times and those of a stream's next chunk, which must all be later."""
        if not self.is_like(chunk):
            raise ValueError(
                f"y has times such as {chunk.show(0)}, and the stream has {self.show(-1)}; use "
                "one kind"
            )
        if chunk.times[0] <= self.times[-1]:
            raise ValueError(
                f"y starts at {chunk.show(0)}, but the stream has already consumed the times up "
                f"to {self.show(-1)}; pass only later rows"
            )
        known = chunk if chunk.frequency and not chunk.inferred else self
        times = np.concatenate([self.times, chunk.times])
        return replace(chunk, times=times, frequency=known.frequency, inferred=known.inferred)

    def __ewfast_save__(self) -> dict[str, Any]:
        record = {field.name: getattr(self, field.name) for field in fields(self)}
        return record | {"frequency": self.frequency and self.frequency.record()}

    @classmethod
    def __ewfast_load__(cls, record: dict[str, Any]) -> "Calendar":
        frequency = record.pop("frequency")
        return cls(**record, frequency=frequency and Frequency.restored(frequency))


def _composed(outer: Reading, inner: Reading) -> Reading:
    return lambda periods: outer(inner(periods))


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
