"""Dask arrays against the same calls in memory, on Dask's threads."""

import dask
import dask.array as da
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import ewfast as ew
from ewfast.core.observations import Observations

MODEL = ew.Model("poisson", discount=0.9, data_weight=0.7, anchor=3.0)
KEYS = "series", "step", "horizon", "shop", "item", "day", "unique_id", "ds"
DATES = pd.date_range("2020-01-01", periods=60)


def same(lazy, expected, rtol=1e-12):
    """`lazy` is still lazy, and is what it says that it is."""
    if isinstance(expected, dict):
        assert lazy.keys() == expected.keys()
        lazy, expected = list(lazy.values()), list(expected.values())
    if isinstance(expected, tuple | list):
        for pair in zip(lazy, expected, strict=True):
            same(*pair, rtol)
        return
    assert dask.is_dask_collection(lazy)
    found = lazy.compute()
    if isinstance(expected, pd.DataFrame):
        keys = [c for c in expected.columns if c in KEYS]
        found, expected = (x.sort_values(keys, ignore_index=True) for x in (found, expected))
        return pd.testing.assert_frame_equal(found, expected, rtol=rtol, check_dtype=False)
    if isinstance(expected, pd.Series):
        return same_column(found, expected, rtol)
    assert (lazy.shape, lazy.dtype) == (np.shape(expected), expected.dtype)
    if isinstance(expected, xr.DataArray):
        assert lazy.dims == expected.dims and lazy.coords.equals(expected.coords)
    if expected.dtype.kind == "f":
        np.testing.assert_allclose(found, expected, rtol=rtol)
    else:
        np.testing.assert_array_equal(found, expected)


def same_column(found, expected, rtol=1e-12):
    """Dask has its own order of rows, and its own dtype for text."""
    found, expected = found.sort_index(), expected.sort_index()
    pd.testing.assert_series_equal(found, expected, rtol=rtol, check_index_type=False)


def counts(n_steps=60, n_series=10):
    y = MODEL.simulate(n_steps, n_series, seed=3)
    y[np.random.default_rng(3).random(y.shape) < 0.1] = np.nan
    y[:25, 1] = y[15:45, 2] = y[30:, 3] = y[:, 4] = np.nan
    return y


def cube():
    coords = {"shop": ["a", "b"], "day": DATES, "item": [7, 5, 6, 9, 8]}
    return xr.DataArray(counts().reshape(60, 2, 5).swapaxes(0, 1), coords, name="sales")


def random_chunks(rng, shape):
    """Cuts may coincide, which makes empty chunks."""
    cuts = (np.sort(rng.integers(0, n + 1, rng.integers(0, 5))) for n in shape)
    return tuple(tuple(np.diff([0, *x, n]).tolist()) for x, n in zip(cuts, shape, strict=True))


@pytest.mark.parametrize("seed", range(6))
def test_any_chunks_give_the_results_in_memory(seed):
    rng, y = np.random.default_rng(seed), counts()
    lazy = da.from_array(y, random_chunks(rng, y.shape))
    model = ew.Model("poisson", discount=rng.uniform(0.5, 1, 10), data_weight=0.8, anchor=2.0)
    for name, arguments in (
        ("filter", ()),
        ("smooth", ()),
        *(("predict", (steps,)) for steps in (1, 2, 23, 100)),
    ):
        found, expected = (getattr(model, name)(x, *arguments) for x in (lazy, y))
        same([found.mean, found.size], [expected.mean, expected.size])
    start = int(rng.integers(-60, 60))
    found, expected = model.score(lazy, start=start), model.score(y, start=start)
    for name in "total", "n_scored", "per_step", "channels":
        same(getattr(found, name), getattr(expected, name))


def test_a_task_uses_one_thread(monkeypatch):
    seen, run = [], Observations.run
    mean = MODEL.filter(da.ones((4, 4), chunks=2)).mean
    monkeypatch.setattr(
        Observations, "run", lambda *x: seen.append(ew.get_num_threads()) or run(*x)
    )
    ew.set_num_threads(3)
    mean.compute()
    assert seen == [1] * 4


def test_the_smoother_bridges_a_gap_of_many_chunks():
    y = np.full(4000, np.nan)
    y[[0, -1]] = 2, 8
    model = ew.Model("poisson", discount=0.5)
    mean = model.smooth(da.from_array(y, 300)).mean.compute()
    odds = 2.0 ** np.clip(2 * np.arange(4000) - 3999, -100, 100)
    np.testing.assert_allclose(mean, (2 + 8 * odds) / (1 + odds), rtol=1e-9)


def test_derived_results_and_tables():
    y = counts()
    lazy = da.from_array(y, (25, 4))
    found, expected = MODEL.predict(lazy, 3), MODEL.predict(y, 3)
    for name in "moments", "variance", "natural", "params":
        same(getattr(found, name), getattr(expected, name))
    same(found.interval(80), expected.interval(80))
    same(found.quantile(0.9, exposure=y + 1), expected.quantile(0.9, exposure=y + 1))
    same(found.sf(lazy.rechunk(7), integrated=True), expected.sf(y, integrated=True))
    same(found.cdf(2), expected.cdf(2))
    same(found.to_frame(level=90), expected.to_frame(level=90))
    for per_step in False, True:
        same(*(MODEL.score(x).to_frame(per_step=per_step) for x in (lazy, y)))


def test_exposure_and_times_may_be_lazy_or_not(rng):
    y = counts().T
    exposure, minutes = rng.uniform(1, 2, y.shape), rng.integers(0, 200, 60).cumsum()
    times = np.datetime64("2020-01-01T00:00", "ns") + minutes.astype("m8[m]")
    model = ew.Model("poisson", halflife=np.timedelta64(9, "h"), data_weight=0.8, anchor=2.0)
    plain = {"exposure": exposure, "times": times, "axis": 1}
    chunked = plain | {"exposure": da.from_array(exposure, 9), "times": da.from_array(times, 11)}
    lazy = da.from_array(y, (6, 17))
    ahead = {"future_exposure": 2, "future_times": times[-1] + np.arange(1, 4).astype("m8[h]")}
    for options in plain, chunked:
        same(model.smooth(lazy, **options).mean, model.smooth(y, **plain).mean, 1e-10)
        same(model.predict(lazy, 20, **options).mean, model.predict(y, 20, **plain).mean, 1e-10)
        found = model.forecast(lazy, 3, **options, **ahead)
        same(found.mean, model.forecast(y, 3, **plain, **ahead).mean, 1e-10)
    with pytest.raises(ValueError, match="needs future_exposure"):
        model.forecast(lazy, 3, **chunked)


@pytest.mark.parametrize("dtype", ["f4", "i2", ">f8"])
def test_dtypes(dtype):
    y = np.nan_to_num(counts()).astype(dtype)
    same(MODEL.filter(da.from_array(y, (25, 4))).mean, MODEL.filter(y).mean)


@pytest.mark.parametrize("shape", [(0, 3), (5, 0), (1, 1), (1,), (7,)])
def test_small_shapes(shape):
    y = np.ones(shape)
    same(MODEL.smooth(da.from_array(y, 2)).mean, MODEL.smooth(y).mean)
    same(MODEL.score(da.from_array(y, 2)).total, MODEL.score(y).total)
    same(MODEL.forecast(da.from_array(y, 2), 2).mean, MODEL.forecast(y, 2).mean)


def test_xarray_keeps_labels_and_matches_by_them(rng):
    y = cube()
    lazy = y.chunk(day=25, item=2)
    discount = xr.DataArray([0.5, 0.6, 0.7, 0.8, 0.9], {"item": [5, 6, 7, 8, 9]})
    model = ew.Model("poisson", discount=discount, data_weight=0.8, anchor=2.0)
    exposure = y.copy(data=rng.uniform(1, 2, y.shape)).isel(shop=0, drop=True).sortby("item").T
    found = model.filter(lazy, exposure=exposure.chunk(item=3))
    expected = model.filter(y, exposure=exposure)
    same(found.mean, expected.mean)
    same(model.score(lazy).total, model.score(y).total)
    same(found.to_frame(), expected.to_frame())


def test_components_are_matched_by_name_across_chunks(rng):
    coords = {"time": range(20), "site": list("abcd"), "kind": list("xyz")}
    y = xr.DataArray(rng.poisson(2.0, (20, 4, 3)).astype(float), coords)
    anchor = pd.Series([0.5, 0.2, 0.3], list("zxy"))
    model = ew.Model("multinomial", discount=0.8, data_weight=0.6, anchor=anchor)
    lazy = y.chunk(time=7, site=3, kind=2)
    found, expected = model.filter(lazy), model.filter(y)
    same([found.mean, found.cdf(lazy)], [expected.mean, expected.cdf(y)])


def test_a_forecast():
    y = cube()
    options = {"cumulative": True, "n_paths": 50, "seed": 4, "future_exposure": [1, 2, 3]}
    found, expected = (MODEL.forecast(x, 3, **options) for x in (y.chunk(day=59, item=2), y))
    for name in "mean", "moments", "lower", "upper", "paths":
        same(getattr(found, name), getattr(expected, name))
    same(found.quantile(0.3), expected.quantile(0.3))
    same(found.to_frame(), expected.to_frame())


@pytest.mark.parametrize("pool", ["none", "dynamics", "all"])
def test_a_fit(pool, tmp_path):
    y = cube()
    lazy = y.chunk(day=40, item=4)
    found, expected = (ew.fit(x, "poisson", pool=pool) for x in (lazy, y))
    for name in "loglik", "aic", "dispersion", "n_scored", "status":
        same(getattr(found, name), getattr(expected, name), 1e-7)
    same(found.model.forecast(lazy, 2).mean, expected.model.forecast(y, 2).mean, 1e-6)
    ew.save(found.persist(), tmp_path / "fit")
    table = ew.load(tmp_path / "fit").to_frame()
    pd.testing.assert_frame_equal(table, expected.to_frame(), rtol=1e-6)
    same(found.to_frame(), table, 1e-6)


def test_what_a_fit_estimates_does_not_depend_on_the_chunk():
    y, weight = counts(), np.repeat([1, 0, 0.5, 0.6, 0.7], 2)
    found, expected = (
        ew.fit(x, "poisson", data_weight=weight) for x in (da.from_array(y, (60, 2)), y)
    )
    same(found.stderr, expected.stderr, 1e-9)
    same(found.model.anchor, expected.model.anchor)
    same(found.aic, expected.aic)


def test_ets(rng):
    y = cube().fillna(1) + np.arange(60)[:, None] % 4
    past, later = y[:, :50], y[:, 50:]
    options = {"period": 4, "model": "ANA", "level_gain": rng.uniform(0.1, 0.3, (2, 5))}
    lazy = past.chunk(day=30, item=4)
    found, expected = ew.ets.fit(lazy, **options).persist(), ew.ets.fit(past, **options)
    for name in "model", "status", "params", "aicc":
        same(getattr(found, name), getattr(expected, name))
    ahead, wanted = found.forecast(3, n_paths=9), expected.forecast(3, n_paths=9)
    same([ahead.mean, ahead.upper, ahead.paths], [wanted.mean, wanted.upper, wanted.paths])
    same(found.filter(lazy).seasons, expected.filter(past).seasons)
    same(found.score(later.chunk(), follows=True).total, expected.score(later, follows=True).total)
    same(found.update(later.chunk()).forecast(2).mean, expected.update(later).forecast(2).mean)
    xr.testing.assert_allclose(found.compute().forecast(3).mean, wanted.mean)
    with pytest.raises(ValueError, match="y starts at"):
        found.filter(later.chunk()).level.compute()


@pytest.mark.parametrize(
    "call",
    [
        lambda y: MODEL.filter(y).mean,
        lambda y: MODEL.predict(y, 9).mean,
        lambda y: MODEL.smooth(y).mean,
        lambda y: MODEL.score(y).total,
        lambda y: MODEL.forecast(y).mean,
        lambda y: ew.fit(y, "poisson").loglik,
        lambda y: ew.fit(y, "poisson", pool="all").loglik,
        lambda y: ew.ets.fit(y, model="ANN").loglik,
    ],
)
def test_a_bad_value_has_its_place_in_the_whole_panel(call):
    y = cube()
    y[1, 47, 3] = np.inf
    with pytest.raises(ValueError, match=r"series \('b', 9\), position 47 \(2020-02-17\)"):
        call(y.chunk(day=20, shop=1, item=2)).compute()
    with pytest.raises(ValueError, match=r"series \(1, 3\), position 47;"):
        call(da.from_array(y.values.swapaxes(0, 1), (20, 1, 2))).compute()


def test_a_bad_lazy_exposure_of_a_quantile_is_placed():
    exposure = da.from_array(np.where(np.arange(60) == 9, -1, 1), 5)
    quantile = MODEL.filter(da.ones(60, chunks=7)).quantile(0.5, exposure=exposure)
    with pytest.raises(ValueError, match=r"index 2 of the chunk that starts at \(7,\)"):
        quantile.compute()


def test_constants_per_series_reach_their_chunks():
    y, model = counts(), ew.Model(ew.NegativeBinomial(r=np.arange(1.0, 11)), discount=0.9)
    lazy = da.from_array(y, (25, 4))
    same(model.filter(lazy).variance, model.filter(y).variance)
    same(model.forecast(lazy).upper, model.forecast(y).upper)


def test_times_that_fall_between_chunks_are_refused():
    lazy = MODEL.filter(da.ones(6, chunks=3), exposure=1.0, times=np.array([1, 2, 5, 4, 6, 7])).mean
    with pytest.raises(ValueError, match="times is 4 at series 0, position 3"):
        lazy.compute()


def test_nothing_is_read_until_asked_and_then_only_what_is_needed():
    reads = []

    def read(block_id):
        reads.append(block_id)
        return np.ones((5, 2))

    y = da.map_blocks(read, chunks=((5,) * 4, (2,) * 3), meta=np.empty((0, 0)))
    filtered, smoothed = MODEL.filter(y).mean, MODEL.smooth(y).mean
    MODEL.score(y), MODEL.forecast(y, 2).upper, ew.fit(y, "poisson").model.filter(y).mean
    ew.ets.fit(y, model="ANN").forecast(2).mean  # noqa: B018
    for call in (
        MODEL.stream().update,
        MODEL.outliers,
        ew.MEstimator(ew.Huber(1), discount=0.9).filter,
    ):
        for given in y, xr.DataArray(y):
            with pytest.raises(TypeError, match="y is held by Dask"):
                call(given)
    assert not reads
    filtered[7, 0].compute()
    assert reads == [(0, 0), (1, 0)]
    reads.clear()
    smoothed[:, 0].compute()  # read twice rather than held
    assert [step for step, _ in reads] == [0, 1, 2, 3, 2, 1, 0]


@pytest.mark.parametrize(
    "error, message, call",
    [
        (ValueError, "takes no out", lambda y: MODEL.filter(y, out=np.empty(y.shape))),
        (ValueError, "leave device out", lambda y: MODEL.filter(y, device="cuda")),
        (ValueError, "leave device out", lambda y: ew.fit(y, "poisson", device="cuda")),
        (ValueError, "no progress", lambda y: ew.fit(y, "poisson", progress=True)),
        (TypeError, "unexpected keyword", lambda y: MODEL.smooth(y, exposures=1)),
        (ValueError, "exposure has shape", lambda y: MODEL.filter(y, exposure=y[:3])),
        (ValueError, "unknown size", lambda y: MODEL.filter(y[y[:, 0] > 0])),
        (TypeError, "real numbers", lambda y: MODEL.filter(y.astype(complex))),
        (TypeError, "from_long", lambda y: MODEL.filter(y.to_dask_dataframe())),
        (TypeError, "Dataset", lambda y: MODEL.filter(xr.DataArray(y).to_dataset(name="y"))),
        (ValueError, "level is a percentage", lambda y: MODEL.filter(y).interval(0.5)),
        (TypeError, "compute", lambda y: ew.fit(y, "poisson").model.stream()),
        (TypeError, "compute", lambda y: ew.fit(y, "poisson").model.filter(counts())),
        (TypeError, "compute", lambda y: ew.ets.fit(y, model="ANN").filter(counts())),
        (TypeError, "cannot be plotted", lambda y: MODEL.filter(y).plot()),
    ],
)
def test_refusals_come_at_once(error, message, call):
    with pytest.raises(error, match=message):
        call(da.from_array(counts(), 7))
