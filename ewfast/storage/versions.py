"""Bringing the records of older format versions up to date. Their parts have been already."""

from typing import Any

import numpy as np

from ..core.status import WORDS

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


def _from_version_1(kind: str, record: dict[str, Any]) -> dict[str, Any]:
    """It held the names of Python classes, and each kind of fit numbered its own statuses."""
    if kind in _STATUSES:
        figures = record["figures"] = {k: x.ravel() for k, x in record.pop("facts").items()}
        numbers = np.array([WORDS.tolist().index(word) for word in _STATUSES[kind]], np.int8)
        figures["status"] = numbers[figures["status"]]
    match kind:
        case "form":
            record |= {"tag": _TAGS[record.pop("form")], "component_order": record.pop("_shown")}
        case "fit":
            errors = {k: x if k == "anchor" else x[..., None] for k, x in record["errors"].items()}
            record |= {"errors": errors, "end": None}
        case "ets":
            record["start"]["structures"] = record["start"].pop("forms")
        case "regression" | "m_estimator":
            record["parameters"] = record.pop("model").parameters
    return record
