"""The names of series or components, and matching by them. No frame library is imported."""

import itertools
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from functools import cached_property
from operator import itemgetter
from typing import Any

import numpy as np

from ..support.libraries import library_of


class Labels:
    """One key per series. With several `names`, a key is a tuple with one part for each.

    `source` is a list of keys, a pandas index, or a narwhals frame with a column per name. The
    last two keep their dtypes in results.
    """

    _last_found: tuple[Any, Any] = None, None  # among which labels these were, and where

    def __init__(
        self, source: Any, names: Sequence[Hashable] = (None,), library: str | None = None
    ) -> None:
        self.source, self.names, self.library = source, tuple(names), library

    def __getstate__(self) -> dict[str, Any]:
        return {name: x for name, x in vars(self).items() if name != "_last_found"}

    @classmethod
    def of_index(cls, index: Any) -> "Labels":
        return cls(index, index.names, "pandas")

    @classmethod
    def of_mapping(cls, mapping: Mapping[Any, Any]) -> "Labels":
        """Its keys. Tuples are labels of several parts."""
        keys = matchable(list(mapping))
        return cls(keys, (None,) * (len(keys[0]) if keys and isinstance(keys[0], tuple) else 1))

    @classmethod
    def of_dimensions(cls, array: Any, dims: Sequence[Hashable]) -> "Labels":
        """Every combination of a DataArray's coordinates along `dims`, in C order."""
        parts = [cls.of_index(array.get_index(dim)).keys for dim in dims]
        return cls(parts[0] if len(parts) == 1 else list(itertools.product(*parts)), dims, "xarray")

    @cached_property
    def keys(self) -> list[Any]:
        if isinstance(self.source, list):
            return self.source
        if library_of(self.source):
            keys = self.source.tolist()
            return matchable(keys) if _has_nans(self.source) else keys
        parts = [_listed(column) for column in self.source.iter_columns()]
        return parts[0] if len(parts) == 1 else list(zip(*parts, strict=True))

    @cached_property
    def _positions(self) -> dict[Any, int]:
        positions = dict(zip(self.keys, range(len(self)), strict=True))
        if len(positions) < len(self):
            twice = Counter(self.keys).most_common(1)[0][0]
            raise ValueError(f"the label {twice!r} is used twice, so it cannot be matched")
        return positions

    def __len__(self) -> int:
        return len(self.source)

    def first(self, count: int) -> list[Any]:
        """The first keys, without the cost of them all."""
        return self.source[:count].tolist() if library_of(self.source) else self.keys[:count]

    def find(self, wanted: "Labels") -> np.ndarray:
        """The position of each wanted label, or −1. Named parts match in any order and subset."""
        keys, names = wanted.keys, set(self.names)
        by_name = names and None not in names and names <= set(wanted.names)
        if by_name and self.names != wanted.names:
            keys = list(map(itemgetter(*map(wanted.names.index, self.names)), keys))
        if keys == self.keys:
            return np.arange(len(self))
        among, found = wanted._last_found  # an update asks the same thing at every layer
        if among != (self.names, self.keys):
            places = map(self._positions.get, keys, itertools.repeat(-1))
            found = np.fromiter(places, np.intp, len(keys))
            wanted._last_found = (self.names, self.keys), found
        return found.copy()

    def require(self, wanted: "Labels", name: str) -> np.ndarray:
        """The position of each wanted label in the argument called `name`."""
        found = self.find(wanted)
        if (found < 0).any():
            raise ValueError(
                f"{name} has no value for {wanted.keys[found.argmin()]!r}; it is matched by "
                f"label, and has {self}"
            )
        return found

    def check_distinct(self) -> None:
        self._positions  # noqa: B018

    def take(self, positions: np.ndarray) -> "Labels":
        if isinstance(self.source, list):
            return Labels(
                [*map(self.source.__getitem__, positions.tolist())], self.names, self.library
            )
        return Labels(self.source[positions], self.names, self.library)

    def as_text(self) -> "Labels":
        """With the parts of each label, and their names, joined by underscores."""
        keys = [
            "_".join(map(str, key)) if isinstance(key, tuple) else str(key) for key in self.keys
        ]
        return Labels(keys, ["_".join(map(str, self.names))], self.library)

    def joined(self, more: "Labels") -> "Labels":
        """These labels, then those of `more` that are new."""
        found = self.find(more)
        new = np.flatnonzero(found < 0)
        if not len(new):
            return self
        if len(self.names) > 1 and self.names != more.names:
            raise ValueError(f"y is labelled by {more.names}, where {self.names} is expected")
        added = [more.keys[place] for place in new.tolist()]
        if len(set(map(_types, self.keys[:1] + added))) > 1:
            known = {_as_text(key): key for key in self.keys}
            for key in added:
                if (twin := known.get(_as_text(key))) is not None:
                    raise ValueError(
                        f"y has the new series {key!r}, and the stream has {twin!r}; give the "
                        "ids the same type in every chunk"
                    )
        everyone = Labels(self.keys + added, self.names, self.library)
        if len(set(added)) == len(added):  # this is quicker than hashing them all again
            places = zip(added, itertools.count(len(self)))
            vars(everyone)["_positions"] = self._positions | dict(places)
            if self.names == more.names:
                found[new] = np.arange(len(self), len(everyone))
                more._last_found = (everyone.names, everyone.keys), found
        return everyone

    def __repr__(self) -> str:
        shown = [*map(repr, self.keys[:4]), *["..."] * (len(self) > 4)]
        return f"[{', '.join(shown)}]"

    def __ewfast_save__(self) -> dict[str, Any]:
        keys = np.fromiter(self.keys, object, len(self))
        return {"keys": keys, "names": self.names, "library": self.library}

    @classmethod
    def __ewfast_load__(cls, record: dict[str, Any]) -> "Labels":
        return cls(matchable(record["keys"].tolist()), record["names"], record["library"])


def matchable(keys: list[Any]) -> list[Any]:
    """With one object for every NaN, which equals no other but is found by its identity."""

    def one(key: Any) -> Any:
        if isinstance(key, tuple):
            return tuple(map(one, key))
        is_missing = key != key if isinstance(key, float) else type(key).__name__ == "NAType"
        return np.nan if is_missing else key

    return list(keys) if are_plain(keys) else list(map(one, keys))


def are_plain(keys: Sequence[Any]) -> bool:
    """Whether all are text or whole numbers, or all are rows of those. It takes no Python loop."""
    types = set(map(type, keys))
    if types in ({tuple}, {list}):
        types = set(map(type, itertools.chain.from_iterable(keys)))
    return types <= {str, int}


def _has_nans(index: Any) -> bool:
    return any((codes < 0).any() for codes in index.codes) if index.nlevels > 1 else index.hasnans


def _listed(column: Any) -> list[Any]:
    """Polars would round nanoseconds off."""
    if column.implementation.is_polars() and getattr(column.dtype, "time_unit", None) == "ns":
        times = column.to_numpy()
        if (times.view(np.int64) % 1000).any():
            return list(times)
    return column.to_list()


def _types(key: Any) -> Any:
    return tuple(map(type, key)) if isinstance(key, tuple) else type(key)


def _as_text(key: Any) -> Any:
    return tuple(map(str, key)) if isinstance(key, tuple) else str(key)
