"""A file's columns, read as numbers, times or text once their part is known."""

import copy
import difflib
import unicodedata
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Literal, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .dates import DATE, is_date, to_dates
from .numbers import NUMBER, is_number, to_numbers
from .style import BadCell, Style

_TEXT = pa.large_string()


def tidy(text: str) -> str:
    """A name without the differences that cannot be seen."""
    return unicodedata.normalize("NFC", text.strip().strip("\0"))


class Table:
    """Columns are known by their position, as names can repeat. `place` names a row of the file."""

    def __init__(
        self,
        names: Sequence[str],
        columns: Sequence[pa.ChunkedArray],
        style: Style,
        place: Callable[[int], str],
    ) -> None:
        self.names, self.columns, self.style = list(map(tidy, names)), list(columns), style
        self._place, self._rows = place, np.arange(len(columns[0]))

    def __len__(self) -> int:
        return len(self._rows)

    def place(self, row: int) -> str:
        return self._place(int(self._rows[row]))

    def title(self, column: int) -> str:
        return self.names[column] or f"column {column + 1}"

    def find(self, name: str, option: str) -> int:
        """The column with this name, in any letter case if none has it exactly."""
        titles = [self.title(column) for column in range(len(self.names))]
        for form in str, str.casefold:
            found = [i for i, title in enumerate(titles) if form(title) == form(tidy(name))]
            if len(found) == 1:
                return found[0]
            if found:
                raise ValueError(f"{option} {name}: {len(found)} columns have that name")
        near = difflib.get_close_matches(name, titles, 8, 0) if len(titles) > 8 else titles
        listed = ", ".join(near) + (", ..." if len(titles) > 8 else "")
        raise ValueError(f"{option} {name}: there is no such column; the file has {listed}")

    # Rows and columns that hold no data

    def blank_rows(self) -> np.ndarray:
        rows = np.arange(len(self))
        for column in self.columns:
            if not len(rows):
                break
            cells = column if len(rows) == len(self) else column.take(rows)
            rows = rows[_is_blank(cells)]
        return rows

    def without_rows(self, rows: np.ndarray) -> Self:
        if not len(rows):
            return self
        if len(rows) >= len(self):
            raise ValueError("the file has column names but no rows of data")
        keep = np.ones(len(self), bool)
        keep[rows] = False
        table, mask = copy.copy(self), pa.array(keep)
        table.columns, table._rows = [c.filter(mask) for c in self.columns], self._rows[keep]
        return table

    def only(self, columns: Sequence[int]) -> Self:
        table = copy.copy(self)
        table.names = [self.names[i] for i in columns]
        table.columns = [self.columns[i] for i in columns]
        return table

    def trimmed(self) -> Self:
        """Without empty columns that have no name, and empty rows, notes and the footer below."""
        table = self.only(
            [i for i, name in enumerate(self.names) if name or not _is_blank(self.columns[i]).all()]
        )
        end, footer = len(self), self.style.footer
        for row in reversed(range(len(self))):
            cells = [(column[row].as_py() or "").strip() for column in table.columns]
            if any(cells):
                if footer:
                    footer -= 1
                elif self._is_note(cells):
                    warnings.warn(f"skipped {self.place(row)}, a note below the data", stacklevel=2)
                else:
                    break
            end = row
        return table.without_rows(np.arange(end, len(self)))

    def _is_note(self, cells: list[str]) -> bool:
        first, *others = cells
        is_value = first[:1].isdigit() or is_date(first) or is_number(first)
        return bool(others) and not (any(others) or is_value or first.lower() in self.style.markers)

    def transposed(self) -> "Table":
        """For a file with a row per series: its first column as the names, and the reverse."""
        table = self.without_rows(self.blank_rows())
        count, width = len(table), len(table.columns) - 1
        if not width:
            raise ValueError("--transpose needs a column of names and then a column per step")
        cells = _joined([column.cast(_TEXT) for column in table.columns[1:]])
        cells = cells.take(np.arange(count * width).reshape(width, count).T.ravel())
        columns = [pa.array(self.names[1:], _TEXT)]
        columns += [cells.slice(row * width, width) for row in range(count)]
        names = ["time", *(name or "" for name in table.columns[0].cast(_TEXT).to_pylist())]
        chunked = [pa.chunked_array([column]) for column in columns]
        return Table(names, chunked, self.style, lambda row: f"step {row + 1}")

    # Reading columns

    def kind(self, column: int) -> Literal["numbers", "dates", "text"]:
        """One number makes a column of numbers, so that its other cells are checked."""
        cells = self.columns[column]
        if cells.type != _TEXT:
            if pa.types.is_date(cells.type) or pa.types.is_timestamp(cells.type):
                return "dates"
            return "text" if pa.types.is_nested(cells.type) else "numbers"
        first = cells[0].as_py() or ""
        if is_date(first) or is_number(first):
            return "dates" if is_date(first) else "numbers"
        cells = pc.utf8_trim_whitespace(cells.unique().drop_null())
        dates, numbers = (pc.match_substring_regex(cells, p).true_count for p in (DATE, NUMBER))
        if 2 * dates > len(cells):
            return "dates"
        marked = pc.is_in(pc.utf8_lower(cells), pa.array([*self.style.markers, *self.style.zero]))
        return "numbers" if numbers or not marked.false_count else "text"

    def numbers(self, columns: Sequence[int]) -> np.ndarray:
        """Float64 values of shape (rows, columns). Text is read as one, with one decimal mark."""
        texts = [column for column in columns if self.columns[column].type == _TEXT]
        parsed = np.empty((0, len(self)))
        if texts:
            with self._placing(texts):
                cells = _joined([self.columns[column] for column in texts])
                parsed = to_numbers(cells, self.style).reshape(len(texts), -1)
        if len(texts) < len(columns):
            rows = dict(zip(texts, parsed, strict=True))
            parsed = np.array([rows[i] if i in rows else self._typed(i) for i in columns])
        for markers, meaning in (self.style.missing, np.nan), (self.style.zero, 0):
            for marker in markers:
                with suppress(ValueError):  # a number such as -999 counts however it is written
                    if float(marker) or not self.style.zero:  # cells given as --zero stay zeros
                        parsed[parsed == float(marker)] = meaning
        return parsed.T

    def _typed(self, column: int) -> np.ndarray:
        cells = self.columns[column]
        if pa.types.is_temporal(cells.type) or pa.types.is_nested(cells.type):
            raise ValueError(f"{self.title(column)!r} holds {cells.type}, not numbers")
        return cells.cast(pa.float64(), safe=False).to_numpy()

    def times(self, column: int) -> tuple[pa.Array, bool]:
        """Dates or numbers, and whether the file names only months."""
        cells = _joined([self.columns[column]])
        with self._placing([column]):
            self._require_filled(cells, "time")
            if cells.type != _TEXT:
                return cells, False
            if self.style.date_format or self.kind(column) != "numbers":
                return to_dates(cells, self.style.date_format)
            for digits, form in (8, "%Y%m%d"), (6, "%Y%m"):
                if not pc.match_substring_regex(
                    cells[:100], rf"^\s*(19|20)\d{{{digits - 2}}}\s*$"
                ).false_count:
                    with suppress(BadCell):
                        return to_dates(cells, form)
            try:
                times = cells.cast(pa.int64()).to_numpy()  # exact, however large
            except pa.ArrowInvalid:
                times = to_numbers(cells, self.style)
            if not np.isfinite(times).all():
                raise BadCell(int(np.argmin(np.isfinite(times))), "which is not a time")
        name = self.title(column)
        if "date" in name.lower() and ((times % 1 == 0) & (times > 25569) & (times < 73051)).all():
            warnings.warn(f"{name!r} was read as a spreadsheet's serial dates", stacklevel=2)
            return pa.array(
                np.datetime64("1899-12-30") + times.astype("m8[D]")
            ), False  # 1970 to 2099
        return pa.array(times.astype(np.int64) if (times % 1 == 0).all() else times), False

    def optional_times(self, column: int) -> pa.Array:
        """Times, with nulls for empty cells."""
        blank = _is_blank(self.columns[column])
        if blank.all():
            raise ValueError(f"{self.title(column)!r} holds no times")
        times, _ = self.without_rows(np.flatnonzero(blank)).times(column)
        return times.take(pa.array(np.cumsum(~blank) - 1, mask=blank))

    def labels(self, column: int) -> tuple[pa.Array, np.ndarray]:
        """The distinct ids, sorted, and each row's place among them. Text stays text."""
        cells = _joined([self.columns[column]])
        with self._placing([column]):
            self._require_filled(cells, "id")
        coded = cells.dictionary_encode()
        labels = coded.dictionary
        if labels.type == _TEXT:
            labels = pa.array(map(tidy, labels.to_pylist()), _TEXT)
        distinct = labels.unique().sort()
        return distinct, pc.index_in(labels, distinct).to_numpy()[coded.indices.to_numpy()]

    def _require_filled(self, cells: pa.Array, what: str) -> None:
        if (blank := _is_blank(cells)).any():
            raise BadCell(int(np.argmax(blank)), f"but every row needs its {what}; fill it in")

    @contextmanager
    def _placing(self, columns: Sequence[int]) -> Iterator[None]:
        """Say where a bad cell is, among `columns` laid end to end."""
        try:
            yield
        except BadCell as bad:
            at, row = divmod(bad.index, len(self))
            cell = str(self.columns[columns[at]][row].as_py() or "").strip()
            shown = f"is {cell[:60]!r}" if cell else "is empty"
            last = ", or leave out the last rows with --footer" * (row == len(self) - 1)
            raise ValueError(
                f"{self.title(columns[at])!r} {shown} on {self.place(row)}, {bad.reason}{last}"
            ) from None


def _joined(columns: Sequence[pa.ChunkedArray]) -> pa.Array:
    return pa.concat_arrays([chunk for column in columns for chunk in column.chunks])


def _is_blank(cells: pa.Array | pa.ChunkedArray) -> np.ndarray:
    if cells.type != _TEXT:
        return np.asarray(cells.is_null(nan_is_null=True))
    return np.asarray(pc.utf8_is_space(cells).fill_null(True))
