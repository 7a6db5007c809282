"""Fitting a large covariance matrix by a composite likelihood.

The whole likelihood costs k³ a step, and does not exist with fewer steps than components. So the
dynamics are fitted to the sum of the components' own likelihoods. The sandwich adds up a step's
scores before it squares them, so the standard errors allow for the components' correlation.
"""

import copy
from dataclasses import replace

import numpy as np

from ewfast_kernels.recursion import LAST_SIZE, MEAN
from ewfast_kernels.stages.carry import places

from ..core.covariances import Part, advance
from ..core.observations import Observations
from ..families import Family
from ..support.errors import InputError
from ..support.types import Arrays
from .request import Request


class Whole:
    """The family and the anchor of a fit. Unless they are large, the search works on them too."""

    def __init__(self, family: Family, request: Request) -> None:
        self.family, self._anchor = family, request.anchor
        self._part = Part.marginals(family) if family.marginals else None

    def searched(self, data: Observations, request: Request) -> tuple[Observations, Request]:
        if (part := self._part) is None:
            return data, request
        if request.fits_anchor and request.pool == "all" and data.batch.grid.shape:
            raise InputError(
                f"series of {part.family.kernel.inputs} components cannot share a fitted anchor; "
                "give an anchor, or use {pool:dynamics}"
            )
        anchor = None if request.anchor is None else request.anchor[..., part.cells]
        return part.data(data), replace(request, family=part.family, anchor=anchor)

    def searched_operands(self, operands: Arrays) -> Arrays:
        return self._part.operands(operands) if self._part else operands

    def data(self, searched: Observations) -> Observations:
        whole = copy.copy(searched)
        whole.family = self.family
        return whole

    def anchor(self, searched: np.ndarray, data: Observations) -> np.ndarray:
        """With the covariances that the search's anchor lacks."""
        if self._part is None:
            return searched
        if self._anchor is None:  # the sample's: the state of a filter that forgets nothing
            state = np.zeros((*data.batch.grid.shape, places(self.family.kernel).width))
            advance(self.data(data), {"law": np.ones(2), "state": state})
            cells = state[..., MEAN : MEAN + self.family.width]
            self._anchor = np.where(state[..., LAST_SIZE, None] > 0, cells, np.nan)
        return self._anchor
