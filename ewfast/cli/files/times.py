"""The time of each row, from one column or from several."""

import re
import warnings
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...data.dates import BadDate, are_numeral_dates, is_date, parse_dates
from ..parser import spelt
from .header import is_year
from .style import BadCell
from .table import TEXT, Table

_NAMES = {"yr": "year", "qtr": "quarter", "mon": "month", "wk": "week", "hr": "hour"}
_NAMES |= {name: name for name in [*_NAMES.values(), "day", "minute", "second"]}
# How the parts of a day, and of a time of day, are put together for `parse_dates`.
_DAYS = "{date}", "{year}-{month}", "{year}-{month}-{day}", "{year}Q{quarter}", "{year}-W{week}"
_CLOCKS = "", " {clock}", " {hour}:00", " {hour}:{minute}", " {hour}:{minute}:{second}"
_GLANCE = 20_000
_SERIAL_DAYS = 25569, 73051  # 1970 to 2099, as a spreadsheet counts them


def read_times(table: Table, columns: Sequence[int]) -> tuple[pa.Array, bool]:
    """Dates or numbers, and whether the file names only months."""
    cells, form = table.filled(columns[0], "time"), table.style.date_format
    if len(columns) > 1:
        cells = _joined(table, columns)
    elif pa.types.is_temporal(cells.type):
        if form:
            table.style.decline("date_format", "--date-format needs a column of times as text")
        return cells, False
    elif not form and table.kinds(columns)[columns[0]] == "numbers" and not holds_dates(cells):
        return _numbers(table, columns[0]), False
    texts, codes = cells.cast(TEXT), np.arange(len(cells))
    if len(texts[:_GLANCE].unique()) < _GLANCE:  # as in a long table, whose times repeat
        coded = texts.dictionary_encode()
        texts, codes = coded.dictionary, np.asarray(coded.indices)
    try:
        times, zone, monthly = parse_dates(texts, form=form)
    except BadDate as bad:
        row = int(np.argmax(codes == bad.fields["index"]))
        whole = f"making {bad.fields['text']!r}, " * (len(columns) > 1)
        reason = BadDate(bad.fields["reason"], **bad.fields).worded(spelt)
        with table.placing(columns):
            raise BadCell(row, whole + reason) from None
    kind = zone and pa.timestamp(np.datetime_data(times.dtype)[0], zone)
    return pa.array(times[codes], kind), monthly


def optional_times(table: Table, column: int) -> pa.Array:
    """Times, with nulls for empty cells."""
    if (blank := table.is_blank(column)).all():
        raise ValueError(f"{table.title(column)!r} holds no times")
    times, _ = read_times(table.without_rows(np.flatnonzero(blank)), [column])
    return times.take(pa.array(np.cumsum(~blank) - 1, mask=blank))


def holds_dates(cells: pa.Array) -> bool:
    """Whether what passes for numbers would sort wrongly as such, or has a calendar to follow."""
    texts = cells.cast(TEXT)
    if not pc.match_substring_regex(texts[:1], r"\d{5}|\.").true_count:
        return False
    # Decimals have no zero in front, as 01.12 has, nor one behind in only some: 2021.9, 2021.10.
    patterns = r"^0\d\.\d", r"^\d{4}\.[1-9]0$", r"^\d{4}\.\d$"
    in_front, behind, short = (pc.match_substring_regex(texts, x).true_count for x in patterns)
    if in_front or (behind and short):
        return True
    return are_numeral_dates(texts[:50].to_pylist()) and are_numeral_dates(
        texts.unique().to_pylist()
    )


def _numbers(table: Table, column: int) -> pa.Array:
    cells, name = table.cells([column]), table.title(column)
    try:
        times = np.asarray(cells.cast(pa.int64()) if cells.type == TEXT else cells)  # exact
    except pa.ArrowInvalid:
        times = table.numbers([column])[:, 0]
        with table.placing([column]):
            if not np.isfinite(times).all():
                raise BadCell(int(np.argmin(np.isfinite(times))), "which is not a time") from None
    if cells.type != TEXT:
        return cells
    is_whole = (times % 1 == 0).all()
    if "date" in name.lower() and _SERIAL_DAYS[0] < times.min() and times.max() < _SERIAL_DAYS[1]:
        warnings.warn(f"{name!r} was read as a spreadsheet's serial dates", stacklevel=2)
        spans = times.astype("m8[D]") if is_whole else np.rint(times * 86400).astype("m8[s]")
        return pa.array(np.datetime64("1899-12-30") + spans)
    return pa.array(times.astype(np.int64) if is_whole else times)


def part_of_time(table: Table, column: int) -> str | None:
    """What a column holds of a time, such as "year" or "clock", by its cells or else its name."""
    first = table.cells([column], [0]).cast(TEXT)[0].as_py() or ""
    first = first.strip()
    if is_date(first) or (len(first) == 8 and are_numeral_dates([first])):
        return "date"
    for pattern, part in (r"\d\d?:\d\d.*", "clock"), (r"q\d", "quarter"), (r"w\d\d?", "week"):
        if re.fullmatch(pattern, first.lower()):
            return part
    if first[:1].isalpha() and is_date(f"2000-{first}"):
        return "month"
    words = re.findall("[a-z]+", table.names[column].lower().removeprefix("iso"))
    named = next((_NAMES[word] for word in words if word in _NAMES), None)
    return named or ("year" if is_year(first) else None)


def _joined(table: Table, columns: Sequence[int]) -> pa.Array:
    """One text for each row. For a stated format, it has the cells with spaces between."""
    texts = [_tidied(table.filled(column, "time")) for column in columns]
    if table.style.date_format:
        return pc.binary_join_element_wise(*texts, pa.scalar(" ", TEXT))
    parts = dict(zip((part_of_time(table, column) for column in columns), texts, strict=True))
    for template in (day + clock for day in _DAYS for clock in _CLOCKS):
        pieces = re.split("[{}]", template)
        if set(pieces[1::2]) == parts.keys() and len(parts) == len(columns):
            for part in parts.keys() & ("quarter", "week", "minute", "second"):
                digits = pc.ascii_ltrim(parts[part], "QWqw")
                parts[part] = pc.ascii_lpad(digits, 1 if part == "quarter" else 2, "0")
            pieces = [parts[x] if i % 2 else pa.scalar(x, TEXT) for i, x in enumerate(pieces)]
            return pc.binary_join_element_wise(*pieces, pa.scalar("", TEXT))
    raise ValueError(
        f"it is not clear what time {' and '.join(repr(table.title(i)) for i in columns)} make "
        "together; choose its columns with --time, and say what they hold with --date-format, as "
        "in '%Y %m' for a year and a month, or '%G %V' for a year and a week"
    )


def _tidied(cells: pa.Array) -> pa.Array:
    """Without the 00:00 that follows some dates, and the .0 of some whole numbers."""
    ends = r"^\s+|\s+$|\.0$| 00:00:00(\.0+)?$"
    return pc.replace_substring_regex(cells.cast(TEXT), ends, "")
