import signal
from pathlib import Path

import numpy as np
import pytest

import ewfast as ew

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


@pytest.fixture
def rng():
    return np.random.default_rng(2512)


@pytest.fixture
def real_data():
    """Load a CSV of other people's data without its first column, or skip where it is absent."""

    def load(name):
        if not DATA.is_dir():
            pytest.skip("the real data sets are not distributed with the project")
        return np.genfromtxt(DATA / f"{name}.csv", delimiter=",", skip_header=1)[:, 1:]

    return load


@pytest.fixture(autouse=True)
def _default_threads():
    yield
    ew.set_num_threads(None)


@pytest.fixture(autouse=True)
def _plain_children(monkeypatch):
    """Some tests start pytest again, which must not take this run's settings for its own."""
    for name in ("PYTEST_XDIST_WORKER", "PYTEST_ADDOPTS"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(autouse=True, scope="session")
def _ctrl_c():
    """A shell starts background jobs with SIGINT ignored, and some tests send it."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
