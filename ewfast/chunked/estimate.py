"""The lazy results of the three estimators and of a score."""

from collections.abc import Callable
from functools import cached_property, partial
from operator import attrgetter, methodcaller
from typing import Any

import numpy as np

from ewfast_kernels.stages.smooth import smoother_stage
from ewfast_kernels.traversal.stage import Stage

from ..core.observations import Arrays
from ..data import Aligned, Batch
from ..results.estimate import Estimate
from ..results.score import Score, score_of
from . import is_chunked
from .graph import Chunks, Parts, mapped
from .pieces import PieceData
from .sweeps import Sweep


def refuse_plot(*_: Any, **__: Any) -> Any:
    raise TypeError("a lazy result cannot be plotted; compute some series of y, and use those")


def _derived(
    stage_for: Any, function: Callable[..., Any], data: PieceData, operands: Arrays, *others: Any
) -> Any:
    result = function(Estimate(data, stage_for, operands), *others)
    own = slice(data.batch.overlap_steps, None)  # type: ignore[attr-defined]
    return mapped(lambda x: x[own] if isinstance(x, np.ndarray) else x, result)


def _of_law(name: str, q: Any, integrated: bool, estimate: Estimate, given: Arrays) -> Any:
    value = q
    if "y" in given:
        value = Aligned(given["y"])
        if estimate.family.is_vector:
            values = np.broadcast_to(given["y"], estimate._batch.values.shape)
            value = Batch(values, estimate._batch.grid)
    exposure = Aligned(given["exposure"]) if "exposure" in given else None
    with estimate._batch.indexing():  # type: ignore[attr-defined]
        return getattr(estimate, name)(value, integrated=integrated, exposure=exposure)


class LazyEstimate(Estimate):
    """An `Estimate` whose results are lazy. Each of them is a sweep over the data."""

    plot = refuse_plot

    def __init__(self, sweep: Sweep, stage_for: Callable[..., Stage]) -> None:
        self.family, self._batch = sweep.data.family, sweep.data.batch
        self._sweep, self._stage_for = sweep, stage_for
        self._states = sweep.states(stage_for) if stage_for is smoother_stage else None

    def _parts(self, label: str, function: Callable[..., Any], *others: Parts) -> Parts:
        derived = partial(_derived, self._stage_for, function)
        if self._states is None:
            return self._sweep.forward(derived, *others, label=label)
        return self._sweep.backward(derived, *others, states=self._states, label=label)

    def _lazily(self, label: str, function: Callable[..., Any], *others: Parts) -> Any:
        found = self._parts(label, function, *others).arrays(self._sweep.tiling.chunks, label)
        return tuple(map(self._wrap, found)) if isinstance(found, tuple) else self._wrap(found)

    def _attribute(self, name: str) -> Any:
        return self._lazily(name, attrgetter(name))

    @cached_property
    def moments(self) -> Any:
        return self._attribute("moments")

    @cached_property
    def mean(self) -> Any:
        return self.moments if self.family.mean_is_moment else self._attribute("mean")

    @cached_property
    def variance(self) -> Any:
        return self._attribute("variance")

    @cached_property
    def params(self) -> dict[str, Any]:
        return self._attribute("params")

    @cached_property
    def natural(self) -> Any:
        return self._attribute("natural")

    @cached_property
    def size(self) -> Any:
        return self._attribute("size")

    def interval(self, level: float = 95) -> tuple[Any, Any]:
        return self._lazily("interval", methodcaller("interval", level))

    def quantile(self, q: float, *, integrated: bool = False, exposure: Any = None) -> Any:
        return self._from_law("quantile", q, {}, integrated, exposure)

    def cdf(self, y: Any, *, integrated: bool = False, exposure: Any = None) -> Any:
        return self._from_law("cdf", None, {"y": self._sweep.data.like_y(y)}, integrated, exposure)

    def sf(self, y: Any, *, integrated: bool = False, exposure: Any = None) -> Any:
        return self._from_law("sf", None, {"y": self._sweep.data.like_y(y)}, integrated, exposure)

    def _from_law(self, name: str, q: Any, given: Arrays, integrated: bool, exposure: Any) -> Any:
        if exposure is not None:
            sizes = given["exposure"] = self._sweep.data.aligned(exposure, "exposure")
            if not is_chunked(sizes):
                self.family.read_sizes(sizes, "exposure", True)
        tiling = self._sweep.tiling
        parts = tiling.named({key: tiling.per_step(array) for key, array in given.items()})
        return self._lazily(name, partial(_of_law, name, q, integrated), parts)

    def to_frame(self, *, level: Any = None) -> Any:
        """A Dask DataFrame with a partition for each chunk."""
        return self._parts("table", methodcaller("to_frame", level=level)).frame()


def _scored(
    start: int, integrated: bool, pick: Callable[[Score], Any], data: PieceData, operands: Arrays
) -> Any:
    return pick(score_of(data, operands, start, integrated))


class LazyScore(Score):
    """A `Score` whose results are lazy."""

    def __init__(
        self,
        batch: Batch,
        chunks: Chunks,
        parts: Callable[[Callable[[Score], Any]], Parts],
    ) -> None:
        """`parts` applies a function to each piece's score. A column's last has its totals."""
        self._batch, self._chunks, self._parts = batch, chunks, parts
        self._ends = slice(-int(np.prod([len(sizes) for sizes in chunks[1:]])), None)
        totals = parts(attrgetter("_total", "_n_scored", "_channels")).take(self._ends)
        self._total, self._n_scored, self._channels = totals.arrays(chunks[1:], "totals")

    @classmethod
    def of(cls, sweep: Sweep, start: int, integrated: bool) -> "LazyScore":
        def parts(pick: Callable[[Score], Any]) -> Parts:
            return sweep.forward(partial(_scored, start, integrated, pick), label="score")

        return cls(sweep.data.batch, sweep.tiling.chunks, parts)

    @cached_property
    def per_step(self) -> Any:
        return self._batch.wrap(self._parts(attrgetter("_per_step")).arrays(self._chunks, "scores"))

    def to_frame(self, *, per_step: bool = False) -> Any:
        """A Dask DataFrame."""
        tables = self._parts(methodcaller("to_frame", per_step=per_step))
        return (tables if per_step else tables.take(self._ends)).frame()

    def __repr__(self) -> str:
        return f"<Score of series of shape {self._batch.grid.shape}, not yet computed>"
