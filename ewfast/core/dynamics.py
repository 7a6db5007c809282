"""How fast a model forgets, and how far it trusts the data."""

import math
from typing import Any, NamedTuple

import numpy as np

from ..data.clock import as_temporal
from ..support import checks
from ..support.errors import InputError


class Dynamics(NamedTuple):
    """λ and α, as arrays over the series. In a request for a fit, None means "estimate it"."""

    discount: Any
    data_weight: Any
    time_unit: Any = None  # the stretch of time that the discount is per

    @classmethod
    def read(cls, discount: Any, halflife: Any, data_weight: Any, time_unit: Any) -> "Dynamics":
        if discount is not None and halflife is not None:
            raise InputError("give {discount} or {halflife}, not both")
        time_unit = read_time_unit(time_unit)
        if halflife is not None:
            halflife, time_unit = _in_units(halflife, time_unit)
            discount = 0.5 ** (1 / halflife)
        if discount is not None:
            discount = checks.floats(discount, "discount")
            valid = (discount > 0) & (discount <= 1)
            checks.require(valid, discount, "discount", "above 0 and at most 1")
        if data_weight is not None:
            data_weight = checks.probability(data_weight, "data_weight")
        return cls(discount, data_weight, time_unit)

    @property
    def halflife(self) -> np.ndarray:
        with np.errstate(divide="ignore"):
            return np.log(2) / abs(np.log(self.discount))

    @property
    def persistence(self) -> np.ndarray:
        """φ = λ / (1 − α(1 − λ))."""
        return self.discount / (1 - self.data_weight + self.data_weight * self.discount)


def read_time_unit(time_unit: Any) -> Any:
    if time_unit is None:
        return None
    duration = as_temporal(time_unit)
    unit = checks.floats(time_unit, "time_unit") if duration is None else duration
    if unit.ndim or unit.dtype.kind == "M" or not 0 < unit.astype(float) < np.inf:
        message = "{time_unit} must be one positive number or duration, not {given}"
        raise InputError(message, given=time_unit)
    return unit[()]


def _in_units(halflife: Any, time_unit: Any) -> tuple[np.ndarray, Any]:
    """The half-life as a number of units of time, and that unit."""
    duration = as_temporal(halflife)
    if duration is not None and duration.dtype.kind == "m":
        checks.require(duration.astype(np.int64) > 0, duration, "halflife", "positive")
        time_unit = duration.min() if time_unit is None else time_unit
        if not isinstance(time_unit, np.timedelta64):
            raise InputError("{halflife} is a duration, so {time_unit} must be one too")
        halflife = duration / time_unit
    halflife = checks.floats(halflife, "halflife")
    shortest = halflife.min(initial=np.inf)
    if time_unit is None and 0 < shortest < np.inf and not 1e-3 <= shortest <= 1e10:
        # The discount per 1 would round to 0 or 1, as with times in nanoseconds.
        time_unit = np.float64(10) ** math.floor(math.log10(shortest))
        halflife = halflife / time_unit
    checks.require(halflife >= 1e-3, halflife, "halflife", "at least 0.001 units of time")
    return halflife, time_unit
