"""Text files with a separator, as a table of text cells."""

import csv
import io
import re
import warnings
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import islice

import charset_normalizer
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from ...data.dates import is_date
from .header import Row, find_header, sample
from .numbers import is_number
from .style import Style
from .table import BLOCK_CELLS, TEXT, Table

# Left to choose among all encodings, the library takes short UTF-8 and Western files for others.
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_SEPARATORS = "\t;|,"  # a tie goes to the first, since commas are also decimal marks
_MOST_COLUMNS = 1000  # for Arrow's parser, which takes over 10 kB for each


def read_delimited(raw: bytes, style: Style) -> Table:
    text = _as_utf8(raw, style.encoding)
    separator = style.separator or _separator(text, style)
    names, first = find_header(partial(_rows, text, separator), style)
    width = len(names)

    def body() -> Iterator[Row]:
        """In a file of one column, an empty line is an empty cell."""
        rows = _rows(text, separator, first.line, strict=True)
        return (row for row in rows if width == 1 or len(row.cells) > 1 or not row.is_blank)

    if width == 1 and not style.separator and names[0].count(" ") == first.cell(0).count(" ") > 0:
        raise ValueError(
            "the names and the data have the same number of spaces; give --separator space if "
            "they separate columns, or --separator tab if there is one column"
        )
    # Commas between cells go with decimal points, but not where dates are written 31.01.2024.
    dotted = any(re.match(r"\d\d?\.\d\d?\.\d", cell) and is_date(cell) for cell in first.cells)
    style = style._replace(separator=separator if width > 1 and not dotted else None)
    cells = _columns(text, separator, first.line, width) or _grid(body(), width, style.pad)
    table = Table(names, cells, style, lambda row: f"line {next(islice(body(), row, None)).line}")
    return table.trimmed()


def _as_utf8(raw: bytes, encoding: str | None) -> bytes:
    # With the library's test of plausibility turned off, the first encoding that decodes all wins.
    allowed = [encoding] if encoding else _ENCODINGS
    match = charset_normalizer.from_bytes(
        raw, steps=1, chunk_size=1, threshold=np.inf, cp_isolation=allowed
    ).best()
    if match is None:
        raise ValueError(f"the file is not text in {' or '.join(allowed)}; give its --encoding")
    if match.encoding == "cp1252" and not encoding:
        warnings.warn("read as cp1252; if names look wrong, give --encoding", stacklevel=2)
    return raw if match.encoding == "utf_8" and not match.bom else str(match).encode()


def _lines(text: bytes) -> Iterator[str]:
    return io.TextIOWrapper(io.BytesIO(text), "utf-8", newline="")


def _rows(text: bytes, separator: str, first: int = 1, strict: bool = False) -> Iterator[Row]:
    """The rows from line `first` on. A quoted cell can span lines."""
    lines = islice(_lines(text), first - 1, None)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
    line = first
    try:
        for cells in reader:
            yield Row(line, cells)
            line = first + reader.line_num
    except csv.Error as error:
        raise ValueError(f"line {line} has a stray or unclosed quotation mark ({error})") from None


def _separator(text: bytes, style: Style) -> str:
    """The one that leaves the most text in cells that read as numbers or dates.

    The sniffers of `csv`, CleverCSV and DuckDB are misled by decimal commas or by title rows.
    """
    merits = {}
    for separator in (mark for mark in _SEPARATORS if mark.encode() in text):
        with suppress(ValueError):
            rows = [row.cells for row in sample(_rows(text, separator)) if not row.is_blank]
            later = rows[len(rows) // 2 :][:24]
            is_mark = separator == style.decimal and any(len(cells) == 1 for cells in rows[:1])
            if 2 * sum(len(cells) > 1 for cells in later) >= len(later) > 0 and not is_mark:
                values = (x for cells in later for x in cells if is_number(x) or is_date(x))
                merits[separator] = sum(map(len, values))
    return max(merits, key=merits.__getitem__, default="\t")  # any will do for a single column


def _columns(text: bytes, separator: str, first: int, width: int) -> list[pa.ChunkedArray] | None:
    """The quick way. Arrow misses a quote that is unclosed, or that follows a space."""
    quotes = text.count(b'"')
    if width > _MOST_COLUMNS or quotes % 2 or (quotes and f'{separator} "'.encode() in text):
        return None
    names = list(map(str, range(width)))
    with suppress(pa.ArrowInvalid):  # rows of different lengths
        table = pyarrow.csv.read_csv(
            pa.py_buffer(text)[sum(len(x.encode()) for x in islice(_lines(text), first - 1)) :],
            pyarrow.csv.ReadOptions(column_names=names, block_size=1 << 22),
            pyarrow.csv.ParseOptions(
                delimiter=separator, newlines_in_values=quotes > 0, ignore_empty_lines=width > 1
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()),
                null_values=[""],
                strings_can_be_null=True,
            ),
        )
        return table.columns
    return None


def _grid(rows: Iterator[Row], width: int, pad: bool) -> pa.Array:
    """All the cells, row after row."""
    pa.set_memory_pool(pa.system_memory_pool())  # Arrow's own keeps tens of megabytes a thread
    blocks, shortest, used = [], Row(0, [""] * width), 0
    while some := list(islice(rows, BLOCK_CELLS // width + 1)):
        flat: list[str] = []
        for line, cells in some:
            if any(map(str.strip, cells[width:])):
                raise ValueError(
                    f"line {line} has {len(cells)} cells, but the header has {width}; put quotes "
                    "around cells that hold the separator, or check --separator, --decimal and "
                    "--header"
                )
            if 1 < len(cells) < len(shortest.cells) and any(map(str.strip, cells[1:])):
                shortest = Row(line, cells)
            if any(cells[used:width]):
                used = max(i for i, cell in enumerate(cells[:width], 1) if cell)
            flat += cells[:width] + [""] * (width - len(cells))
        block = pa.array(flat, pa.string())
        blocks.append(pc.if_else(pc.equal(block, ""), None, block))
    if len(shortest.cells) < used and not pad:
        raise ValueError(
            f"line {shortest.line} has {len(shortest.cells)} cells, but the header has {width}; "
            "correct it or, if the cells that it lacks are the last, give --pad"
        )
    is_small = sum(block.nbytes for block in blocks) < 1 << 31  # so 32-bit offsets will do
    return pa.concat_arrays(blocks if is_small else [block.cast(TEXT) for block in blocks])
