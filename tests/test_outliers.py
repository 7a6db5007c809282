import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal

import ewfast as ew

DYNAMICS = {"discount": 0.5, "data_weight": 0.7}
GAUSSIAN = ew.Model(ew.GaussianMean(1.0), **DYNAMICS, anchor=10.0)
PLANTED = [(40, "additive"), (110, "innovational"), (170, "level_shift"), (240, "temporary_change")]


def effect(kind, position, length):
    """An outlier of size 1, once the model is in steady state."""
    age, phi = np.arange(length) - position, GAUSSIAN.persistence
    shapes = {
        "additive": age == 0,
        "level_shift": 1.0,
        "temporary_change": 0.7 ** abs(age),
        "innovational": np.where(age == 0, 1, (phi - 0.5) * phi ** (abs(age) - 1.0)),
    }
    return (age >= 0) * shapes[kind]


def contaminated(seed, size=25):
    clean = GAUSSIAN.simulate(300, seed=seed)
    return clean, clean + size * sum(effect(kind, at, 300) for at, kind in PLANTED)


def listed(found):
    return list(zip(found.position.tolist(), found.kind.tolist(), strict=True))


def test_the_nile(real_data):
    flow = real_data("nile")[:, 0]
    found = ew.Model("gaussian_mean", discount=0.9, data_weight=0, anchor=flow.mean()).outliers(
        flow
    )
    assert listed(found) == [(1899 - 1871, "level_shift"), (1913 - 1871, "additive")]
    assert_allclose(found.size, [-242.23, -399.52], atol=0.005)
    assert_allclose(found.model.forecast(found.cleaned).mean, np.delete(flow[28:], 14).mean())


def test_each_kind_is_found_and_removed():
    clean, y = contaminated(1)
    found = GAUSSIAN.outliers(y, threshold=4)
    assert listed(found) == PLANTED and found.complete
    assert_allclose(found.size, 25, atol=3)
    assert abs(found.cleaned - (clean + 25)).max() < 3
    assert_allclose(found.model.anchor, 35, atol=1)
    refitted = ew.fit(found.cleaned, GAUSSIAN.family).model
    assert_allclose(found.model.persistence, refitted.persistence, atol=0.02)


def test_a_model_fitted_to_the_outliers_is_mended():
    y = contaminated(2, 12)[1]
    spoilt = ew.fit(y, "gaussian_mean").model
    found = spoilt.outliers(y, threshold=4)
    assert found.position.tolist() == [at for at, _ in PLANTED]
    assert spoilt.persistence > 0.95 and found.model.persistence < 0.9
    assert_allclose(found.model.family.constants["variance"], 1, atol=0.2)


@pytest.mark.parametrize("anchored", [True, False])
def test_sizes_and_t_values_are_those_of_the_joint_regression(rng, anchored):
    y = contaminated(3)[1]
    y[[0, 41, 42, 171, 200]] = np.nan
    options = {"weights": rng.uniform(0.5, 2, 300), "times": np.cumsum(rng.uniform(0.5, 1.5, 300))}
    settings = DYNAMICS | {"anchor": 0.0} if anchored else {"discount": 0.5}
    kinds = "additive", "level_shift", "temporary_change"
    found = ew.Model("gaussian_mean", **settings).outliers(y, kinds=kinds, refit=False, **options)

    def residuals(z):
        z = z + 0 * y
        return z - ew.reference.predict(z, "gaussian_mean", **settings, **options).state[:, 0]

    shapes = [effect(kind, at, 300) for at, kind in listed(found)] + [np.ones(300)] * anchored
    x = np.column_stack([residuals(shape) for shape in shapes])
    peer = sm.WLS(residuals(y), x, options["weights"], missing="drop").fit()
    assert len(found) >= 4
    assert_allclose(found.size, peer.params[: len(found)], rtol=1e-8)
    assert_allclose(found.t_value, peer.tvalues[: len(found)], rtol=1e-8)
    assert_array_equal(np.isnan(found.cleaned), np.isnan(y))


def test_series_are_independent_of_panel_threads_and_units():
    y = np.column_stack([contaminated(seed)[1] for seed in range(5)])
    y[:, 1], y[:, 3] = 7.0, np.nan
    found, alone = GAUSSIAN.outliers(y), GAUSSIAN.outliers(y[:, 4])
    assert found.count[1] == found.count[3] == 0
    assert_allclose(found.size[found.series == 4], alone.size)
    assert_array_equal(found.cleaned[:, [1, 3]], y[:, [1, 3]])
    ew.set_num_threads(1)
    assert_array_equal(GAUSSIAN.outliers(y.T, axis=1).cleaned.T, found.cleaned)
    for unit in 1e-8, 1e8:
        scaled = ew.Model("gaussian_mean", **DYNAMICS, anchor=10 * unit).outliers(y[:, 4] * unit)
        assert listed(scaled) == listed(alone)
        assert_allclose(scaled.size / unit, alone.size, rtol=1e-4)


def test_a_lone_sale_among_zeros_is_additive():
    y = np.diag([4.0] * 40)
    found = ew.Model("poisson", discount=0.85, data_weight=0.7, anchor=0.5).outliers(y, refit=False)
    assert listed(found) == [(position, "additive") for position in range(40)]


def test_a_spike_in_a_constant_series():
    for family, level in ("gaussian_mean", 3.0), ("poisson", 0.0):
        y = np.where(np.arange(60) == 17, 40.0, level)
        found = ew.Model(family, **DYNAMICS, anchor=y.mean()).outliers(y, refit=False)
        assert listed(found) == [(17, "additive")]
        assert_allclose(found.cleaned, level, atol=1e-9)


@pytest.mark.parametrize(
    ("family", "anchor"),
    [
        (ew.GaussianMean(1.0), 0.0),
        ("poisson", 20.0),
        ("poisson", 0.1),
        ("bernoulli", 0.2),
        ("gaussian_variance", 1.0),
    ],
)
def test_few_clean_series_raise_an_alarm(family, anchor):
    model = ew.Model(family, discount=0.9, data_weight=0.6, anchor=anchor)
    assert (model.outliers(model.simulate(200, 600, seed=5), refit=False).count > 0).mean() < 0.08


@pytest.mark.parametrize(
    "family", ["poisson", "binomial", "bernoulli", "pareto", "gaussian_variance"]
)
def test_a_forecast_starts_from_the_latest_level(rng, family):
    mean, n = np.where(np.arange(600) < 300, 0.8, 0.1), rng.integers(10, 40, 600)
    y = {
        "poisson": rng.poisson(n * mean),
        "binomial": rng.binomial(n, mean),
        "bernoulli": rng.binomial(1, mean),
        "pareto": np.exp(rng.exponential(mean)),
        "gaussian_variance": rng.normal(0, mean**0.5),
    }[family]
    options = {"exposure": n} if family in ("poisson", "binomial") else {}
    found = ew.Model(family, discount=0.9, data_weight=0, anchor=0.45).outliers(y, **options)
    shifts = found.kind == "level_shift"
    assert abs(found.position[shifts] - 300).min() < 10
    assert_allclose(found.model.anchor, 0.1, atol=0.04)
    overall = ew.Model(family, discount=1).filter(found.cleaned, **options).moments[-1]
    assert_allclose(overall, 0.1, atol=0.04)


def test_options_and_bad_input():
    y = contaminated(1)[1]
    assert set(GAUSSIAN.outliers(y, kinds="additive", refit=False).kind) == {"additive"}
    limited = GAUSSIAN.outliers(y, max_outliers=2, refit=False)
    assert len(limited) == 2 and not limited.complete
    assert len(GAUSSIAN.outliers(y[:0])) == len(GAUSSIAN.outliers(np.empty((5, 0)))) == 0
    for options, message in [
        ({"kinds": ["spike"]}, "each of kinds"),
        ({"threshold": -1}, "threshold must be"),
        ({"decay": 1}, "decay must be"),
        ({"max_outliers": 10**6}, "max_outliers must be at most"),
        ({"exposure": 2}, "takes no exposure"),
    ]:
        with pytest.raises(ValueError, match=message):
            GAUSSIAN.outliers(y, **options)
    with pytest.raises(ValueError, match="scalar statistic"):
        ew.Model("gamma", discount=0.9).outliers(y)
    with pytest.raises(ValueError, match="position 1"):
        GAUSSIAN.outliers([1, np.inf])


def test_a_weak_outlier_counts_only_beside_a_strong_one():
    y = np.tile([-1.0, 1.0], 50)
    y[30], static = 3.7, ew.Model("gaussian_mean", discount=0.9, data_weight=0, anchor=0)
    assert listed(static.outliers(y, threshold=3.17)) == [(30, "additive")]
    alone = static.outliers(y)
    assert len(alone) == 0 and alone.model is static
    assert_array_equal(alone.cleaned, y)
    y[70] = 9
    assert listed(static.outliers(y)) == [(30, "additive"), (70, "additive")]


@pytest.mark.parametrize("ragged", [False, True])
def test_refits_do_not_depend_on_the_other_series(rng, ragged):
    y, weights = GAUSSIAN.simulate(80, 30, seed=0), rng.uniform(0.5, 2, (80, 30))
    y += 5 * (rng.random(y.shape) < 0.02) + 3 * (np.arange(80)[:, None] > rng.integers(5, 160, 30))
    starts = rng.integers(0, 20, 30) * ragged
    if ragged:
        ids, t = np.nonzero(np.arange(80) >= starts[:, None])
        table = pd.DataFrame({"id": ids, "t": t, "y": y[t, ids], "w": weights[t, ids]})
        panel = ew.Panel.from_long(table, id="id", time="t", value="y", absent="missing")
        found = GAUSSIAN.outliers(panel, weights=table["w"])
    else:
        found = GAUSSIAN.outliers(y, weights=weights)
    assert 5 < (found.count > 0).sum() < 30
    for k, start in enumerate(starts):
        alone = GAUSSIAN.outliers(y[start:, k], weights=weights[start:, k])
        assert_allclose(found.size[found.series == k], alone.size, rtol=1e-5)
        assert_allclose(found.model.discount[k], alone.model.discount, rtol=1e-5)
