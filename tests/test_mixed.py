"""`ew.fit(y)` on a panel whose series call for several kinds of model.

The oracle is each kind's own fit of its series, which other tests check.
"""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import ewfast as ew
from ewfast.cli import main

N = 98  # the steps that are fitted, of 112
KINDS = {"counts": ["a", "c", "e", "g"], "bernoulli": ["open"], "ets": ["rising", "real"]}


@pytest.fixture(scope="module")
def shop():
    rng, t = np.random.default_rng(3), np.arange(N + 14)
    days = pd.date_range("2025-01-06", periods=len(t), name="day")
    names = pd.Index(["a", "rising", "c", "open", "e", "real", "g"], name="item")
    offer = pd.DataFrame(1.0 * (rng.random((len(t), 7)) < 0.2), days, names)
    y = pd.DataFrame(1.0 * rng.poisson((1 + offer) * (1 + (t[:, None] % 7 > 4))), days, names)
    y["rising"], y["real"] = rng.poisson(20 + 3.0 * t), rng.normal(5 + offer["real"])
    y["open"] = rng.random(len(t)) < 0.6
    y = y.astype(float)
    y.loc[days[:20], "c"] = y.loc[days[50], "real"] = np.nan
    return y, {"offer": offer}, ew.fit(y[:N], x={"offer": offer})


@pytest.fixture(scope="module")
def alone(shop):
    y, x, _ = shop
    fits = [(ew.fit(y[:N][names], x=x), names) for names in KINDS.values()]

    def each(question):
        return pd.concat([question(fit, y[names]) for fit, names in fits], axis=1)[y.columns]

    return each


def long(y, **options):
    table = y.stack().dropna().reset_index(name="sold").sample(frac=1, random_state=0)
    return ew.Panel.from_long(table, id="item", time="day", value="sold", **options)


def wide(forecast, column="mean"):
    return forecast.to_frame().pivot(index="day", columns="item", values=column)


def test_each_series_gets_its_kind_and_the_summary_says_why(shop):
    fit = shop[2]
    assert {k: list(fit.kind.index[fit.kind == k]) for k in fit.fits} == KINDS
    text, table = str(fit.summary()), fit.to_frame().set_index("item")
    assert "4 series, such as 'a'. The values are counts" in text
    assert "Series 'rising'. The values rise or fall steadily" in text
    assert "Series 'open'. The values are all 0 or 1" in text
    assert table.loc["real", "model"] == fit.fits["ets"].model["real"]
    assert fit.params["discount"]["e"] == fit.fits["counts"].params["discount"]["e"]
    assert np.isnan(fit.params["discount"]["real"]) and np.isfinite(table["aic"]).all()


def test_the_summary_prints_each_kind_with_its_own_columns(shop):
    y, x, fit = shop
    title, counts, ets, binary, _ = str(fit.summary()).split("\n\n")
    assert title.startswith("counts for 4, ets for 2 and bernoulli for 1 series")
    assert [line.split()[0] for line in counts.splitlines()[2:]] == KINDS["counts"]
    assert "nan" not in counts + binary and "level_gain" in ets and "discount" not in ets
    assert fit.summary()._repr_html_().count("level_gain") == 1
    assert list(fit.summary()["series"]) == list(y.columns)
    assert "ets" not in str(fit.apply(y[["a", "open"]], x=x).summary())


def test_what_only_some_kinds_have_is_pointed_to(shop):
    with pytest.raises(AttributeError, match=r"use fit.fits\['ets'\].weights$"):
        _ = shop[2].weights
    assert not hasattr(shop[2], "nonsense")


@pytest.mark.parametrize("cumulative", [False, True])
def test_the_forecast_is_each_kinds_own(shop, alone, cumulative):
    _, x, fit = shop
    questions = (
        lambda f: f.mean,
        lambda f: f.upper[95],
        lambda f: f.quantile(0.3),
        lambda f: f.variance,
        lambda f: f.shortfall(0.9),
    )
    options = {"x": x, "cumulative": cumulative, "n_paths": 400}
    for question in questions:
        expected = alone(lambda own, _, q=question: q(own.forecast(7, **options)))
        assert_allclose(question(fit.forecast(7, **options)), expected, rtol=1e-6)


def test_paths_and_totals_draw_on_every_kind(shop):
    _, x, fit = shop
    ahead = fit.forecast(7, x=x)
    assert_allclose(ahead.paths.mean(axis=0), ahead.mean, rtol=0.1, atol=0.1)
    assert set(np.unique(ahead.paths[..., 3])) == {0, 1}
    total = ahead.total()
    assert_allclose(total.mean, ahead.mean.sum(axis=1))
    assert_allclose(total.variance, ahead.variance.sum(axis=1), rtol=0.4)


def test_results_per_step_are_each_kinds_own(shop, alone):
    y, x, fit = shop
    scores = alone(lambda own, y: own.score(y, x=x).per_step)
    assert_allclose(fit.score(y, x=x).per_step, scores, rtol=1e-6)
    assert_allclose(fit.score(y[N:], x=x, follows=True).total, scores[N:].sum(), rtol=1e-6)
    assert_allclose(
        fit.score(y["real"], x={"offer": x["offer"]["real"]}).total, scores["real"].sum()
    )
    levels = alone(lambda own, y: own.filter(y, x=x).level)
    assert_allclose(fit.filter(y, x=x).level, levels, rtol=1e-6)
    errors = [abs(verb(y, x=x).mean - y).mean() for verb in (fit.filter, fit.predict)]
    assert (errors[0] <= errors[1] * 1.01).all() and (errors[1] < y.std()).all()
    for refused in (lambda: fit.smooth(y), lambda: fit.predict(y, x=x).quantile(0.5)):
        with pytest.raises(ValueError, match="ask one of"):
            refused()


def test_effects(shop):
    effects = shop[2].effects
    offer = effects.to_frame().query("term == 'offer'").set_index("item")
    assert list(offer.index) == list(shop[0].columns)
    assert abs(offer.loc["a", "factor"] - 2) < 0.5 and offer.loc["real", "effect"] > 0
    assert effects.plot("real").axes[0].get_title("left") == "real"


def test_update_apply_and_files_agree(shop, alone, tmp_path):
    y, x, fit = shop
    expected = alone(lambda own, y: own.update(y[N : N + 7], x=x).forecast(7, x=x).mean)
    ew.save(fit, tmp_path / "fit")
    for start in fit, ew.load(tmp_path / "fit"), pickle.loads(pickle.dumps(fit)):
        nightly = start.update(y[N : N + 3], x=x).update(y.iloc[N + 3 : N + 7, ::-1], x=x)
        assert_allclose(nightly.forecast(7, x=x).mean, expected, rtol=1e-6)
        assert nightly.summary().footer == fit.summary().footer
    applied = fit.apply(y.iloc[: N + 7, ::-1], x=x).forecast(7, x=x).mean
    assert_allclose(applied[y.columns], expected, rtol=1e-6)


def test_series_come_and_go(shop, alone):
    y, x, fit = shop
    night = y[N : N + 1][["a", "c"]].assign(sold=2.0, weight=7.25)
    x = {"offer": x["offer"].assign(sold=0.0, weight=0.0)}
    later = fit.update(night, x=x, ended=["rising", "open"])
    assert list(later.kind[-2:]) == ["counts", "ets"] and later.ended == ["rising", "open"]
    ahead = later.forecast(3, x=x).mean
    assert list(ahead.columns) == ["a", "c", "e", "real", "g", "sold", "weight"]
    assert_allclose(ahead["weight"], 7.25, rtol=0.2)
    assert_allclose(ahead["real"], fit.forecast(4, x=x).mean["real"][1:])


HELD = {
    "frame": lambda y: y,
    "long": lambda y: long(y, absent="missing"),
    "xarray": lambda y: y.stack().to_xarray(),
}


@pytest.mark.parametrize("held", HELD.values(), ids=HELD)
def test_series_come_and_go_after_loading(shop, held, tmp_path):
    y, path = shop[0].assign(new=np.nan).rename_axis(columns="item"), tmp_path / "fit"
    y.iloc[N:, -1] = 2.0
    past, nights = y.iloc[:N, :-1], [y[N : N + 1], y[N + 1 : N + 2].drop(columns="open")]
    expected = ew.fit(past)
    ew.save(ew.fit(held(past)), path)
    for night, ended in zip(nights, ["open", "a"], strict=True):
        assert len(ew.load(path).alarms(held(night), chance=1e-9)) == 0
        ew.save(ew.load(path).update(held(night), ended=[ended]), path)
        expected = expected.update(night, ended=[ended])
    ahead = expected.forecast(3).mean
    assert set(ahead.columns) == set(y.columns) - {"open", "a"}
    assert_allclose(wide(ew.load(path).forecast(3))[ahead.columns], ahead, rtol=1e-3)


def test_a_new_series_joins_the_returns_only_if_it_could_be_one(shop):
    model = ew.Model("gaussian_variance", discount=0.8, data_weight=0.9, anchor=1e-4)
    y = pd.DataFrame(model.simulate(404, 4, seed=0)).add_prefix("r")
    y["visits"], y["price"] = np.arange(404) % 7, 50.5 + y["r0"].cumsum()
    night = y[400:].assign(r4=[0.01, 0.02, -0.01, 0], calls=[9, 7, 8, 12], cost=y["price"] * 2)
    later = ew.fit(y[:400]).update(night)
    assert list(later.kind[-3:]) == ["gaussian_variance", "counts", "ets"]
    assert_allclose(later.forecast().mean["cost"], 2 * y["price"].iloc[-1], rtol=0.05)


def test_alarms(shop):
    y, x, fit = shop
    nights = y[N : N + 3].copy()
    nights.iloc[1, [0, 1]] = 60, 5
    found = pickle.loads(pickle.dumps(fit)).alarms(nights, x=x, chance=1e-3)
    assert found[["item", "side"]].to_numpy().tolist() == [["a", "high"], ["rising", "low"]]


def test_containers_agree(shop):
    y, x, fit = shop
    expected = fit.update(y[N : N + 2], x=x).forecast(5, x=x)
    table = x["offer"].stack().reset_index(name="offer")
    panel = ew.fit(long(y[:N], absent="missing"), x=table)
    found = panel.update(long(y[N : N + 2], absent="missing"), x=table).forecast(5, x=table)
    assert_allclose(wide(found)[y.columns], expected.mean, rtol=1e-3)
    cube, planned = y.stack().to_xarray(), {"offer": x["offer"].stack().to_xarray()}
    found = ew.fit(cube[:N], x=planned).update(cube[N : N + 2], x=planned).forecast(5, x=planned)
    assert_allclose(wide(found)[y.columns], expected.mean, rtol=1e-3)


def test_an_array_of_several_axes_and_its_messages(shop):
    y = shop[0].to_numpy()[:, :6].copy()
    flat, fit = ew.fit(y[:N]), ew.fit(y[:N].reshape(N, 2, 3))
    later = fit.update(y[N:].reshape(-1, 2, 3))
    assert_allclose(
        later.forecast(2).upper[80].reshape(2, 6), flat.update(y[N:]).forecast(2).upper[80]
    )
    y[N + 1, 3] = 2
    with pytest.raises(
        ValueError, match=r"2.0 at series \(1, 0\), position 1; it must be 0 or 1.*fit again"
    ):
        fit.update(y[N:].reshape(-1, 2, 3))
    with pytest.raises(ValueError, match="exposure has no meaning"):
        flat.update(y[N:], exposure=2.0)


def test_an_event_that_only_one_kind_has_seen(shop):
    y = shop[0].drop(columns="open").copy()
    y.loc[: y.index[30], KINDS["ets"]] = np.nan
    events = pd.DataFrame(
        {"day": y.index, "event": np.where(np.arange(len(y)) % 95 == 5, "fair", "")}
    )
    ahead = ew.fit(long(y[:N], absent="missing"), x=events).forecast(7, x=events)
    assert np.isfinite(ahead.mean).all()


def test_options_that_rule_ets_out_reach_each_kind(shop):
    y = shop[0][:N]
    fit = ew.fit(y, discount=np.linspace(0.2, 0.8, 7), groups=[0, 1] * 3 + [0])
    assert set(fit.kind) == {"counts", "bernoulli", "gaussian_mean"}
    assert_allclose(fit.params["discount"], np.linspace(0.2, 0.8, 7))


def test_a_backtest_chooses_from_the_past_alone(shop):
    y, x, fit = shop
    result = ew.backtest(y[: N + 7], x=x, horizon=7, origins=1)
    rows = result.to_frame(None)
    found = rows.pivot(index="horizon", columns="item", values="mean")[y.columns]
    assert_allclose(found, fit.forecast(7, x=x).mean)


def test_the_command(shop, tmp_path, capsys):
    y, paths = shop[0], [str(tmp_path / name) for name in ("a.csv", "b.csv", "fit", "out.csv")]
    y[:N].to_csv(paths[0]), y[N:].to_csv(paths[1])
    assert not main(["fit", paths[0], "--save", paths[2], "--output", paths[3]])
    assert "Series 'real'" in capsys.readouterr().err
    assert not main(["update", paths[1], "--load", paths[2], "--save", paths[2]])
    assert not main(["forecast", "--load", paths[2], "--horizon", "2", "--output", paths[3]])
    expected = ew.fit(y[:N]).update(y[N:]).forecast(2).to_frame()
    assert_allclose(pd.read_csv(paths[3])["mean"], expected["mean"], rtol=1e-5)


def test_dask(shop):
    dd = pytest.importorskip("dask.dataframe")
    y, x, fit = shop
    cube, planned = y.stack().to_xarray(), {"offer": x["offer"].stack().to_xarray()}
    cube = cube.chunk({"item": 3})
    lazy = ew.fit(cube[:N], x=planned)
    expected = fit.update(y[N : N + 2], x=x).forecast(5, x=x)
    later = lazy.update(cube[N : N + 2], x=planned)
    for ahead in later.forecast(5, x=planned), later.compute().forecast(5, x=planned):
        assert_allclose(ahead.mean.to_pandas()[y.columns], expected.mean, rtol=1e-3)
    assert lazy.to_frame().compute().set_index("item")["kind"].to_dict() == fit.kind.to_dict()
    scores = fit.score(cube.sel(item=list(y.columns)), x=planned).total
    assert_allclose(scores.compute(), fit.score(y, x=x).total)

    table = pd.DataFrame({"sold": y[:N].stack(), "offer": x["offer"][:N].stack()}).reset_index()
    parts = dd.from_pandas(table, 3)
    panel = ew.chunked.from_long(parts, id="item", time="day", value="sold")
    lazy, planned = (
        ew.fit(panel, x=parts[["item", "day", "offer"]]),
        x["offer"].stack().reset_index(name="offer"),
    )
    found = lazy.forecast(5, x=planned).to_frame().compute()
    found = found.pivot(index="day", columns="item", values="mean")
    for means in found, wide(lazy.compute().forecast(5, x=planned)):
        assert_allclose(means[y.columns], fit.forecast(5, x=x).mean, rtol=1e-3)
