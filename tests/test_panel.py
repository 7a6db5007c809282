"""A long table gives the results of its wide pivot."""

import datetime
import tracemalloc
import uuid

import narwhals as nw
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ewfast as ew
from ewfast.data import unwrap
from ewfast_kernels import grouping

MODEL = ew.Model("poisson", discount=0.8, data_weight=0.7, anchor=2.0)
HALF = ew.Model("poisson", discount=0.5)
MONTHS = pd.date_range("2020-01-01", periods=40, freq="MS", name="ds")
LIBRARIES = [lambda x: x, pl.from_pandas, lambda x: pa.table(x.reset_index(drop=True))]
from_long = ew.Panel.from_long


def in_pandas(table):
    return table if isinstance(table, pd.DataFrame | pd.Series) else table.to_pandas()


def pivot(table, name):
    return in_pandas(table).pivot(index="ds", columns="unique_id", values=name)


def sales(rng, absent, n_series=19):
    """A wide frame of series that start at different times, and its shuffled long form."""
    y = rng.poisson(1, (len(MONTHS), n_series)).astype(float)
    starts = rng.integers(0, 30, n_series) * (np.arange(n_series) > 0)
    y[starts, np.arange(n_series)] = 2
    if absent == "missing":
        y[rng.random(y.shape) < 0.4] = np.nan
    y[np.arange(len(y))[:, None] < starts] = np.nan
    y[[0, -1], 0] = 1
    ids = pd.Index([f"s{i:02}" for i in range(n_series)], name="unique_id")
    wide = pd.DataFrame(y, MONTHS, ids)
    long = wide.stack().dropna().rename("y").reset_index()
    long = long[long["y"] > 0] if absent == "zero" else long
    return wide, long.sample(frac=1, random_state=1)


def at_rows(wide, long):
    return wide.stack().loc[list(zip(long["ds"], long["unique_id"], strict=True))].to_numpy()


@pytest.mark.parametrize("convert", LIBRARIES)
@pytest.mark.parametrize("absent", [None, "zero", "missing"])
def test_long_equals_wide(rng, convert, absent):
    wide, long = sales(rng, absent)
    panel = from_long(convert(long), absent=absent, freq="MS")
    assert_array_equal(unwrap(panel).dense()[..., 0], wide)
    for method in MODEL.filter, MODEL.predict, MODEL.smooth:
        assert_allclose(method(panel).mean, at_rows(method(wide).mean, long))
    assert_allclose(
        MODEL.filter(panel).interval()[1], at_rows(MODEL.filter(wide).interval()[1], long)
    )
    start = -9 if absent is None else 31
    scores = [in_pandas(MODEL.score(y, start=start).to_frame()) for y in (panel, wide)]
    pd.testing.assert_frame_equal(*scores)
    forecasts = [in_pandas(MODEL.forecast(y, 3, n_paths=40).to_frame()) for y in (panel, wide)]
    pd.testing.assert_frame_equal(*forecasts)
    table = in_pandas(MODEL.filter(panel).to_frame())
    assert_array_equal(table[["ds", "unique_id", "observed"]][: len(long)], long)
    assert_allclose(table["mean"], at_rows(MODEL.filter(wide).mean, table))


def test_id_and_time_may_be_levels_of_the_index(rng):
    _, long = sales(rng, None)
    indexed = long.set_index(["unique_id", "ds"])
    mean = MODEL.filter(from_long(indexed), exposure=indexed["y"] + 1).mean
    assert mean.index.equals(indexed.index)
    assert_array_equal(mean, MODEL.filter(from_long(long), exposure=long["y"] + 1).mean)


def test_results_keep_the_pandas_index(rng):
    _, long = sales(rng, None)
    assert MODEL.filter(from_long(long)).mean.index.equals(long.index)
    assert MODEL.forecast(from_long(long), 2).mean.loc["s03"].index[0] == pd.Timestamp("2023-05-01")


@pytest.mark.parametrize("convert", LIBRARIES)
def test_irregular_groups_do_not_leak(convert):
    days = pd.to_datetime([0, 0, 3, 2], unit="D")
    table = pd.DataFrame({"unique_id": list("qpqp"), "ds": days, "y": [9, 5, 0, 0]})
    model = ew.Model("poisson", halflife=datetime.timedelta(days=1))
    for order in [0, 1, 2, 3], [2, 3, 1, 0], [0, 2, 1, 3]:
        panel = from_long(convert(table.iloc[order]), absent="irregular")
        assert_allclose(model.filter(panel).mean, np.array([9, 5, 1, 1])[order])
    later = pd.to_datetime([7, 9], unit="D")
    forecast = in_pandas(model.forecast(panel, 2, future_times=later, level=None).to_frame())
    assert list(forecast["ds"]) == [*later, *later]
    assert_allclose(forecast["mean"], 1)
    tied = from_long(convert(table.assign(ds=4)), absent="irregular")
    assert_allclose(HALF.filter(tied).mean, [9, 5, 4.5, 2.5])


@pytest.mark.parametrize(
    "ids",
    [
        ["007", "7", "NA"],
        [2**62, -1, 0],
        [0.5, 1.5, -2.0],
        [uuid.UUID(int=i) for i in range(3)],
        [1, "1", b"1"],
        list(MONTHS[:3].date),
        pd.Categorical(["b", "a", "c"], ["c", "unused", "b", "a"]),
    ],
)
def test_any_id_type(ids, tmp_path):
    table = pd.DataFrame({"unique_id": ids, "ds": 0, "y": [1, 2, 3]})
    table = pd.concat([table, table.assign(ds=1)])
    mixed = isinstance(ids[2], uuid.UUID | bytes)
    for convert in LIBRARIES[: 1 if mixed else 3]:
        stream = HALF.stream()
        assert_array_equal(stream.update(from_long(convert(table))).mean, [1, 2, 3] * 2)
        ew.save(stream, tmp_path / "stream")
        for each in stream, ew.load(tmp_path / "stream"):
            found = nw.from_native(each.forecast(level=None).to_frame()).to_dict(as_series=False)
            assert dict(zip(found["unique_id"], found["mean"], strict=True)) == dict(
                zip(ids, [1, 2, 3], strict=True)
            )


def test_several_id_and_value_columns(rng):
    keys = pd.MultiIndex.from_product([["p", "q"], [1, 2], range(9)], names=["shop", "item", "ds"])
    y = rng.poisson(3, (36, 2)) + 1
    table = pd.DataFrame(y, keys, ["a", "b"]).reset_index().sample(frac=1, random_state=0)
    panel = from_long(table, id=["shop", "item"], value=["a", "b"])
    assert panel.ids == [("p", 1), ("p", 2), ("q", 1), ("q", 2)]
    for model in MODEL, ew.Model("multinomial", discount=0.5):
        expected = model.filter(y.reshape(4, 9, 2), axis=1).mean.reshape(36, 2)
        assert_allclose(model.filter(panel).mean.sort_index()[["a", "b"]], expected)
    assert MODEL.score(panel).total.index.names == ["shop", "item", "variable"]
    alone = from_long(table[(table["shop"] == "q") & (table["item"] == 2)], id=None, value="b")
    assert_allclose(MODEL.filter(alone).mean.sort_index(), MODEL.filter(y[27:, 1]).mean)
    assert list(MODEL.forecast(alone, level=None).to_frame()) == ["ds", "mean"]


def test_exposure_and_weights(rng):
    wide, long = sales(rng, "missing")
    sizes = pd.DataFrame(rng.uniform(1, 2, wide.shape), wide.index, wide.columns)
    long["n"] = at_rows(sizes, long)
    panel = from_long(long, absent="missing", freq="MS")
    table = sizes.stack().rename("n").reset_index()[::-1]
    for name in "exposure", "weights":

        def agree(panel, given, wide_given, name=name):
            expected = at_rows(MODEL.filter(wide, **{name: wide_given}).mean, long)
            assert_allclose(MODEL.filter(panel, **{name: given}).mean, expected)

        by_row = sizes.where(wide.notna())
        agree(from_long(long, absent="missing", freq="MS", **{name: "n"}), None, by_row)
        agree(panel, long["n"].sort_index(), by_row)
        agree(panel, long["n"].to_numpy(), by_row)
        agree(panel, table, sizes)
        agree(panel, sizes.iloc[0].to_dict(), sizes.iloc[0])
        agree(panel, sizes["s01"][::-1], sizes["s01"])
    ahead = table.assign(ds=table["ds"] + pd.DateOffset(months=40))
    whole = {"exposure": table, "future_exposure": ahead, "level": None}
    found = pivot(MODEL.forecast(panel, 2, **whole).to_frame(), "mean")
    expected = MODEL.forecast(wide, 2, exposure=sizes, future_exposure=sizes[:2].to_numpy()).mean
    assert_allclose(found, expected)


def test_start_and_end():
    table = pd.DataFrame({"unique_id": list("aab"), "ds": [2, 4, 3], "y": [1, 2, 3]})
    nan = np.nan

    def spans(table=table, **options):
        return unwrap(from_long(table, absent="zero", freq=1, **options)).dense()[..., 0].T

    assert_array_equal(spans(), [[1, 0, 2], [nan, 3, 0]])
    assert_array_equal(spans(start=1, end=5), [[0, 1, 0, 2, 0], [0, 0, 3, 0, 0]])
    expected = [[nan, 1, 0, 2], [0, 0, 3, nan]]
    assert_array_equal(spans(start={"b": 1}, end=pd.Series({"b": 3, "c": 3})), expected)
    columns = table.assign(born=[None, None, 1], gone=[4, 4, 3])
    assert_array_equal(spans(columns, start="born", end="gone"), expected)


def test_series_without_a_rule_are_forecast_from_their_own_ends():
    table = pl.DataFrame(
        {"unique_id": list("aab"), "ds": ["2024-01", "2024-02", "2024-01"], "y": 1}
    )
    dates = HALF.forecast(from_long(table), level=None).to_frame()["ds"]
    assert dates.to_list() == [datetime.date(2024, 3, 1), datetime.date(2024, 2, 1)]


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"ds": [1, 1, 2]}, {"absent": "zero"}, "'a' has two rows at 1, rows 0 and 1"),
        ({}, {}, "'a' has no row at 2; .*absent='zero'"),
        ({"ds": [1, 4, 5]}, {"freq": 2}, "time 4 is not a whole number"),
        ({"ds": [1, None, 2]}, {}, "time column 'ds' is empty in row 1"),
        ({"ds": ["1/2/2020"] * 3}, {}, "could be 01 February 2020 or 02 January 2020"),
        ({"ds": [0, 10**12, 1]}, {"freq": 1, "absent": "zero"}, "limit"),
        ({"unique_id": ["a", None, "b"]}, {}, "id column 'unique_id' is empty in row 1"),
        ({"y": list("123")}, {}, "value column 'y' must hold real numbers"),
        ({}, {"value": "sales"}, "value names the column 'sales'"),
        ({}, {"freq": "D"}, "freq does not suit"),
        ({}, {"freq": "fortnight"}, "freq must be"),
        ({}, {"absent": "zero", "start": 2}, "'a' has a row at 1, beyond its start"),
        ({}, {"absent": "zero", "end": 9}, "give freq"),
        ({}, {"absent": "zero", "exposure": "y"}, "no exposure"),
        ({}, {"absent": "irregular", "freq": 1}, "no meaning"),
    ],
)
@pytest.mark.parametrize("convert", LIBRARIES)
def test_bad_tables(convert, change, options, message):
    table = pd.DataFrame({"unique_id": list("aab"), "ds": [1, 3, 2], "y": 1} | change)
    with pytest.raises((ValueError, TypeError), match=message):
        from_long(convert(table), **options)


def test_a_bad_value_is_named_by_id_and_date():
    table = pd.DataFrame({"unique_id": list("bba"), "ds": MONTHS[[2, 1, 0]], "y": [-1, 1, 1]})
    with pytest.raises(ValueError, match=r"series 'b', position 1 \(2020-03-01\)"):
        MODEL.filter(from_long(table))


def test_memory_follows_rows():
    n = 3000
    ids = np.repeat(np.arange(n), 3)
    table = pd.DataFrame({"unique_id": ids, "ds": ids + np.tile([0, 1, 3], n), "y": 1.0})
    MODEL.forecast(from_long(table[:9], absent="missing"), level=None).to_frame()
    tracemalloc.start()
    MODEL.forecast(from_long(table, absent="missing"), level=None).to_frame()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * n * n / 20
    whole = table.assign(ds=np.tile([0, 1, 2], n))
    assert np.shares_memory(from_long(whole).values, whole["y"].to_numpy())


@pytest.mark.parametrize("absent", ["zero", "missing", "irregular"])
def test_steps_are_the_head_of_the_calendar(rng, absent):
    _, long = sales(rng, absent)
    panel = from_long(long, absent=absent)
    panel = unwrap(panel)
    head = panel.steps(20)
    assert_array_equal(head.dense(), panel.dense()[:20])
    model = ew.Model("poisson", halflife=pd.Timedelta("60D")) if absent == "irregular" else MODEL
    weights = rng.uniform(1, 2, len(long))
    whole = model.filter(panel, weights=weights).mean
    part = model.filter(head, weights=panel.cut(weights, "weights", 20)).mean
    pd.testing.assert_series_equal(part, whole[long["ds"] <= panel.times[19]])
    assert_array_equal(head.to_end().dense(), head.dense())


def test_ids_with_one_hash_stay_apart(monkeypatch):
    true_hash = pl.Series.hash
    monkeypatch.setattr(pl.Series, "hash", lambda ids, seed: true_hash(ids, seed) * min(seed, 1))
    table = pl.DataFrame({"unique_id": ["a"] * 70_000 + ["b"], "ds": range(70_001), "y": 1.0})
    assert list(ew.Panel.from_long(table).ids) == ["a", "b"]


def test_factorize_equals_pandas(rng):
    for column in rng.integers(-9000, 9000, 50_000) << 32, np.tile(np.arange(5000), 3):
        wanted = *pd.factorize(column), np.sort(np.unique(column, return_index=True)[1])
        for found, expected in zip(grouping.factorize(column), wanted, strict=True):
            assert_array_equal(found, expected)


def test_carparts_without_its_zero_rows(real_data):
    y = real_data("carparts")
    y = y[:, np.nansum(y, axis=0) > 0]
    months = pd.date_range("1998-01-01", periods=len(y), freq="MS")
    step, part = np.nonzero(y > 0)
    table = pl.DataFrame({"unique_id": part, "ds": months[step].to_numpy(), "y": y[step, part]})
    seen = pd.DataFrame(y, months).notna()
    spans = {"start": seen.idxmax(), "end": seen[::-1].idxmax()}
    panel = from_long(table.sample(fraction=1, shuffle=True, seed=0), absent="zero", **spans)
    found = pivot(MODEL.forecast(panel, 12, level=None).to_frame(), "mean")
    assert found.index[0] == months[-1] + pd.DateOffset(months=1)
    assert_allclose(found, MODEL.forecast(y[:, seen.iloc[-1]], 12).mean)  # the others have ended


@pytest.mark.parametrize("n_steps", [12, 300])
def test_a_series_that_stops_within_a_chunk_goes_on_from_its_state(n_steps):
    ends = {"a": n_steps, "b": n_steps - 4, "c": 6, "d": n_steps}
    rows = [(key, t, float(t % 4 + ord(key) % 3)) for key in ends for t in range(ends[key])]
    table = pd.DataFrame(rows, columns=["unique_id", "ds", "y"])
    later = table["ds"] >= 5
    whole, head, tail = map(ew.Panel.from_long, (table, table[~later], table[later]))
    stream = MODEL.stream()
    stream.advance(head)
    assert_allclose(stream.score(tail).per_step, MODEL.score(whole).per_step[later])
    assert_allclose(stream.update(tail).mean, MODEL.filter(whole).mean[later])
    assert_allclose(stream.forecast().mean, MODEL.forecast(whole).mean)
    fit = ew.fit(head, "poisson", discount=0.8, data_weight=0.7)
    assert_allclose(fit.update(tail).forecast().mean, fit.apply(whole).forecast().mean)
