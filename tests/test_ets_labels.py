"""ETS on labelled containers, its plots, and its long calls."""

import _thread
import pickle
import time

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr

import ewfast as ew
from ewfast import ets
from ewfast_kernels.ets import search

from .test_ets import close, same, seasonal


@pytest.fixture
def frame(rng):
    y = seasonal(rng, 48, 3) * [1, 5, 20]
    y[:6, 1] = y[30, 2] = np.nan
    return pd.DataFrame(y, pd.date_range("2010-01-01", periods=48, freq="QS"), ["a", "b", "c"])


def panel_of(frame, library="pandas", absent="missing", **options):
    long = frame.rename_axis("ds").melt(var_name="unique_id", value_name="y", ignore_index=False)
    long = long.dropna().reset_index().sample(frac=1, random_state=0)
    long = pl.from_pandas(long) if library == "polars" else long
    return ew.Panel.from_long(long, absent=absent, freq="QS", **options)


def wide(table, column):
    table = table.to_pandas() if isinstance(table, pl.DataFrame) else table
    return table.pivot(index="ds", columns="unique_id", values=column)


def test_a_frame_keeps_its_labels_and_dates(frame, tmp_path):
    fit, plain = ets.fit(frame, 4), ets.fit(frame.to_numpy(), 4)
    assert fit.model.to_dict() == dict(zip("abc", plain.model, strict=True))
    assert list(fit.summary()["series"]) == list(fit.to_frame().iloc[:, 0]) == ["a", "b", "c"]
    same(fit.to_frame()["aicc"], plain.aicc)
    ew.save(fit, tmp_path / "fit")
    for each in fit, ew.load(tmp_path / "fit"), pickle.loads(pickle.dumps(fit)):
        ahead = each.forecast(2).mean
        same(ahead, plain.forecast(2).mean)
        assert list(ahead.index) == list(pd.to_datetime(["2022-01-01", "2022-04-01"]))
        with pytest.raises(ValueError, match=r"starts at series 'a', position 0 \(2010-04-01\)"):
            each.score(frame[1:])
    same(fit.filter(frame).to_frame()["level"], plain.filter(frame.to_numpy()).level.T.ravel())
    assert ets.fit(frame["b"], 4).to_frame()["model"].tolist() == [fit.model["b"]]


def test_series_and_fixed_values_are_matched_by_label(frame):
    gains = {"c": 0.3, "a": 0.1, "b": 0.2}
    fit = ets.fit(frame, 4, "MAdM", level_gain=gains)
    assert fit.params["level_gain"].to_dict() == gains
    close(ets.fit(frame[["c", "a"]], 4, "MAdM", **fit.params).loglik, fit.loglik[["c", "a"]])
    some = frame[["c", "b"]]
    same(fit.filter(some).fitted, fit.filter(frame).fitted[["c", "b"]])
    same(fit.apply(some).forecast(3).mean, fit.forecast(3).mean[["c", "b"]])
    close(fit.score(frame["b"].dropna()).total, fit.score(frame).total["b"])
    with pytest.raises(ValueError, match="no parameters for series 'z'"):
        fit.score(frame.rename(columns={"b": "z"}))


def test_updates_follow_labels_and_dates(frame):
    fit = ets.fit(frame[:37], 4)
    updated = fit.update(frame[37:40][["c", "a"]]).update(frame[40:][["b", "c", "a"]])
    frame.iloc[37:40, 1] = np.nan
    pd.testing.assert_frame_equal(
        *(each.forecast(5).to_frame() for each in (updated, fit.apply(frame)))
    )
    close(fit.score(frame[37:], follows=True).total, fit.score(frame, start=37).total)
    with pytest.raises(ValueError, match="already consumed"):
        fit.update(frame[36:])
    with pytest.raises(ValueError, match="next step is at 2019-04"):
        ets.fit(frame[:37]).update(frame[38:])


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_a_panel_agrees_with_its_wide_form(frame, library, tmp_path):
    frame.iloc[34:38, 0] = np.nan
    fit, expected = ets.fit(panel_of(frame[:37], library), 4), ets.fit(frame[:37], 4)
    same(wide(fit.forecast(5).to_frame(), "upper_95"), expected.forecast(5).upper[95])
    whole = panel_of(frame, library)
    same(wide(fit.filter(whole).to_frame(), "season"), expected.filter(frame).season)
    total = fit.score(whole, start=37).to_frame()
    close(sorted(total["total"]), sorted(expected.score(frame, start=37).total))
    ew.save(fit, tmp_path / "fit")
    ahead = ew.load(tmp_path / "fit").update(panel_of(frame[37:], library)).forecast(5).to_frame()
    close(wide(ahead, "upper_95"), expected.apply(frame).forecast(5).upper[95])
    same(wide(ahead, "mean").index, expected.apply(frame).forecast(5).mean.index)
    assert sorted(fit.to_frame()["model"]) == sorted(expected.model)


def test_a_series_that_ends_early_is_forecast_from_its_own_end(frame):
    frame = frame[["a", "b"]].copy()
    frame.iloc[35:, 0] = np.nan
    fit = ets.fit(panel_of(frame[:40], absent=None), 4)
    ahead = fit.forecast(3).mean
    pd.testing.assert_series_equal(
        ahead["a"],
        ets.fit(frame["a"][:35], 4).forecast(3).mean,
        check_names=False,
        check_freq=False,
    )
    later = fit.update(panel_of(frame[40:])).forecast(3).to_frame()
    close(wide(later, "upper_80"), ets.fit(frame[:40], 4).apply(frame).forecast(3).upper[80])


def test_a_backtest_refits_a_panel_at_each_origin(frame):
    options = {"period": 4, "model": "combine"}
    result = ew.backtest(panel_of(frame), "ets", origins=[5, 31, 40], horizon=4, **options)
    order = panel_of(frame).ids
    for origin, upper in zip(result.origins, result.upper[95], strict=True):
        same(upper, ets.fit(frame[:origin], **options).forecast(4).upper[95][order])


def test_a_cube_is_matched_along_its_dimensions(rng):
    y = seasonal(rng, 40, 6).reshape(40, 2, 3)
    coords = {"shop": ["p", "q"], "time": pd.date_range("2020", periods=40), "item": [7, 8, 9]}
    cube = xr.DataArray(y.swapaxes(0, 1), coords)
    fit, plain = ets.fit(cube[:, :30], 4), ets.fit(y[:30], 4)
    same(fit.model, plain.model)
    ahead = fit.update(cube[::-1, 30:]).forecast(3).mean
    close(ahead.transpose("time", ...).sel(shop=["p", "q"]), plain.apply(y).forecast(3).mean)
    with pytest.raises(ValueError, match="but the fit has"):
        fit.update(cube[:1, 30:])


def test_what_ets_cannot_honour_is_refused(frame):
    long = pd.DataFrame({"unique_id": "a", "ds": frame.index, "y": frame["a"], "w": 2.0})
    for options, name in ({"weights": "w"}, "weights"), ({"absent": "irregular"}, "times"):
        with pytest.raises(ValueError, match=f"y carries {name}"):
            ets.fit(ew.Panel.from_long(long, **options))
    with pytest.raises(ValueError, match=r"series 'b', position 6 \(2011-07-01\)"):
        ets.fit(frame * [1, -1, 1], model="MNN")


def test_plots_show_the_chosen_series(frame):
    plt = pytest.importorskip("matplotlib.pyplot")
    plt.switch_backend("agg")
    frame = frame.rename(columns={"c": "$c_{$"})
    fit = ets.fit(frame, 4, "ANA")
    parts = fit.filter(frame)
    figure = parts.plot("$c_{$")
    figure.canvas.draw()
    names = [ax.get_ylabel() for ax in figure.axes]
    assert names == ["data and fit", "level", "season of 4", "residuals"]
    same(figure.axes[2].lines[0].get_ydata(), parts.season["$c_{$"])
    data, mean = fit.forecast(8).plot("a").axes[0].lines
    same(data.get_ydata(), frame["a"])
    same(mean.get_ydata(), fit.forecast(8).mean["a"])
    plt.close("all")


def test_progress_is_shown_when_asked(frame, capsys):
    ets.fit(frame, 4, progress=True)
    assert "3/3" in capsys.readouterr().err


def test_ctrl_c_reaches_into_a_long_fit(rng, monkeypatch):
    estimate, losses = search.estimate, []

    def interrupted(*arguments):
        *_, work, _, reports, _ = arguments
        time.sleep(0.1)
        _thread.interrupt_main()
        for _ in range(3000):
            time.sleep(0 if work.stop[0] else 0.01)
        estimate(*arguments)
        losses.append(reports[0, search.LOSS])

    monkeypatch.setattr(search, "estimate", interrupted)
    with pytest.raises(KeyboardInterrupt):
        ets.fit(seasonal(rng, 2000), 400, "ANA")
    assert losses == [np.inf]
