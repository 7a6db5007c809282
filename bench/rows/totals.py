"""How often totals and orders hold on real data, from the folder in EWFAST_BENCH_DATA."""

from typing import Any

import numpy as np

import ewfast as ew

from ..harness import Contest, Fact, row
from ..panels import credit, path_of, wide

WINDOWS, HORIZON, LEAD_TIME, FITTED_DAYS = 6, 28, 14, 4000


def as_facts(call: Any, bounds: dict[str, dict[str, float]], file: str) -> Contest:
    """`call` returns a share for each name in `bounds`."""

    def facts(results: Any) -> list[Fact]:
        return [Fact(k, 100 * x, "%", **bounds[k]) for k, x in results["ewfast"].items()]

    return Contest(
        call, check=lambda found: None, facts=facts, note=credit(file), max_rounds=1, warms_up=False
    )


@row("totals/m5_sample")
def stores() -> Contest:
    y = wide("m5_sample.parquet")
    by = y.columns.to_series().str[-4:]  # an id ends with its store, such as CA_1

    def inside(total: Any, actual: Any) -> float:
        return np.mean(((total.lower[95] <= actual) & (actual <= total.upper[95])).to_numpy())

    def window(origin: int) -> list[float]:
        fit, actual = ew.fit(y[:origin]), y[origin : origin + HORIZON]
        ahead = fit.forecast(HORIZON, level=95)
        orders = fit.forecast(LEAD_TIME, cumulative=True).at(LEAD_TIME).quantile(0.95)
        return [
            inside(ahead.total(by), actual.T.groupby(by).sum().T),
            inside(ahead.total(), actual.sum(axis=1)),
            (actual[:LEAD_TIME].sum() <= orders).mean(),
        ]

    bounds = {
        "95% intervals of stores cover": {"at_least": 93.0, "at_most": 97.0},
        "those of the grand total cover": {"at_least": 90.0},
        "14-day orders at 95% suffice": {"at_least": 93.0},
    }

    def shares() -> dict[str, float]:
        found = [window(len(y) - HORIZON * k) for k in range(1, WINDOWS + 1)]
        return dict(zip(bounds, np.mean(found, axis=0), strict=True))

    return as_facts(shares, bounds, "m5_sample.parquet")


@row("totals/dji30_returns")
def portfolio() -> Contest:
    y = np.genfromtxt(path_of("dji30_returns.csv"), delimiter=",", skip_header=1)[:, 1:]
    weights, name = np.full(y.shape[1], 1 / y.shape[1]), "the 1% value at risk is hit"

    def shares() -> dict[str, Any]:
        fit, hits = ew.fit(y[:FITTED_DAYS], "gaussian_variance"), []
        for day in y[FITTED_DAYS:]:
            hits.append(day @ weights < fit.forecast().total(weights=weights).quantile(0.01)[0])
            fit = fit.update(day[None])
        return {name: np.mean(hits)}

    return as_facts(shares, {name: {"at_least": 0.6, "at_most": 1.5}}, "dji30_returns.csv")
