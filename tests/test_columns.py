"""The quick ways out of a frame's memory, against each library's own conversions."""

import copy
import datetime
import gc
import io
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ewfast as ew
from ewfast.data import unwrap
from ewfast.data.dates import BadDate, parse_dates

MODEL = ew.Model("gaussian_mean", discount=0.5)
TEXT_COLUMNS = {
    "string": pa.array,
    "large": lambda texts: pa.array(texts, pa.large_string()),
    "view": lambda texts: pa.array(texts, pa.string_view()),
    "sliced": lambda texts: pa.array([None, "x", *texts, "y"])[2:-1],
    "chunked": lambda texts: pa.chunked_array([texts[:1], [], texts[1:]], pa.string()),
    "polars": lambda texts: pl.Series([None, "a text too long for its view", *texts])[2:],
}


@pytest.mark.parametrize("column", TEXT_COLUMNS.values(), ids=TEXT_COLUMNS)
def test_days_are_those_of_numpy(column, rng):
    first, last = np.datetime64("0000-01-01"), np.datetime64("9999-12-31")
    anywhere = first + rng.integers(0, (last - first).astype(int), 5000)
    days = np.r_[np.arange("1899", "1905", dtype="M8[D]"), first, last, anywhere]
    days = np.r_[days, np.arange("1999", "2101", dtype="M8[D]")]
    times = parse_dates(column(days.astype(str).tolist())).times
    assert_array_equal(times, days, strict=True)


@pytest.mark.parametrize("column", TEXT_COLUMNS.values(), ids=TEXT_COLUMNS)
def test_text_that_is_nearly_a_day_is_refused(column):
    ends = "02-29", "02-00", "04-31", "13-01", "00-10", "02-1:", "02-/9", "0:-01", "02_01", "02-0é"
    near = [f"2100-{end}" for end in ends] + ["21O0-02-03", "2100+02-03", "\0" * 10]
    for texts in [[text] for text in near] + [["2100-02-0", "32100-02-04"]]:
        with pytest.raises(BadDate):
            parse_dates(column(["2100-02-01", *texts]))
        with pytest.raises(BadDate):
            parse_dates(column(texts))


@pytest.mark.parametrize("form", ["%m/%d/%Y", "%-d/%-m/%Y", "%d.%m.%Y", "%Y/%-m/%d", "%d-%m-%Y"])
def test_days_in_numbers_are_those_of_strftime(form):
    days = pd.date_range("1899-11-01", "1904-03-20")
    texts, wanted = days.strftime(form).tolist(), days.to_numpy("M8[D]")
    for given in None, form.replace("%-", "%"):
        assert_array_equal(parse_dates(texts, form=given).times, wanted, strict=True)
    wrong = [("1900", "2", "29"), ("1900", "13", "13"), ("1900", "0", "1"), ("1900", "1", "0")]
    for year, month, day in [*wrong, ("0000", "1", "1"), ("190", "1", "1"), ("1900", "1", "001")]:
        text = form.replace("%-", "%").replace("%Y", year).replace("%m", month).replace("%d", day)
        with pytest.raises(BadDate) as caught:
            parse_dates([*texts[:50], text, *texts[50:]])
        assert caught.value.fields["index"] == 50


@pytest.mark.parametrize("zone", ["UTC", "Europe/Berlin", "America/St_Johns", "Asia/Kolkata"])
@pytest.mark.parametrize("how", ["text", "pandas", "polars"])
def test_zoned_times_are_those_of_pandas(zone, how):
    times = pd.date_range("2023-03-01", "2023-11-20", freq="7h", tz=zone, unit="us")
    y = pd.DataFrame({"at": times.astype(str) if how == "text" else times, "a": 1.0})
    calendar = unwrap(pl.from_pandas(y) if how == "polars" else y).calendar
    assert_array_equal(calendar.times, times.tz_convert(None).to_numpy(), strict=True)
    assert_array_equal(calendar.wall, times.tz_localize(None).to_numpy())
    if how == "text":
        for wrong in "2023-11-31 00:00:00+01:00", "2023-11-21 00:00:00", "2023-11-21 00:00+01:60":
            with pytest.raises(BadDate):
                parse_dates(pa.array([*y["at"][:9], wrong]))


@pytest.mark.parametrize("how", ["str", "object", "index", "polars", "polars alone"])
def test_text_dates_keep_their_checks(how, monkeypatch):
    def table(days):
        columns = {"a": np.arange(len(days)), "day": days, "b": 1.0}
        if how.startswith("polars"):
            return pl.DataFrame(columns)
        frame = pd.DataFrame(columns).astype({"day": "str" if how == "str" else object})
        return frame.set_index("day") if how == "index" else frame

    if how == "polars alone":
        monkeypatch.delitem(sys.modules, "pyarrow")
    y = table(["2024-02-27", "2024-02-28", "2024-02-29"])
    assert list(MODEL.filter(y).mean.columns) == list(y.columns)
    assert unwrap(y).future(1).calendar.times[0] == np.datetime64("2024-03-01")
    stamps = unwrap(table(["2024-02-28 10:00", "2024-02-28 11:30"])).calendar.times
    assert_array_equal(stamps, np.array(["2024-02-28T10:00", "2024-02-28T11:30"], "M8[us]"))
    refusals = {"2024-02-26": "back in time at position 2", "2024-02-28": "rows at 2024-02-28"}
    if how != "index":  # which may hold any labels
        refusals |= {"2024-02-30": "not a date", None: "empty in row 2"}
    for last, message in refusals.items():
        with pytest.raises(ValueError, match=message):
            MODEL.filter(table(["2024-02-27", "2024-02-28", last]))


def test_a_column_of_objects_comes_back_as_it_was():
    days = [datetime.date(1, 1, 1), datetime.date(1969, 12, 31), datetime.date(2024, 2, 29)]
    for given in days, [day.isoformat() for day in days]:
        y = pd.DataFrame({"a": 1.0, "day": pd.Series(given, dtype=object), "b": 2.0})
        assert_array_equal(unwrap(y).calendar.times, np.array(days, "M8[D]"), strict=True)
        pd.testing.assert_frame_equal(mean := MODEL.filter(y).mean, y)
        mean.iloc[0, 1] = None
        assert y["day"].tolist() == given


@pytest.mark.parametrize("shape", [(3, 2), (700, 30), (1500, 17), (20_000, 3)])
@pytest.mark.parametrize(
    "kinds",
    ["Int64", "Float64", "Float32", "UInt8", "Boolean", "Int8 UInt64", "Float32 Int16 Boolean"],
)
def test_polars_nulls_are_nan_in_any_chunks(shape, kinds, rng):
    y = rng.integers(0, 2 if "Boolean" in kinds else 100, shape).astype(float)
    y[:, 1:][rng.random((shape[0], shape[1] - 1)) < 0.1] = y[-1, -1] = np.nan
    columns = {}
    for k, column in enumerate(y.T):
        kind = getattr(pl, kinds.split()[k % len(kinds.split())])
        whole = pl.Series(np.r_[np.full(k, np.nan), column], nan_to_null=True).cast(kind)
        cut = k + rng.integers(len(y))
        columns[f"s{k}"] = whole[k:cut].append(whole[cut:])
    frame = pl.DataFrame(columns)
    chunks, batch = frame.n_chunks("all"), unwrap(frame)
    assert_array_equal(batch.values[..., 0], y)
    assert batch.dtype == (np.float32 if kinds == "Float32" else np.float64)
    assert frame.n_chunks("all") == chunks


@pytest.mark.parametrize("shape", [(0, 2), (3, 2), (1500, 17)])
@pytest.mark.parametrize(
    "kinds",
    [
        *("Int64", "Float32", "boolean", "bool", "Sparse[float32]", "Sparse[int]"),
        *(
            "uint8[pyarrow] bool[pyarrow]",
            "float[pyarrow] halffloat[pyarrow]",
            "UInt8 bool float32",
        ),
    ],
)
def test_pandas_nulls_are_nan(shape, kinds, rng):
    y, kinds = rng.integers(0, 2, shape).astype(float), kinds.split()
    if kinds[0] not in ("bool", "Sparse[int]"):
        y[:, 0] = y[1::7, :: len(kinds)] = np.nan
    columns = {k: pd.Series(x).astype(kinds[k % len(kinds)]) for k, x in enumerate(y.T)}
    frame = pd.DataFrame(columns, copy=False)
    before, batch = frame.copy(), unwrap(frame)
    assert_array_equal(MODEL.filter(batch).mean, MODEL.filter(y.astype(batch.dtype)).mean)
    assert_array_equal(batch.values[..., 0], y)
    assert batch.dtype == (np.float32 if "float" in kinds[0].lower() else np.float64)
    pd.testing.assert_frame_equal(frame, before)


@pytest.mark.parametrize("library", [pl, pd])
def test_columns_read_in_place_outlive_their_frame(library, rng):
    y = rng.normal(size=(1024, 16))
    frame = library.DataFrame({"s0": y[:, 0].copy()})
    for k in range(1, 16):
        if library is pd:
            frame[f"s{k}"] = y[:, k]
        else:  # in two chunks, which only the first column lacks
            frame.insert_column(k, pl.Series(f"s{k}", y[:9, k]).append(pl.Series(y[9:, k])))
    batch = unwrap(frame)
    assert not isinstance(batch.in_place(), np.ndarray)
    twin = copy.deepcopy(batch)
    del frame
    gc.collect()
    assert_array_equal(MODEL.filter(batch).mean, MODEL.filter(y).mean)
    del batch
    assert_array_equal(MODEL.filter(twin).mean, MODEL.filter(y).mean)
    assert_array_equal(twin.values[..., 0], y)


def test_columns_that_are_not_aligned_are_copied(rng):
    y = rng.normal(size=(1024, 16))
    columns = {k: np.frombuffer(bytes(k) + x.tobytes(), offset=k) for k, x in enumerate(y.T)}
    assert_array_equal(MODEL.filter(pd.DataFrame(columns, copy=False)).mean, MODEL.filter(y).mean)


@pytest.mark.parametrize("library", [pd, pl])
def test_a_chunk_with_no_rows_adds_no_series(library):
    def table(text):
        return library.read_csv(io.StringIO(text))

    for name in "date", "sold on":
        y, stream = table(f"{name},a,b\n2024-01-01,4,2\n"), MODEL.stream()
        stream.update(y)
        for empty in [y[:0], table("date,a,b\n")] if name == "date" else [y[:0]]:
            assert list(stream.update(empty).mean.columns) == [name, "a", "b"]
        assert stream.labels == ["a", "b"]
        assert_allclose(stream.update(table(f"{name},a,b\n2024-01-02,1,2\n")).mean["a"], [2])
