"""One ordinary member of every family, with SciPy's version of it, for the shared tests."""

from typing import Any, NamedTuple

import numpy as np
from scipy import stats

import ewfast as ew
from ewfast import reference

TRIALS = 12
COVARIANCE = np.array([[2.0, 0.6], [0.6, 1.0]])
SHARES = np.array([0.2, 0.5, 0.3])


class Case(NamedTuple):
    family: ew.Family
    params: dict
    law: Any
    constant: Any = None  # as the reference takes it

    @property
    def name(self):
        return self.family.name

    @property
    def sizes(self):
        """The keyword that data need, and the one that draws need."""
        return {"exposure": TRIALS} if self.family.needs_exposure else {}

    @property
    def draw_sizes(self):
        return {"exposure": TRIALS} if self.family.has_totals else self.sizes

    def model(self, discount=0.8, data_weight=0.7):
        anchor = self.family.anchor(**self.params)
        return ew.Model(self.family, discount=discount, data_weight=data_weight, anchor=anchor)

    def sample(self, rng, shape, missing=0.0):
        y = self.law.rvs(size=shape, random_state=rng).astype(float)
        y[rng.random(shape) < missing] = np.nan
        return y


CASES = [
    Case(ew.Bernoulli(), {"p": 0.3}, stats.bernoulli(0.3)),
    Case(ew.Binomial(), {"p": 0.3}, stats.binom(TRIALS, 0.3)),
    Case(ew.Poisson(), {"rate": 3.0}, stats.poisson(3.0)),
    Case(ew.NegativeBinomial(2.5), {"mean": 4.0}, stats.nbinom(2.5, 2.5 / 6.5), 2.5),
    Case(ew.Categorical(3), {"p": SHARES}, stats.rv_discrete(values=(range(3), SHARES)), 3),
    Case(ew.Multinomial(3), {"p": SHARES}, stats.multinomial(TRIALS, SHARES)),
    Case(ew.GaussianMean(4.0), {"mean": -1.0}, stats.norm(-1, 2), 4.0),
    Case(ew.GaussianVariance(), {"variance": 2.25}, stats.norm(0, 1.5)),
    Case(ew.Gaussian(), {"mean": 5.0, "variance": 4.0}, stats.norm(5, 2)),
    Case(
        ew.MultivariateGaussian(2),
        {"mean": [1.0, -2.0], "covariance": COVARIANCE},
        stats.multivariate_normal([1.0, -2.0], COVARIANCE),
    ),
    Case(ew.Exponential(), {"rate": 0.5}, stats.expon(scale=2)),
    Case(ew.Gamma(), {"shape": 3.0, "rate": 2.0}, stats.gamma(3, scale=0.5)),
    Case(ew.Lognormal(), {"mu": 0.5, "sigma": 0.4}, stats.lognorm(0.4, scale=np.exp(0.5))),
    Case(ew.Pareto(2.0), {"shape": 9.0}, stats.pareto(9, scale=2), 2.0),
    Case(ew.Beta(), {"a": 2.0, "b": 5.0}, stats.beta(2, 5)),
    Case(ew.Dirichlet(3), {"concentration": 10 * SHARES}, stats.dirichlet(10 * SHARES)),
    Case(ew.VonMises(), {"direction": 0.7, "concentration": 3.0}, stats.vonmises(3, loc=0.7)),
]
BY_NAME = {case.name: case for case in CASES}


def by_reference(method, model, y, constant=None, **options):
    """Run the reference on each series of a (steps, series, ...) panel; stack on axis 1."""
    results = []
    for i in range(y.shape[1]):
        own = {
            name: value[:, i] if np.ndim(value) == 2 else value for name, value in options.items()
        }
        if np.ndim(own.get("exposure")) == 0 and "exposure" in own:
            own["exposure"] = np.full(len(y), own["exposure"], float)
        anchor = model.anchor
        if np.ndim(anchor) > (not model.family.is_scalar):
            anchor = anchor[i]
        results.append(
            getattr(reference, method)(
                y[:, i],
                model.family.name,
                discount=np.broadcast_to(model.discount, y.shape[1])[i],
                data_weight=np.broadcast_to(model.data_weight, y.shape[1])[i],
                anchor=anchor,
                constant=constant,
                **own,
            )
        )
    if method == "score":
        return np.stack(results, axis=1)
    return tuple(np.stack(parts, axis=1) for parts in zip(*results, strict=True))


def assert_matches_reference(method, model, y, constant=None, size=False, **options):
    cells, sizes = by_reference(method, model, y, constant, **options)
    out = np.full(
        cells.shape[:-1] if model.family.with_inputs(y.shape[-1]).is_scalar else cells.shape, -7.0
    )
    estimate = getattr(model, method)(y, out=out, **options)
    np.testing.assert_allclose(out.reshape(cells.shape), cells, rtol=1e-11, atol=1e-13)
    if size:
        np.testing.assert_allclose(estimate.size, sizes, rtol=1e-11, atol=1e-200)
