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
