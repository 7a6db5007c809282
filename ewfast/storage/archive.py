"""Saving and loading. docs/saving.md describes the format."""

import json
import os
import secrets
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date, datetime
from decimal import Decimal
from importlib import import_module
from pathlib import Path
from typing import Any
from uuid import UUID

import numpy as np

FORMAT_VERSION = 1
_MANIFEST = "ewfast.json"
# What can be saved, by its name in the file. Each class has `_to_record` and `_from_record`.
_KINDS = {
    "calendar": ("data.calendar", "Calendar"),
    "ets": ("ets", "Fit"),
    "family": ("families", "Family"),
    "fit": ("fitting.result", "Fit"),
    "form": ("data", "Batch"),
    "labels": ("data", "Labels"),
    "local_level": ("baselines", "LocalLevel"),
    "m_estimator": ("methods.robust", "MEstimator"),
    "model": ("model.model", "Model"),
    "per_series": ("core.old_per_series", "PerSeries"),
    "regression": ("methods.regression", "Regression"),
    "state_space": ("baselines", "StateSpace"),
    "stream": ("model.stream", "Stream"),
}
# Labels that JSON cannot hold, with the functions that write and read them as text.
_LABEL_TYPES: dict[str, tuple[type, Any, Any]] = {
    "datetime": (datetime, datetime.isoformat, datetime.fromisoformat),
    "date": (date, date.isoformat, date.fromisoformat),
    "bytes": (bytes, bytes.hex, bytes.fromhex),
    "decimal": (Decimal, str, Decimal),
    "uuid": (UUID, str, UUID),
}


def _class_of(kind: str) -> Any:
    module, name = _KINDS[kind]
    return getattr(import_module(f"ewfast.{module}"), name)


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """A draft to write. It takes the place of `path`, whole, if the block ends well."""
    target = Path(os.path.realpath(path))
    if not target.parent.is_dir():
        raise FileNotFoundError(f"cannot write {path}: the folder {target.parent} does not exist")
    draft = target.with_name(f".{secrets.token_hex(6)}.draft{target.suffix}")
    try:
        yield draft
        with open(draft, "rb+") as file:
            os.fsync(file.fileno())
        if target.exists():
            draft.chmod(target.stat().st_mode)
        os.replace(draft, target)
    finally:
        draft.unlink(missing_ok=True)


def _encode_label(label: Any) -> Any:
    label = label.item() if isinstance(label, np.generic) else label
    if isinstance(label, tuple):
        return [_encode_label(part) for part in label]
    if label is None or isinstance(label, str | int | float):
        return label
    for name, (kind, write, _) in _LABEL_TYPES.items():
        if isinstance(label, kind):
            return {name: write(label)}
    raise TypeError(f"cannot save the label {label!r}; convert the labels to text or numbers")


def _decode_label(label: Any) -> Any:
    if isinstance(label, dict):
        ((name, text),) = label.items()
        return _LABEL_TYPES[name][2](text)
    return tuple(map(_decode_label, label)) if isinstance(label, list) else label


def _encode(value: Any, arrays: list[np.ndarray]) -> Any:
    if isinstance(value, np.ndarray) and value.dtype.kind == "O":
        return {"labels": [_encode_label(label) for label in value]}
    if isinstance(value, np.ndarray | np.generic):
        arrays.append(np.asarray(value))
        return {"scalar" if isinstance(value, np.generic) else "array": f"{len(arrays) - 1}.npy"}
    if isinstance(value, dict):
        return {"fields": {name: _encode(item, arrays) for name, item in value.items()}}
    if isinstance(value, list | tuple):
        return [_encode(item, arrays) for item in value]
    if value is None or isinstance(value, str | int | float):
        return value
    if hasattr(value, "_to_record"):
        kind = next(kind for kind in _KINDS if isinstance(value, _class_of(kind)))
        return {"kind": kind, **_encode(value._to_record(), arrays)}
    raise TypeError(f"cannot save a {type(value).__name__}")


def _decode(value: Any, archive: zipfile.ZipFile) -> Any:
    if isinstance(value, list):
        return [_decode(item, archive) for item in value]
    if not isinstance(value, dict):
        return value
    if "labels" in value:
        return np.fromiter(map(_decode_label, value["labels"]), object)
    if "fields" in value:
        record = {name: _decode(item, archive) for name, item in value["fields"].items()}
        return _class_of(value["kind"])._from_record(record) if "kind" in value else record
    with archive.open(value.get("array") or value["scalar"]) as member:
        array = np.lib.format.read_array(member, allow_pickle=False)
    return array if "array" in value else array[()]


def save(item: Any, path: str | os.PathLike[str]) -> None:
    """Write a model, a fit or a stream to `path`. An older file is replaced atomically."""
    if not hasattr(item, "_to_record"):
        raise TypeError(f"save takes a model, a fit or a stream, not a {type(item).__name__}")
    arrays: list[np.ndarray] = []
    manifest = {"version": FORMAT_VERSION, "content": _encode(item, arrays)}
    with replacing(path) as draft, zipfile.ZipFile(draft, "w") as archive:
        archive.writestr(_MANIFEST, json.dumps(manifest))
        for number, array in enumerate(arrays):
            with archive.open(f"{number}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


def load(path: str | os.PathLike[str]) -> Any:
    """Read what `save` wrote. No code in the file is run."""
    with open(path, "rb") as file:
        try:
            archive = zipfile.ZipFile(file)
            manifest = json.loads(archive.read(_MANIFEST))
            if manifest["version"] <= FORMAT_VERSION:
                if damaged := archive.testzip():
                    raise ValueError(f"the checksum of {damaged} is wrong")
                return _decode(manifest["content"], archive)
        except Exception as error:  # damage can surface as almost any error
            raise ValueError(f"{path} is damaged, or is not an ewfast file ({error})") from error
    raise ValueError(
        f"{path} has format version {manifest['version']}, and this ewfast reads up to "
        f"{FORMAT_VERSION}; upgrade ewfast"
    )
