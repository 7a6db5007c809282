"""Which column of a file plays which part."""

import re
import warnings
from argparse import Namespace
from collections.abc import Mapping
from typing import NamedTuple, Self

import pyarrow as pa

from .files import Table
from .parser import given, refuse

# A column of numbers is the time only if it is called so, or is the index of a pandas or R table.
_TIME_NAMES = (
    r"(?i)t|ds|time|timestamp|(.*[ _])?date([ _].*)?|step|period"
    r"|year|quarter|month|week|day|hour|minute"
)
_INDEX_NAMES = "", "Unnamed: 0", "index"


class Columns(NamedTuple):
    """Positions in the table."""

    ids: list[int]
    time: int | None
    caption: int | None  # names the rows of a file that has no times
    values: list[int]
    sizes: dict[str, int]  # exposure or weights
    bounds: dict[str, int]  # start and end

    @classmethod
    def of(cls, table: Table, options: Namespace) -> Self:
        taken: dict[int, str] = {}

        def take(name: str, option: str) -> int:
            column = table.find(name, f"--{option}")
            if column in taken:
                raise ValueError(f"{name!r} is given as --{taken[column]} and as --{option}")
            taken[column] = option
            return column

        ids, values = options.id or [], options.value or []
        if not ids and {"unique_id", "ds", "y"} <= set(table.names):  # as in statsforecast
            ids, values = ["unique_id"], values or ["y"]
        ids, values = [take(name, "id") for name in ids], [take(name, "value") for name in values]
        sizes = {
            role: take(name, role) for role, name in given(options, "exposure", "weights").items()
        }
        bounds = {
            role: take(name, role)
            for role, name in given(options, "start", "end").items()
            if name.casefold() in map(str.casefold, table.names)
        }
        time = None if options.time is None else take(options.time, "time")
        kinds = {i: table.kind(i) for i in range(len(table.names)) if i not in taken}
        if options.no_time:
            refuse(options, ["time"], "cannot go with --no-time")
        elif time is None and (time := _find_time(table, kinds)) is not None:
            del kinds[time]
        if time is None and (ids or given(options, "absent", "freq", "start", "end")):
            raise ValueError("a long table or a calendar needs a column of times; give --time")
        if time is None or table.columns[time].type != pa.large_string():
            refuse(options, ["date_format"] * (not bounds), "needs a column of times as text")
        caption = _find_caption(table, kinds) if time is None else None
        if caption is not None:
            del kinds[caption]
            if not options.no_time:
                warnings.warn(
                    f"{table.title(caption)!r} is not read as times, so the rows are the steps, in "
                    "the file's order; if that is wrong, give --time and --date-format, or --id",
                    stacklevel=2,
                )
        values = values or _find_values(table, kinds)
        _check_names(table, [*ids, *values, *sizes.values()])
        return cls(ids, time, caption, values, sizes, bounds)


def _find_time(table: Table, kinds: Mapping[int, str]) -> int | None:
    dated = [column for column, kind in kinds.items() if kind == "dates"]
    if len(dated) > 1:
        first, second = map(table.title, dated[:2])
        raise ValueError(f"{first!r} and {second!r} both hold dates; choose one with --time")
    if dated:
        return dated[0]
    numeric = [column for column, kind in kinds.items() if kind == "numbers"]
    named = [column for column in numeric if re.fullmatch(_TIME_NAMES, table.names[column])]
    named = named or [column for column in numeric[:1] if _is_index(table, column)]
    if len(named) > 1:
        first, second = map(table.title, named[:2])
        raise ValueError(
            f"{first!r} or {second!r} could be the time; choose one with --time, or give "
            "--no-time and --value"
        )
    return named[0] if named and len(table.names) > 1 else None


def _is_index(table: Table, column: int) -> bool:
    return column == 0 and table.names[0] in _INDEX_NAMES and any(table.names[1:])


def _find_caption(table: Table, kinds: Mapping[int, str]) -> int | None:
    if kinds.get(0) not in ("text", "dates") or table.columns[0].type != pa.large_string():
        return None
    if re.match(r"(?i)\s*(grand )?(totals?|sum)\b", table.columns[0][-1].as_py() or ""):
        raise ValueError(f"{table.place(len(table) - 1)} holds totals; give --footer 1")
    return 0


def _find_values(table: Table, kinds: Mapping[int, str]) -> list[int]:
    values = [i for i, kind in kinds.items() if kind == "numbers" and not _is_index(table, i)]
    if not values:
        raise ValueError(
            "the file has no column of numbers to work on; check --separator, --header and "
            "--no-time, or give --value"
        )
    if others := list(map(table.title, sorted(kinds.keys() - values))):
        listed = ", ".join(map(repr, others[:5])) + ", ..." * (len(others) > 5)
        warnings.warn(f"left out the columns that hold no series: {listed}", stacklevel=2)
    return values


def _check_names(table: Table, columns: list[int]) -> None:
    seen = set()
    for name in map(table.title, columns):
        if name in seen:
            raise ValueError(f"two columns are named {name!r}; rename one, or check --header")
        seen.add(name)
