"""Text files with a separator, as a table of text cells."""

import csv
import io
import itertools
import warnings
from collections.abc import Iterator
from contextlib import suppress

import charset_normalizer
import numpy as np
import pyarrow as pa
import pyarrow.csv

from .dates import is_date
from .header import Row, find_header
from .numbers import is_number
from .style import Style
from .table import Table

# Left to choose among all encodings, the library takes short UTF-8 and Western files for others.
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_SEPARATORS = "\t;|,"  # a tie goes to the first, since commas are also decimal marks
_SAMPLE_ROWS, _SAMPLE_BYTES, _FEWEST_ROWS = 400, 1 << 18, 24


def read_delimited(raw: bytes, style: Style) -> Table:
    text = _as_utf8(raw, style.encoding)
    if not text or text.isspace():
        raise ValueError("the file is empty")
    separator = style.separator or _separator(text, style)
    sample = _sample(text, separator)
    if all(row.is_blank for row in sample):
        raise ValueError("the file starts with nothing but empty rows")
    header, start = find_header(sample, style)
    if start == len(sample):
        raise ValueError("the file has column names but no rows of data")
    if skipped := [r.line for i, r in enumerate(sample[:start]) if i != header and not r.is_blank]:
        lines = f"line {skipped[0]}" if len(skipped) == 1 else f"{len(skipped)} lines"
        names = "" if header is None else f", and took the names from line {sample[header].line}"
        warnings.warn(f"skipped {lines} above the data{names}", stacklevel=2)
    if header is None:
        names_row = [""] * max(len(row.cells) for row in sample[start:])
    else:
        names_row = sample[header].cells
    words = {
        len(row.cell(0).split(" "))
        for row in sample[start if header is None else header :]
        if not row.is_blank
    }
    if len(names_row) == 1 and len(words) == 1 and words != {1} and not style.separator:
        raise ValueError(
            "every line has the same number of spaces; give --separator space if they separate "
            "columns, or --separator tab if there is one column"
        )
    body = _Body(text, separator, sample[start].line, len(names_row))
    style = style._replace(separator=separator if body.width > 1 else None)
    return Table(names_row, body.columns(), style, body.place).trimmed()


def _as_utf8(raw: bytes, encoding: str | None) -> bytes:
    # One byte's worth of judging plausibility: the first encoding that decodes it all wins.
    match = charset_normalizer.from_bytes(
        raw,
        steps=1,
        chunk_size=1,
        threshold=np.inf,
        cp_isolation=[encoding] if encoding else _ENCODINGS,
        preemptive_behaviour=False,
    ).best()
    if match is None or "\0" in str(match)[:4]:
        tried = encoding or "UTF-8, UTF-16 or Western (cp1252)"
        raise ValueError(
            f"the file is not {tried} text; save it as CSV in UTF-8, or give --encoding"
        )
    if match.encoding == "cp1252" and not encoding:
        warnings.warn(
            "the file is not UTF-8, so it was read as Western (cp1252); "
            "if names look wrong, give --encoding",
            stacklevel=2,
        )
    return str(match).encode()


def _lines(text: bytes) -> Iterator[str]:
    return io.TextIOWrapper(io.BytesIO(text), "utf-8", newline="")


def _rows(text: bytes, separator: str, first: int = 1, strict: bool = False) -> Iterator[Row]:
    """The rows from line `first` on. A quoted cell can span lines."""
    lines = itertools.islice(_lines(text), first - 1, None)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
    line = first
    try:
        for cells in reader:
            yield Row(line, cells)
            line = first + reader.line_num
    except csv.Error as error:
        raise ValueError(f"line {line} has a stray or unclosed quotation mark ({error})") from None


def _sample(text: bytes, separator: str) -> list[Row]:
    rows, size = [], 0
    for row in itertools.islice(_rows(text, separator), _SAMPLE_ROWS):
        rows.append(row)
        size += sum(map(len, row.cells)) + len(row.cells)
        if size > _SAMPLE_BYTES and len(rows) >= _FEWEST_ROWS:
            break
    return rows


def _separator(text: bytes, style: Style) -> str:
    """The one that leaves the most text in cells that read as numbers or dates.

    The sniffers of DuckDB and of `csv` are misled by decimal commas and by title rows.
    """
    merits = {}
    for separator in _SEPARATORS:
        if separator.encode() in text[:_SAMPLE_BYTES]:
            with suppress(ValueError):
                rows = [row.cells for row in _sample(text, separator) if not row.is_blank]
                later = rows[len(rows) // 2 :][:_FEWEST_ROWS]
                is_mark = separator == style.decimal and any(len(cells) == 1 for cells in rows[:1])
                if 2 * sum(len(cells) > 1 for cells in later) >= len(later) > 0 and not is_mark:
                    cells = (cell for cells in later for cell in cells[:100])
                    merits[separator] = sum(len(c) for c in cells if is_number(c) or is_date(c))
    return max(merits, key=merits.__getitem__, default="\t")  # any will do for a single column


class _Body:
    """The rows of data, which start at line `first`."""

    def __init__(self, text: bytes, separator: str, first: int, width: int) -> None:
        self.text, self.separator, self.first, self.width = text, separator, first, width

    def _rows(self) -> Iterator[Row]:
        """In a file of one column, an empty line is an empty cell."""
        rows = _rows(self.text, self.separator, self.first, strict=True)
        return (row for row in rows if self.width == 1 or len(row.cells) > 1 or not row.is_blank)

    def place(self, row: int) -> str:
        return f"line {next(itertools.islice(self._rows(), row, None)).line}"

    def columns(self) -> list[pa.ChunkedArray]:
        above = itertools.islice(_lines(self.text), self.first - 1)
        body = pa.py_buffer(self.text)[sum(len(line.encode()) for line in above) :]
        # Arrow lets an unclosed quote swallow the file, and misses one that follows a space.
        quotes = self.text.count(b'"') if b'"' in self.text else 0
        if not quotes or not (quotes % 2 or f'{self.separator} "'.encode() in self.text):
            with suppress(pa.ArrowInvalid):  # rows of different lengths
                return self._split(body, quotes > 0)
        return self._split(pa.py_buffer(self._squared()), True)

    def _split(self, body: pa.Buffer, quoted: bool) -> list[pa.ChunkedArray]:
        names = list(map(str, range(self.width)))
        return pyarrow.csv.read_csv(
            body,
            # A block holds many rows, however wide they are.
            pyarrow.csv.ReadOptions(
                column_names=names, block_size=int(np.clip(self.width << 13, 1 << 22, 1 << 28))
            ),
            pyarrow.csv.ParseOptions(
                delimiter=self.separator,
                newlines_in_values=quoted,
                ignore_empty_lines=self.width > 1,
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.large_string()),
                null_values=[""],
                strings_can_be_null=True,
                check_utf8=False,
            ),
        ).columns

    def _squared(self) -> bytes:
        """The rows written again with the header's number of cells. This is the slow way."""
        out, width = io.StringIO(), self.width
        writer = csv.writer(out, delimiter=self.separator)
        shortest, used = Row(0, [""] * width), 0
        for row in self._rows():
            cells = row.cells
            if len(cells) > width and any(map(str.strip, cells[width:])):
                raise ValueError(
                    f"line {row.line} has {len(cells)} cells, but the header has {width}; put "
                    f"quotes around cells with {self.separator!r} in them, or check --separator, "
                    "--decimal and --header"
                )
            if 1 < len(cells) < len(shortest.cells) and not row.is_blank:
                shortest = row
            if used < width and any(cells[used:width]):
                used = max(i for i, cell in enumerate(cells[:width], 1) if cell)
            writer.writerow(cells[:width] + [""] * (width - len(cells)))
        if len(shortest.cells) < used:
            warnings.warn(
                f"rows that end early, such as line {shortest.line}, were filled with empty cells",
                stacklevel=2,
            )
        return out.getvalue().encode()
