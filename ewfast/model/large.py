"""The forecast of a large covariance matrix."""

from functools import cached_property
from typing import Any

import numpy as np

from ewfast_kernels.traversal.driver import MOST_IN_LANES

from ..core.covariances import Part, by_blocks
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
        self._whole = family
        self._given: Any = batch, operands, gaps, *options
        super().__init__(*self._arguments(Part.marginals(family)))

    def _arguments(self, part: Part) -> Any:
        batch, operands, gaps, *options = self._given
        return part.family, batch, part.operands(operands), gaps.of_part(part), *options

    @cached_property
    def expected(self) -> Point:
        shape = *self.point.cells.shape[:-1], self._whole.width
        checks.fits_in_memory(8.0 * np.prod(shape), "the forecast's matrices")
        cells = by_blocks(
            self._whole,
            lambda part: Predictive(*self._arguments(part)).point.cells,
            np.empty(shape),
        )
        return Point(self._whole, cells, self.point.constants)

    def _joint(self) -> Predictive:
        if (k := self._whole.kernel.inputs) > MOST_IN_LANES:
            raise ValueError(
                f"joint paths need a matrix for each, so they take up to {MOST_IN_LANES} "
                f"components, and there are {k:,}; use the forecast's quantiles or covariance"
            )
        return Predictive(self._whole, *self._given)

    def paths(self) -> np.ndarray:
        return self._joint().paths()

    def log_densities(self, actual: np.ndarray) -> np.ndarray:
        return self._joint().log_densities(actual)
