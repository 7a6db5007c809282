"""Slow, direct implementations for one series: the oracle that the kernels are tested against.

They use NumPy and SciPy, and nothing else of ewfast. `estimators` defines the method.
"""

from . import pooled
from .estimators import Estimate, Options, filter, predict, smooth
from .families import params
from .scores import score
from .smoothing import ets, ets_effects

__all__ = [
    "Estimate",
    "Options",
    "ets",
    "ets_effects",
    "filter",
    "params",
    "pooled",
    "predict",
    "score",
    "smooth",
]
