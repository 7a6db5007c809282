"""Time means what the dates mean: seasons, absent periods, zones and frequencies."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

import ewfast as ew
from ewfast import ets
from ewfast.cli import main
from ewfast.data import seasons, unwrap

HALF = ew.Model("poisson", discount=0.5)
SIX_DAYS = pd.offsets.CustomBusinessDay(weekmask="Mon Tue Wed Thu Fri Sat")
from_long = ew.Panel.from_long


def long_of(y):
    return pd.DataFrame({"unique_id": "y", "ds": y.index, "y": y.to_numpy()})


def cube_of(y):
    return xr.DataArray(y.to_numpy()[:, None], {"ds": y.index.rename("ds"), "series": ["y"]})


# A dated Series in every container
CONTAINERS = {
    "series": lambda y: y.rename_axis("ds"),
    "column": lambda y: long_of(y)[["ds", "y"]],
    "polars": lambda y: pl.from_pandas(long_of(y)[["ds", "y"]]),
    "arrow": lambda y: pa.table(long_of(y)[["ds", "y"]]),
    "xarray": cube_of,
    "dask array": lambda y: cube_of(y).chunk({"ds": 50}),
    "panel": lambda y: from_long(long_of(y)),
    "polars panel": lambda y: from_long(pl.from_pandas(long_of(y)), absent="missing"),
    "dask table": lambda y: ew.chunked.from_long(dd.from_pandas(long_of(y), npartitions=2)),
}
IN_MEMORY = [name for name in CONTAINERS if "dask" not in name]


def table_of(result, **options):
    table = result.to_frame(**options)
    table = table.compute() if hasattr(table, "compute") else table
    return (table if isinstance(table, pd.DataFrame) else table.to_pandas()).set_index("ds")


def noisy(pattern, index):
    return pd.Series(pattern + np.random.default_rng(0).normal(0, 0.3, len(index)), index, name="y")


def monthly(count=72):
    """95 in December, and 10 otherwise."""
    months = pd.date_range("2015-01-01", periods=count, freq="MS")
    return noisy(np.where(months.month == 12, 95, 10), months)


def trough_at_noon(start, end, freq="h", zone="Europe/London"):
    times = pd.date_range(start, end, freq=freq, tz=zone)
    return noisy(np.where((times.hour == 12) & (times.minute == 0), 20, 50), times)


def is_noon(times):
    return (times.hour == 12) & (times.minute == 0)


@pytest.mark.parametrize("name", CONTAINERS)
def test_an_absent_month_is_a_missing_step(name):
    y, wrap = monthly(), CONTAINERS[name]
    dropped = y.drop(y.index[[30, 66]])
    blanked = dropped.reindex(y.index).to_numpy()
    fit, plain = ets.fit(data := wrap(dropped), 12, "ANA"), ets.fit(blanked, 12, "ANA")
    ahead = table_of(fit.forecast(12))
    assert list(ahead.index) == list(pd.date_range("2021-01-01", periods=12, freq="MS"))
    assert_allclose(ahead["mean"], [10] * 11 + [95], atol=0.5)
    assert_allclose(ahead["upper_95"], plain.forecast(12).upper[95])
    rows = y.index.isin(dropped.index)
    fitted = table_of(fit.filter(data))
    assert_allclose(fitted["fitted"][dropped.index], plain.filter(blanked).fitted[rows])


@pytest.mark.parametrize("name", [*IN_MEMORY, "dask array"])
def test_an_update_counts_the_months_before_and_within_it(name):
    y, wrap = monthly(), CONTAINERS[name]
    later = y.iloc[[62, 63, 65, 68, 71]]
    blanked = later.reindex(y.index[60:]).to_numpy()
    fit, plain = ets.fit(wrap(y[:60]), 12, "ANA"), ets.fit(y[:60].to_numpy(), 12, "ANA")
    score = table_of(fit.score(wrap(later), follows=True), per_step=True)["score"].dropna()
    assert_allclose(score, plain.score(blanked, follows=True).per_step[[2, 3, 5, 8, 11]])
    whole = pd.concat([y[:60], later])
    for moved in fit.update(wrap(later[:3])).update(wrap(later[3:])), fit.apply(wrap(whole)):
        ahead = table_of(moved.forecast(2))
        assert ahead.index[0] == pd.Timestamp("2021-01-01")
        assert_allclose(ahead["upper_95"], plain.update(blanked).forecast(2).upper[95])


@pytest.mark.parametrize("name", ["series", "polars", "panel", "xarray"])
def test_a_backtest_compares_each_forecast_with_its_own_date(name):
    y = monthly()
    dropped = y.drop(y.index[[30, 62]])
    options = {"horizon": 4, "period": 12, "model": "ANA"}
    found = ew.backtest(CONTAINERS[name](dropped), "ets", origins=[59, 68], **options)
    plain = ew.backtest(dropped.reindex(y.index).to_numpy(), "ets", origins=[60, 70], **options)
    assert_allclose(found.error.reshape(2, 4), plain.error)
    assert list(table_of(found).index) == list(y.index[[60, 61, 63, 70, 71]])


def test_an_absent_period_of_other_calendars():
    y = monthly()
    expected = ets.fit(y.where(y.index != y.index[66]).to_numpy(), 12, "ANA").forecast(2).mean
    numerals = pd.Index(100 * y.index.year + y.index.month, name="month")
    last_trading_days = y.index + pd.offsets.BMonthEnd()
    last_trading_days -= pd.to_timedelta(1 * (y.index.month == 3), "D")  # Good Friday
    for index, following in [
        (y.index.to_period("M"), pd.Period("2021-01")),
        (numerals, 202101),
        (100 * numerals + 1, 20210101),
        (pd.RangeIndex(72, name="t"), 72),
        (pd.Index(2015 + np.arange(72) / 12, name="year"), pytest.approx(2021)),
        (y.index.strftime("%Y-%m"), y.index[-1].date().replace(2021, 1)),
        (last_trading_days, 1),
    ]:
        ahead = ets.fit(y.set_axis(index).drop(index[66]), 12, "ANA").forecast(2).mean
        assert_allclose(ahead, expected)
        assert ahead.index[0] == following


def test_a_model_with_no_season_counts_rows():
    y = monthly().drop(pd.Timestamp("2020-07-01"))
    assert_array_equal(ets.fit(y, model="AAN").loglik, ets.fit(y.to_numpy(), model="AAN").loglik)
    assert_allclose(HALF.filter(y).mean, y.ewm(alpha=0.5).mean())


@pytest.mark.parametrize("name", CONTAINERS)
@pytest.mark.parametrize(
    ("start", "end"),
    [
        ("2020-03-15", "2020-04-02"),
        ("2020-03-15", "2020-03-28 18:00"),
        ("2020-10-10", "2020-10-28"),
    ],
)
def test_a_season_stays_with_the_clock(name, start, end):
    y = trough_at_noon(start, end)
    ahead = table_of(ets.fit(CONTAINERS[name](y), 24, "ANA").forecast(48))
    assert list(ahead.index) == list(pd.date_range(y.index[-1], periods=49, freq="h")[1:])
    assert_allclose(ahead["mean"], np.where(is_noon(ahead.index), 20, 50), atol=0.5)


@pytest.mark.parametrize("name", ["series", "polars", "panel"])
@pytest.mark.parametrize("cut", ["00:30", "01:00", "01:30", "05:00"])
def test_chunks_may_part_inside_a_repeated_hour(name, cut):
    y, wrap = trough_at_noon("2020-10-15", "2020-10-27", "30min"), CONTAINERS[name]
    early = y.index < pd.Timestamp(f"2020-10-25 {cut}Z")
    fit = ets.fit(wrap(y[early]), 48, "ANA")
    for each in fit, fit.update(wrap(y[~early])):
        ahead = table_of(each.forecast(60))
        assert_allclose(ahead["mean"], np.where(is_noon(ahead.index), 20, 50), atol=0.6)
    assert_allclose(ahead["mean"], table_of(fit.apply(wrap(y)).forecast(60))["mean"])
    parts = table_of(fit.filter(wrap(y)))
    assert list(parts.index) == list(y.index) and parts["residuals"].abs().max(skipna=False) < 1.5


@pytest.mark.parametrize("end", ["2020-03-28 18:00", "2020-10-24 18:00"])
def test_totals_and_paths_across_a_clock_change(end):
    y = trough_at_noon(pd.Timestamp(end) - pd.Timedelta("12D"), end)
    fit = ets.fit(y, 24, "ANA")
    each, total = fit.forecast(30), fit.forecast(30, cumulative=True)
    assert_allclose(total.mean, each.mean.cumsum())
    assert_allclose(each.paths.mean(axis=0), each.mean, atol=0.1)
    assert_allclose(total.upper[80], np.quantile(total.paths, 0.9, axis=0), atol=0.2)


def test_local_times_without_a_zone_may_repeat_an_hour():
    y = trough_at_noon("2020-10-15", "2020-10-27 23:30", "30min").tz_localize(None)
    ahead = ets.fit(y, 48, "ANA").forecast(48).mean
    assert_allclose(ahead, np.where(is_noon(ahead.index), 20, 50), atol=0.6)
    assert HALF.forecast(y).mean.index[0] == ahead.index[0] == pd.Timestamp("2020-10-28")


@pytest.mark.parametrize(
    ("freq", "periods", "first"),
    [("B", (5, 7), "2024-01-01"), (SIX_DAYS, (6, 7), "2024-01-01"), ("bh", (8, 24), "2024-01-01")],
)
def test_closed_days_and_hours_count_only_if_the_period_says_so(freq, periods, first):
    times = pd.date_range(first, periods=172, freq=freq)
    y = noisy(10.0 * (times.hour if freq == "bh" else times.day_of_week), times)
    for period in periods:
        past = y[:160].drop(times[[50, 151]])
        ahead = table_of(ets.fit(CONTAINERS["polars"](past), period, "ANA").forecast(12))
        assert list(ahead.index) == list(times[160:])
        assert_allclose(ahead["mean"], y[160:], atol=1.5)


def test_leap_days_and_53rd_weeks_may_be_left_out():
    days, weeks = (pd.date_range("2014", "2021-06-30", freq=freq) for freq in ("D", "W-MON"))
    days, weeks = days[days.strftime("%m%d") != "0229"], weeks[weeks.strftime("%V") != "53"]
    for times, period in (days, 365), (weeks, 52):
        y = noisy(np.arange(len(times)) % period, times)
        fits = (ets.fit(x, period, "ANA", states="heuristic") for x in (y, y.to_numpy()))
        assert_array_equal(*(fit.forecast(3).mean for fit in fits))


def test_numbers_that_stand_for_dates():
    for freq, form in ("W", "%G%V"), ("MS", "%Y%m"), ("D", "%Y%m%d"):
        codes = pd.date_range("2020-09-01", periods=150, freq=freq).strftime(form).astype(int)
        panel = from_long(long_of(pd.Series(1.0, codes[:100].delete(5))), absent="zero")
        assert_array_equal(panel.times, codes[:100])
        assert_array_equal(table_of(HALF.forecast(panel, 50, level=None)).index, codes[100:])


def test_levels_of_an_index_must_not_skip_a_period_of_a_season():
    y = monthly()
    for months in y.index.month, y.index.strftime("%b"):
        z = y.set_axis(pd.MultiIndex.from_arrays([y.index.year, months], names=["year", "month"]))
        assert ets.fit(z, 12, "ANA").loglik == ets.fit(y, 12, "ANA").loglik
        for row in 3, 59, 66:
            with pytest.raises(ValueError, match="skip a period"):
                ets.fit(z.iloc[np.arange(72) != row], 12)
    dated = pd.concat({"store": y.drop(y.index[66])})
    with pytest.raises(ValueError, match="skip a period"):
        ets.fit(dated, 12)


def test_times_that_place_no_season_are_refused():
    y = trough_at_noon("2020-01-01", "2020-01-10")
    stray = pd.concat([y, y[5:6].shift(30, "min")]).sort_index()
    with pytest.raises(ValueError, match=r"keep to no calendar, as from 2020-01-01 05:00.*freq"):
        ets.fit(stray, 24)
    days = pd.bdate_range("2024-01-01", periods=60).union([pd.Timestamp("2024-01-13")])
    with pytest.raises(ValueError, match="most weeks have 5 rows"):
        ets.fit(noisy(days.day_of_week, days), 5)
    fit = ets.fit(monthly().set_axis(list(monthly().index)), 12, "ANA")
    with pytest.raises(ValueError, match="2021-01-15 is off the calendar"):
        fit.update(pd.Series([1.0], pd.to_datetime(["2021-01-15"])))


def test_numbers_places_and_usual_seasons():
    def calendar(index):
        return unwrap(pd.Series(0.0, index)).calendar

    autumn = calendar(pd.date_range("2020-10-25", periods=5, freq="h", tz="Europe/London"))
    assert seasons.numbers(autumn).tolist() == [0, 1, 1, 2, 3]
    assert seasons.numbers(autumn, [5]).tolist() == [0, 1, 2, 3, 4]
    assert seasons.numbers(autumn, since=np.datetime64("2020-10-23T23")).tolist()[0] == 24
    assert_allclose(24 * seasons.place_in(autumn, "day"), [0, 1, 1, 2, 3])
    assert_allclose(7 * seasons.place_in(autumn, "week")[0], 6)
    assert_allclose(366 * seasons.place_in(autumn, "year")[0], 298)
    for freq, expected in {
        "h": {"day": 24, "week": 168, "year": 8765.82},
        "D": {"week": 7, "year": 365.2425},
        "B": {"week": 5, "year": 260.89},
        SIX_DAYS: {"week": 6, "year": 313.06},
        "bh": {"day": 8, "week": 40, "year": 2087.1},
        "W": {"year": 52.18},
        "SMS": {"year": 24},
        "QE": {"year": 4},
        "YS": {},
    }.items():
        index = pd.date_range("2020-01-01", periods=100, freq=freq)
        for each in index, index.delete(40):
            assert seasons.usual_seasons(calendar(each)) == pytest.approx(expected, rel=1e-3)
        assert seasons.numbers(calendar(each)).tolist() == [*range(40), *range(41, 100)]
    assert seasons.usual_seasons(calendar(pd.period_range("2020", periods=3, freq="Q"))) == {
        "year": 4
    }


TABLES = [lambda x: x, pl.from_pandas, pa.table, lambda x: dd.from_pandas(x, npartitions=2)]


def panel_of(table, **options):
    return (ew.chunked.from_long if isinstance(table, dd.DataFrame) else from_long)(
        table, **options
    )


@pytest.mark.parametrize("convert", TABLES)
@pytest.mark.parametrize("freq", ["D", "W", "MS", "h", 1])
def test_absent_periods_are_zeros_without_freq(convert, freq):
    times = np.arange(11) if freq == 1 else pd.date_range("2024-01-01", periods=11, freq=freq)
    table = pd.DataFrame({"unique_id": "a", "ds": times[[0, 1, 9]], "y": 5})
    ahead = table_of(HALF.forecast(panel_of(convert(table), absent="zero"), level=None))
    assert ahead["mean"].to_dict() == {times[10]: pytest.approx(2.517, abs=1e-3)}


def test_the_calendar_of_a_sales_table():
    def times(*texts, absent="zero"):
        table = pd.DataFrame({"unique_id": "a", "ds": pd.to_datetime(np.ravel(texts)), "y": 5})
        return from_long(table, absent=absent).times

    assert len(times("2024-01-01", "2024-01-03", "2024-01-09")) == 9
    assert len(times("2024-01-04", "2024-01-05", "2024-01-08")) == 5
    assert len(times("2024-01-01", "2024-01-10")) == 10
    weekdays = pd.bdate_range("2024-01-01", periods=30)
    assert_array_equal(times(weekdays.delete([3, 17])), weekdays)
    ends = pd.date_range("2024-01-01", periods=8, freq="BME").delete(2).insert(2, "2024-03-28")
    assert_array_equal(times(ends), ends)
    stamps = "2024-01-01 09:00:07", "2024-01-01 09:13:20", "2024-01-03 11:00:00"
    assert len(times(*stamps, absent="missing")) == 3
    for uneven in stamps, ends.delete(5):
        with pytest.raises(ValueError, match=r"unevenly spaced.*give freq"):
            times(uneven)


def test_a_stream_of_sales_keeps_one_calendar():
    days = pd.bdate_range("2024-01-01", periods=40).delete([22, 27, 28, 31, 33, 35])
    table = pd.DataFrame({"unique_id": "a", "ds": days, "y": np.arange(34)})
    stream = HALF.stream()
    for rows in np.split(np.arange(34), [20, 23, 25, 26, 28, 32]):
        found = stream.update(from_long(table.iloc[rows], absent="zero")).mean
        assert_allclose(found, HALF.filter(from_long(table, absent="zero", freq="B")).mean[rows])


@pytest.mark.parametrize("name", IN_MEMORY)
@pytest.mark.parametrize(
    ("zone", "start", "clock"),
    [
        ("America/Santiago", "2020-08-30", "0h"),
        ("America/Havana", "2020-10-25", "0h"),
        ("Europe/Berlin", "2020-03-22", "150min"),
    ],
)
def test_wall_times_that_are_skipped_or_repeated(name, zone, start, clock):
    walls = pd.date_range(start, periods=14) + pd.Timedelta(clock)
    days = walls.tz_localize(zone, np.ones(14, bool), pd.Timedelta("1h"))
    for past in slice(0, 5), slice(0, 10), slice(7, 11):
        ahead = HALF.forecast(CONTAINERS[name](pd.Series(1.0, days[past])), 14 - past.stop)
        assert list(table_of(ahead).index) == list(days[past.stop :])


@pytest.mark.parametrize("convert", TABLES)
@pytest.mark.parametrize("freq", ["24h", "D"])
def test_24_hours_across_a_clock_change(convert, freq):
    days = pd.date_range("2020-03-25", periods=12, freq=freq, tz="Europe/London")
    table = convert(long_of(pd.Series(1.0, days[:9].delete(6))))
    ahead = HALF.forecast(panel_of(table, freq="24h", absent="missing"), 3, level=None)
    assert list(table_of(ahead).index) == list(days[9:])


STATED = [
    *("BMS", "BME", "BQS", "SMS", "SME", "24h", "bh", "WOM-3FRI", "2W-TUE", "CBME"),
    SIX_DAYS,
    pd.offsets.CustomBusinessDay(holidays=["2024-01-09", "2024-01-11"]),
    pd.offsets.DateOffset(months=1),
    pd.offsets.FY5253Quarter(),
]


@pytest.mark.parametrize("freq", STATED, ids=str)
@pytest.mark.parametrize("zone", [None, "dateutil/Europe/London", "UTC+05:30"])
def test_an_index_keeps_its_own_calendar(freq, zone, tmp_path):
    dates = pd.date_range("2024-01-01", periods=100, freq=freq, tz=zone, name="ds")
    y = pd.Series(1.0, dates[:3])
    stream = HALF.stream()
    stream.update(y)
    ew.save(stream, tmp_path / "stream")
    for ahead in (
        HALF.forecast(y, 97, level=None),
        ew.load(tmp_path / "stream").forecast(97, level=None),
        HALF.forecast(cube_of(y), 97, level=None),
        HALF.forecast(from_long(long_of(y), freq=freq), 97, level=None),
    ):
        pd.testing.assert_index_equal(table_of(ahead).index, dates[3:], check_freq=False)


PERIODS = {"h": 24, "30min": 48, "D": 7, "B": 5, SIX_DAYS: 6, "W-WED": 4, "SMS": 6, "ME": 12}
PERIODS |= {"MS": 12, "BMS": 3, "QS-FEB": 4}
ZONES = [None, "UTC", "Europe/London", "America/New_York", "Asia/Kolkata", "Australia/Lord_Howe"]


def drawn(seed):
    """A seasonal series with dropped periods, its period, and the two periods that come next."""
    rng = np.random.default_rng(seed)
    freq, period = list(PERIODS.items())[seed % len(PERIODS)]
    zone = ZONES[rng.integers(len(ZONES) - (freq == "h"))]
    start = pd.Timestamp(rng.choice(["2001-03-01", "2004-10-01"])) + pd.Timedelta(
        days=rng.integers(28)
    )
    dates = pd.date_range(start, periods=max(8 * period, 60), freq=freq, tz=zone)
    place = (
        (dates.hour * 60 + dates.minute) * period // 1440 if period >= 24 else np.arange(len(dates))
    )
    y = noisy(100 + 10 * rng.permutation(period)[place % period], dates)
    dropped = dates[rng.choice(np.arange(1, len(dates) - 3), rng.integers(4), replace=False)]
    return y[:-2].drop(dropped), period, y[-2:]


@pytest.mark.parametrize("seed", range(22))
def test_calendars_survive_every_container_and_a_file(seed, tmp_path):
    y, period, coming = drawn(seed)
    for name, wrap in CONTAINERS.items():
        if name in IN_MEMORY or seed % 4 == 0:
            ew.save(fit := ets.fit(wrap(y), period, "ANA"), tmp_path / "fit")
            for each in fit, ew.load(tmp_path / "fit"):
                ahead = table_of(each.forecast(2, level=None))["mean"]
                assert list(ahead.index) == list(coming.index), name
                assert str(ahead.index.tz) == str(y.index.tz), name
                assert_allclose(ahead, coming, atol=2, err_msg=name)


DAYS = pd.date_range("2024-01-01", periods=3)
STORES = pd.DataFrame({"day": DAYS.repeat(2), "store": [1, 2] * 3, "sold": [1, 50, 2, 60, 3, 70]})
YEARS = STORES.assign(year=np.repeat([2019, 2020, 2021], 2)).drop(columns="day")


@pytest.mark.parametrize(
    "y",
    [
        STORES,
        pl.from_pandas(STORES),
        pa.table(STORES.astype({"day": str})),
        STORES.set_index("day"),
        STORES.set_index("day")["sold"].to_xarray(),
        STORES.set_index("day")["sold"].to_xarray().chunk(),
        YEARS.set_index("year"),
        YEARS.set_index(["year", "store"]),
        YEARS.set_index(["store", "year"]).sort_index(),
        YEARS.set_index(["store", "year"]).sort_index().rename_axis([None, None]),
        YEARS.set_index(["store", "year"]).sort_index()["sold"].to_xarray().stack(t=[...]),
        pl.from_pandas(YEARS.sort_values("store")),
    ],
)
def test_series_are_never_blended(y):
    for call in HALF.filter, HALF.forecast, ets.fit, lambda y: ew.fit(y, "poisson"):
        with pytest.raises(ValueError, match=r"Panel\.from_long"):
            call(y)


def test_what_only_looks_blended_is_read():
    y = STORES.set_index("day")["sold"]
    events = ew.Model("poisson", halflife=pd.Timedelta("1D")).filter(y, times=y.index)
    assert events.mean.iloc[1] == 25.5
    for levels in (
        {"year": [2019, 2019, 2020], "month": [11, 12, 1]},
        {"year": [2019, 2019, 2020], "month": ["Nov", "Dec", "Jan"]},
        {"store": [7, 7, 7], "day": DAYS},
        {"day": ["13/01/2024", "01/02/2024", "02/02/2024"], "note": list("aba")},
    ):
        index = pd.MultiIndex.from_frame(pd.DataFrame(levels))
        assert HALF.filter(pd.Series([9, np.nan, 0], index)).mean.iloc[-1] == pytest.approx(1.8)
    assert HALF.filter(pd.Series([9, 0], pd.Index([8, 3], name="order"))).mean[3] == 3


FALLING = pd.DataFrame({"year": [2021, 2020, 2019], "a": [1, 2, 3]})


@pytest.mark.parametrize(
    "y",
    [
        FALLING,
        pl.from_pandas(FALLING),
        pa.table(FALLING),
        FALLING.set_index("year"),
        FALLING.set_index("year").rename_axis("Jahr"),
        FALLING.set_index("year").rename_axis(None),
        FALLING.set_index("year")["a"].to_xarray(),
        pd.Series([1, 2, 3], pd.Index([3, 1, 2], name="week")),
        pd.Series(
            [1, 2], pd.MultiIndex.from_tuples([(2020, 2), (2020, 1)], names=["year", "month"])
        ),
        pd.Series([1, 2], ["01.2021", "12.2020"]),
        pd.Series([1, 2], pd.period_range("2020", periods=2, freq="Y")[::-1]),
    ],
)
def test_time_never_runs_backward(y):
    with pytest.raises(ValueError, match="back"):
        HALF.filter(y)


@pytest.mark.parametrize("seed", range(len(PERIODS)))
def test_calendars_survive_the_command_line(seed, tmp_path):
    y, period, coming = drawn(seed)
    options = ["--family", "ets", "--model", "ANA", "--period", str(period), "--horizon", "2"]
    y.rename_axis("ds").to_csv(tmp_path / "y.csv")
    long_of(y).to_parquet(tmp_path / "y.parquet")
    for name, own in ("y.csv", []), ("y.parquet", ["--id", "unique_id"]):
        out = tmp_path / "ahead.parquet"
        assert main(["forecast", str(tmp_path / name), *options, *own, "-o", str(out)]) == 0
        ahead = pd.read_parquet(out)
        assert list(pd.to_datetime(ahead["ds"])) == list(coming.index), name
        assert_allclose(ahead["mean"], coming, atol=2, err_msg=name)
