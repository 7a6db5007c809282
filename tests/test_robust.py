import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize

import ewfast as ew

from .objective import LAGS, run, weights_at, with_gaps

SLOPES = {ew.Huber: lambda r: np.clip(r, -1, 1), ew.PseudoHuber: lambda r: r / np.hypot(1, r)}
LOSSES = [ew.Huber(0.7), ew.PseudoHuber(0.7), ew.Quantile(0.5)]


def wandering(rng, *shape):
    return with_gaps(rng, rng.standard_t(1.5, shape) + 0.3 * rng.normal(size=shape).cumsum(axis=0))


def irregular(rng, n):
    return {"weights": rng.uniform(0.2, 3, n), "times": np.cumsum(rng.choice([0, 0.4, 1, 6], n))}


@pytest.mark.parametrize("method", LAGS)
@pytest.mark.parametrize("loss", SLOPES)
@pytest.mark.parametrize(
    ("delta", "anchored"), [(1.0, False), (0.01, False), (1e7, True), (0.5, True)]
)
def test_huber_equals_scipy(rng, loss, method, delta, anchored):
    y = wandering(rng, 1500)
    settings = {"discount": 0.83, "data_weight": 0.8 if anchored else 1}
    options = irregular(rng, len(y)) if anchored else {}
    model = ew.MEstimator(loss(delta), **settings, anchor=2.0 if anchored else None)
    found = run(model, method, y, **options).params["location"]
    points = np.append(np.nan_to_num(y), 2.0)
    for t in [0, *range(9, 1500, 13), 1024, 1499]:
        if (parts := weights_at(t, method, y, **settings, **options)) is None:
            assert_array_equal(found[t], 2.0 if anchored else np.nan)
            continue
        w = np.append(parts[0], parts[1].sum())
        root = optimize.brentq(lambda m, w=w: w @ SLOPES[loss]((points - m) / delta), -1e6, 1e6)
        assert_allclose(found[t], root, atol=1e-8, rtol=0, err_msg=f"step {t}")


@pytest.mark.parametrize("method", LAGS)
@pytest.mark.parametrize(("q", "discount"), [(0.5, 0.9), (0.03, 0.99), (0.8, 0.61), (0.37, 1.0)])
def test_quantile_equals_numpy(rng, method, q, discount):
    y, options = wandering(rng, 2500).round(1), irregular(rng, 2500)
    found = run(ew.MEstimator(ew.Quantile(q), discount=discount), method, y, **options).location
    for t in range(0, 2500, 17):
        if (parts := weights_at(t, method, y, discount, **options)) is None:
            assert np.isnan(found[t])
        else:
            w = parts[0]
            assert found[t] == np.quantile(y[w > 0], q, weights=w[w > 0], method="inverted_cdf")


def test_ties_take_the_midpoint(rng):
    y = rng.normal(size=60)
    for q in 0.5, 0.1:
        found = ew.MEstimator(ew.Quantile(q), discount=1).filter(y, weights=0.1).location
        expected = [np.quantile(y[:n], q, method="averaged_inverted_cdf") for n in range(1, 61)]
        assert_allclose(found, expected)
    for loss in LOSSES:
        assert_allclose(ew.MEstimator(loss, discount=1).filter([0, 10]).location, [0, 5])
        assert_allclose(ew.MEstimator(loss, discount=0.8).smooth([3, np.nan, 9]).location[1], 6)
        assert_allclose(
            ew.MEstimator(loss, discount=0.5).filter([0, 10], times=[4, 4]).location[1], 5
        )
    # At a discount of one half, the newest value always just outweighs all the others.
    rising = np.arange(200.0)
    assert_array_equal(ew.MEstimator(ew.Quantile(), discount=0.5).filter(rising).location, rising)


@pytest.mark.parametrize("loss", LOSSES, ids=repr)
def test_long_gaps_and_large_pasts(loss):
    y = np.array([1e10, *[np.nan] * 12_000, 1e-8])
    for discount in 0.5, 0.93:
        model = ew.MEstimator(loss, discount=discount)
        assert_allclose(model.filter(y).location[-2:], [1e10, 1e-8], rtol=1e-12)
        assert_allclose(model.smooth(y).location[[5000, 7000]], [1e10, 1e-8], rtol=1e-7)
    wild = ew.MEstimator(loss, discount=0.9).filter([1, 1, 1, 1e300, 1, -1e300, 1]).location
    assert abs(wild - 1).max() < 1


@pytest.mark.parametrize("loss", LOSSES, ids=repr)
def test_series_are_independent_of_panel_threads_future_and_units(rng, loss):
    y, discount = wandering(rng, 1200, 3, 5), rng.uniform(0.6, 1, (3, 5))
    y[:, 0, 0] = np.nan
    model = ew.MEstimator(loss, discount=discount)
    panel = model.filter(y).location
    alone = ew.MEstimator(loss, discount=discount[1, 3]).filter(y[:, 1, 3]).location
    assert_array_equal(panel[:, 1, 3], alone)
    assert np.isnan(panel[:, 0, 0]).all()
    assert_array_equal(model.filter(y[:700]).location, panel[:700])
    assert_allclose(model.smooth(y).location[-1], panel[-1], atol=1e-8)
    for unit in 1e-9, 1e9:
        scaled = loss if isinstance(loss, ew.Quantile) else type(loss)(0.7 * unit)
        found = ew.MEstimator(scaled, discount=discount).filter(y * unit).location
        assert_allclose(found / unit, panel, atol=1e-8)
    ew.set_num_threads(1)
    out = np.empty((3, 1200, 5))
    model.filter(y.swapaxes(0, 1), axis=1, out=out)
    assert_array_equal(out.swapaxes(0, 1), panel)


def test_blocks_of_series_and_a_parameter_for_each(rng, monkeypatch):
    monkeypatch.setattr("ewfast.methods.rows._BLOCK_CELLS", 1000)
    y, q = rng.normal(size=(51, 40)).astype(np.float32), np.linspace(0.11, 0.91, 40)
    found = ew.MEstimator(ew.Quantile(q), discount=1).filter(y).location
    assert found.dtype == np.float32
    assert_array_equal(found[-1], np.quantile(y, q, axis=0, method="inverted_cdf").diagonal())
    y[7, 33] = np.inf
    with pytest.raises(ValueError, match="series 33, position 7"):
        ew.MEstimator(ew.Quantile(q), discount=1).filter(y)


def test_bad_settings():
    for make, message in [
        (lambda: ew.Huber(0), "delta must be"),
        (lambda: ew.Quantile(1), "q must be"),
        (lambda: ew.Quantile(np.nan), "q must be"),
        (
            lambda: ew.MEstimator(ew.Quantile(), discount=0.9, data_weight=0.5, anchor=0),
            "no anchor",
        ),
        (lambda: ew.MEstimator(ew.Huber(1), discount=1.5), "discount must be"),
        (lambda: ew.MEstimator(ew.Huber(1), discount=0.5).filter([1], exposure=2), "no exposure"),
    ]:
        with pytest.raises(ValueError, match=message):
            make()
    with pytest.raises(TypeError, match="loss must be"):
        ew.MEstimator("huber", discount=0.9)
