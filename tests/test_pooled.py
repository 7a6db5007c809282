"""The model with effects and partial pooling: its kernels, its estimates and its verbs."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats
from scipy.special import expit, logit

import ewfast as ew
from ewfast.pooled.members import Members
from ewfast.pooled.models import specification_of
from ewfast.reference import pooled as reference

EVERY_PART = {
    **{
        "discount": 0.7,
        "data_weight": 0.6,
        "slow_discount": 0.95,
        "slow_weight": 0.8,
        "anchor": 6.0,
    },
    **{"anchor_size": 0.5, "lumpiness": 0.4, "r": 5.0, "spike_chance": 0.1, "spike_size": 4.0},
    **{"spike_weight": 0.3, "stop_chance": 0.03, "resume_chance": 0.2, "stopped_at_first": 0.1},
}
USUAL = {"discount": 0.8, "data_weight": 0.7, "anchor": 2.0}
MODELS = {
    "counts": EVERY_PART,
    "negative_binomial": USUAL | {"r": 3.0},
    "bernoulli": USUAL | {"anchor": 0.3},
    "exponential": USUAL | {"freedom": 7.0},
    "gaussian_variance": USUAL | {"freedom": 7.0},
    "gaussian_mean": USUAL | {"variance": 0.5, "freedom": 7.0},
}


def members_of(family, params):
    specification = specification_of(family)
    cells = specification.blank(1)
    known = params | {"spread": 1 / params.get("r", 1), "tail": 1 / (params.get("freedom", 3) - 2)}
    for one in specification.parameters:
        cells[0, one.cell] = known[one.name]
    blank = np.zeros((1, 0))
    return specification.kind, Members(
        cells, blank, blank, np.array([[0.0, 1]]), blank
    ).before_data()


def counts(rng, n_steps, anchor, effect=0.0, discount=0.8, data_weight=0.6, r=6.0):
    """Drawn in plain NumPy, from the usual predictor with the effects as its sizes."""
    sizes = np.exp(np.broadcast_to(effect, (n_steps, len(anchor))))
    y, n = np.empty(sizes.shape), 1 / (1 - discount) + 0 * anchor
    h = anchor * n
    for t, size in enumerate(sizes):
        h, n = discount * h, discount * n
        mean = size * (anchor + data_weight * (h - anchor * n) / (n + (1 - data_weight) * size))
        y[t] = rng.negative_binomial(r, r / (r + mean))
        h, n = h + y[t], n + size
    return y


def dated(y, freq="D"):
    index = pd.date_range("2022-01-03", periods=len(y), freq=freq)
    return pd.DataFrame(y, index, [f"s{k}" for k in range(y.shape[1])])


@pytest.fixture(scope="module")
def shop():
    rng = np.random.default_rng(1)
    promotion = 1.0 * (rng.random((164, 12)) < 0.2)
    week = 0.4 * np.cos(2 * np.pi * np.arange(164) / 7)[:, None]
    y = dated(counts(rng, 164, np.exp(rng.normal(1, 0.7, 12)), week + 0.7 * promotion))
    y.iloc[40:44, 2] = y.iloc[:30, 3] = y.iloc[145:152, 4] = np.nan
    x = {"promotion": dated(promotion)}
    return y, x, ew.fit(y[:150], x={"promotion": x["promotion"][:150]})


def rows(x, part):
    return {name: column[part] for name, column in x.items()}


@pytest.mark.parametrize("family", MODELS)
def test_kernel_matches_the_reference(family, rng):
    from ewfast_kernels.pooled import forward

    kind, members = members_of(family, MODELS[family])
    y, effect = rng.gamma(1, 2, 80), rng.normal(0, 0.4, 80)
    if family in ("counts", "negative_binomial"):
        y = rng.poisson(2 * y).astype(float)
        y[20:28], y[50], y[60] = 0, 45, 300
    if family == "bernoulli":
        y = 1.0 * (y > 2)
    y[[5, 30, 31, 32, 79]] = np.nan
    own = effect if family == "gaussian_mean" else np.exp(effect)
    trace = members.advance(kind, y, own, np.array([0, 80]))
    expected = reference.predict(y, family, effect, **MODELS[family])
    mean = forward.VARIANCE if family == "gaussian_variance" else forward.EXPECTED
    np.testing.assert_allclose(trace[mean], expected.mean, rtol=1e-9)
    np.testing.assert_allclose(trace[forward.DENSITY], expected.density, rtol=1e-8)


def test_one_time_scale_is_the_usual_predictor(rng):
    y, exposure = rng.poisson(3, 150).astype(float), rng.uniform(0.5, 2, 150)
    own = reference.predict(y, "negative_binomial", np.log(exposure), **USUAL, r=3).mean
    usual = ew.reference.predict(y, "poisson", exposure=exposure, **USUAL).state[:, 0]
    np.testing.assert_allclose(own[100:], (usual * exposure)[100:], rtol=1e-8)  # the start differs


def test_an_effect_multiplies_the_odds_of_a_1(rng):
    x, odds = 1.0 * (rng.random((400, 20)) < 0.4), rng.normal(0.5, 1, 20)
    y = rng.random(x.shape) < expit(odds + 1.5 * x)
    fit = ew.fit(y, "bernoulli", x={"offer": x}, pool="partial")
    assert abs(fit.effects["effect"].mean() - 1.5) < 0.15
    steps = fit.predict(y, x={"offer": x})
    assert abs(steps.mean - expit(odds + 1.5 * x)).mean() < 0.035
    np.testing.assert_allclose(steps.cdf(y), stats.bernoulli.cdf(y, steps.mean))
    np.testing.assert_array_equal(steps.quantile(0.2), stats.bernoulli.ppf(0.2, steps.mean))
    plain = ew.reference.predict(y[:, 0], "bernoulli", **MODELS["bernoulli"]).state[:, 0]
    own = reference.predict(y[:, 0], "bernoulli", **MODELS["bernoulli"]).mean
    np.testing.assert_allclose(own[100:], plain[100:], rtol=1e-4)


def test_the_estimate_is_the_posterior_mode(rng):
    x = rng.normal(size=120)
    x = (x - x.mean()) / x.std()
    y = counts(rng, 120, np.array([5.0]), 0.3 * x[:, None])[:, 0]
    fit = ew.fit(y, "negative_binomial", x=x, data_weight=0.6, discount=0.8)
    centre = np.array([0, np.log((y.sum() + 0.5) / 120), -3])

    def loss(psi):
        own = {"discount": 0.8, "data_weight": 0.6, "anchor": np.exp(psi[1]), "r": np.exp(-psi[2])}
        density = reference.predict(y, "negative_binomial", psi[0] * x, **own).density
        return 0.5 * ((psi - centre) ** 2 / [25, 100, 9]).sum() - density.sum()

    found = np.array(
        [fit.effects["effect"][0], *np.log([fit.params["anchor"], 1 / fit.params["r"]])]
    )
    assert abs(optimize.approx_fprime(found, loss, 1e-6)).max() < 0.2
    assert all(loss(found + step) > loss(found) for step in np.diag([0.01, 0.02, 0.1]))


def test_it_recovers_effects_and_their_prior(rng):
    n, t = 150, np.arange(300)[:, None]
    x, slopes = 1.0 * (rng.random((300, n)) < 0.2), rng.normal(0.6, 0.2, n)
    effect = slopes * x + 0.3 * np.cos(2 * np.pi * t / 7.5)
    own = {"r": np.exp(rng.normal(2, 0.5, n)), "data_weight": expit(rng.normal(0.5, 0.5, n))}
    y = counts(rng, 300, np.exp(rng.normal(1.5, 0.8, n)), effect, **own)
    fit = ew.fit(y, "negative_binomial", period=7.5, x={"offer": x}, pool="partial")
    prior = fit.prior.to_frame().set_index("parameter")[["mean", "deviation"]]
    np.testing.assert_allclose(prior.loc["offer"], [0.6, 0.2], atol=0.05)
    np.testing.assert_allclose(prior.loc["season_7.5_cos1"], [0.3, 0], atol=0.03)
    np.testing.assert_allclose(prior.loc["season_7.5_sin2"], [0, 0], atol=0.03)
    np.testing.assert_allclose(
        prior.loc[["anchor", "spread"]], [[1.5 + 0.6 * 0.2, 0.8], [-2, 0.5]], atol=0.2
    )
    assert abs(prior.loc["discount", "mean"] - logit(0.8)) < 0.35
    offers = fit.effects.to_frame().query("term == 'offer'")
    assert 0.85 < np.std((offers.effect - slopes) / offers.error) < 1.2
    alone = ew.fit(y, "negative_binomial", period=7.5, x={"offer": x}).effects.to_frame()
    assert np.std(offers.effect - slopes) < np.std(alone.query("term == 'offer'").effect - slopes)


@pytest.mark.parametrize("family", ["exponential", "gaussian_variance", "gaussian_mean"])
def test_scales_and_locations_recover_an_effect(family, rng):
    x, noise = rng.normal(5, 3, (600, 1)), rng.normal(size=(600, 6))
    y = {
        "exponential": 1e3 * np.exp(0.1 * x) * rng.exponential(size=noise.shape),
        "gaussian_variance": 1e-3 * np.exp(0.05 * x) * noise,
        "gaussian_mean": 1e6 + 0.1 * x + 0.5 * noise,
    }[family]
    fit = ew.fit(y[:500], family, x=x[:500])
    assert (abs(fit.effects["effect"] - 0.1) < 3.5 * fit.effects["error"]).all()
    assert (fit.effects["error"] < 0.03).all()
    ahead = fit.forecast(100, x=x[500:], level=90)
    assert 0.86 < ((ahead.lower[90] < y[500:]) & (y[500:] < ahead.upper[90])).mean() < 0.94
    assert stats.kstest(fit.predict(y, x=x).cdf(y).ravel(), "uniform").pvalue > 0.01


def test_groups_lend_their_own_effects(rng):
    x, store = 1.0 * (rng.random((60, 80)) < 0.3), np.arange(80) % 2
    y = dated(counts(rng, 60, np.full(80, 4.0), np.where(store, 0.9, -0.3) * x))
    groups = dict(zip(y.columns, np.where(store, "north", "south"), strict=True))
    fit = ew.fit(y, x={"offer": dated(x)}, period=1, groups=groups)
    np.testing.assert_allclose(fit.effects["effect"], np.where(store, 0.9, -0.3), atol=0.17)
    night = pd.DataFrame({"a": [4.0], "b": [4.0]}, y.index[-1:] + y.index.freq)
    later = fit.update(night, x={"offer": [0.0]}, groups={"a": "north", "b": "south"})
    np.testing.assert_allclose(later.effects["effect"][-2:], [0.9, -0.3], atol=0.1)


def test_a_constant_or_collinear_covariate_spoils_nothing(shop):
    y, x, fit = shop
    more = x | {"twin": x["promotion"], "one": np.ones(164)}
    other = ew.fit(y[:150], x=rows(more, slice(150)))
    ahead = other.forecast(14, x=rows(more, slice(150, None))).mean
    np.testing.assert_allclose(ahead, fit.forecast(14, x=rows(x, slice(150, None))).mean, rtol=0.1)


def test_update_apply_and_saving_agree(shop, tmp_path):
    y, x, fit = shop
    ew.save(fit, tmp_path / "fit.ewf")
    later = ew.load(tmp_path / "fit.ewf")
    for part in slice(150, 151), slice(151, 157):
        later = later.update(y[part].iloc[:, ::-1], x=rows(x, part))
    whole = pickle.loads(pickle.dumps(fit)).apply(y[:157], x=rows(x, slice(157)))
    one, other = (own.forecast(7, x=rows(x, slice(157, None))) for own in (later, whole))
    pd.testing.assert_frame_equal(one.to_frame(), other.to_frame())
    assert later.summary().footer == fit.summary().footer
    tail = fit.score(y[150:], x=rows(x, slice(150, None)), follows=True).total
    np.testing.assert_allclose(tail, fit.score(y, x=x, start=150).total)
    np.testing.assert_allclose(fit.score(y[:150], x=rows(x, slice(150))).total, fit.loglik)


def test_paths_have_the_law_and_the_means(shop):
    y, x, fit = shop
    y, planned = y.copy(), rows(x, slice(150, 156))
    y.iloc[150:] = np.nan
    ahead, step = fit.forecast(6, x=planned, n_paths=20_000), fit.predict(y, x=x)
    np.testing.assert_allclose(ahead.mean, step.mean[150:156])
    np.testing.assert_allclose(ahead.paths.mean(axis=0), ahead.mean, rtol=0.04)
    complete = np.arange(12) != 4  # a forecast goes through a gap, and is the wider for it
    for k in 0, 2, 8:
        shares = (ahead.paths[:, 0] <= k).mean(axis=0)
        np.testing.assert_allclose(shares[complete], step.cdf(k).iloc[150][complete], atol=0.012)


def test_tails_quantiles_and_scores_are_one_law(shop):
    y, x, fit = shop
    step = fit.predict(y, x=x)
    np.testing.assert_allclose(np.log(step.sf(y - 1) - step.sf(y)), fit.score(y, x=x).per_step)
    high = step.quantile(0.9)
    assert (step.cdf(high) >= 0.9).all(axis=None) and (step.cdf(high - 1) < 0.9).all(axis=None)


def test_no_verb_but_the_smoother_looks_ahead(shop):
    y, x, fit = shop
    other = y.copy()
    other.iloc[100:] += 30
    for verb, stop in (fit.predict, 101), (fit.filter, 100):
        pd.testing.assert_frame_equal(verb(y, x=x).mean[:stop], verb(other, x=x).mean[:stop])
    assert (fit.smooth(other, x=x).level.iloc[99] > fit.smooth(y, x=x).level.iloc[99]).all()


def test_the_smoother_is_the_usual_one(rng):
    y = rng.poisson(5, (300, 2))
    fit = ew.fit(y, "poisson", pool="partial", **USUAL)
    usual = ew.reference.smooth(y[:, 0], "poisson", **USUAL).state[:, 0]
    np.testing.assert_allclose(fit.smooth(y).mean[:, 0], usual, rtol=1e-9)


def test_threads_and_order_change_nothing(rng):
    y = dated(counts(rng, 200, np.exp(rng.normal(0, 1, 400))))
    ew.set_num_threads(1)
    one = ew.fit(y).forecast(3).to_frame()
    ew.set_num_threads(3)
    pd.testing.assert_frame_equal(ew.fit(y).forecast(3).to_frame(), one, check_exact=True)
    turned = ew.fit(y.iloc[:, ::-1]).forecast(3).mean[y.columns]
    np.testing.assert_allclose(turned.T.to_numpy().ravel(), one["mean"], rtol=1e-6)


def test_unpooled_series_are_as_they_are_alone(shop):
    y = shop[0]
    whole, alone = (ew.fit(own, "poisson", period=7).forecast(7) for own in (y, y[["s5"]]))
    pd.testing.assert_series_equal(whole.upper[95]["s5"], alone.upper[95]["s5"])
    np.testing.assert_allclose(whole.mean["s5"], alone.mean["s5"], rtol=1e-12)


@pytest.mark.parametrize("long", [False, True])
def test_the_plug_in_model_keeps_its_labels(shop, long):
    y = shop[0].iloc[:, 5:].rename_axis(index="day", columns="item")
    table = y.stack().reset_index(name="sold")
    panel = ew.Panel.from_long(table, id="item", time="day", value="sold")
    fit = ew.fit(panel if long else y, "negative_binomial", pool="partial")
    own = fit.to_frame().set_index("item").loc["s7", [*USUAL, "r"]].to_dict()
    alone = ew.Model(ew.families.NegativeBinomial(r=own.pop("r")), **own)
    np.testing.assert_allclose(fit.model.score(y[["s7"]]).total, alone.score(y["s7"]).total)


def test_exposure_scales_the_forecast(rng):
    exposure = rng.uniform(1, 50, (100, 5))
    fit = ew.fit(rng.poisson(0.2 * exposure), exposure=exposure)
    ahead = fit.forecast(2, future_exposure=np.array([100, 0]))
    np.testing.assert_allclose(ahead.mean, [[20] * 5, [0] * 5], rtol=0.15)
    assert not ahead.upper[95][1].any()
    with pytest.raises(ValueError, match="needs future_exposure"):
        fit.forecast(2)


@pytest.mark.parametrize(
    "family, options, message",
    [
        ("dirichlet", {"period": 7}, "dirichlet takes no period"),
        ("gamma", {"pool": "partial"}, "gamma takes no"),
        ("poisson", {"period": 7, "weights": 2.0}, "weights has no meaning"),
        ("poisson", {"period": 7, "method": "two_step"}, "method has no meaning"),
        ("poisson", {"groups": [0, 1], "pool": "all"}, "groups needs pool='partial'"),
        ("exponential", {"period": 7, "exposure": 2.0}, "exposure is for counts"),
        (None, {"model": "ANN", "pool": "all"}, "pool has no meaning for ets"),
    ],
)
def test_refusals(family, options, message):
    with pytest.raises(ValueError, match=message):
        ew.fit(np.ones((20, 2)), family, **options)


def test_a_bad_value_is_named(shop):
    y = shop[0].copy()
    y.iloc[9, 1] = -1
    with pytest.raises(ValueError, match=r"-1.0 at series 's1', position 9 \(2022-01-12"):
        ew.fit(y, "counts")
