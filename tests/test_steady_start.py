"""Models that start in their steady state."""

import dask.array as da
import numpy as np
import pytest
from arch import arch_model
from numpy.testing import assert_allclose as close
from numpy.testing import assert_array_equal as equal
from scipy import optimize

import ewfast as ew
from ewfast import reference

OMEGA, ALPHA, BETA = 0.02, 0.08, 0.9
GARCH = ew.Model(
    "gaussian_variance",
    discount=BETA,
    data_weight=ALPHA / ((ALPHA + BETA) * (1 - BETA)),
    anchor=OMEGA / (1 - ALPHA - BETA),
    steady_start=True,
)
OPTIONS = {"discount": 0.8, "data_weight": 0.7, "anchor": 3.0, "steady_start": True}
COUNTS = ew.Model("poisson", **OPTIONS)


def with_gaps(rng):
    exposure = rng.uniform(5, 20, 40)
    y = COUNTS.simulate(40, seed=0, exposure=exposure)
    y[[0, 1, 7, 8, 9, 39]] = np.nan
    return y, exposure


def test_it_is_a_garch_from_the_first_step():
    y = GARCH.simulate(300, seed=0)
    y[0] = 0
    theirs, volatility = np.empty(300), arch_model(y, mean="Zero").volatility
    bounds = np.tile([0, np.inf], (300, 1))
    volatility.compute_variance(np.array([OMEGA, ALPHA, BETA]), y, theirs, 1.0, bounds)
    close(GARCH.predict(y).variance, theirs, rtol=1e-12)
    close(GARCH.forecast(y[:1], 2).moments, [OMEGA + BETA, OMEGA + 0.98 * (OMEGA + BETA)])


def test_paths_are_drawn_at_those_predictions():
    """A seed gives the same standardised shocks to every model."""
    shocks = ew.Model("gaussian_variance", discount=1, data_weight=0, anchor=1).simulate(
        50, 3, seed=1
    )
    y = GARCH.simulate(50, 3, seed=1)
    close(y / np.sqrt(GARCH.predict(y).variance), shocks)


@pytest.mark.parametrize("data_weight", [0.7, 1])
@pytest.mark.parametrize(
    "verb, steps", [("filter", {}), ("predict", {}), ("predict", {"steps": 3}), ("smooth", {})]
)
def test_it_is_the_reference(rng, verb, steps, data_weight):
    (y, exposure), options = with_gaps(rng), OPTIONS | {"data_weight": data_weight}
    ours = getattr(ew.Model("poisson", **options), verb)(y, exposure=exposure, **steps)
    state, size = getattr(reference, verb)(y, "poisson", exposure=exposure, **options, **steps)
    close(ours.mean, state[:, 0], rtol=1e-12)
    close(ours.size, size, rtol=1e-12)


def test_it_is_a_long_past_at_the_anchor():
    y, plain = COUNTS.simulate(30, seed=0), OPTIONS | {"steady_start": False}
    longer = ew.Model("poisson", **plain).smooth(np.r_[np.full(300, 3), y])
    close(COUNTS.smooth(y).mean, longer.mean[300:])
    close(COUNTS.smooth(y).size, longer.size[300:])


def test_streams_files_and_dask_keep_it(rng, tmp_path):
    (y, exposure), stream = with_gaps(rng), COUNTS.stream()
    stream.update(y[:1], exposure=exposure[:1])  # the start waits for the first observation
    ew.save(stream, tmp_path / "stream")
    stream = ew.load(tmp_path / "stream")
    assert stream.model.steady_start and "steady_start=True" in repr(stream.model)
    whole = COUNTS.filter(y, exposure=exposure).mean
    equal(stream.update(y[1:], exposure=exposure[1:]).mean, whole[1:])
    for verb in COUNTS.filter, COUNTS.smooth:
        close(verb(da.from_array(y, 15)).mean.compute(), verb(y).mean)
    score = reference.score(y, "poisson", **OPTIONS)
    close(COUNTS.score(y).total, np.nansum(score))


@pytest.mark.parametrize("method", ["two_step", "joint"])
@pytest.mark.parametrize("missing", [[0], [0, 50, 51]])
def test_a_fit_maximises_its_likelihood(missing, method):
    y = COUNTS.simulate(300, seed=1)
    y[missing] = np.nan
    fit = ew.fit(y, "poisson", method=method, steady_start=True)
    names = ["discount", "data_weight", "anchor"][: 2 + (method == "joint")]

    def loss(point):
        given = OPTIONS | {"anchor": np.nanmean(y)} | dict(zip(names, point, strict=True))
        return -ew.Model("poisson", **given).score(y).total

    bounds = [(0.1, 0.99), (0.1, 0.99), (1, 9)][: len(names)]
    best = optimize.minimize(loss, [OPTIONS[k] for k in names], bounds=bounds, method="Nelder-Mead")
    close([getattr(fit.model, name) for name in names], best.x, atol=1e-3)
    close([fit.loglik, fit.model.score(y).total], -best.fun, atol=1e-4)
    lower, upper = fit.interval()["discount"]
    assert lower < 0.8 < upper
    assert fit.filter(y).size[1] > 0.9 * fit.filter(y).size[-1]  # its own verbs start so too


def test_a_fit_has_the_published_garch_figures(real_data):
    """Fiorentini, Calzolari and Panattoni's benchmark, about its mean."""
    y = real_data("dem2gbp")[:, 0] + 0.00619041
    fit = ew.fit(y, "gaussian_variance", method="joint", steady_start=True)
    model, persistence = fit.model, fit.model.persistence
    found = (1 - persistence) * model.anchor, persistence - model.discount, model.discount
    close(found, [0.0107613, 0.153134, 0.805974], rtol=0.03)
    close(fit.loglik, -1106.608, atol=0.4)


def test_what_has_no_steady_state_is_refused():
    y = np.arange(9.0)
    with pytest.raises(ValueError, match="needs an anchor"):
        ew.Model("poisson", discount=0.9, steady_start=True)
    with pytest.raises(ValueError, match="needs an anchor"):
        ew.fit(y, "poisson", data_weight=1, steady_start=True)
    for call in (
        lambda: COUNTS.filter(y, times=y),
        lambda: COUNTS.simulate(9, times=y),
        lambda: ew.fit(y, "poisson", times=y, steady_start=True),
    ):
        with pytest.raises(ValueError, match="regular steps"):
            call()
    with pytest.raises(ValueError, match="without steady_start"):
        COUNTS.outliers(y)
    for family, options in ("ets", {}), (None, {}), ("poisson", {"period": 2}):
        with pytest.raises(ValueError, match="steady_start"):
            ew.fit(y, family, steady_start=True, **options)
