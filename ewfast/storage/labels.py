"""Labels as JSON, and back. One that JSON cannot hold becomes ``{type: text}``."""

import datetime as dt
from decimal import Decimal
from importlib import import_module
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

import numpy as np

from ..data.labels import are_plain

_MICROSECOND = dt.timedelta(microseconds=1)


def _write_datetime(label: dt.datetime) -> str:
    """As in RFC 9557, with the zone's name in brackets."""
    zone = getattr(label.tzinfo, "key", None)
    return label.isoformat() + (f"[{zone}]" if zone else "")


def _read_datetime(text: str, kind: Any = dt.datetime.fromisoformat) -> dt.datetime:
    stamp, _, zone = text.removesuffix("]").partition("[")
    return kind(stamp).astimezone(ZoneInfo(zone)) if zone else kind(stamp)


def _pandas(name: str) -> Any:
    return getattr(import_module("pandas"), name)


# By tag: whether a label is of that type, and the functions that write and read it. The first fits.
_TYPES: dict[str, tuple[Any, Any, Any]] = {
    "nat": (lambda x: type(x).__name__ == "NaTType", str, lambda _: _pandas("NaT")),
    "timestamp": (
        lambda x: getattr(x, "nanosecond", 0),
        _write_datetime,
        lambda text: _read_datetime(text, _pandas("Timestamp")),
    ),
    "nanoseconds": (
        lambda x: hasattr(x, "nanoseconds"),
        lambda x: x.value,
        lambda count: _pandas("Timedelta")(count),
    ),
    "period": (
        lambda x: type(x).__name__ == "Period",
        lambda x: [x.ordinal, x.freqstr],
        lambda parts: _pandas("Period")(ordinal=parts[0], freq=parts[1]),
    ),
    "interval": (
        lambda x: type(x).__name__ == "Interval",
        lambda x: encode_label((x.left, x.right, x.closed)),
        lambda parts: _pandas("Interval")(*decode_label(parts)),
    ),
    "numpy": (
        (np.datetime64, np.timedelta64),
        lambda x: [int(x.astype(np.int64)), x.dtype.name],
        lambda parts: np.int64(parts[0]).astype(parts[1]),
    ),
    "datetime": (dt.datetime, _write_datetime, _read_datetime),
    "date": (dt.date, dt.date.isoformat, dt.date.fromisoformat),
    "time": (dt.time, dt.time.isoformat, dt.time.fromisoformat),
    "microseconds": (dt.timedelta, lambda x: x // _MICROSECOND, _MICROSECOND.__mul__),
    "bytes": (bytes, bytes.hex, bytes.fromhex),
    "decimal": (Decimal, str, Decimal),
    "uuid": (UUID, str, UUID),
}


def encode_labels(labels: list[Any]) -> list[Any]:
    return labels if are_plain(labels) else list(map(encode_label, labels))


def decode_labels(labels: list[Any]) -> list[Any]:
    if labels and are_plain(labels):
        return list(map(tuple, labels)) if isinstance(labels[0], list) else labels
    return list(map(decode_label, labels))


def encode_label(label: Any) -> Any:
    if isinstance(label, np.generic) and label.dtype.kind not in "mM":
        label = label.item()
    if isinstance(label, tuple):
        return [encode_label(part) for part in label]
    if label is None or isinstance(label, str | int | float):
        return label
    for tag, (kind, write, _) in _TYPES.items():
        if isinstance(label, kind) if isinstance(kind, type | tuple) else kind(label):
            return {tag: write(label)}
    raise TypeError(f"cannot save the label {label!r}; convert the labels to text or numbers")


def decode_label(label: Any) -> Any:
    if isinstance(label, dict):
        ((tag, written),) = label.items()
        return _TYPES[tag][2](written)
    return tuple(map(decode_label, label)) if isinstance(label, list) else label
