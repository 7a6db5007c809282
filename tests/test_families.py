"""The contract that every family meets."""

import pickle

import numpy as np
import pytest
from scipy import stats

import ewfast as ew
from ewfast import reference

from .cases import CASES, TRIALS, assert_matches_reference, by_reference

close = np.testing.assert_allclose
OUTSIDE = {"bernoulli": 0.5, "binomial": TRIALS + 1, "categorical": 1.5, "pareto": 1.9, "beta": 1.0}
OUTSIDE |= dict.fromkeys(["gamma", "lognormal", "dirichlet"], 0.0)
OUTSIDE |= dict.fromkeys(["gaussian_mean", "von_mises"], 1e305)
OUTSIDE |= dict.fromkeys(["gaussian_variance", "gaussian", "multivariate_gaussian"], 1e200)


@pytest.fixture(params=CASES, ids=lambda case: case.name, scope="module")
def case(request):
    return request.param


def test_estimators_match_the_reference(case, rng):
    y = case.sample(rng, (40, 11), missing=0.2)
    for method in ("filter", "predict", "smooth"):
        assert_matches_reference(method, case.model(), y, case.constant, **case.sizes)


def test_params_match_the_reference(case, rng):
    y = case.sample(rng, (12, 2))
    cells, _ = by_reference("filter", case.model(), y, case.constant, **case.sizes)
    params = case.model().filter(y, **case.sizes).params
    for place in np.ndindex(12, 2):
        expected = reference.params(case.name, cells[place], case.constant)
        assert params.keys() == expected.keys()
        for name, value in expected.items():
            close(params[name][place], value, rtol=1e-8)


def test_scores_match_the_reference(case, rng):
    y = case.sample(rng, (25, 3), missing=0.2)
    for integrated in {False, case.family.kernel.log_marginal is not None}:
        options = {"integrated": integrated, **case.sizes}
        score = case.model().score(y, **options)
        expected = by_reference("score", case.model(), y, case.constant, **options)
        close(score.per_step, expected, rtol=1e-8, atol=1e-10)
        close(score.total, np.nansum(expected, axis=0), rtol=1e-8)
        np.testing.assert_array_equal(score.n_scored, (~np.isnan(expected)).sum(axis=0))


def test_values_outside_the_support_are_refused(case, rng):
    y = case.sample(rng, (6, 4))
    y[4, 2] = OUTSIDE.get(case.name, -1.0)
    with pytest.raises(ValueError, match=r"y is .* at series 2, position 4"):
        case.model().filter(y, **case.sizes)


def test_toolkit(case, rng):
    family, params, y = case.family, case.params, case.sample(rng, 40_000)
    log_density = getattr(case.law, "logpmf", None) or case.law.logpdf
    if isinstance(getattr(case.law, "dist", None), stats.rv_continuous):
        log_density = case.law.logpdf
    expected = log_density(y[:50].T if case.name == "dirichlet" else y[:50])
    close(family.log_density(y[:50], **case.sizes, **params), expected, rtol=1e-10)
    for back in (
        family.from_moments(family.moments(**params)),
        family.from_natural(family.natural(**params)),
    ):
        for name, value in params.items():
            close(back[name], value, rtol=1e-9)

    n = case.draw_sizes.get("exposure", 1)
    score = family.score(y, **case.sizes, **params)
    close(score, family.statistic(y) - n * family.moments(**params), atol=1e-12)
    information = np.atleast_2d(n * family.information(**params))
    deviation = np.sqrt(np.diag(information))
    assert (abs(score.mean(axis=0)) < 4.5 * deviation / 200).all()
    assert (abs(np.cov(score.T) - information) < 0.07 * np.outer(deviation, deviation)).all()


def test_information_is_the_slope_of_the_mean(case):
    family = case.family
    theta, unit = (
        family.natural(**case.params),
        family.free_directions(np.ravel(family.anchor(**case.params))),
    )
    for direction in unit:
        step = 1e-6 * direction.reshape(np.shape(theta))
        above, below = (family.moments(**family.from_natural(theta + s)) for s in (step, -step))
        expected = np.atleast_2d(family.information(**case.params)) @ direction
        close(np.ravel(above - below) / 2e-6, expected, rtol=1e-5, atol=1e-7)


def test_static_law_matches_scipy(case, rng):
    """With no weight on the data, every step has the anchor's law, as does every draw."""
    model = case.model(data_weight=0)
    draws = model.simulate(100, 200, seed=1, **case.draw_sizes)
    theirs = case.sample(rng, 20_000)
    ours = draws.reshape(theirs.shape)
    for a, b in zip(np.atleast_2d(ours.T), np.atleast_2d(theirs.T), strict=True):
        wrap = (lambda x: np.mod(x, 2 * np.pi)) if case.name == "von_mises" else (lambda x: x)
        assert stats.ks_2samp(wrap(a), wrap(b)).pvalue > 1e-3

    estimate = model.predict(draws[:20], **case.sizes)
    quantile = estimate.quantile(0.85)
    assert (estimate.cdf(quantile) >= 0.85 - 1e-9).all()
    assert (estimate.cdf(quantile - 1e-5) < 0.85).all()
    close(estimate.cdf(draws[:20]) + estimate.sf(draws[:20]), 1)
    if case.name != "von_mises":
        close((theirs <= quantile[0, 0]).mean(axis=0), estimate.cdf(quantile)[0, 0], atol=0.012)
    if case.name not in ("von_mises", "categorical"):
        n = case.draw_sizes.get("exposure", 1)
        close(n * estimate.mean[0, 0], theirs.mean(axis=0), rtol=0.03, atol=0.03)
        close(n * estimate.variance[0, 0], theirs.var(axis=0), rtol=0.15)


def test_bands_cover_a_constant_mean(case, rng):
    y = case.sample(rng, (150, 600))
    estimate = case.model(discount=1, data_weight=1).filter(y, **case.sizes)
    static = case.model(data_weight=0).filter(y[:1], **case.sizes)
    truth = (static.variance if case.name == "gaussian_variance" else static.mean)[0]
    low, high = estimate.interval(90)
    assert 0.85 < ((low[-1] <= truth) & (truth <= high[-1])).mean() < 0.94


def test_forecast_intervals_cover(case):
    model = case.model(discount=0.8, data_weight=0.8)
    y = model.simulate(42, 1000, seed=3, **case.draw_sizes)
    future = {f"future_{name}": value for name, value in case.draw_sizes.items()}
    forecast = model.forecast(y[:30], 12, n_paths=500, **case.sizes, **future)
    discrete = (y == y.round()).all()
    for level in (80, 95):
        lower, upper, actual = forecast.lower[level], forecast.upper[level], y[30:]
        if case.name == "von_mises":
            actual = lower + (actual - lower) % (2 * np.pi)
        covered = ((lower <= actual) & (actual <= upper))[[0, -1]].reshape(2, -1).mean(axis=1)
        assert (covered > level / 100 - 0.045).all()
        assert discrete or (covered < level / 100 + 0.045).all()


def test_forecast_moments_are_those_of_the_paths(case, rng):
    future = {f"future_{name}": value for name, value in case.draw_sizes.items()}
    y = case.sample(rng, 8)
    forecast = case.model().forecast(y, 5, n_paths=40_000, **case.sizes, **future)
    h = case.family.statistic(forecast.paths) / case.draw_sizes.get("exposure", 1)
    assert (abs(h.mean(axis=0) - forecast.moments) < 5 * h.std(axis=0) / 200).all()


def test_streams_survive_chunks_files_and_pickles(case, rng, tmp_path):
    y, stream, parts = case.sample(rng, (30, 5), missing=0.2), case.model().stream(), []
    for number, chunk in enumerate(np.split(y, [0, 1, 9, 9, 22])):
        parts.append(stream.update(chunk, **case.sizes).moments)
        ew.save(stream, tmp_path / "stream")
        stream = ew.load(tmp_path / "stream") if number % 2 else pickle.loads(pickle.dumps(stream))
    np.testing.assert_array_equal(
        np.concatenate(parts), case.model().filter(y, **case.sizes).moments
    )
