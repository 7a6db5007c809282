"""`ew.fit(y)` with no family: what it chooses, and how it does on awkward and on real panels."""

import numpy as np
import pandas as pd
import pytest

import ewfast as ew

from .test_pooled import counts, dated


@pytest.mark.parametrize("n_series", [1, 40])
def test_it_finds_a_season_only_where_there_is_one(n_series, rng):
    anchor, days = np.full(n_series, 4.0), np.arange(800)[:, None]
    week, year = (0.5 * np.sin(2 * np.pi * days / period) for period in (7, 365.25))
    for effect, periods in (0.0, []), (week, [7]), (week + 2 * year, [7, 365]):
        fit = ew.fit(dated(counts(rng, 800, anchor, effect, data_weight=0.4)))
        assert [round(period) for period in fit.periods] == periods
        assert ("no season over the year" in str(fit.summary())) == (365 not in periods)


def test_a_day_on_which_all_are_closed(rng):
    y = dated(rng.poisson(8.0, (140, 30)))
    y[y.index.day_of_week == 6] = 0
    ahead = ew.fit(y).forecast(7)
    assert (ahead.mean.iloc[6] < 0.05).all()
    np.testing.assert_allclose(ahead.mean[:6].mean(), 8, rtol=0.15)


def test_a_trend_or_real_values_call_for_ets(rng):
    rising = dated(rng.poisson(20 + 8.0 * np.arange(48)[:, None], (48, 8)), "MS")
    fit = ew.fit(rising)
    assert "took ETS, which has a trend" in str(fit.summary())
    np.testing.assert_allclose(fit.forecast(12).mean.iloc[-1], 20 + 8 * 59, rtol=0.08)
    real = rising / 7
    pd.testing.assert_frame_equal(
        ew.fit(real).forecast(3).mean, ew.ets.fit(real, 12, "combine").forecast(3).mean
    )


def test_a_few_filled_in_values_leave_counts_as_counts(rng):
    y = rng.poisson(2.0, (60, 5)).astype(float)
    y[[3, 40], 1] = 1.5
    assert "The values are counts" in ew.fit(y).summary().footer
    y[:, 2] = rng.random(60)
    assert "not all counts" in ew.fit(y).summary().footer


def test_returns_get_a_variance_that_moves(rng):
    noise = rng.normal(size=(400, 4))
    fit = ew.fit(noise * np.repeat([1, 4, 1, 8], 100)[:, None])
    assert "took gaussian_variance" in fit.summary().footer
    np.testing.assert_allclose(fit.forecast().upper[95], 1.96 * 8, rtol=0.45)
    assert "took ETS" in ew.fit(noise).summary().footer
    with_price = np.c_[noise * np.repeat([1, 4, 1, 8], 100)[:, None], 50 + noise[:, 0].cumsum()]
    assert list(ew.fit(with_price).kind) == ["gaussian_variance"] * 4 + ["ets"]


def test_every_choice_can_be_overridden(rng):
    y = dated(rng.poisson(3 + 2 * np.sin(2 * np.pi * np.arange(70) / 7)[:, None], (70, 5)))
    assert ew.fit(y).periods == (7,) and ew.fit(y, period=1).periods == ()
    assert ew.fit(y, period=5).periods == (5,)
    assert ew.fit(y, pool="all").params["discount"].nunique() == 1
    assert (ew.fit(y, discount=0.5).params["discount"] == 0.5).all()
    assert (ew.fit(y, model="ANN").model == "ANN").all()


def test_a_run_of_zeros_and_a_spike_are_not_the_level(rng):
    y = rng.poisson(6.0, (300, 40)).astype(float)
    for k, start in enumerate(rng.integers(20, 250, 40)):
        y[start : start + 15, k], y[start + 30, k] = 0, 150
    fit = ew.fit(y)
    stopped = fit.update(np.zeros((6, 40)))
    assert (stopped.forecast().quantile(0.5) == 0).all()
    back, spiked = stopped.update(np.full((1, 40), 6)), fit.update(np.full((1, 40), 150))
    for later in back, spiked:
        np.testing.assert_allclose(later.forecast().quantile(0.5), 6, atol=1.1)


@pytest.mark.parametrize("family", [None, "poisson", "negative_binomial"])
def test_a_history_of_zeros_is_not_certain_and_it_learns(family):
    fit = ew.fit(np.zeros(50), family, pool="partial")
    assert fit.forecast().upper[95] > 0
    assert 10 < fit.update(np.full(5, 40)).forecast().mean < 50


@pytest.mark.parametrize("y", [[3], [0, 0], [5] * 9, [1, np.nan, 2, 0], [10**9, 10**9 + 5] * 9])
def test_one_short_series_gets_a_sensible_forecast(y):
    ahead = ew.fit(y).forecast(4)
    assert (ahead.lower[95] <= np.nanmean(y) + 1).all() and (ahead.upper[95] >= np.nanmin(y)).all()
    np.testing.assert_allclose(ahead.mean, np.nanmean(y), rtol=0.5, atol=0.5)


@pytest.mark.parametrize("mean", [1e6, 1e9])
def test_huge_counts_keep_their_precision(mean, rng):
    ahead = ew.fit(rng.poisson(mean, (100, 3)), "counts").forecast()
    np.testing.assert_allclose(ahead.upper[95] - ahead.lower[95], 3.92 * mean**0.5, rtol=0.35)


@pytest.mark.parametrize("seed", range(4))
def test_tiny_and_huge_series_share_a_panel(seed):
    rates = np.array([0.01, 0.1, 1, 3, 1e3, 1e6])
    ahead = ew.fit(np.random.default_rng(seed).poisson(rates, (200, 6))).forecast(3)
    np.testing.assert_allclose(ahead.mean[-1], rates, rtol=0.2, atol=0.05)
    assert (ahead.lower[95][-1, 4:] > 0.9 * rates[4:]).all()


def test_a_smooth_rising_series_among_sparse_ones_keeps_its_level(rng):
    y = np.c_[rng.poisson(1, (400, 9)), rng.poisson(1000 + 20 * np.arange(400))]
    ahead = ew.fit(y, "counts").forecast()
    assert 8000 < ahead.lower[95][0, -1] < 9000 < ahead.upper[95][0, -1] < 10_000


@pytest.mark.parametrize(
    "trend",
    [
        lambda t: 10 + t,
        lambda t: 400 - 2.0 * t,
        lambda t: (20 + 4 * t) * (1 + 0.3 * (t % 7 > 4)),
        lambda t: 30 + 6 * (t - 50).clip(0),
    ],
)
def test_a_trend_among_sparse_series_goes_on(trend, rng):
    t = np.arange(140)
    y = dated(np.c_[rng.poisson(trend(t)), rng.poisson(0.5, (140, 9))])
    fit = ew.fit(y[:112])
    assert list(fit.kind) == ["ets"] + ["counts"] * 9
    np.testing.assert_allclose(fit.forecast(28).mean["s0"][-7:], trend(t[-7:]), rtol=0.15)


def test_a_jump_or_a_wandering_level_is_no_trend(rng):
    rates = np.exp(rng.normal(0, 0.05, (200, 30)).cumsum(axis=0))
    rates[100:, :10] *= 8
    assert isinstance(ew.fit(rng.poisson(rates)), ew.PooledFit)


def test_a_returned_item_counts_as_missing(rng):
    y = rng.poisson(0.7, (60, 8)).astype(float)
    returned, missing = y.copy(), y.copy()
    returned[[20, 58], [1, 2]], missing[[20, 58], [1, 2]] = -1, np.nan
    fit = ew.fit(returned[:55])
    assert "A few values are negative" in fit.summary().footer
    expected = ew.fit(missing[:55]).update(missing[55:]).forecast(2).mean
    np.testing.assert_array_equal(fit.update(returned[55:]).forecast(2).mean, expected)
    with pytest.raises(ValueError, match=r"y is -1\.0 at series 2"):
        ew.fit(y[:55]).update(returned[55:])
    returned[:, 3] -= 1
    assert list(ew.fit(returned).kind) == ["counts"] * 3 + ["ets"] + ["counts"] * 4


def test_values_of_0_or_1_get_a_law_on_those(rng):
    chances = np.outer(np.where(np.arange(287) % 7 > 4, 0.2, 1), [0.97, 0.9, 0.6, 0.3])
    ahead = ew.fit(dated(rng.random(chances.shape) < chances)).forecast(7)
    assert set(np.unique(ahead.paths)) == {0, 1} and ahead.upper[95].max(axis=None) == 1
    assert abs(ahead.mean - chances[:7]).mean(axis=None) < 0.06


def test_sparse_counts_that_have_not_passed_1_still_may(rng):
    y = rng.poisson(np.linspace(0.02, 0.5, 30), (60, 30))
    assert (y.max(axis=0) == 1).sum() > 5
    assert (ew.fit(y).update(np.full((1, 30), 3)).forecast().mean > 0).all()


def test_steady_counts_get_intervals_as_narrow_as_they_are(rng):
    y = rng.binomial(20, 0.8, (160, 10))
    ahead = ew.fit(y[:130]).forecast(30)
    lower, upper = ahead.lower[95], ahead.upper[95]
    np.testing.assert_allclose((upper - lower).mean(), 3.92 * 3.2**0.5, rtol=0.15)
    assert 0.9 < ((lower <= y[130:]) & (y[130:] <= upper)).mean() < 0.99


def test_one_wild_value_in_an_update_is_soon_forgotten(rng):
    later = ew.fit(rng.poisson(3, (200, 3))).update([[10**6, 3, 3], [3, 3, 3], [3, 3, 3]])
    assert later.forecast().mean[0, 0] < 8


def test_no_data_give_no_forecast():
    assert np.isnan(ew.fit(np.full((9, 2), np.nan)).forecast(2).upper[95]).all()
    assert ew.fit(np.zeros((9, 0))).forecast(2).mean.shape == (2, 0)


def test_new_and_empty_series_start_from_the_panel(rng):
    y = dated(rng.poisson(rng.gamma(8, 0.5, 60), (60, 60)).astype(float))
    y["s0"] = np.nan
    fit = ew.fit(y)
    assert fit.status["s0"] == "empty" and abs(fit.forecast().mean["s0"].item() - 4) < 0.6
    night = pd.DataFrame({"new": [0.0]}, y.index[-1:] + y.index.freq)
    assert 1.5 < fit.update(night).forecast().mean["new"].item() < 4.5


def test_containers_agree(rng):
    y = dated(rng.poisson(3 + 2 * np.sin(2 * np.pi * np.arange(60) / 7)[:, None], (60, 6)))
    y = y.rename_axis(index="day", columns="item")
    long = ew.Panel.from_long(
        y.stack().reset_index(name="sold"), id="item", time="day", value="sold"
    )
    expected = ew.fit(y).forecast(7).to_frame()
    for other in long, y.stack().to_xarray():
        found = ew.fit(other).forecast(7).to_frame()
        np.testing.assert_allclose(found[["mean", "upper_95"]], expected[["mean", "upper_95"]])


@pytest.mark.parametrize("name, target", [("hospital", 0.0505), ("carparts", 0.890)])
def test_real_panels(name, target, real_data):
    y, chances = dated(real_data(name), "MS"), np.arange(1, 10)[:, None, None] / 10
    errors = y[-12:].to_numpy() - np.array(ew.fit(y[:-12]).forecast(12).quantile(chances.ravel()))
    loss = 2 * np.nanmean(np.maximum(chances * errors, (chances - 1) * errors))
    assert loss / np.nanmean(y[-12:]) < target


def test_a_flag_that_is_seldom_on_but_stays_on_is_binary(rng):
    """Scattered, the same ones could well be sparse counts."""
    flag = np.repeat([0.0, 1, 0, 1], [150, 14, 120, 16])
    fit = ew.fit(np.column_stack([flag, rng.permutation(flag), rng.poisson(3, 300)]))
    assert list(fit.kind) == ["bernoulli", "counts", "counts"]
    assert (fit.forecast(3).upper[95][:, 0] == 1).all()


def test_the_summary_names_a_series_whose_forecast_is_all_borrowed(rng):
    y = pd.DataFrame({"tea": rng.poisson(3, 50), "lost": np.nan, "jam": rng.poisson(2, 50)})
    assert "Series 'lost'. There are no values" in ew.fit(y).summary().footer
    assert "no values" not in ew.fit(y.fillna(2)).summary().footer
