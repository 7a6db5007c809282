"""Quantities that follow from the parameters."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from ...core.dynamics import Dynamics
from ...support import checks
from ...support.types import Arrays
from .draws import BUILT_IN, COVARIANCE, STATUS, Draws, named
from .grid import Method, by_name, distinct

Formula = Callable[[Arrays], Any]
Derived = str | Iterable[str] | Mapping[str, str | Formula]


def read_derived(derived: Derived | None) -> dict[str, str | Formula]:
    if not isinstance(derived, Mapping):
        derived = {name: name for name in (distinct(derived, "derived") if derived else ())}
    for name, formula in (read := by_name(derived, "derived")).items():
        if not callable(formula):
            checks.choice(formula, "each of derived", BUILT_IN)
        if name in BUILT_IN and formula != name:
            raise ValueError(f"derived has its own {name}; give yours another name")
    return read


def derive(
    derived: Mapping[str, str | Formula], method: Method, draws: Draws
) -> tuple[Arrays, Draws]:
    """The truth and the draws, with the derived quantities in both."""
    request, shape = method.request, (len(draws[STATUS]), 1)
    held: dict[str, Any] = {"discount": request.discount, "data_weight": request.data_weight}
    held["discount"] = 1.0 if request.is_static and request.discount is None else request.discount
    held |= {"anchor": request.anchor, **request.family.constants}
    values = {k: np.broadcast_to(x, (*shape, np.size(x))) for k, x in held.items() if x is not None}
    values |= named(draws, "estimate")
    truths = {name: np.reshape(x, (1, 1, -1)) for name, x in method.truth.items()}
    truths = {k: truths.get(k, np.full((1, 1, x.shape[-1]), np.nan)) for k, x in values.items()}
    truth, own = dict(method.truth), {k: x for k, x in draws.items() if k[1] not in BUILT_IN}
    for name, formula in derived.items():
        if name in values:
            raise ValueError(f"{name} is a parameter; give the derived quantity another name")
        with np.errstate(all="ignore"):
            own["estimate", name] = found = _evaluated(name, formula, values)
            error = np.nan if callable(formula) else _error(formula, values, draws)
            truth[name] = _evaluated(name, formula, truths).squeeze()
        own["stderr", name] = np.broadcast_to(error, found.shape)
        own |= {(x, name): draws[x, formula] for x in ("lower", "upper") if (x, formula) in draws}  # type: ignore[index]
    return truth, own


def _evaluated(name: str, formula: str | Formula, values: Arrays) -> np.ndarray:
    if not callable(formula):
        return getattr(Dynamics(values["discount"], values["data_weight"]), formula)
    try:
        result = formula({k: x[..., 0] if x.shape[-1] == 1 else x for k, x in values.items()})
    except KeyError as error:
        raise ValueError(f"derived[{name!r}] asks for {error}, and gets {list(values)}") from error
    result = checks.floats(result, f"derived[{name!r}]")
    if result.shape[:2] not in {x.shape[:2] for x in values.values()}:
        raise ValueError(
            f"derived[{name!r}] must keep the two first axes of its arguments, which are the "
            f"replications and their series, but gave shape {result.shape}"
        )
    return result.reshape(*result.shape[:2], -1)


def _error(name: str, values: Arrays, draws: Draws) -> np.ndarray:
    """By the delta method.

    h = log ½ / log λ          dh = h dλ / (λ |log λ|)
    φ = λ / (1 − α(1 − λ))     dφ = (φ/λ)² ((1 − α) dλ + λ(1 − λ) dα)
    """
    discount, weight, errors = values["discount"], values["data_weight"], named(draws, "stderr")
    dynamics = Dynamics(discount, weight)
    if name == "halflife":
        return dynamics.halflife * errors.get("discount", 0) / (discount * abs(np.log(discount)))
    both = {"discount", "data_weight"} <= errors.keys()
    a, b = 1 - weight, discount * (1 - discount)
    variance = (a * errors.get("discount", 0)) ** 2 + (b * errors.get("data_weight", 0)) ** 2
    variance = variance + 2 * a * b * draws.get(COVARIANCE, np.nan if both else 0)
    return (dynamics.persistence / discount) ** 2 * np.sqrt(variance)
