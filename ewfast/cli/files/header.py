"""Finding the column names and the first row of data among titles, units and export details."""

import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate, islice
from typing import NamedTuple

from ...data.dates import is_date
from .numbers import is_number
from .style import Style

_COLUMNS, _ROWS, _FEWEST_ROWS, _CELLS = 64, 400, 24, 1 << 16  # enough to tell names from data
is_year = re.compile(r"(18|19|20)\d\d(\.0)?").fullmatch


class Row(NamedTuple):
    line: int
    cells: list[str]

    def cell(self, column: int) -> str:
        return self.cells[column].strip() if column < len(self.cells) else ""

    @property
    def is_blank(self) -> bool:
        return not any(map(str.strip, self.cells))


def sample(rows: Iterator[Row]) -> list[Row]:
    """The top left corner of a file."""
    corner: list[Row] = []
    for line, cells in islice(rows, _ROWS):
        corner.append(Row(line, cells[:_COLUMNS]))
        if len(corner) >= max(_CELLS / (len(cells) + 1), _FEWEST_ROWS):
            break
    return corner


def find_header(rows: Callable[[], Iterator[Row]], style: Style) -> tuple[list[str], Row]:
    """The columns' names, and the start of the first row of data."""
    top = _Top(sample(rows()), style)
    if style.header is None:
        header = top.header(list(islice(rows(), top.names_end())))
    else:
        lines = set(style.header) - {0}
        header = [row for row in islice(rows(), max(style.header)) if row.line in lines]
        if absent := lines - {row.line for row in header if not row.is_blank}:
            raise ValueError(f"line {min(absent)} has no column names; check --header")
    lines = {row.line for row in header}
    if not (below := [row for row in top.rows if row.line > max(lines, default=0)]):
        raise ValueError("the file has column names but no rows of data")
    first = next(filter(top.may_be_data, below), below[0])
    above = [row.line for row in top.rows if row.line < first.line and not row.is_blank]
    if skipped := sorted(set(above) - lines):
        which = f"line {skipped[0]}" if len(skipped) == 1 else f"{len(skipped)} lines"
        names = f", and took the names from line {header[0].line}" if header else ""
        warnings.warn(f"skipped {which} above the data{names}", stacklevel=2)
    if header:
        return _names(header), first
    return [""] * max(len(row.cells) for row in islice(rows(), len(top.rows))), first


def _names(header: Sequence[Row]) -> list[str]:
    """Several rows give names such as "Close AAA". An upper name spans the empty cells after it."""
    if len(header) == 1:
        return header[0].cells
    width = max(len(row.cells) for row in header)
    *upper, lowest = ([row.cell(column) for column in range(1, width)] for row in header)
    spanned = [accumulate(row, _own_or_left) for row in upper]
    names = [
        " ".join(dict.fromkeys(filter(None, parts))) * any(row.cell(column) for row in header)
        for column, parts in enumerate(zip(*spanned, lowest, strict=True), 1)
    ]
    # The upper cells of the first column say what their rows hold.
    return [next((row.cell(0) for row in reversed(header) if row.cell(0)), ""), *names]


def _own_or_left(left: str, own: str) -> str:
    return own or left


class _Top:
    """A file's first rows. The later half of them shows what the data look like."""

    def __init__(self, rows: list[Row], style: Style) -> None:
        self.rows, self.markers = rows, {*style.markers, *style.zero}
        if not (filled := [row for row in rows if not row.is_blank]):
            raise ValueError("the file is empty, or starts with nothing but empty rows")
        self.later = filled[len(filled) // 2 :]
        self.width = max(len(row.cells) for row in self.later)
        self.dates, self.numbers = self._columns_of(is_date)[:1], self._columns_of(is_number)

    def _values(self, row: Row, columns: Sequence[int]) -> list[str]:
        return [cell for cell in map(row.cell, columns) if cell.lower() not in self.markers]

    def _columns_of(self, fits: Callable[[str], object]) -> list[int]:
        def mostly(column: int) -> bool:
            cells = [cell for row in self.later[:40] for cell in self._values(row, [column])]
            return 2 * sum(bool(fits(cell)) for cell in cells) >= max(len(cells), 1)

        return list(filter(mostly, range(self.width)))

    def _is_surely_data(self, row: Row) -> bool:
        cells = self._values(row, self.dates or self.numbers)
        return bool(cells) and all(map(is_date if self.dates else is_number, cells))

    def may_be_data(self, row: Row) -> bool:
        """A row with a typing error must count, so that it is reported and not skipped."""
        key, cells = [*self.dates, 0][0], self._values(row, self.numbers)
        if self.dates and row.cell(key):
            return row.cell(key)[0].isdigit() or self._is_surely_data(row)
        if row.is_blank:
            return not self.dates
        if self.dates or (cells and not row.cell(0) and all(x.cell(0) for x in self.later)):
            return any(map(is_number, cells))
        return not cells or any(re.search(r"\d", cell) for cell in cells)

    def names_end(self) -> int:
        """The number of rows that could hold names. Those include a row of years after a word."""
        end = next((i for i, row in enumerate(self.rows) if self._is_surely_data(row)), None)
        if end is None:
            return 1 + next(i for i, row in enumerate(self.rows) if not row.is_blank)
        years = list(map(self.rows[end].cell, self.numbers))
        is_years = len(set(years)) == len(years) > 1 and all(map(is_year, years))
        is_named = any(all(map(row.cell, self.numbers)) for row in self.rows[:end])
        return end + (is_years and not is_named and not self.dates and 0 not in self.numbers)

    def _merit(self, row: Row) -> tuple[int, int, int]:
        """A header names every column, but perhaps not the first, and seldom with a number."""
        names = set(map(row.cell, range(self.width))) - {""}
        numbers = sum(bool(is_number(row.cell(column))) for column in self.numbers)
        return len(names) + (not row.cell(0)), len(names), -numbers

    def _tell_apart(self, header: Sequence[Row]) -> bool:
        """Whether these rows give each column of numbers a name of its own."""
        names = _names(header)
        given = list(filter(None, map(str.strip, names)))
        unnamed = [not Row(0, names).cell(column) for column in self.numbers]
        return len(set(given)) == len(given) and unnamed == sorted(unnamed, reverse=True)

    def header(self, above: list[Row]) -> list[Row]:
        merits = {i: self._merit(row) for i, row in enumerate(above) if not row.is_blank}
        best = [i for i in merits if merits[i] == max(merits.values())]
        if not best or (self.width > 2 and merits[best[0]][0] == 1):
            raise ValueError(
                f"line {self.rows[len(above)].line} looks like data, and no line above it names "
                "the columns; give the line of the names, as in --header 1, or --header 0 if "
                "there are none"
            )
        # What stands above an empty row is a title.
        best = [i for i in best if not any(row.is_blank for row in above[i : best[-1]])]
        if not self._tell_apart([above[best[-1]]]):
            # The fewest rows around it that do, and then any that only names the first column.
            for count in 2, 3, 4:
                for start in range(max(best[-1] + 1 - count, 0), best[-1] + 1):
                    rows = above[start : start + count]
                    if all(any(row.cells[1:]) for row in rows) and self._tell_apart(rows):
                        after = above[start + count :][:1]
                        return rows + [x for x in after if x.cell(0) and not any(x.cells[1:])]
        rows = [above[i] for i in best]
        if len(rows) > 1 and any(row.cell(0) for row in rows):
            first, second = (row.line for row in rows[-2:])
            raise ValueError(
                f"line {first} or line {second} could hold the column names; give --header "
                f"{first} or --header {second}, or --header {first},{second} for both"
            )
        return rows
