"""Text becomes the dates that it means, or is refused with the cause."""

import datetime as dt

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import ewfast as ew
from ewfast.data.dates import BadDate, is_date, parse_dates

DAYS = [
    *("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%Y%m%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d%m%Y"),
    *("%d.%m.%y", "%m/%d/%y", "%d %b %Y", "%d-%b-%y", "%d%b%Y", "%B %d, %Y", "%A, %B %d, %Y"),
    "%G-W%V-%u",
]
MONTHS = "%Y-%m", "%YM%m", "%m/%Y", "%m.%Y", "%Y.%m", "%Y%m", "%m%Y", "%b-%y", "%B %Y", "%Y %b"
CLOCKS = " %H:%M", "T%H:%M:%S", ", %I:%M %p", " %H:%M:%S.%f"


def read(*texts, form=None):
    return parse_dates(list(texts), form=form).times.astype(str).tolist()


@pytest.mark.parametrize("form", [*DAYS, *MONTHS, *(DAYS[i] + c for i in (0, 5) for c in CLOCKS)])
def test_random_dates_are_read_back(form, rng):
    freq = "MS" if form in MONTHS else "D" if form in DAYS else "1507min"
    for year in 1931, 1967, 1998, 2023:
        year += 20 * ("%y" in form and year < 1950)
        times = pd.date_range(f"{year}-{rng.integers(1, 13)}", periods=60, freq=freq)
        times = times[::-1] if rng.random() < 0.5 else times
        texts = list(times.strftime(form))
        for given in texts, pa.array(texts):
            dates = parse_dates(given)
            np.testing.assert_array_equal(dates.times, times.values)
            assert (dates.zone, dates.monthly) == (None, form in MONTHS)


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (["2020-W53"], ["2020-12-28"]),
        (["2024Q4", "2025Q1"], ["2024-10-01", "2025-01-01"]),
        (["Q4 99", "Q1 00"], ["1999-10-01", "2000-01-01"]),
        (["Dec-68", "Jan-69"], ["1968-12-01", "1969-01-01"]),
        (["31.12.49", "31.01.50"], ["1949-12-31", "1950-01-31"]),
        (["2021.9", "2021.10"], ["2021-09-01", "2021-10-01"]),
        (["2021.09", "2021.1"], ["2021-09-01", "2021-10-01"]),
        (["3 Sept 2024", " 3  October 2024"], ["2024-09-03", "2024-10-03"]),
        (["2024-01-01 24:00"], ["2024-01-02T00:00:00.000000"]),
        (["2024-01-01 00:00:00.000000001"], ["2024-01-01T00:00:00.000000001"]),
    ],
)
def test_dates(texts, expected):
    assert read(*texts) == expected


@pytest.mark.parametrize(
    ("texts", "index", "message"),
    [
        (["01/01/2024", "01/02/2024"], 1, "01 February 2024 or 02 January 2024.*%m/%d/%Y"),
        (["24-01-13", "24-01-14"], 0, "%d-%m-%y.*%y-%m-%d"),
        (["2024-02-28", "2024-02-30"], 1, "not a date like '2024-02-28'"),
        (["2024-02-28", "today"], 1, "not a date"),
        (["{0}", "{1}"], 0, "not a date"),
        (["2025-W52", "2025-W53"], 1, "not a date"),
        (["12.2021", "13.2021"], 1, "not a date"),
        (["Jan-30", "Jan-31", "Feb-01", "Feb-02"], 0, "a day without its year"),
        (["Jan-70", "Feb-24"], 0, "century"),
        (["2024-01-01 10:00Z", "2024-01-01 11:00"], 1, "only some"),
        (["2024-01-01 10:00", "2024-01-01 13:00 PM"], 1, "time of day"),
    ],
)
def test_refusals(texts, index, message):
    with pytest.raises(BadDate, match=message) as caught:
        parse_dates(texts)
    assert caught.value.fields["index"] == index


def test_a_format_settles_a_doubt():
    assert read("01/02/2024 8:00", form="%m/%d/%Y") == ["2024-01-02T08:00:00.000000"]
    assert read("13.2021", form="%V.%G") == ["2021-03-29"]
    assert read("2024 10", form="%Y %U") == ["2024-03-10"]


@pytest.mark.parametrize("text", ["1.2021", "10.2021", "1,234.50", "1 234", "12", "Mayo 2024", "a"])
def test_numbers_and_words_are_no_dates(text):
    assert not is_date(text)


@pytest.mark.parametrize("zone", ["Europe/Lisbon", "America/Toronto", "Pacific/Auckland", "UTC"])
@pytest.mark.parametrize("freq", ["D", "7h"])
def test_offsets_keep_the_instant_and_the_local_clock(zone, freq):
    times = pd.date_range("2024-03-01", "2024-04-20", freq=freq, tz=zone)
    dates = parse_dates(list(map(str, times)))
    back = pd.DatetimeIndex(dates.times, tz="UTC").tz_convert(dates.zone)
    assert list(map(str, back)) == list(map(str, times))


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.parametrize(
    ("texts", "following"),
    [
        (["2020-W41", "2020-W42", "2020-W43"], dt.datetime(2020, 10, 26)),
        (["11.2020", "12.2020", "01.2021"], dt.datetime(2021, 2, 1)),
        (["30/12/2020", "31/12/2020", "01/01/2021"], dt.datetime(2021, 1, 2)),
        ([f"2024-03-0{day} 00:00+09:00" for day in (4, 5, 6)], dt.datetime(2024, 3, 7)),
        ([f"2024-03-0{day} 00:00+05:30" for day in (4, 5, 6)], dt.datetime(2024, 3, 7)),
    ],
)
def test_the_library_takes_the_dates_of_files(frame, texts, following):
    model = ew.Model("poisson", discount=0.5)
    wide = frame({"ds": texts, "y": [9, 0, 3]})
    panel = ew.Panel.from_long(frame({"ds": texts[::-1], "y": [3, 0, 9]}), id=None)
    for y in wide, panel, *([wide.set_index("ds")] if frame is pd.DataFrame else []):
        row = pa.table(model.forecast(y, 1).to_frame()).to_pylist()[0]
        assert pd.Timestamp(row["ds"]).tz_localize(None) == following
        assert row["mean"] == pytest.approx(3)
