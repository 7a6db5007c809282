"""A fit's intervals and its test, against the plain fit of the same panel."""

from collections.abc import Mapping
from typing import Any

import numpy as np

import ewfast as ew

from ..harness import AtMost, Contest, Fact, Peer, Shape, row, yardstick

MODELS = {
    "poisson": ew.Model("poisson", discount=0.7, data_weight=0.7, anchor=3.0),
    "gaussian_variance": ew.Model("gaussian_variance", discount=0.93, data_weight=0.95, anchor=1.0),
}


def plain_fit(y: np.ndarray, family: str, target: AtMost | None) -> Peer:
    return Peer(
        "ewfast", lambda: ew.fit(y, family, progress=False), target, check=yardstick, label="a fit"
    )


@row("fit/interval/gaussian_variance", (500, 1000), family="gaussian_variance")
@row("fit/interval/poisson", (500, 1000), family="poisson")
def interval(shape: Shape, family: str) -> Contest:
    model = MODELS[family]
    y = model.simulate(*shape, seed=0)
    fit = ew.fit(y, family, progress=False)

    def facts(results: Mapping[str, Any]) -> list[Fact]:
        coverage = min(
            np.mean((lower <= getattr(model, name)) & (getattr(model, name) <= upper))
            for name, (lower, upper) in results["ewfast"].items()
        )
        return [Fact("least coverage of 95% intervals", 100 * coverage, "%", at_least=90)]

    return Contest(fit.interval, [plain_fit(y, family, AtMost(300))], facts=facts, max_rounds=3)


@row("fit/test_dynamics", (500, 1000))
def against_no_dynamics(shape: Shape) -> Contest:
    y = np.random.default_rng(0).standard_t(5, shape)
    fit = ew.fit(y, "gaussian_variance", progress=False)

    def facts(results: Mapping[str, Any]) -> list[Fact]:
        size = 100 * np.mean(results["ewfast"] <= 0.05)
        return [Fact("size at 5% on t(5) returns", size, "%", at_least=3, at_most=7)]

    peer = plain_fit(y, "gaussian_variance", None)
    return Contest(fit.test_dynamics, [peer], facts=facts, max_rounds=3)
