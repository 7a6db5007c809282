"""Peers that cannot share our environment run in a process of their own, from `.venv-NAME`."""

import os
import pickle
import subprocess
import venv
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pytest

from ..peers import LIBRARIES

ROOT = Path(__file__).resolve().parents[2]


def environment(library: str) -> str:
    """The Python of the library's own environment, which is made on first use."""
    folder = ROOT / f".venv-{library}"
    python = str(folder / ("Scripts" if os.name == "nt" else "bin") / "python")
    requirements, stamp = LIBRARIES[library].isolated, folder / "installed"
    if not stamp.exists() or stamp.read_text() != repr(requirements):
        venv.create(folder, with_pip=True, clear=True, symlinks=os.name != "nt")
        install = [python, "-m", "pip", "install", "--quiet", *requirements]
        if (done := subprocess.run(install, capture_output=True, text=True)).returncode:
            pytest.skip(f"{library} could not be installed: {done.stderr.strip()[-300:]}")
        stamp.write_text(repr(requirements))
    return python


class RemoteCall:
    """A call in a worker process. See bench/isolated/worker.py for the other end."""

    def __init__(self, worker: subprocess.Popen[bytes]) -> None:
        self._worker = worker

    def ask(self, *request: Any) -> Any:
        assert self._worker.stdin and self._worker.stdout
        pickle.dump(request, self._worker.stdin)
        self._worker.stdin.flush()
        try:
            return pickle.load(self._worker.stdout)
        except EOFError:
            raise RuntimeError("the peer's process failed; its error is in the log") from None

    def __call__(self) -> Any:
        return self.ask("timed")[0]


@contextmanager
def isolated(library: str, prepare: str, *arguments: Any) -> Iterator[RemoteCall]:
    """A peer's call, made and timed in its own environment.

    `prepare` names a function as "bench.isolated.module:function". Given `arguments`, it returns
    the call. Arguments and result are pickled, so keep to NumPy arrays and built-in types.
    """
    command = [environment(library), "-m", "bench.isolated.worker"]
    with subprocess.Popen(command, cwd=ROOT, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as job:
        call = RemoteCall(job)
        call.ask(prepare, *arguments)
        yield call
