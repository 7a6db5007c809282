import dask.array as da
import numpy as np
import pytest
from scipy import integrate, stats

import ewfast as ew

from .cases import BY_NAME, CASES, by_reference

close = np.testing.assert_allclose
MODEL = ew.Model("poisson", discount=0.9, data_weight=0.7, anchor=2.0)


def test_plug_in_is_scipy_at_the_predictor(rng):
    exposure = rng.uniform(0.1, 500, (200, 9))
    y = rng.poisson(2 * exposure)
    rate = MODEL.predict(y, exposure=exposure).mean
    close(
        MODEL.score(y, exposure=exposure).per_step,
        stats.poisson.logpmf(y, rate * exposure),
        rtol=1e-10,
    )


def test_integrated_is_quadrature_and_agrees_with_the_law(rng):
    y = rng.poisson(2, 12)
    estimate, score = MODEL.predict(y), MODEL.score(y, integrated=True)
    for count, mean, size, ours in zip(
        y, estimate.mean, estimate.size, score.per_step, strict=True
    ):
        prior = stats.gamma(mean * size, scale=1 / size)
        chance = integrate.quad(
            lambda r, k=count, p=prior: stats.poisson.pmf(k, r) * p.pdf(r), 0, 80
        )[0]
        close(ours, np.log(chance), rtol=1e-6)
    mass = estimate.cdf(y, integrated=True) - estimate.cdf(y - 1, integrated=True)
    close(np.log(mass), score.per_step)


@pytest.mark.parametrize(
    "name", ["binomial", "gaussian_variance", "exponential", "pareto", "gaussian_mean"]
)
def test_the_integrated_law_has_the_integrated_density(name, rng):
    case = BY_NAME[name]
    y, model = case.sample(rng, 15), case.model()
    estimate = model.predict(y, **case.sizes)
    step = 1 if name == "binomial" else 1e-7
    density = (estimate.sf(y - step, integrated=True) - estimate.sf(y, integrated=True)) / step
    close(np.log(density), model.score(y, integrated=True, **case.sizes).per_step, atol=1e-5)
    assert (
        estimate.cdf(estimate.quantile(0.9, integrated=True), integrated=True) > 0.9 - 1e-9
    ).all()


@pytest.mark.parametrize("integrated", [False, True])
def test_weights_times_and_fractional_counts(integrated, rng):
    y = np.where(rng.random((40, 3)) < 0.2, np.nan, rng.gamma(2, size=(40, 3)))
    options = {
        "weights": rng.random(y.shape),
        "times": rng.random(y.shape).cumsum(axis=0),
        "integrated": integrated,
    }
    close(
        MODEL.score(y, **options).per_step, by_reference("score", MODEL, y, **options), rtol=1e-10
    )


def test_start_scores_held_out_steps_only(rng):
    y = rng.poisson(2, (30, 4))
    whole = MODEL.score(y).per_step
    for start in (20, -10):
        score = MODEL.score(y, start=start)
        close(score.total, whole[20:].sum(axis=0))
        assert np.isnan(score.per_step[:20]).all() and (score.n_scored == 10).all()


def test_a_start_on_the_edge_is_not_scored():
    model = ew.Model("poisson", discount=0.5)
    expected = stats.poisson.logpmf([2, 1, 3], [2 / 3, 10 / 7, 6 / 5])
    close(model.score([0, 1, 2, 1, 3]).per_step, [np.nan, np.nan, *expected])
    assert model.score([0, 0, np.nan, 1]).n_scored == 0
    close(model.score([0, 1], integrated=True).total, stats.nbinom.logpmf(1, 0.5, 1 / 3))


def test_with_a_start_the_finite_steps_on_the_edge_are_scored():
    score = ew.Model(ew.Categorical(3), discount=1).score([0, 1, 1, 0], start=1)
    close(score.per_step, np.log([np.nan, np.nan, 1 / 2, 1 / 3]))


def test_after_the_start_the_impossible_is_minus_infinity():
    model, y = ew.Model("poisson", discount=1e-6), np.r_[1, np.zeros(80), 1]
    stream = model.stream()
    stream.advance(y[:-1])
    assert model.score(y).total == stream.score(y[-1:]).total == -np.inf
    assert ew.Model("poisson", discount=0.5, data_weight=0.5, anchor=0).score([1]).total == -np.inf


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_the_start_is_left_out_as_in_a_fit_in_any_chunks(case, rng):
    y, model = case.sample(rng, (40, 3), missing=0.1), ew.Model(case.family, discount=0.9)
    y[:3, 0] = 0 if case.name in ("poisson", "gaussian_variance") else case.sample(rng, (2,))[0]
    score = model.score(y, **case.sizes)
    fit = ew.fit(y, case.family, discount=0.9, data_weight=1, **case.sizes)
    assert np.isfinite(score.total).all() and (score.n_scored == fit.n_scored).all()
    close(score.total, fit.loglik, rtol=1e-9)
    close(
        score.per_step[:8], by_reference("score", model, y[:8], case.constant, **case.sizes), 1e-6
    )
    stream = model.stream()
    for t in range(8):
        close(stream.score(y[t : t + 1], **case.sizes).per_step[0], score.per_step[t])
        stream.advance(y[t : t + 1], **case.sizes)
    close(model.score(da.from_array(y[:8], {0: 2}), **case.sizes).per_step, score.per_step[:8])


def test_one_long_series_sums_its_blocks(rng):
    y = rng.poisson(2, 50_000)
    score = MODEL.score(y, start=7)
    close(score.total, stats.poisson.logpmf(y, MODEL.predict(y).mean)[7:].sum(), rtol=1e-12)
    assert score.n_scored == 49_993


def test_channels_are_separate_models_that_add_up_exactly(rng):
    dynamics = {"discount": 0.8, "data_weight": 0.8}
    anchors = {"sales": 4, "price": (10, 2)}
    family = ew.Product(sales=ew.NegativeBinomial(3), price="gaussian")
    model = ew.Model(family, anchor=anchors, **dynamics)
    y = model.simulate(60, 5, seed=0)
    y[7, 1, 0] = np.nan
    score, estimate, forecast = model.score(y), model.smooth(y), model.forecast(y, 3)
    np.testing.assert_array_equal(score.total, score.channels["sales"] + score.channels["price"])
    y[7, 1] = np.nan  # one channel's gap is the step's
    for k, (name, channel) in enumerate(family.channels.items()):
        alone = ew.Model(channel, anchor=anchors[name], **dynamics)
        close(score.channels[name], alone.score(y[..., k]).total)
        own = alone.smooth(y[..., k])
        close(estimate.params[name]["mean"], own.mean)
        close(estimate.variance[..., k], own.variance)
        close(estimate.interval(90)[0][..., k], own.interval(90)[0])
        close(estimate.sf(y)[..., k], own.sf(y[..., k]))
        close(forecast.mean[..., k], alone.forecast(y[..., k], 3).mean)
        close(forecast.upper[95][0, :, k], alone.forecast(y[..., k]).upper[95][0])
    params = {"sales": {"mean": 2.0}, "price": {"mean": 1.0, "variance": 3.0}}
    expected = stats.nbinom.logpmf(1, 3, 0.6) + stats.norm.logpdf(0.5, 1, np.sqrt(3))
    close(family.log_density([1, 0.5], **params), expected)
    close(family.from_natural(family.natural(**params))["price"]["variance"], 3)
    assert family.information(**params).shape == (3, 3)


def test_real_data_run_from_filter_to_forecast(real_data):
    for family, y in [
        ("dirichlet", real_data("sweden_sifo_polls")[:, :9]),
        ("von_mises", np.radians(real_data("wind_nyc_hourly"))),
        ("pareto", real_data("danish_fire")),
        ("exponential", real_data("coal_intervals")),
        ("bernoulli", real_data("boat_race")),
    ]:
        anchor = ew.Model(family, discount=1).filter(y).moments[-1]
        model, static = (
            ew.Model(family, discount=0.9, data_weight=w, anchor=anchor) for w in (0.5, 0)
        )
        close(model.smooth(y).mean[-1], model.filter(y).mean[-1])
        assert np.isfinite(model.score(y).total).all()
        assert family == "pareto" or np.all(model.score(y).total > static.score(y).total)
        forecast = model.forecast(y, 6)
        assert np.all((forecast.lower[95] <= forecast.mean) & (forecast.mean <= forecast.upper[95]))


@pytest.mark.parametrize("q", [0, 0.001, 0.3, 0.975, 1])
def test_count_quantiles_over_a_large_panel_are_scipys(q, rng):
    mean = np.r_[0, np.nan, 10 ** rng.uniform(-3, 5, 70_000 if q == 0.975 else 3000)][None]
    for family, law in [
        ("poisson", stats.poisson(mean)),
        (ew.NegativeBinomial(0.7), stats.nbinom(0.7, 0.7 / (0.7 + mean))),
    ]:
        found = ew.Model(family, discount=0.5).filter(mean).quantile(q)
        np.testing.assert_array_equal(found, np.maximum(law.ppf(q), 0))
