"""Turning `times` (numbers, dates or durations) into the float64 that the kernels read."""

import datetime
from typing import Any, NamedTuple

import numpy as np

from ..support import checks
from ..support.errors import InputError, Option

# Units that people choose. Finer ones are only a storage resolution, so we do not count in them.
_CHOSEN_UNITS = ("Y", "M", "W", "D", "h", "m")


def as_temporal(value: Any) -> np.ndarray | None:
    """`value` as datetime64 or timedelta64, if it holds dates or durations."""
    array = np.asarray(value)
    if array.dtype.kind == "O" and array.size:
        first = next((item for item in array.flat if item is not None), None)
        if isinstance(first, datetime.timedelta):
            return array.astype("m8[us]") if not hasattr(first, "asm8") else _each(array)
        if isinstance(first, datetime.date):
            return _each(array)
    return array if array.dtype.kind in "mM" else None


def _each(array: np.ndarray) -> np.ndarray:
    if set(map(type, array.flat)) == {datetime.date}:  # as pandas reads Parquet's days
        ordinals = np.fromiter(map(datetime.date.toordinal, array.flat), np.int64, array.size)
        return np.datetime64("0001-01-01") + (ordinals.reshape(array.shape) - 1).astype("m8[D]")

    def convert(item: Any) -> Any:
        if hasattr(item, "asm8"):  # pandas, which keeps nanoseconds and has converted to UTC
            return item.asm8
        if getattr(item, "tzinfo", None):
            item = item.astimezone(datetime.UTC).replace(tzinfo=None)
        return np.datetime64(item)

    return np.array([convert(item) for item in array.flat]).reshape(array.shape)


def _in_months(value: Any) -> bool:
    """Whether dates or durations count months or years, which have no fixed length."""
    return np.datetime_data(value.dtype)[0] in ("Y", "M")


def read_times(value: Any) -> np.ndarray:
    temporal = as_temporal(value)
    if temporal is None:
        return checks.real_array(value, "times")
    return value.filled(temporal.dtype.type("NaT")) if np.ma.isMaskedArray(value) else temporal


class Clock(NamedTuple):
    """Times count in `unit` from `origin`. Subtracting first keeps large integers exact."""

    origin: Any
    unit: Any

    @classmethod
    def starting(cls, times: np.ndarray, unit: Any) -> "Clock":
        if times.dtype.kind in "mM" and unit is None:
            code, count = np.datetime_data(times.dtype)
            if code not in _CHOSEN_UNITS:
                example = "halflife as a duration, such as np.timedelta64(7, 'D')"
                raise InputError(
                    "times are {kind}, so a step has no natural length; give {one} or {time_unit}",
                    kind=times.dtype,
                    one=Option("halflife", "7D", example),
                )
            unit = np.timedelta64(count, code)  # type: ignore[call-overload]
        known = times[times == times] if times.dtype.kind != "f" else np.empty(0)
        return cls(known[0] if len(known) else None, unit)

    def resumed(self, times: np.ndarray) -> "Clock":
        """This clock, which still needs an origin if all its dates so far were missing."""
        waits = self.origin is None and isinstance(self.unit, np.timedelta64)
        return self.starting(times, self.unit) if waits else self

    def read(self, times: np.ndarray) -> np.ndarray:
        temporal = times.dtype.kind in "mM"
        if temporal != isinstance(self.unit, np.timedelta64):
            kinds = ("dates", "a number") if temporal else ("numbers", "a duration")
            raise ValueError(
                "times are {}, but the unit of time is {}; use one kind".format(*kinds)
            )
        if temporal:
            if self.origin is None:
                return np.full(times.shape, np.nan)
            return self._read_temporal(times)
        if self.origin is not None:
            signed = times.dtype.kind != "f"
            times = (
                times.astype(np.int64) - np.int64(self.origin)
                if signed
                else times - float(self.origin)
            )
        return times if self.unit is None else times / np.float64(self.unit)

    def _read_temporal(self, times: np.ndarray) -> np.ndarray:
        if times.dtype.kind == "M" and _in_months(times) and not _in_months(self.unit):
            times = times.astype("M8[D]")
        if times.dtype.kind != self.origin.dtype.kind or _in_months(times) != _in_months(self.unit):
            raise ValueError(
                f"times are {times.dtype}, which cannot be counted from {self.origin} in units of "
                f"{self.unit}; use one kind, and as months differ in length, give durations in days"
            )
        return (times - self.origin) / self.unit
