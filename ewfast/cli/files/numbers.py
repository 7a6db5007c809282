"""Numbers from text cells: decimal commas, thousands, currency signs, percentages."""

import re
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ewfast_kernels import threads

from .style import BadCell, Style

_SPACES = " \u00a0\u202f\u2009"
_CURRENCY = f"[{_SPACES}]*[$€£¥₹][{_SPACES}]*"
# Loosely, for telling a column of numbers from one of words or dates. `re` and Arrow both read it.
NUMBER = (
    rf"(?i)^\s*([-+−($€£¥₹{_SPACES}]*[.,]?\d[\d.,'’{_SPACES}]*(e[-+]?\d+)?[)%$€£¥₹{_SPACES}]*"
    r"|[-+]?inf(inity)?|true|false)\s*$"
)
is_number = re.compile(NUMBER, re.ASCII).match
_EITHER_WAY = r"^\D*[1-9]\d{0,2}[.,]\d{3}\D*$"  # such as 1.234
_GLANCE, _TASK_CELLS = 1 << 12, 1 << 16


def to_numbers(cells: pa.Array, style: Style) -> np.ndarray:
    """Float64 values, with NaN where a cell is empty or marked as missing."""
    # In a file that commas separate, a point is a decimal point unless some cell says otherwise.
    usual = style.decimal or ("." if style.separator == "," else None)
    if usual == "." and not style.missing and not style.zero:
        with suppress(pa.ArrowInvalid):
            return _cast(cells)
    cells = pc.utf8_trim_whitespace(cells)
    lower = pc.utf8_lower(cells)
    zeros = [marker.strip().lower() for marker in style.zero]
    for words, meaning in (style.markers, None), (["false", *zeros], "0"), (["true"], "1"):
        found = pc.is_in(lower, pa.array(words, cells.type))
        if found.true_count:
            cells = pc.if_else(found, pa.scalar(meaning, cells.type), cells)
    decimal = style.decimal or _decimal_mark(cells, usual)
    if decimal == ",":
        cells = pc.replace_substring(pc.replace_substring(cells, ".", "'"), ",", ".")
    with suppress(pa.ArrowInvalid):
        return _cast(cells)
    return _formatted(cells, decimal)


def _cast(cells: pa.Array) -> np.ndarray:
    cells[:_GLANCE].cast(pa.float64())  # Arrow is slow to fail on many cells
    values = np.empty(len(cells))

    def task(number: int) -> None:
        part = slice(number * _TASK_CELLS, (number + 1) * _TASK_CELLS)
        values[part] = cells[part].cast(pa.float64()).to_numpy(zero_copy_only=False)

    threads.for_each(task, -(-len(cells) // _TASK_CELLS))
    return values


def _decimal_mark(cells: pa.Array, usual: str | None) -> str:
    """The mark that the first telling cell uses. 1,5 and 1.234.567 tell, and 1,234 does not."""
    for some in cells[:_GLANCE], cells:
        marked = pc.or_(pc.match_substring(some, "."), pc.match_substring(some, ","))
        either = pc.match_substring_regex(some.filter(marked), _EITHER_WAY)
        if either.false_count:
            marks = re.findall("[.,]", some.filter(marked)[pc.index(either, False).as_py()].as_py())
            repeats = marks.count(marks[-1]) > 1
            return {".": ",", ",": "."}[marks[-1]] if repeats else marks[-1]
    doubtful = pc.match_substring(cells, ",") if usual else marked
    if doubtful.true_count:
        raise BadCell(
            pc.index(doubtful, True).as_py(),
            "which could have three decimals or be in the thousands; "
            "give the decimal mark, as --decimal . or --decimal ,",
        )
    return "."


def _formatted(cells: pa.Array, decimal: str) -> np.ndarray:
    """Numbers as a spreadsheet shows them. By now, the decimal mark is a point."""
    cells = pc.replace_substring_regex(pc.replace_substring(cells, "−", "-"), _CURRENCY, "")
    cells = pc.replace_substring_regex(cells, r"^\((.*)\)$", r"-\1")
    mark = f"[,'’{_SPACES}]"
    whole = rf"(\d+|[1-9]\d{{0,2}}({mark}\d{{2,3}})*{mark}\d{{3}})"  # India groups by two
    number = rf"(?i)^[-+]?(({whole}(\.\d*)?|\.\d+)(e[-+]?\d+|[{_SPACES}]?%)?|inf(inity)?)$"
    fits = pc.match_substring_regex(cells, number)
    if fits.false_count:
        index = pc.index(fits, False).as_py()
        if is_number(cells[index].as_py()):
            reason = f"which is not a number with the decimal mark '{decimal}'; see --decimal"
        else:
            reason = "which is not a number; correct it, or give it as --missing or --zero"
        raise BadCell(index, reason)
    return _cast(pc.replace_substring(pc.replace_substring_regex(cells, mark, ""), "%", "e-2"))
