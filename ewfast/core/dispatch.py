"""Choosing the back end of a call. Every verb goes through here, so none ignores `device`."""

import functools
import inspect
from collections.abc import Callable
from importlib import import_module
from typing import Any, TypeVar, cast, get_args

import numpy as np

from ..support import checks
from ..support.libraries import is_chunked, is_resident

Verb = TypeVar("Verb", bound=Callable[..., Any])


def runs_on(*backends: str) -> Callable[[Verb], Verb]:
    """Declare where a verb runs besides the CPU: on "cuda", on "dask", on both or on neither.

    Anything else is refused. A verb gets ``device="cuda"`` if it is to run there, and otherwise no
    `device`. For Dask data it is not called: `ewfast.chunked` runs it on each part.
    """

    def decorate(verb: Verb) -> Verb:
        names = list(inspect.signature(verb).parameters)
        at = names.index("y") if "y" in names else len(names)

        @functools.wraps(verb)
        def call(*arguments: Any, **options: Any) -> Any:
            y = arguments[at] if at < len(arguments) else options.get("y")
            if type(y) is not np.ndarray or "device" in options:
                backend = _choose(y, options.pop("device", None), backends, verb.__qualname__)
                if backend == "dask":
                    given = dict(zip(names, arguments, strict=False)) | options
                    inspect.signature(verb).bind(*arguments, **options)
                    return import_module("ewfast.chunked.calls").run(verb, given)
                if backend == "cuda":
                    options["device"] = backend
            return verb(*arguments, **options)

        return spelt_out(cast(Verb, call))

    return decorate


def _choose(y: Any, device: Any, backends: tuple[str, ...], name: str) -> str:
    if device is not None:
        checks.choice(device, "device", ("cpu", "cuda"))
    resident = is_resident(y)
    if is_chunked(y):
        if "dask" not in backends:
            checks.in_memory(y, "y")
        if device == "cuda":
            raise ValueError("y is held by Dask, whose tasks run on the CPU; leave device out")
        return "dask"
    if not (resident or device == "cuda"):
        return "cpu"
    if "cuda" not in backends:
        remedy = "copy y to the host" if resident else "leave device out"
        raise ValueError(f"{name} is not supported on a GPU; {remedy}")
    if device == "cpu":
        raise ValueError("y is on a GPU, but device is 'cpu'; copy y to the host first")
    import_module("ewfast.gpu").require()
    return "cuda"


def spelt_out(verb: Verb) -> Verb:
    """Let `help` and notebooks show each keyword of ``**options: Unpack[...]``, as editors do."""
    signature = inspect.signature(verb)
    *own, last = signature.parameters.values()
    if last.kind == last.VAR_KEYWORD:
        own += [
            inspect.Parameter(name, last.KEYWORD_ONLY, default=None, annotation=kind)
            for name, kind in get_args(last.annotation)[0].__annotations__.items()
        ]
        verb.__signature__ = signature.replace(parameters=own)  # type: ignore[attr-defined]
    return verb
