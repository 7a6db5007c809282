"""Origins, windows, rivals and scores, against sums written out by hand."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr
from scipy import stats

import ewfast as ew

close = np.testing.assert_allclose
equal = np.testing.assert_array_equal
DAYS = pd.date_range("2025-01-06", periods=70, name="ds")
RULES = ["naive", "seasonal_naive", "moving_mean"]
QUICK = {"n_paths": 200, "horizon": 7}


@pytest.fixture
def sales(rng):
    """With a weekly pattern, a gap, a launch after the first origins and a delisting."""
    weekly = np.resize([1, 1, 1, 1, 2, 4, 3], len(DAYS))[:, None]
    wide = pd.DataFrame(rng.poisson(weekly * [1, 3, 9, 2, 5]) * 1.0, DAYS, list("abcde"))
    wide.iloc[[20, 58], 1] = wide.iloc[:52, 3] = wide.iloc[60:, 4] = np.nan
    return wide.rename_axis(columns="unique_id")


def long_of(wide, library=pd):
    table = wide.stack().dropna().rename("y").reset_index()
    return ew.Panel.from_long(pl.from_pandas(table) if library is pl else table, absent="missing")


def test_a_count_positions_and_dates_name_the_same_origins(sales):
    def origins(y=sales, **options):
        return ew.backtest(y, "poisson", **QUICK, **options).origins

    assert origins(origins=3) == origins(origins=[49, -14, 63]) == [49, 56, 63]
    assert origins(origins=["2025-02-24", "2025-03-03"]) == origins(origins=DAYS[[49, 56]])
    assert origins(origins=DAYS[49]) == origins(sales.to_period(), origins="2025-02-24") == [49]
    assert origins(origins=3, step=2) == [59, 61, 63]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"origins": 10}, "take the last 70 steps"),
        ({"origins": ["2025-01-06"]}, "both sides"),
        ({"origins": ["2026-01-01"]}, "both sides"),
        ({"origins": [30], "step": 2}, "one by one"),
        ({"window": 0}, "window"),
        ({"quantile": [0, 0.5]}, "quantile"),
        ({"rivals": {"ewfast": "naive"}}, "another"),
        ({"rivals": {"a": {"family": "naive", "period": 7}}}, "no meaning for naive"),
        ({"rivals": ["von_mises"]}, "angles"),
        ({"rivals": ["snaive"]}, "seasonal_naive"),
    ],
)
def test_bad_requests_name_their_cause(sales, options, message):
    with pytest.raises(ValueError, match=message):
        ew.backtest(sales, "poisson", **QUICK, **options)


def test_undated_data_need_positions_and_a_period(sales):
    with pytest.raises(ValueError, match="no dates"):
        ew.backtest(sales.to_numpy(), "poisson", origins=["2025-02-24"])
    with pytest.raises(ValueError, match="needs a period"):
        ew.backtest(sales.to_numpy(), "poisson", rivals="seasonal_naive")


@pytest.mark.parametrize("form", [pd.DataFrame, long_of, xr.DataArray])
def test_a_rolling_window_is_a_fit_of_those_steps(sales, form):
    exposure = np.linspace(1, 2, 70)
    given = pd.Series(exposure, DAYS)
    result = ew.backtest(form(sales), "poisson", origins=[56], window=21, exposure=given, **QUICK)
    fit = ew.fit(sales.to_numpy()[35:56], "poisson", exposure=exposure[35:56])
    expected = sales[56:63] - fit.forecast(7, future_exposure=exposure[56:63]).mean
    close(result.error[0], expected, atol=1e-5)


@pytest.mark.parametrize("form", [pd.DataFrame, long_of])
@pytest.mark.parametrize("cumulative", [False, True])
def test_nothing_from_an_origin_on_reaches_any_forecast(sales, form, cumulative):
    rivals = dict(zip(RULES, RULES, strict=True)) | {"ets": "ets", "auto": "auto"}
    options = {"origins": [49], "rivals": rivals, "cumulative": cumulative, "pool": "all", **QUICK}
    other = sales.copy()
    other.iloc[49:] = 3 * other.iloc[49:] + 1
    first, second = (ew.backtest(form(y), "poisson", **options) for y in (sales, other))
    for name in first.models:
        equal(first[name].mean, second[name].mean)
        equal(first[name].upper[95], second[name].upper[95])
        equal(first[name].quantiles[0.3], second[name].quantiles[0.3])
    one, two = (
        np.nanmean(abs(x.error[..., 0]) / np.arange(1, 8) ** cumulative) for x in (first, second)
    )
    close(first.summary("series")["mase"][0] / one, second.summary("series")["mase"][0] / two)


def test_the_scores_are_their_definitions(sales):
    result = ew.backtest(sales, "poisson", origins=2, rivals=RULES, scale_lag=7, **QUICK)
    table, chances = result.to_frame().dropna(subset="error"), np.arange(1, 10) / 10
    errors = table[["actual"]].to_numpy() - table.filter(like="quantile_").to_numpy()
    table["pinball"] = np.where(errors > 0, chances * errors, (chances - 1) * errors).mean(axis=1)
    changes = {at: sales[:at].diff(7) for at in result.origins}
    own = [changes[at][key] for at, key in zip(table["origin"], table["unique_id"], strict=True)]
    table["scaled"] = table["error"].abs() / [x.abs().mean() for x in own]
    table["squared"] = table["error"] ** 2 / [(x**2).mean() for x in own]
    table["hit"] = table["actual"] <= table["quantile_0.7"]
    table["in"] = table["actual"].between(table["lower_80"], table["upper_80"])
    for by in "model", "horizon", "series", "origin":
        keys = list(dict.fromkeys(["model", by.replace("series", "unique_id")]))
        found, groups = result.to_frame(by).set_index(keys).query("n > 0"), table.groupby(keys)
        series = table.groupby(list(dict.fromkeys([*keys, "unique_id"])))
        expected = {
            "n": groups.size(),
            "quantile_loss": 2 * groups["pinball"].mean() / groups["actual"].mean(),
            "mase": series["scaled"].mean().groupby(keys).mean(),
            "rmsse": (series["squared"].mean() ** 0.5).groupby(keys).mean(),
            "hit_0.7": groups["hit"].mean(),
            "coverage_80": groups["in"].mean(),
        }
        for name, column in expected.items():
            close(found[name], column[found.index], err_msg=f"{name} by {by}")
            close(result.summary(by)[name][result.summary(by)["n"] > 0], found[name])
    assert result["naive"].mase == result.summary()["mase"][1]


def test_rivals_are_judged_on_the_same_values(sales):
    """A pooled fit has a forecast for the series that is yet to start, and a rule has none."""
    options = {"origins": [49], "pool": "all", **QUICK}
    alone, both = (ew.backtest(sales, "poisson", rivals=x, **options) for x in (None, "naive"))
    assert list(alone.summary("model")["n"]) == [32] and list(both.summary()["n"]) == [28, 28]
    assert "no forecast of them: 4." in str(both.summary())
    close(both.rmse, np.sqrt(np.mean(alone.error[..., [0, 1, 2, 4]] ** 2)))


@pytest.mark.parametrize("library", [pd, pl])
def test_a_ragged_table_scores_as_its_pivot(sales, library):
    options = {"origins": 3, "window": 30, "rivals": RULES, **QUICK}
    found, wide = (ew.backtest(y, "poisson", **options) for y in (long_of(sales, library), sales))
    by = ["series", "horizon"]
    for name, column in wide.summary(by).columns.items():
        (equal if column.dtype.kind in "OU" else close)(found.summary(by)[name], column)
    assert type(found.to_frame("origin")) is library.DataFrame


def test_the_rules_are_the_textbooks(rng):
    y = rng.normal(size=40).cumsum()
    rivals = {
        "naive": "naive",
        "seasonal": {"family": "seasonal_naive", "period": 4},
        "mean": {"family": "moving_mean", "window": 6},
    }
    result = ew.backtest(y, "gaussian_mean", origins=[30], horizon=10, rivals=rivals)
    steps, past = np.arange(10), y[:30]
    laws = {
        "naive": (past[-1], np.mean(np.diff(past) ** 2) * (steps + 1)),
        "seasonal": (past[26 + steps % 4], np.mean((past[4:] - past[:-4]) ** 2) * (steps // 4 + 1)),
        "mean": (past[-6:].mean(), past[-6:].var(ddof=1) * 7 / 6),
    }
    for name, (mean, variance) in laws.items():
        close(result[name].mean[0], mean)
        close(result[name].upper[95][0], stats.norm.ppf(0.975, mean, np.sqrt(variance)))


@pytest.mark.parametrize("cumulative", [False, True])
def test_each_rule_is_calibrated_on_its_own_process(rng, cumulative):
    noise = rng.normal(size=(130, 3000))
    walks = noise.reshape(26, 5, -1).cumsum(axis=0).reshape(130, -1)
    for name, y in zip(RULES, (noise.cumsum(axis=0), walks, noise), strict=True):
        y = y.copy()
        y[116:119] = y[119, :1500] = np.nan
        rival = {"family": name} | {
            "seasonal_naive": {"period": 5},
            "moving_mean": {"window": 90},
        }.get(name, {})
        options = {"origins": [120], "horizon": 10, "cumulative": cumulative, "n_paths": 30}
        fixed = {"discount": 0.9, "data_weight": 1.0}
        result = ew.backtest(y, "gaussian_mean", rivals={"rule": rival}, **options, **fixed)
        close(result["rule"].summary()["coverage_80"], 0.8, atol=0.03, err_msg=name)


def test_a_seasonal_rule_follows_the_calendar():
    y = pd.Series(DAYS.day_of_week * 10.0, DAYS)
    for kept in y.drop(DAYS[[50, 55, 58]]), y[DAYS.day_of_week < 5]:
        for rival in "seasonal_naive", {"family": "seasonal_naive", "period": 7}:
            result = ew.backtest(kept, "poisson", origins=[DAYS[56]], rivals={"r": rival}, **QUICK)
            assert result["r"].mae == 0


def test_totals_are_compared_with_totals(sales):
    result = ew.backtest(sales, "poisson", origins=[56], cumulative=True, **QUICK)
    equal(result.actual[0], sales[56:63].cumsum(skipna=False))
    ahead = ew.fit(sales[:56], "poisson").forecast(7, cumulative=True, n_paths=200)
    equal(result.quantiles[0.9][0], ahead.quantile(0.9))
    assert np.isnan(result.log_score).all()


@pytest.mark.parametrize("form", [pd.DataFrame, long_of])
def test_a_function_is_a_rival(sales, form):
    def refit(history, horizon):
        return ew.fit(history, "poisson").forecast(horizon, n_paths=200)

    levels = pd.Series([5.0, 4, 3, 2, 1], list("edcba"))
    rivals = {
        "same": refit,
        "point": lambda history, horizon: levels,
        "own": lambda history, horizon: {"mean": levels, 0.1: 0, 0.5: levels, 0.9: 9},
    }
    options = {"origins": [56], "quantile": 0.5, "rivals": rivals, **QUICK}
    result = ew.backtest(form(sales), "poisson", **options)
    close(result["same"].quantile_loss, result.quantile_loss)
    assert result["same"].coverage == result.coverage
    equal(result["point"].mean[0, 3], [1, 2, 3, 4, 5])
    close(result["point"].quantile_loss, result["point"].mae / np.nanmean(result.actual))
    assert result["own"].coverage[80] == np.mean(sales[56:63].stack().dropna() <= 9)
    assert np.isnan([result["point"].coverage[80], result["own"].coverage[95]]).all()


def test_plots_show_each_model(sales):
    result = ew.backtest(sales, "poisson", origins=2, rivals={"$naive$": "naive"}, **QUICK)
    scores, hits = result.plot(score="mase").axes
    close(scores.lines[1].get_ydata(), result["$naive$"].summary()["mase"])
    close(hits.lines[0].get_ydata(), list(result.hit_rate.values()))
    assert scores.get_ylabel() == "MASE" and hits.get_legend().texts[1].get_text() == "$naive$"
    (chart,) = result.plot("c").axes
    equal(chart.lines[0].get_ydata(), sales["c"][56:])
    plt.close("all")


@pytest.mark.parametrize("form", ["array", "frames", "long", "polars"])
def test_covariates_are_cut_at_the_origin_and_planned_after_it(sales, form, rng):
    price = pd.DataFrame(rng.uniform(1, 2, sales.shape), DAYS, sales.columns).where(sales.notna())
    event = pd.Series("", DAYS, name="event")
    event.iloc[[25, 40, 57]], event.iloc[59] = "fair", "never before"
    y, options = sales - 5 * price + 20, {"model": "ANN", "level_gain": 0.1}
    table = price.stack().dropna().rename("price").reset_index().join(event, on="ds")
    by_cell = np.stack([price, np.tile(event.to_numpy(object)[:, None], 5)], axis=-1)
    given, x = {
        "array": (y.to_numpy(), by_cell),
        "frames": (y, {"price": price, "event": event}),
        "long": (long_of(y), table[::-1]),
        "polars": (long_of(y, pl), pl.from_pandas(table)),
    }[form]
    result = ew.backtest(given, "ets", origins=[56], window=40, x=x, **options, **QUICK)
    fit = ew.fit(y[16:56], "ets", x={"price": price[16:56], "event": event[16:56]}, **options)
    planned = {"price": price[56:63].fillna(1), "event": event[56:63].replace("never before", "")}
    close(result.error[0], y[56:63] - fit.forecast(7, x=planned).mean, atol=1e-6)

    late = ew.backtest(given, "ets", origins=[63], x=x, **options, **QUICK)  # "e" has ended
    assert list(late.summary("series")["n"]) == [7, 7, 7, 7, 0]

    price.iloc[57, 2] = np.nan
    with pytest.raises(ValueError, match=r"price.*'c'.*2025-03-04"):
        ew.backtest(y, "ets", origins=[56], x={"price": price}, **options, **QUICK)
