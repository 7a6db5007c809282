"""Dates from text, for frames and files alike. A column has one format, and a doubt is an error."""

import datetime as dt
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import pairwise
from typing import Any

import numpy as np

from ..support.errors import InputError, Option
from ..support.libraries import library_of
from . import bulk_dates
from .offsets import Dates, with_offsets

_MONTH = (
    r"jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?"
)
_MONTH_NAME = re.compile(rf"(?i)(?<![a-z])({_MONTH})(?![a-z])")
_WEEKDAY = re.compile(r"(?i)^(mon|tue|wed|thu|fri|sat|sun)[a-z]*,? ")
_DAY_AND_CLOCK = re.compile(r"(.*?)(?:[T ,]+(\d\d?:\d\d.*))?", re.DOTALL)
_CLOCK = re.compile(
    r"(?i)(\d\d?):([0-5]\d)(?::([0-5]\d)(?:[.,](\d{1,9}))?)? ?([ap]m)?"
    r" ?(z|utc|gmt)?(?:([-+])([01]\d):?([0-5]\d)?)?"
)
# A date's fields: a year (Y), a small number (n), a month's name (b), or Q1, W05 or M12.
_FIELD = re.compile(
    rf"(?i)(?P<Y>[12]\d{{3}}(?!\d))|(?P<n>\d\d?(?!\d))|(?P<b>{_MONTH})|(?P<q>q\d)|(?P<V>w\d\d?)"
    r"|(?P<m>m\d\d?)|(?P<gap>[-/. ,]+)|(?P<other>\d+|.)",
    re.DOTALL,
)
# What such fields can mean, in the codes of strptime and %q for a quarter.
_MEANINGS = {
    **{"Ynn": "Ymd", "nnY": "dmY mdY", "nnn": "dmy mdy ymd", "Yn": "Ym", "nY": "mY", "Ym": "Ym"},
    **{"nbY": "dbY", "nbn": "dby", "bnY": "bdY", "bnn": "bdy", "Ybn": "Ybd", "Yb": "Yb"},
    **{"bY": "bY", "bn": "by", "Yq": "Yq", "qY": "qY", "qn": "qy"},
    **{"YV": "GV", "VY": "VG", "YVn": "GVu"},
}
_YEAR = r"(19|20)\d\d"
# Dates that pass for numbers, most of which would then sort wrongly.
_NUMERALS = {
    rf"{_YEAR}[01]\d[0-3]\d": ["%Y%m%d"],
    rf"{_YEAR}(0[1-9]|1[0-2])": ["%Y%m"],
    rf"[0-3]?\d[0-3]\d{_YEAR}": ["%d%m%Y", "%m%d%Y"],
    rf"[01]\d{_YEAR}": ["%m%Y"],
    rf"\d\d?\.{_YEAR}": ["%m.%Y"],
    rf"{_YEAR}\.(0?[1-9]|1[0-2])": ["%Y.%m"],
}


class BadDate(InputError):
    """Text that cannot be read as a date. Its fields are `name`, `text`, `index` and `reason`."""


def is_date(text: str) -> bool:
    """Whether this has the look of a date, and not of a number. It may be an impossible one."""
    text = text.strip()
    if text.replace(".", "", 1).isdigit():
        return bool(re.fullmatch(rf"0\d\.{_YEAR}", text))
    if len(text) >= 64 or re.search(r":\d.*[;|\t]", text):  # a time, and then more cells
        return False
    return bool(bulk_dates.ISO.fullmatch(text) or _forms(_split(text)[0]))


def is_real_date(text: str) -> bool:
    """Whether it also is a date, in one of the formats that it could have."""
    day = _plain(_split(" ".join(text.split()))[0]) if is_date(text) else ""
    return any(list(_leading([day], form)) for form in _forms(day))


def are_numeral_dates(texts: Sequence[str]) -> bool:
    """Whether times that pass for numbers, such as 20240131 or 10.2021, are dates."""
    return bool(_numeral_forms([text.strip() for text in texts]))


def parse_dates(texts: Any, name: str = "the time", form: str | None = None) -> Dates:
    """Read text in the `form` of strptime, or in the one that it shows.

    `texts` is a sequence, an Arrow array or a Polars column.
    """
    if library := library_of(texts):
        if form is None and (dates := bulk_dates.of_column(texts)):
            return dates
        texts = texts.to_list() if library == "polars" else texts.to_pylist()
    if form is None and (dates := bulk_dates.of_iso(texts)):
        return dates
    if len(texts) and (dates := bulk_dates.of_numbers(texts, [form] if form else _forms(texts[0]))):
        return dates
    try:
        return _any_dates([" ".join(text.split()) for text in texts], form)
    except _Unread as unread:
        index, reason, forms = unread.args
        options = {
            f"form{i}": Option("date_format", form, f"a column parsed with {form!r}")
            for i, form in enumerate(forms)
        }
        reason += " or ".join(f"{{{key}}}" for key in options)
        template = "{name} holds {text!r}, " + reason
        raise BadDate(
            template, name=name, text=str(texts[index]), index=index, reason=reason, **options
        ) from None


class _Unread(Exception):
    """The index of a text, what is wrong with it, and the formats that could settle it."""


# Any format, a text at a time


def _any_dates(texts: list[str], form: str | None) -> Dates:
    if form and re.search("%[HI]", form):
        stamps = _read_all(texts, [form])[0]
        walls = np.array([stamp.replace(tzinfo=None) for stamp in stamps], "M8[us]")
        if "%z" not in form:
            return Dates(walls)
        return with_offsets(walls, np.array([stamp.utcoffset() for stamp in stamps], "m8[s]"))
    # Days and clock times are each far fewer than their pairs, and strptime is slow.
    days, clocks = zip(*map(_split, texts), strict=True)
    distinct, codes = _factorized(days)
    try:
        if not form:
            distinct = [_plain(day) for day in distinct]
        forms = [form] if form else _numeral_forms(distinct) or _forms(distinct[0])
        if forms == ["%Y.%m"] and any(".0" in day for day in distinct):
            distinct = [day.ljust(7, "0") for day in distinct]  # 2021.1 after 2021.09 is October
        stamps, chosen = _read_all(distinct, forms)
        if not form and re.fullmatch(r"%b\W*%y", chosen):
            _check_not_days(stamps, chosen)
    except _Unread as unread:
        raise _Unread(int(np.argmax(codes == unread.args[0])), *unread.args[1:]) from None
    walls = np.array(stamps, "M8[D]")[codes]
    if any(clocks):
        return _with_clocks(walls, clocks)
    return Dates(walls, monthly=bool(re.search("%[mbB]", chosen)) and "%d" not in chosen)


def _split(text: str) -> tuple[str, str]:
    return _DAY_AND_CLOCK.fullmatch(text).groups("")  # type: ignore[union-attr, return-value]


def _factorized(texts: Sequence[str]) -> tuple[list[str], np.ndarray]:
    places: dict[str, int] = {}
    codes = np.array([places.setdefault(text, len(places)) for text in texts])
    return list(places), codes


def _plain(day: str) -> str:
    """Without its weekday, and with the month's name in three letters."""
    return _MONTH_NAME.sub(lambda name: name[0][:3], _WEEKDAY.sub("", day))


def _forms(day: str) -> list[str]:
    """The formats that a day of this shape can have."""
    kinds, template = "", ""
    for field in _FIELD.finditer(_WEEKDAY.sub("", day)):
        kind = field.lastgroup or ""
        if kind == "other":
            return []
        kinds += kind * (kind != "gap")
        template += field[0] if kind == "gap" else field[0][0] * (kind in "qVm") + "%{}"
    # Where there are only digits, the marks must not be those of numbers, as in 1 234,50.
    marks = r"%{}[-/]%{}|%{}([-/.]) ?%{}\1 ?%{}\.?"
    if not kinds.strip("Yn") and not re.fullmatch(marks, template):
        return []
    meanings = _MEANINGS.get(kinds, "").split()
    if template.startswith("%{}.%{}"):  # those who write points do not put the month first
        meanings = [meaning for meaning in meanings if meaning[:2] != "md"]
    return [template.format(*meaning) for meaning in meanings]


def _numeral_forms(texts: list[str]) -> list[str]:
    for pattern, forms in _NUMERALS.items():
        if all(re.fullmatch(pattern, text) for text in texts):
            # 2021.1 to 2021.4 could be quarters or decimals, and sort rightly as they are.
            return forms if forms != ["%Y.%m"] or max(map(len, texts)) > 6 else []
    return []


def _read_all(texts: list[str], forms: list[str]) -> tuple[list[dt.datetime], str]:
    """The times and the format that gives them, if all the formats that fit every text agree."""
    readings = {form: list(_leading(texts, form)) for form in forms}
    if (most := max(map(len, readings.values()), default=0)) < len(texts):
        like = f" like {texts[0]!r}".replace("{", "{{").replace("}", "}}") if most else ""
        reason = f"which is not a date{like}; correct it, or give its format, as in "
        raise _Unread(most, reason, ["%d/%m/%Y"])
    (form, times), *rivals = [
        (form, _in_one_century(times) if "%y" in form else times)
        for form, times in readings.items()
        if len(times) == most
    ]
    for rival, others in rivals:
        # Few write the year first in two digits, so that counts only if it brings the days closer.
        is_rare = rival.startswith("%y") and max(others) - min(others) >= max(times) - min(times)
        if others != times and not is_rare:
            at = next(i for i in range(most) if times[i] != others[i])
            reason = f"which could be {times[at]:%d %B %Y} or {others[at]:%d %B %Y}; give "
            raise _Unread(at, reason, [form, rival])
    return times, form


def _leading(texts: list[str], form: str) -> Iterator[dt.datetime]:
    """The times of the texts before the first that does not fit."""
    first_day = ""
    if re.search("%[VUW]", form) and not re.search("%[uwaA]", form):
        first_day, form = " 7" if "%U" in form else " 1", form + " %u"
    with suppress(ValueError):
        for text in texts:
            time = dt.datetime.strptime(text + first_day, form.replace("%q", "%m"))
            if "%V" in form and "%G" in form and str(time.isocalendar().year) not in text:
                return  # week 53 of a year that has 52
            yield time.replace(month=3 * time.month - 2) if "%q" in form else time


def _in_one_century(times: list[dt.datetime]) -> list[dt.datetime]:
    """Two-digit years lie on a circle. The data start after its widest gap, and end before 2050."""
    years = sorted({time.year % 100 for time in times})
    *others, (widest, last) = sorted((b - a, a) for a, b in pairwise([*years, years[0] + 100]))
    if others and widest < 2 * others[-1][0]:
        raise _Unread(0, "whose century is in doubt; write the years in four digits", [])
    last += 2000 if last < 50 else 1900
    return [time.replace(year=last - (last - time.year) % 100) for time in times]


def _check_not_days(months: list[dt.datetime], form: str) -> None:
    """Jan-24 is a month, unless Jan-25 and Jan-26 follow it."""
    pairs = list(pairwise(months))
    is_daily = sum(a.month == b.month for a, b in pairs) > sum(a.year == b.year for a, b in pairs)
    if is_daily and all(1 <= month.year % 100 <= 31 for month in months):
        reason = "which could be a day without its year; add the year or, if it is a month, give "
        raise _Unread(0, reason, [form])


# Times of day, and their offsets from UTC


def _with_clocks(days: np.ndarray, clocks: Sequence[str]) -> Dates:
    distinct, codes = _factorized(clocks)
    spans, offsets = [], []
    for text in distinct:
        parts = _CLOCK.fullmatch(text or "0:00")
        if not parts or int(parts[1]) > (12 if parts[5] else 24):
            reason = "whose time of day cannot be read; correct it, or give its format, as in "
            raise _Unread(clocks.index(text), reason, ["%Y-%m-%d %H:%M"])
        hour, minute, second, fraction, half, utc, sign, ahead, and_minutes = parts.groups("")
        hours = int(hour) % 12 + 12 * (half.lower() == "pm") if half else int(hour)
        seconds = 3600 * hours + 60 * int(minute) + int(second or 0)
        spans.append(seconds * 10**9 + int(fraction.ljust(9, "0")))
        offset = 60 * int(sign + (ahead or "0")) + int(sign + (and_minutes or "0"))
        offsets.append(offset if utc or sign else None)
        if (offsets[-1] is None) != (offsets[0] is None):
            reason = "but only some of the times have an offset from UTC; give one to all or none"
            raise _Unread(clocks.index(text), reason, [])
    unit = "ns" if any(span % 1000 for span in spans) else "us"
    walls = days + np.array(spans, "m8[ns]").astype(f"m8[{unit}]")[codes]
    return (
        Dates(walls)
        if offsets[0] is None
        else with_offsets(walls, np.array(offsets, "m8[m]")[codes])
    )
