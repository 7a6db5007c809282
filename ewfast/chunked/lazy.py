"""The one lazy result: the usual result on each part of a panel, behind the usual names."""

import inspect
from collections.abc import Callable
from functools import partial
from operator import attrgetter
from typing import Any, NoReturn, Protocol

from ..model.model import Model
from ..pooled import PooledFit
from ..results.fit import Fit
from ..results.forecast import Forecast
from ..results.steps import Steps
from ..support.types import Arrays
from .graph import Parts

RESULTS = Steps, Forecast, Fit, Model
_NEED_ALL_SERIES = (
    "law",
    "weights",
    "labels",
    "alarms",
    "simulate",
    "stream",
    "outliers",
    "source",
    "parameters",
)


class Layout(Protocol):
    """How a panel is spread over parts: as chunks of an array, or partitions of a table."""

    def read(self, lazy: "Lazy", name: str) -> Any:
        """An attribute of the whole result."""

    def call(self, lazy: "Lazy", name: str, arguments: Arrays) -> Any:
        """What a method of the whole result returns."""

    def gather(self, fits: list[Fit[Any]]) -> Fit[Any]:
        """The fit of the whole panel."""


class Lazy:
    """It has the attributes and methods of the usual result, and they give Dask's collections."""

    def __init__(self, parts: Any, layout: Layout, fit: "Lazy | None" = None) -> None:
        """A model knows the `fit` that it is from."""
        self.parts, self.layout, self.fit = parts, layout, fit

    def __repr__(self) -> str:
        return f"<{type(self.parts.sample).__name__}, not yet computed>"

    def __dir__(self) -> list[str]:
        return [*dir(self.parts.sample), "compute", "persist"]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "parts" or name not in dir(sample := self.parts.sample):
            raise AttributeError(f"the result has no attribute {name!r}")
        if inspect.isfunction(getattr(type(sample), name, None)):
            return partial(self._call, name)
        if name in _NEED_ALL_SERIES:
            raise AttributeError(
                f"{name} needs all the series; compute() the fit, or use to_frame()"
            )
        if name in ("effects", "fits") or (name == "model" and isinstance(sample, PooledFit)):
            return getattr(self.compute(), name)
        if isinstance(getattr(sample, name), Model):
            return Lazy(self.parts.map(attrgetter(name)), self.layout, self)
        vars(self)[name] = found = self.layout.read(self, name)
        return found

    def _call(self, name: str, /, *arguments: Any, **options: Any) -> Any:
        if name == "plot":
            raise TypeError(
                "a lazy result cannot be plotted; compute some series of y, and use those"
            )
        if name in _NEED_ALL_SERIES or name in ("total", "at"):
            needs_memory()
        if name in ("interval", "test_dynamics") and isinstance(self.parts.sample, Fit):
            raise TypeError(f"compute() the fit, and give {name} the fitted series as y, in memory")
        if name == "summary":
            return self.compute().summary()
        given = inspect.signature(getattr(self.parts.sample, name)).bind(*arguments, **options)
        return self.layout.call(self, name, checked(dict(given.arguments)))

    def persist(self, **options: Any) -> "Lazy":
        """The same fit, computed once and kept on the workers."""
        if self.fit is not None:
            return self.fit.persist(**options).model
        return Lazy(self._fits().persist("fit", **options), self.layout)

    def compute(self, **options: Any) -> Any:
        """The usual fit or model, in memory. The options are those of `dask.compute`."""
        if self.fit is not None:
            return self.fit.compute(**options).model
        return self.layout.gather(self._fits().compute("fit", **options))

    def _fits(self) -> Parts:
        if not isinstance(self.parts.sample, Fit):
            raise TypeError("compute or persist one of this result's attributes, or its to_frame()")
        return self.parts

    __ewfast_save__ = compute


def checked(arguments: Arrays) -> Arrays:
    """The arguments of a call on Dask data, less those that only the CPU's defaults suit."""
    if arguments.pop("device", None) not in (None, "cpu"):
        raise ValueError("y is held by Dask, whose tasks run on the CPU; leave device out")
    if arguments.pop("out", None) is not None:
        raise ValueError(
            "y is held by Dask, so the result is lazy and takes no out; store it with its "
            "to_zarr, or with ew.chunked.to_npy"
        )
    return arguments


def needs_memory() -> NoReturn:
    raise TypeError("this needs the model in memory; call compute() on it, or on its fit")


def method(name: str, arguments: Arrays) -> Callable[..., Any]:
    """A function that calls a part's method with these arguments, and with the part's own."""
    return partial(_called, name, arguments)


def _called(name: str, arguments: Arrays, owner: Any, own: Arrays | None = None) -> Any:
    return getattr(owner, name)(**arguments, **own or {})
