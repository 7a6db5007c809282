"""The smoother, and the filters of the families whose statistic is not y itself."""

from itertools import product
from typing import Any

import numpy as np

import ewfast as ew

from ..data import ALPHA, DISCOUNT, counts, spread
from ..families import CASES
from ..harness import AtMost, Contest, Faster, Peer, Shape, agree, row, yardstick
from ..textbook import discounted_sum

PANEL = 2000, 10_000
COMPONENTS = 30


def smooth(shape: Shape, order: str, nan: bool) -> Contest:
    from numbagg import move_exp_nanmean

    y, model = counts(shape, order=order, nan=nan), ew.Model("poisson", discount=DISCOUNT)

    def two_passes() -> list[np.ndarray]:
        return [move_exp_nanmean(values, alpha=ALPHA, axis=0) for values in (y, y[::-1])]

    def check(ours: np.ndarray, passes: list[np.ndarray]) -> None:
        chosen = spread(shape[1])
        seen = ~np.isnan(y[:, chosen])
        before, after = discounted_sum(seen), discounted_sum(seen[::-1])[::-1]
        forward, backward, own = (np.nan_to_num(x[:, chosen]) for x in (*passes, y))
        total = before * forward + after * backward[::-1] - own
        agree(ours[:, chosen], total / (before + after - seen))

    return Contest(
        lambda: model.smooth(y).mean,
        [Peer("numbagg", two_passes, Faster(2), check=check, divide=shape[1] == 1)],
        copy=lambda: y.astype(np.float64),
        copies=2,
        note="numbagg makes a pass each way, and is not charged for combining them.",
    )


for nan, order in product([False, True], "CF"):
    row(f"smooth/{'nan' if nan else 'complete'}/{order}", PANEL, order=order, nan=nan)(smooth)


def without_correction(variance: np.ndarray) -> np.ndarray:
    """numbagg's variances, less their small-sample correction. It has none for the first step."""
    ones = np.ones((len(variance),) + (1,) * (variance.ndim - 1))
    return (variance * (1 - discounted_sum(ones, DISCOUNT**2) / discounted_sum(ones) ** 2))[1:]


@row("gaussian/F", PANEL, order="F")
@row("gaussian/C", PANEL, order="C")
def gaussian(shape: Shape, order: str) -> Contest:
    from numbagg import move_exp_nanmean, move_exp_nanvar

    y, model = CASES["gaussian"].repeating(shape, order), ew.Model("gaussian", discount=DISCOUNT)

    def ours() -> tuple[np.ndarray, np.ndarray]:
        estimate = model.filter(y)
        return estimate.mean, estimate.variance

    def theirs() -> list[np.ndarray]:
        return [move(y, alpha=ALPHA, axis=0) for move in (move_exp_nanmean, move_exp_nanvar)]

    def check(ours: Any, theirs: Any) -> None:
        chosen = spread(shape[1])
        agree(ours[0][:, chosen], theirs[0][:, chosen])
        agree(ours[1][1:, chosen], without_correction(theirs[1][:, chosen]))

    return Contest(ours, [Peer("numbagg", theirs, Faster(2), check=check, divide=shape[1] == 1)])


@row("covariance", (20_000, 1))
@row("covariance", (1000, 24))
def covariance(shape: Shape) -> Contest:
    from numbagg import move_exp_nancovmatrix

    # numbagg takes only this layout: series, time, components.
    y = np.random.default_rng(0).standard_normal((shape[1], shape[0], COMPONENTS))
    model = ew.Model("multivariate_gaussian", discount=DISCOUNT)

    def check(ours: np.ndarray, theirs: np.ndarray) -> None:
        for series in spread(shape[1], 3):
            agree(ours[series, 1:], without_correction(theirs[series]))

    peer = Peer(
        "numbagg",
        lambda: move_exp_nancovmatrix(y, alpha=ALPHA),
        Faster(5),
        check=check,
        divide=shape[1] == 1,
    )
    return Contest(
        lambda: model.filter(y, axis=1).params["covariance"],
        [peer],
        note=f"`multivariate_gaussian` with {COMPONENTS} components.",
    )


def statistic(shape: Shape, family: str, order: str) -> Contest:
    case = CASES[family]
    y, model = case.repeating(shape, order), ew.Model(family, discount=DISCOUNT)
    output = np.ones(model.filter(y[:1, :1]).moments.size * shape[0] * shape[1])

    def check(estimate: ew.Estimate) -> None:
        chosen = spread(shape[1], 11)
        h = case.statistic(y[:, chosen])
        agree(estimate.moments[:, chosen], discounted_sum(h) / discounted_sum(np.ones_like(h)))

    copy = Peer(
        "numpy", output.copy, AtMost(2), check=yardstick, label="copy of output", divide=False
    )
    return Contest(
        lambda: model.filter(y),
        [copy],
        check=check,
        note="The filter of a family with a logarithm or a sine, checked against `lfilter`. "
        "`dirichlet` has three parts.",
    )


for family in "gamma", "lognormal", "pareto", "beta", "dirichlet", "von_mises":
    for order in "CF":
        row(f"statistic/{family}/{order}", (2000, 5000), family=family, order=order)(statistic)
