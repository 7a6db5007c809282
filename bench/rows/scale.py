"""The rules of scale: memory beyond input and output, and the time for ten times the data."""

from collections.abc import Callable
from itertools import product
from typing import Any

import numpy as np

import ewfast as ew

from ..data import counts, spread
from ..families import CASES
from ..harness import Contest, Fact, Shape, agree, row, skip
from ..harness.scaling import MB, a_tenth, peak_bytes, tenth_of

PER_THREAD = 2 * MB
PER_SERIES = 128
PER_FIT_THREAD, PER_FIT_STEP, PER_FIT_SERIES = 16 * MB, 1000, 900
FIT_NOTE = (
    f"A fit or a study may hold {PER_FIT_SERIES} bytes a series and, for each thread, "
    f"{PER_FIT_THREAD / MB:g} MB and {PER_FIT_STEP} bytes a step. On two threads, that keeps a "
    "million replications of 2,000 steps under 1 GB."
)
# The smoother of a tenth of the steps lacks the later data, whose weight is gone this far back.
FORGOTTEN = 500


def same_start(whole: np.ndarray, tenth: np.ndarray) -> None:
    agree(whole[: len(tenth)], tenth, rtol=1e-6)


def estimator(shape: Shape, method: str, more: str, order: Any) -> Contest:
    y, estimate = counts(shape, order=order), getattr(CASES["poisson"].model, method)
    n_steps, n_series = tenth_of(shape, more)
    part = y[:n_steps, :n_series].copy(order)
    shared = len(part) - FORGOTTEN * (method == "smooth" and more == "steps")
    if shared < 1:
        skip(f"this needs more than {10 * FORGOTTEN} steps")

    def check(whole: np.ndarray, tenth: np.ndarray) -> None:
        chosen = spread(part.shape[1])
        agree(whole[:shared, chosen], tenth[:shared, chosen])

    def facts(results: Any) -> list[Fact]:
        extra = peak_bytes(lambda: estimate(y).mean) - results["ewfast"].nbytes
        allowed = PER_THREAD * ew.get_num_threads() + PER_SERIES * shape[1]
        return [Fact("extra memory", extra / MB, "MB", at_most=allowed / MB)]

    return Contest(
        lambda: estimate(y).mean,
        [a_tenth(lambda: estimate(part).mean, check)],
        facts=facts,
        note=f"Beyond input and output, an estimator may hold {PER_SERIES} bytes a series and "
        f"{PER_THREAD / MB:g} MB a thread. At a row's own shape the tenth is 40 MB, so that it "
        "too comes from main memory.",
        max_rounds=7,
    )


GROWTH = [
    ("series", "C", (2000, 25_000)),
    ("series", "F", (2000, 25_000)),
    ("steps", "C", (50_000_000, 1)),
]
for method, (more, order, shape) in product(["filter", "predict", "smooth"], GROWTH):
    row(f"scale/{method}/{more}/{order}", shape, method=method, more=more, order=order)(estimator)


def fitting(shape: Shape, whole: Callable[[], Any], tenth: Callable[[], Any]) -> Contest:
    """It may hold the results, and a block of whole series for each thread."""
    per_thread = PER_FIT_THREAD + PER_FIT_STEP * shape[0]
    allowed = per_thread * ew.get_num_threads() + PER_FIT_SERIES * shape[1]

    def facts(_: Any) -> list[Fact]:
        return [Fact("extra memory", peak_bytes(whole) / MB, "MB", at_most=allowed / MB)]

    return Contest(whole, [a_tenth(tenth, same_start)], facts=facts, note=FIT_NOTE)


@row("scale/fit", (2000, 10_000))
def fit(shape: Shape) -> Contest:
    y = CASES["poisson"].simulate(shape)
    part = y[:, : tenth_of(shape, "series")[1]].copy()

    def discounts(y: np.ndarray) -> np.ndarray:
        return ew.fit(y, "poisson", progress=False).model.discount

    return fitting(shape, lambda: discounts(y), lambda: discounts(part))


@row("scale/monte_carlo", (2000, 10_000))
def monte_carlo(shape: Shape) -> Contest:
    (n_steps, many), model = shape, CASES["gaussian_variance"].model
    few = tenth_of(shape, "replications")[1]

    def discounts(replications: int) -> np.ndarray:
        study = ew.monte_carlo(model, n_steps, replications, seed=0, progress=False)
        return study.estimates[n_steps]["discount"]

    return fitting(shape, lambda: discounts(many), lambda: discounts(few))


@row("scale/outliers", (20_000, 20))
def outliers(shape: Shape) -> Contest:
    """Counts with a lognormal rate have outliers under `poisson`: more, the longer they run."""
    rng = np.random.default_rng(0)
    y = rng.poisson(5 * rng.lognormal(size=shape)).astype(float)
    part = y[: tenth_of(shape, "steps")[0]].copy()
    model = ew.Model("poisson", discount=0.9, data_weight=0.6, anchor=y.mean())

    def check(whole: np.ndarray, tenth: np.ndarray) -> None:
        agree(np.median(whole[: len(tenth)]), np.median(tenth), rtol=0.3)

    tenth = a_tenth(lambda: model.outliers(part).cleaned, check)
    return Contest(lambda: model.outliers(y).cleaned, [tenth])
