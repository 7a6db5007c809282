import io
import shutil
import tracemalloc
from functools import partial
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest

import ewfast as ew
from ewfast.baselines import LocalLevel

close, same = np.testing.assert_allclose, np.testing.assert_array_equal
MODEL = ew.Model("poisson", discount=0.93, data_weight=0.7, anchor=3.0)


@pytest.mark.parametrize(
    "family, bias, coverage",
    [
        ("poisson", [-0.005, -0.034], [0.952, 0.935, 0.911]),
        ("gaussian_variance", [-0.004, -0.033], [0.942, 0.935, 0.908]),
    ],
)
def test_bias_and_coverage_match_an_independent_study(family, bias, coverage):
    model = ew.Model(family, discount=0.93, data_weight=0.7, anchor=3.0)
    table = ew.monte_carlo(model, 2000, 8000, seed=0).summary()
    close(table["bias"][:2], bias, atol=0.004)
    close(table["coverage"], coverage, atol=0.015)


def test_a_study_is_the_fits_of_the_simulated_series_at_any_thread_count():
    y = MODEL.simulate(120, 333, seed=4)
    for count in (1, 3):
        ew.set_num_threads(count)
        study = ew.monte_carlo(MODEL, (40, 120), 333, seed=4, methods=("two_step", "joint"))
        for length, method in study.estimates:
            fit = ew.fit(y[:length], "poisson", method=method)
            np.testing.assert_array_equal(
                study.estimates[length, method]["anchor"], fit.model.anchor
            )
            np.testing.assert_array_equal(study.status[length, method], fit.status)
            assert sum(study.status_counts[length, method].values()) == 333
    assert study.estimates[40] is study.estimates[40, "two_step"]


def test_the_summary_and_its_errors():
    study = ew.monte_carlo(MODEL, 300, 2000, seed=1)
    table, values = study.summary(), study.estimates[300]["data_weight"]
    row = {name: column[1] for name, column in table.columns.items()}
    close([row["bias"], row["spread"]], [values.mean() - 0.7, values.std(ddof=1)])
    close(row["rmse"], np.sqrt(np.mean((values - 0.7) ** 2)))
    resampled = np.random.default_rng(0).choice(values, (1000, 2000))
    close(row["bias_se"], resampled.mean(axis=1).std(), rtol=0.1)
    close(row["spread_se"], resampled.std(axis=1).std(), rtol=0.1)
    close(row["rmse_se"], np.sqrt(((resampled - 0.7) ** 2).mean(axis=1)).std(), rtol=0.1)
    assert row["n"] == 2000 and "boundary" in str(table)


def test_a_simulator_of_ones_own():
    def noise(n_steps, n_series, rng):
        return rng.poisson(2.0, (n_steps, n_series))

    results = []
    for count in (1, 2):
        ew.set_num_threads(count)
        options = {"family": "poisson", "truth": {"anchor": 2}, "fixed": {"data_weight": 0}}
        results.append(ew.monte_carlo(noise, 200, 2000, seed=3, **options).summary())
    assert str(results[0]) == str(results[1])
    close([results[0]["spread"][0], results[0]["coverage"][0]], [0.1, 0.95], rtol=0.05)


def test_paths_are_not_all_held():
    ew.set_num_threads(2)
    ew.monte_carlo(MODEL, 2000, 8, seed=0)
    tracemalloc.start()
    ew.monte_carlo(MODEL, 2000, 10_000, seed=0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 2000 * 10_000 / 4


@pytest.mark.parametrize(
    "arguments, message",
    [
        ({"lengths": ()}, "lengths"),
        ({"replications": 0}, "replications"),
        ({"methods": "mle"}, "method"),
        ({"methods": {"pooled": {"pool": "all"}}}, "n_series above 1"),
        ({"methods": {"odd": {"period": 7}}}, "a key of methods"),
        ({"model": []}, "at least one model"),
        ({"derived": "gain"}, "each of derived"),
        ({"derived": {"gain": lambda p: p["beta"]}}, "asks for 'beta'"),
        ({"derived": {"gain": lambda p: 1}}, "two first axes"),
        ({"rivals": {"mean": np.mean}}, "rival 'mean'.*has shape"),
        ({"rivals": {"filter": MODEL.filter}}, "has that name already"),
        ({"truth": {"alpha": 1}}, "truth"),
        ({"model": lambda *_: np.ones(3), "family": "poisson"}, "needs a truth"),
        ({"model": lambda *_: np.ones(3), "family": "poisson", "truth": {}}, "returned shape"),
    ],
)
def test_malformed_arguments(arguments, message):
    with pytest.raises(ValueError, match=message):
        ew.monte_carlo(**{"model": MODEL, "lengths": 20} | arguments)


def test_tables():
    study = ew.monte_carlo(MODEL, (30, 60), 20, seed=0)
    table = study.to_frame()
    close(table.query("length == 60")["anchor_se"], study.stderr[60]["anchor"])
    assert list(table["status"][:20]) == list(study.status[30])
    close(study.summary().to_frame()["rmse"], study.summary()["rmse"])


def test_the_anchor_of_another_statistic_is_no_truth():
    model = ew.Model("poisson", discount=0.8, data_weight=0.8, anchor=3)
    for family, expected in ("negative_binomial", True), ("gaussian_variance", False):
        assert ("anchor" in ew.monte_carlo(model, 20, 2, seed=0, family=family).truth) == expected


GRID = [ew.Model("poisson", discount=0.8, data_weight=w, anchor=3.0) for w in (0, 0.7, 0.75)]


def test_a_grid_is_its_models_studies_on_common_random_numbers():
    study = ew.monte_carlo(GRID, (60, 200), 200, seed=2, methods=("two_step", "joint"))
    assert study.models == ("data_weight=0", "data_weight=0.7", "data_weight=0.75")
    alone = ew.monte_carlo(GRID[1], 200, 200, seed=2, methods="joint")
    for key in ("data_weight=0.7", 200, "joint"), (1, 200, "joint"):
        same(study.estimates[key]["discount"], alone.estimates[200]["discount"])
    assert np.corrcoef(*(study.estimates[k, 200]["anchor"] for k in (1, 2)))[0, 1] > 0.9
    table = study.table("bias", "coverage").to_frame().set_index(["model", "length", "method"])
    row = table.loc["data_weight=0.7", 200, "joint"]
    close(row, [*alone.summary()["bias"], *alone.summary()["coverage"]])
    assert len(study.to_frame()) == 3 * 2 * 2 * 200
    assert study.truth["data_weight=0.75"]["data_weight"] == 0.75
    with pytest.raises(KeyError):
        study.estimates[3, 200]


@pytest.mark.parametrize(
    "bad, options, message",
    [
        (ew.Model("poisson", discount=0.9), {}, "needs a model that has one"),
        (ew.Model("negative_binomial", discount=0.9, data_weight=0.5, anchor=2), {}, "family's r"),
        (ew.Model("binomial", discount=0.9, data_weight=0.5, anchor=0.2), {}, "trials"),
        (ew.Model("poisson", discount=[0.8, 0.9], data_weight=0.5, anchor=2), {}, "one value"),
        (lambda n, k, rng: -np.ones((n, k)), {"family": "poisson", "truth": {}}, "poisson takes"),
        ("poisson", {}, "must be a Model"),
    ],
)
def test_an_impossible_cell_is_named_before_any_work(bad, options, message, tmp_path):
    with pytest.raises((ValueError, TypeError), match=f"cell \\(model 'odd'.*{message}"):
        grid = {"usual": MODEL, "odd": bad}
        ew.monte_carlo(grid, 2000, 10**6, checkpoint=tmp_path / "study", **options)
    assert not (tmp_path / "study").exists()


def test_each_replication_of_a_pooled_study_is_a_panel():
    methods = {"alone": {}, "dynamics": {"pool": "dynamics"}, "all": {"pool": "all"}}
    study = ew.monte_carlo(MODEL, 80, 6, seed=0, n_series=20, methods=methods, derived="halflife")
    panel = MODEL.simulate(80, 120, seed=0)[:, 60:80]
    for name, options in methods.items():
        fit, found = ew.fit(panel, "poisson", **options), study.estimates[80, name]
        same(found["anchor"][3], fit.model.anchor)
        same(found["halflife"][3], fit.model.halflife)
        same(study.stderr[80, name]["discount"][3], fit.stderr["discount"])
    rmse = study.table("rmse")["discount"]
    assert rmse[2] < rmse[0] / 3 and len(study.to_frame()) == 3 * 6 * 20
    # The Monte Carlo error is that of the panels' means, since a panel's series may be dependent.
    means = study.estimates[80, "dynamics"]["anchor"].mean(axis=1)
    close(study.table("bias_se")["anchor"][1], means.std(ddof=1) / 6**0.5)


def test_a_study_of_partial_pooling():
    model = ew.Model("gaussian_variance", discount=0.9, data_weight=0.7, anchor=9)
    study = partial(ew.monte_carlo, model, 100, 2, seed=0, n_series=12)
    found = study(methods={"partial": {"pool": "partial"}}, paths=True, derived="persistence")
    y = model.simulate(100, 24, seed=0)[:, 12:]
    fit = ew.fit(y, "gaussian_variance", pool="partial")
    same(found.estimates[100]["anchor"][1], fit.params["anchor"])
    same(found.status[100][1], fit.status)
    errors = fit.predict(y).variance - model.predict(y).variance
    close(found.to_frame().query("method == 'predict'")["path_bias"].iloc[-1], errors.mean())
    with pytest.raises(ValueError, match="neither intervals"):
        study(methods={"partial": {"pool": "partial"}}, intervals=True)


def test_derived_quantities_have_the_errors_of_the_delta_method():
    model = ew.Model("poisson", discount=0.7, data_weight=0.7, anchor=3.0)
    derived = {"persistence": "persistence", "h": "halflife", "rest": lambda p: 1 - p["discount"]}
    study = ew.monte_carlo(model, 3000, 500, seed=0, derived=derived)
    table = study.summary().to_frame().set_index("parameter")
    close(table["truth"][3:], [model.persistence, model.halflife, 0.3])
    for name in "persistence", "h":
        close(study.stderr[3000][name].mean(), table["spread"][name], rtol=0.08)
    close(table["bias"]["rest"], -table["bias"]["discount"])
    held = ew.monte_carlo(model, 3000, 300, seed=0, derived="persistence", fixed={"discount": 0.7})
    close(held.stderr[3000]["persistence"].mean(), held.summary()["spread"][-1], rtol=0.1)


def local_level(n_steps, n_series, rng):
    level = rng.normal(0, 0.5, (n_steps, n_series)).cumsum(axis=0)
    return level + rng.normal(size=level.shape), level


def test_paths_have_the_errors_that_the_kalman_filter_predicts():
    kalman = LocalLevel(1, 0.25)
    rivals = {"Kalman filter": kalman.filter, "Kalman smoother": kalman.smooth, "y": lambda y: y}
    study = ew.monte_carlo(local_level, 200, 400, seed=0, family="gaussian_mean", rivals=rivals)
    table = study.summary().to_frame().query("parameter == 'path'").set_index("method")
    for name, verb in list(rivals.items())[:2]:
        row = table.loc[name]
        assert abs(row["rmse"] - verb(np.zeros(200)).variance.mean() ** 0.5) < 3 * row["rmse_se"]
        assert abs(row["coverage"] - 0.95) < 3 * row["coverage_se"] < 0.005
    close(table["rmse"]["y"], 1, rtol=0.01)
    assert np.isnan(table["coverage"]["y"]) and table["n"]["y"] == 200 * 400
    close(table["rmse"]["filter"], table["rmse"]["Kalman filter"], rtol=0.03)
    assert table["rmse"]["smooth"] < table["rmse"]["filter"] < table["rmse"]["predict"]
    each = study.to_frame().query("method == 'smooth'")["path_bias"]
    close(table["bias_se"]["smooth"], each.std() / 20)
    assert list(study.table().columns) == ["length", "method", "path"]  # no other has a truth
    assert [ax.get_title("left") for ax in study.plot().axes] == ["path"]
    plt.close("all")
    only = ew.monte_carlo(local_level, 200, 400, seed=0, rivals=rivals)
    close(only.summary()["rmse"], table["rmse"][3:])
    with pytest.raises(ValueError, match="level=80"):
        study.summary(80)


def test_a_models_path_is_its_own_predictor():
    model = ew.Model("gaussian_variance", discount=0.8, data_weight=0.8, anchor=2)
    grid, own = {"a": model, "b": MODEL}, {"a": model.predict, "b": MODEL.predict}
    rivals = {"true": own, "two": lambda y: np.full(y.shape, 2.0)}
    table = ew.monte_carlo(grid, 50, 16, seed=0, rivals=rivals).table("rmse").to_frame()
    assert list(table.query("method == 'true'")["path"]) == [0, 0]
    variance = model.predict(model.simulate(50, 16, seed=0)).variance
    close(table.query("method == 'two'")["path"].iloc[0], np.mean((variance - 2) ** 2) ** 0.5)


def test_a_grid_resumes_and_is_saved(tmp_path):
    options = {"lengths": 30, "replications": 16, "seed": 0, "paths": True, "derived": "halflife"}
    whole = ew.monte_carlo(GRID, **options, checkpoint=tmp_path)
    (tmp_path / "block-30-8-2.npz").unlink()
    ew.set_num_threads(1)
    ew.save(ew.monte_carlo(GRID, **options, checkpoint=tmp_path), tmp_path / "study.ewf")
    assert ew.load(tmp_path / "study.ewf").to_frame().equals(whole.to_frame())
    assert str(ew.load(tmp_path / "study.ewf").summary()) == str(whole.summary())
    for name, value in {"paths": False, "level": 90, "n_series": 2, "model": GRID[::-1]}.items():
        with pytest.raises(ValueError, match=f"another setting of {name}"):
            ew.monte_carlo(**{"model": GRID} | options | {name: value}, checkpoint=tmp_path)


def test_a_checkpoint_of_the_first_release_opens_and_resumes(tmp_path):
    folder = shutil.copytree(Path(__file__).parent / "data/v1_checkpoint", tmp_path / "study")
    model = ew.Model("poisson", discount=0.9, data_weight=0.7, anchor=0.2)
    run = partial(ew.monte_carlo, model, (3, 40), 16, methods=("two_step", "joint"))
    study = run(checkpoint=folder, derived="persistence")
    assert study.seed == 5 and set(study.status[3]) == {"too short"}
    close(study.table("bias")["data_weight"][2:], [-0.0902, -0.07364], rtol=1e-3)  # as it printed
    (folder / "block-40-8.npz").unlink()
    with pytest.warns(UserWarning, match="0.1.0 began"):
        resumed = run(checkpoint=folder)
    same(resumed.estimates[40]["anchor"][8:], run(seed=5).estimates[40]["anchor"][8:])
    assert str(run(checkpoint=folder).summary()) == str(resumed.summary())


def test_a_grid_is_drawn_with_its_names_as_text():
    names = [r"$\nonsense{$", "_5% & more"]
    for lengths in 30, (30, 60):
        study = ew.monte_carlo(dict(zip(names, GRID[1:], strict=True)), lengths, 16, seed=0)
        figure, picture = study.plot(["rmse", "coverage"]), io.StringIO()
        with plt.rc_context({"svg.fonttype": "none"}):
            figure.savefig(picture, format="svg")
        assert len(figure.axes) == 6 and names[0] in picture.getvalue()
        assert "_5% &amp; more" in picture.getvalue()
        plt.close(figure)
    assert r"\_5\% \& more & $30$" in study.table().to_latex()
    assert study.table("bias", "rmse").to_latex().splitlines()[3:6] == [
        r"\multicolumn{3}{c}{} & \multicolumn{3}{c}{bias} & \multicolumn{3}{c}{rmse} \\",
        r"\cmidrule(lr){4-6} \cmidrule(lr){7-9}",
        "model & length & method" + r" & discount & data\_weight & anchor" * 2 + r" \\",
    ]


def test_a_study_follows_the_fits_own_intervals_and_its_test():
    options = {"seed": 0, "intervals": True, "test": True, "level": 90}
    study = ew.monte_carlo(GRID[:2], 150, 48, **options, derived={"φ": "persistence"})
    fit = ew.fit(GRID[1].simulate(150, 48, seed=0), "poisson")
    ends, table = fit.interval(90), study.table("interval_coverage", "interval_width")
    for name, own in {"anchor": "anchor", "φ": "persistence"}.items():
        (lower, upper), truth = ends[own], getattr(GRID[1], own)
        same(study.intervals[1, 150][name], ends[own])
        close(table[f"{name} interval_coverage"][1], np.mean((lower <= truth) & (truth <= upper)))
        close(table[f"{name} interval_width"][1], np.median(upper - lower))
    same(study.p_values[1, 150], fit.test_dynamics())
    rejections = study.rejections()
    assert list(rejections["kind"]) == ["size", "power"]
    assert rejections["rejections"][0] < 0.25 < rejections["rejections"][1]
    close(rejections["rejections"][1], np.mean(fit.test_dynamics() <= 0.1))
    close(study.summary()["rejections"][[1, 5]], rejections["rejections"])
    assert len(study.plot(["interval_coverage", "rejections"]).axes) == 5
    plt.close("all")

    methods = {"pooled": {"pool": "dynamics"}}
    pooled = ew.monte_carlo(GRID[1], 60, 2, **options, n_series=5, methods=methods)
    ends = ew.fit(GRID[1].simulate(60, 10, seed=0)[:, 5:], "poisson", pool="dynamics").interval(90)
    for name in "discount", "anchor":
        same(np.array(pooled.intervals[60][name])[:, 1], ends[name])
    with pytest.raises(ValueError, match="intervals=True"):
        ew.monte_carlo(MODEL, 20, 2).table("interval_coverage")
