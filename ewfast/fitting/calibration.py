"""From point estimates to the parameters that a fit's own verbs run on. See docs/method.md.

Point estimates are overconfident in four ways, and each is mended here: a peak that may be noise,
an anchor on the edge of the mean space, a first value that gets all the weight, and errors that
are larger than the family allows.
"""

from typing import Any

import numpy as np

from ewfast_kernels.families.spreads import COUNT, SUMS_WIDTH
from ewfast_kernels.stages.errors import errors_stage

from ..core.dynamics import Dynamics
from ..core.observations import taken_by
from ..core.parameters import Parameters, starting
from ..families.arrays import stacked
from .problem import Problem

_USUAL_DISCOUNT = 0.9  # per step, where the data say nothing of it
_MOST_GAIN = 0.09  # of the prediction on the latest error, where they say nothing of that
_DOUBT = 4.0  # the gain in log-likelihood at which a peak is as likely to be noise as not


def calibrated(problem: Problem, found: Parameters, panel: np.ndarray | None) -> Parameters:
    """The parameters with their extras. If all are shared, `panel` is the total of `error_sums`.

    start          the weight at the anchor that the filter begins with
    spread_cells   each channel's factor, tail, and factor that is fed back
    band           what turns an estimate's size into that behind its band; then the steady gain
    """
    own = _cautious(problem, found)
    sums = _sums(problem, own) if panel is None else panel
    n_fitted = problem.request.fits_anchor + (problem.free & ~problem.shared)[:2].mean()
    step = Dynamics(own.dynamics.discount**problem.typical_gap, own.dynamics.data_weight)
    cells: list[np.ndarray] = []
    channels = getattr(own.family, "channels", {"": own.family}).values()
    for k, family in enumerate(channels):
        spread, count = (family.marginals or family).spread, sums[..., k, COUNT]
        freedom = np.maximum(count + 1 - n_fitted, 3)
        factor, tail = spread.cells(spread.means(sums[..., k, :]), freedom, 1 + n_fitted / freedom)
        # Where mean and variance both move, the gain g turns variance into movement of the mean.
        # Real errors make that up by being 1/(1 − g) times as large, and so must simulated ones.
        gain = step.data_weight * (1 - step.discount) * (family.width > 1)
        cells += factor, tail, np.clip(factor, 1, 1 / (1 - np.minimum(gain, 0.9)))

    # Only λ/φ of an error's variance is noise, and the estimate's is α times that over its size.
    # The parameters add one part in the size of all the data.
    noise = step.data_weight * step.discount / step.persistence
    band = stacked(noise, 1 / _evidence(problem)[1], 1 - step.discount)
    return own.with_columns({"spread_cells": stacked(*cells), "band": band}, problem.data.batch)


def error_sums(problem: Problem, found: Parameters) -> np.ndarray:
    """Over all the series of a problem."""
    sums = _sums(problem, _cautious(problem, found))
    return sums.reshape(-1, *sums.shape[-2:]).sum(axis=0)


def _evidence(problem: Problem) -> tuple[Any, Any]:
    """The number and the total size of the observations behind an anchor."""
    count, size = problem.count, problem.size
    if problem.common and problem.request.pool == "all":
        count, size = problem.common.n_observed, problem.common.size
    return np.maximum(count, 1.0), np.where(size > 0, size, 1.0)


def _cautious(problem: Problem, found: Parameters) -> Parameters:
    """With hedged dynamics, an anchor off the edge, and a start. What the user fixed is kept."""
    request, pace, (n, size) = problem.request, problem.typical_gap, _evidence(problem)
    discount, data_weight = found.dynamics.discount**pace, found.dynamics.data_weight
    common = problem.common
    count = common.n_observed if common else problem.count
    slowest = 1 - 0.5 / np.maximum(count / (common.n_series if common else 1), 1)
    if request.data_weight is None:
        is_free = request.discount is None
        if is_free:  # at 1 the steady gain is 0, although the model learns from every step
            discount = np.minimum(discount, slowest)
        discount, data_weight = _hedged(discount, data_weight, is_free, problem.rank * count, n)
    elif request.discount is None and common is None:
        discount = np.where(problem.active, discount, _USUAL_DISCOUNT)
    if (
        found.family.has_edge
    ):  # 1 − φ is at least this, so that the anchor keeps a prediction off it
        leak = 0.1 / n if request.data_weight is None else 1e-6
        data_weight = np.minimum(
            data_weight, 1 - leak * discount / (1 - discount + leak * discount)
        )
    per_unit = np.maximum(discount ** (1 / pace), 1e-300)
    per_unit = per_unit if request.discount is None else found.dynamics.discount
    dynamics = Dynamics(per_unit, data_weight, found.dynamics.time_unit)

    if (anchor := found.anchor) is None:
        anchor = problem.whole.anchor(problem.origin, problem.data)
    family, anchor = found.family.off_edge(anchor, size, n)
    if found.anchor is None and not family.has_edge:
        return Parameters(family, dynamics, None, None, found.components)
    # The level starts from its stationary law, whose variance is (φ − λ)² / (1 − φ²) of an error's.
    discount = np.minimum(discount, slowest)
    persistence = Dynamics(discount, data_weight).persistence
    start = (1 - persistence**2) / np.maximum(persistence - discount, 1e-100) ** 2
    most = common.alike if common and request.pool == "all" else np.inf  # or from the panel's
    start = np.minimum(np.minimum(start, most), np.minimum(1 / (1 - discount), n)) * size / n
    if family.is_discrete:  # at least half an event, so that a first zero is not the last word
        start = np.maximum(start, np.minimum(0.5 / anchor.max(axis=-1), size))
    extras = starting(request.steady_start)
    extras["start"] = np.asarray(0 * start if extras else start)[..., None]
    return Parameters(family, dynamics, anchor, None, found.components, extras)


def _hedged(discount: Any, data_weight: Any, is_free: bool, n_evidence: Any, n: Any) -> Any:
    """Dynamics between the fitted ones and the slow, weak ones that n steps cannot rule out.

    In terms of the gain k = φ − λ, the fit explains log(1 + k²/(1 − φ²))/2 a step, and
    k/√(1 − λ²) has the standard error 1/√n.
    """
    persistence = Dynamics(discount, data_weight).persistence
    gain = persistence - discount
    explained = 0.5 * n_evidence * np.log1p(gain**2 / (1 - persistence**2 + 2 / n))
    doubt = 1 / (1 + np.exp(np.minimum(explained - _DOUBT, 700)))
    strength = np.nan_to_num(gain / np.sqrt(1 - discount**2))
    faint = np.minimum(1 / np.sqrt(n), _MOST_GAIN / np.sqrt(1 - _USUAL_DISCOUNT**2))
    hedged = discount + is_free * doubt * (_USUAL_DISCOUNT - discount)
    gain = np.minimum((strength + doubt * (faint - strength)) * np.sqrt(1 - hedged**2), 1 - hedged)
    # Measured about an estimated mean, persistence comes out too low by (1 + 3φ)/n (Kendall), and
    # by about 6/n near a random walk.
    persistence = hedged + gain
    lift = np.minimum((1 - doubt) * (1 + 3 * persistence + 2 * persistence**2) / n, 1 - persistence)
    hedged, persistence = hedged + is_free * lift, persistence + lift
    share = np.clip((1 - hedged / persistence) / (1 - hedged), 0, 1)
    return hedged, np.where(hedged < 1, share, data_weight)


def _sums(problem: Problem, parameters: Parameters) -> np.ndarray:
    """Over the one-step errors, for each series and channel."""
    data, family = problem.data, problem.family
    wide = family.spread_kernel
    operands = problem.whole.searched_operands(parameters.operands(data.batch))
    stage = errors_stage(family.kernel, data.timed, wide)
    state = parameters.first_state(operands, data, stage.roles["state"].width)
    sums = problem.zeros(stage.roles["sums"].width)
    data.scan(stage, taken_by(stage, operands) | {"state": state, "sums": sums})
    return sums[..., 1:].reshape(*problem.shape, wide.n_channels, SUMS_WIDTH)
