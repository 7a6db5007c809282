"""An array or a long table as parts of whole series, for a fit that passes over them all."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from ..data import Aligned, Batch, unwrap
from ..support.libraries import is_chunked
from .columns import Columns
from .covariates import for_partitions, for_pieces
from .family import kept_if_moved
from .forms import unwrap_lazily
from .graph import Parts
from .lazy import Layout
from .partitions import LazyPanel, Partitions, by_label_only, joined_forms
from .tiling import Tiling, whole_series


class Shards(ABC):
    batches: Parts
    dated: Batch  # has the whole calendar
    form: Batch  # has all the series
    numbers: list[np.ndarray]  # those of each part's series, in `form`
    layout: Layout

    @staticmethod
    def of(y: Any, axis: Any) -> "Shards":
        return _OfTable(y, axis) if isinstance(y, LazyPanel) else _OfArray(y, axis)

    @abstractmethod
    def x(self, x: Any) -> Parts:
        """Each part's covariates."""

    @abstractmethod
    def exposure(self, exposure: Any) -> Parts:
        """Each part's exposure."""

    def by_label(self, options: dict[str, Any]) -> dict[str, Any]:
        """Options that have a value per series, in a form that `form` can match."""
        return options

    def own(self, of: Callable[[np.ndarray], Any]) -> Parts:
        """Something for each part, from the numbers of its series."""
        sample = np.zeros(int(np.prod(self.batches.sample.grid.shape)), np.intp)
        return Parts({}, list(map(of, self.numbers)), of(sample))

    def per_series(self, arrays: Sequence[np.ndarray]) -> np.ndarray:
        """From an array for each part, with its series on the last axis."""
        return np.concatenate(arrays, axis=-1)[..., np.argsort(np.concatenate(self.numbers))]

    def fetched(
        self, function: Callable[[Any, np.ndarray], list[Any]], parts: Parts, chosen: np.ndarray
    ) -> list[Any]:
        """An item for each chosen series. `function` gives a part's, from their places in it."""
        places = [np.flatnonzero(np.isin(numbers, chosen)) for numbers in self.numbers]
        found = parts.each(function, Parts({}, places, None), label="sample")
        items = {
            number: item
            for numbers, own, part in zip(self.numbers, places, found, strict=True)
            for number, item in zip(numbers[own].tolist(), part, strict=True)
        }
        return [items[number] for number in chosen.tolist()]


class _OfArray(Shards):
    def __init__(self, y: Any, axis: Any) -> None:
        self.dated = self.form = batch = unwrap_lazily(y, axis, False)
        self._tiling = tiling = Tiling(batch, whole_series(batch))
        self.batches = kept_if_moved(tiling.filled(), len(batch.values.chunks[0]) > 1)
        self.numbers = [piece.numbers() for piece in tiling.pieces().nodes]
        self.layout = Columns(batch.as_past(None, batch.labels), tiling.chunks)

    def x(self, x: Any) -> Parts:
        return for_pieces(x, self._tiling)

    def exposure(self, exposure: Any) -> Parts:
        if exposure is None:
            return self._tiling.same(None)
        return self._tiling.per_step(self.form.per_step(exposure, "exposure")).map(Aligned)


class _OfTable(Shards):
    def __init__(self, y: LazyPanel, axis: Any) -> None:
        self._panel, self.layout = y, Partitions(y)
        self.batches = kept_if_moved(y.parts, y.moved).map(partial(_whole, axis))
        forms = self.batches.each(_form, label="labels")
        self.dated, self.form = self.batches.sample, joined_forms(forms)
        counts = [form.grid.shape[0] for form in forms]
        self.numbers = np.split(np.arange(sum(counts)), np.cumsum(counts)[:-1])

    def x(self, x: Any) -> Parts:
        return kept_if_moved(for_partitions(x, self._panel), is_chunked(x))

    def exposure(self, exposure: Any) -> Parts:
        by_label_only({"exposure": exposure})
        return self.own(lambda _: exposure)

    def by_label(self, options: dict[str, Any]) -> dict[str, Any]:
        groups = options.get("groups")
        names: list[Any] = list(groups) if isinstance(groups, list | tuple) else [groups]
        others = {name: x for name, x in options.items() if name != "groups"}
        if not all(isinstance(name, str) for name in names):
            by_label_only(others if callable(groups) else options)
            return options
        by_label_only(others)
        is_ids = set(names) <= set(self._panel.origin.ids)
        return options if is_ids else options | {"groups": self._panel.origin.traits(names)}


def _whole(axis: Any, panel: Batch) -> Batch:
    return unwrap(panel, axis, False).to_end()


def _form(batch: Batch) -> Batch:
    return batch.as_past(None, batch.labels)
