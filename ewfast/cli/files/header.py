"""Finding the column names and the first row of data among titles, units and export details."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from .dates import is_date
from .numbers import is_number
from .style import Style

_COLUMNS = 64  # enough to tell names from data


class Row(NamedTuple):
    line: int
    cells: list[str]

    def cell(self, column: int) -> str:
        return self.cells[column].strip() if column < len(self.cells) else ""

    @property
    def is_blank(self) -> bool:
        return not any(map(str.strip, self.cells))


def find_header(rows: Sequence[Row], style: Style) -> tuple[int | None, int]:
    """The places in `rows`, the file's first, of the names (None without any) and of the data."""
    sample = _Sample(rows, style)
    if style.header == 0:
        return None, sample.data_from(0)
    if style.header is None:
        header = sample.best_header()
    else:
        header = next((i for i, row in enumerate(rows) if row.line == style.header), -1)
        if header < 0 or rows[header].is_blank:
            raise ValueError(f"line {style.header} has no column names; check --header")
    return header, sample.data_from(header + 1)


class _Sample:
    """A file's first rows. The later half of them shows what the data look like."""

    def __init__(self, rows: Sequence[Row], style: Style) -> None:
        self.rows, self.markers = rows, {*style.markers, *style.zero}
        filled = [row for row in rows if not row.is_blank]
        self.later = filled[len(filled) // 2 :]
        self.width = max(len(row.cells) for row in self.later)
        self.date = next(iter(self._columns_of(is_date)), None)
        self.numbers = self._columns_of(is_number)

    def _columns_of(self, fits: Callable[[str], object]) -> list[int]:
        def mostly(column: int) -> bool:
            cells = [row.cell(column) for row in self.later if self._has_value(row, column)]
            return 2 * sum(bool(fits(cell)) for cell in cells) >= max(len(cells), 1)

        return list(filter(mostly, range(min(self.width, _COLUMNS))))

    def _has_value(self, row: Row, column: int) -> bool:
        return row.cell(column).lower() not in self.markers

    def _is_surely_data(self, row: Row) -> bool:
        if self.date is not None:
            return bool(is_date(row.cell(self.date)))
        cells = [row.cell(column) for column in self.numbers if self._has_value(row, column)]
        return bool(cells) and all(map(is_number, cells))

    def _may_be_data(self, row: Row) -> bool:
        """A row with a typing error must count, so that it is reported and not skipped."""
        if self.date is not None and row.cell(self.date):
            return row.cell(self.date)[0].isdigit() or self._is_surely_data(row)
        if row.is_blank:
            return self.date is None
        cells = [row.cell(column) for column in self.numbers if self._has_value(row, column)]
        if self.date is not None:
            return any(map(is_number, cells))
        return not cells or any(re.search(r"\d", cell) for cell in cells)

    def data_from(self, start: int) -> int:
        places = range(start, len(self.rows))
        return next((i for i in places if self._may_be_data(self.rows[i])), start)

    def _merit(self, row: Row) -> tuple[int, int, int]:
        """A header names every column, but perhaps not the first, and seldom with a number."""
        names = {row.cell(column) for column in range(self.width)} - {""}
        numbers = sum(bool(is_number(row.cell(column))) for column in self.numbers)
        return len(names) + (not row.cell(0)), len(names), -numbers

    def best_header(self) -> int:
        rows = self.rows
        end = next((i for i, row in enumerate(rows) if self._is_surely_data(row)), None)
        above = [i for i, row in enumerate(rows[:end]) if not row.is_blank]
        if end is None:
            return above[0]
        merits = {i: self._merit(rows[i]) for i in above}
        best = [i for i in above if merits[i] == max(merits.values())]
        if not best or (self.width > 2 and merits[best[0]][0] == 1):
            raise ValueError(
                f"line {rows[end].line} looks like data, and no line above it names the columns; "
                "give the line of the names, as in --header 1, or --header 0 if there are none"
            )
        # What stands above an empty row is a title.
        best = [i for i in best if not any(row.is_blank for row in rows[i : best[-1]])]
        if len(best) > 1:
            first, second = (rows[i].line for i in best[-2:])
            raise ValueError(
                f"line {first} or line {second} could hold the column names; "
                f"give --header {first} or --header {second}"
            )
        return best[0]
