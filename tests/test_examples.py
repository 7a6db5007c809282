"""The examples run, and say what they claim to show."""

import re
import runpy
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest

import ewfast as ew

EXAMPLES = Path(__file__).resolve().parents[1] / "examples"


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Run a script in an empty folder, check its picture, and return its variables."""

    def run(name, picture, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *arguments])
        variables = runpy.run_path(str(EXAMPLES / name), run_name="__main__")
        assert plt.imread(picture)[..., :3].std() > 0.05
        return variables

    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    yield run
    plt.close("all")


def test_demand(run):
    found = run("demand.py", "demand.png")
    model = found["fit"].model
    assert model.discount == pytest.approx(0.9, abs=0.03)
    at_once = found["fit"].apply(found["panel"](*found["days"][[0, -1]])).forecast(3)
    np.testing.assert_allclose(ew.load("demand.ewf").forecast(3).mean, at_once.mean)


def test_volatility(run):
    found = run("volatility.py", "volatility.png")
    assert 0.005 < (found["tested"] < found["limit"]).mean() < 0.025


def test_polls(run, capsys):
    run("polls.py", "polls.png")
    polls, smoother = map(float, re.findall(r"([\d.]+) points", capsys.readouterr().out))
    assert smoother < 0.7 * polls


def test_paper(run):
    """The other two figures would compile a dozen more kernels."""
    found = run("paper.py", "paper_survey.png", "survey")
    ax, model = (
        plt.subplots()[1],
        ew.Model("gaussian_variance", discount=0.9, data_weight=0.9, anchor=4),
    )
    found["draw_process"](ax, model)
    y, _, upper, _ = (line.get_ydata() for line in ax.lines)
    assert np.mean(abs(y) < upper) == pytest.approx(0.68, abs=0.03)


def test_the_coverage_study_is_short_and_is_the_manuals(tmp_path, monkeypatch):
    script = EXAMPLES / "coverage_study.py"
    page = (EXAMPLES.parent / "docs/studies.md").read_text()
    assert script.read_text() in page and len(script.read_text().splitlines()) < 30
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", [script.name, "2"])
    runpy.run_path(str(script), run_name="__main__")
    plt.close("all")
    assert Path("coverage.md").read_text().splitlines()[2] in page
    assert r"gaussian\_variance 0.93, 0.95 & $1000$" in Path("coverage.tex").read_text()
    assert Path("coverage.pdf").stat().st_size


def test_gallery(run):
    """Each family's simulator takes seconds to compile, so only some are drawn here."""
    found = run("gallery.py", "gallery_families.png", "poisson", "gaussian_variance", "multinomial")
    classes = {kind for kind in vars(ew).values() if isinstance(kind, type)}
    families = {kind for kind in classes if issubclass(kind, ew.Family)} - {ew.Family}
    assert {type(family) for family, _ in found["FAMILIES"]} == families
    for family, params in found["FAMILIES"]:
        assert np.isfinite(family.anchor(**params)).all()
    for q, lowest, step in (0.001, 0.8322, 29), (0.1, 0.8649, 4), (1, 0.9213, 2):
        ratio = found["gain_ratio"](q, 600)
        assert (ratio.min().round(4), ratio.argmin() + 1) == (lowest, step)
        np.testing.assert_allclose(ratio[[0, -1]], 1, atol=1e-6)
