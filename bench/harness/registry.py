"""Finding the rows, and choosing among them."""

import inspect
import pkgutil
import re
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module
from typing import Any, TypeVar

from .. import rows as row_files
from .contest import Contest

Shape = tuple[int, int]
Build = TypeVar("Build", bound=Callable[..., Any])


@dataclass(frozen=True)
class Row:
    name: str
    build: Callable[..., Any]
    shape: Shape | None = None

    @property
    def id(self) -> str:
        return f"{self.name}/{self.shape[0]}x{self.shape[1]}" if self.shape else self.name

    @property
    def group(self) -> str:
        return self.name.split("/")[0]

    def matches(self, pattern: str) -> bool:
        group, *words = pattern.split("/")
        own_group, *own_words = self.id.split("/")
        return group in (own_group, "") and set(words) <= set(own_words)

    def open(self) -> AbstractContextManager[Contest]:
        arguments = [self.shape] if self.shape else []
        if inspect.isgeneratorfunction(self.build):
            return contextmanager(self.build)(*arguments)
        return nullcontext(self.build(*arguments))


_ROWS: dict[str, Row] = {}


def row(name: str, shape: Shape | None = None, **options: Any) -> Callable[[Build], Build]:
    """Register a function that returns a `Contest`, or yields one and then cleans up.

    `name` is a group and then any words, joined by slashes. The function is called with the
    shape (steps, series), if the row has one, and with `options`.
    """

    def register(build: Build) -> Build:
        new = Row(name, partial(build, **options), shape)
        if _ROWS.setdefault(new.id, new) is not new:
            raise ValueError(f"there are two rows called {new.id}")
        return build

    return register


def discover() -> list[Row]:
    """The rows of every module in bench/rows, group by group, with the main job first."""
    for module in pkgutil.iter_modules(row_files.__path__):
        import_module(f"{row_files.__name__}.{module.name}")
    groups = ["filter", "predict", "smooth", *(row.group for row in _ROWS.values())]
    return sorted(_ROWS.values(), key=lambda row: groups.index(row.group))


def read_shape(text: str) -> Shape:
    match = re.fullmatch(r"(\d+)x([1-9]\d*)", text)
    if not match or int(match[1]) < 2:
        raise ValueError(f"a shape is 2 or more steps x the series, such as 500x3000, not {text!r}")
    return int(match[1]), int(match[2])


def choose(rows: Sequence[Row], patterns: Sequence[str], shapes: Sequence[Shape]) -> list[Row]:
    """The rows that match any pattern, with each of `shapes` in place of their own."""
    for pattern in patterns:
        if not any(row.matches(pattern) for row in rows):
            groups = ", ".join(dict.fromkeys(row.group for row in rows))
            raise ValueError(f"no row matches {pattern!r}; see --list. The groups are {groups}")
    chosen = [row for row in rows if not patterns or any(map(row.matches, patterns))]
    if not shapes:
        return chosen
    if not any(row.shape for row in chosen):
        raise ValueError("these rows have data of a fixed size, so they take no shape")
    shaped = (replace(row, shape=shape) for shape in shapes for row in chosen if row.shape)
    return list({row.id: row for row in shaped}.values())
