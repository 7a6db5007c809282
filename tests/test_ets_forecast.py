"""Prediction intervals and simulation."""

import re

import numpy as np
import pytest
from scipy import stats

import ewfast as ew
from ewfast import ets

from .test_ets import close, given, same, seasonal, textbook

WITH_FORMULAS = [name for name in ets.MODELS if re.fullmatch("A(N|Ad?)[NA]|M(N|Ad?).", name)]
ONE_SIGMA = stats.norm.cdf(1)


def fitted(name, rng, periods=(4,), gap=0):
    y = seasonal(rng, 26, periods=periods) * (1 + 0.06 * rng.normal(size=26))
    y = np.append(y, [np.nan] * gap)
    return y, ets.fit(y, **given(name, periods), allow_negative=True)


@pytest.mark.parametrize(("periods", "gap"), [((4,), 0), ((2, 6), 3)])
@pytest.mark.parametrize("name", WITH_FORMULAS)
def test_formulas_agree_with_simulation_over_several_seasons(name, periods, gap, rng):
    ahead = fitted(name, rng, periods, gap)[1].forecast(15, n_paths=100_000)
    spread, chances = ahead.paths.std(axis=0), [0.01, 0.1, 0.5, 0.9, 0.99]
    drawn = np.quantile(ahead.paths, chances, axis=0)
    close((ahead.quantile(chances) - drawn) / spread, 0, atol=0.12)
    close((ahead.paths.mean(axis=0) - ahead.mean) / spread, 0, atol=0.013)


@pytest.mark.parametrize("name", ["MAdA", "MAdM"])
def test_formulas_agree_with_exact_integration(name, rng):
    """Three Gauss–Hermite nodes per step integrate these polynomials of the errors exactly."""
    options = given(name, (2,))
    y, fit = fitted(name, rng, (2,))
    nodes, masses = np.polynomial.hermite_e.hermegauss(3)
    paths, chances, means, spreads = [y], np.ones(1), [], []
    for _ in range(5):
        centres = [textbook([*path, np.nan], **options)[0, -1] for path in paths]
        values = np.outer(centres, 1 + fit.sigma * nodes)
        paths = [[*path, x] for path, row in zip(paths, values, strict=True) for x in row]
        chances = np.outer(chances, masses / masses.sum()).ravel()
        means.append(chances @ values.ravel())
        spreads.append(np.sqrt(chances @ (values.ravel() - means[-1]) ** 2))
    ahead = fit.forecast(5)
    close(ahead.mean, means, 1e-9)
    nodes, masses = np.polynomial.hermite_e.hermegauss(12)
    errors = ahead.quantile(stats.norm.cdf(nodes)) - ahead.mean
    close(np.sqrt(masses @ errors**2 / masses.sum()), spreads, 1e-4)


@pytest.mark.parametrize("name", ets.MODELS)
def test_simulated_paths_have_normal_errors_under_the_textbook_recursion(name, rng):
    y, fit = fitted(name, rng)
    errors = []
    for path in fit.forecast(10, n_paths=43).paths:
        mean = textbook([*y, *path], **given(name))[0, -10:]
        errors.append((path - mean) / (mean if name[0] == "M" else 1) / fit.sigma)
    # The draws are the same for every model, and a random walk shows them plainly.
    walk = ets.fit([0, 1], model="ANN", level_gain=1, initial_level=1, allow_negative=True)
    draws = np.diff(walk.forecast(10, n_paths=43).paths, prepend=1)
    close(errors, draws, atol=1e-8)
    assert stats.kstest(draws.ravel(), "norm").pvalue > 0.01


@pytest.mark.parametrize("cumulative", [False, True])
@pytest.mark.parametrize(("name", "gap"), [("AAdA", 0), ("AAdA", 2), ("MMdM", 0), ("ANM", 1)])
def test_intervals_cover_fresh_paths(name, gap, cumulative, rng):
    fit = fitted(name, rng, gap=gap)[1]
    ahead = fit.forecast(11, level=80, cumulative=cumulative, n_paths=20_000)
    paths = fit.forecast(11, n_paths=20_000, seed=5).paths
    paths = paths.cumsum(axis=1) if cumulative else paths
    close((paths < ahead.lower[80]).mean(axis=0), 0.1, atol=0.012)
    close((paths > ahead.upper[80]).mean(axis=0), 0.1, atol=0.012)
    steps = fit.forecast(11).mean
    close([ahead.mean, ahead.moments], [steps.cumsum() if cumulative else steps] * 2)


def test_a_combination_is_a_mixture(rng):
    y, names = 50 + np.arange(14) * 0.8 + 2 * rng.normal(size=14), ["AAN", "AAdN"]
    options = {"level_gain": 0.6, "allow_negative": True}
    fit = ets.fit(y, model="combine", candidates=names, **options)
    assert min(fit.weights.values()) > 0.02
    ahead, chances = fit.forecast(12, n_paths=50_000), [1e-6, 0.1, 0.5, 0.975]
    alone = [ets.fit(y, model=name, **options) for name in names]
    densities = [fit.weights[each.model] * np.exp(each.score(y).per_step) for each in alone]
    close(np.exp(fit.score(y).per_step), sum(densities))
    members = [each.forecast(12) for each in alone]
    laws = [stats.norm(each.mean, each.quantile(ONE_SIGMA) - each.mean) for each in members]
    for chance, x in zip(chances, ahead.quantile(chances), strict=True):
        close(sum(fit.weights[n] * law.cdf(x) for n, law in zip(names, laws, strict=True)), chance)
        close((ahead.paths <= x).mean(axis=0), chance, atol=0.008)
    same(ahead.quantile([0, 1]), np.repeat([[-np.inf], [np.inf]], 12, axis=1))


def test_simulated_intervals_are_skewed_and_ignore_the_panel_and_threads(rng):
    y = 100 * np.exp(0.15 * rng.normal(size=(60, 40)).cumsum(axis=0))
    options = {"level": 95, "intervals": "simulated"}
    ahead = ets.fit(y, model="MNN").forecast(30, **options)
    assert (ahead.lower[95][:5] > 0).all()
    assert (ahead.upper[95] - ahead.mean > 1.3 * (ahead.mean - ahead.lower[95]))[-1].all()
    ew.set_num_threads(1)
    same(ets.fit(y[:, 37], model="MNN").forecast(30, **options).upper[95], ahead.upper[95][:, 37])


def test_simulation_is_seeded_and_series_are_independent(rng):
    y = np.repeat(seasonal(rng, 40, 1), 2, axis=1)
    fit = ets.fit(y, 4, "combine")
    paths = fit.simulate(12, 4000, seed=3)
    assert paths.shape == (4000, 12, 2)
    same(fit.simulate(8, seed=3), paths[0, :8])
    assert (fit.simulate(8) != fit.simulate(8)).all()
    close(paths[:, 0].mean(axis=0), fit.filter(y).fitted[0], 0.005)
    assert abs(np.corrcoef(paths[:, -1].T)[0, 1]) < 0.06


@pytest.mark.parametrize(
    "options",
    [{"horizon": 0}, {"level": 0.95}, {"n_paths": 0}, {"intervals": "exact"}, {"cumulative": "no"}],
)
def test_bad_options_are_refused(options, rng):
    with pytest.raises((ValueError, TypeError), match=next(iter(options))):
        fitted("ANN", rng)[1].forecast(**options)
