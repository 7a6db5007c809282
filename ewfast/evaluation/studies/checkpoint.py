"""A folder that holds the finished blocks of a study. It needs no Dask."""

import hashlib
import json
import os
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from ... import __version__
from ...model.model import Model
from ...storage.archive import encode
from ...storage.versions import upgraded_statuses
from ...support.writing import replacing
from .design import Block, Design, Results
from .draws import STATUS, Draws

_SETTINGS, _VERSION, _FIRST_VERSION = "study.json", "version of ewfast", "0.1.0"


def _digest(value: Any) -> str:
    arrays: list[np.ndarray] = []
    if isinstance(value, Model):  # with its fields in the order of the first version's folders
        order = dict.fromkeys(["family", "discount", "data_weight", "anchor", "time_unit"])
        encoded = {"kind": "model", **encode(order | value.__ewfast_save__(), arrays)}
    else:
        encoded = encode(value, arrays)
    digest = hashlib.sha256(json.dumps(encoded).encode())
    for array in arrays:
        digest.update(f"{array.dtype}{array.shape}".encode() + array.tobytes())
    return digest.hexdigest()


def _digest_of_all(values: list[Any]) -> Any:
    """One, if they are all the same."""
    digests = [_digest(value) for value in values]
    return digests[0] if len(set(digests)) == 1 else digests


def _settings_of(design: Design) -> dict[str, Any]:
    """By the names of the arguments. A function is known by what it gives for a first block.

    A setting that version 0.1.0 lacked is empty for every study that it could run.
    """
    processes, firsts = design.processes, {x.model: x for x in reversed(design.blocks())}
    sources: list[Any] = [x.source for x in processes]
    for number, source in enumerate(sources):
        if not isinstance(source, Model):
            y, path = design.draw(firsts[number])
            sources[number] = y if path is None else [y, path]
    methods = [(name, method) for x in processes for name, method in x.methods.items()]
    requests = [method.request for _, method in methods]
    options = [
        [name, request.method, request.pool, *["steady_start"] * request.steady_start]
        for (name, _), request in zip(methods, requests, strict=True)
        if (request.method, request.pool, request.steady_start) != (name, "none", False)
    ]
    rivals = []
    for block in design.trials() if processes[0].rivals else ():
        found = replace(design, intervals=False, test=False).run(block)
        rivals += [[name, *found[name].values()] for name in processes[block.model].rivals]
    return {
        "seed": design.seed,
        "lengths": list(design.lengths),
        "replications": design.replications,
        "methods": list(processes[0].methods),
        "device": "cuda" if design.on_gpu else "cpu",
        "n_series": design.members * (design.members > 1),
        "model": [_digest(x) for x in sources] if processes[0].name else _digest(sources[0]),
        "family": _digest_of_all([request.family for request in requests]),
        "fixed": _digest_of_all([[x.discount, x.data_weight, x.anchor] for x in requests]),
        "truth": _digest_of_all([dict(sorted(x.truth.items())) for _, x in methods]),
        "exposure": _digest_of_all(
            [None if x.exposure is None else np.asarray(x.exposure, float) for x in processes]
        ),
        "the methods' options": options,
        "intervals": design.intervals,
        "test": design.test,
        "rivals": rivals and _digest(rivals),
        "paths": design.paths,
        "level": design.level * (design.level != 95),
    }


class Checkpoint:
    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = Path(folder)
        self._settings: dict[str, Any] = {}
        if (path := self.folder / _SETTINGS).exists():
            try:
                self._settings = dict(json.loads(path.read_bytes()))
            except (TypeError, ValueError) as error:
                raise ValueError(f"{path} is damaged; give another checkpoint folder") from error
        if not self._settings and any(self.folder.glob("block-*.npz")):
            raise ValueError(f"{path} is missing or empty; give another checkpoint folder")

    @property
    def seed(self) -> int | None:
        return self._settings.get("seed")

    def resume(self, design: Design) -> dict[Block, Results]:
        """The finished blocks. A new folder is claimed for this design."""
        settings = _settings_of(design)
        if not self._settings:
            self.folder.mkdir(parents=True, exist_ok=True)
            with replacing(self.folder / _SETTINGS) as draft:
                draft.write_text(json.dumps({_VERSION: __version__} | settings, indent=1))
            return {}
        if (version := self._settings.get(_VERSION)) not in (_FIRST_VERSION, __version__):
            raise ValueError(
                f"the checkpoint {self.folder} is from ewfast {version}, and this is "
                f"{__version__}; finish it with that version, or give another folder"
            )
        for name, value in settings.items():
            if (self._settings.get(name) or None) != (value or None):
                raise ValueError(
                    f"the checkpoint {self.folder} is from a study with another setting of "
                    f"{name}; repeat its settings, or give another folder"
                )
        blocks = design.blocks()
        done = {block: self._load(block) for block in blocks if self._path(block).exists()}
        done = {block: found for block, found in done.items() if _size_of(found) == block.size}
        if version != __version__ and 0 < len(done) < len(blocks):
            warnings.warn(
                f"ewfast {version} began the study in {self.folder}. Its fits are kept, and some "
                f"may differ from those of {__version__}; for a study of one version, start anew",
                stacklevel=4,
            )
        return done

    def _path(self, block: Block) -> Path:
        model = f"-{block.model}" * bool(block.model)
        return self.folder / f"block-{block.length}-{block.first}{model}.npz"

    def save(self, block: Block, results: Results) -> None:
        arrays = {(name, *key): x for name, draws in results.items() for key, x in draws.items()}
        with replacing(self._path(block)) as draft:
            np.savez(draft, *arrays.values(), keys=json.dumps(list(arrays)))

    def _load(self, block: Block) -> Results:
        path, results = self._path(block), Results()
        try:
            with open(path, "rb") as file, np.load(file) as saved:
                if "keys" not in saved:
                    methods = enumerate(self._settings["methods"])
                    return {name: _of_first_version(saved, number) for number, name in methods}
                for number, (method, kind, name) in enumerate(json.loads(str(saved["keys"]))):
                    results.setdefault(method, {})[kind, name] = saved[f"arr_{number}"]
        except (BadZipFile, EOFError, KeyError, ValueError) as error:
            raise ValueError(f"{path} is damaged; delete it, and its block runs again") from error
        return results


def _size_of(results: Results) -> int:
    return next(len(array) for draws in results.values() for array in draws.values())


def _of_first_version(saved: Any, method: int) -> Draws:
    """Its arrays had names such as "0 estimates anchor", and no axes of one place."""
    draws = {STATUS: upgraded_statuses("fit", saved[f"{method} status"])}
    for kind, written in ("estimate", "estimates"), ("stderr", "stderr"):
        prefix = f"{method} {written} "
        draws |= {(kind, k.removeprefix(prefix)): saved[k] for k in saved if k.startswith(prefix)}
    return {key: array.reshape(len(array), 1, -1) for key, array in draws.items()}
