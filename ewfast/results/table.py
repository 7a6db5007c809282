"""A small table that prints without any DataFrame library."""

from typing import Any

import numpy as np

from ..data.form import load_tables
from ..support import checks
from ..support.types import Frame
from . import markup

_MOST_ROWS = 200  # beyond this only the ends are printed
_END_ROWS = 10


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
        return markup.latex(*self._as_text(decimals), self.title, self.footer)

    def _as_text(self, decimals: int | None) -> tuple[markup.Rows, list[bool]]:
        """The names and all rows, and which columns hold numbers."""
        fixed = (
            _text if decimals is None else f"{{:z.{checks.whole(decimals, 'decimals')}f}}".format
        )
        columns = self.columns.values()
        texts = (map(fixed if x.dtype.kind == "f" else str, x) for x in columns)
        rows = [list(map(str, self.columns)), *zip(*texts, strict=True)]
        return rows, [x.dtype.kind in "iuf" for x in columns]

    def __repr__(self) -> str:
        if len(self) == 1:
            grid = [[name, _text(column[0])] for name, column in self.columns.items()]
        else:
            rows = printed_rows(len(self))
            grid = [
                list(self.columns),
                *([_text(x[row]) for x in self.columns.values()] for row in rows),
            ]
            if len(rows) < len(self):
                grid.insert(1 + _END_ROWS, ["..."] * len(self.columns))
        widths = [max(map(len, column)) for column in zip(*grid, strict=True)]
        lines = ("  ".join(map(str.rjust, row, widths)) for row in grid)
        return "\n".join([self.title, *lines, self.footer]).strip("\n")
