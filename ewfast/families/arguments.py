"""Checking what users give a family: parameters, anchors, exposures and options."""

import inspect
from collections.abc import Mapping
from typing import Any

import numpy as np

from ewfast_kernels.observe import LARGEST_SIZE, SMALLEST_SIZE

from ..support import checks
from .definition import Definition
from .point import Params, Point


class ArgumentReader(Definition):
    """Its errors name the argument and the remedy. A family may override `read_anchor`."""

    def check_exposure(self, given: bool) -> None:
        if given and not self.takes_exposure:
            raise ValueError(
                f"{self.name} takes no exposure, which is for poisson, negative_binomial and "
                "binomial; weights count an observation several times"
            )
        if self.needs_exposure and not given:
            raise ValueError(f"{self.name} needs its number of trials as exposure")

    def read_sizes(self, sizes: np.ndarray, name: str, missing: bool = False) -> np.ndarray:
        """A checked copy of the exposures or totals of steps that are yet to be drawn."""
        if not self.has_totals:
            self.check_exposure(True)
        sizes, shown = sizes.astype(np.float64), sizes.squeeze()
        absent = np.isnan(shown) & missing
        in_range = (shown == 0) | ((shown >= SMALLEST_SIZE) & (shown <= LARGEST_SIZE))
        checks.require(
            in_range | absent, shown, name, f"0 or from {SMALLEST_SIZE} to {LARGEST_SIZE}"
        )
        if self.needs_exposure or self.has_totals:
            checks.require(
                (shown == np.floor(shown)) | absent, shown, name, "a whole number of trials"
            )
        return sizes

    def check_integrable(self) -> None:
        if self.kernel.log_marginal is None:
            raise ValueError(f"{self.name} has no integrated form; use integrated=False")

    def read_anchor(self, anchor: Any) -> tuple[Any, np.ndarray]:
        """The checked cells of an anchor, and the family of their size."""
        if isinstance(anchor, Mapping):
            point = self.member(dict(anchor))
            return point.family, point.cells
        family, cells = self.cells_like(anchor, "anchor")
        with np.errstate(all="ignore"):
            checks.require(family.contains(cells), cells, "anchor", family.space)
        return family, cells

    def cells_like(self, value: Any, name: str) -> tuple[Any, np.ndarray]:
        array = checks.floats(value, name)
        family = self.with_width(array.shape[-1] if array.ndim else 1)
        if family.is_scalar:
            return family, array[..., None]
        if array.shape[-1:] != (family.width,):
            raise ValueError(
                f"{name} must be {family.space}, with {family.width} values on its last axis, "
                f"but has shape {array.shape}"
            )
        return family, array

    def member(self, params: Params) -> Point:
        """The checked point that has these usual parameters."""
        signature = inspect.signature(self.cells_of)
        try:
            signature.bind(**params)
        except TypeError:
            raise TypeError(
                f"{self.name} has the parameters {list(signature.parameters)}, not {list(params)}"
            ) from None
        with np.errstate(all="ignore"):
            cells = self.cells_of(
                **{name: self._read_param(value, name) for name, value in params.items()}
            )
            family = self.with_width(cells.shape[-1])
            if cells.shape[-1] != family.width or not family.contains(cells).all():
                raise ValueError(f"{self.name} has no member with the parameters {params}")
        return Point(family, cells, family.constant_cells)

    def _read_param(self, value: Any, name: str) -> Any:
        return checks.floats(value, name)
