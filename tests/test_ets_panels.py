"""ETS on whole panels: awkward series, layouts, new data, saving and bad input."""

import itertools
import pickle

import numpy as np
import pytest

import ewfast as ew
from ewfast import ets
from ewfast.data import Batch
from ewfast_kernels.traversal.stage import Grid

from .test_ets import close, same, seasonal


@pytest.mark.parametrize("model", ["auto", "combine", "AAdA"])
def test_hopeless_series_get_a_status_and_leave_the_others_alone(model, rng):
    y = seasonal(rng, 40, 9)
    y[:, 0], y[:, 1], y[:, 2], y[:-2, 3], y[:-1, 4], y[:-7, 5] = 0.1, 0, *[np.nan] * 4
    y[:, 6] -= 110
    y[17, 7] = np.nan
    fit = ets.fit(y, 4, model)
    short = "simplified" if model == "AAdA" else "converged"
    statuses = ["constant", "constant", "empty", "too short", "too short", short]
    same(fit.status, statuses + ["converged"] * 3)
    same(fit.n_scored, [40, 40, 0, 2, 1, 7, 40, 39, 40])
    assert fit.model[2] == "" and fit.model[5].endswith("N") and "M" not in fit.model[6]
    ahead = fit.forecast(3, level=90)
    close(ahead.mean[2, :5], [0.1, 0, np.nan, y[-2:, 3].mean(), y[-1, 4]], atol=0.002)
    widths = np.delete(ahead.upper[90] - ahead.lower[90], 2, axis=1)
    assert (np.isfinite(widths) & (widths > 0)).all()
    same(fit.score(y).n_scored, [40, 40, 0, 2, 1, 7, 40, 39, 40])
    for i in range(9):
        same(ets.fit(y[:, i], 4, model).forecast(3, level=90).upper[90], ahead.upper[90][:, i])


def test_exact_patterns_get_the_simplest_exact_model():
    t = np.arange(40)
    for y, trend_and_season in (2.0 * t - 7, "AN"), (np.array([3.0, 1, 0, 5])[t % 4], "NA"):
        fit = ets.fit(y[:32], 4)
        assert fit.model[1:] == trend_and_season
        close(fit.forecast(8, level=99).upper[99], y[32:], atol=1e-8)


@pytest.mark.parametrize("model", ["auto", "combine"])
def test_rough_data_always_get_finite_forecasts(model, rng):
    shape = 36, 40
    y = np.hstack(
        [
            rng.poisson(0.2, shape),
            np.exp(4 * rng.normal(size=shape)),
            rng.standard_cauchy(shape),
            1e9 + rng.normal(size=shape),
            np.exp(-np.arange(36.0))[:, None] * rng.uniform(1, 2, shape),
        ]
    )
    y[rng.random(y.shape) < np.tile([0, 0.1, 0.5, 0.8], 50)] = np.nan
    fit = ets.fit(y, 4, model)
    ahead, enough = fit.forecast(8, level=80), fit.n_scored > 1
    assert np.isfinite(ahead.mean[:, enough]).all()
    assert (ahead.lower[80] <= ahead.upper[80])[:, enough].all()


def test_layouts_ragged_panels_and_threads_change_no_bit(rng):
    y = seasonal(rng, 50, 12).round()
    expected = ets.fit(y, 4).forecast(5).mean
    ew.set_num_threads(1)
    for data in y, y.astype(">i4"), np.asfortranarray(y), y.tolist():
        same(ets.fit(data, 4).forecast(5).mean, expected)
    cube = np.moveaxis(y.reshape(50, 3, 4), 0, 1)
    fit = ets.fit(cube, 4, axis=1)
    same(np.moveaxis(fit.forecast(5).mean, 1, 0).reshape(5, 12), expected)
    same(fit.filter(cube, axis=1).level[2, :, 3], ets.fit(y[:, 11], 4).filter(y[:, 11]).level)
    single = ets.fit(y.astype(np.float32), 4).forecast(5).mean
    same(single, expected.astype(np.float32), strict=True)

    lengths = np.array([50, 0, 31, 9, *range(40, 48)])
    rows = np.concatenate([y[50 - n :, i] for i, n in enumerate(lengths)])
    ragged = Batch(rows[:, None], Grid(50, (12,), np.r_[0, lengths.cumsum()]))
    y[np.arange(50)[:, None] < 50 - lengths] = np.nan
    ew.set_num_threads(3)
    dense, fit = ets.fit(y, 4), ets.fit(ragged, 4)
    same(fit.forecast(5).mean, dense.forecast(5).mean)
    close(fit.score(ragged).total, dense.score(y).total)


@pytest.mark.parametrize("model", ["auto", "combine"])
def test_new_data_go_through_without_refitting_or_looking_ahead(model, rng):
    y = seasonal(rng, 70, 4)
    y[[39, 44, 45, 46], 1] = y[:5, 2] = y[38:, 3] = np.nan
    y[60, 0] = 0.0
    fit = ets.fit(y[:40], 4, model)
    before = fit.forecast(6).mean
    same(fit.filter(y).fitted[:50], fit.filter(y[:50]).fitted)
    close(fit.filter(y).fitted[40, ::2], before[0, ::2])
    whole, pieces = fit.apply(y), fit
    for start, stop in itertools.pairwise([40, 41, 41, 45, 46, 57, 70]):
        pieces = pieces.update(y[start:stop])
    close(*(each.forecast(6, level=80).upper[80] for each in (pieces, whole)), 1e-12)
    same(fit.forecast(6).mean, before)
    same(whole.params["level_gain"], fit.params["level_gain"])
    later = fit.score(y, start=40)
    same(later.n_scored, [30, 27, 30, 0])
    close(later.total, np.nansum(fit.score(y).per_step[40:], axis=0))
    same(fit.score(y, start=-30).per_step, later.per_step)


def test_the_score_is_on_the_scale_of_a_models(rng):
    y = rng.normal(size=300).cumsum()
    fit = ets.fit(y, model="ANN", level_gain=0.5, initial_level=0)
    model = ew.Model(ew.GaussianMean(variance=fit.sigma**2), discount=0.5)
    close(fit.score(y, start=100).per_step, model.score(y, start=100).per_step)


@pytest.mark.parametrize(("period", "model"), [(1, "auto"), ((2, 4), "combine")])
def test_saving_and_pickling(period, model, rng, tmp_path):
    y = seasonal(rng, 40, 3)
    y[-1, 0] = np.nan
    fit = ets.fit(y, period, model)
    ew.save(fit, tmp_path / "fit.ew")
    for copy in ew.load(tmp_path / "fit.ew"), pickle.loads(pickle.dumps(fit)):
        same(*(each.forecast(5, level=90).lower[90] for each in (copy, fit)))
        same(copy.score(y).total, fit.score(y).total)
        assert repr(copy.summary()) == repr(fit.summary())
    same(fit.summary()["aicc"], fit.aicc)


def test_no_series_and_no_steps():
    assert ets.fit(np.empty((20, 0)), 4).forecast(3, level=80).upper[80].shape == (3, 0)
    fit = ets.fit(np.empty((0, 2)), 4)
    same(fit.status, ["empty", "empty"])
    same(fit.forecast(1).mean, [[np.nan, np.nan]])


def test_bad_values_are_named(rng):
    y = seasonal(rng, 30, 3)
    fit = ets.fit(y, 4, "ZZM")
    y[7, 2] = 0
    for call in lambda: ets.fit(y, 4, "MNA"), lambda: fit.update(y):
        with pytest.raises(ValueError, match=r"0\.0 at series 2, position 7; a multiplicative"):
            call()
    y[3, 1] = np.inf
    with pytest.raises(ValueError, match="inf at series 1, position 3"):
        ets.fit(y)
    with pytest.raises(ValueError, match=r"shape \(2,\), but the fit has \(3,\)"):
        fit.score(y[:, :2])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "AXN"}, "model takes"),
        ({"model": "ANA"}, "needs a period"),
        ({"model": "ANN", "period": 4}, "no model that was asked for has a season"),
        ({"period": 0}, "period must be at least 1"),
        ({"period": 1.5}, "2 steps or more"),
        ({"period": 2.5, "model": "ANA"}, "a whole one"),
        ({"period": (168, 24), "season_gain": (0.1, 0.1)}, "rising"),
        ({"loss": "mse"}, "loss must be"),
        ({"period": 8760, "model": "ANA"}, "states='heuristic'"),
        ({"period": 10**9}, "at most"),
        ({"criterion": "mse"}, "criterion"),
        ({"model": "ANN", "candidates": ["ANN"]}, "candidates needs"),
        ({"candidates": []}, "candidates is empty"),
        ({"level_gain": 1.5}, "level_gain must be"),
        ({"level_gain": np.nan}, "level_gain must be"),
        ({"level_gain": [0.1, 0.2]}, "level_gain is given for series of shape"),
        ({"damping": 0}, "damping must be"),
        ({"model": "AAN", "damping": 0.9}, "damping is given, but"),
        ({"season_gain": 0.1}, "season_gain needs a period"),
        ({"period": (2, 4), "season_gain": 0.1}, "an entry for each"),
        ({"period": 4, "initial_season": [0, 0, 0, 0]}, "different things"),
        ({"period": 4, "model": "ANA", "initial_season": [0, 0]}, "last axis of 4"),
        ({"period": 2, "model": "MNM", "initial_season": [1, -1]}, "must be positive"),
    ],
)
def test_bad_options_are_refused(options, message, rng):
    with pytest.raises((ValueError, TypeError), match=message):
        ets.fit(seasonal(rng, 30, 3), **options)


@pytest.mark.parametrize("model", ["ANA", "MAM"])
def test_steps_of_the_season_that_are_never_seen_do_no_harm(model, rng):
    week = np.array([100.0, 120, 90, 110, 130, np.nan, np.nan])
    y = np.tile(week, 20) + rng.normal(size=140)
    fit = ets.fit(y, 7, model)
    mean = fit.forecast(7).mean
    close(mean[:5], week[:5], atol=2)
    close(mean[5:], 110, atol=20)
