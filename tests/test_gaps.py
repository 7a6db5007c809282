"""A gap follows the process: worked values, and the symmetries that say so."""

import itertools

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose as close
from numpy.testing import assert_array_equal as equal

import ewfast as ew
from ewfast import reference

from .cases import BY_NAME, CASES

nan = np.nan
COUNTS = ew.Model("poisson", discount=0.6, data_weight=0.9, anchor=20.0)
LENGTHS = [0, 1, 3, 3, 7]  # of each series' last gap, in 30 steps
every_family = pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)


def test_the_worked_table():
    y, own = [1, nan, 4, 0, nan, nan, 3], {"discount": 0.5, "data_weight": 0.5, "anchor": 2}
    for method, expected in {
        "predict": [2, 1.75, 1.85, 2.3712, 1.7904, 1.8617, 1.9083],
        "filter": [1.5, 1.75, 2.5833, 1.6786, 1.7904, 1.8617, 2.2622],
        "smooth": [1.7862, 2.0417, 2.1833, 1.7833, 1.8805, 2.0538, 2.2622],
    }.items():
        close(getattr(ew.Model("poisson", **own), method)(y).mean, expected, atol=5e-5)
        close(getattr(reference, method)(y, "poisson", **own).state[:, 0], expected, atol=5e-5)


def test_one_missing_value_does_not_erase_the_level(real_data):
    y = real_data("wwwusage").ravel()
    whole, gapped = ew.fit(y, "poisson"), ew.fit(np.append(y, nan), "poisson")
    longer, later = whole.model.forecast(y, 2), gapped.model.forecast(np.append(y, nan))
    assert_is_the_later_part(later, longer, 1)
    close([later.mean[0], later.lower[95][0], later.upper[95][0]], [219, 179, 263], atol=2)
    y[92:97] = nan
    assert (whole.model.smooth(y).mean[92:97] > 190).all()


def assert_is_the_later_part(later, longer, skipped, series=None):
    for result in lambda f: f.mean, lambda f: f.lower[95], lambda f: f.upper[80]:
        found, expected = (np.asarray(result(forecast)) for forecast in (later, longer))
        close(found if series is None else found[:, [series]], expected[skipped:], rtol=1e-9)


def ending_in_gaps(case, rng):
    y = case.sample(rng, (30, len(LENGTHS)))
    y[[4, 15, 16, 20]] = nan
    for i, length in enumerate(LENGTHS):
        y[30 - length :, i] = nan
    return y


def per_step(kind, rng):
    """Options for 30 steps of data and 3 of forecast."""
    sizes = rng.uniform(0.5, 2, (33, len(LENGTHS)))
    options = {"exposure": sizes, "times": sizes.cumsum(axis=0), "weights": sizes}
    return {name: options[name] for name in kind.split()}


def split(options, stop, series=slice(None)):
    past = {name: x[:stop, series] for name, x in options.items()}
    return past, {f"future_{k}": x[stop:, series] for k, x in options.items() if k != "weights"}


@every_family
def test_a_last_gap_is_the_start_of_a_longer_forecast(case, rng):
    model, y = case.model(), ending_in_gaps(case, rng)
    options = case.sizes | {f"future_{name}": x for name, x in case.sizes.items()} | {"n_paths": 50}
    for horizon in 1, 3:
        later = model.forecast(y, horizon, **options)
        for i, length in enumerate(LENGTHS):
            longer = model.forecast(y[: 30 - length, [i]], length + horizon, **options)
            assert_is_the_later_part(later, longer, length, i)
    close(later.moments[0], model.predict(np.r_[y, y[:1]], **case.sizes).moments[-1], rtol=1e-11)


@pytest.mark.parametrize("model", [COUNTS, ew.Model("poisson", discount=0.8)])
@pytest.mark.parametrize("kind", ["", "exposure", "weights", "times", "exposure times"])
def test_so_it_is_with_sizes_and_times_in_any_chunks(kind, model, rng):
    y, options = 7 * ending_in_gaps(BY_NAME["poisson"], rng), per_step(kind, rng)
    past, ahead = split(options, 30)
    later = model.forecast(y, 3, **past, **ahead)
    for i, length in enumerate(LENGTHS):
        short, far = split(options, 30 - length, [i])
        longer = model.forecast(y[: 30 - length, [i]], length + 3, **short, **far)
        assert_is_the_later_part(later, longer, length, i)
    for cuts in range(31), (0, 16, 25, 25, 28, 30):
        stream = model.stream()
        for number, (first, stop) in enumerate(itertools.pairwise(cuts)):
            take = stream.update if number % 2 else stream.advance
            take(y[first:stop], **{name: x[first:stop] for name, x in past.items()})
        assert_is_the_later_part(stream.forecast(3, **ahead), later, 0)
    lazy = model.forecast(da.from_array(y, (4, 2)), 3, **past, **ahead)
    assert_is_the_later_part(lazy, later, 0)


def test_the_predictor_in_a_gap_is_the_forecasts_mean(rng):
    y = ending_in_gaps(BY_NAME["poisson"], rng)
    close(COUNTS.predict(np.r_[y, np.full((9, 5), nan)]).mean[30:], COUNTS.forecast(y, 9).mean)


def test_totals_paths_and_scores_count_only_the_future():
    y = COUNTS.simulate(30, seed=1)
    later, longer = COUNTS.forecast(np.r_[y, nan, nan], 3), COUNTS.forecast(y, 5)
    equal(later.paths, longer.paths[:, 2:])
    total = COUNTS.forecast(np.r_[y, nan, nan], 3, cumulative=True)
    equal(total.paths, longer.paths[:, 2:].cumsum(axis=1))
    close(total.mean, longer.mean[2:].cumsum())
    assert (np.ptp(later.paths, axis=0) > 0).all()


def test_padding_is_no_gap_and_an_unknown_exposure_is_the_latest():
    y, times = np.array([30, 42, nan, nan, nan, nan]), np.array([0, 1, nan, 2.5, 3, nan])
    later = COUNTS.forecast(
        y, times=times, exposure=[1, 2, nan, nan, 3, nan], future_times=[5], future_exposure=1
    )
    longer = COUNTS.forecast(
        y[:2], 3, times=[0, 1], exposure=[1, 2], future_times=[2.5, 3, 5], future_exposure=[2, 3, 1]
    )
    assert_is_the_later_part(later, longer, 2)


@pytest.mark.parametrize("kind", ["", "exposure", "times"])
def test_series_that_end_early_in_frames_and_panels(kind, rng):
    y, days = 7 * ending_in_gaps(BY_NAME["poisson"], rng), pd.date_range("2026-01-01", periods=30)
    wide, times = (
        pd.DataFrame(y, None if kind == "times" else days, list("abcde")),
        rng.uniform(0.5, 2, 30).cumsum(),
    )
    past = {"": {}, "exposure": {"exposure": 2.0}, "times": {"times": times}}[kind]
    ahead = {f"future_{k}": 2.0 if k == "exposure" else times[-1] + [1, 2] for k in past}
    expected = COUNTS.forecast(y, 2, **past, **ahead)

    stream = COUNTS.stream()  # a series is left out of the chunks in which it has no value
    for rows in slice(25), slice(25, 27), slice(27, 30):
        own = {name: x[rows] if np.ndim(x) else x for name, x in past.items()}
        stream.advance(
            wide[rows].dropna(axis=1, how="all").iloc[:, :: -1 if rows.start else 1], **own
        )
    assert_is_the_later_part(stream.forecast(2, **ahead), expected, 0)

    if kind != "times":
        table = wide.rename_axis("ds").melt(
            var_name="unique_id", value_name="y", ignore_index=False
        )
        panel = ew.Panel.from_long(table.dropna().reset_index(), freq="D", absent="missing")
        found = COUNTS.forecast(panel, 2, **past, **ahead).to_frame()
        close(found["mean"], expected.mean.T.ravel())
        close(found["upper_95"], expected.upper[95].T.ravel())


def test_a_fit_keeps_its_last_gap_when_it_is_saved_or_joined(rng, tmp_path):
    y = 7 * ending_in_gaps(BY_NAME["poisson"], rng)
    past, ahead = split(per_step("exposure", rng), 30)
    given = {"discount": 0.6, "data_weight": 0.9, "anchor": 20.0}
    fit = ew.fit(y, "poisson", **given, **past)
    ew.save(fit, tmp_path / "fit")
    joined = ew.fit(da.from_array(y, (30, 2)), "poisson", **given, **past).compute()
    for other in ew.load(tmp_path / "fit"), joined:
        assert_is_the_later_part(other.forecast(3, **ahead), fit.forecast(3, **ahead), 0)


@every_family
def test_the_smoother_commutes_with_time_reversal(case, rng):
    y, model = case.sample(rng, (40, 3), missing=0.4), case.model()
    options = case.sizes or {"weights": rng.uniform(0.5, 2, (40, 3))}
    if case.name == "poisson":
        options = {"exposure": options["weights"], "times": options["weights"].cumsum(axis=0)}
    flipped = {
        k: (-x if k == "times" else x)[::-1] if np.ndim(x) else x for k, x in options.items()
    }
    backward = model.smooth(y[::-1], **flipped).moments[::-1]
    close(model.smooth(y, **options).moments, backward, rtol=1e-11, atol=1e-13)


def test_beside_a_long_gap_the_smoother_follows_the_near_side():
    y = np.r_[np.full(50, 40.0), np.full(600, nan), np.full(50, 5.0)]
    smoothed = COUNTS.smooth(y).mean
    close(smoothed[50:100], COUNTS.filter(y).mean[50:100])
    close(smoothed[600:650], COUNTS.filter(y[::-1]).mean[::-1][600:650])


def test_a_fits_smoother_goes_on_from_within_a_gap():
    y = np.r_[COUNTS.simulate(40, seed=2), nan, nan, nan, nan, 3, 8]
    fit = ew.fit(y[:42], "poisson", discount=0.6, data_weight=0.9)
    close(fit.smooth(y[42:], follows=True).mean, fit.smooth(y).mean[42:])


@pytest.mark.parametrize("family, power", [("gaussian_mean", 1), ("gaussian_variance", 2)])
def test_units_change_nothing_but_the_units(family, power, rng):
    y = BY_NAME[family].model().simulate(200, 4, seed=3)
    y[rng.random(y.shape) < 0.2], y[-2:] = nan, nan
    plain, scaled = ew.fit(y, family), ew.fit(1000 * y, family)
    close(scaled.model.discount, plain.model.discount, atol=1e-4)
    close(scaled.model.smooth(1000 * y).moments, 1000**power * plain.model.smooth(y).moments, 1e-3)
    close(
        scaled.model.forecast(1000 * y, 2).upper[95],
        1000 * plain.model.forecast(y, 2).upper[95],
        1e-3,
    )


def test_a_sparse_long_series_equals_a_single_pass(rng):
    model = ew.Model("poisson", discount=0.7, data_weight=0.95, anchor=3.0)
    y = np.where(rng.random(40_000) < 0.03, rng.poisson(3, 40_000), nan)
    panel = np.tile(y[:, None], 16)
    for method in model.filter, model.smooth:
        equal(method(y).mean, method(panel).mean[:, 0])
    equal(
        model.forecast(y, n_paths=20).paths.sum(),
        model.forecast(panel, n_paths=20).paths[..., 0].sum(),
    )
