"""Covariance matrices of many components: one compilation, and no matrix that is not asked for."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numba.core import event
from scipy import optimize, stats

import ewfast as ew
from ewfast import reference

FAMILY = "multivariate_gaussian"


def close(ours, theirs, rtol=1e-10):
    np.testing.assert_allclose(ours, theirs, rtol=rtol, atol=rtol / 100)


def returns(rng, n_steps, k):
    """With a common factor, and a level that dwarfs them."""
    return 50 + rng.normal(size=(n_steps, 1)) + rng.normal(size=(n_steps, k))


def settings(k):
    anchor = np.r_[np.linspace(49, 51, k), (np.eye(k) + 0.5).ravel()]
    return {"discount": 0.9, "data_weight": 0.7, "anchor": anchor}


def matrices(state, k):
    return state[..., k:].reshape(*state.shape[:-1], k, k)


def test_a_new_size_compiles_nothing(rng):
    for k in 9, 31, 70, 300:
        y, model = returns(rng, 6, k), ew.Model(FAMILY, **settings(k))
        y[2, 5] = np.nan
        with event.install_recorder("numba:run_pass") as passes:
            estimate = model.filter(y)
            covariance = estimate.params["covariance"]
        assert k in (9, 70) or not passes.buffer
        expected = reference.filter(y, FAMILY, **settings(k)).state
        close(covariance, matrices(expected, k))
        close(estimate.mean, expected[:, :k])
        close(estimate.variance, expected[:, k :: k + 1])


@pytest.mark.parametrize("anchored", [True, False])
def test_a_stream_in_any_chunks_ends_at_the_reference(anchored, rng):
    k, options = 70, settings(70) if anchored else {"discount": 0.9}
    y = returns(rng, 24, k)
    y[[0, 7, 12, 13, 14, 22, 23], 3] = np.nan
    expected = reference.filter(np.r_[y, y[:2] * np.nan], FAMILY, **options).state
    for cuts in [], [1, 13, 14, 15], [22], [23], range(1, 24):
        stream = ew.Model(FAMILY, **options).stream()
        for chunk in np.split(y, cuts):
            stream.advance(chunk)
        forecast = stream.forecast(2)
        close(forecast.mean, expected[-2:, :k])
        close(forecast.covariance, matrices(expected[-2:], k))
        close(stream.update(y[-1:]).params["covariance"][0], matrices(expected[-2], k))


def test_the_matrices_are_held_only_when_asked_for(rng):
    k, n_steps = 500, 400
    y = returns(rng, n_steps, k)
    model = ew.Model(FAMILY, **settings(k))

    def work():
        estimate, stream = model.filter(y), model.stream()
        stream.update(y[:-1])
        return estimate.variance, stream.update(y[-1:]), stream.forecast(50).mean

    variance, latest, _ = work()
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 30 * 8 * k * k
    close(np.diag(latest.params["covariance"][0]), variance[-1])


def test_the_fit_maximises_the_components_own_likelihoods(rng):
    k, n_steps = 80, 60  # too few steps for the whole likelihood
    scale = np.exp(np.sin(np.arange(n_steps) / 6))[:, None]
    y = pd.DataFrame(scale * (returns(rng, n_steps, k) - 50)).add_prefix("asset")
    fit, mean, covariance = ew.fit(y, FAMILY), y.mean(), y.cov(ddof=0)
    close(np.ravel(fit.model.anchor), np.r_[mean, covariance.to_numpy().ravel()])

    def loss(point):
        anchor = mean.to_numpy(), np.diag(covariance)
        each = ew.Model("gaussian", discount=point[0], data_weight=point[1], anchor=anchor)
        return -each.score(y.to_numpy()).total.sum()

    best = optimize.minimize(loss, [0.7, 0.7], method="Nelder-Mead", bounds=[(0.01, 0.999)] * 2)
    close([fit.model.discount, fit.model.data_weight], best.x, 1e-3)
    close(fit.loglik, -best.fun, 1e-7)
    assert fit.to_frame().shape[1] < 5 * k and "discount_se" in str(fit.summary())

    forecast = fit.forecast(1, level=80)
    matrix = forecast.covariance.to_numpy().reshape(k, k)
    assert np.linalg.eigvalsh(matrix)[0] > 0
    widths = (forecast.upper[80] - forecast.mean).to_numpy()[0] / np.sqrt(np.diag(matrix))
    close(widths, widths[0])
    assert 1 < widths[0] <= stats.norm.ppf(0.9)

    # The same evidence twice over is no more evidence.
    twice = ew.fit(np.hstack([y, y]), FAMILY)
    close(twice.stderr["discount"], fit.stderr["discount"], 1e-3)


def test_limits_are_refused_at_once():
    with pytest.raises(ValueError, match="at most 2,000"):
        ew.Model(FAMILY, discount=0.9).filter(np.zeros((3, 2001)))
    model, y = ew.Model(FAMILY, discount=0.9), pd.DataFrame(np.zeros((3, 70))).add_prefix("a")
    y.loc[1, "a33"] = np.inf
    with pytest.raises(ValueError, match="inf in component a33"):
        model.filter(y)
    with pytest.raises(ValueError, match="up to 1,000 components"):
        model.score(np.zeros((3, 1001)))
    with pytest.raises(ValueError, match="up to 256 components"):
        _ = model.forecast(np.zeros((3, 257))).paths
    with pytest.raises(ValueError, match="cannot share a fitted anchor"):
        ew.fit(np.zeros((3, 2, 70)), FAMILY, pool="all")
