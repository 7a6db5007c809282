"""Seasons and covariates as columns, against the same columns built by hand."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import ewfast as ew
from ewfast.core.blocks import Block
from ewfast.data import unwrap
from ewfast.effects import Design
from ewfast.results.effects import effects_table
from ewfast_kernels import effects

DAYS = pd.date_range("2023-12-20", periods=40, name="ds")


def dated(index, count=2):
    return pd.DataFrame(np.ones((len(index), count)), index, list("abc")[:count])


def sales():
    """Forty days of two items, of which "b" starts late. The last ten are the future."""
    rng = np.random.default_rng(0)
    events = np.where(DAYS.day == 25, "xmas", np.where(DAYS.day_of_week == 6, "fair", None))
    parts = [
        pd.DataFrame(
            {"unique_id": name, "ds": DAYS, "y": 1.0, "price": level * rng.uniform(1, 2, 40)}
        ).assign(event=events)[start:]
        for name, level, start in (("a", 1, 0), ("b", 100, 7))
    ]
    table = pd.concat(parts, ignore_index=True)
    return table[table.ds < DAYS[30]], table.drop(columns="y")


@pytest.mark.parametrize(
    ("index", "period", "expected"),
    [
        (DAYS, (365, 7), [("week", 7, 6), ("year", 365.2425, 12)]),
        (pd.bdate_range("2024", periods=30), 7, [("week", 5, 4)]),
        (DAYS[DAYS.day_of_week != 5], "week", [("week", 6, 5)]),
        (
            pd.date_range("2024", periods=30, freq="MS"),
            (12, 4),
            [("season_4", 4, 3), ("year", 12, 8)],
        ),
        (
            pd.date_range("2024", periods=30, freq="h"),
            ("day", 168),
            [("day", 24, 16), ("week", 168, 24)],
        ),
        (pd.RangeIndex(30), {2.5: None, 30: 2}, [("season_2.5", 2.5, 2), ("season_30", 30, 4)]),
        (DAYS, 1, []),
    ],
)
def test_seasons_get_the_harmonics_that_the_calendar_shows(index, period, expected):
    terms = Design.read(unwrap(dated(index)), period).terms
    assert [(x.name, x.period, len(x.harmonics)) for x in terms] == expected


@pytest.mark.parametrize("index", [DAYS, pd.RangeIndex(40), pd.bdate_range("2024", periods=40)])
def test_seasons_go_on_where_the_data_end(index):
    y, period = dated(index), (7, 365.25, 9.5)
    whole = Design.with_columns(unwrap(y), period).matrix(0)
    design = Design.read(unwrap(y[:30]), period)
    later = design.columns(unwrap(y[30:31]), follows=True)
    ahead = later.design.columns(unwrap(y[:31]).future(9))
    np.testing.assert_array_equal(np.vstack([later.matrix(0), ahead.matrix(1)]), whole[30:])


def test_seasons_follow_the_dates():
    y = dated(DAYS.delete([3, 11]))
    matrix = Design.with_columns(unwrap(y), ("week", "year")).matrix(0)
    days = (y.index - DAYS[0]).days
    np.testing.assert_allclose(matrix[:, 3], np.sin(4 * np.pi * days / 7), atol=1e-12)
    share = (y.index.day_of_year - 1) / (365 + y.index.is_leap_year)
    np.testing.assert_allclose(matrix[:, 6], np.cos(2 * np.pi * share), atol=1e-12)


@pytest.mark.parametrize("library", [pd.DataFrame, pl.from_pandas, pa.Table.from_pandas])
def test_a_long_table_is_matched_by_id_and_time(library, tmp_path):
    past, x = sales()
    batch = unwrap(ew.Panel.from_long(library(past.reset_index(drop=True))))
    shuffled = library(x.sample(frac=1, random_state=0).reset_index(drop=True))
    columns = Design.with_columns(batch, None, shuffled)
    assert columns.design.names == ["price", "event=fair", "event=xmas"]
    assert [variable.shared for variable in columns.variables] == [False, True]

    means = past.groupby("unique_id").price.transform("mean")
    scale = np.sqrt(((past.price / means - 1) ** 2).mean())
    ew.save(columns.design, tmp_path / "design")
    design = pickle.loads(pickle.dumps(ew.load(tmp_path / "design")))
    ahead = design.columns(batch.future(10), shuffled)
    own, mean = x[x.unique_id == "b"], means.iloc[-1]
    expected = np.c_[(own.price / mean - 1) / scale, own.event == "fair", own.event == "xmas"]
    np.testing.assert_allclose(np.vstack([columns.matrix(1), ahead.matrix(1)]), expected)

    filled = np.full((23, 3), np.nan)
    effects.fill(columns.of(Block(batch, slice(0, 2))), 1, filled)
    np.testing.assert_allclose(filled, expected[:23])


def test_every_form_of_x_gives_the_same_columns():
    x = sales()[1].query("unique_id == 'a'").drop(columns="unique_id")
    y, indexed = dated(DAYS[:30]), x.set_index("ds")
    wide = {name: pd.concat({"b": one, "a": one}, axis=1) for name, one in indexed.items()}
    both = pd.concat([x.assign(item="b"), x.assign(item="a")])
    forms = [
        (y, x),
        (y, indexed[::-1]),
        (y, pl.from_pandas(x)),
        (y, indexed.astype({"event": "category"})),
        (y, dict(indexed.items())),
        (y, wide),
        (ew.Panel.from_long(both[both.ds < DAYS[30]].assign(y=1), id="item"), wide),
        (y, indexed[:30].to_numpy()),
        (y.rename_axis(columns="item"), both),
        (y.to_numpy(), indexed[:30]),
        (y.to_numpy(), {name: list(one[:30]) for name, one in indexed.items()}),
        (y.stack().to_xarray(), indexed.to_xarray()),
        (y.stack().to_xarray(), indexed),
    ]
    price, event = indexed.price[:30], indexed.event[:30]
    expected = np.c_[(price - price.mean()) / price.std(ddof=0), event == "fair", event == "xmas"]
    for data, form in forms:
        np.testing.assert_allclose(Design.with_columns(unwrap(data), 1, form).matrix(1), expected)


def test_a_frame_like_y_is_one_covariate():
    y, x = dated(DAYS[:30]), dated(DAYS).cumsum()[["b", "a"]] * [2, 1]
    batch = unwrap(y)
    design = Design.read(batch, None, x)
    assert design.names == ["x"] and design.centres.tolist() == [[15.5], [31]]
    cube = unwrap(y.rename_axis(columns="item").stack().to_xarray())
    for form, planned, place in [
        (batch, x[:-1], "'a'.*2024-01-28"),
        (batch, {"x": x[["a"]]}, "'b'.*2024-01-19"),
        (batch, {"x": x.a[:-1]}, "'a'.*2024-01-28"),
        (cube, {"x": x[:-1].rename_axis(columns="item").stack().to_xarray()}, "'a'.*2024-01-28"),
    ]:
        with pytest.raises(ValueError, match=rf"x\['x'\] is missing at series {place}"):
            design.columns(form.future(10), planned)


def test_absent_days_leave_a_forecast_its_dates():
    batch, x = unwrap(dated(DAYS[:30].delete([3, 11]))), {"day": pd.Series(range(40), DAYS)}
    design = Design.read(batch, None, x)
    np.testing.assert_array_equal(design.future(batch, 10).calendar.times, DAYS[30:])


def test_a_new_series_centres_on_its_first_value():
    past, x = sales()
    design = Design.read(unwrap(ew.Panel.from_long(past[past.unique_id == "a"])), None, x)
    columns = design.columns(unwrap(ew.Panel.from_long(past)), x)
    assert columns.design.centres[1, 0] == past[past.unique_id == "b"].price.iloc[0]
    assert columns.design.centres[0, 0] == design.centres[0, 0]


def test_bad_covariates_are_named():
    past, x = sales()
    batch = unwrap(ew.Panel.from_long(past))
    design, future = Design.read(batch, 7, x), batch.future(10)
    last = x.index == x.index[-1]
    for planned, message in [
        (None, r"lacks the column 'price'.*series 'a'.*2024-01-19"),
        (x.drop(columns="event"), r"lacks the column 'event'"),
        (x[:-1], r"x\['price'\] is missing at series 'b'.*2024-01-28"),
        (x[x.unique_id == "a"], r"x\['price'\] is missing at series 'b'.*2024-01-19"),
        (x.assign(event=x.event.mask(last, "new")), r"x\['event'\] is 'new' at .*'b'.*2024-01-28"),
        (x.assign(price=x.price.mask(last, np.inf)), r"x\['price'\] is inf at series 'b'"),
        (pd.concat([x, x[last]]), "two rows at 2024-01-28 for series 'b'"),
    ]:
        with pytest.raises(ValueError, match=message):
            design.columns(future, planned)
    assert not design.columns(future, x.assign(event=np.nan)).matrix(0)[:, 7:].any()
    with pytest.raises(ValueError, match="no covariates"):
        Design.read(batch, 7).columns(future, x)
    with pytest.raises(ValueError, match="'y', which is y"):
        Design.read(batch, 7, past)
    with pytest.raises(ValueError, match=r"x\['price'\] is missing at series 'a', position 0"):
        Design.read(batch, 7, x[1:])
    Design.read(unwrap(ew.Panel.from_long(past.assign(y=past.y.shift()))), 7, x[1:])
    with pytest.raises(ValueError, match="no season 'day'"):
        Design.read(batch, "day")


def test_effects_are_reported_in_the_users_units():
    past, x = sales()
    batch = unwrap(ew.Panel.from_long(past))
    columns, own = Design.with_columns(batch, 7, x), past[past.unique_id == "b"]
    truth = 0.02 * own.price + 3.0 * (own.event == "xmas") + (own.ds.dt.day_of_week == 1)
    matrix = np.c_[columns.matrix(1), np.ones(len(own))]
    beta = np.linalg.lstsq(np.delete(matrix, 7, axis=1), truth, rcond=None)[0]
    beta = np.tile(np.insert(beta[:-1], 7, 0), (2, 1))
    table = effects_table(columns.design, batch, beta, np.ones_like(beta), False).to_frame()
    found = table[table.unique_id == "b"].set_index(["term", "at"]).effect
    assert list(found["week"].index) == ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"]
    np.testing.assert_allclose(found["week"], np.eye(7)[1] - 1 / 7, atol=1e-9)
    np.testing.assert_allclose(found["price"], 0.02)
