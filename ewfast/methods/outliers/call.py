"""Reading the arguments of `Model.outliers`, and choosing its search."""

import math
import sys
from typing import Any

import numpy as np

from ewfast_kernels.outliers.filters import KINDS

from ...families import MultivariateGaussian
from ...model.model import Model
from ...support import checks
from ...support.types import DataOptions
from .across import search_across
from .findings import Options
from .procedure import search_each


def find_outliers(
    model: Model,
    y: Any,
    across: bool | None,
    threshold: float | None,
    kinds: Any,
    decay: float,
    max_outliers: int | None,
    refit: bool,
    options: DataOptions,
) -> Any:
    """See `Model.outliers`."""
    kinds = checks.several(KINDS if kinds is None else kinds)
    for kind in kinds or [""]:
        checks.choice(kind, "each of kinds", KINDS)
    if threshold is not None:
        threshold = _number(threshold, "threshold", 0, math.inf)
    most = sys.maxsize if max_outliers is None else checks.whole(max_outliers, "max_outliers", 1)
    settings = Options(threshold, np.isin(KINDS, kinds), _number(decay, "decay", 0, 1), most)
    refit = checks.flag(refit, "refit")
    is_vector = isinstance(model.family, MultivariateGaussian)
    across = is_vector if across is None else checks.flag(across, "across")
    if is_vector and not across:
        raise ValueError("to search the components one at a time, take the family gaussian_mean")
    return (search_across if across else search_each)(model, y, settings, refit, options)


def _number(value: Any, name: str, low: float, high: float) -> float:
    array = checks.floats(value, name)
    if array.ndim or not low < array < high:
        raise ValueError(f"{name} must be one number above {low} and below {high}, not {value}")
    return float(array)
