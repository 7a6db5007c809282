"""`check_family` passes the project's families, and names the part of one that is wrong."""

from dataclasses import replace

import numpy as np
import pytest

import ewfast as ew
from ewfast_kernels.families import exponential
from ewfast_kernels.jit import inline

from .cases import CASES


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_every_family_passes(case):
    ew.check_family(case.family, **case.params)


@pytest.mark.parametrize("name", ["poisson", "bernoulli", "negative_binomial", "gamma"])
def test_a_member_is_found_by_trial(name):
    ew.check_family(name)


@inline
def _twice(v, mean, c, p, out):
    out[0] = 2.0 * v[0] / (mean[0] * mean[0])


@inline
def _one(y, n, c):
    return 1.0 + 0.0 * n


@pytest.mark.parametrize(
    "base, hook, wrong, named",
    [
        (ew.Exponential, "mean_at", lambda _, point: 1.1 * point[0], "mean_at"),
        (ew.Exponential, "information_at", lambda _, point: point[0], "information_at"),
        (ew.Exponential, "natural_at", lambda _, point: -2 / point[0], "natural_at"),
        (ew.Exponential, "cell_range", (-np.inf, np.inf), "impossible anchor"),
        (ew.Gamma, "contains", lambda _, cells: cells[..., 1] > 0, "impossible anchor"),
        (ew.Exponential, "kernel", replace(exponential.FAMILY, precision=_twice), "precision"),
        (ew.Exponential, "kernel", replace(exponential.FAMILY, log_base=_one), "log_base"),
    ],
)
def test_a_wrong_part_is_named(base, hook, wrong, named):
    with pytest.raises(AssertionError, match=named):
        ew.check_family(type("Wrong", (base,), {hook: wrong})())


@pytest.mark.parametrize("base", [ew.GaussianVariance, ew.Pareto])
def test_outliers_takes_a_family_that_says_nothing_of_them(base):
    """The general inverse of the statistic gives what the family's own formula does."""
    bare = type("Bare", (base,), {"observed_as": ew.Family.observed_as})
    models = [ew.Model(x(), discount=0.9, data_weight=0.5, anchor=0.2) for x in (base, bare)]
    y = models[0].simulate(200, 4, seed=0)
    y[50] = 40 * np.sign(y[50])
    expected, found = (model.outliers(y) for model in models)
    assert (expected.count > 0).all()
    np.testing.assert_allclose(found.cleaned, expected.cleaned, rtol=1e-9)
