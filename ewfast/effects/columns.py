"""A design's columns on the steps of one batch."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from ewfast_kernels import effects
from ewfast_kernels.effects import Compact

from ..core.blocks import Block
from ..data import Batch
from ..data.subset import Subset
from ..data.variable import Variable

if TYPE_CHECKING:
    from .design import Design


@dataclass(frozen=True, eq=False)
class Columns:
    """What all series share is held once for each period, and text is held as codes."""

    design: "Design"  # having seen the batch: its new series are known, and its steps are past
    batch: Batch
    first: np.ndarray  # each series' first period
    waves: np.ndarray  # (periods, columns), of the seasons
    variables: list[Variable]
    centres: np.ndarray  # (series, covariates)

    def of(self, block: Block) -> Compact:
        """For `ewfast_kernels.effects.fill`. Its series count from the block's first."""
        terms = self.design.terms[len(self.design.seasons) :]
        shared, own, layout = list[np.ndarray](), list[np.ndarray](), list[list[int]]()
        for term, (values, levels, is_shared) in zip(terms, self.variables, strict=True):
            source = len(shared) if is_shared else -1 - len(own)
            layout.append([term.columns.start, -1 if levels is None else len(levels), source])
            if is_shared:
                shared.append(values)
            else:
                own.append(block.per_step(values)[0])
        centres = np.nan_to_num(self.centres[block.series])
        return Compact(
            block.offsets.astype(np.int64),
            self.first[block.series].copy(),
            self.waves,
            np.array(shared, np.float64).reshape(len(shared), len(self.waves)),
            np.array(own, np.float64).reshape(len(own), block.n_rows),
            np.array(layout, np.int64).reshape(-1, 3),
            centres,
            self.design.scales_at(centres),
        )

    def of_subset(self, subset: Subset) -> "Columns":
        """For some series of the batch."""
        variables, series = list(map(subset.variable, self.variables)), subset.series
        return Columns(
            self.design,
            subset.batch,
            self.first[series],
            self.waves,
            variables,
            self.centres[series],
        )

    def unscaled(self) -> "Columns":
        """With numbers in their own units, so that no series' columns depend on another's."""
        own = tuple(x._replace(scale=1.0, relative_scale=0.0) for x in self.design.covariates)
        return replace(self, design=replace(self.design, covariates=own))

    def effect(self, block: Block, coefficients: np.ndarray) -> np.ndarray:
        """xᵀβ at each of the block's rows. `coefficients` has a row for each of its series."""
        shape, out = (block.n_series, len(self.design.names)), np.empty(block.n_rows)
        rows = np.array(np.broadcast_to(coefficients, shape), np.float64, order="C")
        effects.effects(self.of(block), rows, out)
        return out

    def matrix(self, series: int) -> np.ndarray:
        """One series' columns, as (steps, columns)."""
        block, count = Block(self.batch, slice(series, series + 1)), len(self.design.names)
        columns = [self.effect(block, unit) for unit in np.eye(count)]
        return np.reshape(columns, (count, block.n_rows)).T
