"""Alarms: their tails against SciPy, and a baseline that an outbreak does not move."""

from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr
from pandas.testing import assert_frame_equal
from scipy import stats

import ewfast as ew

close = np.testing.assert_allclose
DAYS = pd.date_range("2025-01-06", periods=190, name="ds")
NOW = 140
FITS = {
    "poisson": lambda y, **k: ew.fit(y, "poisson", discount=0.7, data_weight=0.9, **k),
    "ets": lambda y, **k: ew.fit(y, "ets", period=7, model="ANA", level_gain=0.2, **k),
    "pooled": lambda y: ew.fit(y, "negative_binomial", period=7, discount=0.7, data_weight=0.9),
}
KINDS = pytest.mark.parametrize("kind", FITS)


@pytest.fixture
def cases(rng):
    counts = rng.poisson([4, 20, 60], (len(DAYS), 3)) * 1.0
    return pd.DataFrame(counts, DAYS, pd.Index(list("abc"), name="unique_id"))


def long_of(wide, library=pd, absent="zero"):
    table = wide.stack().dropna().rename("y").reset_index().query("y > 0")
    table = pl.from_pandas(table) if library is pl else table
    return ew.Panel.from_long(table, absent=absent, freq="D")


def every_row(wide, absent):
    return ew.Panel.from_long(wide.stack().rename("y").reset_index(), absent=absent)


def of(table, series):
    return table[table["unique_id"] == series]


def test_a_familys_tails_are_those_of_its_predictor(cases):
    exposure = pd.Series(np.linspace(1, 2, len(DAYS)), DAYS)
    fit, tonight = FITS["poisson"](cases[:NOW], exposure=exposure), cases[NOW : NOW + 5]
    law = fit.predict(tonight, follows=True, exposure=exposure)
    options = {"chance": 1, "patience": 0, "exposure": exposure}
    high, low = (fit.alarms(tonight, side=side, **options) for side in ("high", "low"))
    close(high["probability"], law.sf(tonight - 1).stack())
    close(low["probability"], law.cdf(tonight).stack())
    close(high["expected"], law.mean.mul(exposure[tonight.index], axis=0).stack())
    plain = stats.poisson.sf(high["observed"] - 1, high["expected"])
    close(high["probability"], plain, atol=0.08)


def test_the_tails_of_ets_are_those_of_its_forecast(cases):
    y = cases + np.sin(np.arange(len(DAYS)))[:, None] / 3
    fit = FITS["ets"](y[:NOW])
    for skipped in 0, 3:  # days that have no row
        ahead = fit.forecast(skipped + 1)
        for q, side in (0.999, "high"), (0.2, "low"):
            found = fit.alarms(ahead.quantile(q)[skipped:], chance=1)
            close(found["probability"], min(q, 1 - q), rtol=1e-3)
            close(found["expected"], ahead.mean.iloc[-1])
            assert set(found["side"]) == {side}


@KINDS
def test_an_outbreak_does_not_become_its_own_baseline(cases, kind):
    cases.iloc[NOW + 2 : NOW + 14, 1] += 30
    fit, recent = FITS[kind](cases[:NOW]), cases[NOW : NOW + 20]
    found = of(fit.alarms(recent, side="high"), "b")
    assert list(found["ds"]) == list(DAYS[NOW + 2 : NOW + 14])
    assert list(found["run"]) == list(range(1, 13)) and (found["expected"] < 26).all()
    assert len(of(fit.alarms(recent, side="high", patience=0), "b")) < 7


@KINDS
@pytest.mark.parametrize("form", [pd.DataFrame, long_of])
def test_night_after_night_through_a_file_is_one_call(cases, kind, form, tmp_path):
    cases.iloc[NOW + 1 : NOW + 6, 1] += 30
    cases.iloc[NOW + 3, 2] = 0  # so a long table has no row for it
    whole = FITS[kind](form(cases[:NOW])).alarms(form(cases[NOW : NOW + 8]), chance=1)
    ew.save(FITS[kind](form(cases[:NOW])), tmp_path / "fit")
    nights = []
    for day in range(NOW, NOW + 8):
        fit, tonight = ew.load(tmp_path / "fit"), form(cases[day : day + 1])
        nights.append(fit.alarms(tonight, chance=1))
        ew.save(fit.update(tonight), tmp_path / "fit")
    found, whole = (
        x.set_index(["ds", "unique_id"]).sort_index() for x in (pd.concat(nights), whole)
    )
    assert_frame_equal(found, whole)
    assert found.loc[(DAYS[NOW + 3], "c"), "probability"] < 1e-6

    plain = FITS[kind](form(cases[:NOW])).update(form(cases[NOW : NOW + 8]))
    close(ew.load(tmp_path / "fit").forecast(2).mean, plain.forecast(2).mean)  # which saw it all


@KINDS
@pytest.mark.parametrize("every", [1, 3])
def test_a_lasting_change_is_learnt_in_the_end(cases, kind, every):
    cases.iloc[NOW::every, 1] += 40
    fit = FITS[kind](cases[:NOW])
    found = of(fit.alarms(cases[NOW:], chance=1, patience=5), "b")
    assert (found["expected"][: 5 * every - every + 1] < 26).all()
    assert found["expected"][-6:].mean() > 20 + 20 / every


@KINDS
def test_a_correction_keeps_the_baseline(cases, kind):
    cases.iloc[NOW : NOW + 9, 1] += 30
    fit = FITS[kind](cases[:NOW])
    fit.alarms(cases[NOW : NOW + 1])
    cases.iloc[20, 0] += 1
    found = of(fit.apply(cases[: NOW + 8]).alarms(cases[NOW + 8 : NOW + 9]), "b")
    assert list(found["run"]) == [9]


@KINDS
def test_launches_and_delistings_raise_no_alarm(cases, kind):
    cases["new"] = np.where(np.arange(len(DAYS)) > NOW + 2, 300.0, np.nan)
    cases.iloc[NOW + 1 :, 2] = 0
    fit = FITS[kind](cases.iloc[:NOW, :3]).update(cases.iloc[NOW : NOW + 1, :3], ended=["c"])
    judged = fit.alarms(cases[NOW + 1 : NOW + 9], chance=1)
    assert of(judged, "c").empty and list(of(judged, "new")["ds"]) == list(DAYS[NOW + 6 : NOW + 9])


def test_every_container_gives_the_same_table(cases):
    cases.iloc[NOW + 1 : NOW + 4, 1] += 30
    forms = [pd.DataFrame, np.asarray, xr.DataArray, lambda y: pl.from_pandas(y.reset_index())]
    forms += [long_of, lambda y: long_of(y, pl)]
    forms += [lambda y: every_row(y, None)]
    first, *others = (
        FITS["poisson"](form(cases[:NOW])).alarms(form(cases[NOW : NOW + 6]), chance=1)
        for form in forms
    )
    timed = FITS["poisson"](every_row(cases[:NOW], "irregular"), time_unit=np.timedelta64(1, "D"))
    others.append(timed.alarms(every_row(cases[NOW : NOW + 6], "irregular"), chance=1))
    for table in others:
        close(table["probability"], first["probability"], rtol=1e-6)
    turned = FITS["poisson"](cases[:NOW]).alarms(cases.iloc[NOW : NOW + 6, ::-1], chance=1)
    alone = FITS["poisson"](cases["b"][:NOW]).alarms(cases["b"][NOW : NOW + 6], chance=1)
    for table in of(turned, "b"), alone:
        close(table["probability"], of(first, "b")["probability"])


def test_a_quiet_night_is_an_empty_table_with_its_columns(cases):
    found = FITS["poisson"](cases[:NOW]).alarms(cases[NOW : NOW + 1], chance=1e-9)
    assert found.empty
    assert list(found) == ["unique_id", "ds", "observed", "expected", "side", "probability", "run"]


@KINDS
@pytest.mark.parametrize("form", ["frame", "zero", "missing"])
def test_a_night_with_no_series_is_one_with_no_values(cases, kind, form):
    cases.iloc[NOW, 0] = cases.iloc[NOW + 2, 0] = 60.0  # the first sets the baseline apart
    cases.iloc[NOW + 1] = 0.0 if form == "zero" else np.nan
    held = (lambda y: y) if form == "frame" else partial(every_row, absent=form)
    fit = FITS[kind](held(cases[:NOW])).update(held(cases[NOW : NOW + 1]), patience=26)
    night, after = cases[NOW + 1 : NOW + 2], held(cases[NOW + 2 : NOW + 3])
    nothing = night[[]] if form == "frame" else held(night[:0])
    assert fit.alarms(nothing).empty
    found, expected = (fit.update(y).alarms(after) for y in (nothing, held(night)))
    assert len(of(expected, "a")) == 1
    # An empty table has no date, so its zeros are judged with the next night's.
    found = found[found["ds"] == DAYS[NOW + 2]].reset_index(drop=True)
    # A pooled fit steps over a series that is absent with no seasonal effect.
    assert_frame_equal(found, expected, rtol=1e-3 if kind == "pooled" else 1e-9)


@KINDS
def test_bad_input_is_named(cases, kind):
    fit = FITS[kind](cases[:NOW])
    with pytest.raises(ValueError, match="already consumed"):
        fit.alarms(cases[NOW - 1 : NOW + 1])
    with pytest.raises(ValueError, match="chance"):
        fit.alarms(cases[NOW:], chance=95)
    cases.iloc[NOW + 4, 1] = np.inf
    with pytest.raises(ValueError, match="series 'b', position 4"):
        fit.alarms(cases[NOW:])
    assert fit.watch is None


def test_a_covariate_explains_what_would_be_an_alarm(cases):
    event = pd.Series(np.where(np.arange(len(DAYS)) % 20 == 3, "fair", None), DAYS, name="event")
    cases += 40 * event.notna().to_numpy()[:, None]
    x = event.reset_index()
    fit, recent = FITS["ets"](long_of(cases[:NOW]), x=x), long_of(cases[NOW : NOW + 5])
    assert fit.alarms(recent, x=x, chance=1e-4, side="high").empty
    unplanned = fit.alarms(
        recent, x=x.assign(event=np.nan), chance=1e-4
    )  # as an empty column reads
    assert list(of(unplanned, "b")["ds"]) == [DAYS[NOW + 3]]


def test_angles_have_no_tails():
    with pytest.raises(ValueError, match="von_mises"):
        ew.fit(np.linspace(0, 1, 9), "von_mises").alarms([0.5])


def test_a_change_that_the_model_cannot_learn_names_the_remedy(cases):
    cases.iloc[NOW:, 1] += 40
    fit = ew.fit(cases[:NOW], "poisson", discount=0.7, data_weight=0.0)
    with pytest.warns(UserWarning, match="'b'.*fit again"):
        assert fit.alarms(cases[NOW:], side="high")["run"].max() == 50


@pytest.mark.parametrize("absent", [None, "missing"])
def test_covariates_follow_series_that_come_and_go(cases, absent, rng):
    cases.iloc[: NOW + 2, 0] = cases.iloc[NOW - 40 :, 2] = np.nan
    cases.iloc[NOW + 3 :, 1] += 30
    table = cases.stack().dropna().rename("y").reset_index()
    x = table.drop(columns="y").assign(price=rng.uniform(1, 2, len(table)))

    def panel(start, stop):
        return ew.Panel.from_long(table[table["ds"].isin(DAYS[start:stop])], absent=absent)

    fit = FITS["ets"](panel(0, NOW), x=x).update(panel(NOW, NOW + 6), x=x, patience=26)
    for own in fit, fit.apply(panel(0, NOW + 6), x=x):
        assert list(of(own.alarms(panel(NOW + 6, NOW + 7), x=x), "b")["run"]) == [4]


def test_days_that_a_whole_table_lacks_are_no_steps(cases):
    open_days = cases.drop(DAYS[[30, 100, NOW - 5, NOW + 2]])
    wide, long = (
        FITS["poisson"](form(open_days[:130]))
        for form in (pd.DataFrame, partial(every_row, absent=None))
    )
    expected = wide.alarms(open_days[130:145], chance=1)["probability"]
    close(long.alarms(every_row(open_days[130:145], None), chance=1)["probability"], expected)
    later = long.apply(every_row(open_days[:144], None))
    found = later.alarms(every_row(open_days[144:145], None), chance=1)
    close(found["probability"], expected[-3:], rtol=0.01)
