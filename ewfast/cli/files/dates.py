"""Dates from text cells. A whole column has one format, and a doubt about it is an error."""

import datetime as dt
import re
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .style import BadCell

_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
# Loosely, for telling a column of dates from others. `re` and Arrow both read it.
DATE = (
    r"(?i)^\s*(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d\d(\d\d)?|\d{4}[-/m]\d\d?"
    rf"|\d\d?[-/]\d{{4}}|\d{{4}}[- ]?(q\d|w\d\d?)|q\d[- ]\d{{4}}|\d{{4}}[- ]{_MONTH}"
    rf"|(\d\d?[- ]?)?{_MONTH}[- ]?(\d\d?,? )?\d\d(\d\d)?)([t ,]+\d\d?:.*)?\s*$"
)
is_date = re.compile(DATE, re.ASCII).match
_QUARTER = "%q"  # not in strptime
_DAYS = (
    *(f"%Y{s}%m{s}%d" for s in ("-", "/", ".", "")),
    *(f"%d{s}%m{s}{year}" for s in "-/." for year in ("%Y", "%y")),
    *(f"%m{s}%d{s}{year}" for s in "-/" for year in ("%Y", "%y")),
    *(f"%y{s}%m{s}%d" for s in "-/"),
    *(f"%d{s}%{name}{s}%{year}" for s in (" ", "-", "") for name in "bB" for year in "Yy"),
    *(f"{name} %d{comma} %Y" for name in ("%b", "%B") for comma in (",", "")),
    *(f"%G{s}W%V" for s in ("-", " ", "")),
    *(f"%Y{s}Q{_QUARTER}" for s in ("-", " ", "")),
    *(f"Q{_QUARTER}{s}%Y" for s in "- "),
)
_MONTHS = (
    *("%Y-%m", "%Y/%m", "%YM%m", "%m/%Y", "%m-%Y", "%Y %b", "%Y-%b", "%b-%y"),
    *(f"{name}{s}%Y" for s in " -" for name in ("%b", "%B")),
)
_CLOCKS = "%H:%M", "%H:%M:%S", "%H:%M:%S.%f", "%I:%M %p", "%I:%M:%S %p"
_DAY_AND_CLOCK = r"^(?P<day>.*?)(?:[T ,]+(?P<clock>\d\d?:\d\d.*))?$"


def to_dates(cells: pa.Array, form: str | None) -> tuple[pa.Array, bool]:
    """Dates or timestamps, and whether the cells name only months. No cell is null."""
    cells = pc.utf8_trim_whitespace(cells)
    if form is None:
        for kind in pa.date32(), pa.timestamp("us"), pa.timestamp("us", "UTC"):  # ISO 8601
            with suppress(pa.ArrowInvalid):
                cells[:100].cast(kind)  # Arrow is slow to fail on many cells
                return cells.cast(kind), False
    elif re.search("%[HI]", form):
        zone = "UTC" if "%z" in form else None
        return pa.array(_parse(cells, [form])[0], pa.timestamp("us", zone)), False
    # Days and clock times are each far fewer than their pairs, and strptime is slow.
    parts = pc.extract_regex(pc.replace_substring(cells, "\n", " "), _DAY_AND_CLOCK)
    days, form = _parse(parts.field("day"), [form] if form else _DAYS + _MONTHS)
    clocks = parts.field("clock")
    if not pc.any(pc.not_equal(clocks, "")).as_py():
        return pa.array(days.astype("M8[D]")), not re.search("%[djVq]", form)
    return pa.array(days + _since_midnight(clocks)), False


def _since_midnight(clocks: pa.Array) -> np.ndarray:
    coded, spans = clocks.dictionary_encode(), []
    for text in coded.dictionary.to_pylist():
        time = next(filter(None, (_read(text or "0:00", form) for form in _CLOCKS)), None)
        if time is None:
            reason = "whose time of day cannot be read; correct it, or give --date-format"
            raise BadCell(pc.index(clocks, text).as_py(), reason)
        spans.append(time - time.replace(hour=0, minute=0, second=0, microsecond=0))
    return np.array(spans, "m8[us]")[coded.indices.to_numpy()]


def _parse(cells: pa.Array, forms: Sequence[str]) -> tuple[np.ndarray, str]:
    """The times and the form that gives them, if all the forms that fit every cell agree."""
    coded = cells.dictionary_encode()
    texts, codes = coded.dictionary.to_pylist(), coded.indices.to_numpy()
    readings = {form: _leading(texts, form) for form in forms}
    form = max(readings, key=lambda form: len(readings[form]))
    times = readings[form]
    if len(times) < len(texts):
        like = f" like {texts[0]!r}" if times else ""
        raise BadCell(
            int(np.argmax(codes == len(times))),
            f"which is not a date{like}; correct it, or give --date-format, such as %d/%m/%Y",
        )
    for rival, others in readings.items():
        # Few write the year first in two digits, so that form counts only where no other fits.
        if len(others) == len(times) and others != times and not rival.startswith("%y"):
            at = next(i for i in range(len(times)) if times[i] != others[i])
            raise BadCell(
                int(np.argmax(codes == at)),
                f"which could be {times[at]:%d %B %Y} or {others[at]:%d %B %Y}; "
                f"give --date-format {form} or --date-format {rival}",
            )
    return np.array(times, "M8[us]")[codes], form


def _leading(texts: list[str], form: str) -> list[dt.datetime]:
    """The times of the texts before the first that does not fit."""
    times = []
    for text in texts:
        if (time := _read(text, form)) is None:
            break
        times.append(time)
    return times


def _read(text: str, form: str) -> dt.datetime | None:
    if "%V" in form and not re.search("%[uwaA]", form):
        text, form = f"{text} 1", f"{form} %u"  # a week stands for its Monday
    try:
        time = dt.datetime.strptime(text, form.replace(_QUARTER, "%m"))
        if _QUARTER in form:
            return time.replace(month=3 * time.month - 2)
    except ValueError:
        return None
    return time.astimezone(dt.UTC).replace(tzinfo=None) if time.tzinfo else time
