"""Forecasts of sums of series."""

import pickle
import tracemalloc

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import ewfast as ew
from ewfast.cli import main
from ewfast.results.recent import WINDOW

NAMES = list("fedcba")
STORES = dict(zip(NAMES, "xxyyyz", strict=True))
DATES = pd.date_range("2024-01-01", periods=300, name="date")


def counts(seed=0):
    """With a shock that all series share."""
    random = np.random.default_rng(seed)
    y = random.poisson(np.arange(2, 8) * random.gamma(4, 0.25, (300, 1)))
    return pd.DataFrame(y.astype(float), DATES, NAMES)


def long(wide, library=pd.DataFrame, **options):
    table = wide.melt(ignore_index=False, var_name="item", value_name="y").dropna().reset_index()
    table["store"] = table["item"].map(STORES)
    table = library({name: column.to_numpy() for name, column in table.items()})
    return ew.Panel.from_long(table, id="item", time="date", **options)


def errors_of(fit):
    return fit.forecast(1).source.errors.values[..., 0].astype(float)


def walks(covariance, gain, n_steps=WINDOW + 1, seed=0):
    """Levels that take `gain` of each error. The last errors have exactly this covariance."""
    e = np.random.default_rng(seed).standard_normal((n_steps, len(covariance)))
    e = e @ np.linalg.inv(np.linalg.cholesky(np.cov(e.T))).T @ np.linalg.cholesky(covariance).T
    return 100 + e + gain * (e.cumsum(axis=0) - e)


@pytest.mark.parametrize("cumulative", [False, True])
def test_a_gaussian_total_has_the_variance_that_the_covariance_implies(cumulative):
    covariance = np.array([[1, 1.4, -0.3], [1.4, 4, 0], [-0.3, 0, 1]])
    options = {"model": "ANN", "level_gain": 0.3, "initial_level": 100}
    ahead = ew.fit(walks(covariance, 0.3), "ets", **options).forecast(
        4, cumulative=cumulative, n_paths=20_000
    )
    for weights in np.array([[1, 1, 1], [2, -1, 0.5], [0, 3, 0]]):
        total, own = ahead.total(weights=weights), np.sqrt(ahead.variance / np.diag(covariance))
        wanted = np.einsum("hi,ij,hj->h", own * weights, covariance, own * weights)
        assert_allclose(total.variance, wanted, rtol=0.12)
        assert_allclose(total.upper[95] - total.lower[95], 3.92 * np.sqrt(wanted), rtol=0.07)
        assert_allclose(total.mean, ahead.mean @ weights)


def test_the_steps_of_a_path_move_together_as_the_model_says():
    fit = ew.fit(walks(np.eye(4) + 1, 0.5), "ets", model="ANN", level_gain=0.5)
    summed = fit.forecast(6).total().paths.cumsum(axis=1)
    assert_allclose(summed.var(axis=0), fit.forecast(6, cumulative=True).total().variance, 0.15)


def test_simulation_errors_do_not_add_up_over_many_series():
    y = np.random.default_rng(0).poisson(3.0, (60, 3000))
    total = ew.fit(y, "poisson", pool="all").forecast(2, n_paths=100).total()
    assert (abs(total.paths.mean(axis=0) - total.mean) < 0.4 * total.paths.std(axis=0)).all()


def test_paths_of_all_series_are_never_held_at_once():
    y = np.random.default_rng(0).poisson(3.0, (20, 600))
    ahead = ew.fit(y, "poisson", pool="all").forecast(10)
    ew.fit(y[:, :2], "poisson").forecast(2).total().quantile(0.5)  # compiles
    tracemalloc.start()
    ew.set_num_threads(1)
    ahead.total().quantile(0.5)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 600 * 10 * 2000 / 6


def test_every_container_gives_the_same_labelled_totals():
    y, by = counts().sort_index(axis=1), pd.Series(STORES, name="store")
    ahead = ew.fit(y, "poisson").forecast(3, level=95)
    total = ahead.total(by)
    pd.testing.assert_frame_equal(total.mean, ahead.mean.T.groupby(by).sum().T, check_freq=False)
    assert (total.upper[95] % 1 == 0).all(axis=None)
    wanted, whole = total.to_frame(), ahead.total().to_frame()
    assert list(wanted) == ["store", "date", "mean", "lower_95", "upper_95"]
    assert list(whole) == list(wanted)[1:]
    assert_allclose(ahead.total().mean, ahead.mean.sum(axis=1))
    cube = xr.DataArray(y.rename_axis(columns="item")).assign_coords(store=("item", by[y.columns]))
    for data, groups in (
        (long(y), "store"),
        (long(y, pl.DataFrame), ["store"]),
        (pl.from_pandas(y.reset_index()), by),
        (cube.T, "store"),
        (y.to_numpy(), by[y.columns].to_numpy()),
    ):
        other = ew.fit(data, "poisson").forecast(3, level=95)
        for found, table in (other.total(groups), wanted), (other.total(), whole):
            for name in "mean", "upper_95":
                assert_allclose(found.to_frame()[name], table[name])
            assert type(found.mean) is type(found.upper[95])
    assert ew.fit(cube.T, "poisson").forecast(3).total("store").mean.dims == ("store", "date")


def test_groups_that_are_not_text_name_the_columns_of_polars():
    ahead = ew.fit(pl.from_pandas(counts().reset_index()), "poisson").forecast(1)
    assert ahead.total([2, 2, 2, 10, 10, 10]).mean.columns == ["date", "2", "10"]


def test_irregular_series_have_the_mean_of_their_total():
    ahead = ew.fit(long(counts(), absent="irregular"), "poisson").forecast(
        1, future_times=pd.to_datetime(["2025"])
    )
    assert_allclose(ahead.total().mean, ahead.mean.sum())
    with pytest.raises(ValueError, match="only its mean is known"):
        ahead.total().quantile(0.5)


@pytest.mark.parametrize("form", [pd.DataFrame, long])
def test_the_plot_of_a_total_shows_the_past_totals(form):
    y = counts()
    figure = ew.fit(form(y), "poisson").forecast(2).total(STORES).plot("y", past=9)
    wanted = list(y[["d", "c", "b"]].sum(axis=1)[-9:])
    assert any(list(line.get_ydata()) == wanted for line in figure.axes[0].lines)


def test_a_total_of_totals_is_that_of_the_series():
    ahead = ew.fit(counts(), "poisson").forecast(3, cumulative=True)
    prices, rates = dict(zip(NAMES, range(1, 7), strict=True)), {"z": 2, "x": 1, "y": -1}
    direct = ahead.total(weights={name: prices[name] * rates[STORES[name]] for name in NAMES})
    assert_array_equal(ahead.total(STORES, weights=prices).total(weights=rates).paths, direct.paths)


def test_threads_change_no_bit():
    fit = ew.fit(np.tile(counts().to_numpy(), 5), "poisson")
    found = []
    for count in 1, 3:
        ew.set_num_threads(count)
        found.append(fit.forecast(40).total(weights=np.linspace(0.1, 1, 30)).paths)
    assert_array_equal(*found)


def test_a_fit_keeps_its_last_standardised_errors():
    y = counts().to_numpy(copy=True)
    y[280:285, 1] = y[:100, 2] = np.nan
    exposure = np.linspace(1, 2, 300)[:, None]
    fit = ew.fit(y, "poisson", exposure=exposure)
    law = fit.predict(y, exposure=exposure)
    wanted = (y - exposure * law.mean) / np.sqrt(exposure * law.variance)
    kept = fit.forecast(1, future_exposure=1).source.errors.values[..., 0]
    assert_allclose(kept, wanted[-WINDOW:], rtol=1e-3, atol=1e-4)
    fit = ew.fit(y, "ets", model="ANN")
    assert_allclose(errors_of(fit), fit.filter(y).standardized[-WINDOW:], rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("options", [{"family": "poisson"}, {"family": "ets", "model": "ANN"}])
@pytest.mark.parametrize("form", [pd.DataFrame, lambda y: long(y, absent="missing")])
def test_updates_and_files_leave_the_errors_of_the_whole_history(options, form, tmp_path):
    y = counts()
    y.iloc[:70, 0] = y.iloc[285:292, 1] = y.iloc[-1, 2] = np.nan
    first = ew.fit(form(y[:280]), **options)
    ew.save(first.update(form(y[280:299])), tmp_path / "fit.ewf")
    fit = pickle.loads(pickle.dumps(ew.load(tmp_path / "fit.ewf"))).update(form(y[299:]))
    whole = first.apply(form(y))
    assert_array_equal(errors_of(fit), errors_of(whole))
    assert np.isnan(errors_of(fit)).sum() == 26 + 7 + 1
    assert_allclose(*(x.forecast(2).total(STORES).paths for x in (fit, whole)))


def test_a_long_table_of_unequal_series_has_the_state_and_the_errors_of_each_alone():
    y = counts()
    y.iloc[:70, 0] = y.iloc[290:, 1] = y.iloc[20:, 2] = np.nan
    fit = ew.fit(long(y), "poisson")
    for place, name in enumerate(NAMES):
        alone = fit.apply(y[[name]].dropna())
        assert_allclose(fit.forecast(1).mean[name], alone.forecast(1).mean[name])
        wanted = pd.Series(errors_of(alone)[:, 0], y[name].dropna().index[-WINDOW:])
        assert_array_equal(errors_of(fit)[:, place], wanted.reindex(DATES[-WINDOW:]))
    with pytest.raises(ValueError, match="series 'e' has other dates"):
        fit.forecast(1).total()


def test_a_fit_does_not_depend_on_what_becomes_of_its_data():
    y = counts().to_numpy(copy=True)
    wanted, fit = errors_of(ew.fit(y, "poisson")), ew.fit(y, "poisson")
    y[:] = 0
    assert_array_equal(errors_of(fit), wanted)


def test_new_series_move_with_their_group():
    y = walks(np.eye(12) + 1, 0.0)
    options = {"pool": "all", "discount": 0.99, "data_weight": 0.01}
    complete = ew.fit(y, "gaussian_mean", **options).forecast(1).total(np.arange(12) // 6).variance
    y[:-3, 3:] = np.nan  # half of one group, and all of the other
    ahead = ew.fit(y, "gaussian_mean", **options).forecast(1)
    assert_allclose(ahead.total(np.arange(12) // 6).variance, complete, rtol=0.3)
    assert (complete > 3 * 6 * ahead.variance.mean()).all()


@pytest.mark.parametrize("options", [{"family": "poisson"}, {"family": "ets", "model": "ANN"}])
def test_a_total_follows_launches_and_delistings(options):
    y = counts()
    fit = ew.fit(long(y[:280].drop(columns="c"), absent="zero"), **options)
    later = fit.update(long(y[280:], absent="zero"), ended=["f", "a"])
    assert_array_equal(errors_of(later)[:-20, :3], errors_of(fit)[20:, 1:4])
    assert np.isnan(errors_of(later)[:-20, 3]).all()
    ahead = later.forecast(1)
    total = ahead.total("store")
    assert_allclose(total.mean, [ahead.mean["e"].sum(), ahead.mean[["d", "c", "b"]].sum()])
    assert total.variance["y"].item() > 1.3 * ahead.variance[["d", "c", "b"]].sum()


def test_a_series_with_no_forecast_adds_nothing_and_needs_no_group():
    y = counts().assign(a=np.nan, f=np.nan)
    ahead = ew.fit(y, "ets", model="ANN").forecast(2)
    total = ahead.total({name: STORES[name] for name in "abcde"})
    assert_allclose(total.mean["x"], ahead.mean["e"])
    assert total.upper[95].isna().any().to_dict() == {"x": False, "y": False, "z": True}
    assert_allclose(ahead.total(weights=dict.fromkeys("bcde", 1)).mean, ahead.mean.sum(axis=1))


def test_what_cannot_be_added_is_refused():
    y = counts()
    ahead, model = ew.fit(y, "poisson").forecast(2), ew.Model("poisson", discount=0.9)
    stream = model.stream()
    stream.advance(y)
    for call, message in [
        (model.forecast(y, 2).total, "only a fit keeps"),
        (stream.forecast(2).total, "only a fit keeps"),
        (ew.fit(y["a"], "poisson").forecast(2).total, "only one"),
        (lambda: ahead.total({"a": 1}), "by has no group for series 'f'"),
        (lambda: ahead.total("region"), "by names 'region'"),
        (lambda: ahead.total(weights={"a": 1}), "weights has no finite value for series 'f'"),
        (lambda: ahead.total(weights=[1, 2]), "weights is given for series of shape"),
        (lambda: ahead.total().quantile(1e-4), "raise n_paths"),
        (lambda: ew.fit(y[:5], "poisson").forecast(1).total().upper, "only its mean is known"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


def test_dask_refuses_a_total_until_the_fit_is_computed():
    y = counts().to_numpy()
    lazy = ew.fit(da.from_array(y, (100, 4)), "poisson")
    with pytest.raises(TypeError, match="compute"):
        lazy.forecast(2).total()
    found, wanted = (fit.forecast(2).total() for fit in (lazy.compute(), ew.fit(y, "poisson")))
    assert_array_equal(found.paths, wanted.paths)


def test_the_command_gives_the_totals_and_lead_times_of_the_library(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    y, prices = counts()[:40].sort_index(axis=1), dict(zip(NAMES, [1, 2, 3] * 2, strict=True))
    table = y.melt(ignore_index=False, var_name="item", value_name="y").reset_index()
    table.assign(Store=table["item"].map(STORES), price=table["item"].map(prices)).to_csv(
        "sales.csv", index=False
    )
    ahead = ew.fit(y, "poisson").forecast(3)
    read = "sales.csv --id item --value y --family poisson"
    assert main(f"fit {read} --save fit.ewf -o fit.csv".split()) == 0
    for options, wanted in [
        (f"{read} --total-by store", ahead.total(STORES)),
        ("--load fit.ewf --total-by store --plot fan.png", ahead.total(STORES)),
        ("--load fit.ewf --total --total-weights price", ahead.total(weights=prices)),
        ("--load fit.ewf --lead-time price", ahead.at(prices)),
    ]:
        assert main(f"forecast {options} --horizon 3 --shortfall 0.9 -o out.csv".split()) == 0
        found, table = pd.read_csv("out.csv"), wanted.to_frame(shortfall=0.9)
        assert_allclose(found.loc[:, "mean":], table.loc[:, "mean":], rtol=1e-6)
    for options, message in [
        (f"{read} --total-by region", "'region', which is no id"),
        (f"{read} --discount 0.9 --total", "needs a fit"),
        (f"{read} --total --total-weights store", "needs a column of numbers"),
    ]:
        assert main(f"forecast {options}".split()) != 0
        assert message in capsys.readouterr().err
        assert main(f"forecast {options}".split()) != 0
        assert message in capsys.readouterr().err


@pytest.mark.parametrize(
    ("family", "params", "law"),
    [
        (ew.Binomial(), {"p": 0.3}, stats.binom(1, 0.3)),
        (ew.NegativeBinomial(r=2), {"mean": 3.0}, stats.nbinom(2, 0.4)),
        (ew.GaussianVariance(), {"variance": 4.0}, stats.norm(0, 2)),
        (ew.Gaussian(), {"mean": 1.0, "variance": 4.0}, stats.norm(1, 2)),
        (ew.Lognormal(), {"mu": 1.0, "sigma": 2.0}, stats.lognorm(2, scale=np.e)),
        (ew.Exponential(), {"rate": 0.5}, stats.expon(scale=2)),
        (ew.Pareto(scale=2), {"shape": 0.8}, stats.pareto(0.8, scale=2)),
    ],
)
def test_a_familys_errors_are_standardised_and_rise_with_y(family, params, law):
    y = law.ppf((np.arange(5000) + 0.5) / 5000)[:, None]
    errors = family.errors_at(family.member(params), y, np.ones(1))[:, 0]
    assert_allclose([errors.mean(), errors.std()], [0, 1], atol=0.01)
    assert (np.diff(errors) >= 0).all()
