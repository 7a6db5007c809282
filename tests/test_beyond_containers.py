"""Regressions, M-estimators, outliers and baselines on labelled and ragged data."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

import ewfast as ew
from ewfast.baselines import LocalLevel, StateSpace

from .objective import LAGS, run

DAYS = pd.date_range("2024-01-01", periods=60, name="day")
NAMES, STARTS = ["const", "heat", "price"], {"a": 0, "b": 25, "c": 7}


@pytest.fixture
def wide(rng):
    """Counts that start on different days, a shared covariate, and one per series."""
    y, price = (pd.DataFrame(z, DAYS, list(STARTS)) for z in rng.poisson(9, (2, 60, 3)) * 1.0)
    for name, start in STARTS.items():
        y.loc[DAYS[:start], name] = np.nan
    heat = pd.Series(rng.normal(size=60), DAYS)
    x = np.stack(np.broadcast_arrays(1.0, heat.to_numpy()[:, None], price.to_numpy()), axis=-1)
    return y, heat, price, x


def shuffled_table(y, x):
    table = y.rename_axis(columns="shop").stack().rename("y").reset_index()
    table[NAMES] = x.reshape(-1, 3)
    return table.dropna().sample(frac=1, random_state=0)


def panel_of(table):
    return ew.Panel.from_long(table, id="shop", time="day", absent="missing")


def at_rows(array, table):
    return array[DAYS.get_indexer(table["day"]), pd.Index(STARTS).get_indexer(table["shop"])]


def test_frames_match_covariates_and_anchors_by_label(wide):
    y, heat, price, x = wide
    shared = {"data_weight": 0.8, "discount": 0.9}
    anchor = [[2, 0, 0.1], [1, 0, 0.1], [3, 0, 0.1]]
    expected = ew.Regression("poisson", **shared, anchor=anchor).filter(y.to_numpy(), x).coef
    anchor = {"price": 0.1, "heat": 0, "const": {"c": 3, "a": 2, "b": 1}}
    named = {"const": 1, "heat": heat[::-1], "price": price[["c", "a", "b"]]}
    fit = ew.Regression("poisson", **shared, anchor=anchor).filter(y, named)
    assert fit.names == NAMES and fit.mean.index.equals(DAYS)
    assert_array_equal(fit.coef["b"][NAMES], expected[:, 1])
    table = fit.to_frame()
    assert list(table) == ["series", "day", "mean", "coef_const", "coef_heat", "coef_price"]
    assert_array_equal(table["coef_heat"], expected[..., 1].T.ravel())
    with pytest.raises(ValueError, match="anchor has the coefficients"):
        ew.Regression("poisson", **shared, anchor=anchor).filter(y, {"const": 1})


def test_a_table_of_shared_covariates(wide):
    y, x, model = wide[0], wide[3][:, 0], ew.Regression("gaussian", discount=0.9)
    table, expected = pd.DataFrame(x, DAYS, NAMES), model.filter(y.to_numpy(), x).coef
    assert_array_equal(model.filter(y["c"], table[::-1]).coef[NAMES], expected[:, 2])
    assert_array_equal(model.filter(y.to_numpy(), table).coef, expected)
    polars = [pl.from_pandas(frame.reset_index()) for frame in (y, table[::-1])]
    assert_array_equal(model.filter(*polars).coef["c_price"], expected[:, 2, 2])
    assert list(model.score(y, table).total.index) == list(STARTS)
    with pytest.raises(ValueError, match=r"'const' is nan at series 'a'.*2024-01-01"):
        model.filter(y, table[1:])


def test_xarray(wide):
    y, x, model = wide[0], wide[3], ew.Regression("gaussian", discount=0.9)
    coords = {"day": DAYS, "shop": list(STARTS)}
    cube = xr.DataArray(y.to_numpy(), coords).T
    covariates = xr.DataArray(x, coords | {"term": NAMES}).sel(shop=["c", "b", "a"]).T
    coef, expected = model.filter(cube, covariates).coef, model.filter(y.to_numpy(), x).coef
    assert coef.dims == ("shop", "day", "term")
    assert_array_equal(coef.sel(shop="b", term="price"), expected[:, 1, 2])
    by_name = model.filter(cube, covariates.to_dataset("term")).coef
    assert_array_equal(by_name.sel(shop="b", covariate="price"), expected[:, 1, 2])
    median = ew.MEstimator(ew.Quantile(), discount=0.9)
    assert_array_equal(median.filter(cube).location.T, median.filter(y).location)


@pytest.mark.parametrize("method", LAGS)
def test_a_ragged_panel_equals_its_wide_form(wide, method, monkeypatch):
    monkeypatch.setattr("ewfast.methods.rows._BLOCK_CELLS", 100)
    y, x = wide[0], wide[3]
    table = shuffled_table(y, x)
    panel = panel_of(table)
    keyed = table[["shop", "day", *NAMES]].sort_values("price")
    for family in "gaussian", "poisson":
        model = ew.Regression(family, discount=0.9)
        expected = at_rows(run(model, method, y.to_numpy(), x).coef, table)
        for covariates in table[NAMES], table[NAMES].to_numpy(), keyed:
            assert_allclose(run(model, method, panel, covariates).coef, expected, atol=1e-9)
    for loss in ew.Huber({"c": 1, "a": 2, "b": 3}), ew.Quantile(0.3):
        model = ew.MEstimator(loss, discount={"b": 0.8, "a": 0.9, "c": 0.7})
        found = run(model, method, panel)
        assert_allclose(found.location, at_rows(run(model, method, y).location.to_numpy(), table))
        assert_array_equal(found.to_frame()["location"], found.location)


def test_scores_of_a_ragged_panel(wide):
    y, x = wide[0], wide[3]
    table = shuffled_table(y, x)
    panel, regression = panel_of(table), ew.Regression("gaussian", discount=0.9)
    found = regression.score(panel, table[NAMES], start=-20).total
    assert_allclose(found[list(STARTS)], regression.score(y, x, start=-20).total)
    level = LocalLevel({"c": 1, "b": 9, "a": 4}, 0.5)
    assert_allclose(level.score(panel).total["b"], LocalLevel(9, 0.5).score(y["b"].dropna()).total)
    assert list(level.filter(panel).to_frame()) == ["shop", "day", "mean", "variance", "gain"]
    walk = StateSpace("poisson", transition=1, shock_covariance=0.1, initial_covariance=2)
    assert_allclose(walk.score(panel).total["b"], walk.score(y["b"].dropna()).total)


def test_channels_are_matched_by_name(wide):
    y = wide[0][["a", "b"]]
    model = StateSpace(
        {"a": "poisson", "b": "gaussian"}, transition=0.9, shock_covariance=1, noise_variance=30
    )
    assert model.score(y[["b", "a"]]).total == model.score(y.to_numpy()).total


def test_outliers_are_listed_by_label_and_time(wide):
    y = wide[0]
    y.loc["2024-02-10", "b"] = 70
    table = shuffled_table(y, wide[3])
    model = ew.Model("gaussian_mean", discount=0.8, data_weight=0.3, anchor=9)
    cube = xr.DataArray(y.rename_axis(columns="shop"))
    for data in y, cube, panel_of(table), panel_of(pl.from_pandas(table)):
        found = model.outliers(data, threshold=5)
        listed = {name: found.to_frame()[name].to_list() for name in ("day", "kind")}
        assert listed == {"day": [pd.Timestamp("2024-02-10")], "kind": ["additive"]}
        assert sorted(found.model.labels) == list(STARTS)
        assert np.nanmax(np.asarray(found.cleaned)) < 25
    assert len(model.outliers(y, threshold=50).to_frame()) == 0
    assert list(model.outliers(y["b"].to_numpy()).to_frame()) == [
        "position",
        "kind",
        "size",
        "t_value",
    ]


def test_saved_models_give_the_same_results(wide, tmp_path):
    y, heat, _, x = wide
    own, day = {"c": 0.3, "a": 0.5, "b": 0.8}, np.timedelta64(1, "D")
    shared, dated = {"discount": 0.9, "data_weight": own}, {"times": DAYS}
    system = {"transition": 0.9, "shock_covariance": 0.1, "intercept": 2}
    counts = y.set_axis([7, "b", "c"], axis=1)
    cases = [
        (
            ew.Regression("poisson", **shared, anchor={"heat": 0, 1: own}),
            lambda model: model.filter(y, {1: 1, "heat": heat}).coef,
        ),
        (
            ew.Regression("gaussian", **shared, anchor=[9, 0, 0]),
            lambda model: model.score(y, x, start=10).total,
        ),
        (
            ew.MEstimator(ew.PseudoHuber(own), **shared, anchor=9),
            lambda model: model.filter(y).location,
        ),
        (
            ew.MEstimator(ew.Quantile(0.7), halflife=3 * day),
            lambda model: model.filter(y, **dated).location,
        ),
        (LocalLevel(own, 0.1, time_unit=2 * day), lambda model: model.filter(y, **dated).mean),
        (StateSpace("poisson", **system), lambda model: model.score(y).total),
        (
            StateSpace({"c": "poisson", 7: "gaussian", "b": "poisson"}, **system, noise_variance=9),
            lambda model: model.score(counts).channels[7],
        ),
    ]
    for model, result in cases:
        ew.save(model, tmp_path / "model")
        assert_array_equal(result(ew.load(tmp_path / "model")), result(model))


def test_labelled_parameters_stay_together_on_plain_data(wide):
    y, own = wide[0], {"a": 0.5, "b": 0.8, "c": 0.3}
    other = dict(reversed(own.items()))
    for result in (
        lambda y: ew.MEstimator(ew.Huber(other), discount=own).filter(y).location,
        lambda y: LocalLevel(own, other).filter(y).mean,
        lambda y: (
            ew.Regression("poisson", discount=0.9, data_weight=own, anchor={0: other})
            .filter(y, np.ones(60))
            .mean
        ),
    ):
        assert_allclose(result(y.to_numpy()), result(y))


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
@pytest.mark.parametrize("lag", LAGS)
def test_out_receives_the_coefficients(wide, family, lag):
    y, x, model = wide[0].to_numpy().T, wide[3].swapaxes(0, 1), ew.Regression(family, discount=0.9)
    out, expected = np.empty(x.shape), run(model, lag, y, x, axis=1)
    found = run(model, lag, y, x, axis=1, out=out)
    assert np.shares_memory(found.coef, out)
    assert_array_equal(out, expected.coef)
    known = ~np.isnan(out).any(axis=-1)  # a mean may be known where a coefficient is not
    assert known.mean() > 0.5
    assert_allclose(found.natural[known], (out * x).sum(axis=-1)[known])
    with pytest.raises(ValueError, match="out overlaps x"):
        run(model, lag, y, x, axis=1, out=x)


def test_errors_name_the_argument_at_fault(wide):
    y, model = wide[0], ew.Regression("poisson", discount=0.9)
    for x in None, pd.DataFrame({"weather": "wet"}, DAYS):
        with pytest.raises(TypeError, match=r"^x"):
            model.filter(y, x)
    with pytest.raises(ValueError, match="different numbers of series"):
        LocalLevel([1, 2], [1, 2, 3])


def test_flattened_columns_keep_their_order_and_may_not_share_a_name():
    rng, model = np.random.default_rng(0), ew.Regression("gaussian", halflife=5)
    y, x = rng.normal(size=(9, 2)), rng.normal(size=(9, 2))
    frame = pl.DataFrame(y, ["a", "a_b"])
    found = model.filter(frame, {"c": x[:, 0], "d": x[:, 1]}).coef
    assert found.columns == ["a_c", "a_d", "a_b_c", "a_b_d"]
    assert_allclose(found, model.filter(y, x).coef.reshape(9, 4))
    with pytest.raises(ValueError, match="two columns named 'a_b_c'"):
        _ = model.filter(frame, {"c": x[:, 0], "b_c": x[:, 1]}).coef
