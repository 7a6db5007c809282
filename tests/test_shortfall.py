"""A forecast's shortfall, variance and lead times."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import ewfast as ew
from ewfast.results.source import log_mean_exp

RETURNS = ew.Model("gaussian_variance", discount=0.9, data_weight=0.9, anchor=2.0)
SALES = ew.Model("poisson", discount=0.8, data_weight=0.9, anchor=4.0)


def normal_shortfall(q):
    return stats.norm.pdf(stats.norm.ppf(q)) / (-q if q <= 0.5 else 1 - q)


@pytest.mark.parametrize("q", [1e-6, 0.025, 0.5, 0.99])
def test_the_next_step_has_the_exact_shortfall(q):
    y = RETURNS.simulate(300, 3, seed=0)
    ahead = RETURNS.forecast(y)
    assert_allclose(ahead.shortfall(q), np.sqrt(ahead.variance) * normal_shortfall(q), 1e-5)
    fit = ew.fit(y * np.random.default_rng(0).standard_t(9, y.shape), "gaussian_variance")
    ahead = fit.forecast()
    df = 1 / ahead.source.spread[:, 1]
    t, tail = stats.t.ppf(q, df), -q if q <= 0.5 else 1 - q
    wanted = stats.t.pdf(t, df) * (df + t**2) / (df - 1) / tail * np.sqrt(1 - 2 / df)
    assert_allclose(ahead.shortfall(q), np.sqrt(ahead.variance) * wanted, 1e-4)


@pytest.mark.parametrize("rate", [0.02, 3.0, 1e5])
@pytest.mark.parametrize("q", [0.05, 0.95])
def test_a_count_at_the_quantile_counts_in_part(rate, q):
    ahead = ew.Model("poisson", discount=0.5).forecast([rate] * 3)
    k = np.arange(2 * rate + 50)
    edges = np.append(0, stats.poisson.cdf(k, rate)).clip(*((0, q) if q < 0.5 else (q, 1)))
    assert_allclose(ahead.shortfall(q), k @ np.diff(edges) / 0.05, 1e-5, 1e-12)


def test_later_steps_take_the_shortfall_and_the_variance_of_their_paths():
    ahead = SALES.forecast(SALES.simulate(50, 2, seed=0), 3, cumulative=True)
    paths = np.sort(ahead.paths[:, 1:], axis=0)
    low, high = ahead.shortfall([0.1, 0.975])
    assert_allclose(low[1:], paths[:200].mean(axis=0))
    assert_allclose(high[1:], paths[-50:].mean(axis=0))
    assert_allclose(ahead.variance, [ahead.mean[0], *paths.var(axis=0)])
    with pytest.raises(ValueError, match="above 0 and below 1"):
        ahead.shortfall(0)
    with pytest.raises(ValueError, match="raise n_paths"):
        ahead.shortfall(1e-4)


def test_ets_has_the_shortfall_and_the_variance_of_its_normal_law():
    y = 100 + np.random.default_rng(0).standard_normal((80, 2)).cumsum(axis=0)
    ahead = ew.fit(y, "ets", model="ANN").forecast(5)
    deviation = (ahead.upper[95] - ahead.mean) / stats.norm.ppf(0.975)
    assert_allclose(ahead.variance, deviation**2)
    assert_allclose(ahead.shortfall(0.01) - ahead.mean, deviation * normal_shortfall(0.01), 1e-5)


@pytest.mark.parametrize("cumulative", [False, True])
def test_the_table_of_a_moving_variance_shows_it(cumulative):
    y = RETURNS.simulate(500, seed=1)
    ahead = RETURNS.forecast(y, 4, cumulative=cumulative, level=None)
    assert list(ahead.to_frame(shortfall=0.01)) == ["horizon", "mean", "variance", "shortfall_0.01"]
    assert_allclose(ahead.to_frame()["variance"], ahead.moments)
    ahead = ew.fit(y, "gaussian_variance").forecast(4, cumulative=cumulative, n_paths=100_000)
    assert_allclose(ahead.variance, ahead.paths.var(axis=0), rtol=0.02)
    assert "variance" not in ahead.to_frame(variance=False)
    counts = SALES.forecast([1, 2], 2)
    assert "variance" not in counts.to_frame()
    assert "variance" in counts.to_frame(variance=True)


def test_each_series_has_its_own_lead_time():
    dates = pd.date_range("2024-01-01", periods=50, name="date")
    y = pd.DataFrame(SALES.simulate(50, 3, seed=0), dates, list("abc"))
    demand, leads = SALES.forecast(y, 7, cumulative=True), {"c": 7, "a": 2, "b": 1, "old": 99}
    orders = demand.at(pd.Series(leads))
    for name in "abc":
        alone = SALES.forecast(y[name], leads[name], cumulative=True)
        assert orders.quantile(0.95)[name] == alone.quantile(0.95).iloc[-1]
        assert orders.mean[name] == alone.mean.iloc[-1]
    table = orders.to_frame(quantile=0.95)
    assert list(table["date"]) == [dates[-1] + pd.Timedelta(days=leads[name]) for name in "abc"]
    assert list(table["horizon"]) == [2, 1, 7]
    assert_array_equal(table["quantile_0.95"], orders.quantile(0.95))
    assert_array_equal(orders.paths[:, 0], demand.paths[:, 1, 0])
    long = pl.from_pandas(y.melt(ignore_index=False).reset_index())
    panel = ew.Panel.from_long(long, id="variable", time="date", value="value")
    found = SALES.forecast(panel, 7, cumulative=True).at(leads)
    assert_array_equal(found.to_frame()["upper_95"], orders.upper[95])
    plain = SALES.forecast(y.to_numpy(), 7, cumulative=True)
    assert_array_equal(plain.at([2, 1, 7]).mean, orders.mean)
    for bad, message in ({"a": 1}, "no finite value for series 'b'"), (8, "1 to the horizon of 7"):
        with pytest.raises(ValueError, match=message):
            demand.at(bad)


@pytest.mark.parametrize("level", [(80, 95), ()])
def test_a_table_takes_its_intervals_and_quantiles_from_one_simulation(level, monkeypatch):
    fit = ew.fit(np.random.default_rng(0).poisson([0.01, 4], (300, 2)), "poisson")
    apart, ahead = (fit.forecast(5, cumulative=True, level=level) for _ in range(2))
    draw, calls = ahead.source.draw, []
    monkeypatch.setattr(ahead.source, "draw", lambda *given: calls.append(1) or draw(*given))
    table = ahead.to_frame(quantile=[0.1, 0.9])
    assert len(calls) == 1
    expected = {f"quantile_{q}": apart.quantile(q) for q in (0.1, 0.9)}
    expected |= {f"upper_{each}": apart.upper[each] for each in level}
    for name, values in expected.items():
        np.testing.assert_array_equal(table[name], values.T.ravel())


def test_the_density_of_a_mixture_of_paths_may_be_tiny_or_zero():
    logs = np.array([[-1, -2], [-2000, -2001], [-np.inf, 0], [-np.inf, -np.inf], [np.nan, 0]])
    with np.errstate(divide="ignore"):
        assert_allclose(log_mean_exp(logs)[:, 0], special.logsumexp(logs, axis=1) - np.log(2))
