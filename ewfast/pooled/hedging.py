"""From estimates to the models that a fit's verbs run, which allow for what is not known."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ewfast_kernels.pooled import laws, level
from ewfast_kernels.pooled.laws import BINARY, COUNT, LOCATION

from .members import Members
from .posterior import Modes
from .prior import Prior
from .starts import Starts


def fitted_members(starts: Starts, prior: Prior, modes: Modes) -> Members:
    """With p effective parameters of the mean and n values, the variance grows by (1 + p/n)²."""
    objective, summary = starts.objective, starts.summary
    psi = starts.offsets + prior.mean + modes.deviation
    models = objective.models(starts.fixed, psi)
    of_mean = [True] * objective.n_effects
    of_mean += [not one.shapes_law for one in objective.specification.parameters]
    factor = (1 + modes.information @ (prior.variance * of_mean) / summary.count.clip(1)) ** 2
    if objective.specification.kind == COUNT:
        models[:, laws.LUMP] += (1 + models[:, laws.LUMP]) * (factor - 1)
    models[:, laws.SPREAD] *= factor
    _loosen_anchors(starts, models, prior.variance + np.diag(prior.doubt), summary.size)
    if starts.pool in ("none", "dynamics") or not summary.count.any():  # nothing is lent
        models[summary.count == 0, : laws.LAW_WIDTH] = np.nan
    return Members(models, psi, np.sqrt(modes.variance), starts.units, models).before_data()


def newcomers_of(starts: Starts, lenders: Sequence[Prior], members: Members) -> Members:
    """A new series under each of these priors. There is none if no series has had a value."""
    seen = starts.summary.count > 0
    if not seen.any():
        return members.taken(seen)

    def usual(rows: np.ndarray) -> np.ndarray:
        return np.tile(np.median(rows[seen], axis=0), (len(lenders), 1))

    psi = usual(starts.offsets) + [prior.mean for prior in lenders]
    variances = np.array([prior.variance + np.diag(prior.doubt) for prior in lenders])
    if starts.pool in ("none", "dynamics"):  # no prior was estimated, so the estimates stand in
        psi, variances = usual(members.estimates), members.estimates[seen].var(axis=0)[None]
    models = starts.objective.models(usual(starts.fixed), psi)
    _loosen_anchors(starts, models, variances + 1 / seen.sum(), 0.0)
    return Members(models, psi, np.sqrt(variances), usual(starts.units), models).before_data()


def _loosen_anchors(starts: Starts, models: np.ndarray, variance: np.ndarray, size: Any) -> None:
    """A series' own anchor goes on learning, from the `size` of its data and that of its prior."""
    places, kind = starts.places, starts.objective.specification.kind
    if "anchor" in places and "anchor_size" not in places and starts.pool != "all":
        worth = 1e-6 if kind == LOCATION else 1 / (variance[..., places["anchor"]] + 1e-6)
        anchor = models[:, level.ANCHOR]
        per_step = {COUNT: anchor, BINARY: anchor * (1 - anchor)}.get(kind, 1.0)  # information
        models[:, level.ANCHOR_SIZE] = size + worth / per_step
