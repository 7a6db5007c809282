"""A night's work: load a fit, update it with a table of sales, and save it."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import ewfast as ew

from ..harness import Contest, Faster, Peer, Shape, agree, row, yardstick
from ..harness.scaling import a_tenth, tenth_of

KINDS: dict[str, dict[str, Any]] = {
    "chosen": {},
    "negative_binomial": {"family": "negative_binomial"},
    "poisson": {"family": "poisson"},
    "ets": {"family": "ets", "period": 7},
}
NOTE = (
    "The items sell at wandering rates, with a weekly pattern. The update has a row for each sale, "
    "a launch and a delisting. Saving includes the flush to disk."
)
_FITTED_AT_ONCE = 3000  # series, so that a slow fit is timed in seconds


def sales(shape: Shape) -> pd.DataFrame:
    (n_steps, n_series), rng = shape, np.random.default_rng(0)
    days = pd.date_range("2011-01-29", periods=n_steps, name="ds")
    week = np.where(days.day_of_week > 4, 1.3, 1.0)
    values, logs = np.empty(shape, np.float32), np.zeros(n_series)
    rates = rng.lognormal(-0.5, 1.2, n_series)
    for step in range(n_steps):
        logs = 0.99 * logs + rng.normal(0, 0.05, n_series)
        values[step] = rng.poisson(week[step] * rates * np.exp(logs))
    ids = pd.Index([f"item_{i:06}" for i in range(n_series)], name="unique_id")
    return pd.DataFrame(values, days, ids)


def panel_of(y: pd.DataFrame) -> ew.Panel:
    """From a row for each sale."""
    day, item = np.nonzero(y.to_numpy())
    table = pd.DataFrame({"unique_id": y.columns[item], "ds": y.index[day]})
    table["y"] = y.to_numpy()[day, item]
    return ew.Panel.from_long(table, absent="zero", start=y.index[0], freq="D")


class Night:
    """A saved fit of `past`, and the steps that follow it."""

    def __init__(self, folder: str, past: pd.DataFrame, later: pd.DataFrame, kind: str) -> None:
        self.saved, self.updated = (Path(tempfile.mkdtemp(dir=folder), x) for x in "ab")
        ew.save(ew.fit(panel_of(past), progress=False, **KINDS[kind]), self.saved)
        self.later, self.ended = panel_of(later.assign(launch=np.float32(3))), past.columns[:1]

    def __call__(self) -> int:
        fit = ew.load(self.saved).update(self.later, ended=self.ended)
        ew.save(fit, self.updated)
        return int(fit.n_steps)


def against_fitting(shape: Shape, kind: str) -> Iterator[Contest]:
    y = sales((shape[0] + 1, shape[1]))
    count = min(shape[1], _FITTED_AT_ONCE) if kind == "ets" else shape[1]
    history = panel_of(y.iloc[:-1, :count])
    fitting = Peer(
        "ewfast",
        lambda: ew.fit(history, progress=False, **KINDS[kind]),
        Faster(20),
        check=yardstick,
        label="fitting again",
        sample=(count, shape[1]),
        min_rounds=1,
    )
    with tempfile.TemporaryDirectory() as folder:
        # A saved fit's size does not depend on a history of more than a year.
        past = y[-366:-1] if kind == "ets" else y[:-1]
        yield Contest(Night(folder, past, y[-1:], kind), [fitting], note=NOTE, max_rounds=7)


def growth(shape: Shape, kind: str, more: str) -> Iterator[Contest]:
    """The shape is that of the update, which follows 300 days."""
    n_steps, n_series = tenth_of(shape, more)
    y = sales((300 + shape[0], shape[1]))
    part = y.iloc[: 300 + n_steps, :n_series]
    with tempfile.TemporaryDirectory() as folder:
        whole, tenth = (Night(folder, x[:300], x[300:], kind) for x in (y, part))

        def check(ours: int, theirs: int) -> None:
            agree([ours, theirs], [len(y), len(part)])

        yield Contest(whole, [a_tenth(tenth, check)], note=NOTE, max_rounds=7)


for kind in KINDS:
    row(f"night/fit/{kind}", (1913, 30_000), kind=kind)(against_fitting)
for kind in "chosen", "poisson", "ets":
    row(f"night/series/{kind}", (1, 30_000), kind=kind, more="series")(growth)
    row(f"night/steps/{kind}", (1000, 2000), kind=kind, more="steps")(growth)
