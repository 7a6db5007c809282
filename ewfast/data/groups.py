"""Which group each series belongs to, as `by` and `groups` say it."""

import math
from collections.abc import Hashable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from ..support.errors import InputError, Option
from ..support.libraries import is_table, library_of
from .batch import Batch
from .form import load_tables
from .labels import Labels, matchable

Parts = dict[Hashable, list[Any]]  # by name, a value for each series


class Groups(NamedTuple):
    codes: np.ndarray  # each series' group, in C order; −1 for none
    labels: Labels  # of the groups, in sorted order if they have one


def read_groups(given: Any, batch: Batch, name: str, complete: Any = True) -> Groups:
    """The groups of a batch's series, or of a form's. `name` is that of the argument.

    `given` is a name or a list of names, each of a level of the labels, a column of the long table
    or a coordinate; a dict, Series or table by label; a function of the label; or a group for each
    series by position. A series with no group is an error where `complete` holds, which may
    differ by series.
    """
    parts = _parts(given, batch, name)
    columns = [matchable(column) for column in parts.values()]
    keys = columns[0] if len(columns) == 1 else list(zip(*columns, strict=True))
    distinct = [key for key in dict.fromkeys(keys) if not _is_missing(key)]
    with suppress(TypeError):  # groups that cannot be compared stay in order of appearance
        distinct = sorted(distinct)
    place_of = {key: place for place, key in enumerate(distinct)}.get
    codes = np.fromiter((place_of(key, -1) for key in keys), np.intp, len(keys))
    if (lacking := (codes < 0) & complete).any():
        raise InputError(
            "{name} has no group for series {key!r}",
            name=Option(name),
            key=batch.place(int(lacking.argmax()), 0)[0],
        )
    names = ["group" if len(parts) == 1 and own is None else own for own in parts]
    return Groups(codes, Labels(distinct, names, batch.library))


def _is_missing(key: Any) -> bool:
    if isinstance(key, tuple):
        return any(map(_is_missing, key))
    return key is None or key != key


def _parts(given: Any, batch: Batch, name: str) -> Parts:
    labels, count = batch.labels, math.prod(batch.grid.shape)
    names: Any = given if isinstance(given, list | tuple) else [given] if np.isscalar(given) else []
    if names and all(isinstance(each, str) for each in names):
        found = {each: batch.trait(each) for each in dict.fromkeys(names)}
        if not (unknown := [each for each, column in found.items() if column is None]):
            return found  # type: ignore[return-value]
        if names is not given or len(names) != count:  # or else they are the groups themselves
            known = batch.trait_names()
            raise InputError(
                "{name} names {given!r}, which is no id of y and no column that holds one value "
                "for each series; {remedy}",
                name=Option(name),
                given=unknown[0],
                remedy=f"those are {known}" if known else "give a group for each series' label",
            )
    if callable(given) and not library_of(given):
        return {None: list(map(given, labels.keys if labels else range(count)))}
    keys, parts = _split(given, batch, name)
    if keys is None:
        if any(len(column) != count for column in parts.values()):
            raise InputError(
                "{name} needs a group for each of the {count} series",
                name=Option(name),
                count=count,
            )
        return parts
    places = keys.find(labels or Labels(list(range(count)))).tolist()
    return {own: [x[i] if i >= 0 else None for i in places] for own, x in parts.items()}


def _split(given: Any, batch: Batch, name: str) -> tuple[Labels | None, Parts]:
    """The labels that `given` has, if any, and its groups."""
    library = library_of(given)
    if isinstance(given, Mapping):
        return Labels.of_mapping(given), _by_level(list(given.values()))
    if library == "xarray":
        is_labelled = given.indexes.keys() >= set(given.dims)
        labels = Labels.of_dimensions(given, given.dims) if is_labelled else None
        return labels, {given.name: given.values.ravel().tolist()}
    if library and is_table(given):
        return _split_table(given, batch, name)
    if library == "pandas":
        labels = Labels.of_index(given.index) if hasattr(given, "index") else None
        return labels, {getattr(given, "name", None): given.tolist()}
    if library:
        column = load_tables().column_of(given)
        return None, {column.name or None: column.to_list()}
    return None, _by_level(
        list(given) if isinstance(given, list | tuple) else np.ravel(given).tolist()
    )


def _by_level(groups: list[Any]) -> Parts:
    """Groups that are tuples have a level for each part."""
    if groups and all(isinstance(x, tuple) and len(x) == len(groups[0]) for x in groups):
        return {f"group_{k}": list(part) for k, part in enumerate(zip(*groups, strict=True))}
    return {None: groups}


def _split_table(given: Any, batch: Batch, name: str) -> tuple[Labels, Parts]:
    """The labels are the columns named as ids of y, or the index, or else all but the last."""
    frame = load_tables().frame_of(given, name)
    own = batch.labels.names if batch.labels else ()
    ids = [column for column in frame.columns if column in own]
    if len(ids) == len(frame.columns) > 1:
        ids = ids[:-1]
    index = getattr(given, "index", None)
    if not ids and (index is None or type(index).__name__ == "RangeIndex"):
        ids = frame.columns[:-1]
    if ids:
        frame = frame.unique(maintain_order=True)
    parts = {key: frame.get_column(key).to_list() for key in frame.columns if key not in ids}
    if not parts or not (ids or index is not None):
        raise InputError("{name} needs a column of labels and one of groups", name=Option(name))
    return Labels(frame.select(ids), ids) if ids else Labels.of_index(index), parts
