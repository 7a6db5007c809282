"""A file as the `y` of a call, and results under the file's labels."""

import warnings
from argparse import Namespace
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa

from ..data import Batch, Labels, opened, tables
from ..data.calendar import Calendar
from ..data.panel import Panel
from ..data.wide import Wide
from ..families import Family
from ..support.errors import RepeatedRow
from .columns import Columns
from .files import Style, Table, read_table
from .files.dates import is_date
from .parser import given


class Data:
    """`y` and `sizes` are the arguments of a call. `monthly` says that the file names no days."""

    def __init__(self, options: Namespace, family: Family | None) -> None:
        vector = family is not None and family.is_vector
        table = read_table(options.file, Style(**given(options, *Style._fields)))
        if skipped := {table.find(name, "--skip") for name in options.skip or ()}:
            if len(skipped) == len(table.names):
                raise ValueError("--skip leaves no column")
            table = table.only([i for i in range(len(table.names)) if i not in skipped])
        if options.transpose:
            table = table.transposed()
        elif _has_time_across(table):
            raise ValueError("the columns are named by dates; give --transpose")
        columns, blank = Columns.of(table, options), table.blank_rows()
        if columns.time is not None:
            table = table.without_rows(blank)
        elif len(blank) and len(table.names) > 1:
            place = table.place(blank[0])
            warnings.warn(f"empty rows, such as {place}, count as missing steps", stacklevel=2)
        self._table, self._columns = table, columns
        self._rank: np.ndarray | None = None  # of each row in time, if they are out of order
        self._keys: dict[int, pa.Array] = {}
        self.monthly = False
        for column in columns.ids:
            labels, codes = table.labels(column)
            self._keys[column] = labels.take(codes)
        if columns.time is not None:
            self._keys[columns.time], self.monthly = table.times(columns.time)
        elif columns.caption is not None:
            self._keys[columns.caption] = table.columns[columns.caption].combine_chunks()
        self.sizes: dict[str, Any] = {}
        is_long = columns.ids or given(options, "absent", "freq", "start", "end")
        self.y = self._panel(options) if is_long else self._wide(vector, options.time is not None)
        if vector and family and family.picture == "share" and not options.value:
            _refuse_sizes_among_shares(table, columns.values, self.y.values)
        calendar = self.y.calendar
        is_steps = calendar is not None and len(calendar) > 2 and options.absent != "irregular"
        if is_steps and calendar and calendar.extended(1) is None:
            warnings.warn(
                "the times are unevenly spaced, and each counts as one step; to count the gaps, "
                "give --freq and --absent",
                stacklevel=2,
            )

    @property
    def _time_name(self) -> str:
        assert self._columns.time is not None
        return self._table.names[self._columns.time] or "time"

    def _key_name(self, column: int) -> str:
        return self._time_name if column == self._columns.time else self._table.title(column)

    def _wide(self, vector: bool, time_is_stated: bool) -> Batch:
        table, columns, calendar = self._table, self._columns, None
        order: Any = slice(None)
        if columns.time is not None:
            times: Any = tables.column_of(self._keys[columns.time])
            calendar = Calendar.of_column(times, self._time_name, "pyarrow")
            if not (calendar.times[1:] > calendar.times[:-1]).all():
                order = np.argsort(calendar.times, kind="stable")
                calendar, self._rank = calendar.at(calendar.times[order]), np.argsort(order)
                if (tied := calendar.times[1:] == calendar.times[:-1]).any():
                    at = int(tied.argmax())
                    raise ValueError(
                        f"{self._time_name!r} is {calendar.show(at)} on {table.place(order[at])} "
                        f"and on {table.place(order[at + 1])}; give --id if a column names the "
                        "series, or else --absent irregular or --no-time"
                    )
                is_dates = calendar.times.dtype.kind == "M"
                if not (time_is_stated or is_dates or (np.diff(order) == -1).all()):
                    raise ValueError(
                        f"{self._time_name!r} is named like the time, but is not in order; give "
                        "--time to sort by it, or --no-time if it is a series"
                    )
        numbers = table.numbers([*columns.values, *columns.sizes.values()])[order]
        values, sizes = np.split(numbers, [len(columns.values)], axis=1)
        if columns.time is None:
            _note_counter(values[:, 0], table.title(columns.values[0]), len(columns.values))
        if vector:
            _require_all_components(table, columns.values, values)
        for role, size in zip(columns.sizes, sizes.T, strict=True):
            self.sizes[role] = size if vector else size[:, None]
        names = Labels(list(map(table.title, columns.values)), library="pyarrow")
        return Wide.of_array(values, 0, vector).replaced(
            calendar=calendar, library="pyarrow", **{"components" if vector else "labels": names}
        )

    def _panel(self, options: Namespace) -> Batch:
        table, columns, title = self._table, self._columns, self._table.title
        numeric = [*columns.values, *columns.sizes.values()]
        long = {title(i): self._keys[i] for i in columns.ids}
        long |= dict(zip(map(title, numeric), table.numbers(numeric).T, strict=True))
        long[self._time_name] = self._keys[columns.time or 0]
        keywords = given(options, "absent", "freq", "start", "end")
        for role in keywords.keys() & ("freq", "start", "end"):
            if role in columns.bounds:
                keywords[role] = title(columns.bounds[role])
                long[keywords[role]] = table.optional_times(columns.bounds[role])
            else:
                keywords[role] = number_or_text(keywords[role])
        try:
            panel = Panel.from_long(
                pa.table(long),
                id=list(map(title, columns.ids)) or None,
                time=self._time_name,
                value=list(map(title, columns.values)),
                **{role: title(column) for role, column in columns.sizes.items()},
                **keywords,
            )
        except RepeatedRow as error:
            where = " and ".join(map(table.place, error.fields["rows"]))
            raise RepeatedRow(error.template, **error.fields | {"where": where}) from None
        return opened(panel)

    def in_kind(self, results: dict[str, Any]) -> pa.Table:
        """The file's rows, with their ids and times. A lone result takes the file's headers."""
        names, arrays = [], []
        for quantity, result in results.items():
            if not isinstance(result, pa.Table):
                values = self._columns.values
                result = pa.table(
                    {self._table.title(values[0]) if len(values) == 1 else quantity: result}
                )
            result = result if self._rank is None else result.take(self._rank)
            lone = len(results) == 1
            names += [
                n if lone or n == quantity else f"{n}_{quantity}" for n in result.column_names
            ]
            arrays += result.columns
        keys = sorted(self._keys)
        return pa.table(
            [*(self._keys[i] for i in keys), *arrays],
            [*(self._key_name(i) for i in keys), *names],
        )


def number_or_text(text: str) -> Any:
    for kind in int, float:
        with suppress(ValueError):
            return kind(text)
    return text


def _has_time_across(table: Table) -> bool:
    width = len(table.names)
    mostly_dates = sum(bool(is_date(name)) for name in table.names) > max(width / 2, 1)
    return mostly_dates and all(table.kind(column) != "dates" for column in range(width))


def _note_counter(first: np.ndarray, name: str, count: int) -> None:
    if count > 1 and len(first) > 4 and (np.diff(first) == 1).all():
        warnings.warn(f"{name!r} counts up by 1; if it is the time, give --time", stacklevel=2)


def _require_all_components(table: Table, columns: list[int], values: np.ndarray) -> None:
    if (empty := np.isnan(values).all(axis=0)).any():
        raise ValueError(
            f"{table.title(columns[empty.argmax()])!r} is empty, which makes every row missing; "
            "choose the components with --value"
        )


def _refuse_sizes_among_shares(table: Table, columns: list[int], values: np.ndarray) -> None:
    """A column of totals or of sample sizes would be taken for the largest share."""
    rows = values[~np.isnan(values).any(axis=1)]
    if len(rows) < 3 or len(columns) < 3:
        return
    largest = int(rows.sum(axis=0).argmax())
    rest = rows.sum(axis=1) - rows[:, largest]
    if any((abs(rest - whole) < 0.03 * whole).all() for whole in (1, 100, rows[:, largest])):
        name = table.title(columns[largest])
        raise ValueError(
            f"the other columns add up to a whole, so {name!r} is not a share; give --skip "
            f"{name!r}, or name the components with --value"
        )
