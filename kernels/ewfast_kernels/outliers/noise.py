"""How large a residual may be before it surprises: its variance, its scale and its tail."""

import math

import numpy as np

from ..jit import inline, kernel
from .filters import COUNT, PRECISION, SKEW, flushed

# Per step: the statistic; its residual before the chosen outliers' effects, after them, and times
# the root of its precision (NaN if there is none); the total size of the outliers that begin there,
# and a level shift's part in it; the time to the next step; the share of the family's variance that
# is quadratic in the mean; and the scale of the residuals near it, over the series'.
DATA, RAW, RESIDUAL, STANDARD, OWN, SHIFT, GAP, QUADRATIC, LOCAL, STEP_ROWS = range(10)
_MEMORY = 0.93  # per step, of the local scale: a halflife of ten
_LEAP = 5.0  # so that outliers still at large raise it little
_UNEVEN = 3.0  # the z value from which the scale counts as changing


@inline
def _expected(steps: np.ndarray, t: int) -> float:
    """Nothing foretold an outlier at its own step.

    A level shift's is put half way, or after zeros its first value would outweigh all the others.
    """
    return steps[DATA, t] - steps[RESIDUAL, t] - steps[OWN, t] + 0.5 * steps[SHIFT, t]


@inline
def _means(f: np.ndarray, steps: np.ndarray, linear: float, square: float) -> tuple[float, float]:
    """The least and the greatest mean. One at the edge would make every other step impossible."""
    size = typical = 0.0
    for t in range(f.shape[1]):
        size, typical = size + f[COUNT, t], typical + f[COUNT, t] * _expected(steps, t)
    highest = -linear / square if square < 0.0 else np.inf
    margin = max(0.01 * min(typical / size, highest - typical / size), 1e-12)
    margin = min(max(margin, 0.5 * linear / size), 0.5 * highest)  # half a count or more
    return margin, highest - margin


@inline
def _mean(values: np.ndarray) -> float:
    n, total = 0, 0.0
    for value in values:
        if value == value:
            n, total = n + 1, total + value
    return total / n


@inline
def _is_uneven(sizes: np.ndarray) -> bool:
    """Whether recent sizes predict the next. With the cap, a few outliers cannot make it so."""
    n, cap = 0, 3.0 * _mean(sizes)
    total = recent = products = squares = 0.0
    for size in sizes:
        if size == size:
            n, total = n + 1, total + min(size, cap)
    for size in sizes:
        if size == size:
            excess = min(size, cap) - total / n
            products, squares = products + excess * recent, squares + excess * excess
            recent = _MEMORY * recent + excess
    return products * math.sqrt(n * (1.0 - _MEMORY**2)) > _UNEVEN * squares


@kernel
def _nearby(values: np.ndarray, usual: float, leap: float) -> np.ndarray:
    """The lesser and the greater of the discounted means before and after each step.

    A value counts as at most `leap` times the mean so far, or the `usual` one if that is more.
    """
    means = np.zeros((2, len(values)))
    for way in range(2):
        total, weight = usual, 1.0
        for i in range(len(values)):
            t = len(values) - 1 - i if way else i
            other = means[0, t] if way else total / weight
            means[0, t], means[1, t] = min(other, total / weight), max(other, total / weight)
            if values[t] == values[t]:
                value = min(values[t], leap * max(total / weight, usual))
                total, weight = flushed(_MEMORY * total) + value, _MEMORY * weight + 1.0
    return means


@kernel
def weigh(f: np.ndarray, steps: np.ndarray, linear: float, square: float, quiet: float) -> bool:
    """Set each residual's precision and skew. Returns whether any has changed.

    Its variance is the family's, times the square of LOCAL: the size of the residuals on its
    noisier side over the series', if that varies, and at least 1. Otherwise all of a noisy stretch,
    such as sales after a launch, would pass for outliers. A scale below `quiet` is never noisy.
    """
    n, changed = f.shape[1], False
    variances, ordinary = np.empty(n), np.empty(n)
    for t in range(n):
        variances[t] = 1.0
        ordinary[t] = steps[DATA, t] if f[COUNT, t] > 0.0 and not steps[OWN, t] else np.nan
    if linear or square:
        low, high = _means(f, steps, linear, square)
        near = _nearby(ordinary, _mean(ordinary), np.inf)
        for t in range(n):
            # A linear fit can overshoot toward an edge, where a precision has no bound.
            mean = max(_expected(steps, t), 0.5 * near[0, t], low)
            mean = min(mean, 0.5 * (near[1, t] + high), high)
            variances[t] = mean * (linear + square * mean)
            steps[QUADRATIC, t] = max(square * mean * mean / variances[t], 0.0)
            f[SKEW, t] = (linear + 2.0 * square * mean) / variances[t]
    for t in range(n):  # from here on, the sizes of the ordinary residuals
        if ordinary[t] == ordinary[t]:
            ordinary[t] = abs(steps[RESIDUAL, t]) * math.sqrt(f[COUNT, t] / variances[t])
    usual = max(_mean(ordinary), math.sqrt(2.0 / math.pi) * quiet)
    uneven, near = usual < np.inf and _is_uneven(ordinary), _nearby(ordinary, usual, _LEAP)
    for t in range(n):
        steps[LOCAL, t] = max(near[1, t] / usual, 1.0) if uneven else 1.0
        precision = f[COUNT, t] / (variances[t] * steps[LOCAL, t] ** 2)
        changed |= precision != f[PRECISION, t]
        f[PRECISION, t], f[SKEW, t] = precision, precision * f[SKEW, t]
    return changed


@kernel
def deviance(f: np.ndarray, steps: np.ndarray, linear: float, square: float) -> float:
    """−2 Σ n ∫ (y − μ) / V(μ) dμ, but for a term of the data alone."""
    (low, high), total = _means(f, steps, linear, square), 0.0
    for t in range(f.shape[1]):
        y, residual = steps[DATA, t], steps[RESIDUAL, t]
        mean = min(max(y - residual, low), high)
        if linear and square:
            growth = math.log1p(square * mean / linear)
            term = growth / square - y * (math.log(mean) - growth) / linear
        elif linear:
            term = (mean - y * math.log(mean)) / linear
        elif square:
            term = (y / mean + math.log(mean)) / square
        else:
            term = 0.5 * residual * residual
        total += 2.0 * f[COUNT, t] * term
    return total


@kernel
def spread(
    f: np.ndarray, steps: np.ndarray, count: int, sparse: bool
) -> tuple[float, float, float]:
    """The standardised residuals' sum of squares, a robust scale, and the least scale to use.

    The robust one comes from their mean size, which outliers still at large inflate little. A law
    of scale σ whose tail has the length σa has about E|r| = σ √(2/π) / √(1 + σ²a²/2π).

    Quiet steps say nothing of the noisy ones. So the least scale is the one that LOCAL multiplies,
    if it is in use, and in a `sparse` series that of the steps which are not 0.
    """
    n = n_usual = n_sales = 0
    squares = sizes = usual = sales = shortness = highest = 0.0
    for t in range(f.shape[1]):
        precision, size, local = f[PRECISION, t], abs(steps[STANDARD, t]), steps[LOCAL, t]
        if precision > 0.0:
            n, squares, sizes = n + 1, squares + size * size, sizes + size
            cube = (1.0 + steps[QUADRATIC, t]) * precision * math.sqrt(precision)
            shortness += cube / abs(f[SKEW, t])  # 1 / a
            if not steps[OWN, t]:
                n_usual, usual, highest = n_usual + 1, usual + size * local, max(highest, local)
                if sparse and steps[DATA, t]:
                    n_sales, sales = n_sales + 1, sales + size
    gaussian = math.sqrt(0.5 * math.pi / (n * (n - count))) * sizes
    robust = gaussian / math.sqrt(max(1.0 - (0.5 * sizes / shortness) ** 2, 1e-12))
    least = max(usual / n_usual if highest > 1.0 else 0.0, sales / max(n_sales, 1))
    return squares, robust, math.sqrt(0.5 * math.pi) * least


@inline
def _poisson_deviance(u: float) -> float:
    return 2.0 * ((1.0 + u) * math.log1p(u) - u)


@inline
def normal_score(t: float, skewness: float, quadratic: float, dispersion: float) -> float:
    """The t value that a Gaussian would need to be as surprising as this skewed statistic.

    That is the root of its deviance under the variance function (1 + a t)(1 + b t). A Poisson has
    b = 0 and a gamma b = a. Counts more dispersed than their family says lie between the two, as a
    negative binomial does.
    """
    u = t * skewness / (1.0 + quadratic)  # a t
    if not u > 1e-4:
        return t
    ratio = min(max(1.0 - (1.0 - quadratic) / dispersion, 1e-4), 1.0 - 1e-4)  # b / a
    deviance = (_poisson_deviance(u) - _poisson_deviance(ratio * u) / ratio) / (1.0 - ratio)
    return t * math.sqrt(deviance) / u


@inline
def correlation(r: np.ndarray, lag: int) -> tuple[float, float]:
    """That of standardised residuals `lag` rows apart, and its standard error if there is none."""
    n, products, squares, uneven = 0, 0.0, 0.0, 0.0
    for t in range(lag, len(r)):
        product = r[t] * r[t - lag]
        if product == product:
            n, products, uneven = n + 1, products + product, uneven + product * product
            squares += 0.5 * (r[t] ** 2 + r[t - lag] ** 2)
    return products / squares, max(1.0 / math.sqrt(n), math.sqrt(uneven) / squares)
