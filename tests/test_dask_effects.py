"""Seasons and covariates on Dask data, against the same calls in memory."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import ewfast as ew

from .test_dask import same
from .test_dask_tables import panels

DAYS = pd.date_range("2024-01-01", periods=70, name="ds")
ITEMS = pd.Index(list("abcdefg"), name="unique_id")
TOLERANCE = 1e-9
FITS = [{"family": "ets", "model": "ANN", "period": 6.5}, {"period": 6.5, "pool": "partial"}]


@pytest.fixture(scope="module")
def shop():
    """Only the last item has the event "gala"."""
    rng = np.random.default_rng(0)
    price = rng.uniform(1, 2, (70, 7)) * np.arange(1, 8)
    event = np.repeat(rng.choice(["", "fair"], (70, 1)), 7, axis=1)
    event[::9, -1] = "gala"
    wave = 0.5 * np.cos(2 * np.pi * np.arange(70)[:, None] / 6.5)
    y = rng.poisson(np.exp(3 + wave - price / np.arange(1, 8) + 0.5 * (event != "")))
    variables = {"y": 1.0 * y, "price": price, "event": event}
    return xr.Dataset({k: (("ds", "unique_id"), x) for k, x in variables.items()}).assign_coords(
        ds=DAYS, unique_id=ITEMS
    )


@pytest.mark.parametrize("options", FITS)
def test_xarray(shop, options):
    lazy = shop.chunk(ds=40, unique_id=3)
    x, y = [data.drop_vars("y") for data in (lazy, shop)], [lazy.y, shop.y]
    fits = [ew.fit(y[k][:50], x=x[k], **options) for k in range(2)]
    pd.testing.assert_frame_equal(*(fit.effects.to_frame() for fit in fits))
    same(*(fits[k].score(y[k][:60], x=x[k]).total for k in range(2)))
    same(fits[1].score(y[0][:60], x=x[0]).total, fits[1].score(y[1][:60], x=x[1]).total)
    later = [fits[k].update(y[k][50:60], x=x[k]) for k in range(2)]
    expected = later[1].forecast(10, x=x[1])
    same(later[0].forecast(10, x=x[0]).upper[80], expected.upper[80])
    xr.testing.assert_allclose(later[0].compute().forecast(10, x=x[1]).mean, expected.mean)
    with pytest.raises(ValueError, match="lacks the column 'price'"):
        later[0].forecast(10)


@pytest.mark.parametrize("options", FITS)
def test_arrays(shop, options):
    y, x = shop.y.values, shop.price.values[..., None]
    lazy = ew.fit(da.from_array(y[:60], (60, 4)), x=da.from_array(x[:60], 30), **options)
    fit = ew.fit(y[:60], x=x[:60], **options)
    same(lazy.forecast(10, x=x[60:]).mean, fit.forecast(10, x=x[60:]).mean)
    x = np.where(np.arange(7)[:, None] == 5, np.nan, x[60:])
    with pytest.raises(ValueError, match=r"x\[0\] is missing at series 5"):
        lazy.forecast(10, x=x).mean.compute()


@pytest.mark.parametrize("split", ["id", "time"])
@pytest.mark.parametrize("options", FITS)
def test_long_tables(shop, split, options):
    table = shop.to_dataframe(["unique_id", "ds"]).reset_index()
    lazy, panel = panels(table[table.ds < DAYS[60]], split)
    x = table.drop(columns="y").sample(frac=1, random_state=0)
    lazy_x = dd.from_pandas(x.reset_index(drop=True), npartitions=3)
    found, fit = ew.fit(lazy, x=lazy_x, **options), ew.fit(panel, x=x, **options)
    expected = fit.forecast(10, x=x).to_frame()
    same(found.forecast(10, x=lazy_x).to_frame(), expected)
    same(found.forecast(10, x=x).to_frame(), expected)
    same(fit.apply(lazy, x=lazy_x).forecast(10, x=x).to_frame(), expected)
    same(found.score(lazy, x=lazy_x).total, fit.score(panel, x=x).total)
    with pytest.raises(ValueError, match="must be a table"):
        ew.fit(lazy, x=np.ones(60), **options)


@pytest.mark.parametrize(("scale", "kind"), [(0.2, "counts"), (40, None), (0.37, "ETS")])
def test_the_choice_is_that_in_memory(shop, scale, kind):
    y = shop.y * scale if kind == "ETS" else np.floor(shop.y * scale)
    lazy, fit = ew.fit(y.chunk(unique_id=2)), ew.fit(y)
    assert repr(lazy.summary()) == repr(fit.summary()) and (kind or "") in repr(fit)
    same(lazy.forecast(3).upper[80], fit.forecast(3).upper[80], TOLERANCE)


def test_groups_and_exposure(shop):
    groups = dict(zip(ITEMS, "xxyyxzz", strict=True))
    options = {"family": "poisson", "groups": groups, "exposure": shop.price}
    y = shop.y.chunk(ds=30, unique_id=3)
    lazy, fit = ew.fit(y, **options), ew.fit(shop.y, **options)
    same(lazy.params, fit.params, TOLERANCE)
    np.testing.assert_allclose(lazy.model.discount, fit.model.discount, TOLERANCE)
    found, expected = (one.predict(z, exposure=shop.price) for one, z in ((lazy, y), (fit, shop.y)))
    same([found.level, found.sf(y)], [expected.level, expected.sf(shop.y)], TOLERANCE)

    table = shop.y.to_dataframe().reset_index()
    lazy, panel = panels(table.assign(store=table.unique_id.map(groups)), "time")
    fits = ew.fit(lazy, "counts", groups="store"), ew.fit(panel, "counts", groups="store")
    same(*(fit.forecast(2).to_frame() for fit in fits), TOLERANCE)
