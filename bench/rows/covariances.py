"""Covariance matrices of many assets. A shape's second number is theirs."""

from typing import Any

import numpy as np
from numba.core import event

import ewfast as ew

from ..harness import Contest, Fact, Faster, Peer, Shape, agree, row, yardstick
from ..harness.scaling import MB, peak_bytes

FAMILY = "multivariate_gaussian"
MODEL = ew.Model(FAMILY, discount=0.99)
MOST_COPIES = 16


def returns(shape: Shape) -> np.ndarray:
    """With a common factor, and a volatility that wanders."""
    rng = np.random.default_rng(0)
    volatility = np.exp(np.sin(np.arange(shape[0]) / 40) / 2)[:, None] / 100
    return volatility * (rng.normal(size=(shape[0], 1)) + rng.normal(size=shape))


def memory(call: Any, y: np.ndarray) -> list[Fact]:
    allowed = MOST_COPIES * (y.nbytes + 8 * y.shape[1] ** 2) / MB
    return [Fact("extra memory", peak_bytes(call) / MB, "MB", at_most=allowed)]


MEMORY_NOTE = f"It may hold {MOST_COPIES} times the data and one matrix."


@row("covariance/latest", (2500, 2000))
@row("covariance/latest", (2500, 500))
def latest(shape: Shape) -> Contest:
    y = returns(shape)

    def ours() -> np.ndarray:
        stream = MODEL.stream()
        stream.advance(y)
        return stream.forecast(1).covariance[0]

    def theirs() -> np.ndarray:
        weights = MODEL.discount ** np.arange(len(y))[::-1]
        return np.cov(y, rowvar=False, bias=True, aweights=weights)

    return Contest(
        ours,
        [Peer("numpy", theirs, Faster(1), divide=False)],
        facts=lambda _: memory(ours, y),
        note=f"`np.cov` with weights checks nothing, and takes no gaps or anchor. {MEMORY_NOTE}",
    )


def fitted(y: np.ndarray) -> Any:
    fit = ew.fit(y, FAMILY, progress=False)
    return fit, fit.stderr


def is_fitted(result: Any, y: np.ndarray) -> None:
    assert result[0].status == "converged", result[0].status
    agree(result[0].model.anchor[y.shape[1] :], np.cov(y.T, bias=True).ravel())


@row("covariance/fit", (2500, 2000))
def large_fit(shape: Shape) -> Contest:
    y = returns(shape)
    part = y[:, : max(shape[1] // 4, 1)].copy()
    return Contest(
        lambda: fitted(y),
        [Peer("ewfast", lambda: fitted(part), None, check=yardstick, label="a quarter of them")],
        check=lambda result: is_fitted(result, y),
        facts=lambda _: memory(lambda: fitted(y), y),
        note=MEMORY_NOTE,
    )


@row("covariance/sizes", (500, 40))
def twice_the_components(shape: Shape) -> Contest:
    y = returns(shape)
    half = y[:, : max(shape[1] // 2, 1)].copy()
    fitted(half)
    with event.install_recorder("numba:run_pass") as passes:
        fitted(y)
    return Contest(
        lambda: fitted(y),
        [Peer("ewfast", lambda: fitted(half), None, check=yardstick, label="half of them")],
        check=lambda result: is_fitted(result, y),
        facts=lambda _: [Fact("compiler passes for a new size", len(passes.buffer), at_most=0.5)],
    )
