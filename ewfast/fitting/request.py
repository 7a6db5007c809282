"""The checked arguments of a fit."""

from collections.abc import Container
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..core.dynamics import Dynamics
from ..core.parameters import Parameters
from ..core.per_series import LabelReader
from ..data import Batch
from ..families import Family, family_of
from ..support import checks
from ..support.errors import InputError

METHODS = ("two_step", "joint")
POOLS = ("none", "dynamics", "all")


@dataclass(frozen=True)
class Request:
    """A parameter that is None is to be estimated. The anchor has a last axis of cells."""

    family: Family
    method: str
    pool: str
    discount: np.ndarray | None
    data_weight: np.ndarray | None
    anchor: np.ndarray | None
    time_unit: Any
    steady_start: bool

    @classmethod
    def read(
        cls,
        family: str | Family,
        method: str = "two_step",
        pool: str = "none",
        discount: Any = None,
        halflife: Any = None,
        data_weight: Any = None,
        anchor: Any = None,
        time_unit: Any = None,
        steady_start: bool = False,
    ) -> "Request":
        family = family_of(family)
        checks.choice(method, "method", METHODS)
        checks.choice(pool, "pool", POOLS)
        discount, data_weight, time_unit = Dynamics.read(discount, halflife, data_weight, time_unit)
        if anchor is not None:
            family, anchor = family.read_anchor(anchor)
        given = discount, data_weight, anchor, time_unit, checks.flag(steady_start, "steady_start")
        request = cls(family, method, pool, *given)
        if steady_start and anchor is None and not request.fits_anchor:
            raise InputError("with all the weight on the data, {steady_start} needs an {anchor}")
        return request

    @classmethod
    def of(cls, found: Parameters, estimated: Container[str], method: str, pool: str) -> "Request":
        """That of a fit which has `found` these parameters."""
        given = {"anchor": found.anchor, **found.dynamics._asdict()}
        fixed = {name: None if name in estimated else x for name, x in given.items()}
        return cls(found.family, method, pool, **fixed, steady_start=found.steady_start)

    @property
    def fits_anchor(self) -> bool:
        """With all the weight on the data there is no anchor to estimate."""
        return self.anchor is None and (
            self.data_weight is None or bool((self.data_weight < 1).any())
        )

    @property
    def is_static(self) -> bool:
        """With no weight on the data, the discount changes nothing."""
        return self.data_weight is not None and not self.data_weight.any()

    @property
    def free_constants(self) -> list[str]:
        return list(filter(self.family.lacks, self.family.constants))


class Settings(NamedTuple):
    """The arguments of a fit, as they were given."""

    method: str = "two_step"
    pool: str = "none"
    discount: Any = None
    halflife: Any = None
    data_weight: Any = None
    anchor: Any = None
    time_unit: Any = None
    steady_start: bool = False

    def request(self, family: Family, batch: Batch | None) -> Request:
        """With parameters that are given by label in the order of the series of `batch`."""
        fixed = self.discount, self.halflife, self.data_weight, self.anchor
        in_order = LabelReader(batch).parameters(family, *fixed)
        others = self.time_unit, self.steady_start
        return Request.read(family, self.method, self.pool, *in_order, *others)
