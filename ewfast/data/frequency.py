"""The length of a calendar's period."""

import numbers
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from .clock import as_temporal

DAY = np.timedelta64(1, "D")
# The spellings of pandas, then those of Polars.
_MONTHS = {
    **dict.fromkeys(["M", "MS", "ME", "BMS", "BME", "mo"], 1),
    **dict.fromkeys(["Q", "QS", "QE", "BQS", "BQE", "q"], 3),
    **dict.fromkeys(["Y", "YS", "YE", "BYS", "BYE", "y"], 12),
}
_DURATIONS = {"W": "W", "D": "D", "H": "h", "min": "m", "w": "W", "d": "D"}
_DURATIONS |= {code: code for code in ("h", "m", "s", "ms", "us", "ns")}


class Frequency(NamedTuple):
    """A step of so many months or business days, or a fixed one. Its phase is that of the data."""

    unit: str
    step: Any

    @classmethod
    def read(cls, freq: Any) -> "Frequency":
        text = getattr(freq, "freqstr", freq)
        if isinstance(text, str):
            if named := frequency_named(text):
                return named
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

    @property
    def follows_wall_clock(self) -> bool:
        is_duration = isinstance(self.step, np.timedelta64)
        return self.unit != "fixed" or (is_duration and not self.step % DAY)

    def numbered(self, times: np.ndarray) -> np.ndarray:
        """The periods from the first time to each."""
        is_number = self.unit == "fixed" and not isinstance(self.step, np.timedelta64)
        if times.dtype.kind not in ("iuf" if is_number else "mM" if self.unit == "fixed" else "M"):
            raise ValueError(f"freq does not suit times of type {times.dtype}")
        if self.unit == "month":
            months = times.astype("M8[M]").astype(np.int64)
            return (months - months[0]) // self.step
        if self.unit == "business day":
            days = times.astype("M8[D]")
            return np.busday_count(days[0], days) // self.step
        return np.rint((times - times[0]) / self.step).astype(np.int64)

    def readings(self, times: np.ndarray, count: int) -> Iterator[np.ndarray]:
        """The calendars of `count` periods from `times[0]` that this frequency can stand for."""
        steps = np.arange(count) * self.step
        if self.unit == "fixed":
            yield times[0] + steps
            return
        days = times.astype("M8[D]")
        clock = times[0] - days[0]
        if self.unit == "business day":
            yield np.busday_offset(days[0], steps, "forward") + clock
            return
        months = days[0].astype("M8[M]") + steps.astype("m8[M]")
        firsts = months.astype("M8[D]")
        lasts = (months + np.timedelta64(1, "M")).astype("M8[D]") - DAY
        yield lasts + clock
        yield np.minimum(firsts + (days - days.astype("M8[M]")).max(), lasts) + clock
        yield np.busday_offset(lasts, 0, "backward") + clock
        yield np.busday_offset(firsts, 0, "forward") + clock


@lru_cache
def frequency_named(text: str) -> Frequency | None:
    if parts := re.fullmatch(r"([1-9]\d*)?([A-Za-z]+)(-[A-Z]{3})?", text):
        count, code = int(parts[1] or 1), parts[2]
        if code in _MONTHS:
            return Frequency("month", count * _MONTHS[code])
        if code in _DURATIONS:
            return Frequency("fixed", np.timedelta64(count, _DURATIONS[code]))  # type: ignore[call-overload]
        if code == "B":
            return Frequency("business day", count)
    return None
