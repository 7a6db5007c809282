"""The forecast of a large covariance matrix."""

import copy
from functools import cached_property
from typing import Any

import numpy as np

from ewfast_kernels.recursion import MEAN
from ewfast_kernels.traversal.driver import MOST_IN_LANES

from ..core.covariances import Part
from ..data import Batch
from ..families import Family, Point
from ..support import checks
from ..support.types import Arrays
from .gaps import Gaps
from .predictive import Predictive


class LargePredictive(Predictive):
    """Means and quantiles are those of each component, so they need only the marginals."""

    def __init__(
        self, family: Family, batch: Batch, operands: Arrays, gaps: Gaps, *options: Any
    ) -> None:
        part = Part.marginals(family)
        self._whole, self._options = family, options
        self._whole_operands, self._whole_gaps = operands, gaps
        super().__init__(part.family, batch, part.operands(operands), gaps.of_part(part), *options)

    @cached_property
    def expected(self) -> Point:
        """A mixture of the anchor and of the law at the last observation."""
        family, k = self._whole, self.components[0]
        shape = *self.point.cells.shape[:-1], family.width
        checks.fits_in_memory(8.0 * np.prod(shape), "the forecast's matrices")
        shares, cells = self._shares(), np.empty(shape)
        last = self._whole_gaps.start[..., MEAN : MEAN + family.width]
        anchor = self._whole_operands.get("anchor")
        for (kept, moved), out in zip(np.moveaxis(shares, -1, 1)[..., None], cells, strict=True):
            np.multiply(kept, last, out=out)
            if anchor is not None:
                apart = np.sqrt(kept * moved) * (last[..., :k] - anchor[..., :k])
                out += moved * anchor
                out[..., k:] += (apart[..., None] * apart[..., None, :]).reshape(*shape[1:-1], -1)
        cells[..., Part.marginals(family).cells] = self.point.cells
        return Point(family, cells, self.point.constants)

    def _shares(self) -> np.ndarray:
        """Of those two: the forecast of a mean that goes from 1 to 0, and of one from 0 to 1."""
        gaps, operands = copy.deepcopy(self.gaps), dict(self.operands)
        gaps.start[..., MEAN : MEAN + 2] = 1, 0
        if "anchor" in operands:
            operands["anchor"] = np.eye(1, self.family.width, 1)[0]
        probe = Predictive(self.family, self.batch, operands, gaps, *self._options)
        return probe.point.cells[..., :2]

    def _joint(self) -> Predictive:
        if (k := self._whole.kernel.inputs) > MOST_IN_LANES:
            raise ValueError(
                f"joint paths need a matrix for each, so they take up to {MOST_IN_LANES} "
                f"components, and there are {k:,}; use the forecast's quantiles or covariance"
            )
        return Predictive(
            self._whole, self.batch, self._whole_operands, self._whole_gaps, *self._options
        )

    def paths(self) -> np.ndarray:
        return self._joint().paths()

    def log_densities(self, actual: np.ndarray) -> np.ndarray:
        return self._joint().log_densities(actual)
