"""A small table that prints without any DataFrame library."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ..data.form import load_tables
from ..support import checks
from ..support.types import Frame
from . import markup

_MOST_ROWS = 200  # beyond this only the ends are printed
_END_ROWS = 10
_SHOWN = 30  # rows and columns of a preview


def _text(value: Any) -> str:
    if isinstance(value, float | np.floating):
        return f"{value:.2f}" if 100 <= abs(float(value)) < 1e9 else f"{value:.4g}"
    return str(value)


def printed_rows(count: int) -> list[int]:
    """Those of a table that are printed: all, or else the first and the last few."""
    ends = range(_END_ROWS), range(count - _END_ROWS, count)
    return [*ends[0], *ends[1]] if count > _MOST_ROWS else [*range(count)]


class Table:
    """Named columns of equal length. Index it by a column's name."""

    def __init__(self, title: str, columns: dict[str, Any], footer: str = "") -> None:
        self.title, self.footer = title, footer
        self.headings: markup.Headings = {}
        self.columns = {name: np.asarray(column) for name, column in columns.items()}

    def __getitem__(self, name: str) -> np.ndarray:
        return self.columns[name]

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def to_frame(self) -> Frame:
        """As a table of pandas or, failing that, of Polars or Arrow."""
        tables = load_tables()
        return tables.build(tables.chosen(None), self.columns)

    def to_markdown(self, decimals: int | None = None) -> str:
        """As Markdown, with so many `decimals`; by default numbers are as they print."""
        return markup.markdown(*self._as_text(decimals), self.title, self.footer)

    def to_latex(self, decimals: int | None = None) -> str:
        """As a LaTeX `tabular` for the package booktabs, with numbers as in `to_markdown`."""
        return markup.latex(*self._as_text(decimals), self.title, self.footer, self.headings)

    @property
    def _numeric(self) -> list[bool]:
        return [column.dtype.kind in "iuf" for column in self.columns.values()]

    def _as_text(self, decimals: int | None) -> tuple[markup.Rows, list[bool]]:
        """The names and all rows, and which columns hold numbers."""
        fixed: Callable[[Any], str] = _text
        if decimals is not None:
            fixed = f"{{:z.{checks.whole(decimals, 'decimals')}f}}".format
        columns = self.columns.values()
        texts = (map(fixed if x.dtype.kind == "f" else str, x) for x in columns)
        rows = [list(map(str, self.columns)), *zip(*texts, strict=True)]
        return rows, self._numeric

    def _printed(self) -> list[list[str]]:
        """The names, and the rows that are printed."""
        rows = printed_rows(len(self))
        grid = [
            list(map(str, self.columns)),
            *([_text(x[row]) for x in self.columns.values()] for row in rows),
        ]
        if len(rows) < len(self):
            grid.insert(1 + _END_ROWS, ["..."] * len(self.columns))
        return grid

    def _repr_html_(self) -> str:
        return markup.html(self._printed(), self._numeric, self.title, self.footer)

    def __repr__(self) -> str:
        grid: Any = self._printed()
        if len(self) == 1:
            grid = list(zip(*grid, strict=True))
        widths = [max(map(len, column)) for column in zip(*grid, strict=True)]
        lines = ("  ".join(map(str.rjust, row, widths)) for row in grid)
        return "\n".join([self.title, *lines, self.footer]).strip("\n")


class Sections(Table):
    """A table whose rows have columns of different sorts, so it prints as several smaller ones."""

    def __init__(self, whole: Table, sections: list[Table]) -> None:
        super().__init__(whole.title, whole.columns, whole.footer)
        self._sections = sections

    def _repr_html_(self) -> str:
        head, foot = markup.html([[]], [], self.title, ""), markup.html([[]], [], "", self.footer)
        return "\n".join([head, *(section._repr_html_() for section in self._sections), foot])

    def __repr__(self) -> str:
        return "\n\n".join([self.title, *map(repr, self._sections), self.footer]).strip("\n")


def preview(title: str, columns: Mapping[str, Any], footer: str = "") -> str:
    """How a result shows itself in a notebook: the first rows and columns of its table, as HTML."""
    count, names = len(next(iter(columns.values()))), list(columns)
    notes = [footer] + [
        f"The first {most} of {size:,} {what}; to_frame() has them all."
        for most, size, what in ((_SHOWN, count, "rows"), (_SHOWN, len(names), "columns"))
        if size > most
    ]
    head = {name: _first(columns[name]) for name in names[:_SHOWN]}
    return Table(title, head, "\n".join(notes))._repr_html_()


def _first(column: Any) -> np.ndarray:
    """Of an array, or of a frame's column. Labels and times stay objects."""
    if isinstance(column, np.ndarray):
        return column[:_SHOWN]
    if column.dtype.is_numeric():
        return column[:_SHOWN].to_numpy()
    items = column[:_SHOWN].to_list()
    if column.dtype.is_temporal() and all(str(x).endswith(" 00:00:00") for x in items):
        items = [x.date() for x in items]
    return np.fromiter(items, object, len(items))
