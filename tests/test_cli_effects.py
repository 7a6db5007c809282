"""Seasons and covariates on the command line, against the same calls in Python."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import ewfast as ew
from ewfast.cli import main

from .conftest import DATA
from .test_cli import _files, run  # noqa: F401

ETS = "--family ets --model ANN"
LONG = f"sales.csv --id id --value sold --x price,event {ETS}"


@pytest.fixture
def table(rng):
    """Two items for 60 days, in sales.csv, and the next 7 days' plans in plan.csv."""
    days = pd.date_range("2024-01-01", periods=67)
    rows = pd.DataFrame({"id": np.repeat(["07", "8"], 67), "day": np.tile(days, 2)})
    rows["price"] = rng.uniform(2, 4, 134).round(2)
    rows["event"] = np.tile(rng.choice(["", "fair", "0"], 67), 2)
    rows["sold"] = rng.poisson(40 - 5 * rows.price + 20 * (rows.event == "fair"))
    rows[rows.day < days[60]].to_csv("sales.csv", index=False)
    rows[rows.day >= days[60]].drop(columns="sold").to_csv("plan.csv", index=False)
    return rows


def expected(rows, **options):
    past = ew.Panel.from_long(rows[rows.day < "2024-03"], id="id", time="day", value="sold")
    x = rows.drop(columns="sold")
    return ew.fit(past, "ets", model="ANN", x=x, **options).forecast(7, x=x).to_frame()


def test_a_forecast_takes_planned_values(run, table):  # noqa: F811
    found = run(f"forecast {LONG} --period 9.5 --future plan.csv --horizon 7 --save fit.ewf")
    np.testing.assert_allclose(found.iloc[:, 2:], expected(table, period=9.5).iloc[:, 2:], 1e-6)
    assert list(found.day[:2]) == ["2024-03-01", "2024-03-02"]
    loaded = "forecast sales.csv --id id --value sold --load fit.ewf --future plan.csv --horizon 7"
    pd.testing.assert_frame_equal(run(loaded), found)


def test_the_two_files_may_differ_in_form(run, table):  # noqa: F811
    rows = table.assign(id=table.id.astype(int))
    rows[rows.day < "2024-03"].to_parquet("sales.parquet", index=False)
    plan = rows[rows.day >= "2024-03"][::-1].rename(columns={"day": "Date", "price": "PRICE"})
    plan = plan.replace({"event": {"": "NA"}})
    plan.to_csv("plan.csv", sep=";", decimal=",", date_format="%d/%m/%Y", index=False)
    command = f"forecast {LONG} --future plan.csv --horizon 7".replace("sales.csv", "sales.parquet")
    found = run(command + " --date-format %d/%m/%Y --separator ';'")
    np.testing.assert_allclose(found["mean"], expected(rows)["mean"], 1e-6)


def test_a_wide_file_shares_its_covariates(run, table):  # noqa: F811
    one = table[table.id == "8"].drop(columns="id")
    one[:60].to_csv("wide.csv", index=False)
    one.to_csv("plan.csv", index=False)
    found = run(f"forecast wide.csv --x price --x event {ETS} --future plan.csv --horizon 7")
    np.testing.assert_allclose(found["mean"], expected(table)["mean"][7:], 1e-6)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("", "planned values of 'price', 'event'; give --future"),
        ("--future plan.csv --horizon 8", "x['price'] is missing at series '07'"),
        ("--future long.csv", "in long.csv, --x price: there is no such column"),
        ("--future new.csv", "x['event'] is 'gala' at series '07', position 0 (2024-03-01)"),
        ("--future plan.csv -o plan.csv", "is an input"),
        ("--future plan.csv --sheet A", "--sheet has no meaning"),
        ("--future plan.csv --period month", "'day', 'week' or 'year'"),
        ("--future plan.csv --x sold", "as --value and as --x"),
    ],
)
def test_bad_plans_are_refused(capsys, table, options, message):
    pd.read_csv("plan.csv", dtype=str).assign(event="gala").to_csv("new.csv", index=False)
    assert main(f"forecast {LONG} {options}".split())
    assert message in capsys.readouterr().err
    assert Path("plan.csv").read_text().startswith("id,day,price")


def test_without_a_family_the_model_is_chosen(run, table):  # noqa: F811
    rows = table.assign(sold=table.sold // 10, store="north")
    rows[rows.day < "2024-03"].to_csv("sales.csv", index=False)
    Path("plan.csv").write_text(Path("plan.csv").read_text() + "Total,,3,\n")
    plan = "--future plan.csv --future-footer 1 --horizon 7"
    found = run(f"forecast sales.csv --id id --x price,event --groups store {plan} --save fit.ewf")
    assert "count model" in run.notes
    x = rows.drop(columns=["sold", "store"])
    past = ew.Panel.from_long(rows[rows.day < "2024-03"], id="id", time="day", value="sold")
    fit = ew.fit(past, x=x, groups="store")
    np.testing.assert_allclose(found.iloc[:, 2:], fit.forecast(7, x=x).to_frame().iloc[:, 2:], 1e-6)
    found = run("predict sales.csv --load fit.ewf --show mean,level")
    np.testing.assert_allclose(found.sold_mean, fit.predict(past, x=x).mean, 1e-6)


def test_m5_goes_to_a_dated_table_of_quantiles(run):  # noqa: F811
    if not (DATA / "m5_sample.parquet").exists():
        pytest.skip("the data are absent")
    rows = pd.read_parquet(DATA / "m5_sample.parquet")
    later = rows.date > rows.date.max() - pd.Timedelta(days=28)
    rows[~later].to_parquet("m5.parquet")
    rows[later].drop(columns="sold").to_csv("plan.csv", index=False)
    options = "--id id --value sold --x price,snap,event --future plan.csv --horizon 28"
    found = run(f"forecast m5.parquet {options} --quantile 0.9").astype({"date": rows.date.dtype})
    both = found.merge(rows[later], on=["id", "date"])
    assert len(both) == 280 * 28 and 0.88 < (both.sold <= both["quantile_0.9"]).mean() < 0.98
