"""A small table that prints without any DataFrame library."""

from typing import Any

import numpy as np

from ..data.form import load_tables
from ..support.types import Frame

_MOST_ROWS = 200  # beyond this only the ends are printed
_END_ROWS = 10


def _text(value: Any) -> str:
    if isinstance(value, float | np.floating):
        return f"{value:.2f}" if 100 <= abs(float(value)) < 1e9 else f"{value:.4g}"
    return str(value)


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

    def __repr__(self) -> str:
        if len(self) == 1:
            grid = [[name, _text(column[0])] for name, column in self.columns.items()]
        else:
            long = len(self) > _MOST_ROWS
            rows = [*range(_END_ROWS), *range(-_END_ROWS, 0)] if long else range(len(self))
            grid = [
                list(self.columns),
                *([_text(x[row]) for x in self.columns.values()] for row in rows),
            ]
            if long:
                grid.insert(1 + _END_ROWS, ["..."] * len(self.columns))
        widths = [max(map(len, column)) for column in zip(*grid, strict=True)]
        lines = ("  ".join(map(str.rjust, row, widths)) for row in grid)
        return "\n".join([self.title, *lines, self.footer]).strip("\n")
