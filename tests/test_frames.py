"""Wide frames, single columns and DataArrays give the array's numbers under their own labels."""

import datetime
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

import ewfast as ew
from ewfast.data import tables, unwrap

MODEL = ew.Model("poisson", discount=0.8, data_weight=0.7, anchor=2.0)
HALF = ew.Model("poisson", discount=0.5)
DATES = pd.date_range("2024-01-01", periods=30, name="day")


@pytest.fixture
def frame(rng):
    y = rng.poisson(3, (30, 11)).astype(float)
    y[rng.random(y.shape) < 0.1] = np.nan
    return pd.DataFrame(y, DATES, pd.Index(list("abcdefghijk"), name="shop"))


@pytest.mark.parametrize(
    "y",
    [
        pd.Series([9, np.nan, 0]),
        pd.Series([9, pd.NA, 0], dtype="Int64"),
        pd.Series([9, pd.NA, 0], dtype=object),
        pd.Series([9, None, 0], dtype="float64[pyarrow]"),
        pd.DataFrame({"a": pd.array([9, pd.NA, 0], "Float64"), "b": [True, False, True]}),
        pl.Series([9, None, 0]),
        pl.Series([9, np.nan, 0.0], dtype=pl.Float64),
        pl.Series([9, None, 0]).cast(pl.Decimal(5, 1)),
        pl.DataFrame({"a": [9, None, 0], "b": [True, None, False]}),
        pl.DataFrame({"a": [9.0, None, 0.0], "b": [1.0, 2.0, 3.0]}),
        pa.array([9, None, 0]),
        pa.chunked_array([[9.0], [None, 0.0]]),
        pa.table({"a": [9, None, 0]}),
        pa.record_batch({"a": [9, None, 0]}),
        xr.DataArray([9, np.nan, 0]),
    ],
)
def test_null_is_missing(y):
    mean = HALF.filter(y).mean
    assert type(mean).__module__.split(".")[0] == type(y).__module__.split(".")[0]
    assert_allclose(np.asarray(mean["a"] if hasattr(mean, "columns") else mean), [9, 9, 1.8])


def test_pandas_equals_its_own_ewm_and_is_not_copied(frame):
    estimate = ew.Model("gaussian", discount=0.8).filter(frame)
    pd.testing.assert_frame_equal(estimate.mean, frame.ewm(alpha=0.2).mean())
    pd.testing.assert_frame_equal(estimate.variance, frame.ewm(alpha=0.2).var(bias=True))
    assert_allclose(estimate.moments["c"][1], (frame["c"] ** 2).ewm(alpha=0.2).mean())
    assert np.shares_memory(unwrap(frame).values, frame.to_numpy())
    pd.testing.assert_series_equal(HALF.filter(frame["c"]).mean, frame["c"].ewm(alpha=0.5).mean())
    pd.testing.assert_frame_equal(MODEL.smooth(frame.T, axis=1).mean, MODEL.smooth(frame).mean.T)


@pytest.mark.parametrize("convert", [lambda x: x, pl.from_pandas, pa.table])
def test_a_column_of_dates_labels_the_steps(frame, convert):
    table = convert(frame.reset_index())
    mean = MODEL.predict(table).mean
    assert type(mean) is type(table)
    mean = mean if isinstance(mean, pd.DataFrame) else mean.to_pandas()
    assert list(mean) == ["day", *frame]
    assert_array_equal(mean["day"], DATES)
    assert_array_equal(mean.iloc[:, 1:], MODEL.predict(frame.to_numpy()).mean)
    forecast = MODEL.forecast(table, 2, level=None)
    assert_array_equal(forecast.mean["day"], pd.date_range("2024-01-31", periods=2))
    assert_array_equal(MODEL.score(table).to_frame()["total"], MODEL.score(frame.to_numpy()).total)


@pytest.mark.parametrize("build", [pl.DataFrame, pa.table])
@pytest.mark.parametrize("dtype", ["f8", "f4", "i8"])
def test_long_columns_are_read_in_place(rng, build, dtype):
    y = rng.poisson(3, (9001, 19)).astype(dtype)
    columns = {f"s{i}": y[:, i].copy() for i in rng.permutation(19)}
    table = build({f"s{i}": columns[f"s{i}"] for i in range(19)})
    for method in MODEL.filter, MODEL.smooth, lambda y: MODEL.predict(y, 3):
        estimate = method(table)
        assert_allclose(estimate.mean, method(y).mean, rtol=1e-6 if dtype == "f4" else 1e-14)
        assert "values" not in vars(estimate._batch)
    assert_array_equal(estimate.to_frame()["observed"], y.ravel("F"))
    columns["s7"] = np.where(np.arange(9001) == 9000, -1, columns["s7"]).astype(dtype)
    with pytest.raises(ValueError, match="'s7', position 9000"):
        MODEL.filter(build(columns))


@pytest.mark.parametrize(
    "months",
    [
        ["2024-01", "2024-02", "2024-03"],
        [datetime.date(2024, month, 1) for month in (1, 2, 3)],
        pd.period_range("2024-01", periods=3, freq="M"),
    ],
)
def test_dates_without_a_date_dtype(months):
    table = pd.DataFrame({"month": months, "a": [9, None, 0]})
    others = [] if isinstance(months, pd.Index) else [pl.from_pandas(table), pa.table(table)]
    for y in table, table.set_index("month"), *others:
        mean = HALF.filter(y).mean
        assert_allclose(mean["a"], [9, 9, 1.8])
        if mean.shape[1] == 2:
            assert mean["month"].equals(y["month"])
        assert str(next(iter(HALF.forecast(y).to_frame()["month"]))).startswith("2024-04")


def test_names_that_only_begin_like_dates_stay_names():
    seasons = pd.Series([9, 0], ["2011-12", "2012-13"])
    assert HALF.filter(seasons).mean.to_dict() == {"2011-12": 9, "2012-13": 3}


def test_float32_stays():
    y = np.arange(6, dtype=np.float32).reshape(3, 2)
    assert set(HALF.filter(pd.DataFrame(y)).mean.dtypes) == {np.dtype("f4")}
    assert set(HALF.filter(pl.DataFrame(y)).mean.dtypes) == {pl.Float32}


@pytest.mark.parametrize(
    ("y", "error", "message"),
    [
        (pd.DataFrame({"id": ["a"], "y": [1]}), TypeError, "'id'.*from_long"),
        (pl.DataFrame({"id": ["a"], "y": [1]}), TypeError, "'id'.*from_long"),
        (pl.DataFrame({"y": [1]}).lazy(), TypeError, "collect"),
        (pd.Series([1, 2], DATES[1::-1]), ValueError, "back in time at position 1"),
        (pd.DataFrame({"a": 1, "b": [2, np.inf]}, DATES[:2]), ValueError, r"'b'.* 1 \(2024-01-02"),
        (pd.Series(1, pd.MultiIndex.from_product([DATES, ["a", "b"]])), ValueError, "unstack"),
        (pd.Series([1, 2], ["2024-02", "2024-01"]), ValueError, "back in time at position 1"),
        (pl.DataFrame({"t": ["2024-02", "2024-01"], "y": 1}), ValueError, "back in time"),
        (pd.DataFrame({"unique_id": [1, 2], "ds": DATES[0], "y": 1}), ValueError, "from_long"),
        (xr.Dataset({"a": ("t", [1])}), TypeError, "variables"),
    ],
)
def test_bad_frames(y, error, message):
    with pytest.raises(error, match=message):
        HALF.filter(y)


def test_exposure_follows_labels(frame, rng):
    exposure = pd.DataFrame(rng.uniform(1, 2, frame.shape), frame.index, frame.columns)
    y, n = frame.to_numpy(), exposure.to_numpy()
    shuffled = exposure.iloc[rng.permutation(30), rng.permutation(11)]
    for given, plain in [
        (shuffled, n),
        (shuffled["c"], n[:, 2]),
        (shuffled.loc[DATES[0]], n[0]),
        (shuffled.loc[DATES[0]].to_dict(), n[0]),
    ]:
        expected = MODEL.filter(y, exposure=plain).mean
        assert_array_equal(MODEL.filter(frame, exposure=given).mean, expected)
    polars = MODEL.filter(pl.from_pandas(frame), exposure=pl.from_pandas(exposure.iloc[:, ::-1]))
    assert_array_equal(polars.mean, MODEL.filter(y, exposure=n).mean)
    with pytest.raises(ValueError, match="exposure has no value for 'k'"):
        MODEL.filter(frame, exposure=exposure.iloc[:, :-1])
    with pytest.raises(ValueError, match="0 rows for the time 2024-01-01"):
        MODEL.filter(frame, exposure=exposure.shift(1, freq="D"))


def test_index_as_times():
    y = pd.Series([9, np.nan, 0], DATES[[0, 2, 3]].tz_localize("Europe/Oslo"))
    model = ew.Model("poisson", halflife=pd.Timedelta("1D"))
    assert model.filter(y, times=y.index).mean.iloc[-1] == pytest.approx(1)


def test_columns_as_components(rng):
    frame = pd.DataFrame(rng.normal(size=(30, 3)), DATES, list("xyz"))
    estimate = ew.Model("multivariate_gaussian", discount=0.8).filter(frame)
    pd.testing.assert_frame_equal(estimate.mean, frame.ewm(alpha=0.2).mean())
    expected = frame["x"].ewm(alpha=0.2).cov(frame["z"], bias=True)
    assert_allclose(estimate.params["covariance"]["x", "z"], expected, atol=1e-12)
    assert_allclose(estimate.to_frame()["covariance_x_z"], expected, atol=1e-12)
    polars = ew.Model("multivariate_gaussian", discount=0.8).filter(pl.from_pandas(frame))
    assert polars.mean.columns == list("xyz")
    assert_allclose(polars.params["covariance"]["x_z"], expected, atol=1e-12)


def test_product_channels_follow_names():
    frame = pd.DataFrame({"wait": [0.5, 2.0], "sales": [3, 0]})
    estimate = ew.Model(ew.Product(sales="poisson", wait="exponential"), discount=0.5).filter(frame)
    assert_allclose(estimate.params["sales"]["rate"], [3, 1])
    pd.testing.assert_frame_equal(estimate.mean, frame.ewm(alpha=0.5).mean())
    model = ew.Model(ew.Product(won=ew.Categorical(2), wait="exponential"), discount=0.5)
    estimate = model.filter(frame[["wait"]].assign(won=1))
    assert_array_equal(estimate.params["won"]["p"], [[0, 1], [0, 1]])
    assert_array_equal(estimate.to_frame()["won_p_1"], [1, 1])


@pytest.mark.parametrize("stated", [True, False])
@pytest.mark.parametrize(
    ("freq", "zone"),
    [(freq, None) for freq in ("D", "B", "W-WED", "MS", "ME", "BME", "QS-FEB", "YE", "15min")]
    + [("D", "America/New_York"), ("h", "America/New_York"), ("MS", "Europe/Oslo")],
)
def test_forecast_dates_are_those_of_pandas(freq, zone, stated):
    dates = pd.date_range("2024-03-01", periods=400, freq=freq if freq != "YE" else "12ME", tz=zone)
    for n in 9, 250:
        index = dates[:n] if stated else pd.DatetimeIndex(dates[:n], freq=None)
        forecast = HALF.forecast(pd.Series(1.0, index), 20)
        assert list(forecast.mean.index) == list(dates[n : n + 20])


def test_forecast_labels_without_a_datetime_calendar():
    def index_after(index, **options):
        return list(HALF.forecast(pd.Series(1.0, index), 2, **options).mean.index)

    months = pd.period_range("2024-10", periods=5, freq="M")
    assert index_after(months[:3]) == list(months[3:])
    assert index_after(pd.Index([2000, 2005], name="year")) == [2010, 2015]
    assert index_after(list(DATES.date[:3])) == [datetime.date(2024, 1, day) for day in (4, 5)]
    assert index_after(DATES[[0, 1, 9]]) == [1, 2]
    assert index_after(DATES[[0, 1, 9]], future_times=DATES[[12, 20]]) == list(DATES[[12, 20]])


def test_xarray_goes_by_name(rng):
    y = rng.poisson(3, (2, 30, 3)).astype(float)
    coords = {"shop": ["p", "q"], "time": DATES.to_numpy(), "item": [7, 8, 9]}
    cube = xr.DataArray(y, coords, name="sales").assign_coords(area=("shop", [1.5, 2.5]))
    xr.testing.assert_identical(
        MODEL.filter(cube).mean, cube.copy(data=MODEL.filter(y, axis=1).mean)
    )
    assert_array_equal(MODEL.filter(cube, axis="item").mean, MODEL.filter(y, axis=2).mean)
    exposure = xr.DataArray([3.0, 2.0, 1.0], {"item": [9, 8, 7]})
    expected = MODEL.filter(y, axis=1, exposure=np.array([[[1.0, 2.0, 3.0]]])).mean
    assert_array_equal(MODEL.filter(cube, exposure=exposure).mean, expected)
    model = ew.Model("poisson", discount=xr.DataArray([0.9, 0.5], {"shop": ["q", "p"]}))
    assert_allclose(model.filter(cube).mean.sel(shop="p"), HALF.filter(y[0]).mean)
    assert MODEL.score(cube).total.dims == ("shop", "item")
    forecast = MODEL.forecast(cube, 2, level=None)
    assert forecast.mean.dims == cube.dims
    assert_array_equal(forecast.mean.time, pd.date_range("2024-01-31", periods=2))
    table = forecast.to_frame().set_index(["shop", "time", "item"])["mean"]
    assert_array_equal(table.to_xarray(), MODEL.forecast(y, 2, axis=1).mean)
    shares = ew.Model("multinomial", discount=0.5).filter(cube).mean
    assert shares.dims == cube.dims
    assert_allclose(shares.sum("item"), 1)
    with pytest.raises(ValueError, match="time dimension"):
        MODEL.filter(cube, axis="day")


def test_to_frame(frame):
    estimate = MODEL.filter(frame)
    table = estimate.to_frame(level=90)
    assert list(table) == ["shop", "day", "observed", "mean", "rate", "lower_90", "upper_90"]
    for name, wide in ("observed", frame), ("upper_90", estimate.interval(90)[1]):
        assert_array_equal(table.pivot(index="day", columns="shop", values=name), wide)
    score = MODEL.score(frame)
    sums = score.to_frame(per_step=True).groupby("shop")["score"].sum()
    assert_allclose(sums, score.total[sums.index])
    forecast = MODEL.forecast(frame.to_numpy(), 3, level=80, n_paths=50)
    table = forecast.to_frame()
    assert list(table) == ["series", "horizon", "mean", "lower_80", "upper_80"]
    wide = table.pivot(index="horizon", columns="series", values="upper_80")
    assert_array_equal(wide.loc[[1, 2, 3]], forecast.upper[80])


def test_tables_of_arrays_use_the_installed_library(monkeypatch):
    estimate = HALF.filter([1, 2])
    monkeypatch.setattr(tables, "find_spec", lambda name: name != "pandas")
    assert isinstance(estimate.to_frame(), pl.DataFrame)
    monkeypatch.setattr(tables, "find_spec", lambda name: None)
    with pytest.raises(ImportError, match="pandas, polars or pyarrow"):
        estimate.to_frame()


def test_arrays_load_no_frame_library():
    code = (
        "import sys, ewfast; ewfast.Model('poisson', discount=[0.5]).stream();"
        "assert not {'narwhals', 'pandas', 'polars', 'pyarrow', 'xarray'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def _across():
    days = pd.date_range("2020-01-22", periods=40)
    return pd.DataFrame(np.arange(120.0).reshape(3, 40) % 7, [11, 12, 13], days)


ACROSS = {
    "dates": lambda y: y,
    "periods": lambda y: y.T.to_period().T,
    "unstacked": lambda y: y.stack().to_frame("sold").unstack(),
    "text": lambda y: y.rename(columns=lambda x: f"{x.month}/{x.day}/20").assign(total=1),
    "months": lambda y: y.set_axis(
        pd.period_range("2020", periods=40, freq="M").astype(str), axis=1
    ),
    "polars": lambda y: pl.from_pandas(y.rename(columns=str)).with_columns(id=pl.lit("a")),
    "arrow": lambda y: pa.table(y.rename(columns=lambda x: f"{x:%d %b %Y}").reset_index()),
}


@pytest.mark.parametrize("convert", ACROSS.values(), ids=ACROSS)
def test_dates_across_the_columns_are_refused(convert):
    y = convert(_across())
    verbs = [HALF.filter, HALF.predict, HALF.smooth, HALF.score, HALF.outliers, ew.fit]
    verbs += [HALF.stream().update, lambda y: HALF.forecast(y, horizon=1)]
    verbs += [lambda y: ew.fit(y, "ets"), lambda y: ew.fit(y, "poisson", pool="partial")]
    verbs += [lambda y: ew.fit(y, "poisson"), lambda y: ew.backtest(y, horizon=1, origins=1)]
    for verb in verbs:
        with pytest.raises(ValueError, match="columns are named by dates"):
            verb(y)


def test_dates_may_name_series():
    y = _across()
    wanted = y.ewm(alpha=0.5).mean().to_numpy()
    assert_allclose(HALF.filter(y, axis=0).mean, wanted)
    assert_allclose(HALF.filter(y.T.T, axis=1).mean.T, y.T.ewm(alpha=0.5).mean())
    days = ["2019-01-01", "2019-01-02", "2019-01-03"]
    for timed in y.rename_axis("week"), y.set_axis(days), y.set_axis(pd.to_datetime(days)):
        assert_allclose(HALF.filter(timed).mean, wanted)
    contracts = pl.from_pandas(y.rename(columns=str).assign(traded=days))
    assert_allclose(HALF.filter(contracts).mean.drop("traded"), wanted)
    for code in "2024{:02}", "20{:02}", "1.1.{}", "55-66-{:02}":
        ids = [code.format(k % 9 + 1) for k in range(40)]
        assert_allclose(HALF.filter(y.set_axis(ids, axis=1)).mean, wanted)
