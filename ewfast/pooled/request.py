"""The entry point: the options of `ew.fit`, checked and matched to the data."""

from typing import Any, TypedDict, Unpack

import numpy as np

from ..core.dispatch import runs_on
from ..core.dynamics import Dynamics
from ..core.per_series import LabelReader
from ..data import Batch, unwrap
from ..data.groups import read_groups
from ..effects import Design
from ..families import Family, family_of
from ..support import checks
from ..support.errors import InputError, Option
from .fitting import Request, estimate
from .models import COUNTS, specification_of
from .result import PooledFit
from .series import Data, exposure_of

POOLS = "none", "partial", "dynamics", "all"


class Options(TypedDict, total=False):
    """Those of `request_of`."""

    pool: str
    groups: Any
    tries: bool
    method: str
    discount: Any
    halflife: Any
    data_weight: Any
    anchor: Any
    weights: Any
    times: Any
    time_unit: Any


@runs_on("dask")
def fit_pooled(
    y: Any,
    family: str | Family,
    progress: bool | None,
    *,
    period: Any = None,
    x: Any = None,
    axis: Any = None,
    exposure: Any = None,
    skips_negative: bool = False,
    **options: Unpack[Options],
) -> PooledFit[Any]:
    batch = unwrap(y, axis, False).to_end()
    batch.refuse_ties()
    request = request_of(batch, family, **options)
    kind = request.specification.kind
    columns = Design.with_columns(batch, period, x)
    data = Data(kind, columns, exposure_of(batch, kind, exposure), skips_negative)
    return PooledFit.of(*estimate(data, request, progress), data)


def request_of(
    batch: Batch,
    family: str | Family,
    pool: str = "none",
    groups: Any = None,
    tries: bool = False,
    method: str = "joint",
    discount: Any = None,
    halflife: Any = None,
    data_weight: Any = None,
    anchor: Any = None,
    **others: Any,
) -> Request:
    """With `tries`, the seasons of `period` are kept only if the data have them."""
    specification = specification_of(COUNTS if is_count_model(family) else family_of(family).name)
    family = family_of(family if specification.is_family else specification.family)
    others["method"] = None if method == "joint" else method
    for option in (name for name, value in others.items() if value is not None):
        raise InputError(
            "{name} has no meaning for {model}, whose steps are even and unweighted, and whose "
            "parameters are estimated jointly",
            name=Option(option),
            model=f"{family.name} with effects or partial pooling"
            if specification.is_family
            else "the count model",
        )
    checks.choice(pool, "pool", POOLS)
    if groups is not None and pool != "partial":
        raise InputError("{groups} needs {pool:partial}")
    fixed = _fixed(batch, family, discount, halflife, data_weight, anchor)
    known = None if groups is None else read_groups(groups, batch, "groups")
    return Request(specification, pool, fixed, known, tries)


def is_count_model(family: Any) -> bool:
    return isinstance(family, str) and family == COUNTS


def _fixed(batch: Batch, family: Family, *given: Any) -> dict[str, np.ndarray]:
    """The parameters that the user gave, each with a value for every series."""
    discount, halflife, data_weight, anchor = LabelReader(batch).parameters(family, *given)
    dynamics = Dynamics.read(discount, halflife, data_weight, None)
    found = {"discount": dynamics[0], "data_weight": dynamics[1]}
    found["anchor"] = None if anchor is None else family.read_anchor(anchor)[1][..., 0]
    for name, value in family.constants.items():
        if not family.lacks(name):
            found |= {"spread": 1 / value} if name == "r" else {name: value}
    return {
        name: np.broadcast_to(
            batch.per_series(x[..., None], name)[..., 0], batch.grid.shape
        ).ravel()
        for name, x in found.items()
        if x is not None
    }
