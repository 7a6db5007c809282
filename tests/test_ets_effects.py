"""ETS with covariates and with waves, against the reference and against known truths."""

import pickle

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy import optimize, signal, stats

import ewfast as ew
from ewfast import ets, reference

from .test_ets import close, same

DAYS = pd.date_range("2021-01-01", periods=1461, name="ds")


def shop(rng, n=130, factors=False):
    """Sales with a wandering level, a season of 4, a price and a promotion."""
    x = np.c_[rng.normal(5, 1, n), rng.random(n) < 0.2]
    u = 100 + rng.normal(0, 1, n).cumsum() + 8 * np.cos(np.arange(n) * np.pi / 2)
    u += rng.normal(0, 2, n)
    return u * np.exp(x @ [-0.1, 0.7]) if factors else u + x @ [-4, 20], x


def estimates(fit):
    options = {name: x for name, x in fit.params.items() if not np.isnan(x).any()}
    return options | {"model": str(fit.model), "period": fit.periods}


@pytest.mark.parametrize(("model", "period"), [("ANN", 1), ("AAdA", 4), ("MNM", 4)])
def test_effects_follow_the_reference(model, period, rng):
    y, x = shop(rng, factors="M" in model)
    y[[20, 21, 70]] = np.nan
    fit = ets.fit(y[:120], period, model, x=x[:120])
    found, options = fit.effects, estimates(fit)
    centred = x - x[:120][~np.isnan(y[:120])].mean(axis=0)
    beta, errors = reference.ets_effects(y[:120], centred[:120], **options)
    assert (abs(found["effect"] - beta) < 0.1 * errors).all()
    close(found["error"], errors, 0.03)

    mean = reference.ets(
        np.append(y[:120], [np.nan] * 10), effect=centred @ found["effect"], **options
    )[0]
    scale, seen = mean[:120] if "M" in model else 1.0, ~np.isnan(y[:120])
    sigma = np.sqrt(np.nanmean(((y[:120] - mean[:120]) / scale) ** 2))
    close(fit.loglik, stats.norm.logpdf(y[:120], mean[:120], sigma * scale)[seen].sum())
    close(fit.filter(y[:120], x=x[:120]).fitted, mean[:120])
    close(fit.forecast(10, x=x[120:]).mean, mean[120:], 1e-3 if "M" in model else 1e-9)


@pytest.mark.parametrize("factors", [False, True])
def test_the_kind_and_size_of_effects_are_found(factors, rng):
    y, x = shop(rng, 300, factors)
    fit = ew.fit(y, "ets", period=4, x=x)
    assert ("M" in str(fit.model)) == factors
    truth = [-0.1, 0.7] if factors else [-4, 20]
    assert (abs(fit.effects["effect"] - truth) < 3 * fit.effects["error"]).all()


@pytest.mark.parametrize("factors", [False, True])
def test_paths_intervals_and_scores_share_one_law(factors, rng):
    y, x = shop(rng, factors=factors)
    fit = ets.fit(y[:120], 4, "MNM" if factors else "ANA", x=x[:120])
    planned = np.array([[5, 0], [5, 1], [9, 0], [3, 1.0]])
    ahead = fit.forecast(4, x=planned, n_paths=20_000)
    width = ahead.upper[95] - ahead.lower[95]
    assert (abs(ahead.paths.mean(axis=0) - ahead.mean) < 0.01 * width).all()
    assert (abs(np.quantile(ahead.paths, 0.975, axis=0) - ahead.upper[95]) < 0.02 * width).all()
    total = fit.forecast(4, x=planned, cumulative=True).upper[95][-1]
    close(total, np.quantile(ahead.paths.sum(axis=1), 0.975), 0.005)
    law = stats.norm(ahead.mean[0], width[0] / 2 / stats.norm.ppf(0.975))
    close(
        fit.score([law.ppf(0.7)], x=planned[:1], follows=True).total, law.logpdf(law.ppf(0.7)), 0.01
    )


def test_an_effect_cannot_take_a_forecast_below_the_floor(rng):
    y, x = shop(rng)
    ahead = ets.fit(y, 4, "ANA", x=x).forecast(2, x=[[100, 0], [5, 0]])
    assert ahead.lower[95][0] == 0 < ahead.mean[0] < 1 and ahead.paths.min() == 0


@pytest.mark.parametrize("period", [365, (7, 365.25), "year"])
def test_temperatures_get_their_yearly_wave_and_others_none(period, rng):
    wave = 10 * np.sin(2 * np.pi * np.arange(1461) / 365.25)
    weather = signal.lfilter([1], [1, -0.75], rng.normal(0, 2, 1461))
    y = pd.DataFrame({"town": 9 + wave + weather, "cave": 9 + weather}, DAYS)
    y["walk"] = 100 + rng.normal(size=1461).cumsum()
    fit = ew.fit(y[:1096], "ets", period=period)
    mean = fit.forecast(365).mean
    assert ((mean.town - 9 - wave[1096:]) ** 2).mean() < 1.3**2  # a flat line misses by 7
    assert not fit.effects.to_frame().query("series != 'town'").effect.any()
    assert np.corrcoef(fit.filter(y).season.town, wave)[0, 1] > 0.99


def test_constant_and_collinear_covariates_spoil_nothing(rng):
    y, x = shop(rng)
    plain = ets.fit(y[:120], 4, x=x[:120])
    more = np.c_[x, np.full(130, 7.3), 3 * x[:, 0] + 1, np.arange(130) % 4 == 0]
    fit = ets.fit(y[:120], 4, x=more[:120])
    assert (fit.model, fit.n_parameters) == (plain.model, plain.n_parameters)
    assert fit.effects["effect"][2] == 0 and np.isfinite(fit.effects["error"]).all()
    close(fit.forecast(10, x=more[120:]).upper[95], plain.forecast(10, x=x[120:]).upper[95], 1e-3)


def test_too_few_values_leave_the_effects_out(rng):
    fit = ets.fit(rng.normal(size=9), x=rng.normal(size=(9, 8)))
    assert fit.status == "simplified" and not fit.effects["effect"].any()
    assert np.isfinite(fit.forecast(1, x=np.ones((1, 8))).upper[95]).all()


@pytest.fixture(scope="module")
def table():
    rng, parts = np.random.default_rng(1), []
    for name, start in ("a", 0), ("b", 30):
        y, x = shop(rng, factors=name == "b")
        own = {"unique_id": name, "ds": DAYS[:130], "y": y, "price": x[:, 0]}
        parts.append(pd.DataFrame(own).assign(event=np.where(x[:, 1], f"sale {name}", ""))[start:])
    return pd.concat(parts, ignore_index=True).query("ds.dt.day != 13")


def panel(table, query="y == y"):
    return ew.Panel.from_long(table.query(query), absent="missing")


@pytest.mark.parametrize("model", ["auto", "combine"])
def test_every_verb_takes_x(table, model, tmp_path):
    x, past = table.drop(columns="y")[::-1], panel(table, "ds < '2021-04-15'")
    fit = ets.fit(past, (4, 9.5), model, x=x)
    ew.save(fit, tmp_path / "fit")
    loaded = pickle.loads(pickle.dumps(ew.load(tmp_path / "fit")))
    pd.testing.assert_frame_equal(loaded.effects.to_frame(), fit.effects.to_frame())

    later, whole = panel(table, "'2021-04-15' <= ds < '2021-05-01'"), panel(table, "ds < '2021-05'")
    updated = loaded.update(later, x=x).forecast(7, x=x).to_frame()
    pd.testing.assert_frame_equal(updated, fit.apply(whole, x=x).forecast(7, x=x).to_frame())
    close(fit.score(later, x=x, follows=True).total, fit.score(whole, x=x, start=-16).total)
    parts = fit.filter(whole, x=x).to_frame()
    assert {"season_4", "season_9.5", "covariates"} <= set(parts)

    with pytest.raises(ValueError, match=r"lacks the column 'price'.*'a'.*2021-04-15"):
        fit.forecast(7)
    with pytest.raises(ValueError, match=r"x\['price'\] is missing at series 'a'.*2021-05-11"):
        fit.forecast(40, x=x)
    with pytest.raises(ValueError, match=r"fit\.apply"):
        loaded.effects.plot()
    labels = [ax.get_ylabel() for ax in fit.effects.plot("b").axes]
    assert labels == ["level", "season of 4", "season_9.5", "price", "event"]
    plt.close("all")


def test_a_series_is_fitted_as_it_is_alone(table):
    x = table.drop(columns="y")
    both, alone = (ets.fit(panel(table, one), 4, x=x) for one in ("y == y", "unique_id == 'b'"))
    same(both.loglik["b"], alone.loglik["b"])
    same(both.effects["effect"][[3, 5]], alone.effects["effect"])


def test_x_is_refused_by_a_fit_without_covariates(rng):
    y, x = shop(rng)
    with pytest.raises(ValueError, match="no covariates"):
        ets.fit(y, model="ANN").forecast(3, x=x[:3])


def test_simulated_histories_have_the_effects(rng):
    y, x = shop(rng)
    fit = ets.fit(y, model="ANN", x=x)
    moved = fit.simulate(2, x=[[5, 0], [5, 1]], seed=1) - fit.simulate(2, x=[[5, 0]] * 2, seed=1)
    close(moved, [0, fit.effects["effect"][1]], atol=1e-9)


def test_squared_error_is_minimised(rng):
    y = 50 * np.exp(rng.normal(0, 0.1, 80).cumsum() + rng.normal(0, 0.2, 80))

    def squares(point):
        mean = reference.ets(y, "MNN", level_gain=point[0], initial_level=point[1])[0]
        return ((y - mean) ** 2).sum()

    fit, usual = ets.fit(y, model="MNN", loss="squared_error"), ets.fit(y, model="MNN")
    point = fit.params["level_gain"], fit.params["initial_level"]
    close(squares(point), optimize.minimize(squares, [0.5, 50], method="Nelder-Mead").fun, 1e-5)
    assert fit.model == "MNN" and fit.loglik < usual.loglik
    close(fit.loglik, ets.fit(y, model="MNN", level_gain=point[0], initial_level=point[1]).loglik)


def test_the_seat_belt_law_has_the_effect_that_a_kalman_filter_finds(real_data):
    structural = pytest.importorskip("statsmodels.tsa.statespace.structural")
    data = real_data("seatbelts")
    y, x = np.log(data[:, 1]), np.c_[data[:, -1], np.log(data[:, -3])]
    peer = structural.UnobservedComponents(y, "llevel", seasonal=12, exog=x).fit(disp=False)
    found = ets.fit(y, 12, "ANA", x=x).effects
    assert (abs(found["effect"] - peer.params[-2:]) < 0.3 * found["error"]).all()


@pytest.mark.parametrize(
    ("period", "rings", "waves"),
    [
        (np.int64(4), (4,), []),
        (np.array([24.5, 4]), (4,), [24.5]),
        ((6, 4), (4,), [6]),
        ((7, 364), (7,), [364]),
        ((96, 672), (96, 672), []),
        ("week", (7,), []),
        ({12: 2}, (), [12]),
    ],
)
def test_short_nested_periods_are_rings_and_the_others_waves(period, rings, waves, rng):
    y = pd.Series(rng.normal(size=30), DAYS[:30])
    fit = ets.fit(y, period)
    assert fit.periods == rings and list(fit.filter(y).seasons) == [*rings, *waves]


def test_a_candidate_with_a_season_keeps_a_long_ring(rng):
    assert ets.fit(rng.normal(size=30), 365, candidates=["ANN", "ANA"]).periods == (365,)
