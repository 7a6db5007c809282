"""Outliers that several series share. examples/shared_outliers.py has the larger simulation."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import ewfast as ew

close, same = np.testing.assert_allclose, np.testing.assert_array_equal
MODEL = ew.Model(ew.GaussianMean(1.0), discount=0.9, data_weight=0.6, anchor=0)
STEPS, SIGNS = np.arange(120), np.resize([1.0, -1.0], 12)
PATTERNS = {
    "additive": 1.0 * (STEPS == 70),
    "level_shift": 1.0 * (STEPS >= 70),
    "temporary_change": (STEPS >= 70) * 0.7 ** abs(STEPS - 70),
}


def clean(seed=0):
    return MODEL.simulate(120, 12, seed=seed)


def test_false_alarms_are_near_five_percent(rng):
    alarms = []
    for seed in range(60):
        y = clean(seed)
        if seed % 2:  # a slow factor, which no model of one series knows of
            y += np.outer(lfilter([0.4], [1, -0.95], rng.normal(size=120)), rng.normal(1, 1, 12))
        model = ew.fit(y, "gaussian_mean").model if seed % 2 else MODEL
        alarms.append(len(found := model.outliers(y, across=True)) > 0)
        assert alarms[-1] or np.array_equal(found.cleaned, y)
    assert np.mean(alarms) <= 0.1


@pytest.mark.parametrize("sizes", [np.full(12, 1.75), 2.25 * SIGNS], ids=["alike", "mixed"])
def test_a_shock_that_is_small_in_each_series_is_found_across_them(sizes):
    across, alone = [], []
    for seed in range(10):
        y = clean(seed) + np.outer(PATTERNS["additive"], sizes)
        across.append(70 in MODEL.outliers(y, across=True).position)
        alone.append(np.sum(MODEL.outliers(y).position == 70) / 12)
    assert np.mean(across) >= 0.9 and np.mean(alone) < 0.1


@pytest.mark.parametrize("kind", PATTERNS)
def test_it_is_dated_classified_and_sized_by_least_squares(kind):
    y = clean(1) + np.outer(PATTERNS[kind], 3 * SIGNS)
    found = MODEL.outliers(y, across=True, refit=False)
    assert (list(found.position), list(found.kind), list(found.series)) == ([70], [kind], [-1])
    # The regression of the one-step errors on those of the pattern and of a constant.
    both = np.column_stack([PATTERNS[kind], np.ones(120), y])
    errors = (both - MODEL.predict(both).mean)[1:]
    sizes = np.linalg.lstsq(errors[:, :2], errors[:, 2:])[0][0]
    close(found.size[0], sizes, rtol=1e-8)
    close(
        found.cleaned, y - np.outer(PATTERNS[kind] - PATTERNS[kind][-1].round(), sizes), atol=1e-8
    )
    close(found.model.anchor, found.cleaned.mean(axis=0))
    assert found.model.discount.max() == 0.9


def test_shocks_that_hide_each_other_show_in_the_kurtosis():
    y, places = clean(2), np.arange(10, 120, 13) + np.array([0, 3, 1, 4, 0, 2, 5, 1, 3])
    y[places] += 4 * SIGNS
    centred = y - y.mean(axis=0)
    distances = (centred @ np.linalg.inv(np.cov(y.T)) * centred).sum(axis=1)
    assert np.median(distances[places]) < 26  # the 99% point of χ² on 12
    same(MODEL.outliers(y, across=True).position, places)


def test_a_spike_in_one_series_changes_only_that_series():
    y = clean(3)
    y[40, 5] += 9
    y[90] += 3
    found = MODEL.outliers(y, across=True)
    assert (list(found.position), list(found.series)) == ([40, 90], [5, -1])
    assert np.flatnonzero(found.cleaned[40] != y[40]).tolist() == [5]
    one = MODEL.outliers(y, across=True, max_outliers=1)
    assert len(one) == 1 and not one.complete
    assert not len(MODEL.outliers(y, across=True, threshold=20))
    assert "additive" not in MODEL.outliers(y, across=True, kinds="temporary_change").kind


def test_labels_gaps_and_the_order_of_series(rng):
    y = clean(4) + np.outer(PATTERNS["level_shift"], 2 * SIGNS)
    y[rng.random(y.shape) < 0.05], y[:30, 0], y[:, 1], y[:, 2] = np.nan, np.nan, np.nan, 7
    days = pd.date_range("2024-01-01", periods=120, name="day")
    frame = pd.DataFrame(y, days, pd.Index(list("abcdefghijkl"), name="shop"))
    found = MODEL.outliers(frame, across=True)
    table = found.to_frame()
    assert list(table["shop"]) == list("adefghijkl") and set(table["day"]) == {days[70]}
    assert found.cleaned.isna().equals(frame.isna()) and found.cleaned[70:].equals(frame[70:])
    assert "2024-03-11): shared level_shift" in repr(found)
    ew.set_num_threads(1)
    close(
        MODEL.outliers(frame.iloc[:, ::-1] * 1e6, across=True).cleaned / 1e6,
        found.cleaned.iloc[:, ::-1],
        atol=1e-6,
    )
    rows = frame.stack().dropna().rename("y").reset_index().sample(frac=1, random_state=0)
    panel = ew.Panel.from_long(rows, id="shop", time="day", value="y", absent="missing")
    expected = found.cleaned.stack()[list(zip(rows["day"], rows["shop"], strict=True))]
    close(MODEL.outliers(panel, across=True).cleaned, expected, atol=1e-6)
    (ax,) = found.plot("a").axes
    assert ax.lines[-1].get_xdata() == days[70]
    plt.close("all")


@pytest.mark.parametrize("unit", [1, 1e-200, 1e200])
@pytest.mark.parametrize("signs", [1, SIGNS], ids=["alike", "mixed"])
def test_random_walks_that_jump_keep_their_latest_level(unit, signs):
    y = unit * (clean(6).cumsum(axis=0) + np.outer(PATTERNS["level_shift"], 4 * signs))
    found = ew.Model("gaussian_mean", discount=0.05).outliers(y, across=True)
    assert (list(found.position), list(found.kind)) == ([70], ["level_shift"])
    same(found.cleaned[70:], y[70:])


def test_more_series_than_steps(rng):
    y = MODEL.simulate(45, 150, seed=0).astype(np.float32)
    y[20] += 1.5 * rng.choice([-1, 1], 150)
    found = MODEL.outliers(y, across=True)
    assert list(found.position[found.shared]) == [20] and found.cleaned.dtype == np.float32


def test_each_vector_series_is_searched_across_its_components(rng):
    covariance = 0.97 + 0.03 * np.eye(2)
    y = rng.multivariate_normal([0, 0], covariance, (150, 3))
    y[60, 1] += [1.5, -1.5]  # usual for each, and unheard of for the pair
    anchor = np.zeros(2), covariance
    model = ew.Model("multivariate_gaussian", discount=0.98, data_weight=0.3, anchor=anchor)
    found = model.outliers(y)
    assert (list(found.series), list(found.position), list(found.count)) == ([1], [60], [0, 1, 0])
    assert abs(np.diff(found.cleaned[60, 1])) < 0.75
    same(model.outliers(y[:, 1]).cleaned, found.cleaned[:, 1])
    assert 60 not in MODEL.outliers(y[:, 1]).position
    assert set(found.to_frame()["series"]) == {1}


def test_panels_that_it_leaves_alone_or_refuses():
    seasonal = clean() + 3 * (STEPS % 12 == 0)[:, None]
    trending = clean() + np.outer(STEPS, np.linspace(-0.05, 0.1, 12))
    cases = {"seasonal": seasonal, "too short": clean()[:8], "constant": np.ones((30, 3))}
    for status, y in (cases | {"empty": np.empty((0, 3)), "converged": trending}).items():
        found = MODEL.outliers(y, across=True)
        assert (found.status, len(found), len(found.to_frame())) == (status, 0, 0)
        same(found.cleaned, y)
    spoilt = clean()
    spoilt[7, 3] = np.inf
    for model, y, options, message in [
        (MODEL, spoilt, {}, "series 3, position 7"),
        (MODEL, clean()[:, 0], {}, "two or more"),
        (MODEL, clean(), {"weights": 2}, "no weights"),
        (MODEL, clean(), {"times": STEPS[:, None] + np.arange(12)}, "the same times"),
        (ew.Model("poisson", discount=0.9), abs(clean()), {}, "not poisson"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.outliers(y, across=True, **options)


def test_times_in_other_units_change_nothing():
    y = clean(5) + np.outer(PATTERNS["temporary_change"], 3 * SIGNS)
    plain = MODEL.outliers(y, across=True, refit=False)
    model = ew.Model(MODEL.family, discount=0.9, data_weight=0.6, anchor=0, time_unit=60)
    timed = model.outliers(y, across=True, refit=False, times=60 * STEPS)
    close(timed.cleaned, plain.cleaned)
    assert len(timed) == 1 and timed.model.time_unit == 60
