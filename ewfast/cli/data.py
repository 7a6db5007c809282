"""A file as the `y` of a call, and results under the file's labels."""

import datetime
import warnings
from argparse import Namespace
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa

from ..data import Batch, Labels, opened, tables
from ..data.calendar import Calendar
from ..data.dates import BadDate, parse_dates
from ..data.panel import Panel
from ..data.wide import Wide
from ..data.zones import without_clock_changes
from ..families import Family
from ..results.fit import Fit, form_of
from ..support.errors import RepeatedRow
from .columns import Columns
from .covariates import read_covariate, read_planned, wanted_of
from .files import Style, Table, read_table, read_times
from .files.table import TEXT, tidy
from .files.times import optional_times
from .files.writing import Result
from .files.zones import in_zone
from .parser import given
from .timing import check_first, check_not_a_part
from .totals import named_columns

_MOST_TRAITS = 100_000  # distinct values in a column that describes the series
_TELL_APART = (
    ". Repeat {id} or {time} if a column tells them apart; give {zone} if clocks went back"
)


class _Matrix(Wide):
    """Its results per step stay in one array. An Arrow column for each series takes kilobytes."""

    def wrap(self, array: Any) -> Any:
        return array if self.grid.shape and array.ndim == 2 else super().wrap(array)


class Data:
    """`y` and `keywords` are the arguments of a call. `monthly` says that the file names no days.

    `keywords` has the `sizes`, and `x` if there are covariates: those of --x or of a `saved` fit.
    With `compact`, values that float32 holds exactly, such as counts, are kept in it.
    Without `with_x`, the covariates come from another file.
    """

    def __init__(
        self,
        options: Namespace,
        family: Family | None,
        compact: bool = False,
        saved: Any = None,
        with_x: bool = True,
    ) -> None:
        vector = family is not None and family.is_vector
        declined: Any = {} if given(options, "future") else None
        self.style = Style(**given(options, *Style._fields), declined=declined)
        table, wanted = read_table(options.file, self.style), wanted_of(options, saved)
        options, unread = _as_saved(options, saved, table), list(options.skip or ())
        if not with_x:
            unread, wanted = unread + list(filter(table.has, wanted)), {}
        if skipped := {table.find(name, "--skip") for name in unread}:
            if len(skipped) == len(table.names):
                raise ValueError("--skip leaves no column")
            table = table.only([i for i in range(len(table.names)) if i not in skipped])
        if options.transpose:
            for column, kind in table.kinds(range(1, len(table.names))).items():
                if kind != "numbers":
                    name = table.title(column)
                    raise ValueError(f"{name!r} is not a step, with numbers; give --skip {name!r}")
            table = table.transposed()
        columns, blank = Columns.of(table, options, wanted), table.blank_rows()
        if columns.time:
            table = table.without_rows(blank)
        elif len(blank) and len(table.names) > 1:
            place = table.place(blank[0])
            warnings.warn(f"empty rows, such as {place}, count as missing steps", stacklevel=2)
        self._columns, self._series = columns, list(map(table.title, columns.values))
        self._rank: np.ndarray | None = None  # of each row in time, if they are out of order
        self._keys: dict[int, pa.Array] = {}  # the ids, and the time or the caption, by column
        self._names = {column: table.title(column) for column in [0, *columns.ids]}
        self.monthly, self._date_format = False, options.date_format
        self._read_keys(table, options)
        self.sizes: dict[str, Any] = {}
        is_long = columns.ids or given(options, "absent", "freq", "start", "end")
        self.y = self._panel(table, options) if is_long else self._wide(table, options, vector)
        self.groups = {"groups": list(map(table.title, columns.groups))} if columns.groups else {}
        self._time_parts = list(map(table.title, columns.time))
        self.x = self._covariates(table, wanted, saved is None) if wanted else None
        if vector and family and family.picture == "share" and not options.value:
            _refuse_sizes_among_shares(table, columns.values, self.y.values)
        calendar = self.y.calendar
        is_uneven = calendar is not None and len(calendar) > 2 and calendar.extended(1) is None
        if (is_uneven or calendar is None) and not columns.ids:
            _refuse_unnamed_ids(table, columns.others)
        if is_uneven and options.absent != "irregular":
            warnings.warn(
                "the times are unevenly spaced, and a model with no season counts each as one "
                "step; to count the gaps, give --absent",
                stacklevel=2,
            )
        del table
        pa.default_memory_pool().release_unused()
        if compact and not is_long:
            with np.errstate(over="ignore"):
                narrow = self.y.values.astype(np.float32)
            if not (narrow < self.y.values).any() and not (narrow > self.y.values).any():
                self.y = self.y.replaced(values=narrow)  # results keep the dtype of the batch

    @property
    def keywords(self) -> dict[str, Any]:
        return self.sizes | ({} if self.x is None else {"x": self.x})

    def _covariates(self, table: Table, wanted: dict[str, Any], titled: bool) -> pa.Table:
        """With the ids and the time. If they are `titled`, they take the file's own names."""
        columns = self._columns
        x = {self._names[k]: self._keys[k] for k in (*columns.ids, *columns.time[:1])}
        names = list(map(table.title, columns.covariates) if titled else wanted)
        for name, column, is_text in zip(names, columns.covariates, wanted.values(), strict=True):
            x[name] = read_covariate(table, column, is_text)
        self._is_text = {
            name: bool(is_text) or x[name].type == TEXT
            for name, is_text in zip(names, wanted.values(), strict=True)
        }
        return pa.table(x)

    def planned(self, options: Namespace) -> dict[str, Any]:
        """The `x` of a forecast, from --future."""
        if self.x is None:
            return {}
        columns = self._columns
        time = (self._names[columns.time[0]], self._time_parts) if columns.time else None
        ids = [self._names[column] for column in columns.ids]
        return {"x": read_planned(options, self.style, self.x, self._is_text, ids, time)}

    def _read_keys(self, table: Table, options: Namespace) -> None:
        columns, series = self._columns, np.zeros(len(table), np.int64)
        for column in columns.ids:
            labels, codes = table.labels(column)
            self._keys[column], series = labels.take(codes), series * len(labels) + codes
        if columns.time:
            first, *parts = columns.time
            times, self.monthly = read_times(table, columns.time)
            if not parts:
                check_not_a_part(table, first, times, bool(columns.ids))
            with table.placing(columns.time):
                self._keys[first] = in_zone(times, series, options.zone) if options.zone else times
            self._names[first] = "time" if parts else table.names[first] or "time"
        elif columns.caption is not None:
            self._keys[columns.caption] = table.cells([columns.caption])

    def _wide(self, table: Table, options: Namespace, vector: bool) -> Batch:
        columns, calendar = self._columns, None
        order: Any = slice(None)
        if columns.time:
            times: Any = tables.column_of(self._keys[columns.time[0]])
            name = self._names[columns.time[0]]
            calendar = Calendar.of_column(times, name, "pyarrow")
            steady = calendar.times if calendar.zone else without_clock_changes(calendar.times)
            if not (steady[1:] > steady[:-1]).all():
                order = np.argsort(calendar.times, kind="stable")
                calendar, self._rank = calendar.at(calendar.times[order]), np.argsort(order)
                if (tied := calendar.times[1:] == calendar.times[:-1]).any():
                    at = int(tied.argmax())
                    raise ValueError(
                        f"{name!r} is {calendar.show(at)} on {table.place(order[at])} and on "
                        f"{table.place(order[at + 1])}; give --id if a column names the series, "
                        "--time for each column with a part of the time, --zone if the clocks "
                        "went back, or else --absent irregular or --no-time"
                    )
                is_dates = calendar.times.dtype.kind == "M"
                if not (options.time or is_dates or (np.diff(order) == -1).all()):
                    raise ValueError(
                        f"{name!r} looks like the time, but is not in order; give --time to sort "
                        "by it, or --no-time if it is a series"
                    )
        numbers = table.numbers([*columns.values, *columns.sizes.values()])[order]
        values, sizes = np.split(numbers, [len(columns.values)], axis=1)
        if not (columns.time or options.no_time or options.value) and len(self._series) > 1:
            check_first(values[:, 0], self._series[0], vector)
        if vector:
            _require_all_components(table, columns.values, values)
        for role, size in zip(columns.sizes, sizes.T.copy(), strict=True):
            self.sizes[role] = size if vector else size[:, None]
        names = Labels(self._series, library="pyarrow")
        return _Matrix.of_array(values, 0, vector).replaced(
            calendar=calendar, library="pyarrow", **{"components" if vector else "labels": names}
        )

    def _panel(self, table: Table, options: Namespace) -> Batch:
        columns, title = self._columns, table.title
        numeric = [*columns.values, *columns.sizes.values()]
        long = dict(zip(map(title, numeric), table.numbers(numeric).T, strict=True))
        long |= {self._names[column]: keys for column, keys in self._keys.items()}
        for column in columns.groups:
            labels, codes = table.labels(column, "group")
            long.setdefault(title(column), labels.take(codes))
        is_kept = given(options, "save") or named_columns(options) or options.command == "update"
        for column in columns.unused if is_kept else ():
            if title(column) not in long and (trait := _trait(table, column)) is not None:
                long[title(column)] = trait
        keywords = given(options, "absent", "freq", "start", "end")
        if options.freq:
            keywords["freq"] = _number_or_text(options.freq)
        for role in keywords.keys() & ("start", "end"):
            if role in columns.bounds:
                keywords[role] = title(columns.bounds[role])
                long[keywords[role]] = optional_times(table, columns.bounds[role])
            else:
                keywords[role] = self.time(keywords[role])
        try:
            panel = Panel.from_long(
                pa.table(long),
                id=list(map(title, columns.ids)) or None,
                time=self._names[columns.time[0]],
                value=self._series,
                **{role: title(column) for role, column in columns.sizes.items()},
                **keywords,
            )
        except RepeatedRow as error:
            where = " and ".join(map(table.place, error.fields["rows"]))
            template = error.template + _TELL_APART
            raise RepeatedRow(template, **error.fields | {"where": where}) from None
        return opened(panel)

    def time(self, text: str) -> Any:
        """A time in an option, for the calendar to read. It may be in the file's own format."""
        is_date = any(pa.types.is_temporal(self._keys[i].type) for i in self._columns.time[:1])
        return read_time(text, is_date, self._date_format)

    def in_kind(self, results: dict[str, Any]) -> Result:
        """The file's rows, with their ids and times. A lone result takes the file's headers."""
        keys = sorted(self._keys)
        names, arrays = [self._names[i] for i in keys], [self._keys[i] for i in keys]
        for quantity, result in results.items():
            if isinstance(result, pa.Table):
                own, columns = result.column_names, result.columns
            else:
                is_per_series = isinstance(result, np.ndarray) or len(self._series) == 1
                own, columns = self._series if is_per_series else [quantity], [result]
            names += [x if len(results) == 1 or x == quantity else f"{x}_{quantity}" for x in own]
            for column in columns:
                is_rows = self._rank is None
                arrays.append(column if is_rows else np.asarray(column)[self._rank])
        return Result(names, arrays)


def ids_of(form: Batch) -> list[str]:
    """The columns that named a fit's series, if they came in a long table."""
    if form.behind is None or form.labels is None:
        return []
    is_stacked = form.labels.names[-1:] == ("variable",)
    return list(map(str, form.labels.names[: -1 if is_stacked else None]))


def _as_saved(options: Namespace, saved: Any, table: Table) -> Namespace:
    """A file that has the columns of a saved fit's long table is by default read as that was."""
    form: Any = form_of(saved) if isinstance(saved, Fit) else None
    if form is None or form.behind is None or options.no_time or options.transpose:
        return options
    usual = {
        "id": ids_of(form),
        "time": [str(form.time_name)] * (form.time_name != "time"),  # which may have had parts
        "value": list(map(str, form.value_names.keys if form.value_names else ())),
    }
    found = {k: x for k, x in usual.items() if all(map(table.has, x))}
    if "id" not in found and not options.id:
        return options
    defaults = {k: x for k, x in (found | {"absent": form.absent}).items() if x}
    return Namespace(**vars(options) | defaults | given(options, *defaults))


def read_time(text: str, is_date: bool, date_format: str | None) -> Any:
    if not is_date:
        return _number_or_text(text)
    try:
        times, zone, _ = parse_dates([text], form=date_format)
    except BadDate:
        times, zone, _ = parse_dates([text], "the option")
    return times[0].astype("M8[us]").item().replace(tzinfo=datetime.UTC) if zone else times[0]


def _trait(table: Table, column: int) -> pa.Array | None:
    """A column that may describe the series, with its text as tidy as that of ids."""
    cells = table.cells([column])
    if cells.type != TEXT:
        return None if pa.types.is_nested(cells.type) else cells
    coded = cells.dictionary_encode()
    if len(coded.dictionary) > _MOST_TRAITS:
        return None
    texts = [tidy(text) or None for text in coded.dictionary.to_pylist()]
    return pa.array(texts, TEXT).take(coded.indices)


def _number_or_text(text: str) -> Any:
    for kind in int, float:
        with suppress(ValueError):
            return kind(text)
    return text


def _refuse_unnamed_ids(table: Table, columns: list[int]) -> None:
    """Where times do not repeat, only a column of a few names shows that series are mixed."""
    for column in columns:
        if table.is_text(column) and not table.is_blank(column).any():
            name = table.title(column)
            if 1 < len(table.labels(column)[0]) <= len(table) / 2:
                raise ValueError(
                    f"{name!r} could name the series of each row; give --id {name!r}, or --skip "
                    f"{name!r} if all the rows belong together"
                )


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
