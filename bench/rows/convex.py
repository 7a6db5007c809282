"""Regression and M-estimators, against recursive least squares and a solve per step."""

from typing import Any

import numpy as np

import ewfast as ew

from ..data import spread
from ..harness import Contest, Faster, Peer, Shape, agree, row, yardstick

N_COVARIATES = 4
HALFLIFE = 20
DISCOUNT = 0.5 ** (1 / HALFLIFE)
WINDOW = 40 * HALFLIFE  # a solve per step leaves out what weighs under 1e-12, as ewfast does


def design(shape: Shape) -> tuple[np.ndarray, np.ndarray]:
    """An intercept and Gaussian covariates for each series, as columns of a table, and xᵀβ."""
    x = np.random.default_rng(0).normal(size=(N_COVARIATES, *shape[::-1]))
    x[0] = 1
    return x.T, np.tensordot(np.linspace(1, -0.3, N_COVARIATES), x, 1).T


def window_at(t: int) -> tuple[slice, np.ndarray]:
    first = max(t + 1 - WINDOW, 0)
    return slice(first, t + 1), DISCOUNT ** np.arange(t - first, -1, -1)


def gaussian(shape: Shape) -> Contest:
    import polars as pl
    import polars_ols

    x, mean = design(shape)
    y = mean + np.random.default_rng(1).normal(size=shape[::-1]).T
    columns = {f"x{k}": x[..., k].ravel("F") for k in range(N_COVARIATES)}
    ids = np.repeat(np.arange(shape[1]), shape[0])
    table = pl.DataFrame({"id": ids, "y": y.ravel("F"), **columns}).set_sorted("id")
    settings = polars_ols.RLSKwargs(half_life=HALFLIFE, initial_state_covariance=1e6)
    fit = polars_ols.compute_recursive_least_squares(
        "y", *columns, mode="coefficients", rls_kwargs=settings
    )
    model, single = ew.Regression("gaussian", halflife=HALFLIFE), shape[1] == 1

    def check(ours: np.ndarray, theirs: Any) -> None:
        coef = theirs.to_series().struct.unnest().to_numpy().reshape(*shape[::-1], -1)
        agree(ours[50:], coef.swapaxes(0, 1)[50:], 1e-5, 1e-6)

    def peer() -> Any:
        return table.select(fit if single else fit.over("id"))

    return Contest(
        lambda: model.filter(y, x).coef,
        [Peer("polars-ols", peer, Faster(2), check=check, divide=single or None)],
        max_rounds=7,
    )


for shape in (2000, 1000), (1_000_000, 1):
    row("regression/gaussian", shape)(gaussian)


def sampled_steps(shape: Shape, count: int) -> np.ndarray:
    """Steps spread over the series, so that their windows are as long on average as ours."""
    return 50 + spread(shape[0] - 50, count)


def solving_afresh(library: str, call: Any, steps: np.ndarray, total: int, atol: float) -> Peer:
    """It solves these `steps` of the first series, out of a `total` in all series."""

    def check(ours: np.ndarray, theirs: np.ndarray) -> None:
        agree(ours[steps, 0], theirs, 0, atol)

    return Peer(library, call, Faster(100), check=check, sample=(len(steps), total))


def glm(shape: Shape, family: str) -> Contest:
    import statsmodels.api as sm

    (x, eta), rng = design(shape), np.random.default_rng(1)
    y = rng.poisson(np.exp(eta)) if family == "poisson" else rng.binomial(1, 1 / (1 + np.exp(-eta)))
    law = sm.families.Poisson() if family == "poisson" else sm.families.Binomial()
    model, steps = ew.Regression(family, halflife=HALFLIFE), sampled_steps(shape, 40)

    def fit_at(t: int, start: Any = None) -> np.ndarray:
        rows, weights = window_at(t)
        return sm.GLM(y[rows, 0], x[rows, 0], law, var_weights=weights).fit(start).params

    starts = [fit_at(t - 1) for t in steps]

    def solves() -> np.ndarray:
        return np.array([fit_at(t, start) for t, start in zip(steps, starts, strict=True)])

    peer = solving_afresh("statsmodels", solves, steps, y.size, 1e-6)
    note = "Each GLM starts from the previous step's solution."
    return Contest(lambda: model.filter(y, x).coef, [peer], note=note, max_rounds=7)


for family in "poisson", "bernoulli":
    for shape in (2000, 20), (20_000, 1):
        row(f"regression/{family}", shape, family=family)(glm)


def heavy_tailed(shape: Shape) -> np.ndarray:
    rng = np.random.default_rng(0)
    return (rng.standard_t(3, shape[::-1]) + 0.1 * rng.normal(size=shape[::-1]).cumsum(axis=1)).T


def m_estimator(shape: Shape, smooth: bool) -> Contest:
    from scipy.optimize import brentq

    y, steps = heavy_tailed(shape), sampled_steps(shape, 300)
    model = ew.MEstimator((ew.PseudoHuber if smooth else ew.Huber)(1.0), halflife=HALFLIFE)

    def solve(rows: slice, weights: np.ndarray) -> float:
        points = y[rows, 0]

        def slope(location: float) -> float:
            r = points - location
            return weights @ (r / np.sqrt(1 + r * r) if smooth else r.clip(-1, 1))

        return brentq(slope, points.min(), points.max(), xtol=1e-9)

    windows = [window_at(t) for t in steps]
    peer = solving_afresh(
        "scipy", lambda: np.array([solve(*x) for x in windows]), steps, y.size, 1e-7
    )
    note = "The peer is brentq on the loss's derivative, with its weights made in advance."
    return Contest(lambda: model.filter(y).location, [peer], note=note, max_rounds=7)


for name in "huber", "pseudo_huber":
    row(f"robust/{name}", (2000, 200), smooth=name != "huber")(m_estimator)


def median(shape: Shape) -> Contest:
    import pandas as pd

    y = heavy_tailed(shape)
    frame, model = pd.DataFrame(y), ew.MEstimator(ew.Quantile(0.5), halflife=HALFLIFE)

    def check(ours: np.ndarray) -> None:
        for t in sampled_steps(shape, 50):
            rows, weights = window_at(t)
            agree(ours[t, 0], np.quantile(y[rows, 0], 0.5, weights=weights, method="inverted_cdf"))

    return Contest(
        lambda: model.filter(y).location,
        [Peer("pandas", lambda: frame.rolling(10 * HALFLIFE).median(), Faster(1), check=yardstick)],
        check=check,
        note="pandas takes an unweighted median over ten half-lives.",
        max_rounds=7,
    )


for shape in (2000, 500), (1_000_000, 1):
    row("robust/median", shape)(median)
