import numpy as np
import pandas as pd
import pytest
from scipy import stats

import ewfast as ew

from .cases import BY_NAME

close = np.testing.assert_allclose
equal = np.testing.assert_array_equal
MODEL = ew.Model("poisson", discount=0.7, data_weight=0.85, anchor=3.0)


def test_each_origin_is_a_fit_and_a_forecast_on_earlier_data_only(rng):
    exposure = rng.uniform(1, 2, (60, 5))
    y = MODEL.simulate(60, 5, seed=0, exposure=exposure)
    y[41, 2] = np.nan
    result = ew.backtest(y, "poisson", origins=[40, -2], horizon=4, pool="all", exposure=exposure)
    fit = ew.fit(y[:40], "poisson", pool="all", exposure=exposure[:40])
    forecast = fit.forecast(4, future_exposure=exposure[40:44])
    equal(result.mean[0], forecast.mean)
    equal(result.upper[95][0], forecast.upper[95])
    equal(result.error[0], y[40:44] - forecast.mean)
    close(result.rmse, np.sqrt(np.nanmean(result.error**2)))
    assert np.isnan(result.log_score[0, 1, 2]) and np.isnan(result.mean[1, 2:]).all()
    assert list(result.summary()["n"]) == [10, 9, 5, 5]

    y[40:] += 7
    later = ew.backtest(y, "poisson", origins=[40], horizon=4, pool="all", exposure=exposure)
    equal(later.mean[0], result.mean[0])


def test_the_log_score_is_the_density_of_the_forecast_at_each_horizon():
    y = MODEL.simulate(32, seed=1)
    fixed = {"discount": 0.7, "data_weight": 0.85, "anchor": 3.0}
    result = ew.backtest(y, "poisson", origins=[30], horizon=2, n_paths=100_000, **fixed)
    first = stats.poisson(result.mean[0, 0])
    second = MODEL.predict(np.array([[*y[:30], k, 0] for k in range(40)]), axis=1).mean[:, -1]
    mixture = first.pmf(range(40)) @ stats.poisson.pmf(y[31], second)
    close(result.log_score[0, 0], first.logpmf(y[30]))
    close(result.log_score[0, 1], np.log(mixture), atol=0.01)


def test_a_lone_step_has_the_log_score_of_a_longer_forecasts_first():
    y = np.random.default_rng(0).poisson(5, (33, 3)).astype(float)
    y[28:30, 1] = np.nan  # only this series needs paths
    one, two = (ew.backtest(y, "poisson", origins=[30], horizon=h).log_score for h in (1, 2))
    assert np.isfinite(one).all()
    close(one[0, 0], two[0, 0])


@pytest.mark.parametrize("name", ["von_mises", "dirichlet", "categorical", "multinomial"])
def test_angles_parts_and_labels_are_compared_on_the_right_scale(name):
    case = BY_NAME[name]
    y = case.model().simulate(52, 400, seed=2, **case.draw_sizes)
    y = {"von_mises": y % (2 * np.pi), "dirichlet": 100 * y}.get(name, y)
    result = ew.backtest(y, case.family, origins=[50], horizon=2, pool="all", n_paths=400)
    close(result.error.mean(axis=(0, 1, 2)) / result.error.std(), 0, atol=0.15)
    assert result.coverage[95] > 0.92
    close(result.log_score[0, 0], result.fits[0].score(y[:51], start=50).total)


def test_frames_and_panels_give_dated_tables():
    y = MODEL.simulate(30, 2, seed=3)
    wide = pd.DataFrame(y, pd.date_range("2025-01-01", periods=30, name="ds"), ["a", "b"])
    long = (
        wide.reset_index()
        .melt("ds", var_name="id", value_name="y")
        .query("y > 0 or ds < '2025-01-02'")
    )
    panel = ew.Panel.from_long(long, id="id", time="ds", value="y", absent="zero")
    options = {"origins": [20, 28], "horizon": 3, "pool": "all"}
    table = ew.backtest(wide, "poisson", **options).to_frame()
    assert list(table["ds"].dt.day[::2]) == [21, 22, 23, 29, 30]
    equal(table["actual"], y[[20, 21, 22, 28, 29]].ravel())
    close(ew.backtest(panel, "poisson", **options).to_frame()["mean"], table["mean"])


def test_ets(rng):
    y = 50 + rng.normal(size=(60, 3)).cumsum(axis=0)
    result = ew.backtest(y, "ets", origins=[55], horizon=3, model="ANN")
    forecast = ew.ets.fit(y[:55], model="ANN").forecast(3)
    scale = (forecast.upper[95] - forecast.mean) / stats.norm.ppf(0.975)
    close(result.log_score[0], stats.norm.logpdf(y[55:58], forecast.mean, scale))


@pytest.mark.parametrize("origins", [[], 0, 10, -10])
def test_origins_must_leave_data_on_both_sides(origins):
    with pytest.raises(ValueError, match="origins"):
        ew.backtest(np.ones(10), "poisson", origins=origins)


def test_values_after_the_origin_are_checked_too():
    with pytest.raises(ValueError, match="position 4"):
        ew.backtest([1, 2, 1, 3, -1], "poisson", origins=[4])


@pytest.mark.parametrize("name", ["exposure", "weights"])
def test_a_step_of_size_zero_is_not_judged(name, rng):
    sizes = 1.0 * (np.arange(40) != 30)
    result = ew.backtest(
        rng.poisson(3 * sizes), "poisson", origins=[30], horizon=2, **{name: sizes}
    )
    for judged in result.error, result.log_score, result.covered[95]:
        assert np.isnan(judged).tolist() == [[True, False]]


def test_padded_times_change_no_forecast(rng):
    y, times = rng.poisson(3, (40, 2)) * 1.0, rng.uniform(1, 2, (40, 2)).cumsum(axis=0)
    whole = ew.backtest(y, "poisson", origins=[36], horizon=4, times=times)
    y[38:, 1] = times[38:, 1] = np.nan
    padded = ew.backtest(y, "poisson", origins=[36], horizon=4, times=times)
    np.testing.assert_allclose(padded.error, whole.error + 0 * y[36:])


def test_an_infinite_component_is_shown_as_the_bad_value(rng):
    y = rng.normal(size=(30, 2))
    y[-1, 1] = np.inf
    with pytest.raises(ValueError, match="position 29") as caught:
        ew.backtest(y, "multivariate_gaussian")
    assert "inf" in str(caught.value).partition("finite")[0]
