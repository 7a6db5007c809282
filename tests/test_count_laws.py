"""Quantiles and tails of counts at every scale."""

import numpy as np
import pytest
from scipy import stats

import ewfast as ew

CHANCES = 0.025, 0.5, 0.9


@pytest.mark.parametrize("mean", [2e8, 1e11, 1e15, 1e30])
def test_huge_poisson_counts(mean):
    model = ew.Model("poisson", discount=1)
    estimate = model.filter([mean])
    for q in CHANCES:
        z = stats.norm.ppf(q)
        for integrated in False, True:
            expected = mean + z * np.sqrt(mean * (1 + integrated))
            found = estimate.quantile(q, integrated=integrated)
            np.testing.assert_allclose(found, expected, rtol=1e-15, atol=3)
    forecast = model.forecast([mean], 2)
    assert (forecast.lower[95] < mean).all() and (forecast.upper[95] > mean).all()


def test_the_law_for_huge_counts_continues_scipy():
    mean = 2e8
    for family, sizes, law in (
        ("poisson", {}, stats.poisson(mean)),
        (ew.NegativeBinomial(3.0), {}, stats.nbinom(3, 3 / (3 + mean))),
        ("binomial", {"exposure": 2.5e8}, stats.binom(2.5e8, 0.8)),
    ):
        estimate = ew.Model(family, discount=1).filter([mean], **sizes)
        for q in CHANCES:
            count = law.ppf(q)
            np.testing.assert_allclose(estimate.quantile(q), count, rtol=0, atol=2)
            np.testing.assert_allclose(estimate.cdf(count), law.cdf(count), rtol=1e-6)
            np.testing.assert_allclose(estimate.sf(count), law.sf(count), rtol=1e-6)


@pytest.mark.parametrize("size", [1e10, 1e20, 1e90])
def test_a_huge_r_or_huge_evidence_is_poisson(size):
    dispersed = ew.Model(ew.NegativeBinomial(size), discount=1).filter([3.0])
    certain = ew.Model("poisson", discount=1).filter([3.0], weights=size)
    for estimate, integrated in (dispersed, False), (certain, True):
        assert estimate.quantile(0.975, integrated=integrated) == 7
        np.testing.assert_allclose(estimate.sf(9, integrated=integrated), stats.poisson.sf(9, 3))


@pytest.mark.parametrize(("a", "b"), [(0.3, 2.0), (30.0, 70.0), (2.0, 3e4), (4e5, 1e5)])
def test_the_integrated_law_of_many_trials(a, b):
    n = 20_000
    masses = stats.betabinom.pmf(np.arange(n + 1), n, a, b)
    estimate = ew.Model("binomial", discount=1).filter([a], exposure=a + b)
    options = {"integrated": True, "exposure": n}
    for q in (*CHANCES, 1 - 1e-6):
        count = np.searchsorted(masses.cumsum(), q)
        assert estimate.quantile(q, **options) == count
        np.testing.assert_allclose(estimate.cdf(count, **options), masses[: count + 1].sum(), 1e-6)
        np.testing.assert_allclose(estimate.sf(count, **options), masses[count + 1 :].sum(), 1e-4)
    share = estimate.quantile(0.9, integrated=True, exposure=1e13) / 1e13
    np.testing.assert_allclose(share, stats.beta.ppf(0.9, a, b), 1e-6)
