"""The commands `backtest` and `alarms` give what the library does."""

import io
import shlex

import numpy as np
import pandas as pd
import pytest

import ewfast as ew
from ewfast.cli import main

close = np.testing.assert_allclose
ETS = "--family ets --model ANN"


@pytest.fixture
def sales(rng, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    days = pd.date_range("2025-01-06", periods=60, name="day")
    deal = pd.Series(np.arange(60) % 9 == 3, days, name="deal") * 1
    wide = pd.DataFrame(rng.poisson([20, 50], (60, 2)), days, ["a", "b"]).add(30 * deal, axis=0)
    wide.iloc[55:, 0] += 40
    wide.to_csv("wide.csv")
    long = wide.rename_axis(columns="id").stack().rename("y").reset_index().join(deal, on="day")
    long.to_csv("long.csv", index=False)
    return wide, {"deal": deal}, long


@pytest.fixture
def run(capsys):
    def run(command):
        status, (out, error) = main(shlex.split(command)), capsys.readouterr()
        return error if status else pd.read_csv(io.StringIO(out)) if out else None

    return run


def test_a_backtest_prints_scores_or_forecasts(sales, run):
    wide, x, _ = sales
    rivals = ["naive", "seasonal_naive"]
    expected = ew.backtest(wide, "ets", model="ANN", x=x, horizon=4, origins=2, rivals=rivals)
    command = f"backtest long.csv --id id {ETS} --x deal --horizon 4 --rivals {','.join(rivals)}"
    found = run(f"{command} --origins 2 --plot scores.png")
    assert list(found["model"]) == expected.models
    close(found["quantile_loss"], expected.summary()["quantile_loss"])
    found = run(f"{command} --origins 2025-02-27,2025-03-03 --by series")
    close(found["mase"], expected.summary("series")["mase"])
    found = run(f"backtest wide.csv {ETS} --horizon 4 --origins 52, --forecasts --cumulative")
    close(found["actual"], wide[52:56].cumsum().stack())
    assert "--origins asks for 99" in run(f"{command} --origins 99")


def test_alarms_of_the_last_steps_and_of_a_saved_fit(sales, run):
    wide, x, long = sales
    expected = ew.fit(wide[:53], "ets", model="ANN", x=x).alarms(wide[53:], x=x, side="high")
    assert list(expected["run"]) == [1, 2, 3, 4, 5]
    found = run(f"alarms long.csv --id id {ETS} --x deal --last 7 --side high")
    close(found["probability"], expected["probability"], rtol=1e-6)

    long[:106].to_csv("past.csv", index=False)
    run(f"fit past.csv --id id {ETS} --x deal --save fit.ewf")
    assert found.equals(run("alarms long.csv --id id --load fit.ewf --last 7 --side high"))
    assert "already consumed" in run("alarms long.csv --id id --load fit.ewf")


def test_an_outbreak_lasts_through_nightly_commands(sales, run):
    *_, long = sales
    long[:106].to_csv("past.csv", index=False)
    long.drop(columns="y").to_csv("plan.csv", index=False)
    run(f"fit past.csv --id id {ETS} --x deal --save fit.ewf")
    whole, nights = run("alarms long.csv --load fit.ewf --last 7 --chance 1"), []
    for row in range(106, 120, 2):
        long[row : row + 2].drop(columns="deal").to_csv("tonight.csv", index=False)
        nights.append(run("alarms tonight.csv --load fit.ewf --future plan.csv --chance 1"))
        run("update tonight.csv --load fit.ewf --future plan.csv")
    pd.testing.assert_frame_equal(pd.concat(nights, ignore_index=True), whole, check_dtype=False)
    assert whole["run"].max() == 5


def test_with_no_family_the_model_is_chosen(sales, run):
    wide, *_ = sales
    scores = run("backtest wide.csv --horizon 4 --origins 1")
    close(scores["mase"], ew.backtest(wide, horizon=4, origins=1).mase)
    close(
        run("alarms wide.csv --last 5 --chance 1")["expected"],
        ew.fit(wide[:55]).alarms(wide[55:], chance=1)["expected"],
    )
