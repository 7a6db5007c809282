import tracemalloc

import numpy as np
import pytest

import ewfast as ew

close = np.testing.assert_allclose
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
