"""The model as a process: simulated paths and forecasts."""

import tracemalloc

import numpy as np
import pytest
from scipy import stats

import ewfast as ew

close = np.testing.assert_allclose
equal = np.testing.assert_array_equal
MODEL = ew.Model("poisson", discount=0.8, data_weight=0.7, anchor=3.0)


def draws(family, params, **options):
    model = ew.Model(family, discount=0.5, data_weight=0, anchor=params)
    return model.simulate(100, 1000, seed=11, **options).ravel()


def assert_counts_follow(y, law, rng):
    values, index = np.unique(y, return_inverse=True)
    uniform = law.cdf(values)[index] - rng.random(len(y)) * law.pmf(values)[index]
    assert stats.kstest(uniform, "uniform").pvalue > 1e-3


@pytest.mark.parametrize(
    "family, params, trials, law",
    [
        *(
            ("poisson", {"rate": m}, None, stats.poisson(m))
            for m in (0.02, 13.9, 14, 300, 1e7, 1e12)
        ),
        *(
            ("binomial", {"p": p}, n, stats.binom(n, p))
            for n, p in [(3, 0.9), (29, 0.5), (900, 0.97), (10**9, 0.3)]
        ),
        (ew.NegativeBinomial(0.05), {"mean": 2}, 3, stats.nbinom(0.15, 0.05 / 2.05)),
    ],
)
def test_count_samplers_in_every_regime(family, params, trials, law, rng):
    assert_counts_follow(draws(family, params, exposure=trials), law, rng)


@pytest.mark.parametrize("mean, r", [(0.05, 0.1), (3, 0.3), (3, 1e3), (25, 10), (40, 1), (1e6, 5)])
def test_a_fit_draws_overdispersed_counts_in_every_regime(mean, r, rng):
    y = rng.negative_binomial(r, r / (r + mean), 2000)
    ahead = ew.fit(y, "poisson").forecast(1, n_paths=100_000)
    p = min(ahead.mean[0] / ahead.variance[0], 1 - 1e-9)
    assert_counts_follow(ahead.paths[:, 0], stats.nbinom(ahead.mean[0] * p / (1 - p), p), rng)


@pytest.mark.parametrize(
    "family, params, law",
    [
        *(("gamma", {"shape": a, "rate": 2}, stats.gamma(a, scale=0.5)) for a in (0.02, 1, 1e6)),
        ("beta", {"a": 0.05, "b": 300}, stats.beta(0.05, 300)),
        *(
            ("von_mises", {"direction": 0, "concentration": k}, stats.vonmises(k))
            for k in (0.01, 0.6, 400)
        ),
    ],
)
def test_continuous_samplers_in_every_regime(family, params, law):
    assert stats.kstest(draws(family, params), law.cdf).pvalue > 1e-3


def test_draws_stay_inside_the_support():
    y = draws("beta", {"a": 1e-3, "b": 1e-3})
    assert y.min() == 2.0**-1022 and y.max() == np.nextafter(1, 0)


def test_paths_have_the_arma_autocorrelations():
    y = MODEL.simulate(1200, 2000, seed=0)[200:] - 3
    phi, theta = 0.8 / (1 - 0.7 * 0.2), -0.8
    first = (1 + phi * theta) * (phi + theta) / (1 + 2 * phi * theta + theta**2)
    for lag in (1, 2, 10):
        close((y[lag:] * y[:-lag]).mean() / (y * y).mean(), first * phi ** (lag - 1), atol=0.004)
    assert abs((y[:, 1:] * y[:, :-1]).mean() / y.var()) < 0.005
    close(MODEL.persistence, phi)


def test_series_i_depends_only_on_the_seed_and_i():
    state = np.random.get_state()[1].copy()
    ew.set_num_threads(1)
    y = MODEL.simulate(200, 1001, seed=5)
    ew.set_num_threads(2)
    equal(MODEL.simulate(200, 1001, seed=5), y)
    equal(MODEL.simulate(77, 3, seed=5), y[:77, :3])
    equal(MODEL.simulate(200, seed=5), y[:, 0])
    assert (MODEL.simulate(200, 3, seed=6) != y[:, :3]).any()
    assert (MODEL.simulate(200) != MODEL.simulate(200)).any()
    equal(np.random.get_state()[1], state)


def test_the_forecast_mean_feeds_the_predictor_its_own_expectation(rng):
    exposure, times = rng.uniform(1, 3, 26), rng.exponential(size=26).cumsum()
    y = list(rng.poisson(5 * exposure[:20]).astype(float))
    future = {"future_exposure": exposure[20:], "future_times": times[20:]}
    forecast = MODEL.forecast(y, 6, exposure=exposure[:20], times=times[:20], **future)
    for t in range(20, 26):
        known = {"exposure": exposure[: t + 1], "times": times[: t + 1]}
        y.append(exposure[t] * MODEL.predict([*y, np.nan], **known).mean[-1])
    close(forecast.mean, y[20:])
    close(forecast.paths.mean(axis=0), y[20:], rtol=0.05)
    assert forecast.upper[95][0] == stats.poisson.ppf(0.975, y[20])


def test_lead_time_totals_come_from_summed_paths(rng):
    y = rng.poisson([1, 40], (20, 2))
    single, total = MODEL.forecast(y, 6), MODEL.forecast(y, 6, cumulative=True, level=90)
    close(total.mean, single.mean.cumsum(axis=0))
    summed = np.quantile(single.paths.cumsum(axis=1), [0.05, 0.3], axis=0, method="inverted_cdf")
    equal(total.lower[90][1:], summed[0, 1:])
    equal(total.quantile(0.3)[1:], summed[1, 1:])
    assert abs(np.corrcoef(single.paths[:, -1].T)[0, 1]) < 0.08


def test_a_series_gets_the_same_forecast_alone_and_in_its_own_units(rng):
    y = rng.normal(size=(50, 30))
    anchor = rng.uniform(1, 2, 30)

    def upper(y, anchor, **options):
        model = ew.Model("gaussian_variance", discount=0.9, data_weight=0.8, anchor=anchor)
        return model.forecast(y, 12, **options).upper[95]

    equal(upper(y[:, 17], anchor[17]), upper(y, anchor)[:, 17])
    equal(upper(y.T, anchor, axis=1), upper(y, anchor).T)
    close(upper(10 * y, 100 * anchor), 10 * upper(y, anchor))
    close(upper(y, anchor, weights=1000), upper(y, anchor))


def test_a_share_forecast_has_the_mean_of_its_paths():
    model = ew.Model("beta", discount=0.6, data_weight=0.9, anchor={"a": 1, "b": 3})
    forecast = model.forecast([0.2, 0.5, 0.1], 10)
    close(forecast.mean[1:], forecast.paths.mean(axis=0)[1:])


def test_memory_does_not_grow_with_paths_times_series():
    ew.set_num_threads(2)
    y = np.ones((5, 500))
    _ = MODEL.forecast(y[:, :1], 12).lower
    tracemalloc.start()
    _ = MODEL.forecast(y, 12).lower
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 12 * 500 * 2000 / 6


@pytest.mark.parametrize(
    "options, message",
    [
        ({"horizon": 0}, "horizon"),
        ({"level": 0.95}, "percentage"),
        ({"exposure": 2}, "needs future_exposure"),
        ({"exposure": 2, "future_exposure": -1}, "future_exposure must be"),
        ({"times": [0, 1]}, "needs future_times"),
        ({"times": [0, 1], "future_times": [0.5]}, "future_times"),
        ({"future_times": [3]}, "future_times"),
    ],
)
def test_bad_forecasts(options, message):
    with pytest.raises(ValueError, match=message):
        MODEL.forecast([1, 2], **options)


def test_bad_simulations():
    with pytest.raises(ValueError, match="anchor"):
        ew.Model("poisson", discount=0.5).simulate(5)
    with pytest.raises(ValueError, match="whole number of trials"):
        draws("binomial", {"p": 0.5}, exposure=2.5)


def test_a_share_in_a_product_has_the_mean_of_its_paths():
    family = ew.Product(count="poisson", share="beta")
    anchor = {"count": 3, "share": {"a": 1, "b": 5}}
    model = ew.Model(family, discount=0.5, data_weight=0.9, anchor=anchor)
    forecast = model.forecast([[1, 0.2], [4, 0.6]], 5, n_paths=50)
    np.testing.assert_allclose(forecast.mean[:, 0], forecast.moments[:, 0])
    np.testing.assert_allclose(forecast.mean[1:, 1], forecast.paths.mean(axis=0)[1:, 1])
