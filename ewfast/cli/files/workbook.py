"""A sheet of an Excel or OpenDocument workbook, laid out as the text files are."""

import csv
import io
from contextlib import suppress
from typing import Any

import python_calamine as calamine

from .delimited import read_delimited
from .numbers import is_number
from .style import Style
from .table import Table


def read_workbook(raw: bytes, style: Style) -> Table:
    style.refuse(["encoding", "separator", "pad"], "a workbook")
    try:
        sheet = _sheet(calamine.load_workbook(io.BytesIO(raw)), style.sheet)
    except calamine.CalamineError as error:
        raise ValueError(
            f"the file cannot be read as a workbook ({error}); if it is a zip archive, unpack it"
        ) from None
    rows: list[Any] = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    merged = []
    with suppress(calamine.MergedCellsNotSupported):
        merged = sheet.merged_cell_ranges
    for (top, left), (bottom, _) in merged:  # such as an id beside all of its rows
        for row in rows[top + 1 : bottom + 1]:
            row[left : left + 1] = rows[top][left : left + 1]
    text = io.StringIO()
    cells = ([_as_text(cell, style.decimal or ".") for cell in row] for row in rows)
    csv.writer(text, delimiter="\t").writerows(cells)
    return read_delimited(text.getvalue().encode(), style._replace(separator="\t"))


def _sheet(book: calamine.CalamineWorkbook, name: str | None) -> calamine.CalamineSheet:
    listed = ", ".join(map(repr, book.sheet_names))
    if name is not None:
        if not (found := [x for x in book.sheet_names if x.casefold() == name.casefold()]):
            raise ValueError(f"--sheet {name}: there is no such sheet; the workbook has {listed}")
        return book.get_sheet_by_name(found[0])
    usual = calamine.SheetTypeEnum.WorkSheet, calamine.SheetVisibleEnum.Visible
    shown = [x.name for x in book.sheets_metadata if (x.typ, x.visible) == usual]
    filled = [sheet for sheet in map(book.get_sheet_by_name, shown) if sheet.height]
    if len(filled) > 1:  # sheets of notes do not count
        filled = list(filter(_has_numbers, filled)) or filled
    if not filled:
        raise ValueError("the workbook is empty")
    if len(filled) > 1:
        raise ValueError(f"the workbook has the sheets {listed}; choose one with --sheet")
    return filled[0]


def _has_numbers(sheet: calamine.CalamineSheet) -> bool:
    return any(is_number(str(cell)) for row in sheet.iter_rows() for cell in row)


def _as_text(cell: Any, decimal: str) -> str:
    """On one line, so that the number of a line is that of the sheet's row."""
    if isinstance(cell, float):
        text = repr(cell).removesuffix(".0")
        is_doubtful = text[-4:-3] == "." and "e" not in text  # 1.2340 is surely no thousand
        return text.replace(".", decimal) + "0" * is_doubtful
    return " ".join(str(cell.value if isinstance(cell, calamine.CellError) else cell).splitlines())
