"""A file as people save it gives the clean file's values, or a message that names the remedy."""

import csv
import datetime as dt
import gzip
import io
import warnings

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from ewfast.cli.files import Style, read_table, read_times, write_table

from .conftest import DATA

CLEAN = """date,north,Zürich
2024-01-01,1200.5,3
2024-01-08,1350.25,
2024-01-15,-990,0.125
2024-01-22,12040.75,0
"""
DAYS = [dt.date(2024, 1, day) for day in (1, 8, 15, 22)]
VALUES = [[1200.5, 3], [1350.25, np.nan], [-990, 0.125], [12040.75, 0]]
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
HEADER, BODY = CLEAN.split("\n", 1)

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture
def read(tmp_path):
    def read(content, name="data.csv", **style):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        table = read_table(path, Style(**style))
        return table.without_rows(table.blank_rows())

    return read


def column(cells, separator=";"):
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows([["x", "n"], *([cell, 1] for cell in cells)])
    return text.getvalue()


SAVED = {
    "clean": CLEAN,
    "windows": CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "byte order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "cp1252": CLEAN.encode("cp1252"),
    "separate accents": CLEAN.replace("ü", "u\u0308"),
    "bars": CLEAN.replace(",", "|"),
    "spaces": CLEAN.replace(",", " , "),
    "quotes after spaces": CLEAN.replace(",1200.5", ', "1200.5"'),
    "decimal commas": EUROPEAN,
    "quoted decimal commas": "".join(
        '"' + line.replace(";", '","') + '"\n' for line in EUROPEAN.splitlines()
    ),
    "thousands commas": CLEAN.replace("12040.75", '"12,040.75"'),
    "thousands points": EUROPEAN.replace("12040", "12.040"),
    "thousands spaces": EUROPEAN.replace("12040", "12\u202f040"),
    "accounts": CLEAN.replace("-990", "($990)").replace("0.125", "12.5%"),
    "serial dates": CLEAN.replace("2024-01-01", "45292")
    .replace("2024-01-08", "45299")
    .replace("2024-01-15", "45306")
    .replace("2024-01-22", "45313"),
    "minus sign": CLEAN.replace("-990", "−990"),
    "markers": CLEAN.replace("1350.25,", "1350.25,#N/A"),
    "title": "Sales, by store\n\n" + CLEAN,
    "padded title": "Sales,,\n,,\n" + CLEAN,
    "title with commas": "Sales, by store\n" + EUROPEAN,
    "export details": "# Exported: 2024-03-27\n# Rows: 4\n" + CLEAN,
    "separator line": "sep=;\n" + EUROPEAN,
    "group names": "When,Stores,Stores\n" + CLEAN,
    "units": f"{HEADER}\n,kg,m2\n{BODY}",
    "empty rows": CLEAN.replace("\n2024-01-08", "\n\n  \n,,\n2024-01-08") + ",,\n\n",
    "empty columns": "".join(f",{line},,\n" for line in CLEAN.splitlines()),
    "long row": CLEAN.replace("0.125", "0.125,,"),
    "note below": CLEAN + "\nSource: our tills\n",
}


@pytest.mark.parametrize("content", SAVED.values(), ids=SAVED)
def test_a_saved_file_reads_as_the_clean_one(read, content):
    table = read(content)
    assert table.names == ["date", "north", "Zürich"]
    assert table.kinds([1, 2]) == {1: "numbers", 2: "numbers"}
    assert read_times(table, [0])[0].to_pylist() == DAYS
    np.testing.assert_array_equal(table.numbers([1, 2]), VALUES)


def test_what_is_left_out_or_assumed_is_said(read):
    for name, note in [
        ("cp1252", "--encoding"),
        ("title", "skipped line 1 above the data, and took the names from line 3"),
        ("note below", "skipped line 7"),
    ]:
        with pytest.warns(UserWarning, match=note):
            read(SAVED[name])
    with warnings.catch_warnings(action="error"):
        read(SAVED["empty rows"])


def test_random_numbers_survive_any_separator_and_decimal_mark(read, rng):
    for _ in range(60):
        values = rng.normal(0, 10.0 ** rng.integers(0, 7), rng.integers(2, 6, 2)).round(2)
        decimal, thousands = rng.permutation([".", ","])
        marks = str.maketrans({".": decimal, ",": rng.choice([thousands, " ", "'", ""]).item()})
        text = io.StringIO()
        writer = csv.writer(text, delimiter=rng.choice(list(",;\t|")).item())
        writer.writerow(f"s{i}" for i in range(values.shape[1]))
        writer.writerows([f"{x:,.2f}".translate(marks) for x in row] for row in values)
        table = read(text.getvalue())
        np.testing.assert_array_equal(table.numbers(range(values.shape[1])), values)


@pytest.mark.parametrize(("separator", "mark"), [(";", "."), (";", ","), ("\t", "."), (",", ",")])
def test_three_digits_after_the_only_mark_need_the_option(read, separator, mark):
    text = column(["7", f"1{mark}234"], separator)
    with pytest.raises(ValueError, match=r"on line 3.*--decimal"):
        read(text).numbers([0])
    assert read(text, decimal=mark).numbers([0])[1] == 1.234
    assert read(text, decimal={".": ",", ",": "."}[mark]).numbers([0])[1] == 1234


def test_one_telling_cell_settles_the_mark_however_late(read):
    assert read(column(["1.234"] * 5000 + ["2,5"])).numbers([0])[0] == 1234
    assert read(column(["1.234", "0.125"])).numbers([0])[0] == 1.234
    assert read(column(["1.234", "1.234.567"])).numbers([0])[0] == 1234
    assert read(column(["1.234", "NA"], ",")).numbers([0])[0] == 1.234
    with pytest.raises(ValueError, match=r"'2\.5' on line 3.*decimal mark ','"):
        read(column(["1,5", "2.5"])).numbers([0])


def test_a_dash_is_zero_or_missing_as_told(read):
    text = column(["4", "-", "TRUE"])
    with pytest.raises(ValueError, match=r"'-' on line 3.*--missing or --zero"):
        read(text).numbers([0])
    np.testing.assert_array_equal(read(text, zero=["-"]).numbers([0])[:, 0], [4, 0, 1])
    np.testing.assert_array_equal(read(text, missing=["-"]).numbers([0])[:, 0], [4, np.nan, 1])
    assert np.isnan(read(column(["4", "-999"], ","), missing=["-999"]).numbers([0])[1])


@pytest.mark.parametrize(
    "form",
    [
        *("%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d.%m.%y", "%m/%d/%y", "%Y/%m/%d", "%Y%m%d"),
        *("%d %b %Y", "%d-%b-%y", "%B %d, %Y", "%G-W%V"),
    ],
)
def test_dates(read, form):
    table = read(column(day.strftime(form) for day in DAYS))
    assert read_times(table, [0])[0].to_pylist() == DAYS


@pytest.mark.parametrize(
    ("cells", "last", "monthly"),
    [
        (["2024-01", "2024-02"], dt.date(2024, 2, 1), True),
        (["Jan-24", "Feb-24"], dt.date(2024, 2, 1), True),
        (["202401", "202402"], dt.date(2024, 2, 1), True),
        (["2024Q1", "2024Q2"], dt.date(2024, 4, 1), False),
        (["01.02.2024", "01.03.2024"], dt.date(2024, 3, 1), False),
        (["1/13/2024", "1/13/2024 1:30 PM"], dt.datetime(2024, 1, 13, 13, 30), False),
        (
            ["2024-01-01T00:00Z", "2024-01-01T03:00+02:00"],
            dt.datetime(2024, 1, 1, 1, tzinfo=dt.UTC),
            False,
        ),
        (["1870", "1871"], 1871, False),
        (["0,5", "1,5"], 1.5, False),
    ],
)
def test_other_times(read, cells, last, monthly):
    times, only_months = read_times(read(column(cells)), [0])
    assert (times[1].as_py(), only_months) == (last, monthly)


def test_doubtful_and_impossible_dates(read):
    text = column(["01/01/2024", "01/02/2024"])
    with pytest.raises(ValueError, match=r"line 3.*%d/%m/%Y or --date-format %m/%d/%Y"):
        read_times(read(text), [0])
    assert read_times(read(text, date_format="%d/%m/%Y"), [0])[0][1].as_py() == dt.date(2024, 2, 1)
    for cells in ["13/01/2024", "31/02/2024"], ["13/01/2024", "01/14/2024"]:
        with pytest.raises(ValueError, match="line 3, which is not a date like '13/01/2024'"):
            read_times(read(column(cells)), [0])


def test_ids_stay_text(read):
    ids = ["007", "7", "NA", "1e3", " 7 ", 'a;\n"b"', "Tuë Nînä-Moçfîfö", "磺擦昆剐", "€"]
    rows = [["id", "date", "y"], *([name, "2024-01-01", 1] for name in ids)]
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    labels, codes = read(text.getvalue()).labels(0)
    assert labels.take(codes).to_pylist() == [name.strip() for name in ids]
    assert len(labels) == len(ids) - 1


def test_other_encodings_by_name(read):
    text = CLEAN.replace("north", "север").replace("ü", "u")
    assert read(text.encode("cp1251"), encoding="cp1251").names[1] == "север"
    with pytest.raises(ValueError, match="--encoding"):
        read(b"y\n\x81\x8d\n1\n")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ('""\n""\n', "empty"),
        (HEADER, "no rows"),
        (BODY, "line 1 looks like data.*--header 0"),
        ("Sales\n" + BODY, "line 2 looks like data"),
        (f"{HEADER}\nday,kg,m\n{BODY}", "--header 1 or --header 2"),
        ("a,b\nabout 3,x\n1,2\n3,4\n5,6\n", "--header 1 or --header 2"),
        (CLEAN.replace("12040", "12,040"), "line 5 has 4 cells.*--separator"),
        ("y\n1,5\n2,5\n", "line 2 has 2 cells.*--decimal"),
        (CLEAN.replace(",3\n", ',"3\n'), "line 2 has a stray or unclosed"),
        (CLEAN.replace("1350.25,", "1350.25"), "line 3 has 2 cells.*--pad"),
        (b"PK\x03\x04...", "workbook"),
    ],
)
def test_refusals(read, content, message):
    with pytest.raises(ValueError, match=message):
        read(content)


def test_options_settle_the_refusals(read):
    assert len(read(BODY, header=[0])) == 4
    assert len(read(f"{HEADER}\nday,kg,m\n{BODY}", header=[1])) == 4
    assert read("y\n1,5\n2,5\n", decimal=",").numbers([0]).tolist() == [[1.5], [2.5]]
    short = read(CLEAN.replace("1350.25,", "1350.25"), pad=True)
    np.testing.assert_array_equal(short.numbers([1, 2]), VALUES)
    totals = CLEAN + "Total,13601.5,3.125\n"
    with pytest.raises(ValueError, match=r"'Total' on line 6.*--footer"):
        read_times(read(totals), [0])
    assert read_times(read(totals, footer=1), [0])[0].to_pylist() == DAYS


def test_a_bad_first_row_is_reported_and_not_skipped(read):
    with pytest.raises(ValueError, match="'about 1200' on line 2"):
        read(CLEAN.replace("1200.5", "about 1200")).numbers([1, 2])
    with pytest.raises(ValueError, match="'2024-O1-01' on line 2"):
        read_times(read(CLEAN.replace("2024-01-01", "2024-O1-01")), [0])
    with pytest.raises(ValueError, match="is empty on line 2"):
        read_times(read(CLEAN.replace("2024-01-01", "")), [0])


def test_a_line_number_counts_every_line(read):
    text = 'Title\n\nid,date,y\n"a\nb",2024-01-01,1\n\n,,\nc,2024-01-02,x1\nc,2024-01-03,2\n'
    with pytest.raises(ValueError, match="'y' is 'x1' on line 8"):
        read(text).numbers([2])


def test_an_empty_line_of_a_single_column_is_a_step(tmp_path):
    (path := tmp_path / "one.csv").write_text("y\n\n9\n\n0\n\n")
    np.testing.assert_array_equal(
        read_table(path, Style()).numbers([0]).T, [[np.nan, 9, np.nan, 0]]
    )


def test_numbers_can_be_names(read):
    assert read("t,8336,8337\n1,0,0\n2,0,1\n").names == ["t", "8336", "8337"]
    assert read(",0,1\n2024-01-01,0,0\n2024-01-02,0,1\n").names == ["", "0", "1"]


def test_a_row_per_series(read):
    table = read("sku,2024-01,2024-02,2024-03\n007,1,2,3\nB,4,,6\n").transposed()
    assert table.names[1:] == ["007", "B"]
    assert read_times(table, [0])[0][2].as_py() == dt.date(2024, 3, 1)
    np.testing.assert_array_equal(table.numbers([1, 2]).T, [[1, 2, 3], [4, np.nan, 6]])


def test_compressed_text_and_parquet(read, tmp_path):
    zipped = read(gzip.compress(CLEAN.encode()), "data.csv.gz")
    np.testing.assert_array_equal(zipped.numbers([1, 2]), VALUES)
    columns = {"id": pa.array(["007", "7"]).dictionary_encode(), "day": DAYS[:2], "y": [None, 2]}
    pq.write_table(pa.table(columns), tmp_path / "any.name")
    table = read_table(tmp_path / "any.name", Style())
    assert table.labels(0)[0].to_pylist() == ["007", "7"]
    assert read_times(table, [1])[0].to_pylist() == DAYS[:2]
    np.testing.assert_array_equal(table.numbers([2]).T, [[np.nan, 2]])
    with pytest.raises(ValueError, match="--separator has no meaning"):
        read_table(tmp_path / "any.name", Style(separator=";"))


def test_a_number_marks_a_missing_value_however_it_is_written(read):
    both = read(column(["4", "0", "-"]), missing=["0"], zero=["-"])
    np.testing.assert_array_equal(both.numbers([0]).T, [[4, np.nan, 0]])
    for content in "y\n4\n-999.0\n", pd.DataFrame({"y": [4, -999]}).to_parquet():
        np.testing.assert_array_equal(read(content, missing=["-999"]).numbers([0]).T, [[4, np.nan]])


@pytest.mark.parametrize("freq", ["Y", "Q", "M", "D", "h", "min", "s"])
def test_the_periods_of_pandas_are_dates(read, freq):
    index = pd.period_range("2023-11-05 07:00", periods=3, freq=freq, name="when")
    table = read(pd.DataFrame({"y": [1, 2, 3]}, index).to_parquet())
    assert table.names == ["when", "y"]
    assert list(map(pd.Timestamp, read_times(table, [0])[0].to_pylist())) == list(
        index.to_timestamp()
    )


@pytest.mark.parametrize("index", [pd.Index([5, 9, 10]), pd.RangeIndex(2001, 2004, name="year")])
def test_the_index_of_pandas_is_the_first_column(read, index):
    table = read(pd.DataFrame({"y": [1, 2, 3]}, index).to_parquet())
    assert table.names == [index.name or "", "y"]
    assert read_times(table, [0])[0].to_pylist() == list(index)


@pytest.mark.skipif(not DATA.is_dir(), reason="the real data sets are not distributed")
@pytest.mark.parametrize(
    ("name", "rows", "first", "last"),
    [
        ("bikes.csv", 310, 35, (dt.date(2012, 11, 5), 2247)),
        ("BBEX3.D.USD.EUR.BB.AC.000.csv", 8505, np.nan, (dt.date(2022, 4, 14), 1.0878)),
        ("GLB.Ts+dSST.csv", 143, -0.18, (2022, 0.91)),
    ],
)
def test_files_as_published(name, rows, first, last):
    table = read_table(DATA / "raw" / name, Style())
    kinds = table.kinds(range(1, len(table.names)))
    values = table.numbers([i for i, kind in kinds.items() if kind == "numbers"])
    assert len(table) == rows
    np.testing.assert_equal(values[0, 0], first)
    assert (read_times(table, [0])[0][-1].as_py(), values[-1, 0]) == last


def test_written_text_runs_as_no_formula(tmp_path):
    ids = ["=1+1", "+A1", "-A1", "@A1", "\t=A1", "-5", "007", 'a,"b"\n']
    write_table(pa.table({"=id": ids, "y": [-1.5] * len(ids)}), tmp_path / "out.csv")
    with open(tmp_path / "out.csv", newline="") as file:
        header, *rows = csv.reader(file)
    assert header == ["'=id", "y"]
    assert rows == [[name, "-1.5"] for name in [f"'{name}" for name in ids[:5]] + ids[5:]]
    write_table(pa.table({"=id": ids}), tmp_path / "out.parquet")
    assert pq.read_table(tmp_path / "out.parquet")["=id"].to_pylist() == ids


def test_written_numbers_read_back_exactly_and_in_order(tmp_path, rng):
    values = rng.normal(size=(300_000, 4)) * 10.0 ** rng.integers(-30, 30, (300_000, 4))
    write_table(pa.table(dict(zip("abcd", values.T, strict=True))), tmp_path / "out.tsv")
    table = read_table(tmp_path / "out.tsv", Style())
    np.testing.assert_array_equal(table.numbers(range(4)), values)


def test_a_failed_write_keeps_the_old_file(tmp_path):
    (path := tmp_path / "out.csv").write_text("old")
    with pytest.raises(pa.ArrowException):
        write_table(pa.table({"y": [[1], [2]]}), path)
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]
