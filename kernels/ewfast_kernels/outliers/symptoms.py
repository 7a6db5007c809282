"""Signs, in a finished search, of a pattern that the model lacks and the outliers stand in for."""

import math

import numpy as np

from ..jit import inline, kernel
from .filters import PRECISION
from .noise import OWN, STANDARD, correlation

# In rows. Only short periods and the calendar's are tried, since faults can be regular too.
_PERIODS = (3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 24, 48, 52, 168, 365)
_SIGNIFICANT = 4.0  # standard errors of a correlation
_SLIGHT = 0.3  # a correlation that makes no false outliers, however significant


@inline
def _is_correlated(r: np.ndarray, lag: int) -> bool:
    value, error = correlation(r, lag)
    return value > max(_SLIGHT, _SIGNIFICANT * error)


@inline
def _recurs(surprises: np.ndarray, t: int, period: int) -> bool:
    """Whether the same season of the two nearest cycles surprises much as this step does."""
    own, echoes = surprises[t], 0
    for cycles in (-1, 1, -2, 2):
        other = t + cycles * period
        if echoes < 2 and 0 <= other < len(surprises) and surprises[other] == surprises[other]:
            if surprises[other] * math.copysign(1.0, own) < max(0.4 * abs(own), 2.25):
                return False
            echoes += 1
    return echoes == 2


@kernel
def symptoms(f: np.ndarray, steps: np.ndarray, sigma: float, exact: bool) -> tuple[bool, bool]:
    """Whether the series is seasonal, and whether its residuals wander.

    It is seasonal if a quarter of its outliers recur with one period or, with none, if its
    residuals do. Those of an `exact` fit are only rounding.
    """
    n, count, residuals = f.shape[1], 0, steps[STANDARD]
    surprises = np.zeros(n)
    for t in range(n):
        count += steps[OWN, t] != 0.0
        surprises[t] = (residuals[t] + math.sqrt(f[PRECISION, t]) * steps[OWN, t]) / sigma
    seasonal, wanders = False, not exact and _is_correlated(residuals, 1)
    for period in _PERIODS:
        if count:
            recurring = 0
            for t in range(n):
                recurring += steps[OWN, t] != 0.0 and _recurs(surprises, t, period)
            seasonal |= 4 * recurring >= count
        elif not (exact or wanders):
            seasonal |= _is_correlated(residuals, period)
    return seasonal, wanders
