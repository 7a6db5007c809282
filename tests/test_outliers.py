import _thread
import time

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal

import ewfast as ew
from ewfast_kernels.outliers import filters, search
from ewfast_kernels.stages.rows import KNOWN, ROW_WIDTH, SIZE, TIME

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
    y[[0, 1, 299]] = np.nan
    options = {"weights": rng.uniform(0.5, 2, 300), "times": np.cumsum(rng.uniform(0.5, 1.5, 300))}
    settings = DYNAMICS | {"anchor": 0.0} if anchored else {"discount": 0.7}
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
    assert found.status.tolist() == ["converged", "constant", "converged", "empty", "converged"]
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


@pytest.mark.parametrize("n_steps", [30, 100, 300])
@pytest.mark.parametrize(("discount", "data_weight"), [(0.9, 0.6), (0.5, 0.95)])
def test_about_one_clean_gaussian_series_in_twenty_raises_an_alarm(n_steps, discount, data_weight):
    true = ew.Model(ew.GaussianMean(1.0), discount=discount, data_weight=data_weight, anchor=0.0)
    y = true.simulate(n_steps, 1500, seed=5)
    for model in true, ew.fit(y, "gaussian_mean").model:
        assert 0.025 < (model.outliers(y).count > 0).mean() < 0.08


@pytest.mark.parametrize(
    ("family", "anchor"),
    [
        ("poisson", 1000.0),
        ("poisson", 20.0),
        ("poisson", 0.1),
        (ew.NegativeBinomial(2.0), 5.0),
        ("bernoulli", 0.2),
        ("gaussian_variance", 1.0),
    ],
)
def test_few_clean_series_of_other_families_do(family, anchor):
    true = ew.Model(family, discount=0.9, data_weight=0.6, anchor=anchor)
    y = true.simulate(100, 1000, seed=5)
    for model in true, ew.fit(y, true.family.name).model:
        assert (model.outliers(y).count > 0).mean() < 0.075


@pytest.mark.parametrize("name", ["overdispersed", "trend", "walk with gaps"])
def test_nor_do_series_that_the_family_only_roughly_describes(rng, name):
    noise, family = rng.normal(size=(100, 1000)), "gaussian_mean"
    if name == "overdispersed":
        y, family = rng.negative_binomial(50, 0.1, noise.shape), "poisson"
    elif name == "trend":
        y = noise + 3 * np.arange(100)[:, None]
    else:
        y = np.where(np.arange(100)[:, None] % 20 > 14, np.nan, noise.cumsum(axis=0))
    assert (ew.fit(y, family).model.outliers(y).count > 0).mean() < 0.09


@pytest.mark.parametrize(
    ("kind", "size", "share"),
    [("additive", 4, 0.5), ("additive", 5, 0.82), ("level_shift", 4, 0.9)],
)
def test_modest_outliers_are_found(kind, size, share):
    true = ew.Model(ew.GaussianMean(1.0), discount=0.9, data_weight=0.6, anchor=0.0)
    y = true.simulate(100, 500, seed=1) + size * effect(kind, 50, 100)[:, None]
    for model in true, ew.fit(y, "gaussian_mean").model:
        assert (model.outliers(y).position == 50).sum() > share * 500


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
    whole = GAUSSIAN.outliers(y, refit=False)
    assert set(limited.position) == set(whole.position[np.argsort(-abs(whole.t_value))[:2]])
    assert whole.complete and not limited.complete
    assert len(GAUSSIAN.outliers(y[:0])) == len(GAUSSIAN.outliers(np.empty((5, 0)))) == 0
    for options, message in [
        ({"kinds": ["spike"]}, "each of kinds"),
        ({"threshold": -1}, "threshold must be"),
        ({"decay": 1}, "decay must be"),
        ({"max_outliers": 0}, "max_outliers must be at least"),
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


def test_the_patterns_are_those_of_the_predictor_across_gaps(rng):
    z = np.where(rng.random(60) < 0.3, np.nan, rng.normal(size=60))
    options = {"weights": rng.uniform(0.5, 2, 60), "times": np.cumsum(rng.uniform(0.5, 1.5, 60))}
    rows, f = np.zeros((ROW_WIDTH, 60)), np.zeros((filters.FILTER_ROWS, 60))
    rows[SIZE], rows[KNOWN], rows[TIME] = options["weights"] * (z == z), np.nan, options["times"]
    filters.linearise(rows, 0, np.log(2), 0.7, True, f)
    pulses, response = np.zeros((filters.N_KINDS, 60)), np.zeros((2, 60))
    pulses[filters.ADDITIVE] = np.nan_to_num(z)
    filters.respond(f, 0.7, pulses, response)
    predicted = ew.reference.predict(z, "gaussian_mean", **DYNAMICS, anchor=0.0, **options)
    assert_allclose(response[1] + 0 * z, z - predicted.state[:, 0])


def test_outliers_beside_gaps_keep_their_sizes():
    clean, y = contaminated(1)
    y[[38, 39, 41, 112, 113, 168, 171, 172, 242]] = np.nan
    found = GAUSSIAN.outliers(y, threshold=4)
    assert listed(found) == PLANTED
    assert np.nanmax(abs(found.cleaned - (clean + 25))) < 3
    assert_array_equal(np.isnan(found.cleaned), np.isnan(y))


# Data that the model does not describe

STEP = np.arange(1.0, 121)
NOISE = np.random.default_rng(0).normal(size=120)
CURVES = {
    "1 to 60": STEP[:60],
    "falling": 500 - 3 * STEP + NOISE,
    "square": STEP**2,
    "root": 100 * STEP**0.5,
    "growth": 50 * 1.05**STEP,
    "fast growth": 1.3 ** STEP[:40],
    "decay": 1000 * 0.95**STEP + 20 + NOISE,
    "logistic": 50 + 100 / (1 + np.exp(12 - STEP / 5)) + NOISE,
    "tent": 100 + abs(STEP - 60),
    "with gaps": np.where(STEP % 9 == 4, np.nan, 2 * STEP),
    "with a season": 200 + 5 * STEP + 20 * np.sin(STEP * np.pi / 6) + NOISE,
}


def next_step(model, y):
    return np.asarray(model.forecast(y).mean)[0]


def assert_untouched(found, model, y):
    assert len(found) == 0 and found.model is model
    assert_array_equal(found.cleaned, y)


@pytest.mark.parametrize("family", ["gaussian_mean", "poisson", "exponential"])
@pytest.mark.parametrize("name", CURVES)
def test_a_trend_stays(name, family):
    y = np.round(CURVES[name])
    by_hand = ew.Model(family, discount=0.9, data_weight=0.6, anchor=np.nanmean(y))
    for model in ew.fit(y, family).model, by_hand:
        assert_untouched(model.outliers(y), model, y)


@pytest.mark.parametrize("name", ["1 to 60", "falling", "with gaps", "tent"])
def test_a_spike_on_a_trend_is_all_that_goes(name):
    y = CURVES[name] + 40 * (STEP[: len(CURVES[name])] == 30)
    found = ew.fit(y, "gaussian_mean").model.outliers(y)
    assert listed(found) == [(29, "additive")]
    assert_allclose(found.cleaned, CURVES[name], atol=3)
    assert_allclose(found.model.anchor, np.nanmean(found.cleaned))
    assert_allclose(next_step(found.model, found.cleaned), y[-1], rtol=0.05)


@pytest.mark.parametrize("name", ["usnetelec", "wwwusage"])
def test_real_trends(real_data, name):
    y = real_data(name)[:, 0]
    found = ew.fit(y, "gaussian_mean").model.outliers(y)
    assert_array_equal(found.cleaned, y)
    assert_allclose(next_step(found.model, found.cleaned), y[-1], rtol=0.05)


def test_a_jump_in_a_random_walk_is_not_undone(rng):
    y = rng.normal(size=(120, 200)).cumsum(axis=0) + 25 * (STEP[:, None] > 90)
    found = ew.fit(y, "gaussian_mean").model.outliers(y)
    assert (found.position == 90).sum() > 180
    assert abs(next_step(found.model, found.cleaned) - y[-1]).max() < 6


@pytest.mark.parametrize("family", ["gaussian_mean", "poisson", "negative_binomial"])
@pytest.mark.parametrize(("before", "after"), [(0, 6), (0.1, 6), (6, 0), (6, 0.1)])
@pytest.mark.parametrize("gaps", [0, 0.1])
def test_a_launch_or_a_stop_stays(rng, family, before, after, gaps):
    y = rng.poisson(np.repeat([before, after], [240, 80])[:, None], (320, 30)).astype(float)
    y[rng.random(y.shape) < gaps] = np.nan
    found = ew.fit(y, family).model.outliers(y)
    errors = abs(next_step(found.model, found.cleaned) - after)
    assert errors.mean() < 1.2 and np.quantile(errors, 0.9) < (3 if after > 1 else 1)
    assert found.count.max() < 8 and np.nanmin(found.cleaned) >= 0


@pytest.mark.parametrize(("quiet", "noisy"), [(0.01, 1), (0.1, 2), (1, 1)])
def test_a_launch_that_brings_noise_is_one_outlier(rng, quiet, noisy):
    y = np.vstack([rng.normal(0, quiet, (240, 30)), rng.normal(6, noisy, (80, 30))])
    y[280] += 12 * noisy
    found = ew.fit(y, "gaussian_mean").model.outliers(y)
    assert_allclose(next_step(found.model, found.cleaned), 6, atol=3)
    assert (found.position == 280).sum() >= 28 and found.count.max() < 8


def test_a_stock_out_does_not_erase_the_past(rng):
    level = np.r_[np.full(500, 10), np.zeros(60), np.linspace(0, 10, 40), np.full(100, 10)]
    y = rng.poisson(level[:, None], (700, 20))
    found = ew.fit(y, "poisson").model.outliers(y)
    assert_allclose(found.cleaned[:500].mean(axis=0), 10, atol=3)


def test_a_last_promotion_among_many_is_no_new_level(rng):
    y = rng.normal(50, 1, 300)
    y[[30, 95, 170, 230]] += 25
    y[-4:] += 20
    found = ew.Model("gaussian_mean", discount=0.9, data_weight=0, anchor=50).outliers(y)
    assert {30, 95, 170, 230} <= set(found.position) and not found.complete
    assert_allclose(np.median(found.cleaned), 50, atol=0.5)
    assert_array_equal(found.cleaned[-4:], y[-4:])


@pytest.mark.parametrize("family", ["gaussian_mean", "poisson", "negative_binomial"])
@pytest.mark.parametrize("chance", [0.02, 0.1, 0.3])
def test_sparse_sales_stay(rng, family, chance):
    sizes = np.hstack([rng.geometric(0.2, (100, 100)), np.full((100, 50), 12), np.ones((100, 50))])
    y = sizes * (rng.random(sizes.shape) < chance)
    cleaned = ew.fit(y, family).model.outliers(y).cleaned
    assert cleaned.sum() > 0.9 * y.sum() and cleaned.min() >= 0
    assert (cleaned.sum(axis=0) < 0.1 * y.sum(axis=0)).mean() < 0.01


@pytest.mark.parametrize("family", ["gaussian_mean", "poisson"])
def test_a_huge_order_among_sparse_sales_goes(rng, family):
    y = rng.poisson(0.3, 200) + 80.0 * (np.arange(200) == 77)
    assert ew.fit(y, family).model.outliers(y).position.tolist() == [77]


MISFITS = {
    "seasonal": 20 + 3 * NOISE + 60 * (STEP % 12 == 0),
    "wandering": 200 + 150 * np.sin(STEP / 6),
    "too sparse": 30.0 * (STEP == 50),
    "too short": np.where(STEP < 9, STEP**4, np.nan),
    "converged": 20 + 3 * NOISE + 60 * (STEP == 9),
}


@pytest.mark.parametrize("container", [pd.DataFrame, pl.DataFrame])
def test_a_series_that_the_model_cannot_describe_is_named_and_left(container):
    y = container({name: np.round(values) for name, values in MISFITS.items()})
    found = ew.Model("poisson", discount=0.9, data_weight=0, anchor=7.0).outliers(y)
    assert np.reshape(np.asarray(found.status), (5, -1))[:, -1].tolist() == list(MISFITS)
    assert np.reshape(np.asarray(found.complete), (5, -1))[:, -1].tolist() == [0, 0, 0, 1, 1]
    assert "1 seasonal, 1 too short, 1 too sparse, 1 wandering" in repr(found)
    assert found.series.tolist() == [4]
    assert_array_equal(found.cleaned.to_numpy()[:, :4], y.to_numpy()[:, :4])
    assert_allclose(found.model.anchor, [7, 7, 7, 7, 20], atol=0.5)
    assert "wandering" in found.plot("wandering").axes[0].get_title(loc="left")
    plt.close("all")


def test_a_series_is_not_mostly_outliers():
    y = GAUSSIAN.simulate(200, seed=0)
    found = GAUSSIAN.outliers(y, threshold=0.5)
    assert found.status == "too many"
    assert_untouched(found, GAUSSIAN, y)


def test_the_plot_shows_data_cleaned_data_and_each_kind():
    y = pd.Series(contaminated(1)[1], pd.date_range("2020", periods=300))
    found = GAUSSIAN.outliers(y, threshold=4)
    (ax,) = found.plot().axes
    data, cleaned, *marks = ax.lines
    assert_array_equal(data.get_ydata(), y)
    assert_array_equal(cleaned.get_ydata(), found.cleaned)
    names = [text.get_text() for text in ax.get_legend().get_texts()][2:]
    drawn = {name: mark.get_xdata()[0] for name, mark in zip(names, marks, strict=True)}
    assert drawn == {kind: y.index[at] for at, kind in PLANTED}
    plt.close("all")


# Long series


def test_thousands_of_outliers_are_all_found(rng):
    spikes = rng.random(100_000) < 0.02
    y = rng.poisson(5, len(spikes)) + 60.0 * spikes
    found = ew.fit(y, "poisson").model.outliers(y)
    assert found.complete and (found.cleaned[spikes] < 30).mean() > 0.95
    assert_allclose(found.model.anchor, 5, atol=0.1)


def test_ctrl_c_reaches_into_a_long_search(rng, monkeypatch):
    find, listed_after = search.find_outliers, []

    def interrupted(*arguments):
        *_, stop, _, _, reports = arguments
        time.sleep(0.1)
        _thread.interrupt_main()
        for _ in range(3000):
            time.sleep(0 if stop[0] else 0.01)
        find(*arguments)
        listed_after.append(reports[0, search.N_LISTED])

    monkeypatch.setattr(search, "find_outliers", interrupted)
    with pytest.raises(KeyboardInterrupt):
        GAUSSIAN.outliers(rng.standard_t(2, 20_000))
    assert listed_after == [0]
