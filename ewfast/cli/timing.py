"""Which columns hold the time. Where their order would be a guess, the file is refused."""

import re
import warnings
from collections.abc import Callable, Mapping
from contextlib import suppress

import numpy as np
import pyarrow as pa

from ..data.dates import BadDate, are_numeral_dates, is_date, parse_dates
from ..data.order import are_mostly, is_time_name
from .files import Table
from .files.header import is_year
from .files.table import TEXT
from .files.times import holds_dates, part_of_time

_INDEX_NAMES = "", "Unnamed: 0", "index"
_IN_A_YEAR = "quarter", "month", "week", "day"


def find_time(table: Table, kinds: Mapping[int, str], has_values: bool) -> list[int]:
    dated = [column for column, kind in kinds.items() if kind == "dates"]
    if len(dated) > 1:
        first, second = map(table.title, dated[:2])
        raise ValueError(f"{first!r} and {second!r} both hold dates; choose one with --time")
    numeric = [column for column, kind in kinds.items() if kind == "numbers"]
    if dated or len(table.names) == 1:
        return dated
    _refuse_time_across(table, numeric, is_date)
    named = [column for column in numeric if _is_called_time(table, column)]
    if len(numeric) > 1 or has_values:
        named = named or _by_their_cells(table, [i for i in numeric if not is_index(table, i)])
    if not named:
        # Steps 1, 2, 3 follow a column of ids. Series that are numbered so follow an index.
        counts = table.names[1:4] == ["1", "2", "3"] and table.names[0] not in ("0", *_INDEX_NAMES)
        _refuse_time_across(table, numeric, str.isdigit if counts else _names_a_period)
        named = [column for column in numeric[:1] if is_index(table, column)]
    parts = [part_of_time(table, column) for column in named]
    if "year" in parts:  # with the rest of the date in numbers, or in words such as March or Q1
        worded = [column for column, kind in kinds.items() if kind == "text"]
        return named + [i for i in worded if part_of_time(table, i) in _IN_A_YEAR[:3]]
    if len(named) > 1:
        first, second = map(table.title, named[:2])
        raise ValueError(
            f"{first!r} or {second!r} could be the time; choose with --time, which can be "
            "repeated, or give --no-time and --value"
        )
    return named


def _is_called_time(table: Table, column: int) -> bool:
    """A column such as "fiscal year" is, and one such as "last year" is a series."""
    name = table.names[column]
    if re.search("(?i).year|year.", name) and not all(map(is_year, _texts(table, column, 400))):
        return False
    return is_time_name(name)


def is_index(table: Table, column: int) -> bool:
    """Of a table from pandas or R."""
    return column == 0 and table.names[0] in _INDEX_NAMES and any(table.names[1:])


def _texts(table: Table, column: int, most: int | None = None) -> list[str]:
    cells = table.cells([column])[:most].drop_null()
    return [cell.strip() for cell in cells.cast(TEXT).to_pylist()]


def _by_their_cells(table: Table, numeric: list[int]) -> list[int]:
    """A first or last column of years, or of dates such as 20240131, whatever it is called."""
    for column in dict.fromkeys(numeric[:1] + numeric[-1:]):
        if len(texts := _texts(table, column, 400)) < 3:
            continue
        is_decimal = all(re.match(r"[1-9]\d?\.", text) for text in texts)  # a rate such as 1.2021
        if all(map(is_year, texts)):
            years = np.array(texts, float)
            steps = set(np.diff(np.unique(years)))
            is_first = column == numeric[0]
            if steps == {1} or (is_first and (len(steps) == 1 or (np.diff(years) < 0).all())):
                break
        elif not is_decimal and holds_dates(table.cells([column]).drop_null()):
            break
    else:
        return []
    if table.names[column]:
        name = table.title(column)
        warnings.warn(f"took {name!r} for the time; if it is not, give --no-time", stacklevel=2)
    return [column]


def _names_a_period(name: str) -> bool:
    is_month = name[:1].isalpha() and is_date(f"2000-{name}")
    return bool(is_year(name) or is_month or (len(name) > 5 and are_numeral_dates([name])))


def _refuse_time_across(table: Table, numeric: list[int], fits: Callable[[str], bool]) -> None:
    if are_mostly(lambda column: fits(table.names[column]), numeric):
        raise ValueError(
            "the columns are named by times; give --transpose or, if they are series, --time or "
            "--no-time"
        )


def check_caption(table: Table, in_order: bool) -> None:
    """Words name the rows. They must show the order, as d_1, d_2 do, unless the user vouches."""
    texts = _texts(table, 0)
    if re.match(r"(?i)(grand )?(totals?|sum)\b", texts[-1]):
        raise ValueError(f"{table.place(len(table) - 1)} holds totals; give --footer 1")
    if in_order:
        return
    with suppress(BadDate):
        months = parse_dates([f"2000-{text}" for text in texts]).times.astype("M8[M]").astype(int)
        if (np.diff(months) % 12 == 1).all():
            return
    counts = [tuple(map(int, re.findall(r"\d+", text))) for text in texts]
    words = {re.sub(r"\d+(:\d+)*", "0", text) for text in texts}  # one number, or a time of day
    is_rising = len(words) == 1 and words.pop().count("0") == 1 and counts == sorted(set(counts))
    if not (is_rising and is_time_name(table.names[0])):
        raise ValueError(
            f"{table.title(0)!r} holds {texts[0]!r}, which is not read as a time; give --no-time "
            "if the rows are the steps, oldest first, or --transpose if each is a series, or "
            "--time with --date-format or --id"
        )


def check_first(first: np.ndarray, name: str, is_component: bool) -> None:
    """In a file without times, the first column may be ids, or the time under another name."""
    steps = set(np.diff(first[:1000]).tolist())
    if re.fullmatch("(?i)(.*[ _])?id|sku", name) and steps != {1}:
        raise ValueError(
            f"{name!r} seems to name series; give --id and --time, --transpose, or else --no-time"
        )
    if len(first) > 3 and (steps == {-1} or (steps == {1} and is_component)):
        raise ValueError(f"{name!r} counts by 1; give --time if it is the time, or else --no-time")
    if len(first) > 4 and steps == {1}:  # the order is right either way
        warnings.warn(f"{name!r} counts up by 1; if it is the time, give --time", stacklevel=2)


def check_not_a_part(table: Table, column: int, times: pa.Array, is_long: bool) -> None:
    """Weeks 51, 52, 1, 2 must not be sorted as 1, 2, 51, 52."""
    if not pa.types.is_integer(times.type) or np.max(np.asarray(times)) > 366:
        return
    seen = np.asarray(times.unique(), int)  # in the file's order
    falls = np.diff(seen) < 0
    if falls.all() or not falls.any():
        return
    wraps = falls.sum() == 1 if seen[-1] < seen[0] else (~falls).sum() == 1
    years = []
    if part_of_time(table, column) in (*_IN_A_YEAR, "hour"):
        others = [i for i in range(min(len(table.names), 64)) if part_of_time(table, i) == "year"]
        years = [i for i in others if 1 < len(table.cells([i]).unique()) <= len(table) / 2]
    elif is_long or seen.max() > 53 or is_time_name(table.names[column]):
        return
    if years or wraps:
        name = table.title(column)
        remedy = (
            f"--time {table.title(years[0])!r} too" if years else "the rest with another --time"
        )
        raise ValueError(
            f"{name!r} starts again, so it is only a part of the time; give {remedy}, or "
            "--no-time if the rows are in order"
        )
