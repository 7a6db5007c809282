"""A fit's intervals in the form of its other results, and in its summary."""

from contextlib import suppress
from typing import Any

import numpy as np

from ..core.observations import Observations
from ..results.table import Table, printed_rows
from ..support.text import first_few
from ..support.types import PerSeriesResult
from .estimates import Estimates, cell_labels
from .intervals import SHORT, intervals_of
from .restricted import OtherData

Interval = tuple[PerSeriesResult, PerSeriesResult]
_LEVEL = 95
_MOST_NAMED = 10


def labelled_intervals(
    data: Observations, found: Estimates, pool: str, level: float
) -> dict[str, Interval]:
    """What all series of a pooled fit share is one pair of numbers."""
    own, batch, ends = found.parameters, data.batch, intervals_of(data, found, pool, level).ends
    shared = {name: x.ndim == 1 for name, x in own.columns.items()}
    shared["halflife"] = shared["discount"]
    shared["persistence"] = shared["discount"] and shared["data_weight"]

    def shown(name: str, cells: np.ndarray) -> Any:
        values = own.family.shown(cells) if name == "anchor" else cells[..., 0]
        if pool != "none" and shared[name] and batch.grid.shape and len(values):
            return values[0]
        return batch.wrap_series(values.reshape(batch.grid.shape + values.shape[1:]))

    return {name: (shown(name, lower), shown(name, upper)) for name, (lower, upper) in ends.items()}


def with_intervals(table: Table, data: Observations | None, found: Estimates, pool: str) -> Table:
    """A fit's summary, with each interval after its estimate, in the rows that it prints."""
    if found.parameters.family.marginals:  # a composite likelihood gives none
        return table
    rows, intervals = np.array(printed_rows(len(table)), np.intp), None
    with suppress(OtherData):
        intervals = data and intervals_of(data, found, pool, _LEVEL, rows)
    if not intervals:
        note = "This fit no longer has its data. For intervals, call interval(95, y) with them."
        return Table(table.title, table.columns, note)

    names = [*found.errors]
    names += ["halflife"] * ("discount" in names)
    names += ["persistence"] * bool({"discount", "data_weight"} & {*names})
    texts = {}
    for name in names:
        cells = intervals.ends[name].T
        for label, pairs in zip(
            cell_labels(name, len(cells), found.parameters.components), cells, strict=True
        ):
            texts[label] = np.full(len(table), "", object)
            texts[label][rows] = [_bracketed(*pair) for pair in pairs]
    columns = {}
    for label, column in table.columns.items():
        columns[label] = column
        if label in texts:
            columns[f"{label}_{_LEVEL}"] = texts[label]
    return Table(table.title, columns, _warning(table, rows[intervals.is_short]))


def _bracketed(lower: float, upper: float) -> str:
    """With four digits, or as many as tell the ends apart."""
    digits = next((k for k in range(4, 15) if f"{lower:.{k - 1}g}" != f"{upper:.{k - 1}g}"), 4)
    return f"[{lower:.{digits}g}, {upper:.{digits}g}]"


def _warning(table: Table, short: np.ndarray) -> str:
    if not len(short):
        return ""
    which = "The series is"
    if len(table) > 1:
        named = first_few(table["series"][short].tolist(), most=_MOST_NAMED)
        which = f"Series {named} is" if len(short) == 1 else f"Each of the series {named} is"
    return (
        f"{which} short for its persistence, with under {SHORT} / (1 − persistence) observations.\n"
        "Its standard errors are then too small, so go by the intervals."
    )
