"""Forecasts: quantiles, bands, totals, and the time for ten times the series or the steps."""

import os
import subprocess
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

import ewfast as ew
from ewfast.results.forecast import DEFAULT_PATHS

from ..data import counts
from ..families import CASES
from ..harness import AtMost, Contest, Fact, Faster, Peer, Shape, agree, row, yardstick
from ..harness.scaling import MB, a_tenth, peak_bytes, tenth_of

HORIZON, CHANCES = 28, (0.025, 0.1, 0.9, 0.975)
CHECKED, MANY_PATHS, N_GROUPS = 40, 100_000, 10


def sales(shape: Shape) -> np.ndarray:
    """Slow and fast sellers, with weak and strong dynamics."""
    random, count = np.random.default_rng(0), shape[1]
    return ew.Model(
        ew.NegativeBinomial(r=10 ** random.uniform(-0.3, 1.3, count)),
        discount=random.uniform(0.8, 0.97, count),
        data_weight=random.uniform(0.6, 0.95, count),
        anchor=10 ** random.uniform(-1, 1.3, count),
    ).simulate(shape[0], seed=0)


@row("forecast/quantiles/negative_binomial", (1900, 3000))
def quantiles(shape: Shape) -> Contest:
    y = sales(shape)
    fit = ew.fit(y, "negative_binomial")

    def facts(results: Any) -> list[Fact]:
        few = ew.fit(y[:, :CHECKED], "negative_binomial")
        truth = few.forecast(HORIZON, n_paths=MANY_PATHS, seed=1).quantile(CHANCES)
        drawn = np.quantile(few.forecast(HORIZON).paths, CHANCES, axis=0, method="inverted_cdf")
        ours, theirs = (
            abs(x - truth).mean() for x in (np.array(results["ewfast"])[..., :CHECKED], drawn)
        )
        return [Fact("error over that of 2,000 paths", ours / theirs, at_most=1)]

    def fitting() -> Any:
        return ew.fit(y, "negative_binomial")

    return Contest(
        lambda: fit.forecast(HORIZON).quantile(CHANCES),
        [Peer("ewfast", fitting, AtMost(1), check=yardstick, label="the fit")],
        check=lambda found: agree(np.sort(found, axis=0), found),
        facts=facts,
        note=f"Four quantiles of {HORIZON} steps. The error is against {MANY_PATHS:,} paths.",
    )


@row("interval/poisson", (1000, 1000), family="poisson")
@row("interval/gaussian_variance", (1000, 1000), family="gaussian_variance")
def interval(shape: Shape, family: str) -> Contest:
    from scipy import stats

    y, model = CASES[family].repeating(shape), CASES[family].model
    n_sampled = max(shape[1] // 10, 1)
    part = model.filter(y[:, :n_sampled])
    total, size = part.moments * part.size, part.size
    if family == "poisson":
        law = stats.gamma(total, scale=1 / size)
    else:
        law = stats.invgamma(size / 2 + 1, scale=total / 2)

    def check(ours: Any, theirs: Any) -> None:
        agree(np.array(ours)[:, 10:, :n_sampled], np.array(theirs)[:, 10:])

    def theirs() -> Any:
        return law.ppf(0.025), law.ppf(0.975)

    return Contest(
        lambda: model.filter(y).interval(95),
        [Peer("scipy", theirs, Faster(10), check=check, sample=(n_sampled, shape[1]))],
        note="Our time includes the filter. SciPy is given the laws.",
    )


VERBS: dict[str, Callable[[Any, int], Any]] = {
    "total": lambda ahead, n: ahead.total(np.arange(n) % N_GROUPS).quantile(0.95),
    "shortfall": lambda ahead, n: ahead.shortfall(0.95),
    "variance": lambda ahead, n: ahead.variance,
    "at": lambda ahead, n: ahead.at(1 + np.arange(n) % ahead.horizon).quantile(0.95),
}


def linear(shape: Shape, verb: str, more: str) -> Contest:
    """The shape is that of the forecast."""
    smaller = tenth_of(shape, more)

    def call(horizon: int, count: int) -> Callable[[], Any]:
        fit = ew.fit(counts((300, count)), "poisson")
        return lambda: VERBS[verb](fit.forecast(horizon, cumulative=True), count)

    own_paths = 8 * shape[0] * N_GROUPS * DEFAULT_PATHS / MB * (verb == "total")
    whole, allowed = call(*shape), own_paths + 20 + 12 * ew.get_num_threads()
    return Contest(
        whole,
        [a_tenth(call(*smaller), yardstick)],
        check=lambda found: agree(found, abs(found)),
        facts=lambda _: [Fact("memory", peak_bytes(whole) / MB, "MB", at_most=allowed)],
        max_rounds=5,
    )


for verb in VERBS:
    row(f"scale/{verb}/series", (14, 2000), verb=verb, more="series")(linear)
    row(f"scale/{verb}/steps", (130, 300), verb=verb, more="steps")(linear)


@row("forecast/total", (28, 1000))
def total(shape: Shape) -> Contest:
    fit = ew.fit(sales((300, shape[1])), "negative_binomial")

    def summed() -> np.ndarray:
        return np.quantile(fit.forecast(shape[0]).paths.sum(axis=-1), 0.5, axis=0)

    def check(ours: Any, theirs: Any) -> None:
        agree(ours, theirs, rtol=0.05)

    return Contest(
        lambda: fit.forecast(shape[0]).total().quantile(0.5),
        [Peer("ewfast", summed, None, check=check, label="a sum of independent paths")],
        max_rounds=5,
    )


_STARTUP = """
import numpy as np, ewfast as ew
y = np.arange(1000.0).reshape(100, 10) % 7 + 1
print(np.asarray({call}).mean())
"""


@row("startup/forecast/warm/negative_binomial", family="negative_binomial")
@row("startup/forecast/warm/exponential", family="exponential")
@row("startup/forecast/warm/ets", family="ets")
def first_forecast(family: str) -> Contest:
    def run(call: str) -> float:
        command = [sys.executable, "-c", _STARTUP.format(call=call)]
        return float(subprocess.check_output(command, env=os.environ))

    fit = f"ew.fit(y, {family!r})"
    only_fit = Peer(
        "ewfast", lambda: run(f"{fit}.loglik"), AtMost(1.5), check=yardstick, label="the fit alone"
    )
    return Contest(
        lambda: run(f"{fit}.forecast(7).upper[95]"),
        [only_fit],
        check=lambda found: agree(found, abs(found)),
        note="A new process with a warm cache fits a 100x10 panel and gives its first intervals.",
        max_rounds=5,
    )
