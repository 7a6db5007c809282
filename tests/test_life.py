"""The life of an item: launches, delistings and corrections, for every kind of fit and streams."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr

import ewfast as ew

DAYS = pd.date_range("2024-01-01", periods=100, name="ds")
KINDS = {
    "alone": {"family": "poisson"},
    "dynamics": {"family": "negative_binomial", "pool": "dynamics"},
    "all": {"family": "poisson", "pool": "all"},
    "gaussian": {"family": "gaussian_mean"},
    "ets": {"family": "ets", "period": 7, "model": "AZZ"},
    "chosen": {"family": "counts", "pool": "partial"},
    "partial": {"family": "poisson", "period": 7, "pool": "partial"},
}
OLD = list("abcdef")


def sales(rates, seed=0):
    counts = np.random.default_rng(seed).poisson(list(rates.values()), (len(DAYS), len(rates)))
    return pd.DataFrame(counts.astype(float), DAYS, pd.Index(list(rates), name="unique_id"))


WIDE = sales(dict(zip([*OLD, "new"], [2, 4, 8, 15, 30, 60, 40], strict=True)))
WIDE.loc[: DAYS[82], "new"] = np.nan


def rows(start, stop, without=(), library=pd.DataFrame):
    """A sales table: no row where nothing was sold."""
    long = WIDE[start:stop].drop(columns=list(without)).stack().rename("y").reset_index()
    return library(long[long.y > 0].to_dict("list"))


def panel(*arguments, end=None, **options):
    return ew.Panel.from_long(rows(*arguments, **options), absent="zero", freq="D", end=end)


def table(owner, **options):
    frame = owner.forecast(3, n_paths=200, **options).to_frame()
    return (
        pd.DataFrame(frame.to_dict(as_series=False)) if isinstance(frame, pl.DataFrame) else frame
    )


def ids(owner, **options):
    return sorted(set(table(owner, **options).unique_id))


def assert_same(first, second, rtol=1e-5):
    ordered = (
        table(x).sort_values(["unique_id", "ds"], ignore_index=True) for x in (first, second)
    )
    pd.testing.assert_frame_equal(*ordered, check_dtype=False, rtol=rtol)


@pytest.fixture(scope="module", params=KINDS)
def kind(request):
    return KINDS[request.param]


@pytest.fixture(scope="module")
def fit(kind):
    return ew.fit(panel(0, 80), **kind)


# Launches


def test_a_new_series_learns_its_own_level_and_changes_no_other(fit):
    later = fit.update(panel(80, 100))
    assert later.status["new"] == "new" and "1 new" in repr(later)
    ahead = table(later).set_index("unique_id")
    assert (abs(ahead.loc["new", "mean"] - 40) < 6).all()
    assert (ahead.loc["new", "lower_95"] < 34).all() and (ahead.loc["new", "upper_95"] > 46).all()
    assert (ahead.loc["new", "upper_95"] < 80).all()
    without = table(fit.update(panel(80, 100, without=["new"]))).set_index("unique_id")
    pd.testing.assert_frame_equal(ahead.loc[OLD], without)
    assert ids(fit) == OLD


def test_nights_one_by_one_at_once_and_as_a_history_agree(fit, tmp_path):
    nightly = fit
    for day in range(80, 86):
        ew.save(nightly.update(panel(day, day + 1)), tmp_path / "fit.ewf")
        nightly = ew.load(tmp_path / "fit.ewf")
    assert nightly.n_steps == 86
    for other in fit.update(panel(80, 86)), fit.apply(panel(0, 86)), nightly.apply(panel(0, 86)):
        assert_same(nightly, other)


def test_a_new_series_may_go_negative_where_others_do():
    y = WIDE - 10.5
    y["new"] -= 22
    fit = ew.fit(y[OLD][:80], "ets", model="ANN")
    nightly, whole = (
        x.forecast(1).lower[95]["new"] for x in (fit.update(y[80:84]), fit.apply(y[:84]))
    )
    assert nightly.item() == pytest.approx(whole.item())


def test_the_steps_that_follow_may_hold_a_new_series(fit):
    score = fit.score(panel(80, 90), follows=True)
    assert np.isfinite(score.total["new"]) and score.n_scored["new"] == 7


@pytest.mark.parametrize("container", ["frame", "xarray", "array"])
def test_a_series_that_was_empty_starts_like_a_new_one(kind, container):
    if kind.get("pool") == "all":
        return  # it shares every parameter already
    make = {"frame": pd.DataFrame, "xarray": xr.DataArray, "array": np.asarray}[container]
    later = ew.fit(make(WIDE[:80]), **kind).update(make(WIDE[80:]))
    joined = ew.fit(WIDE[OLD][:80], **kind).update(WIDE[80:])
    np.testing.assert_allclose(later.forecast(2).mean, joined.forecast(2).mean, rtol=1e-6)
    assert np.asarray(later.status)[-1] == "new"


def test_before_its_first_value_a_series_may_be_anywhere_in_the_panel(kind):
    ahead = ew.fit(WIDE[OLD][:80], **kind).update(WIDE[80:81]).forecast(1)
    assert 8 < ahead.mean["new"].item() < 30
    if kind.get("pool") != "all":
        assert ahead.lower[95]["new"].item() <= 4 and ahead.upper[95]["new"].item() >= 45


@pytest.mark.parametrize("n_days", [1, 10])
def test_orders_for_new_items_suffice_and_are_not_absurd(kind, n_days):
    rng = np.random.default_rng(1)
    rates = rng.lognormal(1, 1, 300)
    y = pd.DataFrame(rng.poisson(rates * rng.gamma(5, 0.2, (100, 300))).astype(float), DAYS)
    fit = ew.fit(y.iloc[:70, :100], **kind).update(y[70 : 70 + n_days])
    order = fit.forecast(14, cumulative=True, n_paths=200).quantile(0.95).iloc[-1, 100:]
    demand, first = y.iloc[70 + n_days : 84 + n_days, 100:].sum(), y.iloc[70, 100:]
    assert (order >= demand).mean() >= 0.9 and (order >= demand)[first == 0].mean() >= 0.85
    assert (order / demand.clip(1)).median() < (3.5 if n_days == 1 else 2)


@pytest.mark.parametrize("by", ["column", "mapping"])
def test_a_new_series_starts_from_its_group(by):
    rng, stores = np.random.default_rng(0), {i: "mall" if i % 2 else "office" for i in range(42)}
    weekend = (DAYS.day_of_week > 4)[:, None]
    rates = 6 * np.where(weekend, np.where(np.arange(42) % 2, 2.0, 0.4), 1)
    long = pd.DataFrame(rng.poisson(rates), DAYS).rename_axis(columns="unique_id")
    long = long.stack().rename("y").reset_index()
    long["store"] = long.unique_id.map(stores)
    past = ew.Panel.from_long(long[(long.ds < DAYS[84]) & (long.unique_id < 40)], absent="zero")
    tonight = ew.Panel.from_long(long[long.ds == DAYS[84]], absent="zero")  # a Monday
    fit = ew.fit(past, "poisson", period=7, groups="store" if by == "column" else stores)
    later = fit.update(tonight) if by == "column" else fit.update(tonight, groups=stores)
    means = later.forecast(5).mean.unstack()
    saturday_over_friday = means.iloc[:, 4] / means.iloc[:, 3]
    np.testing.assert_allclose(saturday_over_friday[[40, 41]], [0.4, 2], rtol=0.2)


@pytest.mark.parametrize("family", ["ets", "counts"])
def test_covariates_are_needed_for_new_series_and_not_for_ended_ones(family):
    plan = WIDE.stack().rename("y").reset_index().dropna()
    plan["offer"] = (np.random.default_rng(0).random(len(plan)) < 0.25).astype(float)
    plan["y"] *= 1 + plan.offer
    x = plan.drop(columns="y")

    def sold(start, stop, without=()):
        kept = plan.ds.isin(DAYS[start:stop]) & ~plan.unique_id.isin(without)
        return ew.Panel.from_long(plan[kept], absent="zero")

    fit = ew.fit(sold(0, 80), family, x=x).update(sold(80, 82), x=x, ended="c")
    x = x[x.unique_id != "c"]
    fit = fit.update(sold(82, 97, ["c"]), x=x)
    history = sold(0, 97).to_frame().query("unique_id != 'c' or ds < @DAYS[82]")
    known = plan.query("unique_id != 'c' or ds < @DAYS[82]").drop(columns="y")
    watched = fit.update(sold(97, 98, ["c"]), x=x, patience=26)
    for absent in "zero", None:
        y = ew.Panel.from_long(history, absent=absent)
        close = table(watched.apply(y, x=known), x=x)["mean"].sum()
        assert close == pytest.approx(table(fit, x=x)["mean"].sum(), rel=1e-3)
    on, off = (table(fit, x=x.assign(offer=k)).set_index("unique_id")["mean"] for k in (1.0, 0.0))
    assert set(on.index) == {*"abdef", "new"}
    np.testing.assert_allclose(off["new"], 40, rtol=0.2)
    np.testing.assert_allclose(on["new"], 80, rtol=0.2)


def test_groups_are_refused_where_there_are_none(fit):
    with pytest.raises(ValueError, match="the fit has no groups"):
        fit.update(panel(80, 90), groups={"new": "north"})


def test_an_id_of_another_type_is_not_taken_for_a_launch(kind):
    numbered = WIDE[OLD].set_axis(range(6), axis=1)
    with pytest.raises(ValueError, match="the same type"):
        ew.fit(numbered[:80], **kind).update(numbered[80:].rename(columns=str))


def test_a_stream_of_fitted_parameters_lends_them_to_a_new_series():
    stream = ew.fit(panel(0, 80), "poisson").model.stream()
    stream.advance(panel(0, 80))
    alone = pickle.loads(pickle.dumps(stream))
    stream.advance(panel(80, 100))
    alone.advance(panel(80, 100, without=["new"]))
    ahead = table(stream).set_index("unique_id")
    assert (abs(ahead.loc["new", "mean"] - 40) < 6).all()
    pd.testing.assert_frame_equal(ahead.loc[OLD], table(alone).set_index("unique_id"))
    stream.advance(ew.Panel.from_long(
        pd.DataFrame({"unique_id": ["slow"], "ds": DAYS[-1] + DAYS.freq, "y": 0.0}), absent="zero"
    ))  # fmt: skip
    assert table(stream).set_index("unique_id").loc["slow", "upper_95"].min() > 0


# Delistings


def until(day, *arguments, **options):
    """The panel in which series c ends on that day."""
    long = rows(*arguments, **options)
    kept = long[(long.unique_id != "c") | (long.ds <= DAYS[day])]
    return ew.Panel.from_long(kept, absent="zero", freq="D", end={"c": DAYS[day]})


def test_a_series_that_ended_before_the_table_gets_no_forecast(kind):
    fit = ew.fit(until(60, 0, 80), **kind)
    assert fit.ended == ["c"] and "1 ended" in repr(fit)
    assert fit.to_frame().set_index("unique_id").ended.to_dict() == {k: k == "c" for k in OLD}
    assert ids(fit) == list("abdef") and set(table(fit).ds) == set(DAYS[80:83])
    assert ids(fit.update(panel(80, 82, without="c"))) == list("abdef")
    if "pool" not in kind:
        assert_same(fit, ew.fit(panel(0, 80, without="c"), **kind))


@pytest.mark.parametrize("absent", ["zero", "missing"])
def test_models_and_streams_leave_it_out_too(absent):
    long = WIDE[OLD][:80].stack().rename("y").reset_index().assign(open=2.0)
    long = long[(long.unique_id != "c") | (long.ds <= DAYS[60])]
    y = ew.Panel.from_long(long, absent=absent, exposure="open", end={"c": DAYS[60]})
    model, plan = ew.Model("poisson", discount=0.9), dict.fromkeys("abdef", 2.0)
    stream = model.stream()
    stream.advance(y)
    assert ids(stream, future_exposure=plan) == list("abdef") and stream.ended == ["c"]
    ahead = model.forecast(y, 3, future_exposure=plan, n_paths=200).to_frame()
    pd.testing.assert_frame_equal(ahead, table(stream, future_exposure=plan))
    assert ids(ew.fit(y, "poisson"), future_exposure=plan) == list("abdef")
    tonight = pd.DataFrame({"unique_id": list("abdef"), "ds": DAYS[80], "y": 1.0, "open": 2.0})
    stream.advance(ew.Panel.from_long(tonight, absent=absent, exposure="open"))
    assert ids(stream, future_exposure=plan) == list("abdef")


@pytest.mark.parametrize(
    "ended", ["c", ["c"], {"c"}, pd.Index(["c"]), pl.Series(["c", "c"]), np.array(["c"]),
              pl.DataFrame({"unique_id": ["c"]})],
)  # fmt: skip
def test_an_update_can_end_a_series(ended):
    fit = ew.fit(panel(0, 80, library=pl.DataFrame), "poisson")
    assert ids(fit.update(panel(80, 81, library=pl.DataFrame), ended=ended)) == list("abdef")


def test_an_end_lasts_through_updates_files_and_corrections(fit, tmp_path):
    for gone in fit.update(panel(80, 82), ended=["c"]), fit.update(until(80, 80, 82)):
        ew.save(gone.update(panel(82, 83, without="c")), tmp_path / "fit.ewf")
        later = ew.load(tmp_path / "fit.ewf")
        assert ids(later) == list("abdef")
        history = rows(0, 83).query("unique_id != 'c' or ds <= @DAYS[80]")
        history = ew.Panel.from_long(history, absent="zero")
        assert ids(later.apply(history)) == list("abdef")
        assert ids(later.apply(history, ended=[])) == ids(later.apply(panel(0, 70))) == OLD
        assert ids(later.apply(panel(0, 83))) == OLD  # it has sold since


def test_an_end_may_be_told_late(fit):
    assert ids(fit.update(panel(80, 81, without="c", end={"c": DAYS[70]}))) == list("abdef")


def test_a_series_comes_back_as_after_missing_steps(fit):
    back = fit.update(panel(80, 81), ended="c").update(panel(81, 90, without="c"))
    back = back.update(panel(90, 91))
    long = WIDE[80:91].stack().rename("y").reset_index().dropna()
    long.loc[(long.unique_id == "c") & long.ds.isin(DAYS[81:90]), "y"] = np.nan
    assert_same(back, fit.update(ew.Panel.from_long(long, absent="zero")), rtol=1e-3)


@pytest.mark.parametrize("make", [pd.DataFrame, xr.DataArray, lambda y: y.reset_index(drop=True)])
def test_zeros_in_a_wide_table_bring_no_series_back(kind, make):
    y = WIDE[OLD].copy()
    y.loc[DAYS[81] : DAYS[89], "c"] = 0
    fit = ew.fit(make(y[:80]), **kind).update(make(y[80:81]), ended="c").update(make(y[81:90]))
    assert ids(fit) == ids(fit.apply(make(y[:90]))) == list("abdef")
    assert ids(fit.update(make(y[90:]))) == ids(fit.apply(make(y))) == OLD


def test_irregular_rows_come_and_go():
    def events(*arguments, **options):
        return ew.Panel.from_long(rows(*arguments, **options), absent="irregular")

    fit = ew.fit(events(0, 80), "poisson").update(events(80, 90), ended="c")
    fit = fit.update(events(90, 91, without="c"))
    assert ids(fit, future_times=DAYS[91:94]) == [*"abdef", "new"]
    assert fit.update(events(91, 92)).ended == []


def test_an_id_ends_with_all_its_value_columns():
    def both(*arguments, **options):
        long = rows(*arguments).assign(z=1.0)
        return ew.Panel.from_long(long, value=["y", "z"], absent="zero", **options)

    fit = ew.fit(both(0, 80), "poisson")
    assert fit.update(both(80, 81), ended="c").ended == [("c", "y"), ("c", "z")]
    assert fit.update(both(80, 81), ended=[("c", "z")]).ended == [("c", "z")]


def test_all_series_may_end(fit):
    assert len(table(fit.update(panel(80, 81), ended=OLD))) == 0


def test_an_end_that_cannot_be_matched_is_refused(fit):
    with pytest.raises(ValueError, match="ended names the series 'x', which is not among"):
        fit.update(panel(80, 81), ended=["c", "x"])
    stream = ew.Model("poisson", discount=0.9).stream()
    with pytest.raises(ValueError, match="ended needs series that have labels"):
        stream.advance(np.ones((3, 2)), ended=[0])
    assert stream.n_steps == 0


def test_a_partitioned_table_agrees():
    dd = pytest.importorskip("dask.dataframe")
    long = rows(0, 80).query("unique_id != 'c' or ds <= @DAYS[60]").sort_values("unique_id")
    lazy = ew.chunked.from_long(dd.from_pandas(long, 2), absent="zero", end={"c": DAYS[60]})
    fit = ew.fit(lazy, "poisson")
    assert sorted(set(fit.forecast(1).to_frame().compute().unique_id)) == list("abdef")
    assert fit.compute().ended == ["c"]


# The same night twice


def test_a_night_cannot_count_twice(fit, kind):
    with pytest.raises(ValueError, match="already consumed"):
        fit.update(panel(80, 81)).update(panel(80, 81))
    y = WIDE[OLD].to_numpy()
    once = ew.fit(y[:80], **kind).update(y[80:81], after=80)
    with pytest.raises(ValueError, match="after is 80, but the fit has seen 81 steps"):
        once.update(y[80:81], after=80)
