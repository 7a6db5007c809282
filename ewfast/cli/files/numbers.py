"""Numbers from text cells: decimal commas, thousands, currency signs, percentages."""

import re
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .style import BadCell, Style

_SPACES = " \u00a0\u202f\u2009"
_CURRENCY = f"[{_SPACES}]*[$€£¥₹][{_SPACES}]*"
# Loosely, for telling a column of numbers from one of words or dates. `re` and Arrow both read it.
NUMBER = (
    rf"(?i)^\s*([-+−–($€£¥₹{_SPACES}]*[.,]?\d[\d.,'’{_SPACES}]*(e[-+]?\d+)?[-)%$€£¥₹{_SPACES}]*"
    r"|[-+]?inf(inity)?|true|false)\s*$"
)
is_number = re.compile(NUMBER, re.ASCII).match
_EITHER_WAY = r"^\D*[1-9]\d{0,2}[.,]\d{3}\D*$"  # such as 1.234
_GLANCE = 1 << 10  # cells that are tried first, as Arrow is slow to search many and to fail


def has_marks(cells: pa.Array) -> bool:
    return any(pc.match_substring(x, m).true_count for x in (cells[:_GLANCE], cells) for m in ".,")


def evident_mark(cells: pa.Array, style: Style) -> str | None:
    """The decimal mark of the first unambiguous cell: 1,5 and 1.234.567 are, and 1,234 is not."""
    for some in cells[:_GLANCE], cells:
        some = some.filter(pc.match_substring_regex(some, r"[.,]\d"))
        silent = pc.is_in(some, pa.array([*style.missing, *style.zero], some.type))
        if len(some := some.filter(pc.invert(pc.or_(silent, _like(some, _EITHER_WAY))))):
            *others, last = re.findall("[.,]", some[0].as_py())
            return {".": ",", ",": "."}[last] if last in others else last
    return None


def refuse_ambiguous(cells: pa.Array, n_columns: int, style: Style) -> None:
    """If all cells are ambiguous, 1.234 is a decimal only if commas separate the cells.

    Even then, 1.200 beside 7, or 1.234 beside 950, is more likely in the thousands.
    """

    def found(pattern: str) -> np.ndarray:
        return np.asarray(_like(cells, pattern).fill_null(False)).reshape(n_columns, -1)

    doubtful = found(_EITHER_WAY)
    if style.separator == ",":
        odd = found(r"^\D*\d\d\d\D*$").any(1)
        odd |= found(r"^\D*[1-9]\d?\D*$").any(1) & found(r"\.\d\d0").any(1)
        doubtful = doubtful & (np.reshape(odd, (-1, 1)) | found(","))
    if doubtful.any():
        raise BadCell(
            int(doubtful.argmax()),
            "which could have three decimals or be in the thousands; "
            "give the decimal mark, as --decimal . or --decimal ,",
        )


def to_numbers(cells: pa.Array, decimal: str, style: Style) -> np.ndarray:
    """Float64 values, with NaN where a cell is empty or marked as missing."""
    if decimal == "." and not style.missing and not style.zero:
        with suppress(pa.ArrowInvalid):
            return _cast(cells)
    cells = pc.utf8_trim_whitespace(cells)
    lower = pc.utf8_lower(cells)
    zeros = [marker.strip().lower() for marker in style.zero]
    for words, meaning in (style.markers, None), (["false", *zeros], "0"), (["true"], "1"):
        if (found := pc.is_in(lower, pa.array(words, cells.type))).true_count:
            cells = pc.if_else(found, pa.scalar(meaning, cells.type), cells)
    if decimal == ",":
        cells = pc.replace_substring(pc.replace_substring(cells, ".", "'"), ",", ".")
    with suppress(pa.ArrowInvalid):
        return _cast(cells)
    return _formatted(cells, decimal)


def _like(cells: pa.Array, pattern: str) -> pa.Array:
    return pc.match_substring_regex(cells, pattern)


def _cast(cells: pa.Array) -> np.ndarray:
    cells[:_GLANCE].cast(pa.float64())
    return np.asarray(cells.cast(pa.float64()))


def _formatted(cells: pa.Array, decimal: str) -> np.ndarray:
    """Numbers as a spreadsheet or a ledger shows them. By now, the decimal mark is a point."""
    for old, new in ("[−–]", "-"), (_CURRENCY, ""), (r"^\((.*)\)$|^(.*?) ?-$", r"-\1\2"):
        cells = pc.replace_substring_regex(cells, old, new)
    mark = f"[,'’{_SPACES}]"
    whole = rf"(\d+|[1-9]\d{{0,2}}({mark}\d{{2,3}})*{mark}\d{{3}})"  # India groups by two
    number = rf"(?i)^[-+]?(({whole}(\.\d*)?|\.\d+)(e[-+]?\d+|[{_SPACES}]?%)?|inf(inity)?)$"
    if (index := pc.index(_like(cells, number), False).as_py()) >= 0:
        if is_number(cells[index].as_py()):
            raise BadCell(
                index, f"which is not a number with the decimal mark '{decimal}'; see --decimal"
            )
        raise BadCell(index, "which is not a number; correct it, or give it as --missing or --zero")
    return _cast(pc.replace_substring(pc.replace_substring_regex(cells, mark, ""), "%", "e-2"))
