import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import integrate, stats
from statsmodels.tsa.statespace.kalman_filter import KalmanFilter

import ewfast as ew
from ewfast.baselines import LocalLevel, StateSpace

from .objective import with_gaps

SYSTEM = {
    "transition": [[0.8, 0.1], [-0.2, 0.6]],
    "shock_covariance": [[0.3, 0.1], [0.1, 0.2]],
    "loadings": [[1.0, 0.0], [0.5, -1.0], [0.3, 0.7]],
    "intercept": [1.0, -2.0, 0.5],
}


def test_local_level_equals_statsmodels(rng):
    y = with_gaps(rng, rng.normal(size=(200, 2)).cumsum(axis=0) + rng.normal(size=(200, 2)))
    model = LocalLevel(noise_variance=[1.5, 0.2], level_variance=0.7)
    y[:3, 1] = np.nan
    level, score, ahead, both = model.filter(y), model.score(y), model.predict(y), model.smooth(y)
    for k, noise in enumerate([1.5, 0.2]):
        first = np.isfinite(y[:, k]).argmax()
        peer = sm.tsa.UnobservedComponents(y[first:, k], "llevel", use_exact_diffuse=True)
        result = peer.smooth([noise, 0.7])
        assert_allclose(score.total[k], result.llf_obs[1:].sum(), atol=1e-6, rtol=0)
        assert_allclose(level.mean[first:, k], result.filtered_state[0])
        assert_allclose(level.variance[first:, k], result.filtered_state_cov[0, 0])
        assert np.isnan(level.mean[:first, k]).all()
        assert_allclose(ahead.mean[first + 1 :, k], result.predicted_state[0, 1:-1])
        assert_allclose(ahead.variance[first + 1 :, k], result.predicted_state_cov[0, 0, 1:-1])
        assert_allclose(both.mean[first:, k], result.smoothed_state[0], atol=1e-7)
        assert_allclose(both.variance[first:, k], result.smoothed_state_cov[0, 0])
    assert_allclose(both.variance[0, 1], both.variance[first, 1] + 0.7 * first)
    assert_allclose(both.interval(90), stats.norm.interval(0.9, both.mean, both.variance**0.5))
    seen = np.isfinite(y[:, 0])
    timed = LocalLevel(1.5, 0.7).score(y[seen, 0], times=np.flatnonzero(seen))
    assert_allclose(timed.total, score.total[0])
    assert timed.n_scored == seen.sum() - 1


def test_the_nile_has_its_published_variances(real_data):
    model = LocalLevel.fit(real_data("nile")[:, 0])
    assert_allclose([model.noise_variance, model.level_variance], [15099, 1469.1], rtol=1e-4)
    assert model.status == "converged"


def test_a_local_level_fit_is_at_least_as_likely_as_that_of_statsmodels(rng):
    walks = rng.normal(size=(80, 6)).cumsum(axis=0) * [0, 0.03, 0.3, 1, 5, 100]
    y = with_gaps(rng, walks + rng.normal(size=walks.shape))
    y[0] = walks[0]
    model = LocalLevel.fit(y)
    for k, ours in enumerate(model.score(y).total):
        peer = sm.tsa.UnobservedComponents(y[:, k], "llevel", use_exact_diffuse=True)
        assert -1e-6 < ours - peer.fit(disp=False).llf_obs[1:].sum() < 0.01
    alone, seen = LocalLevel.fit(y[:, 3]), np.isfinite(y[:, 3])
    assert alone.level_variance == model.level_variance[3]
    timed = LocalLevel.fit(y[seen, 3], times=10 * np.flatnonzero(seen))
    assert_allclose(10 * timed.level_variance, alone.level_variance, rtol=1e-5)


def test_a_local_level_fit_keeps_labels_and_gives_odd_series_a_status(rng, tmp_path):
    walk = rng.normal(size=60).cumsum()
    odd = {"flat": 2.0, "short": [1, 2] + [np.nan] * 58, "line": np.arange(60.0)}
    y = pd.DataFrame({"usual": walk + rng.normal(size=60)} | odd)
    ew.save(LocalLevel.fit(y), tmp_path / "level.ewf")
    model = ew.load(tmp_path / "level.ewf")
    assert list(model.status.values()) == ["converged", "constant", "too short", "boundary"]
    assert (model.noise_variance["line"], model.level_variance["line"]) == (0, 1)
    smoothed = model.smooth(y.iloc[:, ::-1]).mean
    assert_allclose(smoothed[["flat", "line"]], y[["flat", "line"]])
    assert_allclose(smoothed["usual"], LocalLevel.fit(y["usual"]).smooth(y["usual"]).mean)


@pytest.mark.parametrize(
    ("ratio", "step", "least"), [(0.001, 29, 0.8322), (0.1, 4, 0.8649), (1, 2, 0.9213)]
)
def test_the_gain_against_the_matching_discount(ratio, step, least):
    model = LocalLevel(1, ratio)
    product = model.filter(np.zeros(600)).gain * np.cumsum(model.discount ** np.arange(600))
    assert product.argmin() + 1 == step
    assert_allclose([product[0], product.min(), product[-1]], [1, least, 1], atol=5e-5)


@pytest.mark.parametrize("noise", [[0.5, 1, 2], [[0.5, 0.4, -0.3], [0.4, 1, 0], [-0.3, 0, 2]]])
def test_gaussian_channels_equal_statsmodels(rng, noise, tmp_path):
    y = with_gaps(rng, rng.normal(size=(150, 2, 3)))
    ew.save(StateSpace(["gaussian"] * 3, **SYSTEM, noise_variance=noise), tmp_path / "model.ewf")
    model = ew.load(tmp_path / "model.ewf")
    score, states = model.score(y, start=5), model.filter(y)
    peer = KalmanFilter(3, 2, design=np.array(SYSTEM["loadings"]), selection=np.eye(2))
    peer["transition"], peer["state_cov"] = SYSTEM["transition"], SYSTEM["shock_covariance"]
    peer["obs_intercept"], peer["obs_cov"] = (
        SYSTEM["intercept"],
        np.diag(noise) if np.ndim(noise) == 1 else noise,
    )
    peer.bind(y[:, 1].copy())
    peer.initialize_stationary()
    expected = peer.loglikeobs()[5:]
    assert_allclose(np.nan_to_num(score.per_step[5:, 1]), expected, atol=1e-9)
    assert_allclose(score.total[1], expected.sum(), atol=1e-6, rtol=0)
    assert score.n_scored[1] == np.isfinite(y[5:, 1]).any(axis=1).sum()
    result, loadings = peer.filter(), np.array(SYSTEM["loadings"])
    assert_allclose(states.state[:, 1], result.filtered_state.T, atol=1e-9)
    assert_allclose(states.state_covariance[:, 1], result.filtered_state_cov.T, atol=1e-9)
    assert_allclose(model.predict(y).mean[:, 1], result.forecasts.T, atol=1e-9)
    variances = np.diag(loadings @ result.filtered_state_cov[..., -1] @ loadings.T)
    assert_allclose(states.variance[-1, 1], variances)


@pytest.mark.parametrize(
    ("count", "mean", "variance"),
    [(0, 0, 1), (3, 1, 0.2), (0, -6, 2), (50_000, 2, 4), (1, 12, 0.5), (4, 1, 1e-9)],
)
def test_a_count_is_integrated_over_the_state(count, mean, variance):
    model = StateSpace(
        "poisson", transition=0, shock_covariance=variance, intercept=mean - np.log(2)
    )
    u = np.linspace(-20, 20, 400_001)
    density = stats.poisson.pmf(count, np.exp(mean + variance**0.5 * u)) * stats.norm.pdf(u)
    expected = np.log(integrate.trapezoid(density, u))
    assert_allclose(model.score([count], exposure=2).total, expected, atol=1e-6, rtol=0)


def test_mixed_channels_are_close_to_the_exact_grid_filter(rng):
    state = np.zeros(200)
    for t in range(1, 200):
        state[t] = 0.9 * state[t - 1] + rng.normal(0, 0.2)
    y = np.column_stack([rng.poisson(np.exp(1.5 + state)), rng.normal(2 * state, 0.8)])
    grid, expected = np.linspace(-4, 4, 801), []
    law, move = (
        stats.norm.pdf(grid, 0, (0.04 / 0.19) ** 0.5),
        stats.norm.pdf(grid[:, None], 0.9 * grid, 0.2),
    )
    for count, value in y:
        law = law / law.sum() * stats.poisson.pmf(count, np.exp(1.5 + grid))
        law *= stats.norm.pdf(value, 2 * grid, 0.8)
        expected.append(np.log(law.sum()))
        law = move @ law
    score = StateSpace(
        {"sales": "poisson", "price": "gaussian"},
        transition=0.9,
        shock_covariance=0.04,
        loadings=[1, 2],
        intercept=[1.5, 0],
        noise_variance=0.64,
    ).score(y)
    assert_allclose(score.per_step[0], expected[0], atol=1e-9)
    assert_allclose(score.total, sum(expected), atol=0.1)
    assert_allclose(score.channels["sales"] + score.channels["price"], score.total)


def test_a_filtered_rate_is_close_to_the_exact_one():
    model = StateSpace("poisson", transition=0.5, shock_covariance=0.15, intercept=2)
    u = np.linspace(-4, 4, 8001)
    law = stats.poisson.pmf(11, np.exp(2 + u)) * stats.norm.pdf(u, 0, 0.2**0.5)
    law /= law.sum()
    states = model.filter(pd.Series([11.0], name="sales"))
    assert_allclose([states.state[0], states.mean[0]], [law @ u, law @ np.exp(2 + u)], rtol=3e-3)
    exact = np.exp(2 + np.interp([0.025, 0.975], law.cumsum(), u))
    assert_allclose(np.ravel(states.interval()), exact, rtol=0.04)
    assert list(states.to_frame())[-2:] == ["mean", "variance"] and len(states.plot().axes) == 1


def test_a_known_state_gives_the_plain_poisson():
    score = StateSpace("poisson", transition=0, shock_covariance=0, intercept=1).score(
        [0, 5, np.nan]
    )
    assert_allclose(score.per_step, stats.poisson.logpmf([0, 5, np.nan], np.e))


def test_bad_input():
    one = {"transition": 0.5, "shock_covariance": 1}
    for call, message in [
        (lambda: LocalLevel(0, 1), "noise_variance must be positive"),
        (lambda: LocalLevel(1, 1).score([1, np.inf]), "position 1"),
        (lambda: LocalLevel(1, 1).score([1, 2], weights=2), "no weights"),
        (lambda: StateSpace("poisson", transition=1, shock_covariance=1), "initial_covariance"),
        (lambda: StateSpace("poisson", transition=0, shock_covariance=-1), "negative eigenvalue"),
        (lambda: StateSpace("gaussian", **one), "noise_variance"),
        (
            lambda: StateSpace(["gaussian"] * 2, **one, noise_variance=[[1, 2], [2, 1]]),
            "eigenvalue",
        ),
        (lambda: LocalLevel.fit([1, 2, np.inf]), "position 2"),
        (lambda: StateSpace(["poisson"] * 2, **SYSTEM), r"loadings must have shape \(2, 2\)"),
        (lambda: StateSpace(["poisson"] * 2, **one).score(np.ones((4, 3))), "has 2 channels"),
        (lambda: StateSpace("poisson", **one).score([[1, 1], [1, -1]]), "series 1, position 1"),
        (lambda: StateSpace("poisson", **one).score([1, 1], exposure=[1, 0]), "position 1"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
