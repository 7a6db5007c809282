"""The oracle against worked values, pandas, SciPy, the objective itself and quadrature."""

from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, special, stats

from ewfast import reference

nan, inf = np.nan, np.inf
ESTIMATORS = [reference.filter, reference.predict, reference.smooth]
ANCHORED = {"discount": 0.8, "data_weight": 0.6, "anchor": 2.0}


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def counts(rng):
    y = rng.poisson(3.0, 30).astype(float)
    y[[0, 1, 7, 12, 13, 14, 28]] = nan
    return y


@pytest.fixture(params=["plain", "exposure", "weights", "times"])
def extra(request, rng):
    """At most one per-step option, as long as `counts`."""
    values = rng.uniform(0.5, 3.0, 30)
    if request.param == "plain":
        return {}
    return {request.param: values.cumsum() if request.param == "times" else values}


def means(estimator, y, discount=0.5, **options):
    return estimator(y, "gaussian_mean", discount=discount, **options).state[:, 0]


def cut(options, index):
    return {name: values[index] for name, values in options.items()}


@pytest.mark.parametrize(
    ("estimator", "expected"),
    [
        (reference.filter, [1.5, 1.75, 2.583333, 1.678571]),
        (reference.predict, [2, 1.75, 1.85, 2.371212]),
        (reference.smooth, [1.769231, 2.02, 2.1875, 1.678571]),
    ],
)
def test_worked_values(estimator, expected):
    assert_allclose(means(estimator, [1, nan, 4, 0], data_weight=0.5, anchor=2), expected, 1e-6)


def test_filter_is_pandas_ewm(counts):
    ewm = pd.Series(counts).ewm(alpha=0.2, adjust=True, ignore_na=False)
    state = reference.filter(counts, "gaussian", discount=0.8).state
    assert_allclose(state, np.c_[ewm.mean(), ewm.var(bias=True)], rtol=1e-12)


def test_covariance_mixes_raw_moments_with_the_anchor(rng):
    y = rng.normal(size=(12, 2))
    y[4, 1] = nan
    mean, covariance = np.array([1.0, -1.0]), np.array([[2.0, 0.5], [0.5, 1.0]])
    options = {"discount": 0.8, "data_weight": 0.6}
    anchor = np.r_[mean, covariance.ravel()]
    state = reference.smooth(y, "multivariate_gaussian", anchor=anchor, **options).state
    for i, j in np.ndindex(2, 2):
        second = covariance[i, j] + mean[i] * mean[j]
        product = y[:, i] * y[:, j] + 0 * y.sum(axis=1)
        raw = means(reference.smooth, product, anchor=second, **options)
        assert_allclose(state[:, 2 + 2 * i + j] + state[:, i] * state[:, j], raw, atol=1e-12)


@pytest.mark.parametrize("steps", [1, 3])
def test_predictor_is_the_filter_with_the_last_steps_missing(counts, extra, steps):
    """Further ahead it has that size, but returns to the anchor faster than the process does."""
    predicted = reference.predict(counts, "poisson", steps=steps, **ANCHORED, **extra)
    for t in range(len(counts)):
        hidden = np.where(np.arange(len(counts)) > t - steps, nan, counts)
        filtered = reference.filter(hidden, "poisson", **ANCHORED, **extra)
        assert_allclose(predicted.size[t], filtered.size[t])
        if steps == 1:
            assert_allclose(predicted.state[t], filtered.state[t])
        assert abs(predicted.state[t] - 2) <= abs(filtered.state[t] - 2) + 1e-12


def test_smoother_ends_at_the_filter(counts, extra):
    smoothed = reference.smooth(counts, "poisson", **ANCHORED, **extra)
    filtered = reference.filter(counts, "poisson", **ANCHORED, **extra)
    assert_allclose(smoothed.state[-1], filtered.state[-1])
    assert_allclose(smoothed.size[-1], filtered.size[-1])


def test_smoother_commutes_with_reversal(counts, extra):
    y = counts
    flipped = {name: -v[::-1] if name == "times" else v[::-1] for name, v in extra.items()}
    forward = reference.smooth(y, "poisson", **ANCHORED, **extra)
    backward = reference.smooth(y[::-1], "poisson", **ANCHORED, **flipped)
    assert_allclose(forward.state, backward.state[::-1])


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_padding_changes_nothing(estimator, counts, extra):
    inner = slice(4, 25)
    padded = np.full(30, nan)
    padded[inner] = counts[inner]
    whole = estimator(padded, "poisson", **ANCHORED, **extra)
    alone = estimator(counts[inner], "poisson", **ANCHORED, **cut(extra, inner))
    assert_allclose(whole.state[inner], alone.state)
    assert_allclose(whole.size[inner], alone.size)


@pytest.mark.parametrize("estimator", [reference.filter, reference.predict])
def test_no_look_ahead(estimator, counts, extra):
    whole = estimator(counts, "poisson", **ANCHORED, **extra)
    head = estimator(counts[:14], "poisson", **ANCHORED, **cut(extra, slice(14)))
    assert_allclose(whole.state[:14], head.state, rtol=1e-14)


@pytest.mark.parametrize(
    ("q", "low", "at"), [(0.001, 0.8322, 29), (0.1, 0.8649, 4), (1, 0.9213, 2)]
)
def test_kalman_gain_times_size(q, low, at):
    gains = [1.0]
    for _ in range(399):
        gains.append((gains[-1] + q) / (gains[-1] + q + 1))
    steady = (-q + np.sqrt(q * q + 4 * q)) / 2
    product = gains * reference.filter(np.zeros(400), "gaussian_mean", discount=1 - steady).size
    assert product.argmin() + 1 == at
    assert_allclose([product[0], product.min(), product[-1]], [1, low, 1], atol=5e-5)


def test_sizes_outside_the_observed_set():
    options = {"discount": 1.0, "data_weight": 0.5, "anchor": 2.0}
    y, exposure = [nan, nan, 6, nan, nan], [nan, 4, 3, nan, 5]
    estimate = reference.filter(y, "poisson", exposure=exposure, **options)
    assert_allclose(2 * estimate.size, [1, 4, 3 + 3, 3 + 6, 3 + 11])
    estimate = reference.smooth([nan, 1, nan, 1], "poisson", weights=[9, 2, 9, 5], **options)
    assert_allclose(2 * estimate.size, [7 + 11, 7 + 9, 7 + 9, 7 + 9])


@pytest.mark.parametrize(
    ("y", "options", "last"),
    [
        ([9, nan, 0], {}, 1.8),
        (np.ma.array([9, 7, 0], mask=[0, 1, 0]), {}, 1.8),
        ([9, 7, 0], {"weights": [1, 0, 1]}, 1.8),
        ([9, nan, 0], {"times": [0, 2, 3]}, 1),
        ([0, 10], {"times": [4, 4]}, 5),
        ([0, 3, 3], {}, 18 / 7),
        ([1e10, *[nan] * 2000, 1e-8], {}, 1e-8),
        ([9, 0, nan], {"times": [0, 1, 1e15]}, 3),
    ],
)
def test_gaps_and_times(y, options, last):
    assert_allclose(means(reference.filter, y, **options)[-1], last, rtol=1e-14)


@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        ([2, inf, 2, 2], {}, "position 1"),
        ([1, 2], {"discount": 1.5}, "discount"),
        ([1, 2], {"discount": nan}, "discount"),
        ([1, 2], {"data_weight": 0.5}, "anchor"),
        ([0, 9], {"times": [3, 0]}, "times"),
        ([1, 2], {"exposure": [1, 1], "weights": [1, 1]}, "weights"),
        ([1, 2], {"exposure": [1, nan]}, "exposure"),
        ([1, 2], {"exposure": [1, 0]}, "exposure"),
    ],
)
def test_bad_input_is_refused(y, options, message):
    with pytest.raises(ValueError, match=message):
        reference.filter(y, "poisson", **{"discount": 0.5, **options})


@pytest.mark.parametrize("discount, gap", [(0.5, 2400), (0.8, 3600)])
def test_long_gap(discount, gap):
    assert discount**gap == 0
    y = np.r_[1, np.full(gap, nan), 5]
    assert_array_equal(means(reference.filter, y, discount), np.r_[np.ones(gap + 1), 5])
    lead = 2 * np.arange(gap + 2) - (gap + 1)
    expected = 1 + 4 * special.expit(-lead * np.log(discount))
    assert_allclose(means(reference.smooth, y, discount), expected, rtol=1e-12)


def test_long_gap_drifts_to_the_anchor_only_if_it_has_size():
    y = np.r_[8, np.full(1200, nan)]
    options = {"discount": 0.5, "data_weight": 0.5, "anchor": 2}
    assert reference.filter(y, "poisson", **options).state[-1, 0] == 2
    closed = np.r_[1, np.zeros(1200)]
    assert_allclose(reference.filter(y, "poisson", exposure=closed, **options).state, 5)


@pytest.mark.parametrize("offset", [0, 1e8, 1e9])
def test_variance_does_not_cancel(offset, rng):
    state = reference.filter([offset, offset + 2], "gaussian", discount=0.5).state
    assert_allclose(state[-1, 1], 8 / 9, rtol=1e-14)
    y = offset + rng.normal(size=20)
    exact = [Fraction(value) for value in y]
    variance = sum(value**2 for value in exact) / 20 - (sum(exact) / 20) ** 2
    assert_allclose(
        reference.filter(y, "gaussian", discount=1).state[-1, 1], float(variance), 1e-13
    )


def test_hard_beta_solve():
    state = reference.filter([0.1, 0.2, 0.8, 0.9], "beta", discount=1).state[-1]
    assert reference.params("beta", state) == pytest.approx({"a": 0.8573083, "b": 0.8573083})


@pytest.mark.parametrize(
    ("family", "name"), [("beta", "a"), ("gamma", "shape"), ("von_mises", "concentration")]
)
def test_solves_take_their_limit_on_the_edge(family, name):
    state = reference.predict([0.25] * 5, family, discount=0.5).state
    assert np.isnan(reference.params(family, state[0])[name])
    assert reference.params(family, state[-1])[name] == inf


# For each family: h(y); the natural parameter from the usual ones; ψ(θ); a sampler; an anchor E[h].
OBJECTIVES = {
    "poisson": (
        lambda y: [y],
        lambda p: [np.log(p["rate"])],
        lambda z: np.exp(z[0]),
        lambda rng, n: rng.poisson(3 * n),
        [2.0],
    ),
    "binomial": (
        lambda y: [y],
        lambda p: [special.logit(p["p"])],
        lambda z: np.logaddexp(0, z[0]),
        lambda rng, n: rng.binomial(n, 0.3),
        [0.6],
    ),
    "gaussian": (
        lambda y: [y, y * y],
        lambda p: [p["mean"] / p["variance"], -0.5 / p["variance"]],
        lambda z: -(z[0] ** 2) / (4 * z[1]) - np.log(-2 * z[1]) / 2 if z[1] < 0 else inf,
        lambda rng, n: rng.normal(size=len(n)),
        [1.0, 3.0],
    ),
    "gamma": (
        lambda y: [np.log(y), y],
        lambda p: [p["shape"], -p["rate"]],
        lambda z: special.gammaln(z[0]) - z[0] * np.log(-z[1]) if z[0] > 0 > z[1] else inf,
        lambda rng, n: rng.gamma(2.0, size=len(n)),
        [0.2, 1.5],
    ),
    "beta": (
        lambda y: [np.log(y), np.log(1 - y)],
        lambda p: [p["a"], p["b"]],
        lambda z: special.betaln(*z) if min(z) > 0 else inf,
        lambda rng, n: rng.beta(2, 3, len(n)),
        [-1.0, -0.8],
    ),
    "von_mises": (
        lambda y: [np.cos(y), np.sin(y)],
        lambda p: p["concentration"] * np.array([np.cos(p["direction"]), np.sin(p["direction"])]),
        lambda z: np.log(special.i0(np.hypot(*z))),
        lambda rng, n: rng.vonmises(1, 2, len(n)),
        [0.3, -0.4],
    ),
}


@pytest.mark.parametrize(("estimator", "lag"), list(zip(ESTIMATORS, [0, 1, -inf], strict=True)))
@pytest.mark.parametrize("family", OBJECTIVES)
def test_estimate_maximises_the_objective(family, estimator, lag, rng):
    statistic, natural, psi, draw, a = OBJECTIVES[family]
    n, times = rng.integers(1, 6, 12), rng.exponential(size=12).cumsum()
    y = draw(rng, n).astype(float)
    y[0] = nan
    exposed = family in ("poisson", "binomial")
    h = np.transpose(statistic(y)) * (1 if exposed else n[:, None])
    anchor = [a[0], a[1] - a[0] ** 2] if family == "gaussian" else a
    sizes = {"exposure" if exposed else "weights": n}
    estimate = estimator(
        y, family, discount=0.8, data_weight=0.6, anchor=anchor, times=times, **sizes
    )

    for t in [1, 5, 11] if lag < 0 else [5, 8, 11]:
        seen = [j for j in range(12) if j <= t - lag and not np.isnan(y[j])]
        total, size, carried = 0.0, 0.0, n[seen[0]]
        for j in range(min(seen[0], t), max(seen[-1], t) + 1):
            decay = 0.8 ** abs(times[t] - times[j])
            if j in seen:
                total, size, carried = total + 0.6 * decay * h[j], size + 0.6 * decay * n[j], n[j]
            pull = 0.4 * decay * (n[j] if exposed else carried)
            total, size = total + pull * np.array(a), size + pull

        best = optimize.minimize(
            lambda z, total, size: size * psi(z) - z @ total,
            natural(reference.params(family, anchor)),
            args=(total, size),
            method="Nelder-Mead",
            options={"xatol": 1e-7, "fatol": 1e-12},
        )
        found = natural(reference.params(family, estimate.state[t]))
        assert_allclose(found, best.x, rtol=1e-5, atol=1e-5)
        assert_allclose(estimate.size[t], size)


# For each family: a law, the family's constant, and the law's state.
LAWS = {
    "bernoulli": (stats.bernoulli(0.3), None, [0.3]),
    "poisson": (stats.poisson(3), None, [3]),
    "negative_binomial": (stats.nbinom(2, 0.4), 2, [3]),
    "categorical": (stats.rv_discrete(values=([0, 1, 2], [0.2, 0.3, 0.5])), 3, [0.2, 0.3, 0.5]),
    "multinomial": (stats.multinomial(7, [0.2, 0.3, 0.5]), None, [0.2, 0.3, 0.5]),
    "gaussian_mean": (stats.norm(1, 2), 4, [1]),
    "gaussian_variance": (stats.norm(0, 2), None, [4]),
    "gaussian": (stats.norm(1, 2), None, [1, 4]),
    "multivariate_gaussian": (
        stats.multivariate_normal([1, 2], [[4, 1], [1, 3]]),
        None,
        [1, 2, 4, 1, 1, 3],
    ),
    "exponential": (stats.expon(scale=3), None, [3]),
    "gamma": (stats.gamma(3, scale=2), None, [special.digamma(3) + np.log(2), 6]),
    "lognormal": (stats.lognorm(2, scale=np.e), None, [1, 4]),
    "pareto": (stats.pareto(4, scale=2), 2, [1 / 4]),
    "beta": (stats.beta(0.4, 50), None, special.digamma([0.4, 50]) - special.digamma(50.4)),
    "dirichlet": (
        stats.dirichlet([1, 2, 3]),
        None,
        special.digamma([1, 2, 3]) - special.digamma(6),
    ),
    "von_mises": (stats.vonmises(2, np.pi / 2), None, [0, special.i1(2) / special.i0(2)]),
}


@pytest.mark.parametrize("family", LAWS)
def test_static_model_scores_its_weighted_log_density(family, rng):
    law, constant, anchor = LAWS[family]
    y, weights = law.rvs(size=6, random_state=rng), rng.uniform(0.5, 2, 6)
    density = law.logpmf if hasattr(law, "logpmf") else law.logpdf
    options = {"discount": 0.8, "data_weight": 0, "anchor": anchor, "constant": constant}
    per_step = reference.score(y, family, weights=weights, **options)
    assert_allclose(per_step, weights * [density(row) for row in y], rtol=1e-9)


@pytest.mark.parametrize("family", LAWS)
def test_state_of_a_large_sample_is_that_of_its_law(family, rng):
    law, constant, expected = LAWS[family]
    y = law.rvs(size=600, random_state=rng)
    state = reference.filter(y, family, discount=1, constant=constant).state[-1]
    assert_allclose(state, expected, rtol=0.2, atol=0.1)


@pytest.mark.parametrize(
    ("family", "anchor", "log_pmf"),
    [
        ("poisson", 2, lambda y, n, mu: stats.poisson.logpmf(y, n * mu)),
        ("binomial", 0.4, stats.binom.logpmf),
        ("negative_binomial", 2, lambda y, n, mu: stats.nbinom.logpmf(y, 3 * n, 3 / (3 + mu))),
    ],
)
def test_score_with_exposure(family, anchor, log_pmf, rng):
    n = rng.integers(1, 9, 10)
    y = np.where(np.arange(10) == 3, nan, rng.binomial(n, 0.5))
    options = {**ANCHORED, "anchor": anchor, "exposure": n, "constant": 3}
    mu = reference.predict(y, family, **options).state[:, 0]
    assert_allclose(reference.score(y, family, **options), log_pmf(y, n, mu))


@pytest.mark.parametrize(
    ("family", "y", "expected"),
    [
        ("poisson", [0, nan, 0, 2], [0, -inf]),
        ("bernoulli", [1, 1, 1, 0], [0, -inf]),
        ("gaussian", [3, 3, 4], [inf, -inf]),
        ("gamma", [3, 3, 4], [inf, -inf]),
        ("exponential", [0, 0, 4], [inf, -inf]),
        ("multivariate_gaussian", [[0, 0], [1, 1], [2, 2], [0, 1]], [inf, -inf]),
    ],
)
def test_score_on_the_edge(family, y, expected):
    """It does not count at the start, but it does where a pause has led back to the edge."""
    assert np.isnan(reference.score(y, family, discount=0.9)).all()
    times = np.r_[np.arange(len(y)), 1e6 + np.arange(len(y))]
    again = reference.score(y + y, family, discount=0.9, times=times)
    assert_array_equal(again[-2:], expected)


def test_integrated_shares_are_dirichlet_multinomial(rng):
    y, labels = rng.multinomial(6, [0.2, 0.3, 0.5], 5), rng.integers(0, 3, 5)
    options = {**ANCHORED, "anchor": [0.3, 0.3, 0.4]}
    state, size = reference.predict(y, "multinomial", **options)
    assert_allclose(
        reference.score(y, "multinomial", integrated=True, **options),
        stats.dirichlet_multinomial.logpmf(y, np.maximum(state * size[:, None], 1 / 3), 6),
    )
    # One draw from a Dirichlet mixture has the mixture's mean as its probabilities.
    state, size = reference.predict(labels, "categorical", constant=3, **options)
    totals = np.maximum(state * size[:, None], 1 / 3)
    assert_allclose(
        reference.score(labels, "categorical", integrated=True, constant=3, **options),
        np.log(totals[np.arange(5), labels] / totals.sum(axis=1)),
    )
