"""Integrated laws, scores and bands after a history on the edge of the mean space."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import ewfast as ew

SIZE = 9 * (1 - 0.9**50)  # of the prediction after 50 steps
# A family, its value on the edge, a hair from that, another value, and its options.
COUNTS = {
    "poisson": ("poisson", 0, 1e-12, 1, {}),
    "exposure": ("poisson", 0, 1e-12, 1, {"exposure": 1e-3}),
    "no successes": ("binomial", 0, 1e-12, 1, {"exposure": 5}),
    "no failures": ("binomial", 5, 5 - 1e-12, 4, {"exposure": 5}),
    "multinomial": ("multinomial", [3, 2, 0], [3, 2, 1e-12], [2, 2, 1], {}),
    "bernoulli": ("bernoulli", 1, 1, 0, {}),
    "categorical": (ew.Categorical(3), 1, 1, 2, {}),
    "product": (ew.Product(a="poisson", b="bernoulli"), [0, 1], [1e-12, 1], [1, 0], {}),
}


def test_a_burst_after_zeros_raises_the_alarm():
    y = np.append(np.zeros(50), 40)
    surprise = ew.Model("poisson", discount=0.9).predict(y).sf(y - 1, integrated=True)
    assert (surprise[1:-1] == 1).all() and 0 < surprise[-1] < 1e-6
    assert_allclose(surprise[-1], stats.nbinom.sf(39, 0.5, SIZE / (SIZE + 1)))


@pytest.mark.parametrize("name", COUNTS)
def test_a_first_count_is_possible_and_the_edge_is_a_limit(name):
    family, edge, near, other, options = COUNTS[name]
    model, results = ew.Model(family, discount=0.9), []
    for value in edge, near:
        y = np.array([value] * 50 + [other], float)
        estimate, score = model.predict(y, **options), model.score(y, integrated=True, **options)
        lower, upper = (end[-1] for end in estimate.interval(95))
        assert np.all((lower <= estimate.mean[-1]) & (estimate.mean[-1] <= upper))
        assert np.all(upper - lower > 0.01)
        assert score.n_scored == 50 and score.per_step[-1] > -7
        laws = [law(y, integrated=True)[-1] for law in (estimate.cdf, estimate.sf)]
        quantile = estimate.quantile(0.99, integrated=True)[-1]
        results.append(np.hstack([lower, upper, score.per_step[1:], *laws, quantile]))
    assert_allclose(*results, rtol=1e-8, atol=1e-9, equal_nan=False)


@pytest.mark.parametrize("name", [name for name in COUNTS if name != "product"])
def test_the_score_is_the_law_s_mass_and_the_reference_s(name):
    family, edge, _, other, options = COUNTS[name]
    y, model = np.array([edge] * 9 + [other] + [edge] * 30, float), ew.Model(family, discount=0.9)
    score = model.score(y, integrated=True, **options).per_step
    own = {"integrated": True, "discount": 0.9, "constant": 3, **options}
    assert_allclose(score, ew.reference.score(y, model.family.name, **own), rtol=1e-9)
    if y.ndim == 1:
        cdf = model.predict(y, **options).cdf
        assert_allclose(np.exp(score), cdf(y, integrated=True) - cdf(y - 1, integrated=True))


def test_bands_after_zeros_are_those_of_half_a_count():
    zeros = np.zeros(51)
    band = np.array(ew.Model("poisson", discount=0.9).predict(zeros).interval(95))[:, -1]
    assert_allclose(band, [0, stats.gamma.ppf(0.975, 0.5) / SIZE])
    band = np.array(ew.Model("bernoulli", discount=0.9).predict(1 + zeros).interval(95))[:, -1]
    assert_allclose(band, [stats.beta.ppf(0.025, SIZE, 0.5), 1])
    lower, upper = ew.Model(ew.NegativeBinomial(2), discount=0.9).filter(zeros).interval(95)
    assert (lower == 0).all() and (upper > 0.1).all()


@pytest.mark.parametrize("family", ["gaussian_variance", "exponential"])
def test_zeros_set_no_scale(family):
    y, model = np.array([0, 0, 0, 0.01, 0.02]), ew.Model(family, discount=0.9)
    estimate = model.predict(y)
    assert estimate.sf(y, integrated=True)[3] < 1e-6
    lower, upper = estimate.interval(95)
    assert (lower < upper)[1:].all() and np.isfinite(
        estimate.quantile(0.9, integrated=True)[1:]
    ).all()
    score = model.score(y, integrated=True)  # such a start is left out, as it is when plugged in
    assert score.n_scored == 1
    assert_allclose(score.per_step, ew.reference.score(y, family, integrated=True, discount=0.9))
