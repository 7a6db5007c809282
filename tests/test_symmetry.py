"""Swapping labels changes nothing, so a share keeps its digits near 1 as it does near 0."""

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ewfast as ew

RUNS = np.concatenate([[0, 1], *[np.ones(400), np.zeros(3)] * 2, [1, 1]])
MODEL = ew.Model("bernoulli", discount=0.9)


def sticky(rng, k, n_steps=500, n_series=9):
    """Labels that stay put for long, after a start that has them all."""
    labels = (rng.random((n_steps, n_series)) < 0.01).cumsum(axis=0) % k
    labels[: 2 * k] = np.arange(2 * k)[:, None] % k
    return np.where(
        rng.random(labels.shape) < 0.02 * (np.arange(n_steps) > 9)[:, None], np.nan, labels
    )


def test_long_runs_score_alike_either_way_up():
    for y in RUNS, 1 - RUNS:
        assert_allclose(MODEL.score(y, start=2).total, -101.759, atol=1e-3)
        assert_allclose(
            np.nansum(ew.reference.score(y, "bernoulli", discount=0.9)[2:]), -101.759, atol=1e-3
        )
    expected = MODEL.score(1 - RUNS, start=2).per_step
    for family, y, options in [
        ("bernoulli", RUNS, {}),
        ("binomial", RUNS, {"exposure": 1}),
        (ew.Categorical(2), RUNS, {}),
        ("multinomial", np.column_stack([RUNS, 1 - RUNS]), {}),
    ]:
        found = ew.Model(family, discount=0.9).score(y, start=2, **options).per_step
        assert_allclose(found, expected, rtol=1e-9)


@pytest.mark.parametrize("trials", [None, 7, 1e12])
@pytest.mark.parametrize("anchored", [False, True])
def test_successes_and_failures(rng, trials, anchored):
    n, options = trials or 1, {"exposure": trials} if trials else {}
    y = sticky(rng, 2) * n if n < 10 else n - rng.poisson(2, (60, 9))
    anchor = 2.0**-40
    one, other = (
        ew.Model(
            "binomial" if trials else "bernoulli",
            discount=0.7,
            **({"data_weight": 0.999, "anchor": a} if anchored else {}),
        )
        for a in (1 - anchor, anchor)
    )
    for verb, steps in ("filter", ()), ("smooth", ()), ("predict", (1,)), ("predict", (3,)):
        a, b = (
            getattr(one, verb)(y, *steps, **options),
            getattr(other, verb)(n - y, *steps, **options),
        )
        assert_allclose(a.mean, 1 - b.mean, atol=1e-14)
        assert_allclose(a.natural, -b.natural, rtol=1e-9, atol=1e-9)
        assert_allclose(a.variance, b.variance, rtol=1e-9)
    for integrated in False, True:
        assert_allclose(a.cdf(n - 1, integrated=integrated), b.sf(0, integrated=integrated), 1e-8)
        totals = (
            m.score(x, integrated=integrated, **options) for m, x in ((one, y), (other, n - y))
        )
        assert_allclose(*(score.per_step for score in totals), rtol=1e-8, atol=1e-13 * integrated)
    ahead = {"future_exposure": trials, "n_paths": 50}
    a, b = one.forecast(y, 2, **options, **ahead), other.forecast(n - y, 2, **options, **ahead)
    assert_allclose(a.mean, n - b.mean, atol=1e-14 * n)
    assert_array_equal(a.lower[95][0], n - b.upper[95][0])
    assert abs(a.paths.mean() - (n - b.paths.mean())) < 0.4


def test_streams_files_channels_and_chunks_keep_the_digits(tmp_path):
    expected = -MODEL.filter(1 - RUNS).natural
    stream = MODEL.stream()
    stream.advance(RUNS[:400])
    assert stream.to_frame()["mean"][0] == 1
    ew.save(stream, tmp_path / "stream")
    stream = ew.load(tmp_path / "stream")
    assert_allclose(stream.score(RUNS[400:]).per_step, MODEL.score(1 - RUNS).per_step[400:], 1e-9)
    assert_allclose(stream.update(RUNS[400:]).natural, expected[400:], 1e-9)

    both = ew.Model(ew.Product(level="gaussian_mean", up="bernoulli"), discount=0.9)
    estimate = both.filter(np.column_stack([-RUNS, RUNS]))
    assert_allclose(estimate.mean[:, 0], -estimate.mean[:, 1], atol=1e-14)
    assert_allclose(estimate.params["up"]["p"], MODEL.filter(RUNS).mean)
    known = ew.Model(ew.Product(level=ew.GaussianMean(1), up="bernoulli"), discount=0.9)
    assert_allclose(known.filter(np.column_stack([-RUNS, RUNS])).natural[:, 1], expected, 1e-9)

    assert_allclose(MODEL.filter(da.from_array(RUNS, 300)).natural.compute(), expected, 1e-9)
    assert_allclose(MODEL.filter(np.float32(RUNS)).natural, expected, 1e-5, 1e-5)
    out = np.empty(len(RUNS))
    assert_allclose(MODEL.filter(RUNS, out=out).natural, expected, 1e-9)
    assert ((out >= 0) & (out <= 1)).all()


def test_a_run_beyond_the_range_of_floats_ends_at_its_own_side():
    stream = ew.Model("bernoulli", discount=0.5).stream()
    stream.advance([0])
    assert all(stream.update(np.ones(10)).mean[-1] > 0.99 for _ in range(120))


def test_the_variance_outlives_its_input():
    y = RUNS.copy()
    estimate = MODEL.filter(y)
    y[:] = 0
    assert_allclose(estimate.variance, MODEL.filter(RUNS).variance, atol=1e-15)


def assert_same_fit(a, b):
    assert_allclose(a.loglik, b.loglik, rtol=1e-6, atol=1e-3)
    assert_allclose(a.model.persistence, b.model.persistence, atol=2e-3)


@pytest.mark.parametrize("options", [{}, {"data_weight": 1}, {"method": "joint"}, {"pool": "all"}])
def test_fits_of_successes_and_failures(rng, options):
    y = np.column_stack([sticky(rng, 2, len(RUNS)), RUNS])
    assert_same_fit(*(ew.fit(x, "bernoulli", **options) for x in (y, 1 - y)))
    rare = rng.poisson(np.exp(1 + np.sin(np.arange(200) / 9))[:, None], (200, 4))
    a, b = (ew.fit(x, "binomial", exposure=1e10, **options) for x in (rare, 1e10 - rare))
    assert_same_fit(a, b)
    if "data_weight" not in options:
        assert_allclose(a.model.anchor, 1 - b.model.anchor, rtol=1e-2)


@pytest.mark.parametrize("name", ["categorical", "multinomial", "dirichlet"])
def test_permuting_categories(rng, name):
    order, labels = np.array([2, 0, 1]), sticky(rng, 3, 300, 4)
    family = ew.Categorical(3) if name == "categorical" else name
    if name == "categorical":
        y, moved = labels, (labels + 1) % 3
    else:
        y = (
            1e12 * (labels[..., None] == np.arange(3)) * (name == "multinomial")
            + 0 * labels[..., None]
        )
        y = y + rng.gamma([2, 3, 1e4], size=y.shape).round(name == "dirichlet" and 9)
        moved = y[..., order]
    model = ew.Model(family, discount=0.6)
    a, b = model.filter(y), model.filter(moved)
    assert_allclose(a.mean[6:, :, order], b.mean[6:], rtol=1e-7)
    assert_allclose(a.variance[6:, :, order], b.variance[6:], rtol=1e-6)
    assert_allclose(*(model.score(x, start=6).per_step for x in (y, moved)), rtol=1e-6, atol=1e-7)
    assert_same_fit(ew.fit(y, family), ew.fit(moved, family))


def test_two_categories_are_a_binomial(rng):
    n, rare = 1e12, rng.poisson(2, 50) + 1.0
    pair, single = ew.Model("multinomial", discount=0.8), ew.Model("binomial", discount=0.8)
    y = np.column_stack([n - rare, rare])
    for integrated in False, True:
        expected = single.score(rare, exposure=n, integrated=integrated).per_step
        assert_allclose(pair.score(y, integrated=integrated).per_step, expected, 1e-9)
        counts = ew.Model("poisson", discount=0.8).score(rare, integrated=integrated).per_step
        assert_allclose(expected, counts, 1e-9)
    estimate, expected = pair.filter(y), single.filter(rare, exposure=n)
    assert_allclose(estimate.variance[:, 0], expected.variance, 1e-9)
    assert_allclose(estimate.cdf([n - 6, 0])[:, 0], expected.sf(5), 1e-9)


@pytest.mark.parametrize("scale", [1, 1e-10])
def test_a_share_and_its_complement(rng, scale):
    y = 1 - (1 - scale * rng.beta(2, 5, (150, 4)))  # so that 1 − y is exact
    model = ew.Model("beta", discount=0.9)
    a, b = model.filter(y), model.filter(1 - y)
    assert_allclose(a.params["a"][3:], b.params["b"][3:], 1e-9)
    assert_allclose(a.variance[3:], b.variance[3:], 1e-9)
    assert_allclose(a.cdf(y)[3:], b.sf(1 - y)[3:], 1e-9)
    assert_allclose(a.interval()[1][3:], 1 - b.interval()[0][3:], 1e-9, 3e-16)
    assert_allclose(*(model.score(x, start=3).per_step for x in (y, 1 - y)), 1e-9, 1e-9)
    assert_same_fit(ew.fit(y, "beta"), ew.fit(1 - y, "beta"))
