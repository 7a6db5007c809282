"""Reading which group each series belongs to."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr

import ewfast as ew
from ewfast.data import unwrap
from ewfast.data.groups import read_groups
from ewfast.results.fit import form_of

STORES = {"c": "south", "a": "north", "b": "south"}
WIDE = pd.DataFrame(np.ones((4, 3)), columns=pd.Index(list("cab"), name="item"))
LIBRARIES = [pd.DataFrame, pl.DataFrame, pa.table]


def each(given, y=WIDE, **options):
    batch = form_of(y) if isinstance(y, ew.Fit) else unwrap(y)
    codes, labels = read_groups(given, batch, "by", **options)
    return [labels.keys[code] if code >= 0 else None for code in codes]


def panel(library=pd.DataFrame, days=range(6), stores=STORES):
    rows = [(item, day) for day in days for item in stores]
    columns = {
        "item": [item for item, _ in rows],
        "day": [day for _, day in rows],
        "y": [float(day % 3) for _, day in rows],
        "store": [stores[item] for item, _ in rows],
        "shelf": [7 + (item == "b" and day == 3) for item, day in rows],
    }
    return ew.Panel.from_long(library(columns), id="item", time="day", absent="zero")


@pytest.mark.parametrize(
    "given",
    [
        STORES | {"unknown": "east"},
        pd.Series(STORES).sort_index(),
        pd.Series(STORES, dtype="category"),
        pd.Series(STORES).to_frame("store").iloc[::-1],
        *(kind({"item": list("abcc"), "store": ["north", *["south"] * 3]}) for kind in LIBRARIES),
        pd.DataFrame({"store": ["north", "south", "south"], "item": list("abc")}),
        xr.DataArray(["north", "south", "south"], {"item": list("abc")}),
        STORES.get,
        ["south", "north", "south"],
        np.array(["south", "north", "south"]),
        pl.Series(["south", "north", "south"]),
    ],
)
def test_every_form_gives_the_same_groups(given):
    assert each(given) == ["south", "north", "south"]
    assert read_groups(given, unwrap(WIDE), "by").labels.keys == ["north", "south"]


def test_levels_and_coordinates_are_named():
    columns = pd.MultiIndex.from_tuples([(2, "x"), (1, "y"), (2, "y")], names=["store", "item"])
    y = WIDE.set_axis(columns, axis=1)
    assert each("store", y) == [2, 1, 2]
    assert each(["item", "store"], y) == [("x", 2), ("y", 1), ("y", 2)]
    assert each(pd.Series({1: "p", 2: "q"}).rename_axis("store"), y) == ["q", "p", "q"]
    cube = xr.DataArray(np.ones((4, 2, 3)), {"town": ("shop", list("uvu"))}, ["time", "k", "shop"])
    assert each("town", cube) == list("uvuuvu")


@pytest.mark.parametrize("library", LIBRARIES)
def test_a_column_of_a_long_table_outlasts_saving_and_updates(library, tmp_path):
    assert each("store", panel(library)) == ["north", "south", "south"]
    with pytest.raises(ValueError, match=r"'shelf'.* one value for each series.*'item', 'store'"):
        each("shelf", panel(library))
    ew.save(ew.fit(panel(library), "poisson", pool="all"), tmp_path / "fit.ewf")
    fit = pickle.loads(pickle.dumps(ew.load(tmp_path / "fit.ewf")))
    fit = fit.update(panel(library, [6], {"b": "east", "d": "north"}))
    assert each("store", fit) == ["north", "east", "south", "north"]


def test_a_series_without_a_group_is_named():
    for given in {"a": 1, "c": 1}, {"a": 1, "b": None, "c": 1}, pd.Series([1, None, 1], [*"abc"]):
        with pytest.raises(ValueError, match="by has no group for series 'b'"):
            each(given)
        assert each(given, complete=False) == [1, 1, None]
    with pytest.raises(ValueError, match="a group for each of the 3 series"):
        each([1, 2])
