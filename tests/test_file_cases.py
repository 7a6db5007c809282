"""Files that invite a wrong guess are read rightly, or refused with the option that settles it."""

import datetime as dt
import shutil
import uuid
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import ewfast as ew
from ewfast.cli import main

from .test_cli import run  # noqa: F401

CASES = Path(__file__).parent / "data" / "cases"
MEAN = "--family gaussian_mean --constant 1 --discount 0.5"
# ruff: noqa: F811


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    shutil.copytree(CASES, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


def named(content):
    """The name of one of the cases, or of a new file with these lines."""
    if "\n" not in content:
        return content
    Path("in.csv").write_text(content, "utf-8")
    return "in.csv"


def ewma(values):
    return pd.Series(values, dtype=float).ewm(alpha=0.5).mean().to_numpy()


def refusal(capsys, *words):
    assert main([*words, *MEAN.split()]) in (1, 2)
    out, error = capsys.readouterr()
    assert not out
    return error


@pytest.mark.parametrize(
    ("content", "options", "order"),
    [
        # Time runs backward
        ("year_newest_first.csv", "", [4, 3, 2, 1, 0]),
        ("Datum,a\n20240103,1\n20240102,5\n20240101,2\n", "", [2, 1, 0]),
        (",a,año\n0,1,2020\n1,5,2019\n2,2,2018\n", "", [2, 1, 0]),
        ("Runde,a\n4,1\n3,5\n2,2\n1,7\n", "--time Runde", [3, 2, 1, 0]),
        # Times sort wrongly
        ("two_digit_year.csv", "", range(6)),
        ("month,a\n2021.9,1\n2021.10,5\n2021.11,2\n", "--time month", range(3)),
        ("month,a\n12.2020,1\n1.2021,5\n11.2020,2\n", "", [2, 0, 1]),
        ("date,a\n31122020,1\n01012021,5\n02012021,2\n", "--time date", range(3)),
        ("date,a\n30/12/68,1\n31/12/68,5\n01/01/69,2\n", "", range(3)),
        # Words that show their order
        ("month,a\nNov,1\nDec,5\nJan,2\n", "", range(3)),
        ("time,a\n9:30,1\n10:00,5\n10:30,2\n", "", range(3)),
        ("fiscal year,last year,a\n2021,7,1\n2019,8,5\n2018,9,2\n", "", [2, 1, 0]),
        ("day,a\nd_9,1\nd_10,5\nd_11,2\n", "", range(3)),
    ],
)
def test_rows_are_filtered_oldest_first(run, content, options, order):
    table, order = run(f"filter {named(content)} {options} {MEAN}"), list(order)
    np.testing.assert_allclose(table["a"][order], ewma(pd.read_csv(named(content))["a"][order]))


@pytest.mark.parametrize(
    ("content", "options", "time", "mean"),
    [
        ("month_dot_year.csv", "--id Material", "2024-01", 136),
        ("year_and_month_name.csv", "", "2021-01", 124),
        ("year_and_month_name.csv", "--time 'column 1' --time 'column 2'", "2021-01", 124),
        ("year_and_month_name.csv", "--header 3 --value Index", "2021-01", 124),
    ],
)
def test_a_trend_goes_on(run, content, options, time, mean):
    row = run(f"forecast {content} {options} --family ets").iloc[0]
    assert (row.iloc[1], row["mean"]) == (time, pytest.approx(mean))


@pytest.mark.parametrize("options", ["", "--time YEAR --time WEEK", "--time WEEK --time YEAR"])
def test_a_year_and_a_week(run, options):
    row = run(f"filter year_and_week.csv {options} {MEAN}").iloc[-1]
    assert row.tolist() == ["2025-01-13", pytest.approx(79.06, abs=0.005)]


@pytest.mark.parametrize(
    ("names", "rows", "options", "following"),
    [
        ("year,quarter", "2024,Q1 2023,Q3 2023,Q4", "", "2024-04-01"),
        ("day,month,year", "1,1,2024 30,12,2023 31,12,2023", "", "2024-01-02"),
        ("Jahr,Monat", "2024,1 2023,11 2023,12", "--date-format '%Y %m'", "2024-02"),
        ("d,t", "2024-01-02,0:00 2024-01-01,23:00 2024-01-01,23:30", "", "2024-01-02 00:30:00"),
        ("date,hour", "1/14/2024,1 1/13/2024,23 1/13/2024,24", "", "2024-01-14 02:00:00"),
    ],
)
def test_a_time_in_several_columns(run, names, rows, options, following):
    lines = [f"{time},{y}\n" for time, y in zip(rows.split(), (3, 9, 0), strict=True)]
    options += "".join(f" --time {name}" for name in names.split(","))
    row = run(f"forecast in.csv {options} {MEAN}", f"{names},y\n{''.join(lines)}").iloc[0]
    assert (row["time"], row["mean"]) == (following, pytest.approx(3))


@pytest.mark.parametrize(
    ("content", "options", "values"),
    [
        ("thousands_point.csv", "--decimal ,", [1200, 950, 1310]),
        ("trailing_minus.csv", "", [9, -3, 12]),
        ("t;y\n1;1.234,50-\n2;7,25\n", "", [-1234.5, 7.25]),
        ("t;y\n2024-01-31 10:00;1,5\n2024-01-31 11:00;7,25\n", "", [1.5, 7.25]),
        ("t|n|y\n31.01.2024 10:00|0|1,5\n31.01.2024 11:00|1|7,25\n", "", [1.5, 7.25]),
        ("t,y\n1,–3\n2,$4.50-\n", "", [-3, -4.5]),
        ("t,n,y\n1,950,1.200\n2,7,1.310\n", "", [1.2, 1.31]),
    ],
)
def test_numbers(run, content, options, values):
    table = run(f"filter {named(content)} {options} {MEAN} --show observed")
    assert table.iloc[:, -1].tolist() == values


FOUR = ["Close AAA", "Close BBB", "Open AAA", "Open BBB"]
ROWS = "2024-03-04,1,2,3,4\n2024-03-05,3,4,5,6\n"


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ("two_header_rows.csv", ""),
        ("two_header_rows.csv", "--header 1,2"),
        (",Close,,Open,\nDate,AAA,BBB,AAA,BBB\n" + ROWS, ""),
        ("Prices\n\nDate,Close,Close,Open,Open\n,AAA,BBB,AAA,BBB\n" + ROWS, ""),
    ],
)
def test_several_header_rows(run, content, options):
    table = run(f"filter {named(content)} {options} {MEAN} --show observed")
    assert table[FOUR].to_numpy().tolist() == [[1, 2, 3, 4], [3, 4, 5, 6]]


def test_years_across(run):
    table = run(f"filter years_across.csv --transpose {MEAN}")
    np.testing.assert_allclose(table["205"], ewma([10, 20, 30, 40]))


@pytest.mark.parametrize("unseen", ["\u00a0", "\u202f", " \u200b"])
def test_ids_that_look_the_same_are_one_series(run, unseen):
    content = Path("nbsp_id.csv").read_text("utf-8").replace("\u00a0", unseen)
    assert unseen in content
    table = run(f"forecast {named(content)} --id store {MEAN}").set_index("store")
    assert sorted(table.index) == ["Lakeside", "North Park"]
    assert table["mean"]["North Park"] == pytest.approx(ewma([1200.5, 15, 11.25])[-1])


@pytest.mark.parametrize(
    ("content", "options", "remedy"),
    [
        ("year_and_week.csv", "--time WEEK", "--time 'YEAR' too"),
        ("KW,a\n51,1\n52,1\n1,1\n2,1\n", "--time KW", "only a part of the time"),
        ("Jahr,Monat,a\n2023,12,1\n2024,1,1\n", "--time Jahr --time Monat", "--date-format"),
        ("week,a\n52.2020,1\n01.2021,1\n", "", "--date-format"),
        ("day,a\n30.01,1\n31.01,1\n01.02,1\n", "--time day", "--date-format"),
        ("Runde,a\n4,1\n3,5\n2,2\n1,7\n", "", "give --time"),
        ("period,a\nFY24,1\nFY23,5\n", "", "--no-time"),
        ("thousands_point.csv", "", "--decimal"),
        ("t,y\n1,1.234\n2,950\n", "", "--decimal"),
        ("d,y\n13.01.2024,1.200\n14.01.2024,1.310\n", "", "--decimal"),
        ("years_across.csv", "", "--transpose"),
        ("sku,2021,2022,2023\nA,1,2,3\nB,4,5,6\n", "", "--transpose"),
        ("sku,Jan,Feb,Mar\n101,1,2,3\n205,4,5,6\n", "", "--transpose"),
        ("sku,202101,202102\n101,1,2\n205,4,5\n", "", "--transpose"),
        ("item,1,2,3\n101,1,2,3\n205,4,5,6\n", "", "--transpose"),
        ("name,code,2020,2021\nA,x,1,2\nB,y,4,5\n", "--transpose", "--skip 'code'"),
        ("store_id,y\n1,1\n1,2\n2,7\n2,8\n", "", "--id"),
        ("time,y\n23:00,1\n00:00,2\n", "", "--no-time"),
        ("store,y\nA,1\nA,2\nB,7\nB,8\n", "", "--id"),
        ("t,store,y\n1,A,1\n2,B,7\n4,A,2\n9,B,8\n", "", "--id 'store'"),
        ("t,y\n2024-03-31 02:30,1\n2024-03-31 03:30,1\n", "--zone Europe/Berlin", "skip"),
        ("t,y\n2024-06-02 01:00,1\n2024-06-02 02:00,1\n2024-06-02 02:00,1\n", "", "--id"),
        ("two_digit_year.csv", "--zone Europe/Berlin", "time of day"),
        ("two_digit_year.csv", "--sheet a", "no meaning"),
    ],
)
def test_a_doubt_is_refused(capsys, content, options, remedy):
    assert remedy in refusal(capsys, "filter", named(content), *options.split())


@pytest.mark.parametrize(
    ("content", "options", "following"),
    [
        ("local_midnight.csv", "--freq B", "2024-03-11 00:00+09:00"),
        ("repeated_hour.csv", "", "2024-10-28 00:00"),
        ("repeated_hour.csv", "--zone Europe/Paris", "2024-10-28 00:00+01:00"),
        (
            "d,y\n2024-03-07 00:00-05:00,1\n2024-03-08 00:00-05:00,1\n2024-03-11 00:00-04:00,1\n",
            "--freq B",
            "2024-03-12 00:00-04:00",
        ),
        (
            "d,y\n2024-03-30 23:00,1\n2024-03-31 00:00,1\n2024-03-31 02:00,1\n",
            "--zone Europe/London",
            "2024-03-31 03:00+01:00",
        ),
    ],
)
def test_local_times(run, content, options, following):
    table = run(f"forecast {named(content)} {options} {MEAN}")
    assert str(pd.Timestamp(table.iloc[0, list(table).index("mean") - 1])) == str(
        pd.Timestamp(following)
    )


@pytest.mark.parametrize("newest_first", [False, True])
def test_each_series_passes_through_the_repeated_hour(run, rng, newest_first):
    times = pd.date_range("2024-11-03", periods=16, freq="15min", tz="America/Chicago")
    y = rng.poisson(9, (16, 2))
    rows = pd.DataFrame({"id": ["a", "b"] * 16, "t": times.repeat(2), "y": y.ravel()})
    rows = rows[::-1] if newest_first else rows
    content = rows.assign(t=rows["t"].dt.tz_localize(None)).to_csv(index=False)
    table = run(f"filter in.csv --id id --zone America/Chicago {MEAN}", content)
    table = table[::-1] if newest_first else table
    assert pd.to_datetime(table["t"], utc=True).tolist() == times.repeat(2).tolist()
    np.testing.assert_allclose(table["y"][1::2], ewma(y[:, 1]))


@pytest.mark.parametrize(
    "texts",
    [
        ["2020-W41", "2020-W42", "2020-W43"],
        ["2020Q3", "2020Q4", "2021Q1"],
        ["30 Dec 2020", "31 Dec 2020", "1 Jan 2021"],
        ["01/02/2020", "01/03/2020", "01/04/2020"],
        ["2020-02-28", "2020-02-29", "2020-02-30"],
    ],
)
def test_the_library_and_the_command_agree(capsys, texts):
    frame = pd.DataFrame({"unique_id": "a", "ds": texts, "y": [9, 0, 3]})
    frame.to_csv("in.csv", index=False)
    status, printed = main(f"forecast in.csv {MEAN}".split()), capsys.readouterr()
    if texts[1][:7] in ("01/03/2", "2020-02"):
        assert status == 1
        with pytest.raises(ValueError, match=r"could be|not a date"):
            ew.Panel.from_long(frame)
    else:
        forecast = ew.Model("poisson", discount=0.5).forecast(ew.Panel.from_long(frame), 1)
        assert f"a,{forecast.to_frame()['ds'][0]:%Y-%m-%d},3" in printed.out


def test_times_in_options_may_have_the_format_of_the_file(run):
    options = "--date-format %m/%d/%Y --start 02/01/2024 --freq D --absent zero"
    table = run(f"filter in.csv {options} {MEAN}", "d,y\n02/02/2024,3\n")
    assert table["y"][0] == pytest.approx(2)


@pytest.mark.parametrize("time", ["2024-03-09", "2024-03-08T15:00Z", "2024-03-09T00:00+09:00"])
def test_times_in_options_are_local_unless_they_have_an_offset(run, time):
    options = f"--absent irregular --time-unit 1D --future-times {time}"
    table = run(f"forecast local_midnight.csv {options} {MEAN}")
    assert table["Date"][0] == "2024-03-09 00:00:00+0900"
    table = run(f"forecast local_midnight.csv --absent missing --freq D --end {time} {MEAN}")
    assert table["Date"][0] == "2024-03-10 00:00:00+0900"


def test_very_many_columns(run, rng):
    frame = pd.DataFrame(rng.poisson(3, (5, 1500)), dtype=float).add_prefix("s")
    frame = frame.mask(rng.random(frame.shape) < 0.1).rename_axis("t")
    table = run(f"filter in.csv {MEAN}", frame[::-1].to_csv()).set_index("t")
    np.testing.assert_allclose(table[::-1], frame.ewm(alpha=0.5).mean(), rtol=1e-13)


# Workbooks


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save("in.xlsx")
    return book


DAYS = [dt.date(2024, 1, day) for day in (1, 2, 3)]
SALES = [["Sales"], [], ["day", 2.5], *zip(DAYS, [1.234, "#N/A", "7"], strict=True)]


def test_a_workbook(run):
    workbook(notes=[["Made up"]], sales=SALES, empty=[])
    table = run(f"filter in.xlsx {MEAN} --show observed")
    assert table["day"].tolist() == list(map(str, DAYS))
    np.testing.assert_array_equal(table["2.5"], [1.234, np.nan, 7])


def test_a_workbook_is_refused_with_the_sheet_or_the_row(run, capsys):
    workbook(a=SALES, b=[*SALES, [dt.date(2024, 1, 4), "#DIV/0!"]])
    assert "'a', 'b'; choose one with --sheet" in refusal(capsys, "filter", "in.xlsx")
    assert "no such sheet" in refusal(capsys, "filter", "in.xlsx", "--sheet", "c")
    assert "'#DIV/0!' on line 7" in refusal(capsys, "filter", "in.xlsx", "--sheet", "b")
    assert len(run(f"filter in.xlsx --sheet A {MEAN}")) == 3


def test_typed_numbers_keep_their_value_under_any_decimal_mark(run):
    workbook(a=[["t", "y"], [1, 1.234], [2, "1.234"], [3, "2,5"]])
    assert run(f"filter in.xlsx --decimal , {MEAN} --show observed")["y"].tolist() == [
        1.234,
        1234,
        2.5,
    ]


def test_the_merged_cells_of_pandas(run):
    columns = pd.MultiIndex.from_product([["Close", "Open"], ["AAA", "BBB"]])
    values = np.arange(12).reshape(3, 4)
    pd.DataFrame(values, pd.DatetimeIndex(DAYS, name="Date"), columns).to_excel("wide.xlsx")
    table = run(f"filter wide.xlsx {MEAN} --show observed")
    np.testing.assert_array_equal(table.set_index("Date")[FOUR], values)
    rows = pd.MultiIndex.from_product([["007", "x"], DAYS], names=["id", "day"])
    pd.DataFrame({"y": range(6)}, rows).to_excel("long.xlsx")
    table = run(f"forecast long.xlsx --id id {MEAN}").set_index("id")
    assert table["mean"]["007"] == pytest.approx(ewma([0, 1, 2])[-1])


def test_text_from_a_workbook_runs_as_no_formula(run):
    book = workbook(a=[["t", "=A1"], [1, 1], [2, 2]])
    book["a"]["B1"].data_type = "s"
    book.save("in.xlsx")
    assert list(run(f"filter in.xlsx {MEAN}")) == ["t", "'=A1"]


# Folders of Parquet


def test_a_partitioned_folder(run, capsys):
    table = pa.table({"id": ["007"] * 3 + ["a b"] * 3, "day": DAYS * 2, "y": [9, 0, 3, 1, 1, 1]})
    pq.write_to_dataset(table, "sales", partition_cols=["id"])
    Path("sales/_SUCCESS").touch()
    means = run(f"forecast sales --id id {MEAN}").set_index("id")["mean"]
    assert means.to_dict() == pytest.approx({"007": 3, "a b": 1})
    assert "folder that is read" in refusal(capsys, "filter", "sales", "-o", "sales/out.parquet")
    Path("sales/cut.parquet").write_bytes(b"PAR1")
    assert "cut.parquet is not a whole" in refusal(capsys, "filter", "sales")


@pytest.mark.parametrize("ids", [(7, 7.0), (uuid.UUID(int=7),) * 2])
def test_files_whose_types_differ_hold_one_series(run, capsys, ids):
    Path("parts").mkdir()
    pq.write_table(pa.table({"id": [ids[0]] * 2, "t": [1, 2], "y": [9, 0]}), "parts/2.parquet")
    pq.write_table(pa.table({"t": [3], "id": [ids[1]], "y": [3.0]}), "parts/10.parquet")
    assert run(f"filter parts --id id {MEAN}")["y"].tolist() == pytest.approx([9, 3, 3])
    shutil.copy("parts/10.parquet", "parts/11.parquet")
    error = refusal(capsys, "filter", "parts", "--id", "id")
    assert "row 1 of 10.parquet and row 1 of 11.parquet" in error


@pytest.mark.parametrize(
    "kind",
    [pa.string(), pa.large_string(), pa.string_view(), pa.dictionary(pa.int8(), pa.string())],
    ids=str,
)
def test_parquet_text_of_any_type_in_several_row_groups(run, kind):
    cells = {
        "note": ["", "late", "", None, "", "x", ""],
        "id": ["b", "b", "", "a", "b", "a", "a"],
        "day": [day and f"2024-01-0{day}" for day in (1, 2, None, 1, 3, 2, 3)],
        "y": ["", "4", "", "1", "6", "2", "3"],
    }
    table = pa.table({name: pa.array(x, kind) for name, x in cells.items()})
    pq.write_table(table, "in.parquet", row_group_size=2)
    found = run(f"filter in.parquet --id id {MEAN}")
    assert found["id"].tolist() == list("bbabaa")  # the empty row is left out
    np.testing.assert_allclose(found["y"][[0, 1, 3]], ewma([np.nan, 4, 6]))
    np.testing.assert_allclose(found["y"][[2, 4, 5]], ewma([1, 2, 3]))
