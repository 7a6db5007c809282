"""A file's columns, read as numbers or text once their part is known."""

import copy
import difflib
import unicodedata
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, Literal, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...data.dates import is_date
from .numbers import NUMBER, evident_mark, has_marks, is_number, refuse_ambiguous, to_numbers
from .style import BadCell, Style

TEXT = pa.large_string()
BLOCK_CELLS = 1 << 16  # worked on at once
_UNSEEN = str.maketrans(
    "\u00a0\u2007\u2009\u202f", "    ", "\0\u00ad\u200b\u200e\u200f\u2060\ufeff"
)
Kind = Literal["numbers", "dates", "text"]


def tidy(text: str) -> str:
    """A name without the differences that cannot be seen."""
    return unicodedata.normalize("NFC", text.translate(_UNSEEN).strip())


def as_text(column: pa.ChunkedArray) -> pa.Array:
    """Text of any Arrow type as one array of `TEXT`, in which an empty cell is null."""
    cells = column.cast(TEXT).combine_chunks()
    is_empty = pc.equal(cells, "")
    return pc.if_else(is_empty, None, cells) if is_empty.true_count else cells


class Table:
    """Columns are known by their position, as names can repeat. `place` names a row of the file.

    `cells` has an array for each column or, as very many arrays would take much memory, is one
    grid of text, row after row. A chunked array is text of any type, which `as_text` copies only
    if the column is used.
    """

    def __init__(
        self, names: Sequence[str], cells: Any, style: Style, place: Callable[[int], str]
    ) -> None:
        self.names, self.style, self._place = list(map(tidy, names)), style, place
        # A column is an array, or where it starts in the grid.
        self._stride = 0 if isinstance(cells, list) else len(names)
        self._grid: Any = cells if self._stride else None
        self._columns: list[Any] = list(range(len(names))) if self._stride else cells
        self._rows = np.arange(len(cells) // len(names) if self._stride else len(cells[0]))

    def __len__(self) -> int:
        return len(self._rows)

    def place(self, row: int) -> str:
        return self._place(int(self._rows[row]))

    def title(self, column: int) -> str:
        return self.names[column] or f"column {column + 1}"

    def has(self, name: str) -> bool:
        """Whether a column has this name, in any letter case."""
        return tidy(name).casefold() in map(str.casefold, map(self.title, range(len(self.names))))

    def find(self, name: str, option: str) -> int:
        """The column with this name, in any letter case if none has it exactly."""
        titles, name = list(map(self.title, range(len(self.names)))), tidy(name)
        for form in str, str.casefold:
            found = [i for i, title in enumerate(titles) if form(title) == form(name)]
            if len(found) == 1:
                return found[0]
            if found:
                raise ValueError(f"{option} {name}: {len(found)} columns have that name")
        near = difflib.get_close_matches(name, titles, 8, 0) if len(titles) > 8 else titles
        listed = ", ".join(near) + (", ..." if len(titles) > 8 else "")
        raise ValueError(f"{option} {name}: there is no such column; the file has {listed}")

    def is_text(self, column: int) -> bool:
        own = self._columns[column]
        return isinstance(own, int | pa.ChunkedArray) or own.type == TEXT

    def cells(self, columns: Sequence[int], rows: Any = None) -> pa.Array:
        """Columns of one type, end to end."""
        own = [self._columns[column] for column in columns]
        if all(isinstance(start, int) for start in own):
            steps = self._stride * (self._rows if rows is None else self._rows[rows])
            return self._grid.take(np.add.outer(own, steps).ravel()).cast(TEXT)
        if len(own) > 1:
            return pa.concat_arrays([self.cells([column], rows) for column in columns])
        if isinstance(cells := own[0], pa.ChunkedArray):
            self._columns[columns[0]] = cells = as_text(cells)
        return cells if rows is None else cells.take(rows)

    def row(self, row: int, columns: Sequence[int]) -> list[str]:
        """Of columns of text. An empty cell is ""."""
        own = [self._columns[column] for column in columns]
        if all(isinstance(start, int) for start in own):
            return self.cells(columns, [row]).fill_null("").to_pylist()
        return [
            self.row(row, [column])[0] if isinstance(x, int) else x[row].as_py() or ""
            for column, x in zip(columns, own, strict=True)
        ]

    def distinct(self, column: int) -> pa.Array:
        """The cells of a column of text that are not empty, once each."""
        if isinstance(own := self._columns[column], pa.ChunkedArray):
            cells = as_text(pa.chunked_array([chunk.unique() for chunk in own.chunks], own.type))
        else:
            cells = self.cells([column])
        return cells.unique().drop_null()

    def _blocks(self, columns: Sequence[int]) -> Iterator[Sequence[int]]:
        size = BLOCK_CELLS // len(self) + 1
        return (columns[start : start + size] for start in range(0, len(columns), size))

    @contextmanager
    def placing(self, columns: Sequence[int]) -> Iterator[None]:
        """Say where a bad cell is, among `columns` laid end to end."""
        try:
            yield
        except BadCell as bad:
            at, row = divmod(bad.index, len(self))
            cell = str(self.cells([columns[at]])[row].as_py() or "").strip()
            shown = f"is {cell[:60]!r}" if cell else "is empty"
            last = ", or leave out the last rows with --footer" * (row == len(self) - 1)
            raise ValueError(
                f"{self.title(columns[at])!r} {shown} on {self.place(row)}, {bad.reason}{last}"
            ) from None

    # Rows and columns that hold no data

    def is_blank(self, column: int, rows: Any = None) -> np.ndarray:
        cells = self.cells([column], rows)
        if cells.type != TEXT:
            return np.asarray(cells.is_null(nan_is_null=True))
        return np.asarray(pc.utf8_is_space(cells).fill_null(True))

    def blank_rows(self) -> np.ndarray:
        rows = np.flatnonzero(self.is_blank(0))
        for column in range(1, len(self.names)):
            rows = rows[self.is_blank(column, rows)] if len(rows) else rows
        return rows

    def without_rows(self, rows: np.ndarray) -> Self:
        if not len(rows):
            return self
        if len(rows) >= len(self):
            raise ValueError("the file has column names but no rows of data")
        table, kept = copy.copy(self), np.isin(np.arange(len(self)), rows, invert=True)
        mask = pa.array(kept)
        table._columns = [x if isinstance(x, int) else x.filter(mask) for x in self._columns]
        table._rows = self._rows[kept]
        return table

    def only(self, columns: Sequence[int]) -> Self:
        table = copy.copy(self)
        table.names = [self.names[i] for i in columns]
        table._columns = [self._columns[i] for i in columns]
        return table

    def trimmed(self) -> Self:
        """Without empty columns that have no name, and empty rows, notes and the footer below."""
        table = self.only([i for i, x in enumerate(self.names) if x or not self.is_blank(i).all()])
        end, footer = len(self), self.style.footer
        for row in reversed(range(len(self))):
            first, *others = map(str.strip, table.row(row, range(len(table.names))))
            if footer and (first or any(others)):
                footer -= 1
            elif first or any(others):
                is_value = first[:1].isdigit() or is_date(first) or is_number(first)
                if not others or any(others) or is_value or first.lower() in self.style.markers:
                    break
                warnings.warn(f"skipped {self.place(row)}, a note below the data", stacklevel=2)
            end = row
        return table.without_rows(np.arange(end, len(self)))

    def transposed(self) -> "Table":
        """For a file with a row per series: its first column as the names, and the reverse."""
        table = self.without_rows(self.blank_rows())
        if len(self.names) < 2:
            raise ValueError("--transpose needs a column of names and then a column per step")
        names, *steps = (table.cells([column]).cast(TEXT) for column in range(len(self.names)))
        typed = not any(map(self.is_text, range(1, len(self.names))))
        style = self.style._replace(decimal=".") if typed else self.style
        names = names.fill_null("").to_pylist()
        turned = Table(names, pa.concat_arrays(steps), style, lambda row: f"step {row + 1}")
        turned.names.insert(0, "time")
        turned._columns.insert(0, pa.array(self.names[1:], TEXT))
        return turned

    # Reading columns

    def kinds(self, columns: Sequence[int]) -> dict[int, Kind]:
        """One number makes a column of numbers, so that its other cells are checked."""
        kinds: dict[int, Kind] = dict.fromkeys(columns, "numbers")
        for block in self._blocks(list(filter(self.is_text, columns))):
            for column, first in zip(block, self.row(0, block), strict=True):
                if is_date(first):
                    kinds[column] = "dates"
                elif not is_number(first):
                    kinds[column] = self._kind_of_text(self.distinct(column))
        for column in (column for column in columns if not self.is_text(column)):
            kind = self._columns[column].type
            if pa.types.is_date(kind) or pa.types.is_timestamp(kind):
                kinds[column] = "dates"
            elif pa.types.is_nested(kind):
                kinds[column] = "text"
        return kinds

    def _kind_of_text(self, distinct: pa.Array) -> Kind:
        markers = {*self.style.markers, *self.style.zero}
        some = [x for x in distinct[:40].to_pylist() if x.strip().lower() not in markers]
        if 2 * sum(map(is_date, some)) > len(some):
            return "dates"
        if not some or any(map(is_number, some)):
            return "numbers"
        return "numbers" if pc.match_substring_regex(distinct, NUMBER).true_count else "text"

    def numbers(self, columns: Sequence[int]) -> np.ndarray:
        """Float64 values of shape (rows, columns). All the text has one decimal mark."""
        values = np.empty((len(columns), len(self)))
        places, decimal = dict(zip(columns, range(len(columns)), strict=True)), self.style.decimal
        texts = list(filter(self.is_text, columns))
        for block in self._blocks(texts):
            cells = self.cells(block)
            if decimal is None and has_marks(cells):
                decimal = self._decimal_mark(texts)
            with self.placing(block):
                parsed = to_numbers(cells, decimal or ".", self.style)
            values[[places[column] for column in block]] = parsed.reshape(len(block), -1)
        for column in places.keys() - texts:
            cells = self.cells([column])
            if pa.types.is_temporal(cells.type) or pa.types.is_nested(cells.type):
                raise ValueError(f"{self.title(column)!r} holds {cells.type}, not numbers")
            values[places[column]] = np.asarray(cells.cast(pa.float64(), safe=False))
        for markers, meaning in (self.style.missing, np.nan), (self.style.zero, 0):
            for marker in markers:
                with suppress(ValueError):  # a number such as -999 counts however it is written
                    if float(marker) or not self.style.zero:  # cells given as --zero stay zeros
                        values[values == float(marker)] = meaning
        return values.T

    def _decimal_mark(self, columns: Sequence[int]) -> str:
        for block in self._blocks(columns):
            if mark := evident_mark(self.cells(block), self.style):
                return mark
        for block in self._blocks(columns):
            with self.placing(block):
                refuse_ambiguous(self.cells(block), len(block), self.style)
        return "."

    def filled(self, column: int, what: str) -> pa.Array:
        with self.placing([column]):
            if (blank := self.is_blank(column)).any():
                raise BadCell(int(np.argmax(blank)), f"but every row needs its {what}; fill it in")
        return self.cells([column])

    def labels(self, column: int, what: str = "id") -> tuple[pa.Array, np.ndarray]:
        """The distinct ids, sorted, and each row's place among them. Text stays text."""
        coded = self.filled(column, what).dictionary_encode()
        labels = coded.dictionary
        if labels.type == TEXT:
            labels = pa.array(map(tidy, labels.to_pylist()), TEXT)
        distinct = labels.unique().sort()
        return distinct, pc.index_in(labels, distinct).to_numpy()[coded.indices.to_numpy()]
