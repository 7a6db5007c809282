"""The other columns of a long table that hold one value for each series, such as its store."""

from typing import Any, NamedTuple, Self

import narwhals as nw
import numpy as np

from . import tables
from .labels import Labels, matchable

_SAMPLE = 4096  # rows that show, at no cost, that most other columns vary within a series
_PLAIN = nw.String, nw.Categorical, nw.Enum, nw.Boolean, nw.Date, nw.Datetime


class Trait(NamedTuple):
    codes: np.ndarray  # each series' place in `values`; −1 for an empty cell
    values: list[Any]

    @classmethod
    def of(cls, column: tables.Column) -> Self:
        places: dict[Any, int] = {}
        codes = [
            -1 if x is None or x != x else places.setdefault(x, len(places))
            for x in matchable(column.to_list())
        ]
        return cls(np.array(codes, np.int32), list(places))


class _Unread(NamedTuple):
    columns: dict[str, tables.Column]
    series: np.ndarray  # of each row
    examples: np.ndarray  # a row of each series
    order: np.ndarray  # the series of each label

    def read(self, name: str) -> Trait | None:
        column, series = self.columns[name], self.series
        some = np.arange(0, len(series), max(len(series) // _SAMPLE, 1))
        is_trait = _agree(column[some], column[self.examples[series[some]]]) and (
            len(some) == len(series) or _agree(column, column[self.examples[series]])
        )
        return Trait.of(column[self.examples[self.order]]) if is_trait else None


def _agree(column: tables.Column, other: tables.Column) -> bool:
    """Whether they are equal in every row, where an empty cell equals only another."""
    first, second = (tables.comparable(each).to_native() for each in (column, other))
    if column.implementation.is_pandas():
        return bool(first.reset_index(drop=True).equals(second.reset_index(drop=True)))
    return bool(first.equals(second))


class Traits:
    """A column is read and checked at its first use, so a panel pays nothing for the unused."""

    def __init__(
        self, labels: Labels, known: dict[str, Trait], unread: _Unread | None = None
    ) -> None:
        self._labels, self._known, self._unread = labels, known, unread

    @classmethod
    def of_table(
        cls,
        columns: dict[Any, tables.Column],
        labels: Labels,
        series: np.ndarray,
        examples: np.ndarray,
        order: np.ndarray,
    ) -> Self | None:
        """For the last three, see `_Unread`."""
        plain = {
            name: column
            for name, column in columns.items()
            if isinstance(name, str) and (column.dtype.is_numeric() or column.dtype in _PLAIN)
        }
        return cls(labels, {}, _Unread(plain, series, examples, order)) if plain else None

    def _get(self, name: str) -> Trait | None:
        unread = self._unread
        is_unread = unread and name in unread.columns and name not in self._known
        if unread and is_unread and (found := unread.read(name)):
            self._known[name] = found
        return self._known.get(name)

    def _all(self) -> dict[str, Trait]:
        """Reading them all lets the table go."""
        for name in self._unread.columns if self._unread else ():
            self._get(name)
        self._unread = None
        return self._known

    def names(self) -> list[str]:
        return list(self._all())

    def column(self, name: str, labels: Labels) -> list[Any] | None:
        """The value of each of these series, which is None if it has none."""
        if (trait := self._get(name)) is None:
            return None
        values = [*trait.values, None]
        return [values[k] for k in np.append(trait.codes, -1)[self._labels.find(labels)].tolist()]

    def updated(self, later: "Traits | None") -> "Traits":
        """With the series of `later`. Where it has a value, that replaces the old one."""
        if later is None or not self._all():
            return self
        labels = self._labels.joined(later._labels)
        places, found = labels.find(later._labels), {}
        for name, (codes, values) in self._all().items():
            merged = np.pad(codes, (0, len(labels) - len(codes)), constant_values=-1)
            place_of = {value: place for place, value in enumerate(values)}
            if new := later._get(name):
                moved = [place_of.setdefault(value, len(place_of)) for value in new.values]
                given = new.codes >= 0
                merged[places[given]] = np.array(moved, np.int32)[new.codes[given]]
            found[name] = Trait(merged, list(place_of))
        return Traits(labels, found)

    def __reduce__(self) -> tuple[Any, ...]:
        return Traits, (self._labels, self._all())

    def __ewfast_save__(self) -> dict[str, Any] | None:
        known = {name: [codes, Labels(values)] for name, (codes, values) in self._all().items()}
        return {"labels": self._labels, "known": known} if known else None

    @classmethod
    def __ewfast_load__(cls, record: dict[str, Any]) -> Self:
        known = {name: Trait(codes, own.keys) for name, (codes, own) in record["known"].items()}
        return cls(record["labels"], known)
