"""What a study keeps of each replication.

`Draws` are arrays by kind and name, such as ("stderr", "discount"). Each has the axes
(replications, series, cells). The second has one place, unless a replication is a panel whose
series each have their own value.
"""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from ...core.status import WORDS
from ...fitting.estimates import Estimates
from ...pooled.levels import Levels
from ...pooled.result import PooledFit
from ...results.estimate import Estimate
from ...results.steps import Steps
from ...support import checks

Draws = dict[tuple[str, str], np.ndarray]

STATUS, P_VALUE = ("status", ""), ("p_value", "")
COVARIANCE = "covariance", ""  # of the estimates of the discount and the data weight
BUILT_IN = "persistence", "halflife"  # derived quantities that have intervals
PATH = "path"  # its kinds are sums over a replication's steps; see `of_path`


def joined(parts: Iterable[Draws]) -> Draws:
    """A result that some blocks lack, as those of an older version do, is left out."""
    parts = list(parts)
    keys = (key for key in parts[0] if all(key in part for part in parts))
    return {key: np.concatenate([part[key] for part in parts]) for key in keys}


def named(draws: Draws, kind: str) -> dict[str, np.ndarray]:
    return {name: array for (own, name), array in draws.items() if own == kind}


def of_estimates(found: Estimates, members: int) -> Draws:
    """For replications of `members` series. What a pooled fit shares has no axis of series."""

    def arranged(cells: np.ndarray) -> np.ndarray:
        return cells.reshape(-1, members if cells.ndim > 1 else 1, cells.shape[-1])

    columns = found.parameters.columns
    draws = {STATUS: arranged(found.figures["status"][:, None])}
    for name, error in found.errors.items():
        draws["estimate", name], draws["stderr", name] = arranged(columns[name]), arranged(error)
    if {"discount", "data_weight"} <= found.errors.keys():
        covariance = found.figures["covariance"].reshape(-1, members, 1)
        draws[COVARIANCE] = covariance[:, : draws["stderr", "discount"].shape[1]]
    return draws


def of_pooled(fit: PooledFit[Any]) -> Draws:
    """For one replication. Its errors are posterior standard deviations."""
    arrays, values = {STATUS: np.argmax(fit.status[:, None] == WORDS, axis=1)}, fit.params
    for name, error in fit.stderr.items():
        arrays["estimate", name], arrays["stderr", name] = values[name], error
    return {key: np.reshape(array, (1, -1, 1)) for key, array in arrays.items()}


def of_intervals(intervals: Mapping[str, Any], draws: Draws, members: int) -> Draws:
    """Those of `fit.interval` that are for what the `draws` estimate, or could derive."""
    found = {}
    for name, ends in intervals.items():
        if ("estimate", name) in draws or name in BUILT_IN:
            cells = draws["estimate", name].shape[-1] if name == "anchor" else 1
            for kind, end in zip(("lower", "upper"), ends, strict=True):
                is_shared = np.size(end) == cells
                found[kind, name] = np.reshape(end, (-1, 1 if is_shared else members, cells))
    return found


def followed(result: Any) -> np.ndarray:
    """What an estimator's bands are for: the mean or, if that is 0 by assumption, the variance."""
    if isinstance(result, Estimate) and result.family.picture == "spread":
        return np.asarray(result.variance)
    return np.asarray(result.level if isinstance(result, Levels) else result.mean)


def of_path(result: Any, path: np.ndarray, level: float, members: int) -> Draws:
    """An estimator's errors and bands, summed over the steps where it and the `path` are finite.

    `result` is one of ewfast's, or an array, or three: the estimate and the ends of its band.
    """
    arrays: Any = result if isinstance(result, tuple) else (result, *[np.nan] * 2)
    if isinstance(result, Steps):
        has_band = hasattr(result, "interval")
        arrays = followed(result), *(result.interval(level) if has_band else arrays[1:])  # type: ignore[attr-defined]
    arrays = [checks.real_array(array, "a rival's result") for array in arrays]
    shapes = [array.shape for array in arrays]
    if len(shapes) != 3 or shapes[0] != path.shape or not {*shapes} <= {path.shape, ()}:
        raise ValueError(
            f"an estimate of the path has shape {shapes[0] if shapes else None}, and the true path "
            f"{path.shape}; give an array like it, or three: the estimate and its band's ends"
        )
    estimate, lower, upper = arrays
    with np.errstate(all="ignore"):
        error, width = estimate - path, upper - lower
        judged = np.isfinite(error)
        error, banded = np.where(judged, error, 0), judged & (width >= 0)
        terms = {"steps": judged, "errors": error, "squares": error**2, "bands": banded}
        terms["covered"] = banded & (lower <= path) & (path <= upper)
        terms["widths"] = np.where(banded, width, 0)
    shape = path.shape[1] // members, members, -1
    return {
        (kind, PATH): x.sum(axis=0, dtype=float).reshape(shape).sum(axis=1, keepdims=True)
        for kind, x in terms.items()
    }
