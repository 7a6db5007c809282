"""Filter, predictor and smoother against the reference, over shapes, layouts and options."""

import datetime
import tracemalloc

import numpy as np
import pandas as pd
import pytest

import ewfast as ew

from .cases import assert_matches_reference

METHODS = ["filter", "predict", "smooth"]
HALF = ew.Model("poisson", discount=0.5)
ANCHORED = ew.Model("poisson", discount=0.9, data_weight=0.7, anchor=2.0)
close = np.testing.assert_allclose
equal = np.testing.assert_array_equal


def counts(rng, shape, missing=0.2):
    return np.where(rng.random(shape) < missing, np.nan, rng.poisson(3, shape))


def test_worked_values():
    model, y = ew.Model("poisson", discount=0.5, data_weight=0.5, anchor=2), [1, np.nan, 4, 0]
    close(model.filter(y).mean, [1.5, 1.75, 2.583333, 1.678571], atol=1e-6)
    close(model.predict(y).mean, [2, 1.75, 1.85, 2.371212], atol=1e-6)
    close(model.smooth(y).mean, [1.769231, 2.02, 2.1875, 1.678571], atol=1e-6)


def test_pandas_agrees_on_mean_and_variance(rng):
    y = counts(rng, (300, 11))
    estimate, peer = ew.Model("gaussian", halflife=7).filter(y), pd.DataFrame(y).ewm(halflife=7)
    close(estimate.mean, peer.mean(), rtol=1e-12)
    close(estimate.variance, peer.var(bias=True), rtol=1e-10, atol=1e-14)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("shape", [(1, 1), (5, 3), (9, 8), (70, 19), (135, 33), (450, 9), (99, 13)])
def test_tails_and_tiles(method, order, shape, rng):
    y, n = np.asarray(counts(rng, shape), order=order), shape[1]
    y[: shape[0] // 3, 0] = y[shape[0] // 2 :, -1] = np.nan
    weight = np.concatenate([[1, 0], rng.random(n)])[:n]
    model = ew.Model(
        "poisson", discount=rng.uniform(0.3, 1, n), data_weight=weight, anchor=rng.random(n)
    )
    assert_matches_reference(method, model, y)
    assert_matches_reference(method, ew.Model("poisson", discount=1), y)


@pytest.mark.parametrize("timed", [False, True])
@pytest.mark.parametrize("sizes", ["exposure", "weights"])
@pytest.mark.parametrize(
    "method, steps", [(m, {}) for m in METHODS] + [("predict", {"steps": s}) for s in (2, 7, 200)]
)
def test_sizes_and_times(method, steps, sizes, timed, rng):
    y = counts(rng, (150, 18), missing=0.4)
    size = rng.uniform(0.5, 3, y.shape) * (rng.random(y.shape) > 0.1)
    y[(size == 0) & (y > 0)] = 0
    size[np.isnan(y) & (rng.random(y.shape) < 0.5)] = np.nan
    times = {"times": rng.choice([0, 0.5, 1, 6], y.shape).cumsum(axis=0)} if timed else {}
    assert_matches_reference(method, ANCHORED, y, size=True, **{sizes: size}, **times, **steps)


@pytest.mark.parametrize("method", METHODS)
def test_any_axis_and_layout(method, rng):
    y = counts(rng, (30, 4, 5))
    discount = rng.uniform(0.5, 1, (4, 5))
    flat = getattr(ew.Model("poisson", discount=discount.ravel()), method)(y.reshape(30, 20)).mean
    run = getattr(ew.Model("poisson", discount=discount), method)
    for axis in (0, 1, 2, -1):
        for order in "CF":
            moved = np.asarray(np.moveaxis(y, 0, axis), order=order)
            equal(np.moveaxis(run(moved, axis=axis).mean, axis, 0), flat.reshape(y.shape))


def read_only(array):
    array.flags.writeable = False
    return array


@pytest.mark.parametrize(
    "y",
    [
        np.array([0.0, 9, 3, 9, 3])[::2],
        np.array([3.0, 3, 0])[::-1],
        read_only(np.array([0.0, 3, 3])),
        np.frombuffer(b"." + np.array([0.0, 3, 3]).tobytes(), offset=1),
        [0, 3, 3],
        *(np.array([0, 3, 3], kind) for kind in (">f8", ">i4", "f2", "g", "i8", "u1", object)),
    ],
)
def test_ordinary_arrays(y):
    mean = HALF.filter(y).mean
    assert mean.dtype == np.float64
    close(mean, [0, 2, 18 / 7])


def test_float32_and_bool():
    assert HALF.smooth(np.float32([0, 3, 3])).params["rate"].dtype == np.float32
    close(HALF.filter(np.float32([0, 3, 3])).mean, [0, 2, 18 / 7], rtol=1e-7)
    close(HALF.filter([False, True]).mean, [0, 2 / 3])


@pytest.mark.parametrize(
    "y", [[9, np.nan, 0], [9, None, 0], np.ma.array([9, -5, 0], mask=[0, 1, 0])]
)
def test_every_kind_of_missing(y):
    close(HALF.filter(y).mean[-1], 1.8)


def test_masked_sizes_are_missing():
    weights = np.ma.array([1, 5, 1], mask=[0, 1, 0])
    close(HALF.filter([9, np.nan, 0], weights=weights).mean[-1], 1.8)
    with pytest.raises(ValueError, match="weights is nan"):
        HALF.filter([9, 1, 0], weights=weights)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("shape", [(0,), (0, 5), (5, 0), (3, 0, 2)])
def test_empty_in_empty_out(method, shape):
    estimate = getattr(ANCHORED, method)(np.empty(shape))
    assert estimate.mean.shape == estimate.size.shape == shape


def test_times_in_every_form():
    y, days = [9, np.nan, 0], np.array([0, 2, 3])
    dates = np.datetime64("2024-02-28") + days
    close(HALF.filter(y, times=days).mean[-1], 1)
    close(HALF.filter(y, times=days + 2**62).mean[-1], 1)
    close(HALF.filter(y, times=dates).mean[-1], 1)
    for halflife in (np.timedelta64(24, "h"), datetime.timedelta(1), pd.Timedelta("1D")):
        model = ew.Model("poisson", halflife=halflife)
        for times in (
            dates.astype("M8[ns]"),
            dates.tolist(),
            pd.DatetimeIndex(dates, tz="Asia/Tokyo"),
        ):
            close(model.filter(y, times=times).mean[-1], 1)
    close(HALF.filter([0, 10], times=[4, 4]).mean[-1], 5)


@pytest.mark.parametrize("discount", [0.5, 0.93])
def test_long_gaps(discount):
    y = np.r_[1, np.full(12_000, np.nan), 5]
    model = ew.Model("poisson", discount=discount)
    equal(model.filter(y).mean, np.r_[np.ones(12_001), 5])
    far = (12_001 - 2 * np.arange(12_002)) * np.log(discount)
    close(model.smooth(y).mean, 1 + 4 * np.exp(-np.logaddexp(0, -far)), rtol=1e-9)
    close(model.smooth([1, np.nan, 5], times=[0, 1e6, 2e6]).mean, [1, 3, 5])
    y[[0, -1]] = 1e10, 1e-8
    assert model.filter(y).mean[-1] == 1e-8
    close(ANCHORED.smooth(y).mean[6000], 2)


@pytest.mark.parametrize("level", [0, 1e8, 1e9])
def test_variance_does_not_cancel(level, rng):
    model = ew.Model("gaussian", discount=0.5)
    close(model.filter([level, level + 2]).variance[-1], 8 / 9, rtol=1e-12)
    noise = (level + rng.normal(size=500)) - level
    model = ew.Model("gaussian", discount=0.95)
    close(model.smooth(level + noise).variance, model.smooth(noise).variance, rtol=1e-6)


@pytest.mark.parametrize(
    "method, options", [(m, {}) for m in METHODS] + [("predict", {"steps": 5})]
)
@pytest.mark.parametrize("model", [HALF, ANCHORED])
def test_long_series_equal_a_single_pass_bit_for_bit(method, options, model, rng):
    y = counts(rng, (30_011, 3), missing=0.05)
    y[:2500, 0] = y[9000:14_000, 1] = np.nan  # where no guess of the state can be right
    y[20_000:23_000, 2] = 0
    run = getattr(model, method)
    rounding = 1e-15 if options else 0  # windows of unseen steps are summed tile by tile
    whole = run(np.tile(y, 6), **options).mean[:, :3]
    close(run(y, **options).mean, whole, rtol=rounding, atol=1e-300)
    close(run(y[:, 1].copy(), **options).mean, whole[:, 1], rtol=rounding, atol=1e-300)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("shape", [(2,), (9,), (3, 4)])
def test_a_few_long_series_keep_their_own_parameters_in_any_order(shape, order, rng):
    y = np.array(counts(rng, (12_007, *shape), missing=0.05), order=order)
    y[3000:5000, 1] = np.nan
    own = {"discount": rng.uniform(0.5, 0.8, shape), "anchor": rng.uniform(1, 5, shape)}
    model = ew.Model("poisson", data_weight=0.7, **own)
    tiled = {name: np.tile(x, 8) for name, x in own.items()}
    single_pass = ew.Model("poisson", data_weight=0.7, **tiled)
    for method in METHODS:
        expected = getattr(single_pass, method)(np.tile(y, 8)).mean[..., : shape[-1]]
        equal(getattr(model, method)(y).mean, expected)
    close(model.score(y).total, single_pass.score(np.tile(y, 8)).total[..., : shape[-1]])


def test_long_series_with_sizes_and_times(rng):
    y = counts(rng, (9000, 1))
    options = {"weights": rng.random(y.shape), "times": rng.exponential(2, y.shape).cumsum(axis=0)}
    for method in METHODS:
        wide = getattr(ANCHORED, method)(np.tile(y, 16), **options)
        equal(getattr(ANCHORED, method)(y, **options).size, wide.size[:, :1])


@pytest.mark.parametrize("method", METHODS)
def test_threads_change_no_bit_and_input_is_kept(method, rng):
    y = counts(rng, (300, 2001))
    before, results = y.copy(), []
    for count in (1, 2, 5):
        ew.set_num_threads(count)
        results.append(getattr(ANCHORED, method)(y).mean)
    equal(results[0], results[1])
    equal(results[0], results[2])
    equal(y, before)


def test_the_future_does_not_leak_back(rng):
    y = counts(rng, (200, 9))
    for method in ("filter", "predict"):
        equal(getattr(ANCHORED, method)(y[:77]).mean, getattr(ANCHORED, method)(y).mean[:77])


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    "shape, order", [((1000, 4000), "C"), ((1000, 4000), "F"), ((4_000_000,), "C")]
)
def test_memory_is_a_tile_per_thread(method, shape, order):
    y, out = np.ones(shape, np.int64, order), np.empty(shape, order=order)
    ew.set_num_threads(2)
    getattr(ANCHORED, method)(y, out=out)
    tracemalloc.start()
    getattr(ANCHORED, method)(y, out=out)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < y.nbytes / 6


def test_size_notices_changed_data(rng):
    y = counts(rng, 50)
    estimate = ANCHORED.filter(y)
    y[:25] = np.nan
    with pytest.raises(ValueError, match="changed after the call"):
        _ = estimate.size


@pytest.mark.parametrize("method", METHODS)
def test_real_data(method, real_data):
    assert_matches_reference(method, ANCHORED, real_data("carparts"))
    risk = ew.Model("gaussian_variance", discount=0.94, data_weight=0.9, anchor=4e-4)
    returns = real_data("dji30_returns")
    assert_matches_reference(method, risk, returns[:, :1])
    assert_matches_reference(method, ew.Model("gaussian", discount=0.94), returns[-400:])
    courts = real_data("robbery_convictions")
    model = ew.Model("binomial", discount=0.9, data_weight=0.8, anchor=0.5)
    assert_matches_reference(method, model, courts[:, 1::2], exposure=courts[:, ::2])


@pytest.mark.parametrize("n_series", [1, 3, 9])
def test_wide_statistics_on_few_and_many_series(n_series, rng):
    y = rng.normal(size=(60, n_series, 6))
    y[rng.random(y.shape) < 0.03] = np.nan
    anchor = rng.normal(size=(n_series, 6)), np.eye(6)
    model = ew.Model("multivariate_gaussian", discount=0.9, data_weight=0.8, anchor=anchor)
    assert_matches_reference("filter", model, y, size=True, weights=rng.random((60, n_series)))
    alone = ew.Model("multivariate_gaussian", discount=0.9).filter(np.asfortranarray(y[:, 0]))
    complete = pd.DataFrame(y[:, 0]).where(
        ~np.isnan(y[:, 0]).any(axis=1, keepdims=True).repeat(6, 1)
    )
    close(alone.params["covariance"][-1], complete.ewm(alpha=0.1).cov(bias=True).tail(6))
    y[41, -1, 2] = np.inf
    with pytest.raises(ValueError, match=f"series {n_series - 1}, position 41"):
        model.filter(y, weights=2)


@pytest.mark.parametrize("discount", [1, 0.9999])
def test_a_long_series_that_hardly_forgets(discount, rng):
    y, model = counts(rng, 50_000), ew.Model("poisson", discount=discount)
    panel = np.tile(y[:, None], 16)
    equal(model.filter(y).mean, model.filter(panel).mean[:, 0])
    close(model.score(y, start=50).total, model.score(panel, start=50).total[0], rtol=1e-12)


@pytest.mark.parametrize("day", [86_400 * 10**9, 10**17, 1e-7])
def test_a_half_life_keeps_its_digits_in_any_unit(day):
    estimate = ew.Model("poisson", halflife=day).filter([9, 0], times=np.array([0, 3 * day]))
    np.testing.assert_allclose(estimate.mean, [9, 1], rtol=1e-12)
