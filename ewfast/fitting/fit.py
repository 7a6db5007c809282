"""The one call that fits a panel."""

from typing import Any, Literal, Unpack, overload

from .. import ets
from ..core.dispatch import spelt_out
from ..families import Family, family_of
from ..pooled import COUNTS, POOLS, PooledFit, fit_pooled, is_count_model
from ..support import checks
from ..support.errors import InputError, Option
from ..support.types import DataOptions, Duration, Values, Y
from .choice import FOR_ANY, FOR_ETS, fit_chosen
from .family import fit_family
from .mixed import MixedFit
from .request import Settings
from .result import FamilyFit


class FamilyOptions(DataOptions, total=False):
    method: str
    pool: str
    groups: Any
    discount: "Values | None"
    halflife: "Values | None"
    data_weight: "Values | None"
    anchor: "Values | None"
    time_unit: Duration | None
    steady_start: bool


class FitOptions(FamilyOptions, ets.Options, total=False):
    """Those of every kind of fit. One that is None has its default."""


@overload
def fit(  # type: ignore[overload-overlap]
    y: Y, family: Literal["ets"], *, progress: bool | None = None, **options: Unpack[FitOptions]
) -> ets.Fit[Y]: ...
@overload
def fit(
    y: Y, family: str | Family, *, progress: bool | None = None, **options: Unpack[FitOptions]
) -> FamilyFit[Y]: ...
@overload
def fit(
    y: Y, family: None = None, *, progress: bool | None = None, **options: Unpack[FitOptions]
) -> PooledFit[Y] | ets.Fit[Y] | MixedFit[Y]: ...
@spelt_out
def fit(
    y: Any,
    family: str | Family | None = None,
    *,
    progress: bool | None = None,
    **options: Unpack[FitOptions],
) -> Any:
    """Fit a model to each series, by maximising the one-step predictive log-likelihood.

    Parameters
    ----------
    y
        As for `Model`.
    family
        By default it is chosen for each series, with the seasons and the pooling; `summary` says
        how. ``"counts"`` is the model that it takes for counts. ``"ets"`` fits a trend and seasons,
        and takes the options of `ewfast.ets.fit` in place of those below. Otherwise it is as for
        `Model`, and a constant of the family that is not given is estimated.
    period, x
        Seasons, such as ``(7, 365.25)`` or ``"week"``, and covariates, which may be text. They are
        for counts, 0/1, scales and locations: see docs/effects.md. ``period=1`` means no season.
    method
        ``"two_step"``, the default, takes the sample mean as the anchor; ``"joint"`` estimates it
        with the rest.
    pool
        ``"partial"`` draws each series toward the panel, and is the default for ``"counts"``.
        ``"none"``, a family's default, fits each series alone, ``"dynamics"`` shares the discount
        and the data weight, and ``"all"`` shares every parameter.
    groups
        With ``pool="partial"``, each series' group by its label, or a column of a long table.
    discount, halflife, data_weight, anchor
        Give one to fix it, for all series, by position or by label.
    time_unit
        With `times`, what the discount is per. By default a round unit near their spacing.
    steady_start
        Fit a model that starts in its steady state, as GARCH packages do. See `Model`.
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
    if given.get("steady_start") is False:  # which every model has
        del given["steady_start"]
    if unknown := options.keys() - FitOptions.__annotations__.keys():
        raise TypeError(f"unexpected keyword argument {unknown.pop()!r}")
    if is_ets(family) or (family is None and given.keys() & FOR_ETS):
        _refuse(given.keys() - {*ets.Options.__annotations__, "axis", "device"}, "ets")
    if family is None:
        _refuse(given.keys() & {"steady_start"}, "a model that is chosen; name a family")
        axis, device = given.pop("axis", None), given.pop("device", None)
        return fit_chosen(y, progress, axis, given, device=device)  # type: ignore[call-arg]
    if is_ets(family):
        return ets.fit(y, progress=progress, **given)
    name = COUNTS if is_count_model(family) else (family := family_of(family)).name
    _refuse(given.keys() & FOR_ETS, f"{name}; it is for ets")
    pool = given.get("pool", "partial" if name == COUNTS or "groups" in given else "none")
    checks.choice(pool, "pool", POOLS)
    if name == COUNTS or pool == "partial" or given.keys() & {*FOR_ANY, "groups"}:
        _refuse(given.keys() & {"steady_start"}, "effects, partial pooling or the count model")
        return fit_pooled(y, family, progress, **given | {"pool": pool})
    settings = Settings(**{name: given.pop(name) for name in given.keys() & Settings._fields})
    return fit_family(y, family_of(family), settings, progress, **given)


def is_ets(family: str | Family | None) -> bool:
    return isinstance(family, str) and family == "ets"


def _refuse(names: set[str], kind: str) -> None:
    if names:
        raise InputError("{name} has no meaning for {kind}", name=Option(min(names)), kind=kind)
