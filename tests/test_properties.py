"""Random models, shapes, layouts and options, against the reference."""

import numpy as np
import pytest

import ewfast as ew

from .cases import CASES, by_reference


def random_problem(case, rng):
    n_steps, shape = rng.integers(1, 14), [(1,), (3,), (2, 2), (9,)][rng.integers(4)]
    y = case.sample(rng, (n_steps, np.prod(shape)), missing=rng.choice([0, 0.3]))
    options = dict(case.sizes)
    if not options and rng.random() < 0.6:
        name = "exposure" if case.family.takes_exposure and rng.random() < 0.5 else "weights"
        options[name] = rng.uniform(0.5, 2, y.shape[:2]) * 10.0 ** rng.integers(-2, 3)
        if name == "weights":
            options[name][rng.random(y.shape[:2]) < 0.1] = 0
    if case.name in ("poisson", "gaussian") and rng.random() < 0.5:  # times compile anew
        options["times"] = rng.choice([0, 0.5, 3], y.shape[:2]).cumsum(axis=0)
    dynamics = rng.uniform(0.3, 1, shape), rng.choice([0, 0.4, 0.9], shape)
    return y, shape, dynamics, options


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_any_shape_axis_and_option(case, rng):
    for _ in range(4):
        y, shape, dynamics, options = random_problem(case, rng)
        axis, order = int(rng.integers(len(shape) + 1)), rng.choice(["C", "F"])

        def arranged(x, shape=shape, axis=axis, order=order):
            if not np.ndim(x):
                return x
            return np.moveaxis(x.reshape(len(x), *shape, *x.shape[2:]), 0, axis).copy(order)

        model, flat = case.model(*dynamics), case.model(*map(np.ravel, dynamics))
        given = {name: arranged(x) for name, x in options.items()} | {"axis": axis}
        for method in "filter", "predict", "smooth":
            cells, size = by_reference(method, flat, y, case.constant, **options)
            estimate = getattr(model, method)(arranged(y), **given)
            moments = case.family.shown(case.family.uncentred(cells))
            np.testing.assert_allclose(estimate.moments, arranged(moments), 1e-10, 1e-12)
            np.testing.assert_allclose(estimate.size, arranged(size), 1e-10)
        scores = by_reference("score", flat, y[:4], case.constant, **first_rows(options, 4))
        found = model.score(arranged(y), **given).per_step.take(range(len(scores)), axis)
        np.testing.assert_allclose(found, arranged(scores), 1e-7, 1e-8)


def first_rows(options, count):
    return {name: x[:count] if np.ndim(x) else x for name, x in options.items()}


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_float32_results_are_the_float64_ones_rounded(case, rng):
    y = case.sample(rng, (9, 3), missing=0.1).astype(np.float32)
    model = ew.Model(case.family, discount=0.8)
    single, double = (model.filter(x, **case.sizes) for x in (y, y.astype(float)))
    for result in (
        lambda e: [e.mean, e.moments, e.variance, e.size, *e.params.values()],
        lambda e: [*e.interval(), e.quantile(0.9)],
    ):
        for found, expected in zip(result(single), result(double), strict=True):
            assert found.dtype == np.float32
            np.testing.assert_allclose(found, expected, 1e-4, 1e-5)
