"""A dict, a table or a DataArray of several variables, each matched to the steps of a batch."""

from collections.abc import Iterator, Mapping
from importlib import import_module
from typing import Any

import narwhals as nw
import numpy as np

from ..support import checks
from ..support.libraries import has_index, is_table, library_of
from . import numbering, tables
from .batch import Batch
from .calendar import Calendar
from .labelled import by_label
from .labels import Labels
from .times import calendar_of, check_comparable, holds_times, periods_of
from .variable import ABSENT, Variable, codes_of, spans_of
from .wide import Wide

_ROWS_AT_ONCE = 1 << 20  # of a long table, so that matching it needs little memory
Wanted = Mapping[Any, bool] | None  # the names to read, and whether each is text


def read(x: Any, batch: Batch, wanted: Wanted, by_series: bool) -> tuple[dict[Any, Variable], Any]:
    """The variables by name, and the name of their dimension."""
    dimension = None
    if isinstance(x, Mapping):
        parts = x
    elif library_of(x) == "xarray":
        parts, dimension = split_xarray(x, getattr(batch, "dims", None))
    elif not hasattr(x, "columns"):
        name = getattr(x, "name", None) or (next(iter(wanted)) if len(wanted or ()) == 1 else 0)  # type: ignore[arg-type]
        parts = {name: x}
    elif getattr(x.columns, "nlevels", 1) > 1:  # the series, and then the variable
        parts = {name: x.xs(name, axis=1, level=-1) for name in x.columns.unique(-1)}
    elif by_series and _is_like_y(x, batch, wanted):
        parts = {"x": x}
    else:
        return _from_table(x, batch, wanted), None
    return _each(parts, batch, wanted), dimension


def _each(parts: Mapping[Any, Any], batch: Batch, wanted: Wanted) -> dict[Any, Variable]:
    return {
        name: _one(part, batch, f"x[{name!r}]", wanted[name] if wanted else None)
        for name, part in parts.items()
        if wanted is None or name in wanted
    }


def _is_like_y(x: Any, batch: Batch, wanted: Wanted) -> bool:
    """Whether a table's columns are y's series, and so hold one variable. Positions do not tell."""
    names = set(tables.frame_of(x, "x").columns)
    if wanted is not None:
        return list(wanted) == ["x"] and "x" not in names
    keys = batch.labels.keys if batch.labels and batch.grid.shape else []
    return len(keys) > 1 and names.issuperset(keys) and keys != list(range(len(keys)))


def split_xarray(x: Any, dims: Any) -> tuple[dict[Any, Any], Any]:
    """The variables of an xarray, by name, and the dimension that y's `dims` lack."""
    if not hasattr(x, "variable"):  # a Dataset
        return dict(x.data_vars), None
    own = [dim for dim in x.dims if dim not in dims] if dims else x.dims[1:][-1:]
    if not own:
        return {x.name or 0: x}, None
    if len(own) > 1:
        raise ValueError(f"x may have one dimension that y lacks, but has {own}")
    names = x.get_index(own[0])
    if not names.is_unique:
        raise ValueError(f"x has a name twice along {own[0]!r}")
    return {name: x.isel({own[0]: k}, drop=True) for k, name in enumerate(names.tolist())}, own[0]


# One variable, in any form that a per-step argument takes


def _one(value: Any, batch: Batch, name: str, is_text: bool | None) -> Variable:
    if isinstance(value, Variable):  # it has been matched already
        return value
    value, levels = _coded(value, batch, name, is_text)
    values = _by_date(value, batch)
    values = batch.per_step(value, name) if values is None else values
    if levels is None:
        return Variable.of_array(values, name, False)
    return Variable(np.nan_to_num(values, nan=ABSENT).astype(np.int32), levels)


def _by_date(value: Any, batch: Batch) -> np.ndarray | None:
    """A dated column, frame or DataArray on the batch's steps, with NaN for what it lacks.

    None if `batch.per_step` is to do it, which reads in place, but refuses what is incomplete.
    """
    calendar, library, labels = batch.calendar, library_of(value), None
    if not calendar or not calendar.rises:
        return None
    if library == "xarray" and (dims := getattr(batch, "dims", None)):
        if dims[0] not in value.indexes or value.ndim > 2 or not set(value.dims) <= set(dims):
            return None
        value = value.transpose(dims[0], ...)
        if value.ndim == 2 and (len(dims) > 2 or dims[1] not in value.indexes):
            return None
        stamps, values = calendar_of(value.indexes[dims[0]]), value.values
        labels = Labels.of_dimensions(value, dims[1:]) if value.ndim == 2 else None
    elif has_index(value) and value.ndim == 1:
        is_by_id = value.index.name in getattr(batch.labels, "names", ()) and value.index.name
        stamps, values = None if is_by_id else calendar_of(value.index), by_label(value)[1]
    elif library and is_table(value) and not batch.axis:
        if not (batch.labels and set(tables.frame_of(value, "x").columns) & set(batch.labels.keys)):
            return None
        wide = Wide.of(value, library, 0, False, ordered=False)
        stamps, values, labels = wide.calendar, wide.values[..., 0], wide.labels
    else:
        return None
    if not (stamps and stamps.is_like(calendar)) or (labels and not batch.labels):
        return None
    rows = _rows_by_time(stamps, batch)
    places = labels.find(batch.labels) if labels else np.zeros(1, np.intp)  # type: ignore[arg-type]
    is_staggered = hasattr(batch, "coordinates")
    if min(rows.min(), places.min(initial=0)) >= 0 and not (is_staggered and labels):
        return None
    if is_staggered:
        series, periods = batch.coordinates()  # type: ignore[attr-defined]
        rows, places = rows[periods], places[series] if labels else places
    else:
        rows = rows.reshape(-1, *(1,) * len(batch.grid.shape))
        places = places.reshape(batch.grid.shape) if labels else places
    found = checks.real_array(values, "x").reshape(len(stamps), -1)[rows, places]
    return np.where((rows < 0) | (places < 0), np.nan, found)[..., None]


def _coded(value: Any, batch: Batch, name: str, is_text: bool | None) -> tuple[Any, Any]:
    """`value` with codes in place of its text, and their levels. Numbers have none."""
    library, levels = library_of(value), dict[str, int]()
    if is_text is False:
        return value, None
    if library == "xarray" or isinstance(value, Mapping | np.ndarray | list | tuple | str):
        items = list(value.values()) if isinstance(value, Mapping) else value
        array = np.asanyarray(items, None if hasattr(items, "dtype") else object)
        codes, found, _ = Variable.of_array(array, name, is_text)
        if found is None:
            return value, None
        if isinstance(value, Mapping):
            return dict(zip(value, codes, strict=True)), found
        return value.copy(data=codes) if library else codes, found
    if library is None:
        return value, None
    if (column := tables.column_of(value)) is not None:
        if not (is_text or _holds_text(column)):
            return value, None
        codes = _codes(column, levels)
        if has_index(value):
            return import_module(library).Series(codes, value.index), list(levels)
        return codes, list(levels)
    frame, keys = tables.frame_of(value, name), _key_names(batch)
    columns = [column for column in frame.iter_columns() if column.name not in keys]
    if not (is_text or any(_holds_text(x) and not holds_times(x.to_native()) for x in columns)):
        return value, None
    coded = {x.name: _codes(x, levels) for x in columns if not holds_times(x.to_native())}
    table = tables.build(library, {x.name: coded.get(x.name, x) for x in frame.iter_columns()})
    if library == "pandas":
        table.index, table.columns = value.index, value.columns
    return table, list(levels)


def _holds_text(column: tables.Column) -> bool:
    native = column.to_native()
    if tables.in_numpy(getattr(native, "dtype", None), "O"):
        present = native.dropna().head(1).tolist()
        return not present or isinstance(present[0], str)
    return column.dtype in (nw.String, nw.Categorical, nw.Enum)


def _codes(column: tables.Column, levels: dict[str, int]) -> np.ndarray:
    codes = np.zeros(len(column), np.int16)
    for rows in _chunks(len(column)):
        part = column[rows]
        present = ~part.is_null().to_numpy()
        if present.any():
            numbers, distinct = numbering.factorized(part.drop_nulls())
            own = codes_of(distinct, levels)
            codes = codes if len(levels) < 2**15 else codes.astype(np.int32, copy=False)
            codes[rows][present] = own[numbers]
    return codes


def _chunks(count: int) -> Iterator[slice]:
    return (slice(at, min(at + _ROWS_AT_ONCE, count)) for at in range(0, count, _ROWS_AT_ONCE))


# A table with a column for each variable, and perhaps the series' ids and the times


def _key_names(batch: Batch) -> list[Any]:
    """Those of the ids and of the times."""
    ids = batch.labels.names if batch.labels is not None else ()
    time = batch.calendar.name if batch.calendar is not None else getattr(batch, "time_name", None)
    return [name for name in (*ids, time) if name is not None]


def _from_table(x: Any, batch: Batch, wanted: Wanted) -> dict[Any, Variable]:
    keys, index = _key_names(batch), getattr(x, "index", None)
    if index is not None:
        Labels.of_index(x.columns).check_distinct()
        if moved := [name for name in index.names if name in keys and name not in x.columns]:
            x = x.reset_index(moved)
    frame = tables.frame_of(x, "x")
    id_names = getattr(batch.labels, "names", ())
    ids = [name for name in id_names if name in keys and name in frame.columns]
    others = [name for name in frame.columns if name not in ids]
    times = [name for name in others if name in keys]
    times = times or [name for name in others if holds_times(frame[name].to_native())][:1]
    names = [name for name in others if name not in times and (wanted is None or name in wanted)]

    stamps, calendar = None, batch.calendar
    if calendar is not None and calendar.rises:
        if times:
            stamps = Calendar.of_column(frame.get_column(times[0]), times[0], calendar.library)
        elif index is not None:
            stamps = calendar_of(index)
    if stamps and calendar and stamps.times.dtype.kind == calendar.times.dtype.kind == "M":
        if calendar.zone and not stamps.zone:  # times without a zone are by the other's clock
            stamps = calendar.at(calendar.read(stamps.times, "x"))
        elif not calendar.zone:
            stamps = calendar.at(stamps.wall)
    if stamps is None:
        parts = {name: _undated(frame, ids + times, name, batch) for name in names}
        return _each(parts, batch, wanted)
    rows = _rows_by_id(frame, ids, stamps, batch) if ids else _rows_by_time(stamps, batch)
    in_place = len(rows) == len(frame) and (rows[1:] > rows[:-1]).all() and (rows[:1] == 0).all()
    variables = {}
    for name in names:
        column, levels = frame.get_column(name), dict[str, int]()
        is_text = _holds_text(column) if wanted is None else wanted[name]
        values = _codes(column, levels) if is_text else tables.numbers(column, f"x[{name!r}]")
        if not in_place:
            values = _gathered(values, rows, ABSENT if is_text else np.nan)
        if ids:
            values = _per_step(values, batch)
        variables[name] = Variable(values, list(levels) if is_text else None, not ids)
    return variables


def _undated(frame: Any, keys: list[Any], name: Any, batch: Batch) -> Any:
    """A table's variable, where there are no times to match it by, or they may be tied."""
    column = frame.get_column(name).to_native()
    if keys and hasattr(batch, "coordinates"):
        return frame[[*keys, name]].to_native()
    if getattr(batch, "index", None) is None and batch.grid.offsets is None:
        column = frame.get_column(name)
        values = column.to_numpy() if _holds_text(column) else tables.numbers(column, "x")
        if len(values) != batch.grid.n_steps:
            raise ValueError(f"x has {len(values)} steps, where {batch.grid.n_steps} are needed")
        shape = [1] * (batch.values.ndim - 1)
        shape[batch.axis] = -1
        return values.reshape(shape)
    return column


def _gathered(values: np.ndarray, rows: np.ndarray, absent: float) -> np.ndarray:
    """`values[rows]`, where −1 is no row."""
    complete = rows.min(initial=0) >= 0
    result = np.empty(len(rows), values.dtype if complete else np.result_type(values, absent))
    for part in _chunks(len(rows)):
        own = rows[part]
        if not complete:
            result[part] = absent
        result[part][own >= 0] = values[own[own >= 0]]
    return result


def _per_step(values: np.ndarray, batch: Batch) -> np.ndarray:
    """From the series end to end."""
    if batch.grid.offsets is None:
        values = np.moveaxis(values.reshape(*batch.grid.shape, batch.grid.n_steps), -1, 0)
    return values[..., None]


def _calendar_like(stamps: Calendar, batch: Batch) -> Calendar:
    assert batch.calendar is not None
    check_comparable(batch.calendar, stamps, "x")
    return batch.calendar


def _rows_by_time(stamps: Calendar, batch: Batch) -> np.ndarray:
    """The table's row for each period, or −1."""
    calendar = _calendar_like(stamps, batch)
    periods = periods_of(calendar, stamps.times)
    used, rows = np.flatnonzero(periods >= 0), np.full(spans_of(batch)[2], -1)
    rows[periods[used]] = used
    if (twice := rows[periods[used]] != used).any():
        raise ValueError(
            f"x has several rows for the time {stamps.show(used[twice.argmax()])}; it needs one, "
            "or else y's id columns"
        )
    return rows


def _rows_by_id(frame: Any, ids: list[Any], stamps: Calendar, batch: Batch) -> np.ndarray:
    """The table's row, or −1, for each step of the series end to end.

    With only some of the id columns, such as the store, a row serves a group of series.
    """
    calendar = _calendar_like(stamps, batch)
    labels: Any = batch.labels
    groups, (first, lengths, n_periods) = labels, spans_of(batch)
    if len(ids) < len(labels.names):
        parts = [[key[labels.names.index(name)] for key in labels.keys] for name in ids]
        groups = Labels(list(dict.fromkeys(zip(*parts, strict=True) if ids[1:] else parts[0])), ids)
        first, lengths = np.zeros(len(groups), np.int64), np.full(len(groups), n_periods)
    starts = lengths.cumsum() - lengths
    rows = np.full(lengths.sum(), -1, np.int32 if len(frame) < 2**31 else np.int64)
    for part in _chunks(len(frame) if len(groups) else 0):
        codes, given = numbering.labelled_rows(frame[part], ids)
        group = groups.find(given)[codes]
        steps = periods_of(calendar, stamps.times[part]) - first[group]
        used = np.flatnonzero((group >= 0) & (steps >= 0) & (steps < lengths[group]))
        places = starts[group[used]] + steps[used]
        twice = rows[places] >= 0
        rows[places] = part.start + used
        if (twice := twice | (rows[places] != part.start + used)).any():
            row = used[twice.argmax()]
            when, key = stamps.show(part.start + row), given.keys[codes[row]]
            raise ValueError(f"x has two rows at {when} for series {key!r}")
    if groups is labels:
        return rows
    first, lengths, _ = spans_of(batch)
    shifts = starts[groups.find(labels)] + first - (lengths.cumsum() - lengths)
    return rows[np.repeat(shifts, lengths) + np.arange(lengths.sum())]
