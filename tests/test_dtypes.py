"""Every ordinary type of Arrow and pandas, as ids, times and values, in memory and when saved."""

import datetime
import sys
import uuid
from decimal import Decimal

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pytest
import xarray as xr
from numpy.testing import assert_allclose

import ewfast as ew
from ewfast.data import shortcuts

HALF = ew.Model("poisson", discount=0.5)
from_long = ew.Panel.from_long

DAYS = pa.array(np.repeat(np.arange(3), 2).astype("M8[D]"))
VALUES = pa.array([9, 18, None, None, 0, 0])
EXPECTED = [9, 18, 9, 18, 1.8, 3.6]
PLAIN = {"unique_id": pa.array(["b", "a"] * 3), "ds": DAYS, "y": VALUES}
DECIMALS = [None if x is None else Decimal(x) for x in VALUES.to_pylist()]
ARROW = [
    ("unique_id", pa.array(["b", "a"] * 3, pa.string_view())),
    ("unique_id", pa.array([b"b", b"a"] * 3, pa.binary_view())),
    ("unique_id", pa.array([uuid.UUID(int=i).bytes for i in (2, 1)] * 3, pa.uuid())),
    ("unique_id", pa.table(pl.DataFrame({"a": ["b", "a"] * 3}, {"a": pl.Categorical}))["a"]),
    ("unique_id", pa.array([Decimal(2), Decimal(1)] * 3, pa.decimal64(5, 1))),
    ("unique_id", pa.array([2**64 - 1, 2**64 - 2] * 3, pa.uint64())),
    ("unique_id", pa.array([2**62 + 1, 2**62] * 3)),
    ("unique_id", pa.array([2, 1] * 3, pa.timestamp("ns", "Europe/Oslo"))),
    ("unique_id", pa.array([2, 1] * 3, pa.duration("ns"))),
    ("unique_id", pa.array([2, 1] * 3, pa.time32("s"))),
    ("ds", DAYS.cast(pa.string()).cast(pa.string_view())),
    ("ds", DAYS.cast(pa.date64())),
    ("ds", DAYS.cast(pa.timestamp("s", "+05:30"))),
    ("ds", DAYS.dictionary_encode()),
    ("ds", pc.run_end_encode(DAYS)),
    ("ds", DAYS.cast(pa.int32()).dictionary_encode()),
    ("y", pa.array(DECIMALS, pa.decimal32(5, 1))),
    ("y", pa.array(DECIMALS, pa.decimal64(5, 1))),
    ("y", pa.array(DECIMALS, pa.decimal256(50, 1))),
    ("y", VALUES.cast(pa.float32()).cast(pa.float16())),
    ("y", VALUES.dictionary_encode()),
    ("y", pc.run_end_encode(VALUES)),
]


def check_panel(table, path):
    stream, panel = HALF.stream(), from_long(table)
    assert_allclose(stream.update(panel).mean, EXPECTED, rtol=1e-6)
    ew.save(stream, path)
    loaded = ew.load(path)
    assert loaded.labels == panel.ids
    ahead = loaded.forecast(level=None).to_frame()
    assert_allclose(sorted(np.asarray(ahead["mean"])), EXPECTED[-2:], rtol=1e-6)


@pytest.mark.parametrize(("role", "column"), ARROW, ids=[f"{k} {x.type}" for k, x in ARROW])
def test_arrow_types(role, column, tmp_path):
    table = pa.table(PLAIN | {role: column})
    for each in table, table.to_pandas(types_mapper=pd.ArrowDtype):
        check_panel(each, tmp_path / "stream")
    wide = pa.concat_tables([table.select(["ds", "y"]).slice(row, 1) for row in (0, 2, 4)])
    is_category = pa.types.is_dictionary(column.type) and column.type.value_type != pa.date32()
    found = HALF.filter(wide["y"]).mean if is_category else HALF.filter(wide).mean["y"]
    assert_allclose(found, EXPECTED[::2], rtol=1e-6)


def test_an_arrow_table_made_by_polars():
    table = pa.table(pl.DataFrame(PLAIN | {"ds": DAYS.cast(pa.string())}))
    assert table["unique_id"].type == pa.string_view()
    assert_allclose(HALF.filter(from_long(table)).mean, EXPECTED)


@pytest.mark.parametrize(
    ("role", "change"),
    [
        ("y", lambda x: x.astype("Sparse[float]")),
        ("y", lambda x: x.astype(pd.SparseDtype(float, 0))),
        ("y", lambda x: x.astype("UInt8")),
        ("unique_id", lambda x: pd.array([2**62 + 1, 2**62] * 3, "Int64")),
        ("unique_id", lambda x: pd.arrays.SparseArray([0, 1] * 3)),
        ("unique_id", lambda x: pd.cut([2, 1] * 3, 2)),
        ("unique_id", lambda x: pd.PeriodIndex(["2021", "2020"] * 3, freq="Y")),
        ("ds", lambda x: x.dt.to_period("D").astype("category")),
        ("ds", lambda x: x.dt.tz_localize("dateutil/Europe/Oslo")),
        ("ds", lambda x: x.dt.tz_localize("Europe/Oslo").astype(object)),
    ],
)
def test_pandas_types(role, change, tmp_path):
    table = pa.table(PLAIN).to_pandas(date_as_object=False)
    table[role] = change(table[role])
    check_panel(table, tmp_path / "stream")
    assert_allclose(HALF.filter(table[["ds", "y"]][::2]).mean["y"], EXPECTED[::2])


NANOSECONDS = pd.to_datetime([1, 2], unit="ns")


@pytest.mark.parametrize(
    "labels",
    [
        NANOSECONDS,
        NANOSECONDS.tz_localize("Europe/Oslo"),
        pd.DatetimeIndex(["2024-01-01", "2024-07-01"], tz="Europe/Oslo"),
        pd.DatetimeIndex(["2024-01-01", None]),
        pd.to_timedelta([1, 1000], unit="ns"),
        pd.Index([1.5, np.nan]),
        pd.Index(["a", np.nan]),
        pd.Index([1, pd.NA], dtype="Int64"),
        pd.MultiIndex.from_tuples([("a", 1.0), ("a", np.nan)]),
        pd.period_range("2024", periods=2, freq="Q"),
        pd.Index([datetime.time(9), datetime.time(10)]),
    ],
    ids=lambda labels: str(labels.dtype),
)
def test_labels_are_kept_when_saved(labels, tmp_path):
    frame = pd.DataFrame([[9.0, 18.0], [0.0, 0.0]], columns=labels)
    cube = frame if labels.nlevels > 1 else xr.DataArray(frame, dims=["time", "series"])
    for y, turned in (frame, frame.iloc[:, ::-1]), (cube, frame.iloc[:, ::-1]):
        stream = ew.Model("poisson", discount=pd.Series([0.5, 0.125], labels)).stream()
        stream.update(y[:1])
        ew.save(stream, tmp_path / "stream")
        loaded = ew.load(tmp_path / "stream")
        assert list(map(str, loaded.labels)) == list(map(str, stream.labels))
        assert_allclose(loaded.update(turned[1:]).mean, [[2, 3]])
        assert len(loaded.labels) == 2


def test_polars_ids_keep_their_nanoseconds(tmp_path):
    check_panel(pl.DataFrame(PLAIN | {"unique_id": np.tile(NANOSECONDS, 3)}), tmp_path / "stream")


HISTORY = pd.DataFrame({"unique_id": [1, 2] * 6, "ds": np.repeat(range(6), 2), "y": range(12)})


def lazily(parts):
    return ew.chunked.from_long(
        dd.from_map(lambda k: parts[k], range(len(parts)), enforce_metadata=False)
    )


def forecasts(panel):
    table = HALF.forecast(panel, level=None).to_frame()
    table = table.compute() if hasattr(table, "compute") else table
    return sorted(table.itertuples(index=False))


@pytest.mark.parametrize("as_index", [False, True])
@pytest.mark.parametrize(
    "dtypes",
    [
        ("int64", "int64"),
        ("int64", "float64"),
        ("float32", "int8"),
        ("Int64", "int64[pyarrow]"),
        ("category", "int64"),
    ],
)
def test_dask_keeps_a_series_whole_whatever_the_dtypes_of_its_id(dtypes, as_index, tmp_path):
    parts = [HISTORY[6 * k : 6 * k + 6].astype({"unique_id": x}) for k, x in enumerate(dtypes)]
    parts = [part.set_index("unique_id") for part in parts] if as_index else parts
    assert forecasts(lazily(parts)) == forecasts(from_long(HISTORY))
    if dtypes[0] == "int64":
        for number, part in enumerate(parts):
            part.to_parquet(tmp_path / f"{number}.parquet", index=as_index)
        panel = ew.chunked.from_long(dd.read_parquet(tmp_path))
        assert forecasts(panel) == forecasts(from_long(HISTORY))
        assert_allclose(
            np.sort(HALF.filter(panel).mean.compute()),
            np.sort(HALF.filter(from_long(HISTORY)).mean),
        )


def test_dask_refuses_ids_that_no_dtype_holds():
    first, second = HISTORY[:6], HISTORY[6:]
    with pytest.raises(ValueError, match="holds text in some partitions"):
        lazily([first, second.astype({"unique_id": str})])
    large = first.assign(unique_id=first["unique_id"] + 2**60)
    with pytest.raises(ValueError, match="too large"):
        lazily([large, second.astype({"unique_id": float})])


def test_shortcuts_equal_the_public_calls(monkeypatch):
    frame = pd.DataFrame({"day": pd.date_range("2024", periods=3), "a": [9, None, 0], "b": 1})
    inputs = (
        frame,
        frame[["a"]],
        frame.set_index("day")["a"],
        pl.DataFrame({"a": [9, None], "b": 1}),
        pl.DataFrame(np.arange(1024.0 * 16).reshape(1024, 16)),
        frame[["a", "day", "b"]].astype({"day": str}),
        frame.assign(day=frame.day.dt.tz_localize("Europe/Paris")),
        frame.assign(day=frame.day.dt.to_period("D")),
    )
    quick = [HALF.filter(y).mean for y in inputs]

    class Renamed:
        """A frame whose private names are gone."""

        def __init__(self, frame):
            self.frame = frame

        def __getattr__(self, name):
            return getattr(self.frame, name.replace("_", "gone", name.startswith("_")))

    readers = "pandas_arrays", "pandas_column", "is_one_array"
    for name in *readers, "polars_columns_joined", "polars_addresses":
        function = getattr(shortcuts, name)
        monkeypatch.setattr(shortcuts, name, lambda x, *more, f=function: f(Renamed(x), *more))
    monkeypatch.setitem(sys.modules, "pandas.api.internals", None)
    for y, expected in zip(inputs, quick, strict=True):
        assert HALF.filter(y).mean.equals(expected)
    pd.testing.assert_series_equal(quick[2], inputs[2].ewm(alpha=0.5).mean())
    assert inputs[3].shape == (2, 2) and inputs[3]["a"].len() == 2
