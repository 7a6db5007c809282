"""The `ewfast` command. See docs/command-line.md."""

import gc
import os
import sys
import warnings
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from importlib.abc import MetaPathFinder

from ..support.errors import InputError
from .parser import UsageError, parse, spelt

_FILES = "pyarrow", "charset_normalizer", "python_calamine"


def script() -> int:
    """`main` for a process of its own."""
    gc.set_threshold(1_000_000)  # imports make many objects, and no garbage
    _keep_arrow_from_pandas()
    status = main()
    gc.freeze()  # collecting Numba's objects at exit would take a quarter of a short run
    return status


class _NoPandas(MetaPathFinder):
    def find_spec(self, name: str, *_: object) -> None:  # type: ignore[override]
        if name == "pandas":
            raise ModuleNotFoundError(name)


def _keep_arrow_from_pandas() -> None:
    """Arrow imports pandas at its first array, for a quarter of a short run. It tries only once."""
    sys.meta_path.insert(0, finder := _NoPandas())
    with suppress(ImportError):  # `main` says what to install
        import_module("pyarrow").array([])
    sys.meta_path.remove(finder)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command. A failure prints one line; notes are printed only after a success."""
    try:
        with warnings.catch_warnings(record=True) as notes:
            warnings.simplefilter("always", UserWarning)
            options = parse(arguments)
            from .commands import run

            run(options)
    except BrokenPipeError:  # as after `| head`. Python would complain again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except KeyboardInterrupt:
        _say("error", "interrupted")
        return 130
    except Exception as error:
        _say("error", _explained(error))
        return 2 if isinstance(error, UsageError) else 1
    for note in dict.fromkeys(str(note.message) for note in notes):
        _say("note", note)
    return 0


def _explained(error: Exception) -> str:
    if isinstance(error, ModuleNotFoundError) and error.name in _FILES:
        return f"files need {error.name}; install ewfast's extra `files`"
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    if not isinstance(error, ValueError | TypeError | OSError | MemoryError | ImportError):
        return f"unexpected {type(error).__name__}: {error}"
    return error.worded(spelt) if isinstance(error, InputError) else str(error) or repr(error)


def _say(kind: str, message: str) -> None:
    print(f"ewfast: {kind}: {' '.join(message.split())}", file=sys.stderr)
