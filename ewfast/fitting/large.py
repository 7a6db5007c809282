"""Fitting a large covariance matrix by a composite likelihood.

The whole likelihood costs k³ a step, and does not exist with fewer steps than components. So the
dynamics are fitted to the sum of the components' own likelihoods. The sandwich adds up a step's
scores before it squares them, so the standard errors allow for the components' correlation.
"""

from dataclasses import replace
from functools import cached_property

import numpy as np

from ewfast_kernels.recursion import LAST_SIZE, MEAN
from ewfast_kernels.stages.carry import places

from ..core.covariances import Part, advance
from ..core.observations import Observations
from ..support.errors import InputError
from ..support.types import Arrays
from .request import Request


class Whole:
    """What a fit was given. Unless that is large, it is also what the search works on."""

    def __init__(self, data: Observations, request: Request) -> None:
        self.data, self._request = data, request
        self._part = Part.marginals(data.family) if data.family.marginals else None

    def searched(self) -> tuple[Observations, Request]:
        part, request = self._part, self._request
        if part is None:
            return self.data, request
        if request.fits_anchor and request.pool == "all" and self.data.batch.grid.shape:
            raise InputError(
                f"series of {part.family.kernel.inputs} components cannot share a fitted anchor; "
                "give an anchor, or use {pool:dynamics}"
            )
        anchor = None if request.anchor is None else request.anchor[..., part.cells]
        return part.data(self.data), replace(request, family=part.family, anchor=anchor)

    def searched_operands(self, operands: Arrays) -> Arrays:
        return self._part.operands(operands) if self._part else operands

    def anchor(self, searched: np.ndarray) -> np.ndarray:
        """With the covariances that the search's anchor lacks."""
        if self._part is None:
            return searched
        return self._sample if self._request.anchor is None else self._request.anchor

    @cached_property
    def _sample(self) -> np.ndarray:
        """The sample means and covariances: the state of a filter that forgets nothing."""
        family = self.data.family
        state = np.zeros((*self.data.batch.grid.shape, places(family.kernel).width))
        advance(self.data, {"law": np.ones(2), "state": state})
        return np.where(
            state[..., LAST_SIZE, None] > 0, state[..., MEAN:][..., : family.width], np.nan
        )
