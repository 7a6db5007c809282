"""`ewfast update`, and the commands that go on from a saved fit."""

import os
import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import ewfast as ew
from ewfast.cli import main

from .test_cli import ROOT, _files, run  # noqa: F401
from .test_life import DAYS, OLD, WIDE, rows

MODELS = pytest.mark.parametrize(
    "model", ["--family poisson", "--family ets --period 7 --model ANA"]
)
AHEAD = "--horizon 3 --n-paths 200"


def write_long(name, *arguments, **options):
    table = rows(*arguments, **options).rename(columns={"unique_id": "item", "y": "sold"})
    table.assign(price=2.5).to_csv(name, index=False)


@pytest.fixture
def refused(capsys):
    """Run a command that must fail and leave the fit as it was, and return its message."""

    def refused(command):
        before = Path("fit.ewf").read_bytes()
        assert main(shlex.split(command))
        assert Path("fit.ewf").read_bytes() == before
        return capsys.readouterr().err

    return refused


@pytest.fixture
def fitted(run):  # noqa: F811
    def fitted(model="--family poisson"):
        write_long("past.csv", 0, 80)
        run(f"fit past.csv --id item --value sold --absent zero {model} --save fit.ewf")
        return run

    return fitted


@MODELS
@pytest.mark.parametrize("layout", ["long", "wide", "undated"])
def test_a_forecast_from_tonights_file_keeps_the_history(run, model, layout):  # noqa: F811
    for name, days in {"past": (0, 80), "tonight": (80, 81), "all": (0, 81)}.items():
        if layout == "long":
            rows(*days).to_csv(f"{name}.csv", index=False)
        else:
            WIDE[OLD][slice(*days)].to_csv(f"{name}.csv", index=layout == "wide")
    after = "--after 80" * (layout == "undated")
    run(f"fit past.csv {model} {'--absent zero' * (layout == 'long')} --save fit.ewf")
    whole = run(f"forecast all.csv --load fit.ewf {AHEAD}")
    pd.testing.assert_frame_equal(
        run(f"forecast tonight.csv --load fit.ewf {after} {AHEAD}"), whole
    )
    run(f"update tonight.csv --load fit.ewf {after}")
    assert run.out.startswith("6 series, 81 steps") and not run.notes
    pd.testing.assert_frame_equal(run(f"forecast --load fit.ewf {AHEAD}"), whole)


def test_a_filter_of_tonights_file_keeps_it_too(run):  # noqa: F811
    for name, days in {"past": (0, 80), "tonight": (80, 82), "all": (0, 82)}.items():
        WIDE[OLD][slice(*days)].to_csv(f"{name}.csv")
    run("fit past.csv --family poisson --save fit.ewf")
    whole = run("predict all.csv --load fit.ewf").tail(2).reset_index(drop=True)
    pd.testing.assert_frame_equal(run("predict tonight.csv --load fit.ewf"), whole)


@MODELS
def test_a_night_cannot_count_twice(fitted, refused, model):
    command = fitted(model)
    write_long("night.csv", 80, 81)
    command("update night.csv --load fit.ewf")
    assert "already seen the data up to 2024-03-21" in refused("update night.csv --load fit.ewf")
    assert "leave the file out" in refused("forecast night.csv --load fit.ewf")
    assert "the whole of it" in refused("update night.csv --load fit.ewf --history")


def test_nor_can_one_without_dates(run, refused):  # noqa: F811
    WIDE[OLD][:80].to_csv("past.csv", index=False)
    WIDE[OLD][80:81].to_csv("night.csv", index=False)
    run("fit past.csv --family poisson --save fit.ewf")
    for command in "update", "forecast", "filter":
        assert "give --after 80" in refused(f"{command} night.csv --load fit.ewf")
    run("update night.csv --load fit.ewf --after 80")
    assert "has seen 81 steps" in refused("update night.csv --load fit.ewf --after 80")
    assert "has 80 steps, and the fit 81" in refused("update past.csv --load fit.ewf --history")


def test_nor_irregular_rows(run, refused):  # noqa: F811
    rows(0, 80).to_csv("past.csv", index=False)
    rows(80, 81).to_csv("night.csv", index=False)
    rows(0, 81).to_csv("all.csv", index=False)
    run("fit past.csv --family poisson --absent irregular --save fit.ewf")
    ahead = "--load fit.ewf --future-times 2024-04-01"
    whole = run(f"forecast all.csv {ahead}")
    pd.testing.assert_frame_equal(run(f"forecast night.csv {ahead}"), whole)
    run("update night.csv --load fit.ewf")
    pd.testing.assert_frame_equal(run(f"forecast {ahead}"), whole)
    assert "already consumed" in refused("update night.csv --load fit.ewf")
    assert "the whole of it" in refused("update night.csv --load fit.ewf --history")


@MODELS
def test_launches_delistings_and_corrections(fitted, refused, model):
    command = fitted(model)
    write_long("night.csv", 80, 85)
    Path("gone.csv").write_text("item,why\nb,dull\nancient,old\n")
    command("update night.csv --load fit.ewf --ended c --ended-file gone.csv")
    assert command.out == "5 series, 85 steps, up to 2024-03-25; new: 'new'; ended: 'b', 'c'\n"
    assert "'ancient', which the fit does not have" in command.notes
    before = command("forecast --load fit.ewf").set_index("item")
    assert list(before.index) == [*"adef", "new"]

    write_long("fixed.csv", 0, 85, without="bc")
    fixed = pd.read_csv("fixed.csv")
    fixed.loc[(fixed.item == "new") & (fixed.ds == "2024-03-25"), "sold"] += 50
    fixed[fixed.item != "a"].to_csv("part.csv", index=False)
    assert "the file lacks 'a'" in refused("update part.csv --load fit.ewf --history")
    fixed.to_csv("fixed.csv", index=False)
    command("update fixed.csv --load fit.ewf --history --save other.ewf")
    after = command("forecast --load other.ewf").set_index("item")
    assert after["mean"]["new"] > before["mean"]["new"] + 10
    pd.testing.assert_frame_equal(after.drop("new"), before.drop("new"))

    write_long("night.csv", 87, 88, without="b")
    command("update night.csv --load fit.ewf")
    assert command.out.endswith("back: 'c'\n") and "2 period(s)" in command.notes


@pytest.mark.parametrize("only", [OLD, ["c"]])
def test_an_end_that_is_still_to_come_adds_no_days(fitted, only):
    command = fitted()
    for day, ended in (80, []), (81, []), (82, ["c"]):
        night = rows(day, day + 1).query("unique_id in @only or ds == @DAYS[82]")
        night = night[(night.unique_id != "c") | (day < 82)]
        night = night.assign(last=np.where(night.unique_id == "c", "2024-03-22", ""))
        night.to_csv("night.csv", index=False)
        if day == 82:
            panel = ew.Panel.from_long(night, absent="zero", end={"c": DAYS[81]})
            ew.save(ew.load("fit.ewf").update(panel), "fit.ewf")
        else:
            night.rename(columns={"unique_id": "item", "y": "sold"}).to_csv(
                "night.csv", index=False
            )
            command("update night.csv --load fit.ewf --end last --freq D")
        fit = ew.load("fit.ewf")
        assert (fit.n_steps, fit.ended) == (day + 1, ended)


def test_covariates_come_with_the_night_or_from_the_plan(run):  # noqa: F811
    table = WIDE[OLD].stack().rename("y").reset_index()
    table["offer"] = np.random.default_rng(0).random(len(table)) < 0.2
    table["y"] += 20 * table.offer
    table.astype({"offer": int}).drop(columns="y").to_csv("plan.csv", index=False)
    for name, (start, stop) in {"past": (0, 80), "night": (80, 81), "all": (0, 81)}.items():
        table[table.ds.isin(DAYS[start:stop])].astype({"offer": int}).to_csv(
            f"{name}.csv", index=False
        )
    pd.read_csv("night.csv").drop(columns="offer").to_csv("bare.csv", index=False)
    run("fit past.csv --family ets --model ANN --x offer --save fit.ewf")
    whole = run(f"forecast all.csv --load fit.ewf --future plan.csv {AHEAD}")
    for night in "night.csv", "night.csv --x offer", "bare.csv --future plan.csv":
        run(f"update {night} --load fit.ewf --save new.ewf")
        pd.testing.assert_frame_equal(
            run(f"forecast --load new.ewf --future plan.csv {AHEAD}"), whole
        )


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("update bad.csv --load fit.ewf", "y is -1.0 at series 'a'"),
        ("update night.csv --load fit.ewf --ended z", "--ended z: there is no such series"),
        ("update night.csv --load fit.ewf --history --after 80", "cannot go with --history"),
        ("update night.csv --load fit.ewf --value sold --value price", "a series for each"),
        ("update night.csv --load fit.ewf --future night.csv", "the fit has none"),
        ("update night.csv --load fit.ewf --save night.csv", "is an input"),
        ("update wide.csv --load fit.ewf", "give --id item"),
        ("update night.csv --load model.ewf", "a model with no state"),
        ("forecast --load fit.ewf --absent zero", "--absent is for a file of data"),
        ("forecast --family poisson", "give a file of data"),
        ("forecast night.csv --family poisson --history", "needs --load"),
    ],
)
def test_refusals(fitted, refused, command, message):
    fitted()
    write_long("night.csv", 80, 81)
    WIDE[80:81].to_csv("wide.csv")
    Path("bad.csv").write_text("item,ds,sold\nnew,2024-03-21,1\na,2024-03-21,-1\n")
    ew.save(ew.Model("poisson", discount=0.9), "model.ewf")
    assert message in refused(command)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_an_update_that_is_killed_as_it_writes_leaves_the_fit_whole(fitted):
    command = fitted()
    write_long("night.csv", 80, 81)
    fit, before = ew.load("fit.ewf"), Path("fit.ewf").read_bytes()
    if not (child := os.fork()):
        try:
            np.lib.format.write_array = lambda *_, **__: os.kill(os.getpid(), 9)
            ew.save(fit, "fit.ewf")
        finally:
            os._exit(0)
    assert os.waitpid(child, 0)[1] == 9 and Path("fit.ewf").read_bytes() == before
    command("update night.csv --load fit.ewf")
    assert ew.load("fit.ewf").n_steps == 81


def test_the_planners_week_is_the_same_in_python_and_on_the_command_line(run, capsys):  # noqa: F811
    page, names = (ROOT / "docs" / "nightly.md").read_text("utf-8"), {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.S)), names)
    printed = [capsys.readouterr().out]
    for command in re.search(r"```sh\n(.*?)```", page, re.S)[1].splitlines():
        run(command.removeprefix("ewfast "))
        printed.append(run.out)
    assert re.search(r"```text\n(.*?)```", page, re.S)[1] in printed
    for name in "orders", "stores", "alarms":
        found, expected = pd.read_csv(f"{name}.csv"), names[name]
        assert list(found) == list(expected)
        np.testing.assert_allclose(*(x.select_dtypes("number") for x in (found, expected)), 1e-6)
    orders = names["orders"].set_index(["store", "item"])
    assert orders["mean"]["north", "cocoa"] == pytest.approx(3 * 12, rel=0.25)
    assert orders["mean"]["north", "jam"] == pytest.approx(3 * 4, rel=0.25)


def test_a_skipped_night_needs_a_meaning(run, refused):  # noqa: F811
    table = WIDE[OLD].stack().rename("y").reset_index()
    table[table.ds < DAYS[80]].to_csv("past.csv", index=False)
    table[table.ds == DAYS[81]].to_csv("night.csv", index=False)
    run("fit past.csv --family poisson --save fit.ewf")
    assert "but 2024-03-21 was due" in refused("update night.csv --load fit.ewf")
    run("update night.csv --load fit.ewf --absent missing")
    assert "82 steps" in run.out and "count as missing" in run.notes
