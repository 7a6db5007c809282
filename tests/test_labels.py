"""Models and streams match series by label, before and after saving."""

import zipfile

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal

import ewfast as ew

from .test_panel import MODEL, MONTHS, from_long, in_pandas, pivot, sales

DISCOUNTS = {"a": 0.5, "b": 0.7, "c": 0.9}


@pytest.fixture
def reloaded(tmp_path):
    def reload(item):
        ew.save(item, tmp_path / "item")
        return ew.load(tmp_path / "item")

    return reload


@pytest.fixture
def frame(rng):
    return pd.DataFrame(rng.poisson(3, (40, 3)) + 1.0, MONTHS, list("abc"))


def means_ahead(forecaster, *y, **options):
    table = in_pandas(forecaster.forecast(*y, 3, level=None, **options).to_frame())
    return pivot(table, "mean").sort_index(axis=1)


@pytest.mark.parametrize(
    "discount",
    [
        DISCOUNTS,
        pd.Series(DISCOUNTS),
        pl.DataFrame({"id": list(DISCOUNTS), "value": list(DISCOUNTS.values())}),
        xr.DataArray(list(DISCOUNTS.values()), {"id": list(DISCOUNTS)}),
    ],
)
def test_parameters_follow_labels(frame, discount, reloaded):
    anchor = {"rate": pd.Series({"c": 3.0, "b": 2.0, "a": 1.0})}
    model = ew.Model("poisson", discount=discount, data_weight=0.6, anchor=anchor)
    plain = ew.Model("poisson", discount=[0.5, 0.7, 0.9], data_weight=0.6, anchor=[1, 2, 3])
    expected = plain.filter(frame).mean
    long = frame.rename_axis(columns="unique_id").stack().rename("y").reset_index()[::-1]
    for each in model, reloaded(model):
        assert each.labels == list("abc")
        assert_frame_equal(each.filter(frame[["c", "a"]]).mean, expected[["c", "a"]])
        assert_array_equal(each.filter(frame["b"]).mean, expected["b"])
        assert_array_equal(each.filter(frame.to_numpy()).mean, expected)
        assert_array_equal(pivot(each.filter(from_long(long)).to_frame(), "rate"), expected)
        assert_array_equal(each.to_frame()["anchor"], [1, 2, 3])
        with pytest.raises(ValueError, match="no parameters for series 'z'"):
            each.filter(frame.assign(z=1))


def test_parameters_with_different_labels_are_refused():
    with pytest.raises(ValueError, match="data_weight has no value for 'c'"):
        ew.Model("poisson", discount=DISCOUNTS, data_weight={"a": 1, "b": 1})
    with pytest.raises(ValueError, match="'a' is used twice"):
        ew.Model("poisson", discount=pd.Series([0.5, 0.6], ["a", "a"]))
    assert ew.Model("poisson", halflife=pd.Series({"a": 1, "b": 2})).discount["a"] == 0.5


def test_components_follow_labels(frame, reloaded):
    anchor = pd.Series({"a": 0.1, "b": 0.3, "c": 0.6})
    model = reloaded(ew.Model("multinomial", discount=0.5, data_weight=0.5, anchor=anchor))
    order = list("cab")
    assert_frame_equal(model.filter(frame[order]).mean, model.filter(frame).mean[order])
    assert_allclose(model.predict(frame[order]).mean.iloc[0], anchor[order])
    stream = ew.Model("multinomial", discount=0.5).stream()
    stream.update(frame[:20])
    found = reloaded(stream).update(frame[20:][order]).mean
    assert_frame_equal(found, stream.model.filter(frame).mean[20:][order])
    with pytest.raises(ValueError, match="components"):
        model.filter(frame.rename(columns={"a": "z"}))


@pytest.mark.parametrize("timed", [False, True])
def test_a_stream_of_frames_admits_and_advances(rng, reloaded, timed):
    wide, _ = sales(rng, "missing")
    wide.iloc[10:23, :5] = np.nan
    dynamics = {"halflife": pd.Timedelta("90D")} if timed else {"discount": 0.8}
    model = ew.Model("poisson", data_weight=0.7, anchor=2, **dynamics)

    def times(frame):
        return {"times": frame.index} if timed else {}

    whole, stream = model.filter(wide, **times(wide)).mean, model.stream()
    for start, stop in (0, 10), (10, 11), (11, 22), (22, 39), (39, 40):
        chunk = wide[start:stop].dropna(axis=1, how="all").sample(frac=1, axis=1, random_state=0)
        found = stream.update(chunk, **times(chunk)).mean
        assert_frame_equal(found, whole[start:stop][chunk.columns])
        stream = reloaded(stream)
    assert_allclose(stream.to_frame().set_index("unique_id")["mean"][wide.columns], whole.iloc[-1])
    ahead = {"future_times": MONTHS.shift(3)[-3:]} if timed else {}
    assert_frame_equal(
        means_ahead(stream, **ahead), means_ahead(model, wide, **ahead, **times(wide))
    )
    with pytest.raises(ValueError, match="already consumed the times up to 2023-04-01"):
        stream.update(wide[-1:], **times(wide[-1:]))


@pytest.mark.parametrize("convert", [lambda x: x, pl.from_pandas])
@pytest.mark.parametrize("absent", [None, "zero", "missing", "irregular"])
def test_any_chunking_of_a_long_table_equals_one_call(rng, reloaded, convert, absent):
    _, long = sales(rng, "missing" if absent == "irregular" else absent)
    if absent:
        long = long[~long["ds"].isin(MONTHS[[12, 13]])]
    model, options, ahead = MODEL, {"absent": absent, "freq": "MS"}, {}
    if absent == "irregular":
        model = ew.Model("poisson", halflife=pd.Timedelta("90D"), data_weight=0.7, anchor=2)
        options, ahead = {"absent": absent}, {"future_times": MONTHS.shift(3)[-3:]}
    panel = from_long(long, **options)
    whole, stream, total = model.filter(panel).mean, model.stream(), 0
    for start, stop in (0, 0), (0, 11), (11, 12), (12, 13), (13, 31), (31, 39), (39, 40):
        rows = long[long["ds"].isin(MONTHS[start:stop])]
        chunk = from_long(convert(rows), **options)
        total += np.sum(stream.score(chunk).to_frame()["total"].to_numpy())
        assert_allclose(stream.update(chunk).mean, whole[rows.index])
        stream = reloaded(stream)
    assert total == pytest.approx(model.score(panel).total.sum())
    expected = means_ahead(model, panel, **ahead)
    assert_frame_equal(means_ahead(stream, **ahead), expected)
    with pytest.raises(ValueError, match="already consumed"):
        stream.update(chunk)
    assert_frame_equal(means_ahead(stream, **ahead), expected)


@pytest.mark.parametrize("cut", [1, 2])
@pytest.mark.parametrize(("absent", "mean"), [("zero", 7 / 15), ("missing", 7 / 9)])
def test_an_absent_id_has_ended_until_it_comes_back(reloaded, cut, absent, mean):
    table = pd.DataFrame({"unique_id": list("abaacb"), "ds": [0, 0, 1, 2, 2, 3]})
    table["y"] = [1, 7, 1, 1, 4, 0]
    model, past, last = ew.Model("poisson", discount=0.5), table[:-1], table[-1:]
    stream = model.stream()
    for rows in past[past["ds"] < cut], past[:0], past[past["ds"] >= cut]:
        stream.update(from_long(rows))
        stream = reloaded(stream)
    assert_frame_equal(means_ahead(stream), means_ahead(model, from_long(past)))
    with pytest.raises(ValueError, match=r"'b' comes back.*absent='zero'"):
        stream.update(from_long(last))
    assert_allclose(stream.update(from_long(last, absent=absent)).mean, mean)


def test_a_stream_refuses_what_would_mix_series_up():
    stream = MODEL.stream()
    stream.update(pd.DataFrame({7: [1], 8: [2]}, ["2024-01"]))
    with pytest.raises(ValueError, match="already consumed"):
        stream.update(pd.DataFrame({7: [1], 8: [2]}, ["2024-01"]))
    with pytest.raises(ValueError, match="new series '7', and the stream has 7"):
        stream.update(pd.DataFrame({"7": [1], "8": [2]}, ["2024-02"]))
    stream = MODEL.stream()
    stream.update(pd.Series([1], name="a"))
    with pytest.raises(ValueError, match="series 'b', but the stream has 'a'"):
        stream.update(pd.Series([1], name="b"))


def test_parameters_by_position_stay_with_a_streams_first_labels(frame):
    model = ew.Model("poisson", discount=[0.5, 0.7, 0.9])
    stream = model.stream()
    stream.update(frame[:20])
    found = stream.update(frame.iloc[20:, ::-1]).mean
    assert_frame_equal(found, model.filter(frame).mean.iloc[20:, ::-1])


@pytest.mark.parametrize("shape", [(3,), (3, 2)])
def test_a_stream_of_data_arrays(rng, reloaded, shape):
    coords = {"time": MONTHS.to_numpy(), "shop": list("pqr"), "item": [7, 8]}
    cube = xr.DataArray(rng.poisson(3, (40, *shape)), dict(list(coords.items())[: 1 + len(shape)]))
    stream = MODEL.stream()
    stream.update(cube[:20])
    stream = reloaded(stream)
    found = stream.update(cube[20:, ::-1].T).mean
    xr.testing.assert_allclose(found, MODEL.filter(cube).mean[20:, ::-1].T)
    found, expected = reloaded(stream).forecast(2).mean, MODEL.forecast(cube, 2).mean
    xr.testing.assert_allclose(found.transpose(*cube.dims), expected)


@pytest.mark.parametrize("convert", [lambda x: x, pl.from_pandas])
def test_a_fit_keeps_each_columns_parameters(frame, reloaded, convert):
    frame = frame.cumsum() // 9 * [1, 5, 25]
    plain, fit = ew.fit(frame.to_numpy(), "poisson"), ew.fit(convert(frame), "poisson")
    expected = plain.model.filter(frame.to_numpy()).mean[:, [2, 0, 1]]
    for each in fit, reloaded(fit):
        assert_allclose(each.model.filter(convert(frame[list("cab")])).mean, expected)
        table = each.to_frame()
        assert type(table) is type(convert(frame))
        assert list(table["series"]) == list(each.summary()["series"]) == list("abc")
        assert_allclose(table["loglik"], plain.loglik)
    with pytest.raises(ValueError, match="no parameters for series 'z'"):
        fit.model.filter(frame.assign(z=1))
    pooled = ew.fit(frame, "poisson", pool="all").model
    assert_array_equal(
        pooled.filter(frame.assign(z=frame["b"])).mean["z"], pooled.filter(frame).mean["b"]
    )
    fixed = ew.fit(frame[list("ca")], "poisson", discount=DISCOUNTS)
    assert fixed.model.discount.to_dict() == {"c": 0.9, "a": 0.5}


@pytest.mark.parametrize("absent", ["zero", "missing"])
@pytest.mark.parametrize("pool", ["none", "all"])
def test_a_fit_of_a_long_table_equals_that_of_its_pivot(rng, absent, pool, reloaded):
    wide, long = sales(rng, absent)
    found = reloaded(ew.fit(from_long(long, absent=absent, freq="MS"), "poisson", pool=pool))
    expected = ew.fit(wide, "poisson", pool=pool)
    assert_allclose(found.loglik, expected.loglik, rtol=1e-6)
    assert found.status.equals(expected.status)
    assert_allclose(means_ahead(found.model, wide), means_ahead(expected.model, wide), rtol=1e-3)


@pytest.mark.parametrize("absent", [None, "zero", "missing"])
def test_a_backtest_of_a_long_table_equals_that_of_its_pivot(rng, absent):
    wide, long = sales(rng, absent)
    if absent is None:
        wide.loc[MONTHS[32] :, "s01"] = np.nan
        long = long[(long["unique_id"] != "s01") | (long["ds"] < MONTHS[32])]
    options = {"origins": [20, 38], "horizon": 3, "n_paths": 30, "data_weight": 0.7}
    options["discount"] = dict(zip(wide.columns[::-1], np.linspace(0.5, 0.9, 19), strict=True))
    panel = from_long(pl.from_pandas(long), absent=absent, freq="MS")
    found, expected = (ew.backtest(y, "poisson", **options).to_frame() for y in (panel, wide))
    assert_frame_equal(found.to_pandas(), expected)
    assert_array_equal(expected["ds"].unique(), MONTHS[[20, 21, 22, 38, 39]])
    last = expected[expected["ds"] == MONTHS[-1]].set_index("unique_id")["actual"]
    assert_array_equal(last[wide.columns], wide.iloc[-1])


def test_labels_that_a_fit_s_parts_share_are_saved_once(rng, tmp_path):
    y = pd.DataFrame(rng.poisson(3, (30, 3)), columns=["pear", "fig", "plum"])
    fit = ew.fit(y, "poisson").update(y[["plum", "fig"]].assign(lime=1)[:2])
    ew.save(fit, tmp_path / "fit")
    assert zipfile.ZipFile(tmp_path / "fit").read("ewfast.json").count(b"pear") == 1
    loaded = ew.load(tmp_path / "fit")
    pd.testing.assert_frame_equal(loaded.forecast(2).mean, fit.forecast(2).mean)
    assert list(loaded.model.discount.index) == ["pear", "fig", "plum", "lime"]
