"""A fit's own verbs allow for what its point estimates leave out."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose as close
from scipy import stats

import ewfast as ew

from .cases import BY_NAME, CASES
from .conftest import DATA

EVERY = pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)


def covered(forecast, actual, level=95):
    inside = (forecast.lower[level] <= actual) & (actual <= forecast.upper[level])
    return inside[~np.isnan(actual)].mean()


def ahead_of(case):
    return {"future_exposure": case.sizes["exposure"]} if case.sizes else {}


@EVERY
def test_every_familys_intervals_hold_after_a_short_history(case):
    y = case.model().simulate(33, 300, seed=1, **case.draw_sizes)
    fit = ew.fit(y[:30], case.family, **case.sizes)
    forecast = fit.forecast(3, n_paths=400, **ahead_of(case))
    actual = forecast.source.compared(y[30:].reshape(3, 300, -1))[0]
    assert 0.93 < covered(forecast, actual) < (1.001 if case.family.is_discrete else 0.985)


@EVERY
def test_a_fits_densities_laws_and_paths_agree(case, rng):
    """On data whose spread is beyond the family's: half of them come from a noisy copy."""
    y = case.model(0.5, 0.9).simulate(40, 30, seed=2, **case.draw_sizes)
    y = rng.permutation(y.reshape(1200, *y.shape[2:]))
    fit = ew.fit(y, case.family, **case.sizes)
    forecast = fit.forecast(1, n_paths=20_000, **ahead_of(case))
    paths = forecast.paths[:, 0]
    for q in 0.05, 0.5, 0.95:
        at = forecast.quantile(q)[0]
        drawn = (
            (paths - at + np.pi) % (2 * np.pi) - np.pi + at if case.name == "von_mises" else paths
        )
        if case.name != "von_mises" or q == 0.5:
            assert np.all((drawn < at).mean(0) < q + 0.012) and np.all(
                (drawn <= at).mean(0) > q - 0.012
            )
    if not case.family.is_vector:  # the score of a next value is the slope or jump of its law
        values, sizes = paths[:5, None], case.sizes
        step = 0.5 if case.family.is_discrete else 1e-6
        for value in values:
            law = fit.predict(value, follows=True, **sizes)
            slope = (law.cdf(value + step) - law.cdf(value - step)) / (2 * step)
            close(np.exp(fit.score(value, follows=True, **sizes).total), slope[0], rtol=1e-4)


def test_the_wide_laws_are_scipys(rng):
    counts = rng.negative_binomial(2, 0.1, 500)
    fit = ew.fit(counts, "poisson")
    law = fit.predict(counts)
    expected = stats.nbinom(law.mean**2 / (law.variance - law.mean), law.mean / law.variance)
    close(fit.score(counts).per_step, expected.logpmf(counts), rtol=1e-9)
    close(law.variance.mean(), counts.var(), rtol=0.1)

    shares = stats.dirichlet_multinomial([2, 3, 5], 40)
    y = rng.multinomial(40, rng.dirichlet([2, 3, 5], 2000))
    close(ew.fit(y, "multinomial").score(y).total, shares.logpmf(y).sum(), rtol=0.002)
    heavy = stats.multivariate_t([0, 1], [[1, 0.5], [0.5, 2]], df=6)
    y = heavy.rvs(4000, rng)
    close(ew.fit(y, "multivariate_gaussian").score(y).total, heavy.logpdf(y).sum(), rtol=0.004)


@EVERY
def test_a_constant_series_is_not_certain_and_learns(case, rng):
    later = case.sample(rng, 200)
    first = {"poisson": 0, "negative_binomial": 0, "binomial": 0, "exponential": 0}
    y = np.repeat(later[:1] * first.get(case.name, case.name != "gaussian_variance"), 50, axis=0)
    fit = ew.fit(
        y,
        case.name if case.name in first or case.name == "gaussian_mean" else case.family,
        **case.sizes,
    )
    assert fit.status == "constant"
    forecast = fit.forecast(2, **ahead_of(case))
    assert np.all(forecast.lower[95] < forecast.upper[95])
    assert np.isfinite(fit.score(later, follows=True, **case.sizes).per_step).all()
    before, after = (
        x.forecast(1, **ahead_of(case)).moments for x in (fit, fit.update(later, **case.sizes))
    )
    truth = case.family.moments(**case.params)
    assert np.linalg.norm(after - truth) < 0.75 * np.linalg.norm(before - truth)


def test_a_history_of_zeros():
    fit = ew.fit(np.zeros(50), "poisson")
    assert fit.forecast(3).upper[95].min() > 0
    assert fit.predict([40], follows=True).sf(39) < 1e-6
    assert fit.update(np.full(5, 40)).forecast().mean[0] > 8
    assert fit.model.anchor == 0  # the plug-in model stays


@pytest.mark.parametrize("name", ["gaussian", "gamma"])
def test_intervals_widen_where_the_mean_wanders_under_a_free_variance(name, rng):
    y = 100 + rng.normal(size=(220, 300)).cumsum(axis=0) + rng.normal(size=(220, 300))
    forecast = ew.fit(y[:200], name).forecast(20, n_paths=300)
    assert 0.9 < covered(forecast, y[200:]) < 0.985


def test_a_products_channels_each_get_their_own_spread(rng):
    y = np.column_stack([rng.negative_binomial(1, 0.05, 3000), rng.standard_t(4, 3000)])
    fit = ew.fit(y, ew.Product(sales="poisson", change="gaussian_variance"))
    law = fit.predict(y)
    close((y > law.quantile(0.99)).mean(axis=0), 0.01, atol=0.005)
    close(fit.score(y).channels["change"], stats.t(4).logpdf(y[:, 1]).sum(), rtol=0.005)
    close((fit.forecast(2).paths[:, 1] > law.quantile(0.9)[-1]).mean(axis=0), 0.1, atol=0.03)


@pytest.mark.parametrize("verb", ["filter", "smooth", "predict"])
def test_uncertainty_is_not_counted_twice(verb, rng):
    level = rng.normal(size=(400, 200)).cumsum(axis=0)
    y = level + rng.normal(size=level.shape)
    fit = ew.fit(y, "gaussian_mean", data_weight=1)
    low, high = getattr(fit, verb)(y).interval(95)
    assert 0.94 < ((low < level) & (level < high))[5:].mean() < 0.96
    assert 0.94 < (abs(fit.predict(y).cdf(y, integrated=True) - 0.5) < 0.475)[5:].mean() < 0.96


def test_noise_is_not_kept_as_signal(rng):
    for family, y in (
        ("poisson", rng.poisson(20, (200, 1000))),
        ("gaussian_mean", rng.normal(20, 1, (60, 1000))),
    ):
        kept = ew.fit(y, family).smooth(y).mean.std(axis=0) / y.std(axis=0)
        assert (kept > 0.9).mean() < 0.02


def test_the_first_value_does_not_decide(rng):
    """Items differ far more than they drift, so the pooled model is close to a random walk."""
    rates = rng.gamma(0.8, 3, 3000)
    y = rng.negative_binomial(4.3, 4.3 / (4.3 + rates), (200, 3000))
    fit = ew.fit(y[:, :300], "negative_binomial", pool="all")
    new = fit.apply(y[:1, 300:])
    order = new.forecast(14, cumulative=True, n_paths=400).quantile(0.95)[-1]
    enough = y[1:15, 300:].sum(axis=0) <= order
    assert enough.mean() > 0.9 and enough[y[0, 300:] == 0].mean() > 0.9
    means = fit.forecast().mean[0]  # a model that never forgets is not mistaken for a static one
    assert np.corrcoef(means, rates[:300])[0, 1] > 0.99 and means.std() > 0.9 * rates[:300].std()
    assert set(new.status) == {"new"}


def test_a_pooled_fit_admits_a_new_series_by_label(rng):
    y = pd.DataFrame(rng.poisson(3, (60, 4)), columns=list("abcd")).astype(float)
    fit = ew.fit(y.iloc[:50, :3], "poisson", pool="all")
    updated = fit.update(y[50:])
    y.loc[:49, "d"] = np.nan
    close(updated.forecast(2).mean, fit.apply(y).forecast(2).mean)
    assert list(updated.status) == [*fit.status, "new"]


def test_what_the_user_fixes_is_kept(rng):
    y = rng.normal(size=200).cumsum()
    fit = ew.fit(y, "gaussian_mean", discount=0.7, data_weight=1)
    close(fit.filter(y).mean, fit.model.filter(y).mean)
    static = ew.fit(np.abs(y), "exponential", data_weight=0)
    close(static.update([50.0] * 9).forecast().mean, np.abs(y).mean())


@pytest.mark.parametrize("name", ["poisson", "gaussian"])
def test_padding_and_the_panel_change_nothing(name):
    y = BY_NAME[name].model().simulate(40, 3, seed=0)
    padded = np.vstack([np.full((9, 3), np.nan), y])
    alone, among = ew.fit(y[:, 1], name), ew.fit(padded, name)
    close(among.filter(padded).mean[9:, 1], alone.filter(y[:, 1]).mean, rtol=1e-6)
    close(among.forecast(3).upper[95][:, 1], alone.forecast(3).upper[95], rtol=1e-6)
    gap = alone.update([np.nan] * 2).forecast(2)
    close(gap.upper[95], alone.forecast(4).upper[95][2:])


@pytest.mark.parametrize("name", ["gaussian_mean", "gaussian", "gaussian_variance", "gamma"])
def test_a_change_of_units_changes_only_the_units(name):
    y = BY_NAME[name].model().simulate(60, 4, seed=0)
    one, other = (ew.fit(y * unit, name).forecast(3) for unit in (1, 1e6))
    close(other.upper[95], 1e6 * one.upper[95], rtol=1e-3)


def test_a_streams_estimate_outlives_its_buffer():
    model, buffer = ew.Model("poisson", discount=0.5), np.array([1.0, 2.0])
    estimate = model.stream().update(buffer)
    buffer[:] = np.nan
    close(estimate.size, [1, 1.5])
    close(estimate.to_frame()["observed"], [1, 2])


def test_a_tail_beyond_the_paths_is_refused():
    model = ew.Model(ew.GaussianMean(1), discount=1, data_weight=0, anchor=0)
    with pytest.raises(ValueError, match="n_paths to at least 50,000"):
        model.forecast([0.0], 2).quantile(0.9999)
    close(model.forecast([0.0], 2, n_paths=500_000).quantile(0.9999), 3.719, atol=0.12)
    close(model.forecast([0.0], 1).quantile(0.9999), 3.719, atol=1e-3)


def test_cumulative_moments_are_running_totals():
    model = ew.Model("gaussian_variance", discount=0.9, data_weight=0.8, anchor=2)
    each, total = (model.forecast([3.0, 1.0], 4, cumulative=x).moments for x in (False, True))
    close(total, each.cumsum())


def test_real_counts(real_data):
    hospital = real_data("hospital")
    assert (
        0.92
        < covered(ew.fit(hospital[:72], "poisson").forecast(12, n_paths=400), hospital[72:])
        < 0.97
    )
    table = pd.read_csv(DATA / "raw" / "bikes.csv", sep=";", encoding="latin1", index_col=0)
    bikes = table.dropna(axis=1).to_numpy()
    assert (
        ew.backtest(bikes, "poisson", origins=range(120, 300, 14), horizon=14).coverage[95] > 0.92
    )


def test_real_returns_gain_from_heavy_tails(real_data):
    y = real_data("dji30_returns")
    fit = ew.fit(y[:4000], "gaussian_variance")
    gain = fit.score(y, start=4000).total - fit.model.score(y, start=4000).total
    assert gain.mean() / (len(y) - 4000) > 0.045
