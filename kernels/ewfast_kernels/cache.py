"""An on-disk store of machine code that is safe against edits, damage and racing processes.

Numba's own cache misses edits in other files, raises on a truncated file or an unwritable
folder, and shares one index between racing writers. Here each entry is one file, written
atomically, named by everything that shapes its code and checked against its own digest.
"""

import hashlib
import os
import pickle
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite
import numba
from numba.core import caching, compiler, config, serialize
from numba.core.runtime import rtsys

FOREIGN = "_foreign"  # ends the name of code from outside this package, whose edits we cannot see


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]


def _source_digest() -> str:
    sources = sorted(Path(__file__).parent.rglob("*.py"))
    return digest(b"".join(path.read_bytes() for path in sources))


# Taken at import, so that it describes the code in memory even if the files change later.
_SOURCES = _source_digest()


@cache
def _folder() -> Path:
    """Numba's choice: NUMBA_CACHE_DIR, else beside the sources, else the user's cache folder."""
    return Path(caching.FunctionCache(digest).cache_path) / f"kernels-{_SOURCES}"


class SafeCache(caching.NullCache):
    """The cache of one function. Any failure falls back to compiling in memory."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._name = f"{function.__module__}.{function.__qualname__}"

    def _path(self, signature: Any, codegen: Any) -> Path:
        versions = numba.__version__, llvmlite.__version__, sys.version
        options = config.BOUNDSCHECK, int(config.OPT)
        key = repr((self._name, str(signature), codegen.magic_tuple(), versions, options))
        return _folder() / digest(key.encode())

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        rtsys.initialize(target_context)  # a full refresh would import all that compiling needs
        with suppress(Exception):
            stored, _, code = self._path(sig, target_context.codegen()).read_bytes().partition(b" ")
            if stored.decode() == digest(code):
                return compiler.CompileResult._rebuild(target_context, *pickle.loads(code))
        return None

    def save_overload(self, sig: Any, cres: Any) -> None:
        # Dynamic globals are addresses that hold in this process only.
        if self._name.endswith(FOREIGN) or cres.library.has_dynamic_globals:
            return
        with suppress(Exception):
            path = self._path(sig, cres.codegen)
            path.parent.mkdir(parents=True, exist_ok=True)
            code = serialize.dumps(cres._reduce())
            with tempfile.TemporaryDirectory(dir=path.parent) as private:
                draft = Path(private, path.name)
                draft.write_bytes(digest(code).encode() + b" " + code)
                os.replace(draft, path)
