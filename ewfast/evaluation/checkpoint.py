"""A folder that holds the finished blocks of a study. It needs no Dask."""

import hashlib
import json
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any
from zipfile import BadZipFile

import numpy as np

from .. import __version__
from ..model.model import Model
from ..storage.archive import encode
from ..support.writing import replacing
from .study import Draws

if TYPE_CHECKING:
    from .monte_carlo import Block, Design

_SETTINGS = "study.json"


def _digest(value: Any) -> str:
    arrays: list[np.ndarray] = []
    digest = hashlib.sha256(json.dumps(encode(value, arrays)).encode())
    for array in arrays:
        digest.update(f"{array.dtype}{array.shape}".encode() + array.tobytes())
    return digest.hexdigest()


def _settings_of(design: "Design") -> dict[str, Any]:
    """By the names of the arguments. A function is known by the first series that it draws."""
    source, request = design.source, design.requests[0]
    drawn = source if isinstance(source, Model) else np.asarray(design.draw(design.blocks()[0]))
    return {
        "version of ewfast": __version__,
        "seed": design.seed,
        "lengths": list(design.lengths),
        "replications": design.replications,
        "methods": [each.method for each in design.requests],
        "device": "cuda" if design.on_gpu else "cpu",
        "model": _digest(drawn),
        "family": _digest(request.family),
        "fixed": _digest([request.discount, request.data_weight, request.anchor]),
        "truth": _digest(dict(sorted(design.truth.items()))),
        "exposure": _digest(
            None if design.exposure is None else np.asarray(design.exposure, float)
        ),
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

    def resume(self, design: "Design") -> dict["Block", list[Draws]]:
        """The finished blocks. A new folder is claimed for this design."""
        settings = _settings_of(design)
        if not self._settings:
            self.folder.mkdir(parents=True, exist_ok=True)
            with replacing(self.folder / _SETTINGS) as draft:
                draft.write_text(json.dumps(settings, indent=1))
            return {}
        for name, value in settings.items():
            if self._settings.get(name) != value:
                raise ValueError(
                    f"the checkpoint {self.folder} is from a study with another setting of "
                    f"{name}; repeat its settings, or give another folder"
                )
        done = (block for block in design.blocks() if self._path(block).exists())
        return {block: self._load(block, len(design.requests)) for block in done}

    def _path(self, block: "Block") -> Path:
        return self.folder / "block-{}-{}.npz".format(*block)

    def save(self, block: "Block", results: list[Draws]) -> None:
        arrays: dict[str, Any] = {}
        for number, draws in enumerate(results):
            arrays[f"{number} status"] = draws.status
            for kind in "estimates", "stderr":
                arrays |= {f"{number} {kind} {k}": x for k, x in getattr(draws, kind).items()}
        with replacing(self._path(block)) as draft:
            np.savez(draft, **arrays)

    def _load(self, block: "Block", n_methods: int) -> list[Draws]:
        def named(prefix: str) -> dict[str, np.ndarray]:
            return {k.removeprefix(prefix): saved[k] for k in saved if k.startswith(prefix)}

        path = self._path(block)
        try:
            with open(path, "rb") as file, np.load(file) as saved:
                return [
                    Draws(named(f"{k} estimates "), named(f"{k} stderr "), saved[f"{k} status"])
                    for k in range(n_methods)
                ]
        except (BadZipFile, EOFError, KeyError, ValueError) as error:
            raise ValueError(f"{path} is damaged; delete it, and its block runs again") from error
