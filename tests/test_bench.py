"""The benchmark harness. Verdicts are tested on given times, so nothing here depends on speed."""

import json
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from bench import own, textbook
from bench.families import CASES, SHARES, TRIALS
from bench.harness import (
    CORES,
    AtMost,
    Contest,
    Fact,
    Faster,
    Peer,
    agree,
    isolation,
    load,
    registry,
    report,
)
from bench.harness.measure import Disagreement, Result, Timing, judge, race, verify
from bench.headlines import HEADLINES
from bench.publish import publish
from ewfast import reference

ROOT = Path(__file__).resolve().parents[1]

DRAWS = dict.fromkeys(CASES, lambda rng: rng.uniform(0.1, 0.9, 12))
DRAWS |= dict.fromkeys(
    ["bernoulli", "binomial", "poisson", "negative_binomial", "categorical"],
    lambda rng: rng.integers(0, 2, 12) * 1.0,
)
DRAWS |= dict.fromkeys(
    ["dirichlet", "multivariate_gaussian"], lambda rng: rng.dirichlet(SHARES, 12)
)
DRAWS["multinomial"] = lambda rng: rng.multinomial(TRIALS, SHARES, 12)
DRAWS["pareto"] = lambda rng: rng.uniform(1, 3, 12)


def one():
    return 1.0


def verdicts(contest, facts=(), **times):
    timings = {name: Timing(name, seconds, [seconds]) for name, seconds in times.items()}
    return [(verdict.against, verdict.met) for verdict in judge(contest, timings, facts)]


@pytest.mark.parametrize(
    ("target", "theirs", "met"),
    [
        (Faster(2), 2, True),
        (Faster(2), 1.99, False),
        (AtMost(2), 0.5, True),
        (AtMost(2), 0.49, False),
    ],
)
def test_a_ratio_is_judged_in_its_direction(target, theirs, met):
    contest = Contest(one, [Peer("polars", one, target)])
    assert verdicts(contest, ewfast=1, polars=theirs) == [("polars", met)]


def test_each_target_is_held_against_its_fastest_peer():
    targets = {"pandas": Faster(2), "polars": Faster(2), "arch": Faster(9), "scipy": None}
    contest = Contest(one, [Peer(name, one, target) for name, target in targets.items()])
    found = verdicts(contest, ewfast=1, pandas=30, polars=1.5, arch=10, scipy=0.1)
    assert found == [("polars", False), ("arch", True)]


@pytest.mark.parametrize(("ours", "met"), [(1.19, True), (1.21, False)])
def test_the_copy_floor_meets_a_target(ours, met):
    contest = Contest(one, [Peer("numbagg", one, Faster(2))], copy=one)
    assert verdicts(contest, ewfast=ours, numbagg=1.5, copy=1) == [("numbagg", met)]


def test_absolute_times_and_facts_are_judged():
    facts = [Fact("a", 3, at_most=2), Fact("b", 3, at_least=2), Fact("c", np.nan, at_most=2)]
    found = verdicts(Contest(one, seconds=0.1), [*facts, Fact("d", 1)], ewfast=0.11)
    assert found == [("the clock", False), ("a", False), ("b", True), ("c", False)]
    assert verdicts(Contest(one, seconds=0.1), ewfast=0.09) == [("the clock", True)]


def test_peers_take_turns_and_their_times_are_scaled(monkeypatch):
    calls = []

    class Benchmark:
        def pedantic(self, call, teardown, rounds, iterations):
            self.stats = {"median": 1, "data": [1] * rounds}
            for _ in range(rounds):
                call()
                teardown()

    monkeypatch.setattr("bench.harness.measure.seconds", lambda call: call() or 6.0)
    peers = [
        Peer("pandas", lambda: calls.append("p"), None, sample=(10, 50)),
        Peer("numbagg", lambda: calls.append("n"), None),
    ]
    monkeypatch.setattr("bench.harness.measure.warm_memory", lambda _: calls.append("~"))
    timings = race(Contest(lambda: calls.append("e"), peers, seconds=1), Benchmark(), {})
    assert "".join(calls) == "~e~p~n" * 3 + "~"  # everyone gets warm memory
    assert [timing.seconds for timing in timings] == pytest.approx([1, 30 / CORES, 6])

    calls.clear()  # a peer that is far behind the other stops early, and is timed all the same
    peers = [replace(peer, target=Faster(1), divide=False) for peer in peers]
    timings = race(Contest(lambda: calls.append("e"), peers), Benchmark(), {})
    assert "".join(calls) == "~e~p~n~e~p~n~e~n~"
    assert [timing.seconds for timing in timings] == pytest.approx([1, 30, 6])


def test_a_first_run_is_timed_only_where_nothing_warms_up():
    peers = [Peer("numpy", one, None), Peer("scipy", one, None, min_rounds=1)]
    for warms_up, counts in (True, [0, 0, 1]), (False, [1, 1, 1]):
        assert list(map(len, verify(Contest(one, peers, warms_up=warms_up))[1].values())) == counts


def test_an_erratic_call_is_not_steadily_at_the_floor():
    timings = {"ewfast": Timing("ewfast", 1, [1, 1, 1, 4, 4]), "copy": Timing("copy", 1, [1] * 5)}
    found = judge(Contest(one, copy=one, steadily=True), timings, ())
    assert [verdict.met for verdict in found] == [True, False]


def test_a_page_leads_with_ratios_and_owns_up_to_losses(tmp_path):
    def result(row, ours, facts=()):
        peers = [Timing(name, x, [x], is_rival=True) for name, x in (("slow", 90), ("quick", 6))]
        timings = [Timing("ewfast", ours, [ours]), Timing("copy", 1, [1]), *peers]
        return Result(row, "measured", timings, facts=facts)

    losses = [Fact("RMSE", 2, of="ewfast"), Fact("RMSE", 3, of="quick")]
    report.write([result("startup/warm", 1), result("toy/lost", 12, losses)], tmp_path / "a", False)
    report.write([result("startup/warm", 2)], tmp_path / "b", False)
    page = tmp_path / "page.md"
    page.write_text("Prose\n<!-- headlines -->\nold<!-- end -->|<!-- slower --><!-- end -->More")
    publish([tmp_path / "a", tmp_path / "b"], page)
    text = " ".join(page.read_text(encoding="utf-8").split())
    first, second = text.split("<!-- slower -->")
    assert "first filter | quick | 6 s | 3.0× as fast" in first and "slow |" not in first
    assert "toy/lost: RMSE | quick | 1.500" in first and "(page.png)" in first
    assert "toy/lost | quick | 6 s | 2.0× as slow" in second and "startup" not in second
    assert text.startswith("Prose") and text.endswith("More") and "old" not in text
    assert (tmp_path / "page.png").exists()


def test_every_headline_is_a_row():
    assert HEADLINES.keys() <= {row.id for row in registry.discover()}


def test_a_users_own_file_and_rival(tmp_path):
    source, code = tmp_path / "sales.csv", tmp_path / "rival.py"
    source.write_text("day,a,b\n2024-01-01,1,5\n2024-01-02,,3\n2024-01-03,4,2\n")
    code.write_text(
        "right = lambda y, alpha: y.ewm(alpha=alpha).mean()\n"
        "wrong = lambda y, alpha: y.ewm(alpha=alpha, adjust=False).mean()\n"
    )
    rows = own.rows_for(source, f"{code}:right", None)
    assert {"own/sales/polars/text", "own/sales/rival"} <= {row.id for row in rows}
    verify(rows[-1].build())
    with pytest.raises(Disagreement, match="with rival"):
        verify(own.rows_for(source, f"{code}:wrong", None)[-1].build())
    for rival, message in (f"{code}:absent", "could not be loaded"), ("rival", "module:function"):
        with pytest.raises(ValueError, match=message):
            own.rows_for(source, rival, None)


@pytest.mark.parametrize("theirs", [[1, 2.001], [1, np.nan], [[1, 2]], 1])
def test_a_different_result_is_caught(theirs):
    peers = [Peer("numpy", lambda: [1, 2], None), Peer("pandas", lambda: theirs, None)]
    with pytest.raises(Disagreement, match="with pandas"):
        verify(Contest(lambda: [1, 2], peers))


def test_results_with_no_number_do_not_agree():
    with pytest.raises(AssertionError, match="no finite value"):
        agree([np.nan], [np.nan])


def test_rows_and_shapes_are_chosen():
    rows = registry.discover()
    chosen = registry.choose(rows, ["filter/F/int32", "filter/tiny"], [(5, 7)])
    assert [row.id for row in chosen] == ["filter/int32/complete/F/5x7"]
    with pytest.raises(ValueError, match="no row matches 'filter/int33'"):
        registry.choose(rows, ["filter/int33"], [])
    with pytest.raises(ValueError, match="take no shape"):
        registry.choose(rows, ["filter/tiny"], [(5, 7)])
    with pytest.raises(ValueError, match="such as 500x3000"):
        registry.read_shape("0x5")


@pytest.mark.parametrize("name", CASES)
def test_scipys_likelihood_is_the_familys(name, rng):
    """Up to a constant, so the two are compared between two models."""
    case = CASES[name]
    y = DRAWS[name](rng)
    h, constant = case.statistic(y), next(iter(case.family.constants.values()), None)
    options = {"constant": 3 if name == "categorical" else constant, **case.options}
    gaps = []
    for discount in 0.8, 0.95:
        mean = textbook.predictor(h, case.family.moments(**case.params), discount, 0.6)
        exact = reference.score(
            y, name, discount=discount, data_weight=0.6, anchor=case.model.anchor, **options
        )
        gaps.append(case.loglik(h, mean) - exact.sum())
    assert gaps[0] == pytest.approx(gaps[1], abs=1e-7)


def test_our_own_processes_do_not_count_as_load(monkeypatch):
    clock, core, own = iter([0, 10]), iter([5, 13]), iter([1, 6])

    class Process:
        def children(self, recursive):
            return []

        def cpu_times(self):
            return next(own), 0, 0, 0

    def cpu_times(percpu):
        return [SimpleNamespace(user=next(core), nice=0, system=0)]

    monkeypatch.setattr(load, "time", SimpleNamespace(perf_counter=lambda: next(clock)))
    monkeypatch.setattr(load.psutil, "Process", Process)
    monkeypatch.setattr(load.psutil, "cpu_times", cpu_times)
    assert load.watch()() == pytest.approx(0.3)


def test_an_isolated_peer_answers_from_its_own_process(monkeypatch):
    monkeypatch.setattr(isolation, "environment", lambda library: sys.executable)
    with isolation.isolated("statsforecast", "functools:partial", print, "noise") as call:
        assert call() is None
    with isolation.isolated("statsforecast", "functools:partial", np.cumsum, [1, 2]) as call:
        assert call().tolist() == [1, 3]
        assert call.ask("seconds") > 0
        assert call.ask("version", "numpy") == np.__version__


EXTRA_ROWS = """
from bench.__main__ import main
from bench.harness import *

def against(theirs, target):
    return lambda: Contest(lambda: 1, [Peer("numpy", lambda: theirs, target)], max_rounds=3)

row("toy/met")(against(1, Faster(1e-9)))
row("toy/missed")(against(1, Faster(1e9)))
row("toy/disagrees")(against(2, Faster(1e-9)))
row("toy/skipped")(lambda: skip("no GPU"))
row("toy/absent")(lambda: __import__("an_absent_peer"))
row("toy/failed")(lambda: 1 / 0)
raise SystemExit(main())
"""


def run(folder, *arguments):
    command = [sys.executable, *arguments, "--output", folder]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    assert (folder / "results.json").exists(), done.stdout + done.stderr
    record = json.loads((folder / "results.json").read_text())
    return done.returncode, {result["row"]: result for result in record["results"]}


def test_every_outcome_reaches_the_reports(tmp_path):
    code, results = run(tmp_path, "-c", EXTRA_ROWS, "--rows", "toy")
    assert code == 1
    statuses = [result["status"] for result in results.values()]
    assert statuses == ["met", "missed", "disagrees", "skipped", "skipped", "failed"]
    assert results["toy/disagrees"]["timings"] == []
    table = (tmp_path / "results.md").read_text(encoding="utf-8")
    assert re.search(r"toy/missed .* numpy .*≥ 1e\+09× .*\*\*missed\*\*", table)
    for text in "no GPU", "an_absent_peer is not installed", f"numpy {np.__version__}":
        assert text in table
    assert (tmp_path / "chart.png").read_bytes().startswith(b"\x89PNG")


def test_real_rows_agree_with_their_peers(tmp_path):
    rows = "filter/float64/complete/C,filter/float64/nan/F"
    code, results = run(tmp_path, "-m", "bench", "--rows", rows, "--shape", "40x24,300x1")
    assert code == 0
    assert len(results) == 4
    assert {result["status"] for result in results.values()} <= {"met", "missed"}
    names = [timing["name"] for timing in results["filter/float64/complete/C/40x24"]["timings"]]
    assert names == ["ewfast", "numbagg", "polars", "pandas", "coreforecast", "copy"]
