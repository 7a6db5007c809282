"""Which parameters each model has, and what is thought of them before any data."""

from typing import NamedTuple

import numpy as np

from ewfast_kernels.pooled import laws, level
from ewfast_kernels.pooled.laws import BINARY, COUNT, DURATION, LOCATION, RETURN

from ..support.errors import InputError

COUNTS = "counts"  # the model that has every part
FIXED_ANCHOR = 1e30  # an anchor with the size of so many steps never moves


class Parameter(NamedTuple):
    """It is estimated on an unbounded scale, where the series' values have a Gaussian prior."""

    name: str
    cell: int
    scale: str  # "logit", "log" or "plain"
    usual: float  # on that scale
    variance: float  # the most by which series may differ. At 0 they all share one value.
    shapes_law: bool = False  # and not the mean
    top: float = 1.0  # of the range of a logit
    rare_if_smooth: bool = False  # a chance that a smooth series has less of

    def natural(self, value: np.ndarray) -> np.ndarray:
        if self.scale == "plain":
            return value
        if self.scale == "log":
            return np.exp(value)
        return self.top / (1 + np.exp(-value.clip(-25, 10)))


class Specification(NamedTuple):
    name: str
    kind: int
    parameters: tuple[Parameter, ...]
    # Whether it is a family's own model. If not, it has so many parts that its likelihood has long,
    # flat ridges, its series share one anchor, and it follows habits that drift.
    is_family: bool = True

    @property
    def family(self) -> str:
        """Whose values it takes."""
        return self.name if self.is_family else "negative_binomial"

    @property
    def names(self) -> list[str]:
        return [parameter.name for parameter in self.parameters]

    def blank(self, count: int) -> np.ndarray:
        """The kernels' models of so many series, with every part switched off."""
        cells = np.zeros((count, level.MODEL_WIDTH))
        cells[:, [laws.SPIKE_SIZE, level.RESUME]] = 1.0
        cells[:, laws.LUMP], cells[:, level.ANCHOR_SIZE] = 1e-12, FIXED_ANCHOR
        return cells


_DISCOUNT = Parameter("discount", level.DISCOUNT, "logit", 1.2, 4.0)
_DATA_WEIGHT = Parameter("data_weight", level.DATA_WEIGHT, "logit", 0.5, 4.0)
_ANCHOR = Parameter("anchor", level.ANCHOR, "log", 0.0, 100.0)
_CHANCE = _ANCHOR._replace(scale="logit", variance=16.0)
_LUMPINESS = Parameter("lumpiness", laws.LUMP, "log", -2.0, 9.0, True)
_SPREAD = Parameter("spread", laws.SPREAD, "log", -3.0, 9.0, True)
_TAIL = Parameter("tail", laws.TAIL, "log", -2.5, 2.0, True)
_USUAL = _DISCOUNT, _DATA_WEIGHT, _ANCHOR

# With so many parts, a series' likelihood has ridges along which its own data say little, and
# forecasts are better where it stays near the panel. So these variances are small.
_EVERY_PART = (
    _DISCOUNT._replace(variance=0.25),
    _DATA_WEIGHT._replace(variance=0.25),
    Parameter("slow_discount", level.SLOW_DISCOUNT, "logit", 3.8, 0.25),
    Parameter("slow_weight", level.SLOW_WEIGHT, "logit", 1.8, 0.25),
    _ANCHOR._replace(variance=0.0),
    Parameter("anchor_size", level.ANCHOR_SIZE, "log", 0.0, 0.0, True),
    _LUMPINESS._replace(variance=1.0),
    _SPREAD._replace(variance=1.0),
    # Spikes so large and rare that none has been seen would be free to carry most of the mean.
    Parameter("spike_chance", laws.SPIKE, "logit", -3.3, 0.25, True, 0.5, True),
    Parameter("spike_size", laws.SPIKE_SIZE, "logit", -1.5, 0.0, True, 10.0),
    Parameter("spike_weight", laws.SPIKE_WEIGHT, "logit", 0.0, 0.0),
    Parameter("stop_chance", level.STOP, "logit", -5.5, 0.25, True, rare_if_smooth=True),
    Parameter("resume_chance", level.RESUME, "logit", -2.0, 0.25, True),
    Parameter("stopped_at_first", laws.STOPPED, "logit", -3.0, 0.0, True, rare_if_smooth=True),
)
_SPECIFICATIONS = {
    specification.name: specification
    for specification in (
        Specification(COUNTS, COUNT, _EVERY_PART, is_family=False),
        Specification("poisson", COUNT, (*_USUAL, _LUMPINESS)),
        Specification("negative_binomial", COUNT, (*_USUAL, _SPREAD)),
        Specification("bernoulli", BINARY, (*_USUAL[:2], _CHANCE)),
        Specification("exponential", DURATION, (*_USUAL, _TAIL)),
        Specification("gaussian_variance", RETURN, (*_USUAL, _TAIL)),
        Specification(
            "gaussian_mean",
            LOCATION,
            (
                *_USUAL[:2],
                _ANCHOR._replace(scale="plain", variance=4.0),
                _SPREAD._replace(name="variance", usual=0.0),
                _TAIL,
            ),
        ),
    )
}


def specification_of(name: str) -> Specification:
    if name not in _SPECIFICATIONS:
        raise InputError(
            "{name} takes no {period}, no {x} and no partial pooling; those are for {known}",
            name=name,
            known=", ".join([*_SPECIFICATIONS, "ets"]),
        )
    return _SPECIFICATIONS[name]
