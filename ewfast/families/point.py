"""Members of a family, which its hooks take."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from ewfast_kernels.stages.solve import solver_stage

from . import elementwise

Params = dict[str, Any]


class Point:
    """Members of a family, as `cells` of its layout and `constants`, each on a last axis."""

    spread: Any = None  # in a fit's results, the cells of each channel's `Spread`

    def __init__(
        self,
        family: Any,
        cells: np.ndarray,
        constants: np.ndarray,
        find_rest: Callable[[], np.ndarray] | None = None,
    ) -> None:
        self.family, self.cells, self.constants = family, cells, constants
        self._find_rest = find_rest

    @cached_property
    def rest(self) -> np.ndarray:
        """1 − cells. For a chance near 1, `find_rest` may know the digits that its cell lacks."""
        return self._find_rest() if self._find_rest else 1 - self.cells

    def __getitem__(self, cell: int) -> np.ndarray:
        return self.cells[..., cell]

    @property
    def constant(self) -> np.ndarray:
        self.family.check_constants()
        return self.constants[..., 0]

    @cached_property
    def params(self) -> Params:
        return self.family.params_at(self)

    def solved(self, count: int) -> np.ndarray:
        """The first cells that the family's compiled `solve` finds."""
        results = elementwise.apply(
            solver_stage(self.family.kernel, count), {"mean": self.cells}, "out"
        )
        assert results is not None
        return results[0]
