"""How much more the scores of a fit vary than its family says, for each kind of parameter.

A log-likelihood that is divided by that ratio has about its usual law, whatever the law of Y.
"""

from typing import NamedTuple

import numpy as np

from ewfast_kernels.fitting import scoring, surface

from . import algebra
from .restricted import Source, by_cell, in_directions, n_directions


class Dispersion(NamedTuple):
    """With an entry for each anchor of a source."""

    n_observed: np.ndarray
    loglik: np.ndarray
    sums: np.ndarray  # the first of the stage's measures, with Pearson's per degree of freedom
    anchor: np.ndarray  # for each cell
    constants: np.ndarray
    freedom: np.ndarray  # Satterthwaite's, of the constants' ratios

    @property
    def dynamics(self) -> np.ndarray:
        """Pearson's ratio is steady. The score's own is noisy, but right if the ratio varies."""
        count, pearson, information, squares = self.sums.T
        ratio = np.fmax(pearson / count, squares / information)
        return np.where(ratio > 0, ratio, 1)

    @classmethod
    def joined(cls, parts: list["Dispersion"], pooled: bool) -> "Dispersion":
        """If `pooled`, only `n_observed` and `dynamics` mean anything."""
        fields = (np.concatenate(arrays) for arrays in zip(*parts, strict=True))
        return cls(*(x.sum(axis=0, keepdims=True) if pooled else x for x in fields))


def dispersion_of(source: Source, loglik: np.ndarray) -> Dispersion:
    """`loglik` is the fit's, for each series. Data that do not give it are refused."""
    family, count, (sums, measures) = source.family, source.count, source.measures(loglik)
    rank, width = n_directions(family), family.width
    places = surface.places(family.kernel, rank)
    squares = measures[:, places.squares :]
    if rank:
        information = in_directions(sums, places.information, source.basis)
        bread = algebra.inverse(information, np.ones(rank, bool))
        scaled = (bread[..., None] * source.basis[:, None]).sum(axis=-2)  # by direction and cell
        meat = squares.reshape(-1, 1, 1, width, width)
        sandwich = (scaled[:, :, None, :, None] * meat * scaled[:, None, :, None, :]).sum((-2, -1))
        anchor = by_cell(sandwich, source.basis) / by_cell(bread, source.basis)
    else:
        anchor = squares / count[:, None]
    shape = len(count), scoring.fitted_constants(family.kernel), 3
    information, squares, noise = np.moveaxis(
        measures[:, surface.PER_CONSTANT : places.squares].reshape(shape), -1, 0
    )
    freedom = 1 / (noise / (2 * squares**2) + 1 / count[:, None])
    first = measures[:, : surface.PER_CONSTANT] / [1, family.rank, 1, 1]
    value = sums[:, surface.VALUE] + sums[:, surface.BASE]
    return Dispersion(
        count, value, first, anchor, np.nan_to_num(squares / information, nan=1), freedom
    )
