"""The usual formats of dates, read a column at a time. In any doubt, these readers give None."""

import re
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from typing import Any

import numpy as np

from ewfast_kernels import iso_days

from ..support.libraries import library_of
from . import arrow
from .offsets import Dates, with_offsets

ISO = re.compile(r"\d{4}-\d\d(-\d\d([T ]\d\d:\d\d(:\d\d(\.\d{1,9})?)?)?)?", re.ASCII)
_DIGITS_AS_ZERO = bytes.maketrans(b"123456789", b"0" * 9)
_OFFSET = re.compile(r"[-+][01]\d:[0-5]\d", re.ASCII)
_DAY_IN_NUMBERS = re.compile(r"(?=.*Y)(?=.*m)(?=.*d)%(.)([-/.])%(.)\2%(.)")


def of_column(texts: Any) -> Dates | None:
    """ISO 8601 in an Arrow array or a Polars column."""
    return _iso_days(texts) or _iso_stamps(texts)


def _iso_days(texts: Any) -> Dates | None:
    """Arrow's own cast would take half as long as the filter of 30 columns."""
    days = np.empty(len(texts), np.int64)
    for rows, chunk in arrow.chunks(texts):
        found = chunk.texts(iso_days.WIDTH)
        if found is None or not iso_days.read(*found, days[rows]):
            return None
    return Dates(days.view("M8[D]"))


def _iso_stamps(texts: Any) -> Dates | None:
    if (pyarrow := sys.modules.get("pyarrow")) is None:
        return None
    texts = texts.to_arrow() if library_of(texts) == "polars" else texts
    compute, first = import_module("pyarrow.compute"), texts[0].as_py()
    if not first or len(first) < 10:
        return None
    is_utc = first.endswith("Z") and compute.all(compute.ends_with(texts, "Z")).as_py()
    kind = pyarrow.timestamp("us", "UTC" if is_utc else None)
    with suppress(pyarrow.ArrowException):
        if _OFFSET.fullmatch(first[-6:]) and ":" in first[:-6]:
            return _iso_offsets(texts, kind)
        texts[:1].cast(kind)  # Arrow is slow to fail on many cells
        return Dates(np.asarray(texts.cast(kind)), kind.tz)
    return None


def _iso_offsets(texts: Any, kind: Any) -> Dates | None:
    """As pandas and Polars write times that have a zone."""
    compute = import_module("pyarrow.compute")
    part = compute.utf8_slice_codeunits
    part(texts[:1], 0, -6).cast(kind)
    distinct = (ends := part(texts, -6)).unique()
    if not all(map(_OFFSET.fullmatch, written := distinct.to_pylist())):
        return None
    minutes = np.array([60 * int(x[:3]) + int(x[0] + x[4:]) for x in written], "m8[m]")
    walls = np.asarray(part(texts, 0, -6).cast(kind))
    return with_offsets(walls, minutes[np.asarray(compute.index_in(ends, distinct))])


def of_iso(texts: Sequence[str]) -> Dates | None:
    """NumPy reads these, but also "now" and "2024", so first the shape of each is checked."""
    if not len(texts):
        return Dates(np.empty(0, "M8[D]"))
    if not ISO.fullmatch(texts[0]):
        return None
    joined = "\0".join([*texts, ""]).encode(errors="replace")
    shape, width = joined.translate(_DIGITS_AS_ZERO), len(texts[0])
    cells: Any = texts
    if shape == shape[: width + 1] * len(texts):
        cells = np.frombuffer(joined, f"S{width + 1}")
    elif all(ISO.fullmatch(one.decode()) for one in set(shape[:-1].split(b"\0"))):
        width = max(map(len, texts))
    else:
        return None
    try:
        times = np.asarray(cells).astype(f"M8[{'D' if width <= 10 else _unit(width - 20)}]")
    except ValueError:  # such as 30 February, which the slow way finds
        return None
    return Dates(times, monthly=width == 7)


def _unit(decimals: int) -> str:
    return "ns" if decimals > 6 else "us"


def of_numbers(texts: Sequence[str], forms: Sequence[str]) -> Dates | None:
    """Days such as 1/31/2024, if they all fit just one of these formats."""
    layouts = [_DAY_IN_NUMBERS.fullmatch(form) for form in forms]
    if not layouts or not all(layouts):
        return None
    joined, readings = "\n".join(texts).encode(errors="replace"), []
    shapes = joined.translate(_DIGITS_AS_ZERO).split(b"\n")
    for first, mark, *others in (layout.groups() for layout in layouts if layout):
        fields = ("0000" if code == "Y" else "00?" for code in (first, *others))
        shape = re.compile(re.escape(mark).join(fields).encode())
        if len(shapes) != len(texts) or not all(map(shape.fullmatch, set(shapes))):
            return None
        numbers = np.fromstring(joined.replace(mark.encode(), b" "), np.int64, sep=" ")
        columns = dict(zip((first, *others), numbers.reshape(-1, 3).T, strict=True))
        if (days := _days(*map(columns.get, "Ymd"))) is not None:
            readings.append(days)
    return Dates(readings[0]) if len(readings) == 1 else None


def _days(year: Any, month: Any, day: Any) -> np.ndarray | None:
    if min(year.min(), month.min(), day.min()) < 1 or month.max() > 12:
        return None
    months = (12 * (year - 1970) + month - 1).view("M8[M]")
    days = months + (day - 1).view("m8[D]")
    return days if (days.astype("M8[M]") == months).all() else None
