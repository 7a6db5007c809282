"""The checked arguments of a fit."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..core.dynamics import Dynamics
from ..core.per_series import LabelReader
from ..data import Batch
from ..families import Family, family_of
from ..support import checks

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
    ) -> "Request":
        family = family_of(family)
        checks.choice(method, "method", METHODS)
        checks.choice(pool, "pool", POOLS)
        discount, data_weight, time_unit = Dynamics.read(discount, halflife, data_weight, time_unit)
        if anchor is not None:
            family, anchor = family.read_anchor(anchor)
        return cls(family, method, pool, discount, data_weight, anchor, time_unit)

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

    def request(self, family: Family, batch: Batch | None) -> Request:
        """With parameters that are given by label in the order of the series of `batch`."""
        fixed = self.discount, self.halflife, self.data_weight, self.anchor
        in_order = LabelReader(batch).parameters(family, *fixed)
        return Request.read(family, self.method, self.pool, *in_order, self.time_unit)
