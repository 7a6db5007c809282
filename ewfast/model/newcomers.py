"""Parameters for a series that a model with parameters per series has never seen."""

import numpy as np

from ..core.parameters import Parameters
from ..core.peers import LEAST_GAIN
from ..core.per_series import taken
from ..data import Labels
from ..support.types import Arrays

_PULL = 1e-4  # of the panel's anchor: enough to keep an estimate off the edge, and no more


def typical(own: Parameters, donors: np.ndarray) -> Arrays:
    """The cells of each parameter that a new series cannot share: the median of the `donors`.

    Where each series has its own anchor, the panel's would hold a new one at the wrong level for
    ever. So that one follows its data alone, with the median gain φ − λ.
    """
    rows = {name: taken(x, own.shape, donors) for name, x in own.columns.items() if x.ndim > 1}
    cells = {name: np.median(x, axis=0) for name, x in rows.items()}
    if "anchor" in rows:
        gains = taken(
            (own.dynamics.persistence - own.dynamics.discount)[..., None], own.shape, donors
        )
        cells["anchor"] = rows["anchor"].mean(axis=0)
        cells["discount"] = 1 - np.median(gains, axis=0).clip(LEAST_GAIN, 1 - LEAST_GAIN)
        cells["data_weight"] = np.array([1 - _PULL])
    return cells


def extended(own: Parameters, labels: Labels) -> Parameters:
    """With parameters for those of these series that a model by label lacks."""
    if own.labels is None or (everyone := own.labels.joined(labels)) is own.labels:
        return own
    donors = np.flatnonzero(~unknown(own, own.shape))
    if not len(donors):
        return own
    columns = {}
    for name, cells in typical(own, donors).items():
        known = taken(own.columns[name], own.shape, slice(None))
        columns[name] = np.vstack([known, np.tile(cells, (len(everyone) - len(known), 1))])
    return own.with_columns(columns, own.form.of_series(np.arange(len(everyone)), everyone))


def unknown(own: Parameters, shape: tuple[int, ...]) -> np.ndarray:
    """Which series have a parameter that is NaN, as a fit gives to those without data."""
    lacking = np.zeros(shape, bool)
    for array in own.columns.values():
        if array.ndim > 1:
            lacking |= np.isnan(array).any(axis=-1)
    return lacking.ravel()


def half_an_event(own: Parameters, anchor: np.ndarray) -> np.ndarray:
    """The least weight at the anchor for a count, so that a first zero is not the last word."""
    top = anchor.max(axis=-1, keepdims=True)
    return np.divide(0.5, top, out=np.zeros_like(top), where=own.family.is_discrete & (top > 0))
