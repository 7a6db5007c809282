"""A partitioned long table against the same table in memory."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import ewfast as ew

from .test_dask import DATES, MODEL, same, same_column


def sales():
    """Sparse enough that no series has every date, and series end on different days."""
    y = pd.DataFrame(MODEL.simulate(60, 7, seed=5), DATES.rename("ds"), list("abcdefg"))
    y.iloc[40:, :2] = y.iloc[:9, 3] = 0
    long = y.melt(var_name="unique_id", value_name="y", ignore_index=False).reset_index()
    return long[long["y"] > 2].reset_index(drop=True)


def panels(table, split, **options):
    if split == "id":
        parts = [table[table["unique_id"].isin(list(ids))] for ids in ("ab", "", "cde", "fg")]
        lazy = dd.from_map(lambda k: parts[k], range(4), meta=table[:0])
    else:
        table = table.sort_values("ds", kind="stable", ignore_index=True)
        lazy = dd.from_pandas(table, npartitions=5)
    return ew.chunked.from_long(lazy, **options), ew.Panel.from_long(table, **options)


@pytest.mark.parametrize("split", ["id", "time"])
def test_partitions_share_the_calendar_of_the_whole_table(split):
    lazy, panel = panels(sales(), split, absent="zero", freq="D")
    assert lazy.moved == (split == "time")
    discount = dict(zip("gfedcba", np.linspace(0.5, 0.9, 7), strict=True))
    model = ew.Model("poisson", discount=discount, data_weight=0.7, anchor=3.0)
    same(model.smooth(lazy).to_frame(), model.smooth(panel).to_frame())
    same(model.filter(lazy).interval(), model.filter(panel).interval())
    same(model.score(lazy, start=-5).total, model.score(panel, start=-5).total)
    same(*(model.forecast(x, 2, n_paths=20).to_frame() for x in (lazy, panel)))


def test_each_series_has_its_own_end():
    ends = dict.fromkeys("abcdef", DATES[-1]) | {"b": pd.Timestamp("2020-03-09")}
    lazy, panel = panels(sales(), "id", absent="zero", freq="D", end=ends)
    same(lazy.to_frame(), panel.to_frame())


def test_rows_of_one_time_keep_their_order_through_a_shuffle():
    table = sales()
    table["ds"] = table["ds"].dt.month
    lazy, panel = panels(table, "time", absent="irregular")
    same(MODEL.filter(lazy, exposure=1.0).mean, MODEL.filter(panel, exposure=1.0).mean)


@pytest.mark.parametrize("split, pool", [("time", "none"), ("id", "dynamics"), ("id", "all")])
def test_a_fit(split, pool):
    lazy, panel = panels(sales(), split, absent="zero")
    found, expected = (ew.fit(x, "poisson", pool=pool) for x in (lazy, panel))
    same(found.to_frame(), expected.to_frame(), 1e-6)
    wanted = expected.model.forecast(panel, 1).mean
    same(found.model.forecast(lazy, 1).mean, wanted, 1e-6)
    computed = found.compute()
    same_column(computed.aic, expected.aic, 1e-6)
    np.testing.assert_allclose(computed.model.forecast(panel, 1).mean, wanted, rtol=1e-6)
    if pool != "none":
        assert found.model.discount == pytest.approx(expected.model.discount, rel=1e-6)


def test_ets():
    lazy, panel = panels(sales(), "time", absent="zero", freq="D")
    found, expected = (ew.ets.fit(x, model="ANN") for x in (lazy, panel))
    same(found.forecast(2).to_frame(), expected.forecast(2).to_frame())
    same(found.filter(lazy).level, expected.filter(panel).level)
    same_column(found.compute().forecast(2).mean, expected.forecast(2).mean)


def test_bad_input():
    table = sales()
    with pytest.raises(ValueError, match="say what an absent row means"):
        MODEL.filter(ew.chunked.from_long(dd.from_pandas(table, npartitions=2))).mean.compute()
    with pytest.raises(ValueError, match="value names the column 'sold'"):
        ew.chunked.from_long(dd.from_pandas(table, npartitions=2), value="sold")
    table.loc[table.index[-1], "y"] = -1
    lazy, panel = panels(table, "time", absent="zero")
    with pytest.raises(ValueError, match="series 'g'") as expected:
        MODEL.filter(panel)
    with pytest.raises(ValueError) as found:
        MODEL.filter(lazy).mean.compute()
    assert str(found.value) == str(expected.value)
    for call in (
        lambda: ew.Model("poisson", discount=[0.9] * 7).filter(lazy),
        lambda: ew.fit(lazy, "poisson", data_weight=[0.9] * 7),
        lambda: MODEL.filter(lazy, weights=np.ones(len(table))),
    ):
        with pytest.raises(ValueError, match="by label"):
            call()
    with pytest.raises(TypeError, match="y is held by Dask"):
        MODEL.stream().update(lazy)
