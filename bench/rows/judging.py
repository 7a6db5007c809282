"""Backtests and alarms: time in proportion to the data, and outbreaks found in real ones."""

from typing import Any

import numpy as np

import ewfast as ew

from .. import panels
from ..harness import Contest, Fact, Shape, agree, row
from ..harness.scaling import a_tenth, tenth_of
from .accuracy import daily_sales

RULES = "naive", "seasonal_naive", "moving_mean"


def backtest(shape: Shape, more: str) -> Contest:
    y = daily_sales(shape)
    n_steps, n_series = tenth_of(shape, more)
    part = y.iloc[-n_steps:, :n_series]

    def naive_errors(y: Any) -> np.ndarray:
        result = ew.backtest(y, origins=2, horizon=28, rivals=RULES, progress=False)
        result.summary()
        return result["naive"].error

    def check(whole: np.ndarray, tenth: np.ndarray) -> None:
        agree(whole[..., : tenth.shape[-1]], tenth)

    note = "`ew.fit(y)` and three rules at two origins, with their summary."
    tenth = a_tenth(lambda: naive_errors(part), check)
    return Contest(lambda: naive_errors(y), [tenth], note=note, max_rounds=3)


def alarms(shape: Shape, more: str) -> Contest:
    """The shape is that of the new data, which follow 200 days."""
    y = daily_sales((200 + shape[0], shape[1]))
    n_steps, n_series = tenth_of(shape, more)
    part = y.iloc[: 200 + n_steps, :n_series]
    fit, fit_of_part = (ew.fit(own[:200], progress=False) for own in (y, part))

    def check(whole: Any, tenth: Any) -> None:
        agree(len(whole) / 10, len(tenth), rtol=0.7)

    tenth = a_tenth(lambda: fit_of_part.alarms(part[200:]), check)
    return Contest(lambda: fit.alarms(y[200:]), [tenth], max_rounds=3)


row("scale/backtest/series", (400, 1000), more="series")(backtest)
row("scale/backtest/steps", (2000, 200), more="steps")(backtest)
row("scale/alarms/series", (7, 20_000), more="series")(alarms)
row("scale/alarms/steps", (300, 200), more="steps")(alarms)


@row("alarms/flu")
def outbreaks() -> Contest:
    y = panels.wide("flu_bybw.csv")
    n_fitted, weeks = 5 * 52, 5 * 52 + 27 + np.arange(6)
    fit, altered = ew.fit(y[:n_fitted], period=52, progress=False), y.copy()
    altered.iloc[weeks] += np.random.default_rng(0).poisson(5, (len(weeks), y.shape[1]))

    def facts(results: Any) -> list[Fact]:
        found = results["ewfast"].query("side == 'high'")[y.index.name]
        least = min((found == week).sum() for week in y.index[weeks]) / y.shape[1]
        unaltered = len(fit.alarms(y[n_fitted:])) / y[n_fitted:].size
        return [
            Fact("districts flagged in the outbreak's worst week", 100 * least, "%", at_least=90),
            Fact("unaltered weeks with an alarm", 100 * unaltered, "%", at_most=2.5),
        ]

    note = (
        "Five years are fitted, and three watched. Every district gets a Poisson number of extra "
        f"cases, 5 on average, in six summer weeks. {panels.credit('flu_bybw.csv')}"
    )
    return Contest(lambda: fit.alarms(altered[n_fitted:]), facts=facts, note=note, max_rounds=3)
