"""Parameters, scores and simulation, against NumPy and SciPy."""

import copy
from typing import Any

import numpy as np

from .. import textbook
from ..data import counts
from ..families import CASES
from ..harness import Contest, Faster, Peer, Shape, agree, row

SAMPLED_VALUES = 100_000


def params(shape: Shape, family: str) -> Contest:
    case, solve = CASES[family], getattr(textbook, f"solve_{family}")
    y, n_sampled = case.repeating(shape), min(shape[1], max(1, SAMPLED_VALUES // shape[0]))
    estimate = case.model.filter(y)
    moments = np.ascontiguousarray(case.model.filter(y[:, :n_sampled]).moments)

    def check(ours: Any, theirs: Any) -> None:
        for name, values in theirs.items():
            agree(ours[name][:, :n_sampled], values, rtol=1e-8)

    sample = n_sampled, shape[1]
    newton = Peer("scipy", lambda: solve(moments), Faster(10), check=check, sample=sample)
    # An estimate keeps its `params`, so each round takes an unused one.
    return Contest(lambda: copy.copy(estimate).params, [newton])


for family in "gamma", "beta", "dirichlet", "von_mises":
    row(f"params/{family}", (2000, 1000), family=family)(params)


@row("score/poisson", (2000, 10_000))
def score(shape: Shape) -> Contest:
    from scipy.stats import poisson

    y, model = counts(shape), CASES["poisson"].model
    n_sampled = min(shape[1], max(1, 10 * SAMPLED_VALUES // shape[0]))
    part = np.ascontiguousarray(y[:, :n_sampled])

    def theirs() -> tuple[np.ndarray, np.ndarray]:
        per_step = poisson.logpmf(part, textbook.predictor(part, model.anchor))
        return per_step, per_step.sum(axis=0)

    def check(ours: Any, theirs: Any) -> None:
        agree(ours.per_step[:, :n_sampled], theirs[0])
        agree(ours.total[:n_sampled], theirs[1])

    peer = Peer("scipy", theirs, Faster(10), check=check, sample=(n_sampled, shape[1]))
    return Contest(lambda: model.score(y), [peer])


@row("simulate/poisson", (2000, 10_000), family="poisson", times=1.3)
@row("simulate/gaussian_variance", (2000, 10_000), family="gaussian_variance", times=2)
def simulate(shape: Shape, family: str, times: float) -> Contest:
    case = CASES[family]
    model = case.model

    def check(ours: np.ndarray, theirs: np.ndarray) -> None:
        """The draws differ, so each side's errors are held to the model's own conditional law."""
        agree(ours.shape, theirs.shape)
        for y in ours, theirs:
            h = case.statistic(y[:, : max(1, 10 * SAMPLED_VALUES // shape[0])])
            mean = textbook.predictor(h, model.anchor)
            z = (h - mean) / np.sqrt(mean if family == "poisson" else 2 * mean**2)
            for name, terms in {
                "mean": z,
                "variance": z * z - 1,
                "memory": z * (mean - model.anchor),
            }.items():
                if abs(terms.sum()) > 6 * np.sqrt((terms**2).sum()):
                    raise AssertionError(f"the paths' {name} is not the model's")

    def loop() -> np.ndarray:
        return textbook.simulate(family, model.anchor, *shape)

    return Contest(
        lambda: model.simulate(*shape, seed=0), [Peer("numpy", loop, Faster(times), check=check)]
    )
