"""Fitting and Monte Carlo studies, against GARCH libraries and SciPy's optimiser."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import ewfast as ew

from .. import textbook
from ..families import CASES, Case
from ..harness import CORES, Contest, Faster, Peer, Shape, agree, row, skip

GARCH = CASES["gaussian_variance"]
GARCH_NOTE = (
    "The peers fit GARCH(1,1), the same model but for its first steps, with sandwich standard "
    "errors. They run one series after another, which is their best speed per core."
)


def with_errors(y: np.ndarray, family: Any, **options: Any) -> Any:
    fit = ew.fit(y, family, progress=False, **options)
    return fit.model, fit.stderr


def first_series(y: np.ndarray, values: int) -> np.ndarray:
    """About that many values, but two series at least, each contiguous and on the first axis."""
    return np.ascontiguousarray(y.swapaxes(0, 1)[: max(2, values // len(y))])


def scivol_fits(series: np.ndarray) -> np.ndarray:
    """Only its `qmle` method gives standard errors."""
    from scivol import GARCH, Normal

    spec: Any = GARCH(1, 1) + Normal()
    fits = (spec.fit(y, method="qmle") for y in series)
    return np.array([(fit.params, fit.std_errors_robust) for fit in fits])


def arch_fits(series: np.ndarray) -> np.ndarray:
    from arch import arch_model

    fits = (arch_model(y, mean="zero", rescale=False).fit(disp="off") for y in series)
    return np.array([(fit.params, fit.std_err) for fit in fits])


def same_garch(discount: np.ndarray, data_weight: np.ndarray, theirs: np.ndarray) -> None:
    """The starts differ, so the typical gap in GARCH's two weights is held to their error."""
    discount, data_weight = discount[: len(theirs)], data_weight[: len(theirs)]
    persistence = discount / (1 - data_weight * (1 - discount))
    ours = np.stack([persistence - discount, discount], axis=-1)
    gap = np.nanmedian(abs(ours - theirs[:, 0, 1:]) / theirs[:, 1, 1:], axis=0)
    if not (gap < 0.5).all():
        raise AssertionError(f"the weights are typically {gap} standard errors apart")


def same_fits(ours: Any, theirs: np.ndarray) -> None:
    same_garch(ours[0].discount, ours[0].data_weight, theirs)


@row("fit/gaussian_variance/joint", (2000, 4000), method="joint", times=15)
@row("fit/gaussian_variance/two_step", (2000, 4000), method="two_step", times=35)
def garch(shape: Shape, method: str, times: float) -> Contest:
    y = GARCH.simulate(shape)

    def peer(library: str, fits: Callable[..., Any], times: float, values: int) -> Peer:
        series = first_series(y, values)
        sample = len(series), shape[1]
        return Peer(library, partial(fits, series), Faster(times), check=same_fits, sample=sample)

    return Contest(
        lambda: with_errors(y, "gaussian_variance", method=method),
        [peer("scivol", scivol_fits, times, 300_000), peer("arch", arch_fits, 100, 50_000)],
        note=GARCH_NOTE,
    )


@row("fit/long", (1_000_000, 1))
@row("fit/long", (20_000, 1))
def long_series(shape: Shape) -> Contest:
    y = GARCH.simulate((shape[0], 1))
    return Contest(
        lambda: with_errors(y, "gaussian_variance", method="joint"),
        [Peer("scivol", lambda: scivol_fits(y.T), Faster(2), check=same_fits, divide=False)],
        note="One series, whatever the shape. This is one job's latency, so no time is divided.",
    )


def loss(case: Case, h: np.ndarray) -> Callable[[Any], float]:
    """Minus the two-step log-likelihood of one series, given (discount, data_weight)."""
    anchor = h.mean(axis=0)
    return lambda point: -case.loglik(h, textbook.predictor(h, anchor, *point))


def against_scipy(shape: Shape, family: str, sampled_values: int) -> Contest:
    from scipy.optimize import minimize

    case = CASES[family]
    y = case.simulate(shape)
    series = first_series(y, sampled_values)

    def theirs() -> list[Any]:
        search = partial(minimize, x0=(0.9, 0.7), method="L-BFGS-B", bounds=[(0.01, 0.999)] * 2)
        return [search(loss(case, case.statistic(one))) for one in series]

    def check(ours: Any, optima: list[Any]) -> None:
        """On SciPy's own objective, our estimates are to be as good as its optima."""
        points = zip(series, ours[0].discount, ours[0].data_weight, strict=False)
        reached = np.array([loss(case, case.statistic(one))(point) for one, *point in points])
        excess = np.median(reached - [optimum.fun for optimum in optima])
        if not excess < 0.01:
            raise AssertionError(f"our log-likelihood is typically lower by {excess}")

    return Contest(
        lambda: with_errors(y, case.family, **case.options),
        [Peer("scipy", theirs, Faster(50), check=check, sample=(len(series), shape[1]))],
        note="SciPy runs one L-BFGS-B search on an `lfilter` likelihood, and is not charged for "
        "standard errors. Vector families have three components, and constants are given.",
        max_rounds=5,
    )


SOLVED = "gamma", "beta", "dirichlet", "von_mises", "multivariate_gaussian"
for name in CASES:
    if name != "gaussian_variance":
        n_series, values = (128, 6000) if name in SOLVED else (1000, 40_000)
        row(f"fit/{name}", (2000, n_series), family=name, sampled_values=values)(against_scipy)


@row("fit/pooled/dynamics", (2000, 2000), pool="dynamics")
@row("fit/pooled/all", (50, 50_000), pool="all")
def pooled(shape: Shape, pool: str) -> Contest:
    if CORES == 1:
        skip("there is only one core")
    y = CASES["poisson"].simulate(shape)

    def fit() -> list[float]:
        model, _ = with_errors(y, "poisson", pool=pool)
        return [model.discount, model.data_weight]

    def on_one_thread() -> list[float]:
        ew.set_num_threads(1)
        try:
            return fit()
        finally:
            ew.set_num_threads(None)

    exactly = partial(agree, rtol=0, atol=0)
    return Contest(
        fit,
        [Peer("ewfast", on_one_thread, Faster(0.75 * CORES), check=exactly, label="one thread")],
        note="A pooled fit uses all cores, taken to mean three quarters of the ideal speed-up.",
    )


@row("monte_carlo/joint", (2000, 10_000), method="joint")
@row("monte_carlo/two_step", (2000, 10_000), method="two_step")
def monte_carlo(shape: Shape, method: str) -> Contest:
    (n_steps, replications), model = shape, GARCH.model
    n_sampled = min(replications, max(2, 400_000 // n_steps))
    series = np.ascontiguousarray(GARCH.simulate((n_steps, n_sampled)).T)

    def theirs() -> np.ndarray:
        # The sample's share of the loop is some of its steps at full width: a narrow one is slower.
        share = max(1, n_steps * n_sampled // replications)
        textbook.simulate("gaussian_variance", model.anchor, share, replications)
        return scivol_fits(series)

    def check(study: Any, theirs: np.ndarray) -> None:
        estimates = study.estimates[n_steps]
        same_garch(estimates["discount"], estimates["data_weight"], theirs)

    sample = n_sampled, replications
    return Contest(
        lambda: ew.monte_carlo(
            model, n_steps, replications, seed=0, methods=method, progress=False
        ),
        [Peer("scivol", theirs, Faster(30), check=check, label="numpy + scivol", sample=sample)],
        note=GARCH_NOTE,
    )
