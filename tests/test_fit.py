"""Fits against SciPy's optimiser, dense grids, published optima and known coverage."""

import _thread
import pickle
import threading
import time

import numpy as np
import pytest
from scipy import optimize

import ewfast as ew
from ewfast_kernels.traversal import cpu

from .cases import BY_NAME, CASES

close = np.testing.assert_allclose
equal = np.testing.assert_array_equal
COUNTS = ew.Model("poisson", discount=0.8, data_weight=0.8, anchor=3.0)
RISK = ew.Model("gaussian_variance", discount=0.93, data_weight=0.7, anchor=1.0)


def score_at(fit, y, options, **changes):
    model = fit.model
    parameters = {
        "discount": model.discount,
        "data_weight": model.data_weight,
        "anchor": model.anchor,
    }
    family = changes.pop("family", model.family)
    return (
        ew.Model(family, **parameters | changes, time_unit=model.time_unit)
        .score(y, **options)
        .total
    )


def assert_is_a_peak(fit, y, anchor=False, total=np.asarray, **options):
    """The fit's likelihood is the model's score, and no small move in any parameter raises it."""
    model, top = fit.model, total(score_at(fit, y, options))
    close(total(fit.loglik), top, rtol=1e-9)
    for step in (1e-3, -1e-3):
        moves = [
            {name: np.clip(getattr(model, name) + step, 1e-6, 1)}
            for name in ("discount", "data_weight")
        ]
        for name in fit.stderr.keys() & model.family.constants:
            changed = {name: model.family.constants[name] * (1 + 10 * step)}
            moves.append({"family": model.family.with_constants(changed)})
        if anchor:
            cells = model.parameters.anchor
            for direction in np.moveaxis(model.family.free_directions(cells), -2, 0):
                moves.append({"anchor": model.family.shown(cells + step * direction)})
        for move in moves:
            assert np.all(total(score_at(fit, y, options, **move)) < top + 1e-6), move


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_every_family_reaches_a_peak_near_the_truth(case, rng):
    y = case.model(0.8, 0.8).simulate(600, 48, seed=5, **case.draw_sizes)
    y[rng.random(y.shape[:2]) < 0.05] = np.nan
    fit = ew.fit(y, case.family, **case.sizes)
    assert np.isin(fit.status, ["converged", "boundary"]).all()
    assert_is_a_peak(fit, y, **case.sizes)
    for name in ("discount", "data_weight"):
        errors = (getattr(fit.model, name) - 0.8) / fit.stderr[name]
        assert 0.35 < np.median(abs(errors)) < 1.2  # 0.67 for a standard normal
    errors = (fit.model.anchor - case.model().anchor) / fit.stderr["anchor"]
    assert 0.35 < np.median(abs(errors)) < 1.3


@pytest.mark.parametrize("name", ["poisson", "multinomial", "gaussian", "dirichlet"])
def test_joint_fits_move_the_anchor_to_a_peak(name):
    case = BY_NAME[name]
    y = case.model(0.8, 0.7).simulate(300, 24, seed=6, **case.draw_sizes)
    fit = ew.fit(y, name, method="joint")
    assert np.isin(fit.status, ["converged", "boundary"]).all()
    assert_is_a_peak(fit, y, anchor=True)
    assert (fit.loglik > ew.fit(y, name).loglik - 1e-6).all()
    assert (
        0.35
        < np.nanmedian(abs(fit.model.anchor - case.model().anchor) / fit.stderr["anchor"])
        < 1.3
    )


def test_scipy_finds_the_same_joint_optimum():
    y = COUNTS.simulate(400, seed=1)
    fit = ew.fit(y, "poisson", method="joint")

    def loss(x):
        return -ew.Model("poisson", discount=x[0], data_weight=x[1], anchor=x[2]).score(y).total

    best = optimize.minimize(
        loss, [0.7, 0.7, 3], method="Nelder-Mead", options={"xatol": 1e-7, "fatol": 1e-10}
    )
    close([fit.model.discount, fit.model.data_weight, fit.model.anchor], best.x, rtol=1e-4)


@pytest.mark.parametrize(
    "family, length, anchor",
    [
        ("poisson", 20, 3.0),
        ("poisson", 50, 0.1),
        ("poisson", 300, 0.05),
        ("gaussian_variance", 60, 1.0),
    ],
)
def test_the_best_peak_is_found(family, length, anchor):
    y = ew.Model(family, discount=0.93, data_weight=0.7, anchor=anchor).simulate(
        length, 300, seed=9
    )
    fit = ew.fit(y, family)
    shares = np.r_[0, np.geomspace(0.003, 0.1, 8), np.linspace(0.12, 0.99, 36)]
    panel, best = np.broadcast_to(y[..., None], (*y.shape, len(shares))), -np.inf
    for discount in np.r_[1e-6, np.linspace(0.03, 0.9, 30), 1 - np.geomspace(0.08, 1e-3, 12), 1]:
        weight = shares / (shares + discount * (1 - shares))
        model = ew.Model(
            family, discount=discount, data_weight=weight, anchor=fit.model.anchor[:, None]
        )
        best = np.maximum(best, model.score(panel).total.max(axis=1))
    assert (fit.loglik > best - 0.01).mean() >= 0.99
    assert "failed" not in fit.status


@pytest.mark.parametrize("kind", ["exposure", "weights", "times"])
def test_sizes_and_times(kind, rng):
    sizes = rng.uniform(0.5, 2, (300, 12))
    options = {kind: 50 * sizes.cumsum(axis=0) if kind == "times" else sizes}
    y = COUNTS.simulate(300, 12, seed=2, exposure=options.get("exposure"))
    y[rng.random(y.shape) < 0.1] = np.nan
    fit = ew.fit(y, "poisson", **options)
    assert (fit.status == "converged").all()
    assert_is_a_peak(fit, y, **options)


def test_dates_get_a_unit_and_regular_times_change_nothing():
    y = COUNTS.simulate(300, seed=2)
    plain = ew.fit(y, "poisson")
    hourly = ew.fit(y, "poisson", times=np.arange(300).astype("M8[h]").astype("M8[ns]"))
    assert hourly.model.time_unit == np.timedelta64(1, "h")
    close(hourly.model.discount, plain.model.discount, rtol=1e-6)
    spaced = ew.fit(y, "poisson", times=7 * np.arange(300))
    close(spaced.model.halflife, 7 * plain.model.halflife, rtol=1e-6)
    close(spaced.stderr["data_weight"], plain.stderr["data_weight"], rtol=1e-5)


@pytest.mark.parametrize(
    "fixed",
    [{"discount": 0.6}, {"data_weight": 0.5}, {"anchor": 2.0}, {"halflife": np.arange(1.0, 9)}],
)
def test_a_fixed_parameter_stays_and_the_rest_adapt(fixed):
    y = COUNTS.simulate(300, 8, seed=3)
    fit = ew.fit(y, "poisson", **fixed)
    ((name, value),) = fixed.items()
    close(getattr(fit.model, name), value)
    assert len(fit.stderr) == 2
    for other in fit.stderr.keys() - {"anchor"}:
        for step in (1e-3, -1e-3):
            moved = np.clip(getattr(fit.model, other) + step, 1e-6, 1)
            assert (score_at(fit, y, {}, **{other: moved}) < fit.loglik + 1e-7).all()


def test_with_all_weight_on_the_data_leading_edge_steps_are_left_out():
    y = np.r_[0, 0, 0, COUNTS.simulate(200, seed=4) + 1]
    fit = ew.fit(y, "poisson", data_weight=1)
    assert fit.model.anchor is None and fit.n_scored == 199
    best = optimize.minimize_scalar(
        lambda x: -ew.Model("poisson", discount=x).score(y, start=4).total, bounds=(0.1, 1)
    )
    close([fit.model.discount, fit.loglik], [best.x, -best.fun], rtol=1e-4)


@pytest.mark.parametrize("pool", ["none", "dynamics", "all"])
@pytest.mark.parametrize(
    "name, constant", [("negative_binomial", "r"), ("gaussian_mean", "variance")]
)
def test_constants_are_estimated(name, constant, pool):
    case = BY_NAME[name]
    y = case.model(0.8, 0.8).simulate(500, 40, seed=7)
    fit = ew.fit(y, name, pool=pool)
    assert_is_a_peak(fit, y, total=np.asarray if pool == "none" else np.sum)
    errors = (fit.model.family.constants[constant] - case.constant) / fit.stderr[constant]
    assert abs(errors) < 3 if pool == "all" else 0.35 < np.median(abs(errors)) < 1.2
    close(fit.dispersion.mean(), 1, atol=0.05)


def test_a_product_fits_its_channels_together():
    family = ew.Product(sales=ew.NegativeBinomial(3), price="gaussian")
    model = ew.Model(family, discount=0.8, data_weight=0.8, anchor={"sales": 4, "price": (10, 2)})
    y = model.simulate(500, 8, seed=0)
    fit = ew.fit(y, ew.Product(sales="negative_binomial", price="gaussian"))
    assert_is_a_peak(fit, y)
    close(np.median(fit.model.family.constants["sales.r"]), 3, rtol=0.2)


@pytest.mark.parametrize("method", ["two_step", "joint"])
@pytest.mark.parametrize("pool", ["dynamics", "all"])
def test_pooled_fits(pool, method):
    y = COUNTS.simulate(150, 60, seed=8)
    fit = ew.fit(y, "poisson", pool=pool, method=method)
    assert np.ndim(fit.model.discount) == 0 and np.ndim(fit.model.anchor) == (pool == "dynamics")
    assert_is_a_peak(fit, y, anchor=method == "joint", total=np.sum)
    alone, pooled = (
        ew.fit(y[:, :1], "poisson", pool=each, method=method) for each in ("none", pool)
    )
    for name, error in alone.stderr.items():
        close(getattr(pooled.model, name), getattr(alone.model, name), rtol=1e-3)
        if name != "anchor" or pool == "all":
            close(pooled.stderr[name], error, rtol=1e-2)


def test_pooled_errors_match_the_spread():
    fits = [
        ew.fit(COUNTS.simulate(60, 50, seed=seed), "poisson", pool="all") for seed in range(100)
    ]
    for name in fits[0].stderr:
        spread = np.std([getattr(fit.model, name) for fit in fits])
        close(np.mean([fit.stderr[name] for fit in fits]), spread, rtol=0.2)


@pytest.mark.parametrize(
    "family, pool", [("poisson", "none"), ("gaussian", "none"), ("poisson", "dynamics")]
)
def test_degenerate_series_get_a_status_and_change_nothing(family, pool):
    good = COUNTS.simulate(80, 9, seed=1)
    bad = np.full((80, 4), [5, 0, np.nan, np.nan])
    bad[[3, 50], 3] = 1, 4
    fit, alone = ew.fit(np.c_[bad, good], family, pool=pool), ew.fit(good, family, pool=pool)
    assert list(fit.status[:4]) == ["constant", "constant", "too short", "too short"]
    equal(fit.loglik[4:], alone.loglik)
    equal(fit.status[4:], alone.status)
    mean = fit.model.forecast(np.c_[bad, good]).mean[0, :4]
    close(mean[: 4 if pool == "none" else 3], [5, 0, np.nan, 2.5][: 4 if pool == "none" else 3])


@pytest.mark.parametrize("pool", ["none", "dynamics", "all"])
@pytest.mark.parametrize(
    "y", [np.empty((0, 3)), np.empty((5, 0)), np.zeros((9, 2)), np.full((9, 2), np.nan)]
)
def test_panels_with_nothing_to_fit(y, pool):
    fit = ew.fit(y, "poisson", pool=pool)
    assert list(fit.status) == ["constant" if y.size and y[0, 0] == 0 else "too short"] * y.shape[1]
    assert len(fit.summary()) == y.shape[1]


def test_a_series_of_zeros_does_not_sink_a_pool():
    model = ew.Model("poisson", discount=0.7, data_weight=0.8, anchor=3.0)
    y = np.c_[np.zeros(200), model.simulate(200, 6, seed=0)]
    fit = ew.fit(y, "poisson", pool="all")
    walk = ew.Model("poisson", discount=0.835, data_weight=1, anchor=y.mean())
    assert "failed" not in fit.status
    close(fit.loglik.sum(), walk.score(y).total.sum(), atol=0.01)


def test_boundary_and_failure_are_reported():
    fit = ew.fit(np.tile([1.0, 5.0], 40), "poisson")
    assert (fit.status, fit.model.data_weight) == ("boundary", 0) and np.isnan(
        fit.stderr["discount"]
    )
    impossible = ew.fit([1, 3, 0, 2, 5, 1], "poisson", anchor=0)
    assert (impossible.status, impossible.model.data_weight) == ("failed", 0)


@pytest.mark.parametrize(
    "family, power", [("gaussian_variance", 2), ("gaussian_mean", 1), (ew.GaussianMean(1), 1)]
)
def test_units_do_not_matter(family, power):
    y = RISK.simulate(800, 8, seed=2) ** (3 - power)
    fit = ew.fit(y, family)
    for scale in (1e-4, 1e4):
        scaled = ew.fit(y * scale, family)
        close(scaled.model.discount, fit.model.discount, atol=1e-3)
        close(scaled.model.anchor, fit.model.anchor * scale**power, rtol=1e-9)


def test_a_series_fits_the_same_alone_and_at_any_thread_count():
    y, results = COUNTS.simulate(60, 500, seed=4), []
    for count in (1, 3):
        ew.set_num_threads(count)
        results.append(ew.fit(y, "poisson").model.discount)
    equal(*results)
    equal([ew.fit(y[:, i], "poisson").model.discount for i in range(20)], results[0][:20])


@pytest.mark.parametrize("family", ["poisson", "gaussian_variance", "gaussian"])
def test_regular_series_and_others_fit_together_as_they_do_alone(family, rng):
    """Complete series take a shorter way, which must agree with the filter and share its lanes."""
    y = COUNTS.simulate(150, 16, seed=4) + 1
    y[:, 1] = rng.poisson(50 * np.exp(0.2 * rng.normal(size=150).cumsum()))  # a random walk
    y[:40, 2], y[100:, 3], y[70, 4], y[1:-1:2, 5] = np.nan, np.nan, np.nan, np.nan
    fit = ew.fit(y, family)
    assert_is_a_peak(fit, y)
    for i in range(8):
        alone = ew.fit(y[:, i], family)
        equal([alone.loglik, alone.model.discount], [fit.loglik[i], fit.model.discount[i]])
        for name, error in alone.stderr.items():
            equal(error, fit.stderr[name][i])


def test_fits_survive_files_and_pickles(tmp_path):
    fit = ew.fit(COUNTS.simulate(90, 3, seed=0), "negative_binomial")
    ew.save(fit, tmp_path / "fit")
    for copy in ew.load(tmp_path / "fit"), pickle.loads(pickle.dumps(fit)):
        for name, column in copy.summary().columns.items():  # all but the intervals
            equal(column, fit.summary()[name])
    table = fit.summary()
    close(table["aic"], 8 - 2 * fit.loglik)
    close(0.5 ** (1 / table["halflife"]), fit.model.discount)
    close(table["r_se"], fit.stderr["r"])


@pytest.mark.parametrize(
    "options, message",
    [
        ({"method": "mle"}, "method"),
        ({"pool": True}, "pool"),
        ({"discount": 2}, "discount"),
        ({"anchor": [1, 2]}, "anchor"),
    ],
)
def test_malformed_arguments(options, message):
    with pytest.raises(ValueError, match=message):
        ew.fit(np.ones((9, 3)), "poisson", **options)


def test_progress_is_shown_when_asked_and_ctrl_c_stops_the_work(capsys):
    ew.fit(COUNTS.simulate(50, 20, seed=0), "poisson", progress=True)
    assert "series" in capsys.readouterr().err
    threading.Timer(0.5, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        ew.monte_carlo(COUNTS, 20_000, 3_000_000, seed=0)  # an hour's work
    before = time.process_time()
    time.sleep(0.2)
    assert time.process_time() - before < 0.1  # no thread is still fitting


def test_published_optima(real_data):
    """SciPy found these."""
    parts = real_data("carparts")
    parts = parts[:, parts[:39].sum(axis=0) > 0]
    for y, family, pool, expected in [
        (real_data("campy")[:, 1], "poisson", "none", (0.26983, 0.90849, -436.041)),
        (real_data("dem2gbp")[:, 0], "gaussian_variance", "none", (0.82016, 0.78605, -1105.762)),
        (real_data("sweden_sifo_polls")[:, :9], "dirichlet", "none", (0.37693, 0.98961, 6130.540)),
        (parts[:39], "poisson", "all", (0.84938, 0.71081, -100555.156)),
    ]:
        fit = ew.fit(y, family, pool=pool)
        close([fit.model.discount, fit.model.data_weight], expected[:2], atol=1e-5)
        close(np.sum(fit.loglik), expected[2], atol=1e-3, rtol=0)
    error = fit.model.forecast(parts[:39], 12).mean - parts[39:]
    close(np.sqrt(np.nanmean(error**2)), 1.087, atol=5e-4)


def test_a_negative_binomial_mends_the_coverage_of_hospital_counts(real_data):
    y, covered = real_data("hospital"), {}
    for family in ("poisson", "negative_binomial"):
        estimate = ew.fit(y, family).model.predict(y)
        covered[family] = ((estimate.quantile(0.025) <= y) & (y <= estimate.quantile(0.975))).mean()
    assert covered["poisson"] < 0.88 and covered["negative_binomial"] >= 0.92


@pytest.mark.parametrize("gaps", [False, True])
@pytest.mark.parametrize(
    ("model", "family"), [(RISK, "gaussian_variance"), (COUNTS, "negative_binomial")]
)
def test_one_long_series_fits_as_in_a_panel(model, family, gaps):
    """Alone, its steps fill the lanes, and here they leave the first run of them part empty."""
    y = model.simulate(10_003, 3, seed=1) * (1.0 if model is RISK else 3.0)
    y[-5:] = np.nan
    if gaps:
        y[::7] = np.nan
    alone, panel = ew.fit(y[:, 0], family), ew.fit(y, family)
    close(
        [alone.model.discount, alone.loglik], [panel.model.discount[0], panel.loglik[0]], rtol=1e-9
    )
    for name, error in alone.stderr.items():
        close(error, panel.stderr[name][0], rtol=1e-6)


def test_a_long_filter_from_a_heavy_start_runs_its_blocks_together(monkeypatch):
    model = ew.Model("poisson", discount=0.93, data_weight=0.7, anchor=3.0, steady_start=True)
    y, scan, grids = COUNTS.simulate(40_000, seed=1), cpu.scan, []
    in_panel = model.filter(np.broadcast_to(y[:, None], (len(y), 16))).mean[:, 0]
    monkeypatch.setattr(cpu, "scan", lambda *given: grids.append(given[1]) or scan(*given))
    equal(model.filter(y).mean, in_panel)
    assert len(grids) == 4  # the guesses, the head, all blocks, the tail


def counts(anchor=3.0):
    return ew.Model("poisson", discount=0.8, data_weight=0.85, anchor=anchor).simulate(
        200, 4, seed=0
    )


def assert_at_the_best_discount(fit, y, discounts, **options):
    """With all the weight on the data, against a grid."""
    assert set(fit.status) <= {"converged", "boundary"}
    np.testing.assert_allclose(fit.model.score(y, **options).total, fit.loglik)
    for discount in discounts:
        rival = ew.Model("poisson", discount=discount).score(y, **options).total
        assert (fit.loglik > rival - 1e-4).all()


@pytest.mark.parametrize("size", [1e-90, 1e90])
@pytest.mark.parametrize("name", ["weights", "exposure"])
def test_the_scale_of_sizes_does_not_matter(name, size):
    plain, scaled = ew.fit(counts(), "poisson"), ew.fit(counts(), "poisson", **{name: size})
    np.testing.assert_allclose(scaled.model.discount, plain.model.discount, 1e-4)
    np.testing.assert_allclose(scaled.stderr["discount"], plain.stderr["discount"], 1e-3)


def test_a_gap_or_a_pause_in_which_the_weight_underflows():
    y, discounts = counts() + 1, np.linspace(0.6, 1, 81)
    gapped = np.insert(y, [100] * 8000, np.nan, axis=0)
    assert_at_the_best_discount(ew.fit(gapped, "poisson", data_weight=1), gapped, discounts)
    for pause in 8000, 1e8:
        times = np.arange(200) + pause * (np.arange(200) >= 100)
        fit = ew.fit(y, "poisson", data_weight=1, times=times)
        assert_at_the_best_discount(fit, y, discounts, times=times)


def test_a_discount_that_underflows_in_the_given_unit_is_a_failure():
    fit = ew.fit(counts(), "poisson", times=np.arange(200) * 1e-5, time_unit=1)
    assert set(fit.status) == {"failed"}


@pytest.mark.parametrize("anchor", [1e8, 1e11])
def test_huge_counts_fit_as_gaussians_do(anchor):
    y = counts(anchor)
    fit, gaussian = ew.fit(y, "poisson"), ew.fit(y, ew.GaussianMean(anchor))
    assert set(fit.status) == {"converged"}
    np.testing.assert_allclose(fit.model.discount, gaussian.model.discount, atol=0.04)


def test_a_lone_empty_series_forecasts_nan():
    y = np.full(9, np.nan)
    assert np.isnan(ew.fit(y, "negative_binomial").model.forecast(y, 2).upper[95]).all()


def test_bursts_of_nearly_tied_times_fit_as_ties_do():
    y, tied = counts(), np.arange(200) // 4 * 1.0
    fits = [ew.fit(y, "poisson", times=tied + jitter * np.arange(200)) for jitter in (0, 1e-10)]
    np.testing.assert_allclose(fits[0].loglik, fits[1].loglik, atol=1e-4)
