"""The command line, run in this process but for one test of the real thing."""

import csv
import io
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import ewfast as ew
from ewfast.cli import main

from .conftest import DATA

ROOT = Path(__file__).resolve().parents[1]
POISSON = "--family poisson --discount 0.5"
WIDE = "month,a,b\n2024-01,9,0\n2024-02,,3\n2024-03,0,3\n"
LONG = "id,day,y\n7,2024-01-04,0\n007,2024-01-01,5\nNA,2024-01-02,2\n7,2024-01-01,9\n"


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    Path("wide.csv").write_text(WIDE)
    Path("long.csv").write_text(LONG)


@pytest.fixture
def run(capsys):
    """Run a command that must succeed, and return what it printed as a table."""

    def run(command, content=None):
        if content is not None:
            Path("in.csv").write_text(content)
        status = main(shlex.split(command))
        run.out, run.notes = capsys.readouterr()
        assert status == 0, run.notes
        if run.out and not command.startswith("study"):
            text = dict.fromkeys(["id", "part", "series"], str)
            return pd.read_csv(
                io.StringIO(run.out), dtype=text, keep_default_na=False, na_values=""
            )

    return run


def test_a_filter_prints_means_under_the_headers(run):
    run(f"filter wide.csv {POISSON}")
    header, *rows = csv.reader(io.StringIO(run.out))
    assert header == ["month", "a", "b"]
    assert [row[0] for row in rows] == ["2024-01", "2024-02", "2024-03"]
    np.testing.assert_allclose(np.array(rows)[:, 1:].astype(float).T, [[9, 9, 1.8], [0, 2, 18 / 7]])
    assert not run.notes


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("filter", [1.5, 1.75, 2.583333, 1.678571]),
        ("predict", [2, 1.75, 1.85, 2.371212]),
        ("smooth", [1.769231, 2.02, 2.1875, 1.678571]),
    ],
)
def test_the_worked_values(run, command, expected):
    table = run(f"{command} in.csv {POISSON} --data-weight 0.5 --anchor rate=2", "y\n1\n\n4\n0\n")
    np.testing.assert_allclose(table["y"], expected, atol=1e-6)


def test_rows_in_any_order_are_filtered_in_time_and_printed_in_place(run):
    table = run(f"filter in.csv {POISSON} --time year", "y;Year\n0;2003\n9;2001\n;2002\n")
    assert table["Year"].tolist() == [2003, 2001, 2002]
    np.testing.assert_allclose(table["y"], [1.8, 9, 9])


def test_rows_named_in_words_keep_their_names(run):
    table = run(f"filter in.csv {POISSON} --no-time", "mois,y\njanvier,9\nfévrier,0\n")
    assert table.to_dict("list") == {"mois": ["janvier", "février"], "y": [9, pytest.approx(3)]}


def test_more_results(run):
    table = run(f"predict wide.csv {POISSON} --value B --show rate,size --level 90 --quantile 0.99")
    estimate = ew.Model("poisson", discount=0.5).predict([0.0, 3, 3])
    results = estimate.mean, estimate.size, *estimate.interval(90), estimate.quantile(0.99)
    assert list(table)[1:] == ["b_rate", "b_size", "b_lower_90", "b_upper_90", "b_quantile_0.99"]
    np.testing.assert_allclose(table.iloc[:, 1:].T, results)
    assert run.out.splitlines()[1].startswith("2024-01,,")


@pytest.mark.parametrize("form", ["", "--absent missing"])
def test_tails_flag_a_surprise(run, form):
    table = run(f"predict wide.csv {POISSON} --show observed,upper_tail,lower_tail {form}")
    np.testing.assert_array_equal(table["a_observed"], [9, np.nan, 0])
    np.testing.assert_allclose(table["a_upper_tail"], [np.nan, np.nan, 1])
    np.testing.assert_allclose(table["a_lower_tail"], [np.nan, np.nan, np.exp(-9)])
    np.testing.assert_allclose(table["b_upper_tail"], [np.nan, 0, 1 - 5 * np.exp(-2)])
    wider = run(f"predict wide.csv {POISSON} --show upper_tail --integrated {form}")
    model = ew.Model("poisson", discount=0.5)
    assert wider["b"][2] == pytest.approx(model.predict([0, 3, 3]).sf(2, integrated=True)[2])


def test_columns_are_skipped_before_a_file_is_transposed(run):
    content = "sku,name,2024-01,2024-02\nA,nut,9,0\n"
    assert run(f"filter in.csv {POISSON} --transpose --skip name", content)["A"].tolist() == [9, 3]


def test_a_date_format_needs_dates(capsys):
    Path("in.csv").write_text("a,b\n1,2\n")
    assert main(f"filter in.csv {POISSON} --date-format %d".split()) == 2
    assert "--date-format needs" in capsys.readouterr().err


def test_a_forecast_quantile(run):
    table = run(f"forecast wide.csv {POISSON} --horizon 3 --cumulative --level 80 --quantile 0.9")
    np.testing.assert_array_equal(table["quantile_0.9"], table["upper_80"])


@pytest.mark.parametrize("sizes", [(1500, 900, 1200), (100, 100, 100)])
def test_sample_sizes_and_totals_are_no_shares(run, capsys, sizes):
    Path("in.csv").write_text("t,a,b,n\n1,40,60,{}\n2,45,55,{}\n3,50,49,{}\n".format(*sizes))
    command = "filter in.csv --family dirichlet --discount 0.5"
    assert main(command.split()) == 1
    assert "--skip 'n'" in capsys.readouterr().err
    assert run(f"{command} --skip n").iloc[0].tolist() == pytest.approx([1, 0.4, 0.6])


def test_a_variance_family_shows_its_variance(run):
    table = run("filter in.csv --family gaussian_variance --discount 0.5", "r\n-3\n0\n")
    np.testing.assert_allclose(table["r"], [9, 3])


def test_columns_as_components(run):
    table = run("filter in.csv --family multinomial --discount 0.5", "t,a,b,c\n1,2,2,0\n2,0,1,1\n")
    np.testing.assert_allclose(table[["a", "b", "c"]], [[0.5, 0.5, 0], [0.25, 0.5, 0.25]])


@pytest.mark.parametrize("form", ["", "--absent missing"])
def test_exposure(run, form):
    command = f"in.csv {POISSON} --exposure n {form}"
    table = run(f"filter {command}", "t,y,z,n\n2,6,0,3\n1,2,8,2\n")
    np.testing.assert_allclose(table[["y", "z"]], [[7 / 4, 1], [1, 4]])
    table = run(f"forecast {command} --horizon 2 --future-exposure 4,8")
    np.testing.assert_allclose(table["mean"], [7, 14, 4, 8])
    assert table["t"].tolist() == [3, 4, 3, 4]


@pytest.mark.parametrize(
    ("absent", "last"),
    [("zero --freq D", 0.6), ("missing --freq D", 1), ("irregular --time-unit 1D", 1)],
)
def test_a_long_file_keeps_its_rows_and_ids(run, absent, last):
    table = run(f"filter long.csv --id id {POISSON} --absent {absent}")
    assert table["id"].tolist() == ["7", "007", "NA", "7"]
    np.testing.assert_allclose(table["y"], [last, 5, 2, 9])


def test_irregular_forecasts_take_their_times(run):
    command = "forecast long.csv --id id --family poisson --halflife 1D --absent irregular"
    table = run(f"{command} --horizon 2 --future-times 2024-02-01,2024-02-09").set_index("id")
    assert table.loc["7", "day"].tolist() == ["2024-02-01", "2024-02-09"]
    np.testing.assert_allclose(table.loc["7", "mean"], 1)


def test_several_ids_and_a_column_of_starts(run):
    content = "s,i,from,t,y\nx,1,1,2,3\nx,2,,2,3\n"
    table = run(
        f"filter in.csv --id s --id i --start from --absent zero --freq 1 {POISSON}", content
    )
    assert list(table) == ["s", "i", "t", "y"]
    np.testing.assert_allclose(table["y"], [2, 3])


def test_statsforecast_columns_need_no_options(run):
    table = run(f"filter in.csv {POISSON}", "unique_id,ds,y,price\n1,1,9,2\n2,1,5,2\n1,2,0,2\n")
    np.testing.assert_allclose(table["y"], [9, 5, 3])


def test_a_row_per_series(run):
    content = "sku,2024-01,2024-02,2024-03\na,9,,0\nb,0,3,3\n"
    turned = run(f"filter in.csv {POISSON} --transpose", content)
    np.testing.assert_array_equal(turned, run(f"filter wide.csv {POISSON}"))


@pytest.mark.parametrize(
    ("content", "note"),
    [
        ("date,y\n2024-01-01,1\n2024-01-02,1\n2024-01-06,1\n", "unevenly spaced"),
        ("t,y,remark\n1,1,\n2,1,late\n", "hold no series: 'remark'"),
        (",date,y\n0,2024-01-01,1\n1,2024-01-02,1\n", "hold no series: 'column 1'"),
        ("date,y\n45292,1\n45293,1\n", "serial dates"),
        ("a,b\n1,2\n,\n3,4\n", "line 3, count as missing steps"),
        ("Jahr,y\n1,0\n2,0\n3,0\n4,0\n5,0\n", "'Jahr' counts up by 1"),
    ],
)
def test_notes(run, content, note):
    run(f"filter in.csv {POISSON}", content)
    assert re.fullmatch(f"ewfast: note: .*{note}.*\n", run.notes)


def test_a_fit_is_printed_saved_and_matched_by_name(run):
    y = ew.Model("poisson", discount=0.8, data_weight=0.8, anchor=[2, 30]).simulate(300, seed=1)
    frame = pd.DataFrame(y, columns=["a", "b"])
    fit = ew.fit(y, "poisson")
    table = run("fit in.csv --family poisson --save fit.ewf", frame.to_csv())
    assert table["series"].tolist() == ["a", "b"]
    np.testing.assert_allclose(table["discount"], fit.model.discount)
    np.testing.assert_allclose(table["discount_se"], fit.stderr["discount"])
    table = run("filter in.csv --load fit.ewf", frame[["b", "a"]].to_csv())
    np.testing.assert_allclose(table[["a", "b"]], fit.filter(y).mean)


def test_ets(run):
    y = np.array([10.0, 14, 11, 16, 12, 17, 12, 19, 14, 19, 15, 21])
    days = pd.date_range("2022", periods=12, freq="QS", name="quarter")
    options = "--family ets --period 2 --model AAA"
    table = run(f"fit in.csv {options} --save ets.ewf", pd.Series(y, days, name="y").to_csv())
    fit = ew.ets.fit(y, 2, "AAA")
    np.testing.assert_allclose(table["aic"], fit.aic)
    for source in options, "--load ets.ewf":
        table = run(f"forecast in.csv {source} --horizon 2 --level 90")
        assert table["quarter"].tolist() == ["2025-01-01", "2025-04-01"]
        np.testing.assert_allclose(table["upper_90"], fit.forecast(2, level=90).upper[90])
    falling = pd.Series(np.arange(12.0, 0, -1), days, name="y").to_csv()
    for flag, last in ("", 0), ("--allow-negative", -2):
        table = run(f"forecast in.csv --family ets --horizon 3 {flag}", falling)
        np.testing.assert_allclose(table["mean"], [0, last / 2, last], atol=1e-9)


def forecast_of_sales(run, wide):
    """Check a shuffled long file without its zero rows against the wide array."""
    long = wide.melt(var_name="part", value_name="units", ignore_index=False).reset_index()
    long[long["units"] != 0].sample(frac=1, random_state=0).to_csv("sales.csv", index=False)
    table = run(
        f"forecast sales.csv --id part --absent zero --freq MS --start {wide.index[0]} "
        "--family poisson --pool all --horizon 12 --n-paths 200"
    )
    y = wide.to_numpy(float)
    forecast = ew.fit(y, "poisson", pool="all").forecast(12, n_paths=200)
    months = pd.period_range(wide.index[-1], periods=13, freq="M")[1:].astype(str)
    table = table.set_index("part").loc[wide.columns]  # the two panels differ in order
    assert table["month"].tolist() == months.tolist() * wide.shape[1]
    np.testing.assert_allclose(table["mean"], forecast.mean.T.ravel(), rtol=1e-9)
    for level in 80, 95:
        np.testing.assert_array_equal(table[f"lower_{level}"], forecast.lower[level].T.ravel())
        np.testing.assert_array_equal(table[f"upper_{level}"], forecast.upper[level].T.ravel())


def test_a_sales_table_gives_the_wide_forecast(run):
    y = ew.Model("poisson", discount=0.8, data_weight=0.7, anchor=0.6).simulate(40, 30, seed=0)
    y[30:, 3] = np.nan
    months = pd.period_range("2020-01", periods=40, freq="M", name="month").astype(str)
    forecast_of_sales(run, pd.DataFrame(y, months, [f"{part:03}" for part in range(30, 0, -1)]))


@pytest.mark.skipif(not DATA.is_dir(), reason="the real data sets are not distributed")
def test_carparts(run):
    forecast_of_sales(run, pd.read_csv(DATA / "carparts.csv", index_col="month"))


def test_parquet_in_and_out(run):
    printed = run(f"filter wide.csv {POISSON}")
    pd.read_csv("wide.csv", index_col=0, parse_dates=True).to_parquet("wide.parquet")
    run(f"filter wide.parquet {POISSON} -o out.parquet")
    written = pd.read_parquet("out.parquet")
    assert written["month"].dt.month.tolist() == [1, 2, 3]
    np.testing.assert_allclose(written[["a", "b"]], printed[["a", "b"]])


def test_a_study_writes_the_summary(run):
    options = "--data-weight 0.8 --anchor 3 --lengths 50,80 --replications 16"
    run(f"study {POISSON} {options} -o study.csv")
    model = ew.Model("poisson", discount=0.5, data_weight=0.8, anchor=3)
    study = ew.monte_carlo(model, (50, 80), 16, seed=0, methods=("two_step", "joint"))
    np.testing.assert_allclose(pd.read_csv("study.csv")["rmse"], study.summary()["rmse"])


def test_a_grid_writes_latex_and_resumes(run):
    grid = "study --family poisson --discount 0.5,0.8 --data-weight 0.8 --anchor 3 --lengths 50"
    options = "--replications 4 --n-series 5 --pool none,all --methods two_step --checkpoint kept"
    run(f"{grid} {options} --seed 3 -o first.md")
    run(f"{grid} {options} --measure bias --decimals 3 -o study.tex --plot study.png")
    model = ew.Model("poisson", discount=0.8, data_weight=0.8, anchor=3)
    study = ew.monte_carlo(model, 50, 4, seed=3, n_series=5, methods={"all": {"pool": "all"}})
    row = " & ".join(f"${x:.3f}$" for x in study.summary()["bias"])
    with open("study.tex") as file:
        assert rf"discount=0.8 & $50$ & two\_step, pool=all & {row} \\" in file.read()


@pytest.mark.parametrize(
    ("command", "content", "message"),
    [
        ("", None, "required: COMMAND"),
        (f"filter absent.csv {POISSON}", None, "absent.csv: No such file"),
        (f"filter . {POISSON}", None, "long.csv is not a whole Parquet file"),
        ("filter wide.csv --discount 0.5", None, "give --family"),
        ("filter wide.csv --family poison --discount 0.5", None, "'poisson'"),
        ("filter wide.csv --family poisson", None, "give --discount or --halflife"),
        ("filter wide.csv --family poisson --discount 1.5", None, "discount must be"),
        (f"study {POISSON},1.5 --lengths 9", None, r"cell \(discount=1.5\): --discount must"),
        (f"study {POISSON} --lengths 9 --measure rejections", None, "needs --test"),
        ("filter wide.csv --family ets", None, "fit and forecast"),
        (f"filter wide.csv {POISSON} --anchor 2", None, "--data-weight"),
        (f"filter wide.csv {POISSON} --constant 2", None, "--constant has no meaning"),
        (f"filter wide.csv {POISSON} --show shape", None, "--show must be one of.*'rate'"),
        (f"filter wide.csv {POISSON} --value c", None, "no such column; the file has month, a, b"),
        (f"filter wide.csv {POISSON} --load wide.csv", None, "cannot go with --load"),
        ("filter wide.csv --load long.csv", None, "not an ewfast file"),
        (f"filter wide.csv {POISSON} -o wide.csv", None, "never written over"),
        (f"filter wide.csv {POISSON} -o out.xlsx", None, "must end in"),
        (f"filter wide.csv {POISSON} -o nowhere/out.csv", None, "does not exist"),
        ("fit wide.csv --family poisson --save ./wide.csv", None, "never written over"),
        ("fit wide.csv --family poisson --model ANN", None, "--model is for --family ets"),
        ("fit wide.csv --family ets --pool all", None, "--pool has no meaning for ets"),
        (f"forecast wide.csv {POISSON} --save fit.ewf", None, "there is none"),
        (f"forecast wide.csv {POISSON} --exposure b --value a", None, "exposure is 0"),
        (f"filter long.csv {POISSON}", None, "line 3 and on line 5; give --id"),
        (f"filter long.csv {POISSON} --id id", None, "'7' has no row at 2024-01-02.*--absent zero"),
        (f"filter in.csv {POISSON} --id id", LONG + "7,2024-01-04,1\n", "line 2 and line 6"),
        (f"filter in.csv {POISSON}", WIDE + "2024-04,1,inf\n", r"series 'b'.*2024-04"),
        (f"filter in.csv {POISSON}", WIDE + "2024-04,-1,1\n", r"series 'a'.*2024-04"),
        (f"filter in.csv {POISSON}", "T,VZ\n3,1\n1,1\n2,1\n", "'T' looks like the time"),
        (f"filter in.csv {POISSON}", "m,y\nJan,1\nFeb,1\nTotal,2\n", "line 4.*--footer 1"),
        ("filter wide.csv --family poisson --halflife 7D", None, "--absent irregular"),
        (f"filter in.csv {POISSON}", "t,y,y\n1,2,3\n", "two columns are named 'y'"),
        (f"filter in.csv {POISSON}", "day,hour,y\n20,1,3\n", "choose with --time"),
        (f"filter in.csv {POISSON}", "sku,2024-01,2024-02\n1,2,3\n", "--transpose"),
        (f"filter in.csv {POISSON}", "a b\n1 200\n", "--separator space"),
        (f"filter in.csv {POISSON}", "a:b\n1:2\n", "no column of numbers.*--separator"),
    ],
)
def test_an_error_is_one_line_and_changes_no_file(capsys, command, content, message):
    if content is not None:
        Path("in.csv").write_text(content)
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert main(shlex.split(command)) in (1, 2)
    out, error = capsys.readouterr()
    assert not out
    assert re.fullmatch(f"ewfast: error: (?!unexpected).*{message}.*\n", error), error
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize("link", [os.link, os.symlink])
def test_the_input_is_known_by_any_name(link):
    link("wide.csv", "other.csv")
    assert main(shlex.split(f"filter wide.csv {POISSON} -o other.csv")) == 1
    assert Path("wide.csv").read_text() == WIDE


def test_a_process_in_a_pipe(run):
    expected = run(f"filter in.csv {POISSON}", "Zürich\n9\n0\n")
    paths = os.pathsep.join([str(ROOT), str(ROOT / "kernels")])
    done = subprocess.run(
        [sys.executable, "-m", "ewfast", "filter", "-", *POISSON.split()],
        input=Path("in.csv").read_bytes(),
        capture_output=True,
        env=os.environ | {"PYTHONPATH": paths, "PYTHONIOENCODING": "ascii"},
        check=True,
    )
    assert pd.read_csv(io.BytesIO(done.stdout)).equals(expected)


def test_the_documented_commands(run):
    page = (ROOT / "docs" / "command-line.md").read_text("utf-8")
    for name, content in re.findall(r"`(\w+\.csv)`[^`]*```csv\n(.*?)```", page, re.S):
        Path(name).write_text(content)
    blocks = "".join(re.findall(r"```sh\n(.*?)```", page, re.S)).replace("\\\n", "")
    printed = ""
    for command in blocks.splitlines():
        run(command.removeprefix("ewfast ").replace("--replications 200", "--replications 2"))
        printed += run.out
    assert len(pd.read_csv("forecast.csv")) == 24
    assert Path("fan.png").read_bytes().startswith(b"\x89PNG")
    rows = re.findall(r"^ *(\d+) +(two_step|joint) +(\S+)", printed, re.M)
    assert len(set(rows)) == 3 * 2 * (2 + 7)
