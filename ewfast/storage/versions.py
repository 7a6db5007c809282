"""Bringing the records of older format versions up to date. Their parts have been already."""

from typing import Any

import numpy as np

from ewfast_kernels.ets.mixtures import NO_DOUBTS

from ..core.status import WORDS
from ..effects import Design

FORMAT_VERSION = 2
_TAGS = {
    "batch.Batch": "array",
    "wide.Wide": "wide",
    "cube.Cube": "xarray",
    "panel.Panel": "panel",
    "events.Events": "events",
}
_STATUSES = {
    "fit": ["converged", "boundary", "constant", "too short", "failed"],
    "ets": ["converged", "unconverged", "unstable", "simplified", "constant", "too short", "empty"],
}


def upgraded(kind: str, record: dict[str, Any], version: int) -> dict[str, Any]:
    return _from_version_1(kind, record) if version == 1 else record


def upgraded_statuses(kind: str, statuses: np.ndarray) -> np.ndarray:
    """Of version 1, for a "fit" or for "ets"."""
    return np.array([WORDS.tolist().index(word) for word in _STATUSES[kind]], np.int8)[statuses]


def _from_version_1(kind: str, record: dict[str, Any]) -> dict[str, Any]:
    """It held the names of Python classes, and each kind of fit numbered its own statuses."""
    if kind in _STATUSES:
        figures = record["figures"] = {k: x.ravel() for k, x in record.pop("facts").items()}
        figures["status"] = upgraded_statuses(kind, figures["status"])
    match kind:
        case "form":
            record |= {"tag": _TAGS[record.pop("form")], "component_order": record.pop("_shown")}
            record["traits"] = None
            record |= {"n_seen": 0, "began": None, "ends": None, "value_names": None}
        case "fit":
            errors = {k: x if k == "anchor" else x[..., None] for k, x in record["errors"].items()}
            record |= {"errors": errors, "end": None, "calibrated": None}
        case "stream":
            record |= {"state": _widened(record["state"]), "gap_rows": np.empty((0, 4))}
        case "ets":
            # It recorded neither what was estimated nor what the data were like.
            start, record["allow_negative"] = record["start"], False
            start["structures"] = start.pop("forms")
            start["doubts"] = np.tile(NO_DOUBTS, (*start["sigmas"].shape, 1))
            n_series = len(start["gaps"])
            start["lowest"], start["usual"], start["n_errors"], start["gains"] = np.zeros(
                (4, n_series)
            )
            start["floored"], start["whole"] = np.zeros((2, n_series), bool)
            none = np.zeros((*start["sigmas"].shape, 0))
            start["coefficients"] = start["errors"] = start["effects"] = none
            record["design"] = Design((), None, (), (), None, np.empty((n_series, 0)))
        case "regression" | "m_estimator":
            record["parameters"] = record.pop("model").parameters
    return record


def _widened(state: np.ndarray) -> np.ndarray:
    """A stream's state knew nothing of gaps, so it goes on as if it had seen none."""
    if not state.shape[-1]:
        return state
    own = np.insert(state, 3, state[..., 2], axis=-1)  # the full weight is the weight
    flags = np.broadcast_to([0.0, 1.0, 0.0], (*state.shape[:-1], 3))
    return np.concatenate([own, flags, np.zeros_like(own)], axis=-1)
