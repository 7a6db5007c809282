"""What is drawn is what the result holds."""

import io
from xml.etree import ElementTree

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import ewfast as ew

MODEL = ew.Model("poisson", discount=0.8, data_weight=0.7, anchor=4)
BAND = "95% band for the mean"


@pytest.fixture(autouse=True)
def _no_window():
    plt.switch_backend("agg")
    yield
    plt.close("all")


@pytest.fixture
def frame(rng):
    days = pd.date_range("2024-01-01", periods=30, name="day")
    return pd.DataFrame(rng.poisson(4.0, (30, 6)).astype(float), days, list("abcdef"))


def assert_band(collection, low, high):
    corners = np.concatenate([path.vertices for path in collection.get_paths()])
    at = pd.Series(corners[:, 1]).groupby(corners[:, 0])
    np.testing.assert_allclose([at.min(), at.max()], [low, high])


def test_an_estimate_shows_data_path_and_band(frame):
    estimate = MODEL.smooth(frame)
    figure = estimate.plot(["e", "b"], level=90)
    low, high = estimate.interval(90)
    for name, ax in zip("eb", figure.axes, strict=True):
        data, path = ax.lines
        assert ax.get_title("left") == name
        np.testing.assert_array_equal(data.get_xdata(), frame.index)
        np.testing.assert_array_equal(data.get_ydata(), frame[name])
        np.testing.assert_allclose(path.get_ydata(), estimate.mean[name])
        assert_band(ax.collections[0], low[name], high[name])


@pytest.mark.parametrize("several", [np.array, pd.Index, pd.Series])
def test_series_may_be_chosen_by_any_sequence(frame, several):
    def titles(y, series):
        return [ax.get_title("left") for ax in MODEL.filter(y).plot(several(series)).axes]

    assert titles(frame, ["e", "b"]) == ["e", "b"]
    assert titles(frame.to_numpy(), [4, 1]) == ["series 4", "series 1"]


def test_the_first_series_are_drawn_by_default_and_that_is_said(frame):
    figure = MODEL.filter(frame.to_numpy()).plot()
    assert len(figure.axes) == 4
    assert figure.get_suptitle() == "The first 4 of 6 series"


def test_counts_are_drawn_per_unit_of_exposure_at_their_times():
    (ax,) = MODEL.filter([2.0, 9, 0], exposure=[1.0, 3, 0], times=[0.0, 2, 7]).plot().axes
    np.testing.assert_array_equal(ax.lines[0].get_xydata(), [[0, 2], [2, 3], [7, np.nan]])


def test_a_panel_series_keeps_its_own_span():
    table = pd.DataFrame({"unique_id": list("abab"), "ds": [1, 3, 2, 2], "y": [1.0, 7, 2, 5]})
    panel = ew.Panel.from_long(table)
    (ax,) = MODEL.filter(panel).plot("b").axes
    np.testing.assert_array_equal(ax.lines[0].get_xydata(), [[2, 5], [3, 7]])
    (ax,) = MODEL.forecast(panel, 2).plot("a").axes
    assert [line.get_xdata().tolist() for line in ax.lines] == [[1, 2], [3, 4]]


def test_a_variance_is_drawn_as_a_deviation():
    (ax,) = ew.Model("gaussian_variance", discount=0.5).filter([-3.0, 0]).plot().axes
    np.testing.assert_allclose(
        [x.get_ydata() for x in ax.lines[1:]], [[3, 3**0.5], [-3, -(3**0.5)]]
    )


def test_shares_go_on_one_axes():
    votes = pd.DataFrame({"x": [2.0, 0], "_y": [2.0, 1], "z": [0.0, 1]})
    (ax,) = ew.Model("multinomial", discount=0.5).filter(votes).plot().axes
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["x", "_y", "z", BAND]
    np.testing.assert_allclose([x.get_ydata() for x in ax.lines[2:4]], [[0.5, 0.5], [0.5, 0.5]])


def test_a_line_of_angles_breaks_where_it_wraps():
    (ax,) = ew.Model("von_mises", discount=0.01).filter([3.0, 3.3]).plot(level=None).axes
    np.testing.assert_allclose(ax.lines[0].get_ydata(), [3, 3.3 - 2 * np.pi])
    np.testing.assert_allclose(ax.lines[1].get_ydata(), [3, np.nan, 3.3 - 2 * np.pi], atol=0.01)


def test_a_wide_first_band_does_not_set_the_scale_and_no_data_are_cut_off():
    model = ew.Model("gaussian_variance", discount=0.9)
    _, axes = plt.subplots(2, sharey=True)
    model.filter([1.0, -1] * 20).plot(level=99.9, ax=axes[0])
    assert axes[0].get_ylim()[1] < 2
    model.filter([1.0, 50]).plot(ax=axes[1])
    assert axes[0].get_ylim()[1] > 50


def test_a_fan(frame):
    forecast = MODEL.forecast(frame, 5, level=(80, 95))
    (ax,) = forecast.plot("c", past=10).axes
    data, path = ax.lines
    np.testing.assert_array_equal(data.get_ydata(), frame["c"][-10:])
    np.testing.assert_array_equal(path.get_xdata(), pd.date_range("2024-01-31", periods=5))
    np.testing.assert_allclose(path.get_ydata(), forecast.mean["c"])
    for level, band in zip((80, 95), ax.collections, strict=True):
        assert_band(band, forecast.lower[level]["c"], forecast.upper[level]["c"])


def test_a_stream_forecast_takes_its_data_by_label(frame):
    stream = MODEL.stream()
    stream.advance(frame)
    assert len(stream.forecast(1).plot("a").axes[0].lines) == 1
    (ax,) = stream.forecast(1).plot("a", y=frame.iloc[:, ::-1]).axes
    np.testing.assert_array_equal(ax.lines[0].get_ydata(), frame["a"])


def test_a_forecast_without_dates_counts_from_the_last_step():
    (ax,) = MODEL.forecast([1.0, 2, 3], 2).plot().axes
    assert [line.get_xdata().tolist() for line in ax.lines] == [[-2, -1, 0], [1, 2]]


@pytest.mark.parametrize("measure", ["rmse", "coverage"])
def test_a_study(measure):
    study = ew.monte_carlo(MODEL, (120, 60), 16, seed=0, methods=("two_step", "joint"))
    table, figure = study.summary(), study.plot(measure)
    assert [ax.get_title("left") for ax in figure.axes] == ["discount", "data_weight", "anchor"]
    rows = (table["parameter"] == "anchor") & (table["method"] == "joint")
    x, values = figure.axes[2].containers[1].lines[0].get_xydata().T
    np.testing.assert_allclose(x, [60, 120], rtol=0.02)
    np.testing.assert_allclose(values, table[measure][rows][::-1])


def test_labels_stay_text(frame):
    names = [r"$\nonsense{$", "from $5 to $6"]
    frame = pd.DataFrame(frame.to_numpy()[:, :2], pd.RangeIndex(30, name=names[0]), names)
    for ax in None, plt.subplots()[1]:
        picture = io.StringIO()
        with plt.rc_context({"svg.fonttype": "none"}):
            MODEL.filter(frame).plot(ax=ax).savefig(picture, format="svg")
        assert all(f">{name}<" in picture.getvalue() for name in names)


def words(ax):
    return ax.get_xlabel(), ax.get_ylabel(), [x.get_text() for x in ax.get_legend().get_texts()]


def test_axes_and_bands_say_what_they_are(frame):
    assert words(MODEL.filter(frame).plot("a").axes[0]) == ("day", "count", ["data", "mean", BAND])
    table = frame.stack().rename("sold").reset_index().assign(hours=8.0)
    panel = ew.Panel.from_long(table, id="level_1", time="day", value="sold", exposure="hours")
    assert MODEL.filter(panel).plot("a").axes[0].get_ylabel() == "sold per unit of exposure"
    fan = ["data", "forecast mean", "80% prediction interval", "95% prediction interval"]
    (ax,) = MODEL.forecast(panel, 2, future_exposure=8).plot("a").axes
    assert words(ax) == ("day", "sold", fan)
    (ax,) = ew.Model("gaussian_variance", discount=0.5).filter([-3.0, 0]).plot().axes
    spread = ["data", "± standard deviation", "95% band for the standard deviation"]
    assert words(ax) == ("step", "value", spread)


def test_a_power_law_shows_its_median_on_a_log_axis():
    model, y = ew.Model(ew.Pareto(scale=2), discount=0.9), [3.0, 400, 2.5, 90]
    estimate = model.filter(y)
    assert np.isinf(estimate.mean[-1])
    for result, median in (estimate, estimate.quantile(0.5)), (model.forecast(y, 1), None):
        (ax,) = result.plot().axes
        assert ax.get_yscale() == "log" and ax.get_ylim()[0] > 0
        expected = estimate.quantile(0.5)[-1] if median is None else median
        np.testing.assert_allclose(ax.lines[1].get_ydata(), expected)


def test_an_empty_series_says_so(frame):
    frame["b"] = np.nan
    fit = ew.fit(frame, "poisson")
    for result in MODEL.filter(frame), fit.smooth(frame), fit.forecast(3), fit.score(frame):
        full, empty = result.plot(["a", "b"]).axes
        assert not full.texts and "no " in empty.texts[0].get_text()
        assert empty.get_xlim()[0] > 19_000  # in days since 1970


def cells(result):
    page = ElementTree.fromstring(result._repr_html_())
    return [[cell.text for cell in row] for row in page.iter("tr")]


def test_results_show_as_tables_in_a_notebook(frame):
    names = ["<script>alert(1)</script>", "a & $b$"]
    fit = ew.fit(frame[["a", "b"]].set_axis(names, axis=1), "poisson")
    assert [row[0] for row in cells(fit)] == ["series", *names]
    header, first, *_ = cells(forecast := fit.forecast(20, n_paths=100))
    assert header == list(forecast.to_frame()) and len(_) == 29
    assert first[:3] == [names[0], "2024-01-31", f"{forecast.mean.iloc[0, 0]:.4g}"]
    assert "The first 30 of 40 rows" in forecast._repr_html_()
    assert cells(fit.forecast(20, n_paths=10**6))[0][-1] == "mean"
    study = ew.monte_carlo(MODEL, 60, 16, seed=0)
    assert cells(study)[0] == list(study.summary().columns)


def test_refusals(frame):
    estimate = MODEL.filter(frame)
    with pytest.raises(ValueError, match="series 'z' is not among"):
        estimate.plot("z")
    with pytest.raises(ValueError, match="positions"):
        MODEL.filter(frame.to_numpy()).plot(6)
    with pytest.raises(ValueError, match="needs 4 axes, and ax holds 2"):
        estimate.plot(ax=plt.subplots(2)[1])
    with pytest.raises(ValueError, match="limit is 48"):
        estimate.plot(["a"] * 49, level=None)
