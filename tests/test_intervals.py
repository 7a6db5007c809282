"""Intervals for a fit's parameters, and the test against no dynamics."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose as close
from numpy.testing import assert_array_equal as equal
from scipy import optimize, stats

import ewfast as ew

COUNTS = ew.Model("poisson", discount=0.7, data_weight=0.7, anchor=3.0)
PERSISTENT = ew.Model("poisson", discount=0.93, data_weight=0.95, anchor=3.0)
NAMES = "discount", "data_weight", "anchor", "persistence", "halflife"


def coverage(intervals, model, name):
    lower, upper = intervals[name]
    return np.mean((lower <= getattr(model, name)) & (getattr(model, name) <= upper))


def same(first, second, series=slice(None)):
    assert first.keys() == second.keys()
    for name in first:
        equal(np.array(first[name]), np.array(second[name])[:, series])


def test_they_cover_where_wald_intervals_do_not():
    fit = ew.fit(PERSISTENT.simulate(250, 200, seed=0), "poisson")
    intervals = fit.interval(95)
    assert min(coverage(intervals, PERSISTENT, name) for name in NAMES) >= 0.9
    assert np.mean(abs(fit.model.anchor - 3) < 1.96 * fit.stderr["anchor"]) < 0.5
    for name in NAMES:
        (lower, upper), estimate = intervals[name], getattr(fit.model, name)
        assert ((lower >= 0) & (lower <= estimate) & (estimate <= upper)).all()
        assert name in ("anchor", "halflife") or upper.max() <= 1


def test_a_long_series_gets_the_wald_interval():
    fit = ew.fit(COUNTS.simulate(20_000, seed=1), "poisson")
    for level in 80, 99:
        intervals, z = fit.interval(level), stats.norm.ppf(0.5 + level / 200)
        for name, error in fit.stderr.items():
            ends = (np.array(intervals[name]) - getattr(fit.model, name)) / error
            close(ends, [-z, z], atol=0.12 * z)


def test_the_ends_are_those_of_the_restricted_likelihood():
    """A Gaussian's is known exactly: the predictions are linear in the anchor."""
    y = ew.Model(ew.GaussianMean(1), discount=0.8, data_weight=0.8, anchor=5).simulate(300, seed=2)
    fit = ew.fit(y, "gaussian_mean", discount=0.8)

    def restricted(weight):
        at_0, at_1 = (
            ew.Model(ew.GaussianMean(1), discount=0.8, data_weight=weight, anchor=a).predict(y).mean
            for a in (0, 1)
        )
        shares = at_1 - at_0
        squares = np.linalg.lstsq(shares[:, None], y - at_0)[1][0]
        return -squares / (2 * fit.model.family.constants["variance"]) - np.log(shares @ shares) / 2

    top = optimize.minimize_scalar(lambda w: -restricted(w), bounds=(0, 1))
    floor = -top.fun - stats.t.ppf(0.975, 297) ** 2 / 2
    ends = [optimize.brentq(lambda w: restricted(w) - floor, top.x, end) for end in (0, 1)]
    intervals = fit.interval(95)
    close(intervals["data_weight"], ends, atol=0.005)
    variance = fit.model.family.constants["variance"]
    close(intervals["variance"], 300 * variance / stats.chi2.ppf([0.975, 0.025], 300), rtol=0.04)
    assert intervals["discount"] == (0.8, 0.8)


def test_they_allow_for_overdispersion():
    """Counts that come in fives have five times the variance, and no more information."""
    y = COUNTS.simulate(400, 4, seed=3)
    plain, coarse = (ew.fit(k * y, "poisson").interval() for k in (1, 5))
    close(coarse["data_weight"], plain["data_weight"], atol=1e-3)
    close(coarse["anchor"], 5 * np.array(plain["anchor"]), rtol=1e-3)


def test_a_series_gets_the_same_alone_ragged_and_at_any_thread_count():
    rng, y = np.random.default_rng(0), COUNTS.simulate(120, 20, seed=4)
    y[rng.random(y.shape) < 0.1] = np.nan
    y[50:, 1], exposure = np.nan, rng.uniform(0.5, 2, y.shape)
    results = []
    for count in 1, 3:
        ew.set_num_threads(count)
        fit = ew.fit(y, "poisson", exposure=exposure)
        results.append(fit.interval() | {"p": [fit.test_dynamics()]})
    same(*results)
    for i in 0, 1:
        alone = ew.fit(y[:, i], "poisson", exposure=exposure[:, i])
        same(alone.interval() | {"p": [alone.test_dynamics()]}, results[0], i)

    steps, series = np.nonzero(y == y)
    rows = {"id": series, "t": steps, "y": y[steps, series]}
    keys = {"id": "id", "time": "t", "value": "y", "absent": "missing"}
    ragged = ew.fit(ew.Panel.from_long(pd.DataFrame(rows), **keys), "poisson")
    dense = ew.fit(y, "poisson")
    close(ragged.interval()["data_weight"][0].sort_index(), dense.interval()["data_weight"][0])
    equal(ragged.test_dynamics().sort_index(), dense.test_dynamics())


@pytest.mark.parametrize("pool", ["dynamics", "all"])
def test_pooled_intervals_are_shared_and_hold_despite_bias(pool):
    model = ew.Model("poisson", discount=0.7, data_weight=0.85, anchor=5.0)
    fit = ew.fit(model.simulate(60, 200, seed=1), "poisson", pool=pool)
    intervals = fit.interval(99)
    assert all(coverage(intervals, model, name) >= 0.9 for name in NAMES)
    assert np.shape(intervals["persistence"]) == (2,)
    assert np.shape(intervals["anchor"]) == ((2,) if pool == "all" else (2, 200))
    assert np.diff(intervals["discount"]) < 0.2
    if pool == "dynamics":  # each series' own mean holds its future
        assert fit.model.data_weight + 3 * fit.stderr["data_weight"] < 0.85


def test_a_pooled_anchor_at_fixed_dynamics():
    y = COUNTS.simulate(200, 6, seed=0)
    fit = ew.fit(y, "poisson", pool="all", discount=0.7, data_weight=0.7)
    close(np.diff(fit.interval()["anchor"]), 2 * 1.96 * fit.stderr["anchor"], rtol=0.1)


def test_fixed_parameters_and_series_that_say_nothing():
    y = np.c_[COUNTS.simulate(200, seed=0), np.full(200, 2), np.full(200, np.nan)]
    fit = ew.fit(y, "poisson")
    for name, high in zip(NAMES, [1, 1, np.inf, 1, np.inf], strict=True):
        equal(np.array(fit.interval()[name])[:, 1:], [[0, 0], [high, high]])
    assert np.isnan(fit.test_dynamics()[1:]).all()

    unanchored = ew.fit(y[:, 0], "poisson", data_weight=1).interval()
    assert "anchor" not in unanchored and unanchored["persistence"] == (1, 1)
    assert 0.5 < unanchored["discount"][0] < unanchored["discount"][1] < 1
    assert ew.fit(y[:, 0], "poisson", anchor=3).interval()["anchor"] == (3, 3)
    static = ew.fit(y[:, 0], "poisson", data_weight=0).interval()["anchor"]
    close(static, stats.t.interval(0.95, 199, y[:, 0].mean(), stats.sem(y[:, 0])), rtol=0.01)


def test_r_has_no_upper_end_without_overdispersion():
    rng = np.random.default_rng(0)
    y = np.c_[rng.negative_binomial(2, 0.4, 500), rng.binomial(6, 0.5, 500)]
    lower, upper = ew.fit(y, "negative_binomial", data_weight=0).interval()["r"]

    def loglik(r):
        return stats.nbinom.logpmf(y[:, 0], r, r / (r + y[:, 0].mean())).sum()

    top = -optimize.minimize_scalar(lambda r: -loglik(r), bounds=(1, 5)).fun
    close([top - loglik(lower[0]), top - loglik(upper[0])], 1.93, atol=0.03)
    assert 10 < lower[1] < upper[1] == np.inf


def test_a_fit_without_its_data_is_given_them(tmp_path):
    y = pd.DataFrame(COUNTS.simulate(100, 3, seed=5), columns=list("abc"))
    fit = ew.fit(y, "poisson")
    ew.save(fit, tmp_path / "fit")
    loaded = ew.load(tmp_path / "fit")
    for verb in loaded.interval, loaded.test_dynamics:
        with pytest.raises(ValueError, match="give the fitted data as y"):
            verb()
        with pytest.raises(ValueError, match=r"'b'.* not the one that was fitted"):
            verb(y=y.assign(b=y["b"] + 1))
    some = loaded.interval(95, y[["c", "a"]])
    assert list(some["anchor"][0].index) == ["c", "a"]
    same(some, fit.interval(95), [2, 0])
    equal(loaded.test_dynamics(y[["c"]]), fit.test_dynamics()["c"])
    assert "interval(95, y)" in str(loaded.summary())
    with pytest.raises(ValueError, match="all its series"):
        ew.fit(y, "poisson", pool="all").interval(95, y[["a"]])


def test_bad_requests_are_refused():
    y = COUNTS.simulate(100, seed=0)
    fit = ew.fit(y, "poisson")
    with pytest.raises(ValueError, match="percentage"):
        fit.interval(0.95)
    with pytest.raises(TypeError, match="exposure goes with y"):
        fit.interval(exposure=2)
    with pytest.raises(ValueError, match="n_permutations"):
        fit.test_dynamics(n_permutations=0)
    y[:10] = 0  # in place, so the fit's own data change
    with pytest.raises(ValueError, match="has changed"):
        fit.interval()
    with pytest.raises(ValueError, match="interval is for a family"):
        ew.fit(y, "ets", model="ANN").interval()


def test_the_summary_has_intervals_for_the_rows_that_it_prints():
    y = COUNTS.simulate(1000, 300, seed=0)
    y[:, 2] += np.arange(1000) // 50
    table = ew.fit(y, "poisson").summary()
    equal(np.flatnonzero(table["anchor_95"] != ""), np.r_[:10, 290:300])
    lower, upper = ew.fit(y[:, -1], "poisson").interval(95)["persistence"]
    assert f"[{lower:.4g}, {upper:.4g}]" in str(table).splitlines()[-3]
    assert table.footer.startswith("Series 2 is short for its persistence")
    assert not ew.fit(y[:, 0], "poisson").summary().footer


def test_the_test_has_its_size_under_heavy_tails_and_exposure():
    rng = np.random.default_rng(0)
    exposure = np.exp(np.sin(np.arange(100) / 8) * 2)[:, None]
    fits = (
        ew.fit(rng.standard_t(5, (100, 1000)), "gaussian_variance"),
        ew.fit(
            rng.poisson(exposure * rng.exponential(size=(100, 1000))), "poisson", exposure=exposure
        ),
    )
    for fit in fits:
        p = fit.test_dynamics(n_permutations=99)
        assert 0.03 <= np.mean(p <= 0.05) <= 0.07 and 0.45 < np.mean(p <= 0.5) < 0.55


def test_the_test_has_power_and_follows_its_seed():
    fit = ew.fit(COUNTS.simulate(250, 50, seed=0), "poisson")
    p = fit.test_dynamics()
    assert np.mean(p <= 0.05) >= 0.9 and p.min() == 0.001
    assert (p != fit.test_dynamics(seed=1)).any()
