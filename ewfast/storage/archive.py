"""Objects as a ZIP archive of JSON and arrays, and back."""

import json
import os
import zipfile
from importlib import import_module
from typing import Any

import numpy as np

from ..data import Labels
from ..support.errors import UnknownFamily
from ..support.writing import replacing
from .labels import decode_labels, encode_labels
from .versions import FORMAT_VERSION, upgraded

_MANIFEST = "ewfast.json"
# The module and the class of each kind of object, by its tag in a file. A tag never changes.
_KINDS = {
    "calendar": ("data.calendar", "Calendar"),
    "design": ("effects.design", "Design"),
    "ets": ("ets.result", "EtsFit"),
    "family": ("families.base", "Family"),
    "fit": ("fitting.result", "FamilyFit"),
    "form": ("data.batch", "Batch"),
    "labels": ("data.labels", "Labels"),
    "local_level": ("baselines.local_level", "LocalLevel"),
    "m_estimator": ("methods.robust", "MEstimator"),
    "mixed": ("fitting.mixed", "MixedFit"),
    "model": ("model.model", "Model"),
    "parameters": ("core.parameters", "Parameters"),
    "per_series": ("core.per_series", "PerSeries"),
    "pooled": ("pooled.result", "PooledFit"),
    "regression": ("methods.regression", "Regression"),
    "state_space": ("baselines.state_space", "StateSpace"),
    "study": ("evaluation.studies.study", "Study"),
    "stream": ("model.stream", "Stream"),
    "watch": ("results.alarms", "Watch"),
    "traits": ("data.traits", "Traits"),
}
_TAGS = {(f"ewfast.{module}", name): tag for tag, (module, name) in _KINDS.items()}


def encode(value: Any, arrays: list[np.ndarray], written: list[Labels] | None = None) -> Any:
    """`value` as JSON that refers to `arrays`, which grows.

    With `written`, which grows too, the labels that a fit's parts share are spelt out only once.
    """
    if written is not None and isinstance(value, Labels):
        if value in written:
            return {"same_labels": written.index(value)}
        written.append(value)
    if isinstance(value, np.ndarray) and value.dtype.kind == "O":
        return {"labels": encode_labels(value.tolist())}
    if isinstance(value, np.ndarray | np.generic):
        arrays.append(np.asarray(value))
        return {"scalar" if isinstance(value, np.generic) else "array": f"{len(arrays) - 1}.npy"}
    if isinstance(value, dict):
        return {"fields": {name: encode(item, arrays, written) for name, item in value.items()}}
    if isinstance(value, list | tuple):
        return [encode(item, arrays, written) for item in value]
    if value is None or isinstance(value, str | int | float):
        return value
    if hasattr(value, "__ewfast_save__"):
        if not isinstance(record := value.__ewfast_save__(), dict):
            return encode(record, arrays, written)  # a lazy result gives the usual one
        if watch := getattr(value, "watch", None):  # any kind of fit may have one
            record = record | {"watch": watch}
        classes = ((each.__module__, each.__name__) for each in type(value).__mro__)
        tag = next(_TAGS[x] for x in classes if x in _TAGS)
        return {"kind": tag, **encode(record, arrays, written)}
    raise TypeError(f"cannot save a {type(value).__name__}")


class _Reader:
    def __init__(self, archive: zipfile.ZipFile, version: int) -> None:
        self.archive, self.version, self.labels = archive, version, list[Labels]()

    def decode(self, value: Any) -> Any:
        if isinstance(value, list):
            return list(map(self.decode, value))
        if not isinstance(value, dict):
            return value
        if "labels" in value:
            return np.fromiter(decode_labels(value["labels"]), object, len(value["labels"]))
        if "same_labels" in value:
            return self.labels[value["same_labels"]]
        if "fields" in value:
            record = {name: self.decode(item) for name, item in value["fields"].items()}
            return self._object(value["kind"], record) if "kind" in value else record
        with self.archive.open(value.get("array") or value["scalar"]) as member:
            array = np.lib.format.read_array(member, allow_pickle=False)
            member.read()  # the checksum is compared at the member's end
        return array if "array" in value else array[()]

    def _object(self, tag: str, record: dict[str, Any]) -> Any:
        module, name = _KINDS[tag]
        kind, watch = getattr(import_module(f"ewfast.{module}"), name), record.pop("watch", None)
        item = kind.__ewfast_load__(upgraded(tag, record, self.version))
        if watch:
            item.watch = watch
        if kind is Labels:
            self.labels.append(item)
        return item


def save(item: Any, path: str | os.PathLike[str]) -> None:
    """Write a model, a fit, a stream or a study to `path`. An older file is replaced atomically."""
    if not hasattr(item, "__ewfast_save__"):
        raise TypeError(
            f"save takes a model, a fit, a stream or a study, not a {type(item).__name__}"
        )
    arrays: list[np.ndarray] = []
    manifest = {"version": FORMAT_VERSION, "content": encode(item, arrays, [])}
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
                return _Reader(archive, manifest["version"]).decode(manifest["content"])
        except UnknownFamily:
            raise
        except Exception as error:  # damage can surface as almost any error
            raise ValueError(f"{path} is damaged, or is not an ewfast file ({error})") from error
    raise ValueError(
        f"{path} has format version {manifest['version']}, and this ewfast reads up to "
        f"{FORMAT_VERSION}; upgrade ewfast"
    )
