"""The columns that --x names, and the file of their planned values."""

from argparse import Namespace
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa

from ..results.fit import Fit, design_of
from .files import Style, Table, read_table, read_times
from .files.numbers import is_number
from .files.table import TEXT, tidy
from .files.zones import in_zone
from .parser import UsageError, given
from .timing import find_time

_OF_ONE_FILE = "sheet", "header", "footer"  # the --future file has its own
OF_FUTURE = [f"future_{name}" for name in _OF_ONE_FILE]


def wanted_of(options: Namespace, saved: Any = None) -> dict[str, bool | None]:
    """The covariates' names, and whether each is text where a saved fit knows."""
    design = design_of(saved) if isinstance(saved, Fit) else None
    known = design.wanted if design else {}
    names = getattr(options, "x", None) or []
    if saved is None:
        return dict.fromkeys(names)
    if names and {name.casefold() for name in names} != {str(x).casefold() for x in known}:
        raise UsageError(f"--x names {names}, but the saved model has {list(known) or 'none'}")
    if not all(isinstance(name, str) for name in known):
        raise ValueError("the saved fit's covariates have no names, so no file can hold them")
    return dict(known)


def read_covariate(table: Table, column: int, is_text: bool | None) -> pa.Array:
    """Numbers, or text with nulls for no event. Unless `is_text` says, most distinct cells do."""
    cells = table.cells([column])
    if pa.types.is_temporal(cells.type) or pa.types.is_nested(cells.type):
        raise ValueError(f"the covariate {table.title(column)!r} must hold numbers or text")
    if cells.type == TEXT and is_text is not False:
        coded = cells.dictionary_encode()
        texts = [tidy(text) for text in coded.dictionary.to_pylist()]
        levels = [None if text.lower() in table.style.markers else text for text in texts]
        zeros = {marker.strip().lower() for marker in table.style.zero}
        numeric = [bool(is_number(x)) or x.lower() in zeros for x in set(levels) if x]
        if is_text or 2 * sum(numeric) <= len(numeric):
            return pa.array(levels, TEXT).take(coded.indices)
    return pa.array(table.numbers([column])[:, 0])


def read_planned(
    options: Namespace,
    style: Style,
    past: pa.Table,
    wanted: Mapping[str, bool],
    ids: list[str],
    time: tuple[str, list[str]] | None,
) -> pa.Table:
    """The --future file, with the columns of `past`, which holds the covariates so far.

    `time` has the name of the time in `past`, and those of its columns in the data's file.
    """
    layout: Any = {name: getattr(options, f"future_{name}") for name in _OF_ONE_FILE}
    own = style._replace(**layout | {"footer": layout["footer"] or 0}, declined={})
    try:
        planned = _columns(read_table(options.future, own), options, past, wanted, ids, time)
    except ValueError as error:
        options_for_it = "its layout has options of its own, such as --future-sheet"
        raise ValueError(f"in {options.future}, {error} ({options_for_it})") from None
    for option in _OF_ONE_FILE & (own.declined or {}).keys():
        raise ValueError(f"--future-{option} has no meaning for {options.future}")
    for option, message in (style.declined or {}).items():
        if option in _OF_ONE_FILE or option in (own.declined or ()):
            raise ValueError(message)
    return pa.table(planned)


def _columns(
    table: Table,
    options: Namespace,
    past: pa.Table,
    wanted: Mapping[str, bool],
    ids: list[str],
    time: tuple[str, list[str]] | None,
) -> dict[str, pa.Array]:
    table = table.without_rows(table.blank_rows()) if time else table
    taken = {name: table.find(name, "--x") for name in wanted}
    columns = {name: read_covariate(table, taken[name], wanted[name]) for name in wanted}
    series = np.zeros(len(table), np.int64)
    for name in filter(table.has, ids):
        taken[name] = table.find(name, "--id")
        labels, codes = table.labels(taken[name])
        try:
            columns[name] = labels.cast(past.schema.field(name).type).take(codes)
        except pa.ArrowException as error:
            raise ValueError(f"the ids in {name!r} are not of the data's kind ({error})") from None
        series = series * len(labels) + codes
    if time:
        if all(map(table.has, time[1])):
            parts = [table.find(name, "--time") for name in time[1]]
        else:
            others = [k for k in range(len(table.names)) if k not in taken.values()]
            parts = find_time(table, table.kinds(others), has_values=True)
        if not parts:
            raise ValueError(f"no column holds the times; add one named {time[1][0]!r}")
        times = _times(table, parts)
        with table.placing(parts):
            columns[time[0]] = in_zone(times, series, options.zone) if options.zone else times
    return columns


def _times(table: Table, columns: list[int]) -> pa.Array:
    """--date-format may be meant for the data's file alone."""
    try:
        return read_times(table, columns)[0]
    except ValueError:
        if table.style.date_format:
            table.style.decline("date_format", "--date-format suits neither file")
            table.style = table.style._replace(date_format=None)
            with suppress(ValueError):
                return read_times(table, columns)[0]
        raise


def check_future(options: Namespace, names: list[str]) -> None:
    if names and not given(options, "future"):
        raise UsageError(
            f"a forecast needs the planned values of {', '.join(map(repr, names))}; give --future, "
            "a file with those columns, the times and any ids"
        )
    if given(options, "future") and not names:
        raise UsageError("--future holds the planned values of covariates, so it needs --x")
