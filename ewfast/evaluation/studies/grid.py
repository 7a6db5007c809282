"""Reading a study's grid: its true models, and the ways in which each is fitted."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from ...families import Family, family_of
from ...fitting.request import METHODS, Request, Settings
from ...model.model import Model
from ...pooled.request import POOLS
from ...support import checks
from ...support.errors import InputError
from ...support.types import Arrays

Simulator = Callable[[int, int, np.random.Generator], Any]
Source = Model | Simulator
Rival = Callable[..., Any]

_FIXED = "discount", "halflife", "data_weight", "anchor"
_OPTIONS = "family", *(name for name in Settings._fields if name != "time_unit")


class Method(NamedTuple):
    """One way to fit one true model's series."""

    settings: Settings
    request: Request
    truth: Arrays  # of the parameters of the fitted family


@dataclass(frozen=True)
class Process:
    """A true model of the grid, with all that is run on its series."""

    name: str
    source: Source
    exposure: Any
    methods: dict[str, Method]
    rivals: dict[str, Rival]


def distinct(values: Any, name: str) -> tuple[Any, ...]:
    values = tuple(checks.several(values))
    if not values or len(set(values)) < len(values):
        raise ValueError(f"{name} must hold at least one value and none twice, not {values}")
    return values


def by_name(values: Any, name: str) -> dict[str, Any]:
    if not isinstance(values, Mapping) or not all(isinstance(key, str) and key for key in values):
        raise TypeError(f"{name} must be a dict whose keys are names, not {values!r}")
    return dict(values)


def read_sources(model: Any) -> dict[str, Any]:
    """A lone model has the name ""."""
    if isinstance(model, Mapping):
        sources = by_name(model, "model")
    elif isinstance(model, Iterable) and not isinstance(model, str):
        models = list(model)
        sources = dict(zip(_names_of(models), models, strict=True))
    else:
        sources = {"": model}
    if not sources:
        raise ValueError("the grid must hold at least one model")
    return sources


def _traits(source: Any) -> dict[str, str]:
    if not isinstance(source, Model):
        return {"": getattr(source, "__name__", "simulator").strip("<>")}
    shown = {
        name: " ".join(f"{x:g}" for x in cells.flat) if cells.size <= 8 else "..."
        for name, cells in source.parameters.columns.items()
    }
    return {"": source.family.name} | {name: f"{name}={text}" for name, text in shown.items()}


def _names_of(sources: Sequence[Any]) -> list[str]:
    """Each is named by what differs across the grid and, if that is not enough, by its place."""
    traits = [_traits(source) for source in sources]

    def differs(key: str) -> bool:
        return len({own.get(key) for own in traits}) > 1

    names = [", ".join(x for key, x in own.items() if differs(key)) or own[""] for own in traits]
    return [f"{x} ({k})" if names.count(x) > 1 else x for k, x in enumerate(names)]


def read_methods(methods: Any, fixed: Mapping[str, Any] | None) -> dict[str, dict[str, Any]]:
    """The options of `ew.fit` for each method."""
    for name in fixed or {}:
        checks.choice(name, "a key of fixed", _FIXED)
    if not isinstance(methods, Mapping):
        for name in (names := distinct(methods, "methods")):
            checks.choice(name, "method", METHODS)
        methods = {name: {"method": name} for name in names}
    read = {}
    for name in distinct(by_name(methods, "methods"), "methods"):
        read[name] = options = dict(fixed or {}) | by_name(methods[name], f"methods[{name!r}]")
        for option, value in options.items():
            checks.choice(option, f"a key of methods[{name!r}]", _OPTIONS)
            if option in _FIXED[:3] and np.ndim(value):
                raise ValueError(f"a fixed {option} must be one number")
    return read


def of_model(value: Any, name: str, names: Iterable[str]) -> Any:
    """An argument for all models, or a dict with one for each model's name."""
    if not isinstance(value, Mapping) or not value.keys() & set(names):
        return value
    if value.keys() != set(names):
        raise ValueError(f"a dict by model needs the keys {list(names)}, not {list(value)}")
    return value[name]


def check_source(source: Any) -> None:
    if isinstance(source, Model):
        if source.parameters.shape:
            raise ValueError(
                "a study needs a model with one value of each parameter; for a grid, give a list "
                "of models"
            )
    elif not callable(source):
        raise TypeError(
            f"model must be a Model or a function of (n_steps, n_series, rng), not {source!r}"
        )


def read_exposure(exposure: Any, longest: int) -> Any:
    if np.iterable(exposure):
        exposure = checks.floats(exposure, "exposure")
        if exposure.shape != (longest,):
            raise ValueError(
                f"exposure must be one number or {longest}, not shape {exposure.shape}"
            )
    return exposure


def read_method(source: Source, options: Mapping[str, Any], truth: Any, members: int) -> Method:
    """`options` has the family to fit, or None for the model's."""
    family = options["family"]
    if family is None:
        if not isinstance(source, Model):
            raise ValueError("a simulator needs the family to fit, such as family='poisson'")
        family = source.family
    options = {"steady_start": isinstance(source, Model) and source.steady_start, **options}
    settings = Settings(**{name: x for name, x in options.items() if name != "family"})
    checks.choice(settings.pool, "pool", POOLS)
    if settings.pool == "partial":  # `ew.fit` reads its options, and estimates all jointly
        settings = settings._replace(method=options.get("method", "joint"))
    request = settings._replace(pool="none").request(family_of(family), None)
    request = replace(request, pool=settings.pool)
    if request.pool != "none" and members == 1:
        raise InputError("a pooled fit needs a panel in each replication; give {n_series} above 1")
    return Method(settings, request, _read_truth(source, request.family, truth))


def _read_truth(source: Source, family: Family, truth: Mapping[str, Any] | None) -> Arrays:
    if truth is None:
        if not isinstance(source, Model):
            raise ValueError(
                "a simulator needs a truth, such as truth={'discount': 0.9}, or paths=True if it "
                "returns the true path"
            )
        same = type(family) is type(source.family)
        truth = {name: getattr(source, name) for name in ("discount", "data_weight", "anchor")}
        truth |= source.family.constants if same else {}
        if not (same or (family.mean_is_moment and source.family.mean_is_moment)):
            del truth["anchor"]  # it is the mean of another statistic
    read = {}
    for name, value in truth.items():
        allowed = "discount", "data_weight", "anchor", *family.constants
        checks.choice(name, "a key of truth", allowed)
        if name == "anchor" and value is not None:
            value = family.shown(family.read_anchor(value)[1])
        read[name] = checks.floats(value, f"truth[{name!r}]")
        if read[name].ndim > (name == "anchor" and not family.is_scalar):
            raise ValueError(f"truth[{name!r}] must be one value for all series")
    return read
