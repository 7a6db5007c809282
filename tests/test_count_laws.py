"""Quantiles and tails of counts at every scale."""

import numpy as np
import pytest
from scipy import stats

import ewfast as ew
from ewfast.families import incomplete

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


@pytest.mark.parametrize(("a", "b"), [(0.5, 2.0), (30.0, 70.0), (2.0, 3e4), (4e5, 1e5)])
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


# The values from here on are integrals of the densities, found by mpmath at 45 digits.


@pytest.mark.parametrize(
    ("mean", "count", "above", "mirrored", "below"),
    [
        (9e7, 90_047_434, 2.8722634e-7, 89_952_565, 2.8597283e-7),
        (3e6, 3_010_392, 1.0065305e-9, 2_989_607, 9.6562931e-10),
        (1e12, 1_000_020_000_000, 2.7572703e-89, 999_980_000_000, 2.7499827e-89),
    ],
)
def test_poisson_tails_at_large_means(mean, count, above, mirrored, below):
    estimate = ew.Model("poisson", discount=1).filter([mean])
    np.testing.assert_allclose(
        [estimate.sf(count), estimate.cdf(mirrored)], [[above], [below]], 1e-6
    )
    assert estimate.quantile(below * (1 - 1e-6)) == mirrored
    if above > 1e-10:
        assert estimate.quantile(1 - above * (1 + 1e-6)) == count


@pytest.mark.parametrize(
    ("count", "trials", "band"),
    [
        (1000, 1e9, [9.3897305e-7, 1.0629211e-6]),
        (1000, 87_300, [0.010759537, 0.01217117]),
        (3, 1e15, [6.1867212e-16, 7.2246877e-15]),
        (2e5, 1e13, [1.9912443e-8, 2.0087747e-8]),
    ],
)
def test_bands_of_rare_successes(count, trials, band):
    binomial = ew.Model("binomial", discount=1).filter([count], exposure=trials)
    np.testing.assert_allclose(np.ravel(binomial.interval(95)), band, 1e-6)
    multinomial = ew.Model("multinomial", discount=1).filter([[trials - count, count]])
    np.testing.assert_allclose(np.array(multinomial.interval(95))[:, 0, 1], band, 1e-6)


def test_other_far_tails():
    rare = ew.Model("binomial", discount=1).filter([1000], exposure=1e12)
    np.testing.assert_allclose(rare.sf(1200), 3.8849395e-10, 1e-6)
    nearly_poisson = ew.Model(ew.NegativeBinomial(1e9), discount=1).filter([1000])
    np.testing.assert_allclose(nearly_poisson.cdf(800), 3.2299546e-11, 1e-6)
    wide = ew.Model(ew.NegativeBinomial(2), discount=1).filter([1e9])
    np.testing.assert_allclose(wide.sf(5e10), 3.7572771e-42, 1e-6)
    band = ew.Model("poisson", discount=1).filter([9e7]).interval(99.9999)
    np.testing.assert_allclose(np.ravel(band) - 9e7, [-46398.515, 46413.8], 1e-6)


@pytest.mark.parametrize(
    ("kappa", "offset", "above"),
    [
        (60, 1, 6.3391375e-14),
        (20, 3, 1.1420306e-18),
        (1e6, 0.008, 6.222089e-16),
        (0.5, 3.1, 3.7759082e-3),
    ],
)
def test_von_mises_tails(kappa, offset, above):
    anchor = {"direction": 0, "concentration": kappa}
    estimate = ew.Model("von_mises", discount=1, data_weight=0, anchor=anchor).filter([0.0])
    np.testing.assert_allclose([estimate.sf(offset), estimate.cdf(-offset)], above, 1e-6)
    np.testing.assert_allclose(estimate.quantile(above), -offset, 1e-6)


def test_far_tails_of_the_integrated_law_of_many_trials():
    n, a, b = 20_000, 3e3, 7e3
    estimate = ew.Model("binomial", discount=1).filter([a], exposure=a + b)
    for count in 7_000, 8_000:  # 9 and 18 deviations out
        expected = stats.betabinom.pmf(np.arange(count + 1, n + 1), n, a, b).sum()
        np.testing.assert_allclose(estimate.sf(count, integrated=True, exposure=n), expected, 1e-6)


@pytest.mark.parametrize("family", ["poisson", ew.NegativeBinomial(0.3), "binomial"], ids=str)
def test_quantiles_invert_the_tails_at_every_scale(family, rng):
    trials = np.ceil(10 ** rng.uniform(0, 14, (1, 300)))
    y = trials * rng.beta(0.1, 0.1, trials.shape)
    estimate = ew.Model(family, discount=1).filter(y, exposure=trials)
    for q in 1e-12, 0.025, 0.5, 0.975:
        count = estimate.quantile(q)
        assert (estimate.cdf(count) >= q * (1 - 1e-9)).all() and (estimate.cdf(count - 1) < q).all()
    lower, upper = estimate.interval(95)
    assert (lower <= upper).all()


@pytest.mark.parametrize("q", [0, 1e-200, 1e-9, 0.025, 0.5, 0.975, 1 - 1e-12, 1])
@pytest.mark.parametrize("side", [1, -1])
def test_gamma_quantiles_from_the_table_are_scipys(q, side, rng):
    shapes = np.r_[10 ** rng.uniform(-5, 4.99, 2000), 2.0 ** np.arange(-11, 17), np.nan]
    wanted = (stats.gamma.ppf if side > 0 else stats.gamma.isf)(q, shapes)
    found = incomplete.gamma_quantile(shapes, q, side)
    np.testing.assert_allclose(found, wanted, rtol=2e-11, atol=1e-300)


@pytest.mark.parametrize("family", [ew.Poisson(), ew.NegativeBinomial(r=1.5)])
@pytest.mark.parametrize("data_weight", [0.8, 1.0])
def test_later_quantiles_from_the_grid_are_those_of_many_paths(family, data_weight, rng):
    """With sparse, large and huge counts, a short history, a gap, and a series with no data."""
    anchor = np.array([0.05, 1.0, 6.0, 40.0, 5000.0, 3.0, 3.0, 3.0])
    y = rng.poisson(anchor, (40, 8)).astype(float)
    y[:-2, 5] = y[-4:, 6] = y[:, 7] = np.nan
    model = ew.Model(family, discount=0.8, data_weight=data_weight, anchor=anchor)
    paths = model.forecast(y, 8, n_paths=30_000, seed=1).paths
    chances = 0.01, 0.2, 0.5, 0.9, 0.99
    for q, x in zip(chances, model.forecast(y, 8).quantile(chances), strict=True):
        slack = 4 * np.sqrt(q * (1 - q) / np.where(np.isin(np.arange(8), [4, 7]), 1800, 25_000))
        assert ((paths < x).mean(axis=0) < q + slack).all()
        assert ((paths <= x).mean(axis=0) > q - slack).all()
