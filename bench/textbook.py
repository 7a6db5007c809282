"""What one would write with NumPy and SciPy in place of ewfast. Time is on the first axis."""

from typing import Any

import numpy as np
from scipy.signal import lfilter
from scipy.special import digamma, i0e, i1e, zeta

from .data import DATA_WEIGHT, DISCOUNT

# Newton's method squares the error, so a step this small leaves about 1e-10.
_LAST_STEP = 1e-5


def discounted_sum(h: np.ndarray, discount: float = DISCOUNT) -> np.ndarray:
    return lfilter([1.0], [1.0, -discount], h, axis=0)


def _predictor_terms(n_steps: int, discount: float, data_weight: float) -> tuple[Any, Any]:
    """The factors of the discounted sum of earlier h, and of the anchor, in each prediction."""
    earlier = lfilter([0.0, discount], [1.0, -discount], np.ones(n_steps))
    size = earlier + 1 - data_weight
    return data_weight / size, (1 - data_weight) * (earlier + 1) / size


def predictor(
    h: np.ndarray, anchor: Any, discount: float = DISCOUNT, data_weight: float = DATA_WEIGHT
) -> np.ndarray:
    column = (-1,) + (1,) * (h.ndim - 1)
    of_data, of_anchor = _predictor_terms(len(h), discount, data_weight)
    mean = lfilter([0.0, discount], [1.0, -discount], h, axis=0)
    mean *= of_data.reshape(column)
    mean += of_anchor.reshape(column) * anchor
    return mean


def simulate(family: str, anchor: float, n_steps: int, n_series: int) -> np.ndarray:
    """A loop over time, vectorised over series, for `poisson` or `gaussian_variance`."""
    rng, y = np.random.default_rng(0), np.empty((n_steps, n_series))
    total, mean = np.zeros(n_series), np.empty(n_series)
    terms = _predictor_terms(n_steps, DISCOUNT, DATA_WEIGHT)
    for step, of_data, of_anchor in zip(y, *terms, strict=True):
        np.multiply(total, of_data, out=mean)
        mean += of_anchor * anchor
        if family == "poisson":
            step[:] = rng.poisson(mean)
            total += step
        else:
            rng.standard_normal(out=step)
            step *= np.sqrt(mean, out=mean)
            total += np.square(step, out=mean)
        total *= DISCOUNT
    return y


def _newton(start: np.ndarray, improve: Any) -> np.ndarray:
    for _ in range(50):
        start, before = improve(start), start
        if (abs(start - before) <= _LAST_STEP * start).all():
            break
    return start


def solve_gamma(moments: np.ndarray) -> dict[str, np.ndarray]:
    """Newton's method on the reciprocal of the shape, from a closed-form approximation."""
    gap = np.log(moments[..., 1]) - moments[..., 0]

    def improve(a: np.ndarray) -> np.ndarray:
        return 1 / (1 / a + (np.log(a) - digamma(a) - gap) / (a - a * a * zeta(2, a)))

    shape = _newton((3 - gap + np.sqrt((gap - 3) ** 2 + 24 * gap)) / (12 * gap), improve)
    return {"shape": shape, "rate": shape / moments[..., 1]}


def solve_dirichlet(moments: np.ndarray) -> dict[str, np.ndarray]:
    """Newton's method, with the Hessian inverted as a diagonal plus a constant."""

    def summed(values: np.ndarray) -> np.ndarray:
        return (values @ ones)[..., None]  # faster than `sum` on a short axis

    def improve(a: np.ndarray) -> np.ndarray:
        total, inverse = summed(a), 1 / zeta(2, a)
        gradient = moments - digamma(a) + digamma(total)
        shared = summed(gradient * inverse) / (1 / zeta(2, total) - summed(inverse))
        return np.maximum(a + (gradient + shared) * inverse, a / 10)

    ones, shares = np.ones(moments.shape[-1]), np.exp(moments)
    start = 0.5 + shares * (len(ones) - 1) / (2 * (1 - summed(shares)))
    return {"concentration": _newton(start, improve)}


def solve_beta(moments: np.ndarray) -> dict[str, np.ndarray]:
    both = solve_dirichlet(moments)["concentration"]
    return {"a": both[..., 0], "b": both[..., 1]}


def solve_von_mises(moments: np.ndarray) -> dict[str, np.ndarray]:
    cos, sin = moments[..., 0], moments[..., 1]
    length = np.sqrt(cos * cos + sin * sin)

    def improve(kappa: np.ndarray) -> np.ndarray:
        ratio = i1e(kappa) / i0e(kappa)
        return kappa - (ratio - length) / (1 - ratio / kappa - ratio * ratio)

    start = length * (2 - length**2) / (1 - length**2)
    return {"direction": np.arctan2(sin, cos), "concentration": _newton(start, improve)}
