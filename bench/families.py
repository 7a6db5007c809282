"""Each family as the rows need it: a typical member, and its mathematics in plain NumPy."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.special import gammaln, i0e

import ewfast as ew

from . import textbook
from .data import DATA_WEIGHT, DISCOUNT
from .harness import Shape

TRIALS = 20
R = 4.0


@dataclass(frozen=True)
class Case:
    family: ew.Family
    params: dict[str, Any]
    statistic: Callable[[np.ndarray], np.ndarray]
    """h(y) per unit of size."""
    loglik: Callable[[np.ndarray, np.ndarray], float]
    """Of one series, up to a constant, given its h and the predicted E[h]."""
    options: dict[str, Any] = field(default_factory=dict)
    """For every call that takes the data."""

    @property
    def model(self) -> ew.Model:
        anchor = self.family.anchor(**self.params)
        return ew.Model(self.family, discount=DISCOUNT, data_weight=DATA_WEIGHT, anchor=anchor)

    def simulate(self, shape: Shape) -> np.ndarray:
        exposure = TRIALS if self.family.has_totals else self.options.get("exposure")
        return self.model.simulate(*shape, seed=0, exposure=exposure)

    def repeating(self, shape: Shape, order: Any = "C") -> np.ndarray:
        """A large panel made quickly from a small one, for work that is blind to the values."""
        small = self.simulate((min(shape[0], 2000), min(shape[1], 101)))
        return np.asarray(np.resize(small, (*shape, *small.shape[2:])), order=order)


def _pair(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.stack([first, second], axis=-1)


def _binomial(h: np.ndarray, p: np.ndarray) -> float:
    return h @ np.log(p) + (1 - h) @ np.log1p(-p)


def _poisson(h: np.ndarray, rate: np.ndarray) -> float:
    return h @ np.log(rate) - rate.sum()


def _negative_binomial(h: np.ndarray, mean: np.ndarray) -> float:
    return h @ np.log(mean) - (h + R) @ np.log(mean + R)


def _labels(h: np.ndarray, p: np.ndarray) -> float:
    return (h * np.log(p)).sum()


def _exponential(h: np.ndarray, mean: np.ndarray) -> float:
    return -(np.log(mean) + h / mean).sum()


def _gaussian(h: np.ndarray, moments: np.ndarray) -> float:
    mean = moments[:, 0]
    return _exponential((h[:, 0] - mean) ** 2, moments[:, 1] - mean**2) / 2


def _with_products(y: np.ndarray) -> np.ndarray:
    products = y[..., :, None] * y[..., None, :]
    return np.concatenate([y, products.reshape(*y.shape[:-1], -1)], axis=-1)


def _multivariate_gaussian(h: np.ndarray, moments: np.ndarray) -> float:
    k = int(h.shape[1] ** 0.5)
    mean = moments[:, :k]
    root = np.linalg.cholesky((moments - _with_products(mean))[:, k:].reshape(-1, k, k))
    z = h[:, :k] - mean
    for i in range(k):  # forward substitution, vectorised over time
        z[:, i] = (z[:, i] - np.einsum("tj,tj->t", root[:, i, :i], z[:, :i])) / root[:, i, i]
    return -np.log(root.diagonal(0, 1, 2)).sum() - (z * z).sum() / 2


def _gamma(h: np.ndarray, moments: np.ndarray) -> float:
    shape, rate = textbook.solve_gamma(moments).values()
    return shape @ (np.log(rate) + h[:, 0]) - rate @ h[:, 1] - gammaln(shape).sum()


def _dirichlet(h: np.ndarray, moments: np.ndarray) -> float:
    a = textbook.solve_dirichlet(moments)["concentration"]
    return gammaln(a.sum(axis=1)).sum() + (a * h - gammaln(a)).sum()


def _von_mises(h: np.ndarray, moments: np.ndarray) -> float:
    kappa = textbook.solve_von_mises(moments)["concentration"]
    cosine = np.einsum("ti,ti->t", h, moments) / np.hypot(*moments.T)
    return kappa @ (cosine - 1) - np.log(i0e(kappa)).sum()


SHARES = [0.5, 0.3, 0.2]
CASES = {
    case.family.name: case
    for case in [
        Case(ew.Bernoulli(), {"p": 0.4}, lambda y: y, _binomial),
        Case(
            ew.Binomial(),
            {"p": 0.4},
            lambda y: y / TRIALS,
            lambda h, p: TRIALS * _binomial(h, p),
            {"exposure": TRIALS},
        ),
        Case(ew.Poisson(), {"rate": 3.0}, lambda y: y, _poisson),
        Case(ew.NegativeBinomial(R), {"mean": 3.0}, lambda y: y, _negative_binomial),
        Case(ew.Categorical(3), {"p": SHARES}, lambda y: np.eye(3)[y.astype(int)], _labels),
        Case(
            ew.Multinomial(),
            {"p": SHARES},
            lambda y: y / TRIALS,
            lambda h, p: TRIALS * _labels(h, p),
        ),
        Case(ew.GaussianMean(1.0), {"mean": 0.0}, lambda y: y, lambda h, m: (h - m) @ (m - h) / 2),
        Case(
            ew.GaussianVariance(), {"variance": 1.0}, np.square, lambda h, v: _exponential(h, v) / 2
        ),
        Case(ew.Gaussian(), {"mean": 0.0, "variance": 1.0}, lambda y: _pair(y, y * y), _gaussian),
        Case(
            ew.MultivariateGaussian(),
            {"mean": np.zeros(3), "covariance": 0.5 + 0.5 * np.eye(3)},
            _with_products,
            _multivariate_gaussian,
        ),
        Case(ew.Exponential(), {"rate": 1.0}, lambda y: y, _exponential),
        Case(ew.Gamma(), {"shape": 5.0, "rate": 2.0}, lambda y: _pair(np.log(y), y), _gamma),
        Case(
            ew.Lognormal(),
            {"mu": 0.0, "sigma": 0.5},
            lambda y: _pair(np.log(y), np.log(y) ** 2),
            _gaussian,
        ),
        Case(ew.Pareto(), {"shape": 3.0}, np.log, _exponential),
        Case(ew.Beta(), {"a": 4.0, "b": 8.0}, lambda y: _pair(np.log(y), np.log1p(-y)), _dirichlet),
        Case(ew.Dirichlet(), {"concentration": [10.0, 6.0, 4.0]}, np.log, _dirichlet),
        Case(
            ew.VonMises(),
            {"direction": 1.0, "concentration": 4.0},
            lambda y: _pair(np.cos(y), np.sin(y)),
            _von_mises,
        ),
    ]
}
