"""The one call that fits a panel."""

from typing import Any, Literal, Unpack, overload

from .. import ets
from ..core.dispatch import spelt_out
from ..families import Family, family_of
from ..support.errors import InputError, Option
from ..support.types import DataOptions, Duration, Values, Y
from .family import fit_family
from .request import Settings
from .result import FamilyFit


class FamilyOptions(DataOptions, total=False):
    method: str
    pool: str
    discount: "Values | None"
    halflife: "Values | None"
    data_weight: "Values | None"
    anchor: "Values | None"
    time_unit: Duration | None


class FitOptions(FamilyOptions, ets.Options, total=False):
    """Those of either kind of fit. One that is None has its default."""


@overload
def fit(  # type: ignore[overload-overlap]
    y: Y, family: Literal["ets"], *, progress: bool | None = None, **options: Unpack[FitOptions]
) -> ets.Fit[Y]: ...
@overload
def fit(
    y: Y, family: str | Family, *, progress: bool | None = None, **options: Unpack[FitOptions]
) -> FamilyFit[Y]: ...
@spelt_out
def fit(
    y: Any, family: str | Family, *, progress: bool | None = None, **options: Unpack[FitOptions]
) -> Any:
    """Fit a model to each series, by maximising the one-step predictive log-likelihood.

    Parameters
    ----------
    y, family
        As for `Model`. A constant of the family that is not given is estimated. ``"ets"`` fits a
        trend and seasons, and takes the options of `ewfast.ets.fit` in place of those below.
    method
        ``"two_step"``, the default, takes the sample mean as the anchor; ``"joint"`` estimates it
        with the rest.
    pool
        ``"none"``, the default, fits each series alone, ``"dynamics"`` shares the discount and the
        data weight, and ``"all"`` shares every parameter. Short series need ``"all"``.
    discount, halflife, data_weight, anchor
        Give one to fix it, for all series, by position or by label.
    time_unit
        With `times`, what the discount is per. By default a round unit near their spacing.
    progress
        Whether to show a bar. By default, only for long calls on a terminal or in a notebook.

    Examples
    --------
    >>> from ewfast import Model
    >>> y = Model("poisson", discount=0.8, data_weight=0.9, anchor=5).simulate(20_000, seed=1)
    >>> round(float(fit(y, "poisson").model.discount), 1)
    0.8
    """
    given: Any = {name: value for name, value in options.items() if value is not None}
    if unknown := options.keys() - FitOptions.__annotations__.keys():
        raise TypeError(f"unexpected keyword argument {unknown.pop()!r}")
    if is_ets(family):
        _refuse(given.keys() - {*ets.Options.__annotations__, "axis", "device"}, "ets")
        return ets.fit(y, progress=progress, **given)
    family = family_of(family)
    _refuse(given.keys() & ets.Options.__annotations__, f"{family.name}; it is for ets")
    settings = Settings(**{name: given.pop(name) for name in given.keys() & Settings._fields})
    return fit_family(y, family, settings, progress, **given)


def is_ets(family: str | Family) -> bool:
    return isinstance(family, str) and family == "ets"


def _refuse(names: set[str], kind: str) -> None:
    if names:
        raise InputError("{name} has no meaning for {kind}", name=Option(min(names)), kind=kind)
