"""The Newton solves, from tiny to huge concentrations and on the edge."""

import numpy as np
import pytest

import ewfast as ew

close = np.testing.assert_allclose


def noise_in(concentration):
    """Rounding E[h] to a float moves a large concentration by about this much, relatively."""
    return 1e-10 + 1e-13 * concentration


def test_gamma(rng):
    shape, rate = 10 ** rng.uniform(-8, 10, 3000), 10 ** rng.uniform(-3, 3, 3000)
    found = ew.Gamma().from_moments(ew.Gamma().moments(shape=shape, rate=rate))
    assert (abs(found["shape"] / shape - 1) < noise_in(shape)).all()
    assert (abs(found["rate"] / rate - 1) < noise_in(shape)).all()


@pytest.mark.parametrize("k", [2, 3])
def test_dirichlet(k, rng):
    size = 10 ** rng.uniform(-6, 8, (5000, 1))
    concentration = size * 10 ** rng.uniform(-2, 2, (5000, k))
    concentration[:500] = 10 ** rng.uniform(-4, 4, (500, k))
    found = ew.Dirichlet().from_moments(ew.Dirichlet().moments(concentration=concentration))
    spread = concentration.max(axis=1, keepdims=True) / np.minimum(
        concentration.min(axis=1, keepdims=True), 1
    )
    assert (abs(found["concentration"] / concentration - 1) < noise_in(spread)).all()


def test_von_mises(rng):
    kappa, direction = 10 ** rng.uniform(-9, 10, 3000), rng.uniform(-3.14, 3.14, 3000)
    found = ew.VonMises().from_moments(
        ew.VonMises().moments(direction=direction, concentration=kappa)
    )
    assert (abs(found["concentration"] / kappa - 1) < noise_in(kappa)).all()
    close(found["direction"], direction)


def test_a_hard_beta_solve():
    params = ew.Model("beta", discount=1).filter([0.1, 0.2, 0.8, 0.9]).params
    close([params["a"][-1], params["b"][-1]], 0.8573083, rtol=1e-7)


def test_tiny_shares_are_gamma_like(rng):
    y = rng.gamma(2.0, size=50)
    beta = ew.Model("beta", discount=1).filter(1e-20 * y).params
    gamma = ew.Model("gamma", discount=1).filter(y).params
    close(beta["a"][1:], gamma["shape"][1:], rtol=1e-8)
    close(beta["b"][1:], 1e20 * gamma["rate"][1:], rtol=1e-8)


@pytest.mark.parametrize(
    "family, name", [("beta", "a"), ("gamma", "shape"), ("von_mises", "concentration")]
)
def test_constant_data_give_the_limit(family, name, rng):
    values = np.r_[0.25, rng.random(999)]
    estimate = ew.Model(family, discount=0.5).filter(np.tile(values, (4, 1)))
    assert (estimate.params[name] == np.inf).all()
    close(estimate.mean[-1], values)
    close(estimate.variance, 0, atol=1e-15)
    close(estimate.quantile(0.1)[-1], values)


def test_other_edges():
    zeros = ew.Model("poisson", discount=0.5).filter([0, 0])
    assert list(zeros.mean) == [0, 0] and list(zeros.natural) == [-np.inf] * 2
    opposed = ew.Model("von_mises", discount=1).filter([0, np.pi])
    assert np.isnan(opposed.mean[1]) and opposed.params["concentration"][1] == 0
    close(opposed.variance[1], 1)
    heavy = ew.Model("pareto", discount=1).filter([1, 20])
    assert list(heavy.params["shape"] <= 1) == [False, True] and list(heavy.mean) == [1, np.inf]
    shares = ew.Model("dirichlet", discount=0.5).filter([[1, 3, 4]] * 3)
    close(shares.mean, [[0.125, 0.375, 0.5]] * 3)
    assert np.isinf(shares.natural).all()
