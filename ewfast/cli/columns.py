"""Which column of a file plays which part."""

import warnings
from argparse import Namespace
from collections.abc import Iterable, Mapping
from typing import NamedTuple, Self

from ..support.text import first_few
from .files import Table
from .parser import given, refuse
from .timing import check_caption, find_time, is_index
from .totals import named_columns


class Columns(NamedTuple):
    """Positions in the table."""

    ids: list[int]
    time: list[int]  # several hold its parts
    caption: int | None  # names the rows of a file that has no times
    values: list[int]
    sizes: dict[str, int]  # exposure or weights
    bounds: dict[str, int]  # start and end
    others: list[int]  # of text, which are left out
    covariates: list[int]
    groups: list[int]  # which may be ids too
    unused: list[int]  # some may describe the series, as its store does

    @classmethod
    def of(cls, table: Table, options: Namespace, covariates: Iterable[str] = ()) -> Self:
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
            if table.has(name)
        }
        time = [take(name, "time") for name in options.time or ()]
        x = [take(name, "x") for name in covariates]
        named = {
            name: table.find(name, "--groups") for name in getattr(options, "groups", None) or ()
        }
        if named and not ids:
            raise ValueError("--groups names a column of a long table; give --id too")
        groups = [k if k in ids or k in x else take(name, "groups") for name, k in named.items()]
        free = [i for i in range(len(table.names)) if i not in taken]
        traits = {name.casefold() for name in named_columns(options)}
        kinds = table.kinds(
            [i for i in free if not traits or table.title(i).casefold() not in traits]
        )
        if options.no_time:
            refuse(options, ["time"], "cannot go with --no-time")
        elif not time:
            time = find_time(table, kinds, has_values=bool(values))
            kinds = {column: kind for column, kind in kinds.items() if column not in time}
        if not time and (ids or given(options, "absent", "freq", "start", "end")):
            raise ValueError("a long table or a calendar needs a column of times; give --time")
        if not time:
            refuse(options, ["date_format", "zone"], "needs a column of times; give --time")
        caption = None
        if not time and kinds.get(0, "numbers") != "numbers" and table.is_text(0):
            caption = 0
            del kinds[caption]
        others = [] if values else [column for column, kind in kinds.items() if kind == "text"]
        values = values or _find_values(table, kinds)
        if caption is not None:
            check_caption(table, options.no_time)
        _check_names(table, [*ids, *values, *sizes.values(), *x])
        unused = sorted({*free, *x} - {*time, *values}) if ids else []
        return cls(ids, time, caption, values, sizes, bounds, others, x, groups, unused)


def _find_values(table: Table, kinds: Mapping[int, str]) -> list[int]:
    values = [i for i, kind in kinds.items() if kind == "numbers" and not is_index(table, i)]
    if not values:
        raise ValueError(
            "the file has no column of numbers to work on; check --separator, --header, "
            "--encoding and --no-time, or give --value"
        )
    if others := list(map(table.title, sorted(kinds.keys() - values))):
        listed = first_few(others, repr)
        warnings.warn(f"left out the columns that hold no series: {listed}", stacklevel=2)
    return values


def _check_names(table: Table, columns: list[int]) -> None:
    seen = set()
    for name in map(table.title, columns):
        if name in seen:
            raise ValueError(f"two columns are named {name!r}; rename one, or check --header")
        seen.add(name)
