"""Files of format version 1, on simulated data. Never write them again: they must keep loading."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose as close

import ewfast as ew

from .saved import SAVED

FOLDER = Path(__file__).parent / "data"
STORED = json.loads((FOLDER / "v1_values.json").read_text())
COUNTS = pd.DataFrame(
    {name: STORED[name] for name in ("north", "south")}, pd.date_range("2026-01-01", periods=60)
)


def test_a_model():
    estimate = ew.load(FOLDER / "v1_model.ewf").filter([1, np.nan, 4, 0])
    close(estimate.mean, [1.5, 1.75, 2.583333, 1.678571], rtol=1e-6)


def test_a_labelled_fit():
    fit = ew.load(FOLDER / "v1_fit.ewf")
    assert list(fit.status) == STORED["status"]
    close(fit.model.discount, STORED["discount"])
    close(fit.stderr["discount"], STORED["discount_se"])
    close(fit.model.anchor, COUNTS.mean())
    close(fit.model.score(COUNTS[["south", "north"]]).total[["north", "south"]], fit.loglik)


def test_a_labelled_stream_with_dates_goes_on():
    stream, rest = ew.load(FOLDER / "v1_stream.ewf"), COUNTS[["south", "north"]][50:]
    estimate, expected = stream.update(rest, times=rest.index), COUNTS.ewm(halflife=5)
    close(estimate.mean, expected.mean()[rest.columns][50:])
    close(estimate.variance, expected.var(bias=True)[rest.columns][50:])


def test_a_stream_that_saw_gaps_starts_with_its_weight_as_the_full_weight():
    """It took [1, NaN, 4] and [1, 3, NaN], at λ = α = 0.5 and an anchor of 2."""
    stream = ew.load(FOLDER / "v1_stream_gaps.ewf")
    mean, weight = np.array([31 / 12, 2.1]), np.array([1.5, 1.25])
    first = 2 + (mean - 2) * weight / (weight + 1)
    full = weight / 2 + 1
    second = 2 + (first - 2) * full / (full + 1)
    close(stream.forecast(2).mean, [first, second])
    close(stream.update(np.full((2, 2), np.nan)).mean, [first, second])


def test_an_ets_fit():
    forecast = ew.load(FOLDER / "v1_ets.ewf").forecast(5)
    assert forecast.mean.index[0] == pd.Timestamp("2026-01-01")
    close(forecast.mean, STORED["ets_mean"])
    close(forecast.upper[95], STORED["ets_upper_95"])


@pytest.mark.parametrize("name", SAVED)
def test_every_kind_and_container_gives_its_results_again(name, tmp_path, monkeypatch):
    """Once as version 1 wrote it, and once more after it is saved in today's format."""
    monkeypatch.setattr("ewfast.model.counts.MOST_PATHS", 0)  # its intervals came from paths
    ew.save(ew.load(FOLDER / "v1" / f"{name}.ewf"), tmp_path / "again.ewf")
    with np.load(FOLDER / "v1" / "results.npz") as stored:
        for path in FOLDER / "v1" / f"{name}.ewf", tmp_path / "again.ewf":
            for k, found in enumerate(SAVED[name][1](ew.load(path))):
                expected = stored[f"{name} {k}"]
                if name.startswith("regression"):  # version 1 gave all coefficients or none
                    close(np.where(np.isnan(expected), np.nan, found), expected, atol=1e-8)
                    continue
                if expected.dtype.kind == "U":
                    assert found.tolist() == expected.tolist()
                else:
                    close(found, expected, rtol=1e-5 if "float32" in name else 1e-9, atol=1e-11)
