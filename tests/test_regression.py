import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, special, stats

import ewfast as ew

from .objective import LAGS, run, weights_at, with_gaps

BETA, ANCHOR = np.array([0.6, 0.5, -0.4]), np.array([0.3, 0.1, -0.2])
MEANS = {"gaussian": lambda eta: eta, "poisson": np.exp, "binomial": special.expit}
FAMILIES = list(MEANS)


def design(rng, *shape):
    return np.concatenate([np.ones((*shape, 1)), rng.normal(size=(*shape, 2))], axis=-1)


def draw(rng, family, x):
    """A response, and the options that go with it."""
    mean, n = MEANS[family](x @ BETA), rng.integers(4, 9, x.shape[:-1]).astype(float)
    if family == "gaussian":
        return rng.normal(mean), {"weights": n}
    y = rng.poisson(n * mean) if family == "poisson" else rng.binomial(n.astype(int), mean)
    return y.astype(float), {"exposure": n}


def glm(family, y, x, weights, anchor_weights=0):
    """statsmodels' fit to responses per unit of size and, stacked below, the anchor's means."""
    w = np.append(weights, anchor_weights + 0 * weights)
    y, x = np.append(y, MEANS[family](x[:, :3] @ ANCHOR)), np.vstack([x, x])
    law = getattr(sm.families, family.title())()
    model = sm.GLM(y[w > 0], x[w > 0], law, var_weights=w[w > 0] / w.max())
    return model.fit(tol=1e-12, tol_criterion="params").params


@pytest.mark.parametrize("method", LAGS)
@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("anchored", [False, True])
@pytest.mark.filterwarnings("ignore:Perfect separation")
def test_equals_statsmodels(rng, family, method, anchored):
    x = design(rng, 600)
    y, options = draw(rng, family, x)
    y, size = with_gaps(rng, y), options.get("exposure", 1)
    settings = {"discount": 0.88}
    if anchored:
        settings["data_weight"] = 0.7
        options["times"] = np.cumsum(rng.choice([0, 0.5, 1, 3], len(y)))
    model = ew.Regression(family, **settings, anchor=ANCHOR if anchored else None)
    fit = run(model, method, y, x, **options)
    early = [0, 1, 2] if method == "smooth" else []
    for t in [*early, 20, 255, 256, 257, *np.flatnonzero(np.isnan(y))[-4:]]:
        expected = glm(family, y / size, x, *weights_at(t, method, y, **settings, **options))
        assert_allclose(fit.params["coef"][t], expected, atol=1e-8, rtol=0)
        assert_allclose(fit.mean[t], MEANS[family](x[t] @ expected), rtol=1e-7)
    if method != "smooth":
        assert_array_equal(fit.coef[1], ANCHOR if anchored else [np.nan] * 3)


def test_the_smoother_s_anchor_starts_at_its_own_step():
    y, n = np.array([np.nan, np.nan, 4, 6]), np.array([5, 0, 1, 1])
    shared = {"discount": 0.8, "data_weight": 0.6}
    found = ew.Regression("poisson", **shared, anchor=[0]).smooth(y, np.ones(4), exposure=n)
    expected = ew.reference.smooth(y, "poisson", **shared, anchor=1, exposure=n)
    assert_allclose(found.mean, expected.state[:, 0])


@pytest.mark.parametrize("method", LAGS)
@pytest.mark.parametrize("family", ["gaussian_mean", "poisson", "bernoulli"])
def test_an_intercept_alone_is_the_closed_form(rng, family, method):
    y = with_gaps(rng, 1.0 * (rng.random((700, 3)) < 0.3))
    y[2:4], y[100:190, 0], y[300:600, 1] = [[0], [1]], 0, np.nan
    discount = [0.7, 0.5, 1.0]
    expected = run(ew.Model(family, discount=discount), method, y).mean
    found = run(ew.Regression(family, discount=discount), method, y, np.ones(700)).mean
    assert_allclose(found[7:], expected[7:], rtol=1e-8, atol=1e-40)


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_seat_belt_law(real_data, family):
    _, drivers, _, _, kms, petrol, _, law = real_data("seatbelts").T
    x, model = (
        np.column_stack([np.ones(192), np.log(petrol), law]),
        ew.Regression(family, discount=0.98),
    )
    fit, without = model.filter(drivers, x), model.filter(drivers, x[:, :2])
    assert np.isfinite(fit.mean).all() and np.isnan(fit.coef[:169, 2]).all()
    assert_allclose(fit.coef[:169, :2], without.coef[:169], rtol=1e-7)
    assert np.flatnonzero(np.isnan(model.predict(drivers, x).mean)).tolist() == [0, 1, 169]
    if family == "poisson":
        weights, coef = (
            kms * 0.98 ** np.arange(192)[::-1],
            model.filter(drivers, x, exposure=kms).coef,
        )
        assert_allclose(coef[-1], glm("poisson", drivers / kms, x, weights), atol=1e-8)


@pytest.mark.parametrize("anchored", [False, True])
@pytest.mark.parametrize("place", [0, 2, 3])
@pytest.mark.parametrize("family", FAMILIES)
def test_a_redundant_covariate_spoils_only_its_own_dependence(rng, family, place, anchored):
    x = design(rng, 120, 3)
    y, options = draw(rng, family, x)
    y = with_gaps(rng, y)
    extra = np.stack([0 * x[:, 0, 0], 7 * x[:, 1, 0], 0.3 - 1.7 * x[:, 2, 1]], axis=1)
    involved = np.array([[0, 0, 0], [1, 0, 0], [1, 1, 0]], bool)  # with each series' extra one
    wider = np.insert(x, place, extra, axis=-1)
    small, large = (
        ew.Regression(
            family, discount=0.95, **({"data_weight": 0.8, "anchor": a} if anchored else {})
        )
        for a in (ANCHOR, np.insert(ANCHOR, place, 0))
    )
    for method in LAGS:
        expected, found = (
            run(*pair[:1], method, y, pair[1], **options) for pair in [(small, x), (large, wider)]
        )
        assert_allclose(found.mean[20:], expected.mean[20:], rtol=1e-7, atol=1e-9)
        coef = np.insert(np.where(involved, np.nan, expected.coef), place, np.nan, axis=-1)
        assert_allclose(found.coef[20:], coef[20:], atol=1e-7)
    totals = (model.score(y, each, **options).total for model, each in [(small, x), (large, wider)])
    assert_allclose(*totals, rtol=1e-5)


@pytest.mark.parametrize("family", FAMILIES)
def test_nan_exactly_where_the_rows_do_not_span(rng, family):
    x = rng.choice([0, 0, 0, 1, 1, -2], (9, 40, 5)) * np.array([1, 1e-6, 0.1, 3e7, 1])
    x[:, ::2, 0] = 1
    options = {"exposure": 5} if family == "binomial" else {}
    fit = ew.Regression(family, discount=0.9).predict(rng.uniform(1, 4, (9, 40)), x, **options)
    x = x / np.array([1, 1e-6, 0.1, 3e7, 1])
    for t, series in np.ndindex(8, 40):
        seen, asked = x[: t + 1, series], np.vstack([np.eye(5), x[t + 1, series]])
        spanned = abs(asked - asked @ np.linalg.pinv(seen, 1e-9) @ seen).max(axis=1) < 1e-9
        found = np.append(fit.coef[t + 1, series], fit.mean[t + 1, series])
        assert_array_equal(np.isfinite(found), spanned, str((t, series)))


def test_separated_rows_get_their_limit_and_the_rest_their_fit(rng):
    x = design(rng, 120)
    y = 1.0 * (x[:, 1] > 0.2)
    y[80:] = rng.random(40) < 0.5
    fit = ew.Regression("bernoulli", discount=0.97).filter(y, x)
    assert np.isnan(fit.coef[:80]).all() and abs(fit.coef[100:]).max() < 10
    assert_array_equal(fit.mean[:80], y[:80])

    x[:, 2] = np.arange(120) % 2  # one group has no count until step 81
    unseen = (x[:, 2] == 1) & (np.arange(120) < 81)
    counts, model = (1.0 + rng.poisson(2, 120)) * ~unseen, ew.Regression("poisson", discount=0.97)
    for method in model.filter, model.predict:
        fit, rest = method(counts, x), method(np.where(unseen, np.nan, counts), x[:, :2])
        assert np.isnan(fit.coef[:81, 2]).all() and np.isfinite(fit.coef[82:]).all()
        assert_allclose(fit.coef[8:81, :2], rest.coef[8:81], atol=1e-7)
        assert_allclose(fit.mean[8:81], np.where(unseen, 0, rest.mean)[8:81], rtol=1e-7)
    scored = np.isfinite(model.score(counts, x).per_step)
    assert_array_equal(scored[8:], ~np.isinf(fit.natural[8:]))


@pytest.mark.parametrize("family", ["bernoulli", "poisson"])
def test_limits_are_where_a_linear_program_finds_them(rng, family):
    x = design(rng, 12, 16)
    x[:, ::2] = x[:, ::2].round()  # ties make the separation partial
    y = 1.0 * (rng.random((12, 16)) < 0.35)
    fit = ew.Regression(family, discount=0.9).filter(y, x)
    for t, series in np.ndindex(y.shape):
        rows, ones = x[: t + 1, series], y[: t + 1, series] > 0
        # The directions in which no row's likelihood falls.
        rising = np.vstack([rows[ones], -rows[ones if family == "poisson" else []], -rows[~ones]])

        def moves(v, rising=rising):
            best = optimize.linprog(-v, -rising, np.zeros(len(rising)), bounds=(-1, 1))
            return best.fun < -1e-9

        fixed = [not (moves(v) or moves(-v)) for v in np.eye(3)]
        assert_array_equal(np.isfinite(fit.coef[t, series]), fixed, str((t, series)))
        assert np.isinf(fit.natural[t, series]) == moves(rows[-1] if ones[-1] else -rows[-1])
    assert np.isfinite(fit.mean).all()


@pytest.mark.parametrize("place", [1, 2])
@pytest.mark.parametrize("recent", [0, 1])
@pytest.mark.parametrize("family", FAMILIES)
def test_a_faded_dummy_keeps_its_coefficient(rng, family, recent, place):
    x, old = design(rng, 2000), (np.arange(2000) >= 30) & (np.arange(2000) < 34)
    x[:, place] = np.where(old, 1 - recent, recent)
    y, options = draw(rng, family, x)
    y[old], n = [2, 1, 3, 1], options.get("exposure", np.ones(2000))
    model, weights = ew.Regression(family, discount=0.8), options.get("weights", np.ones(2000))
    backward = {name: value[::-1] for name, value in options.items()}
    for t, coef in [
        (400, model.filter(y, x, **options).coef[400]),
        (1999, model.filter(y, x, **options).coef[-1]),
        (1000, model.smooth(y, x, **options).coef[1000]),
        (1000, model.smooth(y[::-1], x[::-1], **backward).coef[999]),
    ]:
        # However faint the old rows are, the gradient over them alone is 0.
        errors = weights * (y - n * MEANS[family](x @ coef))
        assert_allclose(errors[old] @ 0.8 ** np.arange(3, -1, -1), 0, atol=1e-7, err_msg=str(t))


@pytest.mark.parametrize("family", FAMILIES)
def test_means_outlast_a_dummy_that_fades_into_the_intercept(rng, family):
    x = design(rng, 500)
    y, options = draw(rng, family, x)
    x = np.column_stack([x, np.arange(500) >= 20])
    model = ew.Regression(family, discount=0.8)
    expected, found = model.filter(y, x, **options), model.filter(y, x[:, [1, 0, 3, 2]], **options)
    assert np.isnan(found.coef[200:, 1:3]).all()
    assert_allclose(found.mean[30:], expected.mean[30:], rtol=1e-6, equal_nan=False)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_long_gap_loses_nothing(rng, family):
    x = design(rng, 12_060)
    y, options = draw(rng, family, x)
    y[30:-30], y[-30] = np.nan, 2
    model = ew.Regression(family, discount=0.97)
    coef, mean = (getattr(model.filter(y, x, **options), name) for name in ("coef", "mean"))
    assert_allclose(coef[-31], coef[29], rtol=1e-9)
    assert_allclose(mean[-30] * options.get("exposure", np.ones(30))[-30], 2, rtol=1e-8)
    smooth = model.smooth(y, x, **options).coef
    assert_allclose(smooth[4000], coef[29], rtol=1e-8)
    assert_allclose(smooth[8000], smooth[-30], rtol=1e-8)


@pytest.mark.parametrize("family", FAMILIES)
def test_units_and_offsets_change_nothing(rng, family):
    x = design(rng, 200)
    y, options = draw(rng, family, x)
    model = ew.Regression(family, discount=0.95)
    expected = model.filter(y, x, **options).mean[20:]
    for changed in x * [1e-30, 1e9, 1e30], x + np.array([0, 1e5, 0]):
        assert_allclose(model.filter(y, changed, **options).mean[20:], expected, atol=1e-7)


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_series_are_independent_of_panel_threads_and_future(rng, family):
    x = design(rng, 300, 3, 7)
    y = with_gaps(rng, draw(rng, family, x)[0])
    discount = rng.uniform(0.8, 1, (3, 7))
    model = ew.Regression(family, discount=discount)
    panel = model.filter(y, x).coef
    alone = ew.Regression(family, discount=discount[2, 4]).filter(y[:, 2, 4], x[:, 2, 4]).coef
    assert_array_equal(panel[:, 2, 4], alone)
    assert_array_equal(model.filter(y[:170], x[:170]).coef, panel[:170])
    shared = model.filter(y, x[:, 2, 4]).coef
    assert_array_equal(shared[:, 2, 4], alone)
    ew.set_num_threads(1)
    moved = model.filter(np.moveaxis(y, 0, 2), np.moveaxis(x, 0, 2), axis=-1).coef
    assert_array_equal(np.moveaxis(moved, 2, 0), panel)


@pytest.mark.parametrize("family", FAMILIES)
def test_score_is_the_predictive_density(rng, family):
    x = design(rng, 150)
    y, options = draw(rng, family, x)
    y, n = with_gaps(rng, y), options.get("exposure")
    model = ew.Regression(family, discount=0.95)
    mean, score = model.predict(y, x, **options).mean, model.score(y, x, start=20, **options)
    if family == "gaussian":
        variance = ew.reference.predict(y - mean, "gaussian_variance", discount=0.95, **options)
        expected = options["weights"] * stats.norm.logpdf(y, mean, variance.state[:, 0] ** 0.5)
        known = ew.Regression(ew.GaussianMean(4), discount=0.95).score(y, x, **options)
        assert_allclose(known.per_step, options["weights"] * stats.norm.logpdf(y, mean, 2))
    elif family == "poisson":
        expected = stats.poisson.logpmf(y, n * mean)
    else:
        expected = stats.binom.logpmf(y, n, mean)
    expected[:20] = np.nan
    assert_allclose(score.per_step, expected)
    assert_allclose(score.total, np.nansum(expected))
    assert score.n_scored == np.isfinite(y[20:]).sum()


def test_the_score_chooses_a_discount(rng):
    x = design(rng, 800)
    y = rng.poisson(np.exp(1 + np.sin(np.arange(800) / 50) * 0.5 * x[:, 1]))
    panel = np.repeat(y[:, None], 3, axis=1)
    score = ew.Regression("poisson", discount=[0.6, 0.93, 0.999]).score(panel, x, start=50)
    assert score.total.argmax() == 1


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_bad_input(rng, family):
    x, y = design(rng, 20), np.ones((20, 2))
    model = ew.Regression(family, discount=0.9)
    anchored = ew.Regression(family, discount=0.9, data_weight=0.5, anchor=ANCHOR)
    with pytest.raises(ValueError, match=r"x has shape \(19, 3\)"):
        model.filter(y, x[1:])
    with pytest.raises(ValueError, match="anchor has 3 coefficients, but x has 2"):
        anchored.filter(y, x[:, :2])
    with pytest.raises(ValueError, match="1 to 100 covariates"):
        model.filter(y, np.ones((20, 101)))
    with pytest.raises(ValueError, match="y is inf at series 1, position 4"):
        model.filter(np.where(np.arange(40).reshape(20, 2) == 9, np.inf, y), x)
    x[5, 1], y[5, 0] = np.nan, np.nan
    with pytest.raises(ValueError, match="covariate 1 is nan at series 1, position 5"):
        model.filter(y, x)
    y[5] = np.nan
    assert np.isfinite(model.filter(y, x).coef[5]).all()
    with pytest.raises(ValueError, match="position 5; fill it in: an anchor needs x"):
        anchored.filter(y, x)
    assert np.isfinite(anchored.filter(y[:6], x[:6]).coef[5]).all()
    x[5, 1] = -np.inf
    with pytest.raises(ValueError, match="is -inf at series 0, position 5"):
        model.filter(y, x)
    assert model.filter(y[:0], x[:0]).coef.shape == (0, 2, 3)


def test_bad_settings():
    with pytest.raises(ValueError, match="family must be one of"):
        ew.Regression("gamma", discount=0.9)
    with pytest.raises(ValueError, match="needs an anchor"):
        ew.Regression("poisson", discount=0.9, data_weight=0.5)
    with pytest.raises(ValueError, match="needs its number of trials"):
        ew.Regression("binomial", discount=0.9).filter([1], [1])
    with pytest.raises(ValueError, match="needs the family's variance"):
        ew.Regression("gaussian_mean", discount=0.9).score([1], [1])
    with pytest.raises(ValueError, match="use a shorter halflife"):
        ew.Regression("poisson", discount=1).filter(np.ones(500_000), np.ones(500_000))


@pytest.mark.parametrize("steps", [2, 64, 65, 500])
def test_far_anchored_predictions_are_least_squares(rng, steps):
    x, y, anchor = rng.normal(size=(300, 3)), rng.normal(size=300), np.array([1.0, -2, 3])
    model = ew.Regression("gaussian", discount=0.97, data_weight=0.7, anchor=anchor)
    found = model.predict(y, x, steps)
    assert_allclose(found.coef[:steps] - anchor, 0)
    assert_allclose(found.mean, (found.coef * x).sum(axis=1))
    for t in range(steps + 5, 300, 37):
        age = t - np.arange(300)
        seen, spanned = 0.7 * 0.97**age * (age >= steps), 0.3 * 0.97**age * (age >= 0)
        pulled = x.T @ (seen * y + spanned * (x @ anchor))
        assert_allclose(found.coef[t], np.linalg.solve(x.T * (seen + spanned) @ x, pulled))


def test_the_steps_up_to_the_first_error_are_not_scored():
    score = ew.Regression("gaussian", discount=0.9).score([0, 0, 0, 1, 0], np.ones(5))
    assert np.isnan(score.per_step[:4]).all()
    mean, variance = (1 / (0.9 ** np.arange(count)).sum() for count in (4, 3))
    expected = -0.5 * (np.log(2 * np.pi * variance) + mean**2 / variance)
    np.testing.assert_allclose([score.total, score.n_scored], [expected, 1])
